"""Which parameters the law of the observed count determines."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import sympy as sp

from derive.algebra.field import generic_point
from derive.errors import NotDerived
from derive.solvers.stationary.zinb import ZinbParameters

_DIGITS = 80
MAX_PARAMETERS = 10


@dataclass(frozen=True)
class Identifiability:
    """Local, and at a generic point."""

    combinations: dict[str, sp.Expr]  # for a recognised family, its parameters, through which alone the law depends
    rank: int  # how many combinations of the parameters can be known
    determined: tuple[sp.Symbol, ...]  # the parameters that can each be known


def identifiability(
    parameters: tuple[sp.Symbol, ...], family: ZinbParameters | None, factorial_moments: Callable[[int], sp.Tuple]
) -> Identifiability:
    """By the rank of the Jacobian of a family's parameters, or else of two more moments than there are parameters."""
    combinations = {}
    if family:
        named = (
            {"w": family.w, "mu": family.mean} if family.h == 0 else {"w": family.w, "lam": family.lam, "h": family.h}
        )
        combinations = {name: meant for name, meant in named.items() if meant.free_symbols}
        knowns = list(combinations.values())
    elif len(parameters) <= MAX_PARAMETERS:
        knowns = list(factorial_moments(len(parameters) + 2))
        if not all(known.is_rational_function() for known in knowns):
            raise NotDerived("identifiability is derived for a recognised family, or where the moments are rational")
    else:
        raise NotDerived(f"identifiability is derived for up to {MAX_PARAMETERS} parameters")
    if not knowns or not parameters:
        return Identifiability({}, 0, ())
    point = generic_point(parameters)
    context = mpmath.mp.clone()
    context.dps = _DIGITS
    step = sp.Rational(1, 10 ** (_DIGITS // 2))

    def values(at: dict[sp.Symbol, sp.Expr]) -> list[sp.Expr]:
        floats = {parameter: sp.Float(value, 2 * _DIGITS) for parameter, value in at.items()}
        return [known.xreplace(floats).evalf(2 * _DIGITS) for known in knowns]

    centre = values(point)
    columns = [
        [
            context.mpf((moved / base - 1) / step)
            for moved, base in zip(values({**point, p: point[p] + step}), centre, strict=True)
        ]
        for p in parameters
    ]

    def rank(chosen: list[list[mpmath.mpf]]) -> int:
        singular = context.svd_r(context.matrix(chosen), compute_uv=False) if chosen else []
        return sum(value > context.mpf(10) ** (-_DIGITS // 3) for value in singular)

    full = rank(columns)
    determined = tuple(p for index, p in enumerate(parameters) if rank(columns[:index] + columns[index + 1 :]) < full)
    return Identifiability(combinations, full, determined)
