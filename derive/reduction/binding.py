"""Fast binding of counted molecules to the promoter. It leaves the total, free and bound, as the slow count.

The model is first written in the totals, where binding changes no count and is averaged like any fast switching. The
free count is random given the total, so the result is written in the free counts again: after each slow jump, an
instant state draws the promoter's state from its law given the totals. The law at each one time is then the limit's.
"""

from dataclasses import replace

import sympy as sp

from derive.algebra.field import tidy
from derive.errors import Unsupported
from derive.model.records import Jump, Model, Start
from derive.reduction.states import Share, fast_classes

Bound = dict[str, tuple[int, ...]]  # for each state of a class that binds, the molecules of each species that it holds


def bound_molecules(model: Model, fast: list[Jump]) -> Bound:
    """Of the fast classes in which the fast jumps conserve a total."""
    bound: Bound = {}
    for members, inside in fast_classes(model, fast):
        held = {members[0]: (0,) * len(model.species)}
        for _ in members:
            held |= {
                x.target: _less(held[x.source], x.change) for x in inside if x.source in held and x.target not in held
            }
        conserved = all(not x.bursts and held[x.target] == _less(held[x.source], x.change) for x in inside)
        if conserved and any(map(any, held.values())):
            least = tuple(map(min, zip(*held.values(), strict=True)))
            bound |= {state: _less(held[state], least) for state in members}
    return bound


def _less(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(a - b for a, b in zip(first, second, strict=True))


def binding_species(bound: Bound) -> set[int]:
    return {index for held in bound.values() for index, number in enumerate(held) if number}


def _recounted(model: Model, jump: Jump, before: tuple[int, ...], after: tuple[int, ...]) -> Jump:
    """In counts that are larger by `before` at the jump's source, and by `after` at its target."""
    shift = {count: count - step for count, step in zip(model.species, before, strict=True) if step}
    consumed, produced = list(jump.consumed), list(jump.produced)
    for index, (old, new) in enumerate(zip(before, after, strict=True)):
        if old or new:
            change = jump.change[index] + new - old
            consumed[index], produced[index] = max(-change, 0), max(change, 0)
    propensity, guard = jump.propensity.xreplace(shift), jump.guard.xreplace(shift)
    return replace(jump, consumed=tuple(consumed), produced=tuple(produced), propensity=propensity, guard=guard)


def in_totals(model: Model, fast: list[Jump], slow: list[Jump], bound: Bound) -> tuple[Model, list[Jump], list[Jump]]:
    """The model in which each count includes the bound molecules, with its fast and its slow jumps."""
    species, nothing = binding_species(bound), (0,) * len(model.species)
    refused = {
        "several copies of the gene": model.copies > 1,
        "an instant state among those that bind": bound.keys() & set(model.instant),
        "fixed delays": model.delays,
        "division of the molecule that binds": any(index in species for jump in slow for index, _ in jump.kept),
        "binding that depends on time": any(x.rate.has(model.time) for x in fast if x.source in bound and model.time),
        "the linear-noise approximation": model.approximation,
    }
    if causes := [cause for cause, present in refused.items() if present]:
        raise Unsupported(f"the reduction of fast binding is not available with {causes[0]}")

    def recounted(jump: Jump) -> Jump:
        held = bound.get(jump.source, nothing)
        moved = _recounted(model, jump, held, bound.get(jump.target, nothing))
        if jump in fast or jump.propensity.is_polynomial(*model.species):
            return moved
        # A total below the bound number has no chance, but the rate's formula may have a pole there.
        enough = (count >= number for count, number in zip(model.species, held, strict=True))
        return replace(moved, guard=sp.And(moved.guard, *enough))

    start = model.initial
    if isinstance(start, Start):
        held = {bound.get(x, nothing) for x, weight in zip(model.states, start.weights, strict=True) if weight != 0}
        if len(held) > 1:
            raise Unsupported("with fast binding, the states of a start must hold the same number of molecules")
        if any(extra := held.pop()):
            model = replace(model, start=replace(start, counts=tuple(map(sp.Add, start.counts, extra))))
    return model, list(map(recounted, fast)), list(map(recounted, slow))


def in_free_counts(totals: Model, shares: dict[str, Share], bound: Bound) -> Model:
    """Each class that binds becomes an instant state, which leads to its members."""
    nothing = (0,) * len(totals.species)
    classes = {shares[state].state for state in bound}
    jumps = [jump for jump in totals.jumps if jump.source not in classes]
    for state, held in bound.items():
        merged, part = shares[state].state, tidy(shares[state].part)
        for count, number in zip(totals.species, held, strict=True):
            if any(part.subs(count, n) != 0 for n in range(number)):
                raise Unsupported(f"the state '{state}' can be reached with too few molecules of {count} to bind")
        below = [sp.denom(tidy(shares[x].part)) for x in bound if shares[x].state == merged]
        if sp.Tuple(*below).has(sp.Piecewise):
            raise Unsupported("the reduction of fast binding is not available with a guard on a fast reaction")
        scale = sp.lcm_list(below)
        jumps.append(Jump(merged, state, held, nothing, tidy(part * scale), names_state=True))
        fewer = _less(nothing, held)
        jumps += [
            replace(_recounted(totals, x, fewer, nothing), source=state, names_state=True)
            for x in totals.jumps_from(merged)
        ]
    states = (*bound, *totals.states)
    origins = [totals.states.index(shares[state].state if state in bound else state) for state in states]
    start = totals.initial
    if isinstance(start, Start):
        start = replace(start, weights=(sp.S.Zero,) * len(bound) + start.weights)
    instant = tuple(state for state in totals.states if state in (*totals.instant, *classes))
    observation = totals.observation.over_states(origins)
    model = replace(totals, states=states, instant=instant, jumps=tuple(jumps), start=start, observation=observation)
    # With no molecules there may be nothing to draw, and then the default start serves.
    first = shares[model.timed[0]]
    certain = first.state == totals.timed[0] and first.part.subs(dict.fromkeys(totals.species, 0)) == 1
    return replace(model, start=None) if totals.start is None and certain else model
