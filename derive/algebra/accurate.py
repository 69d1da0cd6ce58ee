"""Formulas whose numeric values can be trusted.

SymPy's own evaluation fails on some of ours. It ends a hypergeometric series where the terms become small, which for
a bistable law is in the valley between the modes; it estimates a long finite sum by an integral; it leaves rounding
error as an imaginary part where conjugate roots meet; and it multiplies out a rising factorial of any length.
"""

import sympy as sp
from sympy.printing.printer import Printer

from derive.algebra.bell import ExpCoefficient
from derive.algebra.enclosures import enclosed_value
from derive.algebra.lambdifying import evaluating_code
from derive.algebra.roots import Root
from derive.language.quantities import Quantity

LARGEST_EXPANDED = 100  # the count up to which a rising factorial is multiplied out in symbols
EPSILON = sp.Dummy("epsilon", positive=True)  # how far a rate is moved off a removable pole
_LARGEST_EXACT = 1000  # the same, where that gives a fraction
_LARGEST_PLAIN = 200  # the number in a hypergeometric function up to which mpmath is sure to converge


class LargeCount(sp.UnevaluatedExpr):
    """A count that keeps a power or a factorial from being multiplied out, until `doit`."""

    is_commutative = is_integer = is_positive = True

    def _eval_evalf(self, precision: int) -> sp.Expr:
        return self.args[0]._eval_evalf(precision)


def in_limit(expression: sp.Expr) -> sp.Expr:
    """The limit as EPSILON falls to 0, left standing."""
    return sp.Limit(expression, EPSILON, 0) if EPSILON in expression.free_symbols else expression


class RemovablePole(sp.Limit):
    """The limit at 0 of a formula that is analytic there, although its terms are not. It is evaluated close by."""

    is_commutative = True

    def doit(self, **_hints: object) -> sp.Expr:
        return self

    @property
    def is_number(self) -> bool:
        return not self.free_symbols

    def _eval_derivative(self, variable: sp.Symbol) -> sp.Expr:
        return self.func(self.args[0].diff(variable), *self.args[1:])

    def _eval_evalf(self, precision: int) -> sp.Expr | None:
        function, offset = self.args[:2]
        near, nearer = (
            enclosed_value(function.xreplace({offset: sp.S.Half ** (precision + bits)}), precision + 10)
            if self.is_number
            else None
            for bits in (40, 80)
        )
        if near is None or nearer is None or abs(nearer) > 2 * abs(near):  # the pole is not removable
            return None
        return sp.S.Zero if 2 * abs(nearer) < abs(near) else nearer

    def _mpmathcode(self, printer: Printer) -> str:
        """For `lambdify`. Its arguments are made exact first, for the terms cancel to many digits."""
        function, offset = self.args[:2]
        symbols = sorted(self.free_symbols, key=str)
        names, mpf = ", ".join(map(printer._print, (offset, *symbols))), printer._module_format("mpmath.mpmathify")
        values = ", ".join(f"{mpf}({x})" for x in (2.0**-200, *map(printer._print, symbols)))
        return (
            f"{printer._module_format('mpmath.extraprec')}(800)(lambda {names}: {printer._print(function)})({values})"
        )


class Accurate(sp.UnevaluatedExpr):
    """It equals its argument and prints as it, and is evaluated with error bounds. It goes once it is not needed."""

    is_commutative = True

    def __new__(cls, expression: sp.Expr) -> sp.Expr:
        return super().__new__(cls, expression) if _needs_care(expression) else expression

    @property
    def is_number(self) -> bool:
        return not self.free_symbols

    def doit(self, **hints: object) -> sp.Expr:
        return Accurate(self.args[0].doit(**hints))

    def _eval_evalf(self, precision: int) -> sp.Expr | None:
        return enclosed_value(self.args[0], precision) if self.is_number else None

    def _eval_is_extended_real(self) -> bool | None:
        """SymPy compares only what it knows to be real."""
        value = self._eval_evalf(53)
        return True if value is not None and value.is_Number else None

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Expr | None:
        if old not in self.free_symbols or not new.is_Number or not new.is_finite:
            return None
        # A float would be rounded differently in each term, and the terms may cancel to many digits.
        exact = sp.Rational(str(new)) if new.is_Float else new
        return Accurate(at_count(self.args[0], old, exact) if old.is_integer else self.args[0].subs(old, exact))

    def _eval_derivative(self, variable: sp.Symbol) -> sp.Expr:
        return Accurate(self.args[0].diff(variable))

    def _numpycode(self, printer: Printer) -> str:
        """For `lambdify`, as is the next."""
        if self.has(Root, sp.Product, RemovablePole, LargeCount):
            return evaluating_code(self, printer, on_arrays=True)
        return f"({printer._print(self.args[0])})"

    def _mpmathcode(self, printer: Printer) -> str:
        if self.has(Root, sp.Product):
            return evaluating_code(self, printer, on_arrays=False)
        return f"({printer._print(self.args[0])})"

    def _eval_nseries(self, *arguments: object, **options: object) -> sp.Expr:
        return self.args[0]._eval_nseries(*arguments, **options)

    def _eval_as_leading_term(self, *arguments: object, **options: object) -> sp.Expr:
        return self.args[0]._eval_as_leading_term(*arguments, **options)


def _needs_care(expression: sp.Expr) -> bool:
    if expression.has(Quantity, sp.nan, sp.zoo):
        return False
    hard = (Root, sp.Sum, sp.Product, sp.Integral, RemovablePole, LargeCount, ExpCoefficient)
    return expression.has(*hard) or any(map(_may_fail, expression.atoms(sp.hyper)))


def _may_fail(function: sp.hyper) -> bool:
    """In mpmath, which also never accepts a value of exactly 0, as a series that ends may have."""
    if len(function.bq) > 1 or any(abs(number) > _LARGEST_PLAIN for number in function.atoms(sp.Number)):
        return True
    ending = [*function.ap, *(c - a for a in function.ap for c in function.bq)]
    return any(a.is_negative for a in ending)


def at_count(formula: sp.Basic, symbol: sp.Symbol, count: sp.Expr) -> sp.Basic:
    """The formula with a count for the symbol, and with no long product multiplied out."""
    fractions = formula.free_symbols <= {symbol} and not formula.has(Root)
    largest = _LARGEST_EXACT if fractions else LARGEST_EXPANDED

    def rebuilt(part: sp.Basic) -> sp.Basic:
        if part == symbol or not part.has(symbol):
            return count if part == symbol else part
        *others, last = map(rebuilt, part.args)
        if isinstance(part, sp.rf | sp.ff | sp.factorial | sp.binomial | sp.Pow) and last.is_Integer:
            last = sp.sign(last) * LargeCount(abs(last)) if abs(last) > largest else last
        return part.func(*others, last)

    return rebuilt(formula)
