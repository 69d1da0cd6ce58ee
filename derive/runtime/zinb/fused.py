"""The log-probability and its gradient in one pass, eight elements at a time, on arrays as they lie in memory.

With L = log(1 + h) and D the sum of 1/(mean + j h) over j < n, the negative binomial's log P(n) has the derivatives

    by the mean: D - L/h;     by h: (n - mean D)/h - n/(1 + h) + mean (L/h - 1/(1 + h))/h.

A model's routine gives the derivatives of the mean, h and w by its rates. Whatever needs care is left as NaN.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..simd.arithmetic import LANE_COUNT
from ..simd.calls import run_routine_at
from ..simd.compiling import inlined, kernel
from ..simd.elementary import absolute, exp, expm1, log, log1p, minimum
from ..simd.primitives import (
    any_lane,
    as_lanes,
    floor,
    load,
    load_converted,
    load_record,
    polynomial,
    store,
    store_converted,
    where,
)
from ..threads import in_parts
from .negative_binomial import FEW, log_saddle

_BLOCK, _ROW = 256, 264  # elements at a time, and the room for them
# The rows of a block; the large counts have four.
_COUNT, _PER_MEAN, _PER_H, _Q, _LOG_KEPT, _P0, _POSITIVE, _RATIO, _SUM, _VALUE, _LARGE = range(11)
_TYPES = (np.float64, np.float32, np.int64)
_SMALL_H, _MOST = 0.01, 1e4  # below the one and above the other, terms cancel
_POINTS_IN_A_PART = 2**15
_SLOPE_SERIES = tuple((-1) ** k * (k + 1) / (k + 2) for k in range(8))  # of (L/h - 1/(1 + h))/h
_DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)
_RECIPROCALS = 1.0 / np.arange(1, FEW + 1)


class _Law(NamedTuple):
    """What the routine writes first. The derivatives of the mean, h and w by each rate follow."""

    mean: Any
    h: Any
    residual: Any
    keep: Any
    w: Any


class _By(NamedTuple):
    """The derivatives by one rate."""

    mean: Any
    h: Any
    w: Any


_FIELDS = len(_Law._fields)


@inlined
def _row(block: Any, row: int, i: int) -> Any:
    return load(block, row * _ROW + i, as_lanes(0.0))


@inlined
def _put(block: Any, row: int, i: int, value: Any) -> None:
    store(block, row * _ROW + i, value)


@inlined
def _law(laws: Any, i: int, width: int) -> _Law:
    return load_record(_Law, laws, i * width, LANE_COUNT, as_lanes(0.0))


@inlined
def _read(source: Any, row: int, first: int, size: int, last: int, into: Any, offset: int, stride: int) -> None:
    """A source is an address, the bytes between rows and between columns, and a position in `_TYPES`."""
    address, step, kind = source[0] + row * source[1], source[2], source[3]
    for i in range(0, size, LANE_COUNT):
        at = address + min(first + i, last) * step
        if step == 0:
            value = as_lanes(load(at, 0, 0.0))
        elif kind == 0:
            value = load_converted(at, 0.0)
        else:
            value = load_converted(at, np.float32(0.0)) if kind == 1 else load_converted(at, np.int64(0))
        store(into, offset + i * stride, value)


@inlined
def _digamma_excess(inverse: Any) -> Any:
    """log x - digamma(x), from 1/x, for x >= FEW."""
    return inverse * (0.5 + inverse * polynomial(inverse * inverse, _DIGAMMA_SERIES))


@inlined
def _large_counts(size: int, block: Any, laws: Any, width: int, places: Any) -> None:
    """They are moved together first, so that no lane idles."""
    many = 0
    for i in range(size):
        places[np.uint64(many)] = i
        many += block[np.uint64(_COUNT * _ROW + i)] > FEW
    for k in range(many):
        i, lane = places[k], places[k] & (LANE_COUNT - 1)
        block[_LARGE * _ROW + k] = block[_COUNT * _ROW + i]
        for field in range(3):
            block[(_LARGE + 1 + field) * _ROW + k] = laws[(i - lane) * width + field * LANE_COUNT + lane]
    for k in range(0, many, LANE_COUNT):
        count, mean, h = _row(block, _LARGE, k), _row(block, _LARGE + 1, k), _row(block, _LARGE + 2, k)
        count = where(count > FEW, count, FEW)
        low, high = h / (mean + FEW * h), h / (mean + count * h)
        rest = (log1p((count - FEW) * low) + (_digamma_excess(low) - _digamma_excess(high))) / h
        _put(block, _LARGE, k, log_saddle(count, mean, h, _row(block, _LARGE + 3, k)))
        _put(block, _LARGE + 1, k, where(h > 0.0, rest, (count - FEW) / mean))
    for k in range(many):
        block[_LOG_KEPT * _ROW + places[k]] = block[_LARGE * _ROW + k]
        block[_SUM * _ROW + places[k]] += block[(_LARGE + 1) * _ROW + k]


@inlined
def _stepped(ratio: Any, derivative: Any, count: Any, law: _Law, q: Any, first: int) -> tuple[Any, Any]:
    """Four more factors, where the count has them."""
    for j in range(4):
        step = where(count > first + j, q * _RECIPROCALS[np.uint64(first + j)], 0.0)
        factor = where(count > first + j, (law.mean + (first + j) * law.h) * step, 1.0)
        ratio, derivative = ratio * factor, derivative * factor + ratio * step
    return ratio, derivative


@inlined
def _values(size: int, block: Any, laws: Any, width: int, places: Any) -> None:
    """In short passes, so that the processor can overlap one group's chain with the next."""
    for i in range(0, size, LANE_COUNT):
        law = _law(laws, i, width)
        per_h = where(law.h > 1e-100, 1.0 / law.h, 0.0)
        per_mean = where(law.h > 1e-100, log1p(law.h) * per_h, 1.0)
        _put(block, _PER_H, i, where(law.h < _SMALL_H, where(law.h == 0.0, 0.0, math.nan), per_h))
        _put(block, _PER_MEAN, i, per_mean)
        _put(block, _Q, i, 1.0 / (1.0 + law.h))
        _put(block, _LOG_KEPT, i, -law.mean * per_mean)
    for i in range(0, size, LANE_COUNT):
        log_p0 = _row(block, _LOG_KEPT, i)
        _put(block, _P0, i, where(absolute(log_p0 + 720.0) > 30.0, exp(log_p0), math.nan))  # no subnormal is trusted
        _put(block, _POSITIVE, i, -expm1(log_p0))
    has_large = False
    for i in range(0, size, LANE_COUNT):
        count, law, q = _row(block, _COUNT, i), _law(laws, i, width), _row(block, _Q, i)
        # P(count)/P(0), and its derivative by the mean.
        ratio, derivative = _stepped(as_lanes(1.0), as_lanes(0.0), count, law, q, 0)
        for first in range(4, FEW, 4):
            if not any_lane(count > first):
                break
            ratio, derivative = _stepped(ratio, derivative, count, law, q, first)
            has_large |= any_lane(count > FEW)
        is_count = count == floor(minimum(absolute(count), as_lanes(_MOST)))
        _put(block, _SUM, i, where(is_count, where(ratio > 1e-280, derivative / ratio, math.nan), math.nan))
        _put(block, _RATIO, i, where(count > FEW, 1.0, ratio))
    if has_large:
        _large_counts(size, block, laws, width, places)
    for i in range(0, size, LANE_COUNT):
        count, law = _row(block, _COUNT, i), _law(laws, i, width)
        positive = law.keep * _row(block, _POSITIVE, i)
        zero = where(positive < 0.5, 1.0 - positive, law.w + law.keep * _row(block, _P0, i))
        # At 0, what rounding took from 1 - positive.
        added = where(count > 0.0, _row(block, _LOG_KEPT, i), where(positive < 0.5, (1.0 - zero) - positive, 0.0))
        _put(block, _VALUE, i, log(where(count > 0.0, law.keep * _row(block, _RATIO, i), zero)) + added)
        _put(block, _RATIO, i, 1.0 / where(count > 0.0, law.keep, zero))


@kernel
def zinb_fused(address: int, sources: Any, columns: int, first: int, stop: int, targets: Any, item_size: int) -> bool:
    """For the blocks from `first` to `stop`. Returns whether a log-probability is left as NaN.

    The sources are the counts, the rates and the capture. The targets are the addresses of C arrays: the
    log-probabilities, and the derivatives by each rate.
    """
    rates, width, doubt = len(sources) - 1, _FIELDS + 3 * (len(targets) - 1), as_lanes(0.0)
    block, places = np.ones((_LARGE + 4) * _ROW), np.empty(_ROW, np.int64)
    lane_rates, laws = np.empty(rates * _BLOCK), np.empty(width * _BLOCK)
    in_a_row, last = (columns + _BLOCK - 1) // _BLOCK, columns - LANE_COUNT  # the last group overlaps the one before
    for number in range(first, stop):
        row, start = number // in_a_row, number % in_a_row * _BLOCK
        size = (min(_BLOCK, columns - start) + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT
        _read(sources[0], row, start, size, last, block, _COUNT * _ROW, 1)
        for j in range(rates):
            _read(sources[1 + j], row, start, size, last, lane_rates, j * LANE_COUNT, rates)
        for i in range(0, size, LANE_COUNT):
            run_routine_at(address, lane_rates, i * rates, laws, i * width)
        _values(size, block, laws, width, places)
        for i in range(0, size, LANE_COUNT):
            count, law, total = _row(block, _COUNT, i), _law(laws, i, width), _row(block, _SUM, i)
            per_mean, q, inverse = _row(block, _PER_MEAN, i), _row(block, _Q, i), _row(block, _RATIO, i)
            per_h = _row(block, _PER_H, i)
            slope = where(law.h < _SMALL_H, polynomial(law.h, _SLOPE_SERIES), (per_mean - q) * per_h)
            share = where(count > 0.0, 1.0, law.keep * _row(block, _P0, i) * inverse)
            by_mean = share * (total - per_mean)
            by_h = share * (where(count > 1.0, (count - law.mean * total) * per_h, 0.0) - count * q + law.mean * slope)
            by_w = inverse * where(count > 0.0, -1.0, _row(block, _POSITIVE, i))
            value = _row(block, _VALUE, i) + (by_mean + by_h + by_w) * 0.0
            value = where(minimum(law.w, minimum(law.h, law.mean - 1e-300)) >= 0.0, value, math.nan)
            doubt = doubt + value * 0.0
            at = (row * columns + min(start + i, last)) * item_size
            for j in range(len(targets)):
                if j:
                    by = load_record(_By, laws, i * width + (_FIELDS + 3 * j - 3) * LANE_COUNT, LANE_COUNT, value)
                    value = by_mean * by.mean + by_h * by.h + by_w * by.w
                if item_size == 8:
                    store_converted(targets[j] + at, value, 0.0)
                else:
                    store_converted(targets[j] + at, value, np.float32(0.0))
    return any_lane(where(doubt == 0.0, 0.0, 1.0) > 0.0)


def _source(array: np.ndarray, shape: tuple[int, ...], rows: int) -> tuple[np.ndarray, list[int]]:
    """The array as rows, which must be kept alive, and its description for `_read`."""
    if array.shape != shape:
        array = np.broadcast_to(array.astype(float) if array.shape[-1:] != shape[-1:] else array, shape)
    table = array.reshape(rows, -1)
    is_read = table.dtype == float if table.strides[1] == 0 else table.strides[1] == table.itemsize
    if not is_read or table.dtype not in _TYPES:
        table = np.ascontiguousarray(table, float)
    return table, [table.ctypes.data, *table.strides, _TYPES.index(table.dtype)]


def fused(address: int, arrays: Sequence[np.ndarray], shape: tuple[int, ...], dtype: np.dtype) -> tuple[Any, bool]:
    """From the counts, the rates and the capture: the log-probabilities and then each derivative, along a first axis.

    And whether any log-probability is left as NaN. There must be at least eight elements.
    """
    rows = math.prod(shape[:-1]) if shape[-1] >= _BLOCK // 4 else 1
    tables, sources = zip(*(_source(array, shape, rows) for array in arrays), strict=True)
    out, columns = np.empty((len(arrays) - 1, *shape), dtype), tables[0].shape[1]
    described, targets = np.array(sources), out.ctypes.data + out.strides[0] * np.arange(len(out))

    def job(part: slice) -> bool:
        return zinb_fused(address, described, columns, part.start, part.stop, targets, out.itemsize)

    return out, any(in_parts(rows * -(-columns // _BLOCK), _POINTS_IN_A_PART // _BLOCK, job))
