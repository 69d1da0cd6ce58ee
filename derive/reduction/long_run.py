"""Whether a reduced model also has the full model's long run.

The limit drops reactions that happen only in fast states, and rates that vanish. However rare, they may join what the
reduced model keeps apart, or lead to a trap. If the reduced model forgets its start, they can do neither.
"""

from collections.abc import Sequence

import sympy as sp

from derive.algebra.field import sign, tidy
from derive.algebra.graphs import closed_classes
from derive.model.records import Jump, Model


def dropped_jumps(full: Model, kept: Sequence[Jump]) -> list[Jump]:
    """Those of which no part is kept, or a part that has another form in the counts."""

    def is_kept(jump: Jump) -> bool:
        parts = [part.propensity for part in kept if _effect(part) == _effect(jump)]
        if not parts or not jump.propensity.has(*full.fast):
            return bool(parts)
        return not tidy(sp.Add(*parts) / jump.propensity).has(*full.species)

    return [jump for jump in full.jumps if not is_kept(jump)]


def _effect(jump: Jump) -> tuple[object, ...]:
    return jump.source, jump.target, jump.consumed, jump.produced, jump.origin


def may_run_away(jump: Jump, species: Sequence[sp.Symbol]) -> bool:
    """Whether it makes molecules at a rate that outgrows their counts. However rare, it then wins at large ones."""
    scale = sp.Dummy(positive=True)
    rate = sp.together(jump.propensity.xreplace({count: scale * count for count in species}))
    if not (sum(jump.change) > 0 or jump.bursts) or not rate.is_rational_function(scale):
        return False
    above, below = (sp.degree(side, scale) for side in rate.as_numer_denom())
    return above > below + 1


def forgetting_states(model: Model) -> list[str]:
    """The one class of states that is reached, with no molecules, from any start; empty unless that is plain."""
    lasting = set(range(len(model.species)))
    while gone := {index for index in lasting if _drains(model, index, lasting)}:
        lasting -= gone
    nothing = dict.fromkeys(model.species, sp.S.Zero)
    # An instant state may be entered with new molecules, and so never be empty.
    sure = (jump for jump in model.jumps if jump.source in model.timed or not jump.rate.has(*model.species))
    switches = [(jump.source, jump.target) for jump in sure if jump.rate.xreplace(nothing) != 0]
    # A state that needs molecules to be entered belongs to the class all the same.
    whole, *others = closed_classes(model.states, [(jump.source, jump.target) for jump in model.jumps])
    return [] if lasting or others or len(closed_classes(model.states, switches)) > 1 else whole


def _drains(model: Model, index: int, lasting: set[int]) -> bool:
    """Whether in every timed state a molecule can vanish by itself, and leave none of the lasting species."""

    def removes(jump: Jump) -> bool:
        if index in dict(jump.kept):
            return not jump.rate.has(*model.species) and dict(jump.kept)[index] != 1
        each = tidy(jump.rate / model.species[index])
        leaves = any(jump.produced[other] or other in dict(jump.bursts) for other in lasting)
        return jump.change[index] < 0 and not leaves and not each.has(*model.species) and sign(each) == 1

    delayed = (delay.produced for delay in model.delays if delay.species == index)
    waits = any(not any(produced[other] for other in lasting) for produced in delayed)
    return waits or all(any(map(removes, model.jumps_from(state))) for state in model.timed)
