"""What a sample of points has shown of a claim, and whether that confirms it."""

from contextlib import suppress
from dataclasses import dataclass, field

import sympy as sp
from flint import ctx

from derive.algebra.balls import DIGITS, Imprecise, MayDiverge, MayHavePole, NoValue, Undefined
from derive.algebra.evaluation import Point, Truth
from derive.audit.distributions import without_distribution
from derive.audit.evaluation import FIRST_PRECISION, ClaimEvaluator, truth_at
from derive.audit.problem import Problem
from derive.audit.sampling import SEED, complexity, is_moderate, rough, spelled
from derive.language.quantities import Generating


@dataclass
class Evidence:
    problem: Problem
    tried: list[Point] = field(default_factory=list)
    held: list[Point] = field(default_factory=list)
    poles: list[Point] = field(default_factory=list)
    ties: list[Point] = field(default_factory=list)  # a strict comparison fails there, to all the digits tried
    missed: list[tuple[Point, Imprecise]] = field(default_factory=list)
    rescued: list[Point] = field(default_factory=list)  # the reference stood in for a derived formula with no value

    @property
    def is_meaningful(self) -> bool:
        """Whether some point meets the assumptions, and the claim is not a pole everywhere."""
        if (self.problem.maybe_infinite and self.poles) or any(isinstance(error, NoValue) for _, error in self.missed):
            return False
        return bool(self.missed) or any(point not in self.rescued for point in self.held)

    @property
    def may_diverge(self) -> bool:
        """Whether at some point an integral that the author wrote was not shown to converge."""
        doubts = (MayDiverge,) if self.held else (MayDiverge, MayHavePole)  # a sharp peak looks like a pole
        return self.problem.open.has(sp.Integral) and any(isinstance(error, doubts) for _, error in self.missed)

    @property
    def digits(self) -> int:
        return self.problem.oracle.digits if self.problem.needs_reference or self.rescued else DIGITS

    def doubt(self) -> str | None:
        """Why the sample confirms nothing, although nothing failed."""
        problem = self.problem
        if not self.tried and not self.missed:
            return f"no point was found that meets the assumptions and at which the quantities exist{self._hint()}"
        if not self.held and not self.missed and not self.ties:
            return "it has no finite real value at any point tried"
        if problem.maybe_infinite and self.poles:
            return f"a moment may be infinite{_at(self.poles[0])}, and the claim has no value there"
        if ties := [point for point in self.ties if is_moderate(point) or not self.held or self._is_isolated(point)]:
            return f"two values that must differ could not be told apart{_at(ties[0])}"
        if self.missed:
            point, error = min(self.missed, key=lambda miss: complexity(miss[0]))
            return f"no proof was found, and it could not be evaluated{_at(point)}: {error}"
        # No sample can hit the point at which two sides cross, which may be irrational or a rare pair of integers.
        if len(problem.variables) > 1 or not all(variable.is_integer for variable in problem.variables):
            for unequal in _inequations(problem.statement.to_nnf(simplify=False)):
                less, more = (self._first_with(side(*unequal.args, evaluate=False)) for side in (sp.Lt, sp.Gt))
                if less and more:
                    return f"the sides of != change order, and may meet between {spelled(less)} and {spelled(more)}"
        return None

    def _is_isolated(self, tie: Point) -> bool:
        """Whether the sides are well apart next to it. Far out they may only have come too close for any precision."""
        problem = self.problem
        for variable in problem.variables:
            beside = tie | {variable: tie[variable] + 1 if variable.is_integer else tie[variable] * 101 / 100}
            with ctx.workprec(FIRST_PRECISION), suppress(Undefined, Imprecise):
                if ClaimEvaluator(beside, problem.oracle).truth(problem.statement) in (Truth.TRUE, Truth.FALSE):
                    return not problem.needs_reference
        return False

    def _first_with(self, test: sp.Basic) -> Point | None:
        return next((point for point in self.held if truth_at(test, point, self.problem.oracle) is Truth.TRUE), None)

    def _hint(self) -> str:
        equalities = [test for test in self.problem.assumptions if isinstance(test, sp.Eq)]
        if any(test.lhs.is_positive and test.rhs == 0 for test in equalities):
            return "; parameters are positive, so give one the value 0 under `at`"
        return "; G is read on [0, 1]" if self.problem.open.has(Generating) else ""

    def summary(self) -> str:
        problem, points = self.problem, list(map(without_distribution, self.held))
        by_reference = problem.needs_reference or self.held == self.rescued
        agreed = f"it held to {self.digits} digits{' against the reference' if by_reference else ''}"
        if not problem.variables:
            return f"{agreed} at its only point" if problem.has_law else f"{agreed} at {len(points)} distributions"
        spans = []
        for name, integer in (("reals", False), ("integers", True)):
            if values := [x for point in points for key, x in point.items() if bool(key.is_integer) == integer]:
                spans.append(f"{name} from {rough(min(values))} to {rough(max(values))}")
        return f"{agreed} at {len(points)} point{'s' if len(points) > 1 else ''} (seed {SEED}; {', '.join(spans)})"


def _at(point: Point) -> str:
    return f" at {spelled(point)}" if point else ""


def _inequations(statement: sp.Basic) -> list[sp.Ne]:
    if isinstance(statement, sp.And | sp.Or):
        return [found for part in statement.args for found in _inequations(part)]
    return [statement] if isinstance(statement, sp.Ne) else []
