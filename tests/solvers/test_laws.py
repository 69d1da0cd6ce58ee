import itertools
import random
import re

import pytest
import sympy as sp
from schemes import disagreement, drawn_values, number, scheme

import derive
from derive.errors import NotDerived
from derive.language.quantities import WHOLE, Flux, Generating, Label, Mean, Occupancy, Probability, Variance
from derive.library import FOLDER
from derive.measurement.effects import variance_parts
from derive.reference import Reference

DECAY, SWITCH, MAKE = "m -> 0 @ v", "off <-> on @ a, b", "on -> on + m @ s"
THREE_STATE = (FOLDER / "three_state.toml").read_text()


def quantities(derivation):
    states = [Label(state) for state in derivation.model.timed if state]
    return [
        *(Probability(WHOLE, n) for n in (0, 1, 5)),
        Generating(WHOLE, sp.Rational(1, 3)),
        Mean(WHOLE),
        Variance(WHOLE),
        *(quantity for state in states for quantity in (Probability(state, 2), Occupancy(state), Flux(state))),
    ]


def agrees(derivation):
    return disagreement(derivation, drawn_values(derivation.model), quantities(derivation)) < 1e-20


@pytest.mark.parametrize(
    "name",
    [
        "poisson",
        "bursty",
        "telegraph",
        "leaky_telegraph",
        "bursty_telegraph",
        "self_repression",
        "refractory",
        "three_state",
    ],
)
def test_a_library_law_is_closed_proved_and_equal_to_the_reference(name):
    derivation = derive.solve(name)
    assert agrees(derivation)
    assert derivation.proof.startswith("Proved by substitution")


@pytest.mark.parametrize(
    ("states", "reactions"),
    [
        ("off on", [SWITCH, "off + m -> on + m @ r", MAKE, DECAY]),
        ("off on", ["off -> on @ a", "on + m -> off + m @ r", MAKE, "off -> off + m @ s0", DECAY]),
        ("off on", ["on + m <-> off @ r, a", MAKE, "off -> off + m @ s0", DECAY]),
        ("off on", [SWITCH, "off + m -> on + m @ r", "0 -> geometric(h) m @ if(on, s, s0)", DECAY]),
        ("off on", [SWITCH, MAKE, "m -> 0 @ if(on, v, u)"]),
        ("off on", ["off -> on @ a", "on -> off @ b if m >= 2", MAKE, DECAY]),
        ("off on", [SWITCH, MAKE + " if m < 3", DECAY]),
        ("x y z", ["x -> y @ a", "y -> z @ b", "z -> x + m @ c", DECAY]),
        ("", ["0 -> m @ s", "2 m -> 0 @ k", DECAY]),
        ("", ["0 -> m @ s", "2 m -> m @ k"]),
        ("", ["0 -> 3 m @ s", "0 -> geometric(h) m @ a", DECAY]),
        ("", ["0 -> m + geometric(h) m @ a", DECAY]),
        ("", ["0 -> m @ s/10", "m -> 0 @ propensity(v*m/(K + m))"]),
        ("", ["0 -> m @ s if m == 0", "m -> 2 m @ r/10", DECAY]),
        ("", ["0 -> m @ s", DECAY + " if m > 2"]),
    ],
)
def test_feedback_guards_and_batches_have_closed_forms(states, reactions):
    assert agrees(derive.solve(scheme(*reactions, states=states)))


def test_the_forms_are_those_of_the_literature():
    names = {name: sp.Symbol(name, positive=True) for name in ("k_on", "k_off", "k_syn", "s0")}
    k_on, k_off, k_syn, s0 = names.values()
    z = sp.Symbol("z", real=True)
    leaky = sp.exp(s0 * (z - 1)) * sp.hyper([k_on], [k_on + k_off], (k_syn - s0) * (z - 1))
    assert derive.solve("leaky_telegraph", values={"v": 1}).generating_function() == leaky


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ("3/2 1 0 25 4 1 75", "0.423943954062915237 0.0162648052416792493 2.80511241030056258 0.339240187795867"),
        ("10 1 0 100 4 1 20", "0.523199102800799814 6.3391559054432197e-5 1.0648802477003088 0.41431586376483"),
        ("2 7/10 1/2 40 3 3/2 80", "0.219786258056238449 0.0169265100450615599 3.35788169163577071 0.11855605594561"),
    ],
)
def test_the_full_three_state_model_is_a_zero_inflated_poisson_beta(rates, expected):
    values = dict(zip(["a1", "a2", "a3", "b1", "b2", "b3", "s"], rates.split(), strict=True), v=1)
    derivation = derive.solve("three_state", values=values)
    for text, figure in zip(("P(0)", "P(10)", "mean", "w"), expected.split(), strict=True):
        assert float(derivation[text]) == pytest.approx(float(figure), rel=2e-14)


def test_the_reduced_law_is_recognised_and_w_may_be_negative():
    values = {"a1": 1, "a2": 1, "a3": 3, "b2": 2, "v": 1, "s": 7, "b1": 7}
    derivation = derive.solve("three_state", reduced=True, values=values)
    family = derivation.family
    assert (family.name, family.w, family.lam, family.h) == (
        "zero-inflated negative binomial",
        sp.Rational(-1, 4),
        1,
        1,
    )
    assert derivation.pmf(0) == sp.Rational(3, 8)
    assert derivation["alpha"] == 1 - family.w


def test_names_and_order_do_not_matter():
    old = ["a1", "a2", "a3", "b1", "b2", "b3", "s", "v", "active", "inactive", "dropout", "m"]
    new = dict(zip(old, ["z", "lambda", "N", "β", "k", "E", "n", "x0", "S", "G", "I", "t"], strict=True))
    lines = re.sub(r"\w+", lambda word: new.get(word[0], word[0]), THREE_STATE).split("\n")
    places = [index for index, line in enumerate(lines) if "@" in line]
    for place, line in zip(
        places, random.Random(1).sample([lines[place] for place in places], len(places)), strict=True
    ):
        lines[place] = line
    renamed = derive.parse_model("\n".join(lines).replace('["S", "G", "I"]', '["I", "S", "G"]'))
    values = drawn_values(derive.load_model("three_state"))
    same = {sp.Symbol(new[parameter.name], positive=True): value for parameter, value in values.items()}
    for reduced, n in itertools.product((False, True), (0, 4)):
        expected = number(derive.solve("three_state", reduced=reduced).pmf(n), values)
        assert abs(number(derive.solve(renamed, reduced=reduced).pmf(n), same) / expected - 1) < 1e-25


@pytest.mark.parametrize("removed", ["dropout -> inactive", "dropout -> active", "inactive -> dropout"])
@pytest.mark.parametrize("reduced", [False, True])
def test_a_changed_model_has_its_own_law(removed, reduced):
    model = derive.parse_model(re.sub(f'  "{removed}.*\n', "", THREE_STATE))
    derivation, values = derive.solve(model, reduced=reduced), drawn_values(model)
    assert agrees(derivation)
    assert abs(number(derivation.pmf(0) - derive.solve("three_state", reduced=reduced).pmf(0), values)) > 1e-4


def test_geometric_bursts_have_the_stated_mean():
    derivation = derive.solve("bursty", values={"a": 1.5, "b": 4, "v": 1})
    assert (derivation.mean, derivation.variance, derivation.moment(2)) == (6, 30, 66)


def test_a_moment_carries_the_condition_for_it_to_exist():
    model = scheme("off <-> on @ 1, 1", "0 -> m @ 1", "on + m -> on + 2 m @ r", "m -> 0 @ 1", states="off on")
    (r,) = model.parameters
    variance = derive.solve(model).formula(Variance(WHOLE))
    assert variance.expression.subs(r, sp.Rational(7, 5)) == sp.Rational(-2019, 4)
    assert [variance.condition.subs(r, sp.Rational(x, 10)) for x in (13, 14)] == [sp.true, sp.false]
    unstable = derive.solve(model, values={"r": "7/5"})
    assert unstable.variance is sp.oo
    assert unstable.mean == sp.Rational(23, 2)


def test_the_condition_for_a_law_is_stated():
    derivation = derive.solve(scheme("0 -> m @ s", "m -> 2 m @ r", DECAY))
    assert str(derivation.condition) == "r < v"


def test_what_cannot_be_derived_is_said():
    hill = derive.solve(scheme("0 -> m @ 1 + 2000*m^10/(300^10 + m^10)", "m -> 0 @ 1"))
    assert hill.master.lines
    with pytest.raises(NotDerived, match="not a polynomial"):
        hill.pmf()
    with pytest.raises(NotDerived, match="all counts at once"):
        derive.solve("two_stage").pmf()


def test_several_species_have_exact_covariances():
    derivation = derive.solve("two_stage", values={"k_m": 2, "v_m": 3, "k_p": 5, "v_p": 7})
    mean_m = sp.Rational(2, 3)
    assert derivation["covariance(m, p)"] == mean_m * 5 / (3 + 7)
    assert derivation["variance(p)"] == mean_m * 5 / 7 * (1 + sp.Rational(5, 3 + 7))
    assert len(derivation.system.variables) == 2


def test_a_long_cycle_has_complex_parameters_and_a_real_law():
    states = [f"g{index}" for index in range(10)]
    steps = [f"{a} -> {b} @ k_{a}" for a, b in zip(states, states[1:] + states[:1], strict=True)]
    model = scheme(*steps, "g0 -> g0 + m @ s", DECAY, states=" ".join(states))
    (term,) = derive.solve(model).law.total.series
    assert (len(term.factors[0].upper), len(term.factors[0].lower)) == (9, 9)
    solved = derive.solve(model, values=drawn_values(model))
    assert disagreement(solved, {}, [Probability(WHOLE, 1), Variance(WHOLE)]) < 1e-20


def test_an_instant_state_whose_only_exit_makes_a_molecule():
    lines = ["idle -> x @ a", "x -> y @ h", "y -> x + m @ 1", "x -> idle @ 1", DECAY]
    derivation = derive.solve(scheme(*lines, states="idle x y", instant=["x", "y"]))
    assert agrees(derivation)
    assert str(derivation.family.h) == "h"


def test_a_bistable_law_is_evaluated_past_the_valley():
    model = scheme("0 -> m @ 1", "m -> 0 @ 10", "2 m -> 3 m @ 1/5", "3 m -> 2 m @ 0.0006")
    exact = Reference(model, {}, 20).value(Mean(WHOLE))
    assert exact > 800
    assert abs(derive.solve(model).mean.evalf() / exact - 1) < 1e-13


def test_a_model_past_the_size_limit_is_refused():
    states = [f"g{index}" for index in range(8)]
    steps = [f"{a} -> {b} @ k_{a}{b}" for a, b in itertools.permutations(states, 2)]
    with pytest.raises(NotDerived, match="give some rates values"):
        derive.solve(scheme(*steps, "g0 -> g0 + m @ s", DECAY, states=" ".join(states))).mean  # noqa: B018


def test_thinning_keeps_the_family_and_hides_the_burst_size():
    derivation = derive.solve("census")
    assert {name: str(meant) for name, meant in derivation.identifiable.combinations.items()} == {
        "w": "w",
        "lam": "lam",
        "h": "alpha*h*theta",
    }
    assert list(map(str, derivation.identifiable.determined)) == ["w", "lam"]


@pytest.mark.parametrize(
    "stages",
    [
        'a = "binomial(1/3)"',
        'a = "beta_binomial(2, 3)"\nb = "zero_inflated(1/4)"',
        'a = "binomial(1/2)"\nb = "poisson(2)"',
    ],
)
def test_stages_compose_with_a_guarded_model(stages):
    derivation = derive.solve(derive.parse_model(f"{THREE_STATE}\n[measurement]\n{stages}"))
    asked = [Probability(WHOLE, 0), Probability(WHOLE, 2), Probability(Label("active"), 1), Variance(WHOLE)]
    assert disagreement(derivation, drawn_values(derivation.model), asked) < 1e-20


def test_the_variance_of_reads_splits_as_kim_gives_it():
    model = derive.solve("kim", values={"a": 2, "b": 3, "shape": 4, "scale": "1/2", "A": 1}).model
    parts = variance_parts(model.measurement)
    theta, theta2, gamma, gamma2 = 2 / 5, 1 / 5, 2, 5
    expected = (
        gamma * theta + gamma2 * (theta - theta2),
        gamma2 * (theta2 - theta**2) + theta**2 * (gamma2 - gamma**2),
        gamma2 * theta2,
    )
    assert list(map(float, (parts.sampling, parts.efficiency, parts.biological))) == pytest.approx(expected, rel=1e-14)
