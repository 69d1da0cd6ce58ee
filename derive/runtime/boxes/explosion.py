"""Whether the counts may pass every bound within a finite time. However rarely they do, the moments are infinite.

No box shows that, so the rates are read far beyond any, where each count is small or a power of a large number.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..jets import values_of
from ..routes import Declined
from .chain import Chain, Law, Network
from .drift import LARGEST_RATE, drift

EXPLODES = "the model explodes, or nearly: its counts may pass every bound within a finite time"
_LEVELS = (0.0, 2.0, 1e9, 1e18, 1.0, 1e27, 30.0, 1e36, 3.0)  # with many species, only the first few
_LARGE = 1e9
_POINTS = 3000
_MOST_SEARCHED = 2**19  # microstates of a box in which a barrier is looked for
_STEEPER = 2.1  # with the counts squared, m log(m) per molecule grows by 2, and that does not explode
_LEAVING = 1e3  # how much faster than the counts grow a condition of their growth must end, for that to stop it


def bounds_of(network: Network, law: Law, box: Sequence[int]) -> np.ndarray:
    """As `outlook` takes them. A species is bounded if no jump from its largest count leaves the box."""
    largest, steps = law.counts.max(axis=1), np.max([(1,) * len(box), *(move.change for move in network.moves)], axis=0)
    return np.where(largest + steps >= np.array(box), -1, largest)


def farther_bounds(
    network: Network, eras: Sequence[np.ndarray], seeds: Law, box: Sequence[int]
) -> Iterator[np.ndarray]:
    """In ever larger boxes, of all that the seeds reach under each set of parameters in turn.

    They show a barrier, as where a rate holds N - m and rises again past its zero.
    """
    sizes = np.array(box)
    with suppress(Declined, ValueError):  # too many jumps, or a bad rate far out, and so no barrier
        while len(network.timed) * math.prod(sizes.tolist()) <= _MOST_SEARCHED:
            reached = seeds
            for parameters in eras:
                chain = Chain(network, parameters, sizes.tolist(), reached, 0.0)
                reached = Law(chain.states, chain.counts, seeds.columns)
            yield (bounds := bounds_of(network, reached, sizes.tolist()))
            if (bounds >= 0).all():
                return
            sizes = np.where(bounds < 0, 2 * sizes, sizes)


def explodes(
    network: Network, parameters: np.ndarray, times: Sequence[float], bounds: np.ndarray, states: np.ndarray
) -> bool:
    """At any of these times. `bounds` are as `outlook` takes them, and the `states` are those that are reached."""
    if network.is_linear or (bounds >= 0).all():
        return False
    levels = np.array(_LEVELS[: max(int(_POINTS ** (1 / len(bounds))), 3)])
    axes = [levels if bound < 0 else np.unique(np.minimum(levels, bound)) for bound in bounds]
    near = np.array([point for point in itertools.product(*axes) if max(point) >= _LARGE]).T
    far = np.where(near >= _LARGE, near**2, near)
    for time in times:
        steep = _is_steep(network, parameters, time, near, far)
        for alone in _views(network, states) if steep.any() else ():
            slow, fast = (_growth(network, alone, parameters, time, counts[:, steep]) for counts in (near, far))
            if ((fast > _STEEPER * slow) | (fast == np.inf)).any():
                return True
    return False


def _rates(network: Network, parameters: np.ndarray, time: float, counts: np.ndarray) -> np.ndarray:
    values = values_of(network.rates, [*parameters, time, *counts])[: len(network.moves)]
    return np.array([np.broadcast_to(value, counts.shape[1]) for value in values])


def _is_steep(network: Network, parameters: np.ndarray, time: float, near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """At which points a rate that makes molecules outgrows the counts, while floats still hold the other rates."""
    makes = np.array([sum(move.change) > 0 or not network.timed[move.target] for move in network.moves])
    removes = np.array([min(move.change) < 0 or move.thinned >= 0 for move in network.moves])
    slow, fast = (_rates(network, parameters, time, counts) for counts in (near, far))
    outgrows = (fast / far.max(axis=0) > _STEEPER * slow / near.max(axis=0)) | (fast == np.inf)
    return outgrows[makes].any(axis=0) & (fast[removes & ~makes] < LARGEST_RATE).all(axis=0)


def _growth(network: Network, alone: int | None, parameters: np.ndarray, time: float, counts: np.ndarray) -> np.ndarray:
    """The least rate at which a large count, or its spread, grows per molecule. It is 0 if that does not last."""
    net, gross, leaving = drift(network, parameters, time, counts, alone)
    net, is_large = np.where(np.abs(net) > 1e-13 * gross, net, 0.0), counts >= _LARGE
    per_molecule = np.where(net >= 0.0, (net + gross / counts) / counts, 0.0)
    growth = np.where(net >= LARGEST_RATE / 1e10, np.inf, per_molecule).min(axis=0, where=is_large, initial=np.inf)
    pace = np.where(growth < np.inf, growth, counts.max(axis=0))
    lasts = np.maximum(leaving, np.where(is_large, 0.0, -net).max(axis=0)) < _LEAVING * pace
    return np.where(lasts, growth, 0.0)


def runs_away(network: Network, parameters: np.ndarray, time: float, box: Sequence[int], bounds: np.ndarray) -> bool:
    """Whether some counts grow all the way from the walls of the box to infinity, so that a larger box is no help."""
    axes = [(0, 1, 2, -size) if bound < 0 else (0, min(bound, 2)) for size, bound in zip(box, bounds, strict=True)]
    corners = np.array([point for point in itertools.product(*axes) if min(point) < 0][-_POINTS:]).T[..., None]
    counts = np.where(corners < 0, np.rint(-corners * np.geomspace(1.0, 1e7, 60)), corners)
    for alone in _views(network, np.flatnonzero(network.timed)):
        net = drift(network, parameters, time, counts.reshape(len(box), -1), alone)[0].reshape(counts.shape)
        if ((net > 0.0) | (corners >= 0)).all(axis=(0, 2)).any():
            return True
    return False


def _views(network: Network, states: np.ndarray) -> list[int | None]:
    """The states in balance, and then each alone, for the counts need not wait for a switch."""
    return [None, *(np.unique(states).tolist() if sum(network.timed) > 1 else ())]
