"""The values of a model's quantities: from their derived formulas, or from the reference."""

import math
import time

import sympy as sp
from flint import arb, ctx, fmpq
from mpmath import mpf
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import DIGITS, Number, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import Point, exact
from derive.audit.calculus.context import MARGIN_DIGITS, SPARE_DIGITS
from derive.audit.evaluation import ClaimEvaluator
from derive.audit.worker import TIME_LIMIT, allowance
from derive.derivation import Derivation
from derive.errors import InputError, NoStationaryLaw, NotDerived, Unsupported
from derive.language import quantities as q
from derive.language.functions import opaque
from derive.model.records import Before, Model
from derive.reference import Explodes, Reference

_LEAST_REFERENCE_DIGITS = 30
_MOST_REFERENCE_DIGITS = 330
_SHORT_DIGITS = 20  # with several species or extrinsic noise
_SHARE_OF_TIME, _SHARE_IF_SHORT = 0.2, 0.6  # of a claim's time limit, for the reference at one point
_ROUGH_DIGITS, _SHARE_IF_ROUGH = 11, 0.015
_HIGHEST_COUNT = 20_000
_PASSAGE_MOMENTS = (q.PassageMean, q.PassageVariance)
MOMENTS = (q.Mean, q.Variance, q.Moment, q.FactorialMoment, *_PASSAGE_MOMENTS)
_STEPS = (sp.Piecewise, sp.Abs, sp.Min, sp.Max, sp.floor)


def _has_hidden_steps(integral: sp.Integral) -> bool:
    """As a square wave has. Quadrature cannot place them, and the reference can."""
    body, x = integral.function, integral.variables[0]
    gaps = [test.lhs - test.rhs for test in body.atoms(Relational)]
    return any(step.has(x) for step in body.atoms(sp.floor)) or any(gap.diff(x).has(x) for gap in gaps)


class MayExplode(OutOfReach):
    """Neither a nearer point nor a search would help."""


class NoModel:
    """For claims that name no quantity."""

    digits = DIGITS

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
        self.digits = _SHORT_DIGITS if len(model.species) > 1 or model.extrinsic else DIGITS

    def depends_on(self, variable: sp.Symbol) -> bool:
        return variable in self.model.parameters

    def is_analytic_in(self, variable: sp.Symbol) -> bool:
        """Whether the parameter stands in no guard, and in no kink of a rate, a burst size, a start or a stage."""
        model, start = self.model, self.model.initial
        jumps = model.jumps + (start.jumps if isinstance(start, Before) else ())
        parts = [part for jump in jumps for part in (jump.rate, *(x for _, x in jump.bursts + jump.kept))]
        parts += () if isinstance(start, Before) else start.weights
        parts += [argument for each in model.extrinsic for argument in each.arguments]
        if model.delays or model.approximation:  # kinks where a delay ends, or where a fixed point loses its stability
            return False
        for step in sp.Tuple(*parts, *model.observation.arguments).atoms(*_STEPS):
            inner = [test for _, test in step.args] if isinstance(step, sp.Piecewise) else step.args
            if sp.Tuple(*inner).has(variable):
                return False
        return True


class FromReference(OfModel):
    """Numbers from the truncated master equation of one model."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._share = _SHARE_IF_SHORT if self.digits < DIGITS else _SHARE_OF_TIME
        self._solvers: dict[object, tuple[Reference, float]] = {}
        self._known: dict[object, tuple[mpf | None, int] | OutOfReach] = {}

    def number(self, quantity: q.Quantity, point: Point) -> Number:
        digits, rates = self._asked(), tuple(point[parameter] for parameter in self.model.parameters)
        if digits > _MOST_REFERENCE_DIGITS or not all(map(balls.is_exact, rates)):
            raise TooCostly(f"the reference gives at most {_MOST_REFERENCE_DIGITS} digits")
        if any(part > _HIGHEST_COUNT for part in quantity.counts if part.is_Integer):
            raise TooCostly(f"the reference is asked for counts up to {_HIGHEST_COUNT}")
        key = rates, digits, quantity
        if key not in self._known:
            self._known[key] = self._solved(quantity, rates, digits)
        if isinstance(known := self._known[key], OutOfReach):
            raise type(known)(*known.args)
        found, right = known
        if found == math.inf and isinstance(quantity, _PASSAGE_MOMENTS):
            return math.inf
        if found in (None, math.inf):
            raise Undefined
        if found == 0:
            return balls.ZERO
        return balls.widened(arb(found), arb(found).abs_upper() * arb(10) ** (self._margin(right) - right))

    def _asked(self) -> int:
        """The digits for the present precision."""
        return max(_LEAST_REFERENCE_DIGITS, ctx.prec * 3 // 10 - 33 if self.digits == DIGITS else 0)

    def _margin(self, right: int) -> int:
        """A short number gets its margin only when it seems to refute, for it would leave too few digits to confirm."""
        return 0 if self.digits < DIGITS and right >= self.digits + SPARE_DIGITS else MARGIN_DIGITS

    def _solved(
        self, quantity: q.Quantity, rates: tuple[fmpq, ...], digits: int
    ) -> tuple[mpf | None, int] | OutOfReach:
        """The value, if there is one, with the digits to which it is right; or why none was found."""
        seconds, now = allowance(self._share), time.monotonic()
        # One that has this point's solutions already serves again, if it has time left.
        self._solvers = {key: kept for key, kept in self._solvers.items() if kept[1] > now + seconds / 2}
        try:
            if (rates, digits) not in self._solvers:
                values = dict(zip(self.model.parameters, map(exact, rates), strict=True))
                self._solvers[rates, digits] = Reference(self.model, values, digits, now + seconds), now + seconds
            solver = self._solvers[rates, digits][0]
            return solver.value(quantity), solver.digits_of(quantity)
        except (InputError, NoStationaryLaw):
            return None, digits
        except Explodes as error:
            return MayExplode(str(error))
        except Unsupported as error:
            if seconds < self._share * TIME_LIMIT:  # another claim may have the time for it
                raise TooCostly(str(error)) from None
            return TooCostly(str(error))


class RoughReference(FromReference):
    """A few digits, quickly or not at all, to steer a search. No verdict rests on them."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._share = _SHARE_IF_ROUGH

    def _asked(self) -> int:
        return _ROUGH_DIGITS

    def _margin(self, right: int) -> int:
        return 0


class Derived(OfModel):
    """Each quantity by its formula where there is one, and by the reference where there is none."""

    def __init__(self, derivation: Derivation, time: sp.Expr | None = None) -> None:
        """`time` is when the rates are taken, if they vary."""
        super().__init__(derivation.model)
        self.derivation = derivation
        self._now = {} if time is None else {derivation.model.time: time}
        self.reference = FromReference(derivation.model)
        self._formulas: dict[q.Quantity, tuple[sp.Expr | None, sp.Basic]] = {}

    def formula(self, quantity: q.Quantity) -> tuple[sp.Expr | None, sp.Basic]:
        """The closed form, if any, and the condition for it."""
        if quantity not in self._formulas:
            self._formulas[quantity] = self._derived(quantity)
        return self._formulas[quantity]

    def _derived(self, quantity: q.Quantity) -> tuple[sp.Expr | None, sp.Basic]:
        translated = self.derivation.translate(quantity)
        try:
            found = self.derivation.generic_formula(translated)
        except NotDerived:
            return None, sp.true
        if found.condition is sp.false and isinstance(quantity, MOMENTS):
            return sp.oo, sp.true
        if any(map(_has_hidden_steps, found.expression.atoms(sp.Integral))):
            return None, sp.true
        now = self._now if quantity.regime is None else {}
        return opaque(found.expression).xreplace(now), found.condition.xreplace(now)

    def form(self, quantity: q.Quantity) -> sp.Expr | None:
        return self.formula(quantity)[0]

    def number(self, quantity: q.Quantity, point: Point) -> Number:
        return self.by_reference(quantity, point)

    def by_reference(self, quantity: q.Quantity, point: Point) -> Number:
        return ClaimEvaluator(point, self.reference).extended(self.derivation.translate(quantity))
