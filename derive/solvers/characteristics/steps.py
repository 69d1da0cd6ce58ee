"""Functions of the age that are given piece by piece, where the order of the pieces may depend on the parameters."""

from collections.abc import Callable, Sequence
from functools import cmp_to_key
from typing import TypeAlias, TypeVar

import sympy as sp

from derive.algebra.field import positive, sign, tidy
from derive.errors import NotDerived
from derive.solvers.stationary.moments import Formula

MAX_DEPTH = 5
AGE = sp.Dummy("tau", positive=True)  # how long before the observation
Value = TypeVar("Value")
# Each value holds from its age on, and until the next. The first age is 0.
Steps: TypeAlias = list[tuple[sp.Expr, Value]]


class _Undecided(Exception):
    """Its argument is a difference whose sign the parameters decide."""


class Order:
    """Compares ages up to a horizon, in one case of the parameters."""

    def __init__(self, horizon: sp.Expr, case: dict[sp.Expr, bool]) -> None:
        self.horizon, self.case = horizon, case

    def less(self, first: sp.Expr, second: sp.Expr) -> bool:
        """Two ages that may be equal count as in one order or the other: the piece between them is then empty."""
        if sp.oo in (first, second):
            return first is not sp.oo
        gap = tidy(second - first)
        if (known := sign(gap) if not gap.is_number else sp.sign(gap)) is not None:
            return bool(known > 0)
        for earlier, is_positive in self.case.items():
            lower_bound = earlier if is_positive else -earlier
            if sign(gap - lower_bound) in (0, 1):
                return True
            if sign(gap + lower_bound) in (0, -1):
                return False
        raise _Undecided(gap)

    def _compared(self, first: sp.Expr, second: sp.Expr) -> int:
        if first == second:
            return 0
        return -1 if self.less(first, second) else 1

    def merged(self, functions: Sequence[Steps[Value]]) -> Steps[tuple[Value, ...]]:
        """The values of them all, on the pieces that begin by the horizon."""
        changes = [
            (age, position, value)
            for position, steps in enumerate(functions)
            for age, value in steps[1:]
            if not self.less(self.horizon, age)
        ]
        by_age = cmp_to_key(self._compared)
        changes.sort(key=lambda change: by_age(change[0]))
        values = [steps[0][1] for steps in functions]
        pieces = {sp.S.Zero: tuple(values)}
        for age, position, value in changes:
            values[position] = value
            pieces[age] = tuple(values)
        return list(pieces.items())

    def spans(self, steps: Steps[Value]) -> list[tuple[sp.Expr, sp.Expr, Value]]:
        """With the age at which each piece ends."""
        ends = [*(age for age, _ in steps[1:]), self.horizon]
        return [(age, end, value) for (age, value), end in zip(steps, ends, strict=True)]


def without_repeats(steps: Steps[Value]) -> Steps[Value]:
    return [step for position, step in enumerate(steps) if not position or step[1] != steps[position - 1][1]]


def in_each_order(
    solve: Callable[[Order], Formula], horizon: sp.Expr, case: dict[sp.Expr, bool] | None = None
) -> Formula:
    """With a branch for each order of the ages that matters."""
    case = case or {}
    try:
        return solve(Order(horizon, case))
    except _Undecided as undecided:
        (gap,) = undecided.args
    if len(case) == MAX_DEPTH:
        raise NotDerived("the formula has too many cases, by the order of the delays and times; give them values")
    first, second = (in_each_order(solve, horizon, {**case, gap: is_positive}) for is_positive in (True, False))
    expression = sp.Piecewise((first.expression, positive(gap)), (second.expression, True))
    return Formula(expression, sp.And(first.condition, second.condition))
