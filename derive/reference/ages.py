"""The autocovariance of a species that leaves after a fixed delay, from its classes of age at one time.

Follow the molecules for the lag longer than they stay. Those older than the lag were counted a lag ago, and those
younger than the delay are counted now. A chain of three delays tells the classes apart.
"""

from collections.abc import Callable
from dataclasses import replace

import sympy as sp

from derive.language import quantities as q
from derive.model.records import Delay, Model, Start, count_symbol
from derive.reference.estimates import NOTHING, Estimate
from derive.reference.limits import ONE
from derive.reference.network import read_species


def by_age(model: Model, delay: Delay, lag: sp.Expr) -> Model:
    """With two more species, for the middle and the oldest class. They decay as the youngest does."""
    size, young = len(model.species), model.species[delay.species]
    older = (count_symbol(f"{young} middle"), count_symbol(f"{young} old"))

    def one(index: int) -> tuple[int, ...]:
        return tuple(int(index == other) for other in range(size + 2))

    jumps = [replace(jump, consumed=(*jump.consumed, 0, 0), produced=(*jump.produced, 0, 0)) for jump in model.jumps]
    for jump in [jump for jump in jumps if delay.species in read_species(model, jump)]:
        for index, count in enumerate(older, start=size):
            rate = jump.propensity.xreplace({young: count})
            jumps.append(replace(jump, consumed=one(index), produced=one(-1), propensity=rate))
    delays = [replace(other, produced=(*other.produced, 0, 0)) for other in model.delays if other != delay]
    ends, middle = min(lag, delay.time), abs(lag - delay.time)
    delays += [Delay(delay.species, one(size if middle else size + 1), ends), Delay(size + 1, one(-1), ends)]
    delays += [Delay(size, one(size + 1), middle)] if middle else []
    start = model.start if isinstance(model.start, Start) else None
    start = start and replace(start, counts=(*start.counts, sp.S.Zero, sp.S.Zero))
    return replace(model, species=(*model.species, *older), jumps=tuple(jumps), delays=tuple(delays), start=start)


def autocovariance(aged: Model, delay: Delay, lag: sp.Expr, estimate: Callable[[q.Quantity], Estimate]) -> Estimate:
    """`estimate` gives the quantities of the model `by_age`."""
    young, middle, old = (q.Label(aged.species[index].name) for index in (delay.species, -2, -1))
    both = [middle] if lag < delay.time else []
    then, now = [old, *both], [young, *both]
    covariance = sum((estimate(q.Covariance(x, y)) for x in then for y in now), NOTHING)
    means = [estimate(q.Expectation(sp.Add(*labels))) for labels in (then, now, both)]
    if means[1].is_zero:
        return means[1]
    # Those of then have since been thinned by decay, and for those that are counted twice, that is noise in common.
    survival = means[0] / means[1]
    return (covariance - means[2] * (Estimate(ONE) - survival)) / survival
