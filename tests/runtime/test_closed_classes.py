"""Stationary laws on a box whose walls hide how many closed classes there are, or which."""

import numpy as np
import pytest
from schemes import scheme
from scipy import integrate, stats

import derive

pytestmark = [pytest.mark.xdist_group("load_module"), pytest.mark.slow]
COUNTS = np.arange(6)
CASCADE = ("on -> on + m @ 1", "m -> 0 @ 1", "m -> m + p @ 1", "p -> 0 @ 1")
APART = ("0 -> m @ 1", "m -> 0 @ 1", "0 -> p @ 1", "p -> 0 @ 1")


def load(*reactions, **keys):
    return derive.load_module(scheme(*reactions, **keys))


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("toggle", {"k_bind": 1, "k_unbind": 0, "k_syn": 3, "v": 1}),
        ("telegraph_splicing", {"k_on": 0, "k_off": 0, "k_syn": 3, "beta": 1, "gamma": 1}),
        ("two_stage", {"k_m": 1, "v_m": 1, "k_p": 0, "v_p": 0}),
        ("telegraph", {"k_on": 1, "k_off": 1, "k_syn": 3, "v": 1, "time": 1, "before": {"k_on": 0, "k_off": 0}}),
    ],
)
def test_classes_that_touch_a_wall_are_not_mixed(name, given):
    with pytest.raises(ValueError, match="not unique"):
        derive.load_module(name).mean(**given)


def test_a_start_chooses_among_classes_that_touch_a_wall():
    rates = {"k_on": 0, "k_off": 0, "k_syn": 3, "beta": 1, "gamma": 2}
    law = derive.load_module("telegraph_splicing").pmf(COUNTS, 0, **rates, start={"on": 1, "off": 3})
    expected = stats.poisson.pmf(COUNTS, 3) * np.exp(-1.5) / 4 + 0.75 * (COUNTS == 0)
    np.testing.assert_allclose(law, expected, rtol=1e-12)


@pytest.mark.parametrize("guard", ["m >= K", "m == K", "m >= K and p >= K", "m + p >= K", "m > p + K"])
def test_a_guard_past_the_wall_leads_away_for_good(guard):
    module = load(*CASCADE, f"on -> dead @ 1 if {guard}", states="on dead", species="m p")
    assert module.pmf(0, 0, K=30, start={"on": 1}) == module.pmf(0, 0, K=45) == 1


def test_a_guard_out_of_reach_that_leads_away_is_refused():
    module = load(*CASCADE, "on -> dead @ 1 if m >= K", states="on dead", species="m p")
    with pytest.raises(ValueError, match="past the limit"):
        module.pmf(0, 0, K=1e6, start={"on": 1})


def test_a_law_in_time_does_not_settle_in_front_of_such_a_guard():
    module = load("on -> on + m @ 1", "m -> 0 @ 1", "on -> dead @ 1 if m >= 30", states="on dead")
    np.testing.assert_allclose(module.pmf(0, time=[1e3, 1e45]), [np.exp(-1), 1], rtol=1e-12)


def test_a_guard_past_the_wall_joins_two_classes():
    switches = ("a -> b @ 1 if m >= 30", "b -> a @ 3 if m >= 30")
    module = load(*APART[:2], "b -> b + p @ 1", APART[3], *switches, states="a b", species="m p")
    # Each visit to m >= 30 is alike in both states, so they balance as their rates do.
    np.testing.assert_allclose(module.mean("p", start={"a": 1}), 1 / 4, rtol=1e-12)


def test_a_rare_way_with_a_slow_return_counts():
    module = load(*APART[:2], "0 -> p @ 1 if m >= K", "p -> 0 @ w", species="m p", observe="p")
    for w in (1, 1e-33):  # the mean is what is made over what is lost
        mean = module.pmf(np.arange(40), K=30, w=w) @ np.arange(40)
        np.testing.assert_allclose(mean, stats.poisson.sf(29, 1) / w, rtol=1e-12)
    assert module.pmf([0, 1], K=1e6, w=1).tolist() == [pytest.approx(1, rel=1e-13), 0]
    with pytest.raises(ValueError, match="no stationary law"):
        module.pmf(0, K=30, w=0, start={"m": 0})


def test_a_distant_guard_that_changes_no_class_needs_no_room():
    module = load(*APART, "m -> 0 @ 5 if m + p >= K", "0 -> p @ 1 if m == K", species="m p")
    np.testing.assert_allclose(module.pmf(COUNTS, 0, K=1e9), stats.poisson.pmf(COUNTS, 1) / np.e, rtol=1e-12)


@pytest.mark.parametrize(("guard", "keys"), [("", {}), (" and t > 1", {"time": "t"})])
@pytest.mark.parametrize("least", [30, 50])
def test_a_rare_way_that_opens_past_a_wall_counts_in_time(guard, keys, least):
    reactions = ("0 -> m @ 1", f"0 -> p @ 1 if m >= K{guard} and p == 0")
    module = derive.load_module(scheme(*reactions, species="m p", parameters=["K"], **keys), observe="p")

    def chance(wait):  # the count reaches K after this wait, and p is made in the time that is left
        return stats.gamma.pdf(wait, least) * -np.expm1(max(wait, 1.0 * bool(guard)) - 3)

    expected, given = integrate.quad(chance, 0, 3, points=[1], epsabs=0, epsrel=1e-13)[0], {"K": least, "time": 3}
    found = [module.pmf(1, **given), module.sf(0, **given), module.mean(**given), module.mean("p", **given)]
    np.testing.assert_allclose(found, expected, rtol=1e-11)
