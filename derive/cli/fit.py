"""derive fit"""

from functools import partial
from typing import Any

import click

from derive.cli.fitting import Plots, check_files, fit_options, named_paths, plot_check, write_all


@click.command("fit")
@fit_options
def command(
    counts: tuple[str, ...], models: tuple[str, ...], output: str, plots: Plots, overview: str | None, **options: Any
) -> None:
    """Fit a model to every gene of a count matrix.

    COUNTS is an h5ad, loom or zarr file, a Cell Ranger folder or h5 file, or a table; or CHANNEL=PATH for each channel.
    """
    from derive.fitting.driver import fit_checked

    channels = named_paths(counts)
    if len(counts) > 1 and not channels:
        raise click.UsageError("several files are channels, each as CHANNEL=PATH; for groups, see derive compare")
    check_files(counts, models, {"fit": output}, [*(path for _, path in plots), *filter(None, [overview])], options)
    fits = fit_checked(channels or counts[0], list(models), options, plot_check(plots, overview))  # type: ignore[arg-type]
    images = {path: partial(fits.plot, gene) for gene, path in plots}
    write_all(fits, output, {**images, **({overview: fits.plot_overview} if overview else {})})
