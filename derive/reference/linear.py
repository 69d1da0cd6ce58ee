"""The time that a chain spends in each of some microstates before it leaves them.

A sparse factorisation in floats is refined against residuals in the working precision. Where the chain takes too many
steps for floats to notice that it leaves, GTH elimination in that precision takes over.
"""

from contextlib import suppress
from decimal import Decimal, getcontext

import numpy as np
from scipy.sparse import csc_array, diags_array, eye_array
from scipy.sparse.linalg import SuperLU, splu

from derive.reference.box import Graph, TooLarge, masked, sums, zeros
from derive.reference.elimination import stationary_weights
from derive.reference.iterated import Iterated, NotConverged
from derive.reference.limits import GUARD_DIGITS, MAX_ELIMINATION, MAX_FILL, ONE, ZERO, Undecided, check_time

_MOST_STEPS = 1e12
_WIDE_CUT = 400  # from there on, iteration is quicker than a factorisation in three dimensions


class Occupation:
    """From every marked node a path must lead out. Edges that leave the box are left out.

    `longest` bounds the mean time until the chain leaves, from any of the nodes. A system that is only `turning`, for
    frequencies other than 0, needs no way out.
    """

    def __init__(self, graph: Graph, marked: np.ndarray, deadline: float | None, turning: bool = False) -> None:
        self._graph, self._marked, self._deadline = graph, marked, deadline
        self._size, numbers = int(marked.sum()), np.where(marked, np.cumsum(marked) - 1, -1)
        edges = marked[graph.sources] & (graph.targets >= 0)
        self._edges = numbers[graph.sources[edges]], numbers[graph.targets[edges]], graph.rates[edges]
        self._exits = sums(self._edges[0], self._edges[2], self._size)
        self._inner = [column[self._edges[1] >= 0] for column in self._edges]
        self._timed = graph.timed[marked]
        self._factors: SuperLU | Iterated | None = None
        self.longest = self._factorise() if self._size and not turning else ZERO

    @property
    def is_iterated(self) -> bool:
        return isinstance(self._factors, Iterated)

    def _steps(self) -> csc_array:
        """The chance of each step, from a column to a row."""
        sources, targets, rates = self._inner
        chances = rates.astype(float) / self._exits.astype(float)[sources]
        return csc_array((chances, (targets, sources)), shape=(self._size,) * 2)

    def _factorise(self) -> Decimal:
        with np.errstate(all="ignore"):
            try:
                stays = np.c_[np.ones(self._size), self._timed / self._exits.astype(float)]
                matrix, is_wide = eye_array(self._size) - self._steps(), _is_wide(self._graph, self._marked)
                factors, found = _solved(
                    matrix, stays, "T", Iterated(matrix, 1e-10, self._deadline) if is_wide else None
                )
                steps, times = found.T
                if steps.min() > 0.5 and steps.max() < _MOST_STEPS and np.isfinite(times).all():
                    self._factors = factors
                    return Decimal(times.max())
            except RuntimeError:  # singular, as floats see it
                pass
        jumps = self._inner[1] - self._inner[0]
        if self._size * int(jumps.max(initial=1)) * int(-jumps.min(initial=-1)) > MAX_ELIMINATION:
            raise Undecided("the chain mixes too slowly for floats, and is too large for the reference without them")
        return self._eliminated(np.full(self._size, ONE))[self._timed].sum(initial=ZERO)

    def _eliminated(self, inflow: np.ndarray) -> np.ndarray:
        """Node 0 stands for all that is outside, and feeds the others."""
        sources, targets, rates = self._edges
        edges = list(zip((sources + 1).tolist(), (targets + 1).tolist(), rates, strict=True))
        edges += [(0, node, rate) for node, rate in enumerate(inflow, start=1) if rate > 0]
        return np.array(stationary_weights(self._size + 1, edges, self._deadline)[1:], object)

    def solve(self, inflow: np.ndarray, accuracy: int | None, frequency: Decimal = ZERO) -> np.ndarray:
        """For this inflow into each node of the graph, with a residual of 10^-accuracy of it; None asks for floats.

        With a frequency, it is the real part of the time's Fourier transform.
        """
        weights, wanted = zeros(self._graph.size), inflow[self._marked]
        if not wanted.any():
            return weights
        if self._factors is None and not frequency:
            weights[self._marked] = self._eliminated(wanted) - (self._eliminated(-wanted) if min(wanted) < 0 else ZERO)
        else:
            weights[self._marked] = self._refined(wanted, accuracy, frequency)
        return weights

    def _refined(self, inflow: np.ndarray, accuracy: int | None, frequency: Decimal) -> np.ndarray:
        factors, (sources, targets, rates) = self._factors, self._inner
        wanted = np.array([inflow, zeros(self._size)] if frequency else [inflow])
        if frequency:
            turning = 1j * float(frequency) * self._timed / self._exits.astype(float)
            factors = _factors(diags_array(1 + turning) - self._steps())
        assert factors is not None
        if accuracy is None and self.is_iterated:  # its floats have no digits in the far tail
            accuracy = getcontext().prec - GUARD_DIGITS
        weights, residual, before = zeros(wanted.shape), wanted, None
        enough = abs(inflow).sum().scaleb(-(accuracy or 0))
        while (norm := abs(residual).sum()) > enough or before is None:
            check_time(self._deadline)
            if before is not None and 10 * norm > before:
                raise Undecided("the chain mixes too slowly for the reference")
            scaled, before = (residual * (1 / norm)).astype(float), norm
            try:
                flows = factors.solve(scaled[0] + 1j * scaled[1] if frequency else scaled[0])
            except NotConverged:
                factors = self._factors = _factors(eye_array(self._size) - self._steps())
                flows = factors.solve(scaled[0])
            for row, part in zip(weights, (flows.real, flows.imag), strict=False):
                row += np.array([Decimal(repr(x)) for x in part.tolist()]) * norm / self._exits
            if accuracy is None:
                break
            moved = [sums(targets, row[sources] * rates, self._size) - row * self._exits for row in weights]
            residual = wanted + moved
            # Below that it is rounding, which acts as a change of the rates in their last digits.
            enough = max(enough, abs(weights * self._exits).sum().scaleb(3 - getcontext().prec))
            if frequency:
                residual += np.array([weights[1], -weights[0]]) * masked(frequency, self._timed)
        return weights[0]


def _is_wide(graph: Graph, marked: np.ndarray) -> bool:
    """A factorisation costs about the cube of the widest cut through the nodes. Past the limit, this refuses."""
    counts = graph.counts[marked]
    cut = min(int(np.bincount(column).max()) for column in counts.T)
    if cut > MAX_FILL:
        raise TooLarge(f"more than {MAX_FILL:,} microstates that share one count of each species")
    return cut > _WIDE_CUT and int(np.count_nonzero(np.ptp(counts, axis=0) > 4)) > 2


def _solved(
    matrix: csc_array, right: np.ndarray, trans: str, iterated: Iterated | None
) -> tuple[SuperLU | Iterated, np.ndarray]:
    """The solver that has served, and its solution."""
    if iterated:
        with suppress(NotConverged):
            return iterated, iterated.solve(right, trans)
    factors = _factors(matrix)
    return factors, factors.solve(right, trans)


def _factors(matrix: csc_array) -> SuperLU:
    # Without pivoting, only the diagonal sees a subtraction.
    return splu(csc_array(matrix), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def busiest(graph: Graph, marked: np.ndarray) -> int:
    """A node of a closed class that the chain visits often, and in which it stays long."""
    is_wide = _is_wide(graph, marked)
    nodes, inner = np.flatnonzero(marked), graph.within(marked)
    inner = inner.with_edges(inner.targets >= 0)
    rates = np.clip(inner.rates.astype(float), 1e-150, 1e150)
    exits = np.bincount(inner.sources, rates, len(nodes))
    steps = csc_array(
        (rates / exits[inner.sources] * (1 - 1e-10), (inner.targets, inner.sources)), shape=(len(nodes),) * 2
    )
    matrix = eye_array(len(nodes)) - steps
    _, visits = _solved(matrix, np.ones(len(nodes)), "N", Iterated(matrix, 1e-3) if is_wide else None)
    times = np.where(inner.timed, visits / exits.clip(1e-150), 1e-200 * visits)
    return int(nodes[(times * (visits > 1e-4 * visits.max())).argmax()])
