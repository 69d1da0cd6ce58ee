"""A claim that is one of the model's own equations for G. Its proof needs no formula for G."""

from collections.abc import Iterator
from contextlib import suppress

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.rational import TooLarge
from derive.audit.problem import Problem
from derive.derivation import Derivation
from derive.errors import Unsupported
from derive.language import quantities as q
from derive.language.steps import Step
from derive.model.records import ONLY_STATE
from derive.proving import Proof

_METHOD = "the master equation, summed over the counts with the powers of the variables of G"


def by_master_equation(problem: Problem) -> Proof | None:
    """For a claim whose two sides differ by a multiple of one state's equation."""
    goal = problem.open
    if problem.derived is None or not problem.has_law or problem.claim.reduced or not isinstance(goal, sp.Eq):
        return None
    places = {(each.counts, each.regime) for each in goal.atoms(q.Generating)}
    if len(places) != 1 or problem.cancelled:
        return None
    with suppress(Unsupported, TooLarge):
        for side, change in _equations(problem.derived.derivation, *places.pop()):
            if (factor := _ratio(goal.lhs - goal.rhs, change - side)) is not None:
                steps = [
                    Step("The master equation, summed with the powers of the variables, gives", (), ((change, side),)),
                    Step("The left side of the claim less its right side is {} times that of this.", (factor,)),
                ]
                return Proof(_METHOD, steps.copy)
    return None


def _equations(
    derivation: Derivation, points: tuple[sp.Expr, ...], regime: q.Regime
) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Each right side, and the derivative in time that it equals. None, unless G is that of the true counts."""
    model, times = derivation.model, (regime.time,) if isinstance(regime, q.AtTime) else ()
    variables, observation = {*points, *times}, model.observation
    are_free = len(variables) == len(points) + len(times) and all(x.is_Symbol and not x.is_integer for x in variables)
    are_true = observation.is_direct and [x.counted[0] for x in observation.channels] == list(model.species)
    if not are_free or not are_true or variables & set(model.parameters) or model.features:
        return
    if not times and derivation.stationary.existence is None:  # its condition is otherwise among the claim's
        return
    system = (derivation.process.in_time if times else derivation.process).system
    if system.instant or len(points) != len(system.variables):
        return
    renamed = {**dict(zip(system.variables, points, strict=True)), q.Label(ONLY_STATE): q.WHOLE}
    for state, side in system.right_sides.items():
        side, function = side.xreplace(renamed), q.Generating(q.Label(state), *points).xreplace(renamed)
        if times:
            yield q.at_time(side, *times), sp.Derivative(q.at_time(function, *times), *times)
        else:
            yield side, sp.S.Zero


def _ratio(claimed: sp.Expr, known: sp.Expr) -> sp.Expr | None:
    """If it is free of quantities, and has no pole."""
    unknowns = {x: sp.Dummy() for x in sp.Tuple(claimed, known).atoms(sp.Derivative, q.Quantity)}
    claimed, known = claimed.xreplace(unknowns), known.xreplace(unknowns)
    if not unknowns or not claimed.is_rational_function() or tidy(known) == 0:
        return None
    ratio = tidy(claimed / known)
    return ratio if not ratio.has(*unknowns.values()) and sp.denom(ratio).is_nonzero else None
