"""A coefficient of the exponential of a power series. Written out, it has a term for each partition of its order."""

from collections.abc import Sequence

import sympy as sp

from derive.algebra.balls import Number


def exponential_coefficient(series: Sequence[Number]) -> Number:
    """That of z^n in exp(c1 z + ... + cn z^n), by the recurrence that the derivative gives.

    >>> from flint import fmpq
    >>> exponential_coefficient([fmpq(1), fmpq(2)])
    5/2
    """
    slopes, found = [k * c for k, c in enumerate(series, start=1)], list[Number]()
    for n, slope in enumerate(slopes, start=1):
        found.append(sum((a * b for a, b in zip(slopes, reversed(found), strict=False)), slope) / n)
    return found[-1]


class ExpCoefficient(sp.Function):
    """ExpCoefficient(c1, ..., cn) is the coefficient of z^n in exp(c1 z + ... + cn z^n): a Bell polynomial over n!."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        lower = self.args[: len(self.args) - argindex]
        return ExpCoefficient(*lower) if lower else sp.S.One

    def _eval_evalf(self, _precision: int) -> None:
        return None
