"""What every generated simulator shares: the checks, the threads and the record of its paths."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .stages import AppliedStage, measure
from .threads import in_threads

MAX_EVENTS = 10**9
MAX_RECORDED = 400_000_000
# How a path ends; a positive number is that of the jump whose rate was negative or no number.
FINISHED, TOO_MANY_EVENTS, NO_WAY_OUT, OVERFLOW, NEGATIVE_BATCH = 0, -1, -2, -3, -4


@dataclass(frozen=True)
class Scheme:
    """The names that go with a compiled simulator."""

    states: tuple[str, ...]
    species: tuple[str, ...]
    first_state: int
    observed: tuple[int, ...] | None  # for each state the index of the observed species, or -1 for a count of 0
    jumps: tuple[str, ...]
    signed: tuple[str, ...]  # the parameters that may be negative
    positive: tuple[str, ...]  # those that may not be 0


@dataclass(frozen=True, eq=False)
class Paths:
    """Simulated paths. Each array has the shape of `size`, followed by that of `times`; `events` only the first."""

    times: np.ndarray
    states: tuple[str, ...]
    state: np.ndarray  # positions in `states`
    counts: dict[str, np.ndarray]
    observed: np.ndarray | None  # after `observe`, the measurement stages and `capture`
    is_measured: bool  # whether any of those can make it differ from a species' count
    events: np.ndarray

    def __getitem__(self, species: str) -> np.ndarray:
        return self.counts[species]


def checked_rates(scheme: Scheme, given: Mapping[str, Any]) -> np.ndarray:
    for name, value in given.items():
        if np.ndim(value) != 0 or not math.isfinite(value) or (value < 0 and name not in scheme.signed):
            raise ValueError(f"{name} must be one finite number, not negative, and it is {value}")
        if value == 0 and name in scheme.positive:
            raise ValueError(f"{name} must be positive, for a condition in the model takes it to be")
    return np.array(list(given.values()), dtype=float)


def run_paths(
    simulate_paths: Callable[..., int],
    scheme: Scheme,
    rates: np.ndarray,
    stages: Sequence[AppliedStage],
    times: Any,
    size: Any,
    rng: Any,
    start: Mapping[str, int] | None,
    max_events: float,
) -> Paths:
    """Each path has its own stream of random numbers, so it is the same whatever the threads, `size` and `times`."""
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
    first_state, first_counts = _start(scheme, start or {})
    generator = np.random.default_rng(rng)
    streams = generator.integers(2**64, size=(paths, 4), dtype=np.uint64)
    record = np.empty((paths, stops.size, 1 + len(scheme.species)), np.int64)
    events = np.empty(paths, np.int64)
    limit = int(min(max_events, 2**62))

    def run(part: slice) -> int:
        return simulate_paths(rates, first_state, first_counts, stops, limit, streams[part], record[part], events[part])

    ending = _first_failure(run, paths, events)
    if ending != FINISHED:
        raise ValueError(_explanation(scheme, ending, limit))
    state, *counts = np.moveaxis(record, 2, 0).reshape(1 + len(scheme.species), *shape, *times.shape)
    observed = None
    if scheme.observed is not None:
        observed = measure(np.choose(np.array(scheme.observed)[state] + 1, [0, *counts]), stages, generator)
    by_name = dict(zip(scheme.species, counts, strict=True))
    is_measured = -1 in (scheme.observed or ()) or not all(stage.keeps_all for stage in stages)
    return Paths(times, scheme.states, state, by_name, observed, is_measured, events.reshape(shape))


def _first_failure(run: Callable[[slice], int], paths: int, events: np.ndarray) -> int:
    """The first path shows how much work a path is; the rest go out in parts of some milliseconds."""
    ending = run(slice(0, 1))
    if ending != FINISHED or paths <= 1:
        return ending
    step = max(1, 2_000_000 // (int(events[0]) + 100))
    with in_threads(run, [slice(first, first + step) for first in range(1, paths, step)]) as endings:
        return next((ending for ending in endings if ending != FINISHED), FINISHED)


def _start(scheme: Scheme, start: Mapping[str, int]) -> tuple[int, np.ndarray]:
    for name, count in start.items():
        if name not in scheme.states + scheme.species:
            raise ValueError(f"start: '{name}' is neither a state nor a species")
        if not 0 <= count <= (1 if name in scheme.states else 2**52) or count != int(count):
            raise ValueError(f"start: '{name}' cannot have the count {count}")
    occupied = [at for at, state in enumerate(scheme.states) if start.get(state)]
    if len(occupied) != 1 and set(start) & set(scheme.states):
        raise ValueError("start: exactly one state is occupied")
    counts = np.array([start.get(name, 0) for name in scheme.species], dtype=float)
    return (occupied or [scheme.first_state])[0], counts


def _explanation(scheme: Scheme, ending: int, limit: int) -> str:
    if ending > 0:
        return f"the rate of {scheme.jumps[ending - 1]} is negative or no number at a count that a path reached"
    return {
        TOO_MANY_EVENTS: f"a path took more than {limit:,} events: the model may explode; if not, raise max_events",
        NO_WAY_OUT: "a path reached an instant state with no way out",
        OVERFLOW: "a path reached an infinite rate, or a count past 2^53",
        NEGATIVE_BATCH: "the mean of a geometric batch is negative or not finite",
    }[ending]
