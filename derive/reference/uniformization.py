"""The law on a box after some time. What leaves the box is kept by face, and bounds the error.

With a rate L above every exit rate, p(t) exp(L t) has a Taylor series whose terms are all positive where the rates are
constant. Where they vary, each term also holds the earlier ones, by the rates' own series. Instant nodes hold flows,
which are passed on within each term.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import sympy as sp
from flint import fmpq
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from derive.reference import squaring
from derive.reference.box import Graph, TooLarge, sums, zeros
from derive.reference.limits import MAX_PRODUCTS, ONE, Undecided, to_decimal
from derive.reference.varying import panels

_OVERHEAD = 1500  # the products that take as long as the interpreter does for one term


class TooLong(TooLarge):
    def __init__(self) -> None:
        super().__init__(f"more than {MAX_PRODUCTS:.0e} products, for the time is long beside the fastest rate")


class Evolution:
    """An edge with a number in `shaped` has its rate multiplied by that one of the `shapes`."""

    def __init__(
        self,
        graph: Graph,
        deadline: float | None,
        shapes: Sequence[sp.Expr] = (),
        shaped: np.ndarray | None = None,
    ) -> None:
        self._graph, self._deadline, self._shapes = graph, deadline, shapes
        self._size = size = graph.size + len(graph.tops)
        self._timed = np.r_[graph.timed, [True] * len(graph.tops)]
        shaped = np.full(len(graph.sources), -1) if shaped is None else shaped
        targets = np.where(graph.targets < 0, graph.size - 1 - graph.targets, graph.targets)
        rates, instant = graph.rates.copy(), ~self._timed[graph.sources] & (shaped < 0)
        rates[instant] /= sums(graph.sources[instant], rates[instant], size)[graph.sources[instant]]
        self._edges, self._ranks = _acyclic(self._timed, graph.sources, targets, rates, shaped)

    def run(self, weights: np.ndarray, begin: fmpq, end: fmpq, accuracy: int) -> tuple[np.ndarray, np.ndarray]:
        """The weights at the end, and the losses by face. Weights on instant nodes are passed on at the beginning."""
        (sources, _, rates, shaped), weights = self._edges, np.r_[weights, zeros(len(self._graph.tops))]
        timed, varies = self._timed[sources], shaped >= 0
        steps, sizes = [(end - begin, zeros((0, 1)))], zeros(len(self._shapes))
        if varies.any():
            largest = np.zeros(len(self._shapes))
            np.maximum.at(largest, shaped[varies], np.where(timed, rates.astype(float), max(self._graph.tops))[varies])
            steps = panels(
                self._shapes, largest.tolist(), begin, max(end, begin + fmpq(1, 10**99)), accuracy, self._deadline
            )
            sizes = np.max([abs(series).sum(axis=1) for _, series in steps], axis=0)
        pace = max(sums(sources[timed], (rates * np.r_[sizes, ONE][shaped])[timed], self._size)) or ONE
        order = max(int(np.flatnonzero(series.any(axis=0)).max(initial=0)) + 1 for _, series in steps)
        accuracy += len(str(len(steps))) + 1
        products = len(sources) + 3 * self._size + int(varies.sum()) * order + _OVERHEAD
        is_small = (
            not varies.any() and self._timed.sum() <= squaring.MOST_IN_BALLS and self._size < 3 * squaring.MOST_IN_BALLS
        )
        if is_small and pace * to_decimal(end - begin) * products > 30 * int(self._timed.sum()) ** 3 + 10**7:
            weights = squaring.evolved(self._edges[:3], self._timed, weights, end - begin, accuracy, self._deadline)
            return weights[: self._graph.size], abs(weights[self._graph.size :])
        from derive.reference import limbs  # Numba is slow to import
        from derive.reference.program import Program

        lengths = [_terms(pace * to_decimal(length), accuracy) for length, _ in steps]
        width = limbs.width_for(accuracy + len(str(sum(lengths))) + (8 if varies.any() else 0))
        if sum(lengths) * products * (width - 1) ** 2 > 25 * MAX_PRODUCTS:
            raise TooLong
        program = Program(self._edges, self._timed, self._ranks, pace, order, width)
        program.load(weights, steps[0][1][:, :order])
        for (length, series), terms in zip(steps, lengths, strict=True):
            if end > begin:
                program.advance(pace * to_decimal(length), series[:, :order], terms, accuracy, self._deadline)
        weights = program.weights()
        return weights[: self._graph.size], abs(weights[self._graph.size :])


def _terms(mean: Decimal, accuracy: int) -> int:
    """A count past which a Poisson law has less than 10^-accuracy, by Chernoff's bound."""
    if mean > MAX_PRODUCTS:
        raise TooLong
    count, logarithm = int(mean) + 1, float(mean.ln()) if mean else -math.inf
    while count * (1 + logarithm - math.log(count)) - float(mean) > -accuracy * math.log(10):
        count += 1 + count // 100
    return count


def _acyclic(timed: np.ndarray, *edges: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Edges with the same exits and no cycle among instant nodes, and ranks that rise along them."""
    sources, targets, chances, shaped = edges
    size = len(timed)
    if (~timed & (np.bincount(sources, minlength=size) == 0)).any():
        raise Undecided("an instant state is never left")
    inner = ~timed[sources] & ~timed[targets]
    links = csr_array((np.ones(inner.sum()), (sources[inner], targets[inner])), shape=(size, size))
    _, labels = connected_components(links, connection="strong")
    cyclic = (np.bincount(labels)[labels] > 1)[sources]
    if (shaped[cyclic] >= 0).any():
        raise Undecided("the reference cannot follow a cycle of instant states whose weights depend on time")
    if cyclic.any():
        exits: dict[int, dict[int, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        for source, target, chance in zip(
            sources[cyclic].tolist(), targets[cyclic].tolist(), chances[cyclic], strict=True
        ):
            exits[source][target] += chance
        for node in sorted(exits):
            own = exits[node]
            while earlier := [other for other in own if other < node and labels[other] == labels[node]]:
                chance = own.pop(first := min(earlier))
                for target, onward in exits[first].items():
                    own[target] += chance * onward
            own.pop(node, None)
            if not (total := sum(own.values())):
                raise Undecided("an instant state is never left")
            exits[node] = {target: chance / total for target, chance in own.items()}
        added = zip(*((node, *edge, -1) for node, own in exits.items() for edge in own.items()), strict=True)
        return _acyclic(timed, *(np.r_[old[~cyclic], np.array(new)] for old, new in zip(edges, added, strict=True)))
    ranks, waiting = np.zeros(size, int), np.bincount(links.indices, minlength=size)
    layer, rank = np.flatnonzero(~timed & (waiting == 0)), 0
    while len(layer):
        ranks[layer] = rank = rank + 1
        following = np.concatenate([links.indices[links.indptr[node] : links.indptr[node + 1]] for node in layer])
        np.subtract.at(waiting, following, 1)
        layer = np.unique(following[waiting[following] == 0])
    return edges, ranks
