"""The modules of other models of one species, against the reference."""

import numpy as np
import pytest
import sympy as sp
from schemes import drawn_values, random_scheme, scheme
from scipy import stats

import derive
from derive.codegen.thinning import rescaled_jumps, rescaled_parameters
from derive.language import quantities as q
from derive.reference import Reference
from derive.runtime.compiled_law import CompiledLaw

FIGURE_2A = {"a1": 1.5, "a2": 1, "a3": 0, "b1": 25, "b2": 4, "b3": 1, "s": 75, "v": 1}
RATES = {"k_on": 0.5, "k_off": 2, "k_syn": 30, "v": 1}


@pytest.fixture(scope="module")
def telegraph(route):
    return route("telegraph")


@pytest.fixture(scope="module")
def three_state(route):
    return route("three_state")


def exact(model, rates, upto):
    return np.array(Reference(derive.load_model(model), rates, 20).pmf(upto), float)


def assert_score_matches_differences(module, counts, rates, **options):
    for name, found in module.score(counts, **rates, **options).items():
        up, down = (module.logpmf(counts, **{**rates, name: rates[name] * (1 + e)}, **options) for e in (1e-6, -1e-6))
        assert found * rates[name] == pytest.approx((up - down) / 2e-6, rel=1e-6, abs=1e-7)


def test_large_synthesis_rates(telegraph):
    assert telegraph.logpmf(900, **{**RATES, "k_syn": 2000}) == pytest.approx(-8.087761222313988, abs=1e-12)
    assert telegraph.logpmf(10, **{**RATES, "k_syn": 5000}) == pytest.approx(-5.712168229923522, abs=1e-12)


def test_every_function_of_the_telegraph_model(telegraph):
    n, law = np.arange(120), exact("telegraph", RATES, 250)
    assert telegraph.pmf(n, **RATES) == pytest.approx(law[:120], rel=1e-13, abs=0)
    assert telegraph.cdf(n, **RATES) == pytest.approx(np.cumsum(law)[:120], rel=1e-13)
    assert telegraph.sf(n, **RATES) == pytest.approx(np.cumsum(law[::-1])[::-1][1:121], rel=1e-13, abs=0)
    np.testing.assert_array_equal(telegraph.ppf(telegraph.cdf(n[:60], **RATES), **RATES), n[:60])
    np.testing.assert_array_equal(telegraph.ppf([0, 1, np.nan], **RATES), [-1, np.inf, np.nan])
    moments = [law @ np.arange(251.0) ** k for k in range(7)]
    assert [telegraph.moment(k, **RATES) for k in range(7)] == pytest.approx(moments, rel=1e-12)
    draws = telegraph.rvs(**{**RATES, "k_syn": [30, 0]}, size=(50_000, 2), rng=1)
    assert np.abs(np.cumsum(np.bincount(draws[:, 0], minlength=251)) / 50_000 - np.cumsum(law)).max() < 0.008
    assert not draws[:, 1].any()
    assert_score_matches_differences(telegraph, n[::10], RATES, capture=0.5)


def test_many_sets_of_rates_agree_with_one_at_a_time(telegraph):
    rng, n = np.random.default_rng(3), np.arange(80)
    rates = {name: 10 ** rng.uniform(-3, 3, (90, 1)) for name in ("k_on", "k_off", "k_syn")}
    rates["k_on"][5], rates["k_off"][20], rates["k_syn"][33] = 0, 0, np.nan
    alone = np.array([telegraph.logpmf(n, **{name: x[i, 0] for name, x in rates.items()}, v=1) for i in range(90)])
    np.testing.assert_allclose(telegraph.logpmf(n, **rates, v=1), alone, rtol=1e-13, atol=1e-13)
    across = {name: x[:, 0] for name, x in rates.items()}
    np.testing.assert_allclose(telegraph.logpmf(n[:, None], **across, v=1), alone.T, rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(alone[20], stats.poisson.logpmf(n, rates["k_syn"][20]), rtol=1e-12)
    assert np.isnan(alone[33]).all()


def test_one_huge_count(telegraph):
    assert telegraph.pmf([3, 1e12], **RATES) == pytest.approx([telegraph.pmf(3, **RATES), 0])
    assert (telegraph.cdf(10**12, **RATES), telegraph.sf(10**12, **RATES)) == (1, 0)
    assert -1e6 < telegraph.logpmf(10**5, **RATES) < -1e5
    with pytest.raises(ValueError, match="levels"):
        telegraph.logpmf(10**12, **RATES)


@pytest.mark.parametrize(
    ("changed", "message"),
    [({"k_on": 0, "k_off": 0}, "not unique"), ({"v": 0}, "no stationary law"), ({"k_off": -1}, "k_off must be")],
)
def test_values_with_no_law(telegraph, changed, message):
    with pytest.raises(ValueError, match=message):
        telegraph.pmf(1, **{**RATES, **changed})
    with pytest.raises(ValueError, match=message):
        telegraph.mean(**{**RATES, **changed})


def test_the_full_three_state_model(three_state):
    assert three_state.pmf([0, 10], **FIGURE_2A) == pytest.approx([0.423943954062915237, 0.0162648052416792493], 1e-13)
    assert three_state.var(**FIGURE_2A) == pytest.approx(14.062223209745803, rel=1e-13)
    assert three_state.w(**FIGURE_2A) == pytest.approx(0.339240187795867, rel=1e-13)
    flux = Reference(derive.load_model("three_state"), FIGURE_2A, 20).value(q.Flux(q.Label("active")))
    assert three_state.burst_frequency(**FIGURE_2A) == pytest.approx(float(flux), rel=1e-13)


def test_capture_where_it_is_no_rescaling(three_state):
    assert three_state.mean(**FIGURE_2A, capture=0.1) == pytest.approx(0.280511241030056258, rel=1e-13)
    n, law = np.arange(30), exact("three_state", FIGURE_2A, 300)
    thinned = stats.binom.pmf(n[:, None], np.arange(301), 0.1) @ law
    assert three_state.pmf(n, **FIGURE_2A, capture=0.1) == pytest.approx(thinned, rel=1e-12, abs=0)
    assert three_state.sf(10, **FIGURE_2A, capture=0.1) == pytest.approx(thinned[11:].sum(), rel=1e-12, abs=0)
    assert three_state.pmf([0, 1], **FIGURE_2A, capture=0) == pytest.approx([1, 0])
    assert_score_matches_differences(three_state, n[:8], {**FIGURE_2A, "a3": 0.5}, capture=0.3)


def test_which_thinning_is_a_rescaling():
    assert list(map(str, rescaled_parameters(derive.load_model("leaky_telegraph")))) == ["k_syn", "s0"]
    assert list(map(str, rescaled_parameters(derive.load_model("bursty_telegraph")))) == ["b"]
    others = [scheme("0 -> 2 m @ a", "m -> 0 @ v"), scheme("x -> y + m @ a", "y -> x @ b", "m -> 0 @ v", states="x y")]
    for model in (*others, *map(derive.load_model, ("three_state", "self_repression", "detection"))):
        assert rescaled_jumps(model) is None


def test_a_second_mode_beyond_a_deep_valley(route):
    bistable = route(scheme("0 -> m @ 1 + 2000*m^10/(300^10 + m^10)", "m -> 0 @ 1"))
    assert bistable.mean() == pytest.approx(2000.99998820348, rel=1e-13)
    assert bistable.pmf(1) < 1e-20


def test_moments_that_do_not_exist(route):
    lines = ("off <-> on @ 1, 1", "0 -> m @ 1", "on + m -> on + 2 m @ r", "m -> 0 @ 1")
    growing = route(scheme(*lines, states="off on"))
    assert np.isfinite(growing.mean(r=1.4))
    assert growing.var(r=1.4) == growing.fano(r=1.4) == growing.moment(9, r=1.4) == np.inf
    with pytest.raises(ValueError, match="no stationary law"):
        growing.mean(r=2.5)


def test_a_rate_that_turns_negative(route):
    limited = route(scheme("0 -> m @ s*(1 - m/K) if m < 50", "m -> 0 @ 1"))
    assert limited.pmf(np.arange(6), s=3, K=3) == pytest.approx(stats.binom.pmf(np.arange(6), 3, 0.5), rel=1e-14)
    assert limited.ppf(1, s=3, K=3) == 3
    with pytest.raises(ValueError, match="negative"):
        limited.pmf(0, s=1.25, K=2.5)


MODELS = [
    "detection",
    scheme("0 -> 3 m @ a", "2 m -> 0 @ b", "m -> 0 @ v if m > 2", "0 -> m @ c*exp(-m/K)*sqrt(1 + m)"),
    scheme("x -> y @ a", "y -> y + m @ b/(1 + m)^c", "y -> x @ 1", "m -> 0 @ v", states="x y", instant=["y"]),
    scheme("0 -> 20 m @ a", "m -> 0 @ v"),
    *map(random_scheme, range(2)),
]


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_other_models(route, model):
    values = drawn_values(derive.load_model(model))
    found = route(model).pmf(np.arange(40), **{p.name: float(x) for p, x in values.items()})
    assert found == pytest.approx(exact(model, values, 39), rel=1e-12, abs=0)


def test_measurement_stages(route):
    kim = {"lam": 2, "h": 1.5, "a": 2, "b": 5, "shape": 4, "scale": 0.25, "A": 1.25}
    module = route("kim")
    assert module.pmf(np.arange(12), **kim) == pytest.approx(exact("kim", kim, 11), rel=1e-12)
    assert_score_matches_differences(module, np.arange(4), kim, capture=0.5)
    assert module.rvs(**kim, size=20_000, rng=0).mean() == pytest.approx(module.mean(**kim), rel=0.04)
    spike = {"S": 40, "beta": 0.5, "theta": 0.25, "gamma": 3}
    reads = stats.poisson.pmf(np.arange(60)[:, None], 3 * np.arange(41)) @ stats.binom.pmf(np.arange(41), 40, 0.125)
    assert route("spike_in").cdf(np.arange(60), **spike) == pytest.approx(np.cumsum(reads), rel=1e-12)


def test_the_likelihood_for_optimisers(telegraph):
    counts, logp, score = np.array([0, 3, 60]), np.empty((2, 3)), np.empty((2, 3, 4))
    ridge = {**RATES, "k_off": 1e9, "k_syn": 4e9}
    law = CompiledLaw.of(telegraph)
    assert (law.parameters, law.channels, law.rescales) == (telegraph.PARAMETERS, ("m",), True)
    assert law.quantity("mean") is telegraph.mean and law.quantity("undefined") is None
    # A module with its own copy of the runtime has no kernel on offer; this copy is the same, so its program serves.
    likelihood, program = CompiledLaw.of(derive.load_module("telegraph")).kernel()[0], telegraph._LAW.program()
    assert likelihood(program, counts, np.array([*ridge.values()]), np.array([0.5, 2.0]), logp, score)
    assert logp[1] == pytest.approx(stats.nbinom.logpmf(counts, 0.5, 1 / 9), rel=1e-7)
    assert score[0, :, 0] == pytest.approx(telegraph.score(counts, **ridge, capture=0.5)["k_on"], rel=1e-9)
    assert not likelihood(program, counts, np.array([1.0, 1.0, 1.0, 0.0]), np.ones(2), logp, score)


def test_a_module_without_a_law_has_no_compiled_law():
    with pytest.raises(ValueError, match="with a law"):
        CompiledLaw.of(derive.load_module("two_stage", approximation="lna"))


def test_definitions_without_a_formula(route):
    text = """
    states = ["off", "on"]
    species = ["m"]
    parameters = ["K"]
    reactions = ["off <-> on @ 1, m^2/(K + m^2)", "on -> on + m @ 5", "m -> 0 @ 1"]
    [define]
    share = "P(on) + P(off, 1) + G(1/2) + flux(off) + fano + factorial_moment(3)"
    """
    model = derive.parse_model(text)
    reference, ((_, meant),) = Reference(model, {"K": 2}, 20), model.definitions
    expected = meant.xreplace({quantity: sp.Float(reference.value(quantity)) for quantity in meant.atoms(q.Quantity)})
    assert route(model).share(K=2) == pytest.approx(float(expected), rel=1e-12)


def test_a_capture_above_1_where_it_is_no_rescaling(three_state):
    for capture in (1.5, np.linspace(0.5, 1.5, 80)):
        for call in (lambda **x: three_state.pmf(2, **x), lambda **x: three_state.score(2, **x), three_state.rvs):
            with pytest.raises(ValueError, match="capture must be from 0 to 1 in this model"):
                call(**FIGURE_2A, capture=capture)
