"""Elementary functions of floats, lanes and duals.

Floats use the C library. Lanes use series without a branch, and give NaN where those do not reach, so that the caller
repeats that element as a float.
"""

import math
from collections.abc import Callable
from typing import Any

from numba.extending import overload

from .arithmetic import DUAL, LANES
from .compiling import inlined, inner
from .pipeline import InnerCompiler
from .primitives import (
    chained,
    exponent_of,
    flat_power,
    flat_sqrt,
    floor,
    leading_power,
    polynomial,
    primal,
    two_to,
    where,
)

LOG_TWO_HEAD = 0.693145751953125  # 15 bits, so that its multiples are exact
LOG_TWO_REST = 1.4286068203094173e-06
# Chebyshev fits, by mpmath's `chebyfit`, whose errors are below a third of the rounding error of the function.
# 2 atanh(s) = 2 s + s^3 p(s^2), for |s| to (sqrt 2 - 1)/(sqrt 2 + 1)
_LOG_SERIES = (
    *(0.666666666666667, 0.39999999999899444, 0.2857142862600327, 0.22222211130259878),
    *(0.18182889455674947, 0.15331710618210773, 0.14616585424888623),
)
# exp(x) = 1 + x + x^2 p(x), for |x| to log(2)/2
_EXP_SERIES = (
    *(0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062),
    *(0.0013888888917213717, 0.00019841269863053618, 2.4801521295954376e-05, 2.7557268459997064e-06),
    *(2.7620088445409746e-07, 2.510038549551032e-08),
)
# B(2k) / (2k (2k - 1))
_STIRLING_SERIES = (
    *(1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188),
    *(-691 / 360360, 1 / 156, -3617 / 122400, 43867 / 244188),
)


def _extended(of_float: Callable[..., Any], of_lanes: Callable[..., Any], derivative: Callable[..., Any]) -> Any:
    """One function for every type of number. `derivative` takes the argument and the value."""
    compiled_derivative = inlined(derivative)

    def function(x: Any) -> Any:
        return of_float(x)

    def of_dual(x: Any) -> Any:
        value = of_float(primal(x))
        return chained(x, value, compiled_derivative(primal(x), value))

    def choose(x: Any) -> Any:
        return of_lanes if x == LANES else of_dual if x == DUAL else function

    options = {"forceinline": True, "error_model": "numpy", "pipeline_class": InnerCompiler}
    overload(function, strict=False, jit_options=options)(choose)
    return function


@inlined
def _log_from(x: Any, power: Any, s: Any) -> Any:
    """log x, from the power of two that is nearest to it and s = (x - power)/(x + power)."""
    shift = exponent_of(power)
    rest = s * (s * s) * polynomial(s * s, _LOG_SERIES) + shift * LOG_TWO_REST
    return shift * where(x > 1e-307, LOG_TWO_HEAD, math.nan) + (2.0 * s + rest)


def _log_lanes(x: Any) -> Any:
    power = 0.5 * leading_power(x * (2.0 * math.sqrt(2.0)))  # so that it is infinite before the sum overflows
    return _log_from(x, power, (x - power) / (x + power))


def _log1p_lanes(x: Any) -> Any:
    power = 0.5 * leading_power((1.0 + x) * (2.0 * math.sqrt(2.0)))
    return _log_from(1.0 + x, power, (x + (1.0 - power)) / (x + (1.0 + power)))


@inlined
def _exp_parts(x: Any) -> Any:
    """(s, t) with exp(x) = s (1 + t). What would be subnormal is 0."""
    bounded = where(x < -750.0, -750.0, x)
    shift = floor(bounded * (1 / math.log(2.0)) + 0.5)
    rest = (bounded - shift * LOG_TWO_HEAD) - shift * LOG_TWO_REST
    return two_to(shift), rest + rest * rest * polynomial(rest, _EXP_SERIES)


def _exp_lanes(x: Any) -> Any:
    scale, excess = _exp_parts(x)
    return scale + scale * excess


def _expm1_lanes(x: Any) -> Any:
    scale, excess = _exp_parts(x)
    return (scale - 1.0) + scale * excess


log = _extended(math.log, _log_lanes, lambda x, _value: 1.0 / x)
log1p = _extended(math.log1p, _log1p_lanes, lambda x, _value: 1.0 / (1.0 + x))
exp = _extended(math.exp, _exp_lanes, lambda _x, value: value)
expm1 = _extended(math.expm1, _expm1_lanes, lambda x, _value: math.exp(x))


def _not_in_lanes(x: Any) -> Any:
    return x * math.nan


sin = _extended(math.sin, _not_in_lanes, lambda x, _value: math.cos(x))
cos = _extended(math.cos, _not_in_lanes, lambda x, _value: -math.sin(x))
sinh = _extended(math.sinh, _not_in_lanes, lambda x, _value: math.cosh(x))
cosh = _extended(math.cosh, _not_in_lanes, lambda x, _value: math.sinh(x))
tanh = _extended(math.tanh, _not_in_lanes, lambda x, _value: 1.0 / math.cosh(x) ** 2)
erf = _extended(math.erf, _not_in_lanes, lambda x, _value: 2.0 / math.sqrt(math.pi) * math.exp(-x * x))


@inlined
def sqrt(x: Any) -> Any:
    root = primal(flat_sqrt(x))
    return chained(x, root, 0.5 / root)


@inlined
def power(base: Any, exponent: Any) -> Any:
    x, y = primal(base), primal(exponent)
    value = flat_power(x, y)
    by_base = chained(base, value, y * flat_power(x, y - 1.0))
    return by_base + chained(exponent, 0.0, where(value == 0.0, 0.0, value * log(x)))


@inlined
def maximum(a: Any, b: Any) -> Any:
    return where(a < b, b, a)


@inlined
def minimum(a: Any, b: Any) -> Any:
    return where(b < a, b, a)


@inlined
def absolute(x: Any) -> Any:
    return maximum(x, -x)


@inlined
def stirling_series(inverse: Any) -> Any:
    """log x! - log(sqrt(2 pi x) (x/e)^x) from 1/x, for x >= 8."""
    return inverse * polynomial(inverse * inverse, _STIRLING_SERIES)


@inner
def stirling_remainder(x: Any) -> Any:
    """The same from x, for any x > 0: the series is taken eight steps further up."""
    far = x + 8.0
    inverse = 1.0 / far
    product = (x + 1.0) * inverse
    for step in range(2, 8):
        product = product * ((x + step) * inverse)
    return stirling_series(inverse) + (((x + 0.5) * log1p(8.0 / x) - 8.0) - log(product))


@inner
def log_gamma(x: Any) -> Any:
    """For x > 0."""
    return stirling_remainder(x) + (x - 0.5) * log(x) - x + 0.5 * math.log(2 * math.pi)
