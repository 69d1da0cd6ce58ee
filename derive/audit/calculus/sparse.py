"""The terms of a sum that matter, where P is a distribution on few counts."""

from functools import lru_cache

import sympy as sp

from derive.algebra import balls
from derive.algebra.evaluation import symbols_of
from derive.audit.calculus.context import Context
from derive.language.quantities import Probability


def sparse_terms(term: sp.Expr, index: sp.Symbol, at: Context) -> tuple[list[int], sp.Expr] | None:
    """For a sum over a distribution on few counts: the indices that meet those, and the term at all others."""
    support = at.oracle.support(at.point)
    if support is None:
        return None
    offsets, rest = _without_probabilities(term, index)
    if not offsets or any(not symbols_of(offset) <= at.point.keys() for _, offset in offsets):
        return None
    shifts = [(sign, balls.as_integer(at.value(offset))) for sign, offset in offsets]
    return sorted({sign * (count - shift) for sign, shift in shifts for count in support}), rest


@lru_cache(maxsize=256)
def _without_probabilities(term: sp.Expr, index: sp.Symbol) -> tuple[list[tuple[int, sp.Expr]], sp.Expr]:
    """The sign and the offset of each P(offset + sign*index), and the term where those are 0."""
    inner = {variable for each in term.atoms(sp.Sum, sp.Product) for variable in each.variables}
    moving = {
        probability: (sign, offset)
        for probability in term.atoms(Probability)
        for sign in (1, -1)
        if not (offset := probability.counts[0] - sign * index).has(index, *inner)
    }
    rest = term.xreplace(dict.fromkeys(moving, sp.S.Zero))
    return ([], term) if rest.has(sp.nan, sp.zoo) else (list(moving.values()), rest)
