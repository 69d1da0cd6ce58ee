"""Tests that show a network not to explode, or to have a stationary law, with feedback and any number of species."""

import sympy as sp

from derive.algebra.field import Field, sign, tidy
from derive.algebra.graphs import closed_classes
from derive.model.records import Jump, Model


def is_plainly_stable(model: Model) -> bool:
    """Whether the species can be ordered so that each is removed in proportion to its count, and is made at a rate
    that only earlier ones can make large; and whether, with no molecules, all states lead to one.

    Each count then has bounded moments in its turn, and the process keeps returning to one microstate.
    """
    if model.instant or not all(jump.propensity.is_nonnegative for jump in model.jumps):
        return False
    unbounded = set(range(len(model.species)))
    while bounded := {index for index in unbounded if _is_held(model, index, unbounded)}:
        unbounded -= bounded
    nothing = dict.fromkeys(model.species, sp.S.Zero)
    switches = [(jump.source, jump.target) for jump in model.jumps if jump.rate.xreplace(nothing).is_positive]
    return not unbounded and len(closed_classes(model.states, switches)) == 1


def plainly_does_not_explode(model: Model) -> bool:
    """Whether every jump that may raise the total count has a rate that grows at most in proportion to one count."""
    counts = list(model.species)

    def is_slow(rate: sp.Expr) -> bool:
        rate = rate.as_independent(*counts, as_Add=False)[1]
        return any(_is_bounded(rate / divisor, counts, model) for divisor in (sp.S.One, *(1 + n for n in counts)))

    raising = (x for x in model.jumps if sum(x.change) > 0 or x.bursts or x.target in model.instant)
    timed = (jump.propensity for jump in raising if jump.source in model.timed)
    return all(is_slow(term) for rate in timed for term in sp.Add.make_args(rate)) or is_plainly_stable(model)


def _is_held(model: Model, index: int, unbounded: set[int]) -> bool:
    count, free = model.species[index], [model.species[other] for other in unbounded]

    def removes(jump: Jump) -> bool:
        if jump.source != jump.target or jump.guard is not sp.true or index in dict(jump.bursts):
            return False
        if index in dict(jump.kept):
            return jump.change[index] == 0 and _is_positive_constant(jump.rate * (1 - dict(jump.kept)[index]), model)
        return jump.change[index] < 0 and _is_positive_constant(jump.rate / count, model)

    making = [jump for jump in model.jumps if jump.change[index] > 0 or index in dict(jump.bursts)]
    if any(delay.produced[index] and delay.species in unbounded for delay in model.delays):
        return False
    if not all(_is_bounded(jump.propensity, free, model) for jump in making):
        return False
    is_delayed = any(delay.species == index for delay in model.delays)
    return is_delayed or all(any(map(removes, model.jumps_from(state))) for state in model.states)


def _is_positive_constant(rate: sp.Expr, model: Model) -> bool:
    return not (constant := tidy(rate)).has(*model.species) and sign(constant) == 1


def _is_bounded(rate: sp.Expr, free: list[sp.Symbol], model: Model) -> bool:
    """In these counts, by a polynomial in the others. A power of a count, as in a Hill function, is one variable."""
    field = Field([rate])
    ratio, counted = field.of(rate), [part for part in field.generators if part.has(*model.species)]
    if not all(part.is_Symbol or (part.is_Pow and part.base.is_Symbol and part.exp.is_positive) for part in counted):
        return False
    if any(part.is_Pow and part.exp.has(*model.species) for part in counted):
        return False
    places = [at for at, part in enumerate(field.generators) if part.has(*free)]
    terms = list(ratio.denominator.terms())
    if not all(weight > 0 for _, weight in terms) or not all(part.is_nonnegative for part in field.generators):
        return False
    # Each term above must be matched by one below that holds the same free counts, and no other count.
    others = [at for at, part in enumerate(field.generators) if part in counted and at not in places]
    below = {tuple(powers[at] for at in places) for powers, _ in terms if not any(powers[at] for at in others)}
    return all(tuple(powers[at] for at in places) in below for powers, _ in ratio.numerator.terms())
