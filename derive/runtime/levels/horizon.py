"""How far up a law can hide mass: a bistable one shows no sign of its second mode in the valley before it.

All is decided from bounds on the rates over ranges of counts, so no count is stepped over.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..programs import JumpEntry, Program
from ..simd.calls import check_interrupt, run_routine
from ..simd.compiling import inlined, inner
from ..simd.primitives import load_record
from ..simd.separate import separate
from ..wide.intervals import TINY

# Added to a horizon: the count may rise for good, so the law is known only if a barrier keeps it below that horizon.
NEEDS_BARRIER = 2**60
# In the place of a horizon: the only way to a mode is by a rate that is too small for floats.
UNRESOLVED = 2**61

_FARTHEST = 2.0**80
_FOLLOWED = 2.0**21  # up to this count the truncation passes every sudden change of a rate
_SUDDEN = 4096.0  # as a factor, while the count doubles
_NARROWEST, _NARROWEST_SHARE, _MOST_RANGES = 32.0, 2.0**-18, 2**20
_LONGEST_EXCURSION = 64.0  # the molecules that a state may add before it is left, as a multiple of the count
_FAINT, _FAINT_SHARE = 1e-265, 1e-250


class Bounds(NamedTuple):
    """Over a range of counts. `work` is what the model's routine reads and writes; the others are parts of it."""

    work: Any
    low: Any  # of each jump's rate
    high: Any
    drift: Any  # of the count in each state, from above


@inner
def _empty_bounds(program: Program) -> Bounds:
    jumps = program.jump_count
    work = np.zeros(2 * jumps + program.states + 2)
    return Bounds(work, work[:jumps], work[jumps : 2 * jumps], work[2 * jumps :])


@inlined
def _enclose(program: Program, rates: Any, first: float, last: float, bounds: Bounds) -> None:
    bounds.work[0], bounds.work[1] = first, last
    run_routine(program.rate_bounds, rates, 0, bounds.work)


@inlined
def _jump(program: Program, index: int) -> JumpEntry:
    return load_record(JumpEntry, program.jumps, 3 * index, 1, 0)


@inner
def _eliminate(state: int, low: Any, high: Any, drift: Any, longest: float) -> bool:
    """Charge the visits of a state to the states that lead there. False if a visit may add too many molecules."""
    least = most = 0.0
    for other in range(len(low)):
        least, most = least + low[state, other], most + high[state, other]
    rises = not drift[state] < 0.0
    gain = drift[state] / (least if rises else most)
    if not gain < longest:
        return False
    for source in range(len(low)):
        if high[source, state] > 0.0:
            if rises or low[source, state] > 0.0:
                drift[source] += gain * (high[source, state] if rises else low[source, state])
            for target in range(len(low)):
                if target != source and high[state, target] > 0.0:
                    low[source, target] += low[source, state] * (low[state, target] / most)
                    high[source, target] += high[source, state] * min(high[state, target] / least, 1.0)
            low[source, state] = high[source, state] = 0.0
    drift[state] = -math.inf
    return True


@inner
def _falls(program: Program, bounds: Bounds, count: float, low: Any, high: Any) -> bool:
    """Whether the count falls in every state, once the instant states and those where it may rise are eliminated."""
    states, drift = program.states, bounds.drift
    for source in range(states):
        for target in range(states):
            low[source, target] = high[source, target] = 0.0
    for j in range(program.jump_count):
        source, target, _ = _jump(program, j)
        if source != target:
            low[source, target] += max(bounds.low[j], 0.0)
            high[source, target] += max(bounds.high[j], 0.0)
    state = 0
    while state < states:
        instant = state < program.instant_states  # these come first
        if instant or not drift[state] < 0.0:
            if not _eliminate(state, low, high, drift, math.inf if instant else _LONGEST_EXCURSION * count):
                return False
            state = min(state + 1, program.instant_states)
        else:
            state += 1
    return True


@inner
def _last_rise(program: Program, rates: Any, bounds: Bounds) -> float:
    """A count above which the law is shown to fall. The ranges go downwards, as wide as the bounds allow."""
    shape = (program.states, program.states)
    low, high, last, octaves = np.empty(shape), np.empty(shape), _FARTHEST, 16.0
    for tried in range(1, _MOST_RANGES):
        check_interrupt(tried % 2**14 == 0)
        first = max(np.floor(last * 2.0**-octaves), 1.0)
        _enclose(program, rates, first, last, bounds)
        if _falls(program, bounds, first, low, high):
            last, octaves = first - 1.0, 1.5 * octaves
            if last == 0.0:
                break
        elif last - first <= max(_NARROWEST, _NARROWEST_SHARE * last):
            break
        else:
            octaves = 0.5 * math.log2(last / first)
    return last


@inner
def _last_change(program: Program, rates: Any, bounds: Bounds, with_zeros: bool) -> float:
    """A count past those where a rate turns negative, a removal stalls, or a jump that was rare sets in.

    Such a jump may be the one way into a state, however seldom the count gets there.
    """
    before, totals = _empty_bounds(program), np.empty(program.states)
    first, found = 1.0, 0.0
    while first < _FOLLOWED:
        _enclose(program, rates, first, 2.0 * first - 1.0, bounds)
        for state in range(len(totals)):
            totals[state] = 0.0
        for j in range(program.jump_count):
            totals[_jump(program, j).source] += max(before.high[j], 0.0)
        for j in range(program.jump_count):
            (source, target, step), low, high = _jump(program, j), bounds.low[j], bounds.high[j]
            rare = _SUDDEN * max(before.high[j], 0.0)
            sets_in = rare < high and rare <= totals[source] and not (step == -1 and source == target)
            stalls = step < 0 and _SUDDEN * max(low, 0.0) < before.low[j]
            vanishes = low <= 0.0 < max(high, before.high[j])
            if sets_in or stalls or low < 0.0 <= before.low[j] or (with_zeros and vanishes):
                found = 2.0 * first - 1.0
        before, bounds, first = bounds, before, 2.0 * first
    return found


@inner
def _passes_faint_rate(program: Program, rates: Any, bounds: Bounds, top: float) -> bool:
    """Whether, up to the top, the way up or the way back down to another mode is so slow that floats lose it."""
    first, width, may_fall = 0.0, 0.0, False
    while first < top:
        _enclose(program, rates, first, min(first + width, top), bounds)
        up_low = up_high = down_low = down_high = total = 0.0
        leaps = False
        for j in range(program.jump_count):
            (source, target, step), low, high = _jump(program, j), max(bounds.low[j], 0.0), max(bounds.high[j], 0.0)
            timed, bursts = source >= program.instant_states, target < program.instant_states
            if timed and (step > 0 or bursts):
                up_low, up_high, leaps = up_low + low, up_high + high, leaps or bursts or step > 1
            if step < 0:
                down_low, down_high = down_low + low, down_high + high
            total += high if high < math.inf else 0.0
        if up_high == 0.0 and (first == 0.0 or not leaps):
            return False  # a barrier
        faint, falls = max(_FAINT, _FAINT_SHARE * total), may_fall or down_high > up_low
        unsure = (up_low < faint and up_high > 0.0) or (falls and down_low < faint and down_high > 0.0)
        if unsure and width > 0.0:
            width = np.floor(0.5 * width)
        elif 0.0 < up_high < faint or (may_fall and 0.0 < down_high < faint):
            return True
        else:
            first, width, may_fall = first + width + 1.0, 2.0 * width + 1.0, falls
    return False


@inner
def has_underflowing_rate(program: Program, rates: Any, count: int) -> bool:
    bounds, found = _empty_bounds(program), False
    _enclose(program, rates, float(count), float(count), bounds)
    for high in bounds.high:
        found |= 0.0 < high <= TINY
    return found


@separate
def horizon(program: Program, rates: Any, most_levels: int) -> int:
    """A count past which the law only falls; or see NEEDS_BARRIER and UNRESOLVED."""
    bounds = _empty_bounds(program)
    rise = _last_rise(program, rates, bounds)
    endless = rise >= most_levels
    change = _last_change(program, rates, bounds, endless)
    if _passes_faint_rate(program, rates, bounds, change if endless else rise):
        return UNRESOLVED
    return NEEDS_BARRIER + int(change) if endless else int(max(rise, change))
