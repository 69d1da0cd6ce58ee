"""derive fit"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from derive.cli.options import count_options, model_options
from derive.errors import DeriveError, InputError
from derive.files import check_outputs

if TYPE_CHECKING:
    from derive.fitting import Fits


@click.command("fit")
@click.argument("counts", type=click.Path())
@click.option(
    "--model",
    "-m",
    "models",
    multiple=True,
    required=True,
    metavar="MODEL",
    help="A library name or a model file. Repeat it to compare models.",
)
@click.option("--output", "-o", required=True, type=click.Path(), metavar="FILE.csv", help="Where to write the table.")
@count_options
@click.option("--gene", "select", multiple=True, metavar="NAME", help="Fit only this gene, by name or id; repeatable.")
@click.option(
    "--capture",
    metavar="total|spike-ins|none|COLUMN|FILE",
    help="Each cell's capture. By default the column total_counts, n_counts or nCount_RNA; or else total for more "
    "than 5,000 genes, and none for one.",
)
@click.option(
    "--ladder",
    type=click.Path(),
    metavar="FILE",
    help="The molecules of each spike-in, which make --capture spike-ins absolute.",
)
@click.option("--group", metavar="COLUMN", help="Fit each group of cells apart.")
@click.option(
    "--method",
    type=click.Choice(["ml", "moments", "tail"]),
    default="ml",
    help="Maximum likelihood (the default), three moments, or the tail slope.",
)
@click.option("--intervals/--no-intervals", default=True, help="Find profile-likelihood intervals.")
@click.option("--level", type=float, default=0.95, show_default=True, help="The intervals' confidence level.")
@click.option("--goodness/--no-goodness", default=True, help="Test the goodness of fit.")
@click.option(
    "--plot",
    "plots",
    type=(str, click.Path()),
    multiple=True,
    metavar="GENE FILE",
    help="Draw a gene's histogram and fitted laws. May be repeated.",
)
@click.option("--threads", type=click.IntRange(1), help="By default, one for each core.")
@model_options
def command(
    counts: str, models: tuple[str, ...], output: str, plots: tuple[tuple[str, str], ...], **options: Any
) -> None:
    """Fit a model to every gene of a count matrix.

    COUNTS is an h5ad, loom or zarr file, a Cell Ranger folder or h5 file, or a table.
    """
    from derive.counts.writing import is_h5ad

    outputs = [output, *(path for _, path in plots)]
    check_outputs([Path(path) for path in outputs], [counts, *models, options["capture"], options["ladder"]])
    if is_h5ad(output):
        raise InputError(f"{output}: the fits are a table; name it .csv or .tsv")
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise click.UsageError("each output needs a file of its own")
    fits = _fit_with_progress(counts, models, plots, options)
    # One output that fails must not cost the others.
    writers: list[Callable[[], object]] = [partial(fits.to_csv, output)]
    writers += [partial(fits.plot, gene, path) for gene, path in plots]
    failures = []
    for write in writers:
        try:
            write()
        except DeriveError as error:
            failures.append(str(error))
    if failures:
        click.echo(repr(fits), err=True)
        raise InputError("\n".join(failures))
    click.echo(f"{fits!r}\nWrote {', '.join(outputs)}.", err=not Path(output).is_file())


def _fit_with_progress(
    counts: str, models: tuple[str, ...], plots: tuple[tuple[str, str], ...], options: dict[str, Any]
) -> "Fits":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from derive.counts import read_counts
    from derive.fitting import fit
    from derive.fitting.results import find_gene

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=None)
        layout = {name: options.pop(name) for name in ("genes", "layer", "select", "besides")}
        describing = [name for name in (options["capture"], options["group"]) if name is not None]
        matrix = read_counts(counts, describing=describing, **layout)
        for gene, path in plots:
            from derive.fitting.plots import image_format

            find_gene(matrix, gene)
            image_format(path)
        bar.update(task, description="Fitting", total=len(matrix.genes))
        return fit(matrix, list(models), progress=lambda done, _: bar.update(task, completed=done), **options)
