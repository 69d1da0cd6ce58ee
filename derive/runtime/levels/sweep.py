"""What a model's sweep over the levels shares with the kernels that call it.

The sweep eliminates the levels from the top down, in the way of Grassmann, Taksar and Heyman: each pivot is a sum of
exit rates, so nothing is subtracted. A state with no exit left is the root of a closed class. From there the sweep
climbs again.
"""

import math
from typing import Any

from ..simd.compiling import inlined, inner
from ..simd.elementary import maximum
from ..simd.primitives import any_lane, chained, exponent_of, primal, two_to, where
from .workspace import HEAD

_RANGE = 2.0**128


@inlined
def rounded_rate(rate: Any, magnitude: Any) -> Any:
    """0 for a rate that is only the rounding error of terms of that size."""
    return where((rate <= 1e-15 * magnitude) & (rate >= -1e-15 * magnitude), 0.0, rate)


@inlined
def time_unit(typical_rate: Any) -> Any:
    """The power of two that takes the rate near 1."""
    size = primal(typical_rate)
    return where((size > 1e-300) & (size < 1e300), two_to(-exponent_of(size)), 1.0)


@inlined
def flushed(rate: Any) -> Any:
    """0 for a rate of removal so small that the sweep could not divide by it."""
    return where((rate > 0.0) & (rate < 1e-270), 0.0, rate)


@inlined
def usable(rate: Any) -> Any:
    return where((rate >= 0.0) & (rate < math.inf), rate, 0.0)


@inlined
def unusable(rate: Any) -> Any:
    return where((rate >= 0.0) & (rate < math.inf), 0.0, 1.0)


@inlined
def reciprocal(pivot: Any) -> Any:
    return where(pivot == 0.0, 0.0, 1.0 / pivot)


@inner
def clear(work: Any, start: int, stop: int) -> None:
    for i in range(start, stop):
        work[i] = 0.0


@inner
def note_root(work: Any, level: float, pivot: Any) -> None:
    work[HEAD.roots] = work[HEAD.roots] + 1.0
    work[HEAD.root_level] = level
    # A rate of 0 that cuts the chain apart has no derivative that the sweep could see.
    work[HEAD.total] = chained(pivot, 0.0, math.nan)


@inner
def start_at_root(work: Any, first_row: int, width: int) -> int:
    """The root's level. Those below it have no mass."""
    level = 0
    while any_lane(work[HEAD.root_level] > level):
        level += 1
    clear(work, first_row, first_row + level * width)
    return level


@inlined
def needs_rescaling(flux: Any) -> Any:
    """Whether it is time to rescale."""
    return any_lane((flux > _RANGE) | ((flux < 1 / _RANGE) & (flux > 0.0)))


@inner
def rescaled(flux: Any, exponent: Any, peak: Any) -> Any:
    """The factors for the flux and for the totals, the new exponent and peak, and a level's weight in the totals."""
    shift = where(flux > 0.0, exponent_of(flux), 0.0)
    highest = maximum(peak, exponent + shift)
    return two_to(-shift), two_to(peak - highest), exponent + shift, highest, two_to(exponent + shift - highest)
