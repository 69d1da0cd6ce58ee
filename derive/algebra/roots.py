"""The roots of a polynomial, kept as such: radicals are unreadable or do not exist."""

import sympy as sp
from flint import acb, ctx, fmpq

from derive.algebra import balls


class Root(sp.Function):
    """Root(k, c0, ..., c(d-1)) is x_k, for k = 0 .. d-1, where (t + x_0) ... (t + x_(d-1)) = t^d + ... + c1 t + c0.

    The x_k may be complex. A formula's value does not depend on their order.
    """

    is_commutative = True

    @property
    def coefficients(self) -> tuple[sp.Expr, ...]:
        return self.args[1:]

    def _eval_evalf(self, precision: int) -> sp.Expr | None:
        if not all(coefficient.is_number for coefficient in self.coefficients):
            return None
        # A root of multiplicity d keeps only 1/d of the digits of the coefficients.
        digits = (precision // 3 + 10) * len(self.coefficients)
        parts = [sp.Rational(x if x.is_Rational else x.evalf(digits)) for x in self.coefficients]
        with ctx.workprec(precision + 20):
            root = acb(balls.negated_roots([fmpq(x.p, x.q) for x in parts])[int(self.args[0])])
        return balls.as_float(root.real, precision) + sp.I * balls.as_float(root.imag, precision)
