"""Rates such as a + s*(1 - exp(-m/K)), rewritten so that nothing is subtracted.

As written, the difference loses its digits where it is small, and a basal rate a is lost with them.
"""

import sympy as sp

_MOST_OPERATIONS = 60


class ExpComplement(sp.Function):
    """1 - exp(x), for x <= 0."""

    is_nonnegative = is_real = True


def _distributed(x: sp.Expr) -> sp.Expr:
    """Products of sums multiplied out, and nothing else."""
    return sp.expand_mul(x.func(*map(_distributed, x.args)), deep=False) if x.is_Add or x.is_Mul else x


def _exponent(power: sp.Expr) -> sp.Expr:
    return power.exp * sp.log(power.base)


def _positive_form(total: sp.Expr) -> sp.Expr:
    """The sum as a quotient of sums of positive terms, if it has such a form."""
    if total.is_nonnegative or sp.count_ops(total) > _MOST_OPERATIONS:
        return total
    powers = (x for x in sp.ordered(total.atoms(sp.exp, sp.Pow)) if not x.exp.is_number)
    decays = {x: sp.Dummy(positive=True) for x in powers if _exponent(x).is_nonpositive}
    numerator, denominator = sp.fraction(sp.together(total.xreplace(decays)))
    numerator = _distributed(numerator)
    # A term -c exp(x) is -c + c (1 - exp(x)), and that -c cancels exactly.
    complements = {name: 1 - ExpComplement(_exponent(x)) for x, name in decays.items()}
    terms = (x if x.is_nonnegative else x.xreplace(complements) for x in sp.Add.make_args(numerator))
    numerator = _distributed(sp.Add(*terms))
    if not (numerator.is_nonnegative and denominator.is_positive):
        return total
    return (numerator / denominator).xreplace({name: x for x, name in decays.items()})


def without_cancellation(rate: sp.Expr) -> sp.Expr:
    """Only sums in the counts change, and no condition does."""
    if not any(symbol.is_integer for symbol in rate.free_symbols):
        return rate
    if isinstance(rate, sp.Piecewise):
        pieces = tuple((without_cancellation(value), condition) for value, condition in rate.args)
        return rate if pieces == rate.args else sp.Piecewise(*pieces, evaluate=False)
    if not (rate.is_Add or rate.is_Mul or rate.is_Pow):
        return rate
    if (parts := tuple(map(without_cancellation, rate.args))) != rate.args:
        rate = rate.func(*parts)
    return _positive_form(rate) if rate.is_Add else rate
