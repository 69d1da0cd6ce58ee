"""Limits, sums and derivatives count only where they exist, and refute only on a rigorous bound."""

import random

import mpmath
import pytest
import sympy as sp
from claims import claim, findings
from flint import acb, arb, ctx, fmpq

from derive.algebra.balls import Imprecise, NoValue, OutOfReach
from derive.audit.calculus.envelopes import ClaimTailBounds as TailBounds
from derive.audit.evaluation import ClaimEvaluator
from derive.audit.oracles import NoModel
from derive.language.meaning import Scope, read_value

mp = mpmath.mp.clone()
mp.dps = 90
NAMES = {name: sp.Symbol(name, positive=True) for name in "xt"} | {"n": sp.Symbol("n", integer=True, nonnegative=True)}
POINT, x = {NAMES["x"]: fmpq(7, 3)}, mp.mpf(7) / 3
VARIABLES = {"integers": ["n", "k"], "reals": ["x", "y"]}


def value(formula):
    with ctx.workprec(320):
        return ClaimEvaluator(POINT, NoModel()).extended(read_value(formula, Scope(NAMES, settable=("x", "t", "n"))))


def slope(function, order=1):
    return mp.diff(function, x, order)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("limit(log(t)^500/t^(x/1000), t, inf) + 1", lambda: 1),
        ("limit(t^(x/log(t)), t, inf)", lambda: mp.exp(x)),
        ("limit(log(log(t^x))/log(log(t)), t, inf)", lambda: 1),
        ("limit(t*((1 + x/t)^t - exp(x)), t, inf)", lambda: -mp.exp(x) * x**2 / 2),
        ("limit((x^t - 1)/t, t, 0)", lambda: mp.log(x)),
        ("limit(factorial(n)/(n^n*exp(-n)*sqrt(n)), n, inf)", lambda: mp.sqrt(2 * mp.pi)),
        ("limit(rf(x, n)/factorial(n)/n^(x - 1), n, inf)", lambda: 1 / mp.gamma(x)),
        ("limit(Gamma(t) - 1/t, t, 0)", lambda: -mp.euler),
        ("limit((-1)^n*(-1)^(n + 2*floor(n/3)) + floor(n/3)/n, n, inf)", lambda: mp.mpf(4) / 3),
        ("limit(floor(x*t)/t, t, inf) + limit(floor(3 - t), t, 0)", lambda: x + 2),
        ("limit(abs(t)/t, t, -2) + limit(sqrt(t^2)/t, t, -inf)", lambda: -2),
        ("limit(t^x*hyp1f1(x, 5, -t), t, inf)", lambda: 24 / mp.gamma(5 - x)),
        ("limit(hyp1f1(x, 5, t)*exp(-t)*t^(5 - x), t, inf)", lambda: 24 / mp.gamma(x)),
        ("limit(t^(1/2)*hyp2f1(1/2, x, 4, -t), t, inf)", lambda: 6 * mp.gamma(x - 0.5) / mp.gamma(x) / mp.gamma(3.5)),
        ("limit(n*(hyp1f1(1 + n, x + n, -3) - exp(-3)), n, inf)", lambda: 3 * (x - 1) * mp.exp(-3)),
        ("limit(t*(hyp1f1(x, t, -2*t) - 3^(-x)), t, inf)", lambda: -2 * x * (x + 1) * 3 ** (-x - 2)),
        ("limit((hyp1f1(x + t, 4, -2) - hyp1f1(x, 4, -2))/t, t, 0)", lambda: slope(lambda a: mp.hyp1f1(a, 4, -2))),
        ("limit(hyp1f1(t, 2*t, x), t, inf)", lambda: mp.exp(x / 2)),
        ("limit(sum(1/x^j, j, 0, n), n, inf)", lambda: x / (x - 1)),
        ("sum(1/j^x, j, 1, inf)", lambda: mp.zeta(x)),
        ("sum(1/(j^2 + x^2), j, 1, inf)", lambda: (mp.pi * x * mp.coth(mp.pi * x) - 1) / (2 * x**2)),
        ("sum((-1)^j/sqrt(j), j, 1, inf)", lambda: -mp.altzeta(0.5)),
        ("sum(1/j - log(1 + 1/j), j, 1, inf)", lambda: mp.euler),
        ("sum((-30*x)^j/factorial(j), j, 0, inf)*exp(70)", None),
        ("sum(log(j)/x^j, j, 1, inf)", lambda: mp.nsum(lambda j: mp.log(j) / x**j, [1, mp.inf])),
        ("sum(exp(-j^2/x), j, 0, inf)", lambda: (mp.jtheta(3, 0, mp.exp(-1 / x)) + 1) / 2),
        ("sum(j^(j - 1)/factorial(j)/(2*x)^j, j, 1, inf)", lambda: -mp.lambertw(-1 / (2 * x))),
        ("sum(j*(1 - 1/(9000*x))^j, j, 0, inf)", lambda: 21000 * 20999),
        ("sum(rf(1, j)/rf(x, j), j, 0, inf)", lambda: (x - 1) / (x - 2)),
        ("sum(1/2^j + if(j == 700, x, 0), j, 0, inf)", lambda: 2 + x),
        ("diff(sum(1/(j + x)^2, j, 0, inf), x)", lambda: mp.polygamma(2, x)),
        ("diff(sum(x^j/factorial(j)^2, j, 0, inf), x, 2)", lambda: slope(lambda s: mp.hyp0f1(1, s), 2)),
        ("diff(abs(x - 3)*Gamma(x), x, 3)", lambda: slope(lambda s: (3 - s) * mp.gamma(s), 3)),
        ("diff(if(3*x == 7, 49/9, x^2), x)", lambda: 2 * x),
        ("diff(abs(3*x - 7)^3 + x^2, x, 2)", lambda: 2),
    ],
)
def test_a_ball_holds_the_value(formula, expected):
    with ctx.workprec(320):
        ball = acb(value(formula))
        assert ball.overlaps(acb(arb(mp.mpf(expected() if expected else 1)) * arb(1, 1e-70)))
        # Where terms cancel, the digits are lost openly.
        assert expected is None or ball.rel_accuracy_bits() > 167


@pytest.mark.parametrize(
    ("formula", "refusal"),
    [
        ("limit((-1)^n, n, inf)", NoValue),
        ("limit(n - 3*floor(n/3), n, inf)", NoValue),
        ("limit((-1)^(n*(n + 1)/2), n, inf)", NoValue),
        ("limit(t - floor(t), t, inf)", OutOfReach),
        ("sum(factorial(j)/1000^j, j, 0, inf)", OutOfReach),
        ("sum(1/(j + 10^9), j, 0, inf)", OutOfReach),
        ("sum((-1)^j, j, 0, inf)", OutOfReach),
        ("sum(1/2^j + j^2/10^80, j, 0, inf)", OutOfReach),
        ("diff(abs(3*x - 7), x)", NoValue),
        ("diff(if(3*x == 7, 0, x), x)", NoValue),
        ("diff(if(3*x > 7, x + 1, x), x)", NoValue),
        ("diff(max(3*x - 7, 0)^2, x, 2)", NoValue),
        ("diff(floor(3*x), x)", NoValue),
        ("diff(abs(3*x - 7)^(1/2), x)", Imprecise),
    ],
)
def test_what_does_not_exist_has_no_ball(formula, refusal):
    with pytest.raises(refusal):
        value(formula)


def test_a_bound_on_a_tail_is_no_less_than_the_terms():
    pick, j, bounded = random.Random(2), NAMES["n"], 0
    factors = ["(n + {0})^{1}", "{0}^n/{1}^n", "(-1/{1})^n", "1/factorial(n + {0})", "rf({0}/3, n)/rf({1}/2, n)"]
    factors += ["log(n + {0})", "1/(n^2 - {0}*{1})", "binomial(2*n, n)/{0}^n", "exp(-n^2/{0}0)", "(1 - {0}/n)^n"]
    factors += ["hyp1f1({0} + n, {1} + n, -{0})", "hyp2f1(n + 1, n + {0}, n + {1}, -1/{0})", "abs(n - {0}0)"]
    factors += ["min(n, {0}{1})", "(1/2^n - {0}/3^n)", "floor(n/{0})", "binomial(1/{0}, n)", "1/n^{0}"]
    for _ in range(150):
        text = "*".join(pick.choice(factors).format(pick.randint(2, 9), pick.randint(2, 9)) for _ in range(3))
        term, first = read_value(text, Scope(NAMES)), pick.choice([16, 40, 150])
        with ctx.workprec(320):
            at = ClaimEvaluator({}, NoModel())
            if (tail := TailBounds(j, first, at).tail(term)) is not None:
                terms = (acb(at.moved(j, fmpq(k)).value(term)).abs_lower() for k in range(first, first + 60))
                assert not sum(terms) > tail, text
                bounded += 1
    assert bounded > 70


@pytest.mark.parametrize(
    ("verdicts", "claims"),
    [
        (
            ("proved", "confirmed"),
            [
                claim("diff(if(x == 1, 1, G(x)), x) == mean", at={"x": 1}),
                "limit(log(x)^n/x^y, x, inf) == 0",
                "limit(x^n*exp(-y*x^(1/100)), x, inf) == 0",
                "sum(1/k^2, k, 1, inf) == pi^2/6",
                "sum(y^k/factorial(k), k, 0, inf) - sum(y^k/factorial(k), k, 0, inf) == 0",
                "limit(P(0), k_syn, inf) == 0",
                "diff(x*log(x) + (1 - x)*log(1 - x), x, 2) > 0",
                claim("diff(x*y, x) == x", at={"y": "x"}),
                claim("P(0) == 0", model="bursty", limit={"b": "inf"}, order=1, assume=["a >= v"]),
            ],
        ),
        (
            ("refuted",),
            [
                claim("diff(if(x == 1, 1, G(x)), x) == 0", at={"x": 1}),
                claim("diff(abs(x - 4.91), x) == 1", assume=["x > 4.91 - 1e-12 and x != 4.91"]),
                "limit(x^y/log(x)^n, x, inf) == 0",
                "limit(abs(x)/x, x, -inf) == 1",
                "2*limit(x^n, n, inf) <= 2",
                "limit(exp(-(y - 7/3)^2*x), x, inf) == 0",
                "limit(x^(log(y) - 30), x, inf) == 0",
                claim("diff(x*y, x) == 2*x", at={"y": "x"}),
                "limit(binomial(2*n, n)/4^n*sqrt(n), n, inf) == 1/pi",
                "sum(P(k), k, 0, inf) == 1 + 1e-30",
                claim("P(0) == 0", model="bursty", limit={"b": "inf"}, order=1, assume=["a > 0.9*v"]),
                claim("P(0) == (1 + y)^(-k_on/v)", at={"k_syn": "y*k_off"}, limit={"k_off": "inf"}, order=2),
            ],
        ),
        (
            ("undecided",),
            [
                "limit((-1)^n, n, inf) == -1",
                "sum(factorial(k)/1000^k, k, 0, inf) < 2",
                "sum(1/k, k, 1, inf) - sum(1/k, k, 1, inf) == 0",
                "0*limit((-1)^n, n, inf) == 0",
                "sum(x^k, k, 0, inf) == 1/(1 - x)",
                "diff(if(x < 2, x, x + 1), x) == 1",
                "diff(if(x^3 < 2, 0, 1), x) == 0",
                "diff(sqrt(x^2 - 2*x + 1), x)^2 == 1",
                "diff(log(-x), x) == 1/x",
                claim("limit((y - 2)^x, x, inf) == 0", assume=["y < 3"]),
                claim("limit(G(x), x, 2) == -1/2", model="bursty", at={"a": 1, "v": 1, "b": 3}),
                claim("sum(G(k), k, 0, 2) == 3/4", model="bursty", at={"a": 1, "v": 1, "b": 3}),
                claim("diff(sum(x^k/k - x^(k + 1)/(k + 1), k, 1, inf), x) == 0", at={"x": 1}),
                claim("y < 1", assume=["limit((-1)^n, n, inf) < 2 or y < 1"]),
                "sum(if(k^2 == 5000*k, k, 0), k, 0, n) == 0",
                "sum(if(k > 10^6, 1, 0), k, 0, n) == 0",
            ],
        ),
    ],
)
def test_verdicts(tmp_path, verdicts, claims):
    found = findings(tmp_path, *claims, **VARIABLES)
    assert [pair for pair in zip(claims, found, strict=True) if pair[1].verdict not in verdicts] == []
    assert "a fault in derive" not in str(found)


@pytest.mark.parametrize(
    ("stage", "verdicts"),
    [("zero_inflated(u)", ["confirmed", "refuted"]), ("binomial(min(1, u))", ["undecided", "undecided"])],
)
def test_the_derivative_of_a_value_of_the_reference(tmp_path, stage, verdicts):
    (tmp_path / "gene.toml").write_text(
        'states = ["off", "on"]\nspecies = ["m"]\nparameters = ["u"]\n'
        'reactions = ["off -> on @ 1", "on -> off @ exp(m/10)", "on -> on + m @ 2", "m -> 0 @ 1"]\n'
        f'[measurement]\nstage = "{stage}"'
    )
    # Under the first stage the mean is 1 - u times the true one, and so 0 here. The second has a kink here.
    found = findings(tmp_path, "diff(mean, u) == -mean(m)", "diff(mean, u) == 0", model="gene.toml", at={"u": 1})
    assert [finding.verdict for finding in found] == verdicts


@pytest.mark.slow
def test_integrals_that_diverge_prove_nothing(tmp_path):
    claims = [
        "integral(x/(1 + x^2), x, -inf, inf) == 0",
        "diff(integral(exp(-z*x)*x^(a - 2), x, 0, 1), z) == -integral(exp(-z*x)*x^(a - 1), x, 0, 1)",
        "integral(1/(x^3 - 2), x, 0, inf) == integral(x/(1 - 2*x^3), x, 0, inf)",
        "integral(x*exp(-x^4), x, -inf, inf) == 0",
    ]
    found = findings(tmp_path, *claims, reals=["a", "z"])
    assert [finding.verdict for finding in found] == ["undecided"] * 3 + ["proved"]


@pytest.mark.slow
def test_integrals_that_diverge_only_far_out(tmp_path):
    claims = [
        "integral(x^(a/1000)/(1 + x + x^3), x, 0, inf) > 0",
        "integral(exp(x^3)/(1000 - a*x)^2, x, 0, 1) > 0",
        {"statement": "integral(x^(a/1000)/(1 + x + x^3), x, 0, inf) > 0", "assume": ["a < 900"]},
        "integral(x^(a - 1)*exp(-b*x^3 - x), x, 0, inf) > 0",
    ]
    found = findings(tmp_path, *claims, reals=["a", "b"])
    assert [finding.verdict for finding in found] == ["undecided"] * 2 + ["proved"] * 2
