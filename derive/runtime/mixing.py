"""One measurement stage applied to a table of log-probabilities: P'(k) is the sum over n of P(n) K(k | n).

K is a product of powers of negative binomial probabilities, its factors. In a table, a row is a logarithm followed by
its derivatives, if they are wanted. Derivatives also follow `values[f, 0, 0]` and `values[f, 1, 0]`,
the mean and the burst size of factor f.
"""

import math

import numpy as np

from .scores import seed_duals
from .simd.arithmetic import DERIVATIVE_COUNT, DUAL_SIZE
from .simd.calls import check_interrupt, run_routine
from .simd.compiling import inlined, inner, kernel
from .simd.primitives import as_dual, derivative_of, primal, variable
from .zinb.negative_binomial import log_mass

# A factor's count is after x k + before x n. If it is proportional, its mean and burst size are multiplied by n.
FACTOR = np.dtype([("after", np.int64), ("before", np.int64), ("power", np.int64), ("proportional", np.bool_)])
_MOST_TERMS = 3 * 10**7
# (by_n, per_k, by_gap, sign): but for a term in k alone, and to a few digits, log P(n) K(k | n) is
# by_n[n] + k per_k[n] + by_gap[sign (n - k)], or -inf if that index is negative.
Estimate = tuple[np.ndarray, np.ndarray, np.ndarray, int]


def estimate_terms(factors: np.ndarray, values: np.ndarray, logs: np.ndarray, largest_count: int) -> Estimate:
    """The logarithm of a factor with the count c is log_ways(c) + c log_ratio(n) + log_p0(n)."""
    n = np.arange(len(logs))
    by_n, per_k, by_gap, sign = logs.copy(), np.zeros(len(n)), np.zeros(1), 0
    for (after, before, power, proportional), (mean, burst) in zip(factors.tolist(), values[:, :, 0], strict=True):
        size = np.maximum(n, 1.0) if proportional else 1.0
        log_ratio = np.log(size) - np.log1p(burst * size)
        log_p0 = -mean * (np.log1p(burst * size) / burst if burst else size)
        by_n[1:] += (power * (before * n * log_ratio + log_p0))[1:]
        per_k += power * after * log_ratio
        if not proportional:
            by_n[0] += power * log_p0
        elif after > 0:  # no molecules give a count of 0
            per_k[0] = -np.inf
        if before:
            steps = np.arange(largest_count if before < 0 else len(n) - 1)
            log_ways = power * np.append(0.0, np.cumsum(np.log((mean + steps * burst) / (steps + 1.0))))
            if after:
                by_gap, sign = log_ways, before
            else:
                by_n += log_ways
    return by_n, per_k, by_gap, sign


@kernel
def stage_values(address: int, rates: np.ndarray, out: np.ndarray) -> None:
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
def _window(k: int, estimate: Estimate, depth: float, low: int, high: int, rough: np.ndarray) -> tuple[int, int]:
    """Within low..high, the range of n whose log-terms are within `depth` of the largest; all if every term is 0."""
    by_n, per_k, by_gap, sign = estimate
    largest = -math.inf
    for n in range(low, high + 1):
        gap = sign * (n - k)
        rough[n] = by_n[n] + (k * per_k[n] if k else 0.0) + (by_gap[gap] if gap >= 0 else -math.inf)
        largest = max(largest, rough[n])
    while rough[low] < largest - depth:
        low += 1
    while rough[high] < largest - depth:
        high -= 1
    return low, high


@inlined
def log_factors(factors: np.ndarray, values: np.ndarray, k: int, n: int, derivatives: np.ndarray) -> float:
    """The logarithm of their product. Its derivatives are added to `derivatives`, from position 1 on."""
    total = 0.0
    for f in range(len(factors)):
        count, power = float(factors[f].after * k + factors[f].before * n), factors[f].power
        size = float(n) if factors[f].proportional else 1.0
        mean, burst = values[f, 0, 0] * size, values[f, 1, 0] * size
        if count < 0.0 or (size == 0.0 and count > 0.0):
            return -math.inf
        if len(derivatives) == 1:
            total += power * log_mass(count, mean, burst, 0.0)
        elif size > 0.0:
            term = log_mass(count, variable(mean, 0), variable(burst, 1) if burst else as_dual(0.0), as_dual(0.0))
            total += power * primal(term)
            by_mean, by_burst = power * size * derivative_of(term, 0), power * size * derivative_of(term, 1)
            for j in range(1, len(derivatives)):
                derivatives[j] += by_mean * values[f, 0, j] + by_burst * values[f, 1, j]
    return total


@inner
def _add_terms(
    factors: np.ndarray, values: np.ndarray, k: int, before: np.ndarray, low: int, high: int, row: np.ndarray
) -> None:
    largest, total, derivatives = -math.inf, 0.0, np.empty(len(row))
    for n in range(low, high + 1):
        if before[n, 0] == -math.inf:
            continue
        for j in range(1, len(row)):
            derivatives[j] = before[n, j]
        term = before[n, 0] + log_factors(factors, values, k, n, derivatives)
        if term > -math.inf:
            rescale, weight = math.exp(min(largest - term, 0.0)), math.exp(min(term - largest, 0.0))
            largest, total = max(largest, term), total * rescale + weight
            for j in range(1, len(row)):
                row[j] = row[j] * rescale + weight * derivatives[j]
    row[0] = largest + math.log(total)
    for j in range(1, len(row)):
        row[j] /= total


@kernel
def mix(
    factors: np.ndarray,
    values: np.ndarray,
    estimate: Estimate,
    depth: float,
    before: np.ndarray,
    counts: np.ndarray,
    after: np.ndarray,
) -> int:
    """Fill `after` at the ascending counts. Returns the last n that mattered, or -1 if there are too many terms.

    The n that matter rise with k, so each count searches between two that are known.
    """
    lowest, highest = 0, len(before) - 1
    while lowest < highest and before[lowest, 0] == -math.inf:
        lowest += 1
    while lowest < highest and before[highest, 0] == -math.inf:
        highest -= 1
    rough, windows = np.empty(len(before)), np.empty((len(counts), 2), np.int64)
    possible, step, terms, first, last = np.empty(len(counts)), 1, 0, highest, 0
    while 2 * step <= len(counts):
        step *= 2
    while step:
        for i in range(step - 1, len(counts), 2 * step):
            low = windows[i - step, 0] if i >= step else lowest
            high = windows[i + step, 1] if i + step < len(counts) else highest
            low, high = _window(counts[i], estimate, depth, low, high, rough)
            windows[i, 0], windows[i, 1] = low, high
            possible[i] = rough[high] > -math.inf
            if possible[i]:
                terms, first, last = terms + high - low, min(first, low), max(last, high)
        step //= 2
    if terms > _MOST_TERMS:
        return -1
    varying, weights = len(factors), before[: last + 1].copy()
    if factors[-1].after == 0:  # it is the same for every k
        varying -= 1
        for n in range(first, last + 1):
            weights[n, 0] += log_factors(factors[varying:], values[varying:], 0, n, weights[n])
    for i in range(len(counts)):
        low, high = windows[i, 0], windows[i, 1] if possible[i] else -1
        check_interrupt(i % 64 == 63 and terms > 2**17)
        _add_terms(factors[:varying], values[:varying], counts[i], weights, low, high, after[i])
    return last
