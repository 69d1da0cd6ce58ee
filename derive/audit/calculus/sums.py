"""Sums and products at a point. An infinite sum has a value only once its tail is bounded."""

from typing import TYPE_CHECKING

import sympy as sp
from flint import acb, arb, ctx, fmpq

from derive.audit import balls
from derive.audit.balls import MAX_TERMS, ONE, ZERO, Imprecise, OutOfReach, TooCostly, Undefined, Value
from derive.audit.calculus.algebraic import by_algebra
from derive.audit.calculus.envelopes import Bounds, last_term
from derive.audit.calculus.power_tails import power_tail

if TYPE_CHECKING:
    from derive.audit.evaluation import Evaluator

_QUICK_TERMS = 1024
_MOST_TERMS_OF_A_CONSTANT = 2**17  # it is summed once, and not at every point of a sample
_FEWEST_BITS = 80  # that a sum which converges slowly must gain from its second half
_MOST_SLOW_PRECISION = 900  # more digits do nothing for such a sum
_FAR = 10**40


def peeled(expression: sp.Sum | sp.Product) -> tuple[sp.Expr, sp.Symbol, sp.Expr, sp.Expr]:
    """The term, the index and the limits of the outermost sum or product."""
    *inner, (index, low, high) = expression.limits
    return expression.func(expression.function, *inner) if inner else expression.function, index, low, high


def whole_bound(value: Value) -> int:
    bound = balls.whole(value)
    if bound is None:
        raise Undefined if balls.is_exact(value) else Imprecise
    return bound


def repeated(expression: sp.Sum | sp.Product, at: "Evaluator") -> Value:
    term, index, low, high = peeled(expression)
    first, last = at.extended(low), at.extended(high)
    if type(first) is float or (type(last) is float and isinstance(expression, sp.Product)):
        raise OutOfReach("only a sum may be infinite, and only upwards")
    start = whole_bound(first)
    if type(last) is float:
        return _infinite(expression, start, at) if last > 0 else ZERO
    end, adding = whole_bound(last), isinstance(expression, sp.Sum)
    if adding and (ended := last_term(term, index, at)) is not None:
        end = min(end, ended)
    if end - start >= MAX_TERMS:
        raise TooCostly(f"a sum has more than {MAX_TERMS} terms")
    return _finite(term, index, range(start, end + 1), at, adding)


def _finite(term: sp.Expr, index: sp.Symbol, counts: range, at: "Evaluator", adding: bool = True) -> Value:
    result = ZERO if adding else ONE
    for k in counts:
        step = at.indexed(index, fmpq(k)).value(term)
        result = balls.bounded(result + step if adding else result * step)
    return result


def _infinite(expression: sp.Sum, start: int, at: "Evaluator") -> Value:
    term, index, _, _ = peeled(expression)

    def tail(terms: int) -> arb | None:
        return Bounds(index, max(start, 0) + terms, at).tail(term)

    def is_quick(terms: int) -> bool:
        late = tail(terms)
        early = None if late is None else tail(terms // 2)
        return late is not None and (late.is_zero() or (early is not None and late * 2**_FEWEST_BITS < early))

    if start < -MAX_TERMS:
        raise OutOfReach(f"a sum has more than {MAX_TERMS} terms")
    if is_quick(_QUICK_TERMS):
        return _term_by_term(term, index, start, MAX_TERMS, at)
    if found := power_tail(term, index, start, at):
        return _finite(term, index, range(start, found[0]), at) + found[1]
    if (closed := by_algebra(expression, at)) is not None:
        return closed
    for most in (MAX_TERMS,) if at.point else (MAX_TERMS, _MOST_TERMS_OF_A_CONSTANT):
        if is_quick(most):
            return _term_by_term(term, index, start, most, at)
    if tail(_QUICK_TERMS) is not None and ctx.prec < _MOST_SLOW_PRECISION:
        return _term_by_term(term, index, start, _QUICK_TERMS, at)
    if tail(_FAR) is None:
        raise OutOfReach("an infinite sum was not shown to converge")
    raise (TooCostly if is_quick(_FAR) else OutOfReach)("an infinite sum converges too slowly")


def _term_by_term(term: sp.Expr, index: sp.Symbol, start: int, most: int, at: "Evaluator") -> Value:
    """Until the tail is negligible, or `most` terms are used, at which the tail is known to have a bound."""
    share = arb(2) ** -int(max(0.6 * ctx.prec, ctx.prec - 128))
    total, mass, end, terms = ZERO, arb(0), start, 16
    while True:
        block = _finite(term, index, range(end, end := max(start, 0) + terms), at)
        total, mass = balls.bounded(total + block), mass + balls.size(block)
        rest = Bounds(index, end, at).tail(term)
        if rest is not None and rest.is_zero():
            return total
        if rest is not None and (rest <= mass * share or terms == most):
            return total + balls.disc(rest) if at.on_disc else balls.widened(acb(total), rest)
        if terms == most:
            raise TooCostly("an infinite sum converges too slowly")
        terms = min(terms + terms // 2, most)
