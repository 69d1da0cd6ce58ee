"""Whether a rate that depends on time has a finite integral. A formula that leaves it standing would not show that."""

import itertools

import sympy as sp

from derive.algebra.field import sign
from derive.errors import NotDerived

_ENTIRE = (sp.exp, sp.sin, sp.cos, sp.sinh, sp.cosh, sp.tanh, sp.erf, sp.Abs, sp.floor, sp.Min, sp.Max, sp.Piecewise)


def require_integrable(rate: sp.Expr, clock: sp.Symbol) -> None:
    """From 0 to any time."""
    power = _least_power(rate, clock)
    if power is None or sign(power + 1) != 1:
        raise NotDerived("a rate may be infinite at some time, and its integral was not shown to be finite")


def _least_power(part: sp.Basic, clock: sp.Symbol) -> sp.Expr | None:
    """A p for which the part over clock^p is bounded up to any time; None if none was found."""
    if not part.has(clock):
        return sp.S.Zero
    base, exponent = part.as_base_exp() if isinstance(part, sp.Expr) else (part, sp.S.One)
    if base == clock and not exponent.has(clock):
        return exponent
    if _saturates(part, clock):
        return sp.S.Zero
    if isinstance(part, sp.Pow) and not part.exp.is_nonnegative and not _is_positive(part.base, clock):
        return None
    is_plain = part.is_Add or part.is_Mul or part.is_Pow or isinstance(part, _ENTIRE) or not isinstance(part, sp.Expr)
    if not is_plain and not (isinstance(part, sp.log | sp.gamma) and _is_positive(part.args[0], clock)):
        return None
    found = [_least_power(argument, clock) for argument in part.args]
    if len(powers := [power for power in found if power is not None]) < len(found):
        return None
    if part.is_Mul:
        return sp.Add(*powers)
    bounded = sp.S.Zero if all(sign(power) in (0, 1) for power in powers) else None
    if part.is_Add or isinstance(part, sp.Piecewise) or not isinstance(part, sp.Expr):
        return next((p for p in powers if all(sign(other - p) in (0, 1) for other in powers)), bounded)
    return bounded


def _saturates(part: sp.Basic, clock: sp.Symbol) -> bool:
    """As exp(-1/t) and 1/(1 + 1/t) do, which are bounded although their arguments are not."""
    later = {clock: sp.Dummy(positive=True)}
    if isinstance(part, sp.exp):
        return bool(part.exp.xreplace(later).is_nonpositive)
    if not (isinstance(part, sp.Pow) and part.exp.is_negative and not part.exp.has(clock)):
        return False
    constant, rest = part.base.as_independent(clock, as_Add=True)
    return bool(constant.is_positive and rest.xreplace(later).is_nonnegative)


def _is_positive(part: sp.Expr, clock: sp.Symbol) -> bool:
    """At time 0 and after it, with each wave anywhere from -1 to 1."""
    waves = [wave for wave in part.atoms(sp.sin, sp.cos) if wave.has(clock)]
    ranges = [(sp.S.One, sp.S.NegativeOne, (1 - (x := sp.Dummy(positive=True))) / (1 + x)) for _ in waves]
    cases = (part.xreplace(dict(zip(waves, values, strict=True))) for values in itertools.product(*ranges))
    moments = (case.xreplace({clock: now}) for case in cases for now in (sp.S.Zero, sp.Dummy(positive=True)))
    return all(value.is_positive or (not value.has(sp.nan, sp.zoo) and sign(value) == 1) for value in moments)
