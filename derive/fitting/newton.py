"""Damped quasi-Newton ascent in a box.

The curvature is the sum of squared scores, corrected by the last few secants. Unlike the Hessian in log-rates, it lets
a step run along a nearly flat ridge, so that a rate reaches its limit, or leaves it, in a few steps.
"""

import math
from typing import NamedTuple

import numpy as np

from derive.fitting.compiled import Space
from derive.fitting.likelihood import Gene, Point, evaluate
from derive.runtime.simd.compiling import inner

_STEPS = 400
_SECANTS = 3
_LONGEST_SECANT = 1.2  # a longer step says little about the curvature at its end
_FIRST_RADIUS, _WIDEST_RADIUS = 1.5, 6.0


class Spring(NamedTuple):
    """A penalty of stiffness/2 x (register - aim)^2. The best point under it lies on that register's profile."""

    register: int
    aim: float
    stiffness: float


@inner
def solve_free(matrix: np.ndarray, vector: np.ndarray, free: np.ndarray) -> None:
    """Overwrite `vector` with the solution on the free coordinates. A flat direction gets a long step."""
    size = len(vector)
    factor = np.zeros((size, size))
    for row in range(size):
        if not free[row]:
            factor[row, row], vector[row] = 1.0, 0.0
            continue
        for column in range(row + 1):
            if free[column]:
                rest = matrix[row, column]
                for earlier in range(column):
                    rest -= factor[row, earlier] * factor[column, earlier]
                if column < row:
                    factor[row, column] = rest / factor[column, column]
                    vector[row] -= factor[row, column] * vector[column]
                else:
                    factor[row, row] = math.sqrt(max(abs(rest), 1e-13 * abs(matrix[row, row]) + 1e-30))
        vector[row] /= factor[row, row]
    for row in range(size - 1, -1, -1):
        for later in range(row + 1, size):
            vector[row] -= factor[later, row] * vector[later]
        vector[row] /= factor[row, row]


@inner
def _best_step(
    curvature: np.ndarray, gradient: np.ndarray, least: np.ndarray, most: np.ndarray, step: np.ndarray
) -> float:
    """Maximise the quadratic model between two bounds by an active set; return the gain that it predicts."""
    size = len(step)
    free, move, slope = np.empty(size, np.bool_), np.empty(size), np.empty(size)
    for row in range(size):
        step[row], slope[row] = 0.0, gradient[row]
        free[row] = most[row] > 0.0 if gradient[row] > 0.0 else least[row] < 0.0
    for _ in range(4 * size):
        for row in range(size):
            move[row] = slope[row]
        solve_free(curvature, move, free)
        share, blocked = 1.0, -1
        for row in range(size):
            room = (most[row] if move[row] > 0.0 else least[row]) - step[row]
            if abs(move[row]) * share > abs(room):
                share, blocked = abs(room / move[row]), row
        for row in range(size):
            step[row] += share * move[row]
            for column in range(size):
                slope[column] -= curvature[column, row] * share * move[row]
        if blocked >= 0:
            free[blocked], step[blocked] = False, most[blocked] if move[blocked] > 0.0 else least[blocked]
            continue
        for row in range(size):
            if not free[row] and (step[row] < most[row] if slope[row] > 0.0 else step[row] > least[row]):
                blocked = row
        if blocked < 0:
            break
        free[blocked] = True
    gain = 0.0
    for row in range(size):
        gain += 0.5 * step[row] * (gradient[row] + slope[row])
    return gain


@inner
def _correct(curvature: np.ndarray, secant: np.ndarray, image: np.ndarray) -> None:
    """The BFGS update for a step and the fall of the gradient along it, with Powell's damping."""
    size = len(image)
    modelled = observed = 0.0
    for row in range(size):
        image[row] = 0.0
        for column in range(size):
            image[row] += curvature[row, column] * secant[0, column]
        modelled += secant[0, row] * image[row]
        observed += secant[0, row] * secant[1, row]
    if not modelled > 0.0:
        return
    trust = 1.0 if observed >= 0.1 * modelled else 0.9 * modelled / (modelled - observed)
    observed = trust * observed + (1.0 - trust) * modelled
    for row in range(size):
        fall = trust * secant[1, row] + (1.0 - trust) * image[row]
        for column in range(size):
            other = trust * secant[1, column] + (1.0 - trust) * image[column]
            curvature[row, column] += fall * other / observed - image[row] * image[column] / modelled


@inner
def force(point: Point, spring: Spring) -> float:
    return spring.stiffness * (spring.aim - point.registers[spring.register, 0]) if spring.stiffness else 0.0


@inner
def pulled_gradient(point: Point, register: int, pull: float, row: int) -> float:
    return point.information[-1, row] + (pull * point.registers[register, row + 1] if pull else 0.0)


@inner
def _height(point: Point, spring: Spring) -> float:
    return point.loglik - (0.5 * force(point, spring) ** 2 / spring.stiffness if spring.stiffness else 0.0)


@inner
def climb(space: Space, gene: Gene, here: Point, spring: Spring, tolerance: float) -> tuple[Point, bool]:
    """The local maximum above `here`, and whether the predicted gain fell below the tolerance."""
    size, register = len(space.lower), spring.register
    gradient, least, most, step, x = np.empty(size), np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    curvature, secants = np.empty((size, size)), np.empty((_SECANTS, 2, size))
    radius, taken = _FIRST_RADIUS, 0
    for _ in range(_STEPS):
        pull = force(here, spring)
        for row in range(size):
            for column in range(size):
                curvature[row, column] = here.information[row, column]
        for past in range(max(0, taken - _SECANTS), taken):
            _correct(curvature, secants[past % _SECANTS], x)
        for row in range(size):
            gradient[row] = pulled_gradient(here, register, pull, row)
            least[row] = max(space.lower[row] - here.registers[row, 0], -radius)
            most[row] = min(space.upper[row] - here.registers[row, 0], radius)
            for column in range(size):
                tension = here.registers[register, row + 1] * here.registers[register, column + 1]
                curvature[row, column] += spring.stiffness * tension
        gain = _best_step(curvature, gradient, least, most, step)
        if not gain > tolerance + 1e-14 * abs(here.loglik):
            if taken == 0 or gain >= 0.0:
                return here, True
            taken = 0
            continue
        length = 0.0
        for row in range(size):
            x[row] = min(max(here.registers[row, 0] + step[row], space.lower[row]), space.upper[row])
            length = max(length, abs(step[row]))
        there = evaluate(space, gene, x)
        if there.loglik == -np.inf and length < 10.0 * math.sqrt(tolerance):
            break  # the likelihood rises towards laws that cannot be computed
        rise = _height(there, spring) - _height(here, spring)
        if length > _LONGEST_SECANT:
            taken = 0 if rise > 0.0 else taken
        elif rise > -2.0 * gain:
            pull = force(there if rise > 0.0 else here, spring)
            along = norm = 0.0
            for row in range(size):
                gradient[row] = pulled_gradient(here, register, pull, row)
                along, norm = along + gradient[row] * step[row], norm + step[row] ** 2
            # A ridge's slope fades as exp(-length), which is no sign of a summit.
            fading = -math.expm1(-length) * along / norm
            for row in range(size):
                fall = gradient[row] - pulled_gradient(there, register, pull, row)
                secants[taken % _SECANTS, 0, row] = step[row]
                secants[taken % _SECANTS, 1, row] = fall - fading * step[row]
            taken += 1
        if rise > 0.0:
            here = there
            radius = min(max(radius, 2.0 * length), _WIDEST_RADIUS) if rise > 0.1 * gain else 0.7 * length
        else:
            radius = 0.35 * length
    return here, False
