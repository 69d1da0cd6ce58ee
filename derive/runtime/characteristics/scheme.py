"""A model's structure, as the array of integers that the kernels read, and the layout of its values.

The values are those of the present rates, then those of the rates before time 0, each as: the rate of each jump, the
mean of each factor, the rate of each move, and the delay of each species. The start follows: the weight of each state,
and the count of each species. Last is the efficiency of each channel.
"""

import decimal
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..simd.compiling import inlined, inner
from ..simd.primitives import load, load_record

NODES = 16  # of a panel: two sets of lanes
BLOCK = NODES * NODES
# The parts of the rule: its nodes, its weights, and by columns the Radau matrix and the identity.
RULE_WEIGHTS, RULE_MATRIX, RULE_IDENTITY = NODES, 2 * NODES, 2 * NODES + BLOCK
SCALE = 2.0**664  # tables are scaled by this, so that they reach down to 1e-500
SMALLEST = 1e-300  # a module is given 0 for a probability below this


def unscaled(tables: np.ndarray) -> np.ndarray:
    return np.where(tables >= SMALLEST * SCALE, tables * (1.0 / SCALE), 0.0)


def borrowing(function: Callable[..., Any]) -> Any:
    """For an inner function that makes no array. It counts no references, so it is quicker to compile and to call."""
    compiled = inner(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


class Layout(NamedTuple):
    """The head of a program: how many there are of each thing, and where their entries begin."""

    states: int
    active: int  # the last states, between which lie all the jumps that make molecules
    species: int  # this index stands for a molecule that is gone
    channels: int
    jumps: int
    factors: int
    moves: int
    births: int  # the species that jumps make
    marks: int  # the sets of channels in which one molecule can be seen, as bits; padded with 0 to an even number
    width: int  # of the values of one phase
    is_simple: int
    is_compound: int  # whether there is one state, and no molecule is seen in two channels
    is_burst_pair: int  # whether, besides, there are two channels, and each jump makes one geometric batch
    late: int  # the species with a delay that a conversion at a rate leads to, or -1; there is then no other delay
    feeders: int  # the species that lead to it, as bits
    jump_at: int
    factor_at: int
    move_at: int
    species_at: int
    birth_at: int
    mark_at: int
    instant_at: int
    rule_at: int
    routine: int = 0  # the rest is for likelihoods: the address of the routine that writes the values
    timed: int = 0
    stationary_start: int = 0
    held: int = 0  # a bit for each parameter whose score is not wanted


class Transition(NamedTuple):
    """A jump of the promoter. It makes the factors from `first` up to `stop`."""

    source: int
    target: int
    first: int
    stop: int


class Factor(NamedTuple):
    """One molecule or one geometric batch, which multiplies the generating function of the factors before it."""

    birth: int
    geometric: int
    origin: int  # the factor whose lower coefficients it reads: itself if geometric, else the last one, or -1


class Move(NamedTuple):
    source: int
    target: int


class Species(NamedTuple):
    channels: int  # as bits
    successor: int  # what it becomes after its delay; -1 if it has none


@inlined
def layout_of(program: Any) -> Layout:
    return load_record(Layout, program, 0, 1, 0)


@inlined
def jump_of(program: Any, index: int) -> Transition:
    return load_record(Transition, program, layout_of(program).jump_at + 4 * index, 1, 0)


@inlined
def factor_of(program: Any, index: int) -> Factor:
    return load_record(Factor, program, layout_of(program).factor_at + 3 * index, 1, 0)


@inlined
def move_of(program: Any, index: int) -> Move:
    return load_record(Move, program, layout_of(program).move_at + 2 * index, 1, 0)


@inlined
def species_of(program: Any, index: int) -> Species:
    return load_record(Species, program, layout_of(program).species_at + 2 * index, 1, 0)


@inlined
def delay_of(program: Any, values: Any, species: int) -> float:
    """Infinite if it has none."""
    layout = layout_of(program)
    has_delay = species < layout.species and species_of(program, species).successor >= 0
    return load(values, layout.width - layout.species + species, 0.0) if has_delay else math.inf


@functools.cache
def radau_rule() -> np.ndarray:
    """Radau IIA on (0, 1], correctly rounded."""
    with decimal.localcontext(decimal.Context(prec=50)):
        polynomial = np.polynomial.polynomial
        # The difference of the shifted Legendre polynomials of this degree and the one before.
        terms = [
            [(-1) ** (n + k) * math.comb(n, k) * math.comb(n + k, k) for k in range(NODES + 1)]
            for n in (NODES, NODES - 1)
        ]
        radau = np.array([decimal.Decimal(a - b) for a, b in zip(*terms, strict=True)])
        guesses = np.sort(np.polynomial.legendre.legroots([0] * (NODES - 1) + [-1, 1]).real + 1) / 2
        nodes = np.array([decimal.Decimal(guess) for guess in guesses])
        for _ in range(2):
            nodes -= polynomial.polyval(nodes, radau) / polynomial.polyval(nodes, polynomial.polyder(radau))
        columns = []
        for k in range(NODES):
            basis = functools.reduce(np.convolve, (np.array([-x, 1]) / (nodes[k] - x) for x in np.delete(nodes, k)))
            columns.append(nodes * polynomial.polyval(nodes, basis / np.arange(1, NODES + 1).astype(object)))
    matrix = np.array(columns, float)
    return np.concatenate([nodes.astype(float), matrix[:, -1], matrix.ravel(), np.eye(NODES).ravel()])


class RateTables(NamedTuple):
    """The structure as generated code states it. States and species are numbered as the kernels number them."""

    instant: tuple[bool, ...]  # for each state
    active: int
    jumps: tuple[tuple[int, int, tuple[tuple[int, bool], ...]], ...]  # source, target, (species, is geometric) ...
    moves: tuple[tuple[int, int], ...]
    species: tuple[tuple[int, int], ...]
    channels: int

    @property
    def is_simple(self) -> bool:
        """Whether there is one species, without a delay, made singly by timed states that stay as they are."""
        singly = all(not made or (made == ((0, False),) and source == target) for source, target, made in self.jumps)
        return singly and self.species == ((1, -1),) and self.channels == 1 and not any(self.instant)

    @property
    def late(self) -> int:
        return next(
            (target for _, target in self.moves if target < len(self.species) and self.species[target][1] >= 0), -1
        )

    @property
    def feeders(self) -> set[int]:
        """The species that can become the late one. It is among them if a molecule can come back."""
        steps, found = [*self.moves, *((j, then) for j, (_, then) in enumerate(self.species) if then >= 0)], set[int]()
        for _ in self.species:
            found |= {source for source, target in steps if target == self.late or target in found}
        return found

    def program(self, *for_likelihood: int) -> np.ndarray:
        births = sorted({species for _, _, made in self.jumps for species, _ in made})
        jumps, factors = list[Transition](), list[Factor]()
        for source, target, made in self.jumps:
            jumps.append(Transition(source, target, len(factors), len(factors) + len(made)))
            for i, (species, geometric) in enumerate(made):
                origin = len(factors) if geometric else len(factors) - 1 if i else -1
                factors.append(Factor(births.index(species), geometric, origin))
        marks = [mark for mark in range(1, 2**self.channels) if any(mark & ~seen == 0 for seen, _ in self.species)]
        marks += [0] * (len(marks) % 2)
        tables = (jumps, factors, self.moves, self.species, births, marks, self.instant, radau_rule().view(np.int64))
        parts = [np.array(table, np.int64).ravel() for table in tables]
        starts = np.cumsum([len(Layout._fields), *map(len, parts[:-1])])
        sizes = (len(self.species), self.channels, len(jumps), len(factors), len(self.moves), len(births), len(marks))
        width = len(jumps) + len(factors) + len(self.moves) + len(self.species)
        is_compound = len(self.instant) == 1 and all(mark.bit_count() <= 1 for mark in marks)
        are_bursts = all([geometric for _, geometric in made] == [True] for _, _, made in self.jumps)
        is_burst_pair = is_compound and are_bursts and marks == [1, 2] and self.channels == 2
        kind = (self.is_simple, is_compound, is_burst_pair, self.late, sum(1 << j for j in self.feeders))
        head = Layout(len(self.instant), self.active, *sizes, width, *kind, *starts, *for_likelihood)
        return np.concatenate([np.array(head, np.int64), *parts])
