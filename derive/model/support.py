"""Which microstates of a one-species model have probability, found from the graph of its jumps."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp
from sympy.utilities.iterables import strongly_connected_components

from derive.algebra.graphs import closed_classes, reached, reaching
from derive.errors import InputError, NoStationaryLaw, NotDerived, Unsupported
from derive.model.changes import without_bursts
from derive.model.records import ONLY_STATE, Jump, Model, Start
from derive.model.thresholds import at_large_counts, branches, guard_threshold, has_parameter_switch, turning_points

MAX_THRESHOLD = 10_000
MAX_WINDOW = 500_000
MAX_FOLLOWED_START = 300  # a larger count at the start stands for all the counts past the thresholds
_EXAMINED = 30
_UNSURE = "where the process ends up depends on whether a guard or a zero shuts a reaction; give its parameters values"
Microstate = tuple[str, int]


@dataclass(frozen=True)
class Support:
    """A set of microstates, with the states of `without_bursts`. A rate counts as positive unless it is surely 0."""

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


@dataclass(frozen=True)
class _Graph:
    """Past the threshold the graph repeats, so a window shows it. Its top cuts paths; only the lower part counts."""

    chain: Model
    successors: dict[Microstate, list[Microstate]]
    sure: list[tuple[Microstate, Microstate]]  # the edges that no choice of the parameters removes
    faults: dict[Microstate, str]  # where a rate is negative or not finite
    threshold: int
    reach: int  # the counts that a path needs to pass through every state
    trusted: int  # the count below which no path was cut
    rim: int  # a path that is lost above this count was only cut

    @property
    def edges(self) -> list[tuple[Microstate, Microstate]]:
        return [(source, target) for source, targets in self.successors.items() for target in targets]

    def reached(self, start: Start) -> set[Microstate]:
        (count,) = start.counts
        far = range(self.trusted - self.reach if count.is_Integer else 0, self.trusted)
        counts = [int(count)] if count.is_Integer and count < self.trusted else far
        states = [state for state, weight in zip(self.chain.states, start.weights, strict=True) if weight != 0]
        return reached(((state, n) for state in states for n in counts), self.edges)

    def require_valid_rates(self, members: set[Microstate]) -> None:
        if faulty := members & self.faults.keys():
            raise InputError(self.faults[min(faulty, key=_by_count)] + ", which the model reaches")


@lru_cache(maxsize=8)
def _graph(model: Model) -> _Graph:
    if len(model.species) != 1:
        raise Unsupported("the microstates that have probability are sought only for models of one species")
    chain, (count,) = without_bursts(model), model.species
    # A molecule that waits for a fixed time can do what one that waits for a random time can.
    exits = [Jump(state, state, (1,), delay.produced, count) for delay in model.delays for state in model.timed]
    points = {jump: turning_points(jump.rate, count) | {jump.consumed[0]} for jump in (*chain.jumps, *exits)}
    threshold = max(map(max, points.values()), default=0)
    if threshold > MAX_THRESHOLD:
        raise Unsupported(f"a guard or a rate's zero may stand at counts up to {MAX_THRESHOLD}, not {threshold - 1}")
    reach = (len(chain.states) + 2) * max([1, *(abs(jump.change[0]) for jump in points)])
    first = model.start.counts[0] if isinstance(model.start, Start) else sp.S.Zero
    base = max(threshold, int(first) if first.is_Integer and first <= MAX_FOLLOWED_START else 0)
    top = base + 5 * reach
    if top * (len(points) + top * sum(bool(jump.kept) for jump in points) // 4) > MAX_WINDOW:
        raise Unsupported(
            "the model has too many states for its thresholds and batches; its closed class is not sought"
        )
    successors: dict[Microstate, list[Microstate]] = {(state, n): [] for n in range(top) for state in chain.states}
    faults: dict[Microstate, str] = {}
    sure: list[tuple[Microstate, Microstate]] = []
    for jump, turns in points.items():
        is_sure = not _may_vanish(jump, model)
        for n, kind in enumerate(_kinds_of_rate(jump.rate, count, turns, top)):
            if kind in ("negative", "not finite"):
                faults[jump.source, n] = f"{jump.origin}: the rate {jump.propensity} is {kind} at {count} = {n}"
            elif kind == "positive":
                targets = [(jump.target, k) for k in _new_counts(jump, n) if 0 <= k < top]
                successors[jump.source, n] += targets
                sure += [((jump.source, n), target) for target in targets if is_sure]
    return _Graph(chain, successors, sure, faults, threshold, reach, base + 2 * reach, top - reach)


def _may_vanish(jump: Jump, model: Model) -> bool:
    """For some values of the parameters. A constant factor that may be 0 is left to the model's validity."""
    symbols = (*model.parameters, *(variable.symbol for variable in model.extrinsic))
    factors = (x for x in sp.Mul.make_args(jump.propensity) if x.has(*model.species) and x.has(*symbols))
    positive_counts = {count: sp.Dummy(positive=True) for count in model.species}
    is_signed = any(x.is_rational_function() and not x.xreplace(positive_counts).is_positive for x in factors)
    return is_signed or has_parameter_switch(jump.rate, symbols)


def require_sure_exits(model: Model) -> None:
    """A stationary law ignores the states that are left for good, so no choice of the parameters may shut them."""
    switches = [(jump.source, jump.target) for jump in model.jumps]
    recurrent = [state for members in closed_classes(model.states, switches) for state in members]
    if len(recurrent) < len(model.states):
        sure = (switch for switch, jump in zip(switches, model.jumps, strict=True) if not _may_vanish(jump, model))
        if len(reaching(recurrent, sure)) < len(model.states):
            raise NotDerived(_UNSURE)


def _new_counts(jump: Jump, n: int) -> range:
    most = n + jump.change[0]
    if not jump.kept:
        return range(most, most + 1)
    return range(jump.produced[0], (jump.produced[0] if jump.kept[0][1] == 0 else most) + 1)


@lru_cache(maxsize=64)
def closed_class(model: Model) -> Support:
    """The one closed class; of several, the one that the model's start leads to."""
    graph = _graph(model)
    members = _only_closed_class(model, graph)
    graph.require_valid_rates(members)
    if len(graph.sure) < len(graph.edges):
        doubtful = reaching(members, graph.edges) - reaching(members, graph.sure)
        if isinstance(start := graph.chain.start, Start):
            doubtful &= graph.reached(start)
        if any(n < graph.trusted for _, n in doubtful):
            raise NotDerived(_UNSURE)
    levels = _levels(graph, members)
    tail = frozenset().union(*levels[-graph.reach :])
    while levels and levels[-1] == tail:
        levels.pop()
    for jump in graph.chain.jumps:
        if jump.source in tail:
            _check_sign_far_out(jump, model.species[0])
    return Support(tuple(levels), tail, graph.threshold)


def _levels(graph: _Graph, members: set[Microstate]) -> list[frozenset[str]]:
    return [frozenset(state for state in graph.chain.states if (state, n) in members) for n in range(graph.trusted)]


def reachable(model: Model) -> Support:
    """Every count of each state that the start leads to. The rates must be valid wherever it does lead."""
    graph, (count,) = _graph(model), model.species
    start = graph.chain.initial
    if isinstance(start, Start):
        members = graph.reached(start)
        if not start.counts[0].is_Integer and members & graph.faults.keys():
            raise NotDerived(
                f"{graph.faults[min(members & graph.faults.keys(), key=_by_count)]}; give the start a number"
            )
    else:
        earlier = closed_class(model.until_time_zero())
        members = reached(
            ((x, n) for x, n in graph.successors if x in model.timed and x in earlier.states_at(n)), graph.edges
        )
    graph.require_valid_rates(members)
    for state, n in sorted(members, key=_by_count):
        if state in model.instant and n < graph.trusted and not graph.successors[state, n]:
            raise Unsupported(f"the instant state '{state}' is never left at {count} = {n}")
    far = {state for state, n in members if n >= graph.rim}
    for jump in graph.chain.jumps:
        if jump.source in far:
            _check_sign_far_out(jump, count)
    return Support((), frozenset(state for state, _ in members), graph.threshold)


def escape_routes(model: Model) -> list[Support]:
    """Outside the closed class, each set of states in which a given start can lead to ever larger counts, and stay."""
    graph, settled = _graph(model), closed_class(model).tail
    if not isinstance(start := graph.chain.start, Start):
        return []
    far = [(state, n) for state, n in graph.reached(start) if n >= graph.rim - graph.reach and state not in settled]
    edges = {(state, target) for state, n in far for target, _ in graph.successors[state, n]}
    states = sorted({state for edge in edges for state in edge})
    edges -= {(a, b) for a, b in edges if a not in model.instant and a in model.states and _outruns(graph.chain, a, b)}
    classes = map(frozenset, closed_classes(states, sorted(edges)))
    return [Support((), members, graph.threshold) for members in classes if not members & settled]


def _outruns(chain: Model, source: str, target: str) -> bool:
    """Whether a growing count may make a switch so rare that it never happens."""
    (count,), jumps = chain.species, chain.jumps_from(source)
    switching = sp.Add(*(jump.rate for jump in jumps if jump.target == target))
    rising = sp.Add(*(jump.rate for jump in jumps if jump.change[0] > 0 or jump.target in chain.instant))
    # The chances to switch at each count have an infinite sum if they fall no faster than 1/count.
    chance = sp.together(at_large_counts(count * switching / (switching + rising), count))
    if not chance.is_rational_function(count):
        return True
    above, below = (sp.degree(side, count) for side in chance.as_numer_denom())
    return above < below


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


def _only_closed_class(model: Model, graph: _Graph) -> set[Microstate]:
    successors, trusted, rim, faults = graph.successors, graph.trusted, graph.rim, graph.faults
    classes = [set(component) for component in strongly_connected_components((list(successors), graph.edges))]
    closed = [
        members
        for members in classes
        if min(n for _, n in members) < trusted
        and all(target in members or target[1] >= rim for member in members for target in successors[member])
    ]
    (count,) = model.species
    start = graph.chain.start
    if len(closed) > 1 and isinstance(start, Start):
        visited = graph.reached(start)
        graph.require_valid_rates(visited)
        closed, faults = [members for members in closed if members & visited], {}
        # A Support cannot tell the even counts from the odd ones.
        if len(closed) > 1 or (closed and len(set(_levels(graph, closed[0])[-graph.reach :])) > 1):
            raise NotDerived("the stationary law depends on the start, and no single formula was found for it")
        if closed and any(state in model.timed for state, _ in closed[0]):
            return closed[0]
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
    if reaching(closed[0], graph.edges).isdisjoint((state, 0) for state in model.states):
        raise NoStationaryLaw(f"no stationary law: from {count} = 0 the count grows without bound")
    return closed[0]


def _check_sign_far_out(jump: Jump, count: sp.Symbol) -> None:
    sides = [side.as_poly(count) for side in sp.together(at_large_counts(jump.rate, count)).as_numer_denom()]
    if None not in sides and (sides[0].LC() / sides[1].LC()).is_negative:
        raise InputError(
            f"{jump.origin}: the rate {jump.propensity} is negative at large {count}; "
            "guard it, or give its parameters values at which it reaches 0 at a whole count"
        )
