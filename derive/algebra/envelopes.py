"""Bounds on a formula at all k from some K on, and on the tail of its sum or integral, by interval arithmetic."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce

import sympy as sp
from flint import acb, arb
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import MAX_EXACT_FACTORS, ONE, ZERO, Imprecise, Number, Undefined
from derive.algebra.evaluation import Evaluator, exact
from derive.algebra.growth import (
    CONSTANT,
    Envelope,
    Exponents,
    HalfLine,
    NoBound,
    positive,
    power_of_k,
    times,
    without_sign,
)
from derive.algebra.hypergeometric import hypergeometric
from derive.algebra.special import MEROMORPHIC

_STEEP = 100  # a power that stands in for a fall that is faster than any


class TailBounds(HalfLine):
    """For the index from `first` on, which is at least 3. Unless it is an integer, it takes all real values."""

    def __init__(self, index: sp.Symbol, first: int, at: Evaluator) -> None:
        super().__init__(first)
        self.index, self.at = index, at
        self._known: dict[sp.Expr, Envelope] = {}

    def tail(self, term: sp.Expr) -> arb | None:
        """A bound on the sum, and on the integral, of the size of the term; None if none was found."""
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

    def values(self, term: sp.Expr) -> acb | None:
        """A ball that holds every value of the term; None if none was found."""
        try:
            return self._bounded(self.envelope(term))
        except (NoBound, Undefined):
            return None

    def envelope(self, expression: sp.Expr) -> Envelope:
        if expression not in self._known:
            found = self._plain(expression)
            if isinstance(expression, sp.Add | sp.log) and found.factor.contains(0):
                self._known[expression] = found
                found = self._after_cancellation(expression) or found
            self._known[expression] = found
        return self._known[expression]

    def _plain(self, expression: sp.Expr) -> Envelope:
        kind, parts = type(expression), expression.args
        if not expression.has(self.index):
            return Envelope(acb(self.at.value(expression)))
        self.at.spend(1)
        if expression == self.index:
            return power_of_k(ONE, ONE)
        if kind in (sp.Add, sp.Mul):
            return reduce(self._plus if kind is sp.Add else times, map(self.envelope, parts))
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
            return self._choice(as_branches(expression))
        return self._other(expression)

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
            power = times(self.envelope(exponent), self._log(base))
            if self._within(power, CONSTANT) is None and power.factor.real < 0:  # exp(-u) <= (m/u)^m
                least = Envelope(acb(-power.factor.real.upper() / _STEEP), power.growth)
                return without_sign(self._power(least, sp.Integer(-_STEEP)))
            return Envelope(self._bounded(power).exp())
        is_whole = all(balls.integer(part) is not None for part in (constant, linear, square))
        if base.factor.is_zero() and (exponent.is_positive or exponent.is_nonnegative and linear > 0):
            return base
        if not is_whole or (exponent.has(self.index) and not self.index.is_integer):
            positive(base.factor)
        if not exponent.has(self.index):
            if base.factor.contains(0) and not constant > 0:
                raise NoBound
            raised = Envelope(
                base.factor ** acb(constant), tuple(coefficient * acb(constant).real for coefficient in base.growth)
            )
            return raised if acb(constant).imag.is_zero() else without_sign(raised)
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
        return raised if is_real and base.factor.real > 0 else without_sign(raised)

    def _log(self, x: Envelope) -> Envelope:
        total = Envelope(positive(x.factor).log())
        # log k lies between log K and log K (k/K)^(1/log K).
        log = Envelope(acb(self.first.log() / arb(arb(1).exp()).union(arb(1))), _up_to(1 / self.first.log()))
        k = power_of_k(ONE, ONE)
        for coefficient, basis in zip(x.growth, (times(k, k), times(k, log), k, log), strict=True):
            total = self._plus(times(Envelope(acb(coefficient)), basis), total)
        return total

    def _gamma(self, argument: sp.Expr) -> Envelope:
        """By Stirling's formula, whose logarithm is off by at most 1/(6 |z|) in the right half-plane."""
        if not argument.has(self.index):
            return Envelope(acb(balls.gamma(self.at.value(argument))))
        constant, slope = self._polynomial(argument, 1)
        error = 1 / (6 * positive(constant + positive(slope) * self.first).real.lower())
        rest = balls.disc(error) if self.at.on_disc or not acb(constant).imag.is_zero() else acb(arb(0, error))
        main = times(self._power(self.envelope(argument), argument - sp.S.Half), self.envelope(sp.exp(-argument)))
        return times(main, Envelope((2 * acb.pi()).sqrt() * rest.exp()))

    def _over_gamma(self, argument: sp.Expr) -> Envelope:
        if not argument.has(self.index):
            return Envelope(acb(balls.reciprocal_gamma(self.at.value(argument))))
        constant, slope = self._polynomial(argument, 1)
        poles = (slope, constant + slope * balls.fraction(self.first))
        if self.index.is_integer and all(map(balls.is_gamma_pole, poles)):
            return Envelope(acb(0))
        return self._power(self._gamma(argument), sp.S.NegativeOne)

    def _rising(self, x: sp.Expr, count: sp.Expr) -> Envelope:
        factors = None if count.has(self.index) else balls.integer(self.at.value(count))
        if factors is not None and 0 <= factors <= MAX_EXACT_FACTORS:
            return reduce(times, (self.envelope(x + k) for k in range(factors)), Envelope(acb(1)))
        return times(self._gamma(sp.expand(x + count)), self._over_gamma(x))

    def _binomial(self, top: sp.Expr, bottom: sp.Expr) -> Envelope:
        if not top.has(self.index) and balls.integer(self.at.value(top)) is None and bottom.is_integer:
            return without_sign(times(self._rising(-top, bottom), self._over_gamma(bottom + 1)))
        below = times(self._over_gamma(bottom + 1), self._over_gamma(sp.expand(top - bottom + 1)))
        return times(self._gamma(top + 1), below)

    def _hypergeometric(self, upper: Sequence[sp.Expr], lower: Sequence[sp.Expr], x: sp.Expr) -> Envelope:
        """By a series of positive terms, once each moving upper parameter is paired with a lower one."""
        tops, bottoms = ([each for each in side if each.has(self.index)] for side in (upper, lower))
        if (len(upper), len(lower), len(tops), len(bottoms)) == (2, 1, 2, 1):
            # Pfaff's transformation.
            (a, b), (c,) = upper, lower
            rest = sp.expand(c - b)
            if rest.has(self.index):
                raise NoBound
            return times(self.envelope((1 - x) ** -a), self._hypergeometric([a, rest], [c], x / (x - 1)))
        if len(tops) > len(bottoms):
            raise NoBound
        size = self._bounded(self.envelope(x)).abs_upper()
        least = [positive(self.at.value(b)).real.lower() for b in lower if b not in bottoms]
        for top, bottom in itertools.zip_longest(tops, bottoms):
            constant, slope = self._polynomial(bottom, 1)
            smallest = positive(constant + positive(slope) * self.first).real.lower()
            if top is None:
                least.append(smallest)
            else:
                ratio = times(self.envelope(top), self._power(self.envelope(bottom), sp.S.NegativeOne))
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
        return possible[0] if len(possible) == 1 else reduce(self._plus, map(without_sign, possible))

    def _other(self, expression: sp.Expr) -> Envelope:
        """Of a special function."""
        kind, x = type(expression), expression.args[-1]
        if kind in (sp.besseli, sp.besselj, sp.besselk) and not expression.order.has(self.index):
            return self._bessel(kind, expression.order, x)
        if kind not in MEROMORPHIC:
            raise NoBound
        with suppress(NoBound):
            constant, rest = self._about_its_limit(expression, x)
            return self._plus(Envelope(acb(self.at.value(constant))), rest)
        if kind in (sp.sinh, sp.cosh):
            return self.envelope(expression.rewrite(kind, sp.exp, deep=False))
        if kind in (sp.tan, sp.erfi) or not self.envelope(x).factor.imag.is_zero():
            raise NoBound
        return Envelope(acb(arb(0, 2)))

    def _bessel(self, kind: type, order: sp.Expr, x: sp.Expr) -> Envelope:
        """I and J by DLMF 10.14.4. K grows with its order m, and x^m K falls from its value at 0."""
        size, value = self.envelope(x), acb(self.at.value(order))
        if not (positive(size.factor).imag.is_zero() and value.imag.is_zero()):
            raise NoBound
        if kind is sp.besselk:
            least = exact(balls.floor(balls.fraction(16 * balls.size(value))) + 1) / 16
            m = least if self._within(size, CONSTANT) is not None else least + _STEEP
            return without_sign(self.envelope(sp.gamma(m, evaluate=False) * (2 / x) ** m))
        if not value.real >= -0.5:
            raise NoBound
        growth = sp.exp(x) if kind is sp.besseli else 1
        return without_sign(self.envelope((x / 2) ** order * growth / sp.gamma(order + 1, evaluate=False)))

    def _split(self, expression: sp.Expr) -> tuple[sp.Expr, Envelope]:
        """As a constant plus a rest. Constants can cancel exactly, as they do in 1 - exp(-1/k)."""
        kind, parts = type(expression), expression.args
        if not expression.has(self.index):
            return expression, Envelope(acb(0))
        if kind is sp.Add:
            constants, rests = zip(*map(self._split, parts), strict=True)
            return sp.Add(*constants), reduce(self._plus, rests)
        with suppress(NoBound):
            if kind is sp.Mul and (found := reduce(self._split_product, map(self._split, parts)))[0] != 0:
                return found
            if kind in (sp.exp, sp.log, *MEROMORPHIC) or (kind is sp.Pow and not parts[1].has(self.index)):
                return self._about_its_limit(expression, parts[0])
        return sp.S.Zero, self.envelope(expression)

    def _split_product(self, *factors: tuple[sp.Expr, Envelope]) -> tuple[sp.Expr, Envelope]:
        (a, small), (b, other) = factors
        first, second = (Envelope(acb(self.at.value(constant))) for constant in (a, b))
        return a * b, reduce(self._plus, (times(first, other), times(second, small), times(small, other)))

    def _about_its_limit(self, function: sp.Expr, argument: sp.Expr) -> tuple[sp.Expr, Envelope]:
        """The split of a function of one bounded argument, by the mean value theorem."""
        centre, small = self._split(argument)
        x = sp.Dummy()
        general = function.func(x, *function.args[1:])
        try:
            if function.is_Pow and self.at.value(centre) == 0:
                raise NoBound
            around = self.at.moved(x, self._bounded(small).union(acb(0)) + self.at.value(centre))
            around.on_disc = self.at.on_disc | {x}
            around.value(general)
            return general.xreplace({x: centre}), times(small, Envelope(acb(around.value(general.diff(x)))))
        except (Undefined, Imprecise):
            raise NoBound from None

    def _after_cancellation(self, expression: sp.Expr) -> Envelope | None:
        """None unless its constant is exactly 0."""
        with suppress(NoBound):
            constant, rest = self._split(expression)
            if acb(self.at.value(constant)).is_zero():
                return rest
        return None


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


def as_branches(expression: sp.Expr) -> list[tuple[sp.Expr, sp.Basic]]:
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
