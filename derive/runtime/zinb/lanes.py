"""The common cases of the ZINB, eight elements at a time. Whatever needs care is left as NaN for `zinb_fill`."""

import math
from typing import Any

import numpy as np

from ..codes import LOGPMF, PMF, PPF, QUANTILE_SLACK, SF
from ..programs import read_program
from ..simd.arithmetic import LANE_COUNT
from ..simd.calls import run_routine_at
from ..simd.compiling import inlined, kernel
from ..simd.elementary import absolute, exp, expm1, log, minimum
from ..simd.primitives import any_lane, as_lanes, floor, load, load_record, prefetch, store, where
from ..simd.separate import separate
from .negative_binomial import FEW, log_p0, log_saddle, ratio_to_p0
from .scalar import Zinb, is_finite_law

_BLOCK = 264  # no power of two, so that the rows do not contend for the same cache sets
_LAW_SIZE = len(Zinb._fields)
# The rows of a block. The laws lie in the last ones as the routine writes them, a group of lanes after another.
_POINT, _LOG_P0, _RESULT, _LAW = range(4)
_LONGEST_SUM, _LONGEST_WALK = 128, 512
_RECIPROCALS = 1.0 / np.arange(1, _LONGEST_WALK + 1)


@inlined
def _inflated_p0(law: Zinb, p0: Any) -> Any:
    """P(0), from the uninflated one; NaN if it is no law, underflows or cancels."""
    _, _, _, keep, base, weight, exponent = law
    extra = exp(exponent) if any_lane(exponent > -math.inf) else as_lanes(0.0)
    probability = base + (weight * extra + keep * (p0 - extra))
    return where(is_finite_law(law) & (probability > 1e-280) & (probability > -base), probability, math.nan)


@inlined
def _summed_tail(upper: bool, count: Any, law: Zinb, log_zero: Any) -> Any:
    """By adding up probabilities, unless the upper tail is so small that it would cancel."""
    mean, h, keep = law.mean, law.h, law.keep
    term, q, below = exp(log_zero), 1.0 / (1.0 + h), as_lanes(0.0)
    zero, positive = _inflated_p0(law, term), -expm1(log_zero)
    count = where((count <= _LONGEST_SUM) & (log_zero > -200.0) & (zero > 0.0), count, math.nan)
    for j in range(_LONGEST_SUM):
        if not any_lane(count >= j + 1):
            break
        term = term * ((mean + j * h) * (q * _RECIPROCALS[j]))
        below = below + where(count >= j + 1, term, 0.0)
    above = keep * (positive - below)
    value = minimum(above, 1.0) if upper else where(above < 0.5, 1.0 - above, zero + keep * below)
    return where((count >= 0.0) & (positive - below > 0.01 * positive), value, math.nan)


@inlined
def _walk(probability: Any, law: Zinb, log_zero: Any) -> Any:
    """The quantile, by adding up probabilities. Where rounding could change it, NaN."""
    mean, h, keep = law.mean, law.h, law.keep
    p0, q = exp(log_zero), 1.0 / (1.0 + h)
    sure = (log_zero > -600.0) & (mean < _LONGEST_WALK) & (probability > 0.0) & (probability < 1.0)
    total, term = where(sure, _inflated_p0(law, p0), math.nan), keep * p0
    under, over = probability * (1.0 - 2 * QUANTILE_SLACK), probability * (1.0 + QUANTILE_SLACK)
    least, most = as_lanes(0.0), as_lanes(0.0)
    for j in range(_LONGEST_WALK):
        if not any_lane(total < over):
            break
        least, most = least + where(total < under, 1.0, 0.0), most + where(total < over, 1.0, 0.0)
        term = term * ((mean + j * h) * (q * _RECIPROCALS[j]))
        total = total + term
    return where((total >= over) & (least == most), least, math.nan)


@inlined
def _row(block: Any, row: int, i: int) -> Any:
    return load(block, row * _BLOCK + i, as_lanes(0.0))


@inlined
def _law_in(block: Any, i: int) -> Zinb:
    return load_record(Zinb, block, _LAW * _BLOCK + i * _LAW_SIZE, LANE_COUNT, as_lanes(0.0))


@inlined
def _field_at(i: int, field: int) -> int:
    lane = i & (LANE_COUNT - 1)
    return _LAW * _BLOCK + (i - lane) * _LAW_SIZE + field * LANE_COUNT + lane


@separate
def _add_saddles(size: int, block: Any, places: Any) -> None:
    """The large counts of a block are moved together first, so that no lane idles."""
    many = np.uint64(0)
    for i in range(np.uint64(size)):
        places[many] = i
        many += np.uint64(block[_POINT, i] > FEW)
    for i in range(np.int64(many)):
        place = np.int64(places[i])
        store(block, i, load(block, place, 0.0))
        for field in range(3):  # the mean, h and residual
            store(block, _field_at(i, field), load(block, _field_at(place, field), 0.0))
    for i in range(0, np.int64(many), LANE_COUNT):
        count, law = _row(block, _POINT, i), _law_in(block, i)
        store(block, i, log_saddle(where(count > FEW, count, FEW), law.mean, law.h, law.residual))
    for i in range(many):
        block[_RESULT, places[i]] += block[_POINT, i]


@inlined
def _log_masses(size: int, block: Any, places: Any) -> None:
    for i in range(0, size, LANE_COUNT):
        store(block, _RESULT * _BLOCK + i, _inflated_p0(_law_in(block, i), exp(_row(block, _LOG_P0, i))))
    for i in range(0, size, LANE_COUNT):
        count, zero, law = _row(block, _POINT, i), _row(block, _RESULT, i), _law_in(block, i)
        # P(0) at 0, P(count) over the uninflated P(0) up to FEW, and 1 - w above.
        value = where(count == 0.0, zero, law.keep * where(count > FEW, 1.0, ratio_to_p0(count, law.mean, law.h)))
        store(
            block, _RESULT * _BLOCK + i, where((zero > 0.0) & (count >= 0.0) & (count == floor(count)), value, math.nan)
        )
    for i in range(0, size, LANE_COUNT):
        count = _row(block, _POINT, i)
        log_zero = where((count > 0.0) & (count <= FEW), _row(block, _LOG_P0, i), 0.0)
        store(block, _RESULT * _BLOCK + i, log(_row(block, _RESULT, i)) + log_zero)
    _add_saddles(size, block, places)


@separate
def _sums(method: int, size: int, block: Any) -> None:
    for i in range(0, size, LANE_COUNT):
        point, log_zero, law = _row(block, _POINT, i), _row(block, _LOG_P0, i), _law_in(block, i)
        value = _walk(point, law, log_zero) if method == PPF else _summed_tail(method == SF, point, law, log_zero)
        store(block, _RESULT * _BLOCK + i, value)


@inlined
def _fill_laws(address: int, start: int, size: int, rates: Any, lane_rates: Any, block: Any) -> None:
    owners, columns, sources = rates
    width, sets = columns.shape
    for j in range(width):
        source, shared = sources[j] if len(sources) else 0, as_lanes(columns[j, 0])
        for i in range(0, size, LANE_COUNT):
            at = i * width + j * LANE_COUNT
            if source or sets == 1:
                store(lane_rates, at, load(source, start + i, shared) if source else shared)
            else:
                for lane in range(LANE_COUNT):
                    owner = owners[np.uint64(start + min(i + lane, size - 1))]
                    lane_rates[np.uint64(at + lane)] = columns[j, np.uint64(owner)]
    for i in range(0, size, LANE_COUNT):
        run_routine_at(address, lane_rates, i * width, block, _LAW * _BLOCK + i * _LAW_SIZE)


@kernel
def zinb_lanes(
    packed: Any, method: int, points: Any, are_integers: bool, owners: Any, columns: Any, sources: Any, out: Any
) -> int:
    """The function at each point and its owner's column of rates, or the only column. Returns how many are left as NaN.

    With `are_integers`, the points are int64 that are viewed as floats.
    Where `sources` has an address, that rate is read from there, one for each point; they must then fill the lanes.
    The work goes through a block in short passes, so that the processor can overlap one group's chain with the next.
    """
    block, places, left = np.zeros((_LAW + _LAW_SIZE, _BLOCK)), np.empty(_BLOCK, np.uint64), 0
    lane_rates, results = np.empty(len(columns) * _BLOCK), block[_RESULT]
    for start in range(0, len(out), _BLOCK):
        size = min(_BLOCK, len(out) - start)
        for i in range(size):
            store(block, i, float(load(points, start + i, 0)) if are_integers else load(points, start + i, 0.0))
        _fill_laws(read_program(packed).on_lanes, start, size, (owners, columns, sources), lane_rates, block)
        for i in range(0, size, LANE_COUNT):
            prefetch(points, start + _BLOCK + i)  # what is needed next arrives while this block is worked on
            prefetch(out, start + i)
            for j in range(len(sources)):
                prefetch(sources[j], (start + _BLOCK + i) * (sources[j] != 0))
            law = _law_in(block, i)
            store(block, _LOG_P0 * _BLOCK + i, log_p0(law.mean, law.h))
        if method in (LOGPMF, PMF):
            _log_masses(size, block, places)
        else:
            _sums(method, size, block)
        if method == PMF:
            for i in range(0, size, LANE_COUNT):
                value = _row(block, _RESULT, i)  # what would be subnormal is left
                store(block, _RESULT * _BLOCK + i, where(absolute(value + 730.0) > 30.0, exp(value), math.nan))
        for i in range(np.uint64(size)):
            out[np.uint64(start) + i] = value = results[i]
            left += value != value
    return left


@kernel
def log_table(laws: Any, starts: Any, anchors: Any, table: Any) -> None:
    """log P(n) for each of the laws, in its run of a ragged table, from the ratios of successive probabilities.

    A run has the count 0 and then whole groups of lanes. `anchors` has the value at 0 and at the start of each group,
    so that no rounding error is carried far. What is out of range is left as NaN.
    """
    at = 0
    for owner in range(len(laws)):
        start, stop, mean, h = starts[owner], starts[owner + 1], laws[owner].mean, laws[owner].h
        for first in range(start + 1, stop, LANE_COUNT):
            ratio = 1.0
            for lane in range(LANE_COUNT):
                store(table, first + lane, ratio)
                count = float(first - start + lane)
                ratio *= (mean + count * h) / ((count + 1.0) * (1.0 + h))
        table[start], at = anchors[at], at + 1
        for first in range(start + 1, stop, LANE_COUNT):
            store(table, first, log(load(table, first, as_lanes(0.0))) + anchors[at])
            at += 1
