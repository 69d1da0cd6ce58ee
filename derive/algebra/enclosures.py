"""The value of a formula with no free symbol, in FLINT's ball arithmetic at rising precision."""

import math

import mpmath
import sympy as sp
from flint import acb, arb, ctx, fmpq

_DOUBLINGS = 9
Indices = dict[sp.Symbol, sp.Integer]


class _NoValue(Exception):
    """A part of the formula is not a finite number."""


def enclosed_value(expression: sp.Expr, precision: int) -> sp.Expr | None:
    """Right to `precision` bits, and real if its imaginary part may be 0; None if no precision showed it."""
    for doubling in range(_DOUBLINGS):
        bits = (precision + 64) * 2**doubling
        with ctx.workprec(bits):
            try:
                value = _Balls().of(expression, {})
            except _NoValue:
                return None
            if value.rel_accuracy_bits() >= precision:
                real, imaginary = (_float(part, precision) for part in (value.real, value.imag))
                return real if value.imag.contains(0) else real + sp.I * imaginary
    # Terms that cancel exactly never gain a relative accuracy.
    return sp.S.Zero if value.contains(0) and value.abs_upper() < arb(2) ** -(bits // 2) else None


def _float(ball: arb, precision: int) -> sp.Float:
    mantissa, exponent = map(int, ball.mid().man_exp())
    return sp.Float(mpmath.mpf((mantissa, exponent), prec=precision), precision=precision)


def _fraction(number: sp.Number) -> fmpq:
    exact = sp.Rational(number)
    return fmpq(exact.p, exact.q)


class _Balls:
    """At one precision. Each part that holds no index of a sum is evaluated once."""

    def __init__(self) -> None:
        self._known: dict[sp.Basic, acb] = {}
        self._varying: set[sp.Basic] = set()

    def of(self, part: sp.Expr, indices: Indices) -> acb:
        if part in self._known:
            return self._known[part]
        value = self._computed(part, indices)
        if part in self._varying or (indices and part.has(*indices)):
            self._varying.add(part)
        else:
            self._known[part] = value
        return value

    def _computed(self, part: sp.Expr, indices: Indices) -> acb:
        def arguments() -> list[acb]:
            return [self.of(argument, indices) for argument in part.args]

        match part:
            case sp.Rational() | sp.Float():
                return acb(_fraction(part))
            case sp.Symbol():
                return acb(int(indices[part]))
            case sp.Add() | sp.UnevaluatedExpr():
                return sum(arguments(), acb(0))
            case sp.Mul():
                return math.prod(arguments())
            case sp.Pow():
                return pow(*arguments())
            case sp.exp():
                return arguments()[0].exp()
            case sp.factorial():
                return (arguments()[0] + 1).gamma()
            case sp.rf():
                return acb.rising(*arguments())
            case sp.binomial():
                top, bottom = arguments()
                return (top - bottom + 1).rising(bottom) * (bottom + 1).rgamma()
            case sp.Piecewise():
                for value, condition in part.args:
                    if condition.xreplace(indices):
                        return self.of(value, indices)
            case sp.Sum():
                *inner, (index, *ends) = part.limits
                first, last = (end.xreplace(indices) for end in ends)
                if all(end.is_Number and end.is_finite and (end % 1).is_zero for end in (first, last)):
                    term = sp.Sum(part.function, *inner) if inner else part.function
                    counts = map(sp.Integer, range(int(first), int(last) + 1))
                    return sum((self.of(term, {**indices, index: count}) for count in counts), acb(0))
            case sp.hyper():
                return self._hypergeometric(part, indices)
        return _by_sympy(part.xreplace(indices))

    def _hypergeometric(self, function: sp.hyper, indices: Indices) -> acb:
        upper, lower = ([self.of(parameter, indices) for parameter in side] for side in (function.ap, function.bq))
        x = self.of(function.argument, indices)
        if len(upper) > len(lower) > 1 and not abs(x) < 0.9:  # FLINT does not continue these beyond the unit disc
            return _by_sympy(function.xreplace(indices))
        # On a real argument FLINT answers a loss of digits with a quadrature, which is far slower than more digits.
        x += acb(0, arb(0, x.abs_upper() * arb(2) ** -ctx.prec))
        if (len(upper), len(lower)) != (2, 1):
            return x.hypgeom(upper, lower)
        # The connection formulas need to know which differences are integers, and a ball cannot show that.
        a, b, c = (parameter.xreplace(indices) for parameter in (*function.ap, *function.bq))
        differences = {"ab": a - b, "ac": a - c, "bc": b - c, "abc": a + b - c}
        return x.hypgeom_2f1(*upper, *lower, **{name: gap.is_Integer for name, gap in differences.items()})


def _by_sympy(number: sp.Expr) -> acb:
    parts = number.evalf(ctx.prec // 3 + 5).as_real_imag()
    if not all(part.is_Number and part.is_finite for part in parts):
        raise _NoValue
    value = acb(*map(_fraction, parts))
    error = arb(0, value.abs_upper() * arb(2) ** -ctx.prec)
    return value + acb(error, error if parts[1] else 0)
