"""Recognising the zero-inflated negative binomial law and its special cases."""

from dataclasses import dataclass

import sympy as sp

from derive.algebra.field import sign, tidy
from derive.algebra.series import Exponential, Power, Term
from derive.solvers.stationary.law import Distribution


@dataclass(frozen=True)
class ZinbParameters:
    """G = w + (1 - w) (1 + h (1 - z))^(-mean/h), and w + (1 - w) exp(mean (z - 1)) where h is 0.

    Where a boundary sets w, the odds w/(1 - w) are `excess` times P(0) of the law without inflation. That form holds
    where this P(0) underflows.
    """

    w: sp.Expr
    mean: sp.Expr
    h: sp.Expr
    excess: sp.Expr | None = None

    @property
    def lam(self) -> sp.Expr:
        return sp.oo if self.h == 0 else tidy(self.mean / self.h)

    @property
    def by_name(self) -> dict[str, sp.Expr]:
        return {"w": self.w, "mu": self.mean} if self.h == 0 else {"w": self.w, "lam": self.lam, "h": self.h}

    @property
    def name(self) -> str:
        return ("zero-inflated " if self.w != 0 else "") + ("Poisson" if self.h == 0 else "negative binomial")


def recognise(law: Distribution) -> ZinbParameters | None:
    match law.series if law.inflated else None:
        case (Term(polynomial, (Exponential(rate, 1) as factor,), constant),) if polynomial * constant == 1:
            mean, h = rate, sp.S.Zero
        case (Term(polynomial, (Power(shape, h) as factor,), constant),) if (
            polynomial * constant == 1 and sign(h) != -1
        ):
            mean = tidy(shape * h)
        case _:
            return None
    excess = tidy(law.atom / law.weight / factor.at(sp.S.Zero)) if law.atom != 0 and law.weight != 0 else None
    return ZinbParameters(law.atom, mean, h, excess if excess is not None and excess.is_rational_function() else None)
