"""Choosing the top level: the sweep is repeated, higher each time, until what it cuts off cannot matter."""

import math
from typing import Any

import numpy as np

from ..codes import BAD_RATE, FAINT_RATE, NOT_UNIQUE, SOLVED, TOO_LONG
from ..simd.calls import check_interrupt, run_routine
from ..simd.compiling import inlined, inner
from ..simd.primitives import exponent_of, two_to
from .horizon import NEEDS_BARRIER, UNRESOLVED, horizon
from .sweep import FIRST_ROW, HEAD, LEAST_TOP, ON_RATES, ROW, ROW_WIDTH, TWO_TOPS

MOST_FLOATS = 2**25  # in a workspace: 256 MB
_VANISHED = -1200.0  # log2 of a probability that is surely 0 as a float


@inlined
def room_above(count: int) -> int:
    return count + int(3.5 * math.sqrt(count)) + 18


@inner
def least_top(program: Any, rates: Any) -> int:
    """For `settle`."""
    if not program[ON_RATES]:
        return program[LEAST_TOP]
    found = horizon(program, rates, MOST_FLOATS // program[ROW_WIDTH])
    return max(found, program[LEAST_TOP] + (NEEDS_BARRIER if found >= NEEDS_BARRIER else 0))


@inlined
def _height(program: Any, work: Any, size: int, lane: int, level: int) -> float:
    """log2 of the flux out of a level, to within 1."""
    row = (program[FIRST_ROW] + level * program[ROW_WIDTH]) * size + lane
    flux = work[row + ROW.flux * size]
    return (
        exponent_of(flux) + work[row + ROW.exponent * size] - work[HEAD.peak * size + lane] if flux > 0.0 else -math.inf
    )


@inner
def is_bounded(program: Any, work: Any, size: int, top: int) -> bool:
    """Whether the law has no mass at all above the top."""
    return _height(program, work, size, 0, top) == -math.inf


@inner
def _shortfall(program: Any, work: Any, size: int, lane: int, need: int, top: int, bits: float) -> float:
    """By how many bits the top is too heavy, against the whole and against the heaviest level from `need` up."""
    edge = exponent_of(work[HEAD.top_weight * size + lane] / work[HEAD.total * size + lane]) + bits
    last, heaviest = _height(program, work, size, lane, top), -math.inf
    if last == -math.inf:
        return 0.0
    for level in range(need, top):
        heaviest = max(heaviest, _height(program, work, size, lane, level))
        if heaviest >= last + bits:
            break
    return max(edge, last + bits - heaviest)


@inner
def _next_top(program: Any, work: Any, size: int, lane: int, top: int, shortfall: float) -> int:
    span = top // 4
    fall = _height(program, work, size, lane, top - span - 2) - _height(program, work, size, lane, top - 2)
    levels = 1.1 * (shortfall + 2.0) * span / fall if fall > 1.0 else 2.0 * top
    return top + int(min(levels, 6.0 * top)) + 8 + top // 16


@inner
def _has_vanished(program: Any, work: Any, size: int, lane: int, top: int) -> bool:
    """Judged against the greatest flux, so that the unit of time drops out."""
    least = _height(program, work, size, lane, top) - _VANISHED
    for level in range(top):
        if _height(program, work, size, lane, level) > least:
            return True
    return least == -math.inf


@inlined
def _probability(program: Any, work: Any, size: int, lane: int, level: int) -> tuple[float, float]:
    """A mantissa and a power of two."""
    row = (program[FIRST_ROW] + level * program[ROW_WIDTH]) * size + lane
    mantissa = work[row + ROW.seen * size] / work[HEAD.total * size + lane]
    return mantissa, work[row + ROW.exponent * size] - work[HEAD.peak * size + lane]


@inner
def _agree(program: Any, work: Any, other: Any, shape: Any, need: int, top: int, bits: float) -> bool:
    """Whether two sweeps give one law: at each level up to `need`, and in all up to `top`, the lower of their tops."""
    (size, lanes), tolerance = shape, 2.0 ** (10.0 - bits) + 2.0**-50 * top
    for lane in range(lanes):
        unseen = work[HEAD.unseen * size + lane] / work[HEAD.total * size + lane]
        if abs(other[HEAD.unseen * size + lane] / other[HEAD.total * size + lane] - unseen) > tolerance * abs(unseen):
            return False
        for level in range(top + 1):
            mine, exponent = _probability(program, work, size, lane, level)
            theirs, their_exponent = _probability(program, other, size, lane, level)
            gap = abs(mine - theirs * two_to(min(their_exponent - exponent, 1023.0)))
            if gap > tolerance * mine and (level <= need or gap * two_to(exponent) > tolerance):
                return False
    return True


@inner
def _second_top(top: int) -> int:
    """Higher by a prime, so that the two differ in their remainder by any period of the counts."""
    gap, divisor = (top // 4 + 8) | 1, 3
    while divisor * divisor <= gap:
        gap, divisor = (gap + 2, 3) if gap % divisor == 0 else (gap, divisor + 2)
    return top + gap


@inner
def _verdict(work: Any, size: int, lane: int) -> int:
    if work[HEAD.status * size + lane] != SOLVED:
        return int(work[HEAD.status * size + lane])
    if work[HEAD.roots * size + lane] > 1.0:
        return NOT_UNIQUE
    if work[HEAD.bad_rate * size + lane] != 0.0 or not 0.0 < work[HEAD.total * size + lane] < math.inf:
        return BAD_RATE
    return SOLVED


@inner
def settle(
    program: Any, address: int, shape: Any, rates: Any, least: int, need: int, goal: Any, work: Any
) -> tuple[int, int, Any]:
    """Sweep until the levels up to `need` are right. Returns a status, the top, and the workspace, perhaps a new one.

    `shape` is (floats in a number, lanes). `goal` is (bits of accuracy, most floats of workspace, whether the levels
    whose probability is 0 as a float may be left out). The top is below `need` only if the rest is 0 in that sense.
    `least` is from `least_top`.
    """
    (size, lanes), (bits, most_floats, may_vanish) = shape, goal
    ceiling = (most_floats // size - program[FIRST_ROW]) // program[ROW_WIDTH] - 1
    hopeless, barred = FAINT_RATE if least == UNRESOLVED else TOO_LONG, NEEDS_BARRIER <= least < UNRESOLVED
    least -= NEEDS_BARRIER if barred else 0
    need = max(need, least)
    top = room_above(least if barred else max(least, min(need, 2**14)))
    earlier, earlier_top = work, -1  # a sweep that a second top has yet to confirm
    while True:
        top = min(top, ceiling)
        floats = (program[FIRST_ROW] + (top + 1) * program[ROW_WIDTH]) * size
        if len(work) < floats:
            work = np.empty(floats)
        check_interrupt(floats > 2**17)
        run_routine(address, rates, top if least < ceiling else 0, work)
        if least >= ceiling:
            return hopeless if work[HEAD.status] == SOLVED else int(work[HEAD.status]), top, work
        wanted = top
        for lane in range(lanes):
            status = _verdict(work, size, lane)
            if status != SOLVED:
                return status, top, work
            if barred:
                if _height(program, work, size, lane, top) > -math.inf:
                    return TOO_LONG, top, work
            elif need < top:
                shortfall = _shortfall(program, work, size, lane, need, top, bits)
                if shortfall > 0.0:
                    wanted = max(wanted, _next_top(program, work, size, lane, top, shortfall))
            elif _height(program, work, size, lane, top) > -math.inf:
                if may_vanish and _has_vanished(program, work, size, lane, top):
                    continue
                if not may_vanish and need >= ceiling:
                    return TOO_LONG, top, work
                wanted = max(wanted, room_above(min(need, 4 * top) if may_vanish else need))
        if wanted == top:
            if barred or need >= top or not program[TWO_TOPS]:
                return SOLVED, top, work
            if earlier_top >= 0 and _agree(program, work, earlier, shape, need, earlier_top, bits):
                return SOLVED, top, work
            earlier, earlier_top, work, wanted = work, top, np.empty(0), _second_top(top)
        if top == ceiling:
            return TOO_LONG, top, work
        top = wanted
