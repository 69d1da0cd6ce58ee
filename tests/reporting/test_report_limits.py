"""Reports stay within what GitHub, an XML parser and a browser accept."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from schemes import scheme

import derive
from derive.reporting import figures
from derive.reporting.document import Display, Document, Equation, Math, say
from derive.reporting.formats.markdown import as_markdown

REPORTS = sorted((Path(__file__).parents[2] / "reports").glob("*.md"))
CONTROLS = "a\x00\x01\x08\x0b\x0c\x1b[31m\x7f\x85\ufffe\uffffb"


def formulas(markdown):
    return [shown or inline for shown, inline in re.findall(r"```math\n(.*?)\n```|\$`(.*?)`\$", markdown, re.S)]


def assert_github_sets(markdown):
    costs = [formula.count("{") + 1 for formula in formulas(markdown)]
    assert max(costs, default=0) <= 100
    assert sum(costs) <= 2000


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.stem)
def test_github_sets_every_formula_of_the_library(path):
    markdown = path.read_text(encoding="utf-8")
    assert_github_sets(markdown)
    assert "the last formulas are text" not in markdown


def test_a_large_model_keeps_every_line_of_its_master_equation():
    states = [f"state_{letter}" for letter in "abcdefghijkl"]
    steps = [f"{a} -> {b} @ propensity(k_{a[-1]}{b[-1]}/(1 + m))" for a in states for b in states if a != b]
    model = scheme(*steps, "0 -> m @ 1", "m -> 0 @ 1", states=" ".join(states))
    markdown = derive.report(model).markdown_files("r.md")["r.md"]
    assert_github_sets(markdown)
    assert markdown.count(r"\dot{P}") + markdown.count("ddt(") == 2 * len(states)
    assert min(markdown.count(r"\dot{P}"), markdown.count("ddt(")) > 0
    assert "the last formulas are text" in markdown


def test_a_long_equation_is_split_and_a_long_line_is_text():
    term, terms = r"\frac{a}{b}", r" + \frac{a}{b}" * 60
    long = Equation("x = many", (("x", f"= {term}"), *[("", f"+ {term}")] * 119))
    blocks = (Display((long, Equation("y = wide", (("y", "= 1" + terms),)))), say("{}", Math("z + wide", "z" + terms)))
    markdown = as_markdown(Document("T", blocks), "t")
    assert_github_sets(markdown)
    assert "".join(formulas(markdown)).count(term) == 120
    assert "```text\ny = wide\n```" in markdown
    assert "`z + wide`" in markdown


def test_control_characters_reach_no_page(tmp_path):
    text, claims = json.dumps(CONTROLS), tmp_path / "a\x01b.toml"
    statement = json.dumps("mean ==\f a*b/v")
    claims.write_text(
        f'title = {text}\nnote = {text}\nmodel = "bursty"\n[[claim]]\nid = "c"\nsource = {text}\nnote = {text}\n'
        f"statement = {statement}\n"
    )
    for report in (derive.report(claims), derive.report(scheme("0 -> m @ 1", "m -> 0 @ 1", title=CONTROLS))):
        for page in (report.html, *report.markdown_files("r.md").values()):
            assert not set(page) & (set(CONTROLS) - set("ab[31m"))


def test_control_characters_in_a_label_leave_an_svg_well_formed():
    curves = (figures.Curve(CONTROLS, (0.5, 0.5)),) * 2
    drawing = figures.laws("law", (), [figures.Panel(CONTROLS, curves)])
    assert ElementTree.fromstring(drawing.svg).tag.endswith("svg")
