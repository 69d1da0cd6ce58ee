"""A measurement stage as a matrix of probabilities, with their derivatives."""

import math

import numpy as np

from ..mixing import FACTOR, log_factors
from ..simd.compiling import kernel
from ..stages import StageKind

MOST_ENTRIES = 2**25
_NEXT_TO_ZERO = 1e-30


@kernel
def _fill(factors: np.ndarray, values: np.ndarray, matrix: np.ndarray) -> None:
    for n in range(matrix.shape[0]):
        for k in range(matrix.shape[1]):
            jet = matrix[n, k]
            probability = math.exp(log_factors(factors, values, k, n, jet))
            jet[0] = probability
            for j in range(1, len(jet)):
                jet[j] = jet[j] * probability if probability > 0.0 else 0.0


def transition_matrix(kind: StageKind, values: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Jets of P(k | n) at (n, k). `values` are jets of the mean and the burst size of each of the kind's factors."""
    if rows * columns * values.shape[1] > MOST_ENTRIES:
        raise ValueError(f"a measurement stage would need more than {MOST_ENTRIES:,} terms; `simulate` has no limit")
    factors, values = np.array(list(kind.factors), FACTOR), values.reshape(-1, 2, values.shape[1]).copy()
    matrix = np.zeros((rows, columns, 1))
    _fill(factors, np.ascontiguousarray(values[..., :1]), matrix)
    if not values[..., 1:].any():
        return matrix
    # A mean of 0 needs a logarithm to carry its derivative.
    values[(values[:, 0, 0] == 0.0) & values[:, 0, 1:].any(axis=1), 0, 0] = _NEXT_TO_ZERO
    jets = np.zeros((rows, columns, values.shape[2]))
    _fill(factors, values, jets)
    jets[..., :1] = matrix
    return jets
