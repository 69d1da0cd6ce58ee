"""Modules in time where a number is easily lost: logarithms past underflow, short pulses, and far starts."""

import json
import math

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import derive

pytestmark = [pytest.mark.xdist_group("load_module"), pytest.mark.slow]
BIRTHS = ["0 -> m @ s", "m -> 0 @ v"]


def module(reactions, *lines, parameters="sv", species="m"):
    entries = {"species": list(species), "parameters": list(parameters), "reactions": reactions}
    text = [f"{key} = {json.dumps(entry)}" for key, entry in entries.items()]
    return derive.load_module(derive.parse_model("\n".join([*text, *lines])))


@pytest.mark.parametrize(("s", "counts"), [(1, [0, 150, 160, 170, 500, 900]), (1500, [0, 3, 900])])
def test_logpmf_where_the_probability_underflows(s, counts):
    times = np.array([[1.0], [0.9]])
    expected = stats.poisson.logpmf(counts, -s * np.expm1(-times))
    np.testing.assert_allclose(module(BIRTHS).logpmf(counts, s=s, v=1, time=times), expected, rtol=1e-13)


def test_joint_logpmf_past_underflow_with_a_dropout():
    stage = ["[measurement]", 'dropout = "zero_inflated(1/4)"']
    pair = module(["0 -> m @ s", "m -> p @ v", "p -> 0 @ v"], *stage, species="mp")
    m, p = np.array([[200, 0, 120], [0, 200, 120]])
    expected = stats.poisson.logpmf(m, 0.5) + stats.poisson.logpmf(p, 1) + math.log(0.75)
    np.testing.assert_allclose(pair.logpmf(m, p, s=1, v=1, capture={"m": 0.5}), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("reactions", "count", "given"),
    [
        (BIRTHS, 10**15, {}),
        (BIRTHS, 0, {"s": 1e4}),
        (BIRTHS, 1, {"s": 0, "time": 744, "start": {"m": 1}}),
        (BIRTHS, 1, {"s": 0, "v": 1.4, "time": 1e4, "start": {"m": 1}}),
        (["0 -> m @ s/(1 + m)", "m -> 0 @ v"], 300, {}),
    ],
)
def test_a_possible_count_is_refused_rather_than_given_minus_infinity(reactions, count, given):
    with pytest.raises(ValueError, match="logarithm is out of reach"):
        module(reactions).logpmf(count, **{"s": 1, "v": 1, "time": 1} | given)


def test_a_count_far_below_the_bulk_is_refused_without_a_table_of_the_bulk(monkeypatch):
    monkeypatch.setattr("derive.runtime.observed.underflow.whole_marginal", lambda *_: pytest.fail("sought the bulk"))
    with pytest.raises(ValueError, match="logarithm is out of reach"):
        module(["0 -> geometric(s) m @ s", "m -> 0 @ v"]).logpmf([3, 31], s=1e4, v=1, time=0.5)


def test_an_impossible_count_has_minus_infinity():
    births = module(BIRTHS)
    assert births.logpmf([3, 5, 10**9, 0.5], s=1, v=1, time=0, start={"m": 5}).tolist() == [
        -np.inf,
        0,
        -np.inf,
        -np.inf,
    ]
    assert births.logpmf(6, s=0, v=1, time=1, start={"m": 5}) == -np.inf
    assert module(["0 -> 2 m @ s"], parameters="s").logpmf(3, s=2, time=1) == -np.inf


@pytest.mark.parametrize(
    ("rate", "k", "v", "mean"),
    [
        ("exp(-(k*(t - 3))^2)*k", 3.0, 0.0, math.sqrt(math.pi)),
        ("exp(-(k*(t - 3))^2)*k", 2000.0, 0.0, math.sqrt(math.pi)),
        ("k*(k*t)^2*exp(-k*t)", 1e8, 0.0, 2.0),
        ("k*exp(-k*t)", 5.0, 9.0, 5 * (math.exp(-50) - math.exp(-90)) / 4),
        ("exp(k*(cos(2*pi*t) - 1))", 60.0, 0.0, 10 * special.i0e(60)),
        ("k if (t - 3)^2 < 1/k^2", 2.0**14, 0.0, 2.0),
        ("k if t - floor(t) < 1/k", 2.0**14, 0.0, 10.0),
    ],
)
def test_no_pulse_is_stepped_over_and_no_tail_is_flattened(rate, k, v, mean):
    varying = module([f"0 -> m @ {rate}", "m -> 0 @ v"], 'time = "t"', parameters="kv")
    expected = stats.poisson.pmf(np.arange(8), mean)
    np.testing.assert_allclose(varying.pmf(np.arange(8), k=k, v=v, time=10), expected, rtol=1e-12)


def test_score_where_a_part_of_a_rate_underflows():
    varying = module(["0 -> m @ s/(1 + exp(-v*(t + 1)))"], 'time = "t"')
    assert varying.score(3, s=2, v=800, time=1)["s"] == pytest.approx(0.5, rel=1e-12)


def test_a_decay_rate_that_is_next_to_0_in_some_cells():
    cells = module(BIRTHS, "[extrinsic]", 'v = "gamma(3, 1)"', parameters="s")
    counts = np.arange(12)
    expected = 2 ** ((counts + 3) / 2) * special.kv(3 - counts, math.sqrt(8)) / special.factorial(counts)
    np.testing.assert_allclose(cells.pmf(counts, s=2), expected, rtol=1e-12)


def test_a_start_that_may_escape_has_no_stationary_law():
    branching = module(["m -> 2 m @ s", "m -> 0 @ v"], "start = { m = 1 }")
    assert branching.pmf(0, s=1, v=2) == 1.0
    with pytest.raises(ValueError, match="grow without bound"):
        branching.pmf(0, s=2, v=1)


def test_a_box_that_cannot_be_followed_is_refused_before_it_grows():
    with pytest.raises(ValueError, match=r"steps on [0-9]{3},[0-9]{3} microstates.*`simulate`"):
        derive.load_module("toggle").pmf(1, 1, k_bind=0.5, k_unbind=0.1, k_syn=3000, v=1, time=5)


def test_a_variance_far_below_the_square_of_the_mean():
    expected = float(1e4 * mpmath.exp(-1e-12) * -mpmath.expm1(-1e-12))
    assert module(BIRTHS).var(s=0, v=1, time=1e-12, start={"m": 10**4}) == pytest.approx(expected, rel=1e-10, abs=0)


def test_the_end_of_a_law_far_past_its_bulk():
    assert module(BIRTHS).ppf(1, s=[0, 1], v=1, time=2, start={"m": 200}).tolist() == [200, np.inf]
