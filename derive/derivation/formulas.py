"""Each quantity that a user can name, as a formula in the parameters."""

import sympy as sp

from derive.derivation.laws import is_of_law, law_formula
from derive.derivation.moments import moment_formula
from derive.derivation.rates import rate_formula
from derive.derivation.solutions import Solutions
from derive.errors import InputError
from derive.language import quantities as q
from derive.master.microstates import require_instant_exits
from derive.model.records import Before
from derive.model.support import require_sure_exits
from derive.solvers.stationary.moments import Formula


def regime_condition(solutions: Solutions, quantity: q.Quantity) -> sp.Basic:
    """That the process exists as far as the quantity needs it, whether or not that is finite."""
    process, regime = solutions.process, quantity.regime
    if regime == q.STATIONARY:
        return solutions.stationary.condition
    if isinstance(regime, q.AtTime):
        is_valid = sp.And(regime.time >= 0, process.validity_until(regime.time))
    elif isinstance(quantity, q.PassageSurvival | q.PassageDensity):
        is_valid = process.validity_until(sp.Max(*quantity.counts, 0))
    else:
        is_valid = sp.S(not process.turns_negative)
    return sp.And(solutions.condition_in_time, is_valid)


def formula(solutions: Solutions, expression: sp.Basic) -> Formula:
    """The expression with every quantity replaced, each in its own regime. Long polynomials stay abbreviated."""
    conditions = []

    def written(quantity: q.Quantity) -> sp.Expr:
        solutions.model.check_counts(quantity)
        if quantity.regime is None:
            conditions.append(solutions.process.validity)
            return rate_formula(solutions.process, quantity)
        conditions.append(regime_condition(solutions, quantity))
        require_instant_exits(solutions.model)
        if quantity.regime == q.STATIONARY or isinstance(solutions.model.start, Before):
            require_sure_exits(solutions.model)
        # A moment whose condition is false is taken to be infinite, and that is not what has happened here.
        if solutions.model.time is not None and sp.And(solutions.process.validity, conditions[-1]) is sp.false:
            raise InputError("a rate that depends on time turns negative")
        if solutions.model.extrinsic and solutions.process.validity is sp.false:
            raise InputError("in some cells, an extrinsic variable makes a rate negative or a chance greater than 1")
        found = (law_formula if is_of_law(quantity) else moment_formula)(solutions, quantity)
        conditions.append(found.condition)
        return found.expression

    replaced = expression.replace(lambda part: isinstance(part, q.Quantity), written)
    return Formula(replaced, sp.And(*conditions) if conditions else solutions.process.validity)
