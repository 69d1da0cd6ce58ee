"""A search for values at which an author's integral diverges. The sample stays near, for integrals are costly."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import sympy as sp
from flint import ctx, fmpq
from sympy.core.relational import Relational

from derive.algebra.balls import Imprecise, MayDiverge, Number, Undefined
from derive.algebra.evaluation import Point, symbols_of
from derive.algebra.integrals import check_convergence
from derive.audit import boundaries
from derive.audit.calculus.envelopes import ClaimTailBounds
from derive.audit.evaluation import FIRST_PRECISION, ClaimEvaluator
from derive.audit.problem import Problem
from derive.audit.sampling import Sampler, allowed, spelled
from derive.language.quantities import Quantity

_DECADES = (2, -2, 6, -6, 30, -30)
_CRITICAL = (0, 1, -1)  # where a rate or a divisor changes its sign, and a power stops being integrable


class _Prober(ClaimEvaluator):
    """It integrates nothing, and gives each integral that may converge some value."""

    def _compute(self, expression: sp.Expr) -> Number:
        if isinstance(expression, sp.Integral):
            with suppress(Undefined):
                check_convergence(expression, self, ClaimTailBounds)
        return fmpq(5, 17) if isinstance(expression, sp.Integral | Quantity) else super()._compute(expression)


def divergence(problem: Problem, sampler: Sampler) -> str | None:
    """Where an integral may diverge within the assumptions, in words; None if no such point was found."""
    whole = sp.Tuple(problem.open, *problem.cancelled)
    if not (integrals := sorted(whole.atoms(sp.Integral), key=str)):
        return None
    sides = [side for test in problem.open.atoms(Relational) for side in test.args] + problem.cancelled
    parts = sorted({part for side in sides for part in _evaluated_parts(side)}, key=str)
    for point in _probes(problem, sampler, integrals):
        with ctx.workprec(FIRST_PRECISION):
            for part in parts:
                try:
                    _Prober(point, problem.oracle).extended(part)
                except MayDiverge as doubt:
                    if sampler.inside(point):
                        return f"{doubt} at {spelled(point, roughly=True)}"
                except (Undefined, Imprecise):
                    continue
    return None


def _evaluated_parts(formula: sp.Basic) -> Iterator[sp.Expr]:
    """Each integral, with the conditions that guard it. All else may have no value at far points."""
    if isinstance(formula, sp.Integral | sp.Piecewise | sp.Subs) and formula.has(sp.Integral):
        yield formula
    elif not isinstance(formula, sp.Sum | sp.Product | sp.Limit):
        for argument in formula.args:
            yield from _evaluated_parts(argument)


def _probes(problem: Problem, sampler: Sampler, integrals: list[sp.Integral]) -> Iterator[Point]:
    """Each variable far out, each two far out, and each variable around the critical values of its constants."""
    variables = [x for x in problem.variables if any(x in symbols_of(integral) for integral in integrals)]
    constants = {
        part.as_independent(*integral.variables, as_Add=True)[0]
        for integral in integrals
        for part in integral.atoms(sp.Add, sp.Mul)
    }
    gaps = sorted((x - level for x in constants if x.free_symbols <= set(variables) for level in _CRITICAL), key=str)
    for start in sampler.ordinary_points(1):
        for variable in variables:
            crossed = (gap for gap in gaps if gap.has(variable))
            edges = sorted({x for gap in crossed for x in boundaries.crossings(gap, variable, start, problem.oracle)})
            values = [fmpq(10) ** k for k in _DECADES] + [(low + high) / 2 for low, high in itertools.pairwise(edges)]
            values = [fmpq(x.ceil()) if variable.is_integer else x for x in values + [2 * x for x in edges[-1:]]]
            yield from (start | {variable: x} for x in values if allowed(variable, x))
        for pair in itertools.combinations(variables, 2):
            for far in itertools.product((fmpq(10) ** 20, fmpq(10) ** -20), repeat=2):
                if all(map(allowed, pair, far)):
                    yield start | {x: start[x] * factor for x, factor in zip(pair, far, strict=True)}
