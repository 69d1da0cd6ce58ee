"""Rational functions on FLINT's polynomials, which are far faster than SymPy's. Their generators are numbered."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, reduce
from typing import Any

from flint import fmpq, fmpz_mpoly

from derive.errors import NotDerived

Polynomial = Any  # flint.fmpz_mpoly or flint.fmpq_mpoly
MAX_TERMS = 60_000
MAX_PRODUCT = 20_000_000
MAX_DEGREE = 5_000


class TooLarge(NotDerived):
    def __init__(self) -> None:
        super().__init__(f"its polynomials grow past {MAX_TERMS:,} terms; give some rates values")


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    if len(left) * len(right) > MAX_PRODUCT or len(product := left * right) > 20 * MAX_TERMS:
        raise TooLarge
    return product


def support(polynomial: Polynomial) -> frozenset[int]:
    """The generators in it."""
    if polynomial.is_constant():
        return frozenset()
    return frozenset([index for index, degree in enumerate(polynomial.degrees()) if degree])


def _unit(denominator: Polynomial) -> int | fmpq:
    lead = denominator.leading_coefficient()
    return (1 if lead > 0 else -1) if isinstance(denominator, fmpz_mpoly) else lead


class Ratio:
    """In lowest terms. The denominator leads with a positive integer, or over the rationals with 1."""

    def __init__(self, numerator: Polynomial, denominator: Polynomial | None = None) -> None:
        self.numerator = numerator
        self.denominator = numerator.context().constant(1) if denominator is None else denominator

    @staticmethod
    def reduced(numerator: Polynomial, denominator: Polynomial) -> "Ratio":
        if denominator.is_zero():
            raise ZeroDivisionError
        if not denominator.is_one():
            common = numerator.gcd(denominator) * _unit(denominator)
            numerator, denominator = numerator / common, denominator / common
        if len(numerator) + len(denominator) > MAX_TERMS:
            raise TooLarge
        return Ratio(numerator, denominator)

    @cached_property
    def generators(self) -> frozenset[int]:
        return support(self.numerator) | support(self.denominator)

    @property
    def constant(self) -> fmpq | None:
        """Its value, if it has no generators."""
        if not (self.numerator.is_constant() and self.denominator.is_constant()):
            return None
        return fmpq(self.numerator.leading_coefficient()) / self.denominator.leading_coefficient() if self else fmpq(0)

    @property
    def integer(self) -> int | None:
        constant = self.constant
        return int(constant.p) if constant is not None and constant.q == 1 else None

    @property
    def constant_term(self) -> fmpq:
        """A rational that grows by c when c is added to the ratio."""
        quotient = self.numerator // self.denominator
        last = len(quotient) - 1
        return quotient.coefficient(last) if last >= 0 and not any(quotient.monomial(last)) else fmpq(0)

    def lift(self, other: "Ratio | int | fmpq") -> "Ratio":
        """A number as a ratio in the same ring."""
        return other if isinstance(other, Ratio) else Ratio(self.numerator.context().constant(other))

    def __repr__(self) -> str:
        return f"({self.numerator})/({self.denominator})"

    def __bool__(self) -> bool:
        return not self.numerator.is_zero()

    def __eq__(self, other: object) -> bool:
        other = self.lift(other)
        return self.numerator == other.numerator and self.denominator == other.denominator

    def __neg__(self) -> "Ratio":
        return Ratio(-self.numerator, self.denominator)

    def __add__(self, other: "Ratio | int | fmpq") -> "Ratio":
        if not isinstance(other, Ratio):
            return Ratio(self.numerator + self.denominator * other, self.denominator)
        if not self or not other:
            return self or other
        if self.denominator == other.denominator:
            return Ratio.reduced(self.numerator + other.numerator, self.denominator)
        common = self.denominator.gcd(other.denominator)
        mine, theirs = self.denominator / common, other.denominator / common
        part = Ratio.reduced(times(self.numerator, theirs) + times(other.numerator, mine), common)
        return Ratio(part.numerator, times(times(mine, theirs), part.denominator)) if part else part

    def __sub__(self, other: "Ratio | int | fmpq") -> "Ratio":
        return self + -other

    def __rsub__(self, other: int | fmpq) -> "Ratio":
        return -self + other

    def __mul__(self, other: "Ratio | int | fmpq") -> "Ratio":
        other = self.lift(other)
        if not (self and other):
            return self.lift(0)
        left, right = Ratio.reduced(self.numerator, other.denominator), Ratio.reduced(other.numerator, self.denominator)
        return Ratio(times(left.numerator, right.numerator), times(left.denominator, right.denominator))

    def __truediv__(self, other: "Ratio | int | fmpq") -> "Ratio":
        return self * self.lift(other) ** -1

    def __pow__(self, exponent: int) -> "Ratio":
        if exponent < 0:
            if not self:
                raise ZeroDivisionError
            unit = _unit(self.numerator)
            return Ratio(self.denominator / unit, self.numerator / unit) ** -exponent
        if exponent == 1:
            return self
        if not all(_can_raise(side, exponent) for side in (self.numerator, self.denominator)):
            raise TooLarge
        return Ratio(self.numerator**exponent, self.denominator**exponent)

    __radd__ = __add__
    __rmul__ = __mul__

    def partial(self, generator: int) -> "Ratio":
        top, bottom = self.numerator, self.denominator
        change = times(top.derivative(generator), bottom) - times(top, bottom.derivative(generator))
        return Ratio.reduced(change, times(bottom, bottom))


def _can_raise(polynomial: Polynomial, exponent: int) -> bool:
    if polynomial.is_zero():
        return True
    bits = polynomial.leading_coefficient().height_bits() - 1
    if exponent * polynomial.total_degree() > MAX_DEGREE or exponent * bits > 1000 * MAX_DEGREE:
        return False
    by_degrees = math.prod(int(degree) * exponent + 1 for degree in polynomial.degrees()) if len(polynomial) > 1 else 1
    return min(math.comb(len(polynomial) + exponent - 1, exponent), by_degrees) <= 20 * MAX_TERMS


def coefficients(polynomial: Polynomial, generator: int) -> list[Polynomial]:
    """Those of generator^0, generator^1, ..."""
    found, variable = [], polynomial.context().gen(generator)
    while not polynomial.is_zero():
        polynomial, lowest = divmod(polynomial, variable)
        found.append(lowest)
    return found


def powers_of(ratio: Ratio, generator: int) -> list[Ratio]:
    """The coefficients of a polynomial in the generator."""
    return [Ratio.reduced(part, ratio.denominator) for part in coefficients(ratio.numerator, generator)]


def collect(polynomial: Polynomial, generators: Iterable[int]) -> list[tuple[dict[int, int], Polynomial]]:
    """Each monomial in these generators, as their exponents, with its coefficient."""
    groups: list[tuple[dict[int, int], Polynomial]] = [({}, polynomial)] if polynomial else []
    for generator in sorted(generators):
        groups = [
            ({**exponents, generator: power} if power else exponents, part)
            for exponents, rest in groups
            for power, part in enumerate(coefficients(rest, generator))
            if part
        ]
    return groups


def evaluate(polynomial: Polynomial, images: Mapping[int, Ratio]) -> Ratio:
    """With all these generators replaced at once."""
    ring, degrees = polynomial.context(), polynomial.degrees()
    used = {index: image for index, image in images.items() if degrees[index] > 0}
    numerator, denominator = ring.constant(0), ring.constant(1)
    for exponents, term in collect(polynomial, used):
        for index, image in used.items():
            power = exponents.get(index, 0)
            term = times(term, times(image.numerator**power, image.denominator ** (degrees[index] - power)))
        numerator += term
    for index, image in used.items():
        denominator = times(denominator, image.denominator ** degrees[index])
    return Ratio.reduced(numerator, denominator)


def common_denominator(ratios: Iterable[Ratio]) -> Polynomial | None:
    denominators = [ratio.denominator for ratio in ratios]
    return reduce(lambda a, b: times(a, b / a.gcd(b)), denominators) if denominators else None
