"""The value of a formula without free names, with an error bound: plain floating point loses it to cancellation."""

from contextlib import suppress

import sympy as sp
from flint import acb, ctx

from derive.algebra.balls import Imprecise, Undefined
from derive.algebra.evaluation import Evaluator

PRECISIONS = (128, 512, 2048)


def real_value(expression: sp.Expr) -> float | None:
    """None unless the value is known to 15 digits, and is 0 or within the range of a float."""
    for bits in PRECISIONS:
        with ctx.workprec(bits), suppress(Undefined, Imprecise):
            value = acb(Evaluator({}).value(expression)).real
            if value.is_zero() or value.rel_accuracy_bits() > 50:
                return float(value) if value.is_zero() or 1e-300 < abs(value) < 1e300 else None
    return None
