"""The checks of a model's values, and the weights of its states at the greatest age."""

import math
from typing import Any

import numpy as np

from ..simd.compiling import inner
from .scheme import delay_of, jump_of, layout_of

# Why there is no table; `route` has the words.
SETTLED, BAD_VALUE, IMMORTAL, SEVERAL_LAWS, TOO_MUCH_WORK, UNCONFIRMED, LATE_CHANGE = range(7)
_MOST_MOLECULES = 3000  # of a start; each adds a rounding error


@inner
def stationary_weights(program: Any, values: Any, phase: int, weights: Any) -> bool:
    """By GTH elimination, scaled so that those of the timed states sum to 1. False if they are not unique."""
    layout = layout_of(program)
    states = layout.states
    rates, order = np.zeros((states, states)), np.empty(states, np.int64)
    for j in range(layout.jumps):
        jump = jump_of(program, j)
        rates[jump.source, jump.target] += values[phase * layout.width + j]
    for i in range(states):
        order[i], weights[i] = i, 1.0
    for left in range(states - 1, 0, -1):
        for candidate in range(left + 1):
            k, leaving = order[candidate], 0.0
            for j in range(left + 1):
                leaving += rates[k, order[j]] if j != candidate else 0.0
            if leaving > 0.0:
                break
        else:
            return False
        order[candidate], order[left] = order[left], k
        for i in range(left):
            rates[order[i], k] /= leaving
            for j in range(left):
                rates[order[i], order[j]] += rates[order[i], k] * rates[k, order[j]]
    total = 0.0
    for i in range(states):
        weight = 0.0 if i else 1.0
        for j in range(i):
            weight += weights[order[j]] * rates[order[j], order[i]]
        weights[order[i]] = weight
        total += 0.0 if program[layout.instant_at + order[i]] else weight
    for i in range(states):
        weights[i] /= total
    return 0.0 < total < math.inf


@inner
def start_weights(program: Any, values: Any, phases: int, earliest: float, weights: Any) -> int:
    """With two phases, the start is the stationary law of the second. Returns the status."""
    layout = layout_of(program)
    for value in values:
        if not 0.0 <= value < 1e100:
            return BAD_VALUE
    if phases == 2:
        if not stationary_weights(program, values, 1, weights):
            return SEVERAL_LAWS
        for i in range(layout.states):
            weights[i] *= 1 - program[layout.instant_at + i]
    else:
        total = 0.0
        for i in range(layout.states):
            weights[i] = values[2 * layout.width + i]
            total += weights[i]
            if weights[i] > 0.0 and program[layout.instant_at + i] and earliest == 0.0:
                return BAD_VALUE
        if abs(total - 1.0) > 1e-9:
            return BAD_VALUE
    for at in range(layout.jumps + layout.factors, layout.width - layout.species):
        if phases == 2 and layout.late >= 0 and values[at] != values[layout.width + at]:
            return LATE_CHANGE
    for j in range(layout.species):
        count, delay = values[2 * layout.width + layout.states + j], delay_of(program, values, j)
        changes = phases == 2 and delay < math.inf and delay != values[2 * layout.width - layout.species + j]
        if count != math.floor(count) or changes:
            return BAD_VALUE
        if count > _MOST_MOLECULES:
            return TOO_MUCH_WORK
    return SETTLED
