"""The options that apply wherever a MODEL stands, and wherever counts are read."""

import re
from collections.abc import Callable
from functools import partial

import click

_repeatable = partial(click.option, multiple=True)


def names(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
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


def _items(given: tuple[str, ...]) -> list[str]:
    """The parts of each text between its commas, those inside parentheses aside."""
    items = []
    for text in given:
        depth, start = 0, 0
        for position, character in enumerate(f"{text},"):
            depth += (character == "(") - (character == ")")
            if position == len(text) or (character == "," and depth == 0):
                items.append(text[start:position].strip())
                start = position + 1
    return items


def _start(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    if len(bare := sorted({item for item in _items(given) if "=" not in item})) > 1:
        raise click.BadParameter(f"one state is occupied; for a mixture give weights, as in {bare[0]}=1,{bare[1]}=3")
    return assignments(context, option, tuple(x if "=" in x else f"{x}=1" for x in _items(given))) or None


def _before(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    return assignments(context, option, tuple(_items(given))) or None


def _channels(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[object] | None:
    matches = [(item, re.fullmatch(r"(\w+)\s*=([^=].*)", item)) for item in _items(given)]
    return [{named[1]: named[2]} if named else item for item, named in matches] or None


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


_MODEL_OPTIONS = (
    click.option("--reduced", is_flag=True, help="Use the limit in which the fast parameters grow without bound."),
    _repeatable(
        "--fast",
        metavar="NAMES",
        callback=names,
        help="The parameters that grow without bound, separated by commas. Implies --reduced.",
    ),
    _repeatable(
        "--set", "values", metavar="NAME=VALUE", callback=assignments, help="Give a parameter a value. May be repeated."
    ),
    _repeatable(
        "--start",
        metavar="STATE[=WEIGHT]|SPECIES=N",
        callback=_start,
        help="The state or a count at time 0. May be repeated.",
    ),
    _repeatable(
        "--before",
        metavar="NAME=VALUE",
        callback=_before,
        help="Start from the stationary state under this other value. May be repeated.",
    ),
    _repeatable(
        "--observe",
        metavar="[NAME=]SPECIES",
        callback=_channels,
        help="A channel: a species, or a sum of species. May be repeated.",
    ),
    click.option("--symbolic", is_flag=True, help="Drop the values that the file gives its parameters."),
    click.option("--copies", type=int, metavar="N", help="The number of copies of the gene."),
    click.option("--lna", "approximation", flag_value="lna", default=None, help="Use the linear-noise approximation."),
)
time_option = click.option("--time", metavar="NAME|NUMBER", help="Take every quantity at this time after the start.")


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the keywords of `ModelOptions` but `time`, which some commands read in their own way."""
    for option in reversed(_MODEL_OPTIONS):
        command = option(command)
    return command
