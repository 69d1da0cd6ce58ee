"""The loops of the general route. They know no model, only lists of edges, so they are compiled once."""

import math
from typing import Any

import numpy as np

from ..simd.arithmetic import LANE_COUNT
from ..simd.calls import check_interrupt
from ..simd.compiling import inlined, kernel
from ..simd.primitives import as_lanes, load, store

SCALE = 2.0**200  # the total probability, so that the far tail and its derivatives stay clear of underflow
COMPLEX_STEP = 2.0**-70  # relative to the value that it is added to
BLOCK = 4  # rows of a band that are eliminated together
_FLUSHED = 1e-280


@kernel
def components(sources: np.ndarray, targets: np.ndarray, seeds: np.ndarray, work: np.ndarray, link: np.ndarray) -> None:
    """Tarjan's strong components of what the seeds reach, into work[0]; no edge leads to a higher number.

    `work` has six rows of -1, with a column for each node, and `link` has room for each edge.
    """
    label, edge, number, low, parent, stack = work[0], work[1], work[2], work[3], work[4], work[5]
    for e in range(len(sources)):
        link[e], edge[sources[e]] = edge[sources[e]], e
    visited = found = waiting = 0
    for seed in seeds:
        node = seed if number[seed] < 0 else -1
        while node >= 0:
            if number[node] < 0:
                number[node] = low[node] = visited
                stack[waiting] = node
                visited, waiting = visited + 1, waiting + 1
            if edge[node] >= 0:
                other = targets[edge[node]]
                if number[other] < 0:
                    parent[other], node = node, other
                    continue
                if label[other] < 0 and low[other] < low[node]:
                    low[node] = low[other]
                edge[node] = link[edge[node]]
                continue
            if low[node] == number[node]:
                while label[node] < 0:
                    waiting -= 1
                    label[stack[waiting]] = found
                found += 1
            node = parent[node]


@inlined
def _block(array: np.ndarray, first: int) -> Any:
    return array[first], array[first + 1], array[first + 2], array[first + 3]


@inlined
def _add_rows(target: np.ndarray, to: int, band: np.ndarray, rows: Any, factors: Any, low: int, high: int) -> None:
    """To target[to + j] add the sum of factor * band[row + j], for low <= j < high.

    Real numbers go in lanes, for a band's rows are too short for the loops that LLVM makes.
    """
    j = high
    while band.itemsize == 8 and j - LANE_COUNT >= low:
        j -= LANE_COUNT
        lanes = load(target, to + j, as_lanes(0.0))
        for k in range(len(rows)):
            lanes = lanes + factors[k].real * load(band, rows[k] + j, lanes)
        store(target, to + j, lanes)
    while j > low:
        j -= 1
        total = target[np.uint64(to + j)]
        for k in range(len(rows)):
            total += factors[k] * band[np.uint64(rows[k] + j)]
        target[np.uint64(to + j)] = total


@kernel
def eliminate(band: np.ndarray, origins: np.ndarray, lows: np.ndarray, highs: np.ndarray, exits: np.ndarray) -> None:
    """Eliminate the nodes from the last to the first, as Grassmann, Taksar and Heyman do: nothing is subtracted.

    The rate from i to j is band[origins[i] + j], for lows[i] <= j < highs[i]. Both bounds are the same within a block,
    and `highs` ends one. Rates to lower nodes and `exits` become probabilities, and the diagonal the mean stay.
    """
    at = np.uint64  # with unsigned indices the loops are vectorised
    for i in range(len(lows) - 1, -1, -1):
        check_interrupt(i % 1024 == 1023 and len(band) > 2**23)
        row, leaving, k = origins[i], exits[i], highs[i] - 1
        while k - BLOCK >= i:
            first = k - 3
            a, b, c, d = origins[k], origins[k - 1], origins[k - 2], origins[first]
            fa = band[at(row + k)]
            fb = band[at(row + k - 1)] + fa * band[at(a + k - 1)]
            fc = band[at(row + k - 2)] + fa * band[at(a + k - 2)] + fb * band[at(b + k - 2)]
            fd = band[at(row + first)] + fa * band[at(a + first)] + fb * band[at(b + first)] + fc * band[at(c + first)]
            band[at(row + k - 1)], band[at(row + k - 2)], band[at(row + first)] = fb, fc, fd
            if fa != 0 or fb != 0 or fc != 0 or fd != 0:
                leaving += fa * exits[k] + fb * exits[k - 1] + fc * exits[k - 2] + fd * exits[first]
                _add_rows(band, row, band, (a, b, c, d), (fa, fb, fc, fd), lows[k], first)
            k -= BLOCK
        while k > i:
            leaving += band[row + k] * exits[k]
            _add_rows(band, row, band, (origins[k],), (band[row + k],), lows[k], k)
            k -= 1
        total = leaving
        for j in range(at(row + lows[i]), at(row + i)):
            total += band[j]
        stay = 1.0 / total if total != 0 else math.inf
        for j in range(at(row + lows[i]), at(row + i)):
            band[j] *= stay
        band[row + i], exits[i] = stay, leaving * stay


@kernel
def occupy(band: np.ndarray, origins: np.ndarray, lows: np.ndarray, highs: np.ndarray, x: np.ndarray) -> None:
    """With an eliminated band, turn what enters each node into the time that is spent there before an exit.

    `x` may hold several vectors, one after the other, so that the band is read once for all.
    """
    size = len(lows)
    for first in range(size - BLOCK, -1, -BLOCK):
        for to in range(0, len(x), size):
            for i in range(first + BLOCK - 1, first, -1):
                if x[to + i] != 0:
                    _add_rows(x, to, band, (origins[i],), (x[to + i],), first, i)
            entering = _block(x, to + first)
            if entering[0] != 0 or entering[1] != 0 or entering[2] != 0 or entering[3] != 0:
                _add_rows(x, to, band, _block(origins, first), entering, lows[first], first)
    for first in range(0, size, BLOCK):
        for to in range(0, len(x), size):
            for i in range(first, first + BLOCK):
                x[to + i] *= band[origins[i] + i]
                _add_rows(x, to, band, (origins[i],), (x[to + i],), i + 1, first + BLOCK)
            _add_rows(x, to, band, _block(origins, first), _block(x, to + first), first + BLOCK, highs[first])


@kernel
def sweep(
    starts: np.ndarray, targets: np.ndarray, chances: np.ndarray, waiting: np.ndarray, visits: np.ndarray
) -> None:
    """Pass on what waits at each node, from the last to the first. The edges out of node i are those from starts[i]."""
    at = np.uint64
    for i in range(len(waiting) - 1, -1, -1):
        mass = waiting[i] if abs(waiting[i].real) >= _FLUSHED else waiting[i] * 0.0
        visits[i], waiting[i] = visits[i] + mass, mass * 0.0
        for e in range(at(starts[i]), at(starts[i + 1])):
            waiting[at(targets[e])] += mass * chances[e]


@kernel
def series(
    starts: np.ndarray,
    offsets: np.ndarray,
    rates: np.ndarray,
    blocked: np.ndarray,
    instant: int,
    sweeps: int,
    shift: float,
    most_terms: int,
    terms: np.ndarray,
    gross: np.ndarray,
    law: np.ndarray,
) -> bool:
    """Advance a law by one unit of time, times exp(shift), by its Taylor series. False if that has not converged.

    With constant rates this is uniformization, and every term is positive. The edges into node i are those from
    starts[i] on; one with the offset j n + source has the coefficient of t^j. `terms`, all 0, is a ring of the latest
    terms. The `instant` nodes come first, and hold the flow through them. `gross` sums the sizes of the terms.
    """
    at = np.uint64
    n, ring, now, quiet = len(law), at(len(terms)), at(0), 0
    floor = 1e-260 * math.exp(shift)
    for i in range(instant, n):
        gross[i] = abs(law[i, 0].real)
        for column in range(4):
            terms[i, column] = law[i, column]
    for order in range(most_terms):
        check_interrupt(order % 16 == 15 and len(rates) > 2**17)
        following, factor = (now if now else ring) - at(n), 1.0 / (order + 1)
        i, sweep, changed = 0, 0, False
        quiet += 1
        while i < n:
            own = now + at(i)
            p = a = b = c = law[0, 0] * 0.0
            for e in range(at(starts[i]), at(starts[i + 1])):
                j, rate = now + at(offsets[e]), rates[e]
                j = j - ring if j >= ring else j
                p, a = p + rate * terms[j, 0], a + rate * terms[j, 1]
                b, c = b + rate * terms[j, 2], c + rate * terms[j, 3]
            if i < instant:
                if order == 0:
                    p, a, b, c = p + law[i, 0], a + law[i, 1], b + law[i, 2], c + law[i, 3]
                a, b, c = a + blocked[i, 0] * p, b + blocked[i, 1] * p, c + blocked[i, 2] * p
                changed |= abs((p - terms[own, 0]).real) > 3e-16 * abs(p.real) + _FLUSHED
            else:
                old = terms[own, 0]
                p = (p + shift * old) * factor
                a = (a + shift * terms[own, 1] + blocked[i, 0] * old) * factor
                b = (b + shift * terms[own, 2] + blocked[i, 1] * old) * factor
                c = (c + shift * terms[own, 3] + blocked[i, 2] * old) * factor
                law[i, 0], law[i, 1], law[i, 2], law[i, 3] = law[i, 0] + p, law[i, 1] + a, law[i, 2] + b, law[i, 3] + c
                gross[i] += abs(p.real)
                if abs(p.real) + 1e15 * abs(p.imag) > 1e-17 * (gross[i] + 1e15 * abs(law[i, 0].imag)) + floor:
                    quiet = 0
                own = following + at(i)
            if abs(p.real) + 1e15 * abs(p.imag) < _FLUSHED:
                p = a = b = c = p * 0.0
            terms[own, 0], terms[own, 1], terms[own, 2], terms[own, 3] = p, a, b, c
            i += 1
            if i == instant and changed and sweeps > 1:  # instant nodes that form a cycle
                i, sweep, changed = 0, sweep + 1, False
                if sweep == sweeps:
                    return False
        if order > shift and quiet * n >= ring:
            return True
        now = following
    return False
