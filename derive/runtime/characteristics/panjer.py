"""A promoter with one state: the law is compound Poisson, and Panjer's recursion gives it from positive terms.

With D the sum of z d/dz over the channels, D G is G times the integral over ages of rate x D(batch). At each node of
the quadrature the batch is a product of first-order filters, so a cell costs the same however many lie below it.
"""

import math
from typing import Any

from ..simd.calls import check_interrupt
from ..simd.compiling import inlined
from ..simd.primitives import as_lanes, load, store
from .lattice import slot_below
from .scheme import RULE_WEIGHTS, SCALE, borrowing, factor_of, jump_of, layout_of
from .survival import ALL_UNSEEN, SEEN, UNSEEN, VISIBLE, WEIGHTED, WIDTH, factor_lanes, jump_lanes

MOST_BATCHES = 450.0  # the mean number that are seen; beyond it, what underflows could matter


@inlined
def _filter(emissions: Any, at: int, seen: int, filters: Any, a: int, b: int, p_a: float, p_b: float) -> Any:
    """What two marks add to a filter and to D of it, from the cells at `a` and `b`, whose probabilities are given."""
    unseen = load(emissions, at + ALL_UNSEEN, as_lanes(0.0))
    seen_a, seen_b = load(emissions, at + seen, unseen), load(emissions, at + seen + 8, unseen)
    plain = seen_a * (load(filters, a, unseen) + unseen * p_a) + seen_b * (load(filters, b, unseen) + unseen * p_b)
    return plain, plain + seen_a * load(filters, a + 8, unseen) + seen_b * load(filters, b + 8, unseen)


@borrowing
def _lane_sum(lanes: Any, work: Any) -> float:
    store(work, 0, lanes)
    return ((work[0] + work[1]) + (work[2] + work[3])) + ((work[4] + work[5]) + (work[6] + work[7]))


@borrowing
def seen_batches(program: Any, mesh: Any, panels: int, emissions: Any, work: Any) -> float:
    """The mean number of batches of which anything is seen, from the first panels of the mesh."""
    layout, total = layout_of(program), as_lanes(0.0)
    for half in range(2 * panels):
        weights = mesh[half >> 1, WIDTH] * load(program, layout.rule_at + RULE_WEIGHTS + 8 * (half & 1), total)
        base = half * factor_lanes(layout, layout.factors)
        for j in range(layout.jumps):
            total += weights * load(emissions, base + jump_lanes(j) + VISIBLE, total)
    return _lane_sum(total, work)


@borrowing
def panjer(program: Any, mesh: Any, panels: int, emissions: Any, lattice: Any, table: Any, filters: Any) -> bool:
    """From the first panels of the mesh. False if P(0) is too small.

    `filters` has, for each slot of the ring, factor and eight nodes: the filtered table without its own cell's term,
    and D of the filter applied to the table.
    """
    layout, zero, ring = layout_of(program), as_lanes(0.0), lattice.ring
    stride, row = factor_lanes(layout, layout.factors), 32 * panels
    size, batches = row * layout.factors, seen_batches(program, mesh, panels, emissions, filters)
    table[0], slot = SCALE * math.exp(-batches), 0
    if not batches < MOST_BATCHES:
        return False
    for at in range(0, size, 8):
        store(filters, 8 + at, zero)
        store(filters, 8 + ring * size + at, zero)
    for cell in range(1, len(table)):
        check_interrupt(cell & 4095 == 0)
        slot, total = slot + 1 if slot + 1 < ring else 0, zero
        for j in range(layout.jumps):
            jump = jump_of(program, j)
            for f in range(jump.first, jump.stop):
                origin, own = factor_of(program, f).origin, 8 + slot * size + f * row
                for m in range(0, layout.marks, 2):
                    back_a, back_b = lattice.distances[cell, m], lattice.distances[cell, m + 1]
                    p_a, p_b = table[cell - back_a] if back_a else 0.0, table[cell - back_b] if back_b else 0.0
                    a = 8 + (ring * size if origin < 0 else slot_below(slot, back_a, ring) * size + origin * row)
                    b = 8 + (ring * size if origin < 0 else slot_below(slot, back_b, ring) * size + origin * row)
                    at, weight = factor_lanes(layout, f), jump_lanes(j) + WEIGHTED
                    is_first, is_last = f == jump.first and m == 0, f + 1 == jump.stop and m + 2 == layout.marks
                    if is_first and is_last:  # the usual case has a loop without a branch
                        for node in range(0, row, 16):
                            plain, derived = _filter(emissions, at, SEEN, filters, a + node, b + node, p_a, p_b)
                            total += derived * load(emissions, weight, zero)
                            store(filters, own + node, plain)
                            store(filters, own + node + 8, derived)
                            at, weight = at + stride, weight + stride
                        continue
                    for node in range(0, row, 16):
                        plain, derived = _filter(emissions, at, SEEN + 8 * m, filters, a + node, b + node, p_a, p_b)
                        if not is_first:
                            kept = as_lanes(1.0) if m else load(emissions, at + UNSEEN, zero)
                            plain += kept * load(filters, own + node - (0 if m else row), zero)
                            derived += kept * load(filters, own + node + 8 - (0 if m else row), zero)
                        if is_last:
                            total += derived * load(emissions, weight, zero)
                        store(filters, own + node, plain)
                        store(filters, own + node + 8, derived)
                        at, weight = at + stride, weight + stride
        table[cell] = _lane_sum(total, filters) / lattice.degrees[cell]
    return True
