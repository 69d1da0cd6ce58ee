"""Draws at huge and tiny parameters, against the laws that they must approach."""

import math

import numpy as np
import pytest
from scipy import stats

import derive
from derive.codegen.staging import kind_source
from derive.runtime.sampling import binomial_draws, gamma_draws, poisson_draws
from derive.runtime.stages import AppliedStage, StageKind, measure

SIZE = 200_000


def one_stage(kind, *arguments):
    return [AppliedStage("stage", eval(kind_source(kind), {"StageKind": StageKind, "math": math}), arguments)]


def assert_normal(draws, mean, variance):
    """Whole numbers, odd as often as even, with these first two moments and the normal law's shape."""
    z = (draws - int(mean) - (mean - int(mean))) / np.sqrt(variance)
    assert abs(z.mean()) < 4 / np.sqrt(len(z))
    assert abs(z.var() - 1) < 4 * np.sqrt(2 / len(z))
    assert abs((draws % 2).mean() - 0.5) < 2 / np.sqrt(len(z))
    assert stats.kstest(z, "norm").pvalue > 1e-4


@pytest.mark.parametrize("mean", [1e7, 2e7, 1e13, 5e15, 4e18])
def test_a_huge_poisson_mean(route, mean):
    poisson, rng = route("poisson"), np.random.default_rng(0)
    assert_normal(poisson.rvs(k_syn=mean, v=1, size=SIZE, rng=rng), mean, mean)
    assert_normal(np.array([poisson.rvs(k_syn=mean, v=1, rng=rng) for _ in range(150)]), mean, mean)
    among_small = np.where(np.arange(51_199) % 200 == 1, mean, 1.0)
    assert_normal(poisson.rvs(k_syn=among_small, v=1, rng=rng)[1::200], mean, mean)


@pytest.mark.parametrize(("lam", "h"), [(1e15, 1), (1e17, 30), (1e25, 1e-9), (1e300, 1e-285), (1e10, 1e7)])
def test_a_huge_negative_binomial_shape(route, lam, h):
    assert_normal(route("zinb").rvs(w=0, lam=lam, h=h, size=SIZE, rng=1), lam * h, lam * h * (1 + h))


@pytest.mark.parametrize(("w", "lam", "h"), [(0, 0.5, 1e16), (0.3, 1e-3, 1e17), (-1e-9, 0.5, 1e16), (0, 1e-4, 1e5)])
def test_a_huge_burst_size(route, w, lam, h):
    draws, edges = route("zinb").rvs(w=w, lam=lam, h=h, size=SIZE, rng=2), np.array([1e-3, 0.1]) * h
    above = (1 - w) * stats.gamma.sf(edges / h, lam)
    for edge, chance in zip(edges, above, strict=True):
        assert stats.binomtest(int((draws > edge).sum()), SIZE, chance).pvalue > 1e-3


def test_tiny_means_and_draws_past_the_limit(route):
    zinb = route("zinb")
    for size in (None, 10, 5000):
        for lam, h in ((1e-300, 1), (1, 1e-300), (1e-200, 1e-200), (1e-20, 1e25)):
            assert not zinb.rvs(w=0, lam=lam, h=h, size=size, rng=3).any()
        for lam, h in ((1e19, 1), (1e3, 1e17), (1e100, 1e100)):
            with pytest.raises(ValueError, match=r"the limit is 9e\+18"):
                zinb.rvs(w=0, lam=lam, h=h, size=size, rng=3)


@pytest.mark.parametrize(("n", "p"), [(2**53 - 1, 0.5), (4 * 10**18, 0.3), (10**15, 1 - 2.0**-23), (10**11, 9e-7)])
def test_many_trials(n, p):
    draws = binomial_draws(np.full(SIZE, n), p, np.random.default_rng(4))
    assert_normal(draws, n * p, n * p * (1 - p))


def test_rare_successes_among_many_trials():
    rng, trials = np.random.default_rng(5), np.full(SIZE, 2**55)
    for rare in (binomial_draws(trials, 2.0**-53, rng), trials - binomial_draws(trials, 1 - 2.0**-53, rng)):
        expected = np.append(stats.poisson.pmf(np.arange(12), 4), stats.poisson.sf(11, 4))
        assert stats.chisquare(np.bincount(np.minimum(rare, 12)), expected * SIZE).pvalue > 1e-3
    assert binomial_draws(trials[:3], np.array([0, 1e-300, 1]), rng).tolist() == [0, 0, 2**55]


@pytest.mark.parametrize("shape", [2e9, 1e15, 1e22])
def test_a_huge_gamma_shape(shape):
    z = (gamma_draws(shape, (SIZE,), np.random.default_rng(6)) - shape) / np.sqrt(shape)
    assert abs(z.var() - 1) < 0.012 and stats.kstest(z, "norm").pvalue > 1e-3


def test_small_and_huge_means_in_one_array():
    draws = poisson_draws(np.tile([0, 3, 5e15], (SIZE, 1)), np.random.default_rng(7))
    assert not draws[:, 0].any() and draws[:, 1].var() == pytest.approx(3, rel=0.02)
    assert_normal(draws[:, 2], 5e15, 5e15)


@pytest.mark.parametrize(
    ("stage", "mean", "variance"),
    [
        (("poisson", 5), 5e15, 5e15),
        (("gamma_poisson", 1e15, 1e-15), 1e15, 2e15),
        (("beta_binomial", 5e14, 5e14), 5e14, 5e14),
        (("binomial", 0.25), 2.5e14, 1.875e14),
    ],
)
def test_stages_on_huge_counts(stage, mean, variance):
    assert_normal(measure(np.full(SIZE, 10**15), one_stage(*stage), np.random.default_rng(8)), mean, variance)


def test_stages_at_tiny_parameters_and_past_the_limit():
    rng, counts = np.random.default_rng(9), np.full(SIZE, 7)
    all_or_none = measure(counts, one_stage("beta_binomial", 1e-300, 3e-300), rng)
    assert set(all_or_none) == {0, 7} and all_or_none.mean() == pytest.approx(7 / 4, rel=0.02)
    assert not measure(counts, one_stage("gamma_poisson", 1e-300, 1e300), rng).any()
    for stage in (("known", 1e19), ("poisson", 2e18), ("poisson", 1e308), ("gamma_poisson", 1e200, 1e200)):
        with pytest.raises(ValueError, match="too large"):
            measure(counts, one_stage(*stage), rng)


def test_the_stages_of_a_module(route):
    spike_in, rates = route("spike_in"), {"S": 1e15, "beta": 0.5, "theta": 0.5, "gamma": 4}
    for draws in (spike_in.rvs(**rates, size=SIZE, rng=0), spike_in.simulate(0, **rates, size=SIZE, rng=0).observed):
        assert_normal(draws, 1e15, 1e15 + 16 * 1.875e14)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_the_simulator_at_huge_bursts_and_any_unit_of_time(unit):
    values = {"a": 2 * unit, "b": 1e13, "v": 0}
    counts = derive.simulate("bursty", 1 / unit, values=values, size=50_000, rng=10)["m"]
    assert ((counts == 0).mean(), counts.mean(), counts.var()) == pytest.approx((np.exp(-2), 2e13, 4e26), rel=0.04)
    assert not derive.simulate("bursty", 1 / unit, values=values | {"b": 1e-300}, size=100, rng=10)["m"].any()
