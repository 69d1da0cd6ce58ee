"""Asymptotic series of the special functions. Section numbers are those of the DLMF."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cmp_to_key

import sympy as sp
from flint import acb, acb_series, ctx, fmpq, fmpq_poly

from derive.algebra import balls
from derive.algebra.balls import MAX_EXACT_FACTORS, ONE, ZERO, Imprecise, Number, OutOfReach, TooCostly, Undefined
from derive.algebra.hypergeometric import hypergeometric as hypergeometric_value
from derive.algebra.special import SPECIAL_FUNCTIONS
from derive.audit.calculus.asymptotic import (
    UNIT,
    Asymptotics,
    Monomial,
    Transseries,
    as_constant,
    may_be_zero,
    monomial,
)

_LARGEST_SUMMED = 3000
_UNKNOWN = "no asymptotic series is known for a hypergeometric function in this limit"


@contextmanager
def series_length(length: int) -> Iterator[None]:
    """FLINT cuts every power series at one global length."""
    before, ctx.cap = ctx.cap, length
    try:
        yield
    finally:
        ctx.cap = before


def _coefficients(series: acb_series) -> Callable[[int], Number]:
    known = series.coeffs()
    if not all(coefficient.is_finite() for coefficient in known):
        raise Imprecise
    return lambda k: known[k] if k < len(known) else ZERO


def rising(ring: Asymptotics, x: Transseries, count: Transseries) -> Transseries:
    constant = as_constant(count)
    factors = None if constant is None else balls.integer(constant)
    if factors is not None and 0 <= factors <= MAX_EXACT_FACTORS // 10:
        return ring.multiply(*(ring.shifted(x, k) for k in range(factors)))
    if constant is not None and ring.is_unbounded(x) and ring.sign(x) > 0:
        return _gamma_ratio(ring, x, constant)
    if constant is not None and factors is not None and 0 <= factors <= MAX_EXACT_FACTORS:
        return ring.multiply(*(ring.shifted(x, k) for k in range(factors)))
    return ring.divide(gamma(ring, ring.add(x, count)), gamma(ring, x))


def _gamma_ratio(ring: Asymptotics, z: Transseries, shift: Number) -> Transseries:
    """Gamma(z + shift)/Gamma(z) for a large z, from 5.11.8."""

    def coefficient(k: int) -> Number:
        bernoulli = fmpq_poly.bernoulli_poly(k + 1).coeffs()
        rise = sum((part * shift**degree for degree, part in enumerate(bernoulli) if degree), ZERO)
        return (-1) ** (k + 1) * rise / (k * (k + 1)) if k else ZERO

    return ring.multiply(ring.power(z, shift), ring.exp(ring.composed(coefficient, ring.power(z, -ONE))))


def gamma(ring: Asymptotics, x: Transseries) -> Transseries:
    if (constant := as_constant(x)) is not None:
        return monomial(balls.gamma(constant))
    if ring.is_unbounded(x):
        if ring.sign(x) < 0:
            raise OutOfReach("a limit runs through the poles of the gamma function")
        # Stirling's series, 5.11.1.
        rest = ring.composed(lambda k: fmpq.bernoulli(k + 1) / (k * (k + 1)) if k else ZERO, ring.power(x, -ONE))
        main = ring.subtract(ring.multiply(ring.shifted(x, fmpq(-1, 2)), ring.log(x)), x)
        return ring.scaled(ring.exp(ring.add(main, rest)), (2 * acb.pi()).sqrt())
    _, centre, small = ring.parts(x)
    if balls.is_gamma_pole(centre) and -centre < MAX_EXACT_FACTORS:
        steps = monomial(1 - centre)
        return ring.divide(gamma(ring, ring.add(x, steps)), rising(ring, x, steps))
    with series_length(ring.length):
        taylor = _coefficients(acb_series([acb(centre), 1]).gamma())
    return ring.composed(lambda k: taylor(k) if k else balls.gamma(centre), small)


def sine(ring: Asymptotics, x: Transseries, quarters: int) -> Transseries:
    """Of x plus so many quarter turns."""
    if ring.is_unbounded(x):
        ring.sign(x)  # it must be real
        return Transseries((), UNIT)
    _, centre, small = ring.parts(x)
    sin, cos = (SPECIAL_FUNCTIONS[kind](centre) for kind in (sp.sin, sp.cos))
    return ring.composed(lambda k: (sin, cos, -sin, -cos)[(k + quarters) % 4] / math.factorial(k), small)


def hyperbolic(ring: Asymptotics, x: Transseries, sign: int) -> Transseries:
    """cosh for the sign 1, and sinh for -1."""
    return ring.scaled(ring.add(ring.exp(x), ring.scaled(ring.exp(ring.scaled(x, -1)), sign)), fmpq(1, 2))


def error_function(ring: Asymptotics, x: Transseries) -> Transseries:
    """By 7.12.1 and 7.11.4."""
    square = ring.scaled(ring.multiply(x, x), -1)
    if ring.is_unbounded(x):
        return ring.add(monomial(fmpq(ring.sign(x))), Transseries((), ring.bound(ring.exp(square))))
    series = hypergeometric(ring, [monomial(fmpq(1, 2))], [monomial(fmpq(3, 2))], square)
    return ring.scaled(ring.multiply(x, series), 2 / acb.pi().sqrt())


def bessel(ring: Asymptotics, order: Transseries, x: Transseries, sign: int) -> Transseries:
    """I for the sign 1, and J for -1, by 10.39.9 and 10.16.9."""
    if (constant := as_constant(order)) is None or balls.is_gamma_pole(constant + 1):
        raise OutOfReach("no asymptotic series is known for a Bessel function of this order")
    half = ring.scaled(x, fmpq(1, 2))
    series = hypergeometric(ring, [], [monomial(constant + 1)], ring.scaled(ring.multiply(half, half), sign))
    return ring.scaled(ring.multiply(ring.power(half, constant), series), balls.reciprocal_gamma(constant + 1))


def hypergeometric(
    ring: Asymptotics, upper: Sequence[Transseries], lower: Sequence[Transseries], x: Transseries
) -> Transseries:
    ends = [-end for end in map(as_constant, upper) if end is not None and balls.is_gamma_pole(end)]
    if ends and min(ends) <= MAX_EXACT_FACTORS:
        return ring.add(*_terms(ring, upper, lower, x, int(min(ends)) + 1))
    if x == Transseries():
        return monomial(ONE)
    if len(upper) > len(lower) + 1 or any(ring.is_unbounded(b) and ring.sign(b) < 0 for b in lower):
        raise OutOfReach(_UNKNOWN)
    large_upper, large_lower = ([each for each in side if ring.is_unbounded(each)] for side in (upper, lower))
    if _has_falling_terms(ring, upper, lower, x):
        *terms, first_left_out = _terms(ring, upper, lower, x, ring.length + 1)
        return ring.add(*terms, Transseries((), ring.bound(first_left_out)))
    if not large_upper and not large_lower:
        return _at_large_argument(ring, upper, lower, x) if ring.is_unbounded(x) else _taylor(ring, upper, lower, x)
    if len(lower) == 1 and large_lower:
        for place, a in enumerate(upper):
            if ring.is_unbounded(a) and not ring.is_unbounded(rest := ring.subtract(lower[0], a)):
                return _reflected(ring, rest, [*upper[:place], *upper[place + 1 :]], lower[0], x)
        if len(upper) == 1 and (constant := as_constant(upper[0])) is not None:
            return _watson(ring, constant, lower[0], x)
    raise OutOfReach(_UNKNOWN)


def _terms(
    ring: Asymptotics, upper: Sequence[Transseries], lower: Sequence[Transseries], x: Transseries, count: int
) -> list[Transseries]:
    terms = [monomial(ONE)]
    for k in range(count - 1):
        numerator = ring.multiply(terms[-1], x, *(ring.shifted(a, k) for a in upper))
        terms.append(ring.divide(numerator, ring.multiply(monomial(fmpq(k + 1)), *(ring.shifted(b, k) for b in lower))))
    return terms


def _has_falling_terms(
    ring: Asymptotics, upper: Sequence[Transseries], lower: Sequence[Transseries], x: Transseries
) -> bool:
    """Whether each term of the defining series is of a smaller order than the one before, and bounds the rest."""
    large_upper, large_lower = ([each for each in side if ring.is_unbounded(each)] for side in (upper, lower))
    if not all(ring.is_unbounded(b) or ring.sign(b) > 0 for b in lower):
        return False
    if ring.tends_to_zero(ring.multiply(x, *large_upper)):
        return True
    if large_upper or not large_lower:
        return False
    if len(upper) <= len(lower):
        return ring.tends_to_zero(ring.divide(x, large_lower[0]))
    # 15.12.2
    return len(lower) == 1 and not ring.is_unbounded(x) and bool(balls.real(ring.parts(x)[1]) < 1)


def _reflected(
    ring: Asymptotics, difference: Transseries, others: Sequence[Transseries], c: Transseries, x: Transseries
) -> Transseries:
    """With c - a in place of a, by the transformation of Kummer (13.2.39) or of Pfaff (15.8.1)."""
    if not others:
        return ring.multiply(ring.exp(x), hypergeometric(ring, [difference], [c], ring.scaled(x, -1)))
    base = ring.subtract(monomial(ONE), x)
    outside = ring.exp(ring.multiply(ring.scaled(others[0], -1), ring.log(base)))
    return ring.multiply(
        outside, hypergeometric(ring, [difference, *others], [c], ring.divide(ring.scaled(x, -1), base))
    )


def _watson(ring: Asymptotics, a: Number, b: Transseries, x: Transseries) -> Transseries:
    """1F1(a; b; x) for a large b, by Watson's lemma on Euler's integral. Every second term gains an order."""
    c = ring.shifted(b, -a - 1)
    rate = ring.subtract(c, x)
    if ring.sign(rate) <= 0 or ring.is_unbounded(ring.divide(c, rate)):
        raise OutOfReach(_UNKNOWN)
    step = ring.power(rate, -ONE)
    before, terms = Transseries(), [monomial(ONE)]
    for k in range(2 * ring.length):
        pull = ring.scaled(ring.multiply(c, before, step), a + k - 1)
        before = terms[-1]
        terms.append(ring.scaled(ring.multiply(ring.subtract(ring.scaled(before, k), pull), step), (a + k) / (k + 1)))
    total = ring.add(*terms, Transseries((), ring.bound(ring.power(step, fmpq(ring.length)))))
    return ring.multiply(_gamma_ratio(ring, ring.shifted(b, -a), a), ring.power(rate, -a), total)


def _at_large_argument(
    ring: Asymptotics, upper: Sequence[Transseries], lower: Sequence[Transseries], x: Transseries
) -> Transseries:
    """The algebraic series of 16.11.7 and 16.8.8, beside which the exponential one is negligible."""
    tops, bottoms = ([value for value in map(as_constant, side) if value is not None] for side in (upper, lower))
    if len(tops) + len(bottoms) < len(upper) + len(lower) or len(upper) < len(lower) or not upper:
        raise OutOfReach(_UNKNOWN)
    if len(upper) == len(lower) == 1 and (ring.sign(x) > 0 or balls.is_gamma_pole(bottoms[0] - tops[0])):
        return _reflected(ring, monomial(bottoms[0] - tops[0]), [], lower[0], x)
    if ring.sign(x) > 0:
        raise OutOfReach(_UNKNOWN)
    size, parts = ring.scaled(x, -1), []
    argument = ring.scaled(ring.power(x, -ONE), -1 if len(upper) == len(lower) else 1)
    for place, a in enumerate(tops):
        others = [*tops[:place], *tops[place + 1 :]]
        if any(balls.integer(other - a) is not None for other in others):
            raise OutOfReach(_UNKNOWN)
        weight = math.prod(balls.gamma(other - a) * balls.reciprocal_gamma(other) for other in others)
        weight *= math.prod(balls.gamma(b) * balls.reciprocal_gamma(b - a) for b in bottoms)
        coefficient = _series_coefficient([a, *(1 + a - b for b in bottoms)], [1 + a - other for other in others])
        part = ring.multiply(ring.power(size, -a), ring.composed(coefficient, argument))
        parts += [ring.scaled(part, weight), Transseries((), part.error)]
    return ring.add(*parts)


def _series_coefficient(upper: Sequence[Number], lower: Sequence[Number]) -> Callable[[int], Number]:
    def coefficient(k: int) -> Number:
        numerator = math.prod((balls.rising(a, fmpq(k)) for a in upper), start=ONE)
        denominator = math.prod((balls.rising(b, fmpq(k)) for b in lower), start=fmpq(math.factorial(k)))
        if may_be_zero(denominator):
            raise Undefined if balls.is_exact(denominator) else Imprecise
        return numerator / denominator

    return coefficient


def _taylor(
    ring: Asymptotics, upper: Sequence[Transseries], lower: Sequence[Transseries], x: Transseries
) -> Transseries:
    """About the point to which all arguments tend, where the function is analytic."""
    _, centre, small = ring.parts(x)
    if len(upper) > len(lower) and not balls.real(centre) < 1:
        raise OutOfReach(_UNKNOWN)
    tops, bottoms = ([value for value in map(as_constant, side) if value is not None] for side in (upper, lower))
    if len(tops) + len(bottoms) < len(upper) + len(lower):
        if len(lower) == 1 and len(upper) == 2 and balls.real(centre) < 0:
            return _reflected(ring, ring.subtract(lower[0], upper[0]), upper[1:], lower[0], x)
        return _taylor_in_parameters(ring, upper, lower, x)
    weight = _series_coefficient(tops, bottoms)
    return ring.composed(
        lambda k: weight(k) * hypergeometric_value([a + k for a in tops], [b + k for b in bottoms], centre), small
    )


def _taylor_in_parameters(
    ring: Asymptotics, upper: Sequence[Transseries], lower: Sequence[Transseries], x: Transseries
) -> Transseries:
    """Each argument is read as a polynomial in the largest small scale u among them."""
    arguments = [ring.parts(each)[1:] for each in (*upper, *lower, x)]
    scales = [bound for _, small in arguments if (bound := ring.bound(small)) is not None]
    u = max(scales, key=cmp_to_key(ring.compare))
    powers = [UNIT, *(ring.raised(u, fmpq(k)) for k in range(1, ring.length + 1))]
    errors, polynomials = [powers.pop()], []
    for centre, small in arguments:
        if balls.size(centre) > _LARGEST_SUMMED:
            raise TooCostly("a hypergeometric function has arguments that are too large")
        coefficients = [acb(centre), *[acb(0)] * (ring.length - 1)]
        errors += [] if small.error is None else [small.error]
        for coefficient, scale in small.terms:
            degree = next((k for k, power in enumerate(powers) if not ring.compare(scale, power)), None)
            if degree is None:
                errors.append(scale)
            else:
                coefficients[degree] = acb(coefficient)
        polynomials.append(coefficients)
    centres = [centre for centre, _ in arguments]
    if any(map(balls.is_gamma_pole, centres[len(upper) : -1])):
        raise OutOfReach(_UNKNOWN)
    with series_length(ring.length):
        *parameters, argument = map(acb_series, polynomials)
        taylor = _coefficients(acb_series.hypgeom(parameters[: len(upper)], parameters[len(upper) :], argument))
    first = hypergeometric_value(centres[: len(upper)], centres[len(upper) : -1], centres[-1])
    return ring.series((Monomial(taylor(k) if k else first, power) for k, power in enumerate(powers)), errors)
