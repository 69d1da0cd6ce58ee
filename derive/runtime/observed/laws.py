"""What a module's functions ask: the quickest source of each answer, for the time and the start of the call."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..arguments import real_array
from ..codes import PPF
from ..given_starts import Named
from ..jets import ListFormula, values_of
from ..law import NumericLaw
from ..moments import MAX_ORDER, Formula, SpeciesMoments, checked_order, defined_value, fano_factor
from ..routes import Declined, Query
from .regime import Regime
from .sums import mixed_moment, total_covariance
from .tables import Observer, Setting

Reward = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of states and counts


class GeneralRoute(Protocol):
    def expectation(self, query: Query, reward: Reward) -> np.ndarray: ...

    def microstates(self, query: Query) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...


class Timing(NamedTuple):
    """What it means to give no time. Without either field, that is the stationary state."""

    default: ListFormula | None = None  # of the parameters
    is_required: bool = False
    moves: bool = False  # whether the default depends on a parameter
    varies: bool = False  # whether the rates depend on time, so that there is no stationary state


class Laws:
    """`stationary` is the one-species law, and `formulas` are the stationary moments, where a module has them.

    `closure` solves the moment equations in time.
    `plain` gives, for each species that is a channel as it stands, its number.
    """

    def __init__(
        self,
        observer: Observer,
        timing: Timing,
        *,
        stationary: NumericLaw | None = None,
        formulas: SpeciesMoments | None = None,
        general: GeneralRoute | None = None,
        closure: Callable[[Query, Sequence[str | int], Sequence[str]], np.ndarray] | None = None,
        plain: Mapping[str, int] | None = None,
    ) -> None:
        self.observer, self.timing, self.stationary, self.formulas = observer, timing, stationary, formulas
        self.general, self.plain, self.domain = general, plain or {}, observer.starts.domain
        self.closure = closure
        self.is_stationary = timing == Timing()  # unless a call gives a time
        self.usual = stationary if self.is_stationary and observer.starts.own is None else None

    def at(self, time: Any, start: Named, before: Named, capture: Any = None) -> Any:
        """The law for a call, with the methods of a `NumericLaw`."""
        if time is None and start is None and before is None and self.usual and not isinstance(capture, dict):
            return self.usual
        return self.call(time, start, before)

    def call(self, time: Any, start: Named, before: Named) -> "Call":
        return Call(self, time, start, before)

    def law_at_time_zero(self, rates: Mapping[str, float]) -> Callable[..., tuple[np.ndarray, np.ndarray]] | None:
        """For the simulator: from the parameters until then, or None for the model's own, to microstates as rows and
        their probabilities."""
        general, observer = self.general, self.observer

        def law(earlier: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            assert general
            given, jets = {} if earlier is None else dict(enumerate(earlier)), np.array([[*rates.values()]], float).T
            setting = Setting(jets, np.zeros((0, 1)), np.zeros(1), given, earlier is not None)
            states, counts, probabilities = general.microstates(observer.query(setting, setting.captures, ()))
            return np.vstack([states, counts]).T.astype(float), probabilities[0] / probabilities[0].sum()

        return law if general and not observer.variables else None


def _product(centres: Mapping[int, np.ndarray], species: Sequence[int], *microstates: np.ndarray) -> np.ndarray:
    """Of those species' counts, each less its centre at each time. The counts are the last argument."""
    return np.prod([microstates[-1][i] - centres[i][:, None] for i in species], axis=0)


class Call:
    """Each method takes `values`: the parameters in order, then the capture."""

    def __init__(self, laws: Laws, time: Any, start: Named, before: Named) -> None:
        self.laws, self.observer, self.time = laws, laws.observer, time
        self.given, self.is_before = self.observer.starts.read(start, before), bool(before)

    def regime(self, values: Sequence[Any]) -> Regime:
        timing, time = self.laws.timing, self.time
        if time is None and timing.is_required:
            raise ValueError("this module's law is one in time, so give the time")
        if time is None:
            time = values_of(timing.default, self.laws.domain.arrays(values[:-1]))[0] if timing.default else np.inf
        times = real_array("the time", time).astype(float)
        if (times < 0.0).any():
            raise ValueError(f"a time cannot be negative, and it is {times[times < 0.0].flat[0]:g}")
        if timing.varies and (times == np.inf).any():
            raise ValueError("there is no stationary law, for the rates depend on time")
        return Regime(self.observer, times, self.given, self.is_before)

    def _is_stationary(self, regime: Regime) -> bool:
        return not regime.time.ndim and regime.time == np.inf and regime.shape([]) == ()

    def _answer(
        self, values: Sequence[Any], ask: Callable[[Any, Sequence[Any]], Any], general: Callable[..., Any]
    ) -> Any:
        """A stationary law that is unique owes nothing to a start that is sure to reach it."""
        regime = self.regime(values)
        if self.laws.stationary and self._is_stationary(regime):
            captured = regime.columns(values) if isinstance(values[-1], Mapping) else values
            try:
                if not self._may_escape(self.laws.stationary, captured):
                    return ask(self.laws.stationary, captured)
            except ValueError:
                if self.is_before or not (self.given or self.observer.starts.own):
                    raise
        return general(regime, values)

    def _may_escape(self, stationary: NumericLaw, values: Sequence[Any]) -> bool:
        """Whether the start lies past the end of the stationary law, so that the count may never come down to it."""
        starts, count = self.observer.starts, self.given.get(len(self.observer.starts.states), 0.0)
        if starts.own and not self.given:
            count = values_of(starts.own, starts.domain.arrays(values[:-1]))[-1]
        return not self.is_before and bool(np.any(count) and np.any(stationary.evaluate(PPF, 1.0, values) < count))

    def evaluate(self, method: int, x: Any, values: Sequence[Any]) -> Any:
        return self._answer(values, *[lambda law, given: law.evaluate(method, x, given)] * 2)

    def score(self, x: Any, values: Sequence[Any]) -> Any:
        if self.time is None and self.laws.timing.moves:
            raise ValueError("`score` holds the time fixed, and this module's depends on a parameter; give the time")
        return self._answer(values, *[lambda law, given: law.score(x, given)] * 2)

    def rvs(self, size: Any, rng: Any, values: Sequence[Any]) -> Any:
        return self._answer(values, *[lambda law, given: law.rvs(size, rng, given)] * 2)

    def moment(self, order: Any, values: Sequence[Any], name: str | None = None) -> Any:
        """With several channels, `order` may have an entry for each."""
        channels = self.observer.channels
        if len(channels) > 1 and isinstance(order, tuple | list):
            if len(order) != len(channels):
                raise ValueError(f"a mixed moment has an order for each channel: {', '.join(channels)}")
            return self._of_channels(self.regime(values), values, dict(enumerate(map(checked_order, order))), False)
        order = checked_order(order)
        return self._of_one(name, values, lambda law, *rest: law.moment(order, *rest), order, False)

    def var(self, values: Sequence[Any], name: str | None = None) -> Any:
        return self._of_one(name, values, lambda law, *rest: law.var(*rest), 2, True)

    def fano(self, values: Sequence[Any], name: str | None = None) -> Any:
        return fano_factor(self.var(values, name), self.moment(1, values, name))

    def _of_one(
        self, name: str | None, values: Sequence[Any], ask: Callable[..., Any], order: int, central: bool
    ) -> Any:
        def of(regime: Regime, key: str | int) -> Any:
            with suppress(ValueError):
                if formulas := self._formulas(regime):
                    return ask(formulas, [*values[:-1], self._capture(regime, values, key)], key)
            with suppress(Declined):
                if order == 1 + central:
                    return self._from_closure(regime, values, [key] * order)
            if isinstance(key, int):
                return self._of_channels(regime, values, {key: order}, central)
            return self._of_species(regime, values, [key] * order, central)

        if name is not None:
            return of(self.regime(values), self._key(name))
        return self._answer(values, ask, lambda regime, _: regime.each_channel(functools.partial(of, regime)))

    def covariance(self, first: str, second: str, values: Sequence[Any]) -> Any:
        regime, keys = self.regime(values), [self._key(first), self._key(second)]
        if first == second:
            return self.var(values, first)
        if formulas := self._formulas(regime):
            thinning = math.prod(self._capture(regime, values, key) for key in keys)
            with suppress(ValueError):
                return thinning * formulas.covariance(keys[0], keys[1], values[:-1])
        with suppress(Declined):
            return self._from_closure(regime, values, keys)
        channels = [key if isinstance(key, int) else self.laws.plain.get(key) for key in keys]
        if None not in channels and channels[0] != channels[1]:
            return self._of_channels(regime, values, dict.fromkeys(channels, 1), True)
        if not (isinstance(keys[0], str) and isinstance(keys[1], str)):
            raise ValueError(f"the covariance of {first} and {second} needs them both as species, or both as channels")
        return self._of_species(regime, values, [first, second], True)

    def _key(self, name: str) -> str | int:
        """A species' name, which means its true count; or a channel's number."""
        species, channels = self.observer.starts.species, self.observer.channels
        if name not in species + channels:
            raise ValueError(f"name a species or a channel: {', '.join(dict.fromkeys(species + channels))}")
        return name if name in species else channels.index(name)

    def _formulas(self, regime: Regime) -> SpeciesMoments | None:
        """They may rest on the model's own start."""
        return self.laws.formulas if self._is_stationary(regime) and not self.given else None

    def _capture(self, regime: Regime, values: Sequence[Any], key: str | int) -> Any:
        """A species that is no channel has the one capture, but none of those that are given by channel."""
        channels, captures = self.observer.channels, regime.columns(values)[len(values) - 1 :]
        if isinstance(key, int) or key in channels:
            return captures[key if isinstance(key, int) else channels.index(key)]
        return 1.0 if isinstance(values[-1], Mapping) else captures[0]

    def _of_channels(self, regime: Regime, values: Sequence[Any], orders: dict[Any, int], central: bool) -> Any:
        return regime.summary(
            values, lambda setting: mixed_moment(self.observer, setting, orders, central), 2 ** (8 * len(orders))
        )

    def _from_closure(self, regime: Regime, values: Sequence[Any], keys: Sequence[str | int]) -> Any:
        """A mean, a variance or a covariance."""
        closure, is_staged = self.laws.closure, self.observer.steps and any(isinstance(key, int) for key in keys)
        if closure is None or is_staged or any(np.any(self._capture(regime, values, key) > 1.0) for key in keys):
            raise Declined("the moment equations do not give this")

        def true_moment(setting: Setting, central: bool) -> np.ndarray:
            def within(observer: Observer, given: Setting) -> np.ndarray:
                query = observer.query(given, 0.0 * given.captures, ())
                return closure(query, keys[: 1 + central], observer.starts.species)

            setting = setting._replace(order=1 + central)
            if central:
                return total_covariance(self.observer, setting, within, keys[0] == keys[1])
            return self.observer.averaged(setting, within)[:, 0]

        return self._captured(regime, values, keys, true_moment)

    def _captured(
        self, regime: Regime, values: Sequence[Any], keys: Sequence[str | int], true_moment: Callable[..., np.ndarray]
    ) -> Any:
        """The mean of one count, or the covariance of two, from that of the true counts."""
        captures = [self._capture(regime, values, key) for key in keys]
        result = math.prod(captures) * regime.summary(values, lambda setting: true_moment(setting, len(keys) == 2))
        if len(keys) == 2 and keys[0] == keys[1] and np.any(captures[0] != 1.0):
            result = result + (1.0 - captures[0]) * self._captured(regime, values, keys[:1], true_moment)
        return result

    def _of_species(self, regime: Regime, values: Sequence[Any], names: Sequence[str], central: bool) -> Any:
        """A mean, a variance or a covariance."""
        if len(set(names)) == 1 and names[0] in self.laws.plain:
            return self._of_channels(regime, values, {self.laws.plain[names[0]]: len(names)}, central)
        rows = [self.observer.starts.species.index(name) for name in names]

        def true_moment(setting: Setting, central: bool) -> np.ndarray:
            setting = setting._replace(order=1 + central)
            means = {row: self._mean(setting, functools.partial(_product, {row: np.zeros(1)}, [row])) for row in rows}
            return self._mean(setting, functools.partial(_product, means, rows)) if central else means[rows[0]]

        return self._captured(regime, values, names, true_moment)

    def _mean(self, setting: Setting, reward: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Of a function of the rates, the states and the true counts."""
        general, observer = self.laws.general, self.observer
        if general is None:
            raise ValueError(f"only channels have their moments computed here, for {observer.lack}")

        def parts(observer: Observer, given: Setting) -> np.ndarray:
            query = observer.query(given, 0.0 * given.captures, (0,) * len(observer.channels))
            return general.expectation(query, functools.partial(reward, query.rates[:, 0]))

        positive, negative = observer.averaged(setting, parts)[..., 0].T
        return positive - negative

    def mean_of(self, formula: ListFormula, values: Sequence[Any]) -> Any:
        """The formula takes the rates, the time and the counts, and gives a value for each state."""

        def mean(setting: Setting) -> np.ndarray:
            def reward(rates: np.ndarray, states: np.ndarray, counts: np.ndarray) -> np.ndarray:
                by_state = values_of(formula, [*rates, setting.times[:, None], *counts])
                return sum((np.where(states == state, x, 0.0) for state, x in enumerate(by_state)), np.zeros(()))

            return self._mean(setting._replace(order=self._degree(formula, setting)), reward)

        return self.regime(values).summary(values, mean)

    def _degree(self, formula: ListFormula, setting: Setting) -> int:
        """That of a reward in the counts, which is the order of the moment that it needs."""
        starts, (cells, logs) = self.observer.starts, self.observer.cells(setting)
        rates = starts.origin(cells[logs.argmax(), :, None], setting.given, setting.is_before).rates[:, 0]
        counts = [np.array([1e3, 1e6])] * len(starts.species)
        values = values_of(formula, [*rates, setting.times[-1], *counts])
        near, far = np.abs(np.broadcast_arrays(np.zeros(2), *values)).max(axis=0)
        return int(np.clip(np.nan_to_num(np.rint(np.log10(far / near) / 3.0)), 0, MAX_ORDER))

    def defined(self, name: str, stationary: Formula | None, general: Formula | None, values: Sequence[Any]) -> Any:
        """`general` takes this call and the time before the parameters. `stationary` is for the model's own start."""
        domain = self.laws.domain
        if stationary and self.time is None and self.laws.usual and not self.given:
            return defined_value(name, stationary, domain, values)
        regime = self.regime([*values, 1.0])
        if stationary and self._is_stationary(regime) and not (self.given and general):
            if self.given:
                raise ValueError(f"{name} is available only from the model's own start")
            try:
                return defined_value(name, stationary, domain, values)
            except ValueError:
                if not general or self.laws.usual:
                    raise
        if general is None:
            raise ValueError(f"{name} is not available {'in time' if stationary else 'in a module'}")
        columns = regime.columns([*values, 1.0])[: len(values)]
        with np.errstate(all="ignore"):
            blank = sum(0.0 * x for x in (*columns, np.minimum(regime.time, 1.0), *self.given.values()))
            result = np.asarray(general(self, regime.time, *columns) + blank)
        if (np.isnan(result) & ~np.isnan(blank)).any():
            raise ValueError(f"{name} has no value at these rates")
        return result[()]
