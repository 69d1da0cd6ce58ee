"""Between users and formulas: the arguments that they give, and results that they can evaluate."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, cast

import sympy as sp

from derive.algebra.accurate import LARGEST_EXPANDED, Accurate, RemovablePole, at_count
from derive.algebra.field import generic_point, written_out
from derive.errors import InputError
from derive.language import quantities as q
from derive.solvers.stationary.moments import Formula
from derive.solvers.stationary.poles import solved_for_a_parameter

Points: TypeAlias = "sp.Expr | complex | Iterable[Points]"
Results: TypeAlias = "sp.Expr | Sequence[Results]"


def as_expression(given: object) -> sp.Expr:
    if isinstance(given, bool) or not isinstance(given, sp.Expr | numbers.Complex):
        raise InputError(f"expected a number or a SymPy expression, not {given!r}")
    return sp.sympify(given)


def as_count(given: object) -> sp.Expr:
    count = as_expression(given)
    if count.is_number and not count.is_real:
        raise InputError(f"a count or an order is a finite real number, not {given}")
    return sp.Rational(count) if count.is_Float else count


def at_each(function: Callable[..., sp.Expr], *points: Points) -> Results:
    arrays = [hasattr(each, "__array_ufunc__") and not isinstance(each, numbers.Number) for each in points]
    lists = [isinstance(each, Iterable) and not isinstance(each, str | bytes) for each in points]
    if not any(arrays) and not any(lists):
        return function(*points)
    if len(points) == 1 and not any(arrays):
        return [at_each(function, point) for point in cast(Iterable[Points], points[0])]
    import numpy as np  # slow to import, and seldom needed

    entries = [
        each if is_array else np.array(each, dtype=object) for each, is_array in zip(points, arrays, strict=True)
    ]
    try:
        np.broadcast_shapes(*(np.asarray(each).shape for each in entries))
    except ValueError:
        raise InputError("the channels' arguments must broadcast together, as arrays do") from None
    results = np.frompyfunc(function, len(points), 1)(*entries)
    return results if any(arrays) else results.tolist()


def with_symbols_for_large_counts(expression: sp.Basic) -> tuple[sp.Basic, dict[sp.Symbol, sp.Integer]]:
    """A probability at a large count comes from the formula for all counts."""
    general, counts = {}, {}
    for quantity in expression.atoms(q.Probability, q.Burst):
        count, *others = quantity.counts
        if not others and count.is_Integer and count > LARGEST_EXPANDED and not expression.has(q.Ddt):
            symbol = sp.Dummy("n", integer=True, nonnegative=True)
            general[quantity], counts[symbol] = quantity.xreplace({count: symbol}), count
    return expression.xreplace(general), counts


def evaluable(found: Formula, counts: dict[sp.Symbol, sp.Integer]) -> sp.Expr:
    value = written_out(found.expression).replace(
        lambda part: isinstance(part, sp.Derivative), lambda part: part.doit(deep=False)
    )
    value = value.replace(
        lambda part: type(part) is sp.Limit and part.args[1].name == "epsilon" and part.args[1].is_Dummy,
        lambda part: RemovablePole(*part.args),
    )
    for symbol, count in counts.items():
        value = at_count(value, symbol, count)
    return Accurate(value) if isinstance(value, sp.Expr) else value


def with_limit(found: Formula, poles: Sequence[sp.Basic], counts: dict[sp.Symbol, sp.Integer]) -> sp.Expr:
    """A law has poles wherever a ratio of rates is whole. Its value on any of them is its limit there."""
    whole = sp.Or(*(pole for pole in poles if isinstance(pole, sp.And)))
    others = [pole for pole in poles if not ((at := solved_for_a_parameter(pole)) and _holds(whole, *at))]
    first, *rest = sorted({min(pole.free_symbols, key=str) for pole in others}, key=str)
    offset, expression = sp.Dummy("epsilon", positive=True), written_out(found.expression)
    moved = {parameter: parameter + step * offset for parameter, step in {first: 1, **generic_point(rest)}.items()}
    limit = sp.Limit(expression.xreplace(moved), offset, 0)
    return evaluable(Formula(sp.Piecewise((limit, sp.Or(*others)), (expression, True), evaluate=False)), counts)


def _holds(condition: sp.Basic, parameter: sp.Symbol, value: sp.Expr) -> bool:
    def tidied(relation: sp.Basic) -> sp.Basic:
        return relation.func(*(sp.cancel(side.subs(parameter, value)) for side in relation.args))

    return condition.replace(lambda part: part.is_Relational, tidied) is sp.true
