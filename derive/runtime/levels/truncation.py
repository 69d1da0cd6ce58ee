"""Choosing the top level: the sweep is repeated, higher each time, until what it cuts off cannot matter."""

import math
from typing import Any, NamedTuple

from ..codes import BAD_RATE, FAINT_RATE, NOT_UNIQUE, SOLVED, TOO_LONG
from ..programs import Program
from ..simd.arithmetic import LANE_COUNT
from ..simd.calls import check_interrupt, run_routine
from ..simd.compiling import inlined, inner
from ..simd.primitives import exponent_of, two_to
from ..simd.separate import separate
from .horizon import NEEDS_BARRIER, UNRESOLVED, horizon
from .workspace import Header, Workspace, header, level_row, log2_flux, new_workspace

MOST_FLOATS = 2**25  # in a workspace: 256 MB
_VANISHED = -1200.0  # log2 of a probability that is surely 0 as a float


class SweepGoal(NamedTuple):
    bits: float  # of accuracy
    most_floats: int  # in the workspace
    may_vanish: bool  # whether the levels whose probability is 0 as a float may be left out


@inlined
def _room_above(count: int) -> int:
    return count + int(3.5 * math.sqrt(count)) + 18


@inner
def least_top(program: Program, rates: Any) -> int:
    """The level that a sweep must pass; or see NEEDS_BARRIER and UNRESOLVED."""
    if not program.rate_bounds:
        return program.least_top
    found = horizon(program, rates, MOST_FLOATS // program.row_width)
    return max(found, program.least_top + (NEEDS_BARRIER if found >= NEEDS_BARRIER else 0))


@inner
def _shortfall(work: Workspace, lane: int, need: int, top: int, bits: float) -> float:
    """By how many bits the top is too heavy, against the whole and against the heaviest level from `need` up."""
    head = header(work, lane, 0.0)
    last, heaviest = log2_flux(work, lane, top), -math.inf
    if last == -math.inf:
        return 0.0
    for level in range(need, top):
        heaviest = max(heaviest, log2_flux(work, lane, level))
        if heaviest >= last + bits:
            break
    return max(exponent_of(head.top_weight / head.total) + bits, last + bits - heaviest)


@inner
def _next_top(work: Workspace, lane: int, top: int, shortfall: float) -> int:
    span = top // 4
    fall = log2_flux(work, lane, top - span - 2) - log2_flux(work, lane, top - 2)
    levels = 1.1 * (shortfall + 2.0) * span / fall if fall > 1.0 else 2.0 * top
    return top + int(min(levels, 6.0 * top)) + 8 + top // 16


@separate
def _has_vanished(work: Workspace, lane: int, top: int) -> bool:
    """Judged against the greatest flux, so that the unit of time drops out."""
    least = log2_flux(work, lane, top) - _VANISHED
    for level in range(top):
        if log2_flux(work, lane, level) > least:
            return True
    return least == -math.inf


@inlined
def _probability(work: Workspace, lane: int, level: int) -> tuple[float, float]:
    """A mantissa and a power of two."""
    head, row = header(work, lane, 0.0), level_row(work, lane, level, 0.0)
    return row.seen / head.total, row.exponent - head.peak


@separate
def _agree(work: Workspace, other: Workspace, lanes: int, need: int, top: int, bits: float) -> bool:
    """Whether two sweeps give one law: at each level up to `need`, and in all up to `top`, the lower of their tops."""
    tolerance = 2.0 ** (10.0 - bits) + 2.0**-50 * top
    for lane in range(lanes):
        head, other_head = header(work, lane, 0.0), header(other, lane, 0.0)
        unseen = head.unseen / head.total
        if abs(other_head.unseen / other_head.total - unseen) > tolerance * abs(unseen):
            return False
        for level in range(top + 1):
            mantissa, exponent = _probability(work, lane, level)
            other_mantissa, other_exponent = _probability(other, lane, level)
            gap = abs(mantissa - other_mantissa * two_to(min(other_exponent - exponent, 1023.0)))
            if gap > tolerance * mantissa and (level <= need or gap * two_to(exponent) > tolerance):
                return False
    return True


@separate
def _second_top(top: int) -> int:
    """Higher by a prime, so that the two differ in their remainder by any period of the counts."""
    gap, divisor = (top // 4 + 8) | 1, 3
    while divisor * divisor <= gap:
        gap, divisor = (gap + 2, 3) if gap % divisor == 0 else (gap, divisor + 2)
    return top + gap


@inner
def _status(head: Header) -> int:
    if head.status != SOLVED:
        return int(head.status)
    if head.roots > 1.0:
        return NOT_UNIQUE
    return SOLVED if head.bad_rate == 0.0 and 0.0 < head.total < math.inf else BAD_RATE


@separate
def settle(
    program: Program, address: int, rates: Any, least: int, need: int, goal: SweepGoal, work: Workspace
) -> tuple[int, int, Workspace]:
    """Sweep until the levels up to `need` are right. Returns a status, the top, and the workspace, perhaps a new one.

    The top is below `need` only if the rest of the law is 0, or may vanish. `least` is from `least_top`.
    """
    lanes = LANE_COUNT if work.size == LANE_COUNT else 1
    ceiling = (goal.most_floats // work.size - program.first_row) // program.row_width - 1
    hopeless, barred = FAINT_RATE if least == UNRESOLVED else TOO_LONG, NEEDS_BARRIER <= least < UNRESOLVED
    least -= NEEDS_BARRIER if barred else 0
    need = max(need, least)
    top = _room_above(least if barred else max(least, min(need, 2**14)))
    earlier, earlier_top = work, -1  # a sweep that a second top has yet to confirm
    while True:
        top = min(top, ceiling)
        floats = (program.first_row + (top + 1) * program.row_width) * work.size
        if len(work.floats) < floats:
            work = new_workspace(program, work.size, floats)
        check_interrupt(floats > 2**17)
        run_routine(address, rates, top if least < ceiling else 0, work.floats)
        if least >= ceiling:
            status = int(header(work, 0, 0.0).status)
            return hopeless if status == SOLVED else status, top, work
        wanted = top
        for lane in range(lanes):
            status = _status(header(work, lane, 0.0))
            if status != SOLVED:
                return status, top, work
            if barred:
                if log2_flux(work, lane, top) > -math.inf:
                    return TOO_LONG, top, work
            elif need < top:
                shortfall = _shortfall(work, lane, need, top, goal.bits)
                if shortfall > 0.0:
                    wanted = max(wanted, _next_top(work, lane, top, shortfall))
            elif log2_flux(work, lane, top) > -math.inf:
                if goal.may_vanish and _has_vanished(work, lane, top):
                    continue
                if not goal.may_vanish and need >= ceiling:
                    return TOO_LONG, top, work
                wanted = max(wanted, _room_above(min(need, 4 * top) if goal.may_vanish else need))
        if wanted == top:
            if barred or need >= top or not program.two_tops:
                return SOLVED, top, work
            if earlier_top >= 0 and _agree(work, earlier, lanes, need, earlier_top, goal.bits):
                return SOLVED, top, work
            earlier, earlier_top, work, wanted = work, top, new_workspace(program, work.size, 0), _second_top(top)
        if top == ceiling:
            return TOO_LONG, top, work
        top = wanted
