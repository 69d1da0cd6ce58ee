"""Interval arithmetic on wide floats: the bounds of a rate over a range of counts.

An interval is a pair (low, high), never NaN. The bounds of a condition are (whether it must hold, whether it may).
Rounding is not directed, for the kernel computes the rates with the same rounding.
"""

import math

from ..simd.compiling import inner
from ..simd.elementary import log_gamma
from ..simd.primitives import floor
from .floats import (
    narrow,
    wide_exp,
    wide_less,
    wide_log,
    wide_maximum,
    wide_minimum,
    wide_negative,
    wide_power,
    wide_product,
    wide_sum,
    widen,
)

End = tuple[float, float]
Interval = tuple[End, End]
Truth = tuple[bool, bool]
_ZERO, _REAL_LINE = (0.0, 0.0), ((-math.inf, 0.0), (math.inf, 0.0))
_LEAST_GAMMA_AT, _LEAST_LOG_GAMMA = 1.4616321449683623, -0.12148629053584961
TINY = 1e-300  # stands for every smaller bound but 0


@inner
def _interval(low: End, high: End) -> Interval:
    return _REAL_LINE[0] if math.isnan(low[0]) else low, _REAL_LINE[1] if math.isnan(high[0]) else high


@inner
def _between(x: End, y: End) -> Interval:
    if math.isnan(x[0]) or math.isnan(y[0]):
        return _REAL_LINE
    return (y, x) if wide_less(y, x) else (x, y)


@inner
def interval_of(low: float, high: float) -> Interval:
    return _interval(widen(low), widen(high))


@inner
def interval_at(x: End) -> Interval:
    return _interval(x, x)


@inner
def interval_ends(x: Interval) -> tuple[float, float]:
    """As floats. A positive bound stays positive."""
    low, high = narrow(x[0]), narrow(x[1])
    return max(low, TINY) if x[0][0] > 0.0 else low, max(high, TINY) if x[1][0] > 0.0 else high


@inner
def interval_sum(x: Interval, y: Interval) -> Interval:
    return _interval(wide_sum(x[0], y[0]), wide_sum(x[1], y[1]))


@inner
def _corner(x: End, y: End) -> End:
    return _ZERO if x[0] == 0.0 or y[0] == 0.0 else wide_product(x, y)


@inner
def interval_hull(x: Interval, y: Interval) -> Interval:
    return wide_minimum(x[0], y[0]), wide_maximum(x[1], y[1])


@inner
def interval_product(x: Interval, y: Interval) -> Interval:
    if x[0][0] >= 0.0 and y[0][0] >= 0.0:
        return _corner(x[0], y[0]), _corner(x[1], y[1])
    return interval_hull(
        _between(_corner(x[0], y[0]), _corner(x[0], y[1])), _between(_corner(x[1], y[0]), _corner(x[1], y[1]))
    )


@inner
def interval_quotient(x: Interval, y: Interval) -> Interval:
    """End by end, so that m/K is exactly 1 at m = K."""
    if y[0][0] < 0.0 <= y[1][0]:
        return _REAL_LINE
    by_low = _between((x[0][0] / y[0][0], x[0][1] - y[0][1]), (x[1][0] / y[0][0], x[1][1] - y[0][1]))
    return interval_hull(
        by_low, _between((x[0][0] / y[1][0], x[0][1] - y[1][1]), (x[1][0] / y[1][0], x[1][1] - y[1][1]))
    )


@inner
def interval_power(x: Interval, y: Interval) -> Interval:
    """A power is monotone in its exponent, and on either side of 0 in its base."""
    low, high = narrow(y[0]), narrow(y[1])
    ends = _between(wide_power(x[0], low), wide_power(x[1], low))
    if high > low:
        return (
            _REAL_LINE
            if x[0][0] < 0.0
            else interval_hull(ends, _between(wide_power(x[0], high), wide_power(x[1], high)))
        )
    if x[0][0] < 0.0 <= x[1][0]:
        return (
            interval_hull(ends, interval_at(wide_power(_ZERO, low))) if low >= 0.0 or low % 2.0 == 0.0 else _REAL_LINE
        )
    return ends


@inner
def interval_exp(x: Interval) -> Interval:
    return wide_exp(narrow(x[0])), wide_exp(narrow(x[1]))


@inner
def interval_exp_complement(x: Interval) -> Interval:
    """1 - exp(x)."""
    return interval_of(-math.expm1(narrow(x[1])), -math.expm1(narrow(x[0])))


@inner
def interval_log(x: Interval) -> Interval:
    return interval_of(wide_log(x[0]), wide_log(x[1]))


@inner
def interval_log_gamma(x: Interval) -> Interval:
    low, high = narrow(x[0]), narrow(x[1])
    ends = _between(widen(log_gamma(low)), widen(log_gamma(high))) if low > 0.0 else _REAL_LINE
    return interval_hull(ends, interval_at(widen(_LEAST_LOG_GAMMA))) if low < _LEAST_GAMMA_AT < high else ends


@inner
def interval_cos(x: Interval) -> Interval:
    low, high = narrow(x[0]), narrow(x[1])
    if not high - low < 2 * math.pi:
        return interval_of(-1.0, 1.0)
    ends = math.cos(low), math.cos(high)
    has_peak = floor(high / (2 * math.pi)) >= low / (2 * math.pi)
    has_trough = floor(high / (2 * math.pi) + 0.5) >= low / (2 * math.pi) + 0.5
    return interval_of(-1.0 if has_trough else min(ends), 1.0 if has_peak else max(ends))


@inner
def interval_sin(x: Interval) -> Interval:
    return interval_cos(interval_sum(x, interval_of(-math.pi / 2, -math.pi / 2)))


@inner
def interval_sinh(x: Interval) -> Interval:
    return interval_of(math.sinh(narrow(x[0])), math.sinh(narrow(x[1])))


@inner
def interval_cosh(x: Interval) -> Interval:
    low, high = interval_absolute(x)
    return interval_of(math.cosh(narrow(low)), math.cosh(narrow(high)))


@inner
def interval_tanh(x: Interval) -> Interval:
    return interval_of(math.tanh(narrow(x[0])), math.tanh(narrow(x[1])))


@inner
def interval_erf(x: Interval) -> Interval:
    return interval_of(math.erf(narrow(x[0])), math.erf(narrow(x[1])))


@inner
def interval_floor(x: Interval) -> Interval:
    return interval_of(floor(narrow(x[0])), floor(narrow(x[1])))


@inner
def interval_minimum(x: Interval, y: Interval) -> Interval:
    return wide_minimum(x[0], y[0]), wide_minimum(x[1], y[1])


@inner
def interval_maximum(x: Interval, y: Interval) -> Interval:
    return wide_maximum(x[0], y[0]), wide_maximum(x[1], y[1])


@inner
def interval_absolute(x: Interval) -> Interval:
    low, high = interval_maximum(x, (wide_negative(x[1]), wide_negative(x[0])))
    return wide_maximum(low, _ZERO), high


@inner
def interval_less(x: Interval, y: Interval) -> Truth:
    return wide_less(x[1], y[0]), wide_less(x[0], y[1])


@inner
def truth_not(x: Truth) -> Truth:
    return not x[1], not x[0]


@inner
def truth_and(x: Truth, y: Truth) -> Truth:
    return x[0] and y[0], x[1] and y[1]


@inner
def truth_or(x: Truth, y: Truth) -> Truth:
    return x[0] or y[0], x[1] or y[1]


@inner
def interval_where(condition: Truth, x: Interval, y: Interval) -> Interval:
    return x if condition[0] else interval_hull(x, y) if condition[1] else y
