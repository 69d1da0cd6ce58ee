"""Each quantity of one cell, which has a number for every parameter and extrinsic variable."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import sympy as sp

from derive.language import quantities as q
from derive.model.records import Delay, Model
from derive.reference import ages, channels, passage
from derive.reference.box_law import BoxLaw
from derive.reference.estimates import NOTHING, Estimate, rounded
from derive.reference.evolving import Solver
from derive.reference.extent import amplification
from derive.reference.limits import ONE, Undecided
from derive.reference.linear_noise import LinearNoise
from derive.reference.measurement import Measurement, raw_moment
from derive.reference.moments import MomentLaw
from derive.reference.network import Network, restricted
from derive.reference.rates import number
from derive.reference.requests import CORRELATIONS, Orders, Request, channel_of, needed_species, true_count
from derive.reference.schedule import Schedule, schedule_of


class Law(Protocol):
    network: Network

    def mean(self, polynomials: Sequence[sp.Expr]) -> Estimate: ...
    def covariance(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr]) -> Estimate: ...
    def lagged(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr], lag: sp.Expr) -> Estimate: ...
    def spectrum(self, count: Sequence[sp.Expr], frequency: sp.Expr) -> Estimate: ...
    def flow(self, reaction: int) -> Estimate: ...


class Cell:
    def __init__(self, model: Model, deadline: float | None) -> None:
        self._model, self._deadline = model, deadline
        self._solvers: dict[object, Solver] = {}
        self._aged: dict[object, Cell] = {}
        self._moment_laws: dict[object, Law] = {}

    def estimate(self, quantity: q.Quantity, orders: Orders, request: Request) -> Estimate:
        """Of any quantity that has a regime and is no ratio of others."""
        if isinstance(quantity, q.PassageMean | q.PassageVariance):
            mean, square = passage.moments(self._solver(quantity), request.accuracy, self._deadline)
            return mean if isinstance(quantity, q.PassageMean) else square - mean * mean
        if isinstance(quantity, q.PassageSurvival | q.PassageDensity):
            law_of = passage.survival if isinstance(quantity, q.PassageSurvival) else passage.density
            return law_of(self._box_law(quantity, request))
        if isinstance(quantity, q.Autocovariance) and (delay := self._delay_of(quantity)):
            if (key := (delay, lag := abs(quantity.counts[0]))) not in self._aged:
                self._aged[key] = Cell(ages.by_age(self._model, delay, lag), self._deadline)
            aged = self._aged[key]
            return ages.autocovariance(aged._model, delay, lag, lambda part: aged.estimate(part, orders, request))
        if isinstance(quantity, q.Probability):
            return self._coefficient(quantity, tuple(map(int, quantity.counts)), [sp.S.Zero] * len(orders), request)
        if isinstance(quantity, q.Generating) and quantity.counts != (1,):
            return self._coefficient(quantity, orders, quantity.counts, request) * math.prod(
                map(math.factorial, orders)
            )
        law = self._moment_law(quantity, request) if request.closed else self._box_law(quantity, request)
        match quantity:
            case q.Occupancy():
                return law.mean(self._by_state(law, quantity.state))
            case q.Expectation():
                return law.mean(self._by_state(law, quantity.polynomial))
            case q.Flux():
                return sum((law.flow(at) * number(share) for at, share in law.network.entries(quantity.state)), NOTHING)
            case q.Generating():
                return self._moment(law, quantity.state, q.WHOLE, orders[0])
            case q.Mean():
                return self._moment(law, q.WHOLE, quantity.labels[0], 1)
            case q.Moment() | q.FactorialMoment():
                return self._moment(law, q.WHOLE, q.WHOLE, int(quantity.counts[0]), isinstance(quantity, q.Moment))
            case q.Variance() | q.Covariance():
                return self._covariance(law, quantity.labels[0], quantity.labels[-1])
        counts = [self._by_state(law, true_count(self._model, label)) for label in quantity.labels]
        if isinstance(quantity, q.Spectrum):
            return law.spectrum(counts[0], quantity.counts[0])
        lag = quantity.counts[0]
        early, late = counts if lag >= 0 else counts[::-1]
        return law.covariance(early, late) if lag == 0 else law.lagged(early, late, abs(lag))

    def table(self, quantity: q.Probability, accuracy: int) -> np.ndarray:
        """The whole law of the channels before their stages, in the quantity's regime."""
        return channels.table(self._model, self._box_law(quantity, Request(accuracy, False)).solved(), quantity.state)

    def may_run_away(self, quantity: q.Quantity, in_time: bool) -> bool:
        """Whether a large count may go on rising where a stationary law is needed; or, `in_time`, may multiply."""
        schedule = self._schedule(*self._key(quantity))
        if schedule.stationary and amplification(schedule.stationary, {}, self._deadline) > 0:
            return True
        networks = (phase.network.substituted(schedule.clock, phase.end) for phase in schedule.phases if in_time)
        return any(amplification(network, {}, self._deadline) > 1e-6 for network in networks)

    def _delay_of(self, quantity: q.Autocovariance) -> Delay | None:
        """That of the species, if this is the autocovariance of a delayed one at a lag."""
        model = self._model
        counts = {true_count(model, label) for label in quantity.labels}
        delay = next((x for x in model.delays if counts == {q.Label(model.species[x.species].name)}), None)
        if not delay or quantity.counts == (0,) or model.approximation:
            return None
        self._schedule(needed_species(model, quantity), None, None)  # it refuses a delay that feeds back
        return delay

    def _key(self, quantity: q.Quantity) -> tuple[frozenset[int], sp.Expr | None, q.Passage | None]:
        regime, needed = quantity.regime, needed_species(self._model, quantity)
        if isinstance(regime, q.Passage):
            return needed, (*quantity.counts, sp.S.Zero)[0], regime
        is_lagged = isinstance(quantity, q.Spectrum) or (isinstance(quantity, CORRELATIONS) and quantity.counts != (0,))
        if is_lagged and any(delay.species in needed for delay in self._model.delays):
            raise Undecided("of correlations across a fixed delay, the reference has only the delayed species' own")
        return needed, regime.time if isinstance(regime, q.AtTime) else None, None

    def _schedule(self, needed: frozenset[int], time: sp.Expr | None, until: q.Passage | None) -> Schedule:
        model = restricted(self._model, needed)
        schedule = schedule_of(model, frozenset(range(len(model.species))) - needed, time)
        return passage.stopped(schedule, model, until) if until else schedule

    def _solver(self, quantity: q.Quantity) -> Solver:
        if (key := self._key(quantity)) not in self._solvers:
            self._solvers[key] = Solver(self._schedule(*key), self._deadline)
        return self._solvers[key]

    def _box_law(self, quantity: q.Quantity, request: Request) -> BoxLaw:
        return BoxLaw(self._solver(quantity), request.accuracy, self._deadline)

    def _moment_law(self, quantity: q.Quantity, request: Request) -> Law:
        if (key := (self._key(quantity), request.accuracy)) not in self._moment_laws:
            needed, time, _ = key[0]
            if self._model.approximation:
                model, absent = restricted(self._model, needed), frozenset(range(len(self._model.species))) - needed
                self._moment_laws[key] = LinearNoise(model, absent, time, request.accuracy, self._deadline)
            else:
                self._moment_laws[key] = MomentLaw(self._schedule(*key[0]), self._deadline)
        return self._moment_laws[key]

    def _by_state(self, law: Law, polynomial: sp.Expr) -> list[sp.Expr]:
        """A polynomial in labels as one in the counts, for each state of the network. A state is that of one copy."""
        counts, labels = {count.name: count for count in self._model.species}, polynomial.atoms(q.Label)
        within = {
            state: polynomial.xreplace(
                {x: counts.get(x.name, sp.Integer(x.name in (state, q.WHOLE.name))) for x in labels}
            )
            for state in self._model.states
        }
        return [
            sp.Add(*(within[name] for name in names)) / len(names) if timed else sp.S.Zero
            for names, timed in zip(law.network.occupied, law.network.timed, strict=True)
        ]

    def _stages(self, label: q.Label) -> tuple[channels.Stages, channels.Stages]:
        """The shared ones and its own."""
        index, observation = channel_of(self._model, label), self._model.observation
        return ((), ()) if index is None else (observation.shared, observation.channels[index].stages)

    def _moment(self, law: Law, state: q.Label, label: q.Label, order: int, raw: bool = False) -> Estimate:
        count, stages = true_count(self._model, label), sum(self._stages(label), ())
        falling = [state * sp.Mul(*(count - i for i in range(k))) for k in range(order + 1)]
        if not stages and not raw:
            return law.mean(self._by_state(law, falling[-1]))
        found = [law.mean(self._by_state(law, polynomial)) for polynomial in falling[::-1]][::-1]
        # Every stage takes factorial moments to factorial moments by positive weights, and so it does their errors.
        measurement = Measurement(stages, self._deadline)
        parts = (
            measurement.factorial_moments(list(part)) for part in zip(*((x.value, x.error) for x in found), strict=True)
        )
        return rounded(*(raw_moment(part, order) if raw else part[-1] for part in parts))

    def _covariance(self, law: Law, first: q.Label, second: q.Label) -> Estimate:
        (shared, own), (other_shared, other_own) = self._stages(first), self._stages(second)
        if shared + own and channel_of(self._model, first) == channel_of(self._model, second):
            pairs, mean = self._moment(law, q.WHOLE, first, 2), self._moment(law, q.WHOLE, first, 1)
            return pairs + mean * (Estimate(ONE) - mean)
        counts = [self._by_state(law, true_count(self._model, label)) for label in (first, second)]
        if not (shared and other_shared):
            shared, own = (), shared + other_shared + own
        means = [law.mean(count) for count in counts] if shared else []
        return channels.measured_covariance(law.covariance(*counts), means, shared, own + other_own)

    def _coefficient(
        self, quantity: q.Quantity, orders: Orders, points: Sequence[sp.Expr], request: Request
    ) -> Estimate:
        model, law = self._model, self._box_law(quantity, request)
        coefficient = channels.Coefficient(model, orders, points, self._deadline)
        solved = law.solved()
        found = coefficient.of(channels.table(model, solved, quantity.state), solved.error, request.accuracy)
        if found.is_zero:
            # It is impossible only if a box that holds the counts, and all guards, says so.
            pairs = list(zip(orders, model.observation.channels, strict=True))
            reaching = tuple(
                max(order * sp.Tuple(*x.counted).has(count) for order, x in pairs) for count in model.species
            )
            solved = law.solved(reaching, past_guards=True)
            found = coefficient.of(channels.table(model, solved, quantity.state), solved.error, request.accuracy)
        return found
