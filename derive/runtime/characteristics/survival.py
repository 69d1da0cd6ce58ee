"""What has become of a molecule at a given age, and what each jump's batch then leaves in the channels.

Every sum has only positive terms, so small probabilities keep their digits, and equal rates are no special case.
"""

import math
from typing import Any

import numpy as np

from ..simd.compiling import inlined, inner
from ..simd.primitives import any_lane, as_lanes, exponent_of, load, store, two_to, where
from .scheme import RULE_WEIGHTS, borrowing, delay_of, factor_of, jump_of, layout_of, move_of, species_of

# A mesh has a row for each panel. It covers WIDTH from the age ORIGIN + OFFSET, where ORIGIN is the last age at which
# something changed abruptly. In PHASE 1, ages count back from time 0. SHIFT is a rate of growth that is taken out of
# the solution, and DONE is the number of times that are complete at the panel's end.
ORIGIN, OFFSET, WIDTH, PHASE, SHIFT, DONE, COLUMNS = range(7)
# A ladder has, for each phase, these facts in its row 0, the uniformised generator in row 1, and then the transition
# matrices over STEP, 2 STEP, 4 STEP and so on. Next to no molecule outlives the HORIZON.
STEP, RUNGS, HORIZON, FASTEST = range(4)
_MOST_RUNGS = 160
_LEAST_CHANCE = 1e-312  # a smaller one has too few digits for a scaled table, and is taken for 0
# Where a conversion leads to a delay, a molecule older than that delay is followed in another order. For its age less
# the delay, it moves by the phase's ladder, in which leaving the feeders takes it at once to where it would be a delay
# later. If it is then still a feeder, it moves for the delay by the true rates, which are in the ladder _PLAIN.
_PLAIN = 2
# Emissions have these lanes for each jump: its rate, that of its firing unseen and seen, and its rate times the
# quadrature's weight. Then for each factor: the chance that it is unseen, that all up to its origin are, and from
# SEEN on the coefficient of each mark.
RATE, SILENT, VISIBLE, WEIGHTED = 0, 8, 16, 24
UNSEEN, ALL_UNSEEN, SEEN = 0, 8, 16


@inlined
def jump_lanes(jump: int) -> int:
    return 32 * jump


@inlined
def factor_lanes(layout: Any, factor: int) -> int:
    """With the number of factors, it is the size of the emissions at eight nodes."""
    return 32 * layout.jumps + (SEEN + 8 * layout.marks) * factor


@inlined
def _matrix_at(ladder: Any, phase: int, rung: int) -> int:
    return (phase * ladder.shape[1] + rung) * ladder.shape[2]


@inlined
def _column_sum(ladder: Any, matrix: int, size: int, column: int, work: Any, at: int) -> Any:
    total = load(work, at, as_lanes(0.0)) * load(ladder, matrix + column, 0.0)
    for i in range(1, size):
        total += load(work, at + 8 * i, total) * load(ladder, matrix + i * size + column, 0.0)
    return total


@borrowing
def _evolve(ladder: Any, phase: int, size: int, duration: Any, work: Any) -> None:
    """Move the distribution at the head of `work` on by a duration: its binary digits, then a series for the rest."""
    if size == 3:  # two species are usual, and a constant unrolls the loops
        _evolve_sized(ladder, phase, 3, duration, work)
    else:
        _evolve_sized(ladder, phase, size, duration, work)


@inlined
def _evolve_sized(ladder: Any, phase: int, size: int, duration: Any, work: Any) -> None:
    zero, rungs, old, new = as_lanes(0.0), int(ladder[phase, 0, RUNGS]), 8 * size, 16 * size
    if not any_lane(duration > 0.0):
        return
    span = ladder[phase, 0, STEP] * two_to(float(rungs))
    if rungs:  # a ladder ends early only where no molecule is left
        duration = where(duration < span, duration, 0.5 * span)
    for rung in range(rungs + 1, 1, -1):
        span *= 0.5
        taken = duration >= span
        if any_lane(taken):
            duration = where(taken, duration - span, duration)
            for j in range(size):
                moved = _column_sum(ladder, _matrix_at(ladder, phase, rung), size, j, work, 0)
                store(work, new + 8 * j, where(taken, moved, load(work, 8 * j, zero)))
            for j in range(size):  # a choice made here would become a masked store, which is slow
                store(work, 8 * j, load(work, new + 8 * j, zero))
    for j in range(size):
        store(work, old + 8 * j, load(work, 8 * j, zero))
    generator, total = _matrix_at(ladder, phase, 1), zero
    for term in range(8 + size, 0, -1):
        factor, total = duration * (1.0 / term), zero
        for j in range(size):
            value = load(work, 8 * j, zero) + factor * _column_sum(ladder, generator, size, j, work, old)
            store(work, new + 8 * j, value)
            total += value
        for j in range(size):
            store(work, old + 8 * j, load(work, new + 8 * j, zero))
    for j in range(size):
        chance = load(work, old + 8 * j, zero) / total
        store(work, 8 * j, where(chance < _LEAST_CHANCE, zero, chance))


@inner
def new_ladder(program: Any) -> Any:
    return np.empty((3, _MOST_RUNGS + 2, (layout_of(program).species + 1) ** 2))


@inlined
def _place(work: Any, size: int, species: int) -> None:
    for j in range(size):
        store(work, 8 * j, as_lanes(1.0 if j == species else 0.0))


@borrowing
def build_ladders(program: Any, values: Any, phases: int, time: float, ladder: Any, work: Any) -> bool:
    """False if molecules live too long for that time, or for a stationary law before it."""
    late = layout_of(program).late
    for phase in range(-1 if late >= 0 else 0, phases):
        reach = delay_of(program, values, late) if phase < 0 else math.inf if phase else time
        if not _build_ladder(program, values, _PLAIN if phase < 0 else phase, reach, ladder, work):
            return False
    return True


@inlined
def _build_ladder(program: Any, values: Any, phase: int, reach: float, ladder: Any, work: Any) -> bool:
    layout = layout_of(program)
    size, rates = layout.species + 1, (phase == 1) * layout.width + layout.jumps + layout.factors
    for at in range(size * size):
        ladder[phase, 1, at] = 0.0
    fastest = delays = 0.0
    for i in range(layout.moves):
        source, target = move_of(program, i)
        if phase != _PLAIN and layout.feeders >> source & 1 > layout.feeders >> target & 1:
            _place(work, size, target)
            _evolve(ladder, _PLAIN, size, as_lanes(delay_of(program, values, layout.late)), work)
            for j in range(size):
                then = species_of(program, j).successor if j == layout.late else j
                ladder[phase, 1, source * size + then] += values[rates + i] * work[8 * j]
        else:
            ladder[phase, 1, source * size + target] += values[rates + i]
        ladder[phase, 1, source * size + source] -= values[rates + i]
        fastest = max(fastest, -ladder[phase, 1, source * size + source])
    for i in range(size):
        ladder[phase, 1, i * size + i] += fastest
        delays += delay_of(program, values, i) if delay_of(program, values, i) < math.inf else 0.0
    span = two_to(-exponent_of(max(fastest, 1e-300)) - 4.0)
    ladder[phase, 0, STEP], ladder[phase, 0, RUNGS] = span, 0.0
    ladder[phase, 0, HORIZON], ladder[phase, 0, FASTEST] = math.inf, fastest
    for i in range(size):
        _place(work, size, i)
        _evolve(ladder, phase, size, as_lanes(span), work)
        for j in range(size):
            ladder[phase, 2, i * size + j] = work[8 * j]
    for rung in range(2, _MOST_RUNGS + 1):
        alive, mortal, last = 0.0, False, _matrix_at(ladder, phase, rung)
        for i in range(size):
            total, lasting = 0.0, i < layout.species and species_of(program, i).successor < 0
            mortal, row = mortal | lasting, _matrix_at(ladder, phase, rung + 1) + i * size
            for j in range(size):
                entry = 0.0
                for k in range(size):
                    entry += load(ladder, last + i * size + k, 0.0) * load(ladder, last + k * size + j, 0.0)
                store(ladder, row + j, entry)
                total += entry
                if lasting and j < layout.species:
                    alive = max(alive, load(ladder, last + i * size + j, 0.0))
            for j in range(size):  # so that squaring does not double the rounding errors of slow rates
                store(ladder, row + j, load(ladder, row + j, 0.0) * (1.0 / total))
        ladder[phase, 0, RUNGS] = rung - 1.0
        if alive < 1e-20:
            ladder[phase, 0, HORIZON] = min(ladder[phase, 0, HORIZON], delays + (span if mortal else 0.0))
        if span > reach or (alive < 0.1 * _LEAST_CHANCE and span > delays):
            return True
        span *= 2.0
    return False


@inlined
def _feeder_fate(program: Any, values: Any, ladder: Any, phase: int, origin: float, offsets: Any, work: Any) -> None:
    """The molecule was born origin + offsets before the observation."""
    layout, zero = layout_of(program), as_lanes(0.0)
    size, delay = layout.species + 1, delay_of(program, values, layout.late)
    if (origin - delay) + work[len(work) - 1] < 0.0:
        _evolve(ladder, _PLAIN, size, where(origin + offsets < delay, origin + offsets, as_lanes(delay)), work)
        return
    spent, feeding, passed = (origin - delay) + offsets, zero, 24 * size
    _evolve(ladder, phase, size, where(spent < 0.0, zero, spent), work)
    for j in range(size):
        chance, feeds = load(work, 8 * j, zero), float(layout.feeders >> j & 1)
        feeding += chance * feeds
        store(work, passed + 8 * j, chance * (1.0 - feeds))
    for j in range(size):  # `_evolve` takes a distribution
        given = load(work, 8 * j, zero) * float(layout.feeders >> j & 1) / feeding
        store(work, 8 * j, where(feeding > 0.0, given, as_lanes(1.0 / size)))
    _evolve(ladder, _PLAIN, size, as_lanes(delay), work)
    for j in range(size):
        store(work, 8 * j, load(work, passed + 8 * j, zero) + feeding * load(work, 8 * j, zero))


@borrowing
def fate(
    program: Any, values: Any, ladder: Any, species: int, origin: float, offsets: Any, since: float, work: Any
) -> None:
    """Write to the head of `work` the chance that a molecule, born as that species, is now each species or is gone.

    It was born at origin + offsets before the observation or, if `since` is not negative, before time 0, which was that
    long ago. The caller puts at work[-1] an offset amid these, which settles on which side of a delay they all lie.
    """
    size, zero, begin, middle = layout_of(program).species + 1, as_lanes(0.0), 0.0, work[len(work) - 1]
    _place(work, size, species)
    if layout_of(program).feeders >> species & 1:  # both phases then have the same rates
        _feeder_fate(program, values, ladder, int(since >= 0.0), origin + max(since, 0.0), offsets, work)
        return
    while True:
        delay, lag = delay_of(program, values, species), max(since, 0.0)
        room = as_lanes(delay)
        for phase in range(1 if since >= 0.0 else 0, -1, -1):
            spent = (origin - (begin if phase else begin - lag)) + offsets
            spent = where(spent < 0.0, zero, where(spent < room, spent, room))
            _evolve(ladder, phase, size, spent, work)
            room = where(room - spent < lag, room - spent, lag)
        begin += delay
        if (origin - (begin - lag)) + middle < 0.0:
            return
        successor = species_of(program, species).successor
        store(work, 8 * successor, load(work, 8 * successor, zero) + load(work, 8 * species, zero))
        store(work, 8 * species, zero)
        species = successor


@inner
def fates_on(program: Any, values: Any, ladder: Any, mesh: Any, time: float, work: Any) -> Any:
    """As [eight nodes, birth, species, lane], flat. Panels of phase 1 end that time before the observation."""
    layout, zero = layout_of(program), as_lanes(0.0)
    fates, at = np.empty(16 * len(mesh) * layout.births * (layout.species + 1)), 0
    for half in range(2 * len(mesh)):
        panel = half >> 1
        offsets = mesh[panel, OFFSET] + mesh[panel, WIDTH] * load(program, layout.rule_at + 8 * (half & 1), zero)
        work[len(work) - 1] = mesh[panel, OFFSET] + 0.5 * mesh[panel, WIDTH]
        for birth in range(layout.births):
            species, since = program[layout.birth_at + birth], time if mesh[panel, PHASE] else -1.0
            fate(program, values, ladder, species, mesh[panel, ORIGIN], offsets, since, work)
            for j in range(layout.species + 1):
                store(fates, at, load(work, 8 * j, zero))
                at += 8
    return fates


@borrowing
def fill_chances(program: Any, values: Any, captures: Any, tilt: float, chances: Any) -> None:
    """chances[mark, species]: that it is seen in just those channels. The last mark is that of being unseen.

    A last column has the mark's factor: the `tilt` for each of its channels.
    """
    layout = layout_of(program)
    for m in range(layout.marks + 1):
        mark = program[layout.mark_at + m] if m < layout.marks else 0
        for j in range(layout.species + 1):
            seen = species_of(program, j).channels if j < layout.species else 0
            chance = 1.0 if mark or m == layout.marks else 0.0
            for c in range(layout.channels):
                capture = captures[c] * values[len(values) - layout.channels + c] * (seen >> c & 1)
                chance *= capture if mark >> c & 1 else 1.0 - capture
            chances[m, j] = chance
        chances[m, layout.species + 1] = 1.0
        for c in range(layout.channels):
            chances[m, layout.species + 1] *= tilt if mark >> c & 1 else 1.0


@borrowing
def fill_emissions(program: Any, values: Any, mesh: Any, fates: Any, chances: Any, emissions: Any) -> None:
    layout, zero = layout_of(program), as_lanes(0.0)
    size = layout.species + 1
    for half in range(2 * len(mesh)):
        base, phase = half * factor_lanes(layout, layout.factors), layout.width if mesh[half >> 1, PHASE] else 0
        weights = mesh[half >> 1, WIDTH] * load(program, layout.rule_at + RULE_WEIGHTS + 8 * (half & 1), zero)
        for j in range(layout.jumps):
            jump, silent, visible = jump_of(program, j), as_lanes(1.0), zero
            for f in range(jump.first, jump.stop):
                factor, at, seen, unseen = factor_of(program, f), base + factor_lanes(layout, f), zero, zero
                own = 8 * (half * layout.births + factor.birth) * size
                for m in range(layout.marks + 1):
                    seen, unseen = seen + unseen, zero  # the last that is computed is the chance to be unseen
                    for i in range(size):
                        unseen += load(chances, m * (size + 1) + i, 0.0) * load(fates, own + 8 * i, zero)
                    if m < layout.marks:
                        store(emissions, at + SEEN + 8 * m, unseen * load(chances, m * (size + 1) + size, 0.0))
                if factor.geometric:
                    mean = values[phase + layout.jumps + f]
                    unseen = 1.0 / (1.0 + mean * seen)
                    seen = seen * (mean * unseen)
                    for lanes in range(at + SEEN, at + SEEN + 8 * layout.marks, 8):
                        store(emissions, lanes, load(emissions, lanes, zero) * (mean * unseen))
                store(emissions, at + UNSEEN, unseen)
                store(emissions, at + ALL_UNSEEN, silent * unseen if factor.geometric else silent)
                silent, visible = silent * unseen, visible + silent * seen
            rate, at = values[phase + j], base + jump_lanes(j)
            store(emissions, at + RATE, as_lanes(rate))
            store(emissions, at + SILENT, rate * silent)
            store(emissions, at + VISIBLE, rate * visible)
            store(emissions, at + WEIGHTED, rate * weights)


@borrowing
def add_start(
    program: Any, values: Any, ladder: Any, chances: Any, time: float, distances: Any, table: Any, work: Any
) -> None:
    """Add to the counts of a table what is left of the molecules of the start."""
    layout = layout_of(program)
    marks = 8 * (layout.species + 1)  # where `work` is free
    for species in range(layout.species):
        count = int(values[2 * layout.width + layout.states + species])
        if count:
            work[len(work) - 1] = 0.0
            fate(program, values, ladder, species, time, as_lanes(0.0), -1.0, work)
            for m in range(layout.marks + 1):
                work[marks + m] = 0.0
                for j in range(layout.species + 1):
                    work[marks + m] += chances[m, j] * work[8 * j] * chances[m, layout.species + 1]
        for _ in range(count):
            for cell in range(len(table) - 1, -1, -1):
                total = work[marks + layout.marks] * table[cell]
                for m in range(layout.marks):
                    if distances[cell, m]:
                        total += work[marks + m] * table[cell - distances[cell, m]]
                table[cell] = total
