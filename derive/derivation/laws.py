"""The quantities that need the whole law: probabilities, generating functions, and the moments of all orders."""

import sympy as sp

from derive.algebra.series import Series, Z, taylor, value_at
from derive.derivation.counts import at_any_count
from derive.derivation.observed import ObservedLaw
from derive.derivation.solutions import Solutions
from derive.derivation.stationary import StationarySolution
from derive.errors import NotDerived, Unsupported
from derive.language import quantities as q
from derive.measurement.effects import kind_of, measured_generating
from derive.model.marginals import without_states
from derive.solvers.stationary.moments import Formula
from derive.solvers.stationary.zinb import ZinbParameters

MAX_DIFFERENTIATED = 8


def is_of_law(quantity: q.Quantity) -> bool:
    if isinstance(quantity, q.FactorialMoment):
        return not quantity.counts[0].is_Integer
    return isinstance(quantity, q.Probability | q.Generating | q.ZeroInflation)


def law_formula(solutions: Solutions, quantity: q.Quantity) -> Formula:
    time, state = time_of(quantity.regime), None if quantity.state == q.WHOLE else quantity.state.name
    if _has_series(solutions, time):
        writer = _StationaryWriter(solutions.stationary)
        try:
            return Formula(writer.write(quantity), sp.And(*writer.conditions))
        except NotDerived:
            # Where the promoter does not bear on the count, the count may have a closed form and the states none.
            if state is not None or solutions.stationary.has_law or not without_states(solutions.model):
                raise
    law = solutions.part(ObservedLaw)
    if isinstance(quantity, q.Probability):
        return law.probability(time, state, quantity.counts)
    if isinstance(quantity, q.Generating):
        return law.generating(time, state, quantity.counts)
    if not solutions.model.observation.is_single:
        raise Unsupported(f"{quantity} needs one channel, and the model has several; set `observe`")
    if isinstance(quantity, q.FactorialMoment):
        return law.factorial_moment(time, *quantity.counts)
    if (found := law.family(time)) is None:
        raise NotDerived("the law was not found to be an atom at 0 plus a Poisson or negative binomial law")
    return Formula(found[0].w, found[1])


def family_of(solutions: Solutions, regime: q.Regime) -> ZinbParameters | None:
    """Where the law of the one channel is a zero-inflated negative binomial one, or a special case of that."""
    if not solutions.model.observation.is_single:
        return None
    if _has_series(solutions, time_of(regime)):
        return solutions.stationary.family
    try:
        found = solutions.part(ObservedLaw).family(time_of(regime))
    except NotDerived:
        return None
    return found[0] if found else None


def time_of(regime: q.Regime | None) -> sp.Expr:
    """oo for the stationary state."""
    if regime != q.STATIONARY and not isinstance(regime, q.AtTime):
        raise Unsupported("a law is not derived in that regime")
    return regime.time if isinstance(regime, q.AtTime) else sp.oo


def _has_series(solutions: Solutions, time: sp.Expr) -> bool:
    return time is sp.oo and solutions.model.observation.is_single and solutions.stationary.is_plain


class _StationaryWriter:
    """It collects the conditions of the formulas that it writes."""

    def __init__(self, solution: StationarySolution) -> None:
        self.solution, self.model = solution, solution.model
        self.conditions: list[sp.Basic] = []

    def write(self, quantity: q.Quantity) -> sp.Expr:
        match quantity:
            case q.FactorialMoment():
                return self._factorial_moment(*quantity.counts)
            case q.ZeroInflation():
                return self._zero_inflation()
            case q.Probability():
                return self._probability(quantity.state.name, *quantity.counts)
        return self._generating(quantity.state.name, *quantity.counts)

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
        return at_any_count(lambda count: taylor(series, 0, count), n)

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

    def _factorial_moment(self, order: sp.Expr) -> sp.Expr:
        series = self._series(q.WHOLE.name)
        if any(factor.stride != 1 for term in series for factor in term.factors):
            raise NotDerived("no formula was found for the factorial moments of all orders at once")
        return sp.factorial(order) * taylor(series, 1, order)
