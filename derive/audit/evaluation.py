"""The truth of a claim's statement at an exact point, with its quantities and its infinite processes."""

import math
from contextlib import suppress
from functools import lru_cache

import sympy as sp
from flint import ctx

from derive.algebra import balls
from derive.algebra.balls import DIGITS, Imprecise, NotAnalytic, NoValue, Number, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import Point, Truth
from derive.algebra.integrals import integral
from derive.audit.calculus import derivatives, limits, sums
from derive.audit.calculus.context import Context, Ledger, Oracle
from derive.audit.calculus.envelopes import ClaimTailBounds
from derive.language.quantities import Quantity

FIRST_PRECISION = 320
_ARITHMETIC = frozenset({sp.Add, sp.Mul, sp.Pow})
SCREENING_PRECISION = 80  # enough to reject a wrong guess


@lru_cache(maxsize=50_000)
def has_limit(expression: sp.Basic) -> bool:
    return expression.has(sp.Limit)


class ClaimEvaluator(Context):
    def value(self, expression: sp.Expr) -> Number:
        found = self.extended(expression)
        if type(found) is float:
            is_limit = expression.has(sp.Limit, sp.Product)
            raise NoValue("an infinite limit stands where a number is needed") if is_limit else Undefined
        return found

    def _with_infinity(self, expression: sp.Add | sp.Mul) -> Number | None:
        """A sum or a product of which one part is an infinite limit; None if no part is."""
        infinite = [part for part in expression.args if part.has(sp.Limit) and type(self.extended(part)) is float]
        if not infinite:
            return None
        end, others = self.extended(infinite[0]), [self.value(part) for part in expression.args if part != infinite[0]]
        factor = balls.real(math.prod(others) if expression.is_Mul else 1)
        if factor.contains(0):
            raise NoValue("an infinite limit is multiplied by 0")
        return end if factor > 0 else -end

    def _compute(self, expression: sp.Expr) -> Number:
        kind = type(expression)
        self.ledger.work += 30 if kind is sp.hyper else 1
        if kind in _ARITHMETIC and not has_limit(expression):
            return super()._compute(expression)
        if kind is sp.Limit and any(self.depends_on(expression, variable) for variable in self.on_disc):
            raise NotAnalytic
        if isinstance(expression, sp.Integral):
            return integral(expression, self, ClaimTailBounds)
        if kind in (sp.Add, sp.Mul) and has_limit(expression) and (end := self._with_infinity(expression)):
            return end
        if isinstance(expression, sp.Sum | sp.Product):
            return sums.repeated(expression, self)
        if kind is sp.Derivative:
            return derivatives.derivative(expression, self)
        if kind is sp.Subs:
            return derivatives.substitution(expression, self)
        if kind is sp.Limit:
            return limits.limit(expression, self)
        return self._quantity(expression) if isinstance(expression, Quantity) else super()._compute(expression)


@lru_cache(maxsize=256)
def precisions(statement: sp.Basic) -> tuple[int, ...]:
    """The precisions to try. A long literal, as in x + 10^-200, raises them."""
    literal = max((max(abs(number.p), number.q).bit_length() for number in statement.atoms(sp.Rational)), default=0)
    first = max(FIRST_PRECISION, 190 + literal)
    return first, 3 * first, 9 * first


def settle(statement: sp.Basic, point: Point, oracle: Oracle) -> Truth:
    """The truth at rising precision. Raises Undefined, or Imprecise if no precision tells."""
    truth = Truth.UNKNOWN
    for precision in precisions(statement):
        with ctx.workprec(precision):
            try:
                truth = rigorous_truth(statement, point, oracle)
            except OutOfReach:
                if truth is Truth.UNKNOWN:
                    raise
                break
            except Imprecise:
                continue
        if truth not in (Truth.UNKNOWN, Truth.LIKELY_FALSE):
            break
    if truth is Truth.UNKNOWN:
        raise TooCostly(f"{precisions(statement)[-1]} bits were too few")
    return truth


def rigorous_truth(statement: sp.Basic, point: Point, oracle: Oracle) -> Truth:
    """At one precision. It is FALSE only if that rests on no guess."""
    at = ClaimEvaluator(point, oracle)
    truth, ledger = at.truth(statement), at.ledger
    if ledger.is_rigorous or truth is not Truth.FALSE:
        return truth
    if not ledger.guessed and ledger.digits == DIGITS and len(ledger.maybe_infinite) == 1:
        (limit,) = ledger.maybe_infinite
        others = [ClaimEvaluator(point | {limit: end}, oracle) for end in (math.inf, -math.inf)]
        with suppress(Undefined, NoValue):
            if all(other.truth(statement) is Truth.FALSE and other.ledger.is_rigorous for other in others):
                return truth
    return ClaimEvaluator(point, oracle, Ledger(strict=True)).truth(statement)


def truth_at(statement: sp.Basic, point: Point, oracle: Oracle) -> Truth:
    """Like `settle`, but unknown where that raises."""
    try:
        return settle(statement, point, oracle)
    except (Undefined, Imprecise):
        return Truth.UNKNOWN
