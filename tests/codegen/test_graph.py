"""The expression graph's passes, and the text that it becomes."""

import math
import random

import numpy as np
import pytest
import sympy as sp

from derive.codegen.graph import BasicBlock, binary, call, constant, element, fold, node, variable
from derive.codegen.lowering import Lowering
from derive.codegen.printing import print_blocks
from derive.codegen.rendering import LocalNames
from derive.codegen.routines import FUNCTION, function
from derive.runtime.jets import array_log_gamma


def evaluated(result, **arguments):
    names = {"np": np, "math": math, "array_log_gamma": array_log_gamma}
    exec(function("f", "", BasicBlock([node("return", result)]), list(arguments)), names)
    return names["f"](**arguments)


def test_the_text_keeps_the_order_of_operations():
    draw, values = random.Random(0), {"x": 0.1, "y": 1e8 / 3, "z": -0.7}
    operations = {"+": float.__add__, "-": float.__sub__, "*": float.__mul__, "/": float.__truediv__}
    for _ in range(200):
        made = [(variable(name), value) for name, value in values.items()] + [(constant(-1.5), -1.5)]
        for _ in range(12):
            (a, x), (b, y), sign = draw.choice(made[-3:]), draw.choice(made), draw.choice("+-*/")
            made.append((binary(a, sign, b), operations[sign](x, y)) if y else (a, x))
            if draw.random() < 0.2:
                made.append((node("negative", made[-1][0]), -made[-1][1]))
        assert repr(evaluated(made[-1][0], **values)) == repr(made[-1][1])


def test_a_sum_deeper_than_the_stack():
    assert evaluated(fold("+", (variable("x") * constant(k) for k in range(3000))), x=2) == 2999 * 3000


def test_a_formula_against_sympy():
    a, b = sp.symbols("a b", positive=True)
    cases = sp.Piecewise((sp.floor(a * b) / 3, (a > b) | (a < 1)), (sp.Max(a, b, 2) ** 7, True))
    formula = cases - (a - b) ** 3 / (a * (1 + b)) + sp.exp(-a / b) * sp.sqrt(b) + sp.gamma(a) * sp.Abs(a - 2 * b)
    result = Lowering({a: variable("a"), b: variable("b")}, compiled=False)(formula)
    for x, y in [(0.5, 7.0), (2.5, 3.0), (4.0, 1.5)]:
        assert evaluated(result, a=x, b=y) == pytest.approx(float(formula.subs({a: x, b: y})), rel=1e-13)


def test_sharing_dead_code_and_hoisting():
    head, body, count = BasicBlock(), BasicBlock(), variable("count")
    k, v, unused = (head.name(node("input", label=f"rates[{i}]"), name) for i, name in enumerate(["k", "v", "u"]))
    body.name(unused * count, "dead")
    body.assign(element("work", 0), call("exp", k / v) * (count + k) / (count + k))
    texts = print_blocks(LocalNames(FUNCTION), head, body)
    assert texts[head].splitlines() == ["k = rates[0]", "v = rates[1]", "fixed = exp(k / v)"]
    assert texts[body].splitlines() == ["part_1 = count + k", "work[0] = fixed * part_1 / part_1"]
