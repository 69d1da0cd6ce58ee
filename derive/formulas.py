"""Each quantity that a user can name, as a formula in the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, field

import sympy as sp

from derive.algebra.accurate import LARGEST_EXPANDED
from derive.algebra.field import shorter
from derive.algebra.series import Series, Z, derivative, taylor, value_at
from derive.errors import InputError, NotDerived, Unsupported
from derive.language import quantities as q
from derive.master.generating import falling_coefficients
from derive.master.transitions import SIZE
from derive.measurement.effects import kind_of, measured_factorial_moments, measured_generating
from derive.measurement.kinds import raw_moment
from derive.model.records import ONLY_STATE
from derive.model.support import closed_class
from derive.solvers.stationary.moments import Formula
from derive.stages import Stages

MAX_DIFFERENTIATED = 8
# These have a value whether or not there is a stationary law.
_OF_THE_PROCESS = (q.Ddt, q.Rate, q.LeavingRate, q.Burst)


def formula(stages: Stages, expression: sp.Basic) -> Formula:
    """The expression with every quantity replaced. Long polynomials stay abbreviated."""
    stationary = any(not isinstance(quantity, _OF_THE_PROCESS) for quantity in expression.atoms(q.Quantity))
    condition = stages.condition if stationary else stages.validity
    writer = _Writer(stages)
    replaced = expression.replace(lambda part: isinstance(part, q.Quantity), writer.write)
    return Formula(replaced, sp.And(condition, *writer.conditions))


@dataclass
class _Writer:
    stages: Stages
    conditions: list[sp.Basic] = field(default_factory=list)

    def write(self, quantity: q.Quantity) -> sp.Expr:
        arguments: list = [argument.name if isinstance(argument, q.Label) else argument for argument in quantity.args]
        match quantity:
            case q.Mean():
                return self._count_moment(arguments[0], 1)
            case q.Variance():
                return self._variance(arguments[0])
            case q.Fano():
                mean = self._count_moment(arguments[0], 1)
                if mean == 0:
                    raise Unsupported("the mean is 0, so there is no Fano factor")
                return 1 + shorter(self._count_moment(arguments[0], 2) / mean - mean)
            case q.Covariance():
                return self._covariance(*arguments)
            case q.FactorialMoment():
                return self._factorial_moment(arguments[0])
            case q.Moment():
                if not arguments[0].is_Integer:
                    raise NotDerived("a raw moment is derived for a given order; factorial_moment(k) has one for all k")
                return raw_moment(self._observed_moments(int(arguments[0])), int(arguments[0]))
            case q.ZeroInflation():
                return self._zero_inflation()
            case q.Probability():
                return self._probability(*arguments)
            case q.Occupancy():
                return (
                    self._true_moment((arguments[0],), self._orders())
                    if arguments[0] in self.stages.model.timed
                    else sp.S.Zero
                )
            case q.Generating():
                return self._generating(*arguments)
            case q.Flux():
                return self._flux(arguments[0])
            case q.Burst():
                return _at_count(lambda k: self.stages.burst.chance.xreplace({SIZE: k}), arguments[0])
        return self._dynamic(quantity, arguments)

    def _dynamic(self, quantity: q.Quantity, arguments: list) -> sp.Expr:
        model = self.stages.model
        if len(model.species) != 1:
            raise Unsupported(f"{quantity.spelling}(...) is for models of one species")
        for position in range(0, len(arguments), 2):
            if arguments[position] == q.WHOLE.name:
                if len(model.timed) > 1:
                    raise InputError(f"name the state in {quantity}")
                arguments[position] = model.timed[0]
            if arguments[position] not in model.timed:
                raise Unsupported(f"{quantity} names an instant state, which has weights and no rates")
        master = self.stages.master
        if master.instant:
            raise NotDerived(
                "no scalar formula was found for the effective rates: they are products of matrices, level by level"
            )
        if isinstance(quantity, q.Ddt):
            right_side = master.right_side(*arguments)
            return (
                right_side.xreplace({q.Label(model.timed[0]): q.WHOLE})
                if len(model.timed) == 1 and (quantity.args[0] == q.WHOLE or model.timed[0] == ONLY_STATE)
                else right_side
            )
        return master.rate(*arguments) if isinstance(quantity, q.Rate) else master.leaving_rate(*arguments)

    def _series(self, state: str, stages: int | None = None) -> Series:
        series = self.stages.observed(stages).whole if state == q.WHOLE.name else self.stages.observed_in(state, stages)
        self.conditions.append(self.stages.law.condition)
        return series

    def _generating(self, state: str, z: sp.Expr) -> sp.Expr:
        return measured_generating(self.stages.model.measurement, lambda k, x: value_at(self._series(state, k), x), z)

    def _probability(self, state: str, n: sp.Expr) -> sp.Expr:
        try:
            series = self._series(state)
        except NotDerived:
            if not (n.is_Integer and 0 <= n <= MAX_DIFFERENTIATED):
                raise
            return self._generating(state, Z).diff(Z, int(n)).subs(Z, 0) / sp.factorial(n)
        return _at_count(lambda count: taylor(series, 0, count), n)

    def _zero_inflation(self) -> sp.Expr:
        stages = self.stages.model.measurement
        # A stage that keeps a zero a zero, as reads do, adds no atom of its own.
        while stages and kind_of(stages[-1]).keeps_zero and not kind_of(stages[-1]).inflates:
            stages = stages[:-1]
        law = self.stages.observed(len(stages))
        if not law.inflated:
            raise Unsupported("the law is not an atom at 0 plus one smooth law, so it has no zero inflation")
        self.conditions.append(self.stages.law.condition)
        return law.atom

    def _orders(self, *species: sp.Expr | str) -> tuple[int, ...]:
        names = list(map(str, species))
        return tuple(names.count(count.name) for count in self.stages.model.species)

    def _true_moment(self, states: tuple[str, ...], orders: tuple[int, ...]) -> sp.Expr:
        """A factorial moment of the true counts, summed over some states."""
        if not self.stages.model.species:
            return sp.S.One
        try:
            found = self.stages.moments.factorial_moment(states, orders)
        except NotDerived as open_equations:
            try:
                law = self.stages.law
            except NotDerived:
                raise open_equations from None
            whole = states == self.stages.model.timed
            series = law.total.whole if whole else tuple(term for state in states for term in law.by_state[state])
            found = Formula(_derivative_at_one(series, orders[0]), law.condition)
        self.conditions.append(found.condition)
        return found.expression

    def _observed_moments(self, highest: int) -> list[sp.Expr]:
        model, seen = self.stages.model, self.stages.seen
        count = next((species for species in model.observation.counted if species != 0), "")
        true = [self._true_moment(seen, self._orders(*[count] * order)) for order in range(1, highest + 1)]
        return measured_factorial_moments(model.measurement, [sp.S.One, *true])

    def _factorial_moment(self, order: sp.Expr) -> sp.Expr:
        if order.is_Integer:
            return self._observed_moments(int(order))[-1]
        series = self._series(q.WHOLE.name)
        if any(factor.stride != 1 for term in series for factor in term.factors):
            raise NotDerived("no formula was found for the factorial moments of all orders at once")
        return sp.factorial(order) * taylor(series, 1, order)

    def _count_moment(self, species: str, order: int) -> sp.Expr:
        if species == q.WHOLE.name:
            return self._observed_moments(order)[-1]
        return self._true_moment(self.stages.model.timed, self._orders(*[species] * order))

    def _variance(self, species: str) -> sp.Expr:
        mean = self._count_moment(species, 1)
        return mean + shorter(self._count_moment(species, 2) - mean**2)

    def _covariance(self, first: str, second: str) -> sp.Expr:
        if first == second:
            return self._variance(first)
        both = self._true_moment(self.stages.model.timed, self._orders(first, second))
        return shorter(both - self._count_moment(first, 1) * self._count_moment(second, 1))

    def _flux(self, state: str) -> sp.Expr:
        model, parts = self.stages.model, []
        for jump in model.jumps:
            if jump.target != state or jump.source == state:
                continue
            far = jump.rate
            if len(model.species) == 1:
                (count,), support = model.species, closed_class(model)
                far, boundary = support.split(jump.source, jump.rate, count)
                for n in range(boundary):
                    if jump.source in support.states_at(n) and (excess := (jump.rate - far).subs(count, n)) != 0:
                        parts.append(excess * taylor(self.stages.law.by_state[jump.source], 0, n))
                        self.conditions.append(self.stages.law.condition)
            for orders, coefficient in falling_coefficients(far, model.species).items():
                parts.append(coefficient * self._true_moment((jump.source,), orders))
        return shorter(sp.Add(*parts))


def _derivative_at_one(series: Series, order: int) -> sp.Expr:
    if all(factor.stride == 1 for term in series for factor in term.factors):
        return sp.factorial(order) * taylor(series, 1, order)
    for _ in range(order):
        series = derivative(series)
    return value_at(series, 1)


def _at_count(coefficient: Callable[[sp.Expr], sp.Expr], n: sp.Expr) -> sp.Expr:
    """A formula that was derived for whole n >= 0, at any n: it is 0 elsewhere."""
    valid = sp.And(sp.true if n.is_nonnegative else n >= 0, sp.true if n.is_integer else sp.Eq(n, sp.floor(n)))
    if valid is sp.false:
        return sp.S.Zero
    if n.is_Integer and n <= LARGEST_EXPANDED:
        return coefficient(n)
    marker = sp.Dummy("n", integer=True, nonnegative=True)
    general = coefficient(marker)
    if n.is_Integer:  # SymPy would multiply out each rising factorial
        # It cannot order the parameters of a hypergeometric function unless they are evaluated.
        functions = {function: function.xreplace({marker: n}) for function in general.atoms(sp.hyper)}
        with sp.evaluate(False):
            return general.xreplace({**functions, marker: n})
    return sp.Piecewise((general.xreplace({marker: n}), valid), (0, True))
