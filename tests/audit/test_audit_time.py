"""Claims at a time, at a lag, of a passage, and of several channels."""

import mpmath
import pytest
from claims import claim, findings, write_claims

import derive
from derive.derivation import Derivation
from derive.errors import InputError, NotDerived
from derive.language.quantities import AtTime
from derive.solvers.stationary.moments import Formula

MEAN = "k_syn*(1 - exp(-v*t))/v"


def verdicts(folder, *claims, **top):
    return [finding.verdict for finding in findings(folder, *claims, **top)]


def test_a_claim_replaces_the_files_time_and_start(tmp_path):
    claims = [
        f"mean == 3*exp(-v*t) + {MEAN}",
        claim(f"mean == m0*exp(-v*t) + {MEAN}", start={"m": "m0"}, integers=["m0"]),
        claim("mean == k_syn*(1 + exp(-v*t))/v", before={"k_syn": "2*k_syn"}),
        claim("mean == 3", time=0),
        claim("mean == 3", at={"t": 0}),
        claim("mean == k_syn/v", time="inf"),
        claim("diff(mean, t) == k_syn - 3*v", at={"t": 0}),
        "limit(mean, t, inf) == k_syn/v",
        "ddt(0) == v*P(1) - k_syn*P(0)",
        claim("integral(k_syn - v*mean, t, 0, T) == (k_syn/v - 3)*(1 - exp(-v*T))", reals=["T"]),
    ]
    assert set(verdicts(tmp_path, *claims, model="poisson", time="t", start={"m": 3})) <= {"proved", "confirmed"}


def test_a_formula_in_the_wrong_regime_is_offered_the_key(tmp_path):
    claims = [
        claim(f"mean == {MEAN}", reals=["t"]),
        claim(f"mean == 2*{MEAN}", reals=["t"]),
        claim("mean == k_syn/v", time="t"),
        claim("mean == k_syn*(1 + exp(-v*t))/v", time="t"),
    ]
    untimed, wrong_too, timed, misprint = findings(tmp_path, *claims, model="poisson")
    assert untimed.verdict == "refuted" and untimed.repair.edit.startswith('add time = "t"')
    assert "stationary and free of t" in " ".join(wrong_too.remarks)
    assert timed.repair.edit.startswith('write time = "inf"')
    assert (misprint.repair.formula.text, misprint.repair.verdict) == (f"mean == {MEAN}", "proved")


def test_a_verdict_names_its_regime_in_every_format(tmp_path):
    claims = ["fano == 1", claim("fano == 1", time=2, start={"m": 0}), "passage_mean(m >= 1) == 1/k_syn"]
    path = write_claims(tmp_path, [*claims, claim("fano == 1", approximation="lna")], model="poisson")
    audit = derive.check(path)
    assert [(each["regimes"], each["time"], each["approximation"]) for each in audit.to_json()["claims"]] == [
        (["stationary"], None, None),
        (["time"], "2", None),
        (["passage"], None, None),
        (["stationary"], None, "lna"),
    ]
    for text in (repr(audit), audit._repr_markdown_()):
        assert all(words in text for words in ("stationary state", "at time", "passage", "linear-noise"))


@pytest.mark.parametrize(
    "statement",
    [
        f"mean == {MEAN} + if(v*t > 10^4, 1/10^9, 0)",
        f"mean == {MEAN} + exp(-10^7*v*t)",
        "autocovariance(t) == k_syn/v*exp(-v*t)*(1 + t^2/10^30)",
        "spectrum(t) == k_syn/(v^2 + t^2)",
        "passage_survival(m >= 1, t) == exp(-v*t)",
        "passage_variance(m >= 1) == 2/k_syn^2",
        "expectation(m^2 - t*m) == mean^2 + mean",
    ],
)
def test_each_new_quantity_is_refuted_with_a_counterexample(tmp_path, statement):
    (found,) = findings(tmp_path, statement, model="poisson", time="t")
    assert found.verdict == "refuted" and "?" not in found.counterexample.left + found.counterexample.right


def test_a_target_that_is_never_reached_takes_forever(tmp_path):
    claims = ["passage_mean(m >= 1) == inf", "passage_mean(m >= 1) < inf", "passage_survival(m >= 1, 3) == 1"]
    assert verdicts(tmp_path, *claims, model="poisson", at={"k_syn": 0}) == ["proved", "refuted", "proved"]


def test_a_wrong_formula_of_ours_in_time_is_caught(tmp_path, monkeypatch):
    right = Derivation.generic_formula

    def doubled(self, quantity):
        found = right(self, quantity)
        return Formula(2 * found.expression, found.condition) if quantity.has(AtTime) else found

    monkeypatch.setattr(Derivation, "generic_formula", doubled)
    (found,) = findings(tmp_path, f"mean == 2*{MEAN}", model="poisson", time="t")
    assert found.verdict == "undecided" and "a fault in derive" in found.method


def test_the_reference_of_several_species_confirms_to_20_digits_and_refutes_beyond_its_margin(tmp_path, monkeypatch):
    def underived(self, quantity):
        raise NotDerived("none")

    monkeypatch.setattr(Derivation, "generic_formula", underived)
    (tmp_path / "pair.toml").write_text(
        'species = ["x", "y"]\nreactions = ["0 -> x @ 1/2", "x -> y @ 1", "y -> 0 @ 2"]\n', encoding="utf-8"
    )
    with mpmath.workdps(40):
        value = mpmath.exp(-mpmath.mpf(3) / 4) / 2
    claims = [f"P(1, 0) == {mpmath.nstr(value, 30)} + {error}" for error in ("0", "1e-15")]
    right, wrong = findings(tmp_path, *claims, model="pair.toml")
    assert (right.verdict, right.digits, wrong.verdict) == ("confirmed", 20, "refuted")


def test_the_master_equation_of_two_species(tmp_path):
    right = """ddt(j, k) == k_m*P(j - 1, k) + v_m*(j + 1)*P(j + 1, k) + k_p*j*P(j, k - 1) + v_p*(k + 1)*P(j, k + 1)
        - (k_m + v_m*j + k_p*j + v_p*k)*P(j, k)"""
    claims = [right, right.replace("P(j, k - 1)", "P(j, k + 1)"), "rate(j, k, j, k + 1) == k_p*j"]
    held, failed, rate = findings(tmp_path, *claims, model="two_stage", integers=["j", "k"])
    assert (held.verdict, failed.verdict, rate.verdict) == ("proved", "refuted", "proved")
    assert "reference agrees" in held.remarks[0] and failed.repair.verdict == "proved"


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"time": -1}, "4: a time must be finite and not negative"),
        ({"time": True}, "4: expected a number"),
        ({"start": {"n": 1}}, "4: the start names 'n'"),
        ({"start": 3}, "4: write start = "),
        ({"start": {"m": 1}, "before": {"v": 2}}, "5: give 'start' or 'before', not both"),
        ({"observe": "x"}, "4: .*'x'"),
        ({"copies": 0}, "4: 'copies' is a whole number"),
        ({"approximation": "exact"}, "4: unknown approximation"),
        ({"statement": "integral(mean, v, 1, 2) > 0"}, "3: a quantity cannot be integrated over the model's 'v'"),
    ],
)
def test_a_bad_key_is_reported_at_its_line(tmp_path, keys, message):
    with pytest.raises(InputError, match=f"claims.toml:{message}"):
        findings(tmp_path, {"statement": "mean > 0", **keys}, model="poisson")


@pytest.mark.slow
def test_an_inequality_in_time_is_searched_with_the_kernel(tmp_path):
    claims = ["mean < s*t", "fano < 12"]
    assert verdicts(tmp_path, *claims, model="self_repression", time="t", time_limit=120) == ["confirmed", "refuted"]


def test_a_pole_of_the_derived_formula_on_an_edge_of_the_assumptions_is_not_passed_over(tmp_path):
    (tmp_path / "chain.toml").write_text(
        'species = ["u", "s"]\nparameters = ["a", "b"]\nobserve = "s"\n'
        'reactions = ["0 -> u @ a", "u -> s @ b", "s -> 0 @ 7/3"]'
    )
    claims = ["variance <= mean + b - 7/3", "variance < mean + b - 7/3"]
    closed, strict = verdicts(tmp_path, *claims, model="chain.toml", time="t", assume=["b >= 7/3"])
    assert closed == "proved" and strict in ("refuted", "undecided")


def test_a_pole_of_the_derived_formula_far_out_confirms_nothing(tmp_path):
    (tmp_path / "chain.toml").write_text(
        'species = ["u", "s"]\nparameters = ["a", "b"]\nobserve = "s"\n'
        'reactions = ["0 -> u @ a", "u -> s @ b", "s -> 0 @ 7/3"]'
    )
    claims = ["mean*max(a, 1/100) == a*mean*fano", "mean*max(a, 1/100) == max(a, 1/100)*variance"]
    false, true = verdicts(tmp_path, *claims, model="chain.toml", time="t", assume=["b == 7/3 or a > 1/100"])
    assert false == "refuted" and true in ("proved", "confirmed")
