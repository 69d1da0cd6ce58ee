"""The arithmetic of envelopes: bounds on how a value grows or falls with k, for all k from some K on."""

from typing import NamedTuple

from flint import acb, arb

from derive.algebra import balls
from derive.algebra.balls import Number

Exponents = tuple[arb, ...]
CONSTANT = (arb(0),) * 4


class NoBound(Exception):
    """None was found from this K on. A larger K may do."""


class Envelope(NamedTuple):
    """Each value is factor * exp(a k^2 + b k log k + c k + d log k), for some numbers in these balls."""

    factor: acb
    growth: Exponents = CONSTANT


def power_of_k(factor: Number, exponent: Number) -> Envelope:
    return Envelope(acb(factor), (arb(0), arb(0), arb(0), arb(exponent)))


def times(first: Envelope, second: Envelope) -> Envelope:
    growth = tuple(a + b for a, b in zip(first.growth, second.growth, strict=True))
    return Envelope(first.factor * second.factor, growth)


def without_sign(envelope: Envelope) -> Envelope:
    return Envelope(balls.disc(envelope.factor.abs_upper()), envelope.growth)


def positive(x: Number) -> acb:
    if not acb(x).real > 0:
        raise NoBound
    return acb(x)


class HalfLine:
    """The values of k from `first` on, which is at least 3."""

    def __init__(self, first: int) -> None:
        self.first = arb(first)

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
        factor = self._within(envelope, CONSTANT)
        if factor is None:
            raise NoBound
        return factor
