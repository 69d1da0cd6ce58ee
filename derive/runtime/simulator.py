"""What every generated simulator shares: the checks, the threads and the record of its paths."""

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .arguments import Domain
from .given_starts import start_or_before
from .path_starts import Promoter, Term, as_rows, burn_in, extrinsic_draws, first_microstates, given_start
from .queues import MAX_DELAYED
from .stages import AppliedStage, StageKind, measure_channels
from .threads import in_threads

MAX_EVENTS = 10**9
MAX_RECORDED = 400_000_000
# How a path ends; a positive number is that of the jump whose rate was negative or no number.
FINISHED, TOO_MANY_EVENTS, NO_WAY_OUT, OVERFLOW, NEGATIVE_BATCH = 0, -1, -2, -3, -4
NO_PROBABILITY, NO_DELAY, TOO_MANY_DELAYED, DELAY_CHANGES = -5, -6, -7, -8
# From the rates until time 0, or None for the model's own, to microstates as rows and their stationary probabilities.
Stationary = Callable[[np.ndarray | None], tuple[np.ndarray, np.ndarray]]


class PathChannel(NamedTuple):
    """A channel."""

    name: str
    species: tuple[int, ...]
    hidden: tuple[int, ...] = ()  # the states in which it counts nothing


@dataclass(frozen=True)
class Scheme:
    """What goes with a compiled simulator. Its functions take the kernel's rates, each a number or one for each path.

    Those are the parameters, the extrinsic variables, and two switches: one is 1 from time 0 on, and one until then.
    """

    states: tuple[str, ...]
    species: tuple[str, ...]
    promoter: Promoter
    channels: tuple[PathChannel, ...]
    jumps: tuple[str, ...]
    signed: tuple[str, ...]  # the parameters that may be negative
    positive: tuple[str, ...]  # those that may not be 0
    thinning: StageKind
    stages: Callable[[np.ndarray], list[list[tuple]]]  # the shared ones, then those of each channel
    start: Callable[[np.ndarray], tuple[list[ArrayLike], ...]] | None = None  # None where the model has `before`
    extrinsic: Callable[[np.ndarray], list[tuple[str, float, float]]] | None = None
    linear_terms: Callable[[np.ndarray], list[Term]] | None = None  # None unless the first moments are linear


@dataclass(frozen=True, eq=False)
class Paths:
    """Simulated paths. Each array has the shape of `size`, followed by that of `times`; `events` only the first."""

    times: np.ndarray
    states: tuple[str, ...]
    state: np.ndarray  # positions in `states`
    counts: dict[str, np.ndarray]
    channels: dict[str, np.ndarray]  # after `observe`, the measurement stages and `capture`
    is_measured: bool  # whether any of those can make a channel differ from the count of its species
    events: np.ndarray
    defined: dict[str, np.ndarray] = field(default_factory=dict)  # `derive.simulate` gives the model's readouts

    def __getitem__(self, name: str) -> np.ndarray:
        """The true count of a species, the count of another channel, or a defined polynomial in the counts."""
        return {**self.defined, **self.channels, **self.counts}[name]

    @property
    def observed(self) -> np.ndarray | None:
        """The count of the one channel; None if there are several."""
        return next(iter(self.channels.values())) if len(self.channels) == 1 else None


def checked_rates(scheme: Scheme, given: Mapping[str, float]) -> np.ndarray:
    for name, value in given.items():
        if np.ndim(value) != 0 or not math.isfinite(value) or (value < 0 and name not in scheme.signed):
            raise ValueError(f"{name} must be one finite number, not negative, and it is {value}")
        if value == 0 and name in scheme.positive:
            raise ValueError(f"{name} must be positive, for a condition in the model takes it to be")
    return np.array(list(given.values()), dtype=float)


def run_paths(
    simulate_paths: Callable[..., int],
    scheme: Scheme,
    given: Mapping[str, float],
    capture: float | Mapping[str, float],
    times: ArrayLike,
    size: int | Sequence[int] | None,
    rng: int | np.random.Generator | None,
    start: Mapping[str, float] | None,
    max_events: float,
    before: Mapping[str, float] | None = None,
    stationary: Stationary | None = None,
) -> Paths:
    """Each path has its own stream of random numbers, so it is the same whatever the threads, `size` and `times`."""
    rates = checked_rates(scheme, given)
    times = np.array(times, dtype=float)
    stops = times.ravel()
    if times.ndim > 1 or not (np.isfinite(stops).all() and (np.diff(stops, prepend=0) >= 0).all()):
        raise ValueError("times must be finite, from 0 up, and in ascending order")
    shape = () if size is None else tuple(map(operator.index, np.atleast_1d(size)))
    paths = math.prod(shape)
    if min(shape, default=0) < 0 or paths * (stops.size + 2) * (len(scheme.species) + 1) > MAX_RECORDED:
        raise ValueError(f"size must not be negative, and a run may record {MAX_RECORDED:,} numbers")
    if not max_events >= 1:
        raise ValueError("max_events must be at least 1")
    members = (*scheme.promoter.states, *scheme.species)
    domain = Domain(tuple(given), scheme.signed, scheme.positive)
    named = start_or_before(domain, members, {start: 1} if isinstance(start, str) else start, before)
    if any(value.ndim for value in named.values()):
        raise ValueError("in a simulation, each entry of start or before must be one number")
    entries = {at: float(value) for at, value in named.items()}
    earlier = checked_rates(scheme, {**given, **{domain.names[at]: x for at, x in entries.items()}}) if before else None
    generator = np.random.default_rng(rng)
    streams = generator.integers(2**64, size=(paths, 4), dtype=np.uint64)
    with np.errstate(all="ignore"):
        table, firsts = _beginnings(scheme, rates, earlier, {} if before else entries, stationary, streams)
    record = np.empty((paths, stops.size, 1 + len(scheme.species)), np.int64)
    events = np.empty(paths, np.int64)
    limit = int(min(max_events, 2**62))

    def run(part: slice) -> int:
        own = (rows[part] if len(rows) > 1 else rows for rows in (table, firsts))
        return simulate_paths(*own, stops, limit, streams[part], record[part], events[part])

    ending = _first_failure(run, paths, events)
    if ending != FINISHED:
        raise ValueError(_explanation(scheme, ending, limit))
    channels, is_measured = _channels(scheme, table[:, -1], capture, record, generator)
    state, *counts = record.transpose(2, 0, 1).reshape(1 + len(scheme.species), *shape, *times.shape)
    by_name = dict(zip(scheme.species, counts, strict=True))
    observed = {each.name: x.reshape(state.shape) for each, x in zip(scheme.channels, channels, strict=True)}
    return Paths(times, scheme.states, state, by_name, observed, is_measured, events.reshape(shape))


def _beginnings(
    scheme: Scheme,
    rates: np.ndarray,
    earlier: np.ndarray | None,
    start: Mapping[int, float],
    stationary: Stationary | None,
    streams: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's `table` and `firsts`."""
    paths, numbers = max(len(streams), 1), itertools.count()

    def new() -> np.random.Generator:
        return np.random.default_rng([next(numbers), *streams[:1].ravel().tolist()])

    drawn = [extrinsic_draws(*each, paths, new()) for each in scheme.extrinsic(rates)] if scheme.extrinsic else []
    later = as_rows([*rates, *drawn, 1.0, 0.0])
    if earlier is None and (start or scheme.start):
        own = None if start else scheme.start
        first = own(later) if own else given_start(scheme.promoter, scheme.species, start)
        firsts = first_microstates(scheme.promoter, scheme.species, first, paths, new)
        return np.ascontiguousarray(later.T[:, None]), as_rows([*firsts.T, 0.0]).T.copy()
    # The model's own earlier reactions have a switch; other values are put into the later ones.
    values, switches = (rates, (0.0, 1.0)) if earlier is None else (earlier, (1.0, 0.0))
    former = as_rows([*values, *drawn, *switches])
    if scheme.linear_terms:
        length = burn_in(scheme.promoter, len(scheme.species), scheme.linear_terms(former))
        empty = first_microstates(
            scheme.promoter, scheme.species, given_start(scheme.promoter, scheme.species, {}), 1, new
        )
        firsts = np.column_stack([np.repeat(empty, len(length), axis=0), length])
        return np.ascontiguousarray(np.stack([former.T, later.T], axis=1)), firsts
    if stationary is None or drawn:
        raise ValueError("a stationary start is not simulated where feedback meets delays or extrinsic noise")
    microstates, probabilities = stationary(earlier)
    edges = np.cumsum(probabilities) / probabilities.sum()
    chosen = microstates[np.searchsorted(edges[:-1], new().random(paths), side="right")]
    return np.ascontiguousarray(later.T[:, None]), np.column_stack([chosen, np.zeros(paths)])


def _channels(
    scheme: Scheme,
    rates: np.ndarray,
    capture: float | Mapping[str, float],
    record: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, bool]:
    """Channels x paths x times, and whether they may differ from the counts of species."""
    names = [channel.name for channel in scheme.channels]
    captures = capture if isinstance(capture, Mapping) else dict.fromkeys(names, capture)
    if unknown := [name for name in captures if name not in names]:
        raise ValueError(f"capture: '{unknown[0]}' is not a channel")
    counts = np.array([record[..., [at + 1 for at in each.species]].sum(axis=-1) for each in scheme.channels])
    for channel, values in zip(scheme.channels, counts, strict=True):
        for state in channel.hidden:
            values[record[..., 0] == state] = 0
    is_measured = any(channel.hidden or len(channel.species) != 1 for channel in scheme.channels)
    # A stage's arguments differ from path to path only where they hold an extrinsic variable.
    varies = len(rates) > 1 and any(np.ptp(x) for own in scheme.stages(rates.T) for *_, values in own for x in values)
    parts = [slice(path, path + 1) for path in range(len(rates))] if varies else [slice(None)]
    for row, part in zip(rates, parts, strict=False):
        shared, *own = ([AppliedStage(*stage) for stage in stages] for stages in scheme.stages(row))
        for stages, name in zip(own, names, strict=True):
            stages.append(AppliedStage("capture", scheme.thinning, [captures.get(name, 1.0)]))
        counts[:, part] = measure_channels(counts[:, part], shared, own, rng)
        is_measured |= not all(stage.keeps_all for stages in (shared, *own) for stage in stages)
    return counts, is_measured


def _first_failure(run: Callable[[slice], int], paths: int, events: np.ndarray) -> int:
    """The first path shows how much work a path is; the rest go out in parts of some milliseconds."""
    ending = run(slice(0, 1))
    if ending != FINISHED or paths <= 1:
        return ending
    step = max(1, 2_000_000 // (int(events[0]) + 100))
    with in_threads(run, [slice(first, first + step) for first in range(1, paths, step)]) as endings:
        return next((ending for ending in endings if ending != FINISHED), FINISHED)


def _explanation(scheme: Scheme, ending: int, limit: int) -> str:
    if ending > 0:
        return f"the rate of {scheme.jumps[ending - 1]} is negative or no number at a count that a path reached"
    return {
        TOO_MANY_EVENTS: f"a path took more than {limit:,} events: the model may explode; if not, raise max_events",
        NO_WAY_OUT: "a path reached an instant state with no way out",
        OVERFLOW: "a path reached an infinite rate, or a count past 2^53",
        NEGATIVE_BATCH: "the mean of a geometric batch is negative or not finite",
        NO_PROBABILITY: "the chance to be kept at a division is not between 0 and 1",
        NO_DELAY: "a delay must be positive and finite",
        DELAY_CHANGES: "'before' cannot change a delay, for the molecules that wait at time 0 would have two",
        TOO_MANY_DELAYED: f"a path reached more than {MAX_DELAYED:,} molecules of a delayed species",
    }[ending]
