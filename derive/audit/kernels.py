"""Numbers from a model's compiled kernel, to steer a search. No verdict rests on them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from types import ModuleType

import numpy as np
import sympy as sp
from flint import acb, arb, ctx
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Number, TooCostly, Undefined
from derive.algebra.evaluation import Evaluator, Point
from derive.audit.evaluation import SCREENING_PRECISION, ClaimEvaluator
from derive.audit.oracles import Derived, OfModel, RoughReference
from derive.audit.problem import Problem
from derive.audit.worker import off_the_clock
from derive.errors import DeriveError
from derive.language import quantities as q
from derive.measurement.observation import Observation
from derive.model.changes import specialise
from derive.model.records import Model

_ERROR = 1e-11
_LARGEST_MEAN = 30_000  # about as far as the reference can follow
_LARGEST_MEAN_BY_REFERENCE = 300
_WIDEST_RATIO = 1e9
_MOST_STEPS = 1000


@lru_cache(maxsize=16)
def _module(model: Model) -> ModuleType | None:
    """With the parameters p0, p1, ..., which every module can take. None if the model has no kernel."""
    from derive.codegen import load_module  # Numba is slow to import, and most claims never need it

    numbered = {
        parameter: sp.Symbol(f"p{place}", **parameter.assumptions0) for place, parameter in enumerate(model.parameters)
    }
    # In two steps, for a parameter may already have one of the new names.
    apart = {parameter: sp.Symbol(f"{new} ", **new.assumptions0) for parameter, new in numbered.items()}
    renamed = specialise(replace(model, definitions=(), fit_fixed=(), fit_combinations=()), apart)
    renamed = specialise(renamed, dict(zip(apart.values(), numbered.values(), strict=True)))
    try:
        return load_module(renamed)
    except DeriveError:
        return None


def _is_plain(model: Model) -> bool:
    """Whether level elimination gives its stationary law."""
    return len(model.species) == 1 and model.observation.is_single and not (model.features or model.start)


def _true_count(model: Model) -> Model:
    return _seen_only_in(model, *model.states)


def _seen_only_in(model: Model, *states: str) -> Model:
    (count,) = model.species
    counted = [count if state in states else sp.S.Zero for state in model.states]
    return replace(model, observation=Observation().counting(count.name, counted))


def _given(model: Model, state: str) -> Model:
    """Its law is the model's conditional on the state, for no other state takes time."""
    return replace(model, instant=tuple(each for each in model.states if each != state))


class FromKernel(OfModel):
    """The laws of the observed and of the true count from kernels, also by state; all else from the reference.

    `compiled` is the model before `at` where that can be, so that one kernel serves all the claims of a file.
    """

    def __init__(self, derived: Derived, compiled: Model | None, rates: list[sp.Expr]) -> None:
        super().__init__(derived.model)
        self._reference, self._compiled, self._rates = derived.reference, compiled, rates
        self._rough = RoughReference(derived.model)
        self.work = 0  # what the numbers have cost so far, in the units of an evaluator's ledger

    def number(self, quantity: q.Quantity, point: Point) -> Number:
        mean = 0.0
        is_timed = isinstance(quantity.regime, q.AtTime)
        has_kernel = is_timed or (quantity.regime == q.STATIONARY and _is_plain(self.model))
        if self._compiled and has_kernel and (true := _module(_true_count(self._compiled))):
            rates = self._floats(point)
            if isinstance(quantity.regime, q.AtTime):
                rates["time"] = self._time(quantity.regime.time, rates)
            try:
                mean = float(true.mean(**rates))
                self.work += 30 + int(min(mean, 1e6) / 10)
                if not mean <= _LARGEST_MEAN:
                    raise TooCostly("the counts are too large for the reference")
                found = _from_kernels(self._compiled, quantity, rates)
            except (ValueError, OverflowError) as error:
                self.work += 10_000
                raise TooCostly(str(error)) from None
            if found is not None:
                self.work += int(max(quantity.counts[0], 0) / 10) if isinstance(quantity, q.Probability) else 0
                return balls.widened(acb(found), abs(found) * _ERROR)
        if mean > _LARGEST_MEAN_BY_REFERENCE:
            raise TooCostly("the counts are too large to search with the reference")
        if quantity.regime == q.STATIONARY and _is_plain(self.model):
            self.work += 6000
            return self._reference.number(quantity, point)
        self.work += 2000 * len(self.model.species)
        try:
            return self._rough.number(quantity, point)
        except TooCostly:
            self.work += 10_000
            raise

    def _time(self, time: sp.Expr, rates: Mapping[str, float]) -> float:
        """A law in time costs about as many steps as the fastest rate times the time."""
        when = float(balls.real(Evaluator({}).value(time)))
        steps = when * max(rates.values(), default=1)
        if not steps <= _MOST_STEPS:
            raise TooCostly("the time is too long for the reference")
        self.work += 300 + int(10 * steps)
        return when

    def _floats(self, point: Point) -> dict[str, float]:
        at = Evaluator(point)
        values = [float(balls.real(at.value(rate))) for rate in self._rates]
        sizes = [abs(value) for value in values if value] + [1.0]
        if not max(sizes) <= _WIDEST_RATIO * min(sizes):
            raise TooCostly("the rates are too far apart for the reference")
        return {f"p{place}": value for place, value in enumerate(values)}


def _from_kernels(model: Model, quantity: q.Quantity, rates: Mapping[str, float]) -> arb | None:
    label, *_ = *quantity.labels, q.WHOLE
    if isinstance(quantity, q.Expectation | q.Autocovariance | q.Autocorrelation | q.Spectrum):
        return None
    if label == q.WHOLE or label.name not in (*model.states, *map(str, model.species)):  # a channel's key
        return _of_count(model, quantity, rates)
    if isinstance(quantity, q.Mean | q.Variance | q.Fano):
        return _of_count(_true_count(model), quantity, rates)
    if not isinstance(quantity, q.Occupancy | q.Probability | q.Generating) or label.name not in model.timed:
        return None
    if quantity.regime != q.STATIONARY:
        return None
    given, mean = _given(model, label.name), q.Mean(q.WHOLE)
    joint, conditional = (
        _of_count(each, mean, rates) for each in (_seen_only_in(model, label.name), _true_count(given))
    )
    if joint is None or conditional is None or not conditional > 0:
        return None
    is_whole = isinstance(quantity, q.Occupancy)
    within = arb(1) if is_whole else _of_count(given, quantity.func(q.WHOLE, quantity.counts[0]), rates)
    return None if within is None else within * joint / conditional


def _of_count(model: Model, quantity: q.Quantity, rates: Mapping[str, float]) -> arb | None:
    """Of the model's observed count."""
    module, last = _module(model), quantity.counts[0] if quantity.counts else sp.S.Zero
    if module is None:
        return None
    if isinstance(quantity, q.Mean | q.Variance | q.Fano):
        function = {q.Mean: module.mean, q.Variance: module.var, q.Fano: module.fano}[type(quantity)]
        return arb(float(function(**rates)))
    if isinstance(quantity, q.Moment) and last.is_Integer:
        return arb(float(module.moment(int(last), **rates)))
    if isinstance(quantity, q.Probability):
        if last > 10 * _LARGEST_MEAN:
            raise TooCostly("the count is too large for the reference")
        logarithm = float(module.logpmf(float(last), **rates))
        return arb(0) if logarithm == -math.inf else arb(logarithm).exp()
    if not isinstance(quantity, q.FactorialMoment | q.Generating):
        return None
    counts = np.arange(2 * module.ppf(1 - 1e-15, **rates) + 50)
    if isinstance(quantity, q.Generating):
        weights = float(last) ** counts
    else:
        weights = np.prod([counts - k for k in range(int(last))], axis=0)
    return arb(float(np.sum(module.pmf(counts, **rates) * weights)))


class Steering(OfModel):
    """Each quantity by its formula where there is one, and otherwise as cheaply as it can be had."""

    def __init__(self, problem: Problem, start: Point) -> None:
        assert problem.derived
        super().__init__(problem.derived.model)
        self._derived, given = problem.derived, problem.setting.values
        models: list[Model | None] = [self.model] if problem.claim.reduced else [problem.claim.model, self.model]
        # A kernel's digits are too few for a finite difference.
        models = [] if problem.statement.has(sp.Derivative) else models
        regimes = problem.claim.regimes
        is_single = len(self.model.species) == 1 and self.model.observation.is_single and not self.model.approximation
        models = (
            models if ("time" in regimes and is_single) or ("stationary" in regimes and _is_plain(self.model)) else []
        )
        for model in (*models, None):
            rates = [given.get(name, name) for name in model.parameters] if model else []
            self.numbers = FromKernel(self._derived, model, rates)
            # The first evaluation compiles what the claim needs.
            with off_the_clock(), ctx.workprec(SCREENING_PRECISION), suppress(Undefined, Imprecise):
                if model and _module(_true_count(model)):
                    for side in (side for test in problem.statement.atoms(Relational) for side in test.args):
                        ClaimEvaluator(start, self).extended(side)
                    break

    def form(self, quantity: q.Quantity) -> sp.Expr | None:
        return self._derived.form(quantity)

    def number(self, quantity: q.Quantity, point: Point) -> Number:
        return ClaimEvaluator(point, self.numbers).value(self._derived.derivation.translate(quantity))
