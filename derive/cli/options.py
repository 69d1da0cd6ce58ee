"""The options that apply wherever a MODEL stands, and wherever counts are read."""

from collections.abc import Callable
from functools import partial

import click

_repeatable = partial(click.option, multiple=True)


def _names(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return [name for text in given for name in text.replace(",", " ").split()] or None


def assignments(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Read repeated `name=value` options."""
    values: dict[str, str] = {}
    for text in given:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise click.BadParameter(f"write name=value, not '{text}'")
        if values.setdefault(name, value) != value:
            raise click.BadParameter(f"'{name}' is given two values")
    return values


def _one_layer(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> str | None:
    if len(given) > 1:
        raise click.BadParameter(f"one layer is read at a time, but {len(given)} are named: {', '.join(given)}")
    return given[0] if given else None


def count_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the keywords `genes`, `layer` and `besides`, as `derive.read_counts` takes them."""
    genes = click.option("--genes", type=click.Choice(["rows", "columns"]), help="Where a table has its genes.")
    layer = _repeatable("--layer", metavar="NAME", callback=_one_layer, help="The layer that holds the values.")
    text = "A row or column that is no gene and no cell, and is set aside. May be repeated."
    besides = _repeatable("--besides", metavar="NAME", help=text)
    return genes(layer(besides(command)))


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the keywords of `ModelOptions`."""
    text = "Use the limit in which the fast parameters grow without bound."
    reduced = click.option("--reduced", is_flag=True, help=text)
    text = "The parameters that grow without bound, separated by commas. Implies --reduced."
    fast = _repeatable("--fast", metavar="NAMES", callback=_names, help=text)
    text = "Give a parameter a value. May be repeated."
    values = _repeatable("--set", "values", metavar="NAME=VALUE", callback=assignments, help=text)
    return reduced(fast(values(command)))
