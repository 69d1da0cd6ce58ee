"""Where binomial thinning, which loses each molecule independently, is the same as making fewer."""

import sympy as sp

from derive.model.changes import without_bursts
from derive.model.records import Jump, Model


def rescaled_jumps(model: Model) -> tuple[Jump, ...] | None:
    """The jumps of `without_bursts(model)` whose rates a capture multiplies; None if thinning is no rescaling.

    It is one if, given the path of the states, molecules come one by one as a Poisson stream and each decays on its
    own: marking them at birth then thins the stream and changes nothing else. A geometric batch is such a stream too.
    """
    if len(model.species) != 1:
        return None
    (count,), jumps = model.species, without_bursts(model).jumps
    for jump in jumps:
        (step,) = jump.change
        each = jump.rate / count if step == -1 else jump.rate
        if each.has(count) or (step and (abs(step) > 1 or jump.source != jump.target)):
            return None
    return tuple(jump for jump in jumps if jump.change[0] == 1)


def rescaled_parameters(model: Model) -> tuple[sp.Symbol, ...]:
    """The parameters that a capture multiplies, if thinning is no more than that."""
    scaled, capture = rescaled_jumps(model), sp.Dummy(positive=True)
    if scaled is None:
        return ()
    jumps = without_bursts(model).jumps
    others = [jump.rate for jump in jumps if jump not in scaled]
    others += model.observation.arguments
    free = [parameter for parameter in model.parameters if not any(other.has(parameter) for other in others)]
    chosen: dict[sp.Symbol, sp.Expr] = {}
    for jump in scaled:
        if not jump.rate.has(*chosen):
            factors = [p for p in free if jump.rate.has(p) and not sp.cancel(jump.rate / p).has(p)]
            chosen |= {p: capture * p for p in factors[:1] or [p for p in free if jump.rate.has(p)]}
    exact = all(sp.cancel(jump.rate.xreplace(chosen) - capture * jump.rate) == 0 for jump in scaled)
    return tuple(parameter for parameter in model.parameters if parameter in chosen) if exact else ()
