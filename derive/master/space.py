"""The microstates on which the master equation of a one-species model is written."""

import sympy as sp

from derive.errors import NoStationaryLaw
from derive.model.changes import without_bursts
from derive.model.records import Model
from derive.model.support import Support, closed_class
from derive.model.thresholds import settled_count


def state_space(model: Model) -> Support:
    """The closed class; or every microstate, where the model has no closed class or has several."""
    try:
        return closed_class(model)
    except NoStationaryLaw:
        chain, (count,) = without_bursts(model), model.species
        threshold = max((settled_count(jump.rate, count) for jump in chain.jumps), default=0)
        for state in chain.instant:
            leaving = sp.Add(*(jump.rate for jump in chain.jumps_from(state)))
            # In an instant state with no way out, time itself stops.
            if any(leaving.subs(count, n) == 0 for n in range(threshold + 1)):
                raise
        return Support((), frozenset(chain.states), threshold)
