"""Asymptotic series as t grows, on scales of powers, iterated logarithms and exponentials (truncated transseries).

Coefficients are fractions or balls, and the error term is rigorous. A ball around 0 cannot show that terms have
cancelled; where that matters, `on_guess` is called before the coefficient is taken for 0.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cmp_to_key, reduce
from typing import NamedTuple

from flint import acb, arb, fmpq

from derive.algebra import balls
from derive.algebra.balls import ONE, ZERO, Imprecise, Number, OutOfReach, Undefined

_CANCELLED = arb(10) ** -balls.DIGITS
_MULTIPLIED_OUT = 8


class TooShort(OutOfReach):
    """The known terms have cancelled; a longer series may do."""


class Scale(NamedTuple):
    """t^p0 log(t)^p1 log(log(t))^p2 ... times the exponential of the terms in `growth`, each of which is unbounded."""

    powers: tuple[Number, ...] = ()
    growth: tuple["Monomial", ...] = ()


class Monomial(NamedTuple):
    coefficient: Number
    scale: Scale


class Transseries(NamedTuple):
    """The terms, largest first, plus O(error). With no error it is exact."""

    terms: tuple[Monomial, ...] = ()
    error: Scale | None = None


UNIT = Scale()


def is_zero(x: Number) -> bool:
    return x == 0 if balls.is_exact(x) else x.is_zero()


def may_be_zero(x: Number) -> bool:
    return x == 0 if balls.is_exact(x) else x.contains(0)


def monomial(coefficient: Number, scale: Scale = UNIT) -> Transseries:
    return Transseries() if is_zero(coefficient) else Transseries((Monomial(coefficient, scale),))


def power_of_t(exponent: int) -> Scale:
    return Scale((fmpq(exponent),)) if exponent else UNIT


def as_constant(series: Transseries) -> Number | None:
    """The value of a series that does not depend on t."""
    if series.error is not None or any(term.scale != UNIT for term in series.terms):
        return None
    return series.terms[0].coefficient if series.terms else ZERO


def _iterated_log(depth: int) -> Scale:
    return Scale((ZERO,) * depth + (ONE,))


def _sum(first: Number, second: Number) -> Number:
    total = balls.bounded(first + second)
    cancelled = may_be_zero(total) and not (may_be_zero(first) or may_be_zero(second))
    if cancelled and not balls.size(total) <= balls.size(first) * _CANCELLED:
        raise Imprecise
    return total


class Asymptotics:
    """The arithmetic of series that keep at most `length` terms. Its instances are called `ring`."""

    def __init__(self, length: int, on_guess: Callable[[], None]) -> None:
        self.length, self._on_guess = length, on_guess

    def _sign(self, x: Number) -> int:
        if balls.is_exact(x):
            return (x > 0) - (x < 0)
        if not x.imag.contains(0):
            raise OutOfReach("a limit is taken through values that are not real")
        return 0 if self._vanishes(x) else 1 if x.real > 0 else -1

    def _vanishes(self, x: Number) -> bool:
        if may_be_zero(x) and not is_zero(x):
            self._on_guess()
        return may_be_zero(x)

    def _scale(self, powers: Iterable[Number], growth: Iterable[Monomial]) -> Scale:
        exponents = [ZERO if self._vanishes(exponent) else exponent for exponent in powers]
        while exponents and is_zero(exponents[-1]):
            exponents.pop()
        kept = [term for term in self._merged(growth) if not self._vanishes(term.coefficient)]
        return Scale(tuple(exponents), tuple(kept))

    def times(self, first: Scale, second: Scale) -> Scale:
        if first == UNIT or second == UNIT:
            return second if first == UNIT else first
        powers = itertools.starmap(_sum, itertools.zip_longest(first.powers, second.powers, fillvalue=ZERO))
        return self._scale(powers, first.growth + second.growth)

    def raised(self, scale: Scale, exponent: Number) -> Scale:
        growth = (Monomial(coefficient * exponent, inner) for coefficient, inner in scale.growth)
        return self._scale((power * exponent for power in scale.powers), growth)

    def _log_of_scale(self, scale: Scale) -> list[Monomial]:
        logs = [Monomial(power, _iterated_log(depth + 1)) for depth, power in enumerate(scale.powers)]
        return self._merged([*logs, *scale.growth])

    def compare(self, first: Scale, second: Scale) -> int:
        """1 if the first scale is the larger, -1 if it is the smaller, and otherwise 0."""
        if first is second:
            return 0
        if not first.growth and not second.growth:
            pairs = itertools.zip_longest(first.powers, second.powers, fillvalue=ZERO)
            return next((sign for mine, theirs in pairs if (sign := self._sign(mine - theirs))), 0)
        logarithm = self._log_of_scale(self.times(first, self.raised(second, -ONE)))
        return self._sign(logarithm[0].coefficient) if logarithm else 0

    def _merged(self, terms: Iterable[Monomial]) -> list[Monomial]:
        merged: list[Monomial] = []
        for term in sorted(terms, key=lambda term: cmp_to_key(self.compare)(term.scale), reverse=True):
            if merged and not self.compare(merged[-1].scale, term.scale):
                term = Monomial(_sum(merged.pop().coefficient, term.coefficient), term.scale)
            merged.append(term)
        return [term for term in merged if not is_zero(term.coefficient)]

    def series(self, terms: Iterable[Monomial], errors: Iterable[Scale | None] = ()) -> Transseries:
        error = max((scale for scale in errors if scale is not None), key=cmp_to_key(self.compare), default=None)
        kept = self._merged(term for term in terms if error is None or self.compare(term.scale, error) > 0)
        return Transseries(tuple(kept[: self.length]), kept[self.length].scale if len(kept) > self.length else error)

    def bound(self, series: Transseries) -> Scale | None:
        """A scale that the series does not outgrow; None if it is 0."""
        return series.terms[0].scale if series.terms else series.error

    def add(self, *parts: Transseries) -> Transseries:
        return self.series((term for part in parts for term in part.terms), (part.error for part in parts))

    def shifted(self, series: Transseries, by: Number | int) -> Transseries:
        return self.add(series, monomial(ONE * by))

    def scaled(self, series: Transseries, by: Number | int) -> Transseries:
        return self.multiply(series, monomial(ONE * by))

    def subtract(self, first: Transseries, second: Transseries) -> Transseries:
        return self.add(first, self.scaled(second, -1))

    def multiply(self, *factors: Transseries) -> Transseries:
        return reduce(self._product, factors) if factors else monomial(ONE)

    def _product(self, first: Transseries, second: Transseries) -> Transseries:
        errors = [
            self.times(one.error, bound)
            for one, other in ((first, second), (second, first))
            if one.error is not None and (bound := self.bound(other)) is not None
        ]
        terms = (
            Monomial(balls.bounded(mine.coefficient * theirs.coefficient), self.times(mine.scale, theirs.scale))
            for mine in first.terms
            for theirs in second.terms
        )
        return self.series(terms, errors)

    def _trimmed(self, series: Transseries) -> Transseries:
        """Without the first terms that are taken for 0. Raises TooShort if only the error is left."""
        terms = tuple(itertools.dropwhile(lambda term: self._vanishes(term.coefficient), series.terms))
        if not terms and series.error is not None:
            raise TooShort("all terms that were computed of a series cancel")
        return Transseries(terms, series.error)

    def sign(self, series: Transseries) -> int:
        """The sign for all large t."""
        terms = self._trimmed(series).terms
        return self._sign(terms[0].coefficient) if terms else 0

    def is_unbounded(self, series: Transseries) -> bool:
        large = [term for term in series.terms if self.compare(term.scale, UNIT) > 0]
        return not all(self._vanishes(term.coefficient) for term in large)

    def tends_to_zero(self, series: Transseries) -> bool:
        bound = self.bound(series)
        return bound is None or self.compare(bound, UNIT) < 0

    def parts(self, series: Transseries) -> tuple[list[Monomial], Number, Transseries]:
        """The unbounded terms, the constant, and the rest, which tends to 0."""
        if series.error is not None and self.compare(series.error, UNIT) >= 0:
            raise TooShort("a series is known only to within a term that does not vanish")
        large, constant, small = (
            [term for term in series.terms if self.compare(term.scale, UNIT) == size] for size in (1, 0, -1)
        )
        large = [term for term in large if not self._vanishes(term.coefficient)]
        return large, constant[0].coefficient if constant else ZERO, Transseries(tuple(small), series.error)

    def composed(self, coefficient: Callable[[int], Number], small: Transseries) -> Transseries:
        """The asymptotic power series with these coefficients, of a series that tends to 0."""
        terms, power = [monomial(coefficient(0))], small
        for k in range(1, self.length):
            if self.bound(power) is None:
                break
            terms.append(self.scaled(power, coefficient(k)))
            power = self.multiply(power, small)
        return self.add(*terms, Transseries((), self.bound(power)))

    def _factored(self, series: Transseries) -> tuple[Monomial, Transseries]:
        """The leading term and the small s with series = term * (1 + s)."""
        terms, error = self._trimmed(series)
        if not terms:
            raise Undefined
        reciprocal = monomial(1 / terms[0].coefficient, self.raised(terms[0].scale, -ONE))
        return terms[0], self.multiply(Transseries(terms[1:], error), reciprocal)

    def power(self, base: Transseries, exponent: Number) -> Transseries:
        whole = balls.integer(exponent)
        if whole is not None and 0 <= whole <= _MULTIPLIED_OUT:
            return self.multiply(*[base] * whole)
        if base == Transseries():
            return monomial(balls.power(ZERO, exponent))
        lead, small = self._factored(base)
        if whole is None and self._sign(lead.coefficient) < 0:
            raise Undefined
        outside = monomial(balls.power(lead.coefficient, exponent), self.raised(lead.scale, exponent))
        return self.multiply(outside, self.composed(lambda k: balls.binomial(exponent, fmpq(k)), small))

    def divide(self, numerator: Transseries, denominator: Transseries) -> Transseries:
        return self.multiply(numerator, self.power(denominator, -ONE))

    def log(self, series: Transseries) -> Transseries:
        lead, small = self._factored(series)
        if self._sign(lead.coefficient) < 0:
            raise Undefined
        rest = self.composed(lambda k: fmpq(-((-1) ** k), k) if k else balls.log(lead.coefficient), small)
        return self.add(Transseries(tuple(self._log_of_scale(lead.scale))), rest)

    def exp(self, series: Transseries) -> Transseries:
        try:
            large, constant, small = self.parts(series)
        except TooShort:
            if not self.is_unbounded(series) or self.sign(series) > 0:
                raise
            # The exponent falls without bound, and in the end lies below half its leading term.
            lead = self._trimmed(series).terms[0]
            return Transseries((), self._exponential_scale([Monomial(lead.coefficient / 2, lead.scale)]))
        outside = monomial(balls.exp(constant), self._exponential_scale(large))
        return self.multiply(outside, self.composed(lambda k: fmpq(1, math.factorial(k)), small))

    def _exponential_scale(self, large: Sequence[Monomial]) -> Scale:
        powers: dict[int, Number] = {}
        growth = []
        for term in large:
            depth = len(term.scale.powers) - 1
            if depth > 0 and not self.compare(term.scale, _iterated_log(depth)):
                powers[depth - 1] = term.coefficient
            else:
                growth.append(term)
        return self._scale((powers.get(depth, ZERO) for depth in range(max(powers, default=-1) + 1)), growth)

    def limit(self, series: Transseries) -> tuple[Number, bool]:
        """The limit, and whether it could be an infinity instead, because a larger term is only taken for 0."""
        may_diverge = False
        for coefficient, scale in series.terms:
            if self.compare(scale, UNIT) <= 0:
                break
            if not may_be_zero(coefficient):
                return self._sign(coefficient) * math.inf, may_diverge
            may_diverge = True
        bounded = tuple(term for term in series.terms if self.compare(term.scale, UNIT) <= 0)
        constant = self.parts(Transseries(bounded, series.error))[1]
        return (constant if balls.is_exact(constant) else acb(constant)), may_diverge
