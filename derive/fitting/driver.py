"""Fitting every gene of a matrix: the counts are read, the models prepared, and the runs of genes joined in order."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from derive.errors import InputError, Unsupported, nearest
from derive.fitting.ahead import compiling_ahead
from derive.fitting.experiment import DataOptions, Experiment, Run, Sample, read_experiment
from derive.fitting.models.general import decay_needed
from derive.fitting.models.planning import FittedModel, LoadedModel, load_all, parametrise_all, scheme_of
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.results import Fits, join
from derive.fitting.rows import FitSettings, Part, check_names, fit_parts
from derive.fitting.running import results_of
from derive.language.values import Values
from derive.model.request import ModelOptions, SchemeOptions
from derive.progress import Wait, waiting

Method = Literal["ml", "moments", "tail"]
METHODS = get_args(Method)
Result = TypeVar("Result")


class FitOptions(DataOptions, SchemeOptions, total=False):
    """The keywords of `fit` and `compare`."""

    values: Values | None
    time: float | str | ArrayLike | None
    method: Method
    intervals: bool
    level: float
    goodness: bool
    threads: int | None
    executor: Executor | None
    progress: Callable[[int, int], None] | None


def fit(counts: Sample, model: FittedModel | Sequence[FittedModel], **options: Unpack[FitOptions]) -> Fits:
    """Fit a model, or a list of models, to every gene.

    `counts`, `genes`, `layer`, `select` and `besides` are as for `read_counts`; `values`, `reduced`, `fast`, `start`,
    `before`, `observe` and `copies` as for `solve`. For several channels, `layer` or `counts` is a dict by channel, and
    `efficiency` may give a channel's factor on the capture. The channels "new" and "old" split one species by birth.

    `capture` is "total", "spike-ins" (absolute with a `ladder`), "none", a column's name, a file, or a number for each
    cell. By default it is the cells' annotation total_counts, n_counts or nCount_RNA; or else the totals of more than
    5,000 genes, or "none" for a single gene; any other source must be given one. `time` is a number, a column's name or
    a number for each cell. `group` is a column's name, a list of names, or a label for each cell. `gene_values` is a
    table, or a dict of columns, with each gene's value of some parameters.

    `method` is "ml", "moments" or "tail". `intervals` and `goodness` are on by default, and `level` is 0.95. The work
    goes to so many `threads`, or to an `executor`. `progress` is called with the genes done and their total.

    Every gene gets a row, which but for its q-values depends on neither the other genes chosen nor the threads. A gene
    that cannot be fitted says so in its status. Bad input raises InputError, and a model that cannot be fitted
    Unsupported.

    >>> fits = fit([0] * 50 + [1] * 25 + [2] * 12 + [3] * 6 + [9] * 3, "bursty")
    >>> fits["status"][0], round(float(fits["burst_size"][0]), 2)
    ('converged', 1.35)
    >>> bool(fits["burst_size_low"][0] < 1.35 < fits["burst_size_high"][0])
    True
    """
    return fit_checked(counts, model, options, lambda _: None)


def fit_checked(
    counts: Sample, model: FittedModel | Sequence[FittedModel], options: FitOptions, check: Callable[["Plan"], None]
) -> Fits:
    """As `fit`. `check` may refuse the plan before any gene is fitted."""
    with waiting("Reading", silent=bool(options.get("progress"))) as wait, compiling_ahead(options.get("threads")):
        plan = prepare({None: counts}, load_models(model, options), options, wait)
        check(plan)
        runs = plan.run(partial(fit_parts, plan.parts, plan.settings), "Fitting", wait)
        return join(plan.experiment, plan.parts, runs, plan.notes)


@dataclass(frozen=True)
class Plan:
    """All that is settled before the first gene is fitted."""

    experiment: Experiment
    models: Sequence[ParametrisedModel]
    parts: tuple[Part, ...]  # for each group, each model
    settings: FitSettings
    options: FitOptions

    @property
    def notes(self) -> tuple[str, ...]:
        experiment = self.experiment
        by_model = (f"{model.name}: {note}." for model in self.models for note in model.notes)
        by_layer = dict.fromkeys(note for layer in experiment.layers for note in layer.notes)
        return (experiment.capture.note, *experiment.left_out, *by_model, *by_layer)

    def run(self, job: Callable[[Run], Result], activity: str, wait: Wait) -> list[Result]:
        """The job's result for each run of genes."""
        experiment, progress, sizes = self.experiment, self.options.get("progress"), []

        def runs() -> Iterable[Run]:
            size = 1024 if all(model.is_zinb for model in self.models) else 256
            for run in experiment.runs(size):
                sizes.append(run.values.shape[0])
                yield run

        found: list[Result] = []
        wait.update(activity, len(experiment.counts.genes))
        with results_of(job, runs(), self.options.get("threads"), self.options.get("executor")) as results:
            for result in results:
                wait.done += sizes[len(found)]
                found.append(result)
                if progress:
                    progress(wait.done, wait.total)
        return found


def _model_options(options: FitOptions) -> ModelOptions:
    return {key: options[key] for key in ("values", *SchemeOptions.__annotations__) if key in options}  # type: ignore[literal-required, return-value]


def load_models(model: FittedModel | Sequence[FittedModel], options: FitOptions) -> list[LoadedModel]:
    """Also refuses the options that are wrong whatever the counts."""
    if unknown := sorted(options.keys() - FitOptions.__annotations__):
        raise TypeError(f"unexpected keyword argument '{unknown[0]}'{nearest(unknown[0], FitOptions.__annotations__)}")
    method, level, threads = options.get("method", "ml"), options.get("level", 0.95), options.get("threads")
    if method not in METHODS:
        raise InputError(f"there is no method '{method}'{nearest(method, METHODS)}")
    if not 0.5 <= level <= 0.9999:
        raise InputError(f"the level of an interval is a share from 0.5 to 0.9999, not {level}")
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    if options.get("executor") is not None and not hasattr(options["executor"], "submit"):
        raise InputError(f"the executor must be one of concurrent.futures, not {options['executor']!r}")
    return load_all(model, **_model_options(options))


def prepare(
    samples: Mapping[Hashable, Sample],
    loaded: Sequence[LoadedModel],
    options: FitOptions,
    wait: Wait,
    *,
    everything: bool = False,
) -> Plan:
    parameters = dict.fromkeys(parameter.name for model in loaded for parameter in scheme_of(model).parameters)
    experiment = read_experiment(samples, options.get("time"), parameters, options)
    wait.update("Deriving")
    models = parametrise_all(loaded, experiment.design, everything, **_model_options(options))
    method = options.get("method", "ml")
    for model in models:
        _check(model, experiment, method)
    parts = tuple(Part(label, cells, model) for label, cells in experiment.groups.items() for model in models)
    intervals = options.get("intervals", True) and method == "ml"
    settings = FitSettings(method, options.get("level", 0.95), intervals, options.get("goodness", True))
    return Plan(experiment, models, parts, settings, options)


def _check(model: ParametrisedModel, experiment: Experiment, method: str) -> None:
    capture, design = experiment.capture, experiment.design
    check_names(model)
    if not model.rescales and not capture.absolute:
        raise Unsupported(
            f"in {model.name} thinning is no rescaling of rates, so the capture '{capture.label}' would mean nothing. "
            "Give absolute capture (a column or file of values up to 1, or spike-ins with a ladder), or --capture none"
        )
    if not model.rescales and np.nanmax(capture.values) * max(design.efficiencies) > 1:
        raise Unsupported(f"in {model.name} a capture is a probability, so no efficiency may take it above 1")
    if method != "ml" and not (model.is_zinb and model.rank == 3):
        raise Unsupported(
            f"the method '{method}' needs a zero-inflated negative binomial law with w, lam and h all free"
        )
    if method == "tail" and len(np.unique(capture.values[capture.values > 0])) > 1:
        raise Unsupported("the tail slope needs one capture for all cells; use --capture none or another method")
    for label, cells in experiment.groups.items() if model.decays and len(design.efficiencies) == 1 else ():
        if len(cells.positions) and sum(time > 0 or model.is_informative_at_zero for time in cells.design.times) < 2:
            where = "" if label is None else f", as in the group '{label}',"
            raise decay_needed([*model.decays], f"one count at one time{where} does not")
