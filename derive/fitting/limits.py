"""The limits of a model: the best law with one rate at 0 or at infinity.

The likelihood is nearly flat on the way to a limit, so a search may stop anywhere along it. Each rate is therefore led
to both of its bounds in a few long strides, with the others refitted, for as long as the law stays plausible. That
finds a maximum that lies at a limit, the intervals that are open, and higher maxima on the way.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from derive.fitting.charts import Chart
from derive.fitting.compiled import Histograms, Space
from derive.fitting.histograms import subset
from derive.fitting.likelihood import Gene, Point, evaluate, gene_of
from derive.fitting.newton import Spring, climb, solve_free
from derive.fitting.search import maximise
from derive.runtime.simd.calls import check_interrupt
from derive.runtime.simd.compiling import inner, kernel

_ROUNDS = 4
_MARGIN = 0.5  # a path is followed this far below the confidence region
_MODERATE = 3.0  # the law changes its shape within this distance of an axis's centre, so strides there are short
_REMOTE = 7.5  # the slope at a bound is too faint to follow; here it shows
_STRIDE = 2.0
_RISING = 1e-3
_PINNED = 1.5  # a rate is not followed if a likelihood quadratic in it would fall this many times too far


class Limits(NamedTuple):
    """A row for each gene, as in `Maxima`."""

    x: np.ndarray
    loglik: np.ndarray
    converged: np.ndarray
    limit_x: np.ndarray
    limit_loss: np.ndarray


def limit_sides(chart: Chart) -> np.ndarray:
    """A row for each limit: its axis, and -1 for 0 or 1 for infinity."""
    sides = [
        (index, side)
        for index, axis in enumerate(chart.axes)
        for side in (-1, 1)
        if axis.role == "rate" and (side < 0 or axis.ceiling == np.inf)
    ]
    return np.array(sides, np.int64).reshape(-1, 2)


def allowed_loss(level: float) -> float:
    """How far the log-likelihood falls at the end of an interval."""
    return special.ndtri((1 + level) / 2) ** 2 / 2


def search_limits(chart: Chart, space: Space, histograms: Histograms, start: np.ndarray, level: float) -> Limits:
    """The maximum at or above `start`, and the limits that rival it."""
    sides, depth = limit_sides(chart), allowed_loss(max(level, 0.95)) + _MARGIN
    x, loglik, converged = maximise(space, histograms, start[:, None].copy())
    points, logliks = np.full((len(x), len(sides), x.shape[1]), np.nan), np.full((len(x), len(sides)), -np.inf)
    rows, centres = np.isfinite(loglik), np.array([axis.centre for axis in chart.axes])
    own = space._replace(lower=space.lower.copy(), upper=space.upper.copy())  # the kernel moves these bounds
    for _ in range(_ROUNDS):
        if not rows.any() or not len(sides):
            break
        highest = x[rows]
        points[rows], logliks[rows], rises = _follow_all(own, subset(histograms, rows), highest, sides, centres, depth)
        before, higher = loglik.copy(), rows.copy()
        higher[rows] = rises > 1e-9
        x[higher], loglik[higher], converged[higher] = maximise(
            space, subset(histograms, higher), highest[rises > 1e-9, None]
        )
        # From a new maximum the limits may look different.
        rows = higher & (loglik > before + 1e-3)
    for limit, (axis, side) in enumerate(sides):
        bound = (space.upper if side > 0 else space.lower)[axis]
        arrived = (x[:, axis] == bound) & (loglik > logliks[:, limit])
        points[arrived, limit], logliks[arrived, limit] = x[arrived], loglik[arrived]
    with np.errstate(invalid="ignore"):
        return Limits(x, loglik, converged, points, loglik[:, None] - logliks)


@inner
def _ridge(space: Space, point: Point, axis: int, direction: np.ndarray) -> float:
    """Fill in how the other coordinates best make up for this one. Returns the information that is left on it."""
    size = len(direction)
    free, information = np.empty(size, np.bool_), np.empty((size, size))
    for row in range(size):
        free[row] = row != axis and (space.lower[row] < point.registers[row, 0] or not space.closed[row])
        direction[row] = -point.information[row, axis]
        for column in range(size):
            information[row, column] = point.information[row, column]
        information[row, row] += 1e-4  # a coordinate that changes nothing stays where it is
    solve_free(information, direction, free)
    direction[axis], left = 1.0, 0.0
    for row in range(size):
        left += point.information[axis, row] * direction[row]
    return left


@inner
def _moved(space: Space, gene: Gene, point: Point, direction: np.ndarray, length: float) -> Point:
    x = np.empty(len(direction))
    for row in range(len(x)):
        # On the way to a limit, rates go as whole powers of each other.
        slope = np.rint(direction[row]) if abs(length) > _STRIDE else direction[row]
        step = min(max(slope, -2.0), 2.0) * length
        x[row] = min(max(point.registers[row, 0] + step, space.lower[row]), space.upper[row])
    return evaluate(space, gene, x)


@inner
def _refit(space: Space, gene: Gene, point: Point, top: float, depth: float, finest: float) -> Point:
    """The best point near this one, found well enough to compare it with `top` and with the region's edge."""
    reached = np.inf
    while point.loglik > -np.inf:
        loss = top - point.loglik
        tolerance = max(0.05 * min(loss, abs(loss - depth + _MARGIN) + 0.02), finest)
        if tolerance > 0.5 * reached:
            break
        point, reached = climb(space, gene, point, Spring(0, 0.0, 0.0), tolerance)[0], tolerance
    return point


@inner
def _follow(
    space: Space, gene: Gene, top: Point, axis: int, side: int, centre: float, depth: float
) -> tuple[Point, Point, bool]:
    """Lead one rate from `top` to a bound. Returns the last point, the highest, and whether the last is there."""
    lower, upper = space.lower[axis], space.upper[axis]
    bound, direction = upper if side > 0 else lower, np.empty(len(space.lower))
    here = highest = top
    while here.registers[axis, 0] != bound and here.loglik > top.loglik - depth:
        at, information = here.registers[axis, 0], _ridge(space, here, axis, direction)
        if information / 2 > _PINNED * depth:
            break
        aim = at + side * min(_STRIDE, math.sqrt(3.0 * depth / max(information, 1e-9)))
        if information < 0.1 and side * (aim - centre) > _MODERATE + _STRIDE / 2:
            aim = bound
        elif information < 0.1 and side * (aim - centre) < -_MODERATE:
            aim = centre - side * (_REMOTE if side * (aim - centre) < -_REMOTE else _MODERATE)
        aim = min(max(aim, lower), upper)
        space.lower[axis] = space.upper[axis] = aim
        there = _moved(space, gene, here, direction, aim - at)
        if abs(aim - at) > 1.01 * _STRIDE and not there.loglik > here.loglik - depth:  # too bold
            aim = space.lower[axis] = space.upper[axis] = at + side * _STRIDE
            there = _moved(space, gene, here, direction, aim - at)
        here = _refit(space, gene, there, top.loglik, depth, 1e-9 if aim == bound else 1e-5)
        space.lower[axis], space.upper[axis] = lower, upper
        there = here
        if side * here.information[-1, axis] > _RISING:  # past a valley; the next stride could step over the peak
            there = _refit(space, gene, here, top.loglik, depth, 1e-5)
        if there.loglik > highest.loglik:
            highest = there
    return here, highest, here.registers[axis, 0] == bound and here.loglik > top.loglik - depth


@kernel
def _follow_all(
    space: Space, histograms: Histograms, maxima: np.ndarray, sides: np.ndarray, centres: np.ndarray, depth: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each limit's point and log-likelihood, and the rise of the highest point met, which replaces the maximum."""
    genes, size = maxima.shape
    points, logliks, rises = np.empty((genes, len(sides), size)), np.empty((genes, len(sides))), np.zeros(genes)
    for index in range(genes):
        check_interrupt(size > 3 or index % 64 == 63)  # with many rates, one gene can take a second
        gene = gene_of(histograms, index, len(space.rates))
        top = evaluate(space, gene, maxima[index])
        for limit in range(len(sides)):
            axis, side = sides[limit, 0], sides[limit, 1]
            last, highest, arrived = _follow(space, gene, top, axis, side, centres[axis], depth)
            logliks[index, limit] = last.loglik if arrived else -np.inf
            higher = highest.loglik - top.loglik > rises[index]
            for row in range(size):
                points[index, limit, row] = last.registers[row, 0]
                if higher:
                    maxima[index, row] = highest.registers[row, 0]
            rises[index] = max(rises[index], highest.loglik - top.loglik)
    return points, logliks, rises
