from dataclasses import replace

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from schemes import scheme

import derive
from derive.errors import DeriveError, InputError, NoStationaryLaw
from derive.language.documents import Origin
from derive.language.meaning import Scope, read_value
from derive.language.syntax import parse_formula, unparse
from derive.library import FOLDER, library_names
from derive.model.building import build_model
from derive.model.records import ModelDescription
from derive.model.support import closed_class
from derive.model.writing import model_as_text
from derive.reference import Reference

GOOD = (FOLDER / "telegraph.toml").read_text()


def propensity(line):
    return str(scheme(line, "m -> 0 @ v", "on <-> off @ 1, 1", states="on off").jumps[0].rate)


def test_the_constant_is_multiplied_by_the_ways_to_choose_the_reactants():
    assert propensity("2 m -> 0 @ k") == "k*m*(m - 1)/2"
    assert propensity("on + m -> off + m @ r") == "m*r"
    assert propensity("m -> 0 @ propensity(k*m/(K + m))") == "k*m/(K + m)"
    assert propensity("m -> 0 @ propensity(k)") == "Piecewise((k, m >= 1), (0, True))"


def test_decimals_are_exact_and_powers_bind_as_in_mathematics():
    assert read_value("0.1 + 2e-1", Scope({})) == sp.Rational(3, 10)
    assert read_value("-2^2 + 2**3^2 + 2^-1", Scope({})) == sp.Rational(1017, 2)
    assert read_value("1/2/4 - 1 - 1", Scope({})) == sp.Rational(-15, 8)


def test_a_parameter_that_ends_a_series_is_not_cancelled():
    n = sp.Symbol("n", integer=True, nonnegative=True)
    assert read_value("hyp1f1(-n, -n, 1)", Scope({"n": n})).subs(n, 2).doit() == sp.Rational(5, 2)


def test_names_that_sympy_reserves_are_plain():
    model = scheme("E <-> I @ lambda, beta", "I <-> S @ gamma, α", "S -> S + m @ N", "m -> 0 @ 1", states="E I S")
    mean = derive.solve(model, values={"lambda": 1, "beta": 1, "gamma": 1, "α": 1, "N": 6}).mean
    assert mean == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@ k_syn", "@ k_sin", r":7: unknown name 'k_sin'; did you mean 'k_syn'\?"),
        ("on -> on + m", "on -> onn + m", r":7: 'onn' is neither a state nor a species; did you mean 'on'\?"),
        ("reactions =", "reaction =", r":5: unknown key 'reaction'; did you mean 'reactions'\?"),
        ("0 @ v", "0 @ v*m", r":8: .*propensity"),
        ("0 @ v", "0 @ v(1)", r":8: 'v' is not a function"),
        ("0 @ v", "0 @ 2 v", r":8: unexpected 'v' .*write \* for a product"),
        ("0 @ v", "0", r":8: write a reaction as"),
        ("k_on, k_off", "k_on", r":6: '<->' takes two rates"),
        ("on -> on + m", "on -> m", r":7: the state 'on' stands on one side only"),
        ("on + m @", "on + 2.5 m @", r":7: a fixed batch is a whole number"),
        ("on + m @", "on + geometric(m) m @", r":7: .*cannot depend on a count"),
        ('"v"]', '"v", "size"]', r":4: 'size' would clash"),
        ('"v"]', '"v", "on"]', r":4: 'on' is declared twice"),
        ('["k_off", "k_syn"]', '["k_of"]', r":10: 'k_of' is not among the parameters"),
        ('"k_on / v"', '"burst_frequency"', r":13: .*defined in terms of itself"),
        ('["m"]', '"m"', r":3: 'species' must be a list"),
        ('["m"]', "[“m”]", r":3: not valid TOML.*straight quotes"),
        ('["m"]', '\N{NO-BREAK SPACE}["m"]', r":3: not valid TOML.*no-break space"),
        ('["m"]', '["m"]\n```', r":4: not valid TOML.*remove the lines of"),
        ("@ k_syn", "@ (1 + v + m)^900", r":7: in a model, a formula may multiply"),
        ("@ k_syn", "@ factorial(10^9)", r":7: in a model, factorial"),
        ("@ k_syn", "@ 10^10^10", r":7: a number may have"),
        ("@ k_syn", "@ (1 + m)^100000", r":7: an exponent may be at most"),
        ("@ k_syn", "@ " + "1/(1+" * 99 + "1" + ")" * 99, r":7: a formula may be nested"),
        ("@ k_syn", "@ __import__('os')", r":7: unexpected"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(old, new, message):
    assert old in GOOD
    with pytest.raises(InputError, match="^mine" + message):
        derive.parse_model(GOOD.replace(old, new), "mine")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "telegraph.toml"
    path.write_bytes(GOOD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert derive.load_model(path) == derive.load_model("telegraph")
    path.write_bytes(GOOD.encode("utf-16"))
    with pytest.raises(InputError, match="save the file as UTF-8"):
        derive.load_model(path)


@pytest.mark.parametrize("name", library_names())
def test_a_written_model_reads_back(name):
    models = [derive.load_model(name)]
    models += [derive.solve(name, reduced=True).model] if models[0].fast else []
    for model in models:
        again = derive.parse_model(model_as_text(model), name)
        assert set(again.jumps) == set(model.jumps)
        for key in ("states", "instant", "parameters", "definitions", "fit_fixed", "observation"):
            assert getattr(again, key) == getattr(model, key)


def test_microstates_outside_the_closed_class_are_found():
    support = closed_class(derive.load_model("three_state"))
    assert "dropout" in support.states_at(0)
    assert support.states_at(1) == support.states_at(50) == {"active", "inactive"}


def test_a_rate_that_turns_negative_is_refused():
    model = scheme("0 -> m @ s*(1 - m/K)", "m -> 0 @ 1")
    with pytest.raises(InputError, match="negative at m = 3"):
        derive.solve(model, values={"s": "5/4", "K": "5/2"})
    with pytest.raises(InputError, match="negative at large m"):
        derive.solve(model)
    assert derive.solve(model, values={"s": 3, "K": 3}).pmf(3) == sp.Rational(1, 8)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: scheme("on -> on + m @ s", "m -> 0 @ v", states="on off"), "not unique"),
        (lambda: scheme("0 -> 2 m @ s", "2 m -> 0 @ v"), "not unique"),
        (lambda: scheme("0 -> m @ s"), "no stationary law"),
        (lambda: scheme("0 -> m @ 1", "m -> 2 m @ 2", "m -> 0 @ 1"), "no stationary law"),
        (lambda: scheme("0 -> m @ 1", "m -> 2 m @ 1", "m -> 0 @ 1"), "no stationary law"),
        (lambda: scheme("0 -> m @ 1", "m -> 0 @ propensity(1)"), "no stationary law"),
        (lambda: scheme("0 -> m @ s", "m -> p @ k", species="m p"), "no stationary law: p is made"),
    ],
)
def test_a_law_that_does_not_exist_or_is_not_unique_is_refused(model, message):
    with pytest.raises(NoStationaryLaw, match=message):
        derive.solve(model())


PIECES = ["a", "m", "2", "0", "0.5", "1e3", "+", "-", "*", "/", "^", "(", ")", ",", "==", "<", " and ", " not ", "if("]
PIECES += ["exp(", "sum(", "rf(", "log(", "[", "]", "hyper(", "min(", " inf ", "mean", "P("]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        node = parse_formula(text)
        assert parse_formula(unparse(node)) == node
        derive.solve(scheme(f"0 -> m @ {text}", "m -> 0 @ 1", parameters=["a"]))
    except DeriveError as error:
        assert str(error)


@pytest.mark.parametrize(("guard", "highest"), [("m < exp(2)", 8), ("m^2 < 50", 8), ("m <= 4999", 5000), ("m != 3", 3)])
def test_a_threshold_is_found_however_it_is_written(guard, highest):
    support = closed_class(scheme(f"0 -> m @ s if {guard}", "m -> 0 @ v"))
    assert (len(support.levels), support.tail) == (highest + 1, set())


def test_a_model_of_another_format_gets_the_same_checks():
    lists = {"species": ["m"], "parameters": ["k_syn", "v"], "reactions": ["0 -> m @ k_syn", "m -> 0 @ v"]}
    description = ModelDescription("gene", "Gene", Origin("gene.xml"), **lists)
    assert build_model(description).jumps == derive.load_model("poisson").jumps
    for change, message in [
        ({"fast": ["w"]}, "'w' is not among the parameters"),
        ({"parameters": ["k_syn", "v", "m"]}, "'m' is declared twice"),
        ({"measurement": {"kept": "binomial(2)"}}, "the stage 'kept' cannot have"),
        ({"states": [f"s{i}" for i in range(65)]}, "a model may have 64 states"),
    ]:
        with pytest.raises(InputError, match=f"^gene.xml: {message}"):
            build_model(replace(description, **change))


def test_a_parameter_that_settled_a_condition_by_being_positive_is_never_0():
    model = scheme("0 -> m @ if(K > 0, 1, 5) + if(s >= 0, s, 7)", "m -> 0 @ 1")
    assert [parameter.name for parameter in model.positive] == ["K"]
    others, module = {"s": 0}, derive.load_module(model)
    assert derive.solve(model, values={"K": 2, **others}).mean == 1
    assert module.mean(K=2, **others) == 1
    for route in (
        lambda values: derive.solve(model, values=values),
        lambda values: Reference(model, values),
        lambda values: module.mean(**values),
        lambda values: module.pmf(1, **values),
        lambda values: module.simulate([1], **values),
    ):
        with pytest.raises(ValueError, match="must be positive"):
            route({"K": 0, **others})


def test_a_start_with_formulas_as_weights_is_written_back_unchanged():
    model = derive.parse_model('start = { on = "k_on", off = "k_off" }\n' + GOOD)
    assert derive.parse_model(model_as_text(model)) == model


@pytest.mark.parametrize("count", ["sqrt(-v)", "x"])
def test_a_count_that_is_never_whole_is_no_start(count):
    with pytest.raises(InputError, match="cannot start at"):
        derive.parse_model(f'start = {{ m = "{count}" }}\n{GOOD}\n[extrinsic]\nx = "gamma(1, 1)"')
