"""Sums and products at a point. An infinite sum has a value only once its tail is bounded."""

import sympy as sp
from flint import acb, arb, ctx

from derive.algebra import balls
from derive.algebra.balls import MAX_TERMS, ZERO, Number, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import peeled
from derive.algebra.integrals import infinite_product
from derive.audit.calculus.algebraic import by_algebra
from derive.audit.calculus.context import Context
from derive.audit.calculus.envelopes import ClaimTailBounds
from derive.audit.calculus.power_tails import power_tail
from derive.audit.calculus.sparse import sparse_terms

_QUICK_TERMS = 1024
_MOST_TERMS_OF_A_CONSTANT = 2**17  # it is summed once, and not at every point of a sample
_FEWEST_BITS = 80  # that a sum which converges slowly must gain from its second half
_MOST_SLOW_PRECISION = 900  # more digits do nothing for such a sum
_FAR = 10**40
_SHORT_BITS = 8


def repeated(expression: sp.Sum | sp.Product, at: Context) -> Number:
    term, index, low, high = peeled(expression)
    first, last = at.extended(low), at.extended(high)
    if type(first) is float:
        raise OutOfReach("a sum or a product may be infinite only upwards")
    if type(last) is float and isinstance(expression, sp.Product):
        return _product(expression, at)
    start, end = balls.as_integer(first), last if type(last) is float else balls.as_integer(last)
    adding = isinstance(expression, sp.Sum)
    if adding and (sparse := sparse_terms(term, index, at)):
        hits, rest = [k for k in sparse[0] if start <= k <= end], sparse[1]
        others = ZERO if rest == 0 else at.value(sp.Sum(rest, (index, low, high))) - at.over(rest, index, hits)
        return at.over(term, index, hits) + others
    if isinstance(end, float):
        return _infinite(expression, start, at) if end > 0 else ZERO
    if end - start >= MAX_TERMS:
        raise TooCostly(f"a sum has more than {MAX_TERMS} terms")
    return at.over(term, index, range(start, end + 1), adding)


def _product(expression: sp.Product, at: Context) -> Number:
    try:
        return infinite_product(expression, at, ClaimTailBounds)
    except OutOfReach as trouble:
        term, index, low, high = peeled(expression)
        try:
            return balls.exp(at.value(sp.Sum(sp.log(term), (index, low, high))))
        except (Undefined, OutOfReach):
            raise trouble from None


def _infinite(expression: sp.Sum, start: int, at: Context) -> Number:
    """By the cheapest route that serves: a few terms, zeta functions, a closed form, many terms, or a wide bound."""
    term, index, _, _ = peeled(expression)

    def tail(terms: int) -> arb | None:
        return ClaimTailBounds(index, max(start, 0) + terms, at).tail(term)

    def is_quick(terms: int) -> bool:
        late = tail(terms)
        early = None if late is None else tail(terms // 2)
        return late is not None and (late.is_zero() or (early is not None and late * 2**_FEWEST_BITS < early))

    if start < -MAX_TERMS:
        raise OutOfReach(f"a sum has more than {MAX_TERMS} terms")
    most = MAX_TERMS if at.point else _MOST_TERMS_OF_A_CONSTANT
    if is_quick(_QUICK_TERMS):
        return _term_by_term(term, index, start, most, at)
    if found := power_tail(term, index, start, at):
        return at.over(term, index, range(start, found[0])) + found[1]
    # Exact algebra is slow with long fractions, and a point that has them can make way for another.
    is_short = all(balls.is_exact(x) and x.height_bits() <= _SHORT_BITS for x in at.point.values())
    if (is_short or not is_quick(_FAR)) and (closed := by_algebra(expression, at)) is not None:
        return closed
    if is_quick(most):
        return _term_by_term(term, index, start, most, at)
    if tail(_QUICK_TERMS) is not None and ctx.prec < _MOST_SLOW_PRECISION:
        return _term_by_term(term, index, start, _QUICK_TERMS, at)
    if tail(_FAR) is None:
        raise OutOfReach("an infinite sum was not shown to converge")
    raise (TooCostly if is_quick(_FAR) else OutOfReach)("an infinite sum converges too slowly")


def _term_by_term(term: sp.Expr, index: sp.Symbol, start: int, most: int, at: Context) -> Number:
    """Until the tail is negligible, or `most` terms are used, at which the tail is known to have a bound."""
    share = balls.negligible_share()
    total, mass, end, terms = ZERO, arb(0), start, 16
    while True:
        block = at.over(term, index, range(end, end := max(start, 0) + terms))
        total, mass = balls.bounded(total + block), mass + balls.size(block)
        rest = ClaimTailBounds(index, end, at).tail(term)
        if rest is not None and rest.is_zero():
            return total
        if rest is not None and (rest <= mass * share or terms == most):
            return total + balls.disc(rest) if at.on_disc else balls.widened(acb(total), rest)
        if terms == most:
            raise TooCostly("an infinite sum converges too slowly")
        terms = min(terms + terms // 2, most)
