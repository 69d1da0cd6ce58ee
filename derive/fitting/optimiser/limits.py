"""The limits of a model: the best law with one rate at 0 or at infinity.

The likelihood is nearly flat on the way to a limit, so a search may stop anywhere along it. Each rate's profile is
therefore followed to both of its bounds, by continuation in a few long steps, for as long as the law stays plausible.
That finds a maximum that lies at a limit, the intervals that are open, and higher maxima on the way.

A point's *loss* is how far its log-likelihood lies below the maximum.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from derive.fitting.histograms import Histograms, subset
from derive.fitting.optimiser.likelihood import Gene, Point, copy_into, evaluate, gene_of
from derive.fitting.optimiser.multistart import maximise
from derive.fitting.optimiser.space import Coordinate, SearchSpace
from derive.fitting.optimiser.trust_region import NO_PENALTY, cholesky_solve, local_maximum
from derive.runtime.simd.calls import check_interrupt
from derive.runtime.simd.compiling import inner, kernel

_ROUNDS = 4
_MARGIN = 0.5  # a profile is followed this far below the confidence region
_MODERATE = 3.0  # the law changes its shape within this distance of a coordinate's centre, so steps there are short
_REMOTE = 7.5  # the gradient at a bound is too faint to follow; at this distance it shows
_STEP = 2.0
_RISING = 1e-3  # a gradient above this leads to another maximum
_WELL_DETERMINED = 1.5  # a rate is not followed if a likelihood quadratic in it would lose this many times too much
# The sign is -1 for the limit 0, and 1 for infinity.
_LIMIT = np.dtype([("coordinate", "i8"), ("sign", "i8"), ("centre", "f8")])


class LimitSearch(NamedTuple):
    """A row for each gene, as in `Maxima`."""

    x: np.ndarray
    loglik: np.ndarray
    converged: np.ndarray
    limit_x: np.ndarray
    limit_loss: np.ndarray


def limits_of(coordinates: Sequence[Coordinate]) -> np.ndarray:
    limits = [
        (index, sign, coordinate.centre)
        for index, coordinate in enumerate(coordinates)
        for sign in (-1, 1)
        if coordinate.kind == "rate" and (sign < 0 or coordinate.ceiling == np.inf)
    ]
    return np.array(limits, _LIMIT)


def critical_loss(level: float) -> float:
    """The loss at the edge of the confidence region."""
    return special.ndtri((1 + level) / 2) ** 2 / 2


def search_limits(
    space: SearchSpace, limits: np.ndarray, histograms: Histograms, start: np.ndarray, level: float
) -> LimitSearch:
    """The maximum at or above `start`, and the limits that rival it."""
    max_loss = critical_loss(max(level, 0.95)) + _MARGIN
    x, loglik, converged = maximise(space, histograms, start[:, None].copy())
    limit_x, limit_loglik = np.full((len(x), len(limits), x.shape[1]), np.nan), np.full((len(x), len(limits)), -np.inf)
    rows = np.isfinite(loglik)
    own = space._replace(lower=space.lower.copy(), upper=space.upper.copy())  # `_follow` moves these bounds
    for _ in range(_ROUNDS):
        if not rows.any() or not len(limits):
            break
        best_x = x[rows]
        limit_x[rows], limit_loglik[rows], gains = _follow_all(own, subset(histograms, rows), best_x, limits, max_loss)
        before, higher = loglik.copy(), rows.copy()
        higher[rows] = gains > 1e-9
        starts = best_x[gains > 1e-9, None]
        x[higher], loglik[higher], converged[higher] = maximise(space, subset(histograms, higher), starts)
        rows = higher & (loglik > before + 1e-3)  # from a new maximum the limits may look different
    for index, limit in enumerate(limits):
        bound = (space.upper if limit["sign"] > 0 else space.lower)[limit["coordinate"]]
        arrived = (x[:, limit["coordinate"]] == bound) & (loglik > limit_loglik[:, index])
        limit_x[arrived, index], limit_loglik[arrived, index] = x[arrived], loglik[arrived]
    with np.errstate(invalid="ignore"):
        return LimitSearch(x, loglik, converged, limit_x, loglik[:, None] - limit_loglik)


@inner
def _profile_tangent(space: SearchSpace, point: Point, coordinate: int, tangent: np.ndarray) -> float:
    """Fill in how the other coordinates best make up for this one. Return the profile's curvature."""
    size = len(tangent)
    free, information = np.empty(size, np.bool_), np.empty((size, size))
    for row in range(size):
        free[row] = row != coordinate and (space.lower[row] < point.values[row] or not space.closed[row])
        tangent[row] = -point.information[row, coordinate]
        copy_into(information[row], point.information[row])
        information[row, row] += 1e-4  # a coordinate that changes nothing stays where it is
    cholesky_solve(information, tangent, free)
    tangent[coordinate], curvature = 1.0, 0.0
    for row in range(size):
        curvature += point.information[coordinate, row] * tangent[row]
    return curvature


@inner
def _predict(space: SearchSpace, gene: Gene, point: Point, tangent: np.ndarray, length: float) -> Point:
    x = np.empty(len(tangent))
    for row in range(len(x)):
        # On the way to a limit, rates go as whole powers of each other.
        power = np.rint(tangent[row]) if abs(length) > _STEP else tangent[row]
        step = min(max(power, -2.0), 2.0) * length
        x[row] = min(max(point.values[row] + step, space.lower[row]), space.upper[row])
    return evaluate(space, gene, x)


@inner
def _correct(space: SearchSpace, gene: Gene, point: Point, maximum: float, max_loss: float, finest: float) -> Point:
    """The best point near this one, found well enough to compare it with the maximum and with the region's edge."""
    reached = np.inf
    while point.loglik > -np.inf:
        loss = maximum - point.loglik
        tolerance = max(0.05 * min(loss, abs(loss - max_loss + _MARGIN) + 0.02), finest)
        if tolerance > 0.5 * reached:
            break
        point, reached = local_maximum(space, gene, point, NO_PENALTY, tolerance)[0], tolerance
    return point


@inner
def _follow(
    space: SearchSpace, gene: Gene, maximum: Point, limit: np.void, max_loss: float
) -> tuple[Point, Point, bool]:
    """Follow one rate's profile to a bound. Return the last point, the best, and whether the last is at the bound."""
    coordinate, sign, centre = limit["coordinate"], limit["sign"], limit["centre"]
    lower, upper = space.lower[coordinate], space.upper[coordinate]
    bound, tangent = upper if sign > 0 else lower, np.empty(len(space.lower))
    point = best = maximum
    while point.values[coordinate] != bound and point.loglik > maximum.loglik - max_loss:
        at, curvature = point.values[coordinate], _profile_tangent(space, point, coordinate, tangent)
        if curvature / 2 > _WELL_DETERMINED * max_loss:
            break
        target = at + sign * min(_STEP, math.sqrt(3.0 * max_loss / max(curvature, 1e-9)))
        if curvature < 0.1 and sign * (target - centre) > _MODERATE + _STEP / 2:
            target = bound
        elif curvature < 0.1 and sign * (target - centre) < -_MODERATE:
            target = centre - sign * (_REMOTE if sign * (target - centre) < -_REMOTE else _MODERATE)
        target = min(max(target, lower), upper)
        space.lower[coordinate] = space.upper[coordinate] = target
        trial = _predict(space, gene, point, tangent, target - at)
        if abs(target - at) > 1.01 * _STEP and not trial.loglik > point.loglik - max_loss:  # too long a step
            target = space.lower[coordinate] = space.upper[coordinate] = at + sign * _STEP
            trial = _predict(space, gene, point, tangent, target - at)
        point = trial = _correct(space, gene, trial, maximum.loglik, max_loss, 1e-9 if target == bound else 1e-5)
        space.lower[coordinate], space.upper[coordinate] = lower, upper
        if sign * point.gradient[coordinate] > _RISING:  # past a minimum; the next step could pass over a maximum
            trial = _correct(space, gene, point, maximum.loglik, max_loss, 1e-5)
        if trial.loglik > best.loglik:
            best = trial
    return point, best, point.values[coordinate] == bound and point.loglik > maximum.loglik - max_loss


@kernel
def _follow_all(
    space: SearchSpace, histograms: Histograms, x: np.ndarray, limits: np.ndarray, max_loss: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each limit's point and log-likelihood, and the gain of the best point met, which replaces the maximum in x."""
    genes, size = x.shape
    points, logliks, gains = np.empty((genes, len(limits), size)), np.empty((genes, len(limits))), np.zeros(genes)
    for index in range(genes):
        check_interrupt(size > 3 or index % 64 == 63)  # with many rates, one gene can take a second
        gene = gene_of(space.tape, histograms, index, True)
        maximum = evaluate(space, gene, x[index])
        for which in range(len(limits)):
            last, best, arrived = _follow(space, gene, maximum, limits[which], max_loss)
            logliks[index, which] = last.loglik if arrived else -np.inf
            copy_into(points[index, which], last.values)
            if best.loglik - maximum.loglik > gains[index]:
                gains[index] = best.loglik - maximum.loglik
                copy_into(x[index], best.values)
    return points, logliks, gains
