"""A regime is part of a quantity, so that none is ever taken for the stationary state."""

import pytest
import sympy as sp

import derive
from derive.errors import Unsupported
from derive.language import quantities as q
from derive.reference import Reference, Undecided


class AtTime(q.Regime):
    pass


def test_a_time_is_a_variable_of_the_quantity_and_no_count():
    t, on = sp.Symbol("t"), q.Label("on")
    quantity = q.Probability(on, 3, AtTime(t))
    assert (quantity.state, quantity.counts, quantity.free_symbols) == (on, (3,), {t})
    assert quantity.subs(t, 2).regime == AtTime(sp.Integer(2))
    assert q.Probability(on, 3).regime == q.STATIONARY
    assert q.Rate(on, 3, on, 4).regime is None


def test_neither_route_gives_a_stationary_value_for_another_regime():
    quantity, derivation = q.Mean(q.WHOLE, AtTime(sp.S.One)), derive.solve("poisson", values={"k_syn": 1, "v": 1})
    with pytest.raises(Unsupported, match="regime"):
        derivation.formula(quantity)
    with pytest.raises(Undecided, match="regime"):
        Reference(derivation.model, {}).value(quantity)
