"""Profile-likelihood intervals, by a quadratic penalty that moves one quantity outwards from the maximum.

A profile can get caught on a side branch. So the extremes of all quantities are kept over every point found inside the
confidence region, and an end that falls short of an extreme is sought again from there.
"""

import math
from typing import NamedTuple

import numpy as np

from derive.fitting.histograms import Histograms
from derive.fitting.optimiser.likelihood import Gene, Point, copy_into, evaluate, gene_of
from derive.fitting.optimiser.space import SearchSpace
from derive.fitting.optimiser.trust_region import (
    Penalty,
    cholesky_solve,
    lagrangian_gradient,
    local_maximum,
    multiplier_at,
)
from derive.runtime.simd.calls import check_interrupt
from derive.runtime.simd.compiling import inner, kernel

_ITERATIONS, _PASSES = 60, 4
_SLOW = 40  # iterations, after which the penalty must be too light for the profile's curvature
_TOLERANCE = 1e-5
_HEAVY, _LIGHT = 40.0, 4.0  # a penalty's weight x the square of the distance to go
_LONGEST_STEP = 5.0
_FLAT = 1e3  # an end that the standard error puts farther than this is far along a ridge
_CLOSE = 0.02  # in the root of the deviance; one last Newton step leaves about its square


class Extremes(NamedTuple):
    """For each end of an interval, the farthest point yet seen in the confidence region; and the likeliest point."""

    registers: np.ndarray  # of each end's quantity
    signs: np.ndarray  # -1 for a lower end, 1 for an upper one
    farthest: np.ndarray  # sign x quantity
    farthest_x: np.ndarray
    best_loglik: np.ndarray  # one number
    best_x: np.ndarray


@inner
def _record(extremes: Extremes, point: Point) -> None:
    for end in range(len(extremes.signs)):
        value = extremes.signs[end] * point.values[extremes.registers[end]]
        if value > extremes.farthest[end]:
            extremes.farthest[end] = value
            copy_into(extremes.farthest_x[end], point.values)
    if point.loglik > extremes.best_loglik[0]:
        extremes.best_loglik[0] = point.loglik
        copy_into(extremes.best_x, point.values)


@inner
def standard_error(space: SearchSpace, point: Point, register: int) -> float:
    """By the delta method."""
    size = len(space.lower)
    vector, free = np.empty(size), np.empty(size, np.bool_)
    for row in range(size):
        vector[row] = point.jacobian[register, row]
        free[row] = space.closed[row] or space.lower[row] < point.values[row] < space.upper[row]
    cholesky_solve(point.information, vector, free)
    variance = 0.0
    for row in range(size):
        variance += vector[row] * point.jacobian[register, row]
    return math.sqrt(variance)


@inner
def _has_no_room(space: SearchSpace, point: Point, register: int, sign: float) -> bool:
    """Whether every coordinate that would move the quantity that way is at its bound."""
    for row in range(len(space.lower)):
        x, derivative = point.values[row], sign * point.jacobian[register, row]
        if (derivative > 0.0 and x < space.upper[row] - 1e-12) or (derivative < 0.0 and x > space.lower[row] + 1e-12):
            return False
    return True


@inner
def _open_bound_is_active(space: SearchSpace, point: Point, penalty: Penalty) -> bool:
    """Whether a bound that stands in for infinity, and not the likelihood, holds the quantity back."""
    multiplier = multiplier_at(point, penalty)
    for row in range(len(space.lower)):
        x, gradient = point.values[row], lagrangian_gradient(point, penalty.register, multiplier, row)
        outwards = gradient if x > space.upper[row] - 1e-9 else 0.0
        if x < space.lower[row] + 1e-9 and not space.closed[row]:
            outwards = -gradient
        if outwards > max(0.2 * abs(multiplier), 0.02):
            return True
    return False


@inner
def _interval_end(
    space: SearchSpace, gene: Gene, point: Point, maximum: Point, quantile: float, extremes: Extremes, end: int
) -> float:
    """Where the root of the deviance reaches `quantile`, by Newton's method from `point`, safeguarded by bisection.

    Positions, the result too, are sign x quantity, so that outwards is upwards. `near` and `far` bracket the end.
    """
    register, sign = extremes.registers[end], extremes.signs[end]
    inside, estimate = point, sign * maximum.values[register]
    if not abs(estimate) < np.inf:
        return np.nan
    near, far = sign * point.values[register], np.inf
    step = quantile * standard_error(space, point, register)
    if 0.0 < step < 1.0:
        slope, weight = quantile**2 / step, _HEAVY / step**2
    elif step > _FLAT:
        step, slope, weight = _LONGEST_STEP, 0.0, _LIGHT / _LONGEST_STEP**2
    else:
        step, slope, weight = 1.0, 1.0, 2.0 * _LIGHT
    target = near + step
    for iteration in range(_ITERATIONS):
        if _has_no_room(space, inside, register, sign):
            return np.inf
        if iteration >= _SLOW:
            weight *= 4.0 ** (1 + iteration - _SLOW)
        # The penalty aims past the target by as much as the profile's expected slope will pull back.
        penalty = Penalty(register, sign * (target + slope / weight), weight)
        point, converged = local_maximum(space, gene, point, penalty, _TOLERANCE)
        at, slope = sign * point.values[register], sign * multiplier_at(point, penalty)
        root = math.sqrt(max(2.0 * (maximum.loglik - point.loglik), 0.0))
        if root < quantile + _CLOSE:
            _record(extremes, point)
            if not converged or _open_bound_is_active(space, point, penalty):
                return np.inf
        if root < quantile - _CLOSE and at - near < 1e-6 * (target - near):  # on a boundary, below a steep slope
            if slope * (target - near) > 1e12:
                break
            weight *= 8.0
            continue
        # Newton's method for the deviance as a power of the distance: 2 near a maximum, 1 near a boundary.
        power = 2.0 * slope * (at - estimate) / root**2
        target = estimate + (at - estimate) * (quantile / root) ** (2.0 / power) if 0.0 < power < np.inf else np.inf
        scale = min(at - estimate, 1.0)
        if abs(root - quantile) < _CLOSE and abs(target - at) < 0.05 * scale:
            return max(target, near)
        if root < quantile:
            step, near, inside = max(step, at - near), max(at, near), point
        else:
            far = at
        if far - near <= 1e-4 * scale:
            break
        if far == np.inf and target > near + min(2.0 * step, _LONGEST_STEP):
            # A light penalty cannot drag the point far down where a flat profile ends in a steep one.
            target = near + min(2.0 * step, _LONGEST_STEP)
            weight = _LIGHT / (target - near) ** 2
        else:
            target = target if near < target < far else 0.5 * (near + far)
            weight = _HEAVY / min(target - estimate, 2.0 * (far - near), 3.0) ** 2
        if target - near < far - target or root > quantile + 1.0:
            point = inside
        slope = min(power, 4.0) * quantile**2 / (2.0 * (target - estimate)) if root > quantile else max(slope, 0.0)
    return max(far, near)


@kernel
def interval_ends(
    space: SearchSpace,
    histograms: Histograms,
    x: np.ndarray,
    limit_x: np.ndarray,
    registers: np.ndarray,
    signs: np.ndarray,
    quantile: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Genes x ends, around the maxima x. Also the likeliest point that each gene's profiles met, and its gain on x.

    `limit_x` holds each gene's limits that lie in the confidence region, and NaN for the others.
    """
    (genes, size), count = x.shape, len(signs)
    ends, best_x, gains = np.zeros((genes, count)), np.empty((genes, size)), np.empty(genes)
    farthest, farthest_x, best_loglik = np.empty(count), np.empty((count, size)), np.empty(1)
    for index in range(genes):
        check_interrupt(size > 3 or index % 256 == 63)  # with many rates, one gene can take a second
        gene = gene_of(space.tape, histograms, index, True)
        maximum = evaluate(space, gene, x[index])
        extremes = Extremes(registers, signs, farthest, farthest_x, best_loglik, best_x[index])
        best_loglik[0] = maximum.loglik
        copy_into(extremes.best_x, maximum.values)
        for end in range(count):
            farthest[end] = -np.inf
        _record(extremes, maximum)
        for limit in range(limit_x.shape[1]):
            if not np.isnan(limit_x[index, limit, 0]):
                _record(extremes, evaluate(space, gene, limit_x[index, limit]))
        for turn in range(_PASSES * count):
            end, start = turn % count, maximum
            known = signs[end] * ends[index, end] + 1e-2
            if turn < count:  # an extreme far out on a ridge saves the way there
                known = signs[end] * maximum.values[registers[end]] + 2.0 * _LONGEST_STEP
            if farthest[end] > known:
                start = evaluate(space, gene, farthest_x[end])
            elif turn >= count:
                continue
            ends[index, end] = signs[end] * _interval_end(space, gene, start, maximum, quantile, extremes, end)
        gains[index] = best_loglik[0] - maximum.loglik
    return ends, best_x, gains
