"""The model's own equations for G are proved with no formula for G, and nothing that merely looks like them."""

import pytest

import derive
from derive.reporting.derivations import printed_claims

MODEL = """
states = ["off", "on"]
species = ["m"]
parameters = ["a"]
reactions = ["off -> on @ 1", "on + m -> off + m @ 2", "on -> on + m @ a", "m -> 0 @ 1"]
"""
RIGHT = "(1 - z)*diff(G(off, z), z) + 2*z*diff(G(on, z), z) - G(off, z)"


def finding(statement, extra="", **options):
    return derive.solve(derive.parse_model(MODEL + extra), **options).check(statement).finding


@pytest.mark.parametrize("statement", [f"0 = {RIGHT}", f"({RIGHT})/a = 0"])
def test_a_multiple_of_an_equation_is_proved(statement):
    found = finding(statement)
    assert found.verdict == "proved" and "summed over the counts" in found.method


@pytest.mark.slow
def test_a_law_with_no_formula_has_its_equations_proved():
    derivation = derive.solve("telegraph_splicing")
    line = next(line for line in printed_claims(derivation).results if "diff(G(off" in line)
    assert derivation.check(line).verdict == "proved"


@pytest.mark.slow
def test_in_time_it_is_the_derivative():
    assert finding(f"diff(G(off, z), t) = {RIGHT}", time="t").verdict == "proved"
    assert finding(f"0 = {RIGHT}", time="t").verdict != "proved"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "extra"),
    [
        (f"0 = {RIGHT} + 1", ""),
        (f"0 = {RIGHT} + diff(G(on, z), z, 2)", ""),
        (f"0 = {RIGHT} - G(off, z)", ""),
        (f"0 = {RIGHT}", '[measurement]\ncapture = "binomial(1/2)"'),
    ],
)
def test_a_near_miss_is_refuted(statement, extra):
    assert finding(statement, extra).verdict == "refuted"
