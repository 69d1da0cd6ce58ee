"""The closed form of a sum or a limit in which every variable has a value."""

import time
from collections.abc import Callable, Mapping

import sympy as sp
from flint import fmpq

from derive.algebra.field import Abbreviation, written_out
from derive.algebra.rational import Polynomial, Ratio
from derive.proving.case import DEAD_ENDS, RING_SIZES, Case, OpenFloor, RingFull, Split, Unprovable
from derive.proving.normal import Reader

_SECONDS = 3


def closed_form(
    expression: sp.Expr, values: Mapping[sp.Symbol, fmpq], sign: Callable[[sp.Expr], int | None]
) -> sp.Expr | None:
    """A constant, or an infinity; None if none was found. `sign` gives that of a constant where it is certain."""
    expression = written_out(expression) if expression.has(Abbreviation) else expression
    deadline = time.monotonic() + _SECONDS
    for size in RING_SIZES:
        case = Case(size, deadline, contiguous=False)
        case.sign_of = lambda case, value: sign(_formula(case, value)) if case.is_real(value) else None
        try:
            found = Reader(case, {symbol: case.number(x) for symbol, x in values.items()}).extended(expression)
            return _formula(case, found) if isinstance(found, Ratio) else found * sp.oo
        except RingFull:
            continue
        except (*DEAD_ENDS, Split, OpenFloor, TimeoutError, RecursionError):
            break
    return None


def _formula(case: Case, value: Ratio) -> sp.Expr:
    """Unevaluated, for SymPy would factor large numbers under each root."""
    numerator, denominator = (_polynomial(case, side) for side in (value.numerator, value.denominator))
    if value.constant is not None:
        return numerator
    return sp.Mul(numerator, sp.Pow(denominator, -1, evaluate=False), evaluate=False)


def _polynomial(case: Case, polynomial: Polynomial) -> sp.Expr:
    terms = []
    for degrees, coefficient in polynomial.terms():
        powers = [sp.Pow(_atom(case, index), int(k), evaluate=False) for index, k in enumerate(degrees) if k]
        terms.append(sp.Mul(sp.Rational(int(coefficient.p), int(coefficient.q)), *powers, evaluate=False))
    return sp.Add(*terms, evaluate=False)


def _atom(case: Case, index: int) -> sp.Expr:
    atom = case.atoms[index]
    if atom.kind in ("e", "pi"):
        return sp.E if atom.kind == "e" else sp.pi
    if atom.kind not in ("power", "radical", "log", "gamma", "hyper"):
        raise Unprovable
    arguments = [_formula(case, argument) for argument in atom.arguments]
    if atom.kind == "hyper":
        return sp.hyper(arguments[: atom.label], arguments[atom.label : -1], arguments[-1])
    if atom.kind == "radical":
        return sp.Pow(arguments[0], sp.Rational(1, atom.label), evaluate=False)
    return {"power": sp.Pow, "log": sp.log, "gamma": sp.gamma}[atom.kind](*arguments, evaluate=False)
