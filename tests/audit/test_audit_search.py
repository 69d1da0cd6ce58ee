"""Inequalities, claims about every distribution, and the benchmark of claims whose truth is known."""

import multiprocessing
from fractions import Fraction
from pathlib import Path

import pytest
from claims import claim, findings, write_claims
from scipy import stats

from derive import check
from derive.audit import worker
from derive.errors import DeriveError
from derive.master.equation import MasterEquation

MODELS = {
    "hill": (["s", "K"], ["0 -> m @ 1/10 + s*m^4/(K^4 + m^4)", "m -> 0 @ 1"]),
    "single": (["s", "v"], ["0 -> m @ s if m < 1", "m -> 0 @ v"]),
    "birth": (["a"], ["0 -> m @ a"]),
}


@pytest.fixture
def folder(tmp_path):
    for name, (parameters, reactions) in MODELS.items():
        (tmp_path / f"{name}.toml").write_text(f'species = ["m"]\nparameters = {parameters}\nreactions = {reactions}')
    return tmp_path


def point(finding):
    return {str(name): Fraction(str(value)) for name, value in finding.counterexample.point}


def verdicts(found):
    return [finding.verdict for finding in found]


def test_a_bound_that_fails_along_a_ridge(tmp_path):
    *false, true = findings(tmp_path, "P(50) <= 0.04", "P(2) <= 0.26", "P(2) <= 0.271", model="bursty")
    for finding, count, bound in zip(false, (50, 2), (0.04, 0.26), strict=True):
        at = point(finding)
        assert stats.nbinom.pmf(count, float(at["a"] / at["v"]), float(1 / (1 + at["b"]))) > bound
    assert true.verdict == "confirmed"


def test_failures_far_out_or_at_one_point(tmp_path):
    claims = ["log(x) < 100", "(x - 7/3)^2 + (y - 11/5)^2 > 0", "1/(1 + y) + exp(-(x - 1234)^2*10^6) < 1.5"]
    far, touching, narrow = findings(tmp_path, *claims, reals=["x", "y"])
    assert point(far)["x"] > 2.6e43
    assert point(touching) == {"x": Fraction(7, 3), "y": Fraction(11, 5)}
    assert abs(point(narrow)["x"] - 1234) < 0.001


def test_a_failure_that_no_exact_point_can_show_is_not_confirmed(tmp_path):
    claims = ["log(log(x + 2)) < 100", "(x^2 - 2)^2 + (y^2 - 3)^2 > 0", "y*(x^2 - 2)^2 > 0"]
    assert verdicts(findings(tmp_path, *claims, reals=["x", "y"])) == ["undecided"] * 3


def test_failures_beyond_a_rising_margin_or_a_far_edge(tmp_path):
    claims = [claim("n^10 > 1.01^n", assume=["n > 1"]), "log(1 + x) + 2 > x^(1/100)", "min(log(x), 100) == log(x)"]
    claims += [claim("x < 2", assume=["x < 2 or log(x) > 40"]), claim("(x - 700)^2 > 1", assume=["y^2 == x"])]
    assert set(verdicts(findings(tmp_path, *claims, reals=["x", "y"], integers=["n"]))) == {"refuted"}


def test_assumptions_that_cannot_be_searched_confirm_nothing(tmp_path):
    thin = (["x == y or x == 2*y"], ["x < y", "y < x + 1"], ["y^2 == 2*x^2 + x"])
    claims = [claim("log(x) < 100", assume=assumptions) for assumptions in thin]
    claims += [claim("x == y", assume=["(x - y)*(x^2 - 2*y^2) == 0"]), claim("n^2 - 2*k^2 != 1", assume=["k > 100"])]
    claims += [claim("P(n + 1) < P(n)", model="bursty", at={"a": 54, "b": 58, "v": 1}, assume=["n >= 3073"])]
    claims += [claim("ddt(0) == 0", model="poisson", assume=["P(0)*P(1) == 3*P(2)^2"])]
    assert set(verdicts(findings(tmp_path, *claims, reals=["x", "y"], integers=["n", "k"]))) == {"undecided"}


def test_ddt_under_several_premises_and_at_far_counts(tmp_path):
    steady = "ddt(0) == 0 and ddt(1) == 0 and ddt(2) == 0 implies"
    claims = [f"{steady} v*P(3) == k_syn*P(2)", "ddt(n) < 10^6*(v + k_syn)"]
    claims += [f"sum(k*ddt(k), k, 0, inf) == k_syn - v*sum({count}*P(k), k, 0, inf)" for count in ("min(k, 50)", "k")]
    found = findings(tmp_path, *claims, f"{steady} 3*v*P(3) == k_syn*P(2)", model="poisson", integers=["n"])
    assert verdicts(found) == ["refuted"] * 3 + ["confirmed", "proved"]


@pytest.mark.xdist_group("hill kernel")
def test_the_kernel_steers_and_the_reference_judges(folder):
    claims = ["mean < 30", "mean < 1000", "mean < s + 1/10", "mean < 10^7", "sum(k*P(k), k, 0, inf) == variance"]
    found = findings(folder, *claims, model="hill.toml")
    assert verdicts(found) == ["refuted", "refuted", "confirmed", "undecided", "refuted"]
    # The mean is below the greatest rate of synthesis.
    assert 1000 < float(found[1].counterexample.left) <= point(found[1])["s"] + 0.1001
    assert "times that value's stated error" in found[0].method


def test_ddt_speaks_of_every_distribution(folder):
    found = findings(
        folder,
        claim("ddt(0) == v*(1 - P(0)) - s*P(0)", model="single.toml"),
        claim("ddt(n) == a*P(n - 1) - a*P(n)", model="birth.toml"),
        "ddt(0) == 0 implies v*P(1) == k_syn*P(0)",
        "ddt(0) <= v",
        "ddt(0) < v/4",
        "ddt(0) == 0 implies P(0) < 0.99",
        "ddt(0)*P(0) <= 0.24*v",
        model="poisson",
        integers=["n"],
    )
    assert verdicts(found) == ["proved"] * 3 + ["confirmed"] + ["refuted"] * 3
    assert all("The reference agrees with the derived ddt." in finding.remarks for finding in found)
    for finding in found[4:]:
        assert sum(probability for name, probability in point(finding).items() if name.startswith("P(")) == 1


def test_a_line_of_a_reduced_master_equation(tmp_path):
    line = "ddt(dropout, 0) == b2*P(inactive, 0) - ({})*P(dropout, 0)"
    found = findings(tmp_path, line.format("a2 + a3"), line.format("a2"), model="three_state", reduced=True)
    assert verdicts(found) == ["proved", "refuted"]


def test_a_wrong_master_equation_shows_as_ours(tmp_path, monkeypatch):
    right = MasterEquation.right_side
    monkeypatch.setattr(MasterEquation, "right_side", lambda *arguments: 2 * right(*arguments))
    (found,) = findings(tmp_path, "ddt(0) == 2*(v*P(1) - k_syn*P(0))", model="poisson")
    assert found.method.startswith("a fault in derive, not in the claim: its formula for ddt(0)")


def tally(path):
    return check(path).tally


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_audit_runs_inside_a_pool(tmp_path):
    path = write_claims(tmp_path, ["mean > 0", "fano < 1"])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(tally, (path,)) == {"proved": 1, "confirmed": 0, "refuted": 1, "undecided": 0}


def test_an_audit_that_cannot_fork_finds_the_same(tmp_path, monkeypatch):
    path = write_claims(tmp_path, ["mean > 0", "fano < 1"])
    forked = check(path).to_json()
    monkeypatch.setattr(worker, "FORKS", False)
    assert check(path).to_json() == forked


def test_several_processes_find_what_one_does_and_report_the_first_error(tmp_path):
    statements = [f"mean + {k} > {k}" if k % 5 else f"fano + {k} == {k + 2}" for k in range(17)]
    path = write_claims(tmp_path, statements)
    assert check(path, processes=2).to_json() == check(path, processes=1).to_json()
    statements[3], statements[4] = "mean > third", "mean > fourth"
    with pytest.raises(DeriveError, match="third"):
        check(write_claims(tmp_path, statements), processes=2)


def test_a_slice_of_the_claims_whose_truth_is_known(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import known_claims
    import known_truth

    claims = [each for each in known_claims.one_per_template(seed=2) if each.kind != "reference only"]
    outcomes = known_truth.audit(claims)
    assert [outcome for outcome in outcomes if outcome.is_wrong or outcome.verdict == "refused"] == []
    assert sum(outcome.is_right for outcome in outcomes) >= 0.9 * len(outcomes)
