"""The stationary law by iteration, in a module and in the reference, against their eliminations."""

import numpy as np
import pytest
from schemes import scheme

import derive
from derive.language import quantities as q
from derive.reference import Reference, linear
from derive.runtime.boxes import stationary

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("load_module")]
CHAIN = ["off <-> on @ 1, 1", "on -> on + u @ r/(1 + p)", "u -> s @ 2", "s -> p @ 2", "p -> 0 @ 3"]


def test_sweeps_give_the_law_and_its_score(monkeypatch):
    def results(name, quick):
        monkeypatch.setattr(stationary, "_QUICK_OPERATIONS", quick)
        reactions = ["off <-> on @ 1, 1", f"on -> on + m @ {name}/(1 + m/9)", "0 -> keep(1/2) m @ 1", "m -> 0 @ 1/4"]
        module = derive.load_module(scheme(*reactions, states="off on"))
        return module.pmf([0, 5, 70], **{name: 8}), module.score([0, 5, 70], **{name: 8})[name]

    eliminated = results("a", np.inf)
    monkeypatch.setattr(stationary, "eliminate", None)
    np.testing.assert_allclose(results("b", -1.0), eliminated, rtol=1e-12)


def test_three_species_in_the_reference(monkeypatch):
    model, quantity = scheme(*CHAIN, states="off on", species="u s p"), q.Probability(q.WHOLE, 1, 0, 1)
    values = []
    for cut in (0, np.inf):
        monkeypatch.setattr(linear, "_WIDE_CUT", cut)
        values.append(Reference(model, {"r": "1/10"}, 18).value(quantity))
    assert abs(values[0] / values[1] - 1) < 1e-18
