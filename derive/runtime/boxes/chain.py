"""A network as data, and its Markov chain on a box of counts."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..jets import ListFormula, values_of
from ..routes import Declined
from .kernels import components

GROUPS = 3  # species i shares its doubt with species i + 3
TOLERANCE = 1e-13  # of a doubt, relative to its result
MOST_MICROSTATES = 3_000_000
MOST_EDGES = 20_000_000
BAD_RATE = "a rate is negative or not finite at counts that the model reaches, or an instant state has no way out"


def too_large(what: str) -> Declined:
    return Declined(f"this law needs {what}, which is past the limit; `simulate` has no such limit")


class Move(NamedTuple):
    source: int
    target: int
    change: tuple[int, ...]
    thinned: int = -1  # the species, if any, of which each molecule is then kept with some probability


class Network(NamedTuple):
    """Its states are the model's, and then instant ones that stand for bursts and for the steps of a division."""

    timed: tuple[bool, ...]  # for each state
    moves: tuple[Move, ...]
    # Of the parameters, the time and the counts: the rate of each move, then the probability of each that thins.
    rates: ListFormula
    guards: ListFormula  # of the same: functions whose signs decide where a rate is 0
    is_linear: bool  # whether molecules act alone, so that there is no second mode


class Counted(NamedTuple):
    """A channel."""

    species: tuple[int, ...]
    hidden: tuple[int, ...] = ()  # the states in which it counts nothing


class Law(NamedTuple):
    """Microstates, and for each a row of the four columns. It may have leading axes."""

    states: np.ndarray
    counts: np.ndarray  # a row for each species
    columns: np.ndarray


def occupied(law: Law) -> Law:
    """Without the microstates that have no probability."""
    has_mass = law.columns[:, 0] != 0
    return Law(law.states[has_mass], law.counts[:, has_mass], law.columns[has_mass])


def sums(index: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """`np.bincount`, for complex weights too."""
    if weights.dtype.kind == "c":
        return sums(index, weights.real, size) + 1j * sums(index, weights.imag, size)
    return np.bincount(index, weights, size).astype(float, copy=False)


def strong_components(sources: np.ndarray, targets: np.ndarray, seeds: np.ndarray, size: int) -> np.ndarray:
    """The component of each node, or -1 if the seeds do not reach it."""
    work = np.full((6, size), -1)
    components(sources, targets, np.ascontiguousarray(seeds), work, np.empty_like(sources))
    return work[0]


def binomial_matrix(probability: complex, rows: int, columns: int) -> np.ndarray:
    """Entry (n, k) is the probability to keep k of n molecules."""
    if rows * columns > 4 * MOST_EDGES:
        raise too_large(f"a binomial thinning of {rows:,} counts")
    matrix = np.zeros((rows, columns), np.result_type(probability, float))
    matrix[0, 0] = 1.0
    for above, row in zip(matrix, matrix[1:], strict=False):
        # 1 - p would be rounded the same way in every row.
        kept = probability * above
        row[:] = above - kept if probability.real < 0.5 else (1.0 - probability) * above
        row[1:] += kept[:-1]
    return matrix


class Rates(NamedTuple):
    """Each has a first axis for the times."""

    edges: np.ndarray
    blocked: np.ndarray  # for each node and group of species, the rate of the jumps that would leave the box
    bad: np.ndarray  # for each node, whether a rate there is negative or no number


class Chain:
    """The microstates that the seeds reach within a box, ordered so that edges are short, and the edges between them.

    With no `time` the rates vary, and an edge is kept even where its rate is 0 for now.
    """

    def __init__(
        self, network: Network, parameters: np.ndarray, box: Sequence[int], seeds: Law, time: float | None
    ) -> None:
        self.network, self.parameters, self.box, self.time = network, parameters, box, time or 0.0
        phases, points = len(network.timed), math.prod(box)
        if phases * points > MOST_MICROSTATES:
            raise too_large(f"{phases * points:,} microstates or more")
        order = np.argsort([-size for size in box], kind="stable")
        self._grid = np.indices([box[i] for i in order]).reshape(len(box), points)[np.argsort(order)]
        self._strides = np.empty(len(box), np.int64)
        self._strides[order] = phases * points // np.cumprod([box[i] for i in order])
        values = self._values(np.array([self.time]), parameters)
        sources, targets, slots, self._kept, leaks = self._edges(values[0][0] != 0 if time is not None else None)
        labels = strong_components(sources, targets, self._cells(seeds), phases * points)
        cells = np.flatnonzero(labels >= 0)
        self._nodes = np.cumsum(labels >= 0) - 1
        self._live = np.flatnonzero(labels[sources] >= 0) if len(cells) < len(labels) else slice(None)
        self.size, self.components = len(cells), labels[cells]
        self.states, self._points = cells % phases, cells // phases
        self.counts, self.timed = self._grid[:, self._points], np.array(network.timed)[self.states]
        self.sources, self.targets = self._nodes[sources[self._live]], self._nodes[targets[self._live]]
        self._slots, leaks = slots, leaks[:, labels[leaks[0]] >= 0]
        self._leaks = self._nodes[leaks[0]] * GROUPS + leaks[2] % GROUPS, leaks[1]
        self.rates = self._rates(*values)
        if time is not None and self.rates.bad.any():
            raise ValueError(BAD_RATE)

    @cached_property
    def closed_classes(self) -> np.ndarray:
        """The number of each node's closed class, or -1."""
        is_closed = np.ones(self.components.max() + 1, bool)
        if len(is_closed) > 1:
            sources = self.components[self.sources]
            is_closed[sources[sources != self.components[self.targets]]] = False
        return np.where(is_closed, np.cumsum(is_closed) - 1, -1)[self.components]

    def _cells(self, law: Law) -> np.ndarray:
        return law.states + self._strides @ law.counts

    def nodes(self, law: Law) -> np.ndarray:
        """The places of some of the seeds."""
        return self._nodes[self._cells(law)]

    def _values(self, times: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The rates by time, move and point of the box; and the probabilities to be kept."""
        values = values_of(self.network.rates, [*parameters, times[:, None], *self._grid.astype(float)])
        rates = np.empty((len(times), len(self.network.moves), self._grid.shape[1]), self.parameters.dtype)
        for move in range(rates.shape[1]):
            rates[:, move] = values[move]
        return rates, values[rates.shape[1] :]

    def _edges(
        self, possible: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[tuple[int, slice, np.ndarray, np.ndarray]], np.ndarray]:
        """The source, the target and the place among the rates of each edge; for each thinning its species, its edges,
        and the counts before and after them; and the source, the place and the species of each blocked jump."""
        phases, points = len(self.network.timed), self._grid.shape[1]
        edges, leaks, detours = [np.zeros((3, 0), np.int64)], [np.zeros((3, 0), np.int64)], []
        kept, total = [], 0
        for number, move in enumerate(self.network.moves):
            allowed = np.ones(points, bool) if possible is None else possible[number].copy()
            for species, step in sorted(enumerate(move.change), key=lambda pair: pair[1]):
                if step < 0:
                    allowed &= self._grid[species] >= -step
                elif step > 0:
                    at = np.flatnonzero(allowed & (self._grid[species] >= self.box[species] - step))
                    allowed[at] = False
                    leaks.append(np.stack([at * phases + move.source, number * points + at, np.full_like(at, species)]))
                    if move.source != move.target:
                        detours.append(np.stack([leaks[-1][0], at * phases + move.target, leaks[-1][1]]))
            at, lost = np.flatnonzero(allowed), 0
            if move.thinned >= 0:
                before = self._grid[move.thinned, at] + move.change[move.thinned]
                if total + before.sum() > MOST_EDGES:
                    raise too_large(f"{total + before.sum():,} transitions or more")
                at, ends = np.repeat(at, before + 1), np.repeat(np.cumsum(before + 1), before + 1)
                lost, before = ends - 1 - np.arange(len(at)), np.repeat(before, before + 1)
                kept.append((move.thinned, slice(total, total + len(at)), before, before - lost))
            step = int(self._strides @ np.array(move.change, np.int64)) + move.target
            step = step - lost * self._strides[move.thinned] if move.thinned >= 0 else step
            edges.append(np.stack([at * phases + move.source, at * phases + step, number * points + at]))
            total += len(at)
            if total > MOST_EDGES:
                raise too_large(f"{total:,} transitions or more")
        # Where every jump is blocked, the state still changes, or the box would make a trap.
        has_exit = np.zeros(phases * points, bool)
        for part in edges:
            has_exit[part[0]] = True
        sources, targets, slots = np.concatenate([*edges, *(part[:, ~has_exit[part[0]]] for part in detours)], axis=1)
        return sources, targets, slots, kept, np.concatenate(leaks, axis=1)

    def rates_at(self, times: np.ndarray, parameters: np.ndarray | None = None) -> Rates:
        return self._rates(*self._values(times, self.parameters if parameters is None else parameters))

    def _rates(self, values: np.ndarray, probabilities: list[np.ndarray]) -> Rates:
        bad = np.zeros((len(values), self.size), bool)
        unusable = ~((values.real >= 0.0) & (values.real < np.inf))
        for number in np.flatnonzero(unusable.any(axis=(0, 2))):
            move = self.network.moves[number]
            applies = (self.states == move.source) & (self.counts.T + move.change >= 0).all(axis=1)
            bad |= unusable[:, number, self._points] & applies
            values[:, number][unusable[:, number]] = 0.0
        flat = values.reshape(len(values), -1)
        edges = flat.take(self._slots, axis=1)
        for (species, run, before, after), probability in zip(self._kept, probabilities, strict=True):
            if not ((probability.real >= 0.0) & (probability.real <= 1.0)).all():
                raise ValueError("the chance to be kept must be from 0 to 1")
            matrices = (binomial_matrix(p, self.box[species], self.box[species]) for p in probability.ravel())
            edges[:, run] *= np.array([matrix[before, after] for matrix in matrices])
        places, slots = self._leaks
        blocked = np.array([sums(places, row[slots].real, self.size * GROUPS) for row in flat])
        edges = edges[:, self._live]
        edges[:, self.sources == self.targets] = 0.0
        return Rates(edges, blocked.reshape(len(flat), self.size, GROUPS), bad)


class TooSmall(Exception):
    """It is no use to go on in this box. The argument is the doubt of each group, or of each species."""


class Evolution(NamedTuple):
    law: Law  # with a first axis for the times
    unplaced: np.ndarray  # for each time and group, a doubt that may lie at any microstate
    is_settled: bool  # whether the stationary law stands for some time
    midpoints: tuple[float, ...] = (0.0,)  # a time within each stretch over which the rates keep their form


Evolve = Callable[[Network, np.ndarray, Sequence[int], Law, np.ndarray], Evolution]
