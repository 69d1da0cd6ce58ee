"""Modules in time and with several channels, by the general route, against closed forms and known values."""

import numpy as np
import pytest
import sympy as sp
from routes import standalone
from schemes import drawn_values, random_scheme, scheme
from scipy import integrate, linalg, special, stats

import derive
from derive.codegen import observing
from derive.language import quantities as q
from derive.reference import Reference

TELEGRAPH = {"k_on": 0.6, "k_off": 1.7, "k_syn": 20, "v": 1}
COUNTS, TIMES = np.arange(120), np.array([[0.5], [2.0]])
PAIR = """
species = ["u", "s"]
parameters = ["a", "w"]
reactions = ["0 -> u @ a", "u -> s @ 1", "s -> 0 @ 2"]
"""
pytestmark = pytest.mark.xdist_group("load_module")
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def general_route_alone(monkeypatch):
    monkeypatch.setattr(observing, "characteristic_route", lambda *_: None)


def load(*reactions, **keys):
    return derive.load_module(scheme(*reactions, **keys))


def assert_close(ours, theirs, rtol=1e-12):
    np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-295)


def assert_score_is_the_derivative(module, counts, rates, **options):
    score = module.score(*counts, **rates, **options)
    for name, value in rates.items():
        up, down = (module.logpmf(*counts, **rates | {name: value * x}, **options) for x in (1 + 1e-5, 1 - 1e-5))
        np.testing.assert_allclose(score[name], (up - down) / (2e-5 * value), rtol=1e-7, atol=1e-8)


def test_known_values_in_time():
    telegraph, counts = derive.load_module("telegraph"), [0, 10, 60]
    assert_close(
        telegraph.pmf(counts, **TELEGRAPH, time=TIMES),
        [
            [7.83625476951026e-1, 4.22691663675483e-3, 8.33824875091828e-35],
            [3.91256606103928e-1, 2.74814403133541e-2, 2.35175992805388e-18],
        ],
    )
    labelled = [3.26663775982010e-1, 2.97445364051818e-2, 8.85025406326450e-18]
    assert_close(telegraph.pmf(counts, **TELEGRAPH, time=2, before={"k_syn": 0}), labelled)
    own = derive.load_module("telegraph", time=2, before={"k_syn": 0}, values=TELEGRAPH)
    assert_close(own.pmf(counts), labelled)
    bursty = derive.load_module("bursty").pmf(counts, a=1.5, b=3, v=1, time=0.5)
    assert_close(bursty, [5.91819693469988e-1, 8.98529189337284e-3, 9.30592471190085e-9])


@pytest.mark.parametrize("time", [0, 1e-9, 0.3, 1e3, 1e300])
def test_every_function_at_a_time(time):
    module, rates = derive.load_module("poisson"), {"k_syn": 7, "v": 1, "time": time, "capture": 0.5}
    law = stats.poisson(-3.5 * np.expm1(-time))
    for name in ("pmf", "cdf", "sf"):
        assert_close(getattr(module, name)(COUNTS, **rates), getattr(law, name)(COUNTS))
    assert_close([module.mean(**rates), module.var(**rates)], law.mean())
    assert module.ppf([0.01, 0.5, 0.999], **rates).tolist() == law.ppf([0.01, 0.5, 0.999]).tolist()
    assert module.rvs(**rates, size=4000, rng=0).mean() == pytest.approx(law.mean(), rel=0.06, abs=1e-6)


def test_arguments_broadcast_and_have_edges():
    module, k, time = derive.load_module("poisson"), np.array([[1.0], [5.0]]), np.array([2.0, 0.5, np.nan, 2.0])
    assert_close(module.pmf(3, k_syn=k, v=1, time=time), stats.poisson.pmf(3, -k * np.expm1(-time)))
    assert_close(module.pmf(3, k_syn=2, v=0, time=1, capture=[0, 3]), stats.poisson.pmf(3, [0, 6]))
    assert_close(module.pmf([-1, 0.5, 1e12, np.inf, np.nan], k_syn=1, v=1, time=1), [0, 0, 0, 0, np.nan])
    assert_close(module.mean(k_syn=0, v=1, time=1, start={"m": [3, 8]}), np.array([3, 8]) / np.e)
    assert module.pmf([], k_syn=1, v=1, time=1).shape == (0,)


def test_a_declared_name_wins():
    module = load("0 -> m @ time", "m -> 0 @ before")
    assert_close(module.mean(time=2, before=1, time_=1, before_={"time": 4}), 2 + 2 / np.e)


def test_a_joint_law_with_feedback():
    binding = ("free + p <-> A @ 1/2, 1", "free + q <-> B @ 1/2, 1", "p -> 0 @ 1", "q -> 0 @ 1")
    making = ("0 -> p @ s if not B", "0 -> q @ s if not A")
    module = load(*binding, *making, states="free A B", species="p q", parameters=["s"])
    assert_close(module.pmf([0, 5], 0, s=5), [0.00237649070706, 0.0344001733669], 1e-11)
    assert_close([*module.mean(s=5), module.covariance("p", "q", s=5)], [3.06264901261] * 2 + [-3.54483150955], 1e-11)
    table = module.pmf(COUNTS[:45, None], COUNTS[:45], s=5)
    assert_close(module.cdf(3, [4, np.inf], s=5), [table[:4, :5].sum(), table[:4].sum()])
    assert_close(module.sf(22, 20, s=5), table[23:].sum() + table[:23, 21:].sum())
    assert_close(module.moment((1, 2), s=5), COUNTS[:45] @ table @ COUNTS[:45] ** 2)
    draws = module.rvs(s=5, size=20_000, rng=0, capture={"q": 0.5})
    assert np.cov(draws)[0, 1] == pytest.approx(-3.5448 / 2, rel=0.06)


def test_a_start_chooses_the_stationary_law():
    module = load("a <-> b @ k, 1", species="a b")
    assert_close(
        module.pmf(COUNTS[:41], 40 - COUNTS[:41], k=2, start={"a": 40}), stats.binom.pmf(COUNTS[:41], 40, 1 / 3)
    )
    with pytest.raises(ValueError, match="not unique"):
        module.pmf(0, 0, k=2)
    fates = load("a -> b @ k", "a -> 0 @ 1", species="a b", observe="b")
    assert_close(fates.pmf(COUNTS[:7], k=3, start={"a": 6}), stats.binom.pmf(COUNTS[:7], 6, 3 / 4))


def test_a_mode_behind_a_deep_valley_is_found():
    module = load("0 -> m @ 1 + 900*m^4/(150^4 + m^4)", "m -> 0 @ 1", "0 -> x @ 1 if x < 1", species="m x", observe="m")
    n = np.arange(2000.0)
    logs = np.append(0, np.cumsum(np.log((1 + 900 * n**4 / (150**4 + n**4)) / (n + 1))))
    assert_close(module.logpmf([0, 3]), logs[[0, 3]] - special.logsumexp(logs))


def test_division():
    module = load("0 -> m @ s", "0 -> keep(1/2) m @ 1")
    assert_close(module.pmf(0, s=3), np.prod(1 / (1 + 3 / 2.0 ** np.arange(80))))
    both = load("0 -> u + s @ 3", "0 -> keep(1/2) u + keep(1/2) s @ 1", species="u s", observe="s")
    assert_close(both.pmf(COUNTS[:4], time=1), module.pmf(COUNTS[:4], s=3, time=1))


def test_stiff_switching_and_instant_states_in_a_cycle():
    reactions = ("a -> i @ k", "i -> j @ 1", "j -> i @ 1", "j -> b @ 1", "b -> a @ 2*k", "b -> b + m @ 6", "m -> 0 @ 1")
    module, n = load(*reactions, states="a b i j", instant=["i", "j"]), np.arange(50)
    generator = np.kron([[-1, 1], [2, -2]], 3 * np.eye(50)) + np.kron(np.diag([0, 6]), np.eye(50, k=1) - np.eye(50))
    generator += np.kron(np.eye(2), np.diag(n[1:], -1) - np.diag(n))
    assert_close(module.pmf(n[:9], k=3, time=1), linalg.expm(generator)[0].reshape(2, 50).sum(axis=0)[:9], 1e-11)
    assert_close(module.pmf(n[:20], k=1e16, time=1), stats.poisson.pmf(n[:20], -2 * np.expm1(-1)))


def test_rates_that_vary():
    smooth = load("0 -> m @ s*(1 + cos(3*t))", "m -> 0 @ 1", parameters=["s"], time="t")
    t = np.array([[0.01], [3.0]])
    mean = -20 * np.expm1(-t) + 2 * (np.cos(3 * t) + 3 * np.sin(3 * t) - np.exp(-t))
    assert_close(smooth.pmf(COUNTS, s=20, time=t), stats.poisson.pmf(COUNTS, mean))
    pulses = load("0 -> m @ s if t - floor(t) < 1/10000", parameters=["s"], time="t")
    assert_close(pulses.mean(s=1e4, time=7.5), 8, 1e-8)
    with pytest.raises(ValueError, match="give the time"):
        smooth.pmf(0, s=1)


@pytest.mark.parametrize(
    ("origin", "loss"),
    [({"start": {"on": 1, "off": 1, "u": 3}}, "0 -> keep(1/3) s @ 1"), ({"before": {"k": 1}}, "s -> 0 @ 3")],
)
def test_the_moment_equations_agree_with_the_law(origin, loss):
    reactions = ("off <-> on @ 1, 2", "on -> on + geometric(1/4) u @ k", "u -> 2 s @ 1", loss)
    observe = {"all": "u + s", "seen": "if(on, u, 0)"}
    module = load(*reactions, states="off on", species="u s", observe=observe)
    options = origin | {"k": 0.5, "time": 0.7, "capture": {"all": 0.5}}
    a, b = COUNTS[:50], COUNTS[:25]
    table = module.pmf(a[:, None], b, **options)
    mean = a @ table.sum(axis=1), table.sum(axis=0) @ b
    assert_close(module.mean(**options), mean)
    assert_close(module.var("all", **options), (a - mean[0]) ** 2 @ table.sum(axis=1))
    assert_close(module.covariance("all", "seen", **options), (a - mean[0]) @ table @ (b - mean[1]))


def test_moments_in_time_of_counts_past_any_box():
    module = load("0 -> m @ 10^4", "m -> 0 @ 1", "m -> m + p @ 10^4", species="m p")
    assert_close(module.mean("p", time=2), 1e8 * (1 + np.exp(-2)))


def test_copies():
    one, two = (derive.load_module("telegraph", copies=copies) for copies in (1, 2))
    options = TELEGRAPH | {"time": 1, "start": {"on": 1, "off": 2}}
    single = one.pmf(COUNTS[:60], **options)
    assert_close(two.pmf(COUNTS[:60], **options), np.convolve(single, single)[:60])


@pytest.mark.parametrize(
    ("distribution", "density"),
    [
        ("gamma", stats.gamma(2.5, scale=0.5)),
        ("beta", stats.beta(2.5, 0.5)),
        ("lognormal", stats.lognorm(np.sqrt(np.log(1.25)), scale=2.5 / np.sqrt(1.25))),
    ],
)
def test_extrinsic_noise(distribution, density):
    text = f'species = ["m"]\nparameters = ["k"]\nreactions = ["0 -> m @ s"]\n[extrinsic]\ns = "{distribution}(k, 1/2)"'
    module = derive.load_module(derive.parse_model(text))
    for n in (0, 12):
        exact = integrate.quad(lambda x, n=n: stats.poisson.pmf(n, x) * density.pdf(x), *density.support(), epsabs=0)
        assert_close(module.pmf(n, k=2.5, time=1), exact[0], 1e-8)
    assert_close(module.var(k=2.5, time=1), density.mean() + density.var())


@pytest.mark.parametrize(
    ("reactions", "options", "cause"),
    [
        (["0 -> m @ 1"], {"time": -1}, "cannot be negative"),
        (["0 -> m @ 1"], {}, "grow without bound"),
        (["0 -> m @ 1"], {"time": 1e300}, "`simulate`"),
        (["0 -> m @ 1"], {"time": 1, "start": {"m": 1.5}}, "whole number"),
        (["0 -> m @ 1"], {"time": 1, "start": {"x": 1}}, "neither a state nor a species"),
        (["0 -> m @ 1"], {"time": 1, "start": {"m": 10**8}}, "`simulate`"),
        (["0 -> m @ 1"], {"time": 1, "capture": {"x": 1}}, "no channel"),
        (["0 -> m @ 1", "2 m -> 3 m @ 1"], {"time": 5}, "explodes"),
        (["0 -> m @ 1", "m -> 0 @ after(1)"], {"time": 5}, "fixed delays"),
    ],
)
def test_refusals(reactions, options, cause):
    with pytest.raises(ValueError, match=cause):
        load(*reactions, parameters=[]).pmf(3, **options)


def test_bursts_that_pile_up_at_the_wall_are_no_law():
    with pytest.raises(ValueError, match="no stationary law"):
        derive.load_module("splicing").pmf(1, 0, a=2, b=5, beta=0, gamma=1)


def test_the_linear_noise_approximation_has_moments_only():
    module = derive.load_module(scheme("0 -> m @ s/(1 + m/K)", "m -> 0 @ 1"), approximation="lna")
    assert_close([module.mean(s=9000, K=3000), module.var(s=9000, K=3000)], [3908.327, 2496.151], 1e-6)
    with pytest.raises(ValueError, match="linear-noise"):
        module.pmf(0, s=9000, K=3000)


@slow
def test_stages_of_several_channels():
    def module(stages):
        return derive.load_module(derive.parse_model(f"{PAIR}[measurement]\n{stages}"))

    u, s, n = COUNTS[:12, None], COUNTS[:15], COUNTS[:, None]
    own = module('d = "zero_inflated(w)"\n[measurement.u]\nb = "background(w)"\n[measurement.s]\nr = "poisson(2)"')
    reads = (stats.poisson.pmf(n, 1.5) * stats.poisson.pmf(s, n)).sum(axis=0)
    exact = 0.8 * stats.poisson.pmf(u, 3.2) * reads + 0.2 * stats.poisson.pmf(u, 0.2) * (s == 0)
    assert_close(own.pmf(u, s, a=3, w=0.2, capture={"s": 0.5}), exact)
    assert_score_is_the_derivative(own, [[0, 2], [0, 5]], {"a": 3, "w": 0.2}, time=1)
    shared, (x, weights) = module('e = "beta_binomial(2, w)"'), special.roots_sh_jacobi(60, 4, 2)
    exact = (stats.poisson.pmf(u[..., None], 3 * x) * stats.poisson.pmf(s[:, None], 1.5 * x)) @ weights / weights.sum()
    assert_close(shared.pmf(u, s, a=3, w=3), exact)
    assert_score_is_the_derivative(shared, [2, 1], {"a": 3, "w": 3})


@slow
@pytest.mark.parametrize("seed", range(12))
def test_random_models_agree_with_the_reference(seed):
    model, time = random_scheme(seed), sp.Rational(1 + seed % 5, 3)
    values = drawn_values(model, seed)
    reference, rates = Reference(model, values, 20), {str(name): float(x) for name, x in values.items()}
    exact = [float(reference.value(q.at_time(q.Probability(q.WHOLE, n), time))) for n in (0, 1, 4, 25)]
    assert_close(derive.load_module(model).pmf([0, 1, 4, 25], **rates, time=float(time)), exact)


@slow
def test_scores():
    telegraph = derive.load_module("telegraph")
    assert_score_is_the_derivative(telegraph, [[0, 10, 60]], TELEGRAPH, time=TIMES, capture=0.4, before={"k_syn": 3})
    switched = load("0 -> m @ s*(1 + t)/(2 + t^2)", "m -> 0 @ 1/2 if t > T", parameters=["s", "T"], time="t")
    assert_score_is_the_derivative(switched, [[0, 9]], {"s": 9, "T": 1.3}, time=3)
    divided = load("0 -> geometric(b) m @ 2/(1 + (m/K)^n)", "0 -> keep(p) m @ 1", parameters=["b", "K", "n", "p"])
    assert_score_is_the_derivative(divided, [[0, 9]], {"b": 1, "K": 3, "n": 2.5, "p": 0.4})


@slow
def test_a_standalone_file_and_its_simulator():
    module = standalone(
        scheme("0 -> u @ s/(1 + p)", "u -> p @ 1", "p -> 0 @ 1", species="u p", observe={"all": "u + p"})
    )
    paths = module.simulate([1.0], s=1, before={"s": 50}, size=4000, rng=0)
    assert paths.observed.mean() == pytest.approx(module.mean(s=1, before={"s": 50}, time=1), rel=0.03)


@slow
@pytest.mark.parametrize(
    ("reactions", "states"),
    [
        (["u -> 0 @ 1 if u != 70"], ""),
        (["u -> 0 @ 1", "0 -> u @ 10^12 if u > 66 and u < 75"], ""),
        (["u -> 0 @ 1", "0 -> u @ 10^12*exp(-(u - 70)^2/2)"], ""),
        (["x <-> y @ 10^-9, 10^-9", "x + u -> x @ 40", "y + u -> y @ 1", "y -> y + u @ 100 if u > 25"], "x y"),
    ],
)
def test_a_distant_mode_that_is_narrow_or_lies_in_a_slow_state(reactions, states):
    alone = scheme("0 -> u @ 2", *reactions, species="u", states=states)
    pair = load("0 -> u @ 2", *reactions, "0 -> s @ 1/(1 + u)", "s -> 0 @ 1", species="u s", states=states)
    assert_close(pair.cdf(0, np.inf), float(Reference(alone, {}, 15).pmf(0)[0]))
