"""The quantities of the time from the start until a condition first holds."""

from contextlib import suppress
from dataclasses import replace

import sympy as sp

from derive.derivation.expectations import Expectations, earlier_solutions
from derive.derivation.laws import law_formula
from derive.derivation.solutions import Solutions
from derive.derivation.stationary import given_extrinsic
from derive.errors import NotDerived
from derive.language import quantities as q
from derive.master.microstates import Microstate, TooManyMicrostates
from derive.master.process import Process
from derive.model.marginals import marginal_model
from derive.model.records import Before, Model, Start
from derive.model.substitution import jumps_at
from derive.solvers.extrinsic import averaged
from derive.solvers.passage.birth_death import birth_death_passage
from derive.solvers.passage.finite import FinitePassage
from derive.solvers.stationary.moments import Formula


def passage_formula(solutions: Solutions, quantity: q.Quantity, passage: q.Passage) -> Formula:
    model, names = solutions.process.expanded, {label.name for label in passage.condition.atoms(q.Label)}
    if solutions.model.copies > 1 and names & set(solutions.model.states):
        raise NotDerived("with several copies of the gene, a passage is derived only to a condition on the counts")
    if unknown := names - {*model.states, *map(str, model.species)}:
        raise NotDerived(f"a passage is derived for states and species, and '{min(unknown)}' is neither")
    model = marginal_model(model, [at for at, count in enumerate(model.species) if count.name in names])
    if isinstance(quantity, q.PassageSurvival | q.PassageDensity):
        (time,), density = quantity.counts, isinstance(quantity, q.PassageDensity)
        found = averaged(model, _law(model, passage, at := sp.Dummy("t", positive=True), density))
        cases = sp.Piecewise((found.expression.xreplace({at: time}), time >= 0), (int(not density), True))
        return Formula(cases, found.condition)
    found = _moment(model, passage, isinstance(quantity, q.PassageVariance))
    if not model.extrinsic or found.expression == sp.oo:
        return found
    if isinstance(quantity, q.PassageMean):
        return averaged(model, found)
    mean = _moment(model, passage, variance=False)
    square = averaged(model, Formula(found.expression + mean.expression**2, found.condition))
    return Formula(square.expression - averaged(model, mean).expression ** 2, square.condition)


def _finite(model: Model, passage: q.Passage) -> tuple[FinitePassage, sp.Basic]:
    conditions = []
    earlier = earlier_solutions(Process(replace(model, extrinsic=()))) if isinstance(model.start, Before) else None

    def probability(microstate: Microstate) -> sp.Expr:
        assert earlier
        state, counts = microstate
        if counts:
            found = law_formula(earlier, q.Probability(q.Label(state), *counts))
        else:
            found = Expectations(earlier).stationary({microstate: sp.S.One})
        conditions.extend([found.condition, earlier.stationary.condition])
        return found.expression

    chain = FinitePassage(model, passage, probability)
    return chain, sp.And(chain.condition, *conditions)


def _law(model: Model, passage: q.Passage, time: sp.Symbol, density: bool) -> Formula:
    if passage.condition is sp.false:
        return Formula(sp.Integer(not density))
    try:
        chain, condition = _finite(model, passage)
    except NotDerived:
        if (found := _none_yet(model, passage, time)) is None:
            raise
        return Formula(-found.expression.diff(time) if density else found.expression, found.condition)
    return Formula(chain.law(time, density), condition)


def _none_yet(model: Model, passage: q.Passage, time: sp.Symbol) -> Formula | None:
    """The survival until the first molecule of a species is P(0) in the model that never loses one."""
    label, *others = passage.condition.atoms(q.Label)
    names, start = list(map(str, model.species)), model.initial
    if others or label.name not in names or not isinstance(start, Start):
        return None
    index, some = names.index(label.name), sp.Dummy(integer=True, positive=True)
    count, holds = model.species[index], [passage.target("", {label.name: n}) for n in (0, some)]
    if holds != [sp.false, sp.true] or start.counts[index] != 0:
        return None
    jumps = jumps_at(model.jumps, {count: sp.S.Zero})
    if any(jump.source in model.instant and jump.consumed[index] for jump in model.jumps):
        return None
    counting = replace(
        given_extrinsic(model),
        jumps=tuple(replace(jump, kept=tuple(x for x in jump.kept if x[0] != index)) for jump in jumps),
        delays=tuple(delay for delay in model.delays if delay.species != index),
        observation=model.observation.counting(label.name, [count] * len(model.states)),
    )
    with suppress(NotDerived):
        return law_formula(Solutions(Process(counting)), q.Generating(q.WHOLE, 0).in_regime(q.AtTime(time)))
    return None


def _moment(model: Model, passage: q.Passage, variance: bool) -> Formula:
    if passage.condition is sp.false:
        return Formula(sp.oo)
    try:
        chain, condition = _finite(model, passage)
        if not chain.varies:
            return Formula(chain.mean_and_variance(variance), condition)
    except NotDerived as failure:
        if summed := birth_death_passage(model, passage, variance):
            return summed
        if not (isinstance(failure, TooManyMicrostates) or model.delays):
            raise
    time = sp.Dummy("t", positive=True)
    found = _law(model, passage, time, density=False)
    survival, condition = found.expression, found.condition
    if not survival.has(sp.Integral, sp.Piecewise) and survival.xreplace({time: sp.oo}).is_positive:
        return Formula(sp.oo, condition)  # the target may never be reached
    mean = sp.Integral(survival, (time, 0, sp.oo))
    return Formula(2 * sp.Integral(time * survival, (time, 0, sp.oo)) - mean**2 if variance else mean, condition)
