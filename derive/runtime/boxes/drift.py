"""What lies beyond a box: modes behind a deep valley, and growth without bound.

Both show in the drift of the counts, on a geometric grid: averaged over the states, and within each slow one.
"""

import itertools
from typing import NamedTuple

import numpy as np

from ..jets import values_of
from .chain import Network

_FARTHEST = 1e8
_POINTS = 4000
_MOST_ALONE = 12  # states, for each to be searched by itself
_EVERY_COUNT, _OTHER_COUNTS = 2048, (0.0, 8.0)  # of one species and of the others, on the lines that refine the grid
LARGEST_RATE = 1e100


class Outlook(NamedTuple):
    reach: np.ndarray  # for each species, a count beyond every point at which the drift vanishes
    centre: np.ndarray  # counts near the lowest such point
    grows: bool  # whether the drift leads outwards at the farthest counts
    least_speed: float  # at which the total count grows at any point beyond the reach, or 0


def drift(
    network: Network, parameters: np.ndarray, time: float, counts: np.ndarray, alone: int | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each species and point, the net rate of change and the gross one.

    With `alone`, they are those within that timed state, and the last result is the rate at which it is left.
    """
    phases, points = len(network.timed), counts.shape[1]
    values = values_of(network.rates, [*parameters, time, *counts])
    kept = iter(values[len(network.moves) :])
    is_other = [alone is not None and timed and state != alone for state, timed in enumerate(network.timed)]
    rates = []
    for move, value in zip(network.moves, values, strict=False):
        can_fire = (counts.T + move.change >= 0).all(axis=1) & (not is_other[move.source])
        rates.append(np.clip(np.nan_to_num(value), 0.0, LARGEST_RATE) * can_fire)
    switching = np.full((phases, phases, points), 1e-100)  # which joins every state to every other
    for move, rate in zip(network.moves, rates, strict=True):
        switching[move.source, alone if is_other[move.target] else move.target] += rate
    for k in range(phases - 1, 0, -1):
        switching[:k, k] /= switching[k, :k].sum(axis=0)
        switching[:k, :k] += switching[:k, k, None] * switching[k, :k]
    shares = np.ones((phases, points))
    for k in range(1, phases):
        shares[k] = (shares[:k] * switching[:k, k]).sum(axis=0)
        shares[: k + 1] /= shares[: k + 1].max(axis=0)
    shares /= shares[np.array(network.timed)].sum(axis=0)
    (net, gross), leaving = np.zeros((2, *counts.shape)), np.zeros(points)
    for move, rate in zip(network.moves, rates, strict=True):
        change = np.outer(move.change, shares[move.source] * rate)
        if move.thinned >= 0:
            change[move.thinned] -= shares[move.source] * rate * (1.0 - next(kept)) * counts[move.thinned]
        net, gross = net + change, gross + np.abs(change)
        leaving += is_other[move.target] * shares[move.source] * rate
    return net, gross, leaving


def _at_some_corner(holds: np.ndarray) -> np.ndarray:
    """From the points of the grid to its cells; the first axis is not the grid's."""
    for axis in range(1, holds.ndim):
        holds = np.delete(holds, 0, axis) | np.delete(holds, -1, axis)
    return holds


def _vanishes(net: np.ndarray, gross: np.ndarray) -> np.ndarray:
    """In which cells of the grid. Fast conversions turn each species' drift in many, but not that of their total."""
    species = len(net)
    weights = np.array(list(itertools.product(range(3 if species < 5 else 2), repeat=species))[1:])
    weights = weights if species < 8 else np.vstack([np.eye(species), np.ones(species)])
    totals, noise = np.tensordot(weights, net, 1), 1e-13 * np.tensordot(weights, gross, 1)
    return (_at_some_corner(totals >= -noise) & _at_some_corner(totals <= noise)).all(axis=0)


def _turns(network: Network, parameters: np.ndarray, time: float, ends: np.ndarray, axis: int) -> np.ndarray:
    """The counts of a species between which its drift turns, where it does so more than once along a line.

    A guard or a narrow peak may make a mode between two points of the grid.
    """
    length = min(_EVERY_COUNT, int(1e8 / len(network.timed) ** 3))
    counts = np.repeat(np.minimum(ends[:, None], _OTHER_COUNTS), length, axis=1)
    counts[axis] = np.tile(np.arange(length), len(_OTHER_COUNTS))
    net, gross, _ = drift(network, parameters, time, counts)
    turns = np.diff((net[axis] >= -1e-13 * gross[axis]).reshape(-1, length))
    at = np.flatnonzero(turns[turns.sum(axis=1) > 1].any(axis=0))
    return np.union1d(at, at + 1)


def outlook(network: Network, parameters: np.ndarray, time: float, bounds: np.ndarray) -> Outlook:
    """`bounds` has the largest count of each species that is known to stay within the box, and otherwise -1."""
    species, is_open = len(bounds), bounds < 0
    points = min(_POINTS * max(species - 1, 1) ** 3, 3e8 / len(network.timed) ** 3)
    length = max(int(points ** (1 / species)), 3)
    ends = np.where(is_open, _FARTHEST, np.maximum(bounds, 1))
    axes = [np.unique(np.rint(np.geomspace(1.0, end + 1.0, length))) - 1.0 for end in ends]
    for axis in np.flatnonzero(is_open).tolist() if not network.is_linear else ():
        axes[axis] = np.union1d(axes[axis], _turns(network, parameters, time, ends, axis)[-max(length // 4, 2) :])
    grid = np.array(np.meshgrid(*axes, indexing="ij"))
    counts = grid.reshape(species, -1)
    net, gross, _ = drift(network, parameters, time, counts)
    vanishes = _vanishes(net.reshape(grid.shape), gross.reshape(grid.shape))
    has_own_modes = 1 < sum(network.timed) <= _MOST_ALONE and not network.is_linear
    for state in np.flatnonzero(network.timed).tolist() if has_own_modes else ():
        own, whole, leaving = (x.reshape(-1, *grid.shape[1:]) for x in drift(network, parameters, time, counts, state))
        # A state that outlasts the molecules has modes of its own.
        if (is_slow := leaving < 0.1 * (whole / (grid + 1.0)).max(axis=0)).any():
            vanishes |= _vanishes(own, whole) & _at_some_corner(is_slow)[0]
    cells = np.argwhere(vanishes)
    far = np.array([axis[at + 1] for axis, at in zip(axes, cells.T, strict=True)]).reshape(species, -1)
    reach = far[:, (far < _FARTHEST / 2).all(axis=0)].max(axis=1, initial=0.0) * is_open
    rising = (net > 1e-13 * gross) & (counts > _FARTHEST / 2)
    outward = rising.any(axis=0) & (net >= -1e-13 * gross)[is_open].all(axis=0)
    speed = net.sum(axis=0)[(counts > reach[:, None]).any(axis=0)].min(initial=np.inf) if outward.any() else 0.0
    return Outlook(reach, far[:, 0] if len(cells) else 0.0 * reach, bool(outward.any()), max(speed, 0.0))
