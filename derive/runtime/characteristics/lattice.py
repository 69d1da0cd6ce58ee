"""The count vectors that a sweep visits, in the order of their sums, so that neighbours are independent."""

from typing import Any, NamedTuple

import numpy as np

from ..simd.compiling import inlined, inner
from .scheme import layout_of


class Lattice(NamedTuple):
    distances: Any  # [cell, mark]: how many cells back lies the one with a molecule of that mark less; 0 if none does
    degrees: Any  # the sum of each cell's counts
    ring: int  # a sweep needs to keep only this many cells
    tops: Any


@inner
def lattice_below(program: Any, tops: Any, box: Any) -> Lattice:
    """Of the cells that are 1 in the flat `box`, and all below them. Their entries there become their numbers."""
    layout = layout_of(program)
    counts, strides = np.empty(layout.channels, np.int64), np.empty(layout.marks, np.int64)
    stride, most = 1, 0
    for m in range(layout.marks):
        strides[m] = 0
    for c in range(layout.channels - 1, -1, -1):
        counts[c], span = 0, stride * (tops[c] + 1)
        for first in range(0, len(box), span):
            for at in range(first + span - 1, first + stride - 1, -1):
                box[at - stride] |= box[at]
        for m in range(layout.marks):
            strides[m] += stride * (program[layout.mark_at + m] >> c & 1)
        stride, most = span, most + tops[c]
    facts, firsts, occupied, degree = np.empty(len(box), np.int64), np.zeros(most + 2, np.int64), 0, 0
    for at in range(len(box)):
        facts[at] = degree << 8 | occupied if box[at] else -1
        firsts[degree + 1] += box[at]
        c = layout.channels - 1
        while c > 0 and counts[c] == tops[c]:
            counts[c], occupied, degree, c = 0, occupied & ~(1 << c), degree - tops[c], c - 1
        counts[c], occupied, degree = counts[c] + 1, occupied | 1 << c, degree + 1
    for degree in range(most + 1):
        firsts[degree + 1] += firsts[degree]
    distances, degrees, ring = np.empty((firsts[-1], layout.marks), np.int64), np.empty(firsts[-1], np.int64), 1
    for at in range(len(box)):
        if facts[at] >= 0:
            degree = facts[at] >> 8
            box[at] = cell = firsts[degree]
            firsts[degree], degrees[cell] = cell + 1, degree
            for m in range(layout.marks):
                distance = 0 if program[layout.mark_at + m] & ~facts[at] else cell - box[at - strides[m]]
                distances[cell, m], ring = distance, max(ring, distance + 1)
    return Lattice(distances, degrees, ring, tops)


@inlined
def slot_below(slot: int, distance: int, ring: int) -> int:
    """Where a ring holds the cell at that distance. The slot after the ring holds zeros."""
    return ring if distance == 0 else slot - distance + (ring if slot < distance else 0)
