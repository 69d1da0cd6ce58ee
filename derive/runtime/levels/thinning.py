"""From a finished sweep to the law of the observed count: normalised, thinned and zero-inflated."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..codes import BAD_INFLATION, SOLVED, TOO_LONG
from ..programs import Program
from ..simd.calls import check_interrupt
from ..simd.compiling import inlined, inner
from ..simd.elementary import log
from ..simd.primitives import cast_like, exponent_of, floats_in, floor, load, primal, store, two_to
from ..simd.separate import separate
from .truncation import SweepGoal, settle
from .workspace import Header, Workspace, header, level_row

_MOST_THINNING_TERMS = 2e9


class Probabilities(NamedTuple):
    """A mantissa, which is a float or a dual, and a power of two for each count. So none underflows."""

    mantissas: Any
    exponents: Any


@inlined
def new_table(length: int, size: int) -> Probabilities:
    return Probabilities(np.empty(length * size), np.empty(length))


@inlined
def as_probability(mantissa: Any, exponent: float) -> Any:
    half = floor(0.5 * exponent)
    return mantissa * two_to(half) * two_to(exponent - half)


@inlined
def as_logarithm(mantissa: Any, exponent: float) -> Any:
    shift = exponent_of(primal(mantissa)) + 1.0 if exponent != 0.0 else 0.0
    return log(mantissa * two_to(-shift)) + (exponent + shift) * math.log(2.0)


@inner
def normalised(work: Workspace, lane: int, length: int, like: Any, table: Probabilities) -> Probabilities:
    """The first levels' probabilities, in that table if it has room."""
    if len(table.exponents) < length:
        table = new_table(length, floats_in(like))
    head = header(work, lane, like)
    scale = 1.0 / head.total
    for n in range(length):
        row = level_row(work, lane, n, like)
        store(table.mantissas, n * floats_in(like), row.seen * scale)
        table.exponents[n] = primal(row.exponent) - primal(head.peak)
    return table


@inner
def _thinned(count: int, p: Any, start: Any, table: Probabilities, length: int, share: float) -> tuple[Any, float, int]:
    """The sum over n of P(n) C(n, count) p^count (1 - p)^(n - count), and the last n with more than `share` of it."""
    (mantissas, exponents), (binomial, power_of_two) = table, start
    lost, total, unit, last = 1.0 - p, cast_like(p, 0.0), -1e18, 0
    for n in range(count, length):
        term, exponent = binomial * load(mantissas, n * floats_in(p), p), power_of_two + exponents[n]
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


@separate
def _last_source(count: int, p: Any, table: Probabilities, length: int, bits: float) -> int:
    """The last level that adds to the thinned count, within so many bits."""
    return _thinned(count, p, (cast_like(p, 1.0), 0.0), table, length, 2.0**-bits)[2]


@separate
def _thin(p: Any, table: Probabilities, length: int, wanted: int) -> None:
    """Thin the first `wanted` entries in place."""
    power, exponent = cast_like(p, 1.0), 0.0  # p^count
    for count in range(wanted):
        check_interrupt((count + 1) * length % 2**19 < length)
        total, table.exponents[count], _ = _thinned(count, p, (power, exponent), table, length, 1.0)
        store(table.mantissas, count * floats_in(p), total)
        following = power * p
        shift = exponent_of(primal(following)) if following > 0.0 else 0.0
        power, exponent = following * two_to(-shift), exponent + shift


@inner
def inflate(head: Header, length: int, table: Probabilities) -> int:
    """Add to the count 0 what is not seen, and apply the zero inflation."""
    (mantissas, exponents), kept = table, head.kept
    extra, zero = head.inflation + kept * (head.unseen / head.total), kept * load(mantissas, 0, kept)
    if extra == 0.0:  # it may still have a derivative
        zero = zero + extra * two_to(min(-exponents[0], 1023.0))
    else:
        zero, exponents[0] = extra + as_probability(zero, exponents[0]), 0.0
    if zero < 0.0:
        if zero < 1e-13 * head.inflation:
            return BAD_INFLATION
        zero = cast_like(kept, 0.0)
    store(mantissas, 0, zero)
    if floats_in(kept) > 1 or kept != 1.0:
        for n in range(1, length):
            store(mantissas, n * floats_in(kept), kept * load(mantissas, n * floats_in(kept), kept))
    return SOLVED


@inner
def _is_thinned(work: Workspace) -> bool:
    """Also by a probability of 1 that has derivatives."""
    thinned = header(work, 0, 0.0).thinning != 1.0
    for derivative in range(1, work.size):
        thinned |= header(work, derivative, 0.0).thinning != 0.0
    return thinned


@inner
def observe(
    program: Program, rates: Any, least: int, need: int, with_tail: bool, goal: SweepGoal, like: Any, scratch: Any
) -> tuple[int, int, Any]:
    """The table up to the count `need`, or `with_tail`, as far as the sum beyond that count needs it.

    Returns a status, the table's length, and the scratch (workspace, table). Past the length, probabilities are 0.
    """
    (work, table), deep = scratch, need
    address = program.on_duals if floats_in(like) > 1 else program.on_floats
    while True:
        status, top, work = settle(program, address, rates, least, deep, goal, work)
        if status != SOLVED:
            return status, 0, (work, table)
        length, is_thinned = top + 1 if with_tail else min(need, top) + 1, _is_thinned(work)
        table = normalised(work, 0, top + 1 if is_thinned else length, like, table)
        if not is_thinned:
            break
        p = header(work, 0, like).thinning
        if with_tail:
            expected = primal(p) * top
            length = min(length, int(max(expected, need) + 9.0 * math.sqrt(expected)) + 40)
        if float(length) * top > _MOST_THINNING_TERMS:
            return TOO_LONG, 0, (work, table)
        # A trial on the highest count shows whether the levels reach far enough.
        last = _last_source(min(need, top), p, table, top + 1, goal.bits)
        reached = last + (top - deep) // 8 < top
        if top < deep or (reached and (last <= deep or not with_tail)):
            _thin(p, table, top + 1, length)
            break
        deep = last + last // 8 if reached else top
    return inflate(header(work, 0, like), length, table), length, (work, table)
