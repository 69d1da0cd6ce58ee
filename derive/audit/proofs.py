"""A claim's proof by substitution, and the steps of any proof as its finding keeps them."""

import sympy as sp

from derive.audit.problem import Problem
from derive.language.quantities import Quantity
from derive.language.steps import Step
from derive.proving import Proof, proof_of
from derive.proving.explaining import is_short
from derive.solvers.substitution import claimed_law, proof_of_law


def by_substitution(problem: Problem, deadline: float) -> Proof | None:
    """For a claim that gives the law outright, beside anything that the derived formulas prove."""
    claims = {goal: claimed_law(goal) for goal in sp.And.make_args(problem.open)}
    if problem.derived is None or not problem.has_law or problem.cancelled or not any(claims.values()):
        return None
    derivation = problem.derived.derivation
    laws = [
        sp.Eq(derivation.translate(claim.quantity), problem.closed_value(claim.formula), evaluate=False)
        for claim in claims.values()
        if claim
    ]
    others = sp.And(*(problem.closed(goal) for goal, claim in claims.items() if not claim))
    if others.has(Quantity):
        return None
    law = proof_of_law(derivation.model, laws, problem.assumptions, deadline)
    if law is None or others is sp.true:
        return law
    rest = proof_of(others, [test for test in problem.assumptions if not test.has(Quantity)], deadline, problem.open)
    if rest is None:
        return None
    method = f"{law.method}; for the rest, {rest.method}"
    return Proof(method, lambda: (*law.steps(), *rest.steps()), law.needs_convergence or rest.needs_convergence)


def with_formulas_put_in(problem: Problem, proof: Proof) -> Proof:
    """The proof of the statement with formulas for its quantities, as one of the claim."""

    def steps() -> list[Step]:
        distinct = {str(each): each for each in problem.quantities}.values()  # bound variables may share a name
        forms = [(each, form) for each in distinct if (form := problem.oracle.form(each)) is not None]
        short = tuple(pair for pair in forms if is_short(*pair))
        put = [Step("The derived formulas are put in:", equations=short)] if short else []
        put += [
            Step("The derived {} is put in; it is too long to print.", pair[:1]) for pair in forms if pair not in short
        ]
        return [*put, *proof.steps()]

    return Proof(proof.method, steps, proof.needs_convergence)
