"""A formula as an asymptotic series, as one of its variables tends to a limit."""

from typing import Any

import sympy as sp
from flint import fmpq
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import MAX_EXACT_FACTORS, ONE, Number, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import peeled
from derive.audit.calculus import special
from derive.audit.calculus.asymptotic import UNIT, Asymptotics, Transseries, as_constant, monomial
from derive.audit.calculus.context import Context
from derive.language.quantities import Quantity

LENGTHS = (4, 8, 16)


class FixedPole(Undefined):
    """A part of the formula that does not move has no value."""


class Periodic(OutOfReach):
    """The formula depends on the remainder of an integer variable."""


class Expansion:
    """`path` is the variable as a series in t. If the variable is an integer, so is t."""

    def __init__(self, ring: Asymptotics, variable: sp.Symbol, path: Transseries, at: Context) -> None:
        self.ring, self.variable, self.path, self.at = ring, variable, path, at
        self._known: dict[sp.Basic, Transseries] = {variable: path}

    def series(self, expression: sp.Expr) -> Transseries:
        if expression not in self._known:
            moves = self.at.depends_on(expression, self.variable)
            self.at.ledger.work += self.ring.length
            self._known[expression] = self._expanded(expression) if moves else self._constant(expression)
        return self._known[expression]

    def _constant(self, expression: sp.Expr) -> Transseries:
        try:
            return monomial(self.at.value(expression))
        except Undefined:
            raise FixedPole from None

    def _expanded(self, expression: sp.Expr) -> Transseries:
        ring, kind, parts = self.ring, type(expression), expression.args
        if kind is sp.Pow:
            return self._power(*map(self.series, parts))
        if kind is sp.Piecewise:
            return self.series(self.branch(expression))
        if kind is sp.KroneckerDelta:
            return monomial(fmpq(int(self._holds(sp.Eq(*parts[:2], evaluate=False)))))
        if kind is sp.hyper:
            upper, lower = ([self.series(parameter) for parameter in side.args] for side in parts[:2])
            return special.hypergeometric(ring, upper, lower, self.series(parts[2]))
        if isinstance(expression, sp.Sum | sp.Product):
            return self._repeated(expression)
        if kind is sp.Subs and not expression.expr.has(sp.Derivative):
            return self.series(expression.expr.xreplace(dict(zip(expression.variables, expression.point, strict=True))))
        if isinstance(expression, Quantity):
            return self._quantity(expression)
        if kind not in _FUNCTIONS:
            raise OutOfReach(f"no asymptotic series is known for {kind.__name__}")
        return _FUNCTIONS[kind](self, *map(self.series, parts))

    def branch(self, choice: sp.Piecewise) -> sp.Expr:
        """The one that is taken in the end."""
        for piece, test in choice.args:
            if self._holds(test):
                return piece
        raise Undefined

    def _holds(self, test: sp.Basic) -> bool:
        if isinstance(test, Relational):
            if {sp.oo, -sp.oo} & set(test.args):
                return bool(test.func(*(side if side.is_infinite else 0 for side in test.args)))
            return bool(test.func(self.ring.sign(self.series(test.lhs - test.rhs)), 0))
        return bool(test.func(*map(self._holds, test.args)) if test.args else test)

    def _quantity(self, quantity: Quantity) -> Transseries:
        form = self.at.oracle.form(quantity)
        if form is None and not quantity.has(self.variable):
            form = self.at.form_at(quantity)
        if form is None:
            raise OutOfReach(f"no formula was found for {quantity}, so its limit cannot be shown to exist")
        return self.series(form)

    def _parity(self, exponent: Transseries) -> int:
        """Of an exponent that is a whole number all along."""
        if not self.variable.is_integer:
            raise Undefined
        polynomial = self._polynomial(exponent)
        if polynomial is None or any(balls.integer(part / 2) is None for degree, part in polynomial.items() if degree):
            raise Periodic("a negative number is raised to a power whose parity is not known")
        return balls.as_integer(polynomial.get(0, fmpq(0))) % 2

    def _polynomial(self, series: Transseries) -> dict[int, Number] | None:
        """The coefficients by degree, if the series is a polynomial in t with fractions for them."""
        found = {}
        for coefficient, (powers, growth) in series.terms:
            degree = balls.integer(powers[0]) if powers else 0
            if growth or len(powers) > 1 or degree is None or degree < 0 or not balls.is_exact(coefficient):
                return None
            found[degree] = coefficient
        return found if series.error is None else None

    def _power(self, base: Transseries, exponent: Transseries) -> Transseries:
        ring = self.ring
        if (constant := as_constant(exponent)) is not None:
            return ring.power(base, constant)
        sign = ring.sign(base)
        if not sign:
            return monomial(balls.power(balls.ZERO, fmpq(ring.sign(exponent))))
        size = ring.exp(ring.multiply(exponent, ring.log(ring.scaled(base, sign))))
        return ring.scaled(size, -1) if sign < 0 and self._parity(exponent) else size

    def _floor(self, x: Transseries) -> Transseries:
        ring = self.ring
        if not ring.is_unbounded(x):
            _, centre, small = ring.parts(x)
            below = balls.floor(centre)
            return monomial(below - int(balls.integer(centre) is not None and ring.sign(small) < 0))
        polynomial = self._polynomial(x) if self.variable.is_integer else None
        if polynomial is not None and all(part.q == 1 for degree, part in polynomial.items() if degree):
            constant = polynomial.get(0, fmpq(0))
            return ring.shifted(x, balls.floor(constant) - constant)
        return ring.add(x, Transseries((), UNIT))

    def _largest(self, *values: Transseries) -> Transseries:
        best = values[0]
        for other in values[1:]:
            best = other if self.ring.sign(self.ring.subtract(other, best)) > 0 else best
        return best

    def _negated(self, x: Transseries) -> Transseries:
        return self.ring.scaled(x, -1)

    def _binomial(self, top: Transseries, bottom: Transseries) -> Transseries:
        ring = self.ring
        if (constant := as_constant(bottom)) is not None and balls.is_gamma_pole(constant + 1):
            return Transseries()
        falling = special.rising(ring, ring.shifted(ring.subtract(top, bottom), 1), bottom)
        return ring.divide(falling, special.gamma(ring, ring.shifted(bottom, 1)))

    def _repeated(self, expression: sp.Sum | sp.Product) -> Transseries:
        ring, (term, index, low, high) = self.ring, peeled(expression)
        if high == sp.oo or self.at.depends_on(low, self.variable):
            raise OutOfReach("a limit cannot be taken inside this sum")
        if self.at.depends_on(high, self.variable):
            return self._partial_sum(expression)
        first, last = (balls.as_integer(self.at.value(end)) for end in (low, high))
        if last - first > MAX_EXACT_FACTORS:
            raise TooCostly(f"in a limit, a sum may have {MAX_EXACT_FACTORS} terms")
        inner = (
            Expansion(ring, self.variable, self.path, self.at.moved(index, fmpq(k))) for k in range(first, last + 1)
        )
        terms = [each.series(term) for each in inner]
        return ring.add(*terms) if isinstance(expression, sp.Sum) else ring.multiply(*terms)

    def _partial_sum(self, expression: sp.Sum | sp.Product) -> Transseries:
        """Every sum that is shown to converge has a tail that falls faster than 1/log of its last index."""
        ring, (term, index, low, high) = self.ring, peeled(expression)
        end = self.series(high)
        grows = ring.is_unbounded(end) and ring.sign(end) > 0
        if not (isinstance(expression, sp.Sum) and grows and high.is_integer) or self.at.depends_on(
            term, self.variable
        ):
            raise OutOfReach("a limit cannot be taken inside this sum")
        try:
            total = self.at.value(sp.Sum(term, (index, low, sp.oo)))
        except OutOfReach as error:
            raise type(error)("no asymptotic series is known for these partial sums") from None
        return ring.add(monomial(total), Transseries((), ring.bound(ring.power(ring.log(end), -ONE))))


_FUNCTIONS: dict[type, Any] = {
    sp.Add: lambda self, *parts: self.ring.add(*parts),
    sp.Mul: lambda self, *parts: self.ring.multiply(*parts),
    sp.exp: lambda self, x: self.ring.exp(x),
    sp.log: lambda self, x: self.ring.log(x),
    sp.Abs: lambda self, x: self.ring.scaled(x, self.ring.sign(x)),
    sp.Max: Expansion._largest,
    sp.Min: lambda self, *values: self._negated(self._largest(*map(self._negated, values))),
    sp.floor: Expansion._floor,
    sp.ceiling: lambda self, x: self._negated(self._floor(self._negated(x))),
    sp.gamma: lambda self, x: special.gamma(self.ring, x),
    sp.factorial: lambda self, x: special.gamma(self.ring, self.ring.shifted(x, 1)),
    sp.rf: lambda self, x, count: special.rising(self.ring, x, count),
    sp.binomial: Expansion._binomial,
    sp.sin: lambda self, x: special.sine(self.ring, x, 0),
    sp.cos: lambda self, x: special.sine(self.ring, x, 1),
    sp.sinh: lambda self, x: special.hyperbolic(self.ring, x, -1),
    sp.cosh: lambda self, x: special.hyperbolic(self.ring, x, 1),
    sp.tanh: lambda self, x: self.ring.divide(*(special.hyperbolic(self.ring, x, sign) for sign in (-1, 1))),
    sp.erf: lambda self, x: special.error_function(self.ring, x),
    sp.besseli: lambda self, order, x: special.bessel(self.ring, order, x, 1),
    sp.besselj: lambda self, order, x: special.bessel(self.ring, order, x, -1),
}


def rings(at: Context, least: int = 0) -> list[Asymptotics]:
    """Arithmetics of growing length, for a series that proves too short."""
    return [Asymptotics(least + length, at.guess) for length in LENGTHS]
