"""Each quantity that a user can name, as a formula in the parameters."""

from collections.abc import Callable

import sympy as sp

from derive.algebra.accurate import LARGEST_EXPANDED
from derive.algebra.field import shorter
from derive.algebra.series import Series, Z, derivative, taylor, value_at
from derive.derivation.stationary import StationarySolution
from derive.errors import InputError, NotDerived, Unsupported
from derive.language import quantities as q
from derive.master.generating import falling_coefficients
from derive.master.process import Process
from derive.master.transitions import SIZE
from derive.measurement.effects import kind_of, measured_factorial_moments, measured_generating
from derive.measurement.kinds import raw_moment
from derive.model.records import ONLY_STATE
from derive.model.support import closed_class
from derive.solvers.stationary.moments import Formula

MAX_DIFFERENTIATED = 8


def formula(stationary: StationarySolution, expression: sp.Basic) -> Formula:
    """The expression with every quantity replaced. Long polynomials stay abbreviated."""
    process, writer = stationary.process, _StationaryWriter(stationary)

    def written(quantity: q.Quantity) -> sp.Expr:
        process.model.check_counts(quantity)
        match quantity.regime:
            case None:
                return _of_process(process, quantity)
            case q.Stationary():
                writer.conditions.append(stationary.condition)
                return writer.write(quantity)
        raise Unsupported(f"{quantity} is not derived in that regime")

    replaced = expression.replace(lambda part: isinstance(part, q.Quantity), written)
    return Formula(replaced, sp.And(process.validity, *writer.conditions))


def _of_process(process: Process, quantity: q.Quantity) -> sp.Expr:
    if isinstance(quantity, q.Burst):
        return _at_count(lambda k: process.burst.probability.xreplace({SIZE: k}), *quantity.counts)
    if len(process.model.species) != 1:
        raise Unsupported(f"{quantity.spelling}(...) is for models of one species")
    timed = process.model.timed
    if q.WHOLE in quantity.labels and len(timed) > 1:
        raise InputError(f"name the state in {quantity}")
    states = [timed[0] if label == q.WHOLE else label.name for label in quantity.labels]
    if not set(states) <= set(timed):
        raise Unsupported(f"{quantity} names an instant state, which has weights and no rates")
    master, counts = process.master, quantity.counts
    if master.instant:
        raise NotDerived(
            "no scalar formula was found for the effective rates: they are products of matrices, level by level"
        )
    if isinstance(quantity, q.Rate):
        return master.rate(states[0], counts[0], states[1], counts[1])
    if isinstance(quantity, q.LeavingRate):
        return master.leaving_rate(states[0], counts[0])
    right_side = master.right_side(states[0], counts[0])
    unnamed = quantity.state == q.WHOLE or timed == (ONLY_STATE,)
    return right_side.xreplace({q.Label(timed[0]): q.WHOLE}) if unnamed else right_side


class _StationaryWriter:
    """It collects the conditions of the formulas that it writes."""

    def __init__(self, solution: StationarySolution) -> None:
        self.solution, self.model = solution, solution.model
        self.conditions: list[sp.Basic] = []

    def write(self, quantity: q.Quantity) -> sp.Expr:
        state, names = quantity.state.name, [label.name for label in quantity.labels]
        match quantity:
            case q.Mean():
                return self._count_moment(names[0], 1)
            case q.Variance() | q.Covariance():
                return self._covariance(names[0], names[-1])
            case q.Fano():
                return self._fano(names[0])
            case q.FactorialMoment():
                return self._factorial_moment(*quantity.counts)
            case q.Moment():
                return self._raw_moment(*quantity.counts)
            case q.ZeroInflation():
                return self._zero_inflation()
            case q.Probability():
                return self._probability(state, *quantity.counts)
            case q.Occupancy():
                return self._true_moment((state,), self._orders()) if state in self.model.timed else sp.S.Zero
            case q.Generating():
                return self._generating(state, *quantity.counts)
            case q.Flux():
                return self._flux(state)
        raise Unsupported(f"{quantity} is no stationary quantity")

    def _series(self, state: str, stages: int | None = None) -> Series:
        self.conditions.append(self.solution.law.condition)
        if state == q.WHOLE.name:
            return self.solution.observed(stages).expanded
        return self.solution.observed_in(state, stages)

    def _generating(self, state: str, z: sp.Expr) -> sp.Expr:
        return measured_generating(self.model.measurement, lambda k, x: value_at(self._series(state, k), x), z)

    def _probability(self, state: str, n: sp.Expr) -> sp.Expr:
        try:
            series = self._series(state)
        except NotDerived:
            if not (n.is_Integer and 0 <= n <= MAX_DIFFERENTIATED):
                raise
            return self._generating(state, Z).diff(Z, int(n)).subs(Z, 0) / sp.factorial(n)
        return _at_count(lambda count: taylor(series, 0, count), n)

    def _zero_inflation(self) -> sp.Expr:
        stages = self.model.measurement
        # A stage that keeps a zero a zero, as reads do, adds no atom of its own.
        while stages and kind_of(stages[-1]).keeps_zero and not kind_of(stages[-1]).inflates:
            stages = stages[:-1]
        law = self.solution.observed(len(stages))
        if not law.inflated:
            raise Unsupported("the law is not an atom at 0 plus one smooth law, so it has no zero inflation")
        self.conditions.append(self.solution.law.condition)
        return law.atom

    def _orders(self, *species: sp.Expr | str) -> tuple[int, ...]:
        names = list(map(str, species))
        return tuple(names.count(count.name) for count in self.model.species)

    def _true_moment(self, states: tuple[str, ...], orders: tuple[int, ...]) -> sp.Expr:
        """A factorial moment of the true counts, summed over some states."""
        if not self.model.species:
            return sp.S.One
        try:
            found = self.solution.moments.factorial_moment(states, orders)
        except NotDerived as open_equations:
            try:
                law = self.solution.law
            except NotDerived:
                raise open_equations from None
            in_states = tuple(term for state in states for term in law.by_state[state])
            series = law.total.expanded if states == self.model.timed else in_states
            found = Formula(_derivative_at_one(series, orders[0]), law.condition)
        self.conditions.append(found.condition)
        return found.expression

    def _observed_moments(self, highest: int) -> list[sp.Expr]:
        model, seen = self.model, self.solution.seen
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
        return self._true_moment(self.model.timed, self._orders(*[species] * order))

    def _raw_moment(self, order: sp.Expr) -> sp.Expr:
        if not order.is_Integer:
            raise NotDerived("a raw moment is derived for a given order; factorial_moment(k) has one for all k")
        return raw_moment(self._observed_moments(int(order)), int(order))

    def _fano(self, species: str) -> sp.Expr:
        mean = self._count_moment(species, 1)
        if mean == 0:
            raise Unsupported("the mean is 0, so there is no Fano factor")
        return 1 + shorter(self._count_moment(species, 2) / mean - mean)

    def _covariance(self, first: str, second: str) -> sp.Expr:
        if first == second:
            mean = self._count_moment(first, 1)
            return mean + shorter(self._count_moment(first, 2) - mean**2)
        both = self._true_moment(self.model.timed, self._orders(first, second))
        return shorter(both - self._count_moment(first, 1) * self._count_moment(second, 1))

    def _flux(self, state: str) -> sp.Expr:
        model, parts = self.model, []
        for jump in model.jumps:
            if jump.target != state or jump.source == state:
                continue
            tail_rate = jump.rate
            if len(model.species) == 1:
                (count,), support = model.species, closed_class(model)
                tail_rate, boundary = support.split(jump.source, jump.rate, count)
                for n in range(boundary):
                    if jump.source in support.states_at(n) and (excess := (jump.rate - tail_rate).subs(count, n)) != 0:
                        parts.append(excess * taylor(self.solution.law.by_state[jump.source], 0, n))
                        self.conditions.append(self.solution.law.condition)
            for orders, coefficient in falling_coefficients(tail_rate, model.species).items():
                parts.append(coefficient * self._true_moment((jump.source,), orders))
        return shorter(sp.Add(*parts))


def _derivative_at_one(series: Series, order: int) -> sp.Expr:
    if all(factor.stride == 1 for term in series for factor in term.factors):
        return sp.factorial(order) * taylor(series, 1, order)
    for _ in range(order):
        series = derivative(series)
    return value_at(series, 1)


def _at_count(coefficient: Callable[[sp.Expr], sp.Expr], n: sp.Expr) -> sp.Expr:
    """A formula that was derived for integers n >= 0, at any n: it is 0 elsewhere."""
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
