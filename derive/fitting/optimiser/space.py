"""The search space: a box of coordinates, each point of which is a law."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import sympy as sp

from derive.fitting.optimiser.tape import Tape
from derive.runtime.compiled_law import Kernel

CoordinateKind = Literal["rate", "mean", "inflation", "dispersion"]

# A rate's bounds are relative to the time scale. The upper one stands in for infinity; see `extra_decades`.
_BOUNDS = {"rate": (np.log(1e-8), np.log(1e6)), "mean": (-60, 80), "inflation": (0, 25), "dispersion": (0, 30)}


@dataclass(frozen=True)
class Coordinate:
    """By its kind: the logarithm of a rate or of the mean, the inflation -log(1 - w), the dispersion log(1 + 1/lam)."""

    kind: CoordinateKind
    symbol: sp.Symbol = field(default_factory=lambda: sp.Dummy("x"))  # one name, so they sort by age in any process
    centre: float = 0.0  # a typical value
    label: str = ""  # of a rate, for the status
    ceiling: float = np.inf  # an upper bound that keeps two interchangeable rates in order
    is_ratio: bool = False  # of two rates; it must reach as far below 1 as the second can reach above

    def bounds(self, decades: int) -> tuple[float, float]:
        """A rate may rise by so many more powers of ten than usual."""
        lower, upper = _BOUNDS[self.kind]
        if self.kind == "rate":
            upper += decades * np.log(10)
        return self.centre + lower - (upper if self.is_ratio else 0.0), min(self.centre + upper, self.ceiling)


class SearchSpace(NamedTuple):
    kernel: int  # the address of the law's kernel in this process
    program: np.ndarray  # the kernel's first argument
    tape: Tape
    lower: np.ndarray
    upper: np.ndarray
    closed: np.ndarray  # whether the lower bound is a law of the model; every other bound stands in for infinity


def extra_decades(means: np.ndarray) -> np.ndarray:
    """For genes with these mean counts. A rate at its bound misses the limit by about 2 x mean/bound in burst size."""
    return np.ceil(np.log10(np.fmax(means / 100, 1.0))).astype(int)


def search_space(kernel: Kernel, coordinates: Sequence[Coordinate], tape: Tape, decades: int = 0) -> SearchSpace:
    lower, upper = np.array([coordinate.bounds(decades) for coordinate in coordinates]).reshape(-1, 2).T.copy()
    closed = np.array([coordinate.kind in ("inflation", "dispersion") for coordinate in coordinates], bool)
    return SearchSpace(kernel.address, kernel.program, tape, lower, upper, closed)
