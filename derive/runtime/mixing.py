"""One measurement stage applied to a table of log-probabilities: P'(k) is the sum over n of P(n) K(k | n)."""

import math
from typing import Any

import numpy as np

from .scores import seed_duals
from .simd.arithmetic import DERIVATIVE_COUNT, DUAL_SIZE
from .simd.calls import check_interrupt, run_routine
from .simd.compiling import inner, kernel
from .simd.primitives import as_dual, cast_like, derivative_of, primal, variable
from .zinb.negative_binomial import log_mass

STAGE_KINDS = ("known", "zero_inflated", "binomial", "beta_binomial", "poisson", "gamma_poisson")
KNOWN, ZERO_INFLATED, BINOMIAL, BETA_BINOMIAL, POISSON, GAMMA_POISSON = range(len(STAGE_KINDS))
_MOST_MIXED = 3 * 10**7
_WINDOW = 48.0  # terms further below the largest than this, in logarithms, are left out


@kernel
def stage_values(address: int, rates: Any, out: Any) -> None:
    """Fill each row of `out` with one of the routine's values and its derivatives by the rates."""
    duals, work = np.empty(len(rates) * DUAL_SIZE), np.empty(len(out) * DUAL_SIZE)
    for first in range(0, max(len(rates) - 1, 1), DERIVATIVE_COUNT):
        seed_duals(rates, first, duals)
        run_routine(address, duals, 0, work)
        for i in range(len(out)):
            out[i, 0] = work[i * DUAL_SIZE]
            for j in range(first, min(first + DERIVATIVE_COUNT, len(rates) - 1)):
                out[i, 1 + j] = work[i * DUAL_SIZE + 1 + j - first]


@inner
def _log_kernel(stage: int, k: float, n: float, first: Any, second: Any) -> Any:
    """log K(k | n). A split of n is a quotient of negative binomial probabilities, which keep their digits."""
    zero = cast_like(first, 0.0)
    if n == 0.0:
        return zero if k == 0.0 else cast_like(first, -math.inf)
    if stage in (POISSON, GAMMA_POISSON):
        h = zero if stage == POISSON else second * n
        return log_mass(k, first * n if stage == POISSON else first * h, h, zero)
    h = zero if stage == BINOMIAL else n / (first + second)
    kept, lost = (first * n, (1.0 - first) * n) if stage == BINOMIAL else (first * h, second * h)
    return log_mass(k, kept, h, zero) + log_mass(n - k, lost, h, zero) - log_mass(n, cast_like(first, n), h, zero)


@inner
def _window(k: int, outline: Any, low: int, high: int, rough: Any) -> tuple[int, int]:
    """Within low..high, the range of n whose terms matter, judged to a few digits; all of it if every term is 0."""
    largest = -math.inf
    for n in range(low, high + 1):
        rough[n] = outline[0, n] + (k * outline[1, n] if k else 0.0) + (outline[2, n - k] if n >= k else outline[3, 0])
        largest = max(largest, rough[n])
    while rough[low] < largest - _WINDOW:
        low += 1
    while rough[high] < largest - _WINDOW:
        high -= 1
    return low, high


@inner
def _add_terms(stage: int, k: int, arguments: Any, before: Any, window: tuple[int, int], row: Any) -> None:
    first, second, largest, total = arguments[0, 0], arguments[1, 0], -math.inf, 0.0
    for n in range(window[0], window[1] + 1):
        if before[n, 0] == -math.inf:
            continue
        if len(row) > 1:
            term = _log_kernel(stage, float(k), float(n), variable(first, 0), variable(second, 1))
        else:
            term = as_dual(_log_kernel(stage, float(k), float(n), first, second))
        size = primal(term) + before[n, 0]
        if size > -math.inf:
            fading, weight = math.exp(min(largest - size, 0.0)), math.exp(min(size - largest, 0.0))
            largest, total = max(largest, size), total * fading + weight
            for j in range(1, len(row)):
                slope = (
                    before[n, j] + derivative_of(term, 0) * arguments[0, j] + derivative_of(term, 1) * arguments[1, j]
                )
                row[j] = row[j] * fading + weight * slope
    row[0] = largest + math.log(total)
    for j in range(1, len(row)):
        row[j] /= total


@kernel
def mix(stage: int, arguments: Any, outline: Any, before: Any, counts: Any, after: Any) -> int:
    """Fill `after` at the ascending counts. Returns the last n that mattered, or -1 if there are too many terms.

    A row of a table is a logarithm, followed by its derivatives if they are wanted; a row of `arguments` likewise.
    But for a constant, log P(n) K(k | n) is outline[0, n] + k outline[1, n] + outline[2, n - k], where outline[3, 0]
    stands for a negative index. The n that matter rise with k, so each count searches between two that are known.
    """
    lowest, highest = 0, len(before) - 1
    while lowest < highest and before[lowest, 0] == -math.inf:
        lowest += 1
    while lowest < highest and before[highest, 0] == -math.inf:
        highest -= 1
    rough, windows = np.empty(len(before)), np.empty((len(counts), 2), np.int64)
    possible, step, terms, last = np.empty(len(counts)), 1, 0, 0
    while 2 * step <= len(counts):
        step *= 2
    while step:
        for i in range(step - 1, len(counts), 2 * step):
            low = windows[i - step, 0] if i >= step else lowest
            high = windows[i + step, 1] if i + step < len(counts) else highest
            low, high = _window(counts[i], outline, low, high, rough)
            windows[i, 0], windows[i, 1] = low, high
            possible[i] = rough[high] > -math.inf
            if possible[i]:
                terms, last = terms + high - low, max(last, high)
        step //= 2
    if terms > _MOST_MIXED:
        return -1
    for i in range(len(counts)):
        check_interrupt(i % 64 == 63 and terms > 2**17)
        _add_terms(stage, counts[i], arguments, before, (windows[i, 0], windows[i, 1] if possible[i] else -1), after[i])
    return last
