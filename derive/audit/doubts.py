"""Why a sample in which nothing failed may still confirm nothing."""

from typing import TYPE_CHECKING

import sympy as sp

from derive.algebra.evaluation import Point, Truth
from derive.audit.evaluation import truth_at
from derive.audit.sampling import complexity, is_moderate, spelled
from derive.language.quantities import Generating

if TYPE_CHECKING:
    from derive.audit.trial import Trial


def doubt_about(trial: "Trial") -> str | None:
    problem, held, missed = trial.problem, trial.held, trial.missed

    def meets(test: sp.Basic, point: Point) -> bool:
        return truth_at(test, point, problem.oracle) is Truth.TRUE

    if not trial.tried and not missed:
        zero = any(isinstance(test, sp.Eq) and test.lhs.is_positive and test.rhs == 0 for test in problem.assumptions)
        hint = "; parameters are positive, so give one the value 0 under `at`" * zero
        hint += "; G is read on [0, 1]" * problem.open.has(Generating)
        return f"no point was found that meets the assumptions and at which the quantities exist{hint}"
    if not held and not missed and not trial.ties:
        return "it has no finite real value at any point tried"
    if problem.maybe_infinite and trial.poles:
        return f"a moment may be infinite at {spelled(trial.poles[0])}, and the claim has no value there"
    if ties := [point for point in trial.ties if is_moderate(point) or not held]:
        return "two values that must differ could not be told apart" + f" at {spelled(ties[0])}" * bool(ties[0])
    if missed:
        point, error = min(missed, key=lambda miss: complexity(miss[0]))
        return (
            "no proof was found, and it could not be evaluated" + f" at {spelled(point)}" * bool(point) + f": {error}"
        )
    # No sample can hit the irrational point at which two sides cross.
    for unequal in _inequations(problem.statement.to_nnf(simplify=False)):
        if not all(variable.is_integer for variable in problem.variables):
            below, above = (
                next((point for point in held if meets(side(*unequal.args, evaluate=False), point)), None)
                for side in (sp.Lt, sp.Gt)
            )
            if below and above:
                return f"the sides of != change order, and may meet between {spelled(below)} and {spelled(above)}"
    return None


def _inequations(statement: sp.Basic) -> list[sp.Ne]:
    if isinstance(statement, sp.And | sp.Or):
        return [found for part in statement.args for found in _inequations(part)]
    return [statement] if isinstance(statement, sp.Ne) else []
