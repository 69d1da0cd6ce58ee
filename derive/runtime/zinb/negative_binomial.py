"""The negative binomial law by its mean and burst size h. Its shape is lam = mean/h, and h = 0 is the Poisson law.

Large counts use the saddle-point form (C. Loader, "Fast and accurate computation of binomial probabilities", 2000),
and tails the incomplete beta function's continued fraction (DiDonato and Morris, ACM TOMS 18, 1992).
Where that is slow, at a tiny shape or in a law that is all but normal, a series takes its place.
"""

import math
from typing import Any, TypeVar

from ..simd.arithmetic import DUAL_SIZE
from ..simd.calls import check_interrupt
from ..simd.compiling import inlined, inner
from ..simd.elementary import exp, log, log1p, stirling_remainder, stirling_series
from ..simd.primitives import any_lane, cast_like, floats_in, floor, polynomial, where
from ..simd.separate import separate

Number = TypeVar("Number")  # a float or a dual

FEW = 16  # up to this count, the ratios of successive probabilities are multiplied out
_SUMMED = 64  # up to this count, the lower tail is added up
_MOST_TERMS = 10**8
_LOG1P_SERIES = tuple((-1) ** k / (k + 1) for k in range(13))
# atanh(v) = v + v^3 p(v^2), as a Chebyshev fit for |v| to 1/3
_ATANH_SERIES = (
    *(0.3333333333333333, 0.19999999999999762, 0.1428571428580005, 0.11111111099118386),
    *(0.09090909948981357, 0.07692271982430275, 0.06667589315724629, 0.05867139530651599),
    *(0.05422589197440007, 0.03746071897775383, 0.07815288900461426),
)
# log Gamma(1 + x) / x: Euler's constant, then zeta(k) / k, with alternating signs.
_LOG_GAMMA_SERIES = (
    -0.5772156649015329,
    0.8224670334241132,
    -0.4006856343865314,
    0.2705808084277845,
    -0.20738555102867,
)


@inlined
def log_p0(mean: Any, h: Any) -> Any:
    """log P(0)."""
    if floats_in(h) == DUAL_SIZE and any_lane(h < 0.03):  # the quotient's derivative would cancel
        return -mean * polynomial(h, _LOG1P_SERIES)
    return -where(h > 1e-100, mean / h * log1p(h), mean)


@inlined
def ratio_to_p0(count: Any, mean: Any, h: Any) -> Any:
    """P(count) / P(0), for at most FEW."""
    q = 1.0 / (1.0 + h)
    first, step = mean * q, h * q
    # Two ratios at a time, as a quadratic that differences carry along; an odd count has one more.
    pair, rise, bend = first * (first + step), step * (4.0 * first + 6.0 * step), 8.0 * step * step
    running = product = cast_like(mean, 1.0)
    scale = 1.0
    for j in range(0, FEW, 2):
        running, scale = running * pair, scale * ((j + 1) * (j + 2))
        product = where(count > j + 1, running * (1.0 / scale), product)
        pair, rise = pair + rise, rise + bend
    return product * where(count > 2.0 * floor(0.5 * count), (first + (count - 1.0) * step) / count, 1.0)


@inlined
def _relative_deviance(x: Any, expected: Any, excess: Any) -> Any:
    """(x log(x / expected) - excess) / excess, where excess = x - expected is known more exactly than they are."""
    v = excess / (x + expected)
    series = v * (1.0 + (1.0 + v) * v * polynomial(v * v, _ATANH_SERIES))
    if any_lane(v * v > 1 / 9):
        return where(v * v > 1 / 9, x * log(x / expected) / excess - 1.0, series)
    return series


@inlined
def _remainder(inverse: Any) -> Any:
    series = stirling_series(inverse)
    if any_lane(inverse > 0.125):
        return where(inverse > 0.125, stirling_remainder(1.0 / inverse), series)
    return series


@inner
def log_saddle(count: Any, mean: Any, h: Any, residual: Any) -> Any:
    """log P(count) for count >= 1. `residual` is what rounding took from the mean."""
    q = 1.0 / (1.0 + h)
    excess, scaled = ((count - mean) - residual) * q, count * h + mean
    shapes = _relative_deviance(count, scaled * q, excess) - _relative_deviance(mean, scaled * q, -excess * h)
    remainders = _remainder(h / scaled) - _remainder(h / mean) - _remainder(1.0 / count)
    return remainders - excess * shapes - 0.5 * log((2 * math.pi) * count * (scaled / mean))


@separate
def _log_large(count: float, mean: Number, h: Number, residual: Number) -> Number:
    return cast_like(mean, -math.inf) if mean == 0.0 else log_saddle(cast_like(mean, count), mean, h, residual)


@inner
def log_mass(count: float, mean: Any, h: Any, residual: Any) -> Any:
    """log P(count) for a whole count >= 0, as a float or a dual."""
    if count <= FEW:
        ratio = ratio_to_p0(count, mean, h)
        if 1e-290 < ratio < 1e290:
            return log(ratio) + log_p0(mean, h)
    return _log_large(count, mean, h, residual)


@inner
def _tail_ratio(count: float, mean: float, h: float, residual: float, upper: bool) -> float:
    """P(X >= count) or P(X < count), over P(count). Written in mean and h, no term overflows as h goes to 0."""
    q = 1.0 / (1.0 + h)
    p, gap = h * q, ((count - mean) - residual) * q
    value = count * (gap + 1.0) / (count + 1.0) if upper else mean * (1.0 - gap) / (mean + h)
    forward, backward = value, 0.0
    for m in range(1, _MOST_TERMS):
        check_interrupt(m % 2**13 == 0)
        if upper:
            width = count + 2 * m - 1
            shared = m * (mean - m * h) * q / width
            numerator = (count + m - 1) * ((count + m - 1) * h + mean) * q * shared / width
            denominator = m + shared + (count + m) * (gap + 1.0 + m * (1.0 + q)) / (width + 2)
        else:
            width = mean + (2 * m - 1) * h
            shared = m * (count - m) * q / width
            numerator = (mean + (m - 1) * h) * (mean + (count + m - 1) * h) * q * shared / width
            denominator = m + shared * h + (mean + m * h) * (1.0 - gap + m * (1.0 + p)) / (width + 2 * h)
        backward = 1.0 / (denominator + numerator * backward)
        forward = denominator + numerator / forward
        value *= forward * backward
        if not abs(forward * backward - 1.0) > 3e-16:
            return count / value
    return math.nan


@inner
def _tail_of_tiny_shape(count: float, lam: float, h: float) -> float:
    """P(X >= count) by the incomplete beta function's power series, for count > 64, with lam and count/h below 1e-3."""
    q, term, series = 1.0 / (1.0 + h), 1.0, 0.0
    for j in range(1, 7):
        term *= (j - count) * q / j
        series += term / (lam + j)
    # log Gamma(count + lam) - log Gamma(count) - lam log(count), by Stirling's series.
    rising = (count + lam - 0.5) * math.log1p(lam / count) - lam
    rising -= lam / (count * (count + lam)) * (1 / 12 - (1 / 120 - 1 / (252 * count * count)) / (count * (count + lam)))
    scale = lam * (math.log(count * q) - polynomial(lam, _LOG_GAMMA_SERIES)) + rising
    return -math.expm1(scale + math.log1p(lam * series))


@inner
def positive_tails(count: float, mean: float, h: float, residual: float, upper: bool) -> tuple[float, float]:
    """P(0 < X <= count) and P(X > count). The second keeps its digits when small only if `upper` asks for it."""
    log_zero = log_p0(mean, h)
    positive = -math.expm1(log_zero)
    if count == 0.0 or mean == 0.0:
        return 0.0, positive
    if count <= _SUMMED and log_zero > -200.0:
        q = 1.0 / (1.0 + h)
        term, below = exp(log_zero), 0.0
        for j in range(int(count)):
            term *= (mean + j * h) * q / (j + 1)
            below += term
        if positive - below > positive * (0.01 if upper else 1e-6):
            return below, positive - below
    beyond = count + 1.0 >= mean
    if beyond and _SUMMED < count < 1e-3 * h - 1.0:
        tail = _tail_of_tiny_shape(count + 1.0, mean / h, h)
        return positive - tail, tail
    if mean > 1e14 * (1.0 + h):  # Edgeworth's series, whose next term is below 1e-15 here
        deviation = math.sqrt(mean) * math.sqrt(1.0 + h)
        z = ((count - mean) - residual + 0.5) / deviation
        if abs(z) < 2.0:
            skewed = (1.0 + 2.0 * h) / deviation * (z * z - 1.0) * math.exp(-0.5 * z * z) / math.sqrt(72 * math.pi)
            tail = 0.5 * math.erfc(z / math.sqrt(2.0)) + skewed
            return 1.0 - tail, tail
    tail = exp(log_mass(count + 1.0, mean, h, residual))
    if tail > 0.0:
        tail *= _tail_ratio(count + 1.0, mean, h, residual, beyond)
    if beyond:
        return positive - tail, tail
    below = max(tail - exp(log_zero), 0.0)
    return below, positive - below
