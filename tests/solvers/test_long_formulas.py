"""Formulas that are too long to write out are refused before that is tried."""

import pytest
import sympy as sp
from schemes import scheme

import derive
from derive.algebra.field import written_terms
from derive.errors import NotDerived
from derive.language import quantities as q


def test_the_most_terms_of_a_generic_formula():
    derivation, variance = derive.solve("telegraph"), q.Variance(q.WHOLE)
    whole = derivation.generic_formula(variance)
    assert derivation.generic_formula(variance, most_terms=10 * written_terms(whole.expression)) == whole
    with pytest.raises(NotDerived, match="more than 3 terms"):
        derivation.generic_formula(variance, most_terms=3)


@pytest.mark.slow
def test_the_most_terms_before_a_mean_over_cells():
    switches = ["g0 -> g1 @ k0", "g1 -> g2 @ k1", "g2 -> g0 @ k2"]
    molecules = ["g1 -> g1 + u @ r*x", "u -> s @ b + 1", "s -> p @ v + 1", "p -> 0 @ 2"]
    names = ["k0", "k1", "k2", "r", "b", "v"]
    keys = {"states": "g0 g1 g2", "species": "u s p", "parameters": names, "extrinsic": {"x": "beta(3, 2)"}}
    model = scheme(*switches, *molecules, **keys)
    with pytest.raises(NotDerived, match="more than 20,000 terms"):
        derive.solve(model)["expectation(p^3)"]
    assert isinstance(derive.solve(model, values=dict.fromkeys(names, 2))["expectation(p^3)"], sp.Rational)
