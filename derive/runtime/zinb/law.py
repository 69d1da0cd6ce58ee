"""The law of a model whose count is zero-inflated negative binomial or Poisson."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..arguments import SCALARS, Grid, are_plain, arrange, real_array, run_positions, run_starts
from ..codes import BAD_INFLATION, CDF, LOGPMF, PMF, PPF
from ..law import NumericLaw, open_uniform, scan_parts, tabled_draws, tabled_quantiles
from ..levels.law import LevelLaw
from ..moments import checked_order, stirling_numbers
from ..programs import Program
from ..sampling import gamma_draws, poisson_draws, whole_numbers
from ..simd.arithmetic import DUAL, FLOAT, LANE_COUNT, LANES
from ..simd.calls import Routine
from ..tables import accumulate, gather
from ..threads import in_parts
from .fused import fused
from .lanes import log_table, zinb_lanes
from .scalar import ZINB_FIELDS, zinb_fill, zinb_laws, zinb_moments, zinb_one, zinb_score_few, zinb_scores

_POINTS_FOR_LANES = 32
_POINTS_FOR_TABLES = 2048
_COUNT_TYPES = (np.dtype(np.int64), np.dtype(float))
_REUSE_FOR_TABLES = 64  # results for each set of rates
_ENTRIES_FOR_RATIOS = 4096  # in the tables of log-probabilities
_POINTS_IN_A_PART = 2**15
_WALKED_SPAN = 1024
_WIDE_MEAN = 48.0
_LAST_EXACT = 2.0**53  # above it, floats skip whole numbers
_pack_one = struct.Struct("d").pack
_NONE = np.zeros(0, np.int64)  # in the place of owners or sources
_VARIANCE = np.zeros(0)  # in the place of weights


class ZinbLaw(NumericLaw):
    """Where a rate of 0 leaves a law that is no ZINB, or none at all, the model's `levels` have the answer."""

    rescales = True

    def __init__(self, routine: Callable[..., None], jacobian: Callable[..., None] | None, levels: LevelLaw) -> None:
        self._jacobian = jacobian and Routine(jacobian)
        self.domain, self._routine, self._levels = levels.domain, Routine(routine), levels
        self._pack = struct.Struct(f"{len(self.domain.names) + 1}d").pack
        self._address = self._dual_address = 0
        self._programs: dict[tuple[str, ...], np.ndarray] = {}

    def _compiled(self, *routines: str) -> np.ndarray:
        if routines not in self._programs:
            self._programs[routines] = np.array(Program(**self._routine.addresses(routines), is_zinb=True), np.int64)
        return self._programs[routines]

    def program(self) -> np.ndarray:
        return self._compiled("on_floats", "on_duals")

    def _laws(self, rows: np.ndarray) -> np.ndarray:
        """ZINB_FIELDS for each row of rates. The mean is NaN at NaN, and where the law is no ZINB."""
        laws = np.empty(len(rows), ZINB_FIELDS)
        if zinb_laws(self._compiled("on_floats"), rows, laws):
            self.domain.check(rows.T)
            if (too_low := np.isnan(laws["mean"]) & (laws["w"] < 0.0)).any():
                raise self._levels.refusal(BAD_INFLATION, rows[too_low][0])
        return laws

    def _outside(self, rows: np.ndarray, owners: np.ndarray) -> Iterator[tuple[np.ndarray, list[float]]]:
        """The points and the rates of each set whose law is no ZINB."""
        outside = np.isnan(self._laws(rows)["mean"]) & ~np.isnan(rows).any(axis=1)
        points = np.flatnonzero(outside[owners])
        points = points[np.argsort(owners[points], kind="stable")]
        for group in np.split(points, np.flatnonzero(np.diff(owners[points])) + 1) if len(points) else ():
            yield group, rows[owners[group[0]]].tolist()

    def _singly(self, method: int, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Without lanes, at each point's row of rates or at the only row."""
        out = np.empty(len(points))
        if zinb_fill(self._compiled("on_floats"), method, points, rows, out):
            for group, values in self._outside(rows, np.arange(len(out)) % len(rows)):
                out[group] = self._levels.evaluate(method, points[group], values)
        return out

    def _by_owner(self, method: int, points: np.ndarray, owners: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """At each point's column of rates, or at the only column."""
        points, out = points.astype(float), np.empty(len(points))
        if len(out) < _POINTS_FOR_LANES:
            left: Any = slice(None)
        elif zinb_lanes(self._compiled("on_lanes"), method, points, False, owners, columns, _NONE, out):
            left = np.isnan(out)
        else:
            return out
        rows = columns.T[owners[left]] if columns.shape[1] > 1 else columns.T
        out[left] = self._singly(method, points[left], np.ascontiguousarray(rows))
        return out

    def _untabled(self, method: int, grid: Grid, points: np.ndarray) -> np.ndarray:
        """Rates that are given point by point are read where they lie."""
        out, per_point = np.empty(len(points)), grid.sets == len(points) >= _POINTS_FOR_LANES
        columns = grid.columns(slice(1 if per_point else None))
        sources = np.array([value.ctypes.data if per_point and value.ndim else 0 for value in grid.values])

        def job(part: slice) -> None:
            own, results = points[part], out[part]
            if not per_point:
                results[:] = self._by_owner(method, own, grid.owners(np.arange(part.start, part.stop)), columns)
                return
            are_integers = own.dtype == np.int64 and own.flags.writeable
            words = own.view(float) if are_integers else own.astype(float)
            filled, moved = len(own) - len(own) % LANE_COUNT, sources + 8 * part.start * (sources != 0)
            results[filled:], program = np.nan, self._compiled("on_lanes")
            unsolved = zinb_lanes(program, method, words, are_integers, _NONE, columns, moved, results[:filled])
            if unsolved or filled < len(own):
                left = np.flatnonzero(np.isnan(results))
                results[left] = self._singly(method, own[left].astype(float), grid.rows(left + part.start))

        in_parts(len(out), _POINTS_IN_A_PART, job)
        return out

    def _spans(self, grid: Grid, widths: float) -> np.ndarray:
        """How many counts hold nearly all of each law; the more `widths`, the more nearly."""
        laws = self._laws(grid.rows())
        mean, h = laws["mean"], laws["h"]
        with np.errstate(over="ignore"):
            return np.nan_to_num(mean + widths * (np.sqrt(mean * (1.0 + h)) + h + 1.0), nan=1.0, posinf=1e18) + 1.0

    def _table(self, method: int, grid: Grid, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reuse = grid.outer * grid.inner
        sizes = np.clip(spans, min(reuse // 64 + 2, 1024), reuse // 4).astype(np.int64)
        if method != LOGPMF or sizes.sum() < _ENTRIES_FOR_RATIOS:
            starts = run_starts(sizes)
            return starts, self._by_owner(method, *run_positions(starts), grid.columns())
        groups = (sizes + LANE_COUNT - 2) // LANE_COUNT
        places, owners = run_positions(run_starts(groups + 1))
        anchors = self._by_owner(LOGPMF, np.maximum(1.0 + LANE_COUNT * (places - 1.0), 0.0), owners, grid.columns())
        starts = run_starts(1 + LANE_COUNT * groups)
        log_table(self._laws(grid.rows()), starts, anchors, table := np.empty(starts[-1]))
        return starts, table

    def evaluate(self, method: int, x: Any, values: Sequence[Any]) -> Any:
        plain_rates = are_plain(values)
        if plain_rates and type(x) in SCALARS:
            self._address = address = self._address or self._routine.address(FLOAT)
            if (result := zinb_one(address, method, float(x), self._pack(*values))) == result:
                return np.float64(result)
        points = real_array("the count", x)
        if plain_rates and points.ndim == 1 and 0 < len(points) < _POINTS_FOR_TABLES:
            return self._by_owner(method, points, _NONE, np.array(values, float)[:, None])
        grid = arrange(self.domain, points.shape, values)
        points = grid.flat(points)
        if not _has_tables(grid):
            return self._untabled(method, grid, points).reshape(grid.shape)[()]
        if method == PPF:
            points = points.astype(float, copy=False)
            out, missed = tabled_quantiles(grid, *self._table(CDF, grid, self._spans(grid, 6.0)), points)
        else:
            out = np.empty(len(points))
            missed = _gather_into(out, grid, *self._table(method, grid, self._spans(grid, 3.0)), points)
        if len(missed):
            out[missed] = self._by_owner(method, points[missed], grid.owners(missed), grid.columns())
        return out.reshape(grid.shape)

    def rvs(self, size: Any, rng: Any, values: Sequence[Any]) -> Any:
        if size is None and are_plain(values):
            generator = np.random.default_rng(rng)
            drawn = self.evaluate(PPF, generator.random() or 2.0**-54, values)
            if drawn <= _LAST_EXACT:
                return np.int64(drawn)
            return drawn if np.isnan(drawn) else _as_counts(np.array([drawn]), generator)[0]
        if type(size) is int and 0 < size < _POINTS_FOR_TABLES and are_plain(values):
            columns = np.array(values, float)[:, None]
            if self._laws(columns.T)["mean"][0] <= _WIDE_MEAN:
                generator = np.random.default_rng(rng)
                return _as_counts(self._by_owner(PPF, open_uniform(generator, size), _NONE, columns), generator)
        return super().rvs(size, rng, values)

    def draws(self, grid: Grid, generator: np.random.Generator) -> np.ndarray:
        size, reuse = grid.outer * grid.sets * grid.inner, grid.outer * grid.inner
        if _has_tables(grid) and (spans := self._spans(grid, 8.0)).mean() < max(reuse, _WALKED_SPAN):
            starts, table = self._table(PMF, grid, spans)
            accumulate(starts, table)
            out, missed = tabled_draws(grid, starts, table, generator)
            uniforms = out.view(float)[missed]
            out[missed] = _as_counts(self._by_owner(PPF, uniforms, grid.owners(missed), grid.columns()), generator)
            return out
        if size > _POINTS_FOR_LANES and self._is_wide(grid):
            laws = self._laws(grid.rows())[None, :, None]
            if (laws["w"] >= 0.0).all() and not np.isnan(laws["mean"]).any():
                return _mixture_draws(laws, (grid.outer, grid.sets, grid.inner), generator)
        uniforms = open_uniform(generator, size)
        few = grid.sets == 1 and size < _POINTS_FOR_TABLES
        drawn = self._by_owner(PPF, uniforms, _NONE, grid.columns()) if few else self._untabled(PPF, grid, uniforms)
        return _as_counts(drawn, generator)

    def _is_wide(self, grid: Grid) -> bool:
        """Whether adding up probabilities would take longer than a gamma and a Poisson draw, judged on a sample."""
        sample = grid.rows(slice(None, None, grid.sets // 256 + 1))
        return bool(self._laws(sample)["mean"].sum() > _WIDE_MEAN * len(sample))

    def fused_score(self, x: Any, values: Sequence[Any], dtype: Any = float) -> np.ndarray | None:
        """The log-probabilities, then their derivatives by each parameter; None where one pass is no gain."""
        arrays = [
            real_array(*named) for named in zip(("the count", *self.domain.names, "capture"), (x, *values), strict=True)
        ]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        if self._jacobian is None or math.prod(shape) < _POINTS_FOR_LANES:
            return None
        out, has_left = fused(self._jacobian.address(LANES), arrays, shape, np.dtype(dtype))
        if has_left:
            left = np.flatnonzero(np.isnan(out[0]))
            points, *columns = (np.broadcast_to(array, shape).flat[left].astype(float) for array in arrays)
            rows, flat = np.column_stack(columns), out.reshape(len(out), -1)
            flat[0, left] = self._singly(LOGPMF, points, rows)
            flat[1:, left] = self._gradients(points, np.arange(len(rows)), rows).T
        return out

    def score(self, x: Any, values: Sequence[Any]) -> dict[str, Any]:
        names = self.domain.names
        if are_plain(values):
            self._dual_address = address = self._dual_address or self._routine.address(DUAL)
            if type(x) in SCALARS:
                if zinb_score_few(address, _pack_one(x), False, self._pack(*values), found := np.empty(len(names))):
                    return dict(zip(names, found))  # noqa: B905  # the keyword costs a tenth of the call
            elif type(x) is np.ndarray and x.ndim == 1 and len(x) < _POINTS_FOR_TABLES and x.dtype in _COUNT_TYPES:
                found = np.empty((len(names), len(x)))
                if zinb_score_few(address, x.tobytes(), x.dtype.kind == "i", self._pack(*values), found.ravel()):
                    return dict(zip(names, found))  # noqa: B905
        points = real_array("the count", x)
        shapes = [np.shape(value) for value in values]
        sets, size = (math.prod(np.broadcast_shapes(*shapes, *more)) for more in ((), (points.shape,)))
        if size < sets * _REUSE_FOR_TABLES and (fused_rows := self.fused_score(points, values)) is not None:
            return dict(zip(names, fused_rows[1:], strict=True))
        grid = arrange(self.domain, points.shape, values)
        points = grid.flat(points)
        if _has_tables(grid):
            starts = run_starts(np.minimum(self._spans(grid, 3.0), grid.outer * grid.inner // 4).astype(np.int64))
            scores, missed = np.empty((len(names), len(points))), _NONE  # one block, which takes fewer page faults
            for out, table in zip(scores, self._scores(*run_positions(starts), grid), strict=True):
                missed = _gather_into(out, grid, starts, table, points)
            for out, late in zip(scores, self._scores(points[missed], grid.owners(missed), grid), strict=True):
                out[missed] = late
        else:
            scores = self._scores(points, grid.owners(np.arange(len(points))), grid)
        return {name: out.reshape(grid.shape)[()] for name, out in zip(names, scores, strict=True)}

    def _scores(self, counts: np.ndarray, owners: np.ndarray, grid: Grid) -> np.ndarray:
        """A row for each parameter."""
        found = self.fused_score(counts, [value[owners] if value.ndim else value for value in grid.values])
        return np.ascontiguousarray(self._gradients(counts, owners, grid.rows()).T) if found is None else found[1:]

    def _gradients(self, counts: np.ndarray, owners: np.ndarray, rows: np.ndarray) -> np.ndarray:
        out, counts = np.empty((len(counts), len(self.domain.names))), counts.astype(float)
        program = self._compiled("on_duals")

        def job(part: slice) -> int:
            return zinb_scores(program, counts[part], owners[part], rows, np.empty(part.stop - part.start), out[part])

        if any(in_parts(len(counts), _POINTS_IN_A_PART, job)):
            for group, values in self._outside(rows, owners):
                out[group] = np.transpose(list(self._levels.score(counts[group], values).values()))
        return out

    def _summary(self, weights: np.ndarray, otherwise: Callable[..., Any], values: Sequence[Any]) -> Any:
        grid = arrange(self.domain, (), values)
        out = np.empty(grid.sets)

        def job(part: slice) -> None:
            rows = grid.rows(part)
            if zinb_moments(self._compiled("on_floats"), weights, rows, out[part]):
                for group, rates in self._outside(rows, np.arange(len(rows))):
                    out[part][group] = otherwise(rates)

        in_parts(grid.sets, _POINTS_IN_A_PART // 4, job)
        return out.reshape(grid.shape)[()]

    def moment(self, order: Any, values: Sequence[Any]) -> Any:
        order = checked_order(order)
        return self._summary(stirling_numbers(order), lambda rates: self._levels.moment(order, rates), values)

    def var(self, values: Sequence[Any]) -> Any:
        return self._summary(_VARIANCE, self._levels.var, values)


def _has_tables(grid: Grid) -> bool:
    reuse = grid.outer * grid.inner
    return reuse >= _REUSE_FOR_TABLES and reuse * grid.sets >= _POINTS_FOR_TABLES


def _gather_into(out: np.ndarray, grid: Grid, starts: np.ndarray, table: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns the positions that the table does not cover."""
    starts = starts.view(np.uint64)
    counts = counts if counts.dtype.isnative and counts.dtype.char not in "eg" else counts.astype(float)
    return scan_parts(out, lambda at, missed: gather(counts[at], grid.inner, at.start, starts, table, out[at], missed))


def _as_counts(quantiles: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A quantile stands also for the whole numbers just below it that are no floats, and the law is flat there."""
    if not len(quantiles) or quantiles[quantiles.argmax()] <= _LAST_EXACT:  # `max` is slow to call
        return quantiles.astype(np.int64)
    draws, large = whole_numbers(quantiles), quantiles > _LAST_EXACT
    draws[large] -= generator.integers(np.spacing(quantiles[large]).astype(np.int64))
    return draws


def _mixture_draws(laws: np.ndarray, shape: tuple[int, ...], generator: np.random.Generator) -> np.ndarray:
    """A Poisson count whose mean is gamma distributed."""
    mean, h, keep = laws["mean"], laws["h"], laws["keep"]
    overdispersed = h > 1e-30 * mean
    scale = np.where(overdispersed, h, 1.0)
    with np.errstate(over="ignore"):
        intensity = np.where(overdispersed, gamma_draws(mean / scale, shape, generator) * scale, mean)
    return poisson_draws(np.where(generator.random(shape) < keep, intensity, 0.0), generator)
