"""Closed forms: of a sum or a limit in which every variable has a value, and of a generating function."""

import time
from collections.abc import Callable, Mapping

import sympy as sp
from flint import fmpq

from derive.algebra.field import Abbreviation, written_out
from derive.algebra.rational import Ratio
from derive.language.functions import OpaqueSum
from derive.proving.case import DEAD_ENDS, RING_SIZES, Case, OpenFloor, RingFull, Split
from derive.proving.formulas import Writer
from derive.proving.limits import leading
from derive.proving.normal import Reader

_SECONDS = 3
_MOST_GUESSES = 3


def closed_form(
    expression: sp.Expr, values: Mapping[sp.Symbol, fmpq], sign: Callable[[sp.Expr], int | None]
) -> sp.Expr | None:
    """A constant, or an infinity; None if none was found. `sign` gives that of a constant where it is certain."""
    expression = written_out(expression) if expression.has(Abbreviation) else expression
    deadline = time.monotonic() + _SECONDS
    for size in RING_SIZES:
        case = Case(size, deadline, contiguous=False)
        case.sign_of = lambda case, value: sign(Writer(case).formula(value)) if case.is_real(value) else None
        try:
            found = Reader(case, {symbol: case.number(x) for symbol, x in values.items()}).extended(expression)
            return Writer(case).formula(found) if isinstance(found, Ratio) else found * sp.oo
        except RingFull:
            continue
        except (*DEAD_ENDS, Split, OpenFloor, TimeoutError, RecursionError):
            break
    return None


def generating_function(term: sp.Expr, count: sp.Symbol, z: sp.Symbol, deadline: float) -> sp.Expr | None:
    """A guess at the closed form of the sum of term z^count, for small z. A sign that is open is guessed too."""
    guesses: list[tuple[int, ...]] = [()]
    while guesses and len(signs := guesses.pop(0)) <= _MOST_GUESSES:
        case = Case(RING_SIZES[1], deadline, contiguous=False)
        symbols = sorted(term.free_symbols - {count} | {z}, key=str)
        names = {symbol: case.generator(case.variable(bool(symbol.is_integer))) for symbol in symbols}
        (small,) = names[z].generators
        case.small[small] = lambda case, value, small=small: leading(case, small, value).series  # type: ignore[misc]
        for sign in (*signs, 0):
            try:
                total = Reader(case, names).value(OpaqueSum(term * z**count, (count, 0, sp.oo)))
                return Writer(case, names).formula(total)
            except Split as split:
                case = case.branch()
                case.facts.append((split.polynomial, sign))
                guesses += [] if sign else [(*signs, 1), (*signs, -1)]
            except (*DEAD_ENDS, OpenFloor, RingFull, TimeoutError, RecursionError):
                break
    return None
