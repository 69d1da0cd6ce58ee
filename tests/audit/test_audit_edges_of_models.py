"""Claims at the edges of a model: a start that may never settle, a rate that turns negative, and open moments."""

import pytest
import sympy as sp
from claims import claim, findings, toml

from derive.audit.boundaries import branches


def verdicts(folder, reactions, *claims, species="m", parameters="", **keys):
    entries = {"species": species.split(), "parameters": parameters.split(), "reactions": reactions, **keys}
    (folder / "gene.toml").write_text("".join(f"{key} = {toml(entry)}\n" for key, entry in entries.items()))
    return [finding.verdict for finding in findings(folder, *claims, model="gene.toml")]


@pytest.mark.slow
def test_extinction_is_certain_only_where_deaths_outweigh_births(tmp_path):
    claims = (claim("P(0) == 1", assume=[test]) for test in ("b < v", "b > v"))
    found = verdicts(tmp_path, ["m -> 2 m @ b", "m -> 0 @ v"], *claims, parameters="b v", start={"m": 1})
    assert found == ["proved", "undecided"]


@pytest.mark.slow
def test_no_claim_is_refuted_where_a_rate_has_turned_negative(tmp_path):
    for rate, within in (("1 - t", "t <= 1"), ("2*exp(-t) - 1", "t <= 1/2"), ("1 - t^2", "t <= 1")):
        claims = claim("mean > -1/10", assume=["t < 9"]), claim("mean < 1/10", assume=[within])
        first, second = verdicts(tmp_path, [f"0 -> m @ {rate}", "m -> 0 @ 1"], *claims, time="t")
        assert first in ("proved", "confirmed") and second == "refuted"


def test_a_moment_without_a_formula_has_a_derivative_in_time(tmp_path):
    claims = [
        claim("diff(mean, t) == 1 - 2*(variance + mean^2 - mean)", time="t", at={"t": "1/2"}),
        claim(
            "diff(variance, t) == 1 + 4*moment(2)*(2 + mean) - 4*moment(3) - 4*mean*(1 + mean)", time="t", at={"t": 1}
        ),
        claim("diff(mean, t) == 1 - 2*mean^2", time="t"),
    ]
    assert verdicts(tmp_path, ["0 -> m @ 1", "2 m -> 0 @ 2"], *claims) == ["confirmed", "confirmed", "refuted"]


def test_what_follows_a_delay_is_only_shifted(tmp_path):
    reactions = ["0 -> geometric(h) u @ a", "u -> m @ after(T)", "u -> 0 @ d", "m -> 0 @ 1"]
    size = "(h*exp(-d*T))"
    claims = [
        claim(f"autocovariance(m, m, r) == a*{size}*(1 + {size})*exp(-r)", reals=["r"]),
        claim(f"spectrum(r) == 2*a*{size}*(1 + {size})/(1 + r^2)", reals=["r"], observe="m"),
        claim("passage_survival(m >= 1, r) == exp(-a*h/(1 + h)*max(r - T, 0))", reals=["r"], at={"d": 0}),
    ]
    assert verdicts(tmp_path, reactions, *claims, species="u m", parameters="a h T d") == ["proved"] * 3


def test_a_rate_that_needs_its_value_has_it_at_a_time_too(tmp_path):
    filling = claim("mean == 3*(1 - exp(-2*t))/2", time="t", at={"N": 3})
    assert verdicts(tmp_path, ["0 -> m @ N - m", "m -> 0 @ 1"], filling, parameters="N") == ["proved"]


@pytest.mark.slow
def test_a_square_wave(tmp_path):
    later = claim("mean == (1 - exp(-pi))*exp(pi - 4)", time=4, time_limit=120)
    assert verdicts(tmp_path, ["0 -> m @ if(sin(t) > 0, 1, 0)", "m -> 0 @ 1"], later, time="t") == ["confirmed"]


def test_an_integral_under_a_kink():
    a, x = sp.symbols("a x", positive=True)
    area = sp.Integral(sp.cos(x**3), (x, a, 2 * a))
    assert set(branches(sp.Eq(sp.Abs(area, evaluate=False), a, evaluate=False))) == {area < 0, area > 0}
