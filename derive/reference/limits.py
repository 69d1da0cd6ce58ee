"""The ceilings of the reference, and the arithmetic that it works in."""

import decimal
import time
from contextlib import AbstractContextManager
from decimal import Decimal
from functools import cache

import mpmath
import sympy as sp
from flint import fmpq

from derive.errors import Unsupported

MAX_MICROSTATES = 400_000
MAX_STATES = 500  # of all copies of a gene together
MAX_EDGES = 4_000_000
MAX_FILL = 3000  # microstates in a cut through a box
MAX_PRODUCTS = 5 * 10**8  # in the steps of one law in time, at 24 digits
MAX_ELIMINATION = 3 * 10**7  # products in an elimination without floats
MAX_REFINEMENTS = 14
MAX_STAGE_TERMS = 20_000_000
MAX_MOMENT_UNKNOWNS = 600
GUARD_DIGITS = 15
JOINT_DIGITS = 24  # of a value that rests on a law of several species, or on a quadrature

ZERO, ONE = Decimal(0), Decimal(1)


class Undecided(Unsupported):
    """The reference cannot vouch for a value. The message says why."""


class Infinite(Undecided):
    """The value is infinite: a moment of a heavy tail, or of a time that may never end."""


class Unresolved(Undecided):
    """A route works, and its value is too small or does not converge. No other route would do better."""


class Explodes(Unresolved):
    """The counts may pass every bound within a finite time, and so they would at values nearby."""


def check_time(deadline: float | None) -> None:
    if deadline is not None and time.monotonic() > deadline:
        raise Undecided("the reference ran out of time")


def working_digits(digits: int) -> AbstractContextManager[decimal.Context]:
    """Decimal arithmetic for this thread and this block alone. It is in C, and ten times as fast as mpmath's."""
    return decimal.localcontext(decimal.Context(prec=digits, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX))


@cache
def mpmath_context(digits: int) -> mpmath.MPContext:
    context = mpmath.mp.clone()
    context.dps = digits
    return context


def to_decimal(rational: sp.Rational | fmpq) -> Decimal:
    return Decimal(int(rational.p)) / int(rational.q)


def is_count(number: sp.Expr) -> bool:
    return bool(number.is_Integer and number >= 0)
