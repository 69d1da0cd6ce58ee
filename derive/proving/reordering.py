"""A finite sum over a triangle, taken in another order."""

from collections.abc import Iterator

import sympy as sp

from derive.language.functions import OpaqueSum

_MOST_SUMS = 2


def _other_orders(total: sp.Sum) -> Iterator[sp.Expr]:
    """By columns in place of rows, and by diagonals."""
    *inner, (j, first, last) = total.limits
    body = OpaqueSum(total.function, *inner) if inner else total.function
    weight, row = body.as_independent(sp.Sum, as_Add=False)
    if not isinstance(row, sp.Sum) or len(row.limits) != 1:
        return
    ((index, low, high),), i = row.limits, sp.Dummy("i", integer=True)
    term = weight * row.function.xreplace({index: i})
    if not all(end.is_integer for end in (first, last, low, high)) or sp.Tuple(first, last).has(j):
        return
    if not low.has(j) and (offset := high - j).is_Integer:
        columns = ((j, sp.Max(first, i - offset), last), (i, low, last + offset))
        yield OpaqueSum(term, *columns)
        yield OpaqueSum(term.xreplace({i: low + high - i}), *columns)
    elif not high.has(j) and (offset := low - j).is_Integer:
        yield OpaqueSum(term, (j, first, sp.Min(last, i - offset)), (i, first + offset, high))


def reordered(statement: sp.Basic) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Each double sum of a statement, with an equal one."""
    pairs = ([(total, other) for other in _other_orders(total)] for total in sorted(statement.atoms(sp.Sum), key=str))
    for found in [found for found in pairs if found][:_MOST_SUMS]:
        yield from found
