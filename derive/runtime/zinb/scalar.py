"""The zero-inflated negative binomial and Poisson laws, one element at a time.

In a `Zinb`, counts above 0 have `keep` times their negative binomial probability. With Q that law's P(0),

    P(0) = base + weight e^exponent + keep (Q - e^exponent).

So a w that is too small for a float still counts, and a negative one cancels nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..codes import CDF, PMF, PPF, QUANTILE_SLACK, SF, is_count, off_support
from ..programs import read_program
from ..scores import put_score, seed_duals
from ..simd.arithmetic import DERIVATIVE_COUNT, DUAL_SIZE
from ..simd.calls import check_interrupt, routine_result
from ..simd.compiling import inlined, inner, kernel
from ..simd.elementary import exp, expm1, log, log1p, maximum, minimum
from ..simd.primitives import as_dual, cast_like, derivative_of, floats_of, load, store
from ..simd.separate import separate
from .negative_binomial import log_mass, log_p0, positive_tails

_REMEMBERED = 64
# A law in the parameters that its callers know.
ZINB_FIELDS = np.dtype([("mean", float), ("h", float), ("keep", float), ("w", float)])


class Zinb(NamedTuple):
    """What a model's routine makes of its rates, in floats, lanes or duals."""

    mean: Any  # of the negative binomial
    h: Any  # its burst size
    residual: Any  # what rounding took from the mean
    keep: Any  # 1 - w
    base: Any  # this and the rest give P(0)
    weight: Any
    exponent: Any


@inlined
def is_finite_law(law: Zinb) -> Any:
    mean, h, _, keep, base, weight, _ = law
    return (mean >= 0.0) & (h >= 0.0) & (keep >= 0.0) & ((mean + h + keep + base + weight) * 0.0 == 0.0)


@inner
def log_inflated_p0(law: Zinb) -> Any:
    """log P(0); NaN if w is below its bound."""
    mean, h, _, keep, base, weight, exponent = law
    log_q = log_p0(mean, h)
    positive = -keep * expm1(log_q)
    if positive < 0.5:
        return log1p(-positive)
    shift = maximum(log_q, exponent)
    if base > 0.0:
        shift = maximum(shift, log(base))
    half, extra = exp(minimum(-0.5 * shift, cast_like(mean, 700.0))), exp(exponent - shift)
    scaled = base * half * half + (weight * extra + keep * (exp(log_q - shift) - extra))
    if scaled > 0.0:
        return shift + log(scaled)
    return cast_like(mean, -math.inf if scaled >= -1e-15 * keep * (1.0 - log_q) else math.nan)


@inlined
def is_law(law: Zinb) -> bool:
    return is_finite_law(law) and (law.base >= 0.0 and law.exponent == -math.inf or log_inflated_p0(law) <= 0.0)


@inner
def log_probability(count: float, law: Zinb) -> Any:
    if count == 0.0:
        return log_inflated_p0(law)
    return log(law.keep) + log_mass(count, law.mean, law.h, law.residual)


@separate
def _tail(upper: bool, count: float, law: Zinb) -> float:
    below, above = positive_tails(count, law.mean, law.h, law.residual, upper)
    if upper:
        return min(law.keep * above, 1.0)
    return 1.0 - law.keep * above if law.keep * above < 0.5 else math.exp(log_inflated_p0(law)) + law.keep * below


@separate
def _quantile(q: float, law: Zinb) -> float:
    mean, h, keep = law.mean, law.h, law.keep
    if not 0.0 < q < 1.0:
        return -1.0 if q == 0.0 else math.nan if q != 1.0 else math.inf if mean * keep > 0.0 else 0.0
    q -= QUANTILE_SLACK * min(q, 1.0 - q)
    low, high, step = -1.0, np.floor(mean), np.ceil(math.sqrt(mean) * math.sqrt(1.0 + h)) + 1.0
    while _tail(False, high, law) < q:
        low, high, step = high, high + step, 2.0 * step
    while True:
        middle = max(np.floor(0.5 * (low + high)), high - step)
        if not low < middle < high:
            return high
        if _tail(False, middle, law) < q:
            low = middle
        else:
            high, step = middle, 2.0 * step


@inner
def _value(method: int, x: float, law: Zinb) -> float:
    if method == PPF:
        return _quantile(x, law)
    if method in (CDF, SF):
        return _tail(method == SF, np.floor(x), law) if 0.0 <= x < math.inf else off_support(method, x)
    if not is_count(x):
        return off_support(method, x)
    value = log_probability(x, law)
    return math.exp(value) if method == PMF else value


@kernel
def zinb_one(address: int, method: int, x: float, rates: bytes) -> float:
    """The function at one point, or NaN. Bytes are the quickest way in for any number of rates."""
    law = routine_result(Zinb, address, floats_of(rates), 0, 0.0)
    return _value(method, x, law) if is_law(law) else math.nan


@kernel
def zinb_fill(packed: Any, method: int, points: Any, rates: Any, out: Any) -> int:
    """The function at each point and its row of rates, or the only row. Returns how many had no law."""
    failures, step = 0, rates.shape[1] * (len(rates) > 1)
    for i in range(len(out)):
        check_interrupt(method >= CDF and i % 1024 == 1023)
        law = routine_result(Zinb, read_program(packed).on_floats, rates, i * step, 0.0)
        if is_law(law):
            out[i] = _value(method, points[i], law)
        else:
            out[i], failures = math.nan, failures + 1
    return failures


@inlined
def _inflation(law: Zinb) -> float:
    return law.base if law.weight == law.keep else law.base + (law.weight - law.keep) * math.exp(law.exponent)


@kernel
def zinb_laws(packed: Any, rates: Any, out: Any) -> int:
    """Fill `out`, of ZINB_FIELDS. With no law the mean is NaN, and so is w unless it is the cause."""
    failures = 0
    for i in range(len(rates)):
        law, entry = routine_result(Zinb, read_program(packed).on_floats, rates, i * rates.shape[1], 0.0), out[i]
        entry["mean"], entry["h"], entry["keep"], entry["w"] = law.mean, law.h, law.keep, _inflation(law)
        if not is_law(law):
            entry["mean"], entry["w"], failures = math.nan, entry["w"] if is_finite_law(law) else math.nan, failures + 1
    return failures


@kernel
def zinb_moments(packed: Any, weights: Any, rates: Any, out: Any) -> int:
    """The sum of weights[k] times the factorial moment of order k; with no weights, the variance."""
    failures = 0
    for i in range(len(rates)):
        law = routine_result(Zinb, read_program(packed).on_floats, rates, i * rates.shape[1], 0.0)
        mean, h, keep = law.mean, law.h, law.keep
        if not is_law(law):
            total, failures = math.nan, failures + 1
        elif len(weights) == 0:
            total = keep * mean * (1.0 + h + _inflation(law) * mean)
        else:
            total, moment = weights[0], keep
            for k in range(1, len(weights)):
                moment *= mean + (k - 1) * h
                total += weights[k] * moment
        out[i] = total
    return failures


@kernel
def zinb_scores(packed: Any, counts: Any, owners: Any, rates: Any, logp: Any, score: Any) -> int:
    """For each count and its row of rates, or the only row. Returns how many had no law."""
    duals, failures = np.empty(rates.shape[1] * DUAL_SIZE), 0
    zero = as_dual(0.0)
    law, has_law = Zinb(zero, zero, zero, zero, zero, zero, zero), False
    for first in range(0, max(score.shape[1], 1), DERIVATIVE_COUNT):
        for i in range(len(counts)):
            if i == 0 or (len(rates) > 1 and owners[i] != owners[i - 1]):
                seed_duals(rates[owners[i] if len(rates) > 1 else 0], first, duals)
                law = routine_result(Zinb, read_program(packed).on_duals, duals, 0, as_dual(0.0))
                has_law = is_law(law)
            value = log_probability(counts[i], law) if has_law and is_count(counts[i]) else as_dual(-math.inf)
            logp[i] = put_score(value, first, score, i)
            failures += not has_law
    return failures


@kernel
def zinb_score_few(address: int, points: bytes, are_integers: bool, packed_rates: bytes, out: Any) -> bool:
    """For one set of rates: `out` gets a run of the counts' scores for each rate. False if there is no law.

    The points are floats, or int64. A small count that comes again is looked up.
    """
    counts, rates = floats_of(points), floats_of(packed_rates)
    duals, seen = np.empty(len(rates) * DUAL_SIZE), np.empty(_REMEMBERED, np.int64)
    for first in range(0, max(len(rates) - 1, 1), DERIVATIVE_COUNT):
        seed_duals(rates, first, duals)
        law = routine_result(Zinb, address, duals, 0, as_dual(0.0))
        if not is_law(law):
            return False
        size, stop = len(counts), min(first + DERIVATIVE_COUNT, len(rates) - 1)
        for i in range(_REMEMBERED):
            seen[i] = -1
        for i in range(size):
            count = float(load(counts, i, 0)) if are_integers else counts[i]
            is_small = is_count(count) and count < _REMEMBERED
            earlier = seen[int(count)] if is_small else -1
            if earlier >= 0:
                for j in range(first, stop):
                    store(out, j * size + i, load(out, j * size + earlier, 0.0))
                continue
            value = log_probability(count, law) if is_count(count) else as_dual(-math.inf)
            for j in range(first, stop):
                out[j * size + i] = derivative_of(value, j - first) if value > -math.inf else math.nan
            if is_small:
                seen[int(count)] = i
    return True
