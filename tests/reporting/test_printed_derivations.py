"""What `derive solve` prints is read back, and compared with the reference."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner

import derive
from derive import reporting
from derive.cli import main
from derive.language import quantities as q
from derive.language.definitions import parse_definition
from derive.language.latex.symbols import distinct_symbols
from derive.language.meaning import Scope, read_condition, read_value
from derive.language.syntax import parse_formula
from derive.reference import Reference
from derive.reporting.derivations import derivation_document
from derive.reporting.document import Display, Math, Paragraph
from derive.reporting.mathematics.notation import Notation

HOSTILE = r"""50% \input{/etc/passwd} $x$ & #1 ^_^ ~ <script>alert("hi")</script> | `a` [b](c) Größe 転写 😀"""


def model_text(reactions, parameters, states=(), title="A model", extra=""):
    entries = {
        "title": title,
        "states": list(states),
        "species": ["m"],
        "parameters": parameters,
        "reactions": reactions,
    }
    return (
        "\n".join(f"{key} = {json.dumps(entry, ensure_ascii=False)}" for key, entry in entries.items()) + f"\n{extra}"
    )


def promoter(size, edges):
    states = [f"g{i}" for i in range(size)]
    switches = [f"g{i} -> g{j} @ k{i}{j}" for i, j in edges]
    parameters = [f"k{i}{j}" for i, j in edges] + ["s", "v"]
    return derive.parse_model(model_text([*switches, "g1 -> g1 + m @ s", "m -> 0 @ v"], parameters, states))


AWKWARD = model_text(
    ["E -> I @ lambda", "I -> E @ z*größe if m < 1", "I -> E @ K", "E -> E + m @ N*α", "m -> 0 @ k*転写"],
    ["lambda", "N", "α", "z", "k", "K", "größe", "転写", "w"],
    ["E", "I"],
    HOSTILE,
)
COUNT_DEPENDENT = model_text(
    ["off -> on @ a", "on -> off @ b*(1 + m)", "on -> on + m @ s", "m -> 0 @ v"],
    ["a", "b", "s", "v"],
    ["off", "on"],
    extra='fast = ["b", "s"]\n[define]\nsize = "s/b"',
)


def solve(*arguments):
    return CliRunner().invoke(main, ["solve", *arguments])


def unrolled(expression):
    """Each finite sum and product term by term, from the outside in."""
    if isinstance(expression, sp.Sum | sp.Product):
        *inner, (index, low, high) = expression.limits
        body = expression.func(expression.function, *inner) if inner else expression.function
        terms = (unrolled(body.subs(index, at)) for at in range(low, high + 1))
        return (sp.Add if isinstance(expression, sp.Sum) else sp.Mul)(*terms)
    return expression.func(*map(unrolled, expression.args)) if expression.has(sp.Sum, sp.Product) else expression


def printed_equations(derivation):
    for block in derivation_document(derivation).blocks:
        if isinstance(block, Display):
            yield from (equation.text for equation in block.equations)
        elif isinstance(block, Paragraph) and block.text[0] == "where ":
            yield from (part.text for part in block.text if isinstance(part, Math))


@pytest.mark.parametrize(
    ("source", "reduced", "least"),
    [
        ("three_state", True, 22),
        ("three_state", False, 22),
        ("self_repression", False, 15),
        ("leaky_telegraph", False, 15),
        ("two_stage", True, 9),
        pytest.param(COUNT_DEPENDENT, True, 10, id="count-dependent bursts"),
    ],
)
def test_every_printed_equation_is_true(source, reduced, least):
    derivation = derive.solve(derive.parse_model(source) if "\n" in source else source, reduced=reduced)
    model = derivation.model
    values = {p: sp.Rational(sp.prime(index + 3), 11) for index, p in enumerate(model.parameters)}
    reference, z = Reference(model, values, digits=25), sp.Symbol("z", real=True)
    definitions, statements = {}, []
    for line in printed_equations(derivation):
        equation, _, condition = line.partition("   for ")
        first, *others = equation.split(" = ")
        if (first.isidentifier() and first not in ("mean", "variance", "fano")) or first.startswith("xi("):
            definitions[first.partition("(")[0]] = parse_definition(first, others[-1])
        statements.append(([re.sub(r"^ddt\(.*", "0", first), *others], condition))
    names = {model.species[0].name: sp.S(3), "k": sp.S(2), "j": sp.S(2), "n": sp.S(3), "z": z}
    names |= {"tau": sp.S.Half, "omega": sp.S(2)} | {p.name: value for p, value in values.items()}
    scope = Scope(names, definitions, tuple(filter(None, model.states)), quantities=True, settable=("z",))

    def number(text):
        def value(quantity, order=0):
            return sp.Float(reference.value(quantity.subs(z, sp.Rational(2, 5)), order), 25)

        meant = unrolled(read_value(text, scope))
        at_one = {e: value(q.Generating(q.WHOLE, 1), int(e.expr.derivative_count)) for e in meant.atoms(sp.Subs)}
        meant = meant.xreplace(at_one)
        meant = meant.xreplace({e: value(e.expr, int(e.derivative_count)) for e in meant.atoms(sp.Derivative)})
        return meant.xreplace({e: value(e) for e in meant.atoms(q.Quantity)}).subs(z, sp.Rational(2, 5)).evalf(25)

    checked = 0
    for sides, condition in statements:
        if any(f"G({state}," in side for side in sides for state in model.instant):
            continue  # a weight, which the reference does not know
        assert not condition or read_condition(condition, scope)
        first, *others = map(number, sides)
        assert all(abs(first - other) < 1e-18 * (1 + abs(first)) for other in others), sides
        checked += 1
    assert checked >= least


def test_the_paper_is_as_compact_as_in_print():
    lines = solve("three_state", "--reduced").stdout.splitlines()
    for line in (
        "ddt(inactive, 0) = v*P(inactive, 1) + (a2 + a3*q)*P(dropout, 0) - (b2 + a1*p)*P(inactive, 0)",
        "rate(inactive, m, inactive, m + k) = a1*q*p^k   for k >= 1",
        "G(z) = w + (1 - w)/(1 + h*(1 - z))^lam",
        "fano = 1 + h + h*lam*w",
        "alpha = flux(active)/a1 = 1 - w",
    ):
        assert f"    {line}" in lines


def test_json_results_are_in_the_parameters():
    printed = json.loads(solve("three_state", "--json").stdout)
    values = dict(
        zip(printed["parameters"], map(sp.Rational, ["3/2", "1", "0", "25", "4", "1", "75", "1"]), strict=True)
    )
    scope = Scope({**values, printed["variables"]["pmf"]: sp.S(10)})
    assert float(read_value(printed["pmf"], scope)) == pytest.approx(0.0162648052416792493, rel=1e-13)
    assert float(read_value(printed["variance"], scope)) == pytest.approx(14.062223209745803, rel=1e-13)
    assert derive.parse_model(printed["model_file"]).parameters == derive.load_model("three_state").parameters


def test_the_roots_are_the_eigenvalues_that_the_text_names():
    edges = [(i, j) for i in range(4) for j in range(4) if i != j]
    printed = reporting.as_json(derive.solve(promoter(4, edges)))
    names = {name: sp.Rational(sp.prime(index + 2), 7) for index, name in enumerate(printed["parameters"])}
    scope = Scope(
        names, {name: parse_definition(name, entry["formula"]) for name, entry in printed["polynomials"].items()}
    )
    content = [part for step in printed["steps"] for part in step["content"]]
    assert any("without the row and the column of the state 'g1'" in part.get("text", "") for part in content)
    (matrix,) = (part["equation"] for part in content if part.get("equation", "").startswith("Q = "))
    rows = [row.split(", ") for row in re.findall(r"\[([^][]*)]", matrix)]
    scaled = -np.array([[float(read_value(entry, scope)) for entry in row] for row in rows]) / float(names["v"])
    upper, lower = (
        [1, *(float(read_value(c, scope)) for c in root["coefficients"][::-1])] for root in printed["roots"]
    )
    assert upper == pytest.approx(np.poly(-np.delete(np.delete(scaled, 1, 0), 1, 1)))
    assert lower == pytest.approx(np.poly(-scaled)[:-1])


def test_a_large_promoter_stays_readable():
    printed = reporting.terminal(derive.solve(promoter(5, [(i, j) for i in range(5) for j in range(5) if i != j])))
    assert "G(z) = hyper([A_1, A_2, A_3, A_4], [B_1, B_2, B_3, B_4], s*(z - 1)/v)" in printed
    assert len(printed) < 8000


def test_equal_constants_share_a_name_and_a_huge_one_is_left_out():
    reactions = ["off <-> on @ a, b", "on -> on + m @ s if m < 3", "m -> 0 @ v"]
    model = derive.parse_model(model_text(reactions, ["a", "b", "s", "v"], ["off", "on"]))
    printed = reporting.terminal(derive.solve(model))
    meanings = re.findall(r"(?m)^ +C_\d+ = (.*)", printed)
    assert len(set(meanings)) == len(meanings) > 2
    assert not any(meaning.isidentifier() for meaning in meanings)
    assert "is too long to print" in printed


def test_what_is_not_derived_is_said():
    result = solve("detection")
    assert result.exit_code == 0
    assert "No closed form was found" in result.stdout
    printed = json.loads(solve("two_stage", "--json").stdout)
    assert printed["pmf"] is None
    assert "no closed form" in printed["not_derived"]["pmf"]


def test_a_moment_carries_its_condition():
    text = model_text(["0 -> m @ 1", "m -> 2 m @ r", "m -> 0 @ 1"], ["r"])
    assert "A stationary law exists if r < 1." in reporting.terminal(derive.solve(derive.parse_model(text)))
    text = model_text(["on <-> off @ 1, 1", "0 -> m @ 1", "on + m -> on + 2 m @ r", "m -> 0 @ 1"], ["r"], ["on", "off"])
    assert re.search(r"variance = .*   for .*r <", reporting.terminal(derive.solve(derive.parse_model(text))))
    assert "variance = inf" in reporting.terminal(derive.solve(derive.parse_model(text), values={"r": "7/5"}))


def test_given_rates_show_the_error_of_the_reduction():
    values = ["a1=1.5", "a2=1", "a3=0", "b1=25", "b2=4", "b3=1", "s=75", "v=1"]
    printed = solve("three_state", "--reduced", *(f"--set={value}" for value in values)).stdout
    assert re.search(r"\n +1 +0\.01416 +6\.95%", printed)
    assert "The error is of order 1.00 in 1/beta." in printed


def test_given_rates_show_decimals():
    values = {"k_on": 2, "r": "1/5", "s": 30, "v": 1}
    printed = reporting.terminal(derive.solve("self_repression", values=values))
    (decimal,) = re.findall(r"mean = .*about (.*)\)", printed)
    exact = Reference(derive.load_model("self_repression"), values, digits=15).value(q.Mean(q.WHOLE))
    assert float(decimal) == pytest.approx(float(exact), rel=1e-5)


def test_made_up_names_avoid_the_models():
    printed = reporting.terminal(derive.solve(derive.parse_model(AWKWARD)))
    assert "G(E, x)" in printed
    assert "lambda*P(E, m)" in printed
    assert "lamda" not in printed


def test_control_characters_do_not_reach_the_terminal():
    model = derive.parse_model(model_text(["0 -> m @ 1", "m -> 0 @ v"], ["v"], title="a\x1b[2Jb"))
    assert "\x1b" not in reporting.terminal(derive.solve(model))


@pytest.mark.parametrize(
    ("formula", "latex"),
    [
        ("a/b*c", r"\frac{a}{b} c"),
        ("a/(b*c)", r"\frac{a}{b c}"),
        ("a - (b - c)", "a - (b - c)"),
        ("a - -b", "a - (-b)"),
        ("-a^2", "-a^{2}"),
        ("(-a)^2", "(-a)^{2}"),
        ("(a^b)^c", "(a^{b})^{c}"),
        ("a^b^c", "a^{b^{c}}"),
        ("(a*b)^2", "(a b)^{2}"),
        ("a*-b", r"a \, (-b)"),
        ("2*3", r"2 \cdot 3"),
        ("2*1/3", r"\frac{2 \cdot 1}{3}"),
        ("2*(1/3)", r"2 \cdot \frac{1}{3}"),
        ("a*(-b*c)", r"a \, (-b c)"),
        ("1e-3^2", r"(1 \times 10^{-3})^{2}"),
        ("rf(lambda, m)*z^m", r"(\lambda)_{m} \, z^{m}"),
        ("factorial(n + 1)", "(n + 1)!"),
        ("sum(k, k, 0, n)*2", r"\left(\sum_{k = 0}^{n} k\right) \cdot 2"),
        ("not (a < b or c < d)", r"\text{not }(a < b \;\text{ or }\; c < d)"),
    ],
)
def test_a_formula_is_shown_as_it_is_grouped(formula, latex):
    assert Notation().math(parse_formula(formula)).latex == latex


def test_different_names_never_look_alike():
    names = ["a1", "a_1", "lam", "lambda", "λ", "k_on", "mu", "μ", "x_α", "x_alpha"]
    assert len(set(distinct_symbols(names).values())) == len(names)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("source", ["awkward", "refractory"])
def test_latex_compiles(source, tmp_path):
    (tmp_path / "awkward").write_text(AWKWARD, encoding="utf-8")
    (tmp_path / "out.tex").write_text(
        solve(source if source != "awkward" else str(tmp_path / source), "--latex").stdout
    )
    run = subprocess.run(["pdflatex", "-interaction=nonstopmode", "out.tex"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stdout[-2000:]


def test_a_title_stays_text_in_latex():
    written = reporting.latex(derive.solve(derive.parse_model(AWKWARD)))
    assert written.isascii()
    assert r"\input" not in written
    assert r"50\%" in written
    assert "[U+8EE2]" in written


def test_solving_loads_no_heavy_library():
    script = (
        "import sys; from derive.cli import main; main(['solve', 'poisson'], standalone_mode=False); "
        "assert not {'matplotlib', 'numba', 'latex2mathml'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_two_formats_are_refused():
    assert solve("poisson", "--json", "--latex").exit_code == 2
