"""Derived formulas as users evaluate them: at poles, at large counts, with complex roots and at many points."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp
from schemes import disagreement, drawn_values, scheme

import derive
from derive import reporting
from derive.errors import InputError, NotDerived
from derive.language.quantities import WHOLE, Generating, Label, Mean, Probability, Variance
from derive.reference import Reference

n, z = sp.Symbol("n", integer=True, nonnegative=True), sp.Symbol("z", real=True)
DECAY = "m -> 0 @ 1"
BINDING = ["U -> U + m @ ru", "B -> B + m @ rb", "B -> U @ th", "U + m <-> B @ sb, su", DECAY]
CYCLE = ["on -> x @ a", "x -> y @ b", "y -> on @ c", "on -> on + m @ s", DECAY]


def at(model, **given):
    return {parameter: sp.S(given.get(parameter.name, 1)) for parameter in model.parameters}


def close(found, expected, tolerance=1e-13):
    return abs(sp.N(found, 20) / expected - 1) < tolerance


@pytest.fixture(scope="module")
def binding():
    return derive.solve(scheme(*BINDING, states="U B"))


@pytest.fixture(scope="module")
def cycle():
    model = scheme(*CYCLE, states="on x y")
    return derive.solve(model, values=at(model))


def test_a_formula_names_its_pole_and_a_result_has_its_value_there(binding):
    pole, beside = at(binding.model, ru=4, rb=2), at(binding.model, ru=5, rb=2)
    for quantity in (Probability(WHOLE, 3), Probability(WHOLE, n), Mean(WHOLE), Generating(Label("U"), z)):
        condition = binding.formula(quantity).condition
        assert (condition.subs(pole), condition.subs(beside)) == (sp.false, sp.true)
    solved = derive.solve(binding.model, values=pole)
    for chance in (solved.pmf(3), binding.pmf(3).subs(pole), binding.pmf().evalf(subs={**pole, n: 3})):
        assert float(chance) == pytest.approx(0.20780844, abs=5e-9)
    for mean in (solved.mean, binding.mean.subs(pole)):
        assert float(mean) == pytest.approx(2.3509891, abs=5e-8)
    assert close(binding.mean.subs(beside), Reference(binding.model, beside, 20).value(Mean(WHOLE)))


def test_printed_derivations_name_the_pole(binding):
    printed = reporting.as_json(binding)
    assert printed["conditions"]["pmf"] == printed["conditions"]["mean"] == "ru != rb*sb + rb"
    steps = {step["title"]: str(step["content"]) for step in printed["steps"]}
    assert "divide by 0 where ru = rb + rb*sb." in steps["Stationary law"]
    for title in ("The law in each state", "Moments"):
        assert "have the same poles" in steps[title]


@pytest.mark.parametrize(
    ("states", "reactions", "pole"),
    [
        ("off on", ["off -> on @ a", "on + m -> off + m @ r", "0 -> m @ if(on, s, s0)", DECAY], {"s": 2}),
        ("", ["0 -> geometric(h) m @ a", "m -> 2 m @ r", "m -> 0 @ v"], {"v": 2}),
        ("", ["0 -> geometric(h) m @ a", "0 -> m @ s", "m -> 2 m @ r", "m -> 0 @ v"], {"v": 3, "h": 2, "r": 2}),
    ],
)
def test_other_poles_have_the_reference_s_values(states, reactions, pole):
    model = scheme(*reactions, states=states)
    derivation, values = derive.solve(model), at(model, **pole)
    assert derivation.formula(Probability(WHOLE, 2)).condition.subs(values) is sp.false
    solved, reference = derive.solve(model, values=values), Reference(model, values, 20)
    for count in (0, 2, 30):
        exact = reference.value(Probability(WHOLE, count))
        assert close(derivation.pmf(count).subs(values), exact)
        assert close(solved.pmf().subs(n, count), exact)
    assert solved.proof.startswith("Proved by substitution")


def test_a_law_that_degenerates_to_an_exponential():
    model = scheme("x <-> y @ 1, 3", "0 -> m @ if(x, 2, 1)", "m -> 0 @ if(x, 2, 1)", states="x y")
    assert derive.solve(model).generating_function() == sp.exp(z - 1)


def test_a_solution_that_the_boundary_cancels_is_no_law():
    model = scheme("0 -> m @ 3 if m < 2", "m -> m + geometric(1) m @ 2/9", "2 m -> m @ 3", "m -> 0 @ 2")
    with pytest.raises(NotDerived, match="no closed form was found"):
        derive.solve(model).pmf(2)


def test_a_divisor_that_the_condition_keeps_from_0_is_no_pole():
    derivation = derive.solve(scheme("0 -> m @ s", "m -> 2 m @ r", "m -> 0 @ v"))
    assert derivation.poles(Variance(WHOLE)) == derivation.poles(Probability(WHOLE, n)) == ()
    for name in ("three_state", "refractory", "leaky_telegraph"):
        assert derive.solve(name).formula(Probability(WHOLE, n)).condition is sp.true


def test_a_law_with_complex_roots_is_real(cycle):
    reference = Reference(cycle.model, {}, 25)
    assert float(cycle.pmf(2)) == pytest.approx(0.0488714, abs=5e-8)
    assert float(cycle.pmf(110)) == pytest.approx(8.7503e-182, rel=1e-5, abs=0)
    for count in (2, 101):
        exact = reference.value(Probability(WHOLE, count))
        formula = cycle.formula(Probability(WHOLE, count)).expression
        for chance in (cycle.pmf(count), cycle.pmf().subs(n, count), cycle[f"P({count})"], formula):
            assert chance.evalf(25).is_Float
            assert close(chance, exact, 1e-18)
    assert cycle.pmf(2) > cycle.pmf(3)
    assert pickle.loads(pickle.dumps(cycle.pmf(101))).evalf() == cycle.pmf(101).evalf()


def test_a_symbolic_law_takes_floats_and_can_be_differentiated(cycle):
    model = scheme(*CYCLE, states="on x y")
    derivation, floats = derive.solve(model), dict.fromkeys(model.parameters, 1.0)
    assert close(derivation.pmf(3000).subs(floats), cycle.pmf(3000).evalf(20))
    assert close(derivation.pmf().evalf(subs={**floats, n: 7}), cycle.pmf(7).evalf(20))
    assert float(cycle.generating_function().diff(z).subs(z, 1)) == pytest.approx(1 / 3)
    assert float(cycle.generating_function().series(z, 1, 2).removeO().subs(z, 2)) == pytest.approx(4 / 3)
    by_terms = sum(float(chance) * 1j**count for count, chance in enumerate(cycle.pmf(range(20))))
    assert complex(cycle.generating_function(1j)) == pytest.approx(by_terms)


def test_a_long_sum_that_cancels_is_evaluated():
    values = {"k_on": 0.3, "k_off": 1.7, "k_syn": 30.1, "s0": 200.3, "v": 1.0}
    solved, symbolic = derive.solve("leaky_telegraph", values=values), derive.solve("leaky_telegraph")
    exact = Reference(solved.model, {}, 20).value(Probability(WHOLE, 180))
    assert close(solved.pmf(180), exact)
    assert close(symbolic.pmf(180).subs({p: values[p.name] for p in symbolic.model.parameters}), exact)


def test_large_counts_and_rates():
    telegraph = derive.solve("telegraph", values={"k_on": 1, "k_off": 1, "k_syn": 10_000, "v": 1})
    # With these rates it is a Poisson law whose mean is uniform on [0, 10000].
    assert close(telegraph.pmf(5000), 1e-4)
    assert close(telegraph.pmf().subs(n, 10_100), mpmath.gammainc(10_101, 0, 10_000, regularized=True) / 10_000)
    geometric = derive.solve("bursty", values={"a": 1, "b": 4, "v": 1})
    assert geometric.pmf(150) == sp.Rational(4, 5) ** 150 / 5
    assert geometric.pmf(2000).doit() == sp.Rational(4, 5) ** 2000 / 5
    assert close(geometric.pmf(10**9), sp.Float("0.8", 40) ** 10**9 / 5)


def test_several_counts_at_once():
    geometric = derive.solve("bursty", values={"a": 1, "b": 1, "v": 1})
    halves = [sp.Rational(1, 2 ** (count + 1)) for count in range(6)]
    assert geometric.pmf(range(6)) == geometric.pmf([0, 1, 2.0, np.int8(3), sp.S(4), np.float32(5)]) == halves
    assert geometric.pmf(np.arange(6).reshape(2, 3)).tolist() == [halves[:3], halves[3:]]
    assert geometric.pmf((-1, 2.5)) == [0, 0]
    assert geometric.generating_function([0, 1]) == [halves[0], 1]
    for bad in ("3", [None], float("nan"), 1j):
        with pytest.raises(InputError):
            geometric.pmf(bad)
    with pytest.raises(InputError, match="whole number"):
        geometric.moment(2.5)


def test_the_equations_are_in_the_z_of_the_generating_function():
    derivation = derive.solve("bursty")
    for equation in (derivation.scalar.equation, *derivation.system.right_sides.values()):
        assert "_z" not in str(equation)
        assert sp.simplify(equation.replace(Generating, lambda _, x: derivation.generating_function(x)).doit()) == 0


@pytest.mark.parametrize(
    ("states", "reactions", "empty"),
    [
        ("off on", ["off <-> on @ 1 + m, 1 + m", "0 -> m @ if(on, 2, 1)", DECAY], 0.233709436301638),
        ("off on", ["off <-> on @ a + c*m, b + d*m", "0 -> m @ if(on, s, s0)", DECAY], None),
        ("off on", ["off <-> on @ 1 + m, 1 + m", "0 -> geometric(1) m @ if(on, 2, 1)", DECAY], None),
        ("", ["0 -> geometric(1) m @ 1", "m -> 0 @ propensity(3*m/(1 + m))"], 0.506557123767728),
        ("", ["0 -> geometric(h) m @ a/(1 + m/K)", DECAY], None),
        ("", ["0 -> geometric(h) m @ a/(1 + m/K) if m < 3", DECAY + " if m > 1"], None),
    ],
)
def test_irrational_exponents_and_bursts_with_rational_rates_have_closed_forms(states, reactions, empty):
    derivation = derive.solve(scheme(*reactions, states=states))
    asked = [Probability(WHOLE, 1), Probability(WHOLE, 4), Mean(WHOLE)]
    asked += [Probability(Label(state), 2) for state in states.split()]
    assert disagreement(derivation, drawn_values(derivation.model), asked) < 1e-20
    if empty:
        assert float(derivation.pmf(0)) == pytest.approx(empty, rel=1e-14)
        assert derivation.proof.startswith("Proved by substitution")


def test_a_search_that_fails_claims_no_more():
    model = scheme("x -> y @ 1", "y -> u @ 2", "u -> x @ 3", "x -> x + m @ 1", "y -> y + m @ 3", DECAY, states="x y u")
    for derivation in (derive.solve(model), derive.solve("kim")):
        with pytest.raises(NotDerived, match="no closed form was found") as refusal:
            derivation.pmf()
        assert "is not" not in str(refusal.value)


def test_a_formula_with_an_infinite_moment():
    heavy = derive.parse_model(
        'species = ["m"]\nreactions = ["0 -> m @ propensity((m + 1)^2)", "m -> 0 @ propensity(m*(m + 5/2))"]'
    )
    derivation = derive.solve(heavy)
    assert [derivation[text] for text in ("variance", "-variance", "mean^2/variance")] == [sp.oo, -sp.oo, 0]
    with pytest.raises(derive.DeriveError, match="infinite"):
        derivation["variance - moment(2)"]
