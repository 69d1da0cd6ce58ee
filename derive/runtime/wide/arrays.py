"""A second try for a NumPy formula whose intermediates leave the range of floats, as k^8 does at k = 1e-50."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_ZERO_EXPONENT = -1e18


class WideArray(np.lib.mixins.NDArrayOperatorsMixin):
    """mantissa x 2^exponent, under NumPy's operators. A function that it does not know gets the nearest floats."""

    def __init__(self, mantissa: ArrayLike, exponent: ArrayLike = 0.0) -> None:
        self.mantissa, shift = np.frexp(np.asarray(mantissa, float))
        self.exponent = np.where(self.mantissa == 0.0, _ZERO_EXPONENT, shift + np.asarray(exponent, float))

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[np.float64]:
        return np.asarray(self._in_units(0.0))

    def _in_units(self, exponent: ArrayLike) -> NDArray[np.float64]:
        return np.ldexp(self.mantissa, np.nan_to_num(np.clip(self.exponent - exponent, -2000, 2000)).astype(np.intc))

    def __array_ufunc__(self, function: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        if any(map(_is_wrapper, arguments)):
            return NotImplemented
        x, y = _widened(arguments[0]), _widened(arguments[-1])
        if function in (np.minimum, np.maximum):
            return np.where(x < y, x, y) if function is np.minimum else np.where(x < y, y, x)
        if function in (np.add, np.subtract, np.negative, np.absolute, *_COMPARISONS):
            top = np.maximum(x.exponent, y.exponent)
            result = function(*(x._in_units(top), y._in_units(top))[: len(arguments)])
            return result if function in _COMPARISONS else WideArray(result, top)
        if function is np.multiply:
            return WideArray(x.mantissa * y.mantissa, x.exponent + y.exponent)
        if function is np.divide:
            return WideArray(x.mantissa / y.mantissa, x.exponent - y.exponent)
        if function is np.exp:
            return _exponential(np.asarray(x))
        if function is np.log:
            kept = np.clip(x.exponent, -64, 64)  # so that nothing cancels near 1
            return WideArray(np.log(x._in_units(x.exponent - kept)) + (x.exponent - kept) * math.log(2))
        if function in (np.power, np.sqrt):
            return _power(x, np.asarray(y if function is np.power else 0.5))
        return WideArray(function(*map(np.asarray, arguments)))

    def __array_function__(self, function: Callable[..., Any], kinds: object, arguments: Any, options: Any) -> Any:
        if any(map(_is_wrapper, arguments)):
            return NotImplemented
        if function is np.where:
            condition, x, y = arguments[0], _widened(arguments[1]), _widened(arguments[2])
            return WideArray(np.where(condition, x.mantissa, y.mantissa), np.where(condition, x.exponent, y.exponent))
        return function(*(np.asarray(x) if isinstance(x, WideArray) else x for x in arguments), **options)


def _is_wrapper(x: object) -> bool:
    """Another kind of number, such as one with a derivative, holds wide ones and has the first word."""
    return isinstance(x, np.lib.mixins.NDArrayOperatorsMixin) and not isinstance(x, WideArray)


def _widened(x: WideArray | ArrayLike) -> WideArray:
    return x if isinstance(x, WideArray) else WideArray(x)


def _exponential(x: NDArray[np.float64]) -> WideArray:
    shift = np.where((np.abs(x) > 700.0) & np.isfinite(x), np.round(x / math.log(2)), 0.0)
    return WideArray(np.exp(x - shift * math.log(2)), shift)


def _power(base: WideArray, exponent: NDArray[np.float64]) -> Any:
    direct, logarithm = np.power(np.asarray(base), exponent), np.asarray(np.log(np.abs(base)))
    suffices = ~np.isfinite(logarithm) | (np.abs(logarithm) * np.maximum(np.abs(exponent), 1.0) < 700.0)
    return np.where(suffices, direct, _exponential(exponent * logarithm) * np.power(np.sign(base.mantissa), exponent))


def without_overflow(formula: Callable[..., Any], arrays: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """The formula's value: in floats if no intermediate overflows or underflows, and otherwise in wide numbers."""
    try:
        with np.errstate(over="raise", under="raise", divide="ignore", invalid="ignore"):
            return np.asarray(formula(*arrays))
    except FloatingPointError:
        with np.errstate(all="ignore"):
            return np.asarray(formula(*map(WideArray, arrays)))
