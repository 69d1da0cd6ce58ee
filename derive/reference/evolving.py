"""The law on a box at the end of a schedule."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import numpy as np
import sympy as sp
from flint import fmpq

from derive.errors import NoStationaryLaw
from derive.reference import squaring
from derive.reference.box import Distribution, Graph, Growth, TooLarge, enclosing, graph_of, sums, zeros
from derive.reference.extent import Escapes, amplification, openings, sampled_tops
from derive.reference.limits import ONE, ZERO, Explodes, Undecided, to_decimal
from derive.reference.network import Counts, Network
from derive.reference.rates import number, rational
from derive.reference.schedule import Outcomes, Schedule
from derive.reference.stationary import Stationary, StationarySolver, with_margin
from derive.reference.uniformization import Evolution
from derive.reference.varying import pieces, separated, shapes_of

_PATIENCE = 2  # boxes that fall short before an explosion is looked for; with several species, one fewer
_MOST_FINITE = 20_000  # points of a box in which the whole process is looked for
_SLOWEST, _MOST_GROWTH = 1e-9, 200.0  # a rate of growth per molecule, and the logarithm of a growth
_LONG = 2000  # steps, after which a law may have become stationary


@dataclass(frozen=True)
class Solved:
    graph: Graph
    weights: np.ndarray  # exactly 0 only where the process cannot be
    error: Decimal  # of the weights, summed
    stationary: Stationary | None = None


class Solver:
    """It keeps its box, and its last solution."""

    def __init__(self, schedule: Schedule, deadline: float | None) -> None:
        self.schedule, self._deadline = schedule, deadline
        self._first: StationarySolver | None = None
        self._growth = Growth(with_margin(schedule.last, enclosing(schedule.last, (0,) * len(schedule.last.species))))
        self._limits: dict[tuple[int, fmpq], StationarySolver | None] = {}
        self._last: tuple[int, Solved] | None = None
        self._is_open = False  # whether a jump has led out of the box at some time
        self._is_safe = False  # whether an explosion has been ruled out

    def _start(self) -> Distribution | None:
        start = self.schedule.start
        return {place: number(weight) for place, weight in start.items()} if start else None

    def _stationary(self, accuracy: int, reaching: Counts | None = None) -> Stationary:
        assert self.schedule.stationary
        self._first = self._first or StationarySolver(self.schedule.stationary, self._start(), self._deadline)
        if reaching:
            self._first.growth.cover(with_margin(self.schedule.stationary, reaching))
        return self._first.solve(accuracy)

    def initial(self, accuracy: int) -> tuple[Distribution, Decimal]:
        """The law as the first phase begins, and its error."""
        if self.schedule.stationary is None:
            return self._start() or {}, ZERO
        found = self._stationary(accuracy)
        return found.graph.distribution(found.weights), found.error

    def solve(self, accuracy: int, reaching: Counts | None = None, for_moments: bool = False) -> Solved:
        """With an error of about 10^-accuracy, on a box that holds these counts."""
        tops = enclosing(self.schedule.last, reaching) if reaching else ()
        if self._last and self._last[0] >= accuracy and all(map(int.__le__, tops, self._last[1].graph.tops)):
            return self._last[1]
        solved: Solved | None
        if not self.schedule.phases:
            found = self._stationary(accuracy, tops)
            solved = Solved(found.graph, found.weights, found.error, found)
        else:
            if tops:
                self._growth.cover(with_margin(self.schedule.last, tops))
            start, error = self.initial(accuracy)
            solved = self._evolved(start, error, accuracy)
            patience = 0 if for_moments else _PATIENCE - (len(self.schedule.last.present) > 1)
            for attempt in itertools.count():
                if solved:
                    break
                if attempt == patience:
                    self.rule_out_explosion()
                solved = self._evolved(start, error, accuracy)
        assert solved
        self._last = accuracy, solved
        return solved

    def rule_out_explosion(self) -> None:
        """Only a rate that makes molecules and outgrows the counts can cause one, unless the drift turns back."""
        if self._is_safe or not self._is_open:
            return
        for network in self._frozen():
            making = (x for x in network.reactions if sum(x.change) > 0 or not network.timed[x.target])
            if not (steep := [reaction for reaction in making if _outgrows(reaction.rate)]):
                continue
            # An explosion need not wait for a switch, so each state in which one may run is also taken alone.
            homes = {x.source for x in steep if network.timed[x.source] and not network.stops}
            for part in (network, *(_held_in(network, home) for home in homes if sum(network.timed) > 1)):
                try:
                    sampled_tops(part, self._growth.tops[:-1], self._deadline)
                except Escapes as escape:
                    if self._is_finite:
                        break
                    raise Explodes(
                        f"the model may explode: '{escape.name}' may pass every bound within a finite time"
                    ) from None
        self._is_safe = True

    def magnification(self, solved: Solved, degree: int) -> Decimal:
        """By how much molecules that multiply outside the box may raise a moment's error."""
        graph, schedule, lasted = solved.graph, self.schedule, 0.0
        room = np.subtract(graph.tops, with_margin(graph.network, enclosing(graph.network, graph.counts.max(axis=0))))
        ceilings = {at: int(graph.counts[:, at].max()) for at in graph.network.present if room[at] >= 0}

        def fastest_growth(network: Network) -> float:
            """Of the moment: with the states in balance, or among the cells that stay in one."""
            found = degree * amplification(network, ceilings, self._deadline)
            for home in np.flatnonzero(network.timed).tolist() if sum(network.timed) > 1 else ():
                exits = (x for x in network.reactions if x.source == home != x.target and network.timed[x.target])
                leaving = sum(float(x.rate) for x in exits if x.rate.is_number)
                found = max(found, degree * amplification(_held_in(network, home), ceilings, self._deadline) - leaving)
            return found

        if schedule.phases and self._is_open:
            lasted = float(sum(x.end - x.begin for x in schedule.phases)) * max(map(fastest_growth, self._frozen()))
        if lasted > 1 and self._is_finite:
            return ONE
        if lasted > _MOST_GROWTH or (schedule.stationary and fastest_growth(schedule.stationary) > _SLOWEST):
            raise Undecided("molecules multiply at counts that are rarely reached, so a moment may be huge or infinite")
        return Decimal(math.exp(lasted))

    @cached_property
    def _is_finite(self) -> bool:
        """Whether the start keeps to a finite set, as where a rate holds N - m and rises again past its zero."""
        phases, start, tops = self.schedule.phases, self._start(), self._growth.tops
        if len(phases) != 1 or phases[0].kick or self.schedule.clock or self.schedule.stationary or not start:
            return False
        with suppress(TooLarge):
            while math.prod(top + 1 for top in tops[:-1]) <= _MOST_FINITE:
                graph = graph_of(phases[0].network, tops, self._deadline)
                if (graph.within(graph.reached(graph.nodes(start))).checked().targets >= 0).all():
                    return True
                tops = tuple(2 * top for top in tops)
        return False

    def _frozen(self) -> Iterator[Network]:
        """The rates in the middle and at the end of each stretch of time."""
        clock = self.schedule.clock
        for phase in self.schedule.phases:
            stretch = (phase.network, rational(phase.begin), rational(phase.end))
            if not clock or stretch[1] == stretch[2]:
                yield phase.network.substituted(clock, phase.end)
                continue
            stretches = pieces(stretch[0], clock, *stretch[1:], self._deadline)
            times = ((network, time) for network, begin, end in stretches for time in ((begin + end) / 2, end))
            yield from dict.fromkeys(x.substituted(clock, sp.Rational(int(time.p), int(time.q))) for x, time in times)

    def past_guards(self) -> Counts:
        """Counts that a box must hold before anything is taken to be impossible."""
        networks = [phase.network for phase in self.schedule.phases] or [self.schedule.last]
        return tuple(map(max, zip(*(openings(network)[:-1] for network in networks), strict=True)))

    def _evolved(self, law: Distribution, error: Decimal, accuracy: int) -> Solved | None:
        """None if the box has had to grow."""
        losses, clock, solved = zeros(len(self._growth.tops)), self.schedule.clock, None
        for index, phase in enumerate(self.schedule.phases):
            law = _kicked(law, phase.kick) if phase.kick else law
            stretch = (phase.network, rational(phase.begin), rational(phase.end))
            if stretch[1] == stretch[2]:
                stretches = [(phase.network.substituted(clock, phase.begin), *stretch[1:])]
            else:
                stretches = pieces(stretch[0], clock, *stretch[1:], self._deadline) if clock else [stretch]
            for network, begin, end in stretches:
                corners = np.array([counts for _, counts in law])
                held = (*corners.max(axis=0).tolist(), int(corners.sum(axis=1).max()))
                self._growth.cover(with_margin(network, held) if solved is None and not error else held)
                solved, lost = self._stretch((index, begin), network, law, begin, end, accuracy)
                losses, error = losses + lost, error + solved.error
                if not self._growth.suffices(losses, accuracy):
                    return None
                law = solved.graph.distribution(solved.weights)
        assert solved
        return Solved(solved.graph, solved.weights, error + losses.sum())

    def _stretch(
        self, key: tuple[int, fmpq], network: Network, law: Distribution, begin: fmpq, end: fmpq, accuracy: int
    ) -> tuple[Solved, np.ndarray]:
        clock, factors = self.schedule.clock, None
        if clock and any(reaction.rate.has(clock) for reaction in network.reactions):
            network, factors = separated(network, clock)
        graph = graph_of(network, self._growth.tops, self._deadline)
        if begin == end:
            graph = graph.with_edges(~graph.timed[graph.sources])
        graph = graph.within(graph.reached(graph.nodes(law))).checked()
        self._is_open |= bool((graph.targets < 0).any())
        weights, lost, error = graph.vector(law), zeros(len(graph.tops)), ONE.scaleb(-accuracy) * (begin != end)
        evolution = Evolution(graph, self._deadline, *(shapes_of(graph, factors) if factors else ()))
        pace = fmpq(*fastest(graph).as_integer_ratio())
        if not factors and pace * (end - begin) > 2 * _LONG and (limit := self._limit(key, network, law, accuracy)):
            if limit.graph.tops != graph.tops:
                self._growth.cover(limit.graph.tops)
                self._limits[key].growth.cover(self._growth.tops)  # type: ignore[union-attr]
                return self._stretch(key, network, law, begin, end, accuracy)
            # A law never moves away from a stationary one, so once it is near, it stays so.
            settled = graph.vector(limit.graph.distribution(limit.weights))
            settled[graph.timed & (settled == 0)] = ONE.scaleb(-2 * accuracy)
            distance = ZERO if to_decimal(end - begin) > _mixing_time(limit, accuracy) else ONE
            is_small = graph.timed.sum() <= squaring.MOST_IN_FLOATS and graph.size <= 3 * squaring.MOST_IN_FLOATS
            is_small = is_small and len(limit.classes) == 1 and limit.graph.size == graph.size
            if distance and is_small and squaring.has_forgotten(graph, float(end - begin), accuracy, self._deadline):
                distance = ZERO
            length = fmpq(_LONG) / pace.ceil() if pace > 1 else (_LONG / pace).ceil()
            if graph.timed.sum() <= squaring.MOST_IN_BALLS:
                length = end - begin
            while distance > ONE.scaleb(-accuracy) and begin + length < end and lost.sum() < ONE.scaleb(-accuracy):
                weights, more = evolution.run(weights, begin, begin + length, accuracy + 2)
                lost, begin, length = lost + more, begin + length, length * fmpq(5, 4)
                distance = abs(weights - settled).sum() / 10
            if distance <= ONE.scaleb(-accuracy):
                return Solved(graph, settled, 20 * error + 2 * limit.error), lost
            if lost.sum() >= ONE.scaleb(-accuracy):
                return Solved(graph, weights, error), lost * 10
        weights, more = evolution.run(weights, begin, end, accuracy)
        return Solved(graph, weights, error), lost + more

    def _limit(self, key: tuple[int, fmpq], network: Network, law: Distribution, accuracy: int) -> Stationary | None:
        """The stationary law that this one tends to, if there is one."""
        with suppress(Undecided, NoStationaryLaw):
            if key not in self._limits or self._limits[key]:
                earlier, self._limits[key] = self._limits.get(key), None
                solver = StationarySolver(network, law, self._deadline)
                solver.growth.cover(earlier.growth.tops if earlier else self._growth.tops)
                solver.growth.cover(self._growth.tops)
                found, self._limits[key] = solver.solve(accuracy + 2), solver
                return found
        return None


def _held_in(network: Network, home: int) -> Network:
    """Every reaction that leads to a timed state leads to this one."""
    own = (x for x in network.reactions if x.source == home or not network.timed[x.source])
    return replace(network, reactions=tuple(replace(x, target=home) if network.timed[x.target] else x for x in own))


def _outgrows(rate: sp.Expr) -> bool:
    """Whether a rate seems to grow faster than the counts."""
    if not rate.free_symbols:
        return False
    near, far = (rate.xreplace(dict.fromkeys(rate.free_symbols, sp.Float(n))).evalf(15) for n in (10**6, 10**8))
    return not (far.is_real and near.is_real) or bool(far > 101 * abs(near))


def fastest(graph: Graph) -> Decimal:
    edges = graph.timed[graph.sources]
    return max(sums(graph.sources[edges], graph.rates[edges], graph.size))


def _mixing_time(limit: Stationary, accuracy: int) -> Decimal:
    """No rate of relaxation is below 1/(2 H) in size, where H bounds the mean time to a root.

    By Gershgorin's theorem its real part is then at least 1/(8 L H^2), where L is the fastest exit rate.
    """
    longest = limit.settling + max(system.longest for _, system in limit.classes)
    return 8 * longest * max(fastest(limit.graph) * longest, ONE) * 5 * (accuracy + 10)


def _kicked(law: Distribution, kick: Outcomes) -> Distribution:
    after: Distribution = defaultdict(Decimal)
    for change, chance in kick.items():
        share = number(sp.S(chance))
        for (state, counts), weight in law.items():
            after[state, tuple(map(int.__add__, counts, change))] += weight * share
    return after
