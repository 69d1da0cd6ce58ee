"""Formulas in one exponential, such as (1 + h)^lam, rewritten so that they neither overflow nor cancel."""

from dataclasses import dataclass

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from derive.algebra.field import shorter, sign

_MAX_DEGREE = 6


@dataclass(frozen=True)
class Decaying:
    """A quotient of two forms of one degree in Q = exp(exponent) <= 1 and C = 1 - Q. Entry k goes with Q^k."""

    exponent: sp.Expr
    numerator: tuple[sp.Expr, ...]
    denominator: tuple[sp.Expr, ...]

    def form(self, coefficients: tuple[sp.Expr, ...]) -> sp.Expr:
        q, c, degree = sp.exp(self.exponent, evaluate=False), -expm1(self.exponent), len(coefficients) - 1
        if all(x == coefficients[0] * sp.binomial(degree, k) for k, x in enumerate(coefficients)):
            return coefficients[0]
        return sp.Add(*(x * q**k * c ** (degree - k) for k, x in enumerate(coefficients)))


def exponentials(expression: sp.Basic) -> list[sp.Expr]:
    powers = {power for power in expression.atoms(sp.Pow) if not power.exp.is_Rational}
    return sorted(powers | expression.atoms(sp.exp), key=sp.default_sort_key)


def logarithm(exponential: sp.Expr) -> sp.Expr:
    if isinstance(exponential, sp.exp):
        return exponential.exp
    excess = shorter(exponential.base - 1)
    if sign(excess) == -1:
        return -exponential.exp * log1p(sp.cancel(1 / exponential.base - 1))
    return exponential.exp * log1p(sp.cancel(excess))


def decaying(expression: sp.Expr) -> Decaying | None:
    """None unless the expression is a rational function of one exponential whose exponent has a known sign."""
    found = exponentials(expression)
    if not found or expression.has(sp.hyper, sp.Piecewise, sp.Sum):
        return None
    first = logarithm(found[0])
    direction = sign(first.replace(log1p, lambda x: x))
    if not direction:
        return None
    exponent, q, c = -direction * first, sp.Dummy(), sp.Dummy()
    multiples = {power: sp.cancel(logarithm(power) / exponent) for power in found}
    if not all(k.is_Integer and abs(k) <= _MAX_DEGREE for k in multiples.values()):
        return None
    in_q = expression.xreplace({power: q**k for power, k in multiples.items()})
    if not in_q.is_rational_function(q):
        return None
    sides = [sp.Poly(side, q) for side in sp.cancel(sp.together(in_q)).as_numer_denom()]
    degree = max(1, *(side.degree() for side in sides))
    forms = [sp.Poly(sum(x * q**k * (c + q) ** (degree - k) for (k,), x in side.terms()), q, c) for side in sides]
    numerator, denominator = (tuple(shorter(form.nth(k, degree - k)) for k in range(degree + 1)) for form in forms)
    return Decaying(exponent, numerator, denominator)


def stabilised(expression: sp.Expr) -> sp.Expr:
    found = decaying(expression)
    return found.form(found.numerator) / found.form(found.denominator) if found else expression
