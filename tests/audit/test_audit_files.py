import json
import re

import pytest
from claims import claim, write_claims
from click.testing import CliRunner

from derive import check
from derive.cli import main
from derive.errors import InputError

pytest_plugins = ["pytester"]
START = 'model = "telegraph"\n[[claim]]\nid = "first"\nstatement = "mean > 0"\n\n[[claim]]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + 'statment = "mean > 0"', "7: unknown key 'statment'; did you mean 'statement'?"),
        (START + 'statement = "mean > k_of"', "7: unknown name 'k_of'; did you mean 'k_off'?"),
        (START + 'statement = "mean === 1"', "7: unexpected '='"),
        (START + 'statement = "mean"', "7: 'mean' is a number where a condition"),
        (START + 'statement = "P(n) > 0"', "7: unknown name 'n'"),
        (START + 'statement = "P(onn) > 0"', "7: unknown name 'onn'; did you mean 'on'?"),
        (START + 'id = "x"', "6: the claim has no 'statement'"),
        (START + 'statement = "mean > 0"\nid = "first"', "8: the id 'first' is taken"),
        (START + 'statement = "mean > 0"\ncorrects = "frist"', "8: no other claim has the id 'frist'; did you"),
        (START + 'statement = "mean > 0"\nexpect = "proved"', '8: write expect = "holds" or "refuted"'),
        (START + 'statement = "mean > 0"\nassume = "v > 1"', "8: 'assume' must be a list"),
        (START + 'statement = "mean > 0"\nassume = [\n"v > 1",\n"vv > 1"]', "10: unknown name 'vv'"),
        (START + 'statement = "mean > 0"\nat = { k_of = 1 }', "8: 'k_of' is no parameter"),
        (START + 'statement = "mean > 0"\nat = { v = -1 }', "8: 'v' must be finite and not negative"),
        (START + 'statement = "mean > 0"\nat = { v = "2*v" }', "8: the value of 'v' depends on itself"),
        (START + 'statement = "diff(mean, v) < 0"\nat = { v = 0 }', "7: diff needs a free parameter"),
        (START + 'statement = "mean > 0"\nfast = ["k_sin"]', "8: 'k_sin' is not among the parameters"),
        (START + 'statement = "mean > 0"\nlimit = { v = 0 }', "8: with 'limit', the statement is an equality"),
        (START + 'statement = "mean == 0"\norder = 1', "8: 'order' is a number above 0"),
        (START + 'statement = "mean == v"\nprinted = true', "8: with 'printed', write equalities"),
        (START + 'statement = "mean > 0"\ntime_limit = 0', "8: a time limit is a number of seconds"),
        (START + 'statement = "mean > 0"\nmodel = 3', "8: 'model' must be text"),
        (START + 'statement = "ddt(on, 0) == mean"', "7: claim '2': beside ddt"),
        (START + 'statement = "f > 0"\n[define]\nf = "g"\ng = "k_of"', "10: unknown name 'k_of'"),
        (START + 'statement = "f > 0"\n[define]\nf = "g"\ng = "f"', "7: 'f' is defined in terms of itself"),
        ('model = "telegraph"\n[claim]\nstatement = "mean > 0"', "2: start each claim with a line [[claim]]"),
        ('[[claim]]\nstatement = "mean > 0"', "1: the file names no model"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(tmp_path, text, message):
    path = tmp_path / "paper.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=re.escape(f"paper.toml:{message}")):
        check(path)


def test_a_claim_adds_to_the_settings_of_its_file(tmp_path):
    claims = [
        claim("mean == k_on*k_syn/k_off"),
        claim("mean == k_syn/2", reduced=False, at={"k_off": "k_on"}),
        claim("mean == (1 - w)*lam*h", model="zinb"),
    ]
    audit = check(write_claims(tmp_path, claims, reduced=True, at={"v": 1}, define={"w": "k_on"}))
    assert audit.tally["proved"] == 3


def test_windows_files_and_pasted_signs_read_alike(tmp_path):
    path = tmp_path / "paper.toml"
    path.write_bytes((START + 'statement = "P(on) − 1 ≤ 0"').replace("\n", "\r\n").encode("utf-8-sig"))
    audit = check(path)
    assert audit.passed
    assert audit["2"].claim.place.endswith(":7")


def run(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)])


def test_exit_status_and_json(tmp_path):
    wrong = "P(on) == k_off/(k_on + k_off)"
    path = write_claims(tmp_path, [claim(wrong, id="known", expect="refuted"), claim(wrong, id="new")])
    assert run(path, "--only", "known").exit_code == 0
    failed = run("poisson", path, "--json")
    assert failed.exit_code == 1
    claims = json.loads(failed.stdout)["claims"]
    assert [(each["id"], each["verdict"], each["as_expected"]) for each in claims[-3:]] == [
        ("time-to-reach-a-count", "proved", True),
        ("known", "refuted", True),
        ("new", "refuted", False),
    ]
    assert claims[-1]["repair"]["formula"] == "P(on) == k_on/(k_on + k_off)"
    missing = run("poison")
    assert missing.exit_code == 2
    assert "did you mean 'poisson'" in missing.stderr


def test_users_text_cannot_steer_the_terminal(tmp_path):
    text = run(write_claims(tmp_path, [claim("mean > 0", id="a\x1b[2J\nproved b")])).stdout
    assert "\x1b" not in text
    assert len(text.splitlines()) == 3


def test_claims_run_as_tests(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    claims = ["mean > 0", claim("mean < 0", expect="refuted"), claim("P(on) == 1/2", id="half"), "mean > k_of"]
    write_claims(pytester.path, claims)
    outcome = pytester.runpytest_subprocess("-p", "derive.pytest_plugin")
    outcome.assert_outcomes(passed=2, failed=2)
    outcome.stdout.fnmatch_lines(["*claim half*", "*fails at*k_on = *", "*unknown name 'k_of'*"])
