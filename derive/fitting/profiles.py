"""Profile-likelihood intervals.

A profile is followed outwards from the summit, and can get caught on a side branch. So every point found inside the
confidence region is a witness for all quantities, and an end that a witness lies beyond is sought again from there.
"""

import math
from typing import NamedTuple

import numpy as np

from derive.fitting.compiled import Histograms, Space
from derive.fitting.likelihood import Gene, Point, evaluate, gene_of
from derive.fitting.newton import Spring, climb, force, pulled_gradient, solve_free
from derive.runtime.simd.calls import check_interrupt
from derive.runtime.simd.compiling import inner, kernel

_ROUNDS, _PASSES = 40, 4
_TOLERANCE = 1e-5
_STIFF, _SOFT = 40.0, 4.0  # stiffness x the square of the distance
_LONGEST = 5.0
_CLOSE = 0.02  # in the root of the deviance; one last Newton step leaves about its square


class Witnesses(NamedTuple):
    """The furthest points seen in the region: row 2i is below quantity i, 2i + 1 above it, and the last is highest."""

    registers: np.ndarray
    records: np.ndarray  # side x quantity, or the log-likelihood
    points: np.ndarray


@inner
def _record(witnesses: Witnesses, point: Point) -> None:
    registers, records, points = witnesses
    for row in range(len(records)):
        value = point.loglik if row == len(records) - 1 else _side(row) * point.registers[registers[row // 2], 0]
        if value > records[row]:
            records[row] = value
            for column in range(points.shape[1]):
                points[row, column] = point.registers[column, 0]


@inner
def _side(row: int) -> float:
    return 2.0 * (row % 2) - 1.0


@inner
def _standard_error(space: Space, point: Point, register: int) -> float:
    size = len(space.lower)
    vector, free = np.empty(size), np.empty(size, np.bool_)
    for row in range(size):
        vector[row] = point.registers[register, row + 1]
        free[row] = space.closed[row] or space.lower[row] < point.registers[row, 0] < space.upper[row]
    solve_free(point.information, vector, free)
    variance = 0.0
    for row in range(size):
        variance += vector[row] * point.registers[register, row + 1]
    return math.sqrt(variance)


@inner
def _is_cornered(space: Space, point: Point, register: int, side: float) -> bool:
    """Whether the box leaves the quantity no room on that side."""
    for row in range(len(space.lower)):
        x, slope = point.registers[row, 0], side * point.registers[register, row + 1]
        if (slope > 0.0 and x < space.upper[row] - 1e-12) or (slope < 0.0 and x > space.lower[row] + 1e-12):
            return False
    return True


@inner
def _held_by_the_box(space: Space, point: Point, spring: Spring) -> bool:
    """Whether a bound that stands in for infinity takes a real share of the spring's force."""
    pull = force(point, spring)
    for row in range(len(space.lower)):
        x, gradient = point.registers[row, 0], pulled_gradient(point, spring.register, pull, row)
        outwards = gradient if x > space.upper[row] - 1e-9 else 0.0
        if x < space.lower[row] + 1e-9 and not space.closed[row]:
            outwards = -gradient
        if outwards > max(0.2 * abs(pull), 0.02):
            return True
    return False


@inner
def _interval_end(
    space: Space, gene: Gene, point: Point, row: int, summit: Point, quantile: float, witnesses: Witnesses
) -> float:
    """Side x quantity where the root of the deviance reaches `quantile`, by Newton's method from `point`."""
    register, side = witnesses.registers[row // 2], _side(row)
    inside, origin = point, side * summit.registers[register, 0]
    if not abs(origin) < np.inf:
        return np.nan
    near, far = side * point.registers[register, 0], np.inf
    stride = quantile * _standard_error(space, point, register)
    if 0.0 < stride < 1.0:
        slope, stiffness = quantile**2 / stride, _STIFF / stride**2
    else:
        stride, slope, stiffness = 1.0, 1.0, 2.0 * _SOFT
    aim = near + stride
    for _ in range(_ROUNDS):
        if _is_cornered(space, inside, register, side):
            return np.inf
        spring = Spring(register, side * (aim + slope / stiffness), stiffness)
        point, settled = climb(space, gene, point, spring, _TOLERANCE)
        at, slope = side * point.registers[register, 0], side * force(point, spring)
        root = math.sqrt(max(2.0 * (summit.loglik - point.loglik), 0.0))
        if root < quantile + _CLOSE:
            _record(witnesses, point)
            if not settled or _held_by_the_box(space, point, spring):
                return np.inf
        if root < quantile - _CLOSE and at - near < 1e-6 * (aim - near):  # on a boundary, below a steep slope
            if slope * (aim - near) > 1e12:
                break
            stiffness *= 8.0
            continue
        # Newton's method for the deviance as a power of the distance: 2 near a summit, 1 near a boundary.
        power = 2.0 * slope * (at - origin) / root**2
        aim = origin + (at - origin) * (quantile / root) ** (2.0 / power) if 0.0 < power < np.inf else np.inf
        scale = min(at - origin, 1.0)
        if abs(root - quantile) < _CLOSE and abs(aim - at) < 0.05 * scale:
            return max(aim, near)
        if root < quantile:
            stride, near, inside = max(stride, at - near), max(at, near), point
        else:
            far = at
        if far - near <= 1e-4 * scale:
            break
        if far == np.inf and aim > near + min(2.0 * stride, _LONGEST):
            # A soft spring cannot drag the point far down the cliff at the end of a plateau.
            aim = near + min(2.0 * stride, _LONGEST)
            stiffness = _SOFT / (aim - near) ** 2
        else:
            aim = aim if near < aim < far else 0.5 * (near + far)
            stiffness = _STIFF / min(aim - origin, 2.0 * (far - near), 3.0) ** 2
        if aim - near < far - aim or root > quantile + 1.0:
            point = inside
        slope = min(power, 4.0) * quantile**2 / (2.0 * (aim - origin)) if root > quantile else max(slope, 0.0)
    return max(far, near)


@kernel
def profile(
    space: Space,
    histograms: Histograms,
    summits: np.ndarray,
    registers: np.ndarray,
    quantile: float,
    ends: np.ndarray,
) -> np.ndarray:
    """Fill `ends` with each register's two. A summit that a profile tops is moved there; return each gene's rise."""
    rises, rows = np.empty(len(summits)), ends.shape[1]
    witnesses = Witnesses(registers, np.empty(rows + 1), np.empty((rows + 1, len(space.lower))))
    for index in range(len(summits)):
        check_interrupt(len(space.lower) > 3 or index % 256 == 63)  # with many rates, one gene can take a second
        gene = gene_of(histograms, index, len(space.rates))
        summit = evaluate(space, gene, summits[index])
        for row in range(rows + 1):
            witnesses.records[row] = -np.inf
        _record(witnesses, summit)
        for turn in range(_PASSES * rows):
            row, point = turn % rows, summit
            passed = _side(row) * ends[index, row] + 1e-2
            if turn < rows:  # a witness far out on a ridge saves the way there
                passed = _side(row) * summit.registers[registers[row // 2], 0] + 2.0 * _LONGEST
            if witnesses.records[row] > passed:
                point = evaluate(space, gene, witnesses.points[row])
            elif turn >= rows:
                continue
            end = _interval_end(space, gene, point, row, summit, quantile, witnesses)
            ends[index, row] = _side(row) * end
        rises[index] = witnesses.records[rows] - summit.loglik
        for column in range(len(space.lower)):
            summits[index, column] = witnesses.points[rows, column]
    return rises
