"""Fast states: those that are passed through become instant, and a closed class of them is averaged."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import sympy as sp

from derive.algebra.field import shorter
from derive.algebra.graphs import closed_classes
from derive.algebra.linear import balance
from derive.errors import Unsupported
from derive.model.records import Jump, Model, Start
from derive.model.thresholds import at_large_counts, settled_count

MAX_SLOW_LEVELS = 40


@dataclass(frozen=True)
class Share:
    """A state of the full model holds this part, which may depend on the counts, of a state of the reduced one."""

    state: str
    part: sp.Expr


def moved_start(model: Model, states: tuple[str, ...], successor: Callable[[str], str] = str) -> Start | None:
    """For new states, each of which has the weights of the old ones whose successor it is."""
    if not isinstance(model.start, Start):
        return None
    old = list(zip(model.states, model.start.weights, strict=True))
    return replace(
        model.start, weights=tuple(sp.Add(*(x for state, x in old if successor(state) == new)) for new in states)
    )


def fast_classes(model: Model, fast: list[Jump]) -> Iterator[tuple[list[str], list[Jump]]]:
    """Each class of states that the fast jumps never leave, with those jumps."""
    for members in closed_classes(model.states, ((jump.source, jump.target) for jump in fast)):
        if inside := [jump for jump in fast if jump.source in members]:
            yield members, inside


def averaged(
    model: Model, fast: list[Jump], slow: list[Jump]
) -> tuple[Model, list[Jump], list[Jump], dict[str, Share]]:
    """Each of the `fast_classes` becomes one state."""
    shares: dict[str, Share] = {}
    for members, inside in fast_classes(model, fast):
        for jump in inside:
            if any(jump.change) or jump.bursts or jump.kept:
                raise Unsupported(
                    f"{jump.origin}: this fast reaction changes a count, and no fast reaction leaves its "
                    "states, so the count itself has no slow motion; check which parameters are fast"
                )
        timed = [state for state in members if state not in model.instant]
        parts = _stationary_parts(model, inside, members, timed)
        if any(len({x.counted[model.states.index(state)] for state in timed}) > 1 for x in model.observation.channels):
            raise Unsupported(f"the states {', '.join(timed)} mix fast but are observed differently")
        name = "_".join(members)
        shares.update({state: Share(name + " 0", parts[state] if state in timed else sp.S.Zero) for state in members})

    def merged(state: str) -> str:
        return shares[state].state if state in shares else state

    def moved(jumps: list[Jump]) -> list[Jump]:
        return [replace(jump, source=merged(jump.source), target=merged(jump.target)) for jump in jumps]

    weighted = [
        replace(jump, propensity=jump.propensity * shares[jump.source].part) if jump.source in shares else jump
        for jump in slow
    ]
    origins = {state: at for at, state in enumerate(model.states)}
    origins |= {merged(state): at for state, at in origins.items() if state not in model.instant}
    states = tuple(dict.fromkeys(map(merged, model.states)))
    smaller = replace(
        model,
        states=states,
        instant=tuple(state for state in model.instant if state not in shares),
        observation=model.observation.over_states([origins[state] for state in states]),
        start=moved_start(model, states, merged),
    )
    return (
        smaller,
        moved([jump for jump in fast if jump.source not in shares]),
        _combined(smaller, moved(weighted)),
        shares,
    )


def _stationary_parts(model: Model, inside: list[Jump], members: list[str], timed: list[str]) -> dict[str, sp.Expr]:
    """The law of a fast class at fixed counts, which must be unique at every count."""

    def law(at: dict[sp.Symbol, int]) -> dict[str, sp.Expr]:
        parts = balance([(jump.source, jump.target, jump.rate.subs(at)) for jump in inside], members, timed)
        if parts is None:
            where = "".join(f" at {count} = {n}" for count, n in at.items())
            raise Unsupported(f"the fast switching among {', '.join(members)} has no single equilibrium{where}")
        return parts

    held = [count for count in model.species if any(jump.rate.has(count) for jump in inside)]
    tops = (min(max(settled_count(jump.rate, count) for jump in inside) + 1, MAX_SLOW_LEVELS) for count in held)
    for point in itertools.product(*([*range(top), None] for top in tops)):  # the last has every count as a symbol
        parts = law({count: n for count, n in zip(held, point, strict=True) if n is not None})
    return parts


def _combined(model: Model, jumps: list[Jump]) -> list[Jump]:
    """Jumps that do the same are added up, and those that do nothing are dropped."""
    by_effect: dict[tuple[Jump, bool], list[Jump]] = {}
    for jump in jumps:
        if jump.propensity != 0 and not jump.is_idle:
            copied = model.copies > 1 and model.is_per_copy(jump)
            by_effect.setdefault((replace(jump, propensity=sp.S.One), copied), []).append(jump)
    return [
        replace(
            same[0],
            propensity=shorter(sp.Add(*(jump.propensity for jump in same))) if len(same) > 1 else same[0].propensity,
            names_state=any(jump.names_state for jump in same),
        )
        for same in by_effect.values()
    ]


def _slow_condition(model: Model, jumps: list[Jump]) -> sp.Basic:
    """The counts at which all these fast jumps of one state have the rate 0."""
    total = sp.Add(*(jump.rate for jump in jumps))
    counts = [count for count in model.species if total.has(count)]
    if not counts or total.is_positive:
        return sp.false
    count = counts[0]
    tail_rate, last = at_large_counts(total, count), max(settled_count(jump.rate, count) for jump in jumps)
    if len(counts) > 1 or last > MAX_SLOW_LEVELS or tail_rate.has(sp.Piecewise):
        raise Unsupported(f"could not tell at which counts the state '{jumps[0].source}' is fast")
    near = [sp.Eq(count, n) for n in range(last) if total.subs(count, n) == 0]
    return sp.Or(*near, count >= last if tail_rate == 0 else sp.false)


def decimated(model: Model, fast: list[Jump], slow: list[Jump]) -> tuple[Model, dict[str, str]]:
    """Each state with a fast way out becomes instant. One that is fast only at some counts gains an instant twin.

    Also returns the twin of each such state.
    """
    leaving = {state: [jump for jump in fast if jump.source == state] for state in model.states}
    slow_where = {
        state: _slow_condition(model, jumps) for state, jumps in leaving.items() if jumps and state not in model.instant
    }
    twins = {state: f"{state} 1" for state, condition in slow_where.items() if condition is not sp.false}
    gone = [state for state in slow_where if state not in twins]
    if twins and (model.copies > 1 or model.delays):
        raise Unsupported(
            f"the state '{min(twins)}' is fast only at some counts, which is not reduced with copies or delays"
        )
    jumps = [replace(jump, source=twins.get(jump.source, jump.source)) for jump in fast]
    jumps += [jump for jump in slow if jump.source not in gone]
    routed = []
    for jump in jumps:
        if jump.target not in twins:
            routed.append(jump)
            continue
        if jump.bursts or jump.kept:
            raise Unsupported(
                f"{jump.origin}: a random change of a count ends in a state that is fast only at some counts"
            )
        after = {count: count + step for count, step in zip(model.species, jump.change, strict=True)}
        stays = slow_where[jump.target].xreplace(after)
        cases = ((jump.target, sp.And(jump.guard, stays)), (twins[jump.target], sp.And(jump.guard, sp.Not(stays))))
        routed += [replace(jump, target=target, guard=guard) for target, guard in cases if guard is not sp.false]
    nothing = (0,) * len(model.species)
    routed += [Jump(twin, state, nothing, nothing, sp.S.One, slow_where[state]) for state, twin in twins.items()]
    states = (*model.states, *twins.values())
    instant = tuple(state for state in states if state in (*model.instant, *gone, *twins.values()))
    observation = model.observation.with_hidden_states(len(twins))
    # A twin hands a start back to its state where that is slow.
    start = moved_start(model, states, lambda state: twins.get(state, state))
    return replace(
        model, states=states, instant=instant, jumps=tuple(routed), observation=observation, start=start
    ), twins
