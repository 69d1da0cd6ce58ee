"""Whether a process has one closed class, for all the values of the parameters that a claim covers."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import sympy as sp

from derive.algebra.graphs import reaching
from derive.errors import DeriveError
from derive.master.microstates import Microstate
from derive.model.records import Jump, Model, Start
from derive.model.support import closed_class, escape_routes
from derive.proving.analytic import Holds
from derive.solvers.stationary.drift import is_plainly_stable

_MOST_MOLECULES = 2  # in the search for a microstate that all others reach


def _is_positive(value: sp.Expr, holds: Holds, *assumptions: sp.Basic) -> bool:
    return holds(sp.Gt(value, 0, evaluate=False), assumptions)


def _leading_to(ends: Iterable[str], jumps: list[Jump]) -> set[str]:
    return reaching(ends, ((jump.source, jump.target) for jump in jumps))


def leaves_instant_states(model: Model, holds: Holds) -> bool:
    exits = [jump for jump in model.jumps if jump.source in model.instant and _is_positive(jump.rate, holds)]
    return _leading_to(model.timed, exits) == set(model.states)


def has_one_closed_class(model: Model, holds: Holds) -> bool:
    return bool(_recurrent(model, holds)) or (len(model.species) == 1 and _by_graph(model, holds))


def start_settles(model: Model, holds: Holds) -> bool:
    """Whether the start surely leads to the one closed class. From outside it, a count may grow for ever instead."""
    if not isinstance(start := model.start, Start) or is_plainly_stable(model):
        return True
    states = [state for state, weight in zip(model.states, start.weights, strict=True) if weight != 0]
    if {(state, start.counts) for state in states} <= _recurrent(model, holds):
        return True
    with suppress(DeriveError):
        return len(model.species) == 1 and not escape_routes(model)
    return False


def _recurrent(model: Model, holds: Holds) -> set[Microstate]:
    """Some microstates that all others reach."""
    if not (leaves_instant_states(model, holds) and _empties(model, holds)):
        return set()
    return set.intersection(*(_reached(model, (state, (0,) * len(model.species)), holds) for state in model.timed))


def _empties(model: Model, holds: Holds) -> bool:
    """Whether all molecules can go: each species from each timed state, into nothing or into species that can go."""
    timed = [jump for jump in model.jumps if jump.source in model.timed and jump.target in model.timed]
    switches = [jump for jump in timed if not any(jump.produced) and _is_positive(jump.rate, holds)]
    gone: set[int] = set()

    def removes(jump: Jump, place: int) -> bool:
        if any(step > 0 and other not in gone for other, step in enumerate(jump.change)):
            return False
        lost = any(species == place and _is_positive(1 - p, holds) for species, p in jump.kept)
        falls = jump.change[place] < 0 or (lost and not jump.produced[place])
        return falls and _is_positive(jump.rate, holds, model.species[place] >= 1)

    def can_go(place: int) -> bool:
        return _leading_to((jump.source for jump in timed if removes(jump, place)), switches) == set(model.timed)

    while more := {place for place in range(len(model.species)) if place not in gone and can_go(place)}:
        gone |= more
    return len(gone) == len(model.species)


def _reached(model: Model, start: Microstate, holds: Holds) -> set[Microstate]:
    """Some of what can be reached. Each random batch is taken to be empty."""

    def following(state: str, counts: tuple[int, ...]) -> Iterator[Microstate]:
        for jump in model.jumps_from(state):
            after = tuple(count + step for count, step in zip(counts, jump.change, strict=True))
            is_plain = sum(after) <= _MOST_MOLECULES and not any(counts[species] for species, _ in jump.kept)
            if is_plain and _is_positive(jump.rate.subs(dict(zip(model.species, counts, strict=True))), holds):
                yield jump.target, after

    found = [start]
    for microstate in found:
        found += [other for other in dict.fromkeys(following(*microstate)) if other not in found]
    return set(found)


def _by_graph(model: Model, holds: Holds) -> bool:
    """The graph of the jumps takes a rate to be positive unless it is plainly 0, so that is shown here."""
    (count,) = model.species
    try:
        threshold = closed_class(replace(model, start=None)).threshold
    except DeriveError:
        return False
    rates = [
        jump.rate.subs(count, n) for jump in model.jumps for n in (*range(min(threshold, 50)), count + threshold)
    ] + [mean for jump in model.jumps for _, mean in jump.bursts]
    plain = threshold <= 50 and not any(jump.kept for jump in model.jumps)
    return plain and all(rate == 0 or _is_positive(rate, holds) for rate in rates)
