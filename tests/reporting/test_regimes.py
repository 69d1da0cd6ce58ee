"""Derivations and reports in time, of several species, and of every feature that a model may have."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner
from scipy import stats

import derive
from derive import reporting
from derive.audit.reading import read_claims_file
from derive.audit.statements import claims_text
from derive.cli import main
from derive.errors import InputError
from derive.language.latex.reading import parse_latex
from derive.language.latex.vocabulary import Vocabulary
from derive.language.meaning import Scope, read_value, value
from derive.language.syntax import parse_formula
from derive.library import curves, library_names
from derive.reporting.derivations import printed_claims
from derive.reporting.formats.latex import aligned
from derive.reporting.mathematics.line_breaking import displayed
from derive.reporting.mathematics.notation import Notation

EXAMPLES = Path(__file__).parents[2] / "examples"
MODELS = [*library_names(), *(str(path) for path in sorted(EXAMPLES.glob("*.toml")) if "." not in path.stem)]
BINDING = """
states = ["U", "B"]
species = ["p"]
parameters = ["ru", "rb", "th", "sb", "su"]
reactions = ["U -> U + p @ ru", "B -> B + p @ rb", "B -> U @ th", "U + p <-> B @ sb, su", "p -> 0 @ 1"]
"""


def one_species(*reactions, parameters=("s", "k")):
    return derive.parse_model(
        f'species = ["m"]\nparameters = {json.dumps(parameters)}\nreactions = {json.dumps(reactions)}'
    )


def solve(command):
    model, *options = shlex.split(command)
    result = CliRunner().invoke(main, ["solve", str(EXAMPLES / model) if model.endswith(".toml") else model, *options])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        ("splicing", ["G(x, 1) = (1 - b*(x - 1))^(-a/beta)", "covariance(u, s) = a*b^2/(beta + gamma)"]),
        ("poisson --time t --start m=2", ["At time 0, m = 2.", "diff(G(z), t) = ", "At time 0, G(z) = z^2."]),
        ("poisson --time t --before k_syn=0", ["stationary, with k_syn = 0.", "fano = 1"]),
        ("poisson", ["autocovariance(tau) = k_syn/v*exp(-tau*v)", "spectrum(omega) = 2*k_syn/(omega^2 + v^2)"]),
        ("telegraph --copies 2 --set k_on=1 --set k_off=2 --set v=1", ["2 copies", "ddt(off_on, m) = "]),
        ("elongation", ["after(T)", "delay equation", "mean = k_on*k_syn*T/(k_off + k_on)"]),
        ("cell_cycle", ["0 -> keep(1/2) m", "G(z/2 + 1/2)", "mean = 2*k_syn/k_div"]),
        ("toggle", ["ddt(A, p, q) = ", "No closed form was found"]),
        ("three_stage", ["U_p(tau) = (y - 1)*exp(-tau*v_p)", "diff(H(on, tau), tau) = "]),
        ("variable_synthesis.toml", ["from gamma(k, q)", "negative binomial law with shape k and scale q/v"]),
        ("linear_noise.toml --lna --set s=20 --set K=5", ["mean = R_1   (about 7.80776)", "7.95519", "-1.85%"]),
        ("fast_binding.toml --reduced", ["k_unbind/(k_unbind + k_bind*p)", "the equation of the total"]),
    ],
)
def test_what_is_printed(command, lines):
    printed = solve(command)
    assert [line for line in lines if line not in printed] == []


def test_json_in_time_and_of_several_channels():
    printed = json.loads(solve("poisson --time t --set k_syn=3 --set v=2 --json"))
    mean = read_value(printed["mean"], Scope({printed["time"]: sp.S.One}))
    assert float(mean) == pytest.approx(1.5 * (1 - np.exp(-2)))
    printed = json.loads(solve("splicing --json"))
    assert (printed["channels"], printed["variables"]["generating_function"]) == (["u", "s"], "x, y")
    assert printed["mean"] is None
    assert printed["quantities"]["mean(s)"] == "a*b/gamma"


def test_self_regulation_is_short():
    derivation = derive.solve(derive.parse_model(BINDING))
    printed = printed_claims(derivation)
    assert sorted(printed.definitions) == ["C_1", "C_2", "N", "xi(z)"]
    (law,) = (line for line in printed.results if line.startswith("G(z) = "))
    assert len(law) < 150
    assert "mean = subs(diff(G(z), z), z, 1)" in printed.results


@pytest.mark.slow
def test_the_law_of_self_regulation_is_pasted_back():
    derivation = derive.solve(derive.parse_model(BINDING))
    (law,) = (line for line in printed_claims(derivation).results if line.startswith("G(z) = "))
    assert derivation.check(law).verdict == "proved"
    assert derivation.check(law.replace("1 + C_2", "2 + C_2")).verdict == "refuted"


def test_bessel_functions_are_printed_as_such():
    derivation = derive.solve(one_species("0 -> m @ s", "2 m -> 0 @ k"))
    values = {"s": sp.S(3), "k": sp.S(2), "z": sp.S.Half, "m": sp.S(2)}
    for start, exact in (("G(z) = ", derivation["G(1/2)"]), ("P(m) = ", derivation.pmf(2))):
        (line,) = (line for line in printed_claims(derivation).results if line.startswith(start))
        assert "besseli" in line
        expected = exact.subs({symbol: values[symbol.name] for symbol in exact.free_symbols})
        assert float(read_value(line.removeprefix(start), Scope(values))) == pytest.approx(float(expected), rel=1e-12)


def test_equations_are_numbered_in_order():
    derivation = derive.solve("bursty")
    numbers = re.findall(r"\\tag\{(\d+)\}", reporting.latex(derivation))
    assert numbers == [str(number + 1) for number in range(len(numbers))]
    assert re.findall(r"<span>\((\d+)\)</span>", derive.report(derivation).html) == numbers != []


def test_a_numbered_line_is_pasted_back():
    derivation = derive.solve("poisson")
    lines = [line for line in solve("poisson --numbers").splitlines() if re.match(r" ?\(\d+\)  ", line)]
    assert [line[:4].strip(" ()") for line in lines] == re.findall(r"\\tag\{(\d+)\}", reporting.latex(derivation))
    (line,) = (line for line in lines if "  mean = " in line)
    assert derivation.check(line).verdict == "proved"
    assert derivation.check("(2) - 1 = fano").verdict == "proved"
    assert "(1)  " not in solve("poisson")


def test_a_formula_that_is_broken_within_a_bracket_reads_back():
    names = [f"a_{k}" for k in range(30)]
    vocabulary, printer = Vocabulary(frozenset({*names, "b", "c"})), Notation()
    scope = Scope({name: sp.Symbol(name) for name in vocabulary.parameters})
    for template in ("b*({})", "({})/c", "-({})*b/c", "b - (b + c)*({})/(b*c)", "b + -c*({})"):
        formula = template.format(" - ".join(names))
        lines = displayed(printer, parse_formula(f"b == {formula}")).lines
        assert len(lines) > 1
        assert (
            sp.expand(value(parse_latex(aligned(lines), vocabulary).children[1], scope) - read_value(formula, scope))
            == 0
        )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_a_latex_report_has_its_figures_and_fits_the_page(tmp_path):
    report = derive.report("cell_cycle")
    for _ in range(2):  # its own figures are not in its way
        report.save(tmp_path / "a report.tex")
    run = subprocess.run(["pdflatex", "-halt-on-error", "a report.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert len(list(tmp_path.glob("*.png"))) == (tmp_path / "a report.tex").read_text().count("includegraphics") == 3
    assert b"Overfull" not in run.stdout


def test_a_count_is_never_set_as_a_state():
    assert r"P(u + 1, s - 1)" in reporting.latex(derive.solve("splicing"))


@pytest.mark.slow
def test_roots_are_pasted_back():
    derivation = derive.solve(EXAMPLES / "erlang_cycle.toml")
    assert derivation.check("G(z) = hyper([k/delta, k/delta], [A_1, A_2], s*(z - 1)/delta)").verdict == "proved"
    assert derivation.check("A_1*A_2 = k*(k + 2*k_off)/delta^2").verdict == "proved"
    assert derivation.check("A_1 + A_2 = k/delta").verdict == "refuted"


@pytest.mark.parametrize("value", [1, 2])
def test_no_claim_rests_on_the_order_of_roots(value):
    assert derive.solve("poisson").check(f"root(x^2 - 3*x + 2, x, 1) = {value}").verdict == "refuted"


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("root(x^2 + 1, x, 1)^2 > 0", "only in equalities"),
        ("root(x^2 + 1, x, 3) = 0", "from 1 to 2"),
        ("root(exp(x), x, 1) = 0", "needs a polynomial"),
        ("positive_root(x^2 + v, x, 1) > 0", "known to have"),
    ],
)
def test_a_root_that_may_not_exist_is_refused(statement, cause):
    with pytest.raises(InputError, match=cause):
        derive.solve("poisson").check(statement)


def test_a_line_is_pasted_with_its_condition_and_its_decimal():
    derivation = derive.solve("poisson", values={"k_syn": "1/307", "v": 1})
    lines = [line for line in printed_claims(derivation).results if "   for " in line or "(about " in line]
    assert len(lines) > 2
    assert {derivation.check(line).verdict for line in lines[:2]} == {"proved"}


@pytest.mark.slow
@pytest.mark.parametrize("source", MODELS, ids=lambda source: Path(source).stem)
def test_every_printed_result_reads_as_a_claim(source, tmp_path):
    (path := tmp_path / "claims.toml").write_text(claims_text(derive.solve(source)), encoding="utf-8")
    assert all(entry.claim.statement for entry in read_claims_file(path).entries)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["bursty --time t", "splicing", "cell_cycle", "linear_noise.toml --lna"])
def test_printed_results_hold(command, tmp_path):
    (path := tmp_path / "claims.toml").write_text(solve(f"{command} --claims"), encoding="utf-8")
    assert derive.check(path).tally["refuted"] == 0


def test_the_drawn_course_and_correlation_are_the_models():
    model = derive.solve("poisson", values={"k_syn": 6, "v": 2}).model
    stationary, *earlier = curves.course(model, None).curves
    for curve in (stationary, *earlier):
        time = np.inf if curve is stationary else float(curve.label.removeprefix("time "))
        expected = stats.poisson.pmf(range(len(curve.heights)), 3 * (1 - np.exp(-2 * time)))
        assert curve.heights == pytest.approx(expected, abs=2e-5)
    lags, (curve,) = curves.correlations(model)
    assert curve.heights == pytest.approx(np.exp(-2 * np.array(lags)), abs=1e-3)
    assert curve.heights[-1] < 0.05


def test_a_joint_law_is_plotted_with_its_first_channel_across():
    from matplotlib.figure import Figure

    derivation = derive.solve("splicing", values={"a": 2, "b": 1})
    axes = derivation.plot({"beta": 2, "gamma": 1}, ax=Figure().subplots())
    across = axes.images[0].get_array().sum(axis=0)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("u", "s")
    assert across.tolist() == pytest.approx(stats.nbinom.pmf(range(len(across)), 1, 0.5), abs=2e-3)
    with pytest.raises(InputError, match="needs a number for beta, gamma"):
        derivation.plot()


@pytest.mark.parametrize(
    ("source", "options"),
    [("telegraph", {}), ("telegraph", {"time": "t"}), ("cell_cycle", {}), (EXAMPLES / "erlang_cycle.toml", {})],
)
def test_results_go_through_lambdify(source, options):
    derivation = derive.solve(source, **options)
    generating, z = derivation.generating_function(), derivation.symbols["z"]
    others = sorted(generating.free_symbols - {z}, key=str)
    values = [0.73 + 0.41 * index for index in range(len(others))]
    expected = float(generating.subs({z: 0.4, **dict(zip(others, values, strict=True))}))
    assert sp.lambdify([z, *others], generating)(np.array([0.4, 1]), *values) == pytest.approx([expected, 1])
    assert float(sp.lambdify([z, *others], generating, "mpmath")(0.4, *values)) == pytest.approx(expected)
