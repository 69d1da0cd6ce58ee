"""Tables on one mesh, and on finer meshes until two agree."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..simd.compiling import inner, kernel
from .collocation import collocate
from .convolution import coefficients_agree, exponentiate, log_coefficients, suits_convolution
from .lattice import lattice_below
from .mesh import Fineness, divided_mesh, graded_mesh, panel_loads
from .panjer import panjer
from .scheme import SCALE, borrowing, layout_of
from .start import IMMORTAL, SETTLED, TOO_MUCH_WORK, UNCONFIRMED, start_weights
from .survival import (
    DONE,
    HORIZON,
    add_start,
    build_ladders,
    factor_lanes,
    fates_on,
    fill_chances,
    fill_emissions,
    new_ladder,
)

_LEVELS = 8
_TWELVE_DIGITS = 3e-11  # the finer of two meshes has a third more panels, and under a thirtieth of the other's error
_PANJER_TIMES = 24  # it starts anew for each time, so for more of them collocation is quicker
_MOST_FLOATS = 2**25  # in one array of work
# The methods. Where one cannot serve, the one before it is tried. The last two are Panjer's recursion.
_COLLOCATION, _FILTERS, _CONVOLUTION = range(3)


class Goal(NamedTuple):
    density: float  # of the first mesh
    tolerance: float  # of the relative difference between two meshes
    floor: float  # below this scaled probability, the difference is taken relative to it
    keeps_finer: bool


class Problem(NamedTuple):
    """With two phases there is one time, and the start is the stationary law of the second."""

    program: Any
    values: Any
    times: Any
    phases: int
    lattice: Any
    tilt: float  # a table's entry is multiplied by this to the power of the sum of its counts
    ladder: Any
    weights: Any
    chances: Any
    work: Any


@inner
def new_problem(program: Any, values: Any, times: Any, phases: int, lattice: Any, tilt: float) -> Problem:
    layout = layout_of(program)
    chances, work = np.empty((layout.marks + 1, layout.species + 2)), np.empty(32 * layout.species + layout.marks + 40)
    return Problem(
        program, values, times, phases, lattice, tilt, new_ladder(program), np.empty(layout.states), chances, work
    )


@inner
def prepare(problem: Problem, molecules: bool) -> int:
    """Check the values, and find the weights of the states and, if asked, the ladders of the molecules."""
    program, values, times = problem.program, problem.values, problem.times
    status = start_weights(program, values, problem.phases, times[0], problem.weights)
    if not molecules or status != SETTLED:
        return status
    return (
        SETTLED if build_ladders(program, values, problem.phases, times[-1], problem.ladder, problem.work) else IMMORTAL
    )


@inner
def _emissions(problem: Problem, mesh: Any, fates: Any, captures: Any) -> Any:
    layout = layout_of(problem.program)
    emissions = np.empty(2 * len(mesh) * factor_lanes(layout, layout.factors))
    fill_chances(problem.program, problem.values, captures, problem.tilt, problem.chances)
    fill_emissions(problem.program, problem.values, mesh, fates, problem.chances, emissions)
    return emissions


@inner
def fates_of(problem: Problem, mesh: Any) -> Any:
    return fates_on(problem.program, problem.values, problem.ladder, mesh, problem.times[0], problem.work)


@inner
def _sweep(problem: Problem, mesh: Any, fates: Any, captures: Any, method: int, tables: Any) -> bool:
    """The first part of `fill_tables`. Before a convolution it leaves the coefficients of log G."""
    program, times, lattice = problem.program, problem.times, problem.lattice
    emissions, first = _emissions(problem, mesh, fates, captures), 0
    while first < len(times) and (len(mesh) == 0 or (problem.phases == 1 and times[first] == 0.0)):
        for cell in range(tables.shape[1]):
            tables[first, cell] = 0.0 if cell else SCALE
        first += 1
    if method == _COLLOCATION:
        collocate(program, mesh, emissions, lattice, problem.weights, first, tables)
        return True
    floats = 8 + (lattice.ring + 1) * 32 * len(mesh) * layout_of(program).factors
    if floats > _MOST_FLOATS:
        return False
    filters = np.empty(floats if method == _FILTERS else 0)
    for panel in range(len(mesh)):
        while first < mesh[panel, DONE]:
            if method == _FILTERS:
                is_filled = panjer(program, mesh, panel + 1, emissions, lattice, tables[first], filters)
            else:
                is_filled = log_coefficients(program, mesh, panel + 1, emissions, lattice, tables[first])
            if not is_filled:
                return False
            first += 1
    return True


@inner
def _finish(problem: Problem, method: int, tables: Any) -> None:
    program, values, lattice = problem.program, problem.values, problem.lattice
    for i in range(len(tables)):
        table, time = tables[i], problem.times[i]
        if method == _CONVOLUTION:
            exponentiate(lattice, table)
        add_start(program, values, problem.ladder, problem.chances, time, lattice.distances, table, problem.work)


@inner
def fill_tables(problem: Problem, mesh: Any, fates: Any, captures: Any, method: int, tables: Any) -> bool:
    """tables[time, cell], times SCALE, on a mesh that was settled for that method. False if it cannot serve."""
    while not _sweep(problem, mesh, fates, captures, method, tables):
        if method == _FILTERS:
            return False
        method = _FILTERS
    _finish(problem, method, tables)
    return True


@borrowing
def _agree(coarse: Any, fine: Any, cells: Any, tolerance: float, floor: float) -> bool:
    for i in range(len(fine)):
        for cell in cells:
            if not abs(fine[i, cell] - coarse[i, cell]) <= tolerance * max(fine[i, cell], floor):
                return False
    return True


@inner
def settle(problem: Problem, captures: Any, cells: Any, goal: Goal, most: int) -> Any:
    """Refine, up to `most` panels, until two meshes agree on these cells.

    Returns the status, the tables, mesh and fates that are kept, and the method that they are for.
    """
    program, values, times, lattice = problem.program, problem.values, problem.times, problem.lattice
    layout, status, top = layout_of(program), prepare(problem, True), 0
    fine, coarse = np.empty((len(times), len(lattice.degrees))), np.empty((len(times), len(lattice.degrees)))
    mesh = last = pilot = loads = fine
    fates = last_fates = problem.work
    if status == SETTLED and problem.phases == 2 and problem.ladder[1, 0, HORIZON] == math.inf:
        status = IMMORTAL
    if status != SETTLED:
        return status, fine, last, fates, _COLLOCATION
    for c in range(layout.channels):
        top += lattice.tops[c]
    per_panel = 2 * factor_lanes(layout, layout.factors) + 16 * layout.births * (layout.species + 1)
    most, level = min(most, _MOST_FLOATS // per_panel), 0
    method = _FILTERS if layout.is_compound != 0 and len(times) <= _PANJER_TIMES else _COLLOCATION
    if method == _FILTERS and suits_convolution(program, lattice, problem.tilt):
        method = _CONVOLUTION
    while level < _LEVELS:
        fineness, by_panjer = Fineness(goal.density, level, most), method != _COLLOCATION
        if by_panjer or level == 0:
            grading = fineness if by_panjer else Fineness(1.0, 0, most)
            mesh = pilot = graded_mesh(program, values, problem.ladder, times, problem.phases, top, by_panjer, grading)
        if not by_panjer and len(pilot) < most:
            if level == 0:
                emissions = _emissions(problem, pilot, fates_of(problem, pilot), captures)
                loads = panel_loads(program, values, pilot, emissions, lattice.tops)
            mesh = divided_mesh(program, pilot, loads, fineness)
        if len(mesh) == most:
            return TOO_MUCH_WORK, fine, last, fates, _COLLOCATION
        fates = fates_of(problem, mesh)
        if not _sweep(problem, mesh, fates, captures, method, fine):
            method, level = method - 1, 0
            continue
        if method == _CONVOLUTION:
            agree = level > 0 and coefficients_agree(coarse, fine, lattice.degrees, goal.tolerance)
        else:
            _finish(problem, method, fine)
            agree = level > 0 and _agree(coarse, fine, cells, goal.tolerance, goal.floor)
        if agree:
            if not goal.keeps_finer:
                fine, mesh, fates = coarse, last, last_fates
            if method == _CONVOLUTION:
                _finish(problem, method, fine)
            return SETTLED, fine, mesh, fates, method
        fine, coarse, last, last_fates, level = coarse, fine, mesh, fates, level + 1
    return UNCONFIRMED, fine, last, fates, _COLLOCATION


@kernel
def settled_tables(
    program: Any, values: Any, times: Any, phases: int, captures: Any, tops: Any, most: int, tilt: float, floor: float
) -> Any:
    """The status, and for each time the flat box of tilted probabilities times SCALE, confirmed down to the floor."""
    size = 1
    for top in tops:
        size *= top + 1
    box = np.empty(size, np.int64)
    for at in range(size):
        box[at] = 1
    problem = new_problem(program, values, times, phases, lattice_below(program, tops, box), tilt)
    status, tables, _, _, _ = settle(problem, captures, box, Goal(1.0, _TWELVE_DIGITS, floor, True), most)
    boxes = np.empty((len(times), size))
    for i in range(len(times)):
        for at in range(size):
            boxes[i, at] = tables[i, box[at]]
    return status, boxes
