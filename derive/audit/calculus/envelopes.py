"""Bounds on the tail of a formula that holds sums, or a model's quantities."""

from collections.abc import Sequence
from functools import reduce

import sympy as sp
from flint import acb, arb

from derive.algebra import balls
from derive.algebra.balls import MAX_EXACT_FACTORS
from derive.algebra.envelopes import TailBounds
from derive.algebra.growth import Envelope, NoBound, positive, times
from derive.audit.calculus.context import Context
from derive.audit.calculus.sparse import sparse_terms
from derive.language.quantities import STATIONARY, Moment, Probability, Quantity

# Markov's inequality for this moment is nearly the best for 50 digits of a tail that falls geometrically.
_MOMENT = 100


class ClaimTailBounds(TailBounds):
    at: Context

    def _other(self, expression: sp.Expr) -> Envelope:
        if isinstance(expression, sp.Sum):
            return self._sum(expression)
        return self._quantity(expression) if isinstance(expression, Quantity) else super()._other(expression)

    def _sum(self, expression: sp.Sum) -> Envelope:
        """One of a fixed length, or one over a distribution that has ended."""
        *inner, (index, low, high) = expression.limits
        term = expression.function
        if inner or low.has(self.index):
            raise NoBound
        first = balls.as_integer(self.at.value(low))
        if not high.has(self.index) and high != sp.oo:
            counts: Sequence[int] = range(first, balls.as_integer(self.at.value(high)) + 1)
        else:
            hits, rest = sparse_terms(term, index, self.at) or ([], term)
            if rest != 0 or not (high == sp.oo or self._holds(sp.Gt(high, hits[-1], evaluate=False))):
                raise NoBound
            counts = [k for k in hits if k >= first]
        if len(counts) > MAX_EXACT_FACTORS:
            raise NoBound
        terms = (self.envelope(term.xreplace({index: sp.Integer(k)})) for k in counts)
        return reduce(self._plus, terms, Envelope(acb(0)))

    def _quantity(self, quantity: Quantity) -> Envelope:
        if (form := self.at.oracle.form(quantity)) is not None:
            return self.envelope(form)
        regime = quantity.regime or STATIONARY
        if not isinstance(quantity, Probability) or len(quantity.counts) > 1 or regime.has(self.index):
            raise NoBound
        count, support = quantity.counts[0], self.at.oracle.support(self.at.point)
        if support is not None:
            if not self._holds(sp.Gt(count, support[-1], evaluate=False)):
                raise NoBound
            return Envelope(acb(0))
        moment = acb(arb(0).union(balls.size(self.at.numeric(Moment(_MOMENT).in_regime(regime)))))
        size = self.envelope(count)
        positive(size.factor)
        return times(Envelope(moment), self._power(size, sp.Integer(-_MOMENT)))
