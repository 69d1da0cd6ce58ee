"""The formulas that a verdict rests on, checked against the reference, so that a fault of ours shows as ours."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import sympy as sp
from flint import acb, arb, ctx, fmpq

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Number, Undefined
from derive.algebra.evaluation import Point, exact, symbols_of
from derive.audit.calculus.context import MARGIN_DIGITS, SPARE_DIGITS
from derive.audit.distributions import AnyDistribution
from derive.audit.evaluation import FIRST_PRECISION, ClaimEvaluator
from derive.audit.oracles import FromReference
from derive.audit.problem import Problem
from derive.audit.sampling import spelled
from derive.language import quantities as q

_DIGITS = 24
_PRECISION = 160
_SCALES = (40, 400)
_WITH_A_LIMIT = (
    q.Mean,
    q.Variance,
    q.Fano,
    q.Moment,
    q.FactorialMoment,
    q.Probability,
    q.Occupancy,
    q.Generating,
    q.Flux,
    q.Covariance,
    q.Expectation,
)
_full_reference = lru_cache(maxsize=16)(FromReference)


class OurFault(Exception):
    """A derived formula is wrong."""


def _instances(problem: Problem, point: Point) -> list[tuple[q.Quantity, ClaimEvaluator]]:
    """Each derived quantity at the point; where it has the index of a sum or a limit's variable, at a few values."""
    found = []
    for quantity in problem.quantities:
        is_derived = problem.has_law or not isinstance(quantity, q.Probability)
        form = problem.oracle.form(quantity)
        if is_derived and form is not None:
            bound = quantity.free_symbols - point.keys()
            for k in range(3 if bound else 1):
                extra = {symbol: fmpq(k) if symbol.is_integer else fmpq(k + 1, 4) for symbol in bound}
                found.append((quantity, ClaimEvaluator({**point, **extra}, problem.oracle)))
    return found


def _differ(derived: Number, numeric: Number, digits: int) -> bool:
    if float in (type(derived), type(numeric)):
        return type(derived) is not type(numeric)
    tolerance = arb(10) ** -min(_DIGITS, digits + SPARE_DIGITS - MARGIN_DIGITS)
    return acb(derived - numeric).abs_lower() > balls.size(numeric) * tolerance


def _shown(x: Number) -> str:
    return "inf" if type(x) is float else balls.real(x).str(15, radius=False)


def crosscheck(problem: Problem, points: Sequence[Point]) -> str | None:
    """A remark on the check, made at the first of the points that the reference can solve. Raises OurFault."""
    if problem.derived is None or not points or not _instances(problem, points[0]):
        return None
    reason = ""
    with ctx.workprec(FIRST_PRECISION):
        for point in points:
            checked, unchecked = set(), set()
            for quantity, at in _instances(problem, point):
                try:
                    concrete = at.concrete(quantity)
                    if isinstance(problem.derived, AnyDistribution) and isinstance(quantity, q.Ddt):
                        at = ClaimEvaluator(problem.derived.around(concrete, at.point), problem.oracle)
                    derived = at.extended(problem.closed_value(quantity))
                    with ctx.workprec(_PRECISION):
                        numeric = problem.derived.by_reference(concrete, at.point)
                except (Undefined, Imprecise) as error:
                    reason = str(error) or "no value was found"
                    unchecked.add(quantity.spelling)
                    continue
                if _differ(derived, numeric, problem.oracle.digits):
                    raise OurFault(
                        f"its formula for {concrete} gives {_shown(derived)} at {spelled(point)}, "
                        f"and its reference gives {_shown(numeric)}"
                    )
                checked.add(quantity.spelling)
            if checked:
                rest = f" It has no value for {', '.join(sorted(unchecked - checked))}." if unchecked - checked else ""
                return f"The reference agrees with the derived {', '.join(sorted(checked))}.{rest}"
    return f"The reference could not check the derived formulas: {reason}."


def check_reduction(problem: Problem, point: Point) -> None:
    """The full model must approach the reduced one as the fast parameters grow. Raises OurFault."""
    model = problem.claim.model
    if model.start is None and problem.derived and (reduction := problem.derived.derivation.reduction):
        model = replace(model, start=reduction.full.start)
    fast = _fast_names(problem)
    with ctx.workprec(_PRECISION):
        for quantity, at in _instances(problem, point):
            if not isinstance(quantity, _WITH_A_LIMIT):
                continue
            try:
                rates = {name: at.value(problem.setting.values.get(name, name)) for name in model.parameters}
                concrete, reduced, full = at.concrete(quantity), at.value(quantity), []
                for scale in _SCALES:
                    scaled = {name: x * scale if name.name in fast else x for name, x in rates.items()}
                    full.append(_full_reference(model).number(concrete, scaled))
            except (Undefined, Imprecise):
                continue
            before, after = (balls.size(x - reduced) for x in full)
            if after > 0.6 * before and after > balls.size(reduced) / 10:
                raise OurFault(
                    f"its reduced model gives {concrete} = {_shown(reduced)} at {spelled(point)}, "
                    f"and the full model stays near {_shown(full[-1])} as the fast parameters grow"
                )


def multiplies_a_vanishing_quantity(problem: Problem, point: Point) -> bool:
    """Whether a lone fast parameter multiplies a quantity whose limit is 0. The product has a limit of its own."""
    fast = _fast_names(problem)
    scaled = {variable: 2 * variable for variable in problem.variables if variable.name in fast}
    for product in problem.open.atoms(sp.Mul):
        vanishing = [part for part in product.atoms(q.Quantity) if problem.oracle.form(part) == 0]
        if vanishing and symbols_of(product) & scaled.keys():
            numbers = {variable: exact(value) for variable, value in point.items()}
            product = product.xreplace(dict.fromkeys(product.atoms(q.Quantity), sp.pi))
            if product.xreplace(scaled).subs(numbers) != product.subs(numbers):
                return True
    return False


def fails_only_at_finite_speed(problem: Problem, point: Point) -> bool:
    """Whether the gap of a reduced equality fades as the fast parameters grow, as a full model's formula's does."""
    if not isinstance(problem.statement, sp.Eq):
        return False
    faster = point | {variable: x * 10**20 for variable, x in point.items() if str(variable) in _fast_names(problem)}
    with ctx.workprec(FIRST_PRECISION), suppress(Undefined, Imprecise):
        gap = problem.statement.lhs - problem.statement.rhs
        before, after = (acb(ClaimEvaluator(each, problem.oracle).value(gap)) for each in (point, faster))
        return not after.contains(0) and after.abs_upper() * 10**10 < before.abs_lower()
    return False


def _fast_names(problem: Problem) -> Sequence[str]:
    return problem.claim.fast or [parameter.name for parameter in problem.claim.model.fast]
