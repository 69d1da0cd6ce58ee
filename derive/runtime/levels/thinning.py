"""From a finished sweep to the law of the observed count: normalised, thinned and zero-inflated.

A table has a mantissa, a float or a dual, and a power of two for each count. So no probability underflows.
"""

import math
from typing import Any

import numpy as np

from ..codes import BAD_INFLATION, SOLVED, TOO_LONG
from ..simd.calls import check_interrupt
from ..simd.compiling import inlined, inner
from ..simd.elementary import log
from ..simd.primitives import cast_like, exponent_of, floats_in, floor, load, primal, store, two_to
from .sweep import FIRST_ROW, HEAD, ROW, ROW_WIDTH
from .truncation import settle

_MOST_THINNING_TERMS = 2e9


@inlined
def as_probability(mantissa: Any, exponent: float) -> Any:
    half = floor(0.5 * exponent)
    return mantissa * two_to(half) * two_to(exponent - half)


@inlined
def as_logarithm(mantissa: Any, exponent: float) -> Any:
    shift = exponent_of(primal(mantissa)) + 1.0 if exponent != 0.0 else 0.0
    return log(mantissa * two_to(-shift)) + (exponent + shift) * math.log(2.0)


@inner
def normalise(program: Any, work: Any, size: int, lane: int, length: int, model: Any, table: Any) -> None:
    mantissas, exponents = table
    scale, peak = 1.0 / load(work, HEAD.total * size + lane, model), work[HEAD.peak * size + lane]
    row, step = program[FIRST_ROW] * size + lane, program[ROW_WIDTH] * size
    for n in range(length):
        store(mantissas, n * floats_in(model), load(work, row + ROW.seen * size, model) * scale)
        exponents[n] = load(work, row + ROW.exponent * size, 0.0) - peak
        row += step


@inner
def _thinned(count: int, chance: Any, start: Any, table: Any, length: int, share: float) -> tuple[Any, float, int]:
    """The sum over n of P(n) C(n, count) c^count (1 - c)^(n - count), and the last n with more than `share` of it."""
    (mantissas, exponents), (binomial, power_of_two) = table, start
    lost, total, unit, last = 1.0 - chance, cast_like(chance, 0.0), -1e18, 0
    for n in range(count, length):
        term, exponent = binomial * load(mantissas, n * floats_in(chance), chance), power_of_two + exponents[n]
        if exponent > unit and term > 0.0:
            total, unit = total * two_to(unit - exponent), exponent
        term = term * two_to(min(exponent - unit, 1023.0))
        total = total + term
        if term > share * total:
            last = n
        binomial = binomial * (lost * ((n + 1.0) / (n + 1.0 - count)))
        if binomial > 1e30 or 0.0 < binomial < 1e-30:
            shift = exponent_of(primal(binomial))
            binomial, power_of_two = binomial * two_to(-shift), power_of_two + shift
    return total, unit if total > 0.0 else 0.0, last


@inner
def _thin(chance: Any, table: Any, length: int, wanted: int) -> None:
    """Thin the first `wanted` entries in place."""
    start = cast_like(chance, 1.0), 0.0
    for count in range(wanted):
        check_interrupt((count + 1) * length % 2**19 < length)
        total, unit, _ = _thinned(count, chance, start, table, length, 1.0)
        store(table[0], count * floats_in(chance), total)
        table[1][count] = unit
        following = start[0] * chance
        shift = exponent_of(primal(following)) if following > 0.0 else 0.0
        start = following * two_to(-shift), start[1] + shift


@inner
def inflate(work: Any, size: int, lane: int, length: int, model: Any, table: Any) -> int:
    """Add to the count 0 what is not seen, and apply the zero inflation."""
    mantissas, exponents = table
    kept, inflation = load(work, HEAD.kept * size + lane, model), load(work, HEAD.inflation * size + lane, model)
    unseen = load(work, HEAD.unseen * size + lane, model) / load(work, HEAD.total * size + lane, model)
    extra, zero = inflation + kept * unseen, kept * load(mantissas, 0, model)
    if extra == 0.0:  # it may still have a derivative
        zero = zero + extra * two_to(min(-exponents[0], 1023.0))
    else:
        zero, exponents[0] = extra + as_probability(zero, exponents[0]), 0.0
    if zero < 0.0:
        if zero < 1e-13 * inflation:
            return BAD_INFLATION
        zero = cast_like(model, 0.0)
    store(mantissas, 0, zero)
    if floats_in(model) > 1 or kept != 1.0:
        for n in range(1, length):
            store(mantissas, n * floats_in(model), kept * load(mantissas, n * floats_in(model), model))
    return SOLVED


@inlined
def with_room(table: Any, length: int, model: Any) -> Any:
    return table if len(table[1]) >= length else (np.empty(length * floats_in(model)), np.empty(length))


@inner
def _is_thinned(work: Any, size: int) -> bool:
    thinned = work[HEAD.thinning * size] != 1.0
    for slope in range(1, size):
        thinned |= work[HEAD.thinning * size + slope] != 0.0
    return thinned


@inner
def observe(
    program: Any, address: int, rates: Any, least: int, need: int, whole: bool, goal: Any, model: Any, space: Any
) -> tuple[int, int, Any]:
    """The table up to the count `need`, or if `whole`, as far as the sum beyond that count needs it.

    Returns a status, the table's length, and the space (workspace, table). Counts past the length have probability 0.
    """
    (work, table), size, deep = space, floats_in(model), need
    while True:
        status, top, work = settle(program, address, (size, 1), rates, least, deep, goal, work)
        if status != SOLVED:
            return status, 0, (work, table)
        length = top + 1 if whole else min(need, top) + 1
        table = with_room(table, top + 1, model)
        if not _is_thinned(work, size):
            normalise(program, work, size, 0, length, model, table)
            break
        normalise(program, work, size, 0, top + 1, model, table)
        chance = load(work, HEAD.thinning * size, model)
        if whole:
            expected = primal(chance) * top
            length = min(length, int(max(expected, need) + 9.0 * math.sqrt(expected)) + 40)
        if float(length) * top > _MOST_THINNING_TERMS:
            return TOO_LONG, 0, (work, table)
        # A trial on the highest count shows whether the levels reach far enough; its scale does not matter.
        last = _thinned(min(need, top), chance, (cast_like(model, 1.0), 0.0), table, top + 1, 2.0 ** -goal[0])[2]
        reached = last + (top - deep) // 8 < top
        if top < deep or (reached and (last <= deep or not whole)):
            _thin(chance, table, top + 1, length)
            break
        deep = last + last // 8 if reached else top
    return inflate(work, size, 0, length, model, table), length, (work, table)
