"""The smallest edit that makes a refuted claim true."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import sympy as sp
from flint import ctx, fmpq

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Undefined
from derive.algebra.evaluation import Point, Truth
from derive.audit import edits
from derive.audit.evaluation import FIRST_PRECISION, SCREENING_PRECISION, ClaimEvaluator, truth_at
from derive.audit.problem import Problem
from derive.audit.rewriting import equalities, last_place, printed_side
from derive.audit.trial import Trial
from derive.audit.worker import clock
from derive.errors import DeriveError
from derive.findings import Repair, Written
from derive.language import quantities as q
from derive.language.definitions import Definition
from derive.language.meaning import BARE_QUANTITIES, Scope, meaning, value
from derive.language.quantities import Quantity
from derive.language.syntax import Node, shortened, unparse
from derive.model.records import Feature

# Counts and not seconds bound the search, so that its result is the same on every machine.
MAX_EDITS = 3000
MAX_WORK = 600_000
MAX_TRIALS = 6


@dataclass(frozen=True)
class _Edit:
    definition: Definition | None  # None for the statement
    site: edits.Site
    new: Node
    whole: Node


def _edits(problem: Problem, point: Point) -> Iterator[_Edit]:
    claim, scope, tree = problem.claim, problem.scope, problem.tree
    if claim.printed:
        yield from _rounded(problem, point)
        return
    used = [scope.definitions[name] for name in problem.mentioned if name in scope.definitions]
    plain = [name for name, definition in scope.definitions.items() if not definition.arguments]
    known = [*(name for name, meant in scope.names.items() if meant in problem.variables), *plain]
    spoken = [name for name in problem.mentioned if name in (*known, *scope.names, *BARE_QUANTITIES)]
    names, labels = list(dict.fromkeys(spoken + known)), scope.states + scope.species
    statement = [(None, site) for site in edits.sites(tree, names, claim.integers, labels)]
    defined = [
        (each, site)
        for each in used
        for site in edits.sites(each.body, [*each.arguments, *names], [*each.arguments, *claim.integers], labels)
    ]
    subjects = [_subject(pair, scope) for pair in equalities(problem.conclusion)]
    long_subjects = [side for side in subjects if side.children and not _is_quantity(side, scope)]
    formulas, rest = ([part for part in statement if (part[1].side in subjects) is side] for side in (False, True))
    rounds: list[tuple[Sequence[Any], Sequence[tuple[Definition | None, edits.Site]]]]
    if subjects or problem.conclusion.kind == "iff":
        compound = [part for part in rest if part[1].side in long_subjects]
        short = [part for part in rest if part[1].side not in long_subjects]
        bounds = [(None, site) for _, site in statement if site.is_count and site.parent and site.parent.text == "sum"]
        rounds = [([edits.off_by_one], bounds), (edits.SMALL, formulas), (edits.SMALL, compound)]
        rounds += [(edits.LARGE, formulas), (edits.SMALL, defined)]
        rounds += [(edits.SMALL, short), (edits.LARGE, rest), (edits.LARGE, defined)]
    else:  # almost any edit can loosen an inequality until it holds, and that helps nobody
        rounds = [([edits.comparisons], [*statement, *defined])]
    for kinds, parts in rounds:
        for kind, (definition, site) in itertools.product(kinds, parts):
            yield from (_Edit(definition, site, new, site.put(new)) for new in kind(site))


def _subject(pair: Node, scope: Scope) -> Node:
    """The side that an equality is about. The other is the author's formula for it, and is the one to repair."""
    left, right = pair.children
    if "number" in (left.kind, right.kind):
        return left if left.kind == "number" else right
    return right if _is_quantity(right, scope) and not _is_quantity(left, scope) else left


def _is_quantity(node: Node, scope: Scope) -> bool:
    return isinstance(value(node, scope), Quantity)


def _rounded(problem: Problem, point: Point) -> Iterator[_Edit]:
    """A printed number, with the right digits."""
    for site in edits.sites(problem.tree, (), (), ()):
        if site.parent and equalities(site.parent) == [site.parent]:
            side = printed_side(site.parent)
            if side is not None and site.parent.children[side] is site.node:
                place = last_place(site.node)
                try:
                    with ctx.workprec(FIRST_PRECISION):
                        true = ClaimEvaluator(point, problem.oracle).value(
                            value(site.parent.children[1 - side], problem.scope)
                        )
                        units = balls.floor(true / fmpq(10) ** place + fmpq(1, 2))
                except (Undefined, Imprecise):
                    continue
                new = Node("number", str(Decimal(f"{abs(units)}e{place}")).lower())
                new = Node("minus", children=(new,)) if units < 0 else new
                yield _Edit(None, site, new, site.put(new))


def _says_nothing(tree: Node, statement: sp.Basic, at: ClaimEvaluator) -> bool:
    """Whether an edit made two sides the same, or made both vanish."""
    sides = [pair.children for pair in equalities(tree)]
    if any(left == right for left, right in sides):
        return True
    is_formula = isinstance(statement, sp.Eq) and not any(side.kind == "number" for pair in sides for side in pair)
    return is_formula and all(at.extended(side) == 0 for side in statement.args)


def possible_times(problem: Problem) -> list[str]:
    """The variables of a stationary claim on which its formula depends, although none of its quantities does."""
    around = [part for part in problem.open.atoms(sp.Sum, sp.Integral, sp.Limit) if part.has(Quantity)]
    claim, used = problem.claim, sp.Tuple(*problem.quantities, *problem.parameters, *around)
    if claim.time or claim.limit or not problem.has_law:
        return []
    if all(q.at_time(quantity, sp.S.One) == quantity for quantity in problem.quantities):
        return []
    return [x.name for x in problem.variables if x.name in claim.reals and problem.open.has(x) and not used.has(x)]


def in_another_regime(trial: Trial) -> Repair | None:
    """A right formula whose `time` was left out, or given by mistake, needs no edit."""
    problem = trial.problem
    if not equalities(problem.conclusion):
        return None
    adding = 'add time = "{}", for this formula is that of a time, and not of the stationary state'
    options: dict[str, Written | None] = {adding.format(x): Written(x, sp.Symbol(x)) for x in possible_times(problem)}
    timed = {quantity: sp.Dummy() for quantity in problem.quantities if isinstance(quantity.regime, q.AtTime)}
    is_constant = not problem.open.xreplace(timed).has(*problem.times)
    if timed and is_constant and Feature.VARYING not in problem.claim.model.features:
        options['write time = "inf", for this formula is that of the stationary state'] = None
    for edit, time in options.items():
        with suppress(DeriveError):
            claim = replace(problem.claim, time=time)
            verdict, _ = Trial(Problem(claim, problem.definitions), trial.deadline).verdict()
            if verdict in ("proved", "confirmed"):
                return Repair(edit, "", claim.statement, verdict)
    return None


def repair(trial: Trial, failure: Point) -> Repair | None:
    problem = trial.problem
    # The simplest failure is full of coincidences, so a typical point rejects more edits.
    with ctx.workprec(SCREENING_PRECISION):
        screens = [
            ClaimEvaluator(point, problem.oracle)
            for point in (trial.failure or failure, *trial.evidence.held[:1], failure)
        ]
    trials = 0
    for edit in itertools.islice(_edits(problem, failure), MAX_EDITS):
        if trials == MAX_TRIALS or sum(at.ledger.work for at in screens) > MAX_WORK or clock() > trial.deadline:
            break
        tree, definitions, scope = (
            edit.whole,
            problem.definitions,
            replace(problem.scope, expanded={**problem.scope.expanded}),
        )
        if edit.definition:
            changed = {edit.definition.name: replace(edit.definition, body=edit.whole)}
            tree, definitions = problem.tree, {**definitions, **changed}
            scope = replace(scope, definitions={**scope.definitions, **changed}, expanded={})
        try:
            statement = problem.read(tree, scope)
            with ctx.workprec(SCREENING_PRECISION):
                if any(at.truth(statement) is Truth.FALSE for at in screens):
                    continue
                if _says_nothing(tree, statement, screens[0]):
                    continue
            if problem.open.has(Quantity) and not statement.has(Quantity):
                continue
            closed = statement if failure in trial.evidence.rescued else problem.closed(statement)
            if truth_at(closed, failure, problem.oracle) <= 0:
                continue
            trials += 1
            claim = replace(problem.claim, statement=Written(unparse(tree), statement))
            verdict, _ = Trial(Problem(claim, definitions), trial.deadline).verdict()
        except (ValueError, TypeError, RecursionError, Undefined, Imprecise):  # the edit made nonsense
            continue
        if verdict in ("proved", "confirmed"):
            arguments = edit.definition.arguments if edit.definition else ()
            name = edit.definition.name if edit.definition else ""
            head = f"{name}({', '.join(arguments)})" if arguments else name
            reading = meaning(edit.whole, replace(problem.shown, bound={name: sp.Symbol(name) for name in arguments}))
            return Repair(_described(edit), head, Written(unparse(edit.whole), reading), verdict)
    return None


def _described(edit: _Edit) -> str:
    old, new = edit.site.node, edit.new
    if old.kind == new.kind == "chain" and old.children == new.children:
        ((before, after),) = [pair for pair in zip(old.operators, new.operators, strict=True) if pair[0] != pair[1]]
        return f"write '{after}' for '{before}'"
    around = edit.site.parent
    context = f" in '{shortened(unparse(around))}'" if around and not old.children and not edit.site.is_side else ""
    after, before = _at_difference(unparse(new), unparse(old))
    return f"write '{after}' for '{before}'{context}"


def _at_difference(*texts: str) -> list[str]:
    """Long texts are cut, so they begin shortly before the place where they differ."""
    start = 0
    if any(shortened(text) != text for text in texts):
        shared = os.path.commonprefix(texts)
        start = shared.rfind(" ", 0, max(len(shared) - 15, 0)) + 1
    return [shortened(("..." if start else "") + text[start:]) for text in texts]
