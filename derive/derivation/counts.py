"""A formula in the count, at any count."""

from collections.abc import Callable

import sympy as sp

from derive.algebra.accurate import LARGEST_EXPANDED


def at_any_count(coefficient: Callable[[sp.Expr], sp.Expr], n: sp.Expr) -> sp.Expr:
    """A formula that was derived for integers n >= 0, at any n: it is 0 elsewhere."""
    valid = sp.And(sp.true if n.is_nonnegative else n >= 0, sp.true if n.is_integer else sp.Eq(n, sp.floor(n)))
    if valid is sp.false:
        return sp.S.Zero
    if n.is_Integer and n <= LARGEST_EXPANDED:
        return coefficient(n)
    marker = sp.Dummy("n", integer=True, nonnegative=True)
    general = coefficient(marker)
    if n.is_Integer:  # SymPy would multiply out each rising factorial
        # It cannot order the parameters of a hypergeometric function unless they are evaluated.
        functions = {function: function.xreplace({marker: n}) for function in general.atoms(sp.hyper)}
        with sp.evaluate(False):
            return general.xreplace({**functions, marker: n})
    return sp.Piecewise((general.xreplace({marker: n}), valid), (0, True))
