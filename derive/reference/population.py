"""Quantities over cells that differ in their extrinsic variables."""

from collections.abc import Callable

import sympy as sp

from derive.language import quantities as q
from derive.model.records import Before, Model
from derive.reference.cell import Cell
from derive.reference.estimates import Estimate
from derive.reference.limits import Undecided
from derive.reference.numeric import drawn
from derive.reference.quadrature import expected, of_polynomial
from derive.reference.requests import Orders, Request, true_count

_KINKS = (sp.Piecewise, sp.Min, sp.Max, sp.Abs, sp.floor)
_EXTREME = sp.Integer(10**6)


class Population:
    """Over the model's first extrinsic variable; each of its values has a population over the others."""

    def __init__(self, model: Model, deadline: float | None) -> None:
        self._model, self._deadline, self._variable = model, deadline, model.extrinsic[0]
        self._members: dict[sp.Rational, Cell | Population] = {}
        self._checked: set[q.Quantity] = set()
        symbol, jumps = (
            self._variable.symbol,
            model.jumps + (model.start.jumps if isinstance(model.start, Before) else ()),
        )
        terms = sp.Tuple(*(x for jump in jumps for x in (jump.rate, *dict(jump.bursts + jump.kept).values())))
        for kink in sp.Tuple(terms, model.observation.arguments).atoms(*_KINKS):
            if sp.Tuple(*([test for _, test in kink.args] if isinstance(kink, sp.Piecewise) else kink.args)).has(
                symbol
            ):
                raise Undecided(f"the reference cannot average over '{symbol}', which stands in a condition or a kink")
        # A rate that is linear in it has no threshold past which a cell behaves anew. A delay has one: the time.
        is_linear = all(not term.diff(symbol, 2) for term in terms if term.has(symbol))
        self._is_tame = is_linear and not any(delay.time.has(symbol) for delay in model.delays)

    def _mean(self, function: Callable[["Cell | Population", Request], Estimate], request: Request) -> Estimate:
        def given(value: sp.Rational, accuracy: int) -> Estimate:
            if value not in self._members:
                self._members[value] = members_of(drawn(self._model, value), self._deadline)
            return function(
                self._members[value], Request(request.accuracy if request.closed else accuracy, request.closed)
            )

        law = self._variable.distribution, self._variable.arguments
        exact = of_polynomial(*law, given, request.accuracy) if request.closed and self._is_tame else None
        return exact or expected(*law, given, request.accuracy, self._is_tame)

    def _rule_out_runaways(self, quantity: q.Quantity) -> None:
        """No quadrature sees the rare cells that have no law, or whose moments outgrow their rarity."""
        models, is_moment = [self._model], not isinstance(quantity, q.Probability | q.Generating | q.Occupancy)
        for variable in self._model.extrinsic:
            ends = _EXTREME**-1, 1 - _EXTREME**-1 if variable.distribution == "beta" else _EXTREME
            models = [drawn(model, end) for model in models for end in ends]
        in_time = is_moment and isinstance(quantity.regime, q.AtTime) and self._variable.distribution == "lognormal"
        if any(Cell(model, self._deadline).may_run_away(quantity, in_time) for model in models):
            raise Undecided("in cells with extreme extrinsic variables the counts may grow without bound")

    def estimate(self, quantity: q.Quantity, orders: Orders, request: Request) -> Estimate:
        if quantity not in self._checked and not self._model.approximation:
            self._rule_out_runaways(quantity)
            self._checked.add(quantity)
        match quantity:
            case q.Spectrum():
                raise Undecided("with extrinsic noise the autocovariance does not die away, so there is no spectrum")
            case q.Variance() | q.Covariance():
                means = [q.Mean(label).in_regime(quantity.regime or q.STATIONARY) for label in quantity.labels]
            case q.Autocovariance():
                means = [q.Expectation(true_count(self._model, label)) for label in quantity.labels]
            case q.PassageVariance():
                means = [q.PassageMean(quantity.regime)]
            case _:
                return self._mean(lambda member, own: member.estimate(quantity, orders, own), request)
        first, second = means[0], means[-1]

        def product(member: Cell | Population, own: Request) -> Estimate:
            within = member.estimate(quantity, orders, own)
            return within + member.estimate(first, orders, own) * member.estimate(second, orders, own)

        return self._mean(product, request) - self.estimate(first, orders, request) * self.estimate(
            second, orders, request
        )


def members_of(model: Model, deadline: float | None) -> Cell | Population:
    return Population(model, deadline) if model.extrinsic else Cell(model, deadline)
