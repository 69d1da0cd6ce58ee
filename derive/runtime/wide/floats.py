"""Wide numbers, for formulas whose intermediates overflow or underflow, as those of a steep Hill function do.

A wide number is a pair (mantissa, exponent), which stands for mantissa x 2^exponent. The mantissa is a float, lanes or
a dual. The exponent is an integer, held as a float, and has no derivatives.
"""

import math
from typing import Any

from ..simd.compiling import inlined, inner
from ..simd.elementary import LOG_TWO_HEAD, LOG_TWO_REST, absolute, exp, log, maximum, minimum, power
from ..simd.primitives import any_lane, exponent_of, flat_power, floor, primal, two_to, where

Wide = tuple[Any, Any]
_LARGEST_LOGARITHM = 1e15  # up to here a float holds an exponent exactly


@inlined
def _clipped(x: Any, bound: float) -> Any:
    return minimum(maximum(x, -bound), bound)


@inlined
def widen(x: Any) -> Wide:
    size = absolute(primal(x))
    shift = where((size > 0.0) & (size < math.inf), _clipped(exponent_of(size), 1000.0), 0.0)
    return x * two_to(-shift), shift


@inlined
def narrow(x: Wide) -> Any:
    exponent = _clipped(x[1], 2000.0)
    half = floor(0.5 * exponent)
    return x[0] * two_to(half) * two_to(exponent - half)


@inlined
def wide_negative(x: Wide) -> Wide:
    return -x[0], x[1]


@inlined
def wide_sum(x: Wide, y: Wide) -> Wide:
    top = maximum(where(x[0] == 0.0, y[1], x[1]), where(y[0] == 0.0, x[1], y[1]))
    return x[0] * two_to(_clipped(x[1] - top, 1000.0)) + y[0] * two_to(_clipped(y[1] - top, 1000.0)), top


@inlined
def wide_product(x: Wide, y: Wide) -> Wide:
    return x[0] * y[0], x[1] + y[1]


@inlined
def wide_quotient(x: Wide, y: Wide) -> Wide:
    mantissa = x[0] / y[0]
    return where(absolute(y[0]) == math.inf, primal(mantissa), mantissa), x[1] - y[1]


@inlined
def wide_where(condition: Any, x: Wide, y: Wide) -> Wide:
    return where(condition, x[0], y[0]), where(condition, x[1], y[1])


@inlined
def wide_less(x: Wide, y: Wide) -> Any:
    return wide_sum(x, wide_negative(y))[0] < 0.0


@inlined
def wide_minimum(x: Wide, y: Wide) -> Wide:
    return wide_where(wide_less(y, x), y, x)


@inlined
def wide_maximum(x: Wide, y: Wide) -> Wide:
    return wide_where(wide_less(x, y), y, x)


@inlined
def wide_exp(x: Any) -> Wide:
    """Of an ordinary number."""
    bounded = _clipped(x, _LARGEST_LOGARITHM)
    shift = floor(primal(bounded) * (1 / math.log(2.0)) + 0.5)
    return where(x == -math.inf, 0.0, exp((bounded - shift * LOG_TWO_HEAD) - shift * LOG_TWO_REST)), shift


@inner
def wide_log(x: Wide) -> Any:
    """An ordinary number."""
    kept = _clipped(x[1], 64.0)  # so that nothing cancels near 1
    value = log(x[0] * two_to(kept)) + (x[1] - kept) * math.log(2.0)
    return where(x[0] == 0.0, -math.inf, where(x[0] == math.inf, math.inf, value))


@inlined
def _is_ordinary(x: Any) -> Any:
    size = absolute(primal(x))
    return (size > 1e-290) & (size < 1e290)


@inner
def _power_by_logarithm(x: Wide, y: Any) -> Wide:
    mantissa, exponent = wide_exp(y * wide_log((absolute(x[0]), x[1])))
    return mantissa * flat_power(where(x[0] < 0.0, -1.0, 1.0), primal(y)), exponent


@inlined
def wide_power(x: Wide, y: Any) -> Wide:
    """To an ordinary exponent. Where floats suffice it is their power, so that 2^3 is exactly 8."""
    base = narrow(x)
    value = power(base, y)
    exact = (_is_ordinary(base) & _is_ordinary(value)) | (x[0] == 0.0) | (absolute(x[0]) == math.inf)
    result = widen(value)
    if any_lane(where(exact, 0.0, 1.0) > 0.0):
        result = wide_where(exact, result, _power_by_logarithm(x, y))
    return result
