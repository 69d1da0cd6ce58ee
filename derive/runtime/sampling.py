"""Draws from the standard laws that stay right at huge parameters.

NumPy's rejection methods subtract terms as large as the parameter, so their error grows with it: at a mean of 5e15 its
Poisson variance is a quarter too large. Past the bounds below, a draw is a polynomial in a normal one instead, whose
error falls as the parameter grows. On both sides it is within about 1e-6 of the law, in total variation.
"""

from typing import Any

import numpy as np

Values = float | np.ndarray
_LARGE_SHAPE = 2.0**30
_LARGE_MEAN = 2.0**24
_MANY_TRIALS = 2**32
_LARGE_VARIANCE = 1e5
LARGEST_DRAW = 9e18  # leaves room below 2^63 for the spread around such a mean


def whole_numbers(draws: Any) -> np.ndarray:
    if not (draws <= LARGEST_DRAW).all():
        raise ValueError(f"a draw is too large for an integer: the limit is {LARGEST_DRAW:.0e}")
    return draws.astype(np.int64)


def _nearly_normal(mean: np.ndarray, variance: np.ndarray, skew: Values, rng: np.random.Generator) -> np.ndarray:
    """The Cornish-Fisher expansion. `skew` is the third cumulant over the second.

    The mean's whole part is added as an integer, for past 2^53 no float is odd.
    """
    base, z = whole_numbers(mean), rng.standard_normal(mean.shape)
    return base + np.rint(mean - base + np.sqrt(variance) * z + (z * z - 1.0) / 6.0 * skew).astype(np.int64)


def gamma_draws(shape: Values, size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Of scale 1. For a large shape, Marsaglia and Tsang's proposal, which is then all but never rejected."""
    draws, large = rng.standard_gamma(shape, size), np.greater(shape, _LARGE_SHAPE)
    if large.any():
        large = np.broadcast_to(large, size)
        center = np.broadcast_to(shape, size)[large] - 1 / 3
        step = rng.standard_normal(center.shape) / (3.0 * np.sqrt(center))
        draws[large] = center + center * (step * (3.0 + step * (3.0 + step)))
    return draws


def beta_draws(a: float, b: float, size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if max(a, b) <= _LARGE_SHAPE:
        return rng.beta(a, b, size)
    with np.errstate(divide="ignore", over="ignore"):
        return 1.0 / (1.0 + gamma_draws(b, size, rng) / gamma_draws(a, size, rng))


def poisson_draws(mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if np.max(mean, initial=0.0) <= _LARGE_MEAN:
        return rng.poisson(mean)
    large = ~(mean <= _LARGE_MEAN)
    draws = np.asarray(rng.poisson(np.where(large, 0.0, mean)))
    draws[large] = _nearly_normal(mean[large], mean[large], 1.0, rng)
    return draws


def binomial_draws(trials: np.ndarray, probability: Values, rng: np.random.Generator) -> np.ndarray:
    many = trials > _MANY_TRIALS
    draws = np.asarray(rng.binomial(np.where(many, 0, trials), probability))
    if many.any():
        n, p = trials[many], np.broadcast_to(probability, draws.shape)[many]
        rarer = np.minimum(p, 1.0 - p)
        wide, rare = n * rarer > _LARGE_VARIANCE, np.empty_like(n)
        mean, share = (n * rarer)[wide], rarer[wide]
        rare[wide] = _nearly_normal(mean, mean * (1.0 - share), 1.0 - 2.0 * share, rng)
        # A trial succeeds if it is hit by one of a Poisson number of points; a few points hit the same trial.
        points = rng.poisson(-n[~wide] * np.log1p(-rarer[~wide]))
        rare[~wide] = points - rng.poisson(points * (points - 1.0) / (2.0 * n[~wide]))
        draws[many] = np.where(p > 0.5, n - rare, rare)
    return draws
