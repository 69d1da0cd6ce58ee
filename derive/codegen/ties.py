"""Comparisons, floors and zeros that fall on the same count in floating point as they do with exact decimals.

In floats, 0.07*100 is above 7. So two sides that agree to 14 digits count as equal: each term is moved by that much,
up or down. The results are ordinary formulas, and so the kernel, its bounds and the simulator all agree on them.
"""

import sympy as sp
from sympy.core.relational import Relational

_MORE, _LESS = sp.Float(1 + 1e-14), sp.Float(1 - 1e-14)


def _is_exact(difference: sp.Expr) -> bool:
    """Whether floats get its sign right: it is made of whole numbers and at most one bare parameter or fraction."""
    others = [term for term in sp.Add.make_args(difference) if not term.is_integer]
    return len(others) <= 1 and all(term.is_Atom or (-term).is_Atom for term in others)


def _raised(x: sp.Expr) -> sp.Expr:
    """Above the exact value, whatever the rounding."""
    if not any(symbol.is_integer for symbol in x.free_symbols):
        x = sp.expand_mul(x)  # (1 - c)*V has the rounding error of V
    terms = []
    for term in map(with_ties, sp.Add.make_args(x)):
        if term.is_nonnegative or term.is_nonpositive:
            terms.append(term * (_MORE if term.is_nonnegative else _LESS))
        else:
            terms.append(sp.Max(term * _MORE, term * _LESS, evaluate=False))
    return sp.Add(*terms)


def _less(left: sp.Expr, right: sp.Expr) -> sp.Basic:
    return sp.Lt(_raised(left), -_raised(-right), evaluate=False)


def _at_most(left: sp.Expr, right: sp.Expr) -> sp.Basic:
    return sp.Le(-_raised(-left), _raised(right), evaluate=False)


def _tolerant(x: sp.Basic) -> sp.Basic:
    if x.has(sp.Float, sp.oo):  # a model's decimals are exact, so a Float means that this is done already
        return x
    if isinstance(x, sp.floor):
        return x if _is_exact(x.args[0]) else sp.floor(_raised(x.args[0]), evaluate=False)
    left, right = x.reversed.args if x.rel_op in (">", ">=") else x.args
    if (left.is_Atom and right.is_Atom) or _is_exact(left - right):
        return x.func(*map(with_ties, x.args), evaluate=False)
    if x.rel_op == "==":
        return sp.And(_at_most(left, right), _at_most(right, left))
    if x.rel_op == "!=":
        return sp.Or(_less(left, right), _less(right, left))
    return _less(left, right) if x.rel_op in ("<", ">") else _at_most(left, right)


def with_ties(formula: sp.Basic) -> sp.Basic:
    """The formula, where sides that differ only by rounding are equal, and a floor takes such a tie as whole."""
    changed = {x: new for x in formula.atoms(Relational, sp.floor) if (new := _tolerant(x)) != x}
    return formula.xreplace(changed)


def with_zeros(rate: sp.Expr, count: sp.Symbol) -> sp.Expr:
    """The rate, where a polynomial in the count such as a*m - K is 0 at a tie. A rate's zero may be a barrier."""
    sums = (x for x in rate.atoms(sp.Add) if x.has(count) and x.is_polynomial(count) and not _is_exact(x))
    # A longer polynomial may cancel to 14 digits at counts beside its zero too.
    simple = (x for x in sums if len(x.args) == 2 or sp.degree(x, count) == 1)
    mixed = [x for x in simple if len({term.could_extract_minus_sign() for term in x.args}) > 1]
    if not mixed:
        return rate
    conditions_and_divisors = rate.atoms(Relational, sp.floor) | {
        x for x in rate.atoms(sp.Pow) if not x.exp.is_positive
    }
    zeroed = {x: sp.Piecewise((0, _tolerant(sp.Eq(x, 0, evaluate=False))), (x, True)) for x in mixed}
    return rate.xreplace({x: x for x in conditions_and_divisors} | zeroed)
