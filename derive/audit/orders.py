"""The order at which the error of an approximation falls."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

import sympy as sp
from flint import ctx

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Undefined
from derive.algebra.evaluation import Point
from derive.audit.calculus.asymptotic import Scale, may_be_zero
from derive.audit.calculus.expansion import Expansion, rings
from derive.audit.calculus.limits import paths
from derive.audit.evaluation import FIRST_PRECISION, ClaimEvaluator
from derive.audit.problem import Problem
from derive.audit.rewriting import equalities
from derive.language.meaning import read_value, value

_POINTS = 4
_BEYOND = 20
_MOST_DENOMINATOR = 12


def order_found(problem: Problem, points: Sequence[Point]) -> str:
    """The least k at the points for which the error goes as the small parameter to the k; "" if it is no power."""
    assert problem.claim.limit
    name, target = problem.claim.limit
    variable, end = read_value(name, problem.scope), read_value(target.text, problem.scope)
    orders: list[Fraction] = []
    for pair in equalities(problem.conclusion) if variable.is_Symbol else ():
        left, right = (problem.closed_value(value(side, problem.scope)) for side in pair.children)
        for point in points[:_POINTS]:
            with ctx.workprec(FIRST_PRECISION), suppress(Undefined, Imprecise):
                scale = _leading_scale(left - right, variable, end, ClaimEvaluator(point, problem.oracle))
                if scale is None:
                    continue
                if (order := _order(scale)) is None:
                    return ""
                orders.append(order)
    if not orders:
        return ""
    return str(min(orders)) if min(orders) <= _BEYOND else f"above {_BEYOND}"


def _leading_scale(error: sp.Expr, variable: sp.Symbol, end: sp.Expr, at: ClaimEvaluator) -> Scale | None:
    """None if no term is seen."""
    for ring in rings(at):
        series = Expansion(ring, variable, paths(ring, at.extended(end))[0], at).series(error)
        if scales := [scale for coefficient, scale in series.terms if not may_be_zero(coefficient)]:
            return scales[0]
    return None


def _order(scale: Scale) -> Fraction | None:
    if scale.growth:
        return Fraction(_BEYOND + 1) if balls.real(scale.growth[0].coefficient) < 0 else None
    power, *logarithms = scale.powers or (balls.ZERO,)
    if logarithms or not balls.is_exact(power) or power.q > _MOST_DENOMINATOR:
        return None
    return Fraction(-int(power.p), int(power.q))
