"""Rates that switch in time: the scores by the switching times, and times that depend on a count."""

import numpy as np
import pytest
from schemes import scheme

import derive

pytestmark = [pytest.mark.xdist_group("load_module"), pytest.mark.slow]
COUNTS = np.arange(5)


def load(*reactions, parameters, **keys):
    return derive.load_module(scheme(*reactions, parameters=parameters.split(), time="t", **keys))


def assert_poisson_scores(scores, mean, derivatives):
    for name, derivative in derivatives.items():
        np.testing.assert_allclose(scores[name], (COUNTS / mean - 1) * derivative, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(("c", "d"), [(0.5, 0.5), (0, 0.5), (0.5, 0), (0, 0), (0.3, 0.5)])
def test_each_switch_is_credited_with_its_own_jump(c, d):
    module = load("0 -> m @ s if t < c", "0 -> m @ u if t > d", "m -> 0 @ 1", parameters="s c u d")
    mean = 3 * (np.exp(c - 1) - np.exp(-1)) + 1 - np.exp(d - 1)
    scores = module.score(COUNTS, s=3, c=c, u=1, d=d, time=1)
    assert_poisson_scores(scores, mean, {"c": 3 * np.exp(c - 1), "d": -np.exp(d - 1), "u": 1 - np.exp(d - 1)})


def test_one_parameter_moves_two_switches_at_different_speeds():
    module = load("0 -> m @ 3*(1 + t) if t < c", "0 -> m @ 1 if t > 2*c - 1/2", parameters="c")
    assert_poisson_scores(module.score(COUNTS, c=0.5, time=1), 3 * 0.625 + 0.5, {"c": 4.5 - 2})


def test_a_pulse_of_no_width_can_only_widen():
    module = load("0 -> m @ 1", "0 -> m @ 3 if t > c and t < c + w", parameters="c w")
    assert_poisson_scores(module.score(COUNTS, c=0.5, w=0, time=2), 2, {"c": 0, "w": 3})


@pytest.mark.parametrize(
    ("guard", "c", "d"),
    [
        ("t < c and t < d", 0.5, 0.5),
        ("t > c and t < d", 0.5, 0.5),
        ("t < c - d", 0.5, 0.5),
        ("t < c*d", 2, 0.5),
        ("t > c*d", 2, 0.5),
        ("t^2 < c + d", 0, 0),
    ],
)
def test_the_score_at_a_kink_is_nan(guard, c, d):
    scores = load("0 -> m @ s", f"0 -> m @ 3 if {guard}", parameters="s c d").score(COUNTS, s=2, c=c, d=d, time=1)
    assert np.isnan([scores["c"], scores["d"]]).all()
    assert np.isfinite(scores["s"]).all()


def test_a_kink_at_one_time_spares_the_others():
    scores = load("0 -> m @ 3 if t < c", parameters="c").score(0, c=1, time=[0, 0.5, 1, 2])
    np.testing.assert_allclose(scores["c"], [0, 0, np.nan, -3], rtol=1e-12)


def test_a_corner_is_no_kink():
    module = load("0 -> m @ 1", "0 -> m @ max(t - c, 0)", parameters="c")
    assert_poisson_scores(module.score(COUNTS, c=1, time=1), 1, {"c": 0})
    assert_poisson_scores(module.score(COUNTS, c=1, time=3), 5, {"c": -2})


@pytest.mark.parametrize("w", [0.05, 1e-3, 1e-7])
def test_pulses_whose_times_depend_on_the_count(w):
    module = load("0 -> m @ s if t > c*(m + 1) and t < c*(m + 1) + w", parameters="s c w")
    # The count rises by one in each pulse until it misses one, and eight pulses come.
    hit, counts = -np.expm1(-1), np.arange(10)
    expected = hit**counts * np.select([counts < 8, counts == 8], [1 - hit, 1])
    np.testing.assert_allclose(module.pmf(counts, s=1 / w, c=0.37, w=w, time=3.2), expected, rtol=1e-12 + 1e-14 / w)
    scores = module.score(COUNTS, s=1 / w, c=0.37, w=w, time=3.2)
    np.testing.assert_allclose(scores["w"] * w, COUNTS * (1 - hit) / hit - 1, rtol=1e-11 + 1e-14 / w)
    np.testing.assert_allclose(scores["c"] * w, 0, atol=1e-10)


@pytest.mark.parametrize(
    "pulse", ["exp(-((t - c*(m + 1))/w)^2)/(w*sqrt(pi))", "max(0, w - abs(t - c*(m + 1)))/w^2"], ids=["bell", "tent"]
)
def test_continuous_pulses_whose_times_depend_on_the_count(pulse):
    module, hit = load(f"0 -> m @ {pulse}", parameters="c w"), -np.expm1(-1)
    np.testing.assert_allclose(module.pmf(COUNTS, c=0.37, w=1e-4, time=3), hit**COUNTS * (1 - hit), rtol=1e-10)
