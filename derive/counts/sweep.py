"""The compiled first pass over a large array in memory. Only this file of the readers imports Numba."""

import functools

import numpy as np

from derive.runtime.simd.compiling import kernel


@functools.partial(kernel, fastmath={"reassoc"})
def sweep(rows: np.ndarray, by_gene: bool, whole: bool, stored: np.ndarray, totals: np.ndarray) -> int:
    """Fill `stored` and `totals`, and count the values that `not_counts` would mark."""
    wrong = 0
    for row in range(rows.shape[0]):
        size, total = 0, 0.0
        for column in range(rows.shape[1]):
            value = np.float64(rows[row, column])
            wrong += (value < 0) | (value > 2.0**53) | (whole & (value > np.floor(value)))
            known = value if value > 0 else 0.0
            if by_gene:
                size += value != 0
                totals[column] += known
            else:
                stored[column] += value != 0
                total += known
        if by_gene:
            stored[row] = size
        else:
            totals[row] = total
    return wrong
