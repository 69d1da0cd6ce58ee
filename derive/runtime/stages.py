"""Measurement stages as a module holds them. The generator writes each kind from its record; none is known here."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .sampling import beta_draws, binomial_draws, gamma_draws, poisson_draws, whole_numbers


class StageKind(NamedTuple):
    name: str
    arity: int
    allows: Callable[..., bool]  # whether finite arguments are in their ranges
    sample: Callable[..., np.ndarray]  # takes a CellDraws, the counts and the arguments
    thins: bool = False
    inflates: bool = False
    sets_count: bool = False
    factors: tuple[tuple[int, int, int, bool], ...] = ()  # of the transition probability, as `mixing.FACTOR`


class AppliedStage(NamedTuple):
    name: str
    kind: StageKind
    arguments: Sequence[float]

    @property
    def is_valid(self) -> bool:
        return all(map(math.isfinite, self.arguments)) and self.kind.allows(*self.arguments)

    @property
    def keeps_all(self) -> bool:
        return self.kind.thins and self.arguments[0] == 1


class CellDraws(NamedTuple):
    """Each method gives an independent draw for each cell. A count has one for each channel too."""

    channels: tuple[int, ...]
    cells: tuple[int, ...]
    rng: np.random.Generator

    def constant(self, count: float) -> np.ndarray:
        return whole_numbers(np.full(self.channels + self.cells, count))

    def uniform(self) -> np.ndarray:
        return self.rng.random(self.cells)

    def beta(self, a: float, b: float) -> np.ndarray:
        return beta_draws(a, b, self.cells, self.rng)

    def gamma(self, shape: float) -> np.ndarray:
        return gamma_draws(shape, self.cells, self.rng)

    def binomial(self, trials: np.ndarray, probability: float | np.ndarray) -> np.ndarray:
        return binomial_draws(trials, probability, self.rng)

    def poisson(self, mean: float | np.ndarray) -> np.ndarray:
        return poisson_draws(np.full(self.channels + self.cells, mean, float), self.rng)

    def reads(self, counts: np.ndarray, each: float | np.ndarray) -> np.ndarray:
        """A Poisson number for each molecule. A cell with none has no reads, even where `each` has overflowed."""
        return self.poisson(np.where(counts > 0, np.asarray(each, float), 0.0) * counts)


def measure_channels(
    counts: np.ndarray, shared: Sequence[AppliedStage], own: Sequence[Sequence[AppliedStage]], rng: np.random.Generator
) -> np.ndarray:
    """The first axis is that of the channels, for which a shared stage draws one dropout or efficiency in each cell."""
    counts = measure(counts, shared, rng, channels=np.shape(counts)[:1])
    return np.array([measure(channel, stages, rng) for channel, stages in zip(counts, own, strict=True)])


def measure(
    counts: np.ndarray, stages: Sequence[AppliedStage], rng: np.random.Generator, channels: tuple[int, ...] = ()
) -> np.ndarray:
    """Pass counts through the stages; every entry is a cell of its own, but along a first axis of `channels`."""
    shape = np.shape(counts)
    counts = np.reshape(counts, (*channels, math.prod(shape[len(channels) :])))
    sampler = CellDraws(channels, counts.shape[-1:], rng)
    for stage in stages:
        if not stage.is_valid or min(stage.arguments) < 0:
            shown = ", ".join(map(str, stage.arguments))
            raise ValueError(f"{stage.name}: {stage.kind.name}({shown}) cannot be simulated")
        with np.errstate(over="ignore"):
            counts = stage.kind.sample(sampler, counts, *stage.arguments)
        if counts.min(initial=0) < 0:  # a sum has wrapped around
            raise ValueError(f"{stage.name}: a draw is too large for an integer")
    return counts.reshape(shape)
