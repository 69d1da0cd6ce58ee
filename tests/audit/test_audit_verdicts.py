import time

import flint
import mpmath
import pytest
import sympy as sp
from claims import claim, findings, write_claims

from derive import check
from derive.derivation import Derivation
from derive.errors import Unsupported
from derive.language.quantities import Mean
from derive.solvers.stationary.moments import Formula

VARIABLES = {"integers": ["n", "k"], "reals": ["x", "y", "z"]}
MEAN = "k_on*k_syn/(v*(k_on + k_off))"
RATES = {"k_on": 1, "k_off": 1, "k_syn": 2, "v": 1}
TRUE = [
    "hyp1f1(-1, 1, 1) == 0",
    "hyp2f1(-n, 1, 1, 1) == if(n == 0, 1, 0)",
    "(x^2 - 1)/(x - 1) == x + 1",
    "sqrt(x - y)^2 == x - y",
    "log(x - 1) + log(x - 2) == log((x - 1)*(x - 2))",
    "(exp(x/10^60) - 1)*10^60 > x",
    "sum(exp(-1)/factorial(k) + exp(-300)*300^k/factorial(k), k, 0, inf) == 2",
    "sum(if(k == 500, 1, 0), k, 0, inf) == 1",
    "limit(x/(x + 10^200), x, inf) == 1",
    "limit(min(x, 10^150), x, inf) == 10^150",
    "diff(P(0), k_on) < 0",
    claim("P(0) > 0", model="two_stage"),
    "factorial(10^6) == 10^6*factorial(10^6 - 1)",
    claim("if(k_syn == 0, P(0), 2) == 1", at={"k_syn": 0}),
    claim("mean == 6 and variance == 30", model="bursty", at={"a": 1.5, "burst_size": 4, "v": 1}),
    claim("diff(mean, k_on) == k_off*k_syn/(v*(1 + k_off)^2)", at={"k_on": 1}),
    claim("diff(mean, k_on) == k_syn/(4*v*k_off)", at={"k_off": "k_on"}),
    claim("w <= 1", model="zinb"),
    claim("G(-1) == exp(-2*mean)", model="poisson"),
    claim("P(1) == diff(G(z), z)", at={"z": 0}),
]
FALSE = [
    f"mean == {MEAN} + 1e-200",
    "P(0) == P(0) + exp(-300)",
    "x == x + if(n > 100000, 1, 0)",
    "x == x + if(1000 < y < 1000.001 and n == 77, 1, 0)",
    "x == x + if(y^2 == 4*k_on, 1, 0)",
    "x == x + if(exp(y) > 10^9*k_on and k_on > 1, 1, 0)",
    "x == x + floor(n/5000)",
    "sqrt((x - y)^2) == x - y",
    "(x - 7.3)^2 > 0",
    "exp(x - 7.3) - (x - 7.3) > 1.00001",
    "sqrt(2)*sqrt(x)*sqrt(2*x + 2) > sqrt(4*x^2 + 4*x)",
    "limit(mean, k_on, inf) == k_syn",
    "ddt(on, 0) == 0",
    claim("P(1) < P(0)", model="bursty", assume=["a <= 1.01*v"]),
    claim("P(n + 1) <= P(n)", assume=["k_on < v", "k_off >= 0.9*v"]),
    claim("mean == k_syn/v + exp(-10^6)", model="poisson"),
    "x == x*(1 + binomial(n, 5000))",
    claim("P(1) < P(0)", model="bursty", assume=["a <= v*(1 + 10^(-6))"]),
    claim("P(n + 1)^2 >= P(n)*P(n + 2)", assume=["k_on >= 0.999*v"]),
]
OPEN = [
    claim("sin(n) < 0.99999999", integers=["n"]),
    claim("x == x", assume=["x < 0"]),
    claim("x == 2*x", assume=["x > 2", "x < 1"]),
    "x < 0 implies x == 2",
    "1/((x + 1)^2 - x^2 - 2*x - 1) == 3",
    "sum(1/k, k, 1, inf) == 3",
    "G(2) == 1",
    claim("P(on) == k_on/(k_on + k_off)", reduced=True),
    "x^2 != 2*y^2",
    "not P(0) == exp(-1/3)",
]


@pytest.mark.parametrize(
    ("claims", "verdicts"), [(TRUE, ("proved", "confirmed")), (FALSE, ("refuted",)), (OPEN, ("undecided",))]
)
def test_hard_claims(tmp_path, claims, verdicts):
    found = findings(tmp_path, *claims, **VARIABLES)
    assert [
        (each, finding) for each, finding in zip(claims, found, strict=True) if finding.verdict not in verdicts
    ] == []
    assert "a fault in derive" not in str(found)


def test_a_counterexample_is_simplest_and_its_values_are_right(tmp_path):
    late, plain = findings(
        tmp_path, claim("P(n) == P(n)*if(n > 30, 2, 1)", assume=["k_syn > v"]), "P(0) == exp(-mean)", integers=["n"]
    )
    assert {str(name): value for name, value in late.counterexample.point}["n"] == 31
    assert [case.condition.text for case in late.special_cases] == ["n <= 30"]
    assert {value for _, value in plain.counterexample.point} == {1}
    assert plain.counterexample.left == mpmath.nstr(1 - mpmath.exp(-1), 10)
    assert plain.counterexample.right == mpmath.nstr(mpmath.exp(-0.5), 10)
    assert [case.condition.text for case in plain.special_cases] == ["k_off == 0"]


def test_a_repair_may_be_in_a_definition(tmp_path):
    (found,) = findings(tmp_path, "fano == 1 + k_syn*k_off/(k*(k + v))", define={"k": "k_on - k_off"})
    assert (found.repair.definition, found.repair.formula.text) == ("k", "k_on + k_off")


def test_a_repair_late_in_a_long_sum_is_shown(tmp_path):
    nothing = " + ".join(f"k_syn^{power}/v - k_syn^{power}/v" for power in range(2, 7))
    (found,) = findings(tmp_path, f"mean == {nothing} + 2*k_syn/v + k_syn/v", model="poisson")
    assert found.repair.edit.count("'...") == 2 and "2*k_syn/v + k_syn/v'" in found.repair.edit


def test_a_repair_under_a_derivative_and_a_sum(tmp_path):
    define = {"F(x)": "sum(P(j)*x^j, j, 0, inf)"}
    wrong = claim("diff(F(z), z) == k_syn*v*F(z)", reals=["z"], assume=["z < 1"])
    (found,) = findings(tmp_path, wrong, model="poisson", define=define)
    assert found.repair.formula.text == "diff(F(z), z) == k_syn/v*F(z)"


def test_a_formula_that_holds_without_one_rate(tmp_path):
    (found,) = findings(tmp_path, "w == b2/(b2 + a2*(1 + h)^lam)", model="three_state", reduced=True)
    assert [(case.condition.text, case.verdict) for case in found.special_cases] == [("a3 == 0", "proved")]


def test_approximations(tmp_path):
    bursty = {"at": {"k_syn": "x*k_off"}, "limit": {"k_off": "inf"}}
    found = findings(
        tmp_path,
        claim("fano == 1 + x", **bursty, order=1),
        claim("fano == 1 + x", **bursty, order=2),
        claim("fano == 1 + x - x*(2*k_on + v)/k_off", **bursty, order=2),
        claim("P(on) == k_on/k_off", limit={"k_off": "inf"}),
        claim("P(on) == 2*k_on/k_off", limit={"k_off": "inf"}),
        claim("sqrt(x + x^2) == 0", limit={"x": 0}, order="1/2"),
        reals=["x"],
    )
    assert [(finding.verdict == "refuted", finding.order) for finding in found] == [
        (False, "1"),
        (True, "1"),
        (False, "2"),
        (False, "2"),
        (True, "1"),
        (False, "1/2"),
    ]
    assert "undecided" not in [finding.verdict for finding in found]


def test_printed_digits(tmp_path):
    # P(0) is (1 - exp(-2))/2 = 0.432332...
    numbers = ["0.43", "4.3233e-1", "0.4324", "0.430"]
    found = findings(tmp_path, *(claim(f"P(0) == {number}", printed=True) for number in numbers), at=RATES)
    assert [finding.verdict for finding in found] == ["confirmed", "confirmed", "refuted", "refuted"]
    assert [finding.repair.formula.text for finding in found[2:]] == ["P(0) == 0.4323", "P(0) == 0.432"]


def test_the_reference_decides_where_nothing_is_derived(tmp_path):
    (tmp_path / "saturating.toml").write_text(
        'species = ["m"]\nparameters = ["s"]\nreactions = ["0 -> m @ s/sqrt(1 + m)", "m -> 0 @ 1"]'
    )
    balance = "(n + 1)*P(n + 1) == s/sqrt(1 + n)*P(n)"
    true, false = findings(tmp_path, balance, f"{balance}*(1 + 1e-40)", model="saturating.toml", integers=["n"])
    assert (true.verdict, false.verdict) == ("confirmed", "refuted")
    assert "reference" in true.method


def test_a_moment_is_read_where_it_is_finite(tmp_path):
    (tmp_path / "loop.toml").write_text(
        'species = ["m"]\nparameters = ["s", "r"]\nreactions = ["0 -> m @ s", "m -> 2 m @ r", "m -> 0 @ 1"]'
    )
    (found,) = findings(tmp_path, "mean == s/(1 - r) and mean > 0", model="loop.toml")
    assert (found.verdict, list(map(str, found.conditions))) == ("proved", ["r < 1"])


def test_a_limit_stays_where_the_law_exists(tmp_path):
    (tmp_path / "queue.toml").write_text(
        'species = ["m"]\nparameters = ["a", "v"]\nreactions = ["0 -> m @ a", "m -> 0 @ propensity(v) if m > 0"]'
    )
    outside, inside = findings(tmp_path, "limit(mean, a, inf) == -1", "limit(mean, v, inf) == 0", model="queue.toml")
    assert outside.verdict == "undecided"
    assert inside.verdict in ("proved", "confirmed")


def test_the_reference_fills_a_gap_in_a_derived_formula(tmp_path, monkeypatch):
    right = Derivation.generic_formula

    def with_gap(self, expression):
        found, (a, b, *_) = right(self, expression), self.model.parameters
        return Formula(found.expression * (a**2 - b**2) / ((a - b) * (a + b)), found.condition)

    monkeypatch.setattr(Derivation, "generic_formula", with_gap)
    true, false = findings(
        tmp_path, claim("mean == k_syn/(2*v)", assume=["k_on == k_off"]), f"mean == if(k_on == k_off, 7, {MEAN})"
    )
    assert (true.verdict, false.verdict) == ("confirmed", "refuted")
    assert (false.counterexample.left, false.counterexample.right) == ("0.5000000000", "7")


def test_a_claim_may_ask_whether_a_moment_is_finite(tmp_path):
    (tmp_path / "heavy.toml").write_text(
        'states = ["off", "on"]\nspecies = ["m"]\nparameters = ["r"]\n'
        'reactions = ["off <-> on @ 1, 1", "0 -> m @ 1", "on + m -> on + 2 m @ r", "m -> 0 @ 1"]'
    )
    claims = ["variance < inf", claim("moment(4) < inf", assume=["variance < inf"])]
    claims += [claim("variance < inf", assume=["r < 1"]), claim("variance == inf", at={"r": 1.4})]
    found = findings(tmp_path, *claims, model="heavy.toml")
    assert [finding.verdict for finding in found] == ["refuted", "refuted", "proved", "proved"]


@pytest.mark.parametrize("statement", ["flux(on) == k_off*P(on)", "k_syn*P(on) == 0"])
def test_a_lone_fast_parameter_is_refused(tmp_path, statement):
    with pytest.raises(Unsupported, match=r"paper.claims.toml:4: .*only for their ratios"):
        findings(tmp_path, statement, reduced=True)


def test_a_wrong_derivation_shows_as_ours(tmp_path, monkeypatch):
    right = Derivation.generic_formula

    def wrong(self, expression):
        found = right(self, expression)
        return Formula(found.expression * (2 if expression.has(Mean) else 1), found.condition)

    monkeypatch.setattr(Derivation, "generic_formula", wrong)
    for found in findings(tmp_path, f"mean == {MEAN}", f"mean == 2*{MEAN}"):
        assert found.verdict == "undecided"
        assert found.method.startswith("a fault in derive, not in the claim: its formula for mean")


def test_a_wrong_reduction_shows_as_ours(tmp_path, monkeypatch):
    monkeypatch.setattr(Derivation, "translate", lambda self, expression: 2 * expression)
    (found,) = findings(tmp_path, "mean == k_on*k_syn/(v*k_off)", reduced=True)
    assert "the full model stays near" in found.method


def test_the_time_limit_stops_a_claim_and_spares_the_next(tmp_path, monkeypatch):
    right = Derivation.generic_formula
    monkeypatch.setattr(
        Derivation, "generic_formula", lambda self, asked: time.sleep(600) if asked.has(Mean) else right(self, asked)
    )
    stopped, following = findings(tmp_path, claim("mean > 0", time_limit=0.3), "P(on) < 1")
    assert (stopped.verdict, stopped.method) == ("undecided", "the time limit of 0.3 s was reached")
    assert following.verdict == "proved"


def test_names_that_sympy_reserves_are_plain(tmp_path):
    (tmp_path / "names.toml").write_text(
        'states = ["E", "I", "S"]\nspecies = ["m"]\nparameters = ["lambda", "beta", "gamma", "N"]\n'
        'reactions = ["E -> I @ lambda", "I -> S @ beta", "S -> E @ gamma", "I -> I + m @ N", "m -> 0 @ 1"]'
    )
    share = "lambda*gamma/(lambda*gamma + beta*gamma + lambda*beta)"
    audit = check(write_claims(tmp_path, [f"P(I) == {share}", f"mean == {share}/N"], model="names.toml"))
    true, false = audit.to_json()["claims"]
    assert (true["verdict"], false["verdict"]) == ("proved", "refuted")
    assert list(false["counterexample"]["point"]) == ["lambda", "beta", "gamma", "N"]
    assert false["repair"]["formula"] == f"mean == {share}*N"


def test_runs_agree_and_leave_precision_alone(tmp_path):
    path = write_claims(tmp_path, ["fano == 1 + k_syn/k_off", "diff(P(0), k_on) < 0"])
    before = flint.ctx.prec, mpmath.mp.prec
    first, second = check(path), check(path)
    assert first.to_json() == second.to_json()
    assert isinstance(first["1"].claim.statement.reading, sp.Eq)
    assert (flint.ctx.prec, mpmath.mp.prec) == before
