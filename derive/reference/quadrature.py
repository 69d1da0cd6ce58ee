"""Means over a gamma, lognormal or beta variable, by the trapezoid rule in a variable in which the tails fall fast."""

import itertools
from collections.abc import Callable, Sequence
from decimal import Decimal, getcontext
from functools import lru_cache

import mpmath
import sympy as sp

from derive.reference.estimates import NOTHING, Estimate
from derive.reference.limits import ONE, ZERO, Unresolved, mpmath_context
from derive.reference.rates import as_decimal

Integrand = Callable[[sp.Rational, int], Estimate]  # from the variable's value, and the accuracy that is needed there
_DIGITS = 45  # of nodes and weights
_MOST_HALVINGS = 7
_FARTHEST = 10**4  # the logarithm of a node


@lru_cache(maxsize=4096)
def _node(distribution: str, arguments: tuple[sp.Expr, ...], place: float) -> tuple[sp.Rational, Decimal]:
    """The variable's value, and its density by the place."""
    mp = mpmath_context(2 * _DIGITS)
    (first, second), u = (mp.mpf(argument.evalf(mp.dps)) for argument in arguments), mp.mpf(place)
    if distribution == "lognormal":
        variance = mp.log1p(second**2)
        logarithm, density = mp.log(first) - variance / 2 + mp.sqrt(variance) * u, mp.npdf(u)
    elif distribution == "gamma":
        width, bend = 1 / mp.sqrt(1 + first), mp.exp(-u / 2) / (1 + first)
        y = mp.log(1 + first) + width * (u - 2 * bend)
        logarithm, density = y + mp.log(second), mp.exp(first * y - mp.exp(y) - mp.loggamma(first)) * width * (1 + bend)
    else:
        width = min(mp.sqrt(1 / first + 1 / second), 1.5)
        logarithm = mp.log((1 + first) / (1 + second)) + 3 * width * mp.sinh(u / 3)
        density = mp.exp(first * logarithm - (first + second) * mp.log1p(mp.exp(logarithm)))
        density *= width * mp.cosh(u / 3) / mp.beta(first, second)
    if abs(logarithm) > _FARTHEST:
        raise Unresolved(f"the mean over a {distribution} variable does not converge in its tails")
    value = _rational(mpmath_context(_DIGITS).exp(logarithm))
    return value / (1 + value) if distribution == "beta" else value, as_decimal(density)


def _rational(number: mpmath.mpf) -> sp.Rational:
    _, mantissa, exponent, _ = number._mpf_
    return sp.Integer(int(mantissa)) * sp.Integer(2) ** int(exponent)


@lru_cache(maxsize=64)
def _gauss(distribution: str, arguments: tuple[sp.Expr, ...], size: int) -> list[tuple[sp.Rational, Decimal]]:
    """Nodes and weights that are exact for polynomials of a degree below twice the size, from the law's moments."""
    mp = mpmath_context(4 * _DIGITS)
    first, second = (mp.mpf(argument.evalf(mp.dps)) for argument in arguments)
    if distribution == "lognormal":
        scale, moments = first, [(1 + second**2) ** (k * (k - 1) // 2) for k in range(2 * size)]
    else:
        scale = first * second if distribution == "gamma" else first / (first + second)
        moments = [mp.rf(first, k) / first**k for k in range(2 * size)]
        if distribution == "beta":
            moments = [x * (first + second) ** k / mp.rf(first + second, k) for k, x in enumerate(moments)]
    lower = mp.cholesky(mp.matrix([moments[k : k + size] for k in range(size)])) ** -1
    nodes, vectors = mp.eigsy(lower * mp.matrix([moments[k + 1 : k + 1 + size] for k in range(size)]) * lower.T)
    short = mpmath_context(_DIGITS)
    return [(_rational(short.mpf(scale * nodes[k])), as_decimal(vectors[0, k] ** 2)) for k in range(size)]


def of_polynomial(
    distribution: str, arguments: Sequence[sp.Expr], function: Integrand, accuracy: int
) -> Estimate | None:
    """The mean of a function that two rules of Gauss show to be a polynomial of low degree; else None."""
    if 0 in arguments:
        return None
    rules = (_gauss(distribution, tuple(arguments), size) for size in (3, 4))
    rough, fine = (sum((function(node, accuracy) * weight for node, weight in rule), NOTHING) for rule in rules)
    error = rough.error + fine.error + abs(fine.value).scaleb(8 - _DIGITS)
    return Estimate(fine.value, error) if abs(fine.value - rough.value) <= error else None


def expected(
    distribution: str, arguments: Sequence[sp.Expr], function: Integrand, accuracy: int, is_tame: bool = False
) -> Estimate:
    """Of a function that is analytic. A tame one does not rise again once it has died away."""
    if distribution == "lognormal" and arguments[1] == 0:
        return function(arguments[0], accuracy)
    negligible = ONE.scaleb(-min(accuracy, 30))

    def term(place: float) -> tuple[Estimate, Decimal]:
        value, density = _node(distribution, tuple(arguments), place)
        return function(value, max(accuracy + 2 + min(density.adjusted(), 0), accuracy // 3)) * density, density

    terms, ends = [term(0.0)[0]], []
    for direction in (-1, 1):
        sizes = [abs(terms[0].value) + terms[0].error]
        for place in itertools.count(direction, direction):
            found, density = term(float(place))
            terms.append(found)
            sizes.append(abs(found.value))
            small = max(negligible * sum(abs(x.value) for x in terms), found.error)
            if sizes[-1] <= min(small, sizes[-2] + found.error) and density < (
                ONE.scaleb(-4) if is_tame and any(x.value for x in terms) else negligible
            ):
                break
        ends.append(place)
    total, gap, step = sum(terms, NOTHING), None, 1.0
    size = sum((abs(x.value) for x in terms), ZERO)
    for _ in range(_MOST_HALVINGS):
        middles = (ends[0] + step * (index + 0.5) for index in range(round((ends[1] - ends[0]) / step)))
        finer = (total + sum((term(place)[0] for place in middles), NOTHING) * Decimal(step)) * Decimal("0.5")
        # The error falls faster with each halving, so it falls at least as it just did.
        before, gap = gap, abs(finer.value - total.value)
        error = gap * min(gap / before, ONE) if before and gap < size.scaleb(-8) else gap
        total, step = finer, step / 2
        if error <= negligible * size + total.error:
            return Estimate(
                total.value, total.error + error + size.scaleb(-min(_DIGITS - 8, getcontext().prec)) + negligible * size
            )
    raise Unresolved(f"the mean over a {distribution} variable does not converge")
