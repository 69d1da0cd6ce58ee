"""derive census"""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from derive.cli.options import count_options
from derive.files import check_outputs

_WITH_SPIKES = ("column", "volume", "dilution", "least_concentration")
_WITHOUT_SPIKES = ("threshold", "capture")


@click.command("census")
@click.argument("table", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="CSV, TSV or h5ad. Beside a table, FILE_cells gets each cell's total and status.",
)
@count_options
@click.option(
    "--method",
    type=click.Choice(["num_genes", "tpm_fraction", "spike_ins"]),
    help="Default: spike_ins with --spike-ins, else num_genes.",
)
@click.option("--threshold", type=float, help="Values above this count as detected.  [default: 0.1]")
@click.option("--capture", type=float, help="The assumed capture rate.  [default: 0.25]")
@click.option(
    "--spike-ins",
    "ladder",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="LADDER",
    help="A table of the spike-ins, with a column of concentrations (attomol/uL) or of molecules.",
)
@click.option("--column", metavar="NAME", help="The ladder's column to use.")
@click.option("--volume", type=float, help="The nL of diluted spike-ins in each cell.  [default: 10]")
@click.option("--dilution", type=float, help="40000 stands for 1:40,000.  [default: 40000]")
@click.option("--least-concentration", type=float, help="Fit the spike-ins from this attomol/uL up.  [default: 800]")
@click.option("--round", "whole", is_flag=True, help="Write whole numbers, which derive fit takes.")
def command(table: Path, output: Path, ladder: Path | None, whole: bool, **options: Any) -> None:
    """Convert relative abundances (TPM, FPKM) to transcript counts."""
    from derive.counts.writing import beside
    from derive.sequencing import census, read_ladder

    given = {name: value for name, value in options.items() if value is not None}
    for name in _WITHOUT_SPIKES if ladder else _WITH_SPIKES:
        if name in given:
            raise click.UsageError(f"--{name.replace('_', '-')} {'has no use with' if ladder else 'needs'} --spike-ins")
    check_outputs([output, beside(output, "cells")], inputs=[table, ladder])
    if ladder:
        amounts = {name: given.pop(name, None) for name in ("column", "volume", "dilution")}
        given["ladder"] = read_ladder(ladder, **amounts)
    result = census(table, **given)
    files = (result.rounded() if whole else result).write(output)
    statuses = ", ".join(f"{count:,} {status}" for status, count in Counter(result.status).most_common())
    click.echo(f"{len(result.genes):,} genes x {len(result.cells):,} cells by {result.method}: {statuses}")
    for note in result.notes:
        click.echo(note)
    if result.capture:
        click.echo(f"Spike-ins: {given['ladder'].basis}")
        estimates = {
            "from detection": result.capture.detection,
            "as counts over molecules (for UMIs only)": result.capture.ratio,
            "in the median cell": result.capture.median_ratio,
        }
        known = ", ".join(f"{100 * rate:.3g}% {basis}" for basis, rate in estimates.items() if rate >= 0)
        click.echo(f"Capture: {known or 'not estimated, for every spike-in is seen in every cell'}")
    click.echo(f"Wrote {' and '.join(files)}")
