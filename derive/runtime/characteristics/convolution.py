"""Geometric bursts seen in two channels: the coefficients of log G, and Panjer's recursion on them as a convolution.

At a node of the quadrature a burst leaves u/(1 - a x - b y), so the coefficient of x^m y^n in log G is the binomial
coefficient times the sum of weight u a^m b^n: a product of two matrices. A mesh is confirmed on those coefficients, and
the recursion runs once. Its cost is quadratic in the cells, so it serves small tables, and the filters serve the rest.
"""

import math
from typing import Any

import numpy as np

from ..simd.compiling import inlined, inner
from ..simd.primitives import as_lanes, load, store, where
from ..simd.separate import separate
from .panjer import MOST_BATCHES, seen_batches
from .scheme import SCALE, borrowing, layout_of
from .survival import SEEN, UNSEEN, WEIGHTED, factor_lanes, jump_lanes

_ROWS = 4  # of a block, which has a lane for each of eight columns
_FEWEST_CELLS, _MOST_CELLS, _MOST_DEGREE = 64, 2**14, 512
_LEAST_POWER, _LEAST_SUM = 1e-300, 1e-280  # a smaller power is taken for 0, and then cannot matter to such a sum


@borrowing
def suits_convolution(program: Any, lattice: Any, tilt: float) -> bool:
    if not layout_of(program).is_burst_pair or tilt != 1.0 or len(lattice.degrees) < _FEWEST_CELLS:
        return False
    rows, columns = lattice.tops[0] + 1, lattice.tops[1] + 1
    return min(rows, columns) >= _ROWS and rows + columns <= _MOST_DEGREE and rows * (columns + 16) <= _MOST_CELLS


@inner
def _coordinates(lattice: Any) -> Any:
    """The row of each cell, whose column is the rest of its degree; and the width of each row."""
    rows, widths = np.zeros(len(lattice.degrees), np.uint64), np.zeros(lattice.tops[0] + 1, np.int64)
    widths[0] = 1
    for cell in range(1, len(rows)):
        back = lattice.distances[cell, 0]
        rows[cell] = row = rows[np.uint64(cell - back)] + np.uint64(back != 0)
        widths[row] += 1
    return rows.view(np.int64), widths


@inlined
def _add_products(block: Any, weights: Any, at: int, row: int, lanes: Any, start: int, step: int, count: int) -> Any:
    """To each row of a block, the sum over i below `count` of its weight i times the lanes at start + i step."""
    a, b, c, d = block
    for i in range(count):
        value = load(lanes, start + i * step, a)
        a, b = a + load(weights, at + i, 0.0) * value, b + load(weights, at + row + i, 0.0) * value
        c, d = c + load(weights, at + 2 * row + i, 0.0) * value, d + load(weights, at + 3 * row + i, 0.0) * value
    return a, b, c, d


@inlined
def _load_block(array: Any, at: int, row: int) -> Any:
    zero = as_lanes(0.0)
    first, second = load(array, at, zero), load(array, at + row, zero)
    return first, second, load(array, at + 2 * row, zero), load(array, at + 3 * row, zero)


@inlined
def _store_block(array: Any, at: int, row: int, block: Any) -> None:
    for i in range(_ROWS):
        store(array, at + i * row, block[i])


@inlined
def _store_powers(array: Any, start: int, stop: int, step: int, power: Any, ratio: Any) -> None:
    for at in range(start, stop, step):
        power = where(power < _LEAST_POWER, 0.0, power)
        store(array, at, power)
        power = power * ratio


@separate
def log_coefficients(program: Any, mesh: Any, panels: int, emissions: Any, lattice: Any, table: Any) -> bool:
    """Those of log G, from the first panels; but cell 0 has P(0) times SCALE. False if anything is too small."""
    layout, zero, (rows, widths) = layout_of(program), as_lanes(0.0), _coordinates(lattice)
    height, width, nodes = (len(widths) + 3) & -_ROWS, (widths[0] + 7) & -8, 16 * panels * layout.jumps
    by_row, by_column, sums = np.empty(height * nodes), np.empty(nodes * width), np.empty(height * width)
    batches, weights = seen_batches(program, mesh, panels, emissions, sums), 1.0
    if not batches < MOST_BATCHES:
        return False
    for group in range(nodes >> 3):
        half, j = group // layout.jumps, group % layout.jumps
        base = half * factor_lanes(layout, layout.factors)
        own, weighted = base + factor_lanes(layout, j), base + jump_lanes(j) + WEIGHTED
        first = load(emissions, weighted, zero) * load(emissions, own + UNSEEN, zero)
        _store_powers(by_row, 8 * group, len(by_row), nodes, first, load(emissions, own + SEEN, zero))
        for lane in range(8):  # by_column is [eight columns, node, column]
            at, power = 8 * (8 * group + lane), 1.0
            for column in range(8):
                store(by_column, at + column, power)
                power *= load(emissions, own + SEEN + 8 + lane, 0.0)
            weights += load(emissions, weighted + lane, 0.0)
            _store_powers(by_column, at, len(by_column), 8 * nodes, load(by_column, at, zero), power)
    nothing = (zero, zero, zero, zero)
    for column in range(0, width, 8):
        for row in range(0, height, _ROWS):
            if column < widths[row]:
                block = _add_products(nothing, by_row, row * nodes, nodes, by_column, column * nodes, 8, nodes)
                _store_block(sums, row * width + column, width, block)
    table[0], least = 1.0, math.inf
    for cell in range(1, len(table)):  # Pascal's triangle
        up, left = lattice.distances[cell, 0], lattice.distances[cell, 1]
        table[cell] = (load(table, cell - up, 0.0) if up else 0.0) + (load(table, cell - left, 0.0) if left else 0.0)
    for cell in range(1, len(table)):
        total = load(sums, rows[cell] * (width - 1) + lattice.degrees[cell], 0.0)
        table[cell], least = table[cell] * total, min(total, least)
    table[0] = SCALE * math.exp(-batches)
    return least >= _LEAST_SUM * weights


@borrowing
def coefficients_agree(coarse: Any, fine: Any, degrees: Any, tolerance: float) -> bool:
    """Whether the probabilities would. The degrees of the batches in a count add up to its own, and so do errors."""
    agree, share = True, 0.5 * tolerance / degrees[-1]
    for i in range(len(fine)):
        for cell in range(len(degrees)):
            allowed = share * degrees[cell] if cell else 0.5 * tolerance
            agree &= abs(fine[i, cell] - coarse[i, cell]) <= allowed * fine[i, cell]
    return agree


@separate
def exponentiate(lattice: Any, table: Any) -> None:
    """From what `log_coefficients` wrote to the probabilities.

    With rows as series in y, m P(m) is the sum over k of k L(k) P(m - k). Row 0 is the same recursion along y.
    """
    rows, widths = _coordinates(lattice)
    stride = widths[0] // 8 * 8 + 24  # a row of `law` has eight zeros for counts below 0, and room for its last lanes
    # Row _ROWS + k of `weights` is k L(k), so that rows of a block that are complete get zeros. Row 0 has n L(0, n).
    weights, law = np.zeros((len(widths) + 2 * _ROWS) * stride), np.zeros((len(widths) + _ROWS) * stride + 8)
    for cell in range(1, len(table)):
        m, n = rows[cell], lattice.degrees[cell] - rows[cell]
        store(weights, (_ROWS + m) * stride + n if m else n, (m if m else n) * table[cell])
    law[8] = table[0]
    for n in range(widths[0]):
        probability = law[8 + n] = law[8 + n] / max(n, 1)
        for k in range(1, widths[0] - n, 8):
            store(law, 8 + n + k, load(law, 8 + n + k, as_lanes(0.0)) + probability * load(weights, k, as_lanes(0.0)))
    for m in range(1, len(widths)):
        first = m - (m - 1) % _ROWS  # of the block. Its first row brings in all before it, and each other the last.
        for column in range(0, widths[m], 8):
            at, reach = first * stride + 8 + column, min(column + 8, widths[m])
            block = _load_block(law, at, stride)
            for j in range(0 if m == first else m - 1, m):
                lanes, own = j * stride + 8 + column, (_ROWS + first - j) * stride
                block = _add_products(block, weights, own, stride, law, lanes, -1, reach)
            _store_block(law, at, stride, block)
            store(law, m * stride + 8 + column, load(law, m * stride + 8 + column, block[0]) / m)
    for cell in range(len(table)):
        table[cell] = load(law, rows[cell] * (stride - 1) + 8 + lattice.degrees[cell], 0.0)
