"""From the routes' tables to those of the data: measurement stages, and variables that differ from cell to cell."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ..jets import ListFormula, jet_product, jets_of, values_of
from ..routes import Declined, Query, Route
from ..stages import AppliedStage, StageKind
from .beyond import Tail, is_heavy
from .starts import Starts

MOST_CELLS = 2**24
Tops = tuple[int, ...]
Answer = TypeVar("Answer")


class Averaging(Protocol):
    def average(
        self,
        arguments: np.ndarray,
        rates: np.ndarray,
        function: Callable[[float], np.ndarray],
        floor: float,
        least: float | None,
    ) -> np.ndarray: ...

    def sample(self, arguments: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


class Step(NamedTuple):
    """A measurement stage. Only a zero inflation acts on several channels at once; the others are listed for each."""

    name: str
    kind: StageKind
    channels: tuple[int, ...]


class Setting(NamedTuple):
    """One set of a call's numbers, at some times."""

    rates: np.ndarray  # jets
    captures: np.ndarray  # jets, one for each channel
    times: np.ndarray
    given: dict[int, float]  # see `Starts.origin`
    is_before: bool
    floor: float = 1e-305  # an error that does not matter, however small the probability
    order: int = 0  # of the moment that is wanted, if any; rare large counts then matter

    def without_derivatives(self) -> Self:
        return self._replace(rates=self.rates[:, :1], captures=self.captures[:, :1])


class Observer(NamedTuple):
    """All that gives a module's tables. Each formula takes the parameters and then the extrinsic variables."""

    starts: Starts
    channels: tuple[str, ...]
    routes: tuple[Route, ...]  # the first that does not decline answers
    lack: str  # why there is no further route
    variables: tuple[tuple[Averaging, ListFormula], ...] = ()  # each with its arguments, from what comes before it
    steps: tuple[Step, ...] = ()  # the capture of each channel is among them, as its last
    step_values: ListFormula | None = None  # also of the captures: each step's arguments, and its factors' values
    transition: Callable[[StageKind, np.ndarray, int, int], np.ndarray] | None = None
    rescaled: tuple[int, ...] = ()  # the parameters that a capture multiplies, if it is no more than that
    least_weight: Callable[["Observer", Setting], float] | None = None  # of the cells that an average must take in
    lack_in_time: str = ""  # why only the stationary law can be averaged, if so

    def averaged(self, setting: Setting, function: Callable[["Observer", Setting], np.ndarray]) -> np.ndarray:
        """Over the extrinsic variables. The function gets an observer with none, and their values after the rates."""
        if not self.variables:
            return function(self, setting)
        if self.lack_in_time and 0.0 < setting.times[-1] < math.inf:
            raise ValueError(self.lack_in_time)
        (variable, arguments), *others = self.variables
        least = self.least_weight(self, setting) if self.least_weight else None
        inner = self._replace(variables=tuple(others), least_weight=None if least is None else lambda *_: least)
        rates = setting.rates

        def given(value: float) -> np.ndarray:
            jet = value * (np.arange(rates.shape[1]) == 0)
            return inner.averaged(setting._replace(rates=np.vstack([rates, jet])), function)

        return variable.average(jets_of(arguments, rates), rates[:, 0], given, setting.floor, least)

    def query(self, setting: Setting, captures: np.ndarray, tops: Tops) -> Query:
        origin = self.starts.origin(setting.rates, setting.given, setting.is_before)
        rates, before = origin.rates, origin.before
        if self.rescaled and (captures[:, 0] > 1.0).any():
            if any(origin.counts):
                raise ValueError("capture must be from 0 to 1 where the start has molecules")
            factors = np.outer(np.ones(len(rates)), np.arange(rates.shape[1]) == 0)
            factors[list(self.rescaled)], captures = captures[0], factors[:1].copy()
            rates, before = jet_product(rates, factors), None if before is None else jet_product(before, factors)
        weights = self.starts.joint_weights(origin.weights)
        return Query(
            rates, setting.times, weights, origin.counts, before, captures, tops, origin.is_given, setting.order > 0
        )

    def cells(self, setting: Setting) -> tuple[np.ndarray, np.ndarray]:
        """A coarse grid of the extrinsic variables: rows of rates that end with their values, and log weights."""
        rates, logs = setting.rates[:, :1].T, np.zeros(1)
        for variable, arguments in self.variables:
            samples = [variable.sample(np.array(values_of(arguments, list(row)))) for row in rates]
            values, own = (np.concatenate(part) for part in zip(*samples, strict=True))
            sizes = [len(each) for each, _ in samples]
            rates, logs = np.column_stack([np.repeat(rates, sizes, axis=0), values]), np.repeat(logs, sizes) + own
        return rates, logs

    def has_heavy(self, setting: Setting, tail: Tail) -> bool:
        """Whether a channel's tail may be larger than is allowed, in any kind of cell that is not itself too rare."""
        (rates, logs), plain = self.cells(setting), setting.without_derivatives()
        return any(
            _Stages(self, plain._replace(rates=row[:, None])).has_heavy(tail._replace(allowed=tail.allowed / weight))
            for row, weight in zip(rates, np.exp(logs), strict=True)
            if not self.variables or weight > max(tail.allowed.min(), 1e-295)
        )

    def from_routes(self, ask: Callable[[Route], Answer]) -> Answer:
        causes = []
        for route in self.routes:
            try:
                return ask(route)
            except Declined as cause:
                causes.append(str(cause))
        raise ValueError("; and ".join(causes[-1:] + [self.lack] * bool(self.lack)))

    def table(self, setting: Setting, tops: Tops, wanted: Sequence[int] | None = None) -> np.ndarray:
        """Jets of the probabilities, by time and counts. A channel not `wanted` is summed over; its top is 0."""
        check_size(setting, tops)
        on = frozenset(range(len(tops)) if wanted is None else wanted)
        return self.averaged(setting, lambda observer, given: _Stages(observer, given).table(tops, on))

    def log_table(self, setting: Setting, wanted: np.ndarray) -> np.ndarray:
        """At one time, the logarithms of probabilities however small, for the `wanted` counts. NaN where unknown."""
        route = self.routes[0]
        if self.variables or not hasattr(route, "log_table"):
            return np.full(wanted.shape, np.nan)
        stages = _Stages(self, setting)
        if not all(step.kind.inflates and len(step.channels) == wanted.ndim for step, _ in stages.steps):
            return np.full(wanted.shape, np.nan)
        logs = route.log_table(self.query(setting, stages.captures, tuple(n - 1 for n in wanted.shape)), wanted)
        if stages.steps:
            logs += sum(np.log1p(-values[0, 0]) for _, values in stages.steps)
            logs.flat[0] = np.nan
        return logs


def check_size(setting: Setting, tops: Tops) -> None:
    if math.prod(top + 1 for top in tops) * len(setting.times) > MOST_CELLS:
        raise ValueError(f"this needs a table of more than {MOST_CELLS:,} counts; `simulate` has no such limit")


def outer_part(array: np.ndarray, axis: int) -> np.ndarray:
    """The last eighth along an axis."""
    return np.moveaxis(np.moveaxis(array, axis, 0)[-(array.shape[axis] // 8 + 1) :], 0, axis)


def with_top(tops: Tops, channel: int, top: int) -> Tops:
    return (*tops[:channel], top, *tops[channel + 1 :])


class _Stages:
    """For one set of rates. Thinnings commute with zero inflations, so the route itself applies all that lead."""

    def __init__(self, observer: Observer, setting: Setting) -> None:
        self.observer, self.setting, self.captures = observer, setting, setting.captures
        self.steps: list[tuple[Step, np.ndarray]] = []
        self._bulks: dict[tuple[int, int], int] = {}
        if observer.step_values is None:
            return
        values = jets_of(observer.step_values, np.concatenate([setting.rates, setting.captures]))
        self.captures, mixed = np.zeros_like(setting.captures), set[int]()
        self.captures[:, 0] = 1.0
        ends = np.cumsum([step.kind.arity + 2 * len(step.kind.factors) for step in observer.steps])
        for at, (step, own) in enumerate(zip(observer.steps, np.split(values, ends[:-1]), strict=True)):
            arguments, is_capture = own[: step.kind.arity, 0].tolist(), at >= len(ends) - len(self.captures)
            if not (is_capture or AppliedStage(step.name, step.kind, arguments).is_valid):
                raise ValueError(f"the stage '{step.name}' cannot be {step.kind.name}({str(arguments)[1:-1]})")
            if step.kind.thins and mixed.isdisjoint(step.channels):
                self.captures[step.channels] = jet_product(self.captures[step.channels], own[0])
            elif not (step.kind.thins and own[0, 0] == 1.0 and not own[0, 1:].any()):
                self.steps.append((step, own))
                mixed.update(() if step.kind.inflates else step.channels)

    def table(self, tops: Tops, on: frozenset[int], done: int | None = None) -> np.ndarray:
        """After so many of the steps."""
        done = len(self.steps) if done is None else done
        if not on:
            ones = np.zeros((len(self.setting.times), *(1,) * len(tops), self.captures.shape[1]))
            ones[..., 0] = 1.0
            return ones
        if done == 0:
            query = self._query(tops, on)
            return self.observer.from_routes(lambda route: route.table(query))
        step, values = self.steps[done - 1]
        channels = on.intersection(step.channels)
        if not channels:
            return self.table(tops, on, done - 1)
        if step.kind.inflates:
            return self._inflated(tops, on, done, channels)
        if step.kind.sets_count:  # it takes whole values only, so there is no derivative by it
            jet = np.append(1.0, np.where(values[0, 1:], np.nan, 0.0))
            return np.tile(np.outer(np.arange(tops[0] + 1) == values[0, 0], jet), (len(self.setting.times), 1, 1))
        return self._mixed(tops, on, done, *channels)

    def _query(self, tops: Tops, on: frozenset[int]) -> Query:
        captures = self.captures * np.array([[channel in on] for channel in range(len(tops))])
        return self.observer.query(self.setting, captures, tops)

    def _matrix(self, done: int, rows: int, columns: int, derivatives: bool = True) -> np.ndarray:
        step, values = self.steps[done - 1]
        assert self.observer.transition
        return self.observer.transition(
            step.kind, values[step.kind.arity :, : None if derivatives else 1], rows, columns
        )

    def has_heavy(self, tail: Tail, done: int | None = None) -> bool:
        """After so many of the steps. A stage widens each mode but makes none, so a far one has entered it."""
        done = len(self.steps) if done is None else done
        if done == 0:
            tops = with_top((0,) * len(self.captures), tail.channel, tail.top)
            query = _Stages(self.observer, self.setting.without_derivatives())._query(tops, frozenset([tail.channel]))
            return self.observer.from_routes(lambda route: is_heavy(route, query, tail))
        step = self.steps[done - 1][0]
        if step.kind.inflates or tail.channel not in step.channels:
            return self.has_heavy(tail, done - 1)
        if step.kind.sets_count:
            return False
        top, entering = self._bulk(tail.channel, done - 1), tail._replace(most=math.inf)
        while (stays := self._matrix(done, top + 1, tail.top + 1, False).sum(axis=(1, 2)) > 0.5).all():
            if not self.has_heavy(entering._replace(top=top), done - 1):
                return False
            top *= 2
        return not stays[0] or self.has_heavy(entering._replace(top=max(int(stays.argmin()) - 1, 1)), done - 1)

    def _inflated(self, tops: Tops, on: frozenset[int], done: int, channels: frozenset[int]) -> np.ndarray:
        inflation = self.steps[done - 1][1][0]
        table = jet_product(self.table(tops, on, done - 1), (np.arange(len(inflation)) == 0) - inflation)
        others = tuple(0 if channel in channels else top for channel, top in enumerate(tops))
        zeros = table[(slice(None), *(slice(top + 1) for top in others))]
        added = jet_product(self.table(others, on - channels, done - 1), inflation)
        zeros += added
        if (zeros[..., 0] < 1e-13 * np.minimum(added[..., 0], 0.0)).any():
            raise ValueError("the zero inflation is so negative that P(0) would be")
        zeros[..., 0] = np.maximum(zeros[..., 0], 0.0)
        return table

    def _bulk(self, channel: int, done: int) -> int:
        """A count below which the channel has all but a billionth of its probability."""
        top, zeros = self._bulks.get((channel, done), 0), (0,) * len(self.captures)
        while (channel, done) not in self._bulks:
            top += top // 2 + 24
            check_size(self.setting, (top,))
            table = self.table(with_top(zeros, channel, top), frozenset([channel]), done)[..., 0]
            if table.reshape(len(table), -1).sum(axis=1).min() > 1.0 - 1e-9:
                self._bulks[channel, done] = top
        return top

    def _mixed(self, tops: Tops, on: frozenset[int], done: int, channel: int) -> np.ndarray:
        """The counts that enter the stage are raised until the highest of them add nothing."""
        step, top = self.steps[done - 1][0], self._bulk(channel, done - 1)
        if any(after * before for after, before, *_ in step.kind.factors):  # the counts near the result may matter
            top = max(top, tops[channel])
        while True:
            top += top // 3 + 8
            check_size(self.setting, with_top(tops, channel, top))
            entering = np.moveaxis(self.table(with_top(tops, channel, top), on, done - 1), (1 + channel, -1), (-1, 0))
            matrix = self._matrix(done, top + 1, tops[channel] + 1)
            table = entering @ np.ascontiguousarray(matrix[..., 0])
            last = outer_part(entering[0], -1) @ outer_part(matrix[..., 0], 0)
            if (last > 1e-15 * table[0] + 1e-305).any():
                continue
            # A count past the top gives a result no more often than the top does, once that chance has begun to fall.
            chances = np.where(matrix[-1, :, 0] < matrix[:, :, 0].max(axis=0), matrix[-1, :, 0], 1.0)
            results = table[0].reshape(len(table[0]), -1, len(chances)).sum(axis=1)
            allowed = np.minimum((1e-14 * results + self.setting.floor) / chances, 1.0).min(axis=1)
            if allowed.min() > 1e-9 or not self.has_heavy(Tail(channel, top, allowed), done - 1):
                for direction in range(1, matrix.shape[2]):
                    table[direction] += entering[0] @ np.ascontiguousarray(matrix[..., direction])
                return np.moveaxis(table, (-1, 0), (1 + channel, -1))
