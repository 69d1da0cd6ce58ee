"""Numbers from a model's compiled kernel, to steer a search. No verdict rests on them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from types import ModuleType

import numpy as np
import sympy as sp
from flint import acb, arb

from derive.audit import balls
from derive.audit.balls import TooCostly, Value
from derive.audit.evaluation import Evaluator, Point
from derive.audit.oracles import Derived, NoModel, OfModel
from derive.audit.problem import Problem
from derive.audit.worker import off_the_clock
from derive.errors import DeriveError
from derive.language import quantities as q
from derive.model.changes import specialise
from derive.model.records import Model, parameter_symbol

_ERROR = 1e-11
_LARGEST_MEAN = 30_000  # about as far as the reference can follow
_WIDEST_RATIO = 1e9


@lru_cache(maxsize=16)
def _module(model: Model) -> ModuleType | None:
    """With the parameters p0, p1, ..., which every module can take. None if the model has no kernel."""
    from derive.codegen import load_module  # Numba is slow to import, and most claims never need it

    numbered = {parameter: parameter_symbol(f"p{place}") for place, parameter in enumerate(model.parameters)}
    # In two steps, for a parameter may already have one of the new names.
    apart = {parameter: parameter_symbol(f"{new} ") for parameter, new in numbered.items()}
    renamed = specialise(replace(model, definitions=(), fit_fixed=(), fit_combinations=()), apart)
    renamed = specialise(renamed, dict(zip(apart.values(), numbered.values(), strict=True)))
    try:
        module = load_module(renamed)
    except DeriveError:
        return None
    return module if hasattr(module, "logpmf") else None


class FromKernel(OfModel):
    """The observed count's law from the kernel. What a kernel does not give comes from the reference."""

    def __init__(self, derived: Derived, module: ModuleType, rates: list[sp.Expr]) -> None:
        super().__init__(derived.model)
        self._reference, self._module, self._rates = derived.reference, module, rates
        self.work = 0

    def number(self, quantity: q.Quantity, point: Point) -> Value:
        at = Evaluator(point, NoModel())
        values = [float(balls.real(at.value(rate))) for rate in self._rates]
        sizes = [abs(value) for value in values if value] + [1.0]
        if not max(sizes) <= _WIDEST_RATIO * min(sizes):
            raise TooCostly("the rates are too far apart for the reference")
        rates = {f"p{place}": value for place, value in enumerate(values)}
        try:
            self.work += 30
            mean = float(self._module.mean(**rates))
            self.work += int(min(mean, 1e6) / 10)
            if not mean <= _LARGEST_MEAN:
                raise TooCostly("the counts are too large for the reference")
            found = self._from_kernel(quantity, rates)
        except (ValueError, OverflowError) as error:
            self.work += 10_000
            raise TooCostly(str(error)) from None
        if found is None:
            self.work += 1000 + int(100 * mean)
            return self._reference.number(quantity, point)
        return balls.widened(acb(found), abs(found) * _ERROR)

    def _from_kernel(self, quantity: q.Quantity, rates: Mapping[str, float]) -> arb | None:
        module, first, last = self._module, quantity.args[0], quantity.args[-1]
        is_true_count = not self.model.measurement and all(count != 0 for count in self.model.observed or ())
        if isinstance(quantity, q.Mean | q.Variance | q.Fano) and (first == q.WHOLE or is_true_count):
            return arb(
                float({q.Mean: module.mean, q.Variance: module.var, q.Fano: module.fano}[type(quantity)](**rates))
            )
        if isinstance(quantity, q.Moment) and first.is_Integer:
            return arb(float(module.moment(int(first), **rates)))
        if isinstance(quantity, q.Probability) and first == q.WHOLE:
            if last > 10 * _LARGEST_MEAN:
                raise TooCostly("the count is too large for the reference")
            self.work += int(max(last, 0) / 10)
            logarithm = float(module.logpmf(float(last), **rates))
            return arb(0) if logarithm == -math.inf else arb(logarithm).exp()
        if isinstance(quantity, q.FactorialMoment) or (isinstance(quantity, q.Generating) and first == q.WHOLE):
            counts = np.arange(2 * module.ppf(1 - 1e-15, **rates) + 50)
            if isinstance(quantity, q.Generating):
                weights = float(last) ** counts
            else:
                weights = np.prod([counts - k for k in range(int(first))], axis=0)
            return arb(float(np.sum(module.pmf(counts, **rates) * weights)))
        return None


class Steering(OfModel):
    """Each quantity by its formula where there is one, and otherwise as cheaply as it can be had."""

    def __init__(self, problem: Problem, start: Point) -> None:
        assert problem.derived
        super().__init__(problem.derived.model)
        self._derived, self._kernel, self._work = problem.derived, _kernel(problem, start), 0

    @property
    def work(self) -> int:
        """What the numbers have cost so far, in the units of an evaluator's record."""
        return self._work + (self._kernel.work if self._kernel else 0)

    def form(self, quantity: q.Quantity) -> sp.Expr | None:
        return self._derived.form(quantity)

    def number(self, quantity: q.Quantity, point: Point) -> Value:
        if self._kernel is None:
            self._work += 1500
            return self._derived.number(quantity, point)
        return Evaluator(point, self._kernel).value(self._derived.derivation.translate(quantity))


def _kernel(problem: Problem, start: Point) -> FromKernel | None:
    """The model before `at` comes first, so that one compiled kernel serves all the claims of a file."""
    assert problem.derived
    solved, given = problem.derived.model, problem.setting.values
    if len(solved.species) != 1 or problem.statement.has(sp.Derivative):
        return None
    for model in [solved] if problem.claim.reduced else dict.fromkeys([problem.claim.model, solved]):
        with off_the_clock():
            if (module := _module(model)) is None:
                continue
            kernel = FromKernel(problem.derived, module, [given.get(name, name) for name in model.parameters])
            try:
                for quantity in (q.Probability(q.WHOLE, 0), q.Variance(q.WHOLE)):  # these calls compile it
                    kernel.number(quantity, start)
            except TooCostly:
                continue
        return kernel
    return None
