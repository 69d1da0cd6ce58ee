"""The stationary law that a start leads to, where it can reach only a few microstates."""

from contextlib import suppress

import sympy as sp

from derive.algebra.field import shorter
from derive.algebra.graphs import closed_classes
from derive.algebra.linear import CONSTANT, add, balance, solve
from derive.algebra.rational import TooLarge
from derive.errors import NotDerived
from derive.master.microstates import Microstate, finite_chain, start_weights
from derive.model.changes import without_bursts
from derive.model.records import Model
from derive.solvers.stationary.law import MAX_MICROSTATES

Flow = tuple[Microstate, Microstate, sp.Expr]


def law_from_start(model: Model) -> dict[Microstate, sp.Expr] | None:
    """Each closed class has its own law, weighted by the chance to end in it. None past the size limit."""
    chain = without_bursts(model)
    if model.features or model.start is None or (first := start_weights(chain)) is None:
        return None
    try:
        found = finite_chain(chain, first)
    except NotDerived:
        return None
    with suppress(TooLarge):
        if len(found.rows) <= MAX_MICROSTATES:
            return _mixture(chain, first, list(found.rows), found.flows)
    return None


def _mixture(
    chain: Model, first: dict[Microstate, sp.Expr], members: list[Microstate], flows: list[Flow]
) -> dict[Microstate, sp.Expr]:
    classes = closed_classes(members, (flow[:2] for flow in flows))
    entering = dict(first) if len(classes) > 1 else {classes[0][0]: sp.S.One}
    if len(classes) > 1:
        # The mean time that is spent in each transient microstate gives the flow into each class.
        transient = [member for member in members if not any(member in closed for closed in classes)]
        rows: dict[Microstate, dict[object, sp.Expr]] = {x: {CONSTANT: first.get(x, sp.S.Zero)} for x in transient}
        leaving = [flow for flow in flows if flow[0] in rows]
        for source, target, rate in leaving:
            add(rows[source], source, -rate)
            add(rows.get(target, {}), source, rate)
        times = solve(list(rows.values()), transient) or {}
        for source, target, rate in leaving:
            add(entering, target, times[source] * rate)
    law: dict[Microstate, sp.Expr] = {}
    for closed in classes:
        timed = [member for member in closed if member[0] in chain.timed]
        weights = balance([flow for flow in flows if flow[0] in closed], closed, timed, named=True)
        if weights is None:
            raise NotDerived("the balance equations of the finite chain have no single solution")
        chance = shorter(sp.Add(*(entering.get(member, sp.S.Zero) for member in closed)))
        law |= {member: chance * weights[member] for member in timed}
    return law
