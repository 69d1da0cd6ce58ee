"""A process with a fixed delay T, as two processes without it, one after the other.

The waiting molecules at time t are those made since t - T. What follows from the delay, at time t, is what would have
followed by t - T had there been no wait. So up to t - T the delay is `skipped`; after it no waiting molecule leaves,
and all that follows from the delay stands still. This needs a waiting species that acts on nothing, and products that
act on nothing before them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import sympy as sp

from derive.algebra.field import tidy
from derive.errors import NotDerived
from derive.master.instants import timed_jumps
from derive.master.moments import MomentEquations, changed_species
from derive.model.marginals import with_species
from derive.model.records import Before, Delay, Feature, Jump, Model, Start


@dataclass(frozen=True)
class DelaySplit:
    delay: Delay
    downstream: frozenset[int]  # the species that follow from the delay
    decay: sp.Expr  # of a waiting molecule
    later: frozenset[Jump]  # the jumps of the downstream species
    waiting: MomentEquations  # of the last T
    skipped: Model  # without the waiting species, and so far without a start


def split_at_delay(model: Model) -> DelaySplit:
    """At the first delay of a chain. The model has one copy of its gene."""
    model.require_only(
        Feature.DELAYS, Feature.EXTRINSIC, Feature.VARYING, what="a moment with delays", error=NotDerived
    )
    jumps = timed_jumps(model)
    for delay in model.delays:
        downstream = _downstream(model, jumps, delay)
        if {other.species for other in model.delays} - downstream == {delay.species}:
            break
    else:
        raise NotDerived("moments are derived where the delays follow one another, with no loop")
    count, after = model.species[delay.species], [model.species[index] for index in downstream]
    later = [jump for jump in jumps if jump.rate.has(*after) or downstream & changed_species(jump)]
    decays = [jump for jump in jumps if jump.rate.has(count) or jump.consumed[delay.species]]
    others = [x for x in (*model.species, model.time) if x is not None and x not in after]
    if not _alike_in_states(model, later) or any(
        sp.Tuple(x.rate, x.bursts).has(*others) or x.rate.subs(dict.fromkeys(after, 0)) != 0 for x in later
    ):
        raise NotDerived(
            f"moments are derived where what the delay of {count} makes is made by nothing else, and acts alone"
        )
    decay = tidy(sp.Add(*(jump.rate for jump in decays if jump.source == model.timed[0])) / count)
    plain = all(sum(jump.consumed) == 1 and not any(jump.produced) and not jump.bursts for jump in decays)
    if not (plain and _alike_in_states(model, decays)) or decay.free_symbols & {*model.species, model.time}:
        raise NotDerived(f"moments are derived where the waiting {count} at most decays, at one constant rate")
    survival = sp.exp(-decay * delay.time)
    passed = [each for jump in jumps if jump not in decays for each in _without_wait(jump, delay, survival)]
    skipped = replace(
        model,
        states=model.timed,
        instant=(),
        jumps=tuple(passed),
        delays=tuple(other for other in model.delays if other != delay),
        start=None,
    )
    return DelaySplit(
        delay,
        downstream,
        decay,
        frozenset(later),
        MomentEquations(list(model.timed), [jump for jump in jumps if jump not in later], model.species),
        with_species(skipped, [index for index in range(len(model.species)) if index != delay.species]),
    )


def _downstream(model: Model, jumps: tuple[Jump, ...], delay: Delay) -> frozenset[int]:
    found = [index for index, made in enumerate(delay.produced) if made]
    for index in found:
        made = {x for jump in jumps if jump.rate.has(model.species[index]) for x in changed_species(jump)}
        made |= {x for other in model.delays if other.species == index for x, n in enumerate(other.produced) if n}
        found += sorted(made - set(found))
    return frozenset(found)


def _alike_in_states(model: Model, jumps: list[Jump]) -> bool:
    """Whether they switch no state, and every state has the same."""
    by_state = [[replace(x, source="", target="") for x in jumps if x.source == state] for state in model.timed]
    return all(jump.source == jump.target for jump in jumps) and all(each == by_state[0] for each in by_state)


def _without_wait(jump: Jump, delay: Delay, survival: sp.Expr) -> Iterator[Jump]:
    """The jump makes the delay's products at once, for each molecule that would survive the wait."""
    waiting, products = delay.species, [index for index, made in enumerate(delay.produced) for _ in range(made)]
    batches = [mean for index, mean in jump.bursts if index == waiting]
    if batches and len(products) > 1:
        raise NotDerived("moments are not derived for a random batch whose molecules each become several")
    bursts = [x for x in jump.bursts if x[0] != waiting] + [(x, mean * survival) for x in products for mean in batches]
    made = jump.produced[waiting] if products else 0
    for k in range(made + 1):
        if (chance := math.comb(made, k) * survival**k * (1 - survival) ** (made - k)) != 0:
            produced = tuple(n + k * extra for n, extra in zip(jump.produced, delay.produced, strict=True))
            yield replace(jump, propensity=jump.propensity * chance, produced=produced, bursts=tuple(bursts))


def skipped_from_start(model: Model, split: DelaySplit) -> Model:
    """`split.skipped`, with the model's start."""
    start, delay = model.initial, split.delay
    if isinstance(start, Before):
        earlier = split_at_delay(model.until_time_zero())
        if (start.delays, earlier.decay, earlier.later) != (model.delays, split.decay, split.later):
            raise NotDerived("moments with delays are derived where 'before' changes only rates ahead of the delay")
        return replace(split.skipped, start=replace(start, jumps=earlier.skipped.jumps, delays=earlier.skipped.delays))
    weights, waiting = dict(zip(model.states, start.weights, strict=True)), start.counts[delay.species]
    thinned = waiting != 0 and split.decay != 0 and split.downstream
    if thinned or any(start.counts[x] != 0 for x in split.downstream) or any(weights[x] != 0 for x in model.instant):
        raise NotDerived("moments with delays are not derived from this start")
    counts = [count + waiting * made for count, made in zip(start.counts, delay.produced, strict=True)]
    del counts[delay.species]
    return replace(split.skipped, start=Start(tuple(weights[state] for state in model.timed), tuple(counts)))
