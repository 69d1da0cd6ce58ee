"""The value of a formula with no free symbol, in FLINT's ball arithmetic at rising precision."""

import math
from collections.abc import Sequence
from contextlib import suppress

import sympy as sp
from flint import acb, arb, ctx

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Number, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import Evaluator, exact
from derive.algebra.hypergeometric import by_flint, hypergeometric
from derive.algebra.integrals import infinite_product, integral

_DOUBLINGS = 9


def real_value(expression: sp.Expr) -> float | None:
    """At a bounded cost. None unless the value is known to 15 digits, and is 0 or within the range of a float."""
    for bits in (128, 512, 2048):
        with ctx.workprec(bits), suppress(Undefined, Imprecise):
            value = acb(Evaluator({}).value(expression)).real
            if value.is_zero() or value.rel_accuracy_bits() > 50:
                return float(value) if value.is_zero() or 1e-300 < abs(value) < 1e300 else None
    return None


def enclosed_value(expression: sp.Expr, precision: int) -> sp.Expr | None:
    """Right to `precision` bits, and real if its imaginary part may be 0; None if no precision showed it."""
    value = acb("nan")
    for doubling in range(_DOUBLINGS):
        bits = (precision + 64) * 2**doubling
        with ctx.workprec(bits):
            try:
                value = acb(_AtAnyCost({}).value(expression))
            except (Undefined, OutOfReach):
                return None
            except Imprecise:
                continue
            if value.rel_accuracy_bits() >= precision:
                real, imaginary = (balls.as_float(part, precision) for part in (value.real, value.imag))
                return real if value.imag.contains(0) else real + sp.I * imaginary
    # Terms that cancel exactly never gain a relative accuracy.
    return sp.S.Zero if value.contains(0) and value.abs_upper() < arb(2) ** -(bits // 2) else None


class _AtAnyCost(Evaluator):
    """A user who asks for one value can wait for it, and may have put in floats or functions of SymPy's."""

    most_terms = math.inf

    @staticmethod
    def _hypergeometric(upper: Sequence[Number], lower: Sequence[Number], x: Number) -> Number:
        if len(upper) > len(lower) > 1 and not balls.size(x) < 0.9:
            raise OutOfReach("FLINT does not continue these beyond the unit disc")
        try:
            return hypergeometric(upper, lower, x)
        except TooCostly:
            return by_flint(upper, lower, acb(x))

    def _compute(self, expression: sp.Expr) -> Number:
        if expression.is_Float:
            return self.value(sp.Rational(expression))
        if isinstance(expression, sp.Sum) and expression.has(sp.oo):
            return self._by_sympy(expression)
        if isinstance(expression, sp.Integral):
            return integral(expression, self)
        if isinstance(expression, sp.Product) and expression.limits[-1][2] == sp.oo:
            return infinite_product(expression, self)
        try:
            return super()._compute(expression)
        except OutOfReach:
            return self._by_sympy(expression)

    def _by_sympy(self, expression: sp.Expr) -> acb:
        number = expression.xreplace({index: exact(value) for index, value in self.point.items()})
        parts = number.evalf(ctx.prec // 3 + 5).as_real_imag()
        if not all(part.is_Number and part.is_finite for part in parts):
            raise Undefined
        value = acb(*map(self.value, parts))
        return balls.widened(value, value.abs_upper() * arb(2) ** -ctx.prec)
