"""The rank test: which parameters the counts can tell apart.

A sensitivity matrix has a column for each parameter: the derivatives of the law in that parameter's logarithm, at one
generic point. A direction in its null space changes no probability. Its entries are floats, or for an
ill-conditioned matrix, mpmath numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# A relative singular value below this is 0; floats leave about 1e-14. Its square root is the like bound on a direction.
FLOAT_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Redundancy:
    held: dict[int, tuple[int, ...]]  # columns that any value serves, each with the columns that make up for it
    directions: tuple[np.ndarray, ...]  # what is left of the null space at each point, as rows over all columns
    rank: int
    tolerance: float

    def hides(self, gradients: Sequence[np.ndarray]) -> bool:
        """Whether counts cannot fix a quantity, given the gradient of its logarithm at each point."""
        return any(
            np.abs(null @ gradient).max(initial=0.0) > self.tolerance**0.5
            for null, gradient in zip(self.directions, gradients, strict=True)
        )


def null_space(matrix: np.ndarray, tolerance: float = FLOAT_TOLERANCE) -> np.ndarray:
    """Orthonormal rows."""
    if not matrix.size:
        return np.eye(matrix.shape[1])
    if matrix.dtype == object:
        context = matrix.flat[0].context
        _, values, rows = context.svd_r(context.matrix(matrix.tolist()), full_matrices=True)
        values, rows = np.array(list(values), float), np.array(rows.tolist(), float)
    else:
        _, values, rows = np.linalg.svd(matrix)
    return rows[np.count_nonzero(values > tolerance * max(values[0], 1.0)) :]


def find_redundancy(
    sensitivities: Sequence[np.ndarray], preferred: Sequence[int] = (), tolerance: float = FLOAT_TOLERANCE
) -> Redundancy:
    """Hold one column, in the order of `preferred`, for each rescaling that leaves the law alone at every point.

    Holding loses no law there. A redundancy that bends, such as that of a sum, is left free: holding one of its terms
    would put a floor under the sum.
    """
    size, involved = sensitivities[0].shape[1], tolerance**0.5

    def pinned(matrix: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        return null_space(np.vstack([matrix, np.eye(size)[list(columns)]]), tolerance)

    everywhere = np.vstack(sensitivities)
    held: list[int] = []
    for column in preferred:
        if np.abs(pinned(everywhere, held)[:, column]).max(initial=0.0) > involved:
            held.append(column)
    partners = {}
    for column in held:
        moved = np.abs(pinned(everywhere, [other for other in held if other != column])).max(axis=0) > involved
        partners[column] = tuple(int(other) for other in np.flatnonzero(moved) if other != column)
    directions = [pinned(matrix, held) for matrix in sensitivities]
    nullity = min(map(len, directions))
    # A point where the law is nearly degenerate shows false redundancies, so only the best points speak.
    generic = tuple(null if len(null) == nullity else null[:0] for null in directions)
    return Redundancy(partners, generic, size - len(held) - nullity, tolerance)
