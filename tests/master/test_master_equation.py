"""The master equation asks nothing about a stationary law."""

import pytest
import sympy as sp
from schemes import scheme

import derive
from derive.errors import NoStationaryLaw
from derive.language.quantities import WHOLE, Ddt, Generating, Label, Probability
from derive.master.process import Process
from derive.model.request import ModelRequest
from derive.pipeline import derivation_of

a, b, r = sp.symbols("a b r", positive=True)


def P(n, state=None):
    return Probability(Label(state) if state else WHOLE, n)


@pytest.mark.parametrize(
    ("reactions", "expected"),
    [
        (["0 -> m @ a"], a * P(2) - a * P(3)),
        (["0 -> m @ a", "m -> 2 m @ 2", "m -> 0 @ 1"], (a + 4) * P(2) + 4 * P(4) - (a + 9) * P(3)),
        (["0 -> 2 m @ a", "2 m -> 0 @ b"], a * P(1) + 10 * b * P(5) - (a + 3 * b) * P(3)),
        (["0 -> geometric(1) m @ a"], a * (P(0) / 16 + P(1) / 8 + P(2) / 4 - P(3) / 2)),
    ],
)
def test_a_model_with_no_stationary_law_has_a_master_equation(reactions, expected):
    model = scheme(*reactions)
    derivation = derivation_of(ModelRequest(model))
    assert sp.expand(derivation["ddt(3)"] - expected) == 0
    assert derivation.master.lines
    for stationary in (lambda: derive.solve(model), lambda: derivation.mean, derivation.pmf, lambda: derivation.law):
        with pytest.raises(NoStationaryLaw):
            stationary()


def test_a_reduced_model_with_no_decay_has_effective_rates():
    model = scheme("off <-> on @ a, b", "on -> on + m @ r", states="off on", fast=["b", "r"])
    assert (
        sp.simplify(
            derivation_of(ModelRequest(model, reduced=True))["rate(off, 1, off, 3)"] - a * b * r**2 / (b + r) ** 3
        )
        == 0
    )


def test_the_master_equation_does_not_carry_the_condition_for_a_law():
    derivation = derive.solve(scheme("0 -> m @ a", "m -> 2 m @ r", "m -> 0 @ b"))
    assert derivation.condition == (r < b)
    assert derivation.formula(Ddt(WHOLE, 1)).condition is sp.true


def test_an_instant_state_that_is_never_left_has_no_master_equation():
    model = scheme("x -> y + m @ a", "y -> x @ 1 if m < 3", states="x y", instant=["y"])
    with pytest.raises(NoStationaryLaw, match="never left"):
        derivation_of(ModelRequest(model)).master  # noqa: B018


def test_a_model_with_no_stationary_law_has_equations_for_its_moments_and_for_g():
    process = Process(scheme("0 -> m @ a", "m -> 2 m @ r"))
    # d<m(m - 1)>/dt = 2 r <m(m - 1)> + 2 (a + r) <m>
    assert process.moment_equations.time_derivative(("", (2,))) == {("", (2,)): 2 * r, ("", (1,)): 2 * a + 2 * r}
    (z,) = process.system.variables
    g = Generating(Label(""), z)
    assert sp.expand(process.system.right_sides[""] - (z - 1) * (a * g + r * z * sp.Derivative(g, z))) == 0
