"""Every route to the law of a random model gives the same answer."""

import contextlib

import numpy as np
import pytest
import sympy as sp
from schemes import disagreement, drawn_values, random_scheme
from scipy import stats

import derive
from derive.errors import NotDerived
from derive.language.quantities import WHOLE, Label, Mean, Probability, Variance
from derive.model.changes import specialise
from derive.reference import Reference


def solved(seed):
    """The derivation is symbolic for the smaller models; the larger get their values first, to stay quick."""
    model = random_scheme(seed)
    values = drawn_values(model, seed)
    early = values if len(model.states) > 2 else {}
    derivation = derive.solve(model, reduced=bool(model.fast), values=early)
    late = {} if early else values
    return derivation, late, Reference(derivation.model, late, 25)


def residual(expression, reference):
    """Relative to the largest term."""
    terms = [
        term.replace(Probability, lambda *place: sp.Float(reference.value(Probability(*place)), 30))
        for term in sp.Add.make_args(expression)
    ]
    return abs(sum(terms)) / max(1e-300, *map(abs, terms))


@pytest.mark.parametrize("seed", range(40))
def test_the_recurrence_and_any_closed_form_agree_with_the_reference(seed):
    derivation, values, reference = solved(seed)
    for state in derivation.model.timed:
        for n in (0, 1, 2, 5):
            line = derivation.master.right_side(state, sp.S(n)).subs(values)
            assert residual(line, reference) < 1e-20
    with contextlib.suppress(NotDerived):
        scalar = derivation.scalar
        assert residual(scalar.recurrence(sp.S(scalar.start + 3)).subs(values), reference) < 1e-20
    first = Label(derivation.model.timed[0])
    for quantities in (
        [Mean(WHOLE), Variance(WHOLE)],
        [Probability(WHOLE, 0), Probability(WHOLE, 3), Probability(first, 1)],
    ):
        with contextlib.suppress(NotDerived):
            assert disagreement(derivation, values, quantities) < 1e-18


def test_the_draws_include_closed_forms_and_laws_without_one():
    def is_closed(seed):
        with contextlib.suppress(NotDerived):
            return bool(solved(seed)[0].law)
        return False

    assert 4 <= sum(map(is_closed, range(12))) < 12


@pytest.mark.parametrize("seed", [1, 11, 12, 16, 20, 25])
def test_the_kernel_and_the_simulator_agree_with_the_reference(seed):
    model = random_scheme(seed)
    derivation, values = derive.solve(model, reduced=bool(model.fast)), drawn_values(model, seed)
    rates = {parameter.name: float(value) for parameter, value in values.items()}
    exact = np.array(Reference(specialise(derivation.model, values), {}, 20).pmf(60), dtype=float)
    module = derive.load_module(derivation)
    np.testing.assert_allclose(module.pmf(np.arange(61), **rates), exact, rtol=1e-12)
    ends = module.simulate(60.0, size=20_000, rng=seed, **rates).observed
    last = int(np.flatnonzero(exact * len(ends) >= 20)[-1])
    expected = np.append(exact[:last], 1 - exact[:last].sum()) * len(ends)
    assert stats.chisquare(np.bincount(np.minimum(ends, last)), expected).pvalue > 1e-3
