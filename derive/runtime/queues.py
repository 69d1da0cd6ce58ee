"""For the simulator: the times at which the molecules of a delayed species are due, in order.

A queue is one array: a header, then the times. A molecule that another reaction took leaves a NaN.
"""

import math

import numpy as np

from .simd.compiling import inner
from .streams import Stream, next_uniform

_FIRST, _END, _ALIVE, _HEADER = range(4)
MAX_DELAYED = 50_000_000


@inner
def empty_queue() -> np.ndarray:
    queue = np.empty(64)
    queue[_FIRST], queue[_END], queue[_ALIVE] = _HEADER, _HEADER, 0.0
    return queue


@inner
def next_due(queue: np.ndarray) -> float:
    return queue[int(queue[_FIRST])] if queue[_ALIVE] > 0 else math.inf


@inner
def take_first(queue: np.ndarray) -> None:
    _take(queue, int(queue[_FIRST]))


@inner
def _take(queue: np.ndarray, at: int) -> None:
    queue[at] = math.nan
    queue[_ALIVE] -= 1
    while queue[_FIRST] < queue[_END] and math.isnan(queue[int(queue[_FIRST])]):
        queue[_FIRST] += 1


@inner
def _packed(queue: np.ndarray, count: int) -> np.ndarray:
    """With no gaps, and room for twice that many."""
    packed, end = np.empty(2 * count + 64), _HEADER
    for at in range(int(queue[_FIRST]), int(queue[_END])):
        if not math.isnan(queue[at]):
            packed[end] = queue[at]
            end += 1
    packed[_FIRST], packed[_END], packed[_ALIVE] = _HEADER, end, end - _HEADER
    return packed


@inner
def matched(queue: np.ndarray, count: float, due: float, stream: Stream) -> tuple[np.ndarray, Stream]:
    """The queue for that many molecules. New ones are due then, and those that went are chosen at random."""
    while queue[_ALIVE] != count:
        span, alive = queue[_END] - queue[_FIRST], queue[_ALIVE]
        if queue[_END] == len(queue) or span > 2 * alive + 8:
            queue = _packed(queue, int(alive))
        elif alive < count:
            queue[int(queue[_END])] = due
            queue[_END] += 1
            queue[_ALIVE] += 1
        else:
            share, stream = next_uniform(stream)
            at = int(queue[_FIRST]) + int(share * span)
            if not math.isnan(queue[at]):
                _take(queue, at)
    return queue, stream
