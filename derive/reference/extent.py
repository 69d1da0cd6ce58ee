"""The counts that a box must hold for no mode of the law to hide beyond it.

For one species that is proved by `truncation`. For several, the mean drift is sampled on a geometric grid of counts.
Where a weighted sum of the counts is largest on a recurrent set, its drift is not negative; so all points beyond the
last one with such a drift are dropped, for each sum in turn, until none goes.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import sympy as sp

from derive.reference.box import enclosing, stop_table
from derive.reference.chain import Chain
from derive.reference.limits import MAX_MICROSTATES, Undecided, check_time
from derive.reference.network import Counts, Network
from derive.reference.rates import rate_table
from derive.reference.truncation import last_opening, least_truncation

_FARTHEST = 10**7
_MOST_POINTS = 30_000
_MOST_STEPS = 10**8  # of the eliminations at all points together


class Escapes(Undecided):
    def __init__(self, name: sp.Symbol) -> None:
        super().__init__(
            f"no count of '{name}' up to {MAX_MICROSTATES:,}, the limit of the reference, was found past which it "
            "falls back: the law may leave for infinity. Use the simulator"
        )
        self.name = name


def openings(network: Network) -> Counts:
    """Tops past every guard: a jump that opens only far out may be the one way into a state."""
    rates = {*network.stop_marks, *(reaction.rate for reaction in network.reactions)}
    rates = {rate for rate in rates if rate.has(sp.Piecewise, sp.Min, sp.Max, sp.Abs, sp.floor)}
    corner = [0] * len(network.species)
    for rate, (index, count) in itertools.product(rates, enumerate(network.species)):
        if rate.has(count):
            corner[index] = max(corner[index], last_opening(rate, count))
    return enclosing(network, corner)


def least_tops(network: Network, start: Counts, deadline: float | None) -> Counts:
    if len(network.present) == 1 and not network.stops and not any(reaction.kept for reaction in network.reactions):
        return enclosing(network, [least_truncation(Chain(network, deadline))] * len(start))
    return tuple(map(max, openings(network), sampled_tops(network, start, deadline)))


def sampled_tops(network: Network, start: Counts, deadline: float | None) -> Counts:
    present = network.present
    if not present:
        return enclosing(network, start)
    points = min(_MOST_POINTS, _MOST_STEPS // len(network.timed) ** 3)
    length = min(int(points ** (1 / len(present))), 120)
    if length < 6:
        raise Undecided("the model has too many species or states for the reference; use the simulator")
    levels = np.unique(np.r_[0, np.geomspace(1, _FARTHEST, length - 1).round()]).astype(int)
    axes = [levels.tolist() if index in present else [0] for index in range(len(start))]
    counts = np.array(np.meshgrid(*axes, indexing="ij")).reshape(len(axes), -1).T
    flows = _flows(network, axes, deadline)
    tests = []
    for weights in _directions(network):
        gains = np.array([_gain(weights, x.change, x.consumed, x.kept, counts) for x in network.reactions])
        gains = gains.reshape(flows.shape)
        if (gains <= 0).all():
            tests.append((counts @ weights, None, np.dot(weights, start)))
        else:
            tests.append((counts @ weights, (gains * flows).sum(axis=0) > -1e-9 * abs(gains * flows).sum(axis=0), 0))
    alive = np.ones(len(counts), bool)
    # First with room for what lies between the points, and without it only if that leaves far points alive.
    for room in (levels[-1] / levels[-2], 1):
        before = None
        while before != (before := int(alive.sum())):
            for heights, rising, least in tests:
                alive &= heights <= (least if rising is None else room * heights[alive & rising].max(initial=0))
        if counts[alive].max() < MAX_MICROSTATES:
            break
    else:
        raise Escapes(network.species[counts[alive].max(axis=0).argmax()])
    tops = [0] * len(start)
    for index, (heights, rising, _) in zip(present, tests, strict=False):
        tops[index] = int(heights[alive if rising is None else alive & rising].max(initial=0))
    return enclosing(network, tops, start)


def _directions(network: Network) -> list[np.ndarray]:
    """Each species first, and then sums."""
    present = network.present
    pairs = len(present) <= 4 and any(abs(by) > 1 for reaction in network.reactions for by in reaction.change)
    choices = [(0, 1, 2)[: 2 + pairs] if index in present else (0,) for index in range(len(network.species))]
    sums = [weights for weights in itertools.product(*choices) if 1 in weights and sum(weights) > 1]
    return [*np.eye(len(choices), dtype=int)[present], *map(np.array, sums)]


def _gain(
    weights: np.ndarray, change: Counts, consumed: Counts, kept: tuple[int, sp.Expr] | None, counts: np.ndarray
) -> np.ndarray:
    gain = np.full(len(counts), float(np.dot(weights, change)))
    if kept:
        gain -= weights[kept[0]] * float(1 - kept[1]) * np.maximum(counts[:, kept[0]] - consumed[kept[0]], 0)
    return gain


def _flows(network: Network, axes: Sequence[Sequence[int]], deadline: float | None) -> np.ndarray:
    """How often each reaction fires at each point, while the counts stand still and the states are in balance."""
    shape, size = [len(axis) for axis in axes], len(network.timed)
    tables = {}
    for rate in {reaction.rate for reaction in network.reactions}:
        table = np.clip(rate_table(rate, network.species, axes, deadline).astype(float), 0, 1e100)
        tables[rate] = np.broadcast_to(table, shape).ravel()
    # All states are joined very weakly, so that a closed class of them has its say.
    switching = np.full((size, size, np.prod(shape)), 1e-100)
    for reaction in network.reactions:
        switching[reaction.source, reaction.target] += tables[reaction.rate]
    for state in range(size - 1, 0, -1):
        check_time(deadline)
        switching[:state, state] /= switching[state, :state].sum(axis=0)
        switching[:state, :state] += switching[:state, state, None] * switching[state, :state]
    weights = np.ones(switching.shape[1:])
    for state in range(1, size):
        weights[state] = (weights[:state] * switching[:state, state]).sum(axis=0)
        weights[: state + 1] /= weights[: state + 1].max(axis=0)
    stopped = stop_table(network, axes, deadline).reshape(-1, size).T
    weights *= ~stopped & ~stopped[list(network.timed)].all(axis=0)  # no batch begins where every timed state stops
    return np.array([weights[x.source] * tables[x.rate] for x in network.reactions]).reshape(-1, len(weights[0]))
