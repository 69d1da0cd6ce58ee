"""The panels into which the ages are cut. These rules only propose: a result counts once a finer mesh confirms it."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..simd.compiling import inlined, inner
from .scheme import NODES, RULE_WEIGHTS, borrowing, delay_of, factor_of, jump_of, layout_of, move_of, species_of
from .start import stationary_weights
from .survival import (
    COLUMNS,
    DONE,
    FASTEST,
    HORIZON,
    OFFSET,
    ORIGIN,
    PHASE,
    RATE,
    SEEN,
    SHIFT,
    VISIBLE,
    WIDTH,
    factor_lanes,
    jump_lanes,
)

# What one panel of the coarsest mesh takes: of the logarithm of the age, of exponential growth, and of decay. Decay
# gets less, for its result is a small difference of large terms.
_LOG_WIDTH, _GROWTH, _DECAY = 1.6, 12.0, 5.0
_PILOT_LOG_WIDTH, _GRADING = 1.3, 1.0  # of the graded mesh that collocation divides, and the load that it begins with


class Fineness(NamedTuple):
    density: float  # of the panels at level 0, relative to the rules
    level: int
    most: int  # a mesh stops at so many panels, and is then of no use


@inlined
def _pieces(load: float, fineness: Fineness) -> int:
    """Each level takes a third more than the last, and has at least a quarter more pieces."""
    load *= fineness.density
    pieces = max(math.ceil(min(load, 1e9)), 1)
    for _ in range(fineness.level):
        load *= 4.0 / 3.0
        pieces = max(math.ceil(min(load, 1e9)), math.ceil(1.25 * pieces))
    return pieces


class Grading(NamedTuple):
    """After an abrupt change, panels are equal in log(age + scale)."""

    log_width: float
    scale: float
    transient: float  # the age by which one species, far quicker than the others, has gone; or infinite
    late_scale: float  # from then on


@borrowing
def _grading(program: Any, values: Any, ladder: Any, phases: int, top: int, by_panjer: bool) -> Grading:
    layout = layout_of(program)
    fastest, slowest, others, promoter, batch, mean, converts = 1e-300, math.inf, 1e-300, 0.0, 1.0, 0.0, False
    for phase in range(phases):
        quickest, count = ladder[phase, 0, FASTEST], 0
        fastest, slowest = max(fastest, quickest), min(slowest, quickest)
        for species in range(layout.species):
            leaving = 0.0
            for i in range(layout.moves):
                source, target = move_of(program, i)
                leaving += values[phase * layout.width + layout.jumps + layout.factors + i] * (source == species)
                converts |= target < layout.species
            count += leaving == quickest
            others = max(others, leaving if leaving != quickest or count > 1 else 0.0)
        for j in range(layout.jumps):
            jump = jump_of(program, j)
            if not (by_panjer or program[layout.instant_at + jump.source]):
                promoter = max(promoter, values[phase * layout.width + j])
            batch = max(batch, float(min(top, jump.stop - jump.first)))
            for f in range(jump.first, jump.stop):
                if factor_of(program, f).geometric:
                    batch, mean = max(batch, float(top)), max(mean, values[phase * layout.width + layout.jumps + f])
    log_width, sharpness = _PILOT_LOG_WIDTH, 0.5 + 0.25 * batch + mean
    if by_panjer:  # the chance of a large batch of survivors has a narrow peak in the age, or a steep edge
        log_width = min(_LOG_WIDTH, 3.5 / math.log(3.0 + mean), 10.0 / math.sqrt(batch) if converts else math.inf)
    first = 10.0 / math.expm1(log_width)
    scale, late_scale = first / (fastest * sharpness + promoter), first / (others * sharpness + promoter)
    transient = (45.0 + math.log1p(mean)) / slowest
    has_gap = by_panjer and layout.species > 1 and late_scale > 4.0 * transient
    return Grading(log_width, scale, transient if has_gap else math.inf, late_scale)


@borrowing
def _next_change(program: Any, values: Any, age: float, lag: float) -> float:
    """The first age after this at which a delay ends: at the observation, or `lag` before it."""
    layout, nearest = layout_of(program), math.inf
    for birth in range(layout.births):
        species = program[layout.birth_at + birth]
        species = layout.late if layout.feeders >> species & 1 else species
        end = delay_of(program, values, species)
        while end < math.inf:
            nearest = min(nearest, end if end > age else math.inf, end - lag if end - lag > age else math.inf)
            species = species_of(program, species).successor
            end += delay_of(program, values, species)
    return nearest


@inner
def graded_mesh(
    program: Any, values: Any, ladder: Any, times: Any, phases: int, top: int, by_panjer: bool, fineness: Fineness
) -> Any:
    """Panels that grow geometrically from each abrupt change."""
    grading = _grading(program, values, ladder, phases, top, by_panjer)
    mesh, panels, done, time = np.empty((fineness.most, COLUMNS)), 0, 0, times[len(times) - 1]
    for phase in range(phases):
        age, origin, end = 0.0, 0.0, ladder[1, 0, HORIZON] if phase else time
        while age < end:
            while phases == 1 and times[done] <= age:
                done += 1
            change = _next_change(program, values, age, time if phase else 0.0)
            is_late = age >= origin + grading.transient
            stop = min(change, end if phase else times[done], math.inf if is_late else origin + grading.transient)
            scale = min(grading.late_scale if is_late else grading.scale, 1e3 * end)
            scale /= 1 << 2 * max(fineness.level - 2, 0)  # a low capture can make an edge steeper than the rules know
            offset, span = age - origin, math.log1p((stop - age) / (age - origin + scale))
            pieces = _pieces(span / grading.log_width, fineness)
            if panels + pieces >= fineness.most:
                return mesh
            growth = math.expm1(span / pieces)
            for piece in range(pieces):
                width = (offset + scale) * growth if piece + 1 < pieces else (stop - origin) - offset
                mesh[panels, ORIGIN], mesh[panels, OFFSET], mesh[panels, WIDTH] = origin, offset, width
                mesh[panels, PHASE], mesh[panels, SHIFT], mesh[panels, DONE] = phase, 0.0, done
                offset, panels = offset + width, panels + 1
            while phases == 1 and done < len(times) and times[done] <= stop:
                done += 1
            mesh[panels - 1, DONE], age, origin = done, stop, change if stop == change else origin
    if panels:
        mesh[panels - 1, DONE] = len(times)
    return mesh[:panels]


@inner
def panel_loads(program: Any, values: Any, pilot: Any, emissions: Any, tops: Any) -> Any:
    """For each node of a graded mesh: its share of a panel of collocation, and the shift that centres its exponents.

    Far in the tail of a channel, H grows by a factor e for each count, at the ages at which its molecules are made.
    At count 0 it decays, as fast as the quietest state is left or makes a molecule that is seen.
    """
    layout, nodes = layout_of(program), NODES * len(pilot)
    stride, weights = factor_lanes(layout, layout.factors), np.empty(layout.states)
    loads, made, leaving = np.zeros((nodes, 2)), np.zeros((nodes + 1, layout.channels)), np.empty(layout.states)
    rule, top, firings, phase = program[layout.rule_at :].view(np.float64), 0, 0.0, -1
    for c in range(layout.channels):
        top += tops[c]
    for node in range(nodes):
        panel, base = node // NODES, (node >> 3) * stride + (node & 7)
        step = pilot[panel, WIDTH] * rule[RULE_WEIGHTS + node % NODES]
        if phase != pilot[panel, PHASE]:
            phase = int(pilot[panel, PHASE])
            stationary_weights(program, values, phase, weights)
        for i in range(layout.states):
            leaving[i] = math.inf if program[layout.instant_at + i] else 0.0
        for c in range(layout.channels):
            made[node + 1, c] = made[node, c]
        decay = busiest = 0.0
        for j in range(layout.jumps):
            jump = jump_of(program, j)
            rate, visible = emissions[base + jump_lanes(j) + RATE], emissions[base + jump_lanes(j) + VISIBLE]
            leaving[jump.source] += visible if jump.source == jump.target else rate
            decay += weights[jump.source] * visible * step
            busiest = max(busiest, 0.0 if program[layout.instant_at + jump.source] else visible * step)
            for f in range(jump.first, jump.stop):
                for m in range(layout.marks):
                    seen = rate * step * emissions[base + factor_lanes(layout, f) + SEEN + 8 * m]
                    for c in range(layout.channels):
                        made[node + 1, c] += seen * (program[layout.mark_at + m] >> c & 1)
        for i in range(layout.states):
            decay = min(leaving[i] * step, decay)
        # The busiest state's Poisson peak passes through the counts, and is as wide as the root of its mean.
        passed, firings = firings, min(firings + busiest, 2.0 * top + 50.0)
        loads[node, 0], loads[node, 1] = 0.25 * (math.sqrt(firings + 9.0) - math.sqrt(passed + 9.0)), decay
    until = nodes  # the end of the next time's ages
    for node in range(nodes - 1, -1, -1):
        panel, growth, decay = node // NODES, 0.0, loads[node, 1]
        if node % NODES == NODES - 1 and pilot[panel, DONE] > (pilot[panel - 1, DONE] if panel else 0.0):
            until = node + 1
        for c in range(layout.channels):
            growth += tops[c] * (made[node + 1, c] - made[node, c]) / max(made[until, c], 1e-300)
        loads[node, 0] = max(loads[node, 0], (growth + decay) / (_GROWTH + _DECAY))
        grading = _GRADING * min(1.0, pilot[panel, WIDTH] / (2.0 * pilot[panel, OFFSET] + 1e-300))
        loads[node, 0] += grading * rule[RULE_WEIGHTS + node % NODES]
        loads[node, 1] = (_DECAY * growth - _GROWTH * decay) / (_GROWTH + _DECAY)
    return loads


@inner
def divided_mesh(program: Any, pilot: Any, loads: Any, fineness: Fineness) -> Any:
    """Each panel in pieces of equal load."""
    rule = program[layout_of(program).rule_at :].view(np.float64)
    mesh, panels = np.empty((fineness.most, COLUMNS)), 0
    for panel in range(len(pilot)):
        total = 0.0
        for node in range(NODES):
            total += loads[NODES * panel + node, 0]
        pieces = _pieces(total, fineness)
        if not (panels + pieces < fineness.most and total < math.inf):
            return mesh
        node, used, offset = 0, 0.0, pilot[panel, OFFSET]  # `used` is the share of that node that has been given out
        for piece in range(pieces):
            wanted, width, exponent = total / pieces if piece + 1 < pieces else math.inf, 0.0, 0.0
            while node < NODES and wanted > 0.0:
                load = loads[NODES * panel + node, 0]
                is_enough = wanted < load * (1.0 - used)
                share = wanted / load if is_enough else 1.0 - used
                width += share * rule[RULE_WEIGHTS + node] * pilot[panel, WIDTH]
                exponent += share * loads[NODES * panel + node, 1]
                wanted, used, node = (0.0, used + share, node) if is_enough else (wanted - share * load, 0.0, node + 1)
            for column in range(COLUMNS):
                mesh[panels, column] = pilot[panel, column]
            if piece + 1 < pieces:
                mesh[panels, DONE] = 0.0
            else:
                width = pilot[panel, WIDTH] - (offset - pilot[panel, OFFSET])
            mesh[panels, OFFSET], mesh[panels, WIDTH], mesh[panels, SHIFT] = offset, width, exponent / width
            offset, panels = offset + width, panels + 1
    return mesh[:panels]
