"""The stationary law of stable molecules in a cell that divides."""

from collections.abc import Sequence

import sympy as sp

from derive.algebra.graphs import closed_classes
from derive.algebra.linear import CONSTANT, solve
from derive.algebra.terms import in_unit_form
from derive.errors import NotDerived
from derive.model.records import Feature, Model
from derive.solvers.characteristics.network import edges_of, network_of

_GENERATION = sp.Dummy("j", integer=True, nonnegative=True)


def with_division(model: Model, state: str | None, shifts: Sequence[sp.Expr]) -> sp.Expr:
    """G at z = 1 + shifts: what the present cycle has made so far, times what is left of each earlier one.

    Every division must lead to the same state, so that the cycles are independent.
    """
    model.require_only(Feature.DIVISION, what="a closed form with division", error=NotDerived)
    network = network_of(model)
    states, survivors, first = network.states, network.survivors, network.divisions[0]
    if any(change != 0 for change in network.motion):
        raise NotDerived("with division, a closed form is found only where nothing else removes or converts molecules")
    matrix, dividing = sp.Matrix(network.switching + network.sources), [sp.S.Zero] * len(states)
    edges = edges_of(network.switching)
    for jump in network.divisions:
        is_plain = not any(jump.produced) and not jump.bursts
        if not is_plain or (jump.target, jump.kept) != (first.target, first.kept) or len(jump.kept) < len(survivors):
            raise NotDerived("a closed form is found only where all divisions are alike, and lead to one state")
        at = states.index(jump.source)
        matrix[at, at] -= jump.rate
        dividing[at] += jump.rate
        edges.append((at, states.index(jump.target)))
    classes, born = closed_classes(range(len(states)), edges), states.index(first.target)
    if len(classes) != 1 or not any(dividing[at] != 0 for at in classes[0]):
        raise NotDerived("the cell may stop dividing")
    # The time that one cycle spends in each state, marked by the molecules made until then.
    rows = [{**{at: matrix[at, to] for at in classes[0]}, CONSTANT: sp.Integer(to == born)} for to in classes[0]]
    times = solve(rows, classes[0])
    assert times is not None
    length = sp.Add(*times.values()).xreplace(dict.fromkeys(survivors, sp.S.Zero))
    present = sp.Add(*(time for at, time in times.items() if state in (None, states[at]))) / length
    whole = sp.Add(*(dividing[at] * time for at, time in times.items()))
    present, whole = (in_unit_form(part, *survivors) for part in (present, whole))
    shares = [dict(first.kept)[index] for index in range(len(survivors))]

    def left_after(function: sp.Expr, divisions: sp.Expr) -> sp.Expr:
        thinned = (shift * (share**divisions if share != 0 else 0) for shift, share in zip(shifts, shares, strict=True))
        return function.xreplace(dict(zip(survivors, thinned, strict=True)))

    now, earlier = present.xreplace(dict(zip(survivors, shifts, strict=True))), left_after(whole, _GENERATION)
    if not earlier.has(_GENERATION):
        return now
    if present == whole and 0 not in shares:
        return sp.Product(earlier, (_GENERATION, 0, sp.oo))
    return now * sp.Product(earlier, (_GENERATION, 1, sp.oo))
