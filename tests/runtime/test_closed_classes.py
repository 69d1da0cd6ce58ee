"""Stationary laws on a box whose walls hide how many closed classes there are, or which."""

import numpy as np
import pytest
from schemes import scheme
from scipy import stats

import derive

pytestmark = [pytest.mark.xdist_group("load_module"), pytest.mark.slow]
COUNTS = np.arange(6)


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
