"""derive compare"""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from derive.cli.fitting import Plots, check_files, fit_options, named_paths, plot_check, write_all


@click.command("compare")
@fit_options
@click.option("--reference", metavar="LABEL", help="The group that the others are compared with; the first by default.")
@click.option("--quantity", "quantities", multiple=True, metavar="NAME", help="Compare only this; repeatable.")
@click.option("--fits", type=click.Path(), metavar="FILE.csv", help="Also write each group's own fits.")
@click.option("--volcano", type=click.Path(), metavar="FILE", help="Draw p against the ratio.")
def command(counts: tuple[str, ...], models: tuple[str, ...], output: str, plots: Plots, **options: Any) -> None:
    """Test which genes differ between groups of cells, in burst size, frequency or any other quantity.

    COUNTS is as for fit, with --group; or a file for each group, each as PATH or LABEL=PATH.
    """
    from derive.fitting.comparing import compare_checked

    own = ("reference", "quantities", "fits", "volcano", "overview")
    reference, quantities, fits, volcano, overview = map(options.pop, own)
    images = [*(path for _, path in plots), *filter(None, [overview, volcano])]
    check_files(counts, models, {"compare": output, "fit": fits}, images, options)
    sources = named_paths(counts) or (list(counts) if len(counts) > 1 else counts[0])
    found = compare_checked(sources, list(models), reference, quantities, options, plot_check(plots, overview))  # type: ignore[arg-type]
    others: dict[str, Callable[[str], object]] = {path: partial(found.fits.plot, gene) for gene, path in plots}
    asked = {fits: found.fits.write, overview: found.fits.plot_overview}
    asked[volcano] = partial(found.plot_volcano, quantity=quantities)
    write_all(found, output, others | {path: write for path, write in asked.items() if path})
