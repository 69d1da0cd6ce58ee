"""A model in the coordinates in which it is fitted, with all that is reported of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import sympy as sp

from derive.fitting.design import Design
from derive.fitting.optimiser.space import Coordinate, CoordinateKind, SearchSpace, search_space
from derive.fitting.optimiser.tape import with_given
from derive.runtime.compiled_law import Kernel

ArrayFunction = Callable[[np.ndarray], np.ndarray]


class Link(NamedTuple):
    """A quantity on the scale on which it is profiled, as a formula in the coordinates, and the way back."""

    formula: sp.Expr
    inverse: ArrayFunction = np.exp


@dataclass(frozen=True)
class ParametrisedModel:
    name: str
    kernel: Kernel
    coordinates: tuple[Coordinate, ...]
    rates: tuple[sp.Expr, ...]  # the kernel's parameters, in the coordinates and the given symbols
    space: SearchSpace
    registers: Mapping[sp.Expr, int]  # where the tape holds each of `formulas` and `links`
    columns: tuple[str, ...]  # every estimate, in the order of the table
    formulas: Mapping[str, sp.Expr]  # the estimates that are elementary in the coordinates
    links: Mapping[str, Link]  # the estimates that have intervals
    held: tuple[str, ...]  # parameters that were given their values, not fitted
    rank: int  # how many combinations of the free parameters the counts fix
    is_poisson: bool  # whether the law is Poisson at all rates
    notes: tuple[str, ...]
    is_zinb: bool = False  # whether the coordinates are those of the zero-inflated negative binomial law
    rescales: bool = True  # whether thinning is a rescaling of rates
    free: tuple[str, ...] = ()  # the parameters that the coordinates stand for, unless `is_zinb`
    unidentifiable: tuple[str, ...] = ()  # estimates that no amount of data fixes
    callbacks: int = 0  # the tape's, while it is profiled; they are too slow to run in every search
    functions: Mapping[str, ArrayFunction] = field(default_factory=dict)  # the other estimates, from genes x parameters
    design: Design = Design()
    means: tuple[str, ...] = ("mean",)  # the columns of the channels' means
    unreported: tuple[str, ...] = ()  # defined names that were asked for, and have no column
    starts: int = 0  # of the search; 0 for as many as its dimension asks for
    given: tuple[sp.Symbol, ...] = ()  # the parameters of `design.given`
    bursting_freedom: int = 0  # the coordinates that bursts add to a Poisson law; 0 if that test does not apply
    decays: tuple[str, ...] = ()  # free rates of decay that one channel at one time cannot fix
    is_informative_at_zero: bool = False  # whether the counts at time 0 depend on the rates
    rebuild: Callable[[], "ParametrisedModel"] | None = None

    def __reduce__(self) -> tuple[Callable[[], "ParametrisedModel"], tuple[()]]:
        """A kernel's address is valid in one process, so another builds the model for itself."""
        assert self.rebuild is not None
        return self.rebuild, ()

    def widened(self, decades: int, values: np.ndarray) -> "ParametrisedModel":
        """For genes whose rates may rise by so many more powers of ten, and that are given these values."""
        tape = with_given(self.space.tape, values)
        return replace(self, space=search_space(self.kernel, self.coordinates, tape, decades))

    def is_kind(self, kind: CoordinateKind) -> np.ndarray:
        """A mask on the coordinates."""
        return np.array([coordinate.kind == kind for coordinate in self.coordinates], bool)

    def has(self, kind: CoordinateKind) -> bool:
        return any(coordinate.kind == kind for coordinate in self.coordinates)

    @property
    def has_several_rates(self) -> bool:
        """If so there are many ways to the Poisson law, and the counts choose none."""
        return bool(self.is_kind("rate").sum() > 1)


def inflation_link(coordinate: Coordinate) -> Link:
    return Link(coordinate.symbol, lambda ends: -np.expm1(-np.maximum(ends, 0.0)))
