"""What happens at counts that a box hardly reaches, and yet decides a value."""

import math
import time
from dataclasses import replace

import pytest
import sympy as sp
from schemes import scheme

from derive.errors import NoStationaryLaw
from derive.language import quantities as q
from derive.reference import Reference, Undecided

M, P = q.Label("m"), q.Label("p")
POISSON, SECOND = ["0 -> m @ 1", "m -> 0 @ 1"], ["0 -> p @ 1", "p -> 0 @ 1"]


def value(model, quantity):
    return float(Reference(model, {}, 15, time.monotonic() + 20).value(quantity))


def test_a_passage_may_lead_far_out_in_another_species():
    model = scheme("m + p -> 2 p @ 1", species="m p", start={"m": 60, "p": 1})
    expected = sum(1 / (m * (61 - m)) for m in range(1, 61))
    assert value(model, q.PassageMean(q.Passage(sp.Eq(M, 0)))) == pytest.approx(expected, rel=1e-13)


def test_a_passage_is_infinite_once_its_catalyst_may_be_lost():
    reactions = ["m + p -> p @ 1", "p -> 0 @ 1", "0 -> m @ 1"]
    model = scheme(*reactions, species="m p", start={"m": 3, "p": 1})
    assert value(model, q.PassageMean(q.Passage(sp.Eq(M, 0)))) == math.inf


@pytest.mark.parametrize(
    ("reactions", "keys", "quantity"),
    [
        ([*POISSON, *SECOND, "m + p -> 2 m + p @ 1/50"], {"species": "m p"}, q.Mean(M)),
        ([*POISSON, "m -> 2 m @ 20 if m >= 70"], {}, q.at_time(q.Mean(M), sp.Integer(30))),
        ([*POISSON, "2 m -> 3 m @ 1/10^8"], {}, q.at_time(q.Mean(M), sp.S.One)),
        ([*POISSON, "m -> 2 m @ b"], {"parameters": [], "extrinsic": {"b": "lognormal(1/5, 1/10)"}}, q.Mean(M)),
    ],
)
def test_molecules_that_multiply_at_rare_counts(reactions, keys, quantity):
    with pytest.raises(Undecided, match="multiply|without bound"):
        value(scheme(*reactions, **keys), quantity)


def test_a_moment_in_time_allows_for_moderate_growth():
    """The guard never matters, but it keeps the equations from closing."""
    model = scheme("m -> 2 m @ 1 if m >= 1", start={"m": 1})
    assert value(model, q.at_time(q.Mean(M), sp.S.One)) == pytest.approx(math.e, rel=1e-13)


def test_a_second_closed_class_past_a_guard():
    model = scheme("0 -> m @ 1/(1 + p) if m != 50", "m -> 0 @ 1 if m != 51", *SECOND, species="m p")
    with pytest.raises(NoStationaryLaw, match="not unique"):
        value(model, q.Mean(M))


@pytest.mark.slow
def test_the_face_of_the_box_is_no_law():
    with pytest.raises(Undecided):
        value(scheme(*POISSON, "0 -> p @ 1 if m >= 30", species="m p", start={"m": 0}), q.Mean(P))


def test_a_degenerate_fixed_point():
    model = scheme("m -> 0 @ propensity(m*(1 - exp(-m)))", start={"m": 5})
    with pytest.raises(Undecided, match="degenerate"):
        value(replace(model, approximation="lna"), q.Mean(M))
