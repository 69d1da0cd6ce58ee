"""The steps behind `proved`: what they print is true, and every format shows them."""

import random
import shutil
import subprocess

import pytest
import sympy as sp
from claims import claim, write_claims
from flint import fmpq
from proving_corpus import EQUALITIES
from special_corpus import IDENTITIES
from test_proving import NAMES, read

import derive
from derive.algebra.evaluation import Truth
from derive.audit.evaluation import truth_at
from derive.audit.oracles import NoModel
from derive.proving import proof_of

KUMMER = "G(z) == exp(k_syn*(z - 1)/v)*hyp1f1(k_off/v, (k_on + k_off)/v, k_syn*(1 - z)/v)"


@pytest.mark.slow
def test_the_printed_identities_and_normal_forms_are_true():
    pick, checked = random.Random(0), 0
    for text, assumed in EQUALITIES + IDENTITIES:
        statement = read(text)
        point = {x: fmpq(pick.randint(2, 4)) if x.is_integer else fmpq(pick.randint(9, 88), 97) for x in NAMES.values()}
        inside = truth_at(read(assumed), point, NoModel()) > 0
        for step in proof_of(statement, read(assumed)).steps():
            if step.sentence.startswith("Take the case"):
                inside = truth_at(step.inline[0] & read(assumed), point, NoModel()) > 0
            if step.sentence.startswith("Two sequences"):
                break
            for sides in step.equations if inside and isinstance(statement, sp.Eq) else ():
                equation = sp.Eq(*(sides if len(sides) == 2 else (statement.lhs, *sides)), evaluate=False)
                if equation.free_symbols <= point.keys():
                    truth = truth_at(equation, point, NoModel())
                    assert truth not in (Truth.FALSE, Truth.LIKELY_FALSE), (text, equation)
                    checked += truth > 0
    assert checked > 150


@pytest.fixture(scope="module")
def claims_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    # No solver finds this law, for molecules meet. It is Poisson by detailed balance.
    (folder / "pairs.toml").write_text(
        'species = ["m", "p"]\nparameters = ["a"]\n'
        'reactions = ["0 -> m @ a", "m -> 0 @ 1", "0 -> p @ a", "p -> 0 @ 1", "2 m <-> m + p @ 2, 1"]\n'
    )
    pairs = claim("G(x, y) == exp(a*(x + y - 2))", model="pairs.toml", reals=["x", "y"])
    return write_claims(folder, [claim(KUMMER, reals=["z"]), pairs])


@pytest.mark.slow
def test_json_holds_the_steps(claims_file):
    compared, substituted = derive.check(claims_file).to_json()["claims"]
    equations = [equation for step in compared["proof"] for equation in step["equations"]]
    assert equations[0].startswith("G(z) == hyp1f1(k_on/v")
    assert equations[1].startswith("hyp1f1(k_off/v") and "== exp(" in equations[1]
    assert "Take the case z < 1." in [step["text"] for step in compared["proof"]]
    assert substituted["verdict"] == "proved" and substituted["method"].startswith("substitution")
    words = " ".join(step["text"] for step in substituted["proof"])
    assert "one closed class" in words and "closed unit disc" in words


@pytest.mark.slow
def test_reports_fold_the_steps_away(claims_file, tmp_path):
    report = derive.report(claims_file)
    for ending in ("md", "html", "tex"):
        report.save(tmp_path / f"report.{ending}")
        page = (tmp_path / f"report.{ending}").read_text()
        assert page.count(r"\emph{Proof.}" if ending == "tex" else "<details><summary>Proof</summary>") == 2
        assert "These identities are put in" in page and 'class="latex"' not in page
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "report.tex"], cwd=tmp_path, check=True, capture_output=True)
