"""A program describes a model to the kernels, which are compiled once for all models."""

from typing import Any, NamedTuple

from .simd.compiling import inlined
from .simd.primitives import load_record


class Program(NamedTuple):
    """It is passed to a kernel as an array of integers, which Numba takes in much faster than a tuple."""

    on_floats: int = 0  # the addresses of the model's routine for each type of number; 0 where it is not compiled
    on_duals: int = 0
    on_lanes: int = 0
    is_zinb: int = 0  # whether that routine gives a `Zinb`; the other fields are for one that sweeps levels
    first_row: int = 0  # in the workspace, counted in numbers
    row_width: int = 0
    least_top: int = 0
    two_tops: int = 0  # whether a second top level must confirm the law
    rate_bounds: int = 0  # the address of the routine that fills a `Bounds`; 0 if no mass can hide, and so are the rest
    states: int = 0
    instant_states: int = 0  # these come first
    jump_count: int = 0
    jumps: int = 0  # the address of a `JumpEntry` for each


class JumpEntry(NamedTuple):
    source: int
    target: int
    change: int  # of the count


@inlined
def read_program(array: Any) -> Program:
    return load_record(Program, array, 0, 1, 0)
