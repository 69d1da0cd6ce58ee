"""What a process has at all times, whatever its law: its rates, its burst sizes and its master equation."""

import sympy as sp

from derive.derivation.counts import at_any_count
from derive.errors import InputError, NotDerived, Unsupported
from derive.language import quantities as q
from derive.master.process import Process
from derive.master.transitions import SIZE
from derive.model.records import ONLY_STATE


def rate_formula(process: Process, quantity: q.Quantity) -> sp.Expr:
    if isinstance(quantity, q.Burst):
        return at_any_count(lambda k: process.burst.probability.xreplace({SIZE: k}), *quantity.counts)
    model, timed = process.model, process.model.timed
    if not model.species:
        raise Unsupported(f"{quantity.spelling}(...) is for models that have a species")
    if model.copies > 1 and len(model.states) > 1:
        raise Unsupported(f"{quantity.spelling}(...) is not available with several copies of a gene that has states")
    if model.extrinsic:
        raise Unsupported(f"{quantity.spelling}(...) is not available with extrinsic noise: the rates differ by cell")
    if q.WHOLE in quantity.labels and len(timed) > 1:
        raise InputError(f"name the state in {quantity}")
    states = [timed[0] if label == q.WHOLE else label.name for label in quantity.labels]
    if not set(states) <= set(timed):
        raise Unsupported(f"{quantity} names an instant state, which has weights and no rates")
    master, counts = process.master, quantity.counts
    if master.instant:
        raise NotDerived(
            "no scalar formula was found for the effective rates: they are products of matrices, level by level"
        )
    if master.support is None:
        size = len(model.species)
        counts = tuple(sp.Tuple(*counts[first : first + size]) for first in range(0, len(counts), size))
    if isinstance(quantity, q.Rate):
        return master.rate(states[0], counts[0], states[1], counts[1])
    if isinstance(quantity, q.LeavingRate):
        return master.leaving_rate(states[0], counts[0])
    right_side = master.right_side(states[0], counts[0])
    unnamed = quantity.state == q.WHOLE or timed == (ONLY_STATE,)
    return right_side.xreplace({q.Label(timed[0]): q.WHOLE}) if unnamed else right_side
