"""The derivative of a formula at a point.

Where the formula is analytic, Cauchy's estimate bounds the error of a finite difference. Where branches meet, the
expansions from both sides must agree with each other and with the value.
"""

import math

import sympy as sp
from flint import arb, ctx, fmpq

from derive.algebra import balls
from derive.algebra.balls import ONE, ZERO, Imprecise, NoValue, Number, OutOfReach, TooCostly
from derive.audit.calculus.asymptotic import (
    Asymptotics,
    TooShort,
    Transseries,
    is_zero,
    may_be_zero,
    monomial,
    power_of_t,
)
from derive.audit.calculus.context import Context
from derive.audit.calculus.expansion import Expansion, rings


def derivative(expression: sp.Derivative, at: Context) -> Number:
    *inner, (variable, count) = expression.variable_count
    body, order = sp.Derivative(expression.expr, *inner) if inner else expression.expr, int(count)
    if at.on_disc:
        radius, spread = _spread(body, variable, at)
        return balls.disc(spread * math.factorial(order) / radius**order)
    value = at.value(body)
    try:
        return _by_differences(body, variable, order, at)
    except Imprecise as trouble:
        try:
            return _from_both_sides(body, variable, order, value, at)
        except NoValue:
            raise
        except OutOfReach:
            raise trouble from None


def substitution(expression: sp.Subs, at: Context) -> Number:
    there = at
    for variable, place in zip(expression.variables, expression.point, strict=True):
        there = there.moved(variable, at.value(place))
        if at.on_disc:
            there.on_disc = at.on_disc | {variable}
    return there.extended(expression.expr)


def _spread(body: sp.Expr, variable: sp.Symbol, at: Context) -> tuple[fmpq, arb]:
    """The radius of a disc on which the formula is analytic, and how far its values there lie from a constant."""
    centre = at.value(variable)
    radius = (abs(balls.fraction(centre)) or ONE) / 2 ** (ctx.prec // 10)
    around = at.moved(variable, balls.disc(arb(radius)) + centre)
    around.on_disc = at.on_disc | {variable}
    values = around.value(body)
    return radius, arb(0) if balls.is_exact(values) else balls.size(values - values.mid())


def _by_differences(body: sp.Expr, variable: sp.Symbol, order: int, at: Context) -> Number:
    """They look backward, for a generating function ends at 1."""
    centre, (radius, spread) = at.value(variable), _spread(body, variable, at)
    if spread.is_zero():
        return ZERO
    bits = 2 * ctx.prec // 3 + order * (ctx.prec // 10)
    if order * bits > 60 * ctx.prec:
        raise TooCostly("the order of a derivative is too high")
    step = radius / 2**bits
    with ctx.workprec(ctx.prec + order * (bits + ctx.prec // 10)):
        values = (at.moved(variable, centre - k * step).value(body) for k in range(order + 1))
        difference = sum((-1) ** k * math.comb(order, k) * value for k, value in enumerate(values)) / step**order
        next_derivative = math.factorial(order + 1) * spread * (2 / radius) ** (order + 1)
        return balls.widened(difference, order * step * next_derivative)


def _from_both_sides(body: sp.Expr, variable: sp.Symbol, order: int, value: Number, at: Context) -> Number:
    centre = at.value(variable)
    for ring in rings(at, order):
        paths = (ring.shifted(monomial(fmpq(side), power_of_t(-1)), centre) for side in (1, -1))
        try:
            right, left = (_taylor(ring, Expansion(ring, variable, path, at).series(body), order, at) for path in paths)
        except TooShort:
            continue
        pairs = [(right[0], value), *((right[k], (-1) ** k * left[k]) for k in range(order + 1))]
        for one, other in pairs:
            _require_zero(one - other, at)
        return right[order] * math.factorial(order)
    raise OutOfReach("a derivative was not shown to exist")


def _taylor(ring: Asymptotics, series: Transseries, order: int, at: Context) -> list[Number]:
    """The coefficients of the powers of 1/t up to the order. No other term may be as large as those."""
    powers = [power_of_t(-k) for k in range(order + 1)]
    if series.error is not None and ring.compare(series.error, powers[-1]) >= 0:
        raise TooShort
    coefficients = [ZERO] * (order + 1)
    for coefficient, scale in series.terms:
        degree = next((k for k, power in enumerate(powers) if not ring.compare(scale, power)), None)
        if degree is not None:
            coefficients[degree] = coefficient
        elif ring.compare(scale, powers[-1]) > 0:
            _require_zero(coefficient, at)
    return coefficients


def _require_zero(x: Number, at: Context) -> None:
    if not may_be_zero(x):
        raise NoValue("a derivative does not exist, for its formula has a step or a kink")
    if not is_zero(x):
        at.guess()
