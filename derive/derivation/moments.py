"""The quantities that follow from moments."""

import sympy as sp

from derive.algebra.field import shorter
from derive.algebra.series import Series, derivative, taylor, value_at
from derive.derivation.solutions import Solutions
from derive.derivation.stationary import StationarySolution
from derive.errors import NotDerived, Unsupported
from derive.language import quantities as q
from derive.master.generating import falling_coefficients
from derive.measurement.effects import measured_factorial_moments
from derive.measurement.kinds import raw_moment
from derive.model.support import closed_class
from derive.solvers.stationary.moments import Formula


def moment_formula(solutions: Solutions, quantity: q.Quantity) -> Formula:
    """Any quantity that has a regime and does not need the whole law."""
    if quantity.regime != q.STATIONARY:
        raise Unsupported(f"{quantity} is not derived in that regime")
    writer = _StationaryWriter(solutions.stationary)
    return Formula(writer.write(quantity), sp.And(*writer.conditions))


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
                return self._observed_moments(int(*quantity.counts))[-1]
            case q.Moment():
                return self._raw_moment(*quantity.counts)
            case q.Occupancy():
                return self._true_moment((state,), self._orders()) if state in self.model.timed else sp.S.Zero
            case q.Flux():
                return self._flux(state)
        raise Unsupported(f"{quantity} is no stationary quantity")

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
