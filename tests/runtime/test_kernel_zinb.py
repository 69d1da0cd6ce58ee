"""The modules of zero-inflated negative binomial and Poisson laws, against mpmath, SciPy and the reference."""

import itertools

import mpmath
import numpy as np
import pytest
from scipy import stats

import derive
from derive.reference import Reference

RATES = {"w": 0.3, "lam": 2.0, "h": 1.5}
FIGURE_2A = {"a1": 1.5, "a2": 1, "a3": 0, "b1": 25, "b2": 4, "b3": 1, "s": 75, "v": 1}
mp = mpmath.mp.clone()
mp.dps = 80


@pytest.fixture(scope="module")
def zinb(route):
    return route("zinb")


@pytest.fixture(scope="module")
def reduced(route):
    return route("three_state", reduced=True)


def exact_log(count, w, lam, h):
    n, w, lam, h = (mp.mpf(x) for x in (count, w, lam, h))
    own = mp.loggamma(n + lam) - mp.loggamma(lam) - mp.loggamma(n + 1) + n * mp.log(h) - (n + lam) * mp.log1p(h)
    return mp.log(w + (1 - w) * mp.exp(own)) if n == 0 else mp.log1p(-w) + own


def mixed_pmf(counts, w, lam, h):
    return (1 - w) * stats.nbinom.pmf(counts, lam, 1 / (1 + h)) + w * (counts == 0)


def test_shapes_at_which_other_formulas_fail(zinb):
    assert zinb.logpmf(7, w=0, lam=1e15, h=5e-15) == pytest.approx(-2.259095974026713, rel=1e-14)
    assert zinb.logpmf(400, w=0, lam=1e5, h=2e-4) == pytest.approx(-821.4888413817327, rel=1e-14)


def test_logpmf_keeps_its_digits_in_lanes_and_alone(zinb):
    rng = np.random.default_rng(1)
    lam, h = 10 ** rng.uniform(-8, 12, 900), 10 ** rng.uniform(-12, 6, 900)
    w = rng.choice([0, 1e-12, 0.3, 1 - 1e-12], 900)
    typical = np.abs(lam * h + 2 * rng.normal(size=900) * np.sqrt(lam * h * (1 + h)))
    choices = [rng.integers(0, 20, 900), 10 ** rng.uniform(0, 7, 900), typical.clip(0, 1e7)]
    counts = np.floor(np.choose(np.arange(900) % 3, choices))
    exact = np.array([float(exact_log(*point)) for point in zip(counts, w, lam, h, strict=True)])
    alone = [zinb.logpmf(n, w=a, lam=b, h=c) for n, a, b, c in zip(counts, w, lam, h, strict=True)]
    for found in (zinb.logpmf(counts, w=w, lam=lam, h=h), alone):
        assert np.max(np.abs(found - exact) / np.maximum(1, np.abs(exact))) < 1e-14


def test_score_is_right_on_both_sides_of_every_branch(zinb):
    for count, lam, h in itertools.product([0, 1, 16, 17, 400], [1e-3, 7.999, 8.001, 1e5], [2e-4, 0.0299, 0.0301, 40]):
        point = {"w": 0.25, "lam": lam, "h": h}
        for name, found in zinb.score(count, **point).items():
            exact = mp.diff(lambda x, n=count, at=point, name=name: exact_log(n, **{**at, name: x}), point[name])
            assert found * point[name] == pytest.approx(float(exact) * point[name], rel=1e-11, abs=1e-12)
    assert zinb.score(0, w=0, lam=2, h=1)["w"] == pytest.approx(3)


def test_dropout_too_small_for_a_float_still_counts(reduced):
    rates = {"a1": 800, "a2": 2, "a3": 0, "b1": 1, "b2": 2, "b3": 1, "s": 3, "v": 1}
    assert reduced.logpmf(0, **rates) == pytest.approx(-1108.342341715353, rel=1e-14)
    assert reduced.score(0, **rates)["a1"] == pytest.approx(-np.log(4))
    assert reduced.score(0, **rates)["b2"] == pytest.approx(1 / 4)
    assert (reduced.w(**rates), reduced.alpha(**rates)) == (0, 1)


def test_definitions_and_negative_inflation(reduced, zinb):
    assert reduced.w(**FIGURE_2A) == pytest.approx(1 / 3, rel=1e-14)
    assert reduced.burst_frequency(**{**FIGURE_2A, "b3": [1, 2]}) == pytest.approx([1, 1])
    rates = {"a1": 1, "a2": 1, "a3": 3, "b1": 1, "b2": 2, "b3": 0, "s": 1, "v": 1}
    assert (reduced.w(**rates), reduced.pmf(0, **rates)) == pytest.approx((-1 / 4, 3 / 8), rel=1e-14)
    assert zinb.pmf([0, 1], w=-1 / 3, lam=2, h=1) == pytest.approx([0, 1 / 3], abs=1e-15)
    assert zinb.rvs(w=-1 / 3, lam=2, h=1, size=5000, rng=0).min() == 1
    with pytest.raises(ValueError, match=r"w = -0\.34"):
        zinb.pmf(1, w=-0.34, lam=2, h=1)


@pytest.mark.parametrize("changed", [{}, {"a1": 0, "a3": 2}, {"a2": 0}, {"b2": 0}, {"s": 0}])
def test_rates_of_zero_with_a_unique_law(reduced, changed):
    rates = {**FIGURE_2A, **changed}
    exact = np.array(Reference(derive.solve("three_state", reduced=True).model, rates, 20).pmf(150), float)
    assert reduced.pmf(np.arange(40), **rates) == pytest.approx(exact[:40], rel=1e-13, abs=1e-300)
    assert reduced.mean(**rates) == pytest.approx(exact @ np.arange(151), rel=1e-12)


def test_values_with_no_law(reduced):
    with pytest.raises(ValueError, match="not unique"):
        reduced.pmf(0, **{**FIGURE_2A, "a2": 0, "b2": 0})
    with pytest.raises(ValueError, match="no stationary law"):
        reduced.mean(**{**FIGURE_2A, "v": 0})


@pytest.mark.parametrize(
    ("counts", "rates"), [((7,), ()), ((5000,), ()), ((300, 20), (20,)), ((20, 300), (20, 1)), ((50, 1), (4, 1, 30))]
)
def test_broadcasting(zinb, counts, rates):
    rng = np.random.default_rng(2)
    n = rng.negative_binomial(0.4, 0.03, counts)
    w, lam, h = rng.uniform(0, 0.9, rates), rng.uniform(0.2, 9, rates), rng.uniform(0.5, 4, rates[-1:])
    point = {"w": w, "lam": lam, "h": h}
    np.testing.assert_allclose(zinb.pmf(n, **point), mixed_pmf(n, w, lam, h), rtol=1e-11)
    np.testing.assert_allclose(zinb.sf(n, **point), (1 - w) * stats.nbinom.sf(n, lam, 1 / (1 + h)), rtol=1e-11)
    np.testing.assert_allclose(zinb.cdf(n, **point), w + (1 - w) * stats.nbinom.cdf(n, lam, 1 / (1 + h)), rtol=1e-12)
    low = np.broadcast_arrays(n % 12, w)[0]
    np.testing.assert_array_equal(zinb.ppf(zinb.cdf(low, **point), **point), low)
    by_h = np.broadcast_arrays((n + 1 - lam * h) / (h * (1 + h)), w)[0]
    np.testing.assert_allclose(zinb.score(n + 1, **point)["h"], by_h, rtol=1e-9, atol=1e-12)


def test_far_tails(zinb):
    tiny_shapes = [(65, 9e-4, 7e4), (1000, 1e-12, 1e15), (10**7, 1e-20, 1e25), (10**6, 9e-4, 1.01e9)]
    for count, lam, h in [
        *tiny_shapes,
        (10, 1e-8, 1e6),
        (5000, 3, 20),
        (900, 1000, 1),
        (10**6, 0.5, 1e5),
        (70, 1e9, 1e-7),
    ]:
        upper = mp.betainc(count + 1, lam, 0, mp.mpf(h) / (1 + mp.mpf(h)), regularized=True)
        assert zinb.sf(count, w=0, lam=lam, h=h) == pytest.approx(float(upper), rel=1e-11, abs=0)
        assert zinb.cdf(count, w=0, lam=lam, h=h) == pytest.approx(float(1 - upper), rel=1e-11, abs=0)
    assert zinb.ppf(0.9, w=0, lam=3, h=1e7) == stats.nbinom.ppf(0.9, 3, 1 / (1 + 1e7))


@pytest.mark.parametrize("repeats", [1, 10, 1000])
def test_points_off_the_support(zinb, repeats):
    points = np.tile([-1, 2.5, np.nan, np.inf, 1e12], repeats)
    np.testing.assert_array_equal(zinb.pmf(points, **RATES)[-5:], [0, 0, np.nan, 0, 0])
    np.testing.assert_allclose(zinb.cdf(points, **RATES)[-5:], [0, zinb.cdf(2, **RATES), np.nan, 1, 1])
    np.testing.assert_array_equal(
        zinb.ppf(np.tile([0, 1, 2, np.nan], repeats), **RATES)[-4:], [-1, np.inf, np.nan, np.nan]
    )
    assert np.isnan(zinb.logpmf(np.arange(5 * repeats), **{**RATES, "h": np.nan})).all()


@pytest.mark.parametrize(("name", "value"), [("lam", -1), ("h", np.inf), ("w", 1.5), ("capture", -0.5), ("h", "2")])
def test_a_bad_value_is_named(zinb, name, value):
    for counts, given in itertools.product([3, np.arange(40), np.arange(4000)], [value, [[value], [value]]]):
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            zinb.logpmf(counts, **{**RATES, name: given})
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        zinb.mean(**{**RATES, name: value})


@pytest.mark.parametrize(("lam", "shape"), [(2.0, ()), (2.0, (60_000,)), (2.0, (1, 40)), (300.0, (60_000,))])
def test_draws_follow_the_law(zinb, lam, shape):
    size = (1500, 40) if len(shape) == 2 else 60_000
    draws = zinb.rvs(w=0.3, lam=np.full(shape, lam), h=1.5, size=size, rng=5)
    np.testing.assert_array_equal(draws, zinb.rvs(w=0.3, lam=np.full(shape, lam), h=1.5, size=size, rng=5))
    observed = np.cumsum(np.bincount(draws.ravel())) / draws.size
    assert np.abs(observed - np.cumsum(mixed_pmf(np.arange(len(observed)), 0.3, lam, 1.5))).max() < 0.007


def test_moments_and_capture(route, zinb):
    n = np.arange(400)
    law = mixed_pmf(n, 0.3, 2.0, 0.6)
    assert zinb.pmf(n[:30], **RATES, capture=0.4) == pytest.approx(law[:30], rel=1e-12)
    assert [zinb.moment(k, **RATES, capture=0.4) for k in range(6)] == pytest.approx([law @ n**k for k in range(6)])
    bursty = route("bursty")
    assert (bursty.mean(a=1.5, b=4, v=1), bursty.var(a=1.5, b=4, v=1), bursty.fano(a=1.5, b=4, v=1)) == (6, 30, 5)
    assert bursty.sf(100, a=0.5, b=200, v=1) == pytest.approx(stats.nbinom.sf(100, 0.5, 1 / 201), rel=1e-12)


def test_poisson(route):
    zipoisson, n = route("zipoisson"), np.arange(1, 90)
    assert zipoisson.pmf(n, w=0.2, mu=30) == pytest.approx(0.8 * stats.poisson.pmf(n, 30), rel=1e-12, abs=0)
    assert zipoisson.sf(n, w=0.2, mu=30) == pytest.approx(0.8 * stats.poisson.sf(n, 30), rel=1e-12, abs=0)
    assert zipoisson.cdf(950, w=0, mu=1000) == pytest.approx(stats.poisson.cdf(950, 1000), rel=1e-12)


def test_many_draws_from_one_law_follow_it_into_the_tail(zinb):
    rates, size = {"w": 0.3, "lam": 2.0, "h": 1.5}, 3_000_003
    expected = 0.7 * stats.nbinom.pmf(np.arange(24), 2.0, 0.4) + 0.3 * (np.arange(24) == 0)
    seen = np.bincount(np.minimum(zinb.rvs(**rates, size=size, rng=1), 24))
    assert stats.chisquare(seen, np.append(expected, 1 - expected.sum()) * size).pvalue > 1e-3


def test_a_law_that_is_all_but_normal(zinb):
    """Against the gamma law that the count approaches as h grows, and Ramanujan's value at the Poisson mean."""
    lam, h = 2.0**48, 2.0**60
    for z in (-2.5, -1.5, 0, 0.5, 1.9, 2.1):
        x = lam + round(z * 2**24)
        density = lambda t: mp.exp((lam - 1) * mp.log(t) - t - mp.loggamma(lam))  # noqa: E731
        upper = mp.quad(density, [x + k * 2**24 for k in (0, 4, 8, 16)])
        assert zinb.sf(x * h, w=0, lam=lam, h=h) == pytest.approx(float(upper), rel=1e-10)
    for mean in (2.0**47, 2.0**60, 2.0**100):
        expected = 0.5 + 2 / 3 / np.sqrt(2 * np.pi * mean)
        assert zinb.cdf(mean, w=0, lam=mean * 2.0**100, h=2.0**-100) == pytest.approx(expected, abs=1e-14)
