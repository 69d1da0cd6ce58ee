"""The roots of a polynomial, kept as such: radicals are unreadable or do not exist."""

from functools import lru_cache

import mpmath
import sympy as sp


class Root(sp.Function):
    """Root(k, c0, ..., c(d-1)) is x_k, for k = 0 .. d-1, where (t + x_0) ... (t + x_(d-1)) = t^d + ... + c1 t + c0.

    The x_k may be complex. Formulas hold all d of them symmetrically, so their order does not matter.
    """

    is_commutative = True

    @property
    def coefficients(self) -> tuple[sp.Expr, ...]:
        return self.args[1:]

    def _eval_evalf(self, precision: int) -> sp.Expr | None:
        if not all(coefficient.is_number for coefficient in self.coefficients):
            return None
        # One precision serves many calls, and all the roots of a formula come from one ordering.
        return sp.Expr._from_mpmath(
            _values(self.coefficients, -(-precision // 256) * 256)[int(self.args[0])], precision
        )


@lru_cache(maxsize=256)
def _values(coefficients: tuple[sp.Expr, ...], precision: int) -> list[mpmath.mpc]:
    context = mpmath.mp.clone()
    context.prec = precision + 20
    descending = [1, *(context.convert(coefficient._to_mpmath(context.prec)) for coefficient in reversed(coefficients))]
    # Repeated roots converge slowly and lose digits in proportion to their multiplicity.
    extra = context.prec * len(coefficients)
    roots = context.polyroots(descending, maxsteps=4 * extra, extraprec=extra)
    return sorted((-root for root in roots), key=lambda x: (float(x.real), float(x.imag), x.real, x.imag))
