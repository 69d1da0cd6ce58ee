"""Maximum likelihood for a run of genes, on as few capture nodes as each needs.

The null model, whose maximum is found too, is the model without zero inflation.
"""

from dataclasses import dataclass, fields
from functools import partial

import numpy as np
from scipy import special

from derive.fitting.cells import Cells
from derive.fitting.histograms import (
    GeneValues,
    Histograms,
    factorial_moment,
    poisson_loglik,
    subset,
    sum_by_gene,
    total_counts,
)
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.optimiser import zinb_root
from derive.fitting.optimiser.likelihood import log_likelihoods
from derive.fitting.optimiser.limits import critical_loss, limits_of, search_limits
from derive.fitting.optimiser.multistart import maximise, moment_starts, screened_starts
from derive.fitting.optimiser.profiles import interval_ends
from derive.fitting.optimiser.space import SearchSpace

# Differences of log-likelihood.
_TIE = 1e-6  # a simpler law that loses no more than this is the answer
_AS_POISSON = 1e-4  # a gain over Poisson that is as good as none
_RESTART = 0.05  # coarser nodes that were wrong by more than this may have chosen the wrong maximum
_BESIDE = 5e-3  # an error of this much, a standard error away, costs the maximum about half its square
_COARSE = 1e-3  # the most by which the rule of the search may differ from the next, which is reported
_HIGHER = 1e-3  # a point that exceeds the maximum by more than this is explored afresh

_EXPLORED_LEVEL, _ROUNDS = 0.95, 4
_RETURNS = (3.5, 2.0, 1.0, 0.0, -1.0, -2.0)  # distances from a rate's centre, towards the limit that it is at
_FEW_COORDINATES = 3  # with more, the search for limits misses local maxima, and profiles must look for them too


@dataclass
class Maxima:
    """A row for each gene."""

    x: np.ndarray
    loglik: np.ndarray
    converged: np.ndarray
    null_x: np.ndarray
    null_loglik: np.ndarray
    ends: np.ndarray  # genes x links x 2: the intervals, on the links' scales
    limit_x: np.ndarray  # genes x limits x coordinates: the best point with one rate at 0 or infinity
    limit_loss: np.ndarray  # how far below `loglik` that is; inf if it is far outside the confidence region
    poisson_mean: np.ndarray  # NaN unless the gene is no better than Poisson
    poisson_loglik: np.ndarray  # likewise
    steady_loglik: np.ndarray  # of the best law without bursts: Poisson, with zero inflation if the model has it
    step: np.ndarray  # of the rule that was accurate

    @staticmethod
    def blank(model: ParametrisedModel, genes: int) -> "Maxima":
        def empty(*shape: int) -> np.ndarray:
            return np.full((genes, *shape), np.nan)

        size, limits = len(model.coordinates), len(limits_of(model.coordinates))
        return Maxima(
            x=empty(size),
            loglik=empty(),
            converged=np.zeros(genes, bool),
            null_x=empty(size),
            null_loglik=empty(),
            ends=empty(len(model.links), 2),
            limit_x=empty(limits, size),
            limit_loss=np.full((genes, limits), np.inf),
            poisson_mean=empty(),
            poisson_loglik=empty(),
            steady_loglik=empty(),
            step=np.zeros(genes, int),
        )

    def put(self, rows: np.ndarray, other: "Maxima") -> None:
        for column in fields(self):
            getattr(self, column.name)[rows] = getattr(other, column.name)

    def take(self, rows: np.ndarray) -> "Maxima":
        return Maxima(*(getattr(self, column.name)[rows] for column in fields(self)))

    def limits_within(self, loss: float) -> np.ndarray:
        """`limit_x`, with NaN for the limits that lose more."""
        return np.where((self.limit_loss < loss)[:, :, None], self.limit_x, np.nan)

    def reaches_poisson(self) -> np.ndarray:
        """The genes whose best law is Poisson, at a limit. The box stops short of it, by more for larger counts."""
        near = self.poisson_loglik - self.loglik < 1e-3 + 1e-4 * np.abs(self.loglik)
        return near & (self.limit_loss < 1e-3).any(axis=1)


def histograms_at(
    model: ParametrisedModel, values: GeneValues, cells: Cells, step: int, tabulated: Histograms | None = None
) -> Histograms:
    """On the rule of that step, as the model needs them."""
    histograms = tabulated or cells.tabulate(values, step)
    if (model.is_zinb and not model.has("inflation")) or cells.rule(step).exact:
        return histograms
    return cells.with_zeros_apart(histograms, values)


def find_maxima(
    model: ParametrisedModel, values: GeneValues, cells: Cells, coarsest: Histograms, level: float, intervals: bool
) -> Maxima:
    """`coarsest` tabulates the values, none all zero, on the first rule. Intervals change nothing else."""
    pending = np.arange(values.shape[0])
    maxima, error = Maxima.blank(model, len(pending)), np.full(len(pending), np.inf)
    coarse = histograms_at(model, values, cells, 0, coarsest)
    for step in range(len(cells.nodes) - 1):
        found = _search(model, coarse, maxima.x[pending], maxima.null_x[pending], afresh=error > _RESTART)
        fine = coarse if cells.rule(step).exact else histograms_at(model, values, cells, step + 1)
        error, accurate, logliks = _refine(model, coarse, fine, found)
        if not model.is_zinb and (rows := accurate & np.isfinite(found.loglik)).any():
            chosen, explored = subset(coarse, rows), found.take(rows)
            _explore(model, chosen, explored, level)
            finer = chosen if fine is coarse else subset(fine, rows)
            error[rows], accurate[rows], logliks[rows] = _refine(model, chosen, finer, explored)
            found.put(rows, explored)
        found.loglik, found.null_loglik = logliks.T
        _prefer_simpler(model, fine, found, 1e-9 if fine is coarse else _TIE)
        found.converged &= accurate
        found.step[:] = step
        if model.bursting_freedom:
            found.steady_loglik = _without_bursts(model, coarse, fine, found)
        rows = found.converged & np.isfinite(found.loglik) & np.isnan(found.ends).all(axis=(1, 2))
        rows &= ~(found.reaches_poisson() & model.has_several_rates)  # those rows have no estimates
        if intervals and rows.any():
            found.ends[rows], _, _ = _profile(model, subset(coarse, rows), found.take(rows), level)
        maxima.put(pending, found)
        if accurate.all():
            break
        pending, values, error, coarse = (
            pending[~accurate],
            values[~accurate],
            error[~accurate],
            subset(fine, ~accurate),
        )
    return maxima


def _refine(model: ParametrisedModel, coarse: Histograms, fine: Histograms, found: Maxima) -> tuple[np.ndarray, ...]:
    """The coarse rule's error, whether that is small enough, and the fine rule's maxima, as genes x (full, null).

    This also corrects the limits' losses to the fine rule's.
    """
    own = np.column_stack([found.loglik, found.null_loglik])
    if fine is coarse:
        return np.zeros(len(own)), np.ones(len(own), bool), own
    logliks = _both_logliks(model, fine, found)
    allowed = np.minimum(1e-6 * np.abs(found.loglik), _COARSE) if model.design.is_plain else np.full(len(own), _COARSE)
    with np.errstate(invalid="ignore"):
        error = np.fmax.reduce(np.abs(logliks - own), axis=1)
        accurate = ~(error > allowed)
        # The rules can cross at one point by accident, and their gradients then differ.
        step = np.minimum(2 / np.sqrt(total_counts(coarse)), 0.1)
        beside = np.minimum(found.x + step[:, None], model.space.upper)[:, None]
        first, second = (log_likelihoods(model.space, rule, beside)[:, 0] for rule in (coarse, fine))
        accurate &= ~(np.abs(first - second) > _BESIDE)
        # A limit must be known well enough to stay below the maximum.
        for limit in range(found.limit_loss.shape[1]):
            loss = found.limit_loss[:, limit]
            rows = accurate & (loss > 0) & np.isfinite(loss)
            there = log_likelihoods(model.space, subset(fine, rows), found.limit_x[rows, limit, None].copy())[:, 0]
            wrong = np.abs(found.loglik[rows] - loss[rows] - there)
            accurate[rows] = ~(wrong > np.maximum(allowed[rows], 0.02 * loss[rows]))
            loss[rows] = logliks[rows, 0] - there
    return error, accurate, logliks


def _both_logliks(model: ParametrisedModel, histograms: Histograms, found: Maxima) -> np.ndarray:
    if model.has("inflation"):
        return log_likelihoods(model.space, histograms, np.stack([found.x, found.null_x], axis=1))
    return np.column_stack([log_likelihoods(model.space, histograms, found.x[:, None].copy()), found.null_loglik])


def _without_inflation(model: ParametrisedModel) -> SearchSpace:
    return model.space._replace(upper=np.where(model.is_kind("inflation"), 0.0, model.space.upper))


def _without_bursts(model: ParametrisedModel, coarse: Histograms, fine: Histograms, found: Maxima) -> np.ndarray:
    if not model.has("inflation"):
        return poisson_loglik(fine)
    is_dispersion, logliks = model.is_kind("dispersion"), found.loglik.copy()
    space = model.space._replace(upper=np.where(is_dispersion, 0.0, model.space.upper))
    if (rows := found.converged & found.x[:, is_dispersion].any(axis=1)).any():
        coarse, fine = subset(coarse, rows), subset(fine, rows)
        if len(coarse.conditions) == 1 and coarse.counts.max() <= zinb_root.MAX_COUNT:
            x = zinb_root.solve_zinb(coarse, True, False)
        else:  # the inflation starts at no more than the share of zeros
            zeros = np.where(coarse.counts[coarse.offsets[:-1], 0] == 0, coarse.cells[coarse.offsets[:-1]], 0)
            start = moment_starts(space, model.coordinates, coarse)
            start[:, 0, 0] = np.minimum(start[:, 0, 0], -np.log1p(-zeros / sum_by_gene(coarse, coarse.cells)))
            x = maximise(space, coarse, start)[0]
        logliks[rows] = log_likelihoods(space, fine, x[:, None].copy())[:, 0]
    return logliks


def _search(
    model: ParametrisedModel, histograms: Histograms, x: np.ndarray, null_x: np.ndarray, afresh: np.ndarray
) -> Maxima:
    """Search from the given points, or `afresh` from several starts."""
    found, by_root = Maxima.blank(model, len(x)), np.zeros(len(x), bool)
    if model.is_zinb and len(histograms.conditions) == 1:
        by_root = histograms.counts[histograms.offsets[1:] - 1, 0] <= zinb_root.MAX_COUNT
        found.put(by_root, _by_root(model, subset(histograms, by_root)))
    new_starts = moment_starts if model.is_zinb else partial(screened_starts, wanted=model.starts)
    for is_new in (True, False):
        if not (rows := ~by_root & (afresh == is_new)).any():
            continue
        chosen = subset(histograms, rows)
        starts = new_starts(model.space, model.coordinates, chosen) if is_new else x[rows, None]
        if model.has("inflation"):
            space = _without_inflation(model)
            null_starts = new_starts(space, model.coordinates, chosen) if is_new else null_x[rows, None]
            found.null_x[rows], found.null_loglik[rows], _ = maximise(space, chosen, null_starts)
            starts = np.concatenate([starts, found.null_x[rows, None]], axis=1)
        found.x[rows], found.loglik[rows], found.converged[rows] = maximise(model.space, chosen, starts)
    return found


def _by_root(model: ParametrisedModel, histograms: Histograms) -> Maxima:
    found = Maxima.blank(model, len(histograms.offsets) - 1)
    inflated, dispersed = model.has("inflation"), model.has("dispersion")
    found.x[:] = zinb_root.solve_zinb(histograms, inflated, dispersed)[:, [inflated, True, dispersed]]
    if inflated:
        found.null_x[:] = zinb_root.solve_zinb(histograms, False, dispersed)[:, [inflated, True, dispersed]]
    found.loglik, found.null_loglik = _both_logliks(model, histograms, found).T
    found.converged[:] = True
    return found


def _explore(model: ParametrisedModel, histograms: Histograms, found: Maxima, level: float) -> None:
    """Look for higher maxima away from each one, and find the limits that rival it."""
    limits = limits_of(model.coordinates)
    if model.has("inflation"):
        null = search_limits(_without_inflation(model), limits, histograms, found.null_x, level)
        found.null_x, found.null_loglik = null.x, null.loglik
        higher = null.loglik > found.loglik
        found.x[higher] = null.x[higher]
    rows = np.ones(len(found.x), bool)
    for turn in range(_ROUNDS):
        chosen = subset(histograms, rows)
        best = search_limits(model.space, limits, chosen, found.x[rows], level)
        for name, column in best._asdict().items():
            getattr(found, name)[rows] = column
        if len(model.coordinates) <= _FEW_COORDINATES or turn == _ROUNDS - 1:
            break
        rows[rows] = best.loglik > poisson_loglik(chosen) + _AS_POISSON
        ends, best_x, gains = _profile(model, subset(histograms, rows), found.take(rows), _EXPLORED_LEVEL)
        higher = gains > _HIGHER
        if level == _EXPLORED_LEVEL:
            found.ends[rows] = np.where(higher[:, None, None], np.nan, ends)
        rows[rows] = higher
        found.x[rows] = best_x[higher]
    _prefer_limit(found)


def _prefer_limit(found: Maxima) -> None:
    """Move each maximum to its best limit, where that is as good."""
    if found.limit_loss.size:
        best, loss = found.limit_loss.argmin(axis=1), found.limit_loss.min(axis=1)
        tied = np.isfinite(found.loglik) & (loss <= _TIE / 4 + 1e-12 * np.abs(found.loglik))
        found.x[tied] = found.limit_x[tied, best[tied]]
        found.loglik[tied] -= loss[tied]
        found.limit_loss[tied] -= loss[tied, None]


def _prefer_simpler(model: ParametrisedModel, histograms: Histograms, found: Maxima, tie: float) -> None:
    """Take no inflation, a limit or the Poisson law wherever the rest gains no more than rounding can."""
    tied = found.loglik - found.null_loglik < tie
    found.x[tied], found.loglik[tied] = found.null_x[tied], found.null_loglik[tied]
    _prefer_limit(found)
    if model.is_poisson or not model.design.has_one_mean:
        return
    rows, is_mean = np.ones(len(tied), bool), model.is_kind("mean")
    if model.is_zinb and len(histograms.conditions) == 1:  # the root is exact, so only a near miss needs a look
        rows = found.x[:, ~is_mean].sum(axis=1) < 0.2
    chosen = subset(histograms, rows)
    mean, loglik = factorial_moment(chosen, 1), poisson_loglik(chosen)
    gain = found.loglik[rows] - loglik - 1e-12 * np.abs(loglik)
    found.poisson_mean[rows] = np.where(gain <= _AS_POISSON, mean, np.nan)
    found.poisson_loglik[rows] = np.where(gain <= _AS_POISSON, loglik, np.nan)
    if model.is_zinb:
        rows[rows] = gain <= _TIE
        found.x[rows] = np.where(is_mean, np.log(found.poisson_mean[rows, None]), 0.0)
        found.loglik[rows] = found.null_loglik[rows] = found.poisson_loglik[rows]
        found.converged[rows] = True


def _back_from_limits(model: ParametrisedModel, histograms: Histograms, found: Maxima, level: float) -> np.ndarray:
    """For each rate that is at a limit, a point of the confidence region at which it is moderate; or NaN."""
    genes, size = found.x.shape
    points = np.full((genes, size, size), np.nan)
    for index in np.flatnonzero(model.is_kind("rate")):
        distance = found.x[:, index] - model.coordinates[index].centre
        rows = np.abs(distance) > 3 * _RETURNS[0]
        for offset in _RETURNS:
            trial = found.x[rows]
            trial[:, index] -= distance[rows] - np.sign(distance[rows]) * offset
            trial = np.clip(trial, model.space.lower, model.space.upper)
            there = log_likelihoods(model.space, subset(histograms, rows), trial[:, None].copy())[:, 0]
            inside = found.loglik[rows] - there < 0.9 * critical_loss(level)
            rows[rows] = inside
            points[rows, index] = trial[inside]
    return points


def _profile(
    model: ParametrisedModel, histograms: Histograms, found: Maxima, level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `interval_ends`, with the ends as genes x links x 2."""
    x, known = found.x, found.limits_within(critical_loss(level))
    if not model.design.is_plain:  # a likelihood then costs far more than this bookkeeping
        known = np.concatenate([known, _back_from_limits(model, histograms, found, level)], axis=1)
    if not model.links:
        return np.zeros((len(x), 0, 2)), x, np.zeros(len(x))
    registers, places = np.unique([model.registers[link.formula] for link in model.links.values()], return_inverse=True)
    space = model.space._replace(tape=model.space.tape._replace(callbacks=model.callbacks))
    signs, quantile = np.tile([-1.0, 1.0], len(registers)), special.ndtri((1 + level) / 2)
    ends, best_x, gains = interval_ends(space, histograms, x, known, np.repeat(registers, 2), signs, quantile)
    return ends.reshape(len(x), len(registers), 2)[:, places], best_x, gains
