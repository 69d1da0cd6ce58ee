"""A stand-in for a factorisation, where three or more species would fill it in."""

import numpy as np
from scipy.sparse import csc_array, tril, triu
from scipy.sparse.linalg import LinearOperator, gmres, splu

from derive.reference.limits import check_time

_RESTART, _MOST_RESTARTS = 120, 4


class NotConverged(RuntimeError):
    """As SuperLU's own error for a singular matrix."""


class Iterated:
    """GMRES after a Gauss-Seidel sweep each way. The residual is below `tolerance` of the right side, in norm."""

    def __init__(self, matrix: csc_array, tolerance: float, deadline: float | None = None) -> None:
        self._matrix, self._tolerance, self._deadline = matrix, tolerance, deadline
        self._sweeps = [
            splu(csc_array(part(matrix)), permc_spec="NATURAL", diag_pivot_thresh=0) for part in (tril, triu)
        ]

    def solve(self, right: np.ndarray, trans: str = "N") -> np.ndarray:
        if right.ndim > 1:
            return np.transpose([self.solve(column, trans) for column in right.T])
        matrix = self._matrix if trans == "N" else self._matrix.T

        def swept(vector: np.ndarray) -> np.ndarray:
            check_time(self._deadline)
            return self._sweeps[0].solve(self._sweeps[1].solve(vector, trans), trans)

        operator = LinearOperator(matrix.shape, lambda vector: matrix @ swept(vector), dtype=float)
        found, failed = gmres(operator, right, rtol=self._tolerance, restart=_RESTART, maxiter=_MOST_RESTARTS)
        if failed:
            raise NotConverged
        return swept(found)
