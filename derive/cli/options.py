"""The options that apply wherever a MODEL stands, and wherever counts are read."""

from collections.abc import Callable
from typing import Any

import click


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


def count_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the keywords `genes`, `layer` and `besides`, as `derive.read_counts` takes them."""
    for option in (
        click.option(
            "--besides",
            multiple=True,
            metavar="NAME",
            help="A row or column that is no gene and no cell, and is set aside. May be repeated.",
        ),
        click.option(
            "--layer", multiple=True, metavar="NAME", callback=_one_layer, help="The layer that holds the values."
        ),
        click.option("--genes", type=click.Choice(["rows", "columns"]), help="Where a table has its genes."),
    ):
        command = option(command)
    return command


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the keywords `reduced`, `fast` and `values`, as `derive.solve` takes them."""
    for option in (
        click.option(
            "--set",
            "values",
            multiple=True,
            metavar="NAME=VALUE",
            callback=assignments,
            help="Give a parameter a value. May be repeated.",
        ),
        click.option(
            "--fast",
            multiple=True,
            metavar="NAMES",
            callback=_names,
            help="The parameters that grow without bound, separated by commas. Implies --reduced.",
        ),
        click.option("--reduced", is_flag=True, help="Use the limit in which the fast parameters grow without bound."),
    ):
        command = option(command)
    return command
