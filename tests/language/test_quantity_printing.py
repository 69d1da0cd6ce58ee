"""Quantities print as users write them, in a terminal and in a notebook."""

import pytest
import sympy as sp

import derive


@pytest.mark.parametrize("name", ["telegraph", "bursty"])
def test_equations_show_no_internal_name(name):
    derivation = derive.solve(name)
    equation = derivation.scalar.equation
    assert "G(z)" in str(equation)
    assert "G(z)" in sp.pretty(equation, wrap_line=False)
    assert r"G{\left(z\right)}" in equation._repr_latex_()
    others = [*derivation.system.right_sides.values(), *(line.right_side for line in derivation.master.lines)]
    for shown in (printer(side) for side in (equation, *others) for printer in (str, sp.pretty, sp.latex)):
        assert not any(word in shown for word in ("Generating", "Probability", "Label", "(*", "(,", "_z"))
