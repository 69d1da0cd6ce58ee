"""What `derive fit` and `derive compare` share: their options, and the writing of their results."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from derive.cli.options import assignments, model_options
from derive.errors import DeriveError, InputError
from derive.files import check_outputs

if TYPE_CHECKING:
    from derive.fitting.tables import Table

Plots = tuple[tuple[str, str], ...]
_repeatable = partial(click.option, multiple=True)


def _layers(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | dict[str, str] | None:
    if given and all(re.match(r"\w+\s*=", text) for text in given):
        return assignments(context, option, given)
    if len(given) > 1:
        raise click.BadParameter(
            f"one layer is read at a time, but {len(given)} are named: {', '.join(given)}. "
            "For a joint fit, write CHANNEL=LAYER for each"
        )
    return given[0] if given else None


def _columns(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> str | list[str] | None:
    return [*dict.fromkeys(given)] if len(given) > 1 else given[0] if given else None


_OPTIONS = (
    click.argument("counts", nargs=-1, required=True, type=click.Path()),
    _repeatable(
        "--model", "-m", "models", required=True, metavar="MODEL", help="A library name or a file; repeatable."
    ),
    click.option("--output", "-o", required=True, type=click.Path(), metavar="FILE", help="A table, or an h5ad."),
    click.option("--genes", type=click.Choice(["rows", "columns"]), help="Where a table has its genes."),
    _repeatable(
        "--layer",
        metavar="[CHANNEL=]NAME",
        callback=_layers,
        help="The layer that holds the counts, or one for each channel. The channels new and old split one species.",
    ),
    _repeatable("--besides", metavar="NAME", help="A row or column that is no gene and no cell; repeatable."),
    _repeatable("--gene", "select", metavar="NAME", help="Fit only this gene, by name or id; repeatable."),
    click.option(
        "--capture",
        metavar="total|spike-ins|none|COLUMN|FILE",
        help="Each cell's capture. By default the column total_counts, n_counts or nCount_RNA; or else total for more "
        "than 5,000 genes, and none for one.",
    ),
    click.option(
        "--ladder",
        type=click.Path(),
        metavar="FILE",
        help="The molecules of each spike-in, which make --capture spike-ins absolute.",
    ),
    _repeatable(
        "--efficiency", metavar="CHANNEL=NUMBER", callback=assignments, help="A channel's factor on the capture."
    ),
    click.option("--time", metavar="NUMBER|COLUMN", help="The time from the model's start, or of labelling."),
    click.option(
        "--gene-values",
        type=click.Path(),
        metavar="FILE",
        help="A table with a row for each gene, and a column for each parameter that is given, such as decay.",
    ),
    _repeatable("--group", metavar="COLUMN", callback=_columns, help="The cells' groups; repeat it to cross columns."),
    click.option(
        "--method",
        type=click.Choice(["ml", "moments", "tail"]),
        default="ml",
        help="Maximum likelihood (the default), three moments, or the tail slope.",
    ),
    click.option("--intervals/--no-intervals", default=True, help="Find profile-likelihood intervals."),
    click.option("--level", type=float, default=0.95, show_default=True, help="The intervals' confidence level."),
    click.option("--goodness/--no-goodness", default=True, help="Test the goodness of fit."),
    _repeatable(
        "--plot",
        "plots",
        type=(str, click.Path()),
        metavar="GENE FILE",
        help="Draw a gene's counts and fitted laws; repeatable.",
    ),
    click.option("--overview", type=click.Path(), metavar="FILE", help="Draw burst size against frequency."),
    click.option("--threads", type=click.IntRange(1), help="By default, one for each core."),
)


def fit_options(command: Callable[..., None]) -> Callable[..., None]:
    command = model_options(command)
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def named_paths(given: Sequence[str]) -> dict[str, str] | None:
    """From NAME=PATH; None if no path is named. A file whose own name has that form is that file."""
    pairs = [text.split("=", 1) for text in given if "=" in text[1:] and not os.path.exists(text)]
    if len(given) == 1 and pairs and not os.path.exists(pairs[0][1]):
        return None
    if pairs and len(dict(pairs)) < len(given):
        raise click.UsageError("write NAME=PATH for every file, each with a name of its own, or for none")
    return dict(pairs) or None


def check_files(
    counts: Sequence[str],
    models: Sequence[str],
    tables: Mapping[str, str | None],
    images: Sequence[str],
    options: dict[str, Any],
) -> None:
    """`tables` has the paths by their key in an AnnData."""
    from derive.fitting.annotating import check_replaceable

    outputs = [*filter(None, tables.values()), *images]
    inputs = [*counts, *(named_paths(counts) or {}).values(), *models]
    inputs += [options[name] for name in ("capture", "ladder", "gene_values")]
    check_outputs([Path(path) for path in outputs], inputs)
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise click.UsageError("each output needs a file of its own")
    for key, table in tables.items():
        if table:
            check_replaceable(table, key)
    for path in images:
        from derive.fitting.plots import image_format

        image_format(path)


def plot_check(plots: Plots, overview: str | None) -> Callable[..., None]:
    """Refuses, before the genes are fitted, a plot that could not be drawn after."""
    from derive.fitting.driver import Plan
    from derive.fitting.models.problems import BURSTS
    from derive.fitting.results import find_gene

    def check(plan: Plan) -> None:
        for gene, _ in plots:
            find_gene(plan.experiment.counts, gene)
        if overview and not any(set(BURSTS) <= set(model.columns) for model in plan.models):
            raise InputError(f"an overview needs a model that defines {' and '.join(BURSTS)}")

    return check


def write_all(table: "Table", output: str, others: Mapping[str, Callable[[str], object]]) -> None:
    """One output that fails must not cost the others."""
    from derive.counts.writing import beside, is_h5ad
    from derive.progress import waiting

    failures = []
    with waiting("Writing"):
        for path, write in {output: table.write, **others}.items():
            try:
                write(path)
            except DeriveError as error:
                failures.append(str(error))
                if path == output and is_h5ad(output):
                    spare = beside(Path(output).with_suffix(".csv"), os.urandom(3).hex())
                    table.to_csv(spare)
                    failures.append(f"The table is saved as {spare}")
    if failures:
        click.echo(repr(table), err=True)
        raise InputError("\n".join(failures))
    click.echo(f"{table!r}\nWrote {', '.join([output, *others])}.", err=not Path(output).is_file())
