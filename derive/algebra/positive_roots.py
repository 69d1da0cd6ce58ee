"""A chosen positive root of a polynomial."""

from collections.abc import Sequence

import sympy as sp
from flint import acb, ctx, fmpq
from sympy.printing.printer import Printer

from derive.algebra import balls
from derive.algebra.lambdifying import evaluating_code


class PositiveRoot(sp.Function):
    """PositiveRoot(k, c0, ..., c(d-1)) is positive root number k, from 0 upwards, of x^d + ... + c1 x + c0."""

    is_commutative = is_positive = True

    def _eval_evalf(self, precision: int) -> sp.Expr | None:
        if not all(coefficient.is_number for coefficient in self.args):
            return None
        parts = [sp.Rational(x if x.is_Rational else x.evalf(precision)) for x in self.args[1:]]
        with ctx.workprec(precision + 20):
            return balls.as_float(positive_roots([fmpq(x.p, x.q) for x in parts])[int(self.args[0])].real, precision)

    def _numpycode(self, printer: Printer) -> str:
        return evaluating_code(self, printer, on_arrays=True)

    def _mpmathcode(self, printer: Printer) -> str:
        return evaluating_code(self, printer, on_arrays=False)


def positive_roots(coefficients: Sequence[balls.Number]) -> list[acb]:
    """In rising order. The coefficients are real, so a root that may be real and lies alone in its ball is real."""
    roots = [-acb(root) for root in balls.negated_roots(coefficients)]
    real = [root.real for root in roots if root.imag.contains(0) and not root.real <= 0]
    if not all(root > 0 for root in real):
        raise balls.Imprecise
    return [acb(root) for root in sorted(real, key=lambda root: root.mid())]
