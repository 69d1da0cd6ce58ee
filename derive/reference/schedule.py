"""The way to a law as phases of Markov chains. Fixed delays become a shift of the clock.

Give each species a lag, so that the products of a delay lag by it behind the delayed species, and all that meet in a
reaction have one lag. On a clock on which a species of lag L runs from -L to T - L, a delayed molecule becomes its
products at birth, if it survives the delay. Only in its species' last stretch, of the delay's length, does it stay.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace

import sympy as sp

from derive.model.records import Before, Delay, Jump, Model
from derive.reference.limits import Undecided
from derive.reference.network import Counts, Network, changed_species, network_of, read_species

Outcomes = dict[Counts, sp.Expr]  # the probability of each change of the counts
_GENE = -1  # it has a lag, as a species does
_MOST_OUTCOMES = 2000


@dataclass(frozen=True)
class Phase:
    network: Network
    begin: sp.Expr
    end: sp.Expr
    kick: Outcomes | None = None  # what happens at once, as it begins


@dataclass(frozen=True)
class Schedule:
    stationary: Network | None  # the phases follow its stationary law; with None, they follow the start
    start: dict[tuple[int, Counts], sp.Expr] | None  # it also chooses among stationary laws
    phases: tuple[Phase, ...]
    last: Network  # the reactions at the end
    clock: sp.Symbol | None


def schedule_of(model: Model, absent: frozenset[int], time: sp.Expr | None) -> Schedule:
    """For the law at this time; with None, for the stationary law."""
    now = network_of(model, absent)
    if time is None and any(x.rate.has(model.time) for x in now.reactions if model.time):
        raise Undecided("a model whose rates depend on time has no stationary state; give a time")
    before = model.start if isinstance(model.start, Before) else None
    earlier = model.jumps if time is None else before.jumps if before else None
    start = None if before or (time is None and model.start is None) else now.start(model)
    end = sp.S.Zero if time is None else time
    last = now.substituted(model.time, end)
    if not model.delays:
        stationary = now if time is None else network_of(model.until_time_zero(), absent) if before else None
        return Schedule(stationary, start, () if time is None else (Phase(now, sp.S.Zero, end),), last, model.time)
    if time is not None and before and [x.time for x in before.delays] != [x.time for x in model.delays]:
        raise Undecided("the reference cannot change a fixed delay at time 0")
    shift = _Shift(model, absent, earlier, end)
    if earlier is None:
        return Schedule(None, start, shift.phases(), last, model.time)
    if start and any(counts[delay.species] for _, counts in start for delay in model.delays):
        if not _forgets_waiting(now, model):
            raise Undecided("the reference cannot choose a stationary law by a start with molecules in a fixed delay")
        waiting = shift.delays.keys()
        start = {(x, tuple(n * (at not in waiting) for at, n in enumerate(ns))): p for (x, ns), p in start.items()}
    phases = shift.phases()
    stationary = replace(shift.network(phases[0].begin - 1), absent=absent | shift.delays.keys())
    return Schedule(stationary, start, phases, last, model.time)


def _forgets_waiting(network: Network, model: Model) -> bool:
    """Whether nothing is left in the end of a molecule that waits."""
    others = set(network.present) - {delay.species for delay in model.delays}
    if not any(any(delay.produced) for delay in model.delays):
        return True
    return all(network.removes(index) for index in others)


class _Shift:
    def __init__(self, model: Model, absent: frozenset[int], earlier: tuple[Jump, ...] | None, end: sp.Expr) -> None:
        self._model, self._absent, self._earlier, self._end = model, absent, earlier, end
        self.delays = {delay.species: delay for delay in model.delays}
        self._survival = {index: self._survival_of(delay) for index, delay in self.delays.items()}
        self._lags = self._find_lags()

    def _refusal(self, delay: Delay, what: str) -> Undecided:
        name = self._model.species[delay.species]
        return Undecided(f"the reference has no route for the fixed delay of '{name}', {what}; use the simulator")

    def _survival_of(self, delay: Delay) -> sp.Expr:
        """The chance that a molecule lasts through its delay; 1 if it leaves nothing, for then that does not matter."""
        model, index, totals = self._model, delay.species, set()
        for jumps in (model.jumps, *([] if self._earlier is None else [self._earlier])):
            decay = dict.fromkeys(model.timed, sp.S.Zero)
            for jump in jumps:
                if index in read_species(model, jump):
                    each = (jump.propensity / model.species[index]).cancel()
                    alone = changed_species(jump) == {index} and jump.source == jump.target and not jump.bursts
                    if not alone or jump.change[index] != -1 or sp.Tuple(each, jump.guard).has(model.species[index]):
                        raise self._refusal(delay, "which feeds back or takes part in other reactions than its decay")
                    each *= model.copies if model.is_per_copy(jump) else 1
                    plain = jump.guard is sp.true and jump.source in decay
                    decay[jump.source] = decay[jump.source] + each if plain else sp.Dummy()
                if index in dict(jump.kept):
                    decay[jump.source] = sp.Dummy()
            totals |= set(decay.values())
        if not any(delay.produced):
            return sp.S.One
        if len(totals) > 1 or not (total := totals.pop()).is_number:
            raise self._refusal(delay, "which has products and is meanwhile lost at no constant rate")
        return sp.exp(-total * delay.time)

    def _members(self, jump: Jump) -> list[int]:
        gene = jump.names_state or jump.source != jump.target or jump.source in self._model.instant
        return sorted(changed_species(jump) | read_species(self._model, jump) | ({_GENE} if gene else set()))

    def _find_lags(self) -> dict[int, sp.Expr]:
        links: dict[int, list[tuple[int, sp.Expr]]] = defaultdict(list)
        jumps = (*self._model.jumps, *(self._earlier or ()))
        pairs = [(*pair, sp.S.Zero) for jump in jumps for pair in itertools.pairwise(self._members(jump))]
        pairs += [(x.species, at, x.time) for x in self.delays.values() for at, made in enumerate(x.produced) if made]
        for first, second, gap in pairs:
            links[first].append((second, gap))
            links[second].append((first, -gap))
        lags: dict[int, sp.Expr] = {}
        for root in range(_GENE, len(self._model.species)):
            waiting = [] if root in lags else [(root, sp.S.Zero)]
            for member, lag in waiting:
                if member not in lags:
                    lags[member] = lag
                    waiting += [(other, lag + gap) for other, gap in links[member]]
                elif lags[member] != lag:
                    delay = next(delay for delay in self.delays.values() if any(delay.produced))
                    raise self._refusal(delay, "whose products feed back or meet what does not pass through it")
        return lags

    def _window(self, index: int) -> sp.Expr:
        """From when on a molecule of this species stays."""
        return self._end - self._lags[index] - self.delays[index].time

    def phases(self) -> tuple[Phase, ...]:
        lags = set(self._lags.values())
        cuts = {*(-lag for lag in lags), *(self._end - lag for lag in lags), *map(self._window, self.delays)}
        times = sorted(cuts)
        return tuple(
            Phase(self.network(begin), begin, end, self._kick(begin))
            for begin, end in zip(times, [*times[1:], times[-1]], strict=True)
        )

    def network(self, time: sp.Expr) -> Network:
        """The reactions from this time until the next cut."""
        model, jumps = self._model, []
        for current, written in ((True, model.jumps), (False, self._earlier or ())):
            for jump in written:
                lag = self._lags[self._members(jump)[0]]
                if jump.source in model.instant:
                    runs = current == bool(self._earlier is None or time >= -lag)
                else:
                    runs = -lag <= time < self._end - lag if current else time < -lag
                if runs:
                    jumps.append(_shifted(jump, model.time, lag))
        network = network_of(replace(model, jumps=tuple(jumps)), self._absent)
        started = {index: time if self._earlier is not None else max(time, -self._lags[index]) for index in self.delays}
        passing = {index for index in self.delays if started[index] < self._window(index)}
        reactions = (
            replace(reaction, produced=produced, rate=reaction.rate * chance)
            for reaction in network.reactions
            for produced, chance in self._outcomes(reaction.produced, passing).items()
        )
        return replace(network, reactions=tuple(reactions))

    def _kick(self, time: sp.Expr) -> Outcomes | None:
        """The molecules of the start are born when the clock of their species starts."""
        if self._earlier is not None:
            return None
        passing = {index for index in self.delays if time <= self._window(index)}
        start = self._model.initial
        assert not isinstance(start, Before)
        born = tuple(int(n) if at in passing and time == -self._lags[at] else 0 for at, n in enumerate(start.counts))
        if not any(born):
            return None
        outcomes = self._outcomes(born, passing)
        return {tuple(new - old for new, old in zip(left, born, strict=True)): p for left, p in outcomes.items()}

    def _outcomes(self, born: Counts, passing: set[int]) -> Outcomes:
        index = next((index for index in sorted(passing) if born[index]), None)
        if index is None:
            return {born: sp.S.One}
        count, chance = born[index], self._survival[index]
        found: Outcomes = defaultdict(lambda: sp.S.Zero)
        if chance != 1 and count > _MOST_OUTCOMES:
            raise self._refusal(self.delays[index], f"which more than {_MOST_OUTCOMES} molecules enter at once")
        for left in range(count if chance == 1 else 0, count + 1):
            after = [old + left * made for old, made in zip(born, self.delays[index].produced, strict=True)]
            after[index] = 0
            weight = sp.binomial(count, left) * chance**left * (1 - chance) ** (count - left)
            for outcome, onward in self._outcomes(tuple(after), passing).items():
                found[outcome] += weight * onward
        return dict(found)


def _shifted(jump: Jump, clock: sp.Symbol | None, lag: sp.Expr) -> Jump:
    if clock is None:
        return jump
    later = {clock: clock + lag}
    bursts = tuple((index, mean.xreplace(later)) for index, mean in jump.bursts)
    return replace(jump, propensity=jump.propensity.xreplace(later), guard=jump.guard.xreplace(later), bursts=bursts)
