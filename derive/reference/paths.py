"""Effective rates and burst sizes: sums over all paths through the instant states."""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal, getcontext

from derive.errors import InputError
from derive.language import quantities as q
from derive.model.records import Model
from derive.reference.chain import Chain
from derive.reference.elimination import stationary_weights
from derive.reference.limits import MAX_MICROSTATES, ZERO, Undecided, is_count
from derive.reference.network import Counts, Network, network_of
from derive.reference.rates import number, rate_table

Microstate = tuple[int, Counts]
_TOO_LONG = "the paths through the instant states are too long for the reference"


def _steps(network: Network, place: Microstate) -> Iterator[tuple[Microstate, Decimal]]:
    state, counts = place
    for reaction in network.reactions:
        if reaction.source != state:
            continue
        rate = rate_table(reaction.rate, network.species, [[count] for count in counts], None).item()
        if rate < 0:
            where = ", ".join(map(str, counts))
            raise InputError(f"{reaction.origin}: the rate is negative or not finite at count {where}")
        after = [count + by for count, by in zip(counts, reaction.change, strict=True)]
        if rate and not reaction.kept:
            yield (reaction.target, tuple(after)), rate
        elif rate and reaction.kept:
            species, chance = reaction.kept
            left = counts[species] - reaction.consumed[species]
            for kept in range(left + 1):
                after[species] = kept + reaction.produced[species]
                if share := number(math.comb(left, kept) * chance**kept * (1 - chance) ** (left - kept)):
                    yield (reaction.target, tuple(after)), rate * share


def _passage(
    network: Network, start: Microstate, top: int, deadline: float | None
) -> tuple[dict[Microstate, Decimal], Decimal]:
    """The rates from `start` to the next timed microstate, and the rate of the paths that may end elsewhere.

    Paths are cut where the total count passes `top`; they count as arriving there if no instant state lowers it.
    """
    found, numbers = [start], {start: 0}
    edges, arrivals = [], []
    for source, place in enumerate(found):
        if source > MAX_MICROSTATES:
            raise Undecided(_TOO_LONG)
        for after, rate in _steps(network, place):
            if network.timed[after[0]] or sum(after[1]) > top:
                # Every finished path starts again, so the weights count the visits that one start makes.
                edges.append((source, 0, rate))
                arrivals.append((source, after, rate))
            else:
                if after not in numbers:
                    numbers[after] = len(found)
                    found.append(after)
                edges.append((source, numbers[after], rate))
    weights = stationary_weights(len(found), edges, deadline)
    if not weights[0]:
        raise Undecided("an instant state is never left")
    flows: dict[Microstate, Decimal] = {}
    for source, after, rate in arrivals:
        flows[after] = flows.get(after, ZERO) + weights[source] * rate
    may_return = any(x.kept or sum(x.change) < 0 for x in network.reactions if not network.timed[x.source])
    return flows, sum((flow for (state, _), flow in flows.items() if may_return and not network.timed[state]), ZERO)


def _arriving(
    network: Network, start: Microstate, highest: int, wanted: Callable[[Microstate], bool], deadline: float | None
) -> tuple[Decimal, Decimal]:
    """The rates of the paths that end as wanted, and of all paths. `wanted` tells no totals above `highest` apart."""
    top = max(highest, sum(start[1]))
    while top < MAX_MICROSTATES // len(network.timed):
        flows, doubtful = _passage(network, start, top, deadline)
        rate = sum((flow for end, flow in flows.items() if wanted(end)), ZERO)
        if doubtful <= rate.scaleb(-getcontext().prec):
            return rate, sum(flows.values(), ZERO)
        top = 2 * top + 16
    raise Undecided(_TOO_LONG)


def rate(model: Model, quantity: q.Rate | q.LeavingRate, deadline: float | None) -> Decimal:
    if model.copies > 1 and len(model.timed) > 1:
        raise Undecided("with several copies of the gene, the state of one is no microstate")
    network, size, ends = network_of(model), len(model.species), []
    for at, label in enumerate(quantity.labels):
        name = model.timed[0] if label == q.WHOLE and len(model.timed) == 1 else label.name
        counts = quantity.counts[at * size : (at + 1) * size]
        if name not in model.timed or not all(map(is_count, counts)):
            raise Undecided(f"{(label, *counts)} is no microstate in which the model spends time")
        ends.append((network.occupied.index((name,) * model.copies), tuple(map(int, counts))))
    if len(set(ends)) < len(ends):
        raise Undecided("a rate joins two different microstates")
    wanted = ends[1].__eq__ if len(ends) == 2 else ends[0].__ne__
    return _arriving(network, ends[0], sum(ends[-1][1]), wanted, deadline)[0]


def burst_probability(chain: Chain, size: int, stationary: Callable[[], list[list[Decimal]]]) -> Decimal:
    """The share of all stays in the instant states that add `size` molecules, the step into them included."""

    def probability(state: int, count: int, made: int) -> Decimal:
        goal = count + size - made
        ends = {(timed, (goal,)) for timed in chain.timed}
        hits, paths = _arriving(chain.network, (state, (count,)), goal, ends.__contains__, chain.deadline)
        return hits / paths if paths else ZERO

    instant = [step for step in chain.steps if step.source not in chain.timed]
    entries = {
        index: step
        for index, step in enumerate(chain.steps)
        if step.source in chain.timed and step.target not in chain.timed
    }
    constant_weights = not any(step.rate.free_symbols for step in instant)
    kinds = {(step.target, step.change) for step in entries.values()}
    same_everywhere = {kind: probability(kind[0], 0, kind[1]) for kind in kinds if constant_weights}
    if len(same_everywhere) == 1:
        return same_everywhere.popitem()[1]
    hits = bursts = ZERO
    for index, step in entries.items():
        weights = stationary()[step.source]
        for count, (weight, rate) in enumerate(zip(weights, chain.rates(index, range(len(weights))), strict=True)):
            if weight and rate:
                kind = (step.target, step.change)
                share = (
                    same_everywhere[kind]
                    if constant_weights
                    else probability(step.target, count + step.change, step.change)
                )
                hits, bursts = hits + weight * rate * share, bursts + weight * rate
    if not bursts:
        raise Undecided("the model has no bursts: it enters no instant state and makes no random batch")
    return hits / bursts
