"""The functions of a law that is found level by level, for many sets of rates."""

import math
from typing import Any

import numpy as np

from ..codes import CDF, LOGPMF, PMF, SF, SOLVED, is_count, off_support
from ..programs import Program, read_program
from ..scores import put_score, seed_duals
from ..simd.arithmetic import DERIVATIVE_COUNT, DUAL_SIZE, LANE_COUNT
from ..simd.calls import check_interrupt
from ..simd.compiling import inner, kernel
from ..simd.primitives import as_dual, load
from ..simd.separate import separate
from .horizon import NEEDS_BARRIER, has_underflowing_rate
from .thinning import Probabilities, as_logarithm, as_probability, inflate, new_table, normalised, observe
from .truncation import MOST_FLOATS, SweepGoal, least_top, settle
from .workspace import Workspace, header, level_row, log2_flux, new_workspace

FULL_BITS = 50.0
LARGEST_NEED = 2.0**60
FAR_APART = 1e-8  # as the quotient of two rates
_LEAST_NORMAL = 2.0**-1022


@inner
def _highest(method: int, counts: Any) -> int:
    """The highest count whose probability is needed."""
    tail, highest = method in (CDF, SF), 0.0
    for count in counts:
        if count > highest and count < math.inf and (tail or count == np.floor(count)):
            highest = count
    return int(min(highest, LARGEST_NEED)) + tail


@inner
def _read(method: int, table: Probabilities, length: int, counts: Any, out: Any) -> None:
    """It overwrites the table: the mantissas with the results, and the exponents with the upper tails."""
    values, exponents = table
    if method == LOGPMF:
        for n in range(length):
            values[n] = as_logarithm(values[n], exponents[n])
    else:
        for n in range(length):
            values[n] = as_probability(values[n], exponents[n])
    tail = method in (CDF, SF)
    if tail:
        below = above = 0.0
        for n in range(length - 1, -1, -1):
            exponents[n], above = min(above, 1.0), above + values[n]
        for n in range(length):
            below += values[n]
            values[n] = exponents[n] if method == SF else 1.0 - exponents[n] if exponents[n] < 0.5 else below
    for i in range(len(out)):
        count = counts[i]
        if 0.0 <= count < length and (int(count) == count or tail):
            out[i] = values[np.uint64(int(count))]
        else:
            out[i] = off_support(method, count)


@inner
def _has_nan(rates: Any) -> bool:
    found = False
    for rate in rates:
        found |= math.isnan(rate)
    return found


@separate
def _in_lanes(
    program: Program, rates: Any, first: int, need: int, goal: SweepGoal, lane_rates: Any, work: Workspace
) -> tuple[int, Workspace]:
    """Sweep eight sets at once. Returns the top and the workspace. The top is -1 if any of them needs care."""
    least = 0
    for lane in range(LANE_COUNT):
        least = max(least, least_top(program, rates[first + lane]))
        for j in range(rates.shape[1]):
            lane_rates[j * LANE_COUNT + lane] = rates[first + lane, j]
    if least >= NEEDS_BARRIER:
        return -1, work
    status, top, work = settle(program, program.on_lanes, lane_rates, least, need, goal, work)
    for lane in range(LANE_COUNT):
        if status != SOLVED or header(work, lane, 0.0).thinning != 1.0:
            top = -1
    return top, work


@kernel
def level_values(packed: Any, method: int, counts: Any, starts: Any, rates: Any, out: Any) -> tuple[int, int]:
    """The function for each row of rates, in its run of `out`. Fewer counts than results serve every run alike.

    Returns a status and the row that it is about.
    """
    program, goal = read_program(packed), SweepGoal(FULL_BITS, MOST_FLOATS, method != LOGPMF)
    shared, with_tail = len(counts) < starts[-1] - starts[0], method in (CDF, SF)
    work, table = new_workspace(program, 1, 0), new_table(0, 1)
    lanes_work, lane_rates, lanes_top = new_workspace(program, LANE_COUNT, 0), np.empty(rates.shape[1] * LANE_COUNT), -1
    need = _highest(method, counts) if shared else 0
    for row in range(len(rates)):
        start, stop, lane = starts[row] - starts[0], starts[row + 1] - starts[0], row % LANE_COUNT
        run = counts[:] if shared else counts[start:stop]
        if lane == 0:
            lanes_top = -1
            if program.on_lanes and row + LANE_COUNT <= len(rates):
                most = need if shared else _highest(method, counts[start : starts[row + LANE_COUNT] - starts[0]])
                lanes_top, lanes_work = _in_lanes(program, rates, row, most, goal, lane_rates, lanes_work)
        need = need if shared else _highest(method, run)
        if lanes_top >= 0:
            length = lanes_top + 1 if with_tail else min(need, lanes_top) + 1
            table = normalised(lanes_work, lane, length, 0.0, table)
            status = inflate(header(lanes_work, lane, 0.0), length, table)
        elif _has_nan(rates[row]):
            out[start:stop] = math.nan
            continue
        else:
            least = least_top(program, rates[row])
            status, length, scratch = observe(program, rates[row], least, need, with_tail, goal, 0.0, (work, table))
            work, table = scratch
        if status != SOLVED:
            return status, row
        _read(method, table, length, run, out[start:stop])
    return SOLVED, 0


@kernel
def level_outlines(packed: Any, rates: Any, out: Any) -> tuple[int, int]:
    """For each row of rates: a count with next to no mass above it, whether there is none, and the unseen share."""
    program, goal = read_program(packed), SweepGoal(FULL_BITS + 8.0, MOST_FLOATS, True)
    work, tops, bounded, unseen = new_workspace(program, 1, 0), out[0], out[1], out[2]
    for row in range(len(rates)):
        check_interrupt(row % 256 == 255)
        tops[row], bounded[row], unseen[row] = 0.0, 0.0, math.nan
        if not _has_nan(rates[row]):
            least = least_top(program, rates[row])
            status, top, work = settle(program, program.on_floats, rates[row], least, 0, goal, work)
            if status != SOLVED:
                return status, row
            head = header(work, 0, 0.0)
            bounded[row], unseen[row] = log2_flux(work, 0, top) == -math.inf, head.unseen / head.total
            thinned = int(head.thinning * top + 9.0 * math.sqrt(head.thinning * top)) + 40
            tops[row] = top if bounded[row] else min(top, thinned)
    return SOLVED, 0


@kernel
def level_underflows(packed: Any, rates: Any, count: int) -> bool:
    """Whether the way up to that count takes a rate that is positive, but too small for floats."""
    program, goal, previous = read_program(packed), SweepGoal(FULL_BITS, MOST_FLOATS, False), 1.0
    least = least_top(program, rates)
    status, top, work = settle(program, program.on_floats, rates, least, count, goal, new_workspace(program, 1, 0))
    head = header(work, 0, 0.0)
    if status != SOLVED or head.thinning == 0.0 or head.kept == 0.0:
        return False
    for level in range(int(head.root_level), min(count, top + 1)):
        flux = level_row(work, 0, level, 0.0).flux
        if flux < _LEAST_NORMAL * previous:
            return flux > 0.0 or has_underflowing_rate(program, rates, level)
        previous = max(flux, 1.0)
    return False


@inner
def scores_at(
    program: Program,
    counts: Any,
    rates: Any,
    least: int,
    goal: SweepGoal,
    logp: Any,
    score: Any,
    duals: Any,
    scratch: Any,
) -> tuple[int, Any]:
    """`rates` ends with the capture."""
    need, like = _highest(PMF, counts), as_dual(0.0)
    for first in range(0, max(len(rates) - 1, 1), DERIVATIVE_COUNT):
        seed_duals(rates, first, duals)
        status, length, scratch = observe(program, duals, least, need, False, goal, like, scratch)
        if status != SOLVED:
            return status, scratch
        _, table = scratch
        for i in range(len(counts)):
            value = as_dual(-math.inf)
            if is_count(counts[i]) and counts[i] < length:
                n = int(counts[i])
                value = as_logarithm(load(table.mantissas, n * DUAL_SIZE, like), table.exponents[n])
            logp[i] = put_score(value, first, score, i)
    return SOLVED, scratch


@kernel
def level_scores(packed: Any, counts: Any, starts: Any, rates: Any, logp: Any, out: Any) -> tuple[int, int]:
    """The scores for each row of rates, in its run of the rows of `out`.

    Returns a status and the row that it is about; or SOLVED, and how many rows have rates that lie far apart.
    """
    program, goal = read_program(packed), SweepGoal(FULL_BITS, MOST_FLOATS, False)
    duals, scratch = np.empty(rates.shape[1] * DUAL_SIZE), (new_workspace(program, DUAL_SIZE, 0), new_table(0, 1))
    far_apart = 0
    for row in range(len(rates)):
        check_interrupt(row % 256 == 255)
        run = slice(starts[row], starts[row + 1])
        if _has_nan(rates[row]):
            out[run] = math.nan
            continue
        least = least_top(program, rates[row])
        status, scratch = scores_at(program, counts[run], rates[row], least, goal, logp[run], out[run], duals, scratch)
        if status != SOLVED:
            return status, row
        smallest, largest = 1.0, 1.0
        for rate in rates[row]:
            smallest, largest = min(smallest, rate if rate > 0.0 else 1.0), max(largest, rate)
        far_apart += smallest < FAR_APART * largest
    return SOLVED, far_apart
