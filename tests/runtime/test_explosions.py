"""Models that explode, and rates whose integral diverges: no route gives a finite moment."""

import numpy as np
import pytest
import sympy as sp
from schemes import scheme
from scipy import sparse, special, stats
from scipy.sparse.linalg import expm_multiply

import derive
from derive.codegen import observing
from derive.errors import NotDerived
from derive.language import quantities as q
from derive.reference import Explodes, Reference

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("load_module")]
GENE, SOON = {"states": "on off", "start": {"m": 2, "on": 1}}, sp.Rational(1, 1000)
MEAN = q.at_time(q.Mean(q.Label("m")), SOON)


@pytest.mark.parametrize(
    ("reactions", "keys"),
    [
        (["m -> 2 m @ propensity(m^2)"], {"start": {"m": 1}}),
        (["0 -> m @ 1", "m -> 2 m @ propensity(m^1.05)"], {}),
        (["on -> off @ 1", "on + 2 m -> on + 2 m + geometric(1) m @ 1"], GENE),
        (["on <-> off @ 1, 1", "on + 2 m -> on + 3 m @ 1", "off + 3 m -> off @ 1"], GENE),
        (["e + 2 m -> e + 3 m @ 1", "e -> 0 @ 1"], {"species": "e m", "start": {"m": 2, "e": 1}}),
        (["u + m -> 2 u + m @ 1", "u -> u + m @ 1"], {"species": "u m", "start": {"u": 1}}),
        (["2 m -> 3 m @ 1 if t < 1/2000"], {"time": "t", "parameters": [], "start": {"m": 2}}),
    ],
)
def test_no_moment_at_any_time(reactions, keys):
    model = scheme(*reactions, **keys)
    module, named = derive.load_module(model), ["m"] * (len(model.species) > 1)
    for ask in (module.mean, module.var, module.fano):
        with pytest.raises(ValueError, match="explodes"):
            ask(*named, time=1e-3)
    assert module.mean(*named, time=0) == keys.get("start", {}).get("m", 0)
    with pytest.raises(Explodes):
        Reference(model, {}, 15).value(MEAN)
    with pytest.raises(NotDerived, match="explode"):
        derive.solve(model, time=1, observe="m")["G(1)"]


def test_probabilities_last_until_an_explosion_is_likely():
    module = derive.load_module(scheme("m -> 2 m @ propensity(m^2)", start={"m": 1}))
    assert module.pmf(2, time=0.01) == pytest.approx((np.exp(-0.01) - np.exp(-0.04)) / 3, rel=1e-12)
    for refused in (lambda: module.pmf(2, time=1), lambda: module.moment(3, time=0.01)):
        with pytest.raises(ValueError, match="explodes"):
            refused()


@pytest.mark.parametrize(
    ("reactions", "keys"),
    [
        (["2 m -> 3 m @ 1 if t > 1"], {"time": "t", "parameters": [], "start": {"m": 2}}),
        (["2 m -> 3 m @ 1"], {"start": {"m": 1}}),
        (["0 -> m @ 1", "2 m -> 3 m @ 1", "3 m -> 2 m @ 1/100"], {}),
        (["0 -> u @ 1", "2 u + m -> 3 u @ 1", "u -> m @ 1", "u -> 0 @ 1"], {"species": "u m"}),
    ],
)
def test_steep_rates_that_do_not_explode(reactions, keys):
    model = scheme(*reactions, **keys)
    mean = derive.load_module(model).mean(*["m"] * (len(model.species) > 1), time=1e-3)
    assert mean == pytest.approx(float(Reference(model, {}, 15).value(MEAN)), rel=1e-12)


@pytest.mark.parametrize("monomers", [47, 100, 101, 1000])
def test_a_rate_that_vanishes_on_the_way_out_is_a_barrier(monomers):
    """The monomers are conserved, so only the dimers are counted. Past the last of them the formula rises again."""
    free, times = f"({monomers} - 2*m)", np.array([1e-3, 0.1, 5.0])
    pairing = f"0 -> m @ propensity({free}*({free} - 1)/{monomers})"
    model = scheme(pairing, "m -> 0 @ 1", start={"m": 0})
    module = derive.load_module(model)
    m = np.arange(monomers // 2 + 1.0)
    up = (monomers - 2 * m) * (monomers - 2 * m - 1) / monomers
    generator = sparse.diags_array([up[:-1], -up - m, m[1:]], offsets=[-1, 0, 1])
    expected = [m @ expm_multiply(generator * time, np.eye(1, len(m))[0]) for time in times]
    np.testing.assert_allclose([module.mean(time=time) for time in times], expected, rtol=1e-10)
    assert float(Reference(model, {}, 15).value(MEAN)) == pytest.approx(expected[0], rel=1e-10)


@pytest.mark.parametrize(
    ("reactions", "keys"),
    [
        (["0 -> m @ propensity((m - 5)^2)"], {"start": {"m": 6}}),
        (["0 -> 2 m @ propensity((m - 61)^2)"], {}),
        (["0 -> m @ propensity((m - 60)^2 + u)", "0 -> u @ 1"], {"species": "u m"}),
        (["0 -> m @ propensity((m - 60)^2)", "0 -> m @ 1 if u >= 4 and u <= 10", "0 -> u @ 1"], {"species": "u m"}),
    ],
)
def test_a_barrier_that_is_passed_stops_no_explosion(reactions, keys):
    model = scheme(*reactions, **keys)
    with pytest.raises(ValueError, match="explodes"):
        derive.load_module(model).mean(*["m"] * (len(model.species) > 1), time=1e-3)
    with pytest.raises(Explodes):
        Reference(model, {}, 15).value(MEAN)


def test_a_stationary_start_has_mass_past_a_barrier():
    module = derive.load_module(scheme("0 -> m @ s", "0 -> m @ propensity(k*(m - 200)^2)", "m -> 0 @ 1"))
    with pytest.raises(ValueError, match="explodes"):
        module.mean(s=0, k=0.01, time=0.1, before={"s": 5, "k": 0})


@pytest.mark.parametrize(
    ("reactions", "species", "jumps"),
    [
        (  # what is bounded is a sum
            ["0 -> m @ propensity((200 - m - u)^2/10000)", "m -> u @ 1", "u -> 0 @ 1"],
            "m u",
            lambda m, u: [(1, 0, (200 - m - u) ** 2 / 10000), (-1, 1, m), (0, -1, u)],
        ),
        (  # the odd counts, which would pass, are never reached
            ["0 -> 2 m @ propensity((60 - m)^2/60)", "2 m -> 0 @ propensity(m)"],
            "m",
            lambda m, u: [(2, 0, (60 - m) ** 2 / 60), (-2, 0, m)],
        ),
    ],
)
def test_a_barrier_holds_for_what_the_start_reaches(reactions, species, jumps):
    side = 62
    m, u = np.indices((side, side)).reshape(2, -1)
    generator = sparse.csr_array((side**2, side**2))
    for step_m, step_u, rate in jumps(m, u):
        at = np.flatnonzero((np.minimum(m + step_m, u + step_u) >= 0) & (np.maximum(m + step_m, u + step_u) < side))
        flows = sparse.csr_array((rate[at], (at + step_m * side + step_u, at)), shape=generator.shape)
        generator += flows - sparse.diags_array(flows.sum(axis=0), dtype=float)
    module = derive.load_module(scheme(*reactions, species=species, start={"m": 0}))
    mean = module.mean(*["m"] * (species != "m"), time=1.0)
    assert mean == pytest.approx(m @ expm_multiply(generator, np.eye(1, side**2)[0]), rel=1e-10)


def test_a_claim_names_the_explosion():
    finding = derive.solve(scheme("0 -> m @ a", "2 m -> 3 m @ k"), time="t").check("G(1) == 1").finding
    assert (finding.verdict, "may explode" in finding.method) == ("undecided", True)


def driven(rate):
    return scheme(f"0 -> m @ {rate}", "m -> 0 @ 1", time="t", parameters=["k"])


@pytest.mark.parametrize("rate", ["k/t", "t^(k - 2)", "k/(1 - t)^2"])
def test_a_rate_whose_integral_diverges(rate):
    for quantity in ("mean", "G(z)"):
        with pytest.raises(NotDerived, match="infinite at some time"):
            derive.solve(driven(rate))[quantity]
    with pytest.raises(ValueError, match="infinite at the time"):
        derive.load_module(driven(rate)).pmf(0, k=1, time=2)


def test_no_claim_on_such_a_rate_is_proved():
    assert derive.solve(driven("k/t")).check("mean >= 0").verdict == "undecided"


def test_a_rate_whose_integral_converges(monkeypatch):
    monkeypatch.setattr(observing, "characteristic_route", lambda *_: None)
    mean = 2 * special.dawsn(np.sqrt(2))
    assert float(derive.solve(driven("k/sqrt(t)"), time=2, values={"k": 1}).mean) == pytest.approx(mean, rel=1e-12)
    law = derive.load_module(driven("k/sqrt(t)")).pmf([0, 3], k=1, time=2)
    np.testing.assert_allclose(law, stats.poisson.pmf([0, 3], mean), rtol=1e-11)
    for bounded in ("k*exp(-1/t)", "k/(2 + sin(t))", "1/(1 + (k/t)^2)"):
        assert derive.solve(driven(bounded)).mean.has(sp.Integral)
