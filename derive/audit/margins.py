"""By how much an inequality holds at a point."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import sympy as sp
from flint import arb, ctx
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import Imprecise, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import Point, Truth
from derive.audit.calculus.context import Ledger, Oracle
from derive.audit.evaluation import ClaimEvaluator

_LEAST_BITS = 20
# Where no term opposes the gap, the search follows the gap itself, and prefers any point where one does.
_UNOPPOSED = 10_000


class Outcome(Enum):
    HOLDS = auto()
    SUSPECT = auto()  # it seems to fail, or there is no method to evaluate it; exact evaluation must judge
    TIE = auto()
    TOO_COSTLY = auto()
    OUTSIDE = auto()  # the assumptions, or the region where the formulas have values


class Margin(NamedTuple):
    """Logarithms of the gap between the sides, and of that gap relative to the terms that oppose it."""

    outcome: Outcome
    relative: float = math.inf
    absolute: float = math.inf


@dataclass(frozen=True)
class Goal:
    """A disjunction of comparisons that the statement needs."""

    parts: tuple[sp.Basic, ...]

    @property
    def is_strict(self) -> bool:
        """Whether it fails where two sides meet."""
        return all(isinstance(part, sp.Lt | sp.Gt | sp.Ne) for part in self.parts if _has_margin(part))

    def margin(self, point: Point, oracle: Oracle, ledger: Ledger, precisions: tuple[int, ...]) -> Margin:
        found = Margin(Outcome.TOO_COSTLY)
        for precision in precisions:
            with ctx.workprec(precision):
                try:
                    at = ClaimEvaluator(point, oracle, ledger)
                    margins = [_margin(part, at) for part in self.parts]
                except Undefined:
                    return Margin(Outcome.OUTSIDE)
                except TooCostly:
                    break
                except OutOfReach:
                    return Margin(Outcome.SUSPECT)
                except Imprecise:
                    continue
            if holding := [each for each in margins if each.outcome is Outcome.HOLDS]:
                return max(holding, key=lambda each: each.relative)
            if all(each.outcome is Outcome.SUSPECT for each in margins):
                return margins[0]
            found = Margin(Outcome.TIE)
        return found


def _has_margin(part: sp.Basic) -> bool:
    return isinstance(part, Relational) and not isinstance(part, sp.Eq) and not {sp.oo, -sp.oo} & set(part.args)


@lru_cache(maxsize=64)
def _terms(comparison: Relational) -> tuple[sp.Expr, ...]:
    """Of the larger side less the smaller."""
    larger, smaller = comparison.args if isinstance(comparison, sp.Ne) else (comparison.gts, comparison.lts)
    return sp.Add.make_args(larger - smaller)


def _margin(part: sp.Basic, at: ClaimEvaluator) -> Margin:
    if not _has_margin(part) or any(type(at.extended(side)) is float for side in part.args):
        truth = at.truth(part)
        return Margin(Outcome.SUSPECT if truth is Truth.FALSE else Outcome.HOLDS if truth > 0 else Outcome.TIE)
    exact = [at.value(term) for term in _terms(part)]
    gap, terms = balls.real(sum(exact)), [balls.real(term) for term in exact]
    if gap.is_zero() and isinstance(part, sp.Lt | sp.Gt | sp.Ne):
        return Margin(Outcome.SUSPECT)
    if gap < 0 and not isinstance(part, sp.Ne):
        return Margin(Outcome.SUSPECT)
    if gap.rel_accuracy_bits() < _LEAST_BITS or gap.is_zero():
        return Margin(Outcome.TIE)
    # The logarithm of the ratio of the sides, which unlike their difference over their sum never levels off.
    against = sum((abs(term) for term in terms if term * gap < 0), arb(0))
    relative = _log((abs(gap) / against).log1p()) if against > 0 else _UNOPPOSED + _log(abs(gap))
    return Margin(Outcome.HOLDS, relative, _log(abs(gap)))


def _log(x: arb) -> float:
    return max(-1e300, min(1e300, float(x.mid().log())))


def goals(statement: sp.Basic) -> Iterator[Goal]:
    """Those with an inequality in them."""
    for clause in _clauses(statement.to_nnf(simplify=False)):
        if any(map(_has_margin, clause)):
            yield Goal(clause)
        if len(clause) == 1 and _has_margin(clause[0]) and 0 in clause[0].args:
            yield from _for_factors(clause[0])


def _clauses(statement: sp.Basic) -> list[tuple[sp.Basic, ...]]:
    if isinstance(statement, sp.And):
        return [clause for part in statement.args for clause in _clauses(part)]
    if not isinstance(statement, sp.Or):
        return [(statement,)]
    clauses: list[tuple[sp.Basic, ...]] = [()]
    for part in statement.args:
        clauses = [clause + more for clause in clauses for more in _clauses(part)]
    return clauses


def _for_factors(test: Relational) -> Iterator[Goal]:
    """A product is 0 where a factor is. Searched as a whole, it would only lead off to where another factor fades."""
    product = test.lhs + test.rhs
    factors = [factor.as_base_exp() for factor in sp.Mul.make_args(product) if factor.free_symbols]
    for base, exponent in factors if len(factors) > 1 and isinstance(test, sp.Lt | sp.Gt | sp.Ne) else ():
        if exponent.is_positive and not base.is_positive:
            yield Goal((sp.Ne(base, 0, evaluate=False),))
