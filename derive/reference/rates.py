"""A rate with numeric parameters as a fast function of the counts."""

import itertools
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal, getcontext
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import mpmath
import numpy as np
import sympy as sp
from flint import arb, fmpq

from derive.reference.limits import ONE, Undecided, check_time, mpmath_context, to_decimal

Symbols = tuple[sp.Symbol, ...]
Number: TypeAlias = fmpq | mpmath.mpf
RateFunction = Callable[[Any], Number]  # of the count; or of a sequence, with a number for each variable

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
_ROUNDED = {sp.Pow: "power"} | {getattr(sp, name): name for name in ("exp", "log", "sin", "cos", "tanh", "erf")}
_MAX_BINARY_EXPONENT = 10**15


@lru_cache(maxsize=1024)
def evaluator(expression: sp.Basic, digits: int, variables: Symbols = ()) -> RateFunction:
    """An fmpq where the rate is rational, else an mpf. It raises ArithmeticError where there is no real value."""
    context = mpmath_context(digits)
    if expression.is_Rational or expression in (sp.true, sp.false):
        constant = fmpq(expression.p, expression.q) if expression.is_Rational else bool(expression)
        return lambda _: constant
    if expression in variables:
        place = variables.index(expression)
        return lambda values: fmpq(values[place]) if isinstance(values[place], int) else values[place]
    if expression.is_Symbol:
        return fmpq
    if isinstance(expression, sp.Piecewise):
        pieces = [
            (evaluator(piece, digits, variables), evaluator(test, digits, variables)) for piece, test in expression.args
        ]
        return lambda count: next(piece(count) for piece, test in pieces if test(count))
    if expression.is_Pow and expression.exp.is_Integer:
        base, exponent = evaluator(expression.base, digits, variables), int(expression.exp)
        return lambda count: base(count) ** exponent
    if type(expression) in _EXACT:
        return _applied(_EXACT[type(expression)], expression, digits, variables)
    if type(expression) in _ROUNDED and expression.free_symbols:
        function = getattr(context, _ROUNDED[type(expression)])
        return _applied(
            lambda *values: _real(function(*(_rounded(x, context) for x in values))), expression, digits, variables
        )
    if not expression.free_symbols:
        rounded = _by_sympy(expression, context)
        return lambda _: rounded
    if variables:
        return lambda values: _by_sympy(
            expression.xreplace(dict(zip(variables, map(sp.S, values), strict=True))), context
        )
    return lambda count: _by_sympy(expression.xreplace(dict.fromkeys(expression.free_symbols, sp.S(count))), context)


def as_decimal(value: Number) -> Decimal:
    if isinstance(value, fmpq):
        return to_decimal(value)
    negative, mantissa, exponent, _ = value._mpf_
    return (-1) ** negative * int(mantissa) * Decimal(2) ** int(exponent)


def number(constant: sp.Expr) -> Decimal:
    return as_decimal(evaluator(constant, getcontext().prec)(0))


def rational(constant: sp.Expr) -> fmpq:
    """The number itself, or else one that has all its working digits."""
    return fmpq(constant.p, constant.q) if constant.is_Rational else fmpq(*number(constant).as_integer_ratio())


def from_ball(ball: arb) -> Decimal:
    """Its midpoint."""
    if not ball.is_finite() or abs(ball.mid().man_exp()[1]) > _MAX_BINARY_EXPONENT:
        if ball.abs_upper() < 1:
            return ONE.scaleb(-(10**9))
        raise Undecided("a value is too large for the reference")
    mantissa, exponent = ball.mid().man_exp()
    return int(mantissa) * Decimal(2) ** int(exponent)


def rate_table(rate: sp.Expr, species: Symbols, axes: Sequence[Sequence[int]], deadline: float | None) -> np.ndarray:
    """Decimals, for broadcasting over the grid with these axes; -1 where the rate is not finite."""
    used = [axis if rate.has(count) else axis[:1] for count, axis in zip(species, axes, strict=True)]
    if rate.is_Mul and len(rate.free_symbols) > 1 and all(len(factor.free_symbols) < 2 for factor in rate.args):
        tables = [rate_table(factor, species, axes, deadline) for factor in rate.args]
        if all((table >= 0).all() for table in tables):
            return reduce(operator.mul, tables)
    rate_at, rates = evaluator(rate, 2 * getcontext().prec, species), []
    for index, counts in enumerate(itertools.product(*used)):
        if not index % 512:
            check_time(deadline)
        try:
            rates.append(as_decimal(rate_at(counts)))
        except ArithmeticError:
            rates.append(-ONE)
    return np.array(rates, object).reshape([len(axis) for axis in used])


def _applied(function: Callable[..., Number], expression: sp.Basic, digits: int, variables: Symbols) -> RateFunction:
    parts, context = [evaluator(argument, digits, variables) for argument in expression.args], mpmath_context(digits)

    def value(count: object) -> Number:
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
