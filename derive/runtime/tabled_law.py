"""A law that is computed as a table from the count 0 up, for one set of rates at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .arguments import Grid, are_plain, arrange, real_array, run_positions, run_starts
from .codes import (
    BAD_INFLATION,
    BAD_RATE,
    CDF,
    FAINT_RATE,
    LOGPMF,
    NOT_UNIQUE,
    OUTSIDE_DOMAIN,
    PMF,
    PPF,
    SCORE_RANGE,
    TOO_LONG,
    UNDERFLOW,
    UNSTABLE,
)
from .law import NumericLaw, open_uniform, tabled_draws, tabled_quantiles, with_slack
from .moments import Moments, checked_order, lacks_nan
from .wide.arrays import without_overflow

_TABLE_ENTRIES = 2**22
_FEW_QUANTILES = 1000  # for fewer, a guide table is not worth making
_SUSPECT_LOGARITHM = -600.0  # that of a probability beyond an underflowing rate is lower
_REFUSALS = {
    OUTSIDE_DOMAIN: "a measurement stage cannot have these values",
    UNSTABLE: "there is no stationary law, for the count grows without bound",
    NOT_UNIQUE: "the stationary law is not unique, or its parts are joined too rarely for floating point",
    BAD_RATE: "a rate is negative or not finite at a count that the model reaches, or no timed state is reached",
    TOO_LONG: "there is no stationary law, or this count or this law's tail needs more than {levels:,} levels",
    FAINT_RATE: "the law may have a mode beyond a rate that is too small for floating point",
    BAD_INFLATION: "the zero inflation is so negative that P(0) would be",
    UNDERFLOW: "the count lies beyond a rate that is too small for floating point, so only `pmf` can be given",
    SCORE_RANGE: "the score leaves the range of floating point; choose a unit of time that brings the rates nearer 1",
}


class TabledLaw(NumericLaw):
    """A row of rates ends with the capture. Row i owns the entries starts[i] to starts[i + 1] of a result."""

    formulas: Moments
    most_levels: int
    may_underflow = False  # whether a rate may fall below the range of floats as the count grows

    def runs(self, method: int, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The function for each row at its run of the counts, or at all of them if they are one run."""
        raise NotImplementedError

    def gradients(self, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def outlines(self, rows: np.ndarray) -> np.ndarray:
        """First a count with next to no mass above it, for each row; then whether there is none at all."""
        raise NotImplementedError

    def underflows(self, rates: np.ndarray, count: float) -> bool:
        """Whether the way up to that count takes a rate that is positive, but too small for floats."""
        return False

    def check_underflow(self, logp: np.ndarray, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> None:
        """Refuse the logarithms that an underflow has spoilt."""
        if (suspect := logp < _SUSPECT_LOGARITHM).any():
            counts = np.resize(counts, len(logp))
            counts = np.where(suspect & (counts == np.floor(counts)) & (counts < np.inf), counts, 0)
            for rates, highest in zip(rows, np.maximum.reduceat(counts, starts[:-1]), strict=True):
                if highest > 0 and self.underflows(rates, highest):
                    raise self.refusal(UNDERFLOW, rates)

    def checked_logpmf(self, method: int, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        logp = self.runs(method, counts, starts, rows)
        self.check_underflow(logp, counts, starts, rows)
        return logp

    def checked_gradients(self, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        self.checked_logpmf(LOGPMF, counts, starts, rows)
        return self.gradients(counts, starts, rows)

    def refusal(self, status: int, rates: np.ndarray) -> ValueError:
        self.domain._replace(rescales=self.rescales).check(rates)
        cause = _REFUSALS[status].format(levels=self.most_levels)
        shown = self.domain.quoted(rates, self.domain.staged if status in (OUTSIDE_DOMAIN, BAD_INFLATION) else ())
        return ValueError(f"{cause} ({shown})" if shown else cause)

    def evaluate(self, method: int, x: Any, values: Sequence[Any]) -> Any:
        points = real_array("the count", x)
        runs = self.checked_logpmf if self.may_underflow and method == LOGPMF else self.runs
        if method != PPF and are_plain(values):
            counts, rows = points.astype(float, order="C").ravel(), np.array([values], float)
            out = runs(method, counts, np.array([0, len(counts)]), rows)
            return out if points.ndim == 1 else out.reshape(points.shape)[()]
        if are_plain(values) and points.size < _FEW_QUANTILES and ((points > 0.0) & (points < 1.0)).all():
            cdf = self._cdf(np.array(values, float))
            return np.searchsorted(with_slack(cdf), points) + 0.0 * cdf[0]
        grid = arrange(self.domain, points.shape, values)
        if 0 in grid.shape:
            return np.empty(grid.shape)
        if method == PPF:
            return grid.from_runs(self._quantiles(grid, grid.by_set(points)))
        own = tuple(itertools.dropwhile(lambda length: length == 1, points.shape))
        shared = grid.outer == 1 and points.size == grid.inner and grid.shape[len(grid.shape) - len(own) :] == own
        counts = points.astype(float, order="C").ravel() if shared else grid.by_set(points)
        starts = np.arange(grid.sets + 1) * (grid.outer * grid.inner)
        return grid.from_runs(runs(method, counts, starts, grid.rows()))

    def score(self, x: Any, values: Sequence[Any]) -> dict[str, Any]:
        points = real_array("the count", x)
        grid = arrange(self.domain, points.shape, values)
        starts = np.arange(grid.sets + 1) * (grid.outer * grid.inner)
        gradients = self.checked_gradients if self.may_underflow else self.gradients
        scores = gradients(grid.by_set(points), starts, grid.rows())
        return {name: grid.from_runs(scores[:, j]) for j, name in enumerate(self.domain.names)}

    def _cdf(self, rates: np.ndarray) -> np.ndarray:
        """Up to where it is 1."""
        cdf = self.table(CDF, rates, int(self.outlines(rates[None])[0, 0]) + 2)
        cdf[-1] = 1.0
        return cdf

    def _tables(self, grid: Grid, rows: np.ndarray, tops: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """The distribution functions, for as many sets at a time as memory should hold."""
        reuse, step = grid.outer * grid.inner, max(1, _TABLE_ENTRIES // (int(tops.max()) + 1))
        for first in range(0, grid.sets, step):
            part = slice(first, first + step)
            starts = run_starts(tops[part].astype(np.int64) + 1)
            cdf = self.runs(CDF, run_positions(starts)[0], starts, rows[part])
            run = slice(first * reuse, (first + step) * reuse)
            yield run, Grid((), 1, len(starts) - 1, reuse, []), starts, np.fmin(cdf, 1.0)

    def _quantiles(self, grid: Grid, probabilities: np.ndarray) -> np.ndarray:
        rows, out = grid.rows(), np.empty(len(probabilities))
        tops, bounded = self.outlines(rows)[:2]
        for run, piece, starts, cdf in self._tables(grid, rows, tops):
            out[run] = tabled_quantiles(piece, starts, cdf, probabilities[run])[0]
        out[~((probabilities >= 0.0) & (probabilities <= 1.0))] = np.nan
        out[probabilities == 0.0] = -1.0
        by_set, certain = out.reshape(grid.sets, -1), (probabilities == 1.0).reshape(grid.sets, -1)
        for row in np.flatnonzero(certain.any(axis=1)):
            ends = bounded[row] and not self.underflows(rows[row], tops[row] + 1)
            by_set[row, certain[row]] = self._last_count(rows[row], int(tops[row])) if ends else np.inf
        by_set[np.isnan(rows).any(axis=1)] = np.nan
        return out

    def _last_count(self, rates: np.ndarray, top: int) -> int:
        return int(np.flatnonzero(self.table(LOGPMF, rates, top + 1) > -np.inf)[-1])

    def draws(self, grid: Grid, generator: np.random.Generator) -> np.ndarray:
        rows, pieces = grid.rows(), []
        if grid.sets == 1 and grid.inner < _FEW_QUANTILES:
            return np.searchsorted(self._cdf(rows[0]), open_uniform(generator, grid.inner))
        for _, piece, starts, cdf in self._tables(grid, rows, self.outlines(rows)[0]):
            out, missed = tabled_draws(piece, starts, cdf, generator)
            out[missed] = np.diff(starts)[piece.owners(missed)] - 1
            pieces.append(out)
        return np.asarray(grid.from_runs(pieces[0] if len(pieces) == 1 else np.concatenate(pieces)))

    def table(self, method: int, rates: np.ndarray, length: int) -> np.ndarray:
        return self.runs(method, np.arange(length, dtype=float), np.array([0, length]), rates[None])

    def _sum(self, weight: Callable[[np.ndarray, np.ndarray], np.ndarray], rates: np.ndarray) -> float:
        """The sum of weight(counts, probabilities) x probabilities, taken until its terms have died away."""
        length = int(self.outlines(rates[None])[0, 0]) + 8
        while length < self.most_levels:
            probabilities = self.table(PMF, rates, length)
            terms = np.where(
                probabilities > 0.0, weight(np.arange(length, dtype=float), probabilities) * probabilities, 0.0
            )
            if not np.abs(terms[-(length // 8) :]).sum() > 1e-15 * np.abs(terms).sum():
                return terms.sum()
            length *= 2
        raise self.refusal(TOO_LONG, rates)

    def _summary(self, formula: Callable[..., Any], weight: Callable[..., Any], values: Sequence[Any]) -> Any:
        """By its formula where that speaks. At a rate of 0 only the kernel knows whether the law is still unique."""
        arrays = self.domain.arrays(values)
        self.domain.check(arrays)
        with np.errstate(all="ignore"):
            known = np.array(without_overflow(formula, arrays) + sum(0.0 * array for array in arrays))
            positive = math.prod(array > 0.0 for array in arrays[:-1])
            unsettled = np.isnan(known) | ((known < np.inf) & (positive == 0))
            if unsettled.any():
                unsettled &= lacks_nan(arrays)
                rows = np.stack([np.broadcast_to(array, known.shape)[unsettled] for array in arrays], axis=1)
                known[unsettled] = [self._sum(weight, rates) for rates in rows]
        return known[()]

    def moment(self, order: Any, values: Sequence[Any]) -> Any:
        order = checked_order(order)
        return self._summary(lambda *arrays: self.formulas.raw(order, *arrays), lambda n, _: n**order, values)

    def var(self, values: Sequence[Any]) -> Any:
        return self._summary(
            self.formulas.captured_variance, lambda n, probabilities: (n - n @ probabilities) ** 2, values
        )
