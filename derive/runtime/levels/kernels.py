"""The functions of a law that is found level by level, for many sets of rates."""

import math
from typing import Any

import numpy as np

from ..codes import CDF, LOGPMF, ON_DUALS, ON_FLOATS, ON_LANES, PMF, SF, SOLVED, is_count, off_support
from ..scores import put_score, seed_duals
from ..simd.arithmetic import DERIVATIVE_COUNT, DUAL_SIZE, LANE_COUNT
from ..simd.calls import check_interrupt
from ..simd.compiling import inlined, inner, kernel
from ..simd.primitives import as_dual, load
from .horizon import NEEDS_BARRIER
from .sweep import HEAD
from .thinning import as_logarithm, as_probability, inflate, normalise, observe, with_room
from .truncation import MOST_FLOATS, is_bounded, least_top, settle

FULL_BITS = 50.0
_LARGEST_NEED = 2.0**60


@inlined
def empty_space() -> Any:
    return np.empty(0), (np.empty(0), np.empty(0))


@inner
def _highest(kind: int, counts: Any) -> int:
    """The highest count whose probability is needed."""
    tail, highest = kind in (CDF, SF), 0.0
    for count in counts:
        if count > highest and count < math.inf and (tail or count == np.floor(count)):
            highest = count
    return int(min(highest, _LARGEST_NEED)) + tail


@inner
def _read(kind: int, table: Any, length: int, counts: Any, out: Any) -> None:
    values, exponents = table
    if kind == LOGPMF:
        for n in range(length):
            values[n] = as_logarithm(values[n], exponents[n])
    else:
        for n in range(length):
            values[n] = as_probability(values[n], exponents[n])
    tail = kind in (CDF, SF)
    if tail:
        below = above = 0.0
        for n in range(length - 1, -1, -1):
            exponents[n], above = min(above, 1.0), above + values[n]
        for n in range(length):
            below += values[n]
            values[n] = exponents[n] if kind == SF else 1.0 - exponents[n] if exponents[n] < 0.5 else below
    for i in range(len(out)):
        count = counts[i]
        if 0.0 <= count < length and (int(count) == count or tail):
            out[i] = values[np.uint64(int(count))]
        else:
            out[i] = off_support(kind, count)


@inner
def _has_nan(rates: Any) -> bool:
    found = False
    for rate in rates:
        found |= math.isnan(rate)
    return found


@inner
def _in_lanes(program: Any, rates: Any, first: int, need: int, goal: Any, staged: Any, work: Any) -> tuple[int, Any]:
    """Sweep eight sets at once. The top is -1 if any of them needs care."""
    least = 0
    for lane in range(LANE_COUNT):
        least = max(least, least_top(program, rates[first + lane]))
        for j in range(rates.shape[1]):
            staged[j * LANE_COUNT + lane] = rates[first + lane, j]
    if least >= NEEDS_BARRIER:
        return -1, work
    status, top, work = settle(program, program[ON_LANES], (LANE_COUNT, LANE_COUNT), staged, least, need, goal, work)
    for lane in range(LANE_COUNT):
        if status != SOLVED or work[HEAD.thinning * LANE_COUNT + lane] != 1.0:
            top = -1
    return top, work


@kernel
def level_values(program: Any, kind: int, counts: Any, starts: Any, rates: Any, out: Any) -> tuple[int, int]:
    """The function for each row of rates, in its run of `out`. Fewer counts than results serve every run alike.

    Returns a status and the row that it is about.
    """
    shared, whole = len(counts) < starts[-1] - starts[0], kind in (CDF, SF)
    goal, space = (FULL_BITS, MOST_FLOATS, kind != LOGPMF), empty_space()
    lanes_work, staged, lanes_top = space[0], np.empty(rates.shape[1] * LANE_COUNT), -1
    need = _highest(kind, counts) if shared else 0
    for row in range(len(rates)):
        start, stop, lane = starts[row] - starts[0], starts[row + 1] - starts[0], row % LANE_COUNT
        run = counts[:] if shared else counts[start:stop]
        if lane == 0:
            lanes_top = -1
            if program[ON_LANES] and row + LANE_COUNT <= len(rates):
                most = need if shared else _highest(kind, counts[start : starts[row + LANE_COUNT] - starts[0]])
                lanes_top, lanes_work = _in_lanes(program, rates, row, most, goal, staged, lanes_work)
        need = need if shared else _highest(kind, run)
        if lanes_top >= 0:
            length = lanes_top + 1 if whole else min(need, lanes_top) + 1
            space = space[0], with_room(space[1], length, 0.0)
            normalise(program, lanes_work, LANE_COUNT, lane, length, 0.0, space[1])
            status = inflate(lanes_work, LANE_COUNT, lane, length, 0.0, space[1])
        elif _has_nan(rates[row]):
            out[start:stop] = math.nan
            continue
        else:
            least = least_top(program, rates[row])
            status, length, space = observe(
                program, program[ON_FLOATS], rates[row], least, need, whole, goal, 0.0, space
            )
        if status != SOLVED:
            return status, row
        _read(kind, space[1], length, run, out[start:stop])
    return SOLVED, 0


@kernel
def level_outlines(program: Any, rates: Any, out: Any) -> tuple[int, int]:
    """For each row of rates: a count with next to no mass above it, whether there is none, and the unseen share."""
    work, goal = np.empty(0), (FULL_BITS + 8.0, MOST_FLOATS, True)
    for row in range(len(rates)):
        check_interrupt(row % 256 == 255)
        out[0, row], out[1, row], out[2, row] = 0.0, 0.0, math.nan
        if not _has_nan(rates[row]):
            least = least_top(program, rates[row])
            status, top, work = settle(program, program[ON_FLOATS], (1, 1), rates[row], least, 0, goal, work)
            if status != SOLVED:
                return status, row
            out[0, row] = min(top, int(work[HEAD.thinning] * top + 9.0 * math.sqrt(work[HEAD.thinning] * top)) + 40)
            out[1, row], out[2, row] = is_bounded(program, work, 1, top), work[HEAD.unseen] / work[HEAD.total]
            if out[1, row]:
                out[0, row] = top
    return SOLVED, 0


@inner
def scores_at(
    program: Any, counts: Any, rates: Any, least: int, goal: Any, logp: Any, score: Any, duals: Any, space: Any
) -> tuple[int, Any]:
    """`rates` ends with the capture."""
    need, model = _highest(PMF, counts), as_dual(0.0)
    for first in range(0, max(len(rates) - 1, 1), DERIVATIVE_COUNT):
        seed_duals(rates, first, duals)
        status, length, space = observe(program, program[ON_DUALS], duals, least, need, False, goal, model, space)
        if status != SOLVED:
            return status, space
        for i in range(len(counts)):
            value = as_dual(-math.inf)
            if is_count(counts[i]) and counts[i] < length:
                value = as_logarithm(load(space[1][0], int(counts[i]) * DUAL_SIZE, model), space[1][1][int(counts[i])])
            logp[i] = put_score(value, first, score, i)
    return SOLVED, space


@kernel
def level_scores(program: Any, counts: Any, starts: Any, rates: Any, out: Any) -> tuple[int, int]:
    """The scores for each row of rates, in its run of the rows of `out`."""
    duals, logp, space = np.empty(rates.shape[1] * DUAL_SIZE), np.empty(len(counts)), empty_space()
    goal = (FULL_BITS, MOST_FLOATS, False)
    for row in range(len(rates)):
        check_interrupt(row % 256 == 255)
        run = slice(starts[row], starts[row + 1])
        if _has_nan(rates[row]):
            out[run] = math.nan
            continue
        least = least_top(program, rates[row])
        status, space = scores_at(program, counts[run], rates[row], least, goal, logp[run], out[run], duals, space)
        if status != SOLVED:
            return status, row
    return SOLVED, 0
