"""Which parameters the law of the observed count determines."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import sympy as sp

from derive.algebra.field import generic_point
from derive.errors import NotDerived

_DIGITS = 80
MAX_PARAMETERS = 10


@dataclass(frozen=True)
class Identifiability:
    """Local, and at a generic point."""

    combinations: dict[str, sp.Expr]  # for a recognised family, its parameters, through which alone the law depends
    rank: int  # how many combinations of the parameters can be known
    determined: tuple[sp.Symbol, ...]  # the parameters that can each be known


def identifiability(
    parameters: tuple[sp.Symbol, ...],
    of_family: dict[str, sp.Expr] | None,
    factorial_moments: Callable[[int], sp.Tuple],
) -> Identifiability:
    """By the rank test on the parameters of a recognised family, or else on two more moments than parameters."""
    import numpy as np  # slow to import, and a derivation needs it for nothing else

    from derive.measurement.redundancy import find_redundancy

    combinations = {name: meant for name, meant in (of_family or {}).items() if meant.free_symbols}
    if of_family:
        observables = list(combinations.values())
    elif len(parameters) <= MAX_PARAMETERS:
        observables = list(factorial_moments(len(parameters) + 2))
        if not all(moment.is_rational_function() for moment in observables):
            raise NotDerived("identifiability is derived for a recognised family, or where the moments are rational")
    else:
        raise NotDerived(f"identifiability is derived for up to {MAX_PARAMETERS} parameters")
    if not observables or not parameters:
        return Identifiability({}, 0, ())
    sensitivity = np.array([_log_gradient(observable, parameters) for observable in observables])
    found = find_redundancy([sensitivity], tolerance=10.0 ** (-_DIGITS // 3))
    determined = (p for p, unit in zip(parameters, np.eye(len(parameters)), strict=True) if not found.hides([unit]))
    return Identifiability(combinations, found.rank, tuple(determined))


def _log_gradient(formula: sp.Expr, parameters: tuple[sp.Symbol, ...]) -> list[mpmath.mpf]:
    """By finite differences at a generic point. Moments are so nearly dependent that floats would lose rank."""
    context = mpmath.mp.clone()
    context.dps = _DIGITS
    point = {parameter: sp.Float(value, 2 * _DIGITS) for parameter, value in generic_point(parameters).items()}
    step, centre = sp.Rational(1, 10 ** (_DIGITS // 2)), formula.xreplace(point).evalf(2 * _DIGITS)
    moved = (formula.xreplace({**point, p: point[p] * (1 + step)}).evalf(2 * _DIGITS) for p in parameters)
    return [context.mpf((value / centre - 1) / step) for value in moved]
