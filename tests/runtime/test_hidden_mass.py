"""Barriers, distant modes, unreachable counts and rates that overflow on the way, by every route to a law."""

import random

import mpmath
import numpy as np
import pytest
import sympy as sp
from schemes import feedback_values, random_feedback, scheme
from scipy import stats

import derive
from derive.errors import DeriveError
from derive.language import quantities as q
from derive.reference import Reference

DECAY = "m -> 0 @ 1"
MEAN = q.Mean(q.WHOLE)
mp = mpmath.mp.clone()
mp.dps = 30


def detailed_balance(birth, death, top):
    """The law of a chain of single steps, from the top down, so that a barrier to removal leaves zeros below it."""
    weights = [mp.one]
    for n in map(mp.mpf, range(top, 0, -1)):
        weights.append(weights[-1] * death(n) / birth(n - 1))
    total = sum(weights)
    return np.array([weight / total for weight in reversed(weights)], float)


def assert_has_law(module, law, **values):
    """In scalar calls, in one array, and with enough sets of rates for the vector lanes."""
    counts, close = np.arange(len(law)), {"rtol": 1e-11, "atol": 1e-290}
    np.testing.assert_allclose(module.pmf(counts, **values), law, **close)
    np.testing.assert_allclose([module.pmf(n, **values) for n in (0, 1, 2)], law[:3], **close)
    if values:
        many = {name: np.full((64, 1), float(value)) for name, value in values.items()}
        np.testing.assert_allclose(module.pmf(counts[:3], **many), np.tile(law[:3], (64, 1)), **close)


def assert_all_routes_give(model, law, load=derive.load_module, **values):
    assert_has_law(load(model), law[: len(law) * 3 // 4], **values)
    mean = law @ np.arange(len(law))
    assert load(model).mean(**values) == pytest.approx(mean, rel=1e-12)
    assert float(Reference(model, values, 15).value(MEAN)) == pytest.approx(mean, rel=1e-13)
    return mean


def test_a_barrier_by_a_guard(route):
    model = scheme("0 -> m @ 1", "m -> 0 @ 1 if m != K")
    law = detailed_balance(lambda _: 1, lambda n: n * (n != 200), 300)
    assert assert_all_routes_give(model, law, route, K=200) == pytest.approx(200.005, abs=1e-6)
    module = route(model)
    assert module.mean(K=[200.5, 7777, 3_000_001]) == pytest.approx([1, 7777.000128584, 3_000_001.000000333], rel=1e-12)
    with pytest.raises(ValueError, match="levels"):
        module.mean(K=1e12)


@pytest.mark.parametrize("factor", ["(m - K)^2", "(m^2 - 2*K*m + K^2)"])
def test_a_barrier_by_a_zero(factor):
    model = scheme("0 -> m @ 1", f"m -> 0 @ propensity(m*{factor})")
    mean = assert_all_routes_give(model, detailed_balance(lambda _: 1, lambda n: n * (n - 200) ** 2, 300), K=200)
    assert derive.load_module(model, values={"K": 200}).mean() == pytest.approx(mean, rel=1e-13)
    assert float(derive.solve(model, values={"K": 200}).mean) == pytest.approx(mean, rel=1e-13)


def test_a_mode_that_one_count_feeds():
    law = detailed_balance(lambda n: 1 + (n == 100) * mp.mpf(1e200), lambda n: n, 200)
    assert assert_all_routes_give(scheme("0 -> m @ 1 + if(m == K, s, 0)", DECAY), law, K=100, s=1e200) > 101


def test_a_parity_that_is_nearly_conserved(route):
    model = scheme("0 -> 2 m @ 30", "2 m -> 0 @ 0.1", "m -> 0 @ v")
    law = np.array(Reference(model, {"v": 1e-18}, 15).pmf(150), float)
    assert law[0] == pytest.approx(2.30145e-11, rel=1e-6)
    for v in (1e-18, 1e-200):
        assert_has_law(route(model), law, v=v)
    with pytest.raises(ValueError, match="not unique"):
        route(model).pmf(0, v=0)


def test_a_parity_that_is_shared_with_the_state():
    model = scheme("x -> y + m @ 3", "y -> x + m @ 3", "2 m -> 0 @ 0.1", "x <-> y @ v, 2*v", states="x y")
    assert_all_routes_give(model, np.array(Reference(model, {"v": 1e-25}, 15).pmf(80), float), v=1e-25)


def test_counts_that_are_never_reached(route):
    model = scheme("0 -> d @ k*(N - 2*d)*(N - 1 - 2*d)/2", "d -> 0 @ 1", species="d")
    assert_all_routes_give(model, np.array([0.1, 0.6, 0.3, 0, 0, 0]), route, k=1, N=4)
    assert route(model).ppf(1, k=1, N=[4, 401, 20_000]).tolist() == [2, 200, 10_000]
    with pytest.raises(ValueError, match="no stationary law"):
        route(model).pmf(0, k=1, N=5.5)


def test_counts_that_are_never_reached_with_values_set():
    model = scheme("0 -> d @ k*(4 - 2*d)*(3 - 2*d)/2", "d -> 0 @ 1", species="d")
    assert [derive.solve(model, values={"k": 1}).pmf(n) * 10 for n in range(4)] == [1, 6, 3, 0]
    assert_has_law(derive.load_module(model, values={"k": 1}), np.array([0.1, 0.6, 0.3, 0]))


def test_a_state_that_a_floor_opens_is_not_dropped():
    lines = ("0 -> m @ 60", "x -> y @ floor(m/50)", "y -> x @ 1", "y -> y + m @ 20", DECAY)
    assert derive.solve(scheme(*lines, states="x y")).master.support.tail == {"x", "y"}


STEEP = {
    "2 + 300*exp(m - 9)/(1 + exp(m - 9))": (lambda m: 2 + 300 / (1 + mp.exp(9 - m)), 302),
    "2 + 30*m^140/(9^140 + m^140)": (lambda m: 2 + 30 * m**140 / (9**140 + m**140), 31.64126),
    "(2*9^400 + 90*m^400)/(9^400 + m^400)": (lambda m: 2 + 88 * m**400 / (9**400 + m**400), 90),
    "1 + 40*exp(-3/m)": (lambda m: 1 + 40 * mp.exp(-3 / m) if m else 1, 37.9),
    "1 + 40*min(1, 3/m)": (lambda m: 1 + 40 * min(1, 3 / m) if m else 41, 11.7243),
    "1 + log(1 + exp(300*(m - 3)))/600": (lambda m: 1 + mp.log(1 + mp.exp(300 * (m - 3))) / 600, 1.01665),
}


@pytest.mark.parametrize("rate", STEEP)
def test_a_rate_that_overflows_on_the_way(rate):
    birth, mean = STEEP[rate]
    found = assert_all_routes_give(scheme(f"0 -> m @ {rate}", DECAY), detailed_balance(birth, lambda n: n, 700))
    assert found == pytest.approx(mean, rel=2e-3)


def test_a_hill_rate_with_the_count_below_the_line(route):
    model = scheme("0 -> m @ a + s/(1 + (K/m)^n)", DECAY)
    module, values = route(model), {"a": 2, "s": 300, "K": 4, "n": 170.5}
    law = detailed_balance(lambda m: 2 + 300 * m**170.5 / (mp.mpf(4) ** 170.5 + m**170.5), lambda n: n, 700)
    assert_all_routes_give(model, law, route, **values)
    assert module.pmf(0, **{**values, "a": 0}) == 1
    assert module.pmf(150, **{**values, "n": 0}) == pytest.approx(stats.poisson.pmf(150, 152), rel=1e-12)
    ends = module.simulate(60.0, size=300, rng=0, **values).observed
    assert abs(ends.mean() - 302) < 4 and 230 < ends.var() < 380


def test_the_score_and_the_derivation_of_a_hill_rate():
    model = scheme("0 -> m @ a + s/(1 + (K/m)^n)", DECAY)
    module, values, counts = derive.load_module(model), {"a": 2, "s": 300, "K": 4.02, "n": 170.5}, [0, 4, 300]
    for name, found in module.score(counts, **values).items():
        up, down = (module.logpmf(counts, **{**values, name: values[name] * (1 + e)}) for e in (1e-6, -1e-6))
        assert found * values[name] == pytest.approx((up - down) / 2e-6, rel=1e-6, abs=1e-6)
    a, *_ = model.parameters
    assert derive.solve(model)["rate(0, 1)"] == a


def test_a_mode_behind_a_rate_that_underflows_is_not_missed():
    module = derive.load_module(scheme("0 -> m @ s*exp(10*(m - 100))/(1 + exp(10*(m - 100)))", DECAY))
    assert module.pmf(0, s=10) == 1
    with pytest.raises(ValueError, match="too small"):
        module.pmf(0, s=1e5)  # nearly all the mass lies at 1e5


def test_a_ratio_of_gamma_functions():
    law = detailed_balance(lambda m: 3 * mp.rf(m + 1, 0.5), lambda n: n, 200)
    assert_has_law(derive.load_module(scheme("0 -> m @ 3*Gamma(m + a)/factorial(m)", DECAY)), law[:100], a=1.5)


def test_a_defined_probability_far_in_the_tail():
    lines = '["0 -> m @ 1 + 0.5*exp(-m)", "m -> 0 @ 1"]'
    model = derive.parse_model(f'species = ["m"]\nparameters = ["K"]\nreactions = {lines}\n[define]\nfar = "P(K)"')
    law = detailed_balance(lambda m: 1 + mp.exp(-m) / 2, lambda n: n, 200)
    assert derive.load_module(model).far(K=120) == pytest.approx(law[120], rel=1e-12, abs=0)


UNITS = (1e-100, 1e-50, 1e100)


def test_moments_by_formula_in_any_unit_of_time(route):
    telegraph = route("telegraph")
    for unit in UNITS:
        rates = {"k_on": unit, "k_off": unit, "k_syn": 10 * unit, "v": unit}
        assert telegraph.moment(4, **rates) == pytest.approx(3738.3333333333335, rel=1e-13)
    assert telegraph.var(k_on=UNITS, k_off=UNITS, k_syn=10 * np.array(UNITS), v=UNITS) == pytest.approx(40 / 3)


def test_a_tiny_unit_that_is_set_at_generation():
    telegraph = derive.load_module("telegraph", values={"v": "1e-100", "k_on": "1e-100"})
    assert telegraph.moment(4, k_off=1e-100, k_syn=1e-99) == pytest.approx(3738.3333333333335, rel=1e-13)


def test_probabilities_and_defined_names_in_any_unit_of_time():
    module = derive.load_module("three_state")
    rates = {"a1": 1.5, "a2": 1, "a3": 0.5, "b1": 25, "b2": 4, "b3": 1, "s": 75, "v": 1}
    counts = np.array([0, 10, 400])

    def results(unit):
        scaled = {name: rate * unit for name, rate in rates.items()}
        return [*module.pmf(counts, **scaled), module.w(**scaled), module.burst_frequency(**scaled)]

    for unit in UNITS:
        assert results(unit) == pytest.approx(results(1), rel=1e-12, abs=0)


def test_a_zero_inflated_law_of_high_degree_in_any_unit_of_time():
    lines = ("a <-> b @ k1, k2", "b <-> c @ k3, k4", "0 -> m @ s", "m -> 0 @ v")
    module = derive.load_module(scheme(*lines, states="a b c", observe="if(c, m, 0)"))
    law = stats.poisson.pmf(np.arange(5), 3) / 3 + np.eye(5)[0] * 2 / 3
    for unit in UNITS:
        assert_has_law(module, law, **{**dict.fromkeys(module.PARAMETERS, unit), "s": 3 * unit})


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 6, 7, 8])
def test_random_feedback_agrees_with_the_reference_in_any_call_and_unit(seed):
    model, draw, answered = random_feedback(seed), random.Random(seed), 0
    module = derive.load_module(model)
    for _ in range(4):
        values = feedback_values(model, draw)
        try:
            reference = Reference(model, {name: sp.Rational(value) for name, value in values.items()}, 14)
            law, mean = np.array(reference.pmf(60), float), float(reference.value(MEAN))
        except DeriveError:
            with pytest.raises(ValueError, match="stationary law"):
                module.pmf(0, **values)
            continue
        answered += 1
        for unit in (1, 1e-100, 1e100):
            scaled = {name: value * unit if name[0] in "rv" else value for name, value in values.items()}
            assert_has_law(module, law, **scaled)
            assert module.mean(**scaled) == pytest.approx(mean, rel=1e-11)
    assert answered


FADING = 'species = ["m"]\nparameters = ["k", "K"]\nreactions = ["0 -> m @ k*exp(-m) if m != K", "m -> 0 @ 1"]'


def test_a_logarithm_beyond_an_underflowing_rate_is_refused():
    module, rates = derive.load_module(derive.parse_model(FADING)), {"k": 3.0, "K": 10**5}

    def log_weight(n):
        return n * mp.log(3) - mp.mpf(n * (n - 1)) / 2 - mp.loggamma(n + 1)

    exact = log_weight(700) - mp.log(sum(mp.exp(log_weight(n)) for n in range(30)))
    assert module.logpmf(700, **rates) == pytest.approx(float(exact), rel=1e-14)
    assert module.score(700, **rates)["k"] == pytest.approx((700 - module.mean(**rates)) / 3, rel=1e-12)
    for count in (720, 800, [[1], [800]]):  # the rate has few digits at 720, and is 0 at 800
        for function, k in ((module.logpmf, 3.0), (module.logpmf, np.linspace(1, 3, 70)), (module.score, 3.0)):
            with pytest.raises(ValueError, match="too small for floating point"):
                function(count, k=k, K=10**5)
    assert module.pmf(800, **rates) == 0
    # These probabilities are truly 0.
    for count, changed in ((800, {"K": 10}), (800, {"k": 0}), (800, {"capture": 0}), (800.5, {}), (np.inf, {})):
        assert module.logpmf(count, **rates | changed) == -np.inf


def test_an_underflowing_rate_is_neither_an_end_of_the_support_nor_hidden_by_a_stage():
    text = FADING.replace("exp(-m)", "exp(-m^2/4)")
    assert derive.load_module(derive.parse_model(text)).ppf(1, k=3, K=[4, 100]).tolist() == [4, np.inf]
    staged = derive.load_module(derive.parse_model(f'{text}\n[measurement]\nkept = "beta_binomial(2, 3)"'))
    assert staged.pmf(np.arange(30), k=3, K=100).sum() == pytest.approx(1, rel=1e-12)
    with pytest.raises(ValueError, match="too small for floating point"):
        staged.logpmf(80, k=3, K=100)


BASAL = {
    "a + s*(1 - exp(-m/K))": lambda m, a, s, K: a - s * mp.expm1(-m / K),
    "a + s*(1 - 1/(1 + m/K))": lambda m, a, s, K: a + s * m / (K + m),
    "1e-14 + 200*(1 - 1/sqrt(1 + m/K))": lambda m, a, s, K: mp.mpf("1e-14") + 200 * (1 - 1 / mp.sqrt(1 + m / K)),
}


@pytest.mark.parametrize("birth", BASAL)
def test_a_small_basal_rate_is_no_barrier(birth):
    names = ["a", "s", "K"] if "a +" in birth else ["K"]
    text = f'species = ["m"]\nparameters = {names}\nreactions = ["0 -> m @ {birth}", "{DECAY}"]'
    module = derive.load_module(derive.parse_model(text))
    for rates in ({"a": 1e-14, "s": 200, "K": 6}, {"a": 1, "s": 1e16, "K": 2e16})[: 2 if "a" in names else 1]:
        law = detailed_balance(lambda m, rates=rates: BASAL[birth](m, **rates), lambda n: n, 500)
        given = {name: rates[name] for name in names}
        assert module.pmf(np.arange(300), **given) == pytest.approx(law[:300], rel=1e-11, abs=0)
    if "exp" in birth:
        assert module.simulate(30, **given, size=4000, rng=0)["m"].mean() == pytest.approx(2, abs=0.1)


def test_a_score_that_has_lost_its_digits_is_not_given():
    text = 'species = ["m"]\nparameters = ["e"]\nreactions = ["0 -> 2 m @ 30", "2 m -> 0 @ 0.1", "m -> 0 @ e"]'
    module = derive.load_module(derive.parse_model(text))
    difference = (module.logpmf(0, e=2e-7) - module.logpmf(0, e=1e-7)) / 1e-7
    scores = module.score(0, e=[1e-9, 1e-14, 1e-30])["e"]
    assert scores[0] == pytest.approx(difference, rel=1e-5) and np.isnan(scores[1:]).all()

    telegraph, rates = derive.load_module("telegraph"), {"k_on": 0.5, "k_off": 2, "k_syn": 20, "v": 1}
    for unit in (1e-100, 1e100):
        scaled = telegraph.score(3, **{name: unit * rate for name, rate in rates.items()})
        assert {name: unit * x for name, x in scaled.items()} == pytest.approx(telegraph.score(3, **rates), rel=1e-12)
    for unit in (1e-200, 1e200):
        with pytest.raises(ValueError, match="unit of time"):
            telegraph.score(3, **{name: unit * rate for name, rate in rates.items()})
