"""A chart: one model in the coordinates in which it is fitted, with all that is reported of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import sympy as sp

from derive.fitting.compiled import Space, address_of
from derive.fitting.programs import assemble

Role = Literal["rate", "mean", "inflation", "spread"]

# A rate's bounds are relative to the time scale. The law at the upper one is within about 1e-6 of its limit.
_BOUNDS = {"rate": (np.log(1e-8), np.log(1e6)), "mean": (-60.0, 80.0), "inflation": (0.0, 25.0), "spread": (0.0, 30.0)}


@dataclass(frozen=True)
class Axis:
    """A coordinate: the logarithm of a rate or of the mean, -log(1 - w), or log(1 + 1/lam)."""

    role: Role
    symbol: sp.Symbol = field(default_factory=sp.Dummy)
    centre: float = 0.0
    label: str = ""  # of a rate, for the status
    ceiling: float = np.inf
    is_ratio: bool = False  # of two rates; it must reach as far below 1 as the second can reach above


@dataclass(frozen=True)
class Scale:
    """A quantity on the scale on which it is profiled, and the way back."""

    formula: sp.Expr
    back: Callable[[np.ndarray], np.ndarray] = np.exp


@dataclass(frozen=True)
class Chart:
    name: str
    kernel: Any
    axes: tuple[Axis, ...]
    space: Space
    parameters: tuple[str, ...]
    held: tuple[str, ...]  # parameters that were given their values, not fitted
    columns: tuple[str, ...]  # every estimate, in the order of the table
    values: Mapping[str, int]  # the register of each estimate that the program computes
    profiled: Mapping[str, tuple[int, Callable[[np.ndarray], np.ndarray]]]
    afterwards: Mapping[str, Callable[[np.ndarray], np.ndarray]]  # the other estimates, from genes x rates
    caller: int  # the space's, while it is profiled
    hidden: tuple[str, ...]  # estimates that no amount of data fixes
    freedom: int
    rescales: bool  # whether thinning is a rescaling of rates
    is_family: bool
    is_poisson: bool  # whether the law is Poisson at all rates
    notes: tuple[str, ...]

    @property
    def has_several_rates(self) -> bool:
        """If so there are many ways to the Poisson law, and the counts choose none."""
        return sum(axis.role == "rate" for axis in self.axes) > 1

    def axis(self, role: Role) -> int | None:
        return next((index for index, axis in enumerate(self.axes) if axis.role == role), None)


def build_space(
    kernel: Any,
    law: np.ndarray,
    axes: Sequence[Axis],
    rates: Sequence[sp.Expr],
    values: Mapping[str, sp.Expr],
    scales: Mapping[str, Scale],
) -> tuple[Space, dict[str, int], dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]]]:
    """The space, with a chart's `values` and `profiled`."""
    formulas = [*rates, *values.values(), *(scale.formula for scale in scales.values())]
    instructions, numbers, found = assemble([axis.symbol for axis in axes], formulas)
    registers = dict(zip(formulas, found, strict=True))
    space = Space(
        address_of(kernel),
        law,
        0,
        instructions,
        numbers,
        np.array([registers[rate] for rate in rates], np.int64),
        np.array([axis.centre + _BOUNDS[axis.role][0] - axis.is_ratio * _BOUNDS[axis.role][1] for axis in axes]),
        np.array([min(axis.centre + _BOUNDS[axis.role][1], axis.ceiling) for axis in axes]),
        np.array([axis.role in ("inflation", "spread") for axis in axes], np.bool_),
    )
    profiled = {name: (registers[scale.formula], scale.back) for name, scale in scales.items()}
    return space, {name: registers[formula] for name, formula in values.items()}, profiled


def inflation_scale(axis: Axis) -> Scale:
    return Scale(axis.symbol, lambda ends: -np.expm1(-np.maximum(ends, 0.0)))
