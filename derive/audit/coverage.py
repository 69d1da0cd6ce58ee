"""The parts of a claim's assumptions that a sample of fractions misses: irrational points, and the far ends."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import sympy as sp
from flint import ctx, fmpq
from sympy.core.relational import Relational

from derive.algebra.balls import Imprecise, Undefined
from derive.algebra.evaluation import Point, Truth
from derive.algebra.field import Field
from derive.audit import boundaries
from derive.audit.calculus.context import Oracle
from derive.audit.evaluation import FIRST_PRECISION, ClaimEvaluator, truth_at
from derive.audit.problem import Problem
from derive.model.writing import formula_as_text

_DECADES = (*(2**k for k in range(1, 10)), 1000)


def linear_variables(gap: sp.Expr, variables: Sequence[sp.Symbol]) -> list[sp.Symbol]:
    """The real variables whose value is a fraction where the gap is 0 and the others are fractions."""
    field = Field([gap])
    if not all(generator.is_Symbol for generator in field.generators):
        return []
    numerator = field.of(gap).numerator
    reals = [x for x in variables if x in field.generators and not x.is_integer]
    return [x for x in reals if {len(powers) for powers, _ in field.factors(numerator, x)} == {2}]


def _has_only_sampled_zeros(gap: sp.Expr, variables: Sequence[sp.Symbol]) -> bool:
    if all(x.is_integer for x in gap.free_symbols) and not gap.has(sp.Function):
        return True
    field = Field([gap])
    factors = sp.Mul.make_args(field.expression(field.of(gap)).as_numer_denom()[0])
    bases = [factor.as_base_exp()[0] for factor in factors if not (factor.is_number or factor.is_positive)]
    return all(
        linear_variables(base, variables) or all(x.is_integer for x in base.free_symbols or variables) for base in bases
    )


def irrational_points(problem: Problem, held: Sequence[Point]) -> str | None:
    """Why the claim may fail, or have no value, at points that are no fractions."""
    statement, variables = problem.statement, set(problem.variables)
    assumed = [test for test in problem.assumptions if test not in (*problem.conditions, *problem.premises)]
    tests = sp.Tuple(*assumed, *(test for choice in statement.atoms(sp.Piecewise) for _, test in choice.args))
    for test in sorted(tests.atoms(sp.Eq), key=str):
        gap = test.lhs - test.rhs
        if (
            gap.free_symbols <= variables
            and not gap.has(sp.floor, sp.oo)
            and not _has_only_sampled_zeros(gap, problem.variables)
        ):
            return f"no proof was found, and {formula_as_text(test)} may hold at points that are no fractions"
    inequalities = sp.Tuple(*(test for test in statement.atoms(Relational) if not isinstance(test, sp.Eq)))
    for wave in sorted(inequalities.atoms(sp.sin, sp.cos), key=str):
        if any(variable.is_integer for variable in wave.free_symbols & variables):
            return f"no proof was found, and {formula_as_text(wave)} may come nearest to its bounds at any large count"
    for derivative in statement.atoms(sp.Derivative):
        for test in sorted(sp.Tuple(*boundaries.branches(derivative.expr)).atoms(Relational), key=str):
            gap = test.lhs - test.rhs
            if gap.has(*derivative.variables) and gap.free_symbols <= variables:
                sides = {truth_at(sp.Lt(gap, 0, evaluate=False), point, problem.oracle) for point in held}
                if sides >= {Truth.TRUE, Truth.FALSE} and not _has_only_sampled_zeros(gap, problem.variables):
                    return f"a derivative was not shown to exist where {formula_as_text(gap)} is 0"
    return None


def holds_in_the_end(test: sp.Basic, variable: sp.Symbol, upwards: bool, point: Point, oracle: Oracle) -> bool | None:
    """As the variable grows or tends to 0, by asymptotic series; None if they have no answer."""
    if variable.is_integer and not upwards:
        return None
    with ctx.workprec(FIRST_PRECISION), suppress(Undefined, Imprecise):
        at = ClaimEvaluator(point, oracle)
        found = at.value(sp.Limit(sp.Piecewise((1, test), (0, True)), variable, sp.oo if upwards else 0))
        return found == 1 if at.ledger.is_rigorous else None
    return None


def failing_ends(problem: Problem, point: Point) -> Iterator[tuple[str, list[Point]]]:
    """Each end of a variable's range at which the claim fails, in words, with points on the way to it."""
    holds = sp.Or(sp.Not(problem.domain), problem.statement)
    for variable in problem.variables:
        for upwards in (True, False):
            if holds_in_the_end(holds, variable, upwards, point, problem.oracle) is False:
                way = [point | {variable: fmpq(10) ** (k if upwards else -k)} for k in _DECADES]
                yield f"all {'large' if upwards else 'small'} {variable}", way
