"""Rates that have a value at a count where one of their parts has none, as s/(1 + (K/m)^n) has at m = 0."""

from collections.abc import Sequence

import sympy as sp


def _is_pole(part: sp.Basic, counts: Sequence[sp.Symbol]) -> bool:
    return bool(part.is_Pow and part.exp.is_negative and part.base.has(*counts) and not part.base.is_positive)


def _cleared(part: sp.Expr, counts: Sequence[sp.Symbol]) -> sp.Expr:
    """A power whose base has a pole, as a quotient of two that have none."""
    terms = sp.Add.make_args(part.base)
    if not any(_is_pole(factor, counts) for term in terms for factor in sp.Mul.make_args(term)):
        return part
    numerator, denominator = sp.together(part.base).as_numer_denom()
    return numerator**part.exp * denominator**-part.exp


def _limit_at_zero(part: sp.Basic, count: sp.Symbol) -> sp.Basic:
    if part == count or not part.has(count):
        return sp.S.Zero if part == count else part
    arguments = [_limit_at_zero(argument, count) for argument in part.args]
    if arguments[0] == 0 and (isinstance(part, sp.log) or _is_pole(part, [count])):
        return sp.oo if part.is_Pow else -sp.oo
    return part.func(*arguments)


def without_inner_poles(rate: sp.Expr, counts: Sequence[sp.Symbol]) -> sp.Expr:
    """The same rate, written so that putting in a count gives its value wherever it has one."""
    rate = rate.replace(lambda part: part.is_Pow, lambda part: _cleared(part, counts))
    for count in counts:
        singular = [part.args[0] for part in rate.atoms(sp.Pow, sp.log) if not part.is_Pow or _is_pole(part, [count])]
        if rate.has(sp.Piecewise) or not any(argument.xreplace({count: 0}) == 0 for argument in singular):
            continue
        try:
            value = _limit_at_zero(rate, count)
        except ValueError:  # SymPy's Min and Max refuse NaN
            continue
        if not value.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
            rate = sp.Piecewise((value, sp.Eq(count, 0)), (rate, True))
    return rate
