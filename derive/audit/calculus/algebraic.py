"""A sum or a limit at a point, in the closed form that the prover finds for it."""

import math
from contextlib import suppress

import sympy as sp

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Number, Undefined
from derive.audit.calculus.context import Context
from derive.language.quantities import Quantity
from derive.proving import closed_form


def by_algebra(expression: sp.Expr, at: Context) -> Number | None:
    """None if there is no closed form."""
    if at.on_disc:
        return None
    while forms := {part: form for part in expression.atoms(Quantity) if (form := at.oracle.form(part)) is not None}:
        expression = expression.xreplace(forms)
    values = {symbol: at.point[symbol] for symbol in expression.free_symbols & at.point.keys()}
    if expression.has(Quantity) or not all(map(balls.is_exact, values.values())):
        return None

    def sign(constant: sp.Expr) -> int | None:
        with suppress(Undefined, Imprecise):
            ball = balls.real(at.value(constant))
            return 1 if ball > 0 else -1 if ball < 0 else None
        return None

    at.ledger.work += 5000
    form = closed_form(expression, values, sign)
    if form in (sp.oo, -sp.oo):
        return math.copysign(math.inf, form)
    return None if form is None else at.value(form)
