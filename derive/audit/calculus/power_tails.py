"""The tail of a sum whose terms are k^p times a function that is analytic in 1/k, perhaps with alternating signs.

The function's Taylor series turns the tail into Hurwitz zeta functions, and Cauchy's estimate bounds the rest.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import sympy as sp
from flint import acb, acb_series, arb, ctx, fmpq

from derive.algebra import balls
from derive.algebra.balls import ONE, ZERO, Number
from derive.algebra.growth import NoBound
from derive.audit.calculus.context import Context
from derive.audit.calculus.special import series_length

_GAIN = 8  # by this factor each Taylor term is smaller than the one before
_RADII = (4, 16, 64, 250)
_MOST_BITS = 1200


class _Laurent(NamedTuple):
    """k^exponent f(1/k), with f's Taylor series, and a ball that holds f on the whole disc."""

    exponent: Number
    taylor: acb_series
    values: acb


def power_tail(term: sp.Expr, index: sp.Symbol, start: int, at: Context) -> tuple[int, acb] | None:
    """A count from `start` up, and the sum from there on; None if the terms are not shown to be of this kind."""
    signs = [part for part in sp.Mul.make_args(term) if part.is_Pow and part.base == -1 and part.has(index)]
    if len(signs) > 1 or (signs and not (signs[0].exp - index).is_Integer) or ctx.prec > _MOST_BITS:
        return None
    size = sp.Mul(*(part for part in sp.Mul.make_args(term) if part not in signs))
    length = int(max(0.7 * ctx.prec, ctx.prec - 100) / math.log2(_GAIN))
    for form in dict.fromkeys([size, sp.together(size)]):
        for radius in _RADII:
            with series_length(length), suppress(NoBound):
                first = max(_GAIN * radius, start)
                tail = _tail(_laurent(form, index, radius, at), radius, first, length, alternating=bool(signs))
                return first, tail * at.indexed(index, fmpq(first)).value(sp.Mul(*signs))
    return None


def _tail(term: _Laurent, radius: int, first: int, length: int, alternating: bool) -> acb:
    total = acb(0)
    for degree, coefficient in enumerate(term.taylor.coeffs()):
        if not coefficient.is_zero():
            total += coefficient * _zeta(acb(degree - term.exponent), first, alternating)
    rest = _zeta(acb(acb(length - term.exponent).real), first, alternating=False).abs_upper()
    return total + balls.disc(2 * term.values.abs_upper() * arb(radius) ** length * rest)


def _zeta(s: acb, first: int, alternating: bool) -> acb:
    """The sum of k^-s from `first` on; if its signs alternate, the first is positive."""
    if not s.real > (0 if alternating else 1):
        raise NoBound
    if not alternating:
        return s.zeta(first)
    even, odd = acb(first) / 2, acb(first + 1) / 2
    return (odd.digamma() - even.digamma()) / 2 if s == 1 else (s.zeta(even) - s.zeta(odd)) / 2**s


def _laurent(expression: sp.Expr, index: sp.Symbol, radius: int, at: Context) -> _Laurent:
    if not expression.has(index) or expression == index:
        value = acb(1 if expression == index else at.value(expression))
        return _Laurent(ONE if expression == index else ZERO, acb_series([value]), value)
    if expression.is_Pow and not expression.exp.has(index):
        base, exponent = _laurent(expression.base, index, radius, at), at.value(expression.exp)
        whole = balls.integer(exponent)
        if (base.values.contains(0) and whole < 0) if whole is not None else not base.values.real > 0:
            raise NoBound
        taylor = base.taylor**whole if whole is not None and whole > 0 else base.taylor ** acb(exponent)
        return _Laurent(base.exponent * exponent, taylor, base.values ** acb(exponent))
    if not isinstance(expression, sp.Add | sp.Mul | sp.exp | sp.log):
        raise NoBound
    parts = [_laurent(part, index, radius, at) for part in expression.args]
    if expression.is_Mul:
        exponents, taylors, values = zip(*parts, strict=True)
        return _Laurent(sum(exponents), math.prod(taylors), math.prod(values))
    if not all(balls.is_exact(part.exponent) for part in parts):
        raise NoBound
    exponent = max(part.exponent for part in parts) if expression.is_Add else ZERO
    taylor, values = acb_series([0]), acb(0)
    for part in parts:
        steps = balls.integer(exponent - part.exponent)
        if steps is None or steps < 0:
            raise NoBound
        taylor += part.taylor * acb_series([0] * steps + [1])
        values += part.values * (balls.disc(arb(radius) ** -steps) if steps else 1)
    if isinstance(expression, sp.exp):
        return _Laurent(ZERO, taylor.exp(), values.exp())
    if expression.is_Add:
        return _Laurent(exponent, taylor, values)
    if not values.real > 0:
        raise NoBound
    return _Laurent(ZERO, taylor.log(), values.log())
