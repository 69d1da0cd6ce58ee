"""The stationary law of a template, such as mRNA, and of the product that it makes. It is compound Poisson.

In units of the product's lifetime, let a template be made at rate r, decay at rate a, and make products that are seen
at rate b. The products of a living template have the law f, whose generating function is 1F1(1; 1 + a; b (y - 1)). The
living are Poisson with mean r/a. The dead have left clusters of n products at the intensity r b f(n - 1)/(a n) less
that of the living, r f(n)/a. A continued fraction gives f and that difference from positive terms.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..routes import Declined, Query
from ..simd.calls import check_interrupt
from ..simd.compiling import inlined, kernel
from ..simd.primitives import as_lanes, load, store
from .differences import with_derivatives
from .panjer import MOST_BATCHES
from .scheme import SCALE, unscaled

_MOST_PRODUCTS, _MOST_STEPS = 2**20, 2**34
_PAD = 32  # zeros around a row, so that it can be read in lanes


@inlined
def _weighted(total: Any, weights: Any, row: Any, at: int) -> Any:
    for i in range(4):
        total += weights[i] * load(row, at - 8 * i, total)
    return total


@inlined
def _convolve(weights: Any, reach: int, row: Any, start: int, out: Any, at: int, factor: float) -> None:
    """out[at + i] = factor x the sum over k < reach of weights[k] row[start + i - k], for i below _PAD.

    Weights that lie 8 apart are taken together, for they read the same lanes.
    """
    a = b = c = d = as_lanes(0.0)
    for step in range(reach >> 2):
        k = (step >> 3) * _PAD + (step & 7)
        four = (
            load(weights, k, 0.0),
            load(weights, k + 8, 0.0),
            load(weights, k + 16, 0.0),
            load(weights, k + 24, 0.0),
        )
        a, b = _weighted(a, four, row, start - k), _weighted(b, four, row, start - k + 8)
        c, d = _weighted(c, four, row, start - k + 16), _weighted(d, four, row, start - k + 24)
    store(out, at, factor * a)
    store(out, at + 8, factor * b)
    store(out, at + 16, factor * c)
    store(out, at + 24, factor * d)


@kernel
def _fill(mean: float, a: float, b: float, capture: float, work: Any, table: Any) -> bool:
    """table[templates, _PAD + products], times SCALE, for that mean of living templates. Both arrays come as zeros."""
    living, clusters, length = work[0], work[1], work.shape[1]
    excess = a + b  # d(n) in f(n) = b f(n - 1)/(n + d(n)); an error in it dies away going down
    for n in range(length - 1, 0, -1):
        excess = a + b * excess / (n + 1.0 + excess)
        clusters[n] = excess
    living[0] = a / (a + b * excess / (1.0 + excess))
    total = mean * capture * living[0]
    for n in range(1, length):
        excess = clusters[n]
        living[n] = living[n - 1] * b / (n + excess)
        clusters[n] = mean * living[n] * (excess + n * (1.0 - capture))  # n times the intensity, with unseen templates
        total += clusters[n] / n + mean * capture * living[n]
    if not total < MOST_BATCHES:
        return False
    width, first = table.shape[1] - 2 * _PAD, table[0]
    first[_PAD] = SCALE * math.exp(-total)
    for start in range(0, width, _PAD):
        check_interrupt(start & 4095 == 4064)
        _convolve(clusters, start + _PAD, first, _PAD + start, work[2], 0, 1.0)  # of the counts before `start`
        for n in range(max(start, 1), start + _PAD):
            total = work[2, n - start]
            for k in range(1, n - max(start, 1) + 1):
                total += clusters[k] * first[_PAD + n - k]
            first[_PAD + n] = total / n
    for m in range(1, len(table)):
        check_interrupt(width > 1024)
        for start in range(0, width, _PAD):
            _convolve(living, start + _PAD, table[m - 1], _PAD + start, table[m], _PAD + start, mean * capture / m)
    return True


class Translation:
    """`values(*rates)` gives synthesis and decay of the template and of the product. A channel counts either."""

    def __init__(self, values: Callable[..., Sequence[float]], channels: Sequence[int]) -> None:
        self._values, self._channels = values, list(channels)

    def table(self, query: Query) -> np.ndarray:
        if query.times[0] != math.inf:
            raise Declined("with translation, only the stationary law is computed without truncation")
        return with_derivatives(lambda *given: self._stationary(query.tops, *given), (query.rates, query.captures))

    def _stationary(self, wanted: Sequence[int], rates: np.ndarray, captures: np.ndarray) -> np.ndarray:
        synthesis, decay, making, fading = np.array(self._values(*rates), float)
        seen, tops = np.zeros(2), np.zeros(2, int)
        seen[self._channels], tops[self._channels] = captures, wanted
        mean, a, b = synthesis / decay, decay / fading, making * seen[1] / fading
        if not (0.0 <= mean < math.inf and 1e-100 < a < 1e100 and 0.0 <= b < _MOST_PRODUCTS and fading > 0.0):
            raise Declined("a rate is negative or 0, or a template makes too many products")
        if (tops[0] + 1.0) * (tops[1] + 32.0) ** 2 > _MOST_STEPS:
            raise Declined("these counts need too many steps")
        # Past b, the errors of the continued fraction shrink as fast as a Poisson law's tail.
        work = np.zeros((3, int(max(tops[1] + _PAD, b) + 12.0 * math.sqrt(b)) + 40))
        table = np.zeros((tops[0] + 1, tops[1] + 1 + 2 * _PAD))
        if not _fill(mean, a, b, seen[0], work, table):
            raise Declined("the chance of no molecule is too small")
        table = unscaled(table[:, _PAD:-_PAD])
        return (table.T if self._channels[0] else table).reshape(1, *(top + 1 for top in wanted))
