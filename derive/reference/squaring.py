"""The transition matrix of a small chain by repeated squaring, whose cost hardly grows with the time."""

import math
from decimal import Decimal

import numpy as np
from flint import arb, arb_mat, ctx, fmpq

from derive.reference.box import Graph
from derive.reference.limits import ONE, ZERO, Undecided, check_time
from derive.reference.rates import from_ball

MOST_IN_FLOATS = 1200  # timed nodes
MOST_IN_BALLS = 200
_ROUNDING = 1e-5  # it bounds what floats get wrong in so many squarings
_MOST_SQUARINGS = 28  # in floats
_MOST_IN_TIME = 80  # squarings in balls


def has_forgotten(graph: Graph, time: float, accuracy: int, deadline: float | None) -> bool:
    """Whether all starts give one law by then, within 10^-accuracy. Jumps that leave the box are left out.

    If all rows of the transition matrix over a span share the mass a, each span leaves 1 - a of any difference.
    """
    inner, timed = graph.targets >= 0, graph.timed
    rates = np.zeros((graph.size, graph.size))
    np.add.at(rates, (graph.sources[inner], graph.targets[inner]), graph.rates[inner].astype(float))
    waiting = np.diag(rates[~timed].sum(axis=1)) - rates[~timed][:, ~timed]
    rates = rates[timed][:, timed] + rates[timed][:, ~timed] @ np.linalg.solve(waiting, rates[~timed][:, timed])
    pace = 2 * rates.sum(axis=1).max()
    steps = rates / pace + np.diag(1 - rates.sum(axis=1) / pace)
    # These are steps of the uniformized chain, of which the time holds at least a quarter of their mean number.
    for squarings in range(_MOST_SQUARINGS):
        check_time(deadline)
        spans, left = pace * time / 4 // 2**squarings, 1 - steps.min(axis=0).sum() + _ROUNDING
        if pace * time > 10 * accuracy and spans * math.log10(left) < -accuracy:
            return True
        if spans < 1 or left < 2 * _ROUNDING:
            break
        steps = steps @ steps
        steps[steps < 1e-100] = 0
    return False


def evolved(
    edges: tuple[np.ndarray, ...],
    timed: np.ndarray,
    weights: np.ndarray,
    time: fmpq,
    accuracy: int,
    deadline: float | None,
) -> np.ndarray:
    """The weights after the time. The edges are sources, targets and rates; those of instant nodes are chances."""
    places = np.where(timed, np.cumsum(timed), np.cumsum(~timed)) - 1
    sizes = {True: int(timed.sum()), False: int((~timed).sum())}
    squarings = int(time * fmpq(*max(edges[2]).as_integer_ratio()) + 1).bit_length()
    if squarings > _MOST_IN_TIME:
        raise Undecided("the time is too long beside the fastest rate for the reference; use the simulator")
    with ctx.workprec(accuracy * 10 // 3 + 2 * squarings + 40):
        blocks = {(to, of): arb_mat(sizes[to], sizes[of]) for to in sizes for of in sizes}
        for source, target, rate in zip(*(column.tolist() for column in edges), strict=True):
            of, column, ball = bool(timed[source]), int(places[source]), arb(str(rate))
            blocks[bool(timed[target]), of][int(places[target]), column] += ball
            blocks[of, of][column, column] -= ball
        columns = {kind: arb_mat(sizes[kind], 1, [arb(str(x)) for x in weights[timed == kind]]) for kind in sizes}
        change, vector = blocks[True, True], columns[True]
        if sizes[False]:
            passing = blocks[True, False] * blocks[False, False].inv()
            change, vector = change - passing * blocks[False, True], vector - passing * columns[False]
        matrix, least = (change * (time / 2**squarings)).exp(), arb(2) ** -ctx.prec
        for _ in range(squarings):
            check_time(deadline)
            # Entries of very different sizes make a product slow.
            matrix = arb_mat(sizes[True], sizes[True], [x.mid() if x > least else 0 for x in matrix.entries()])
            earlier, matrix = matrix, matrix * matrix
            if all(abs(x) < least * 2**squarings for x in (matrix - earlier).entries()):
                break
        entries = (matrix * vector).entries()
    found = np.full(len(timed), ZERO)
    found[timed] = [_not_zero(from_ball(entry), accuracy) for entry in entries]
    return found


def _not_zero(weight: Decimal, accuracy: int) -> Decimal:
    """A weight of 0 would say that the process cannot be there."""
    return weight if abs(weight) > (least := ONE.scaleb(-2 * accuracy)) else least
