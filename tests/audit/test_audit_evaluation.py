"""Each ball must be narrow, and hold the value that mpmath finds by another route."""

import mpmath
import pytest
import sympy as sp
from flint import acb, arb, ctx, fmpq

from derive.algebra.balls import Undefined
from derive.algebra.roots import Root
from derive.audit.evaluation import ClaimEvaluator
from derive.audit.oracles import NoModel
from derive.language.meaning import Scope, read_value

mp = mpmath.mp.clone()
mp.dps = 120
X, x = sp.Symbol("x", positive=True), mp.mpf(7) / 3


def value(formula):
    expression = read_value(formula, Scope({"x": X})) if isinstance(formula, str) else formula
    with ctx.workprec(320):
        return ClaimEvaluator({X: fmpq(7, 3)}, NoModel()).value(expression)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("rf(x, 500)/factorial(500)", lambda: mp.binomial(x + 499, 500)),
        ("rf(-x, x/2)*binomial(x, 1/3)", lambda: mp.rf(-x, x / 2) * mp.binomial(x, mp.mpf(1) / 3)),
        ("hyp1f1(x, x + 2, -2000)", lambda: mp.hyp1f1(x, x + 2, -2000)),
        ("hyp1f1(x + 5000, x + 5002, -30)", lambda: mp.hyp1f1(x + 5000, x + 5002, -30)),
        ("hyp1f1(x, 10^15, -10^15/3)", lambda: mp.hyp1f1(x, 10**15, -mp.mpf(10**15) / 3)),
        ("hyp1f1(x, 10^15, 10^15/3)", lambda: mp.hyp1f1(x, 10**15, mp.mpf(10**15) / 3)),
        ("hyp2f1(x, x + 1, 1/2, -40)", lambda: mp.hyp2f1(x, x + 1, 0.5, -40)),
        ("hyp2f1(-3, x, -5, 9)", lambda: mp.hyp2f1(-3, x, -5, 9)),
        ("hyper([x, 1/2], [3, 10^9], 10^8)", lambda: mp.hyper([x, 0.5], [3, 10**9], 10**8)),
        ("sum(k^2/x^k, k, 1, inf)", lambda: x * (x + 1) / (x - 1) ** 3),
        ("sum(1/factorial(k - 2), k, 0, 3) + product(k*x, k, 3, 1)", lambda: 3),
        ("diff(hyp1f1(x, 3, -1), x, 2)", lambda: mp.diff(lambda a: mp.hyp1f1(a, 3, -1), x, 2)),
        ("limit((1 + 2/x)^x, x, inf)", lambda: mp.exp(2)),
        (sp.gamma(Root(0, X, 1)) * sp.gamma(Root(1, X, 1)), lambda: abs(mp.gamma(0.5 + mp.sqrt(0.25 - x))) ** 2),
        (Root(0, X**2, 2 * X) * Root(1, X**2, 2 * X), lambda: x**2),
    ],
)
def test_a_ball_is_narrow_and_holds_the_value(formula, expected):
    with ctx.workprec(320):
        ball = acb(value(formula))
        assert ball.overlaps(acb(arb(mp.mpf(expected())) * arb(1, 1e-100)))
        assert ball.rel_accuracy_bits() > 167


def test_fractions_stay_exact():
    assert value("(x^2*9 - 22)^(2/3)*rf(x, 2)*hyp1f1(-1, 1, x)") == 9 * fmpq(70, 9) * fmpq(-4, 3)


@pytest.mark.parametrize(
    "formula", ["1/(3*x - 7)", "Gamma(7 - 3*x)", "log(3*x - 7)", "hyp1f1(1/2, -3*x, 1)", "max(sqrt(2 - x), 1)"]
)
def test_a_pole_has_no_value(formula):
    with pytest.raises(Undefined):
        value(formula)
