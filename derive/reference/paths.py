"""Effective rates and burst sizes: sums over all paths through the instant states."""

from collections.abc import Callable
from decimal import Decimal, getcontext

from derive.reference.chain import Chain, Microstate
from derive.reference.limits import ZERO, Undecided


def _arriving(
    chain: Chain, start: Microstate, highest: int, wanted: Callable[[Microstate], bool]
) -> tuple[Decimal, Decimal]:
    """The rates of the paths that end as wanted, and of all paths. `wanted` tells no counts above `highest` apart."""
    top = max(highest, start[1])
    while top < chain.highest:
        flows, doubtful = chain.passage(start, top)
        rate = sum((flow for end, flow in flows.items() if wanted(end)), ZERO)
        if doubtful <= rate.scaleb(-getcontext().prec):
            return rate, sum(flows.values(), ZERO)
        top = 2 * top + 16
    raise Undecided("the paths through the instant states are too long for the reference")


def effective_rate(chain: Chain, start: Microstate, end: Microstate) -> Decimal:
    return _arriving(chain, start, end[1], end.__eq__)[0]


def leaving_rate(chain: Chain, start: Microstate) -> Decimal:
    return _arriving(chain, start, start[1], start.__ne__)[0]


def burst_probability(chain: Chain, size: int, stationary: Callable[[], list[list[Decimal]]]) -> Decimal:
    """The share of all stays in the instant states that add `size` molecules, the step into them included."""

    def probability(state: int, count: int, made: int) -> Decimal:
        goal = count + size - made
        hits, paths = _arriving(chain, (state, count), goal, lambda end: end[0] in chain.timed and end[1] == goal)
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
