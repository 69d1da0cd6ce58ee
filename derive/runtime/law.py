"""What all routes to a law have in common: quantiles and draws from tables of the distribution function."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .arguments import Domain, Grid, arrange
from .codes import PPF, QUANTILE_SLACK
from .tables import DIRECT_CELLS, direct_table, draw, draw_one_set, guide_table, invert
from .threads import in_parts

PART = 2**18  # results that a thread reads from tables in one go


def open_uniform(generator: np.random.Generator, size: Any) -> np.ndarray:
    """Never 0, whose quantile is -1."""
    return np.maximum(generator.random(size), 2.0**-54)


def scan_parts(out: np.ndarray, job: Callable[[slice, np.ndarray], int]) -> np.ndarray:
    """Run a job of `tables` on each part of `out`, and return the positions that it missed."""

    def run(part: slice) -> np.ndarray:
        missed = np.empty(part.stop - part.start, np.int64)
        return missed[: job(part, missed)] + part.start

    return np.concatenate(in_parts(len(out), PART, run))


def _guided(grid: Grid, starts: np.ndarray, cdf: np.ndarray) -> tuple[np.ndarray, ...]:
    # A finer guide saves mispredicted branches, for as long as it stays in the cache.
    cells = min(max(min(2**13, grid.outer * grid.inner // 16) * grid.sets // len(cdf), 1), 64)
    cells = cells if grid.outer == 1 else min(cells, 2)
    return starts.view(np.uint64), cdf, guide_table(starts.view(np.uint64), cdf, cells)


def with_slack(cdf: np.ndarray) -> np.ndarray:
    return cdf + QUANTILE_SLACK * np.minimum(cdf, 1.0 - cdf)


def tabled_quantiles(grid: Grid, starts: np.ndarray, cdf: np.ndarray, probabilities: np.ndarray) -> tuple[Any, Any]:
    """The quantiles, and the positions of those that are not below the last entry of their table."""
    tables, out = _guided(grid, starts, with_slack(cdf)), np.empty(len(probabilities))
    return out, scan_parts(
        out, lambda at, missed: invert(probabilities[at], grid.inner, at.start, *tables, out[at], missed)
    )


def tabled_draws(grid: Grid, starts: np.ndarray, cdf: np.ndarray, generator: Any) -> tuple[Any, Any]:
    """The same for draws. At a missed position stand the bits of its uniform number."""
    tables, out = _guided(grid, starts, cdf), np.empty(grid.outer * grid.sets * grid.inner, np.int64)
    seeds = generator.integers(2**64, size=(len(out) // PART + 1, 4), dtype=np.uint64)
    direct = direct_table(cdf) if grid.sets == 1 and len(out) > 32 * DIRECT_CELLS >= 64 * len(cdf) else None

    def job(part: slice, missed: np.ndarray) -> int:
        if direct is not None:
            return draw_one_set(seeds[part.start // PART], direct, cdf, out[part], missed)
        return draw(seeds[part.start // PART], grid.inner, part.start, *tables, out[part], missed)

    return out, scan_parts(out, job)


class NumericLaw:
    """The law of a module's count. Each method takes `values`: the parameters in order, then the capture."""

    domain: Domain
    rescales: bool  # whether thinning is a rescaling of rates

    def evaluate(self, method: int, x: Any, values: Sequence[Any]) -> Any:
        raise NotImplementedError

    def draws(self, grid: Grid, generator: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def rvs(self, size: Any, rng: Any, values: Sequence[Any]) -> Any:
        shape = () if size is None else tuple(map(operator.index, size if np.iterable(size) else (size,)))
        grid, generator = arrange(self.domain, shape, values), np.random.default_rng(rng)
        if size is not None and grid.shape != shape:
            raise ValueError(f"the parameters do not fit into the size {shape}")
        if 0 in grid.shape:
            return np.zeros(grid.shape, np.int64)
        if any(map(math.isnan, grid.values if grid.sets == 1 else map(np.min, grid.values))):
            # Integers cannot hold NaN, so these draws are floats.
            return self.evaluate(PPF, open_uniform(generator, grid.shape), values)
        return self.draws(grid, generator).reshape(grid.shape)[()]
