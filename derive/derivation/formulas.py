"""Each quantity that a user can name, as a formula in the parameters."""

import sympy as sp

from derive.derivation.laws import is_of_law, law_formula
from derive.derivation.moments import moment_formula
from derive.derivation.rates import rate_formula
from derive.derivation.solutions import Solutions
from derive.errors import InputError
from derive.language import quantities as q
from derive.solvers.stationary.moments import Formula


def formula(solutions: Solutions, expression: sp.Basic) -> Formula:
    """The expression with every quantity replaced, each in its own regime. Long polynomials stay abbreviated."""
    conditions = []

    def written(quantity: q.Quantity) -> sp.Expr:
        solutions.model.check_counts(quantity)
        if quantity.regime is None:
            conditions.append(solutions.process.validity)
            return rate_formula(solutions.process, quantity)
        if quantity.regime == q.STATIONARY:
            conditions.append(solutions.stationary.condition)
        else:
            conditions.append(solutions.condition_in_time)
        if isinstance(quantity.regime, q.AtTime):
            conditions.extend([quantity.regime.time >= 0, solutions.process.validity_until(quantity.regime.time)])
        elif isinstance(quantity, q.PassageSurvival | q.PassageDensity):
            conditions.append(solutions.process.validity_until(sp.Max(*quantity.counts, 0)))
        elif isinstance(quantity.regime, q.Passage) and solutions.process.turns_negative:
            conditions.append(sp.false)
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
