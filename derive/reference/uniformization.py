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

from derive.reference import limbs, squaring
from derive.reference.box import Graph, TooLarge, masked, sums, zeros
from derive.reference.limits import MAX_PRODUCTS, ONE, Undecided, check_time, to_decimal
from derive.reference.varying import panels

_OVERHEAD = 1500  # the products that take as long as the interpreter does for one term
_ONE, _SCALE = 0, 1  # the first two factors of the program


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
        lengths = [_terms(pace * to_decimal(length), accuracy) for length, _ in steps]
        width = limbs.width_for(accuracy + len(str(sum(lengths))) + (8 if varies.any() else 0))
        if sum(lengths) * products * (width - 1) ** 2 > 25 * MAX_PRODUCTS:
            raise TooLong
        program = _Program(self._edges, self._timed, self._ranks, pace, order, width)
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


class _Program:
    """One term of the series from the last, as rows for `limbs.combine`.

    The numbers are: the term, by node; the next term before its scaling; the sum so far; for each shape and node that
    it leaves, their product's term; and the earlier terms of those nodes, the latest first.
    """

    def __init__(
        self, edges: tuple[np.ndarray, ...], timed: np.ndarray, ranks: np.ndarray, pace: Decimal, order: int, width: int
    ) -> None:
        sources, targets, rates, shaped = edges
        size, nodes, varies = len(timed), np.flatnonzero(timed), shaped >= 0
        pairs, pair_of = np.unique(shaped[varies] * size + sources[varies], return_inverse=True)
        self._size, self._timed, self._width, self._order, self._left = size, timed, width, order, pairs % size
        self._history = 3 * size + len(pairs)
        self._numbers = limbs.blank(3 * size + len(pairs) * order, width)
        from_timed, products = timed[sources], 3 * size + np.arange(len(pairs))
        inputs = sources.copy()
        inputs[varies] = products[pair_of]
        staying = pace - sums(sources[from_timed & ~varies], rates[from_timed & ~varies], size)[nodes]
        factors = [np.array([ONE, ONE]), zeros((shaped.max(initial=-1) + 1) * order)]
        terms: list[np.ndarray] = []

        def add(stage: np.ndarray | int, rows: np.ndarray, factor: np.ndarray | int, numbers: np.ndarray) -> None:
            terms.append(np.array(np.broadcast_arrays(stage, rows, factor, numbers)))

        def new(values: np.ndarray) -> np.ndarray:
            factors.append(values)
            return sum(map(len, factors[:-1])) + np.arange(len(values))

        last = 2 * ranks.max() + 2
        add(np.where(timed, last, 2 * ranks)[targets], targets + size * timed[targets], new(rates), inputs)
        add(last, nodes + size, new(staying), nodes)
        add(last, sources[from_timed & varies] + size, new(-rates[from_timed & varies]), inputs[from_timed & varies])
        add(2 * ranks[~timed], np.flatnonzero(~timed), _ONE, np.flatnonzero(~timed) + size)  # a start in them
        for back in range(order):
            earlier = products + back * len(pairs) if back else self._left
            add(2 * ranks[self._left] + 1, products, 2 + pairs // size * order + back, earlier)
        add(last + 1, nodes, _SCALE, nodes + size)
        add(last + 2, nodes + 2 * size, _ONE, nodes)
        add(last + 2, nodes + 2 * size, _ONE, nodes + 2 * size)
        table = np.concatenate(terms, axis=1)
        table = table[:, np.lexsort((table[1], table[0]))]
        starts = np.flatnonzero(np.r_[True, table[1, 1:] != table[1, :-1]])
        self._rows, self._starts = table[1, starts], np.r_[starts, table.shape[1]]
        self._terms, self._factors = np.ascontiguousarray(table[2:].T), limbs.packed(np.concatenate(factors), width)
        self._pace = pace

    def _set_series(self, series: np.ndarray) -> None:
        self._factors[2 : 2 + series.size] = limbs.packed(series.ravel(), self._width)
        self._numbers[self._history :] = limbs.blank(1, self._width)

    def _step(self, scale: Decimal) -> None:
        numbers, count = self._numbers, len(self._left)
        self._factors[_SCALE] = limbs.packed([scale], self._width)
        latest = numbers[self._left]
        limbs.combine(self._rows, self._starts, self._terms, self._factors, numbers)
        if count and self._order > 1:
            numbers[self._history + count :] = numbers[self._history : -count]
            # The flow through an instant node belongs to the term that has just been used.
            numbers[self._history :][:count] = np.where(self._timed[self._left, None], latest, numbers[self._left])

    def load(self, weights: np.ndarray, series: np.ndarray) -> None:
        size, waiting = self._size, np.flatnonzero(~self._timed)
        self._numbers[2 * size : 3 * size] = limbs.packed(masked(weights, self._timed), self._width)
        if weights[waiting].any():
            self._set_series(series)
            self._numbers[size + waiting] = limbs.packed(weights[waiting], self._width)
            self._step(ONE)
            self._numbers[size + waiting] = limbs.blank(1, self._width)

    def advance(self, mean: Decimal, series: np.ndarray, terms: int, accuracy: int, deadline: float | None) -> None:
        size, numbers = self._size, self._numbers
        self._set_series(series)
        numbers[:size] = numbers[2 * size : 3 * size]
        negligible = (float(mean) / math.log(2) - accuracy * math.log2(10)) / limbs.BITS - 1
        count = quiet = held = 0
        while count < terms or quiet < self._order:
            check_time(deadline)
            count += 1
            self._step(mean / self._pace / count)
            if count + self._order >= terms:
                # It goes on until no further node is reached, so that a weight of 0 means what it says.
                before, held = held, (numbers[2 * size : 3 * size, 0] > limbs.OF_ZERO).sum()
                is_small = not series.size or numbers[:size, 0][self._timed].max() < negligible
                quiet = quiet + 1 if is_small and held <= before else 0
            if count > 20 * (terms + self._order) + size * self._order:
                raise Undecided("the series in time does not converge")
        rows = np.arange(2 * size, 3 * size)
        terms_of = np.c_[np.zeros(size, int), rows]
        limbs.combine(rows, np.arange(size + 1), terms_of, limbs.packed([(-mean).exp()], self._width), numbers)

    def weights(self) -> np.ndarray:
        return limbs.unpacked(self._numbers[2 * self._size : 3 * self._size])
