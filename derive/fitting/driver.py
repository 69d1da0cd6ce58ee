"""Fitting every gene of a matrix: runs of genes go to a pool of threads, and their rows are joined in order."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from derive.counts import Counts, CountSource, Names, Orientation, read_counts
from derive.errors import InputError, Unsupported, nearest
from derive.fitting.capture import CaptureFactors, CaptureSource, LadderSource, find_capture, find_groups
from derive.fitting.cells import Cells
from derive.fitting.histograms import GeneValues
from derive.fitting.models.planning import FittedModel, parametrise_all
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.results import Fits, join
from derive.fitting.rows import FitSettings, Part, Rows, check_names, fit_rows
from derive.model.request import ModelOptions
from derive.runtime.threads import in_threads

Method = Literal["ml", "moments", "tail"]
METHODS = get_args(Method)


def fit(
    counts: CountSource,
    model: FittedModel | Sequence[FittedModel],
    *,
    genes: Orientation | None = None,
    layer: str | None = None,
    select: Names | Iterable[bool] = None,
    besides: Names = None,
    capture: CaptureSource | None = None,
    ladder: "LadderSource | None" = None,
    group: str | ArrayLike | None = None,
    method: Method = "ml",
    intervals: bool = True,
    level: float = 0.95,
    goodness: bool = True,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Unpack[ModelOptions],
) -> Fits:
    """Fit a model of one species, or a list of models, to every gene.

    `counts`, `genes`, `layer`, `select` and `besides` are as for `read_counts`, and the `options` as for `solve`.
    `capture` is "total", "spike-ins" (absolute with a `ladder`), "none", a column's name, a file, or a number for each
    cell. By default it is the cells' annotation total_counts, n_counts or nCount_RNA; or else the totals of more than
    5,000 genes, or "none" for a single gene; any other source must be given one. `group` is a column's name or a label
    for each cell. `progress` is called with the genes done and their total.

    Every gene gets a row, which depends on neither the other genes chosen nor the threads. A gene that cannot be fitted
    says so in its status. Bad input raises InputError, and a model that cannot be fitted Unsupported.

    >>> fits = fit([0] * 50 + [1] * 25 + [2] * 12 + [3] * 6 + [9] * 3, "bursty")
    >>> fits["status"][0], round(float(fits["burst_size"][0]), 2)
    ('converged', 1.35)
    >>> bool(fits["burst_size_low"][0] < 1.35 < fits["burst_size_high"][0])
    True
    """
    if method not in METHODS:
        raise InputError(f"there is no method '{method}'{nearest(method, METHODS)}")
    if not 0.5 <= level <= 0.9999:
        raise InputError(f"the level of an interval is a share from 0.5 to 0.9999, not {level}")
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    models = parametrise_all(model, **options)
    describing = [name for name in (capture, group) if isinstance(name, str)]
    matrix = read_counts(counts, genes=genes, layer=layer, select=select, besides=besides, describing=describing)
    factors = find_capture(matrix, capture, ladder)
    for each in models:
        _check(each, factors, method)
    groups = {label: Cells(cells, factors.values) for label, cells in find_groups(matrix, group).items()}
    parts = [Part(label, cells, each) for label, cells in groups.items() for each in models]
    settings = FitSettings(method, level, intervals and method == "ml", goodness)

    def fit_run(run: GeneValues) -> list[Rows]:
        return [fit_rows(part.model, part.cells.take(run), part.cells, settings) for part in parts]

    size = 1024 if all(each.is_zinb for each in models) else 256
    runs, done = [], 0
    with in_threads(fit_run, _runs(matrix, size), threads) as results:
        for run in results:
            runs.append(run)
            done += len(run[0].parameters)
            if progress:
                progress(done, len(matrix.genes))
    return join(matrix, parts, runs, factors, _notes(matrix, factors, groups, models))


def _check(model: ParametrisedModel, capture: CaptureFactors, method: str) -> None:
    check_names(model)
    if not model.rescales and not capture.absolute:
        raise Unsupported(
            f"in {model.name} thinning is no rescaling of rates, so the capture '{capture.label}' would mean nothing. "
            "Give absolute capture (a column or file of values up to 1, or spike-ins with a ladder), or --capture none"
        )
    if method != "ml" and not (model.is_zinb and model.rank == 3):
        raise Unsupported(
            f"the method '{method}' needs a zero-inflated negative binomial law with w, lam and h all free"
        )
    if method == "tail" and len(np.unique(capture.values[capture.values > 0])) > 1:
        raise Unsupported("the tail slope needs one capture for all cells; use --capture none or another method")


def _runs(matrix: Counts, size: int) -> Iterator[GeneValues]:
    """Genes x cells, few enough genes at a time to share out the work and to show progress."""
    dense = matrix.dense()
    size = min(size, max(size // 16, len(matrix.genes) // 4))
    if dense is not None:
        size = min(size, max(1, (1 << 22) // dense.shape[1]))
    for values in [dense] if dense is not None else (block.values for block in matrix.blocks()):
        for start in range(0, values.shape[0], size):
            yield values if values.shape[0] <= size else values[start : start + size]


def _notes(
    matrix: Counts, capture: CaptureFactors, groups: Mapping[Hashable, Cells], models: Sequence[ParametrisedModel]
) -> tuple[str, ...]:
    notes = [capture.note]
    captured = int(np.count_nonzero(capture.values > 0))
    used = sum(len(cells.positions) for cells in groups.values())
    for count, why in ((len(matrix.cells) - captured, "a capture that is 0 or missing"), (captured - used, "no group")):
        if count:
            notes.append(f"Left out, with {why}: {count} of {len(matrix.cells)} cells.")
    return (*notes, *(f"{model.name}: {note}." for model in models for note in model.notes), *matrix.notes)
