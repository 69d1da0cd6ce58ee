"""The series pFq for defined quantities, summed with as many digits as its cancellation takes."""

import decimal
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_MOST_WORK = 3 * 10**8  # terms times digits


def _series(upper: Sequence[Any], lower: Sequence[Any], x: Any) -> tuple[Any, Any]:
    """The sum and its largest term."""
    term = total = largest = decimal.Decimal(1)
    settled = 2 * max((-shift for shift in (*upper, *lower)), default=0)
    for k in range(_MOST_WORK // (decimal.getcontext().prec + 100)):
        term = term * math.prod(a + k for a in upper) * x / (math.prod(b + k for b in lower) * (k + 1))
        falling = abs(term) < largest
        total, largest = total + term, max(largest, abs(term))
        if term == 0 or (k > settled and falling and abs(term).scaleb(30) < abs(total)):
            return total, largest
    raise ValueError("a hypergeometric series needs too many terms at these rates")


def _hypergeometric(upper_count: int, *arguments: float) -> float:
    if not all(map(math.isfinite, arguments)):
        return math.nan
    digits = 40
    while True:
        context = decimal.Context(prec=digits, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
        with decimal.localcontext(context):
            *shifts, x = map(decimal.Decimal, arguments)
            upper, lower, factor = shifts[:upper_count], shifts[upper_count:], decimal.Decimal(1)
            if any(b <= 0 and b == int(b) for b in lower):
                return math.nan
            if x < 0 and len(lower) == 1 and upper_count == 1:  # Kummer's transformation
                upper, x, factor = [lower[0] - upper[0]], -x, x.exp()
            elif x < 0 and len(lower) == 1 and upper_count == 2:  # Pfaff's
                upper, x, factor = [upper[0], lower[0] - upper[1]], x / (x - 1), (1 - x) ** -upper[0]
            total, largest = _series(upper, lower, x)
            if abs(total).scaleb(digits - 24) > largest or (total == 0 and digits > 400):
                return float(factor * total)
            digits = max(2 * digits, largest.adjusted() + 40)


def hyper(upper: Sequence[Any], lower: Sequence[Any], x: Any) -> Any:
    return np.vectorize(_hypergeometric, otypes=[float])(len(upper), *upper, *lower, x)
