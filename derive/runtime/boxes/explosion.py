"""Whether the counts may pass every bound within a finite time. However rarely they do, the moments are infinite.

No box shows that, so the rates are read far beyond any, where each count is small or a power of a large number.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from ..jets import values_of
from .chain import Network
from .drift import LARGEST_RATE, drift

EXPLODES = "the model explodes, or nearly: its counts may pass every bound within a finite time"
_LEVELS = (0.0, 2.0, 1e9, 1e18, 1.0, 1e27, 30.0, 1e36, 3.0)  # with many species, only the first few
_LARGE = 1e9
_POINTS = 3000
_FARTHEST_BARRIER = 2**17
_STEEPER = 2.1  # with the counts squared, m log(m) per molecule grows by 2, and that does not explode
_LEAVING = 1e3  # how much faster than the counts grow a condition of their growth must end, for that to stop it


def explodes(
    network: Network,
    parameters: np.ndarray,
    times: Sequence[float],
    bounds: np.ndarray,
    states: np.ndarray,
    largest: np.ndarray,
) -> bool:
    """At any of these times. `bounds` are as `outlook` takes them; the `states` and `largest` counts are reached."""
    if network.is_linear or not _outgrows(network, parameters, times, bounds, states):
        return False
    bounds = bounds.copy()
    for species in np.flatnonzero(bounds < 0).tolist():
        bounds[species] = _barrier(network, parameters, times, bounds, species, largest[species])
    return _outgrows(network, parameters, times, bounds, states)


def _axes(bounds: np.ndarray) -> list[np.ndarray]:
    levels = np.array(_LEVELS[: max(int(_POINTS ** (1 / len(bounds))), 3)])
    return [levels if bound < 0 else np.unique(np.minimum(levels, bound)) for bound in bounds]


def _barrier(
    network: Network, parameters: np.ndarray, times: Sequence[float], bounds: np.ndarray, species: int, least: int
) -> int:
    """A count from `least` on that no jump takes the species past, as where a rate holds N - m; or -1."""
    walls = np.arange(least, least + _FARTHEST_BARRIER, dtype=float)
    axes = _axes(bounds)
    axes[species] = np.zeros(1)
    for time, others in itertools.product(times, itertools.product(*axes)):
        for back in range(max(move.change[species] for move in network.moves)):
            counts = np.repeat(np.array(others)[:, None], len(walls), axis=1)
            counts[species] = np.maximum(walls - back, 0.0)
            passes = [move.change[species] > back for move in network.moves]
            walls = walls[(_rates(network, parameters, time, counts)[passes] == 0.0).all(axis=0)]
            if not len(walls):
                return -1
    return int(walls[0])


def _outgrows(
    network: Network, parameters: np.ndarray, times: Sequence[float], bounds: np.ndarray, states: np.ndarray
) -> bool:
    if (bounds >= 0).all():
        return False
    near = np.array([point for point in itertools.product(*_axes(bounds)) if max(point) >= _LARGE]).T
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
