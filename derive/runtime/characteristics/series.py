"""One species, made a molecule at a time: a Taylor series with only positive terms, where switching is not stiff.

In w = (1 - exp(-v age))/v, the equation is H' = (Q/(1 - v w) + S (z - 1)) H. Once the largest exit rate and the largest
synthesis rate are taken out, no coefficient is negative. So it is summed until no term counts, and needs no mesh.
"""

import math
from typing import Any

import numpy as np

from ..simd.compiling import inlined, inner, kernel
from ..simd.primitives import any_lane, as_lanes, load, store
from .scheme import SCALE, borrowing, jump_of, layout_of
from .start import SETTLED, start_weights

_MOST_DECAY, _MOST_GROWTH = 0.9, 200.0  # the exponents of one step
_MOST_EVENTS, _MOST_LIFETIMES, _MOST_COUNTS = 1000.0, 30.0, 2**15  # beyond these, collocation is quicker or rounds less


@borrowing
def _term(program: Any, values: Any, rates: Any, factor: float, ratio: float, work: Any) -> None:
    """Replace the term in work[1] by the next, and add that to the sum in work[0]. A row begins with 8 zeros.

    work[2] is the series divided by 1 - v w. `rates` has each state's diagonal, silent rate and synthesis rate.
    """
    layout, zero, row = layout_of(program), as_lanes(0.0), work.shape[2]
    part = row * layout.states
    for i in range(layout.states):
        kept, silent, made = factor * rates[i, 0], factor * rates[i, 1], factor * rates[i, 2]
        for at in range(part + i * row + 8, part + (i + 1) * row, 8):
            own = silent * load(work, at, zero) + made * load(work, at - 1, zero)
            store(work, at + 2 * part, own + kept * load(work, at + part, zero))
    for j in range(layout.jumps):
        jump, rate = jump_of(program, j), factor * values[j]
        target = (jump.target - jump.source) * row - part
        for at in range(3 * part + jump.source * row, 3 * part + (jump.source + (jump.source != jump.target)) * row, 8):
            store(work, at, load(work, at, zero) + rate * load(work, at + target, zero))
    for at in range(0, part, 8):
        term = load(work, at + 3 * part, zero)
        store(work, at, load(work, at, zero) + term)
        store(work, at + part, term)
        store(work, at + 2 * part, term + ratio * load(work, at + 2 * part, zero))


@borrowing
def _has_converged(work: Any) -> bool:
    zero, part = as_lanes(0.0), work.shape[1] * work.shape[2]
    for at in range(part - 8, -1, -8):
        if any_lane(load(work, at + 2 * part, zero) > 1e-18 * load(work, at, zero) + 1e-295):
            return False
    return True


@inlined
def _decay(layout: Any, values: Any) -> float:
    return values[layout.jumps + layout.factors] if layout.moves else 0.0


@borrowing
def suits_series(program: Any, values: Any, phases: int, time: float, capture: float, counts: int) -> bool:
    """It needs a start without molecules, and no source before time 0."""
    layout, events = layout_of(program), 0.0
    if not layout.is_simple or counts > _MOST_COUNTS or values[2 * layout.width + layout.states] != 0.0:
        return False
    for j in range(layout.jumps):
        jump = jump_of(program, j)
        if jump.stop == jump.first:
            events += values[j] * time
        elif phases == 2 and values[layout.width + j] != 0.0:
            return False
        else:
            events += values[j] * capture * min(time, 1.0 / _decay(layout, values))
    return events <= _MOST_EVENTS and _decay(layout, values) * time <= _MOST_LIFETIMES


@inner
def fill_series(program: Any, values: Any, weights: Any, times: Any, capture: float, tables: Any) -> None:
    """tables[time, count], times SCALE."""
    layout = layout_of(program)
    states, decay, capture = layout.states, _decay(layout, values), capture * values[-1]
    rates, synthesis, fastest, busiest = np.zeros((states, 3)), np.zeros((states, 1)), 0.0, 0.0
    for j in range(layout.jumps):
        jump = jump_of(program, j)
        rates[jump.source, 0] += values[j] if jump.source != jump.target else 0.0
        synthesis[jump.source, 0] += capture * values[j] * (jump.stop - jump.first)
        fastest, busiest = max(fastest, rates[jump.source, 0]), max(busiest, synthesis[jump.source, 0])
    counts = tables.shape[1]
    work, age = np.zeros((4, states, 8 + ((counts + 7) & ~7))), 0.0
    for i in range(states):
        rates[i, 0], work[0, i, 8] = fastest - rates[i, 0], SCALE
    for t in range(len(times)):
        while age < times[t]:
            surviving = math.exp(-decay * age)
            longest = min(_MOST_DECAY / decay, _MOST_GROWTH / (fastest + busiest * surviving))
            end = min(age + longest, times[t])
            span, age = end - age, end
            ratio = -math.expm1(-decay * span)
            w = ratio / decay if ratio > 1e-200 else span
            for i in range(states):
                rates[i, 1], rates[i, 2] = surviving * (busiest - synthesis[i, 0]), surviving * synthesis[i, 0]
                for n in range(work.shape[2]):
                    work[1, i, n] = work[2, i, n] = work[0, i, n]
            terms, growth = 0, fastest * span + busiest * surviving * w
            while terms < growth or terms & 3 or not _has_converged(work):
                terms += 1
                _term(program, values, rates, w / terms, ratio, work)
            shrink = math.exp(-growth)
            for i in range(states):
                for n in range(work.shape[2]):
                    work[0, i, n] *= shrink
        for n in range(counts):
            tables[t, n] = 0.0
            for i in range(states):
                tables[t, n] += weights[i] * work[0, i, 8 + n]


@kernel
def series_tables(program: Any, values: Any, times: Any, phases: int, capture: float, tables: Any) -> bool:
    """False if the model or its values do not suit."""
    weights = np.empty(layout_of(program).states)
    if not suits_series(program, values, phases, times[-1], capture, tables.shape[1]):
        return False
    if start_weights(program, values, phases, times[0], weights) != SETTLED:
        return False
    fill_series(program, values, weights, times, capture, tables)
    return True
