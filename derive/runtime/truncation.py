"""Choosing the top level: the sweep is repeated, higher each time, until what it cuts off cannot matter."""

import math
from typing import Any

import numpy as np

from .compiling import inlined, inner, run_routine
from .horizon import horizon
from .levels import (
    BAD_RATE,
    EDGE,
    EXPONENT,
    FAULT,
    FIRST_ROW,
    FLUX,
    LEAST_TOP,
    NOT_UNIQUE,
    ON_RATES,
    PEAK,
    REFUSAL,
    ROOTS,
    ROW_WIDTH,
    SOLVED,
    TOO_LONG,
    TOTAL,
)
from .primitives import exponent_of
from .threads import check_interrupt

MOST_FLOATS = 2**25  # in a workspace: 256 MB
_VANISHED = -1200.0  # log2 of a probability that is surely 0 as a float


@inlined
def room_above(count: int) -> int:
    return count + int(3.5 * math.sqrt(count)) + 18


@inner
def least_top(program: Any, rates: Any) -> int:
    return max(program[LEAST_TOP], horizon(program, rates) if program[ON_RATES] else 0)


@inlined
def _height(program: Any, work: Any, size: int, lane: int, level: int) -> float:
    """log2 of the flux out of a level, to within 1."""
    row = (program[FIRST_ROW] + level * program[ROW_WIDTH]) * size + lane
    flux = work[row + FLUX * size]
    return exponent_of(flux) + work[row + EXPONENT * size] - work[PEAK * size + lane] if flux > 0.0 else -math.inf


@inner
def is_bounded(program: Any, work: Any, size: int, top: int) -> bool:
    """Whether the law has no mass at all above the top."""
    return _height(program, work, size, 0, top) == -math.inf


@inner
def _shortfall(program: Any, work: Any, size: int, lane: int, need: int, top: int, bits: float) -> float:
    """By how many bits the top is too heavy, against the whole and against the heaviest level from `need` up."""
    edge = exponent_of(work[EDGE * size + lane] / work[TOTAL * size + lane]) + bits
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
def _verdict(work: Any, size: int, lane: int) -> int:
    if work[REFUSAL * size + lane] != SOLVED:
        return int(work[REFUSAL * size + lane])
    if work[ROOTS * size + lane] > 1.0:
        return NOT_UNIQUE
    if work[FAULT * size + lane] != 0.0 or not 0.0 < work[TOTAL * size + lane] < math.inf:
        return BAD_RATE
    return SOLVED


@inner
def settle(
    program: Any, address: int, shape: Any, rates: Any, least: int, need: int, goal: Any, work: Any
) -> tuple[int, int, Any]:
    """Sweep until the levels up to `need` are right. Returns a status, the top, and the workspace, perhaps a new one.

    `shape` is (floats in a number, lanes). `goal` is (bits of accuracy, most floats of workspace, whether the levels
    whose probability is 0 as a float may be left out). The top is below `need` only if the rest is 0 in that sense.
    """
    (size, lanes), (bits, most_floats, may_vanish) = shape, goal
    ceiling = (most_floats // size - program[FIRST_ROW]) // program[ROW_WIDTH] - 1
    top = room_above(max(least, min(need, 2**14)))
    while True:
        top = min(top, ceiling)
        floats = (program[FIRST_ROW] + (top + 1) * program[ROW_WIDTH]) * size
        if len(work) < floats:
            work = np.empty(floats)
        check_interrupt(floats > 2**17)
        run_routine(address, rates, top if least < ceiling else 0, work)
        if least >= ceiling:
            return TOO_LONG if work[REFUSAL] == SOLVED else int(work[REFUSAL]), top, work
        wanted = top
        for lane in range(lanes):
            status = _verdict(work, size, lane)
            if status != SOLVED:
                return status, top, work
            if need < top:
                shortfall = _shortfall(program, work, size, lane, need, top, bits)
                if shortfall > 0.0:
                    wanted = max(wanted, _next_top(program, work, size, lane, top, shortfall))
            elif _height(program, work, size, lane, top) > (_VANISHED if may_vanish else -math.inf):
                if not may_vanish and need >= ceiling:
                    return TOO_LONG, top, work
                wanted = room_above(min(need, 4 * top) if may_vanish else need)
        if wanted == top:
            return SOLVED, top, work
        if top == ceiling:
            return TOO_LONG, top, work
        top = wanted
