"""Bounds on a formula at all whole k from some K on, and on the tail of its sum, by interval arithmetic."""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import sympy as sp
from flint import acb, arb
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import MAX_EXACT_FACTORS, ONE, ZERO, Number, Undefined
from derive.algebra.hypergeometric import hypergeometric
from derive.audit.calculus.context import Context
from derive.audit.calculus.sparse import sparse_terms
from derive.language.quantities import Moment, Probability, Quantity

# Markov's inequality for this moment is nearly the best for 50 digits of a tail that falls geometrically.
_MOMENT = 100
Exponents = tuple[arb, ...]


class NoBound(Exception):
    """None was found from this K on. A larger K may do."""


class Envelope(NamedTuple):
    """Each value is factor * exp(a k^2 + b k log k + c k + d log k), for some numbers in these balls."""

    factor: acb
    growth: Exponents = (arb(0),) * 4


def _power_of_k(factor: Number, exponent: Number) -> Envelope:
    return Envelope(acb(factor), (arb(0), arb(0), arb(0), arb(exponent)))


def _times(first: Envelope, second: Envelope) -> Envelope:
    growth = tuple(a + b for a, b in zip(first.growth, second.growth, strict=True))
    return Envelope(first.factor * second.factor, growth)


def _without_sign(envelope: Envelope) -> Envelope:
    return Envelope(balls.disc(envelope.factor.abs_upper()), envelope.growth)


def _positive(x: Number) -> acb:
    if not acb(x).real > 0:
        raise NoBound
    return acb(x)


class TailBounds:
    """For the counts from `first` on, which is at least 3."""

    def __init__(self, index: sp.Symbol, first: int, at: Context) -> None:
        self.index, self.first, self.at = index, arb(first), at

    def tail(self, term: sp.Expr) -> arb | None:
        """A bound on the sum of the sizes of the terms; None if none was found."""
        try:
            factor, growth = self.envelope(term)
        except (NoBound, Undefined):
            return None
        if factor.is_zero():
            return arb(0)
        size, bounds = factor.abs_upper() * self._at_first(growth), []
        if (slope := self._greatest_slope(growth)) is not None and slope < 0:
            bounds.append(size / -slope.expm1())
        if (slope := self._greatest_slope((*growth[:3], arb(0)))) is not None and slope <= 0 and growth[3] < -1:
            bounds.append(size * (1 + self.first / (-1 - growth[3].upper())))
        return min((bound.upper() for bound in bounds if bound.is_finite()), default=None)

    def _at_first(self, growth: Exponents) -> arb:
        k, log = self.first, self.first.log()
        terms = (
            coefficient.upper() * basis for coefficient, basis in zip(growth, (k * k, k * log, k, log), strict=True)
        )
        return sum(terms, arb(0)).exp()

    def _greatest_slope(self, growth: Exponents) -> arb | None:
        """An upper bound on the derivative of the exponent."""
        k, (square, factorial, linear, power) = self.first, (coefficient.upper() for coefficient in growth)
        if square > 0 or (factorial > 0 and not 2 * square * k + factorial <= 0):
            return None
        return 2 * square * k + factorial * (k.log() + 1) + linear + (power / k if power > 0 else 0)

    def _within(self, part: Envelope, growth: Exponents) -> acb | None:
        """The factor of the part on a scale that it does not outgrow."""
        excess = tuple(mine - theirs for mine, theirs in zip(part.growth, growth, strict=True))
        if all(coefficient.is_zero() for coefficient in excess):
            return part.factor
        slope = self._greatest_slope(excess)
        return part.factor * arb(0).union(self._at_first(excess)) if slope is not None and slope <= 0 else None

    def _plus(self, first: Envelope, second: Envelope) -> Envelope:
        if first.factor.is_zero() or second.factor.is_zero():
            return second if first.factor.is_zero() else first
        for large, small in ((first, second), (second, first)):
            if (factor := self._within(small, large.growth)) is not None:
                return Envelope(large.factor + factor, large.growth)
        growth = tuple(a.upper().max(b.upper()).upper() for a, b in zip(first.growth, second.growth, strict=True))
        factors = [self._within(part, growth) for part in (first, second)]
        if None in factors:
            raise NoBound
        return Envelope(sum(factors), growth)

    def _bounded(self, envelope: Envelope) -> acb:
        factor = self._within(envelope, Envelope(acb(1)).growth)
        if factor is None:
            raise NoBound
        return factor

    def envelope(self, expression: sp.Expr) -> Envelope:
        kind, parts = type(expression), expression.args
        if not expression.has(self.index):
            return Envelope(acb(self.at.value(expression)))
        self.at.ledger.work += 1
        if expression == self.index:
            return _power_of_k(ONE, ONE)
        if kind in (sp.Add, sp.Mul):
            return reduce(self._plus if kind is sp.Add else _times, map(self.envelope, parts))
        if kind is sp.Pow:
            return self._power(self.envelope(parts[0]), parts[1])
        if kind is sp.exp:
            return self._power(Envelope(acb(1).exp()), parts[0])
        if kind is sp.log:
            return self._log(self.envelope(parts[0]))
        if kind in (sp.gamma, sp.factorial):
            return self._gamma(parts[0] + int(kind is sp.factorial))
        if kind in (sp.rf, sp.binomial):
            return self._rising(*parts) if kind is sp.rf else self._binomial(*parts)
        if kind is sp.hyper:
            return self._hypergeometric(parts[0].args, parts[1].args, parts[2])
        if kind is sp.floor and not self.at.on_disc:
            return self._plus(self.envelope(parts[0]), Envelope(acb(arb(-0.5, 0.5))))
        if kind in (sp.Piecewise, sp.KroneckerDelta, sp.Abs, sp.Min, sp.Max):
            return self._choice(_as_branches(expression))
        if isinstance(expression, sp.Sum):
            return self._sum(expression)
        if isinstance(expression, Quantity):
            return self._quantity(expression)
        raise NoBound

    def _polynomial(self, expression: sp.Expr, degree: int) -> list[Number]:
        """Its coefficients, from the constant up to that degree."""
        found = [self.at.value(coefficient) for coefficient in _coefficients(expression, self.index)]
        if len(found) > degree + 1:
            raise NoBound
        return found + [ZERO] * (degree + 1 - len(found))

    def _power(self, base: Envelope, exponent: sp.Expr) -> Envelope:
        try:
            constant, linear, square = self._polynomial(exponent, 2)
        except NoBound:
            power = self._bounded(_times(self.envelope(exponent), self._log(base)))
            return Envelope(power.exp())
        is_whole = all(balls.integer(part) is not None for part in (constant, linear, square))
        if base.factor.is_zero() and (exponent.is_positive or exponent.is_nonnegative and linear > 0):
            return base
        if not is_whole:
            _positive(base.factor)
        if not exponent.has(self.index):
            if base.factor.contains(0) and not constant > 0:
                raise NoBound
            raised = Envelope(
                base.factor ** acb(constant), tuple(coefficient * acb(constant).real for coefficient in base.growth)
            )
            return raised if acb(constant).imag.is_zero() else _without_sign(raised)
        quadratic, factorial, geometric, degree = base.growth
        moving = not (degree.is_zero() and geometric.is_zero())
        if base.factor.contains(0) or not (quadratic.is_zero() and factorial.is_zero()) or (moving and square != 0):
            raise NoBound
        log = acb(abs(base.factor).log()) if is_whole else base.factor.log()
        growth = (
            square * log + linear * acb(geometric),
            linear * acb(degree),
            linear * log + constant * acb(geometric),
        )
        raised = Envelope(
            (constant * log).exp(), tuple(coefficient.real for coefficient in (*growth, constant * acb(degree)))
        )
        is_real = all(acb(part).imag.is_zero() for part in (base.factor, constant, linear, square))
        return raised if is_real and base.factor.real > 0 else _without_sign(raised)

    def _log(self, x: Envelope) -> Envelope:
        total = Envelope(_positive(x.factor).log())
        # log k lies between log K and log K (k/K)^(1/log K).
        log = Envelope(acb(self.first.log() / arb(arb(1).exp()).union(arb(1))), _up_to(1 / self.first.log()))
        k = _power_of_k(ONE, ONE)
        for coefficient, basis in zip(x.growth, (_times(k, k), _times(k, log), k, log), strict=True):
            total = self._plus(_times(Envelope(acb(coefficient)), basis), total)
        return total

    def _gamma(self, argument: sp.Expr) -> Envelope:
        """By Stirling's formula, whose logarithm is off by at most 1/(6 |z|) in the right half-plane."""
        if not argument.has(self.index):
            return Envelope(acb(balls.gamma(self.at.value(argument))))
        constant, slope = self._polynomial(argument, 1)
        error = 1 / (6 * _positive(constant + _positive(slope) * self.first).real.lower())
        rest = balls.disc(error) if self.at.on_disc or not acb(constant).imag.is_zero() else acb(arb(0, error))
        main = _times(self._power(self.envelope(argument), argument - sp.S.Half), self.envelope(sp.exp(-argument)))
        return _times(main, Envelope((2 * acb.pi()).sqrt() * rest.exp()))

    def _over_gamma(self, argument: sp.Expr) -> Envelope:
        if not argument.has(self.index):
            return Envelope(acb(balls.reciprocal_gamma(self.at.value(argument))))
        constant, slope = self._polynomial(argument, 1)
        if balls.is_gamma_pole(slope) and balls.is_gamma_pole(constant + slope * balls.fraction(self.first)):
            return Envelope(acb(0))
        return self._power(self._gamma(argument), sp.S.NegativeOne)

    def _rising(self, x: sp.Expr, count: sp.Expr) -> Envelope:
        factors = None if count.has(self.index) else balls.integer(self.at.value(count))
        if factors is not None and 0 <= factors <= MAX_EXACT_FACTORS:
            return reduce(_times, (self.envelope(x + k) for k in range(factors)), Envelope(acb(1)))
        return _times(self._gamma(sp.expand(x + count)), self._over_gamma(x))

    def _binomial(self, top: sp.Expr, bottom: sp.Expr) -> Envelope:
        if not top.has(self.index) and balls.integer(self.at.value(top)) is None and bottom.is_integer:
            return _without_sign(_times(self._rising(-top, bottom), self._over_gamma(bottom + 1)))
        below = _times(self._over_gamma(bottom + 1), self._over_gamma(sp.expand(top - bottom + 1)))
        return _times(self._gamma(top + 1), below)

    def _hypergeometric(self, upper: Sequence[sp.Expr], lower: Sequence[sp.Expr], x: sp.Expr) -> Envelope:
        """By a series of positive terms, once each moving upper parameter is paired with a lower one."""
        tops, bottoms = ([each for each in side if each.has(self.index)] for side in (upper, lower))
        if (len(upper), len(lower), len(tops), len(bottoms)) == (2, 1, 2, 1):
            # Pfaff's transformation.
            (a, b), (c,) = upper, lower
            rest = sp.expand(c - b)
            if rest.has(self.index):
                raise NoBound
            return _times(self.envelope((1 - x) ** -a), self._hypergeometric([a, rest], [c], x / (x - 1)))
        if len(tops) > len(bottoms):
            raise NoBound
        size = self._bounded(self.envelope(x)).abs_upper()
        least = [_positive(self.at.value(b)).real.lower() for b in lower if b not in bottoms]
        for top, bottom in itertools.zip_longest(tops, bottoms):
            constant, slope = self._polynomial(bottom, 1)
            smallest = _positive(constant + _positive(slope) * self.first).real.lower()
            if top is None:
                least.append(smallest)
            else:
                ratio = _times(self.envelope(top), self._power(self.envelope(bottom), sp.S.NegativeOne))
                size *= self._bounded(ratio).abs_upper().max(arb(1))
        fixed = [acb(balls.size(self.at.value(a))) for a in upper if a not in tops]
        if len(fixed) > len(least) + 1 or (len(fixed) > len(least) and not size < 1):
            raise NoBound
        bound = balls.size(hypergeometric(fixed, [acb(b) for b in least], acb(size.upper())))
        return Envelope(balls.disc(bound))

    def _holds(self, test: sp.Basic) -> bool | None:
        """None unless it is the same at every count."""
        if isinstance(test, Relational):
            if (gap := self.envelope(test.lhs - test.rhs).factor).is_zero() or not gap.real.contains(0):
                return bool(test.func(int(gap.real > 0) - int(gap.real < 0), 0))
            return None
        parts = [self._holds(part) for part in test.args]
        return None if None in parts else bool(test.func(*parts) if parts else test)

    def _choice(self, branches: Sequence[tuple[sp.Expr, sp.Basic]]) -> Envelope:
        possible = []
        for piece, test in branches:
            if (holds := self._holds(test)) is not False:
                possible.append(self.envelope(piece))
            if holds:
                break
        if not holds or (len(possible) > 1 and self.at.on_disc):
            raise NoBound
        return possible[0] if len(possible) == 1 else reduce(self._plus, map(_without_sign, possible))

    def _sum(self, expression: sp.Sum) -> Envelope:
        """One of a fixed length, or one over a distribution that has ended."""
        *inner, (index, low, high) = expression.limits
        term = expression.function
        if inner or low.has(self.index):
            raise NoBound
        first = balls.as_integer(self.at.value(low))
        if not high.has(self.index) and high != sp.oo:
            counts: Sequence[int] = range(first, balls.as_integer(self.at.value(high)) + 1)
        else:
            hits, rest = sparse_terms(term, index, self.at) or ([], term)
            if rest != 0 or not (high == sp.oo or self._holds(sp.Gt(high, hits[-1], evaluate=False))):
                raise NoBound
            counts = [k for k in hits if k >= first]
        if len(counts) > MAX_EXACT_FACTORS:
            raise NoBound
        terms = (self.envelope(term.xreplace({index: sp.Integer(k)})) for k in counts)
        return reduce(self._plus, terms, Envelope(acb(0)))

    def _quantity(self, quantity: Quantity) -> Envelope:
        if (form := self.at.oracle.form(quantity)) is not None:
            return self.envelope(form)
        if not isinstance(quantity, Probability):
            raise NoBound
        count, support = quantity.counts[0], self.at.oracle.support(self.at.point)
        if support is not None:
            if not self._holds(sp.Gt(count, support[-1], evaluate=False)):
                raise NoBound
            return Envelope(acb(0))
        moment = acb(arb(0).union(balls.size(self.at.numeric(Moment(_MOMENT)))))
        size = self.envelope(count)
        _positive(size.factor)
        return _times(Envelope(moment), self._power(size, sp.Integer(-_MOMENT)))


def _up_to(degree: arb) -> Exponents:
    return arb(0), arb(0), arb(0), arb(0).union(degree)


def _coefficients(expression: sp.Expr, index: sp.Symbol) -> list[sp.Expr]:
    """Of a polynomial in the index, from the constant up. Nothing else is multiplied out."""
    if not expression.has(index) or expression == index:
        return [sp.S.Zero, sp.S.One] if expression == index else [expression]
    if expression.is_Add:
        parts = [_coefficients(part, index) for part in expression.args]
        return [sp.Add(*column) for column in itertools.zip_longest(*parts, fillvalue=0)]
    factors = [expression.base] * 2 if expression.is_Pow and expression.exp == 2 else sp.Mul.make_args(expression)
    if len(factors) == 1:
        raise NoBound
    product = [sp.S.One]
    for factor in (_coefficients(each, index) for each in factors):
        pairs = list(itertools.product(enumerate(product), enumerate(factor)))
        degrees = range(len(product) + len(factor) - 1)
        product = [sp.Add(*(a * b for (i, a), (j, b) in pairs if i + j == degree)) for degree in degrees]
    return product


def _as_branches(expression: sp.Expr) -> list[tuple[sp.Expr, sp.Basic]]:
    parts = expression.args
    if isinstance(expression, sp.Piecewise):
        return [tuple(pair) for pair in parts]
    if isinstance(expression, sp.KroneckerDelta):
        return [(sp.S.One, sp.Eq(*parts[:2], evaluate=False)), (sp.S.Zero, sp.true)]
    values = (parts[0], -parts[0]) if isinstance(expression, sp.Abs) else parts
    beats = sp.Le if isinstance(expression, sp.Min) else sp.Ge
    return [
        (value, sp.And(*(beats(value, other, evaluate=False) for other in values[place + 1 :])))
        for place, value in enumerate(values)
    ]
