"""The two estimators of Jia (arXiv:1911.00356, Sec. 6) for the ZINB law, and their comparison with maximum likelihood.

Each finds h. The first two factorial moments then give lam = f2/(f1 h) - 1 and w = 1 - f1/(lam h). In the mean and the
Fano factor these read lam = (mean + fano - h - 1)/h and w = (fano - h - 1)/(mean + fano - h - 1),
which correct the preprint's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from derive.fitting.histograms import Histograms, factorial_moment, interpolation_rule, tabulate
from derive.fitting.optimiser.zinb_root import solve_zinb
from derive.runtime.compiled_law import ZINB_KERNEL

TAIL = (0.9, 0.999)  # quantiles of the positive counts


def tail_of(counts: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """The positions of the tail among ascending counts. It ends early at a count that was never seen."""
    shares = np.cumsum(frequencies * (counts > 0))
    first, last = np.searchsorted(shares, np.multiply(TAIL, shares[-1]))
    tail = np.arange(first, last + 1)
    return tail[counts[tail] - counts[first] == tail - first]


def tail_slope(counts: np.ndarray, frequencies: np.ndarray) -> float:
    """The h for which log(h/(1 + h)) is the slope of the log frequencies; NaN with under three counts, or no fall."""
    if len(counts) < 3:
        return np.nan
    centred = counts - counts.mean()
    slope = centred @ np.log(frequencies) / (centred @ centred)
    return 1 / np.expm1(-slope) if slope < -1e-12 else np.nan


def estimate(histograms: Histograms, method: str) -> np.ndarray:
    """Genes x (inflation, log mean, dispersion). One out of range moves to the boundary that keeps f1 and f2."""
    with np.errstate(divide="ignore", invalid="ignore"):
        first, second = factorial_moment(histograms, 1), factorial_moment(histograms, 2)
        if method == "moments":
            h = np.where(second > 0, factorial_moment(histograms, 3) / second - second / first, 0.0)
        else:
            h, counts = np.empty(len(first)), histograms.counts[:, 0]
            for gene, (start, stop) in enumerate(pairwise(histograms.offsets)):
                tail = start + tail_of(counts[start:stop], histograms.cells[start:stop])
                h[gene] = tail_slope(counts[tail], histograms.cells[tail]) / histograms.conditions[0, 0]
        excess = np.maximum(np.log(second / first**2), 0.0)
        share = np.clip(np.where(second > 0, h * first / second, h), 0.0, 1.0)  # 1/(1 + lam)
        dispersion = np.minimum(-np.log1p(-share), excess)
    return np.column_stack([excess - dispersion, np.log(first), dispersion])


@dataclass(frozen=True)
class Performance:
    """One estimator of one parameter at one sample size. In quantiles, for an estimate of lam can be infinite."""

    method: str  # "ml", "moments" or "tail"
    cells: int
    parameter: str
    truth: float
    quartiles: tuple[float, float, float]
    median_error: float  # the median of |estimate - truth|
    failures: float  # the share of samples that gave no estimate


@dataclass(frozen=True)
class TailLimit:
    """What the tail slope gives on exact probabilities, and so with any number of cells."""

    first: int
    last: int
    h: float


def tail_limit(lam: float = 5.0, h: float = 2.0) -> TailLimit:
    """The tail slope's h, and the counts that it uses, for a negative binomial law. It is right only if lam = 1.

    >>> round(tail_limit(lam=1, h=2).h, 6)
    2.0
    """
    counts = np.arange(int(lam * h + 20 * np.sqrt(lam * h * (1 + h)) + 20 * (1 + h)))
    logp, no_score = np.empty((1, len(counts))), np.empty((1, len(counts), 0))
    ZINB_KERNEL.function(ZINB_KERNEL.program, counts, np.array([0.0, lam * h, 1 / lam]), np.ones(1), logp, no_score)
    probabilities = np.exp(logp[0])
    tail = tail_of(counts, probabilities)
    return TailLimit(int(tail[0]), int(tail[-1]), float(tail_slope(tail, probabilities[tail])))


def compare_estimators(
    w: float = 0.3,
    lam: float = 5.0,
    h: float = 2.0,
    *,
    cells: Sequence[int] = (300, 3000, 30000),
    samples: int = 200,
    seed: int = 0,
) -> list[Performance]:
    """A row for each number of cells, method and parameter, from `samples` seeded ZINB samples of that size.

    >>> [(row.method, row.parameter) for row in compare_estimators(cells=[300], samples=5)][2:4]
    [('ml', 'h'), ('moments', 'w')]
    """
    # NumPy promises never to change this generator's streams.
    rng = np.random.RandomState(seed)
    rows = []
    for size in cells:
        counts = rng.negative_binomial(lam, 1 / (1 + h), (samples, size)) * (rng.random_sample((samples, size)) >= w)
        histograms = tabulate(counts[counts.any(axis=1)], interpolation_rule(np.ones(size), 1))
        for method in ("ml", "moments", "tail"):
            x = solve_zinb(histograms, True, True) if method == "ml" else estimate(histograms, method)
            inflation, log_mean, dispersion = x[~np.isnan(x).any(axis=1)].T
            with np.errstate(divide="ignore"):
                inverse_lam = np.expm1(dispersion)
                found = -np.expm1(-inflation), 1 / inverse_lam, np.exp(log_mean + inflation) * inverse_lam
            for parameter, truth, values in zip(("w", "lam", "h"), (w, lam, h), found, strict=True):
                low, middle, high = (_quantile(values, share) for share in (0.25, 0.5, 0.75))
                error = _quantile(np.abs(values - truth), 0.5)
                rows.append(
                    Performance(method, size, parameter, truth, (low, middle, high), error, 1 - len(values) / samples)
                )
    return rows


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share, method="inverted_cdf")) if len(values) else np.nan
