"""The two statistics behind the conversion, computed as R computes them so that monocle's results are reproduced."""

import numpy as np

_GRID = 512
_HUBER, _NORMAL_MAD, _ROUNDS, _TOLERANCE = 1.345, 0.6745, 20, 1e-4


def density_mode(ordered: np.ndarray) -> float:
    """The mode of a Gaussian kernel density of sorted values, with the bandwidth and the bins of R's `density`."""
    count, least, greatest = len(ordered), ordered[0], ordered[-1]
    if least == greatest:
        return float(least)
    spread = ordered.std(ddof=1)
    bandwidth = (
        0.9 * (min(spread, (_quantile(ordered, 0.75) - _quantile(ordered, 0.25)) / 1.34) or spread) * count**-0.2
    )
    bins, step = np.linspace(least - 7 * bandwidth, greatest + 7 * bandwidth, _GRID, retstep=True)
    places = (ordered - bins[0]) / step
    lower = places.astype(np.intp)
    upper_share = np.bincount(lower, places - lower, _GRID + 1)
    masses = np.bincount(lower, minlength=_GRID + 1) - upper_share
    masses[1:] += upper_share[:-1]
    reach = min(int(9 * bandwidth / step) + 1, _GRID)  # beyond 9 bandwidths the kernel is below rounding
    lag = step * (2 * _GRID - 2) / (2 * _GRID - 1)  # R spaces the kernel's values so; it can move the mode by a step
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * (lag / bandwidth)) ** 2)
    density = np.convolve(masses, kernel)[reach : reach + _GRID]
    grid = np.linspace(least - 3 * bandwidth, greatest + 3 * bandwidth, _GRID)
    return float(grid[np.interp(grid, bins, density).argmax()])


def _quantile(ordered: np.ndarray, share: float) -> float:
    """Of sorted values, which np.quantile would partition again."""
    at, fraction = divmod(share * (len(ordered) - 1), 1)
    return ordered[int(at)] + fraction * (ordered[int(at) + 1] - ordered[int(at)])


def huber_lines(x: np.ndarray, y: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column, the intercept and slope of Huber's regression on its `used` rows, and whether it converged.

    This is MASS's `rlm`, with its stopping rule. Every column must have two different x.
    """
    intercept, slope = _weighted_lines(x, y, used.astype(float))
    residuals = np.where(used, y - intercept - slope * x, np.nan)
    converged = np.zeros(x.shape[1], bool)
    for _ in range(_ROUNDS):
        scale = np.nanmedian(np.abs(residuals), axis=0) / _NORMAL_MAD
        converged |= scale < 1e-12  # the line goes through the points
        (active,) = np.nonzero(~converged)
        old, bound = residuals[:, active], _HUBER * scale[active]
        weights = np.where(used[:, active], bound / np.fmax(np.abs(old), bound), 0)
        intercept[active], slope[active] = _weighted_lines(x[:, active], y, weights)
        new = np.where(used[:, active], y - intercept[active] - slope[active] * x[:, active], np.nan)
        converged[active] = np.nansum((old - new) ** 2, axis=0) <= _TOLERANCE**2 * np.nansum(old**2, axis=0)
        residuals[:, active] = new
    return intercept, slope, converged


def _weighted_lines(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = weights / weights.sum(axis=0)
    x_mean, y_mean = (weights * x).sum(axis=0), (weights * y).sum(axis=0)
    slope = (weights * (x - x_mean) * (y - y_mean)).sum(axis=0) / (weights * (x - x_mean) ** 2).sum(axis=0)
    return y_mean - slope * x_mean, slope
