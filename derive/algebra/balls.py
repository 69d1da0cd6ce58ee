"""Functions of exact fractions and complex balls. A result is exact, or a ball that holds the true value.

Balls are computed at FLINT's current precision, which callers set with `flint.ctx.workprec`.
"""

from collections.abc import Sequence
from typing import Any

import mpmath
import sympy as sp
from flint import acb, acb_poly, arb, ctx, fmpq, fmpq_poly, fmpz

Number = Any  # an fmpq, an acb, or plus or minus math.inf
ZERO, ONE = fmpq(0), fmpq(1)
MAX_EXACT_BITS = 6000
MAX_EXACT_FACTORS = 300
MAX_TERMS = 4096
DIGITS = 50  # two values that share this many agree


class Undefined(Exception):
    """The formula has no value at this point: a pole, or a complex value where a real one is needed."""


class Imprecise(Exception):
    """The value was not pinned down; more precision may do it."""


class OutOfReach(Imprecise):
    """The value was not pinned down, and more precision will not do it."""


class TooCostly(OutOfReach):
    """There is a method, but the numbers at this point are too large for it."""


class MayDiverge(OutOfReach):
    """An integral was not shown to converge."""


class MayHavePole(TooCostly):
    """An integrand was not bounded within its range."""


class NotAnalytic(Imprecise):
    """A kink, a step or a branch cut may lie within the disc."""


class NoValue(OutOfReach):
    """A limit or a derivative was shown not to exist."""


def is_exact(x: Number) -> bool:
    return type(x) is fmpq


def integer(x: Number) -> int | None:
    return int(x.p) if type(x) is fmpq and x.q == 1 else None


def as_integer(x: Number) -> int:
    """For a value that must be one, such as the limit of a sum."""
    found = integer(x)
    if found is None:
        raise Undefined if is_exact(x) else Imprecise
    return found


def bounded(x: Number) -> Number:
    """A fraction becomes a ball once it is too long to be cheap."""
    return acb(x) if type(x) is fmpq and x.height_bits() > MAX_EXACT_BITS else x


def real(x: Number) -> arb:
    ball = acb(x)
    if not ball.imag.contains(0):
        raise Undefined
    return ball.real


def size(x: Number) -> arb:
    """An upper bound on the modulus."""
    return acb(x).abs_upper()


def log2(x: arb) -> float:
    """Of a positive number, which may be far outside the range of a float."""
    return float(x.mid().log() / arb.const_log2())


def fraction(x: Number) -> fmpq:
    """The value itself, or the middle of its ball."""
    if is_exact(x):
        return x
    mantissa, exponent = real(x).mid().man_exp()
    if abs(exponent) > 10 * MAX_EXACT_BITS:
        raise TooCostly("a value is too far from 1")
    return fmpq(mantissa) * fmpq(2) ** int(exponent)


def as_float(ball: arb, precision: int) -> sp.Float:
    mantissa, exponent = map(int, ball.mid().man_exp())
    return sp.Float(mpmath.mpf((mantissa, exponent), prec=precision), precision=precision)


def widened(x: Number, error: arb) -> acb:
    ball, margin = acb(x), arb(0, error)
    return ball + (acb(margin) if ball.imag.is_zero() else acb(margin, margin))


def negligible_share() -> arb:
    """The relative size at which the rest of an infinite sum, product or integral is cut off."""
    return arb(2) ** -int(max(0.6 * ctx.prec, ctx.prec - 128))


def disc(radius: arb) -> acb:
    """A ball that holds every complex number up to this size."""
    return acb(arb(0, radius), arb(0, radius))


def power(base: Number, exponent: Number) -> Number:
    if is_exact(base) and base == 0:
        if exponent == 0:
            return ONE
        if real(exponent) > 0:
            return ZERO
        raise Undefined if real(exponent) < 0 else Imprecise
    if is_exact(base) and base == 1:
        return ONE
    if is_exact(base) and is_exact(exponent) and base.height_bits() * abs(exponent) <= MAX_EXACT_BITS:
        if exponent.q == 1:
            return base ** int(exponent.p)
        if base > 0 and exponent.q <= base.height_bits():
            degree = int(exponent.q)
            root = fmpq(base.p.root(degree), base.q.root(degree))
            if root**degree == base:
                return root ** int(exponent.p)
    if is_exact(exponent) and exponent.q == 2:
        return acb(base).sqrt() ** acb(exponent.p)
    return acb(base) ** acb(exponent)


def exp(x: Number) -> Number:
    return ONE if is_exact(x) and x == 0 else acb(x).exp()


def log(x: Number) -> Number:
    if is_exact(x) and x == 0:
        raise Undefined
    return ZERO if is_exact(x) and x == 1 else acb(x).log()


def absolute(x: Number) -> Number:
    """Around a real number other than 0, the ball also holds the analytic continuation, which is x or -x."""
    if type(x) is not acb:
        return abs(x)
    if x.imag.contains(0) and not x.real.contains(0):
        return acb(abs(x)).union(x if x.real > 0 else -x)
    return acb(abs(x))


def floor(x: Number) -> fmpq:
    below = x.floor() if is_exact(x) else real(x).floor().unique_fmpz()
    if below is None:
        raise Imprecise
    return fmpq(below)


def largest(*values: Number) -> Number:
    if all(map(is_exact, values)):
        return max(values)
    best = values[0]
    for other in values[1:]:
        if real(other) > real(best):
            best = other
        elif not real(other) < real(best):
            best = acb(real(best).max(real(other)))
    return best


def is_gamma_pole(x: Number) -> bool:
    return is_exact(x) and x.q == 1 and x <= 0


def gamma(x: Number) -> Number:
    if is_gamma_pole(x):
        raise Undefined
    n = integer(x)
    return fmpq(fmpz.fac_ui(n - 1)) if n is not None and n <= MAX_EXACT_FACTORS else acb(x).gamma()


def reciprocal_gamma(x: Number) -> Number:
    return ZERO if is_gamma_pole(x) else 1 / gamma(x)


def polygamma(order: Number, x: Number) -> Number:
    if is_gamma_pole(x):
        raise Undefined
    return acb(x).polygamma(acb(order))


def rising(x: Number, count: Number) -> Number:
    n = integer(count)
    if n is None:
        return gamma(x + count) * reciprocal_gamma(x)
    if n < 0:
        return power(rising(x + count, -count), -ONE)
    if is_gamma_pole(x):
        return ZERO if n > -x else (-1) ** (n % 2) * rising(1 - x - count, count)
    if is_exact(x) and n <= MAX_EXACT_FACTORS and n * x.height_bits() <= MAX_EXACT_BITS:
        top, bottom, product = int(x.p), int(x.q), 1
        for factor in range(top, top + n * bottom, bottom):
            product *= factor
        return fmpq(product, bottom**n)
    return acb(x).rising(acb(count))


def binomial(top: Number, bottom: Number) -> Number:
    k = integer(bottom)
    if k is None:
        return gamma(top + 1) * reciprocal_gamma(bottom + 1) * reciprocal_gamma(top - bottom + 1)
    return ZERO if k < 0 else rising(top - bottom + 1, bottom) / gamma(bottom + 1)


def negated_roots(coefficients: Sequence[Number]) -> list[Number]:
    """The values of `roots.Root`, with multiplicity, in an order that the coefficients fix."""
    if not all(map(is_exact, coefficients)):
        try:
            return [-root for root in acb_poly([*map(acb, coefficients), 1]).roots(tol=arb(2) ** (20 - ctx.prec))]
        except ValueError:
            raise Imprecise from None
    values = []
    for factor, multiplicity in fmpq_poly([*coefficients, 1]).factor()[1]:
        linear = factor.degree() == 1
        values += multiplicity * ([factor[0] / factor[1]] if linear else [-root for root, _ in factor.complex_roots()])
    return values
