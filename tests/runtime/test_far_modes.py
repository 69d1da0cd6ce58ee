"""Modes that are too light to show in the sum of a table, behind a valley that its end does not show either."""

import numpy as np
import pytest
from schemes import scheme
from scipy import integrate, stats

import derive
from derive.codegen import observing

pytestmark = [pytest.mark.xdist_group("load_module"), pytest.mark.slow]
COUNTS = np.arange(4000.0)
FROZEN = {"k_on": 0, "k_off": 0, "k_syn": 1000, "v": 1, "time": 5}
FAR = -1000 * np.expm1(-5)


def assert_close(ours, theirs, rtol=1e-12):
    np.testing.assert_allclose(ours, theirs, rtol=rtol)


@pytest.fixture(params=["first route", "box"])
def route(request, monkeypatch):
    if request.param == "box":
        monkeypatch.setattr(observing, "characteristic_route", lambda *_: None)


@pytest.mark.parametrize("s", [174, 150])
def test_self_activation_beside_a_second_species(s):
    reactions = ["0 -> m @ 1 + s*m^8/(50^8 + m^8)", "m -> 0 @ 1", "0 -> p @ 1", "p -> 0 @ 1"]
    module = derive.load_module(scheme(*reactions, species="m p", parameters=["s"]), observe="m")
    law = np.cumprod(np.r_[1, ((1 + s * COUNTS**8 / (50.0**8 + COUNTS**8)) / (COUNTS + 1))[:-1]])
    law /= law.sum()
    assert_close(module.sf(12, s=s), law[13:].sum())
    assert_close([module.moment(k, s=s) for k in (1, 4, 12)], [law @ COUNTS**k for k in (1, 4, 12)])
    assert_close(module.sf(8, s=s, capture=0.3), law @ stats.binom.sf(8, COUNTS, 0.3))


@pytest.mark.parametrize("weight", [1e-10, 1e-30, 1e-200])
def test_a_light_start(route, weight):
    module, given = derive.load_module("telegraph"), FROZEN | {"start": {"off": 1, "on": weight}}
    share = weight / (1 + weight)
    alone = module.pmf(1000, **given)
    assert_close(alone, share * stats.poisson.pmf(1000, FAR), 3e-12)  # SciPy's own error
    assert_close(module.pmf([1000, 1600, 10**9], **given)[0], alone)
    assert_close(module.sf(5, **given), share)
    assert_close(module.moment(3, **given), share * (FAR**3 + 3 * FAR**2 + FAR))
    assert module.ppf(1, **given) == np.inf


def test_a_light_mode_past_a_bulk_and_a_stage(route):
    reactions = ["off -> off + m @ 1", "on -> on + m @ 300", "m -> 0 @ 1"]
    keys = {"states": "off on", "parameters": ["c"], "measurement": {"reads": "poisson(c)"}}
    module, given = (
        derive.load_module(scheme(*reactions, **keys)),
        {"c": 1, "time": 50, "start": {"off": 1, "on": 1e-25}},
    )
    true = stats.poisson.pmf(COUNTS, 1) + 1e-25 * stats.poisson.pmf(COUNTS, 300)
    assert_close(module.pmf(300, **given), true @ stats.poisson.pmf(300, COUNTS))
    assert_close(module.sf(40, **given), true @ stats.poisson.sf(40, COUNTS))


def test_a_rare_batch(route):
    module = derive.load_module(scheme("0 -> m @ 1", "0 -> 100 m @ a", parameters=["a"]))
    assert_close(module.sf(20, a=1e-20, time=1), stats.poisson.sf(20, 1) + 1e-20)
    assert_close(module.sf(250, a=1e-20, time=1), 1e-60 / 6)


def test_a_light_mode_under_extrinsic_noise():
    keys = {"states": "off on", "parameters": ["k"], "extrinsic": {"s": "gamma(k, 1)"}}
    module = derive.load_module(scheme("on -> on + m @ s", **keys))
    assert_close(module.sf(5, k=400, time=1, start={"off": 1, "on": 1e-20}), 1e-20)


def test_a_light_mode_of_the_second_channel():
    reactions = ["0 -> m @ 1", "on -> on + p @ s"]
    module = derive.load_module(scheme(*reactions, states="off on", species="m p", parameters=["s"]))
    ours = module.sf([20, np.inf], 5, s=300, time=1, start={"off": 1, "on": 1e-20})
    assert_close(ours, [stats.poisson.sf(20, 1) + 1e-20, 1e-20])


@pytest.mark.parametrize("count", [1, 20, 200, 1000])
def test_a_law_that_ends_has_no_far_mode(route, count):
    assert derive.load_module("poisson").ppf(1, k_syn=0, v=1, time=0.1, start={"m": count}) == count


def test_a_rare_batch_that_is_larger_than_the_first_box():
    """To first order in its rate, one batch has come, and each of its molecules has survived by itself."""
    module = derive.load_module(scheme("0 -> m @ 1e-30/(1 + m)", "0 -> 100 m @ 1e-16", "m -> 0 @ 1"))
    expected = 1e-16 * integrate.fixed_quad(lambda age: stats.binom.pmf(30, 100, np.exp(-age)), 0, 1, n=80)[0]
    assert_close(module.pmf(30, time=1), expected)
