"""derive simulate"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from derive.cli.options import assignments, model_options
from derive.files import check_outputs

if TYPE_CHECKING:
    from derive.model.records import Model

_PATH_OPTIONS = ("points", "paths", "max_events", "plot")
_CELL_RATES = ("alpha", "beta", "theta", "gamma")
_EXPERIMENT_OPTIONS = ("genes", "vary", "ladder", *_CELL_RATES)


@click.command("simulate")
@click.argument("model")
@model_options
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="CSV or TSV; for an experiment also h5ad.  [default: MODEL_paths.csv or MODEL_reads.csv]",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option(
    "--time",
    type=float,
    default=50.0,
    show_default=True,
    help="How long each path runs; or when an experiment takes its cells, by default in the stationary state.",
)
@click.option(
    "--points",
    type=click.IntRange(1, 10**7),
    default=501,
    show_default=True,
    help="How many evenly spaced times are recorded; 1 is the end alone.",
)
@click.option("--paths", type=click.IntRange(min=1), default=1, show_default=True, help="How many paths.")
@click.option("--max-events", type=float, default=1e9, help="Refuse a path that needs more.  [default: 1e9]")
@click.option(
    "--plot", type=click.Path(path_type=Path), metavar="FILE", help="SVG, PNG or PDF.  [default: beside the table]"
)
@click.option(
    "--cells", type=click.IntRange(min=1), help="Simulate a sequencing experiment of so many cells, not paths."
)
@click.option(
    "--genes", type=click.IntRange(min=1), default=1000, show_default=True, help="Experiment: how many genes."
)
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=LOW:HIGH",
    callback=assignments,
    help="Experiment: draw a parameter for each gene, log-uniformly.",
)
@click.option(
    "--alpha", default="1", show_default=True, metavar="X|LOW:HIGH", help="Experiment: RNA recovered at lysis."
)
@click.option("--beta", default="1", show_default=True, metavar="X|LOW:HIGH", help="Experiment: spike-ins recovered.")
@click.option("--theta", default="0.25", show_default=True, metavar="X|LOW:HIGH", help="Experiment: the capture rate.")
@click.option("--gamma", default="4", show_default=True, metavar="X|LOW:HIGH", help="Experiment: reads for each cDNA.")
@click.option(
    "--spike-ins",
    "ladder",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="LADDER",
    help="Experiment: a table of spike-ins and their molecules.",
)
@click.pass_context
def command(context: click.Context, model: str, output: Path | None, cells: int | None, **options: Any) -> None:
    """Simulate exact paths, or a sequencing experiment."""
    from derive.model.reading import load_model

    for parameter in context.command.params:
        is_given = context.get_parameter_source(parameter.name or "") is not click.core.ParameterSource.DEFAULT
        if is_given and parameter.name in (_PATH_OPTIONS if cells else _EXPERIMENT_OPTIONS):
            raise click.UsageError(f"{parameter.opts[-1]} {'has no use with' if cells else 'needs'} --cells")
    loaded = load_model(model)
    if cells:
        if context.get_parameter_source("time") is click.core.ParameterSource.DEFAULT:
            options["time"] = None
        _experiment(loaded, output or Path(f"{loaded.name}_reads.csv"), cells, options)
    else:
        _paths(loaded, output or Path(f"{loaded.name}_paths.csv"), options)


def _paths(model: "Model", output: Path, options: dict[str, Any]) -> None:
    import numpy as np

    from derive.model.request import SchemeOptions
    from derive.simulation import output as writing
    from derive.simulation import simulate

    if not 0 < options["time"] < math.inf:
        raise click.BadParameter("it must be positive and finite", param_hint="--time")
    plot = options["plot"] or output.parent / f"{Path(output.name.removesuffix('.gz')).stem}.svg"
    writing.check_plot_format(plot)
    check_outputs([output, plot], inputs=[model.source])
    steps = options["points"] - 1
    paths = simulate(
        model,
        options["time"] * np.arange(steps + 1) / steps if steps else [options["time"]],
        size=options["paths"],
        rng=options["seed"],
        **{name: options[name] for name in ("values", "max_events", *SchemeOptions.__annotations__)},
    )
    writing.write_paths(paths, output)
    writing.plot_paths(paths, plot, model.title)
    click.echo(f"{paths.events.sum():,} events, seed {options['seed']}")
    if options["paths"] > 1:
        for name, values in writing.series(paths).items():
            click.echo(f"{name} at the end: mean {values[:, -1].mean():.5g}, variance {values[:, -1].var(ddof=1):.5g}")
    click.echo(f"Wrote {output} and {plot}")


def _experiment(model: "Model", output: Path, cells: int, options: dict[str, Any]) -> None:
    import numpy as np

    from derive.counts.writing import beside
    from derive.model.request import ModelRequest, SchemeOptions
    from derive.sequencing.experiment import COMPANIONS, check_size, layer_names, log_uniform, simulate_experiment

    check_size(options["genes"], cells)
    scheme = {name: options[name] for name in SchemeOptions.__annotations__}
    channels = ModelRequest.of(model, **scheme).load().observation.channels
    words = (*COMPANIONS, *layer_names([channel.name for channel in channels]))
    check_outputs([output, *(beside(output, word) for word in words)], inputs=[model.source, options["ladder"]])
    if twice := set(options["vary"]) & set(options["values"]):
        raise click.UsageError(f"'{min(twice)}' is both set and varied")
    generator = np.random.default_rng(options["seed"])

    def drawn(name: str, text: str, count: int) -> Any:
        bounds = _bounds(name, text)
        return bounds[0] if len(bounds) == 1 else log_uniform({name: bounds}, count, generator)[name]

    varied = {name: drawn(name, text, options["genes"]) for name, text in options["vary"].items()}
    experiment = simulate_experiment(
        model,
        cells=cells,
        values=options["values"] | varied,
        rng=generator,
        **{name: drawn(name, options[name], cells) for name in _CELL_RATES},
        **{name: options[name] for name in ("genes", "ladder", "time")},
        **scheme,
    )
    files = experiment.write(output)
    click.echo(
        f"{options['genes']:,} genes x {cells:,} cells, {experiment.reads.sum():,} reads, seed {options['seed']}"
    )
    click.echo(f"Wrote {', '.join(files)}")


def _bounds(name: str, text: str) -> list[float]:
    try:
        bounds = [float(part) for part in text.split(":")]
    except ValueError:
        bounds = []
    if len(bounds) != 1 and not (len(bounds) == 2 and 0 < bounds[0] <= bounds[1] < math.inf):
        raise click.UsageError(f"{name}: write a number, or LOW:HIGH with 0 < LOW <= HIGH, not '{text}'")
    return bounds
