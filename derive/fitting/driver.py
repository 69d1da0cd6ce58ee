"""Fitting every gene of a matrix: runs of genes go to a pool of threads, and their rows are joined in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from derive.counts import Counts, read_counts
from derive.errors import InputError, Unsupported, nearest
from derive.fitting.capture import Capture, find_capture, find_groups
from derive.fitting.cells import Cells
from derive.fitting.charts import Chart
from derive.fitting.planning import plan
from derive.fitting.results import Fits, Part, join
from derive.fitting.rows import Settings, check_names, fit_rows
from derive.runtime.threads import thread_count, worker_pool

METHODS = ("ml", "moments", "tail")


def fit(
    counts: Any,
    model: Any,
    *,
    genes: str | None = None,
    layer: str | None = None,
    select: str | Iterable[str] | Iterable[bool] | None = None,
    besides: str | Iterable[str] | None = None,
    capture: Any = None,
    ladder: Any = None,
    group: Any = None,
    reduced: bool = False,
    fast: Sequence[str] | None = None,
    values: Mapping[Any, Any] | None = None,
    method: str = "ml",
    intervals: bool = True,
    level: float = 0.95,
    goodness: bool = True,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Fits:
    """Fit a model of one species, or a list of models, to every gene.

    `counts`, `genes`, `layer`, `select` and `besides` are as for `read_counts`; `reduced`, `fast` and `values` as for
    `solve`. `capture` is "total", "spike-ins" (absolute with a `ladder`), "none", a column's name, a file, or a number
    for each cell. By default it is the cells' annotation total_counts, n_counts or nCount_RNA; or else the totals of
    more than 5,000 genes, or "none" for a single gene; any other source must be given one. `group` is a column's name
    or a label for each cell. `method` is "ml", "moments" or "tail". `progress` is called with the genes done and their
    total.
    """
    if method not in METHODS:
        raise InputError(f"there is no method '{method}'{nearest(method, METHODS)}")
    if not 0.5 <= level <= 0.9999:
        raise InputError(f"the level of an interval is a share from 0.5 to 0.9999, not {level}")
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    charts = plan(model, reduced, fast, values or {})
    matrix = read_matrix(counts, capture, group, genes=genes, layer=layer, select=select, besides=besides)
    thinning = find_capture(matrix, capture, ladder)
    for chart in charts:
        _check(chart, thinning, method)
    groups = {label: Cells(cells, thinning.values) for label, cells in find_groups(matrix, group).items()}
    parts = [Part(label, cells, chart) for label, cells in groups.items() for chart in charts]
    settings = Settings(method, level, intervals and method == "ml", goodness)

    def fit_run(run: Any) -> list[Any]:
        return [fit_rows(part.chart, part.cells.take(run), part.cells, settings) for part in parts]

    quick = all(chart.is_family for chart in charts)
    runs, done = [], 0
    for fitted in _in_order(fit_run, _runs(matrix, 1024 if quick else 256), threads or thread_count()):
        runs.append(fitted)
        done += len(fitted[0][1])
        if progress:
            progress(done, len(matrix.genes))
    return join(matrix, parts, runs, thinning, _notes(matrix, thinning, groups, charts))


def read_matrix(counts: Any, capture: object, group: object, **layout: Any) -> Counts:
    """The counts, in which a table's capture and group columns are no genes."""
    columns = [name for name in (capture, group) if isinstance(name, str)]
    return read_counts(counts, describing=columns, **layout)


def _check(chart: Chart, capture: Capture, method: str) -> None:
    check_names(chart)
    if not chart.rescales and not capture.absolute:
        raise Unsupported(
            f"in {chart.name} thinning is no rescaling of rates, so the capture '{capture.label}' would mean nothing. "
            "Give absolute capture (a column or file of chances up to 1, or spike-ins with a ladder), or --capture none"
        )
    if method != "ml" and not (chart.is_family and chart.freedom == 3):
        raise Unsupported(
            f"the method '{method}' needs a zero-inflated negative binomial law with w, lam and h all free"
        )
    if method == "tail" and len(np.unique(capture.values[capture.values > 0])) > 1:
        raise Unsupported("the tail slope needs one capture for all cells; use --capture none or another method")


def _runs(matrix: Counts, size: int) -> Iterator[Any]:
    """Genes x cells, few enough genes at a time to share out the work and to show progress."""
    dense = matrix.dense()
    size = min(size, max(size // 16, len(matrix.genes) // 4))
    if dense is not None:
        size = min(size, max(1, (1 << 22) // dense.shape[1]))
    for values in [dense] if dense is not None else (block.values for block in matrix.blocks()):
        for start in range(0, values.shape[0], size):
            yield values if values.shape[0] <= size else values[start : start + size]


def _in_order(work: Callable[[Any], Any], items: Iterable[Any], threads: int) -> Iterator[Any]:
    """Like `Executor.map`, but reading only a few items ahead, so that memory stays bounded."""
    waiting: deque[Future[Any]] = deque()
    with worker_pool(threads) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _notes(matrix: Counts, capture: Capture, groups: Mapping[Any, Cells], charts: Sequence[Chart]) -> tuple[str, ...]:
    notes = [capture.note]
    captured = int(np.count_nonzero(capture.values > 0))
    used = sum(len(cells.positions) for cells in groups.values())
    for count, why in ((len(matrix.cells) - captured, "a capture that is 0 or missing"), (captured - used, "no group")):
        if count:
            notes.append(f"Left out, with {why}: {count} of {len(matrix.cells)} cells.")
    return (*notes, *(f"{chart.name}: {note}." for chart in charts for note in chart.notes), *matrix.notes)
