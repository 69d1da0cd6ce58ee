"""What a wall hides from a law: a guard past it may open or bar a way, however rarely it is reached.

No flow shows that, only the graph. It is searched on a longer box, which skips the counts between the thresholds.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..jets import values_of
from .chain import TOLERANCE, Chain, Law, Network, TooSmall, sums
from .kernels import SCALE

_FARTHEST = 1e13  # ties blur larger counts
_FIRST_COUNTS = np.unique(np.rint(np.geomspace(1.0, _FARTHEST, 200))) - 1.0
_OTHER_COUNTS = np.array([0.0, 1.0, 256.0])  # of the other species, on the lines along which one is searched
_PARTS = 32  # into which an interval that holds a threshold is cut
_MOST_THRESHOLDS = 16  # of a species, in one longer box
_NO_FLOW = 1e-300 * SCALE


def _signs(network: Network, arguments: Sequence[float], axis: int, counts: np.ndarray) -> np.ndarray:
    """Of each rate and guard on each line, with a column for each of these counts of one species."""
    lines = [counts if i == axis else _OTHER_COUNTS[:, None] for i in range(len(network.moves[0].change))]
    values = [x for formula in (network.rates, network.guards) for x in values_of(formula, [*arguments, *lines])]
    signs = np.empty((len(values), len(_OTHER_COUNTS), len(counts)))
    for row, value in zip(signs, values, strict=True):
        row[:] = np.sign(value)
    return np.nan_to_num(signs.reshape(-1, len(counts)))


@functools.lru_cache(32)
def _thresholds(network: Network, arguments: tuple[float, ...], axis: int) -> np.ndarray:
    """The counts of a species at which a sign is another than one count below. `arguments` end with the time."""
    counts = _FIRST_COUNTS
    while True:
        at = np.flatnonzero(np.diff(_signs(network, arguments, axis, counts)).any(axis=0))
        at = np.union1d(at[: 8 * _MOST_THRESHOLDS], at[-1:])  # a wave has no end of them
        lows, highs = counts[at], counts[at + 1]
        if (highs - lows <= 1.0).all():
            return highs.astype(np.int64)
        counts = np.unique(np.rint(np.linspace(lows, highs, _PARTS + 1)))


def opens_past(network: Network, rates: Sequence[Any], time: float, box: Sequence[int], law: Law) -> np.ndarray:
    """For each species, whether a move that happens at none of the law's counts begins past the wall."""
    arguments, moves, opens = (*rates, time), len(network.moves), np.zeros(len(box), bool)
    values = values_of(network.rates, [*arguments, *law.counts.astype(float)])[:moves]
    is_idle = np.array([not np.any(value) for value in values], bool)
    for species, size in enumerate(box) if is_idle.any() else ():
        counts = _thresholds(network, arguments, species).astype(float)
        if len(counts := counts[counts >= size]):
            signs = (
                _signs(network, arguments, species, at)[: moves * len(_OTHER_COUNTS)] for at in (counts, counts - 1)
            )
            opens[species] = np.greater(*signs).reshape(moves, -1)[is_idle].any()
    return opens


def _axis(chain: Chain, species: int) -> np.ndarray:
    """The counts of the longer box: those of this one, and two jumps to either side of each threshold."""
    size, steps = chain.box[species], [abs(move.change[species]) or 1 for move in chain.network.moves]
    margin, period = 2 * max(steps), math.lcm(*steps)
    thresholds = np.append(0, _thresholds(chain.network, (*chain.parameters, chain.time), species))
    thresholds = thresholds[thresholds + margin >= size]
    counts = list(range(size))
    for threshold in np.union1d(thresholds[:_MOST_THRESHOLDS], thresholds[-1:]).tolist():
        # Whole periods are skipped, for jumps of two keep a count even.
        skipped = max(threshold - margin - counts[-1], 0) // period * period if period <= size else 0
        first = max(counts[-1] + 1 + skipped, threshold - margin - size)
        counts.extend(range(first, threshold + margin + 1))
    return np.array(counts)


def _graph(network: Network, axes: Sequence[np.ndarray]) -> Network:
    """With the places on these axes as its counts, and with the rate 1 for whatever can happen."""

    def rates(*arguments: Any) -> list[np.ndarray]:
        counts = (axis[np.asarray(at).astype(int)] for axis, at in zip(axes, arguments[-len(axes) :], strict=True))
        values = values_of(network.rates, [*arguments[: -len(axes)], *(x.astype(float) for x in counts)])
        return [1.0 * (x > 0.0) for x in values[: len(network.moves)]] + values[len(network.moves) :]

    return network._replace(rates=rates)


def _part(chain: Chain, nodes: np.ndarray) -> Law:
    return Law(chain.states[nodes], chain.counts[:, nodes], np.zeros(0))


def check_thresholds(chain: Chain, columns: np.ndarray, duration: float = math.inf) -> None:
    """Raises TooSmall unless the closed classes of a law, by node, are the same past the walls.

    Over a finite `duration`, it is enough that next to nothing flows there.
    """
    classes, blocked = chain.closed_classes, chain.rates.blocked[0]
    mass, doubt = (sums(classes + 1, x, classes.max() + 2) for x in (columns[:, 0], columns[:, 1:].sum(axis=1)))
    is_closed = (classes >= 0) & (doubt < 1e-3 * mass)[classes + 1]  # the doubt speaks for a class that a wall makes
    if not blocked[is_closed].any():
        return
    axes = [_axis(chain, species) for species in range(len(chain.box))]
    is_short, flows = np.array([len(axis) for axis in axes]) > chain.box, np.resize(columns[:, 0] @ blocked, len(axes))
    if not is_short.any() or (duration < math.inf and flows[is_short].sum() * duration <= TOLERANCE * SCALE):
        return
    graph, closed = _graph(chain.network, axes), _part(chain, is_closed)
    longer = Chain(graph, chain.parameters, [len(axis) for axis in axes], closed, chain.time)
    known, number = longer.nodes(closed), len(np.unique(classes[is_closed]))
    later = longer.closed_classes[known]
    if later.min() < 0 or len(np.unique(later)) < number:  # a class is left for good, or joins another
        raise TooSmall(1.0 * is_short)
    # Near a wall, some microstates are always reached only from beyond it.
    is_inner = longer.timed & (chain.box > 2 * longer.counts.T).all(axis=1)
    if not len(new := np.setdiff1d(np.flatnonzero(is_inner), known)):
        return
    # These hold nothing only if no float is as small as the flow to them, and their way back is within the box.
    if (is_flowing := is_short & (flows > _NO_FLOW)).any():
        raise TooSmall(1.0 * is_flowing)
    back = Chain(graph, chain.parameters, chain.box, _part(longer, np.append(new, known)), chain.time)
    if back.closed_classes.max() >= number:
        raise TooSmall(1.0 * is_short)
