import random
import re
import time
from contextlib import suppress

import pytest
import sympy as sp
from flint import fmpq
from proving_corpus import EQUALITIES, FALSEHOODS, INEQUALITIES
from special_corpus import IDENTITIES, NEAR_MISSES

import derive
from derive.algebra.evaluation import Truth
from derive.algebra.positive_roots import PositiveRoot
from derive.algebra.roots import Root
from derive.audit.evaluation import truth_at
from derive.audit.oracles import NoModel
from derive.errors import InputError
from derive.language.meaning import Scope, read_condition
from derive.language.quantities import WHOLE, Generating, Mean, Probability
from derive.proving import proof_of, prove

NAMES = {name: sp.Symbol(name, positive=True) for name in "abchsz"}
NAMES |= {name: sp.Symbol(name, integer=True, nonnegative=True) for name in "mn"}
a, b, c, h, s, z, m, n = NAMES.values()
k = sp.Dummy("k", integer=True, nonnegative=True)


def read(text):
    return read_condition(text, Scope(NAMES, decide=False)) if text else sp.true


def equal(left, right, assumptions=sp.true):
    return prove(sp.Eq(left, right, evaluate=False), assumptions)


def counterexample(statement, assumptions, points=25):
    """By the audit's ball arithmetic, which shares nothing with the prover. The grid is coarse, to hit boundaries."""
    pick = random.Random(0)
    for _ in range(points):
        point = {
            symbol: fmpq(pick.choice([0, 0, 1, 2, 3, 7]))
            if symbol.is_integer
            else fmpq(pick.choice([1, 2, 3, 4, 8, 13]), 4)
            for symbol in NAMES.values()
        }
        if truth_at(assumptions, point, NoModel()) > 0 and truth_at(statement, point, NoModel()) is Truth.FALSE:
            return point
    return None


@pytest.mark.parametrize(("statement", "assumptions"), EQUALITIES + INEQUALITIES + IDENTITIES)
def test_true_statements_are_proved(statement, assumptions):
    assert prove(read(statement), read(assumptions))


@pytest.mark.parametrize(("statement", "assumptions"), FALSEHOODS + NEAR_MISSES)
def test_near_truths_are_not_proved(statement, assumptions):
    assert prove(read(statement), read(assumptions)) is None


def mutant(text, pick):
    token = pick.choice(list(re.finditer(r"\b[abchszmn]\b|\b\d+\b|[-+]|[<>]=?", text)))
    old = token.group()
    if old in "+-":
        new = "+-"[old == "+"]
    elif old[0] in "<>":
        new = pick.choice(["<", "<=", ">", ">="])
    else:
        new = pick.choice([*NAMES, "0", "1", f"({old} + 1)", f"({old} - 1)", f"(2*{old})", f"(-{old})"])
    return text[: token.start()] + new + text[token.end() :]


def mutants(pick, count, corpus=EQUALITIES + INEQUALITIES):
    for _ in range(count):
        statement, assumptions = pick.choice(corpus)
        if pick.random() < 0.5:
            yield mutant(statement, pick), assumptions
        else:
            # The same change on both sides keeps the identity's form, and moves it onto branch cuts and poles.
            name = pick.choice(re.findall(r"\b[abchszmn]\b", statement) or ["a"])
            forms = (
                ["n - m", "n - 2", "2*n", "0", "m"]
                if name in "mn"
                else ["a - b", "-n", "n", "-c", "1", "n - 1", "1 - z"]
            )
            yield re.sub(rf"\b{name}\b", f"({pick.choice(forms)})", statement), pick.choice([assumptions, ""])


def formula(pick, depth):
    if not depth:
        return pick.choice(["a", "b", "n", "m", "1", "2", "1/2"])
    forms = ["{0} + {1}", "{0} - {1}", "{0}*{1}", "{0}/{1}", "abs({0})", "min({0}, {1})", "floor({0})", "sqrt({0})"]
    forms += ["{0}^2", "{0}^n", "(1 + a)^{0}", "exp({0})", "log({0})", "if({0} > {1}, {0}, 1)", "rf({0}, n)"]
    forms += ["binomial({0}, m)", "sum({0}^k, k, 1, n)", "sum(abs(k - m)*{0}, k, 0, n)"]
    return pick.choice(forms).format(*(f"({formula(pick, pick.randrange(depth))})" for _ in range(2)))


def random_statements(pick, count):
    def comparison(depth):
        return (
            f"{formula(pick, depth)} {pick.choice(['<', '<=', '!=', '=='])} {formula(pick, pick.randrange(depth + 1))}"
        )

    return [(comparison(2), comparison(1)) for _ in range(count)]


def false_proofs(texts, points=25):
    """The proved statements that fail somewhere, and how many were proved."""
    wrong, proved = [], 0
    for text in texts:
        with suppress(InputError):
            statement, assumptions = map(read, text)
            if prove(statement, assumptions):
                proved += 1
                wrong += [(text, point)] if (point := counterexample(statement, assumptions, points)) else []
    return wrong, proved


@pytest.mark.parametrize("source", [mutants, random_statements])
def test_nothing_false_is_proved(source):
    wrong, proved = false_proofs(source(random.Random(1), 200))
    assert not wrong
    assert 10 < proved < 150


@pytest.mark.slow
def test_nothing_false_is_proved_of_named_functions_and_integrals():
    wrong, proved = false_proofs([*IDENTITIES, *mutants(random.Random(1), 150, IDENTITIES)], points=3)
    assert not wrong
    assert proved > len(IDENTITIES)


def test_roots_against_radicals_and_their_polynomial():
    x, y = (Root(index, a * b, a + b + c) for index in range(2))
    gap = sp.sqrt((a + b + c) ** 2 - 4 * a * b)
    assert equal(sp.hyper([x, y], [s], -z), sp.hyper([(a + b + c + gap) / 2, (a + b + c - gap) / 2], [s], -z))
    cubic = [Root(index, a / h, b, c) for index in range(3)]
    rising = sp.Mul(*(sp.rf(root, n) for root in cubic))
    assert equal(sum(root**2 for root in cubic), c**2 - 2 * b)
    assert equal(rising, sp.Product(k**3 + c * k**2 + b * k + a / h, (k, 0, n - 1)))
    assert equal(rising, a / h * sp.Product(k**3 + c * k**2 + b * k + a / h, (k, 1, n - 1)), n >= 1)
    assert not equal(sum(root**2 for root in cubic), c**2 + 2 * b)
    assert not prove(sp.Ge(sum(root**4 for root in cubic), 0, evaluate=False))


def test_a_positive_root_satisfies_its_polynomial():
    root = PositiveRoot(0, -s / h, 1 / h, 0)
    assert equal(root * (1 + h * root**2), s)
    assert prove(sp.Gt(root, 0, evaluate=False))
    assert not equal(root * (1 + root**2), s)
    assert not equal(PositiveRoot(0, -a, b, -c), PositiveRoot(1, -a, b, -c))


def test_identities_in_an_arbitrary_distribution():
    def chance(count):
        return Probability(WHOLE, count)

    arrivals = sp.Sum(h ** (n - k) * chance(k), (k, 0, n - 1))
    assert equal(arrivals, sp.Sum(h**k * chance(n - k), (k, 1, n)))
    assert equal(arrivals, sp.Sum(h**k * chance(n - k), (k, 0, n)) - chance(n))
    assert equal(sp.Sum((k + 1) * chance(k + 1), (k, 0, n)), sp.Sum(k * chance(k), (k, 0, n + 1)))
    assert not equal(arrivals, sp.Sum(h**k * chance(n - k), (k, 0, n)))
    assert not equal(sp.Derivative(Mean(WHOLE) * a, a), Mean(WHOLE))


@pytest.mark.parametrize("model", ["telegraph", "leaky_telegraph", "bursty_telegraph", "three_state", "refractory"])
def test_derived_probabilities_sum_to_their_generating_function(model):
    derivation = derive.solve(model)
    chance, generating = (derivation.formula(each).expression for each in (Probability(WHOLE, k), Generating(WHOLE, z)))
    assert equal(sp.Sum(chance * z**k, (k, 0, sp.oo)), generating, z <= 1)
    assert not equal(sp.Sum(chance * z**k, (k, 1, sp.oo)), generating, z <= 1)


def test_symbols_without_a_sign_may_be_negative():
    x, j = sp.Symbol("x", real=True), sp.Symbol("j", integer=True)
    assert prove(sp.Ge(x**2 + 1, 2 * x, evaluate=False))
    assert not equal(sp.Abs(x), x)
    assert not prove(sp.Ge(j + 3, 0))


def test_limits_of_time_and_size():
    assert prove(read("(a + b)^2 == a^2 + 2*a*b + b^2"), deadline=time.monotonic() - 1) is None
    assert prove(read("(a + b + c + h + s + z)^900 == 1")) is None
    assert not equal(sp.Float(0.1) * 3 + a, sp.Float(0.1) * 3 + a)


@pytest.mark.parametrize(
    ("written", "assumptions", "holds"),
    [
        ("s <= s + a - b", "a >= b", True),
        ("s == s", "a/b >= 1 and c < 1", True),
        ("s > 1/(b - a)", "a >= b", True),  # the author's own pole
        ("s < s + a - b", "a >= b", False),
        ("s*floor(b/a) == 0", "a >= b", False),
        ("s*max(c, 1) == s*c", "a == b or c > 1", False),
        ("s*max(c, 1) == s*c", "(a - b)^2*(c - 1) >= 0", False),
    ],
)
def test_a_pole_that_was_put_in_is_covered_only_by_continuity(written, assumptions, holds):
    written, form = read(written), (sp.exp(a) - sp.exp(b)) / (a - b)
    statement = written.func(*(side.xreplace({s: form}) for side in written.args), evaluate=False)
    assert prove(statement, read(assumptions))
    assert bool(proof_of(statement, read(assumptions), written=written)) == holds
