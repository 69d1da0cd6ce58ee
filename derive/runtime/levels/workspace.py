"""The memory that a sweep fills: a `Header`, the root's gains, and a row for each level."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..programs import Program
from ..simd.compiling import inlined
from ..simd.primitives import exponent_of, load_record


class Header(NamedTuple):
    """The start of the workspace. `total`, `unseen` and `top_weight` are in units of 2^peak."""

    status: Any  # whether the rates are in the model's domain, and have a stationary law
    roots: Any  # how many closed classes there are
    root_level: Any
    bad_rate: Any  # whether a rate is negative or not finite at a count that has mass
    total: Any  # the weight of all levels
    unseen: Any  # the weight of the states that are observed as 0
    top_weight: Any
    peak: Any
    thinning: Any  # the probability of the binomial thinning that is still to be applied
    kept: Any  # 1 - inflation
    inflation: Any


class LevelRow(NamedTuple):
    """What the climb leaves at the start of a level's row. `seen` and `flux` are in units of 2^exponent."""

    seen: Any  # the weight of that count
    flux: Any  # the rate of going higher
    exponent: Any


# The position of each field, for the code that writes them. The root's gains follow the header.
ROOT_ROW = len(Header._fields)
HEAD, ROW = Header(*range(ROOT_ROW)), LevelRow(*range(len(LevelRow._fields)))


class Workspace(NamedTuple):
    floats: Any
    size: int  # the floats in one number: 1, DUAL_SIZE or LANE_COUNT
    first_row: int
    row_width: int


@inlined
def new_workspace(program: Program, size: int, floats: int) -> Workspace:
    return Workspace(np.empty(floats), size, program.first_row, program.row_width)


@inlined
def header(work: Workspace, lane: int, like: Any) -> Header:
    """As floats, from one lane or without derivatives; or as duals."""
    return load_record(Header, work.floats, lane, work.size, like)


@inlined
def level_row(work: Workspace, lane: int, level: int, like: Any) -> LevelRow:
    start = (work.first_row + level * work.row_width) * work.size
    return load_record(LevelRow, work.floats, start + lane, work.size, like)


@inlined
def log2_flux(work: Workspace, lane: int, level: int) -> float:
    """Out of a level, to within 1."""
    row = level_row(work, lane, level, 0.0)
    return exponent_of(row.flux) + row.exponent - header(work, lane, 0.0).peak if row.flux > 0.0 else -math.inf
