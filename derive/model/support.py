"""Which microstates of a one-species model have probability: its closed class, found from the graph of its jumps."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp
from sympy.utilities.iterables import strongly_connected_components

from derive.errors import InputError, NoStationaryLaw, Unsupported
from derive.model.changes import without_bursts
from derive.model.records import ONLY_STATE, Jump, Model
from derive.model.thresholds import at_large_counts, branches, guard_threshold, turning_points

MAX_THRESHOLD = 10_000
MAX_WINDOW = 500_000
_EXAMINED = 30
Microstate = tuple[str, int]


@dataclass(frozen=True)
class Support:
    """The closed class, with the states of `without_bursts`. A rate counts as positive unless it is surely 0."""

    levels: tuple[frozenset[str], ...]  # the states at each count below len(levels)
    tail: frozenset[str]  # the states at the counts above; empty if the class is finite
    threshold: int  # from this count on, no literal guard changes and no rate has a literal zero

    def states_at(self, count: int) -> frozenset[str]:
        return self.levels[count] if count < len(self.levels) else self.tail

    def holds(self, state: str, count: sp.Expr) -> sp.Basic:
        """The condition that a microstate is in the class."""
        runs, start = [], None
        for n, states in enumerate((*self.levels, self.tail)):
            if state in states and start is None:
                start = n
            elif state not in states and start is not None:
                runs.append(sp.Eq(count, start) if start == n - 1 else sp.And(count >= start, count < n))
                start = None
        return sp.Or(*runs, sp.false if start is None else count >= start)

    def split(self, state: str, rate: sp.Expr, count: sp.Symbol) -> tuple[sp.Expr, int]:
        """A rate's formula at the state's large counts, and the count below which the rate may differ from it."""
        if state in self.tail:
            return at_large_counts(rate, count), guard_threshold(rate, count)
        return sp.S.Zero, len(self.levels)

    @property
    def states(self) -> frozenset[str]:
        return self.tail.union(*self.levels)


@lru_cache(maxsize=64)
def closed_class(model: Model) -> Support:
    if len(model.species) != 1:
        raise Unsupported("joint laws of several species are not derived; their means, variances and covariances are")
    chain, (count,) = without_bursts(model), model.species
    points = {jump: turning_points(jump.rate, count) | {jump.consumed[0]} for jump in chain.jumps}
    threshold = max(map(max, points.values()), default=0)
    if threshold > MAX_THRESHOLD:
        raise Unsupported(f"a guard or a rate's zero may stand at counts up to {MAX_THRESHOLD}, not {threshold - 1}")
    # Past the threshold the graph repeats, so a window shows it. Its top cuts paths; only the lower part counts.
    reach = (len(chain.states) + 2) * max([1, *(abs(jump.change[0]) for jump in chain.jumps)])
    trusted, top = threshold + 2 * reach, threshold + 5 * reach
    if top * len(points) > MAX_WINDOW:
        raise Unsupported(
            "the model has too many states for its thresholds and batches; its closed class is not sought"
        )
    successors: dict[Microstate, list[Microstate]] = {(state, n): [] for n in range(top) for state in chain.states}
    faults: dict[Microstate, str] = {}
    for jump, turns in points.items():
        for n, kind in enumerate(_kinds_of_rate(jump.rate, count, turns, top)):
            if kind in ("negative", "not finite"):
                faults[jump.source, n] = f"{jump.origin}: the rate {jump.propensity} is {kind} at {count} = {n}"
            elif kind == "positive" and 0 <= n + jump.change[0] < top:
                successors[jump.source, n].append((jump.target, n + jump.change[0]))
    members = _only_closed_class(model, successors, trusted, top - reach, faults)
    if reached := members & faults.keys():
        raise InputError(faults[min(reached, key=_by_count)] + ", which the model reaches")
    levels = [frozenset(state for state in chain.states if (state, n) in members) for n in range(trusted)]
    tail = frozenset().union(*levels[trusted - reach :])
    while levels and levels[-1] == tail:
        levels.pop()
    for jump in chain.jumps:
        if jump.source in tail:
            _check_sign_far_out(jump, count)
    return Support(tuple(levels), tail, threshold)


def _by_count(microstate: Microstate) -> tuple[int, str]:
    return microstate[::-1]


def _kinds_of_rate(rate: sp.Expr, count: sp.Symbol, turns: set[int], top: int) -> list[str]:
    """At each count below the top: "positive", "zero", "negative" or "not finite"."""
    changing = {0, 1} | {turn + offset for turn in turns for offset in (-2, -1, 0, 1)}
    # Only of a rational function are all the zeros among the turning points.
    irregular = not all(piece.is_rational_function(count) for piece in branches(rate))
    periodic, kinds = rate.has(sp.floor), list[str]()
    for n in range(top):
        if n in changing or periodic or (irregular and (n < _EXAMINED or kinds[-1] != "positive")):
            value = rate.subs(count, n)
            if value.is_negative or value.has(sp.zoo, sp.nan, sp.I):
                kind = "negative" if value.is_negative else "not finite"
            else:
                kind = "zero" if value == 0 else "positive"
        kinds.append(kind)
    start = max(turns)
    if "positive" not in kinds[start:] and at_large_counts(rate, count).has(sp.floor):
        kinds[start:] = ["positive"] * (top - start)  # it may set in past the top
    return kinds


def _only_closed_class(
    model: Model, successors: dict[Microstate, list[Microstate]], trusted: int, rim: int, faults: dict[Microstate, str]
) -> set[Microstate]:
    """A class must start below `trusted`. A path that it loses above `rim` was only cut by the window."""
    edges = [(source, target) for source, targets in successors.items() for target in targets]
    classes = [set(component) for component in strongly_connected_components((list(successors), edges))]
    closed = [
        members
        for members in classes
        if min(n for _, n in members) < trusted
        and all(target in members or target[1] >= rim for member in members for target in successors[member])
    ]
    (count,) = model.species
    if len(closed) != 1 and faults:
        raise InputError(faults[min(faults, key=_by_count)])
    if not closed:
        raise NoStationaryLaw(f"no stationary law: {count} grows without bound, for nothing brings it back down")
    for members in closed:
        if not any(state in model.timed for state, _ in members):
            state, n = min(members, key=_by_count)
            raise NoStationaryLaw(f"no stationary law: the instant state '{state}' is never left at {count} = {n}")
    if len(closed) > 1:
        lowest = sorted((min(members, key=_by_count) for members in closed), key=_by_count)
        first, second = (
            f"({state}, {count} = {n})" if state != ONLY_STATE else f"{count} = {n}" for state, n in lowest[:2]
        )
        raise NoStationaryLaw(f"the stationary law is not unique: no path joins {first} and {second}")
    # A start from which the class is out of reach keeps its mass away from it for ever.
    predecessors: dict[Microstate, list[Microstate]] = {microstate: [] for microstate in successors}
    for source, target in edges:
        predecessors[target].append(source)
    reaching, frontier = set(closed[0]), set(closed[0])
    while frontier:
        frontier = {source for target in frontier for source in predecessors[target]} - reaching
        reaching |= frontier
    if not any((state, 0) in reaching for state in model.states):
        raise NoStationaryLaw(f"no stationary law: from {count} = 0 the count grows without bound")
    return closed[0]


def _check_sign_far_out(jump: Jump, count: sp.Symbol) -> None:
    sides = [side.as_poly(count) for side in sp.together(at_large_counts(jump.rate, count)).as_numer_denom()]
    if None not in sides and (sides[0].LC() / sides[1].LC()).is_negative:
        raise InputError(
            f"{jump.origin}: the rate {jump.propensity} is negative at large {count}; "
            "guard it, or give its parameters values at which it reaches 0 at a whole count"
        )
