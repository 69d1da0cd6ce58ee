"""The stationary law on a box. Jumps that would leave it are left out."""

from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
from scipy.sparse.csgraph import connected_components

from derive.errors import NoStationaryLaw
from derive.reference.box import Distribution, Graph, Growth, enclosing, graph_of, masked, sums, zeros
from derive.reference.extent import least_tops, openings, sampled_tops
from derive.reference.limits import ONE, ZERO, Undecided
from derive.reference.linear import Occupation, busiest
from derive.reference.network import Counts, Network

FIRST_MARGIN = 6  # counts above those that a box must hold
_MOST_TRAPS = 40
_MOST_MARKS = 10**7


@dataclass(frozen=True)
class Stationary:
    graph: Graph
    weights: np.ndarray  # 1 in all on the timed nodes; on any node, its flow over its rates
    error: Decimal  # of the weights, summed
    classes: list[tuple[np.ndarray, Occupation]]  # the nodes of each closed class, and the time until its root
    settling: Decimal  # a bound on the mean time until a closed class is reached


class StationarySolver:
    """It keeps its box from one accuracy to the next."""

    def __init__(self, network: Network, start: Distribution | None, deadline: float | None) -> None:
        self._network, self._start, self._deadline = network, start, deadline
        corner = enclosing(network, *([counts for _, counts in start] if start else [[0] * len(network.species)]))[:-1]
        self._roots: list[tuple[int, Counts]] = []
        self._guarded = openings(network)
        try:
            least = least_tops(network, corner, deadline)
        except (Undecided, NoStationaryLaw):
            least = enclosing(network, [2 * sum(corner) + FIRST_MARGIN] * len(corner))
            if start is None or not self._comes_to_rest(least):
                raise
        # A closed class of one species may be finite while the start lies among counts that escape.
        if any(corner) and len(network.present) == 1:
            tops = with_margin(network, least, enclosing(network, corner))
            if (self._graph(tops).targets < 0).any():
                least = tuple(map(max, least, sampled_tops(network, corner, deadline)))
        self.growth = Growth(
            with_margin(network, least, enclosing(network, *(counts for _, counts in start or [(0, corner)])))
        )

    def _graph(self, tops: Counts) -> Graph:
        graph = graph_of(self._network, tops, self._deadline)
        return graph.within(graph.reached(graph.nodes(self._start))) if self._start else graph

    def _comes_to_rest(self, tops: Counts) -> bool:
        """Whether the start keeps to a finite set, or leaves the box only while molecules last that nothing makes."""
        graph, reactions = self._graph(tops), self._network.reactions
        leaving = graph.counts[graph.sources[graph.targets < 0]]
        return not len(leaving) or any(
            leaving[:, index].all()
            and all(x.change[index] <= 0 for x in reactions)
            and self._network.removes(index, outright=False)
            for index in self._network.present
        )

    def solve(self, accuracy: int) -> Stationary:
        while True:
            graph, closed = _closed_classes(self._graph(self.growth.tops), self._guarded)
            if self._start:
                graph.checked()
            elif len(closed) > 1:
                raise NoStationaryLaw(
                    "the stationary law is not unique: the model has two closed classes; a start chooses among them"
                )
            else:
                graph = graph.within(closed[0]).checked()
                closed = [np.ones(graph.size, bool)]
            if found := self._solved(graph, closed, accuracy):
                return found

    def _solved(self, graph: Graph, closed: list[np.ndarray], accuracy: int) -> Stationary | None:
        """None if the box has had to grow."""
        shares, settling, lost = [ONE], ZERO, zeros(len(graph.tops))
        if self._start and (transient := ~np.any(closed, axis=0)).any():
            passing, start = Occupation(graph, transient, self._deadline), graph.vector(self._start)
            settling = passing.longest
            if len(closed) > 1:
                times = passing.solve(start, accuracy + 3)
                arrivals, lost = start + inflow(graph, times), graph.by_face(times)
                shares = [arrivals[members].sum() for members in closed]
            else:
                lost = graph.by_face(passing.solve(start, None))
        elif self._start:
            shares = [graph.vector(self._start)[members].sum() for members in closed]
        for members in closed:  # one that is pressed against a face is the box's doing, however little flows out
            faces = -1 - graph.targets[(graph.targets < 0) & members[graph.sources]]
            lost[faces[_is_outer(graph, self._guarded)[members].all(axis=0)[faces]]] = ONE
        classes = [self._rooted(graph, members) for members in closed]
        # Floats come first, to see whether the box will do; an iteration has no such short cut.
        passes = [accuracy] if all(system.is_iterated for _, system in classes) else [None, accuracy]
        for digits in passes:
            weights, losses = zeros(graph.size), lost.copy()
            for share, members, (root, system) in zip(shares, closed, classes, strict=True):
                part = zeros(graph.size)
                part[root] = ONE
                entering = inflow(graph, part)
                spare = max((system.longest * entering.sum()).adjusted(), 0) + 3
                part += system.solve(entering, digits and digits + spare + (0 if graph.timed[root] else 6))
                if not (time := part[members & graph.timed].sum(initial=ZERO)):
                    raise Undecided("an instant state is never left")
                part *= share / time
                # A jump that is left out misplaces its mass for as long as the chain takes to forget it.
                leaving = abs(graph.by_face(part))
                losses += leaving * np.asarray(system.longest) if system.longest else masked(ONE, leaving > 0)
                weights += part
            if digits == passes[0]:
                places = [(graph.states[root], tuple(graph.counts[root])) for root, _ in classes]
                self._roots = places if losses.sum() < 1 else []
                if not self.growth.suffices(losses, accuracy):
                    return None
        weights[np.any(closed, axis=0) & (weights <= 0)] = ONE.scaleb(-2 * accuracy)  # too small for floats
        pairs = [(members, system) for members, (_, system) in zip(closed, classes, strict=True)]
        return Stationary(graph, weights, 2 * ONE.scaleb(-accuracy), pairs, settling)

    def _rooted(self, graph: Graph, members: np.ndarray) -> tuple[int, Occupation]:
        known = (
            np.flatnonzero(members & (graph.states == x) & (graph.counts == n).all(axis=1)) for x, n in self._roots
        )
        root = next((int(node) for nodes in known for node in nodes), None)
        root = busiest(graph, members) if root is None else root
        return root, Occupation(graph, members & (np.arange(graph.size) != root), self._deadline)


def with_margin(network: Network, *boxes: Counts) -> Counts:
    margin = FIRST_MARGIN + max((max(x.consumed + x.produced) for x in network.reactions), default=0)
    tops = [
        0 if face in network.absent else max(column) + margin for face, column in enumerate(zip(*boxes, strict=True))
    ]
    return (*tops[:-1], max(tops))


def inflow(graph: Graph, weights: np.ndarray) -> np.ndarray:
    edges = (graph.targets >= 0) & weights.astype(bool)[graph.sources]
    return sums(graph.targets[edges], weights[graph.sources[edges]] * graph.rates[edges], graph.size)


def _is_outer(graph: Graph, guarded: Counts) -> np.ndarray:
    """For each node and face, whether it lies in the outer half, past every guard."""
    heights = np.c_[graph.counts, graph.counts.sum(axis=1)]
    return (2 * heights > graph.tops) & (heights > guarded)


def _closed_classes(graph: Graph, guarded: Counts) -> tuple[Graph, list[np.ndarray]]:
    """A class that only the box closes, in one of its corners, is a trap: it is taken to lie outside."""
    outer = _is_outer(graph, guarded).any(axis=1)
    outside = np.zeros(graph.size, bool)
    for _ in range(_MOST_TRAPS):
        count, labels = connected_components(graph.adjacency(), connection="strong")
        inner = graph.targets >= 0
        leaving = labels[graph.sources[inner]][labels[graph.sources[inner]] != labels[graph.targets[inner]]]
        closed = np.setdiff1d(labels[~outside], leaving)
        faces = np.zeros(count, int)
        faces[labels[graph.sources[~inner]]] = graph.targets[~inner]
        stuck = ~np.isin(closed, labels[graph.timed]) | (~np.isin(closed, labels[~outer]) & (len(closed) > 1))
        traps = closed[(faces[closed] < 0) & stuck]
        if len(traps) in (0, len(closed)):
            break
        trapped = np.isin(labels, traps)
        outside |= trapped
        entering = inner & trapped[graph.targets.clip(0)]
        targets = np.where(entering, faces[labels[graph.targets.clip(0)]], graph.targets)
        graph = replace(graph, targets=targets).with_edges(~trapped[graph.sources])
    else:
        raise Undecided("the reference finds no box on which the stationary law is unique")
    if len(closed) * graph.size > _MOST_MARKS:
        raise Undecided("the model has too many closed classes for the reference; a start may choose among them")
    kept = ~outside
    return graph.within(kept), [(labels == label)[kept] for label in closed]
