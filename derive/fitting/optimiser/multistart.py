"""The search for each gene's maximum from several starts, and the choice of those starts."""

import functools
from collections.abc import Sequence

import numpy as np

from derive.fitting.histograms import Histograms, factorial_moment
from derive.fitting.optimiser.likelihood import Point, copy_into, evaluate, gene_of, log_likelihoods
from derive.fitting.optimiser.space import Coordinate, CoordinateKind, SearchSpace
from derive.fitting.optimiser.trust_region import NO_PENALTY, local_maximum
from derive.runtime.simd.compiling import inner, kernel

_COARSE, _MEDIUM, _FINE = 3e-2, 1e-4, 1e-9  # tolerances, in log-likelihood
_LOG_RATES = (-3.0, 3.5)  # the range of the starts


@inner
def are_close(point: Point, other: Point) -> bool:
    distance = 0.0
    for row in range(len(point.gradient)):
        distance = max(distance, abs(point.values[row] - other.values[row]))
    return distance < 0.7


@kernel
def maximise(
    space: SearchSpace, histograms: Histograms, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From genes x starts x coordinates: each gene's best point, its log-likelihood, and whether it converged."""
    genes, attempts, size = starts.shape
    x, logliks, converged = np.empty((genes, size)), np.empty(genes), np.zeros(genes, np.bool_)
    for index in range(genes):
        gene = gene_of(space.tape, histograms, index, True)
        for attempt in range(attempts):
            point, has_converged = evaluate(space, gene, starts[index, attempt]), False
            if attempt == 0:
                best = point
            # A later start is refined only while it is neither on the way to the best maximum nor ending below it.
            for tolerance in (_COARSE, _MEDIUM, _FINE):
                if attempt == 0 and tolerance != _FINE:
                    continue
                is_behind = tolerance != _COARSE and point.loglik < best.loglik
                if point.loglik == -np.inf or (is_behind and (tolerance == _FINE or are_close(point, best))):
                    break
                point, has_converged = local_maximum(space, gene, point, NO_PENALTY, tolerance)
            if point.loglik >= best.loglik:
                best, converged[index] = point, has_converged
        logliks[index] = best.loglik
        copy_into(x[index], best.values)
    return x, logliks, converged


def moment_starts(space: SearchSpace, coordinates: Sequence[Coordinate], histograms: Histograms) -> np.ndarray:
    """For the ZINB law. The first two moments fix inflation + dispersion; one start gives all of that to each."""
    log_mean = np.log(factorial_moment(histograms, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = np.fmax(np.log(factorial_moment(histograms, 2)) - 2 * log_mean, 0.1)
    is_mean = np.array([coordinate.kind == "mean" for coordinate in coordinates])
    others = np.flatnonzero(~is_mean & (space.upper > 0))
    starts = np.zeros((len(log_mean), max(len(others), 1), len(coordinates)))
    starts[:, :, is_mean] = log_mean[:, None, None]
    for start, index in enumerate(others):
        starts[:, start, index] = excess
    return np.clip(starts, space.lower, space.upper)


def screened_starts(
    space: SearchSpace, coordinates: Sequence[Coordinate], histograms: Histograms, wanted: int = 0
) -> np.ndarray:
    """For any law: the likeliest of some evenly spread candidates; of several, one has slow switching."""
    log_mean = np.log(factorial_moment(histograms, 1))
    kinds = tuple(coordinate.kind for coordinate in coordinates)
    offsets, powers = _design(kinds)
    centres = np.array([coordinate.centre for coordinate in coordinates])
    candidates = np.clip(centres + offsets + powers * log_mean[:, None, None], space.lower, space.upper)
    wanted = wanted or 1 + 2 ** sum(kind != "mean" for kind in kinds[:5]) // 2
    if len(offsets) <= wanted:
        return candidates
    best = np.argsort(-log_likelihoods(space, histograms, candidates), axis=1)[:, :wanted]
    best[:, -1] = np.where((best == 0).any(axis=1) | (wanted == 1), best[:, -1], 0)
    return np.take_along_axis(candidates, best[:, :, None], axis=1)


@functools.cache
def _design(kinds: tuple[CoordinateKind, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Candidates from a low-discrepancy sequence, and the power of the gene's mean that scales each coordinate."""
    others = sum(kind != "mean" for kind in kinds)
    lacks_mean = others == len(kinds)  # then any rate may have to set it
    count = min(2 ** (others + (4 if lacks_mean else 1)), 256) if others else 1
    golden = max(np.roots([1, *[0] * (len(kinds) - 1), -1, -1]).real)  # the golden ratio's kin in this dimension
    uniform = (0.5 + np.outer(np.arange(count), golden ** -np.arange(1.0, len(kinds) + 1))) % 1
    uniform[0] = 0.0  # slow switching gives separate modes, and a maximum of its own
    kind, (low, high) = np.array(kinds), _LOG_RATES
    offsets = np.where(kind == "rate", low + (high - low) * uniform, np.where(kind == "inflation", uniform, 0.0))
    guesses = np.random.default_rng(0).choice([-1.0, 0.0, 1.0], offsets.shape, p=[0.1, 0.55, 0.35])
    return offsets, np.where(kind == "mean", 1.0, np.where((kind == "rate") & lacks_mean, guesses, 0.0))
