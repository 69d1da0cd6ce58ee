"""The proof of a derived law: it is put back into its equations."""

import time

import sympy as sp

from derive.algebra.field import Abbreviation
from derive.algebra.roots import Root
from derive.algebra.series import MAX_NESTED_SUMS, Series, Z, derivative, taylor, value_at
from derive.errors import NotDerived
from derive.language.quantities import Probability
from derive.master.equation import MasterEquation
from derive.master.generating import Constant, Function, generating_system
from derive.proving import prove
from derive.solvers.stationary.law import StationaryLaw

SECONDS = 30.0
_z = sp.Symbol(" z", positive=True)
_n = sp.Symbol(" n", integer=True, nonnegative=True)


def _value(key: Function | Constant, series: Series) -> sp.Expr:
    if isinstance(key, Constant):
        return taylor(series, 0, key.level)
    for _ in range(key.orders[0]):
        series = derivative(series)
    return value_at(series, _z)


def _residuals(chain: MasterEquation, law: StationaryLaw) -> tuple[str, list[sp.Expr]]:
    try:
        forms = generating_system(chain).forms.values()
    except NotDerived:

        def in_line(right_side: sp.Expr, start: sp.Expr) -> sp.Expr:
            shifted = right_side.xreplace({chain.species[0]: _n + start})
            return shifted.replace(Probability, lambda state, count: taylor(law.by_state[state.name], 0, count))

        return "each line of the master equation", [
            in_line(line.right_side, line.condition.rhs if line.condition.is_Relational else 0) for line in chain.lines
        ]
    return "each generating-function equation, boundary terms included", [
        sp.Add(*(weight.xreplace({Z: _z}) * _value(key, law.by_state[key.state]) for key, weight in form.items()))
        for form in forms
    ]


def proof_by_substitution(chain: MasterEquation, law: StationaryLaw) -> str | None:
    """What was shown by exact algebra, as a sentence; None if the substitution could not be reduced to 0."""
    if any(len(term.factors) > MAX_NESTED_SUMS for term in law.total.series):
        return law.coefficient_proof
    total = value_at(law.total.expanded, _z)
    parts = sp.Tuple(total, *(value_at(series, _z) for series in law.by_state.values()))
    if parts.has(Abbreviation) or (law.coefficient_proof and parts.has(Root)):
        return law.coefficient_proof
    where, residuals = _residuals(chain, law)
    timed = sp.Add(*(value_at(law.by_state[state], _z) for state in chain.states if state not in chain.instant))
    residuals += [value_at(law.total.expanded, 1) - 1, timed - total]
    deadline, domain = time.monotonic() + SECONDS, sp.And(law.condition, _z < 1)
    if all(prove(sp.Eq(residual, 0, evaluate=False), domain, deadline) for residual in residuals):
        return f"Proved by substitution: the law satisfies {where}, and G(1) = 1."
    return law.coefficient_proof
