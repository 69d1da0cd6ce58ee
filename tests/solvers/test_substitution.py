"""Proofs of an author's own law by substitution, and formulas that come close to one."""

import random
import re
import time
from dataclasses import replace

import pytest
import sympy as sp
from schemes import scheme

from derive.language import quantities as q
from derive.language.meaning import Scope, read_condition
from derive.model.records import ONLY_STATE, count_symbol
from derive.proving import prove
from derive.solvers.substitution import proof_of_law

SWITCH = ("off <-> on @ a, b", "on -> on + m @ s", "m -> 0 @ 1")
TELEGRAPH = {"states": "off on"}
E = "exp(-t)"
IN_TIME = (
    f"hyp1f1(a, a + b, s*(z - 1))*hyp1f1(-a, 1 - a - b, -s*(z - 1)*{E}) + a*s*(z - 1)*exp(-(a + b)*t)"
    f"/((a + b)*(a + b - 1))*hyp1f1(1 - b, 2 - a - b, s*(z - 1))*hyp1f1(b, 1 + a + b, -s*(z - 1)*{E})"
)
DIMER = ("0 -> m @ 1", "2 m -> 0 @ 2")
MUTUAL = "exp((1 - 1/sqrt(3))*{0})*hyp1f1(1/2 + 2/(3*sqrt(3)), 1, 2*({0} - 1/3)/sqrt(3))".format
PROTEIN = "hyp1f1(1, 1 + v, c*({0} - 1))".format
HALVED = "product(1/(1 - s*(z - 1)/(c*2^j)), j, 0, inf)"
CHAIN = ("0 -> u @ a", "u -> w @ b", "w -> 0 @ c")


def proof(reactions, keys, statement, assume="z <= 1"):
    model = scheme(*reactions, **keys)
    names = {name: sp.Symbol(name, positive=True) for name in ("t", "x", "y", "z", *map(str, model.parameters))}
    states = tuple(state for state in model.states if state != ONLY_STATE)
    scope = Scope(
        {**names, "n": count_symbol("n"), "k": count_symbol("k")},
        {},
        states,
        tuple(map(str, model.species)),
        quantities=True,
    )
    scope = replace(scope, channels=tuple(channel.name for channel in model.observation.channels), decide=False)
    goals = sp.And.make_args(read_condition(statement, scope))
    if any(goal.has(names["t"]) for goal in goals):
        goals = [sp.Eq(q.at_time(goal.lhs, names["t"]), goal.rhs, evaluate=False) for goal in goals]
    assumed = [read_condition(assume, scope), names["x"] <= 1, names["y"] <= 1, names["z"] <= 1]
    return proof_of_law(model, goals, assumed, time.monotonic() + 600)


LAWS = {
    "summed over states": (SWITCH, TELEGRAPH, "G(z) == hyp1f1(a, a + b, s*(z - 1))"),
    "one state": (SWITCH, TELEGRAPH, "G(on, z) == a/(a + b)*hyp1f1(a + 1, a + b + 1, s*(z - 1))"),
    "by state": (
        SWITCH,
        TELEGRAPH,
        "G(on, z) == a/(a + b)*hyp1f1(a + 1, a + b + 1, s*(z - 1))"
        " and G(off, z) == b/(a + b)*hyp1f1(a, a + b + 1, s*(z - 1))",
    ),
    "integral": (SWITCH, TELEGRAPH, "G(z) == integral(r^(a - 1)*(1 - r)^(b - 1)*exp(s*r*(z - 1)), r, 0, 1)/Beta(a, b)"),
    "probabilities": (
        SWITCH,
        TELEGRAPH,
        "P(n) == s^n/factorial(n)*rf(a, n)/rf(a + b, n)*hyp1f1(a + n, a + b + n, -s)",
    ),
    "telegraph in time": (SWITCH, TELEGRAPH, f"G(z) == {IN_TIME}"),
    "bursts in time": (
        ("0 -> geometric(h) m @ a", "m -> 0 @ 1"),
        {},
        f"G(z) == ((1 - h*(z - 1)*{E})/(1 - h*(z - 1)))^a",
    ),
    "molecules at the start": (
        ("0 -> m @ s", "m -> 0 @ 1"),
        {"parameters": ["s", "m0"], "start": {"m": "m0"}},
        f"G(z) == (1 + (z - 1)*{E})^m0*exp(s*(1 - {E})*(z - 1))",
    ),
    "induction": (
        ("0 -> m @ s", "m -> 0 @ 1"),
        {"before": {"s": "2*s"}},
        f"P(n) == exp(-s*(1 + {E}))*(s*(1 + {E}))^n/factorial(n)",
    ),
    "varying rate": (
        ("0 -> m @ s*(1 + cos(w*t)/2)", "m -> 0 @ 1"),
        {"parameters": ["s", "w"], "time": "t"},
        f"log(G(z)) == (z - 1)*s*(1 - {E} + (cos(w*t) + w*sin(w*t) - {E})/(2 + 2*w^2))",
    ),
    "branch point that cancels": (
        DIMER,
        {},
        "G(z) == sqrt(1 + z)*besseli(1, 2*sqrt(1 + z))/(sqrt(2)*besseli(1, 2*sqrt(2)))",
    ),
    "normaliser as a ratio": (
        ("off <-> on @ 1 + m, 1 + m", "off -> off + m @ 1", "on -> on + m @ 2", "m -> 0 @ 1"),
        TELEGRAPH,
        f"G(z) == {MUTUAL('z')}/({MUTUAL('1')})",
    ),
    "rational rate": (
        ("0 -> geometric(1) m @ 1", "m -> 0 @ propensity(3*m/(1 + m))"),
        {"parameters": []},
        "G(z) == hyp2f1(1/4, 2, 1, 2*z/3)/hyp2f1(1/4, 2, 1, 2/3)",
    ),
    "boundary probability": (
        ("0 -> m @ a if m >= 1", "0 -> m @ b if m == 0", "m -> 0 @ 1"),
        {},
        "G(z) == (a + b*(exp(a*z) - 1))/(a + b*(exp(a) - 1))",
    ),
    "removable pole": (
        ("0 -> m @ a", "m -> 0 @ propensity(m + 1) if m >= 1"),
        {"parameters": ["a"]},
        "G(z) == (exp(a*z) - 1)/(z*(exp(a) - 1))",
    ),
    "two species": (CHAIN, {"species": "u w"}, "G(x, y) == exp(a*(x - 1)/b + a*(y - 1)/c)"),
    "protein": (
        ("0 -> m @ a*v", "m -> m + p @ c", "m -> 0 @ v", "p -> 0 @ 1"),
        {"species": "m p"},
        f"log(G(x, y)) == a*c*integral({PROTEIN('r')}, r, 1, y) + a*(x - 1)*{PROTEIN('y')}",
    ),
    "division": (("0 -> m @ s", "0 -> keep(1/2) m @ c"), {"parameters": ["s", "c"]}, f"G(z) == {HALVED}"),
    "capture": (
        DIMER,
        {"parameters": ["p"], "measurement": {"capture": "binomial(p)"}},
        "G(z) == hyper([], [2], 2 + p*(z - 1))*(2 + p*(z - 1))/(2*hyper([], [2], 2))",
    ),
    "joint probabilities": (
        ("0 <-> u @ a, 1", "0 <-> w @ b, 1", "2 u <-> u + w @ 2*b, a"),
        {"species": "u w"},
        "P(n, k) == exp(-a - b)*a^n*b^k/(n!*k!)",
    ),
    "birth and death in time": (
        ("m -> 2 m @ b", "m -> 0 @ 1"),
        {"start": {"m": 1}},
        "G(z) == 1 + (z - 1)*(1 - b)/((1 - b*z)*exp((1 - b)*t) + b*(z - 1))",
        "b < 1",
    ),
    "division in two phases": (
        ("early -> late @ c", "late -> early + keep(1/2) m @ c", "0 -> m @ s"),
        {"states": "early late", "parameters": ["s", "c"]},
        f"G(z) == (1 - s*(z - 1)/(2*c))*{HALVED}^2",
    ),
    "an instant state": (
        ("off -> on @ a", "on -> off @ 1", "on -> on + m @ h", "off + m -> off @ 1"),
        {"states": "off on", "instant": ["on"]},
        f"G(z) == ((1 - h*(z - 1)*{E})/(1 - h*(z - 1)))^a",
    ),
    "copies": (SWITCH, {**TELEGRAPH, "copies": 2}, "G(z) == hyp1f1(a, a + b, s*(z - 1))^2"),
}
NEAR_MISSES = {
    "analytic only on the open disc": (
        DIMER,
        {},
        "G(z) == sqrt(1 + z)*besselk(1, 2*sqrt(1 + z))/(sqrt(2)*besselk(1, 2*sqrt(2)))",
    ),
    "the solution that is singular at 1": (
        SWITCH,
        TELEGRAPH,
        "G(z) == hyp1f1(a, a + b, s*(z - 1)) + (1 - z)^(1 - a - b)*hyp1f1(1 - b, 2 - a - b, s*(z - 1))",
        "a + b < 1",
    ),
    "a pole in the disc": (
        ("0 -> m @ a", "m -> 0 @ propensity(b) if m >= 1"),
        {"parameters": ["a", "b"]},
        "G(z) == (b - a)/(b - a*z)",
    ),
    "not normalised": (SWITCH, TELEGRAPH, "G(z) == 2*hyp1f1(a, a + b, s*(z - 1))"),
    "the other state": (SWITCH, TELEGRAPH, "G(off, z) == a/(a + b)*hyp1f1(a + 1, a + b + 1, s*(z - 1))"),
    "the right G at time 0, from other states": (
        SWITCH,
        TELEGRAPH | {"start": {"on": 1}},
        f"G(z) == {IN_TIME}",
    ),
    "another start": (("0 -> m @ s", "m -> 0 @ 1"), {}, f"G(z) == exp(s*(1 + {E})*(z - 1))"),
    "another law before": (("0 -> m @ s", "m -> 0 @ 1"), {"before": {"s": "3*s"}}, f"G(z) == exp(s*(1 + {E})*(z - 1))"),
    "two closed classes": (("0 -> 2 m @ 1", "2 m -> 0 @ 2"), {}, "G(z) == exp(z - 1)"),
    "a conserved total": (("u <-> w @ 1, 1",), {"species": "u w"}, "G(x, y) == (x + y)/2"),
    "channels in another order": (
        CHAIN,
        {"species": "u w", "observe": ["w", "u"]},
        "G(x, y) == exp(a*(x - 1)/b + a*(y - 1)/c)",
    ),
    "a measurement stage": (
        ("0 -> m @ s", "m -> 0 @ 1"),
        {"measurement": {"capture": "binomial(1/2)"}},
        "G(z) == exp(s*(z - 1))",
    ),
    "a stage that is not undone": (
        ("0 -> m @ s", "m -> 0 @ 1"),
        {"measurement": {"dropout": "zero_inflated(1/2)"}},
        "G(z) == exp(s*(z - 1))",
    ),
    "a parameter for the variable": (("0 -> m @ z", "m -> 0 @ 1"), {}, "G(z) == exp((z^2 - 1)/2)"),
    "a delay": (("0 -> m @ s", "m -> 0 @ 1", "m -> 0 @ after(1)"), {"parameters": ["s"]}, "G(z) == exp(s*(z - 1))"),
    "a wrong boundary probability": (
        ("0 -> m @ a if m >= 1", "0 -> m @ b if m == 0", "m -> 0 @ 1"),
        {},
        "G(z) == exp(a*(z - 1))",
    ),
}


@pytest.mark.parametrize("name", LAWS)
def test_a_right_law_is_proved(name):
    assert proof(*LAWS[name])


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_solution_that_is_not_the_law_is_not_proved(name):
    assert proof(*NEAR_MISSES[name]) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in LAWS if name != "telegraph in time"])
def test_a_law_with_one_sign_or_number_changed_is_not_proved(name):
    reactions, keys, statement, *assumed = LAWS[name]
    tokens = list(re.finditer(r" [-+] |\b[12]\b", statement))
    for token in random.Random(0).sample(tokens, min(2, len(tokens))):
        new = {" + ": " - ", " - ": " + ", "1": "2", "2": "3"}[token[0]]
        assert proof(reactions, keys, statement[: token.start()] + new + statement[token.end() :], *assumed) is None


def test_the_law_needs_the_condition_that_keeps_its_pole_outside_the_disc():
    assert proof(*NEAR_MISSES["a pole in the disc"], "a < b")


def test_the_bessel_k_solves_the_equation_and_is_no_law():
    z = sp.Symbol("z", positive=True)
    formula = sp.sqrt(1 + z) * sp.besselk(1, 2 * sp.sqrt(1 + z))
    assert prove(sp.Eq((z - 1) * formula + (1 - z**2) * formula.diff(z, 2), 0, evaluate=False))
    assert sp.lambdify(z, formula.diff(z), "mpmath")(0) < 0


def test_a_start_must_lead_to_the_closed_class():
    reactions = ("m -> 2 m @ a", "m -> 0 @ b", "m + p -> m @ c", "p -> 0 @ c")
    keys = {"species": "m p", "start": {"m": 1}}
    assert proof(reactions, keys, "G(x, y) == 1") is None
    assert proof(reactions[1:], keys, "G(x, y) == 1")
