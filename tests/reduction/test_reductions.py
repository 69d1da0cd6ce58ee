import pytest
import sympy as sp
from schemes import drawn_values, number, scheme

import derive
from derive.errors import InputError, Unsupported
from derive.language.quantities import Label, Probability, Rate
from derive.model.writing import reaction_as_text, reactions
from derive.reference import Reference

DECAY, SWITCH, MAKE = "m -> 0 @ v", "off <-> on @ a, b", "on -> on + m @ s"
TRANSLATION = [SWITCH, "on -> on + r @ s", "r -> 0 @ g", "r -> r + m @ k", DECAY]
LOOP = ["off -> x @ a", "x <-> y @ c, d", "y -> off @ b", "x -> x + m @ s", "y -> y + m @ t", DECAY]
FEEDBACK = ["off -> on @ a", "on + m -> off + m @ r", MAKE, DECAY]


def written(derivation):
    return {reaction_as_text(derivation.model, jump) for jump in reactions(derivation.model)}


@pytest.mark.parametrize(
    ("lines", "keys"),
    [
        ([SWITCH, MAKE, DECAY], {"states": "off on", "fast": ["a", "b"]}),
        ([SWITCH, "off <-> deep @ c, d", MAKE, DECAY], {"states": "off on deep", "fast": ["a", "b"]}),
        (FEEDBACK, {"states": "off on", "fast": ["a", "r"]}),
        (FEEDBACK, {"states": "off on", "fast": ["r", "s"]}),
        (FEEDBACK, {"states": "off on", "fast": ["r"]}),
        (LOOP, {"states": "off x y", "fast": list("cdbst")}),
        (TRANSLATION, {"states": "off on", "species": "r m", "fast": ["g", "k"], "observe": "m"}),
        (TRANSLATION, {"states": "off on", "species": "r m", "fast": ["g", "k", "b", "s"], "observe": "m"}),
        (["0 -> geometric(h) r @ a", "r -> m @ g", "r -> 0 @ u", DECAY], {"species": "r m", "fast": ["g", "u"]}),
    ],
)
def test_the_full_model_tends_to_the_reduced_one_as_one_over_beta(lines, keys):
    model = scheme(*lines, **keys)
    error = derive.solve(model, reduced=True, values=drawn_values(model)).reduction_error()
    assert error.order == pytest.approx(1, abs=0.1)


def test_the_error_at_the_rates_of_the_papers_second_figure():
    values = {"a1": "3/2", "a2": 1, "a3": 0, "b1": 25, "b2": 4, "b3": 1, "s": 75, "v": 1}
    given = derive.solve("three_state", reduced=True, values=values).reduction_error().gaps[0]
    assert (round(given.distance, 8), round(given.mean_error, 2)) == (0.01415621, 0.07)


@pytest.mark.parametrize(("lines", "states", "fast"), [(LOOP, "off x y", "cdbst"), (FEEDBACK, "off on", "rs")])
def test_effective_rates_sum_all_fast_paths(lines, states, fast):
    derivation = derive.solve(scheme(*lines, states=states), fast=list(fast))
    values = drawn_values(derivation.model)
    reference = Reference(derivation.model, values, 25)
    for start, end in ((0, 1), (1, 4), (3, 2)):
        rate = Rate(Label("off"), start, Label("off"), end)
        assert abs(number(derivation.formula(rate).expression, values) / reference.value(rate) - 1) < 1e-20


def test_a_short_lived_species_becomes_a_burst():
    derivation = derive.solve("two_stage", reduced=True)
    assert written(derivation) == {"0 -> geometric(k_p/v_m) p @ k_m", "p -> 0 @ v_p"}
    assert (derivation.family.name, derivation["mean(m)"]) == ("negative binomial", 0)
    with pytest.raises(Unsupported, match="no finite limit"):
        derivation["fano(m)"]


def test_a_fast_conversion_thins_the_burst():
    lines = ["0 -> geometric(h) r @ a", "r -> m @ g", "r -> 0 @ u", DECAY]
    assert written(derive.solve(scheme(*lines, species="r m"), fast=["g", "u"])) == {
        "0 -> geometric(g*h/(g + u)) m @ a",
        DECAY,
    }


def test_an_averaged_state_keeps_its_meaning():
    derivation = derive.solve(scheme(SWITCH, MAKE, DECAY, states="off on"), fast=["a", "b"], values={"a": 1, "b": 3})
    assert written(derivation) == {"0 -> m @ s/4", DECAY}
    assert derivation["P(on)"] == sp.Rational(1, 4)
    assert derivation["P(on, 2)"] == derivation.pmf(2) / 4
    with pytest.raises(Unsupported, match="no finite limit"):
        derivation["flux(on)"]


def test_the_reduced_master_equation_has_its_boundary_lines():
    lines = derive.solve("three_state", reduced=True, values={"s": 1, "b1": 1}).master.lines
    assert [(line.state, str(line.counts[0])) for line in lines] == [
        ("inactive", "0"),
        ("dropout", "0"),
        ("inactive", "m"),
    ]
    a2, a3 = sp.symbols("a2 a3", positive=True)
    assert lines[0].right_side.coeff(Probability(Label("dropout"), 0)) == a2 + a3 / 2


@pytest.mark.parametrize(
    ("fast", "message"),
    [(["k_syn"], "no slow motion"), (["v"], "the count itself is fast"), (["k_of"], "did you mean 'k_off'")],
)
def test_a_reduction_with_no_limit_is_refused(fast, message):
    with pytest.raises((Unsupported, InputError), match=message):
        derive.solve("telegraph", fast=fast)
