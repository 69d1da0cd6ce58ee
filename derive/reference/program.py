"""The terms of a uniformization series, as a program for the compiled arithmetic."""

import math
from decimal import Decimal

import numpy as np

from derive.reference import limbs
from derive.reference.box import masked, sums, zeros
from derive.reference.limits import ONE, Undecided, check_time

_ONE, _SCALE = 0, 1  # the first two factors of the program


class Program:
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
