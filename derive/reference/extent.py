"""The counts that a box must hold for no mode of the law to hide beyond it.

For one species that is proved by `truncation`. For several, the mean drift is sampled on a geometric grid of counts.
Where a weighted sum of the counts is largest on a recurrent set, its drift is not negative; so all points beyond the
last one with such a drift are dropped, for each sum in turn, until none goes.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import sympy as sp

from derive.reference.box import enclosing, stop_table
from derive.reference.chain import Chain
from derive.reference.limits import MAX_MICROSTATES, Undecided, check_time
from derive.reference.network import Counts, Network, Reaction
from derive.reference.rates import rate_table
from derive.reference.truncation import last_opening, least_truncation

_FARTHEST = 10**7
_VAST, _ORDINARY = 10**24, (0, 1, 30, 10**6)  # the count of one species, and those of the others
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
    """Tops past every guard, and every count at which a removal stops: either may be the one way into a trap."""
    rates = {*network.stop_marks, *(reaction.rate for reaction in network.reactions)}
    rates = {rate for rate in rates if rate.has(sp.Piecewise, sp.Min, sp.Max, sp.Abs, sp.floor)}
    rates |= {sp.Piecewise((1, gap > 0), (0, True)) for x in network.reactions for gap in _gaps(network, x)}
    corner = dict.fromkeys(network.species, 0)
    for _ in range(2):  # a guard on two counts is read again where the other has passed its own
        known = dict(corner)
        for rate, count in itertools.product(rates, network.species):
            if rate.has(count):
                corner[count] = max(corner[count], last_opening(rate, count, known))
    return enclosing(network, list(corner.values()))


def _gaps(network: Network, reaction: Reaction) -> list[sp.Expr]:
    """The factors of a removal's rate that may vanish, beyond the ways to choose its reactants."""
    ways = {count - n for count, used in zip(network.species, reaction.consumed, strict=True) for n in range(used)}
    bases = (factor.as_base_exp()[0] for factor in sp.Mul.make_args(reaction.rate) if min(reaction.change) < 0)
    return [x for x in bases if x.is_Add and x not in ways and not x.is_nonnegative and x.is_polynomial()]


def amplification(network: Network, ceilings: Mapping[int, int], deadline: float | None) -> float:
    """The greatest rate per molecule at which a species that far outnumbers the rest raises itself and the total.

    The species with `ceilings` never pass them.
    """
    size, found = len(network.species), 0.0
    levels = [sorted({min(n, ceilings.get(at, n)) * (at in network.present) for n in _ORDINARY}) for at in range(size)]
    for index in set(network.present) - set(ceilings) if network.reactions else ():
        axes = [*levels[:index], [_VAST], *levels[index + 1 :]]
        counts, flows = np.array(list(itertools.product(*axes)), float), _flows(network, axes, deadline)
        own, total = (_gains(network, weights, counts) * flows for weights in (np.eye(size)[index], np.ones(size)))
        rises = (own.sum(axis=0) > 1e-9 * abs(own).sum(axis=0)) & (total.sum(axis=0) > 1e-9 * abs(total).sum(axis=0))
        found = max(found, own.sum(axis=0)[rises].max(initial=0) / _VAST)
    return found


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
        gains = _gains(network, weights, counts)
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


def _gains(network: Network, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each reaction and point, the mean change of a weighted sum of the counts."""
    gains = np.zeros((len(network.reactions), len(counts)))
    for gain, reaction in zip(gains, network.reactions, strict=True):
        gain += np.dot(weights, reaction.change)
        if reaction.kept:
            index, chance = reaction.kept
            gain -= weights[index] * float(1 - chance) * np.maximum(counts[:, index] - reaction.consumed[index], 0)
    return gains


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
    weights /= np.maximum(weights[list(network.timed)].sum(axis=0), 1e-200)
    stopped = stop_table(network, axes, deadline).reshape(-1, size).T
    weights *= ~stopped & ~stopped[list(network.timed)].all(axis=0)  # no batch begins where every timed state stops
    return np.array([weights[x.source] * tables[x.rate] for x in network.reactions]).reshape(-1, len(weights[0]))
