"""Log-probabilities and scores for an optimiser, of several channels, captures and times."""

import math
from typing import Any

import numpy as np

from ..simd.calls import run_routine
from ..simd.compiling import inner, kernel
from .lattice import lattice_below
from .scheme import SCALE, borrowing, layout_of
from .series import fill_series, suits_series
from .solver import Goal, fates_of, fill_tables, new_problem, prepare, settle
from .start import SETTLED

_FLOOR = 1e-280  # scaled; a probability below it is taken for 0
_GOAL = Goal(0.75, 1e-7, _FLOOR, False)
_STEP = 2.0**-23  # of a forward difference, relative
_MOST_CELLS = 2**22


@inner
def _observed(program: Any, counts: Any) -> Any:
    """The lattice below these counts, and the cell of each. There are no cells if the box is too large."""
    channels = layout_of(program).channels
    tops, cells, size = np.zeros(channels, np.int64), np.zeros(len(counts) // channels, np.int64), 1
    for c in range(channels):
        for entry in range(len(cells)):
            tops[c] = max(tops[c], counts[entry * channels + c])
        for entry in range(len(cells)):
            cells[entry] = cells[entry] * (tops[c] + 1) + counts[entry * channels + c]
        size = min(size * (min(tops[c], _MOST_CELLS) + 1), _MOST_CELLS + 1)
    if size > _MOST_CELLS:
        tops, cells, size = np.zeros(channels, np.int64), cells[:0], 1
    box = np.zeros(size, np.int64)
    box[0] = 1
    for cell in cells:
        box[cell] = 1
    lattice = lattice_below(program, tops, box)
    for entry in range(len(cells)):
        cells[entry] = box[cells[entry]]
    return lattice, cells


@borrowing
def _differ(one: Any, at: int, other: Any, other_at: int, length: int) -> bool:
    differs = False
    for i in range(length):
        differs |= one[at + i] != other[other_at + i]
    return differs


@borrowing
def _distinct_times(conditions: Any, width: int, times: Any) -> int:
    """Write them in ascending order, and return their number."""
    count, last = 0, -1.0
    while True:
        nearest = math.inf
        for at in range(width - 1, len(conditions), width):
            nearest = min(nearest, conditions[at] if conditions[at] > last else math.inf)
        if nearest == math.inf:
            return count
        times[count], last, count = nearest, nearest, count + 1


@kernel
def joint_likelihood(program: Any, counts: Any, rates: Any, conditions: Any, logp: Any, score: Any) -> bool:
    """Fill logp[row, entry] and, unless that is empty, score[row, entry, rate]. False if that cannot be done.

    An entry of `counts` has a count for each channel. A row of `conditions` has a capture for each, and then the time
    if the program is timed. Rows with equal captures should be adjacent. The mesh is confirmed at the largest captures,
    and scores are differences on that mesh.
    """
    layout = layout_of(program)
    channels, width = layout.channels, layout.channels + layout.timed
    lattice, cells = _observed(program, counts)
    if len(cells) == 0 or len(logp) == 0:
        return len(counts) == 0 or len(logp) == 0
    times, largest, moved = np.zeros(len(logp)), np.zeros(channels), np.zeros(len(rates) + 1)
    distinct = _distinct_times(conditions, width, times) if layout.timed else 1
    most = 100 + 8 * distinct
    for c in range(channels):
        most += lattice.tops[c]
        for row in range(len(logp)):
            largest[c] = max(largest[c], conditions[row * width + c])
    nothing = np.full(channels, math.nan)
    size = 2 * layout.width + layout.states + layout.species + channels
    values, known, phases = np.zeros(size), np.zeros(size), 2 if layout.stationary_start else 1
    molecular, batch = layout.moves + layout.species, 1 if phases == 2 else distinct
    for first in range(0, distinct, batch):
        problem = new_problem(program, values, times[first : first + batch], phases, lattice, 1.0)
        for j in range(-1, len(rates) if score.size else 0):  # -1 is the point itself
            step = 0.0
            for i in range(len(rates)):
                moved[i] = rates[i]
            if j >= 0:
                if layout.held >> j & 1:
                    for row in range(len(logp)):
                        for entry in range(len(cells)):
                            score[row, entry, j] = 0.0
                    continue
                moved[j] += rates[j] * _STEP if rates[j] > 0.0 else 1e-10
                step = moved[j] - rates[j]
            run_routine(layout.routine, moved, 0, values)
            ages = delays = j < 0
            for end in (layout.width, 2 * layout.width):
                ages |= _differ(values, end - molecular, known, end - molecular, molecular)
                delays |= _differ(values, end - layout.species, known, end - layout.species, layout.species)
            if j < 0:
                by_series = layout.timed != 0 and suits_series(
                    program, values, phases, problem.times[-1], largest[0], len(lattice.degrees)
                )
            filled = nothing  # the captures that the tables are for
            if by_series:
                status, tables, ages = prepare(problem, False), np.empty((batch, len(lattice.degrees))), False
            elif delays:  # the panels end where the delays do
                status, tables, mesh, fates, method = settle(problem, largest, cells, _GOAL, most)
                filled, ages = largest, False
            else:
                status = prepare(problem, ages)
            if status != SETTLED:
                return False
            if ages:
                fates = fates_of(problem, mesh)
            for i in range(size):
                known[i] = values[i]
            for row in range(len(logp)):
                at = 0
                while layout.timed and at < batch and times[first + at] != conditions[row * width + channels]:
                    at += 1
                if at == batch:
                    continue
                if _differ(conditions, row * width, filled, 0, channels):
                    filled = conditions[row * width : row * width + channels]
                    if by_series:
                        fill_series(program, values, problem.weights, problem.times, filled[0], tables)
                    elif not fill_tables(problem, mesh, fates, filled, method, tables):
                        return False
                for entry in range(len(cells)):
                    probability = tables[at, cells[entry]]
                    if not probability > -_FLOOR:
                        return False
                    if j < 0:  # the logarithm is taken at the end
                        logp[row, entry] = probability if probability > _FLOOR else 0.0
                    else:
                        rise = (probability - logp[row, entry]) / logp[row, entry]
                        score[row, entry, j] = rise * (1.0 - 0.5 * rise) / step if logp[row, entry] else math.nan
    for row in range(len(logp)):
        for entry in range(len(cells)):
            shrunk = logp[row, entry] * (1.0 / SCALE)
            logp[row, entry] = math.log(shrunk) if shrunk > 1e-300 else math.log(logp[row, entry]) - math.log(SCALE)
    return True
