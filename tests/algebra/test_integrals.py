"""Integrals, infinite products and special functions have narrow bounds that hold the value, or no value."""

import pytest
import sympy as sp
from flint import acb, ctx

from derive.algebra.balls import Imprecise
from derive.algebra.enclosures import enclosed_value
from derive.audit.evaluation import ClaimEvaluator
from derive.audit.oracles import NoModel
from derive.language.meaning import Scope, read_value


def ball(text):
    with ctx.workprec(320):
        return acb(
            ClaimEvaluator({}, NoModel()).value(
                read_value(text, Scope({"x": sp.Symbol("x", positive=True)}, decide=False))
            )
        )


@pytest.mark.parametrize(
    "left, right",
    [
        ("integral(x^2*exp(-3*x), x, 0, inf)", "2/27"),
        ("integral(exp(-x^2), x, -inf, inf)", "sqrt(pi)"),
        ("integral(exp(-x^2), x, 1, 0)", "-sqrt(pi)*erf(1)/2"),
        ("integral(exp(-x/1000)*cos(x/100), x, 0, inf)", "1000/101"),
        ("integral(1/(1 + x^3), x, 0, inf)", "2*pi/sqrt(27)"),
        ("integral(x^(-2/3)*(1 - x)^(1/5), x, 0, 1)", "Beta(1/3, 6/5)"),
        ("integral(x^(-99/100)*exp(-x), x, 0, inf)", "Gamma(1/100)"),
        ("integral(1/sqrt(1 - x^2), x, -1, 1)", "pi"),
        ("integral(sqrt(x), x, 0, 4)", "16/3"),
        ("limit((sin(3*x) - tanh(3*x))/x^3 + cos(x + 1), x, 0)", "9/2 + cos(1)"),
        ("limit(erf(x) + sin(x)/x + cosh(x)/sinh(x), x, inf)", "2"),
        ("limit(erf(x)/x + besselj(1, x)/x + (besseli(0, x) - 1)/x^2, x, 0)", "2/sqrt(pi) + 3/4"),
        ("integral(log(x)^2, x, 0, 1)", "2"),
        ("integral((1 - exp(-x))/x, x, 0, 2)", "2*hyper([1, 1], [2, 2], -2)"),
        ("integral((exp(-x) - exp(-2*x))/x, x, 0, inf)", "log(2)"),
        ("integral(abs(x - 1/3) + if(x < 2/3, 1, 5) + min(x, 1/2), x, 0, 1)", "5/18 + 7/3 + 3/8"),
        ("integral(if(x^2 < 2, 1, 0), x, 0, 3)", "sqrt(2)"),
        ("integral(exp(-abs(x - 1))*if(x > 3, 0, 1), x, inf, -inf)", "exp(-2) - 2"),
        ("integral(hyp1f1(1, 3/2, x), x, 0, 1)", "hyper([1, 1], [3/2, 2], 1)"),
        ("integral(x^(3/2)*exp(-x), x, 2, inf)", "gammainc(5/2, 2)"),
        ("integral(exp(-2*x)*x^(1/2)/(1 + x), x, 0, inf)", "Gamma(3/2)*hyperu(3/2, 3/2, 2)"),
        ("integral(exp(-x - 1/x)/x, x, 0, inf)", "2*besselk(0, 2)"),
        ("integral(exp(-5*x)*besseli(0, 3*x), x, 0, inf)", "1/4"),
        ("integral(x*exp(-x)*besselk(0, x), x, 0, inf)", "1/3"),
        ("integral(cos(3*sin(x)), x, 0, pi)", "pi*besselj(0, 3)"),
        ("integral(1/cosh(x)^2, x, 0, 2)", "tanh(2)"),
        ("product(1 + 1/3^j, j, 1, inf)", "product(1/(1 - 1/3^(2*j + 1)), j, 0, inf)"),
        ("1 + product(1/(2 + 1/2^j), j, 0, inf)", "1"),
        ("if(product(2 - 3/2^j, j, 0, inf) == -inf, 1, 2)", "1"),
        ("product(cosh(5/2^j), j, 1, inf)", "sinh(5)/5"),
        ("product(1 - 1/(4*j^2), j, 1, inf)", "2/pi"),
    ],
)
def test_two_forms_of_one_number_overlap_and_are_narrow(left, right):
    first, second = ball(left), ball(right)
    assert first.overlaps(second)
    assert min(first.rel_accuracy_bits(), second.rel_accuracy_bits()) > 170


@pytest.mark.parametrize(
    "text",
    [
        "integral(1/x, x, 0, 1)",
        "integral(1/(1 + x), x, 0, inf)",
        "integral(1/x^2, x, -1, 2)",
        "integral(cos(x), x, 0, inf)",
        "integral(exp(-x) + 10^-300, x, 0, inf)",
        "integral(exp(-x + x^2/10^100), x, 0, inf)",
        "limit(sin(x), x, inf)",
        "1/product(2 + 1/2^j, j, 0, inf)",
        "product(1 + 1/j, j, 1, inf)",
    ],
)
def test_what_diverges_has_no_value(text):
    with pytest.raises(Imprecise):
        ball(text)


def test_a_far_and_narrow_peak_is_not_missed():
    assert ball("integral(exp(-x) + exp(-(x - 500)^2), x, 0, inf) - sqrt(pi)").real > 0.99


def test_a_derived_formula_is_evaluated_in_the_same_way():
    x, j = sp.Dummy(positive=True), sp.Dummy(integer=True, nonnegative=True)
    formula = sp.Integral(sp.exp(-x), (x, 0, sp.oo)) * sp.Product(sp.cos(1 / 2**j), (j, 1, sp.oo))
    assert abs(enclosed_value(formula, 100) - sp.sin(1)).evalf(40) < 1e-29
