"""Which statements give a law outright, and the generating functions that they give."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from derive.language import quantities as q
from derive.measurement.effects import thinnings
from derive.model.records import Model
from derive.proving.case import Unprovable


class Claimed(NamedTuple):
    quantity: q.Generating | q.Probability
    formula: sp.Expr


def claimed_law(statement: sp.Basic) -> Claimed | None:
    """For G(...), log(G(...)) or P(...) at variables, equal to a formula that holds no quantity at them."""
    for side, other in (statement.args, statement.args[::-1]) if isinstance(statement, sp.Eq) else ():
        quantity, formula = (side.args[0], sp.exp(other)) if isinstance(side, sp.log) else (side, other)
        is_law = isinstance(quantity, q.Generating | q.Probability) and all(x.is_Symbol for x in quantity.counts)
        if is_law and not any(each.has(*quantity.counts) for each in formula.atoms(q.Quantity)):
            return Claimed(quantity, formula)
    return None


def species_order(model: Model) -> list[int]:
    """The channel of each species. The channels must count all the species, one each, or other equations hold."""
    timed = [place for place, state in enumerate(model.states) if state in model.timed]
    counted = [{channel.counted[place] for place in timed} for channel in model.observation.channels]
    if not counted or len(counted) != len(model.species) or not all({count} in counted for count in model.species):
        raise Unprovable
    return [counted.index({count}) for count in model.species]


def captures(model: Model) -> list[sp.Expr]:
    """The chance that a molecule of each species is seen. No other kind of stage is undone."""
    shared, channels = model.observation.shared, model.observation.channels
    if len(thinnings(model.observation.all_stages)) != len(model.observation.all_stages):
        raise Unprovable
    return [sp.Mul(*thinnings(shared + channels[place].stages)) for place in species_order(model)]


def unused_name(name: str, symbols: Sequence[sp.Symbol]) -> str:
    while name in map(str, symbols):
        name += "_0"
    return name
