"""Maximum likelihood, three moments and the tail slope, compared on simulated counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from derive.fitting.estimators import estimate, tail_of, tail_slope
from derive.fitting.histograms import interpolation_rule, tabulate
from derive.fitting.optimiser.zinb_root import solve_zinb
from derive.runtime.compiled_law import ZINB_KERNEL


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
