"""The route itself: it grows the box until the doubt of every result is negligible."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..routes import Declined, Query
from .chain import (
    GROUPS,
    MOST_MICROSTATES,
    TOLERANCE,
    Chain,
    Counted,
    Evolution,
    Evolve,
    Law,
    Network,
    TooSmall,
    binomial_matrix,
    occupied,
    sums,
    too_large,
)
from .drift import Outlook, outlook
from .explosion import EXPLODES, bounds_of, explodes, farther_bounds, runs_away
from .kernels import COMPLEX_STEP, SCALE
from .stationary import NOT_UNIQUE, stationary_law
from .thresholds import check_thresholds, opens_past
from .transient import evolve

_FLOOR = 1e-305 * SCALE
_LARGE = 200  # a box with such counts that is still too small is looked beyond
_ROOMY = 3000  # and one with so many points is not grown for a model that explodes
_KEPT_FLOATS = 2**23
Box = tuple[int, ...]
# From a law and the captures to results, with the four columns on the last axis.
Measure = Callable[[Law, np.ndarray], np.ndarray]


class _Problem(NamedTuple):
    """A query's numbers, as a key. They are all real, or all complex."""

    rates: tuple[complex, ...]
    times: tuple[float, ...]
    weights: tuple[complex, ...]
    counts: tuple[int, ...]
    before: tuple[complex, ...] | None
    has_start: bool
    kind: type[float] | type[complex]


def _problem(query: Query, moved: np.ndarray | None = None) -> _Problem:
    """With the jets' values, or else with their products by `moved`."""

    def number(jets: np.ndarray) -> np.ndarray:
        return jets[:, 0] if moved is None else jets @ moved

    before = None if query.before is None else tuple(number(query.before))
    rates, weights = tuple(number(query.rates)), number(query.weights)
    kind = complex if np.iscomplexobj(weights) else float
    return _Problem(rates, tuple(query.times), tuple(weights), query.counts, before, query.has_start, kind)


def _start(problem: _Problem) -> Law:
    weights = np.array(problem.weights)
    states = np.flatnonzero(weights)
    counts = np.repeat(np.array(problem.counts, np.int64)[:, None], len(states), axis=1)
    return Law(states, counts, np.outer(weights[states] * SCALE, np.arange(1 + GROUPS) == 0))


def _any_start(network: Network, species: int) -> Law:
    """Every state with up to one molecule, so that a second stationary law is noticed."""
    timed, counts = np.flatnonzero(network.timed), np.eye(species, species + 1, dtype=np.int64)
    return Law(np.repeat(timed, species + 1), np.tile(counts, len(timed)), np.zeros(0))


def _grown(law: Law, box: Box, species: int, excess: float) -> int:
    """The size at which the tail, if it goes on as it ends, has fallen by that factor."""
    size, back = box[species], max(box[species] // 16, 2)
    marginals = [sums(law.counts[species], columns[:, 0].real, size) for columns in law.columns[[0, -1]]]
    near, far = (np.sum(marginals, axis=0)[size - k * back : size - (k - 1) * back].sum() for k in (3, 2))
    slope = math.log(near / far) / back if near > far > 0.0 else 0.0
    return size + int(min(max((math.log(excess) + 3.0) / max(slope, 1e-9), size / 16) + 2, size))


def _piled(law: Law, bounds: np.ndarray) -> int:
    """The count at a wall from which the law never comes down, or 0. A drift misses that where rare counts cause it."""
    least = law.counts[:, law.columns[-1, :, 0] > 0.0].min(axis=1, initial=MOST_MICROSTATES)
    return int(least.max(where=(bounds < 0) & (least == law.counts.max(axis=1)), initial=0))


def _unbounded(how_far: str, when: str = "") -> ValueError:
    return ValueError(f"there is no stationary law{when} within reach: counts grow without bound, or {how_far}")


class BoxRoute:
    """`evolve` follows the law in time."""

    def __init__(self, network: Network, channels: Sequence[Counted], evolve: Evolve = evolve) -> None:
        self.network, self.channels, self.evolve = network, channels, evolve
        self._solved: dict[tuple[_Problem, Box], Evolution | TooSmall] = {}
        self._outlook = functools.lru_cache(8)(self._look_out)

    def table(self, query: Query) -> np.ndarray:
        least = np.zeros(len(query.counts), np.int64)
        for channel, top in zip(self.channels, query.tops, strict=True):
            least[list(channel.species)] = np.maximum(least[list(channel.species)], top)
        return self._jets(query, least, functools.partial(self._tabulated, query.tops))

    def expectation(self, query: Query, reward: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """At each time, the means of the positive and of the negative part of reward(states, counts), as jets.

        The reward's values may have a first axis for the times.
        """

        states, ones = np.arange(len(self.network.timed)), np.ones((len(query.counts), len(self.network.timed)))
        with np.errstate(all="ignore"):
            query = query._replace(for_moments=bool(np.any(reward(states, 1e9 * ones) != reward(states, 1e18 * ones))))

        def measure(law: Law, _: np.ndarray) -> np.ndarray:
            values = reward(law.states, law.counts.astype(float)) + np.zeros(law.columns.shape[:2])
            parts = np.stack([np.maximum(values, 0.0), np.maximum(-values, 0.0)], axis=1)
            return parts @ law.columns

        return self._jets(query, np.zeros(len(query.counts), np.int64), measure, is_signed=True)

    def microstates(self, query: Query) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The whole law: the states, a row of counts for each species, and for each time the probabilities."""
        problem, least = _problem(query), np.zeros(len(query.counts), np.int64)
        with np.errstate(all="ignore"):
            box, likely, _ = self._checked(problem, least, np.zeros(0), lambda law, _: law.columns.sum(axis=1))
            law = self._solution(problem, box, likely).law
        return law.states, law.counts, law.columns[..., 0] / SCALE

    def _tabulated(self, tops: Sequence[int], law: Law, captures: np.ndarray) -> np.ndarray:
        index, shape = np.zeros(len(law.states), np.int64), []
        for channel, top, capture in zip(self.channels, tops, captures, strict=True):
            counts = law.counts[list(channel.species)].sum(axis=0) * ~np.isin(law.states, channel.hidden)
            counts = np.minimum(counts, top + 1) if capture == 1 else counts * (capture != 0)
            shape.append(top + 2 if capture == 1 else int(counts.max()) + 1)
            index = index * shape[-1] + counts
        if math.prod(shape) * len(law.columns) > 2**25:
            raise too_large(f"a table of {math.prod(shape) * len(law.columns):,} true counts")
        flat = [[sums(index, column, math.prod(shape)) for column in columns.T] for columns in law.columns]
        table = np.array(flat).reshape(len(law.columns), 1 + GROUPS, *shape)
        for top, capture in zip(tops, captures, strict=True):  # each in turn moves to the end
            table = np.moveaxis(table, 2, -1)
            table = table[..., :-1] if capture == 1 else table @ binomial_matrix(capture, table.shape[-1], top + 1)
        return np.moveaxis(table, 1, -1)

    def _jets(self, query: Query, least: np.ndarray, measure: Measure, is_signed: bool = False) -> np.ndarray:
        with np.errstate(all="ignore"):
            problem, captures = _problem(query), query.captures[:, 0]
            box, likely, values = self._checked(problem, least, captures, measure, query.for_moments, is_signed)
            inputs = [query.rates, query.weights, *(() if query.before is None else (query.before,))]
            jets, results = np.concatenate([*inputs, query.captures]), [values]
            sizes = np.where(jets[:, 0] != 0.0, np.abs(jets[:, 0]), np.abs(jets[jets[:, 0] != 0.0, 0]).min())
            for direction in range(1, jets.shape[1]):
                if not jets[:, direction].any():
                    results.append(np.zeros_like(values))
                    continue
                step = COMPLEX_STEP * np.min(sizes / np.abs(jets[:, direction]))
                moved = np.zeros(jets.shape[1], complex)
                moved[[0, direction]] = 1.0, 1j * step
                only_captures = not jets[: len(jets) - len(query.captures), direction].any()
                problem = _problem(query, None if only_captures else moved)
                result = measure(self._solution(problem, box, likely).law, query.captures @ moved)[..., 0]
                # They differ where a rate of 0 decides which law there is.
                same = np.abs(result.real - values) <= 1e-9 * values + _FLOOR
                results.append(np.where(same, result.imag / step, np.nan))
            return np.stack(results, axis=-1) / SCALE

    def _checked(
        self,
        problem: _Problem,
        least: np.ndarray,
        captures: np.ndarray,
        measure: Measure,
        for_moments: bool = False,
        is_signed: bool = False,
    ) -> tuple[Box, np.ndarray, np.ndarray]:
        """The first box that is large enough, counts near the mode, and the results. Signed ones have two parts."""
        # A batch that the box has no room for would never be seen, however much it adds to a tail.
        batches = np.max([(1,) * len(least), *(move.change for move in self.network.moves)], axis=0)
        least = np.maximum(least, problem.counts) + np.where(batches > 2, batches, 0)
        box = tuple(map(int, least + least // 8 + (24 if len(least) < 3 else 12 if len(least) < 4 else 4)))
        likely = np.array(problem.counts)
        if problem.times[-1] == math.inf and len(box) > 1 and max(box) > _LARGE:
            # An elimination takes time in proportion to the longest side, so a second one would cost more than room.
            longest = int(np.argmax(box))
            box = (*box[:longest], box[longest] * 4 // 3, *box[longest + 1 :])
            likely = self._outlook(problem.rates, 0.0, (-1,) * len(box)).centre
        piled = 0
        while True:
            try:
                law, unplaced, is_settled, midpoints = self._solution(problem, box, likely)
            except Declined:
                if piled >= _LARGE and problem.times[-1] == math.inf:
                    raise _unbounded(f"past {piled:,}") from None
                raise
            except TooSmall as small:
                wanted = np.resize(np.where(small.args[0] > 1e-6 * small.args[0].max(), 2, 1), len(box)) * box
                bounds = np.where(wanted > box, -1, box)
                box = self._beyond(problem, box, wanted, bounds, False)
                continue
            bounds = bounds_of(self.network, law, box)
            self._rule_out_explosion(problem, midpoints, box, bounds, law.states, for_moments)
            results = measure(law, captures)
            values = results[..., 0]
            doubts = results[..., 1:] + unplaced.reshape(len(values), *(1,) * (values.ndim - 1), GROUPS)
            met, groups = law.columns[..., 1:].sum(axis=1) + unplaced, np.arange(len(box)) % GROUPS
            excess = np.maximum(
                (doubts / (TOLERANCE * values[..., None] + _FLOOR)).reshape(-1, GROUPS).max(axis=0),
                met.max(axis=0) / (TOLERANCE * SCALE),
            )[groups]
            if not self.network.is_linear and excess.max() <= 1.0:
                # A move that begins only past a wall may take what has met that wall to any result.
                smallest = values.sum(axis=1) if is_signed else values.reshape(len(values), -1).min(axis=1)
                hidden = (met / (TOLERANCE * smallest[:, None] + _FLOOR)).max(axis=0)[groups]
                for time in midpoints if hidden.max() > 1.0 else ():
                    excess = np.where(opens_past(self.network, problem.rates, time, box, law), hidden, excess)
            excess = np.nan_to_num(excess, nan=1e300, posinf=1e300)
            wanted = np.array([_grown(law, box, i, x) if x > 1.0 else box[i] for i, x in enumerate(excess)])
            larger = self._beyond(problem, box, wanted, bounds, is_settled)
            if larger == box:
                return box, likely, values
            piled = _piled(law, bounds)
            box, likely = larger, law.counts[:, law.columns[0, :, 0].argmax()]

    def _rule_out_explosion(
        self,
        problem: _Problem,
        times: Sequence[float],
        box: Box,
        bounds: np.ndarray,
        states: np.ndarray,
        for_moments: bool,
    ) -> None:
        """In time the probabilities are right all the same, but no moment is, and neither is a stationary law."""
        matters = problem.times[-1] == math.inf or (for_moments and problem.times[-1] > 0.0)
        if matters and self._explodes(problem, times, box, bounds, states):
            raise ValueError(EXPLODES)
        if problem.before and self._explodes(problem._replace(rates=problem.before), [0.0], box, bounds, states):
            raise ValueError(f"before time 0, {EXPLODES}")

    def _explodes(
        self, problem: _Problem, times: Sequence[float], box: Box, bounds: np.ndarray, states: np.ndarray
    ) -> bool:
        rates = np.array(problem.rates)
        if not explodes(self.network, rates, times, bounds, states):
            return False
        if self.evolve is not evolve:  # a barrier may move with the time
            return True
        eras = [rates] if problem.before is None else [np.array(problem.before), rates]
        is_given = problem.before is None and (problem.has_start or problem.times[-1] < math.inf)
        seeds = _start(problem) if is_given else _any_start(self.network, len(box))
        farther = farther_bounds(self.network, eras, seeds, box)
        return all(explodes(self.network, rates, times, bounds, states) for bounds in farther)

    def _look_out(self, rates: tuple[float, ...], time: float, bounds: tuple[int, ...]) -> Outlook:
        return outlook(self.network, np.array(rates), time, np.array(bounds))

    def _beyond(self, problem: _Problem, box: Box, wanted: np.ndarray, bounds: np.ndarray, is_settled: bool) -> Box:
        """The next box. It holds the distant modes of a stationary law too; and where none would do, this refuses."""
        is_short, is_stationary = (wanted > box).any(), problem.times[-1] == math.inf
        if is_short and (wanted.max() >= _LARGE or math.prod(map(int, wanted)) > _ROOMY):
            time = 0.0 if is_stationary else problem.times[-1]
            may_explode = self._explodes(problem, [time], box, bounds, np.flatnonzero(self.network.timed))
            if may_explode and runs_away(self.network, np.array(problem.rates), time, box, bounds):
                raise ValueError(EXPLODES)
        if (bounds >= 0).all() or (wanted.max() < _LARGE if is_short else self.network.is_linear):
            return tuple(map(int, wanted))
        views = [(True, problem.before, 0.0, True)] if problem.before is not None and not is_stationary else []
        if is_short or is_stationary or is_settled:
            time = 0.0 if is_stationary else problem.times[-1]
            views.append((False, problem.rates, time, is_stationary or is_settled))
        for earlier, rates, time, needs_modes in views:
            view = self._outlook(rates, time, tuple(bounds))
            is_past = (np.array(box) >= 1.25 * view.reach).all()
            if needs_modes and not self.network.is_linear:
                wanted = np.maximum(wanted, np.minimum(np.ceil(1.25 * view.reach), 2 * np.array(box)))
            if is_past and is_short and self.evolve is evolve and view.least_speed * time > MOST_MICROSTATES:
                raise too_large(f"counts of {view.least_speed * time:.0e} or more")
            if is_past and view.grows and (earlier or is_stationary) and max(box) >= _LARGE:
                raise _unbounded("to 1e8 and more", " before time 0" * earlier)
            if is_past and view.grows and (earlier or is_stationary):
                wanted = np.maximum(wanted, np.where(bounds < 0, 2, 1) * box)
        return tuple(map(int, wanted))

    def _solution(self, problem: _Problem, box: Box, likely: np.ndarray) -> Evolution:
        """The latest ones are kept, for other captures and other quantities need them again."""
        solved = self._solved.get((problem, box))
        if solved is None:
            try:
                solved = self._solve(problem, box, likely)
            except TooSmall as small:
                solved = TooSmall(*small.args)
            kept = {key: x for key, x in self._solved.copy().items() if key[0] == problem} | {(problem, box): solved}
            if problem.kind is float:
                sizes = [x.law.columns.size for x in kept.values() if isinstance(x, Evolution)]
                self._solved = kept if sum(sizes) <= _KEPT_FLOATS else {}
        if isinstance(solved, TooSmall):
            raise TooSmall(*solved.args)
        return solved

    def _solve(self, problem: _Problem, box: Box, likely: np.ndarray) -> Evolution:
        rates, start = np.array(problem.rates).astype(problem.kind), _start(problem)
        if problem.times[-1] == math.inf:
            has_start = problem.has_start and problem.before is None
            law = _stationary(self.network, rates, box, start if has_start else None, likely)
            return Evolution(law._replace(columns=law.columns[None]), np.zeros((1, GROUPS)), True)
        if problem.before is not None:
            start = occupied(_stationary(self.network, np.array(problem.before, problem.kind), box, None, likely))
        return self.evolve(self.network, rates, box, start, np.array(problem.times))


def _stationary(network: Network, rates: np.ndarray, box: Box, start: Law | None, likely: np.ndarray) -> Law:
    chain, weights = Chain(network, rates, box, start or _any_start(network, len(box)), 0.0), None
    if start is not None:
        weights = sums(chain.nodes(start), start.columns[:, 0] / SCALE, chain.size)
    columns = stationary_law(chain, weights, likely)
    # With more doubt the box grows anyway, and a class that only a wall closes may go.
    if rates.dtype.kind != "c" and columns[:, 1:].sum(axis=0).max() <= 2.0 * TOLERANCE * SCALE:
        check_thresholds(chain, columns)
        if start is None and chain.closed_classes.max() > 0:
            raise ValueError(NOT_UNIQUE)
    return Law(chain.states[chain.timed], chain.counts[:, chain.timed], columns[chain.timed])
