"""From maxima to estimates: each is a value, a limit (0 or inf), or empty.

At a limit the search box has a point that stands in for it. The law there does not change along some directions, the
null space of its Fisher information. A quantity that is constant along them has a value. One that has been carried far
along them tends to 0 or to infinity. Any other is not fixed by the counts, and neither is one on which two equally
good limits disagree.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from derive.fitting.histograms import Histograms, distinct_entries, entries_of
from derive.fitting.maxima import Maxima
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.optimiser.likelihood import add_terms, new_terms, register_values, run_kernel
from derive.fitting.optimiser.limits import critical_loss
from derive.fitting.optimiser.space import SearchSpace
from derive.fitting.optimiser.tape import run_tape
from derive.runtime.simd.compiling import kernel

Columns = dict[str, np.ndarray]

_NULL = 1e-6  # an eigenvalue of one cell's information that counts as 0
_CONSTANT = 0.1  # a derivative of a quantity's logarithm, along the null space, that counts as 0
_FAR = np.log(100)
_EQUAL = 1e-4  # the box can cost one way to a law this much more log-likelihood than another
_AGREE = 0.05  # relative
_STEP = 1e-4
_SMALL_COUNTS = (8, 4, 3, 2)  # on each axis, by the number of channels


@dataclass(frozen=True)
class Estimates:
    """A row for each gene."""

    values: Columns
    sides: np.ndarray  # genes x coordinates: -1 or 1 for one at its lower or upper limit, NaN if it is not fixed
    open_below: Columns  # whether a limit in the confidence region takes the quantity to 0
    open_above: Columns
    loose: Columns  # whether such a limit leaves it free
    is_poisson: np.ndarray  # whether the fitted law is the Poisson limit of a model that has others


def find_estimates(model: ParametrisedModel, histograms: Histograms, maxima: Maxima, level: float) -> Estimates:
    values = _values(model, maxima.x, in_full=True)
    sides = np.zeros(maxima.x.shape)
    sides[maxima.x >= model.space.upper], sides[maxima.x <= model.space.lower] = 1.0, -1.0
    if model.is_zinb:
        has_mean_only = maxima.x[:, ~model.is_kind("mean")].sum(axis=1) == 0
        return Estimates(values, sides, {}, {}, {}, has_mean_only & np.isfinite(maxima.poisson_mean))
    is_rate = model.is_kind("rate")
    sides[:, is_rate] = 0.0

    # The limits in the confidence region, and among them those that are as good as the maximum.
    loss, is_poisson = maxima.limit_loss, maxima.reaches_poisson()
    genes, limits = np.nonzero((loss < critical_loss(level)) & ~(is_poisson & model.has_several_rates)[:, None])
    points, loss = maxima.limit_x[genes, limits], loss[genes, limits]
    equal = (loss < _EQUAL) & (maxima.limit_loss[genes] <= 0).any(axis=1)
    projections = _null_projections(model, histograms, genes, points)
    at_limits = _at_limits(model, points, projections, equal)

    def anywhere(rows: np.ndarray) -> np.ndarray:
        return np.bincount(genes[rows], minlength=len(sides)) > 0

    open_below = {name: anywhere(at_limits[name] == 0) for name in model.links}
    open_above = {name: anywhere(at_limits[name] == np.inf) for name in model.links}
    loose = {name: anywhere(np.isnan(at_limits[name])) for name in model.free}
    # The best limit comes first, and the others must agree with it.
    order = np.flatnonzero(equal)[np.lexsort((loss[equal], genes[equal]))]
    limited, first, places = np.unique(genes[order], return_index=True, return_inverse=True)

    def agreed(column: np.ndarray) -> np.ndarray:
        best = column[order][first]
        differs = ~np.isclose(column[order], best[places], rtol=_AGREE, atol=0.0)
        return np.where(np.bincount(places, differs, len(best)) > 0, np.nan, best)

    for name in values:
        values[name][limited] = agreed(at_limits[name])
    for index in np.flatnonzero(is_rate):
        sides[limited, index] = agreed(_tendency(model, points, projections, np.eye(len(is_rate))[[index]]))
        for name, link in model.links.items():
            if link.formula == model.coordinates[index].symbol:  # a probability, whose limit is 1 and not infinity
                rows = np.abs(sides[:, index]) == 1
                values[name][rows] = link.inverse(sides[rows, index] * np.inf)
    if "mean" in values:
        values["mean"][is_poisson] = maxima.poisson_mean[is_poisson]
    if model.has_several_rates:
        sides[np.ix_(is_poisson, is_rate)] = np.nan
        for name in model.links.keys() - {"mean"}:
            values[name][is_poisson] = np.nan
    for name in model.unidentifiable:
        values[name][:] = np.nan
    return Estimates(values, sides, open_below, open_above, loose, is_poisson)


def _values(model: ParametrisedModel, x: np.ndarray, in_full: np.ndarray | bool) -> Columns:
    """Every column at the points. Those with no formula are slow, and are NaN outside the rows `in_full`."""
    tape, registers = model.space.tape, [model.registers[formula] for formula in model.formulas.values()]
    table = register_values(tape, x, np.array(registers, np.int64))
    found = dict(zip(model.formulas, table.T + 0.0, strict=True))  # adding 0 turns -0 into 0
    columns = {name: found[name] if name in found else np.full(len(x), np.nan) for name in model.columns}
    if model.functions and (rows := in_full & ~np.isnan(x).any(axis=1)).any():
        rates = register_values(tape, x[rows], tape.parameters[0])
        for name, compute in model.functions.items():
            columns[name][rows] = compute(rates)
    return columns


def _null_projections(
    model: ParametrisedModel, histograms: Histograms, genes: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Points x coordinates x coordinates: the projection on the directions in which the law does not change."""
    times = max(len(np.unique(histograms.conditions[:, -1])) if model.design.times else 1, 1)
    high = len(histograms.conditions) // times * 2 // 3 * times
    conditions = histograms.conditions[high : high + times]
    information = fisher_information(model.space, *_probed_counts(histograms, genes), conditions, points)
    information = np.nan_to_num(information, posinf=0.0, neginf=0.0)
    on_bound = model.space.closed & (points <= model.space.lower)
    information[on_bound[:, :, None] | on_bound[:, None, :]] = 0.0
    information += on_bound[:, :, None] * np.eye(points.shape[1])
    eigenvalues, directions = np.linalg.eigh(information)
    null = eigenvalues <= np.maximum(_NULL, 2 * eigenvalues[:, :1])  # the way to the limit is one, at least
    return (directions * null[:, None, :]) @ directions.transpose(0, 2, 1)


def _tendency(
    model: ParametrisedModel, points: np.ndarray, projections: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """From the gradient of a quantity's logarithm: 0 if it has a value, -1 or 1 for 0 or infinity, and else NaN."""
    along = (projections * gradient[:, None, :]).sum(axis=2)
    drift = (along * (points - [coordinate.centre for coordinate in model.coordinates])).sum(axis=1)
    constant = ~(np.abs(along).max(axis=1, initial=0.0) > _CONSTANT)
    return np.where(constant, 0.0, np.where(np.abs(drift) > _FAR, np.sign(drift), np.nan))


def _at_limits(model: ParametrisedModel, points: np.ndarray, projections: np.ndarray, in_full: np.ndarray) -> Columns:
    here = _values(model, points, in_full)
    moved = [_values(model, points + step, in_full) for step in _STEP * np.eye(points.shape[1])]
    columns = {}
    for name, value in here.items():
        with np.errstate(divide="ignore", invalid="ignore"):
            gradient = np.array([np.log(there[name] / value) / _STEP for there in moved]).T.reshape(points.shape)
            tendency = _tendency(model, points, projections, gradient)
            limit = np.where(tendency > 0, np.sign(value) * np.inf, np.where(tendency < 0, 0.0, np.nan))
        columns[name] = np.where(tendency == 0, value, limit)
    return columns


def _probed_counts(histograms: Histograms, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A run of counts for each of the genes. Its own may be too few to show the law, so some others are added."""
    channels, (entries, offsets) = histograms.counts.shape[1], entries_of(histograms, genes)
    side, runs, own = _SMALL_COUNTS[min(channels, 4) - 1], np.arange(len(genes)), histograms.counts[entries]
    small = np.array([*product(range(side), repeat=channels)])
    highest = np.maximum(own[offsets[1:] - 1], side if channels == 1 else 0)
    counts = np.vstack([own, np.tile(small, (len(genes), 1)), highest + np.sqrt(highest).astype(np.int64)])
    owners = np.concatenate([np.repeat(runs, np.diff(offsets)), np.repeat(runs, len(small)), runs])
    return distinct_entries(owners, counts, len(genes))[:2]


@kernel
def fisher_information(
    space: SearchSpace, offsets: np.ndarray, counts: np.ndarray, conditions: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Of one cell at each point, from that point's run of counts."""
    size = points.shape[1]
    found = np.zeros((len(points), size, size))
    for index in range(len(points)):
        terms = new_terms(space.tape.parameters[0], counts[offsets[index] : offsets[index + 1]], conditions, True)
        values, jacobian = run_tape(space.tape, points[index])
        if not run_kernel(space, values, terms):
            continue
        total, weights, logp = 0.0, terms.weights.ravel(), terms.logp.ravel()
        for term in range(len(weights)):
            weights[term] = np.exp(logp[term])
            total += weights[term]
        add_terms(terms, jacobian, np.zeros(size), found[index])
        for row in range(size):
            for column in range(size):
                found[index, row, column] /= total
    return found
