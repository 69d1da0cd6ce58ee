"""A local maximum in a box, by a quasi-Newton trust-region method.

The curvature is the empirical Fisher information, as in the BHHH method, with BFGS updates for the last few steps.
Unlike the Hessian in log-rates, it lets a step run along a nearly flat ridge, so that a rate reaches its limit, or
leaves it, in a few steps.
"""

import math
from typing import NamedTuple

import numpy as np

from derive.fitting.optimiser.likelihood import Gene, Point, copy_into, evaluate
from derive.fitting.optimiser.space import SearchSpace
from derive.runtime.simd.compiling import inner
from derive.runtime.simd.separate import separate

_ITERATIONS = 400
_MEMORY = 3  # the secant pairs that are kept
_LONGEST_SECANT = 1.2  # a longer step says little about the curvature at its end
_FIRST_RADIUS, _WIDEST_RADIUS = 1.5, 6.0


class Penalty(NamedTuple):
    """The quadratic penalty weight/2 x (register - target)^2. The maximum under it lies on that register's profile."""

    register: int
    target: float
    weight: float


NO_PENALTY = Penalty(0, 0.0, 0.0)


@separate
def cholesky_solve(matrix: np.ndarray, vector: np.ndarray, free: np.ndarray) -> None:
    """Overwrite `vector` with the solution on the free coordinates, and 0 elsewhere. Pivots are kept positive."""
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
def _solve_subproblem(
    curvature: np.ndarray, gradient: np.ndarray, lower: np.ndarray, upper: np.ndarray, step: np.ndarray
) -> float:
    """Fill `step` with the quadratic model's maximum between the bounds, by an active set. Return the model's gain."""
    size = len(step)
    free, move, residual = np.empty(size, np.bool_), np.empty(size), np.empty(size)
    for row in range(size):
        step[row], residual[row] = 0.0, gradient[row]
        free[row] = upper[row] > 0.0 if gradient[row] > 0.0 else lower[row] < 0.0
    for _ in range(4 * size):
        copy_into(move, residual)
        cholesky_solve(curvature, move, free)
        fraction, blocking = 1.0, -1
        for row in range(size):
            room = (upper[row] if move[row] > 0.0 else lower[row]) - step[row]
            if abs(move[row]) * fraction > abs(room):
                fraction, blocking = abs(room / move[row]), row
        for row in range(size):
            step[row] += fraction * move[row]
            for column in range(size):
                residual[column] -= curvature[column, row] * fraction * move[row]
        if blocking >= 0:
            free[blocking], step[blocking] = False, upper[blocking] if move[blocking] > 0.0 else lower[blocking]
            continue
        released = -1
        for row in range(size):
            if not free[row] and (step[row] < upper[row] if residual[row] > 0.0 else step[row] > lower[row]):
                released = row
        if released < 0:
            break
        free[released] = True
    gain = 0.0
    for row in range(size):
        gain += 0.5 * step[row] * (gradient[row] + residual[row])
    return gain


@inner
def _bfgs_update(curvature: np.ndarray, step: np.ndarray, fall: np.ndarray, modelled_fall: np.ndarray) -> None:
    """For a step and the fall of the gradient over it, with Powell's damping. The last argument is a workspace."""
    size = len(step)
    modelled = observed = 0.0
    for row in range(size):
        modelled_fall[row] = 0.0
        for column in range(size):
            modelled_fall[row] += curvature[row, column] * step[column]
        modelled += step[row] * modelled_fall[row]
        observed += step[row] * fall[row]
    if not modelled > 0.0:
        return
    damping = 1.0 if observed >= 0.1 * modelled else 0.9 * modelled / (modelled - observed)
    observed = damping * observed + (1.0 - damping) * modelled
    for row in range(size):
        damped = damping * fall[row] + (1.0 - damping) * modelled_fall[row]
        for column in range(size):
            other = damping * fall[column] + (1.0 - damping) * modelled_fall[column]
            curvature[row, column] += damped * other / observed - modelled_fall[row] * modelled_fall[column] / modelled


@inner
def multiplier_at(point: Point, penalty: Penalty) -> float:
    """The Lagrange multiplier: at a maximum under the penalty, the rate at which the profile falls."""
    return penalty.weight * (penalty.target - point.values[penalty.register]) if penalty.weight else 0.0


@inner
def lagrangian_gradient(point: Point, register: int, multiplier: float, row: int) -> float:
    return point.gradient[row] + (multiplier * point.jacobian[register, row] if multiplier else 0.0)


@inner
def _objective(point: Point, penalty: Penalty) -> float:
    return point.loglik - (0.5 * multiplier_at(point, penalty) ** 2 / penalty.weight if penalty.weight else 0.0)


@separate
def local_maximum(
    space: SearchSpace, gene: Gene, point: Point, penalty: Penalty, tolerance: float
) -> tuple[Point, bool]:
    """The maximum that is reached from the point, and whether the predicted gain fell below the tolerance."""
    size, register = len(space.lower), penalty.register
    gradient, lower, upper, step, x = np.empty(size), np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    curvature, steps, falls = np.empty((size, size)), np.empty((_MEMORY, size)), np.empty((_MEMORY, size))
    radius, pairs = _FIRST_RADIUS, 0
    for _ in range(_ITERATIONS):
        # The quadratic model, and the step that it proposes.
        multiplier = multiplier_at(point, penalty)
        for row in range(size):
            for column in range(size):
                curvature[row, column] = point.information[row, column]
        for pair in range(max(0, pairs - _MEMORY), pairs):
            _bfgs_update(curvature, steps[pair % _MEMORY], falls[pair % _MEMORY], x)
        for row in range(size):
            gradient[row] = lagrangian_gradient(point, register, multiplier, row)
            lower[row] = max(space.lower[row] - point.values[row], -radius)
            upper[row] = min(space.upper[row] - point.values[row], radius)
            for column in range(size):
                outer = point.jacobian[register, row] * point.jacobian[register, column]
                curvature[row, column] += penalty.weight * outer
        predicted = _solve_subproblem(curvature, gradient, lower, upper, step)
        if not predicted > tolerance + 1e-14 * abs(point.loglik):
            if pairs == 0 or predicted >= 0.0:
                return point, True
            pairs = 0  # the updates have spoilt the model
            continue

        length = 0.0
        for row in range(size):
            x[row] = min(max(point.values[row] + step[row], space.lower[row]), space.upper[row])
            length = max(length, abs(step[row]))
        trial = evaluate(space, gene, x)
        if trial.loglik == -np.inf and length < 10.0 * math.sqrt(tolerance):
            break  # the likelihood rises towards laws that cannot be computed
        gain = _objective(trial, penalty) - _objective(point, penalty)

        # The secant pair of this step.
        if length > _LONGEST_SECANT:
            pairs = 0 if gain > 0.0 else pairs
        elif gain > -2.0 * predicted:
            multiplier = multiplier_at(trial if gain > 0.0 else point, penalty)
            along = norm = 0.0
            for row in range(size):
                gradient[row] = lagrangian_gradient(point, register, multiplier, row)
                along, norm = along + gradient[row] * step[row], norm + step[row] ** 2
            # Along a ridge the gradient decays as exp(-length), which is no sign of a maximum.
            decay = -math.expm1(-length) * along / norm
            for row in range(size):
                fall = gradient[row] - lagrangian_gradient(trial, register, multiplier, row)
                steps[pairs % _MEMORY, row], falls[pairs % _MEMORY, row] = step[row], fall - decay * step[row]
            pairs += 1

        if gain > 0.0:
            point = trial
            radius = min(max(radius, 2.0 * length), _WIDEST_RADIUS) if gain > 0.1 * predicted else 0.7 * length
        else:
            radius = 0.35 * length
    return point, False
