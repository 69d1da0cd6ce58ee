"""The zero-inflated negative binomial and Poisson laws, one element at a time.

Counts above 0 have `keep` = 1 - w times their negative binomial probability. With Q that law's P(0),

    P(0) = base + weight e^exponent + keep (Q - e^exponent).

So a w that is too small for a float still counts, and a negative one cancels nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..codes import CDF, ON_DUALS, ON_FLOATS, PMF, PPF, QUANTILE_SLACK, SF, is_count, off_support
from ..scores import put_score, seed_duals
from ..simd.arithmetic import DERIVATIVE_COUNT, DUAL_SIZE
from ..simd.calls import check_interrupt, routine_result
from ..simd.compiling import inlined, inner, kernel
from ..simd.elementary import exp, expm1, log, log1p, maximum, minimum
from ..simd.primitives import as_dual, cast_like
from .negative_binomial import log_mass, log_p0, positive_tails

LAW_SIZE = 7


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
def is_finite_law(law: Any) -> Any:
    mean, h, _, keep, base, weight, _ = law
    return (mean >= 0.0) & (h >= 0.0) & (keep >= 0.0) & ((mean + h + keep + base + weight) * 0.0 == 0.0)


@inner
def log_inflated_p0(law: Any) -> Any:
    """log P(0); NaN if w is below its bound."""
    mean, h, _, keep, base, weight, exponent = law
    empty = log_p0(mean, h)
    positive = -keep * expm1(empty)
    if positive < 0.5:
        return log1p(-positive)
    shift = maximum(empty, exponent)
    if base > 0.0:
        shift = maximum(shift, log(base))
    half, extra = exp(minimum(-0.5 * shift, cast_like(mean, 700.0))), exp(exponent - shift)
    scaled = base * half * half + (weight * extra + keep * (exp(empty - shift) - extra))
    if scaled > 0.0:
        return shift + log(scaled)
    return cast_like(mean, -math.inf if scaled >= -1e-15 * keep * (1.0 - empty) else math.nan)


@inlined
def is_law(law: Any) -> bool:
    return is_finite_law(law) and (law.base >= 0.0 and law.exponent == -math.inf or log_inflated_p0(law) <= 0.0)


@inner
def log_probability(count: float, law: Any) -> Any:
    mean, h, residual, keep = law[:4]
    return log_inflated_p0(law) if count == 0.0 else log(keep) + log_mass(count, mean, h, residual)


@inner
def _tail(upper: bool, count: float, law: Any) -> float:
    mean, h, residual, keep = law[:4]
    below, above = positive_tails(count, mean, h, residual, upper)
    if upper:
        return min(keep * above, 1.0)
    return 1.0 - keep * above if keep * above < 0.5 else math.exp(log_inflated_p0(law)) + keep * below


@inner
def _quantile(chance: float, law: Any) -> float:
    mean, h, _, keep = law[:4]
    if not 0.0 < chance < 1.0:
        return -1.0 if chance == 0.0 else math.nan if chance != 1.0 else math.inf if mean * keep > 0.0 else 0.0
    chance -= QUANTILE_SLACK * min(chance, 1.0 - chance)
    low, high, step = -1.0, np.floor(mean), np.ceil(math.sqrt(mean) * math.sqrt(1.0 + h)) + 1.0
    while _tail(False, high, law) < chance:
        low, high, step = high, high + step, 2.0 * step
    while True:
        middle = max(np.floor(0.5 * (low + high)), high - step)
        if not low < middle < high:
            return high
        if _tail(False, middle, law) < chance:
            low = middle
        else:
            high, step = middle, 2.0 * step


@inner
def _value(kind: int, x: float, law: Any) -> float:
    if kind == PPF:
        return _quantile(x, law)
    if kind in (CDF, SF):
        return _tail(kind == SF, np.floor(x), law) if 0.0 <= x < math.inf else off_support(kind, x)
    if not is_count(x):
        return off_support(kind, x)
    value = log_probability(x, law)
    return math.exp(value) if kind == PMF else value


@kernel
def zinb_one(address: int, kind: int, x: float, packed: bytes) -> float:
    """The function at one point, or NaN. Bytes are the quickest way in for any number of rates."""
    law = routine_result(Zinb, address, np.frombuffer(packed, np.float64), 0, 0.0)
    return _value(kind, x, law) if is_law(law) else math.nan


@kernel
def zinb_fill(program: Any, kind: int, points: Any, rates: Any, out: Any) -> int:
    """The function at each point and its row of rates, or the only row. Returns how many had no law."""
    lawless, step = 0, rates.shape[1] * (len(rates) > 1)
    for i in range(len(out)):
        check_interrupt(kind >= CDF and i % 1024 == 1023)
        law = routine_result(Zinb, program[ON_FLOATS], rates, i * step, 0.0)
        if is_law(law):
            out[i] = _value(kind, points[i], law)
        else:
            out[i], lawless = math.nan, lawless + 1
    return lawless


@inlined
def _inflation(law: Any) -> float:
    _, _, _, keep, base, weight, exponent = law
    return base if weight == keep else base + (weight - keep) * math.exp(exponent)


@kernel
def zinb_laws(program: Any, rates: Any, out: Any) -> int:
    """Fill the rows of `out`: mean, h, 1 - w and w. With no law the mean is NaN, and so is w unless it is the cause."""
    lawless = 0
    for i in range(len(rates)):
        law = routine_result(Zinb, program[ON_FLOATS], rates, i * rates.shape[1], 0.0)
        out[0, i], out[1, i], out[2, i], out[3, i] = law.mean, law.h, law.keep, _inflation(law)
        if not is_law(law):
            out[0, i], out[3, i], lawless = math.nan, out[3, i] if is_finite_law(law) else math.nan, lawless + 1
    return lawless


@kernel
def zinb_moments(program: Any, weights: Any, rates: Any, out: Any) -> int:
    """The sum of weights[k] times the factorial moment of order k; with no weights, the variance."""
    lawless = 0
    for i in range(len(rates)):
        law = routine_result(Zinb, program[ON_FLOATS], rates, i * rates.shape[1], 0.0)
        mean, h, _, keep = law[:4]
        if not is_law(law):
            total, lawless = math.nan, lawless + 1
        elif len(weights) == 0:
            total = keep * mean * (1.0 + h + _inflation(law) * mean)
        else:
            total, moment = weights[0], keep
            for k in range(1, len(weights)):
                moment *= mean + (k - 1) * h
                total += weights[k] * moment
        out[i] = total
    return lawless


@kernel
def zinb_scores(program: Any, counts: Any, owners: Any, rates: Any, logp: Any, score: Any) -> int:
    """For each count and its row of rates, or the only row. Returns how many had no law."""
    duals, lawless = np.empty(rates.shape[1] * DUAL_SIZE), 0
    zero = as_dual(0.0)
    law, lawful = Zinb(zero, zero, zero, zero, zero, zero, zero), False
    for first in range(0, max(score.shape[1], 1), DERIVATIVE_COUNT):
        for i in range(len(counts)):
            if i == 0 or (len(rates) > 1 and owners[i] != owners[i - 1]):
                seed_duals(rates[owners[i] if len(rates) > 1 else 0], first, duals)
                law = routine_result(Zinb, program[ON_DUALS], duals, 0, as_dual(0.0))
                lawful = is_law(law)
            value = log_probability(counts[i], law) if lawful and is_count(counts[i]) else as_dual(-math.inf)
            logp[i] = put_score(value, first, score, i)
            lawless += not lawful
    return lawless
