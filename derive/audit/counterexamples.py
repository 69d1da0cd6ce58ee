"""From a point at which a claim fails to the simplest one, with the values there."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress

import sympy as sp
from flint import ctx, fmpq

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Number, Undefined
from derive.algebra.evaluation import Point, Truth, compare, exact
from derive.audit.distributions import without_distribution
from derive.audit.evaluation import (
    FIRST_PRECISION,
    SCREENING_PRECISION,
    ClaimEvaluator,
    precisions,
    rigorous_truth,
    truth_at,
)
from derive.audit.notation import in_names
from derive.audit.problem import Problem
from derive.audit.rewriting import in_plain_language, pairs, words
from derive.audit.sampling import SIMPLE_INTEGERS, SIMPLE_REALS, allowed, complexity
from derive.audit.trial import Trial
from derive.audit.worker import clock
from derive.findings import Counterexample
from derive.language.meaning import condition, meaning, value
from derive.language.quantities import Probability, Quantity
from derive.language.syntax import Node

_DIGITS = 10
_SHORT_BITS = 24
_SHORT, _LONGEST_SHOWN = 12, 600  # in operations
_MOST_NAMES = 8


def simplest(trial: Trial) -> Point:
    """The failure, with each value in turn made as simple as it can be."""
    problem, failure = trial.problem, trial.failure
    assert failure is not None

    def fails(point: Point) -> bool:
        if problem.is_costly and clock() > trial.deadline:  # a simpler point is not worth the verdict
            return False
        if trial.sampler.is_slow and not problem.needs_reference:  # most gaps show in a few digits
            with ctx.workprec(SCREENING_PRECISION), suppress(Undefined, Imprecise):
                if rigorous_truth(problem.statement, point, problem.oracle) is Truth.FALSE:
                    return True
        return truth_at(problem.statement, point, problem.oracle) is Truth.FALSE

    def failing(values: Point) -> Point | None:
        """With the simplest distribution, if the claim speaks of them."""
        variants = sorted(trial.variants(values), key=complexity) if trial.sampler.inside(values) else []
        return next(filter(fails, variants), None)

    values = _simplest_values(trial, without_distribution(failure), lambda other: failing(other) is not None)
    return values if problem.has_law else failing(values) or failure


def _simplest_values(trial: Trial, point: Point, fails: Callable[[Point], bool]) -> Point:
    problem = trial.problem
    plain = {variable: fmpq(not variable.is_integer) for variable in point}
    if fails(plain):
        return plain
    for _ in range(2):
        for variable in problem.variables:
            cost = complexity({variable: point[variable]})
            simpler = [x for x in _simpler(variable, point[variable]) if complexity({variable: x}) < cost]
            point = next(filter(fails, ({**point, variable: x} for x in simpler if allowed(variable, x))), point)
    # On an edge, no value can change alone.
    reals = [variable for variable in problem.variables if not variable.is_integer]
    if len(reals) <= 4 and any(point[x] not in SIMPLE_REALS[:4] for x in reals) and not trial.sampler.is_slow:
        choices = itertools.product(SIMPLE_REALS[:4], repeat=len(reals))
        others = sorted((point | dict(zip(reals, choice, strict=True)) for choice in choices), key=complexity)
        point = next(filter(fails, others), point)
    for variable in (variable for variable in problem.variables if variable.is_integer):
        low = fmpq(-1)
        while point[variable] - low > 1 + point[variable] / 10**12:
            middle = fmpq(((point[variable] + low) / 2).floor())
            point, low = ({**point, variable: middle}, low) if fails({**point, variable: middle}) else (point, middle)
    return point


def _simpler(variable: sp.Symbol, x: fmpq) -> list[fmpq]:
    if variable.is_integer:
        return SIMPLE_INTEGERS
    decade = fmpq(10) ** math.floor(math.log10(int(x.p)) - math.log10(int(x.q)))
    units = [decade * 10, decade, decade / 10, decade / 1000]
    return SIMPLE_REALS + [unit * rounded for unit in units for rounded in ((x / unit).floor(), (x / unit).ceil())]


def _truth(statement: sp.Basic, problem: Problem, point: Point) -> Truth:
    return truth_at(problem.closed(statement), point, problem.oracle)


def _culprit(tree: Node, problem: Problem, point: Point) -> Node | None:
    """The single comparison that does most to make the statement false."""
    parts = pairs(tree) if tree.kind == "chain" else list(tree.children)
    if tree.kind == "name" and tree.text in problem.scope.definitions:
        parts = [problem.scope.definitions[tree.text].body]
    elif tree.kind in ("name", "call"):
        return None
    if tree.kind == "chain" and len(parts) == 1:
        return tree

    def truth(part: Node) -> Truth:
        with suppress(ValueError):  # beside printed numbers, a part may have none
            return _truth(problem.read(part), problem, point)
        return _truth(condition(part, problem.scope), problem, point)

    return _culprit(parts[-1] if tree.kind == "implies" else min(parts, key=truth), problem, point)


def number_text(x: Number, digits: int = _DIGITS) -> str:
    if type(x) is float:
        return "inf" if x > 0 else "-inf"
    if balls.is_exact(x) and x.height_bits() <= _SHORT_BITS:
        return str(x)
    ball = balls.real(x)
    return "0" if ball.contains(0) else ball.str(digits, radius=False)


def _side_texts(sides: list[sp.Expr], problem: Problem, point: Point, printed: bool) -> list[str]:
    texts = ["?", "?"]
    for precision in precisions(problem.statement):
        with ctx.workprec(precision), suppress(Undefined, Imprecise):
            left, right = map(ClaimEvaluator(point, problem.oracle).extended, sides)
            apart, digits = compare(left, "==", right), _DIGITS
            if apart is Truth.FALSE and float not in (type(left), type(right)):
                shared = balls.log2(balls.size(left).max(balls.size(right)) / balls.size(left - right)) * math.log10(2)
                digits = max(digits, int(shared) + 4)
                if digits > _DIGITS or printed:  # a fraction beside a decimal would hide how close they are
                    left, right = (balls.widened(x, balls.size(0)) for x in (left, right))
            texts = [number_text(left, digits), number_text(right, digits)]
            if apart in (Truth.TRUE, Truth.FALSE):
                break
    return texts


def counterexample(problem: Problem, point: Point) -> Counterexample:
    values = [(variable, exact(point[variable])) for variable in problem.variables]
    culprit = _culprit(problem.conclusion, problem, point)
    if culprit is None:
        return Counterexample(tuple(values), problem.claim.statement.reading, "false", "true")
    if problem.claim.limit:
        parts = pairs(in_plain_language(culprit, problem.claim, problem.scope))
        culprit = min(parts, key=lambda part: _truth(condition(part, problem.scope), problem, point))
    sides = [problem.closed_value(value(side, problem.scope)) for side in culprit.children]
    named = []
    with ctx.workprec(FIRST_PRECISION):
        at = ClaimEvaluator(point, problem.oracle)
        for name in dict.fromkeys(words(problem.tree)):
            defined = name in problem.scope.definitions or name in dict(problem.claim.model.definitions)
            if defined and name not in map(str, point):
                with suppress(ValueError, Undefined, Imprecise):
                    meant = value(Node("name", name), problem.scope)
                    named.append((sp.Symbol(name), number_text(at.value(meant))))
        if not problem.has_law:
            probabilities = {part for part in sp.Tuple(*sides).atoms(Probability) if part.free_symbols <= point.keys()}
            shown = {*map(at.concrete, probabilities), *(key for key in point if isinstance(key, Probability))}
            values += [(part, exact(at.value(part))) for part in sorted(shown, key=str)]
    left, right = _side_texts(sides, problem, point, problem.claim.printed)
    if left == "?":  # a derived formula is 0/0 here
        sides = [value(side, problem.scope) for side in culprit.children]
        left, right = _side_texts(sides, problem, point, problem.claim.printed)
    return Counterexample(tuple(values), meaning(culprit, problem.shown), left, right, tuple(named))


def derived_formulas(problem: Problem) -> tuple[tuple[sp.Expr, sp.Expr], ...]:
    """The formula of each quantity in the statement, in the author's names."""
    scope, names = problem.scope, {}
    for name in dict.fromkeys([*problem.mentioned, *scope.definitions]):
        if name not in map(str, problem.variables) and (name in scope.definitions or name in scope.names):
            with suppress(ValueError):  # a function, a condition, or a name of another model
                names[name] = value(Node("name", name), scope)
    formulas = []
    for quantity in sorted(problem.open.atoms(Quantity), key=str):
        if problem.oracle.form(quantity) is not None and (problem.has_law or not isinstance(quantity, Probability)):
            form = problem.closed_value(quantity)
            if sp.count_ops(form) <= _LONGEST_SHOWN:
                others = {name: meant for name, meant in names.items() if meant != quantity and not meant.is_Atom}
                formulas.append((quantity, _in_useful_names(form, others, problem)))
    return tuple(formulas)


def _in_useful_names(form: sp.Expr, names: dict[str, sp.Expr], problem: Problem) -> sp.Expr:
    """The names that the statement uses, the short ones, and any other that halves the formula."""

    def written(chosen: list[str]) -> sp.Expr:
        return in_names(form, {sp.Symbol(name, real=True): problem.closed_value(names[name]) for name in chosen})

    chosen = [name for name, meant in names.items() if name in problem.mentioned or sp.count_ops(meant) < 3]
    best = written(chosen)
    for name in [name for name in names if name not in chosen][:_MOST_NAMES]:
        if sp.count_ops(best) > _SHORT and 2 * sp.count_ops(other := written([*chosen, name])) <= sp.count_ops(best):
            best, chosen = other, [*chosen, name]
    return best
