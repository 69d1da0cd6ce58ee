import pytest
from reference_cases import ALL, TELEGRAPH, L, R, at, close, mp, reference

from derive.language import quantities as q
from derive.reference import Undecided

FEEDBACK = ("0 -> m @ 9000/(1 + m/3000)", "m -> 0 @ 1")


def test_negative_feedback_beside_its_exact_law():
    mean = (mp.sqrt(3000**2 + 4 * 3000 * 9000) - 3000) / 2
    found, variance = reference(*FEEDBACK, lna=True, digits=60), mean * (3000 + mean) / (3000 + 2 * mean)
    assert close(found.value(q.Mean(ALL)), mean, 60)
    assert close(found.value(q.Variance(ALL)), variance, 60)
    assert close(found.value(q.Autocorrelation(ALL, ALL, 1)), mp.exp(-mean / variance), 60)
    exact = reference(*FEEDBACK, digits=12)
    assert [round(float(exact.value(kind(ALL))), 3) for kind in (q.Mean, q.Variance)] == [3908.457, 2496.197]
    with pytest.raises(Undecided, match="linear-noise"):
        found.value(q.Probability(ALL, 3))


def test_it_is_exact_where_the_model_is_linear():
    reactions = (TELEGRAPH[0], "on -> on + geometric(2) u @ 3", "u -> s @ 2", "s -> 0 @ 1")
    keys = {"states": "off on", "species": "u s", "extra": "copies = 2\nstart = { on = 1, off = 2, u = 3 }"}
    found, exact = (reference(*reactions, lna=lna, digits=20, **keys) for lna in (True, False))
    asked = [q.Variance(L("s")), q.Occupancy(L("on")), q.Autocovariance(L("u"), L("s"), -1), q.Spectrum(L("s"), 2)]
    for quantity in [*asked, at(q.Covariance(L("u"), L("s")), R(3, 2))]:
        assert close(found.value(quantity), exact.value(quantity), 20)


def test_mass_action_and_its_path_in_time():
    found = reference("0 -> m @ 8", "2 m -> 0 @ 2", lna=True)
    assert close(found.value(q.Mean(ALL)), 2)
    assert close(found.value(q.Fano(ALL)), 0.75)
    assert close(found.value(at(q.Fano(ALL), 10**9)), 0.75, 24)
    assert close(found.value(at(q.Mean(ALL), R(1, 4))), 2 * mp.tanh(1), 24)


def test_a_start_chooses_among_fixed_points():
    reactions = ("0 -> m @ 6 + 6*m^2", "m -> 0 @ propensity(11*m + m^3)")  # at rest at 1, 2 and 3
    with pytest.raises(Undecided, match="several stable"):
        reference(*reactions, lna=True).value(q.Mean(ALL))
    for count, wanted in ((0, 1), (9, 3)):
        assert close(reference(*reactions, lna=True, extra=f"start = {{ m = {count} }}").value(q.Mean(ALL)), wanted)
    with pytest.raises(Undecided, match="no stable"):
        reference(*reactions, lna=True, extra="start = { m = 2 }").value(q.Mean(ALL))
    total = reference("a <-> b @ 1, 3", species="a b", extra="start = { a = 20 }", lna=True)
    assert close(total.value(q.Covariance(L("a"), L("b"))), -3.75)
