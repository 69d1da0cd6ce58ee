"""The maximum of the zero-inflated negative binomial likelihood at one capture, as the root of one equation.

The fitted mean is the sample mean. For a given dispersion 1/lam, the zero share and the mean of the positive counts fix
w and h, which leaves the derivative in the dispersion. Its sign at 0 decides the Poisson boundary, and the sign of w
the other. The search is in the coordinate log(1 + dispersion).
"""

import math

import numpy as np

from derive.fitting.histograms import Histograms
from derive.runtime.simd.compiling import inner, kernel

MAX_COUNT = 20_000  # the work grows with the largest count
_MAX_COORDINATE = 30.0


@inner
def _log1p_remainder(h: float) -> float:
    """(h - log(1 + h)) / h^2"""
    if h > 1e-3:
        return (h - math.log1p(h)) / (h * h)
    return 1 / 2 - h * (1 / 3 - h * (1 / 4 - h * (1 / 5 - h / 6)))


@inner
def _untruncated_mean(positive_mean: float, dispersion: float) -> float:
    """The mean of the negative binomial whose positive counts have this mean, by Newton's method from above."""
    mean = positive_mean
    for _ in range(100):
        detected = -math.expm1(-math.log1p(mean * dispersion) / dispersion if dispersion else -mean)
        step = (mean - positive_mean * detected) / (1.0 - positive_mean * (1.0 - detected) / (1.0 + mean * dispersion))
        mean -= step
        if not step > 1e-8 * mean:
            break
    return mean


@inner
def _score(exceeding: np.ndarray, total: float, cells: float, inflated: bool, x: float) -> tuple[float, float]:
    """A positive multiple of the derivative at x = log(1 + dispersion), and the negative binomial's mean there."""
    dispersion = math.expm1(x)
    mean = _untruncated_mean(total / exceeding[0], dispersion) if inflated else total / cells
    observed = 0.0
    for count in range(1, len(exceeding)):
        observed += exceeding[count] * count / (1.0 + count * dispersion)
    expected = total * mean * _log1p_remainder(mean * dispersion)
    return (observed / expected - 1.0) * (1.0 + mean * dispersion), mean


@inner
def _root(exceeding: np.ndarray, total: float, cells: float, inflated: bool, dispersed: bool) -> tuple[float, float]:
    """The root of the score and the negative binomial's mean, by the Anderson-Bjorck method."""
    low = high = 0.0
    at_low, mean = _score(exceeding, total, cells, inflated, low)
    at_high = at_low if dispersed else 0.0
    while at_high > 0.0 and high < _MAX_COORDINATE and mean * cells >= total * (1.0 - 1e-15):
        low, at_low, high = high, at_high, 2.0 * high if high else math.log1p(at_low) + 1e-12
        at_high, mean = _score(exceeding, total, cells, inflated, high)
    if high == 0.0 or at_high >= 0.0:
        return high, mean
    for _ in range(100):
        step = at_high * (high - low) / (at_high - at_low)
        if not abs(step) > 1e-10 * high:
            break
        at_new, mean = _score(exceeding, total, cells, inflated, high - step)
        if (at_new > 0.0) != (at_high > 0.0):
            low, at_low = high, at_high
        else:
            at_low *= 1.0 - at_new / at_high if abs(at_new) < abs(at_high) else 0.5
        high, at_high = high - step, at_new
    return high, mean


@kernel
def solve_zinb(histograms: Histograms, inflated: bool, dispersed: bool) -> np.ndarray:
    """For each gene -log(1 - w), which is 0 unless `inflated`; log mean; log(1 + 1/lam), 0 unless `dispersed`."""
    offsets, counts = histograms.offsets, histograms.counts
    solutions = np.empty((len(offsets) - 1, 3))
    for gene in range(len(solutions)):
        exceeding = np.zeros(counts[offsets[gene + 1] - 1, 0])  # how many cells have more than each count
        total = cells = 0.0
        for entry in range(offsets[gene], offsets[gene + 1]):
            total += counts[entry, 0] * histograms.cells[entry]
            cells += histograms.cells[entry]
            if counts[entry, 0]:
                exceeding[counts[entry, 0] - 1] = histograms.cells[entry]
        for count in range(len(exceeding) - 2, -1, -1):
            exceeding[count] += exceeding[count + 1]
        dispersion = inflation = 0.0
        if inflated and exceeding[0] < min(cells, total):
            dispersion, mean = _root(exceeding, total, cells, inflated, dispersed)
            inflation = math.log(mean * cells / total)
        if not inflation > 0.0:
            dispersion, inflation = _root(exceeding, total, cells, np.bool_(False), dispersed)[0], 0.0
        solutions[gene, 0], solutions[gene, 2] = inflation, dispersion
        solutions[gene, 1] = math.log(total / (cells * histograms.conditions[0, 0]))
    return solutions
