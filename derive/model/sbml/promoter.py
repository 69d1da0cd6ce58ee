"""The promoter among a network's species: those whose total is conserved at 1."""

from collections.abc import Mapping, Sequence

Sides = tuple[Mapping[str, int], Mapping[str, int]]  # the reactants and the products, with their numbers
_MOST_TRIALS = 10_000


def promoter_states(reactions: Sequence[Sides], ones: Sequence[str], zeros: Sequence[str]) -> frozenset[str]:
    """The largest such set that is found, from the species that start at 1 and at 0; it may be empty.

    Any other stays a set of species, which is the same process.
    """
    found = [_completed(reactions, first, frozenset(zeros)) for first in ones]
    return max(found, key=len, default=frozenset())


def _completed(reactions: Sequence[Sides], first: str, zeros: frozenset[str]) -> frozenset[str]:
    waiting = [frozenset({first})]
    for _ in range(_MOST_TRIALS):
        if not waiting:
            break
        states = waiting.pop()
        totals = [[sum(side.get(state, 0) for state in states) for side in sides] for sides in reactions]
        if any(max(total) > 1 for total in totals):
            continue
        lacking = [sides[total.index(0)] for sides, total in zip(reactions, totals, strict=True) if sum(total) == 1]
        if not lacking:
            return states
        shortest = min(lacking, key=len)
        waiting += [states | {species} for species in reversed([*shortest]) if species in zeros]
    return frozenset()
