"""Maximum likelihood for a run of genes, on as few capture nodes as each needs."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import special

from derive.fitting import roots
from derive.fitting.cells import Cells
from derive.fitting.charts import Chart
from derive.fitting.compiled import Histograms, Space
from derive.fitting.histograms import (
    NODES,
    factorial_moment,
    poisson_loglik,
    subset,
    sum_by_gene,
    tabulate,
    with_zeros_apart,
)
from derive.fitting.limits import limit_sides, search_limits
from derive.fitting.profiles import profile
from derive.fitting.search import log_likelihoods, maximise
from derive.fitting.starts import choose_starts

_TIE = 1e-6  # a simpler law that loses no more log-likelihood than this is the answer
_AS_POISSON = 1e-4  # a gain over Poisson that is as good as none
_RESTART = 0.05  # coarser nodes that were wrong by more than this may have chosen the wrong maximum
_BESIDE = 5e-3  # an error of this much, a standard error away, costs the maximum about half its square
_HIGHER = 1e-3  # a point that tops the maximum by more than this is explored afresh
_EXPLORED_LEVEL, _ROUNDS = 0.95, 4
_FEW_AXES = 3  # with more, local maxima hide from the search for limits, and profiles must look for them too


@dataclass
class Maxima:
    """A row for each gene."""

    x: np.ndarray
    loglik: np.ndarray
    converged: np.ndarray
    null_x: np.ndarray  # the maximum without zero inflation
    null_loglik: np.ndarray
    ends: np.ndarray  # genes x profiled quantities x 2, on their working scales
    limit_x: np.ndarray  # genes x limits x coordinates: the best point with one rate at 0 or infinity
    limit_loss: np.ndarray  # how far below `loglik` that is; inf if it is far outside the confidence region
    poisson_mean: np.ndarray  # NaN unless the gene is no better than Poisson
    poisson_loglik: np.ndarray  # likewise

    @staticmethod
    def blank(chart: Chart, genes: int) -> "Maxima":
        def empty(*shape: int) -> np.ndarray:
            return np.full((genes, *shape), np.nan)

        axes, limits = len(chart.axes), len(limit_sides(chart))
        return Maxima(
            x=empty(axes),
            loglik=empty(),
            converged=np.zeros(genes, bool),
            null_x=empty(axes),
            null_loglik=empty(),
            ends=empty(len(chart.profiled), 2),
            limit_x=empty(limits, axes),
            limit_loss=np.full((genes, limits), np.inf),
            poisson_mean=empty(),
            poisson_loglik=empty(),
        )

    def put(self, rows: np.ndarray, other: "Maxima") -> None:
        for column in fields(self):
            getattr(self, column.name)[rows] = getattr(other, column.name)

    def take(self, rows: np.ndarray) -> "Maxima":
        return Maxima(*(getattr(self, column.name)[rows] for column in fields(self)))


def find_maxima(chart: Chart, values: Any, cells: Cells, first: Histograms, level: float, intervals: bool) -> Maxima:
    """`first` tabulates the values, none all zero, on the coarsest rule. Intervals change nothing else."""

    def prepared(histograms: Histograms, step: int) -> Histograms:
        if (chart.is_family and chart.axis("inflation") is None) or cells.rule(step).exact:
            return histograms
        return with_zeros_apart(histograms, values, cells.captures)

    pending = np.arange(values.shape[0])
    maxima, histograms, error = Maxima.blank(chart, len(pending)), prepared(first, 0), np.full(len(pending), np.inf)
    for step in range(len(NODES) - 1):
        found = _search(chart, histograms, maxima.x[pending], maxima.null_x[pending], error > _RESTART)
        finer = histograms if cells.rule(step).exact else prepared(tabulate(values, cells.rule(step + 1)), step + 1)
        error, settled, logliks = _compare_rules(chart, histograms, finer, found)
        if not chart.is_family and (rows := settled & np.isfinite(found.loglik)).any():
            chosen, explored = subset(histograms, rows), found.take(rows)
            _explore(chart, chosen, explored, level)
            other = chosen if finer is histograms else subset(finer, rows)
            error[rows], settled[rows], logliks[rows] = _compare_rules(chart, chosen, other, explored)
            found.put(rows, explored)
        found.loglik, found.null_loglik = logliks.T
        _prefer_simpler(chart, finer, found, 1e-9 if finer is histograms else _TIE)
        found.converged &= settled
        rows = found.converged & np.isfinite(found.loglik) & np.isnan(found.ends).all(axis=(1, 2))
        rows &= ~(reaches_poisson(found) & chart.has_several_rates)  # those rows have no estimates
        if intervals and rows.any():
            found.ends[rows] = _profile(chart, subset(histograms, rows), found.x[rows], level)[0]
        maxima.put(pending, found)
        if settled.all():
            break
        pending, values, error = pending[~settled], values[~settled], error[~settled]
        histograms = subset(finer, ~settled)
    return maxima


def reaches_poisson(found: Maxima) -> np.ndarray:
    """The genes whose best law is the Poisson one, at a limit. The box stops short of it, by more for larger counts."""
    near = found.poisson_loglik - found.loglik < 1e-3 + 1e-4 * np.abs(found.loglik)
    return near & (found.limit_loss < 1e-3).any(axis=1)


def _compare_rules(
    chart: Chart, coarse: Histograms, finer: Histograms, found: Maxima
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The coarse rule's error, whether that is small enough, and the finer rule's two maxima.

    The limits' losses are corrected to the finer rule's.
    """
    own = np.column_stack([found.loglik, found.null_loglik])
    if finer is coarse:
        return np.zeros(len(own)), np.ones(len(own), bool), own
    logliks, allowed = _at_both(chart, finer, found), np.minimum(1e-6 * np.abs(found.loglik), 1e-3)
    with np.errstate(invalid="ignore"):
        error = np.fmax.reduce(np.abs(logliks - own), axis=1)
        settled = ~(error > allowed)
        # The rules can cross at one point by chance, and their slopes then differ.
        step = np.minimum(2 / np.sqrt(sum_by_gene(coarse, coarse.counts * coarse.cells.astype(float))), 0.1)
        beside = np.minimum(found.x + step[:, None], chart.space.upper)[:, None]
        first, second = (log_likelihoods(chart.space, rule, beside)[:, 0] for rule in (coarse, finer))
        settled &= ~(np.abs(first - second) > _BESIDE)
        # A rival must be known well enough to stay one.
        for limit in range(found.limit_loss.shape[1]):
            loss = found.limit_loss[:, limit]
            rows = settled & (loss > 0) & np.isfinite(loss)
            there = log_likelihoods(chart.space, subset(finer, rows), found.limit_x[rows, limit, None].copy())[:, 0]
            wrong = np.abs(found.loglik[rows] - loss[rows] - there)
            settled[rows] = ~(wrong > np.maximum(allowed[rows], 0.02 * loss[rows]))
            loss[rows] = logliks[rows, 0] - there
    return error, settled, logliks


def _at_both(chart: Chart, histograms: Histograms, found: Maxima) -> np.ndarray:
    points = [found.x] if chart.axis("inflation") is None else [found.x, found.null_x]
    logliks = log_likelihoods(chart.space, histograms, np.stack(points, axis=1))
    return logliks if len(points) == 2 else np.column_stack([logliks, found.null_loglik])


def _search(chart: Chart, histograms: Histograms, x: np.ndarray, null_x: np.ndarray, afresh: np.ndarray) -> Maxima:
    """Search from the given points, or `afresh` from several starts."""
    found = Maxima.blank(chart, len(x))
    inflation = chart.axis("inflation")
    by_root = np.zeros(len(x), bool)
    if chart.is_family and len(histograms.captures) == 1:
        by_root = histograms.counts[histograms.offsets[1:] - 1] <= roots.LARGEST_COUNT
        found.put(by_root, _by_root(chart, subset(histograms, by_root)))
    for rows, earlier in ((~by_root & afresh, None), (~by_root & ~afresh, (x, null_x))):
        if not rows.any():
            continue
        chosen = subset(histograms, rows)
        starts = choose_starts(chart, chart.space, chosen) if earlier is None else x[rows, None]
        if inflation is not None:
            space = _without_inflation(chart.space, inflation)
            null_starts = choose_starts(chart, space, chosen) if earlier is None else null_x[rows, None]
            found.null_x[rows], found.null_loglik[rows], _ = maximise(space, chosen, null_starts)
            starts = np.concatenate([starts, found.null_x[rows, None]], axis=1)
        found.x[rows], found.loglik[rows], found.converged[rows] = maximise(chart.space, chosen, starts)
    return found


def _without_inflation(space: Space, inflation: int) -> Space:
    return space._replace(upper=np.where(np.arange(len(space.upper)) == inflation, 0.0, space.upper))


def _explore(chart: Chart, histograms: Histograms, found: Maxima, level: float) -> None:
    """Look for higher ground away from each maximum, and find the limits that rival it."""
    if (inflation := chart.axis("inflation")) is not None:
        space = _without_inflation(chart.space, inflation)
        null = search_limits(chart, space, histograms, found.null_x, level)
        found.null_x, found.null_loglik = null.x, null.loglik
        higher = null.loglik > found.loglik
        found.x[higher] = null.x[higher]
    rows = np.ones(len(found.x), bool)
    for turn in range(_ROUNDS):
        chosen = subset(histograms, rows)
        best = search_limits(chart, chart.space, chosen, found.x[rows], level)
        found.x[rows], found.loglik[rows], found.converged[rows], found.limit_x[rows], found.limit_loss[rows] = best
        if len(chart.axes) <= _FEW_AXES or turn == _ROUNDS - 1:
            break
        rows[rows] = best.loglik > poisson_loglik(chosen) + _AS_POISSON
        ends, highest, rises = _profile(chart, subset(histograms, rows), found.x[rows], _EXPLORED_LEVEL)
        higher = rises > _HIGHER
        if level == _EXPLORED_LEVEL:
            found.ends[rows] = np.where(higher[:, None, None], np.nan, ends)
        rows[rows] = higher
        found.x[rows] = highest[higher]
    _prefer_limit(found)


def _prefer_limit(found: Maxima) -> None:
    """Move each maximum to its best limit, where that is as good."""
    if found.limit_loss.size:
        best, loss = found.limit_loss.argmin(axis=1), found.limit_loss.min(axis=1)
        tied = loss <= _TIE / 4 + 1e-12 * np.abs(found.loglik)
        found.x[tied] = found.limit_x[tied, best[tied]]
        found.loglik[tied] -= loss[tied]
        found.limit_loss[tied] -= loss[tied, None]


def _prefer_simpler(chart: Chart, histograms: Histograms, found: Maxima, tie: float) -> None:
    """Take no inflation, a limit or the Poisson law wherever the rest gains no more than rounding can."""
    tied = found.loglik - found.null_loglik < tie
    found.x[tied], found.loglik[tied] = found.null_x[tied], found.null_loglik[tied]
    _prefer_limit(found)
    if chart.is_poisson:
        return
    rows, others = np.ones(len(tied), bool), np.array([axis.role != "mean" for axis in chart.axes], bool)
    if chart.is_family and len(histograms.captures) == 1:  # the root is exact, so only a near miss needs a look
        rows = found.x[:, others].sum(axis=1) < 0.2
    chosen = subset(histograms, rows)
    mean, loglik = factorial_moment(chosen, 1), poisson_loglik(chosen)
    gain = found.loglik[rows] - loglik - 1e-12 * np.abs(loglik)
    found.poisson_mean[rows] = np.where(gain <= _AS_POISSON, mean, np.nan)
    found.poisson_loglik[rows] = np.where(gain <= _AS_POISSON, loglik, np.nan)
    if chart.is_family:
        rows[rows] = gain <= _TIE
        found.x[rows] = np.where(others, 0.0, np.log(found.poisson_mean[rows, None]))
        found.loglik[rows] = found.null_loglik[rows] = found.poisson_loglik[rows]
        found.converged[rows] = True


def _by_root(chart: Chart, histograms: Histograms) -> Maxima:
    found = Maxima.blank(chart, len(histograms.offsets) - 1)
    inflated, dispersed = chart.axis("inflation") is not None, chart.axis("spread") is not None
    kept = [inflated, True, dispersed]
    found.x[:] = roots.solve_family(histograms, inflated, dispersed)[:, kept]
    if inflated:
        found.null_x[:] = roots.solve_family(histograms, False, dispersed)[:, kept]
    found.loglik, found.null_loglik = _at_both(chart, histograms, found).T
    found.converged[:] = True
    return found


def _profile(
    chart: Chart, histograms: Histograms, x: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ends of the intervals around x, the highest points that the profiles met, and their rise over x."""
    registers, places = np.unique([register for register, _ in chart.profiled.values()], return_inverse=True)
    highest, ends, rises = x.copy(), np.zeros((len(x), 2 * len(registers))), np.zeros(len(x))
    if len(registers):
        space = chart.space._replace(caller=chart.caller)
        rises = profile(space, histograms, highest, registers, special.ndtri((1 + level) / 2), ends)
    return ends.reshape(len(x), len(registers), 2)[:, places], highest, rises
