"""Any promoter: Radau IIA collocation of the triangular equation for H, whose cost does not grow with stiffness.

On a panel every cell has the same operator, which is inverted once. It is a matrix of blocks, each stored by columns.
A state's row has a block for each state, its leak, one for the forcing of each active state, and last a column for
each state's value at the panel's start. As in the GTH algorithm the diagonal is never stored: it is the leak plus the
other blocks, so fast switching cancels no digits. An instant state's row is an equation without a derivative.
"""

import math
from typing import Any

import numpy as np

from ..simd.calls import check_interrupt
from ..simd.compiling import inlined, inner
from ..simd.primitives import as_lanes, load, store
from .lattice import slot_below
from .scheme import BLOCK, NODES, RULE_IDENTITY, RULE_MATRIX, SCALE, borrowing, factor_of, jump_of, layout_of
from .survival import ALL_UNSEEN, DONE, RATE, SEEN, SHIFT, SILENT, UNSEEN, VISIBLE, WIDTH, factor_lanes, jump_lanes


@inlined
def _products(matrix: Any, at: int, ends: Any, ends_at: int, vector: Any, start: int, columns: int) -> Any:
    """A vector, of even length, times a matrix of NODES rows and one of 8. A part that is not used costs nothing."""
    low = high = end = low_odd = high_odd = end_odd = as_lanes(0.0)
    for k in range(columns >> 1):
        even, odd, column = load(vector, start + 2 * k, 0.0), load(vector, start + 2 * k + 1, 0.0), at + 32 * k
        low += even * load(matrix, column, low)
        high += even * load(matrix, column + 8, low)
        end += even * load(ends, ends_at + 16 * k, low)
        low_odd += odd * load(matrix, column + 16, low)
        high_odd += odd * load(matrix, column + 24, low)
        end_odd += odd * load(ends, ends_at + 16 * k + 8, low)
    return low + low_odd, high + high_odd, end + end_odd


@borrowing
def _multiply(blocks: Any, target: int, left: int, right: int, columns: int, adds: bool) -> None:
    for column in range(0, NODES * columns, NODES):
        low, high, _ = _products(blocks, left, blocks, 0, blocks, right + column, NODES)
        if adds:
            low, high = low + load(blocks, target + column, low), high + load(blocks, target + column + 8, low)
        store(blocks, target + column, low)
        store(blocks, target + column + 8, high)


@borrowing
def _add(blocks: Any, target: int, source: Any, at: int, scale: float, diagonal: Any, start: int, gap: int) -> None:
    """Add a block times a diagonal matrix, whose halves lie `gap` apart. A block that is not yet filled holds NaN."""
    zero, is_filled = as_lanes(0.0), _is_filled(blocks, target)
    for k in range(NODES):
        factor = scale * load(diagonal, start + (k & 7) + gap * (k >> 3), 0.0) if gap else scale
        for lanes in (NODES * k, NODES * k + 8):
            old = load(blocks, target + lanes, zero) if is_filled else zero
            store(blocks, target + lanes, old + factor * load(source, at + lanes, zero))


@inlined
def _is_filled(blocks: Any, at: int) -> bool:
    return not math.isnan(load(blocks, at, 0.0))


@borrowing
def _invert(blocks: Any, at: int, program: Any, identity: int) -> None:
    """Gauss-Jordan by columns. The Radau matrix is diagonally stable, so no pivot is chosen."""
    zero = as_lanes(0.0)
    for p in range(NODES):
        pivot, inverse = at + NODES * p, 1.0 / load(blocks, at + NODES * p + p, 0.0)
        unit_low, unit_high = load(program, identity + NODES * p, zero), load(program, identity + NODES * p + 8, zero)
        keep_low, keep_high = 1.0 - unit_low, 1.0 - unit_high
        low = (load(blocks, pivot, zero) * keep_low + unit_low) * inverse
        high = (load(blocks, pivot + 8, zero) * keep_high + unit_high) * inverse
        for column in range(at, at + BLOCK, NODES):
            factor = load(blocks, column + p, 0.0)
            store(blocks, column, load(blocks, column, zero) * keep_low - factor * low)
            store(blocks, column + 8, load(blocks, column + 8, zero) * keep_high - factor * high)
        store(blocks, pivot, low)
        store(blocks, pivot + 8, high)


@inlined
def _shape(layout: Any) -> tuple[int, int, int]:
    """The number of columns for the start, of blocks in a row, and of floats in a row."""
    starts, count = layout.states + (layout.states & 1), layout.states + layout.active + 2
    return starts, count, BLOCK * (count - 1) + NODES * starts


@borrowing
def _operator(program: Any, width: float, shift: float, emissions: Any, base: int, blocks: Any) -> None:
    """Leave in each state's row its values at the nodes, as linear forms in the forcing and the start."""
    layout = layout_of(program)
    states, gap = layout.states, factor_lanes(layout, layout.factors)
    starts, count, row = _shape(layout)
    radau, identity, leak = layout.rule_at + RULE_MATRIX, layout.rule_at + RULE_IDENTITY, BLOCK * states
    for i in range(states):
        is_timed, last = not program[layout.instant_at + i], i * row + BLOCK * (count - 1)
        rule, scale = (radau, width) if is_timed else (identity, 1.0)
        for b in range(count - 1):
            blocks[i * row + BLOCK * b] = math.nan
        for lanes in range(2 * starts):
            store(blocks, last + 8 * lanes, as_lanes(1.0 if is_timed and lanes >> 1 == i else 0.0))
        _add(blocks, i * row + leak, program, identity, 1.0 if is_timed else 0.0, emissions, 0, 0)
        _add(blocks, i * row + leak, program, radau, width * shift if is_timed else 0.0, emissions, 0, 0)
        if i >= states - layout.active:
            _add(blocks, i * row + BLOCK * (i + layout.active + 1), program, rule, scale, emissions, 0, 0)
        for j in range(layout.jumps):
            jump, at = jump_of(program, j), base + jump_lanes(j)
            if jump.source == i and jump.stop > jump.first:
                _add(blocks, i * row + leak, program, rule, scale, emissions, at + VISIBLE, gap)
            if jump.source == i and jump.target != i:
                _add(blocks, i * row + BLOCK * jump.target, program, rule, scale, emissions, at + SILENT, gap)
    for k in range(states):
        own, main, most = k * row, 0, 0.0
        for b in range(k + 1, states + 1):
            if _is_filled(blocks, own + BLOCK * b):
                _add(blocks, own + BLOCK * k, blocks, own + BLOCK * b, 1.0, emissions, 0, 0)
                flow = 0.0
                for at in range(own + BLOCK * b + NODES - 1, own + BLOCK * (b + 1), NODES):
                    flow += abs(blocks[at])
                main, most = (b, flow) if flow >= most else (main, most)
        _invert(blocks, own + BLOCK * k, program, identity)
        first, main = k + 1 if k + 1 < states else states + 1, main if main < states else -1
        for b in range(first, count):
            if b != main and (b + 1 == count or _is_filled(blocks, own + BLOCK * b)):
                at = own + BLOCK * b
                _multiply(blocks, at, own + BLOCK * k, at, NODES if b + 1 < count else starts, False)
        if main > 0:  # the blocks now sum to the identity, which gives the largest with far less rounding
            blocks[own + BLOCK * main] = math.nan
            for b in range(k + 1, states + 1):
                if b != main and _is_filled(blocks, own + BLOCK * b):
                    _add(blocks, own + BLOCK * main, blocks, own + BLOCK * b, -1.0, emissions, 0, 0)
            _add(blocks, own + BLOCK * main, program, identity, 1.0, emissions, 0, 0)
        for b in range(first, count):
            at, columns = BLOCK * b, NODES if b + 1 < count else starts
            for i in range(k + 1, states if b + 1 == count or _is_filled(blocks, own + at) else 0):
                if i != b and _is_filled(blocks, i * row + BLOCK * k):
                    target = i * row + at
                    _multiply(blocks, target, i * row + BLOCK * k, own + at, columns, _is_filled(blocks, target))
    for k in range(states - 1, -1, -1):
        for b in range(states + 1, count):
            at, columns = k * row + BLOCK * b, NODES if b + 1 < count else starts
            if b + 1 < count and not _is_filled(blocks, at):
                _add(blocks, at, program, identity, 0.0, emissions, 0, 0)
            for j in range(k + 1, states):
                if _is_filled(blocks, k * row + BLOCK * j):
                    _multiply(blocks, at, k * row + BLOCK * j, j * row + BLOCK * b, columns, True)


@borrowing
def _sweep(
    program: Any, emissions: Any, base: int, blocks: Any, ends: Any, lattice: Any, h: Any, rows: Any, vector: Any
) -> None:
    """Take each cell of H across a panel.

    A slot of `rows` has each active state's values at the nodes, and each factor's filter without its own cell's term.
    """
    layout, zero, ring = layout_of(program), as_lanes(0.0), lattice.ring
    starts, _, row = _shape(layout)
    idle, gap, forced = layout.states - layout.active, factor_lanes(layout, layout.factors), NODES * layout.active
    size, columns, slot = NODES * (layout.active + layout.factors), forced + starts, -1
    groups = h.shape[1] >> 3
    for cell in range(len(h)):
        slot = slot + 1 if slot + 1 < ring else 0
        for group in range(groups):
            store(vector, forced + 8 * group, load(h, 8 * (cell * groups + group), zero))
        for a in range(layout.active):
            store(vector, NODES * a, zero)
            store(vector, NODES * a + 8, zero)
        for j in range(layout.jumps):
            jump, low, high = jump_of(program, j), zero, zero
            if jump.stop == jump.first:
                break  # those that make molecules come first
            for f in range(jump.first, jump.stop):
                at, origin = base + factor_lanes(layout, f), factor_of(program, f).origin
                if f > jump.first:
                    low, high = (
                        low * load(emissions, at + UNSEEN, zero),
                        high * load(emissions, at + gap + UNSEEN, zero),
                    )
                for m in range(layout.marks):
                    if lattice.distances[cell, m]:
                        below = size * slot_below(slot, lattice.distances[cell, m], ring)
                        stages = below + NODES * (jump.target - idle)
                        in_low, in_high = load(rows, stages, zero), load(rows, stages + 8, zero)
                        if origin >= 0:
                            rest = below + forced + NODES * origin
                            in_low = in_low * load(emissions, at + ALL_UNSEEN, zero) + load(rows, rest, zero)
                            in_high = in_high * load(emissions, at + gap + ALL_UNSEEN, zero) + load(
                                rows, rest + 8, zero
                            )
                        low += in_low * load(emissions, at + SEEN + 8 * m, zero)
                        high += in_high * load(emissions, at + gap + SEEN + 8 * m, zero)
                store(rows, size * slot + forced + NODES * f, low)
                store(rows, size * slot + forced + NODES * f + 8, high)
            rate, forcing = load(emissions, base + jump_lanes(j) + RATE, 0.0), NODES * (jump.source - idle)
            store(vector, forcing, load(vector, forcing, zero) + rate * low)
            store(vector, forcing + 8, load(vector, forcing + 8, zero) + rate * high)
        for a in range(max(layout.active, groups)):
            forms = (idle + a) * row + BLOCK * (layout.states + 1)
            if a < layout.active:
                low, high, end = _products(blocks, forms, ends, 8 * columns * min(a, groups - 1), vector, 0, columns)
                store(rows, size * slot + NODES * a, low)
                store(rows, size * slot + NODES * a + 8, high)
            else:
                _, _, end = _products(blocks, 0, ends, 8 * columns * a, vector, 0, columns)
            if a < groups:
                store(h, 8 * (cell * groups + a), end)


@borrowing
def _sweep_one_source(
    program: Any, emissions: Any, base: int, blocks: Any, ends: Any, lattice: Any, h: Any, rows: Any, vector: Any
) -> None:
    """The same in half the time, for up to 8 states, of which one makes single molecules that have two marks."""
    layout, zero, ring, slot = layout_of(program), as_lanes(0.0), lattice.ring, -1
    starts, _, row = _shape(layout)
    forms, gap = (layout.states - 1) * row + BLOCK * (layout.states + 1), factor_lanes(layout, 1)
    seen, rate = base + factor_lanes(layout, 0) + SEEN, load(emissions, base + RATE, 0.0)
    for cell in range(len(h)):
        slot = slot + 1 if slot + 1 < ring else 0
        a = NODES * slot_below(slot, load(lattice.distances, 2 * cell, 0), ring)
        b = NODES * slot_below(slot, load(lattice.distances, 2 * cell + 1, 0), ring)
        for half, at in ((0, seen), (8, seen + gap)):
            forcing = load(emissions, at, zero) * load(rows, a + half, zero)
            store(vector, half, rate * (forcing + load(emissions, at + 8, zero) * load(rows, b + half, zero)))
        store(vector, NODES, load(h, 8 * cell, zero))
        low, high, end = _products(blocks, forms, ends, 0, vector, 0, NODES + starts)
        store(rows, NODES * slot, low)
        store(rows, NODES * slot + 8, high)
        store(h, 8 * cell, end)


@inner
def collocate(program: Any, mesh: Any, emissions: Any, lattice: Any, weights: Any, first: int, tables: Any) -> None:
    """Fill the tables of the times from `first` on, given the weights of the states at the greatest age."""
    layout, cells = layout_of(program), tables.shape[1]
    starts, _, row = _shape(layout)
    padded, columns = (layout.states + 7) & ~7, NODES * layout.active + starts
    h, ends, vector = np.zeros((cells, padded)), np.zeros(padded * columns), np.zeros(columns + padded)
    blocks, rows = (
        np.empty(layout.states * row),
        np.zeros((lattice.ring + 1) * NODES * (layout.active + layout.factors)),
    )
    for i in range(layout.states):
        h[0, i] = SCALE
    for panel in range(len(mesh)):
        check_interrupt(cells > 4096 or panel & 63 == 63)
        base, growth = (
            2 * panel * factor_lanes(layout, layout.factors),
            math.exp(mesh[panel, WIDTH] * mesh[panel, SHIFT]),
        )
        _operator(program, mesh[panel, WIDTH], mesh[panel, SHIFT], emissions, base, blocks)
        for i in range(layout.states):
            for k in range(columns):
                last_node = i * row + BLOCK * (layout.states + 1) + NODES * k + NODES - 1
                ends[(i & ~7) * columns + 8 * k + (i & 7)] = growth * blocks[last_node]
        if (
            padded == 8
            and layout.active == layout.factors == 1
            and layout.marks == 2
            and factor_of(program, 0).origin < 0
        ):
            _sweep_one_source(program, emissions, base, blocks, ends, lattice, h, rows, vector)
        else:
            _sweep(program, emissions, base, blocks, ends, lattice, h, rows, vector)
        while first < mesh[panel, DONE]:
            for cell in range(cells):
                total = 0.0
                for i in range(layout.states):
                    total += weights[i] * h[cell, i]
                tables[first, cell] = total
            first += 1
