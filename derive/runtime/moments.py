"""Moments and defined quantities from closed formulas."""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .arguments import Domain
from .wide.arrays import without_overflow

MAX_ORDER = 100
Formula = Callable[..., Any]


def checked_order(order: Any) -> int:
    if not (isinstance(order, numbers.Real) and 0 <= float(order) <= MAX_ORDER and order == math.floor(order)):
        raise ValueError(f"the order of a moment must be one whole number from 0 to {MAX_ORDER}, not {order}")
    return int(float(order))


@functools.cache
def stirling_numbers(order: int) -> np.ndarray:
    """The weights of the factorial moments of orders 0, 1, ... in the raw moment of that order."""
    row = [1]
    for _ in range(order):
        row = [k * a + b for k, (a, b) in enumerate(zip([*row, 0], [0, *row], strict=True))]
    return np.array(row, float)


def conditional(value: Any, has_law: Any, finite: Any) -> Any:
    """A moment's formula: infinite where the moment does not exist, and NaN where the formula does not hold."""
    return np.where(has_law, np.where(finite, value + 0.0 * value, np.inf), np.nan)


def lacks_nan(arrays: Sequence[np.ndarray]) -> Any:
    return ~np.isnan(sum(0.0 * array for array in arrays))


def defined_value(name: str, formula: Formula, domain: Domain, values: Sequence[Any]) -> Any:
    arrays = domain.arrays(values)
    domain.check(arrays)
    with np.errstate(all="ignore"):
        result = without_overflow(formula, arrays) + sum(0.0 * array for array in arrays)
    if (np.isnan(result) & lacks_nan(arrays)).any():
        raise ValueError(f"{name} has no value at these rates")
    return np.asarray(result)[()]


class Moments(NamedTuple):
    """The formulas of one count. Each method takes the rates and the capture, and gives NaN where it has none."""

    factorial: tuple[Formula, ...] = ()  # of orders 1, 2, ...
    variance: Formula | None = None

    def raw(self, order: int, *values: Any) -> Any:
        *rates, capture = values
        known = [_scaled(formula(*rates), capture**k) for k, formula in enumerate(self.factorial[:order], 1)]
        if len(known) < order:
            return np.where(known[-1] == np.inf, np.inf, np.nan) if known else np.nan
        return sum(map(operator.mul, stirling_numbers(order)[1:], known)) if known else np.nan

    def captured_variance(self, *values: Any) -> Any:
        *rates, capture = values
        if self.variance is None:
            return np.nan
        mean = self.factorial[0](*rates)
        return _scaled(self.variance(*rates), capture**2) + _scaled(mean, capture * (1.0 - capture))


def _scaled(moment: Any, factor: Any) -> Any:
    return np.where((factor == 0.0) & (moment == np.inf), 0.0, factor * moment)


def fano_factor(variance: Any, mean: Any) -> Any:
    """Of one count, or of each in a tuple."""
    if isinstance(mean, tuple):
        return tuple(map(fano_factor, variance, mean))
    with np.errstate(all="ignore"):
        return np.where(np.isinf(variance), np.inf, variance / mean)[()]


class SpeciesMoments:
    """The stationary formulas of each species, by its name, and of each channel, by its number.

    A method raises ValueError where it has no value.
    """

    def __init__(
        self, domain: Domain, counts: dict[str | int, Moments], covariances: dict[tuple[str, str], Formula]
    ) -> None:
        self.domain, self.counts, self.covariances = domain, counts, covariances

    def moment(self, order: int, values: Sequence[Any], key: str | int) -> Any:
        formulas = self.counts.get(key, Moments())
        return defined_value("the moment", lambda *x: formulas.raw(order, *x) if order else 1.0, self.domain, values)

    def var(self, values: Sequence[Any], key: str | int) -> Any:
        return defined_value("the variance", self.counts.get(key, Moments()).captured_variance, self.domain, values)

    def covariance(self, first: Any, second: Any, rates: Sequence[Any]) -> Any:
        """Of the true counts of two species."""
        formula = self.covariances.get((first, second)) or self.covariances.get((second, first))
        return defined_value("the covariance", formula or (lambda *_: np.nan), self.domain, rates)
