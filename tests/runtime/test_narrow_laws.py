"""Variances in time that are tiny beside the square of the mean, against closed forms."""

import numpy as np
import pytest
from schemes import scheme

import derive

pytestmark = [pytest.mark.xdist_group("load_module"), pytest.mark.slow]
TIMES = np.array([0, 1e-12, 1e-6, 1, 30])
LEFT, GONE = np.exp(-TIMES), -np.expm1(-TIMES)


def load(*reactions, **keys):
    return derive.load_module(scheme(*reactions, **keys))


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)


@pytest.mark.parametrize("count", [1, 1000, 10**9])
def test_pure_decay(count):
    ours = derive.load_module("poisson").var(k_syn=0, v=1, time=TIMES, start={"m": count})
    assert_close(ours, count * LEFT * GONE)


def test_frequent_bursts_from_a_stationary_past():
    module, a, b = derive.load_module("bursty"), 1e11, 3.7
    rise = b * b * -np.expm1(-2 * TIMES) + b * GONE
    assert_close(module.var(a=a, b=b, v=1, time=TIMES), a * rise)
    assert_close(module.var(a=a, b=b, v=1, time=TIMES, before={"a": 2 * a}), a * (2 * b * (1 + b) - rise))


def test_large_means():
    assert_close(derive.load_module("bursty").mean(a=1e11, b=3.7, v=1, time=TIMES), 3.7e11 * GONE)
    assert_close(load("m -> 0 @ v", "0 -> m @ s").mean(s=3e11, v=0.3, time=TIMES / 0.3), 1e12 * GONE)
    dividing = load("0 -> geometric(b) m @ a", "0 -> keep(1/2) m @ 2")
    assert_close(dividing.mean(a=1e11, b=3.7, time=TIMES), 3.7e11 * GONE)


def test_both_kinds_of_equation_agree(monkeypatch):
    reactions = ["a -> b + geometric(h) u @ 2", "b -> c + 2 s @ 3", "c -> a @ 1", "u -> s @ 1", "s -> 0 @ 2"]
    module = load(*reactions, "u -> u + geometric(2) s @ h", states="a b c", species="u s")

    def moments():
        eras = {"start": {"a": 1, "c": 2, "u": 3}}, {"before": {"h": 4}}
        pairs = ("u", "u"), ("u", "s"), ("s", "s")
        return [module.covariance(*pair, h=1.5, time=[0.1, 2], **era) for pair in pairs for era in eras]

    raw = moments()
    monkeypatch.setattr("derive.runtime.observed.cumulants._LARGE", 0.0)
    assert_close(moments(), raw)


def test_two_states_of_nearly_equal_rates():
    reactions = ["off -> on @ 1", "on -> off @ 1", "off -> off + m @ s", "on -> on + m @ s + d"]
    ours = load(*reactions, states="off on").var(s=1e10, d=1e5, time=2, start={"off": 1, "on": 1})
    assert_close(ours, 2e10 + 1e5 + 1e10 * (3 + np.exp(-4)) / 8)


def test_a_covariance_of_a_conversion():
    module = load("u -> s @ v", species="u s")
    assert_close(module.covariance("u", "s", v=1, time=TIMES, start={"u": 10**9}), -1e9 * LEFT * GONE)


@pytest.mark.parametrize(("mu", "cv"), [(1e9, 1e-6), (1e6, 1e-3), (5, 0.5)])
def test_extrinsic_noise(mu, cv):
    module = load("0 -> m @ s", "m -> 0 @ 1", parameters=["mu", "cv"], extrinsic={"s": "lognormal(mu, cv)"})
    assert_close(module.var(mu=mu, cv=cv, time=TIMES), mu * GONE + (mu * GONE * cv) ** 2)


def test_covariances_under_extrinsic_noise():
    keys = {"species": "u s p", "parameters": ["a"], "extrinsic": {"x": "beta(2, 3)"}}
    module = load("0 -> u @ a*x", "0 -> s @ a*(1 - x)", "0 -> p @ a", **keys)
    assert_close(module.covariance("u", "s", a=50, time=2), -400)
    assert abs(module.covariance("u", "p", a=50, time=2)) < 1e-12


def test_extrinsic_noise_by_tables():
    keys = {"parameters": ["k"], "extrinsic": {"s": "gamma(k, 1)"}, "measurement": {"kept": "binomial(1/2)"}}
    module = load("0 -> m @ s", **keys)
    assert_close(module.var(k=4, time=2), 4 + 4)
