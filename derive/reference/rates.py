"""A rate with numeric parameters as a fast function of the count."""

import operator
from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from typing import TypeAlias

import mpmath
import sympy as sp
from flint import fmpq

from derive.reference.limits import Undecided, mpmath_context, to_decimal

Number: TypeAlias = fmpq | mpmath.mpf
RateFunction = Callable[[int], Number]

_EXACT: dict[type, Callable[..., Number]] = {
    sp.Add: lambda *terms: reduce(operator.add, terms),
    sp.Mul: lambda *factors: reduce(operator.mul, factors),
    sp.Min: min,
    sp.Max: max,
    sp.Abs: abs,
    sp.floor: lambda x: fmpq(x.floor()) if isinstance(x, fmpq) else x.context.floor(x),
    sp.Eq: operator.eq,
    sp.Ne: operator.ne,
    sp.Lt: operator.lt,
    sp.Le: operator.le,
    sp.Gt: operator.gt,
    sp.Ge: operator.ge,
    sp.And: lambda *truths: all(truths),
    sp.Or: lambda *truths: any(truths),
    sp.Not: operator.not_,
    sp.Implies: operator.le,
    sp.Equivalent: lambda *truths: len(set(truths)) == 1,
    sp.ITE: lambda test, yes, no: yes if test else no,
}
_ROUNDED = {sp.Pow: "power", sp.exp: "exp", sp.log: "log"}
_MAX_BINARY_EXPONENT = 10**15


def evaluator(expression: sp.Basic, digits: int) -> RateFunction:
    """An fmpq where the rate is rational, else an mpf. It raises ArithmeticError where there is no real value."""
    context = mpmath_context(digits)
    if expression.is_Rational or expression in (sp.true, sp.false):
        constant = fmpq(expression.p, expression.q) if expression.is_Rational else bool(expression)
        return lambda _: constant
    if expression.is_Symbol:
        return fmpq
    if isinstance(expression, sp.Piecewise):
        pieces = [(evaluator(piece, digits), evaluator(test, digits)) for piece, test in expression.args]
        return lambda count: next(piece(count) for piece, test in pieces if test(count))
    if expression.is_Pow and expression.exp.is_Integer:
        base, exponent = evaluator(expression.base, digits), int(expression.exp)
        return lambda count: base(count) ** exponent
    if type(expression) in _EXACT:
        return _applied(_EXACT[type(expression)], expression, digits)
    if type(expression) in _ROUNDED and expression.free_symbols:
        function = getattr(context, _ROUNDED[type(expression)])
        return _applied(lambda *values: _real(function(*(_rounded(x, context) for x in values))), expression, digits)
    if not expression.free_symbols:
        rounded = _by_sympy(expression, context)
        return lambda _: rounded
    return lambda count: _by_sympy(expression.xreplace(dict.fromkeys(expression.free_symbols, sp.S(count))), context)


def as_decimal(value: Number) -> Decimal:
    if isinstance(value, fmpq):
        return to_decimal(value)
    negative, mantissa, exponent, _ = value._mpf_
    return (-1) ** negative * int(mantissa) * Decimal(2) ** int(exponent)


def _applied(function: Callable[..., Number], expression: sp.Basic, digits: int) -> RateFunction:
    parts, context = [evaluator(argument, digits) for argument in expression.args], mpmath_context(digits)

    def value(count: int) -> Number:
        values = [part(count) for part in parts]
        if context.mpf in map(type, values):
            values = [_rounded(x, context) for x in values]
        return function(*values)

    return value


def _rounded(value: Number, context: mpmath.MPContext) -> Number:
    return context.mpf(int(value.p)) / int(value.q) if isinstance(value, fmpq) else value


def _by_sympy(number: sp.Expr, context: mpmath.MPContext) -> Number:
    if number.is_Rational:
        return fmpq(number.p, number.q)
    value = number.evalf(context.dps)
    return _real(context.mpf(value) if value.is_Float or value == 0 else None)


def _real(number: Number) -> Number:
    if not hasattr(number, "_mpf_") or not mpmath.isfinite(number):
        raise ArithmeticError
    if abs(number._mpf_[2]) > _MAX_BINARY_EXPONENT:
        raise Undecided("a rate is too large or too small for the reference")
    return number
