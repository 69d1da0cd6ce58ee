"""The special cases in which a refuted claim does hold."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import sympy as sp
from flint import ctx, fmpq

from derive.algebra.balls import Imprecise, Undefined
from derive.algebra.evaluation import Point, Truth, compare
from derive.audit.evaluation import SCREENING_PRECISION, ClaimEvaluator, truth_at
from derive.audit.problem import Problem
from derive.audit.trial import Trial
from derive.audit.worker import clock
from derive.errors import DeriveError
from derive.findings import SpecialCase, Written
from derive.model.writing import formula_as_text

MAX_CASES = 2
MAX_TRIALS = 6


def _regions(trial: Trial, failures: list[Point], others: list[Point]) -> Iterator[tuple[Written, Problem]]:
    problem = trial.problem
    tests = [sp.Ge(variable, least) for variable in problem.variables if variable.is_integer for least in (1, 2)]
    tests += [test for test in trial.sampler.branches if test.is_Relational and not isinstance(test, sp.Eq)]
    for test in tests:
        inside = [point for point in failures + others if truth_at(test, point, problem.oracle) is Truth.TRUE]
        if all(point not in failures and truth_at(problem.statement, point, problem.oracle) >= 0 for point in inside):
            yield Written(formula_as_text(test), test), Problem(problem.claim, problem.definitions, test)


def _values(problem: Problem, points: list[Point]) -> Iterator[tuple[Written, Problem]]:
    reals = [variable for variable in problem.variables if not variable.is_integer and problem.statement.has(variable)]
    reals = [x for x in problem.parameters if not x.is_integer] if problem.needs_reference else reals
    choices = [(variable, sp.Integer(value)) for value in (0, 1) for variable in reals]
    choices += [] if problem.needs_reference else [pair[::-1] for pair in itertools.combinations(reals, 2)]
    for variable, given in choices:
        moved = [{**point, variable: point[given] if given.is_Symbol else fmpq(int(given))} for point in points]
        if _holds_and_varies(problem, moved):
            claim = replace(problem.claim, at=(*problem.claim.at, (variable.name, Written(str(given), given))))
            with suppress(DeriveError):
                case = Problem(claim, problem.definitions)
                yield Written(f"{variable} == {given}", sp.Eq(variable, given, evaluate=False)), case


def _holds_and_varies(problem: Problem, points: list[Point]) -> bool:
    """A case in which both sides are a constant, such as 0 when nothing is made, is not worth a mention."""
    with ctx.workprec(SCREENING_PRECISION), suppress(Undefined, Imprecise):
        evaluators = [ClaimEvaluator(point, problem.oracle) for point in points]
        if all(at.truth(problem.statement) >= 0 for at in evaluators):
            first = problem.statement.args[0] if isinstance(problem.statement, sp.And) else problem.statement
            if not isinstance(first, sp.Eq) or first.lhs.is_number or first.rhs.is_number:
                return True
            one, other = (at.value(first.lhs) for at in evaluators)
            return compare(one, "==", other) is Truth.FALSE
    return False


def special_cases(trial: Trial, failure: Point) -> tuple[SpecialCase, ...]:
    problem = trial.problem
    if trial.failure is None or not problem.variables or problem.claim.printed or problem.claim.limit:
        return ()
    others = trial.sampler.ordinary_points(2)
    regions = _regions(trial, [failure, trial.failure], others)
    values = _values(problem, others) if len(others) == 2 else iter(())
    found: list[SpecialCase] = []
    for candidates, most in ((regions, 1), (values, MAX_CASES)):
        for written, case in itertools.islice(candidates, MAX_TRIALS):
            verdict, _ = Trial(case, trial.deadline).verdict()
            if verdict in ("proved", "confirmed"):
                found.append(SpecialCase(written, verdict))
            if len(found) >= most or clock() > trial.deadline:
                break
        # Where it holds in a whole region, single values inside that region add nothing.
        if found or trial.evidence.held:
            break
    return tuple(found)
