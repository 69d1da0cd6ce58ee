"""The two estimators of Jia (arXiv:1911.00356, Sec. 6) for the zero-inflated negative binomial law.

Each finds h. The first two factorial moments then give lam = f2/(f1 h) - 1 and w = 1 - f1/(lam h). In the mean and the
Fano factor these read lam = (mean + fano - h - 1)/h and w = (fano - h - 1)/(mean + fano - h - 1),
which correct the preprint's.
"""

from itertools import pairwise

import numpy as np

from derive.fitting.histograms import Histograms, factorial_moment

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
            h = np.empty(len(first))
            for gene, (start, stop) in enumerate(pairwise(histograms.offsets)):
                tail = start + tail_of(histograms.counts[start:stop], histograms.cells[start:stop])
                h[gene] = tail_slope(histograms.counts[tail], histograms.cells[tail]) / histograms.captures[0]
        excess = np.maximum(np.log(second / first**2), 0.0)
        share = np.clip(np.where(second > 0, h * first / second, h), 0.0, 1.0)  # 1/(1 + lam)
        dispersion = np.minimum(-np.log1p(-share), excess)
    return np.column_stack([excess - dispersion, np.log(first), dispersion])
