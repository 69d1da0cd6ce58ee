"""The maximum under the constraint that a register is 0, by the method of multipliers."""

import numpy as np

from derive.fitting.histograms import Histograms
from derive.fitting.optimiser.likelihood import Gene, Point, copy_into, evaluate, gene_of
from derive.fitting.optimiser.multistart import are_close
from derive.fitting.optimiser.profiles import standard_error
from derive.fitting.optimiser.space import SearchSpace
from derive.fitting.optimiser.trust_region import Penalty, local_maximum, multiplier_at
from derive.runtime.simd.calls import check_interrupt
from derive.runtime.simd.compiling import inner, kernel

_ROUNDS = 30
_LIGHT, _HEAVY = 4.0, 100.0  # a penalty's weight x the square of the first gap, and x that of the standard error
_COARSE, _FINE = 1e-2, 1e-7


@inner
def _tie(
    space: SearchSpace, gene: Gene, point: Point, register: int, heavy: float, rival: Point, to_beat: float
) -> tuple[Point, float]:
    """The point and its log-likelihood; -inf if the search fails, falls behind the rival, or is on its way there."""
    # A light penalty first, so that whatever is cheaper to move does the moving.
    weight, multiplier = min(_LIGHT / point.values[register] ** 2, heavy), 0.0
    for _ in range(_ROUNDS):
        if not (point.loglik > -np.inf and weight > 0.0):
            break
        before, penalty = abs(point.values[register]), Penalty(register, multiplier / weight, weight)
        is_final = weight >= heavy
        point, converged = local_maximum(space, gene, point, penalty, _FINE if is_final else _COARSE)
        gap, multiplier = point.values[register], multiplier_at(point, penalty)
        estimate = point.loglik + multiplier * gap
        if estimate + 0.5 * weight * gap**2 < to_beat - 0.1 or (to_beat > -np.inf and are_close(point, rival)):
            break
        if is_final and converged and weight * gap**2 < 1e-5:
            return point, estimate
        if not is_final:
            weight = min(25.0 * weight, heavy)
        elif abs(gap) > 0.25 * before:
            weight *= 8.0
    return point, -np.inf


@kernel
def tied_maxima(
    space: SearchSpace, histograms: Histograms, starts: np.ndarray, register: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's point and log-likelihood, from genes x starts x coordinates.

    The first start is the free maximum, and one that is NaN is skipped.
    """
    genes, attempts, size = starts.shape
    x, logliks = np.empty((genes, size)), np.empty(genes)
    for index in range(genes):
        check_interrupt(size > 6 or index % 64 == 63)
        gene = gene_of(space.tape, histograms, index, True)
        point = best = evaluate(space, gene, starts[index, 0])
        error, logliks[index] = standard_error(space, point, register), -np.inf
        heavy = _HEAVY / error**2 if 0.0 < error < 1.0 else _HEAVY
        for attempt in range(attempts):
            if np.isnan(starts[index, attempt, 0]):
                continue
            if attempt:
                point = evaluate(space, gene, starts[index, attempt])
            point, loglik = _tie(space, gene, point, register, heavy, best, logliks[index])
            if loglik > logliks[index]:
                best, logliks[index] = point, loglik
        copy_into(x[index], best.values)
    return x, logliks
