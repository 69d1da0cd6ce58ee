"""The chain on the count vectors within a box, and the growth of that box.

A box has a face for each species and one for their total. Its `tops` are in that order.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from derive.errors import InputError
from derive.reference.limits import MAX_EDGES, MAX_MICROSTATES, ONE, ZERO, Undecided, check_time
from derive.reference.network import Counts, Network, Reaction
from derive.reference.rates import number, rate_table

Distribution = dict[tuple[int, Counts], Decimal]  # by state and counts
_MOST_CANDIDATES = 8 * MAX_MICROSTATES  # microstates of a box, before those that are not reached are dropped


class TooLarge(Undecided):
    def __init__(self, what: str = f"more than {MAX_MICROSTATES:,} microstates") -> None:
        super().__init__(f"the law needs {what}, the limit of the reference; use the simulator")


@dataclass(frozen=True)
class Graph:
    """Microstates, and edges between them. An edge that leaves the box by face f has the target -1 - f."""

    network: Network
    tops: Counts
    states: np.ndarray
    counts: np.ndarray  # a row for each node
    stopped: np.ndarray  # marks the nodes in which the process ends; they count as timed
    sources: np.ndarray
    targets: np.ndarray
    rates: np.ndarray  # Decimals; below 0 where the model has no valid rate
    reactions: np.ndarray

    @property
    def size(self) -> int:
        return len(self.states)

    @cached_property
    def timed(self) -> np.ndarray:
        return np.array(self.network.timed)[self.states] | self.stopped

    @cached_property
    def _keys(self) -> np.ndarray:
        return _keys(self.network, self.tops, self.states, self.counts)

    def vector(self, distribution: Distribution) -> np.ndarray:
        weights = zeros(self.size)
        weights[self.nodes(distribution)] = list(distribution.values())
        return weights

    def nodes(self, microstates: Iterable[tuple[int, Counts]]) -> np.ndarray:
        states, counts = zip(*microstates, strict=True)
        return np.searchsorted(self._keys, _keys(self.network, self.tops, np.array(states), np.array(counts)))

    def distribution(self, weights: np.ndarray) -> Distribution:
        (held,) = np.nonzero(self.timed & weights.astype(bool))
        places = zip(self.states[held].tolist(), map(tuple, self.counts[held].tolist()), strict=True)
        return dict(zip(places, weights[held], strict=True))

    def with_edges(self, kept: np.ndarray) -> "Graph":
        fields = {name: getattr(self, name)[kept] for name in ("sources", "targets", "rates", "reactions")}
        return replace(self, **fields)

    def within(self, nodes: np.ndarray) -> "Graph":
        """On the marked nodes, which no edge leaves for another node."""
        numbers, graph = np.cumsum(nodes) - 1, self.with_edges(nodes[self.sources])
        targets = np.where(graph.targets < 0, graph.targets, numbers[np.maximum(graph.targets, 0)])
        fields = {name: getattr(self, name)[nodes] for name in ("states", "counts", "stopped")}
        return replace(graph, sources=numbers[graph.sources], targets=targets, **fields)

    def adjacency(self) -> csr_array:
        inner = self.targets >= 0
        return csr_array((np.ones(inner.sum()), (self.sources[inner], self.targets[inner])), shape=(self.size,) * 2)

    def reached(self, origins: np.ndarray, backward: bool = False) -> np.ndarray:
        """Marks the nodes that paths from these reach; or backward, from which paths reach them."""
        inner = self.targets >= 0
        tails, heads = (self.sources[inner], self.targets[inner])[:: -1 if backward else 1]
        tails, heads = np.r_[tails, np.full(len(origins), self.size)], np.r_[heads, origins]
        links = csr_array((np.ones(len(tails)), (tails, heads)), shape=(self.size + 1,) * 2)
        marked = np.zeros(self.size + 1, bool)
        marked[breadth_first_order(links, self.size, return_predecessors=False)] = True
        return marked[:-1]

    def checked(self) -> "Graph":
        """For a graph whose every node the model reaches."""
        if self.size > MAX_MICROSTATES:
            raise TooLarge
        for edge in np.flatnonzero(self.rates < ZERO)[:1]:
            counts = zip(self.network.species, self.counts[self.sources[edge]], strict=True)
            place = ", ".join(f"{name} = {count}" for name, count in counts)
            origin = self.network.reactions[self.reactions[edge]].origin
            raise InputError(f"{origin}: the rate is negative or not finite at {place}, which the model reaches")
        return self

    def by_face(self, weights: np.ndarray) -> np.ndarray:
        """The flow through each face."""
        leaks = self.targets < 0
        return sums(-1 - self.targets[leaks], weights[self.sources[leaks]] * self.rates[leaks], len(self.tops))


def zeros(size: int | Sequence[int]) -> np.ndarray:
    return np.full(size, ZERO, object)


def masked(values: np.ndarray | Decimal, marked: np.ndarray) -> np.ndarray:
    """0 where it is not marked."""
    return np.where(marked, np.asarray(values), np.asarray(ZERO))


def sums(places: np.ndarray, terms: np.ndarray, size: int) -> np.ndarray:
    totals = zeros(size)
    np.add.at(totals, places, terms)
    return totals


def _keys(network: Network, tops: Counts, states: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.ravel_multi_index((*counts.T, states), (*(top + 1 for top in tops[:-1]), len(network.timed)))


def graph_of(network: Network, tops: Counts, deadline: float | None) -> Graph:
    """With every microstate of the box."""
    shape, states = [top + 1 for top in tops[:-1]], len(network.timed)
    if math.prod(shape) * states > _MOST_CANDIDATES:
        raise TooLarge
    points = np.indices(shape).reshape(len(shape), -1).T
    points = points[points.sum(axis=1) <= tops[-1]]
    if len(points) * states > 3 * MAX_MICROSTATES:
        raise TooLarge
    numbers = np.zeros(shape, int)
    numbers[tuple(points.T)] = np.arange(len(points)) * states
    tables, edges, total = {}, [(*[np.zeros(0, int)] * 2, zeros(0), np.zeros(0, int))], 0
    for index, reaction in enumerate(network.reactions):
        check_time(deadline)
        if reaction.rate not in tables:
            table = rate_table(reaction.rate, network.species, [range(length) for length in shape], deadline)
            tables[reaction.rate] = [np.broadcast_to(x, shape)[tuple(points.T)] for x in (table, table > 0, table < 0)]
        rates, runs, invalid = tables[reaction.rate]
        at, after, rates_at = _landings(reaction, points, rates, np.flatnonzero(runs))
        over = np.c_[after, after.sum(axis=1)] > tops
        inside = ~over.any(axis=1)
        targets = -1 - over.argmax(axis=1)
        targets[inside] = numbers[tuple(after[inside].T)] + reaction.target
        sources = at * states + reaction.source
        moves = sources != targets
        edges.append((sources[moves], targets[moves], rates_at[moves], np.full(moves.sum(), index)))
        # A microstate with no valid rate leads to no molecules, so that it is no closed class of its own.
        (bad,) = np.nonzero(invalid)
        edges.append((bad * states + reaction.source, np.full(len(bad), reaction.source), rates[bad], bad * 0 + index))
        if (total := total + len(at)) > MAX_EDGES:
            raise TooLarge(f"more than {MAX_EDGES:,} transitions")
    columns = map(np.concatenate, zip(*edges, strict=True))
    stopped = stop_table(network, [range(length) for length in shape], deadline)[tuple(points.T)].ravel()
    nodes = np.tile(np.arange(states), len(points)), np.repeat(points, states, axis=0), stopped
    graph = Graph(network, tops, *nodes, *columns)
    return graph.with_edges(~stopped[graph.sources]) if network.stops else graph


def stop_table(network: Network, axes: Sequence[Sequence[int]], deadline: float | None) -> np.ndarray:
    """Marks where the process ends, on the grid with these axes and a last one for the state."""
    stopped, marks = np.zeros((*map(len, axes), len(network.timed)), bool), network.stop_marks
    tables = {mark: rate_table(mark, network.species, axes, deadline) > 0 for mark in set(marks)}
    for state, mark in enumerate(marks):
        stopped[..., state] = tables[mark]
    return stopped


def _landings(
    reaction: Reaction, points: np.ndarray, rates: np.ndarray, at: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each edge of the reaction: its point, the counts after it, and its rate."""
    left = points[at] - reaction.consumed
    at, left = at[(left >= 0).all(axis=1)], left[(left >= 0).all(axis=1)]
    if reaction.kept is None or not len(at):
        return at, left + reaction.produced, rates[at]
    species, chance = reaction.kept
    if chance.free_symbols:
        raise Undecided("the reference cannot keep molecules with a chance that depends on time")
    if chance == 0:
        left[:, species] = 0
        return at, left + reaction.produced, rates[at]
    lengths = left[:, species] + 1
    if lengths.sum() > MAX_EDGES:
        raise TooLarge(f"more than {MAX_EDGES:,} transitions")
    kept, lost, rows = number(chance), number(1 - chance), [np.array([ONE])]
    for _ in range(lengths.max() - 1):
        rows.append(np.r_[rows[-1] * lost, ZERO] + np.r_[ZERO, rows[-1] * kept])
    at, left = np.repeat(at, lengths), np.repeat(left, lengths, axis=0)
    left[:, species] = np.arange(len(at)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return at, left + reaction.produced, rates[at] * np.concatenate([rows[length - 1] for length in lengths])


def enclosing(network: Network, *corners: Sequence[int]) -> Counts:
    """The tops of the least box that holds these counts."""
    rows = np.array(corners) * [index not in network.absent for index in range(len(network.species))]
    return (*rows.max(axis=0).tolist(), int(rows.sum(axis=1).max()))


class Growth:
    """Raises each face until what is lost by it is small enough. It aims by the slope that it has seen."""

    def __init__(self, tops: Counts) -> None:
        self.tops = tops
        self._seen: dict[int, tuple[int, float]] = {}

    def cover(self, tops: Sequence[int]) -> None:
        self.tops = tuple(map(max, self.tops, tops))

    def suffices(self, losses: np.ndarray, accuracy: int) -> bool:
        """Whether less than 10^-accuracy was lost. If not, the tops have grown."""
        if losses.sum() <= ONE.scaleb(-accuracy):
            return True
        tops = list(self.tops)
        for face, (top, loss) in enumerate(zip(self.tops, losses, strict=True)):
            if loss * len(tops) > ONE.scaleb(-accuracy):
                level, step = float(loss.log10()), top + 4
                earlier, higher = self._seen.get(face, (top, level))
                if earlier < top and level < min(higher, 0):
                    needed = (level + accuracy + 1.5) * (top - earlier) / (higher - level)
                    step = int(min(needed + 2, step * (2 if level < -6 else 1)))
                self._seen[face], tops[face] = (top, level), top + max(step, top // 12)
        # A species that is held back by the total alone would never show its own slope.
        tops[-1] = max(tops)
        self.tops = tuple(tops)
        return False
