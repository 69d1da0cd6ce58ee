"""When a goal need not be shown in a case where one of its formulas divides by 0."""

from collections.abc import Iterable

import sympy as sp
from sympy.core.relational import Relational

from derive.algebra.field import tidy
from derive.language.quantities import Quantity
from derive.proving.normal import Pole, Reader

_STEPS = (sp.floor, sp.ceiling, sp.sign, sp.KroneckerDelta)
_JUMPING = (*_STEPS, sp.Piecewise, sp.Limit, sp.Integral, sp.Sum, sp.Product)


def extends_by_continuity(reader: Reader, goal: sp.Basic) -> bool:
    """Whether both sides of an equality divide by 0, where two real variables are equal, and neither can jump there."""
    if not (isinstance(goal, sp.Eq) and reader.case.is_thin) or goal.has(*_JUMPING):
        return False
    # 0^x jumps at x = 0.
    return all(power.base != 0 for power in goal.atoms(sp.Pow)) and all(_has_pole(reader, side) for side in goal.args)


def is_excused_on_edge(
    reader: Reader, goal: sp.Basic, assumptions: Iterable[sp.Basic], written: sp.Basic | None
) -> bool:
    """For a case that the assumptions alone made, such as the edge of w <= 1.

    Where its author's own side has a pole, a statement says nothing. But a formula that was put in for a quantity may
    have a pole where the quantity has a value. There the goal holds only if it is a limit of those that are shown.
    """
    if not goal.is_Relational or written is None:
        return bool(goal.is_Relational)
    own = {side for relation in written.atoms(Relational) for side in relation.args}
    if any(_has_pole(reader, side) for side in goal.args if side in own):
        return True
    tests = (test for whole in assumptions for test in sp.And.make_args(whole))
    return isinstance(goal, sp.Eq | sp.Ge | sp.Le) and not _may_jump(written) and all(map(_is_open_or_linear, tests))


def _has_pole(reader: Reader, side: sp.Expr) -> bool:
    try:
        reader.extended(side)
    except Pole:
        return True
    return False


def _reals(formula: sp.Basic) -> set[sp.Symbol]:
    return {symbol for symbol in formula.free_symbols if not symbol.is_integer}


def _may_jump(formula: sp.Basic) -> bool:
    """As the real variables move."""
    steps = [*formula.atoms(*_STEPS), *(power for power in formula.atoms(sp.Pow) if power.base == 0)]
    steps += [test for choice in formula.atoms(sp.Piecewise) for _, test in choice.args]
    return formula.has(sp.oo, -sp.oo, sp.Limit, sp.Integral) or any(_reals(x) or x.has(Quantity) for x in steps)


def _is_open_or_linear(test: sp.Basic) -> bool:
    """Such tests leave no isolated part: a pole fills all that meets them, or else each point is a limit of others."""
    if not (reals := _reals(test)):
        return True
    if not test.is_Relational or _may_jump(test):
        return False
    if isinstance(test, sp.Lt | sp.Gt | sp.Ne):
        return True
    numerator, denominator = sp.fraction(tidy(test.lhs - test.rhs))
    polynomial = numerator.as_poly(*reals)
    return bool(denominator.is_positive) and polynomial is not None and polynomial.total_degree() <= 1
