"""Statements that are checked with no file."""

import json

import pytest
from click.testing import CliRunner

import derive
from derive.cli import main
from derive.errors import InputError

DECAY = 'species = ["m"]\nparameters = ["k", "v"]\nreactions = ["0 -> m @ k", "m -> 0 @ v"]'


def test_a_derivation_checks_the_model_as_it_was_solved():
    bursty = derive.solve("telegraph", reduced=True, values={"k_off": 10, "k_syn": 30})
    assert [bursty.check(text).verdict for text in ("fano == 1 + k_syn/k_off == 4", "fano == 5")] == [
        "proved",
        "refuted",
    ]
    timed = derive.solve("poisson", time="t", start={"m": "m0"}, values={"k_syn": 0})
    assert timed.check("mean == m0*exp(-v*t)").verdict == "proved"
    assert timed.check("mean < c", reals="c", assume="c > m0").passed


def test_the_free_names_yield_to_the_models_own():
    poisson = derive.solve(derive.parse_model(DECAY))
    assert poisson.check("G(z) == exp(k*(z - 1)/v) and P(n + 1) == P(n)*k/(v*(n + 1))").verdict == "proved"
    assert poisson.check("floor(k) == k and mean > 0").verdict == "refuted"
    with pytest.raises(InputError, match="unknown name 'c'"):
        poisson.check("mean > c")


def test_the_command_takes_the_models_options():
    options = ["--model", "bursty", "--set", "b=2", "--integer", "j", "--real", "c", "--assume", "c < 3", "--json"]
    run = CliRunner().invoke(main, ["check", *options, "fano > c", "burst(j + 1) == burst(j)*2/3", "fano > 3"])
    assert [each["verdict"] for each in json.loads(run.stdout)["claims"]] == ["proved", "proved", "refuted"]
    assert run.exit_code == 1
    assert CliRunner().invoke(main, ["check", "bursty", "--set", "b=2"]).exit_code == 2


@pytest.mark.parametrize(
    ("model", "latex"),
    [
        ("bursty", r"$\mathrm{autocorrelation}(\tau) = e^{-v \tau}$"),
        ("splicing", r"$G(x, 1) = (1 + b (1 - x))^{-a/\beta}$"),
        ("poisson", r"$\sum_{j=0}^{\infty} j P(j) = \max\{\langle m \rangle, 0\}$"),
    ],
)
def test_latex_has_the_usual_free_variables(model, latex):
    assert derive.solve(model).check(latex).verdict == "proved"


@pytest.mark.parametrize("form", ["{}", r"\[ {} \]", r"\begin{{equation}} {} \end{{equation}}"])
def test_pasted_latex_needs_no_dollars(form):
    law = r"G(z) = \left(1 + b (1 - z)\right)^{-a/v}"
    assert derive.solve("bursty").check(form.format(law)).verdict == "proved"
