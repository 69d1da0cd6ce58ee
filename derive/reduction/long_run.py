"""Whether a reduced model also has the full model's long run.

The limit drops reactions that happen only in fast states, and rates that vanish. However rare, they may join what the
reduced model keeps apart, or lead to a trap. If the reduced model forgets its start, they can do neither.
"""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.graphs import closed_classes, reaching
from derive.model.records import Jump, Model


def dropped_jumps(full: Model, fast: list[Jump], slow: list[Jump], fleeting: Sequence[sp.Symbol]) -> list[Jump]:
    """Those of which no part is kept among the fast and the slow jumps, or a part with another form in the counts."""
    lasting = [count for count in full.species if count not in fleeting]
    # A reaction that every state has, such as decay, can as well happen next, unless it would stop the fast ones.
    can_wait = not any(jump.rate.has(*lasting) for jump in fast)

    def is_kept(jump: Jump) -> bool:
        parts = [part.propensity for part in (*fast, *slow) if _effect(part) == _effect(jump)]
        if not parts or jump.propensity in parts:
            return bool(parts)
        return not tidy(sp.Add(*parts) / jump.propensity).has(*full.species)

    def is_everywhere(jump: Jump) -> bool:
        alike = [replace(jump, source=state, target=state) for state in full.timed]
        return jump in alike and set(alike) <= set(full.jumps) and any(map(is_kept, alike))

    return [jump for jump in full.jumps if not (is_kept(jump) or (can_wait and is_everywhere(jump)))]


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
    """Whether from every timed state a molecule can vanish, and leave none of the lasting species."""
    some = {model.species[index]: sp.Dummy(positive=True)}
    sure = [jump for jump in model.jumps if jump.rate.xreplace(some).is_positive]
    sure = [x for x in sure if not any(x.change[other] > 0 or other in dict(x.bursts) for other in lasting)]
    removing = (x.source for x in sure if x.change[index] < 0 or dict(x.kept).get(index, 1) != 1)
    delayed = (delay.produced for delay in model.delays if delay.species == index)
    waits = any(not any(produced[other] for other in lasting) for produced in delayed)
    return waits or reaching(removing, ((x.source, x.target) for x in sure)) >= set(model.timed)
