"""The values of a model's quantities: from their derived formulas, or from the reference."""

import math
import time
from typing import Any

import sympy as sp
from flint import arb, ctx, fmpq

from derive.algebra import balls
from derive.algebra.balls import Number, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import Point, exact
from derive.audit.evaluation import ClaimEvaluator
from derive.derivation import Derivation
from derive.errors import InputError, NoStationaryLaw, NotDerived, Unsupported
from derive.language import quantities as q
from derive.model.records import Model
from derive.reference import Reference

_LEAST_REFERENCE_DIGITS = 30
_MOST_REFERENCE_DIGITS = 330
_REFERENCE_SECONDS = 4
_HIGHEST_COUNT = 20_000
MOMENTS = (q.Mean, q.Variance, q.Moment, q.FactorialMoment)
# The reference states its error and does not bound it, so a gap counts only if it is 10 to this power times as large.
MARGIN_DIGITS = 6
_STEPS = (sp.Piecewise, sp.Abs, sp.Min, sp.Max, sp.floor)


class NoModel:
    """For claims that name no quantity."""

    def form(self, quantity: q.Quantity) -> sp.Expr | None:
        return None

    def number(self, quantity: q.Quantity, point: Point) -> Number:
        raise OutOfReach(f"{quantity} has no value here")

    def support(self, point: Point) -> list[int] | None:
        return None

    def depends_on(self, variable: sp.Symbol) -> bool:
        return False

    def is_analytic_in(self, variable: sp.Symbol) -> bool:
        return True


class OfModel(NoModel):
    """What every source of one model's numbers knows."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def depends_on(self, variable: sp.Symbol) -> bool:
        return variable in self.model.parameters

    def is_analytic_in(self, variable: sp.Symbol) -> bool:
        """Whether the parameter stands in no guard, and in no kink of a rate, a burst size or a stage."""
        parts = [part for jump in self.model.jumps for part in (jump.rate, *(mean for _, mean in jump.bursts))]
        for step in sp.Tuple(*parts, *self.model.observation.arguments).atoms(*_STEPS):
            inner = [test for _, test in step.args] if isinstance(step, sp.Piecewise) else step.args
            if sp.Tuple(*inner).has(variable):
                return False
        return True


class FromReference(OfModel):
    """Numbers from the truncated master equation of one model."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._solvers: dict[object, tuple[Reference, float]] = {}
        self._known: dict[object, Any] = {}

    def number(self, quantity: q.Quantity, point: Point) -> Number:
        digits = max(_LEAST_REFERENCE_DIGITS, ctx.prec * 3 // 10 - 33)
        rates = tuple(point[parameter] for parameter in self.model.parameters)
        if digits > _MOST_REFERENCE_DIGITS or not all(map(balls.is_exact, rates)):
            raise TooCostly(f"the reference gives at most {_MOST_REFERENCE_DIGITS} digits")
        if any(part > _HIGHEST_COUNT for part in quantity.counts if part.is_Integer):
            raise TooCostly(f"the reference is asked for counts up to {_HIGHEST_COUNT}")
        key = rates, digits, quantity
        if key not in self._known:
            try:
                self._known[key] = self._solver(rates, digits).value(quantity)
            except (InputError, NoStationaryLaw):
                self._known[key] = math.inf
            except Unsupported as error:
                self._known[key] = str(error)
        found = self._known[key]
        if isinstance(found, str):
            raise TooCostly(found)
        if found == math.inf:
            raise Undefined
        if found == 0:
            return balls.ZERO
        return balls.widened(arb(found), arb(found).abs_upper() * arb(10) ** (MARGIN_DIGITS - digits))

    def _solver(self, rates: tuple[fmpq, ...], digits: int) -> Reference:
        """One that has this point's solutions already, if it has time left."""
        now = time.monotonic()
        self._solvers = {key: kept for key, kept in self._solvers.items() if kept[1] > now + _REFERENCE_SECONDS / 2}
        if (rates, digits) not in self._solvers:
            values, deadline = (
                dict(zip(self.model.parameters, map(exact, rates), strict=True)),
                now + _REFERENCE_SECONDS,
            )
            self._solvers[rates, digits] = Reference(self.model, values, digits, deadline), deadline
        return self._solvers[rates, digits][0]


class Derived(OfModel):
    """Each quantity by its formula where there is one, and by the reference where there is none."""

    def __init__(self, derivation: Derivation) -> None:
        super().__init__(derivation.model)
        self.derivation = derivation
        self.reference = FromReference(derivation.model)
        self._formulas: dict[q.Quantity, tuple[sp.Expr | None, sp.Basic]] = {}

    def formula(self, quantity: q.Quantity) -> tuple[sp.Expr | None, sp.Basic]:
        """The closed form, if any, and the condition for it."""
        if quantity not in self._formulas:
            translated = self.derivation.translate(quantity)
            try:
                found = self.derivation.generic_formula(translated)
                infinite = found.condition is sp.false and isinstance(quantity, MOMENTS)
                self._formulas[quantity] = (sp.oo, sp.true) if infinite else (found.expression, found.condition)
            except NotDerived:
                self._formulas[quantity] = None, sp.true
        return self._formulas[quantity]

    def form(self, quantity: q.Quantity) -> sp.Expr | None:
        return self.formula(quantity)[0]

    def number(self, quantity: q.Quantity, point: Point) -> Number:
        return self.by_reference(quantity, point)

    def by_reference(self, quantity: q.Quantity, point: Point) -> Number:
        return ClaimEvaluator(point, self.reference).value(self.derivation.translate(quantity))
