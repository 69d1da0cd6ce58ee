"""Analyticity on the closed unit disc, against where the formulas are known to be singular."""

import pytest
import sympy as sp
from test_proving import NAMES, read

from derive.proving import prove
from derive.proving.analytic import Analysis

z, s = NAMES["z"], NAMES["s"]

# In z. The name s is a time.
ANALYTIC = [
    "(1 + h - h*z)^(-a)",
    "log(3 - z - z^2)",
    "z^((1 - a)/2)*besseli(a - 1, 2*sqrt(b*z))",
    "sinh(sqrt(1 + z))/sqrt(1 + z) + cosh(sqrt(z))",
    "hyp2f1(a, b, c, h*(z - 1))",
    "hyp2f1(a, b, c, (z - 1)/(2 - z))",
    "besselk(1, sqrt(2 + z))*gammainc(a, 3 - z)",
    "(exp(z - 1) - 1)/(z - 1)",
    "(1 + (z - 1)*exp(-s))^n/(1 - h*(z - 1)*exp(-s))",
    "integral(x^(a - 1)*exp(x*z), x, 0, 1)",
    "integral(1/(1 - h*(z - 1)*exp(-x)), x, 0, s)",
    "product(1/(1 - h*(z - 1)/3^j), j, 0, inf)",
]
SINGULAR = [
    "1/(1 + z)",
    "1/(1 + 2*z^2)",
    "1/(1 - h*z)",
    "sqrt(1 + z)",
    "sqrt((z - 1/2)^2)",
    "abs(z - 1/2)",
    "(1 + z)^a",
    "log(1 + z)",
    "exp(1/(z - 1))",
    "exp(z)/(z - 1)",
    "sinh(sqrt(1 + z))",
    "besseli(a, 1 + z)",
    "1/besselj(0, 3*z)",
    "1/(exp(z) - 2)",
    "tanh(2*z)",
    "hyp2f1(a, b, c, -z)",
    "hyp2f1(a, b, c, z^2*2/3 - z/2)",
    "hyp1f1(a, z, b)",
    "gammainc(a, 1 + z)",
    "z/s",
    "sqrt(s)*z",
    "z/(s - 1)",
    "if(s > 1, z, 1)",
    "integral(1/(x + 1/2 + z), x, 0, 1)",
    "integral(exp(x*z - x), x, 0, inf)",
    "product(1/(1 + 2*z/3^j), j, 0, inf)",
    "product(2 + z/3^j, j, 0, inf)",
    "sum(z^k/(k + 1)^2, k, 0, inf)",
]


def is_analytic(text):
    time = sp.Symbol("s", nonnegative=True)
    formula = read(f"{text} == 0").lhs.xreplace({s: time})
    return Analysis([z], [time], lambda statement, more: bool(prove(statement, more))).is_analytic(formula)


@pytest.mark.parametrize("text", ANALYTIC)
def test_analytic_formulas_are_recognised(text):
    assert is_analytic(text)


@pytest.mark.parametrize("text", SINGULAR)
def test_singular_formulas_are_not(text):
    assert not is_analytic(text)
