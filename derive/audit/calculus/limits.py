"""The limit of a formula at a point: from its asymptotic series, or else by exact algebra."""

import math

import sympy as sp
from flint import acb, fmpq

from derive.algebra import balls
from derive.algebra.balls import ONE, NoValue, Number, OutOfReach, Undefined
from derive.audit.calculus.algebraic import by_algebra
from derive.audit.calculus.asymptotic import Asymptotics, TooShort, Transseries, monomial, power_of_t
from derive.audit.calculus.context import Context
from derive.audit.calculus.expansion import Expansion, FixedPole, Periodic, rings

# An integer variable is followed along each of its remainders, as (-1)^n and floor(n/3) need.
_PERIODS = (1, 2, 12)


def paths(ring: Asymptotics, target: Number, period: int = 1) -> list[Transseries]:
    """The variable as a series in t, for each remainder. A finite target is approached from above."""
    if type(target) is not float:
        return [ring.shifted(monomial(ONE, power_of_t(-1)), target)]
    step = monomial(fmpq(period if target > 0 else -period), power_of_t(1))
    return [ring.shifted(step, remainder) for remainder in range(period)]


def limit(expression: sp.Limit, at: Context) -> Number:
    try:
        return _by_series(expression, at)
    except (NoValue, FixedPole):
        raise
    except Undefined:
        raise NoValue("a limit runs through points at which its formula has no real value") from None
    except OutOfReach:
        if (found := by_algebra(expression, at)) is None:
            raise
        return found


def _by_series(expression: sp.Limit, at: Context) -> Number:
    body, variable, end, _ = expression.args
    target = at.extended(end)
    trouble: OutOfReach = TooShort()
    for period in _PERIODS if variable.is_integer else (1,):
        for ring in rings(at):
            try:
                found = [_along(Expansion(ring, variable, path, at), body) for path in paths(ring, target, period)]
            except TooShort as error:
                trouble = error
            except Periodic as error:
                trouble = error
                break
            else:
                if any(may_diverge for _, may_diverge in found):
                    at.guess(finite=expression)
                return _common([value for value, _ in found], at)
        if not (isinstance(trouble, Periodic) or body.has(sp.floor)):
            break
    raise trouble


def _along(expansion: Expansion, body: sp.Expr) -> tuple[Number, bool]:
    while isinstance(body, sp.Piecewise):
        body = expansion.branch(body)
    if body in (sp.oo, -sp.oo):
        return math.copysign(math.inf, body), False
    return expansion.ring.limit(expansion.series(body))


def _common(values: list[Number], at: Context) -> Number:
    first = values[0]
    for other in values[1:]:
        exact = all(type(x) is float or balls.is_exact(x) for x in (first, other))
        if type(first) is type(other) and exact and first == other:
            continue
        if exact or float in (type(first), type(other)) or not acb(first).overlaps(acb(other)):
            raise NoValue("a limit does not exist, for it differs along the remainders of its variable")
        at.guess()
    return first
