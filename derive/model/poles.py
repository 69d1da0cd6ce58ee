"""Rates that have a value at a count where one of their parts has none, as s/(1 + (K/m)^n) has at m = 0."""

from collections.abc import Callable, Sequence

import sympy as sp


def _is_pole(part: sp.Basic, counts: Sequence[sp.Symbol]) -> bool:
    return bool(part.is_Pow and part.exp.is_negative and part.base.has(*counts) and not part.base.is_positive)


def _cleared(part: sp.Expr, counts: Sequence[sp.Symbol]) -> sp.Expr:
    """A power whose base has a pole, or is a product that gives it one, as a quotient of two plain powers."""
    factors = [factor for term in sp.Add.make_args(part.base) for factor in sp.Mul.make_args(term)]
    if not any(_is_pole(factor, counts) for factor in factors + ([part] if part.base.is_Mul else [])):
        return part
    numerator, denominator = sp.together(part.base).as_numer_denom()
    return numerator**part.exp * denominator**-part.exp


def _by_reciprocals(least: sp.Min, counts: Sequence[sp.Symbol]) -> sp.Expr:
    """min(1, K/m) as 1/max(1, m/K)."""
    inside = {count: sp.Dummy(positive=True) for count in counts}
    has_pole = any(_is_pole(factor, counts) for argument in least.args for factor in sp.Mul.make_args(argument))
    if has_pole and all(argument.xreplace(inside).is_positive for argument in least.args):
        return 1 / sp.Max(*(1 / argument for argument in least.args))
    return least


def _limit_at_zero(part: sp.Basic, count: sp.Symbol) -> sp.Basic:
    if part == count or not part.has(count):
        return sp.S.Zero if part == count else part
    arguments = [_limit_at_zero(argument, count) for argument in part.args]
    if arguments[0] == 0 and (isinstance(part, sp.log) or _is_pole(part, [count])):
        return sp.oo if part.is_Pow else -sp.oo
    return part.func(*arguments)


def _finite(evaluate: Callable[..., sp.Basic], *arguments: sp.Basic | int) -> sp.Basic | None:
    try:
        value = evaluate(*arguments)
    except (ValueError, TypeError):  # SymPy refuses to compare what has no value
        return None
    return None if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo) else value


def without_inner_poles(rate: sp.Expr, counts: Sequence[sp.Symbol]) -> sp.Expr:
    """The same rate, written so that putting in a count gives its value wherever it has one."""
    rate = rate.replace(lambda part: part.is_Pow, lambda part: _cleared(part, counts))
    rate = rate.replace(lambda part: isinstance(part, sp.Min), lambda part: _by_reciprocals(part, counts))
    for count in counts:
        singular = [part.args[0] for part in rate.atoms(sp.Pow, sp.log) if not part.is_Pow or _is_pole(part, [count])]
        if not any(argument.xreplace({count: 0}) == 0 for argument in singular):
            continue
        guarded = rate.has(sp.Piecewise) and _finite(sp.Basic.subs, rate, count, 0) is not None
        if not guarded and (value := _finite(_limit_at_zero, rate, count)) is not None:
            rate = sp.Piecewise((value, sp.Eq(count, 0)), (rate, True))
    return rate
