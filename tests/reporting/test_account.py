"""The terminal and the reports give the same account of a verdict."""

from dataclasses import replace

import pytest
import sympy as sp

import derive
from derive.audit import Result

CLAIMS = """
model = "bursty"

[define]
r = "v/a"

[[claim]]
id = "mean"
at = { b = 3 }
assume = ["a > v"]
statement = "mean > 0 and mean == r*b"
note = "Braces {} are text."
expect = "refuted"

[[claim]]
id = "right"
corrects = "mean"
statement = "mean == b/r"
"""


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    path = tmp_path_factory.mktemp("claims") / "claims.toml"
    path.write_text(CLAIMS)
    return derive.check(path)


def test_each_fact_is_in_both_formats(audit):
    found = audit["mean"].finding.counterexample
    terminal, page = repr(audit), audit._repr_markdown_()
    for line, sentence in [
        (
            "checked    in the stationary state, with b == 3 and a > v",
            "The claim is checked in the stationary state, with $b = 3$ and $a > v$.",
        ),
        (f"where      r = {found.named[0][1]}", f"There $r = {found.named[0][1]}$."),
        ("in         mean == ", r"The comparison that fails is $\mathrm{mean} = "),
        (f"left       {found.left}", f"The left side is ${found.left}$,"),
        (f"right      {found.right}", f"the right side is ${found.right}$."),
        ("right form mean == b/r (proved)", "The right form (proved) is\n\n$$\n" + r"\mathrm{mean} = \frac{b}{r}"),
        ("note       Braces {} are text.", "Braces {} are text."),
    ]:
        assert line in terminal
        assert sentence in page


def test_a_formula_too_deep_to_typeset_is_shown_as_text(audit):
    deep = x = sp.Symbol("x")
    for _ in range(60):
        deep = sp.exp(deep + x, evaluate=False)
    result = audit["mean"]
    page = Result(result.claim, replace(result.finding, derived=((x, deep),)))._repr_markdown_()
    assert "```text\nx = exp(" in page
