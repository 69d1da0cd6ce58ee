import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import derive
from derive import reporting
from derive.cli import main
from derive.library import FOLDER, curves, exhibits, library_names
from derive.library.reports import index_file, library_document, report_files
from derive.reporting.description import describe
from derive.reporting.figures import comparable
from derive.reporting.formats.html import mathml
from derive.reporting.writing import Report

HOSTILE = r"""1. <script>alert("hi")</script> *b* _c_ [d](http://e.f) ![g](h) | `i` $j$ \k &amp; --> # ~~l~~"""
CLAIMS = f"""
title = {json.dumps(HOSTILE)}
note = {json.dumps(HOSTILE + chr(10) * 2 + "# more")}
model = "bursty"

[define]
r = "a/v"

[[claim]]
id = "mean"
source = {json.dumps(HOSTILE)}
note = {json.dumps(HOSTILE)}
statement = "mean == a/v*b"

[[claim]]
id = "fano"
statement = "fano == 1 - b"
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)])


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    path = tmp_path_factory.mktemp("claims") / "claims.toml"
    path.write_text(CLAIMS)
    return derive.check(path)


@pytest.fixture(scope="module")
def paper():
    """Without the two parts that need compiling; their sources have their own tests."""
    with pytest.MonkeyPatch.context() as patch:
        for compiled in ("paths", "estimators"):
            patch.setattr(exhibits, compiled, lambda *_: [])
        return Report(library_document(derive.load_model("three_state"), derive.check("three_state")))


def test_html_is_offline_and_users_text_stays_text(audit):
    html = derive.report(audit).html
    page = Page(html)
    assert not {"script", "img", "link", "a"} & set(page.tags)
    assert page.text.count(HOSTILE) == 5
    assert "math" in page.tags
    assert "url(" not in html


def test_users_text_stays_text_in_markdown(audit):
    markdown = derive.report(audit).markdown_files("r.md")["r.md"]
    page = Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))
    assert not {"script", "img", "a", "em", "s", "ol"} & set(page.tags)
    assert page.tags.count("h1") == 1
    assert page.text.count(HOSTILE) == 4


def test_errata_come_first_and_each_formula_is_shown_as_read(audit):
    markdown = derive.report(audit).markdown_files("r.md")["r.md"]
    assert markdown.index("fano == 1 - b") < markdown.index("mean == a/v*b")
    assert r"\mathrm{mean} = \frac{a}{v} b" in markdown
    assert "Refuted, which was not expected." in markdown
    assert r"\mathrm{fano} = 1 + b" in markdown
    assert os.path.dirname(audit.name) not in markdown


def test_notebooks_get_mathematics(audit):
    assert r"$$" + "\n" + r"\mathrm{fano} = 1 - b" in audit._repr_markdown_()
    assert "Refuted" in audit["fano"]._repr_markdown_()
    assert r"{}_{1}F_{1}" in reporting.notebook(derive.solve("telegraph"))


def test_what_the_converter_does_not_know_is_not_passed_off_as_mathematics():
    assert mathml(r"\nosuchmacro{x} < 1") == r'<code class="latex">\nosuchmacro{x} &lt; 1</code>'
    assert "".join(ElementTree.fromstring(mathml(r"\mathrm{burst\_size}")).itertext()) == "burst_size"


def test_the_papers_report(paper):
    markdown = paper.markdown_files("paper.md")["paper.md"]
    headings = re.findall(r"(?m)^## (.*)", markdown)
    assert headings[:2] == ["Verdicts", "Symbols"]
    errata = markdown[markdown.index("## Errata") : markdown.index(f"## {headings[3]}")]
    assert errata.count("**Refuted.**") == errata.count("The right form (proved)") == 5
    assert errata.index("estimator of the burst") < errata.index("A misprint") < errata.index("bimodal")
    assert "(paper-claims.md)" in markdown
    assert "<summary>Proof" in paper.markdown_files("paper.md")["paper-claims.md"]
    assert "preprint" in markdown[: markdown.index("## Errata")]
    assert r"\dot{p}_{3,0} &= b_{2} p_{2,0} - (a_{2} + a_{3}) \, p_{3,0}" in markdown
    assert r"\operatorname" not in markdown
    # From a 40-digit solution of the truncated master equation.
    for cells in ("0.3392 | 0.3333 | 2.805 | 3 |", "0.4143 | 0.3925 | 1.065 |", "| 0.01416 |", "| 0.03881 |"):
        assert cells in markdown
    assert "| -0.25 | 0.375 |" in markdown
    assert re.search(r"\| 5\.99\d? \| 11(\.0\d)? \|", markdown)
    assert re.search(r"\| 0\.408 \| [\d.]+e-[67] \|", markdown)


def test_all_of_the_papers_formulas_become_mathml(paper):
    page = Page(html := paper.html)
    assert 'class="latex"' not in html
    assert page.tags.count("svg") == 6
    assert all(address.startswith("#") for address in page.addresses)
    assert "http" not in html


def test_descriptions_belong_to_library_models():
    described = {path.name.removesuffix(".report.toml") for path in FOLDER.glob("*.report.toml")}
    assert described <= set(library_names())
    for name in described:
        model = derive.load_model(name)
        example = describe(model).example
        assert not example or set(example) == {parameter.name for parameter in model.parameters}


def test_the_drawn_law_is_the_models():
    from scipy.stats import nbinom

    model = derive.solve("bursty", values={"a": 1.5, "b": 4, "v": 1}).model
    heights = curves.law_panel("", {"": model}).curves[0].heights
    assert heights == pytest.approx(nbinom.pmf(range(len(heights)), 1.5, 0.2), abs=1e-6)
    assert sum(heights) > 0.997


def test_library_files_do_not_depend_on_the_run():
    script = "import json, derive.library.reports as r; print(json.dumps(r.report_files('bursty')))"
    seeded = {**os.environ, "PYTHONHASHSEED": "12345"}
    other = json.loads(
        subprocess.run([sys.executable, "-c", script], env=seeded, check=True, capture_output=True).stdout
    )
    files = report_files("bursty")
    assert files == other
    assert set(files) == {
        "reports/bursty.md",
        *(f"reports/bursty-{name}.svg" for name in ("law", "course", "correlation")),
    }
    files |= index_file(["bursty"])
    assert all("Generated by cme-derive" in text[:300] for text in files.values())
    assert "(bursty.md)" in files["reports/README.md"]


def test_a_figure_is_compared_by_its_data():
    def figure(rate):
        found = derive.report("poisson", values={"k_syn": rate, "v": 1})
        return found.markdown_files("p.md")["p-law.svg"]

    svg = figure(3)
    ElementTree.fromstring(svg)
    assert comparable("p.svg", svg.replace("<g ", "<g  ")) == comparable("p.svg", svg)
    assert comparable("p.svg", figure(3.01)) != comparable("p.svg", svg)
    assert comparable("p.svg", svg[:500]) != comparable("p.svg", svg)
    assert comparable("p.md", svg) == svg


def test_a_file_in_a_figures_way_is_kept(tmp_path):
    arguments = ["poisson", "--set", "k_syn=3", "--set", "v=1", "-o", tmp_path / "my report.md"]
    mine = tmp_path / "my report-law.svg"
    mine.write_text("<svg/>")
    assert report(*arguments).exit_code == 2
    assert list(tmp_path.iterdir()) == [mine]
    assert mine.read_text() == "<svg/>"
    mine.unlink()
    assert report(*arguments).exit_code == report(*arguments).exit_code == 0
    assert "(my%20report-law.svg)" in (tmp_path / "my report.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["poisson", "-o", "r.pdf"], ".md, .html or .tex"),
        (["poisson", "-o", "nowhere/r.md"], "does not exist"),
        (["poison", "-o", "r.md"], "did you mean 'poisson'"),
        ([FOLDER / "bursty.claims.toml", "--reduced", "-o", "r.md"], "apply to a model"),
    ],
)
def test_bad_input_is_named(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = report(*arguments)
    assert result.exit_code == 2
    assert cause in result.output
    assert not list(tmp_path.iterdir())
