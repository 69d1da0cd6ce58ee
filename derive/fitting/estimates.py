"""From maxima to estimates: each is a value, a limit (0 or inf), or empty.

At a limit the search box has a point that stands in for it. The law there does not change along some directions, the
null space of its Fisher information. A quantity that is constant along them has a value. One that has been carried far
along them tends to 0 or to infinity. Any other is not fixed by the counts, and neither is one on which two equally
good limits disagree.
"""

import math
from dataclasses import dataclass

import numpy as np

from derive.fitting.charts import Chart
from derive.fitting.compiled import Histograms, Space, call_kernel
from derive.fitting.likelihood import accumulate, block_of, rates_of, run_program
from derive.fitting.limits import allowed_loss
from derive.fitting.maxima import Maxima, reaches_poisson
from derive.fitting.search import register_values
from derive.runtime.simd.compiling import kernel

Columns = dict[str, np.ndarray]

_NULL = 1e-6  # information for each cell, in the logarithms of the rates
_CONSTANT = 0.1  # the slope of a quantity's logarithm along the null space
_FAR = np.log(100)
_EQUAL = 1e-4  # the box can cost one way to a law this much more log-likelihood than another
_AGREE = 0.05
_STEP = 1e-4
_SMALL_COUNTS = 8


@dataclass(frozen=True)
class Estimates:
    """A row for each gene."""

    values: Columns
    axes: np.ndarray  # genes x axes: -1 or 1 for a coordinate at its lower or upper limit, NaN if it is not fixed
    open_below: Columns  # whether a limit in the confidence region takes the quantity to 0
    open_above: Columns
    loose: Columns  # whether such a limit leaves it free
    is_poisson: np.ndarray  # whether the fitted law is the Poisson limit of a model that has others


def find_estimates(chart: Chart, histograms: Histograms, maxima: Maxima, level: float) -> Estimates:
    values = _values(chart, maxima.x, afterwards=True)
    axes = np.zeros(maxima.x.shape)
    axes[maxima.x >= chart.space.upper], axes[maxima.x <= chart.space.lower] = 1.0, -1.0
    if chart.is_family:
        others = np.array([axis.role != "mean" for axis in chart.axes])
        plain = maxima.x[:, others].sum(axis=1) == 0
        return Estimates(values, axes, {}, {}, {}, plain & np.isfinite(maxima.poisson_mean))
    is_rate = np.array([axis.role == "rate" for axis in chart.axes], bool)
    axes[:, is_rate] = 0.0
    loss, is_poisson = maxima.limit_loss, reaches_poisson(maxima)
    genes, limits = np.nonzero((loss < allowed_loss(level)) & ~(is_poisson & chart.has_several_rates)[:, None])
    points, loss = maxima.limit_x[genes, limits], loss[genes, limits]
    equal = (loss < _EQUAL) & (maxima.limit_loss[genes] <= 0).any(axis=1)
    flat = _null_projections(chart, histograms, genes, points)
    at_limits = _at_limits(chart, points, flat, equal)

    def anywhere(rows: np.ndarray) -> np.ndarray:
        return np.bincount(genes[rows], minlength=len(axes)) > 0

    open_below = {name: anywhere(at_limits[name] == 0) for name in chart.profiled}
    open_above = {name: anywhere(at_limits[name] == np.inf) for name in chart.profiled}
    loose = {name: anywhere(np.isnan(at_limits[name])) for name in chart.parameters}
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
        axes[limited, index] = agreed(_tendency(chart, points, flat, np.eye(len(is_rate))[[index]]))
    for name, (register, back) in chart.profiled.items():
        if register < len(chart.axes) and is_rate[register]:  # such as a chance, whose limit is 1
            rows = np.abs(axes[:, register]) == 1
            values[name][rows] = back(axes[rows, register] * np.inf)
    values["mean"][is_poisson] = maxima.poisson_mean[is_poisson]
    if chart.has_several_rates:
        axes[np.ix_(is_poisson, is_rate)] = np.nan
        for name in chart.profiled:
            values[name][is_poisson] = np.nan
    for name in chart.hidden:
        values[name][:] = np.nan
    return Estimates(values, axes, open_below, open_above, loose, is_poisson)


def _values(chart: Chart, x: np.ndarray, afterwards: np.ndarray | bool) -> Columns:
    """Every column at the points. What the module must compute is NaN outside the rows `afterwards`."""
    table = register_values(chart.space, x, np.array(list(chart.values.values()), np.int64))
    found = dict(zip(chart.values, table.T + 0.0, strict=True))  # adding 0 turns -0 into 0
    columns = {name: found[name] if name in found else np.full(len(x), np.nan) for name in chart.columns}
    if chart.afterwards and (rows := afterwards & ~np.isnan(x).any(axis=1)).any():
        rates = register_values(chart.space, x[rows], chart.space.rates)
        for name, compute in chart.afterwards.items():
            columns[name][rows] = compute(rates)
    return columns


def _null_projections(chart: Chart, histograms: Histograms, genes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points x axes x axes: the projection on the directions in which the law does not change."""
    information = np.nan_to_num(_fisher_information(chart.space, histograms, genes, points), posinf=0.0, neginf=0.0)
    pinned = chart.space.closed & (points <= chart.space.lower)
    information[pinned[:, :, None] | pinned[:, None, :]] = 0.0
    information += pinned[:, :, None] * np.eye(points.shape[1])
    sizes, directions = np.linalg.eigh(information)
    null = sizes <= np.maximum(_NULL, 2 * sizes[:, :1])  # the way to the limit is one, at least
    return (directions * null[:, None, :]) @ directions.transpose(0, 2, 1)


def _tendency(chart: Chart, points: np.ndarray, flat: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """From the gradient of a quantity's logarithm: 0 if it has a value, -1 or 1 for 0 or infinity, and else NaN."""
    along = (flat * gradient[:, None, :]).sum(axis=2)
    drift = (along * (points - [axis.centre for axis in chart.axes])).sum(axis=1)
    constant = ~(np.abs(along).max(axis=1, initial=0.0) > _CONSTANT)
    return np.where(constant, 0.0, np.where(np.abs(drift) > _FAR, np.sign(drift), np.nan))


def _at_limits(chart: Chart, points: np.ndarray, flat: np.ndarray, afterwards: np.ndarray) -> Columns:
    here = _values(chart, points, afterwards)
    moved = [_values(chart, points + step, afterwards) for step in _STEP * np.eye(points.shape[1])]
    columns = {}
    for name, value in here.items():
        with np.errstate(divide="ignore", invalid="ignore"):
            gradient = np.array([np.log(there[name] / value) / _STEP for there in moved]).T.reshape(points.shape)
            tendency = _tendency(chart, points, flat, gradient)
            limit = np.where(tendency > 0, np.sign(value) * np.inf, np.where(tendency < 0, 0.0, np.nan))
        columns[name] = np.where(tendency == 0, value, limit)
    return columns


@kernel
def _fisher_information(space: Space, histograms: Histograms, genes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Of one cell at a high capture. The gene's own counts may be too few to show it, so a few others are added."""
    size = points.shape[1]
    found, captures = np.zeros((len(points), size, size)), np.empty(1)
    captures[0] = histograms.captures[len(histograms.captures) * 2 // 3]
    for index in range(len(points)):
        start, stop = histograms.offsets[genes[index]], histograms.offsets[genes[index] + 1]
        highest = max(histograms.counts[stop - 1], _SMALL_COUNTS)
        while start < stop and histograms.counts[start] < _SMALL_COUNTS:
            start += 1
        counts = np.empty(_SMALL_COUNTS + stop - start + 1, np.int64)
        for entry in range(len(counts) - 1):
            counts[entry] = entry if entry < _SMALL_COUNTS else histograms.counts[start + entry - _SMALL_COUNTS]
        counts[-1] = highest + int(math.sqrt(highest))
        block = block_of(counts, np.zeros((len(counts), 1)), captures, len(space.rates))
        registers, information = run_program(space, points[index]), np.zeros((size + 1, size))
        arguments = (space.law, counts, rates_of(space, registers), captures, block.logp, block.score)
        if not call_kernel(space.kernel, arguments):
            continue
        total = 0.0
        for entry in range(len(counts)):
            block.weights[entry, 0] = math.exp(block.logp[0, entry])
            total += block.weights[entry, 0]
            for rate in range(len(space.rates) if block.weights[entry, 0] == 0.0 else 0):
                block.score[0, entry, rate] = 0.0
        accumulate(space, block, registers, information)
        for row in range(size):
            for column in range(size):
                found[index, row, column] = information[row, column] / total
    return found
