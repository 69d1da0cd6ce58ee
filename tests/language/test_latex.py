"""LaTeX is read as the plain grammar reads the same formula, or is refused with its place."""

import random
import re

import pytest
import sympy as sp

import derive
from derive.errors import InputError
from derive.language.latex.reading import parse_latex
from derive.language.latex.vocabulary import Vocabulary
from derive.language.meaning import Scope, meaning, read_condition, read_value
from derive.language.syntax import Node, call, name, parse_formula, unparse, walk
from derive.reporting.mathematics.notation import Notation

PARAMETERS = ("a", "b", "c", "v", "lam", "k_on", "a1", "gamma_m", "burst_size", "K2", "omega")
NAMES = Vocabulary(
    parameters=frozenset(PARAMETERS),
    variables=frozenset({"n", "z", "t"}),
    integers=frozenset({"n"}),
    defined={"f": 1, "a1t": 0, "W": 1},
    states=("on", "off"),
    species=("m",),
    notation={"a1t": [r"\tilde{a}_{1}"], "W/1": ["w_{#1}"], "variance": [r"\sigma^{2}"], "P/1": ["p^{ss}_{#1}"]},
    time="t",
    counted=("m",),
    start={"m": "2"},
    start_state="off",
)

READINGS = [
    (r"\frac{ab}{c v}", "a*b/(c*v)"),
    (r"\frac12 a + {a \over b} - \tfrac{a}{2}", "1/2*a + a/b - a/2"),
    (r"-2ab^2 \cdot c \times v", "-2*a*b^2*c*v"),
    (
        r"k_{\mathrm{on}} k_{on} k_\text{on} k_{\rm on} a_1 a_{1}^2 \gamma_m λ",
        "k_on*k_on*k_on*k_on*a1*a1^2*gamma_m*lam",
    ),
    (r"\mathrm{burst\_size} \tilde a_1 \widetilde{a}_{1}^{2}", "burst_size*a1t*a1t^2"),
    (r"(\lambda)_{n} z^n", "rf(lam, n)*z^n"),
    (r"\left(\frac{a}{v}\right)_n^2 a^{\overline{n}} a^{\underline{n}}", "rf(a/v, n)^2*rf(a, n)*rf(a - n + 1, n)"),
    (r"{}_1F_1(a; a+b; c(z-1))", "hyp1f1(a, a + b, c*(z - 1))"),
    (r"c\,_2F_1\left(a, b; c; z\right)^2 {_1F_1}(a,b,z)", "c*hyp2f1(a, b, c, z)^2*hyp1f1(a, b, z)"),
    (r"{}_{0}F_{1}(-; b; z) \, {}_0F_1(;b;z)", "hyper([], [b], z)*hyper([], [b], z)"),
    (r"{}_2F_2\left(\begin{matrix} a, 1 \\ b, 2 \end{matrix} \middle| z\right)", "hyper([a, 1], [b, 2], z)"),
    (
        r"I_{a-1}(2\sqrt{z}) J_0(z) K_\lambda(z) U(a, b, z)",
        "besseli(a - 1, 2*sqrt(z))*besselj(0, z)*besselk(lam, z)*hyperu(a, b, z)",
    ),
    (r"K_2(1 + a)", "K2*(1 + a)"),
    (r"\Gamma(a) \Gamma(a, z) B(a, b) \operatorname{erf}(z)", "Gamma(a)*gammainc(a, z)*Beta(a, b)*erf(z)"),
    (r"\binom{n}{2} {n \choose 3} (n+1)! 2n!", "binomial(n, 2)*binomial(n, 3)*factorial(n + 1)*2*factorial(n)"),
    (r"e^{-vt} \mathrm{e}^a \exp\left[a\right] \ln a \sin^2 b", "exp(-v*t)*exp(a)*exp(a)*log(a)*sin(b)^2"),
    (r"\sqrt[3]{a} |a - b| \lfloor a \rfloor \min\{a, b\}", "a^(1/3)*abs(a - b)*floor(a)*min(a, b)"),
    (r"\sum_{k=0}^{\infty} k w_k z^k + 1", "sum(k*W(k)*z^k, k, 0, inf) + 1"),
    (r"\sum\limits_{j \geq 1} \prod_{0 \le i < j} (a + i)", "sum(product(a + i, i, 0, j - 1), j, 1, inf)"),
    (r"\int_0^t a + e^{-x} \, \mathrm{d}x + 1", "integral(a + exp(-x), x, 0, t) + 1"),
    (
        r"\int_0^\infty d\tau \, e^{-\tau} - \int_1^z \frac{dx}{x}",
        "integral(exp(-tau), tau, 0, inf) - integral(1/x, x, 1, z)",
    ),
    (r"\int_0^1 \int_0^x x y \, dy \, dx", "integral(integral(x*y, y, 0, x), x, 0, 1)"),
    (r"\lim_{b \to 0^+} \frac{a}{b} = \infty", "limit(a/b, b, 0) == inf"),
    (r"G'(z) + G^{\prime\prime}(1)", "diff(G(z), z) + subs(diff(G(x), x, 2), x, 1)"),
    (r"G^{(3)}(a) f^2(z)", "subs(diff(G(x), x, 3), x, a)*f(z)^2"),
    (r"\frac{d}{dz} G(z) + \frac{\partial^2 G(z, t)}{\partial z \partial t}", "diff(G(z), z) + diff(diff(G(z), z), t)"),
    (r"\left. \partial_z G(z) \right|_{z=1}", "subs(diff(G(z), z), z, 1)"),
    (
        r"P(n, t) + p^{ss}_{n+1} + P_{\mathrm{on}} + P_{on}(n) + G_{\text{off}}(z, t)",
        "P(n) + P(n + 1) + P(on) + P(on, n) + G(off, z)",
    ),
    (r"\sigma^2 = \langle m(t)^2 \rangle - \langle m \rangle^2", "variance == expectation(m^2) - mean(m)^2"),
    (
        r"\mathrm{fano} > 1 \text{ and } \mathrm{Var}(m) \ne \delta_{n,0}",
        "fano > 1 and variance(m) != if(n == 0, 1, 0)",
    ),
    (r"\begin{cases} a, & n = 0, \\ b & \text{if } n \geq 1. \end{cases}", "if(n == 0, a, b)"),
    (r"\left\{\begin{array}{ll} 0 & a < b \\ 1 & \text{otherwise} \end{array}\right.", "if(a < b, 0, 1)"),
    (r"$$\begin{split} a &= b \\ &\quad + c \\ &= v. \end{split}$$", "a == b + c == v"),
    (r"\begin{align*} a &= b, \label{x} \\ c &= v \nonumber \end{align*}", "a == b and c == v"),
    (r"\begin{split} a = \left( b \right. \\ \left. + c \right) \end{split}", "a == b + c"),
    (r"w_0 = a, \quad w_n = b, \;\; n \ge 1", "W(0) == a and (n >= 1 implies W(n) == b)"),
    (r"P(n) = a^n, \qquad n = 1, 2, \ldots", "n >= 1 implies P(n) == a^n"),
    (r"P(0) = 0 \quad \text{for } a > b", "a > b implies P(0) == 0"),
    (r"\frac{dP_n(t)}{dt} = P_{\rm on}(t) P_0(t)^2 P_0 (1 + a)", "diff(P(n), t) == P(on)*P(0)^2*P(0)*(1 + a)"),
    (r"\langle m \rangle(t) \sigma^2(t) \tilde a_1(t) \dot P_n(t)", "mean(m)*variance*a1t*ddt(n)"),
    (r"\langle m \rangle_t P_t(n) G(z; t)", "mean(m)*P(n)*G(z)"),
    (r"P(0) = a \qquad P(1) = b", "P(0) == a and P(1) == b"),
    (r"\begin{align} P(0) &= a & P(n) &= b && n \ge 1 \end{align}", "P(0) == a and (n >= 1 implies P(n) == b)"),
    (r"P(n) = a \quad (n = 1, 2, ..., K_2)", "1 <= n <= K2 implies P(n) == a"),
    (r"P(n) = a, n = 0, \quad P(n) = b, n > 0", "(n == 0 implies P(n) == a) and (n > 0 implies P(n) == b)"),
    (r"\begin{align} P(n) &= a, \\ & n < \tilde a_1 \end{align}", "n < a1t implies P(n) == a"),
    (r"G(z) = a, \quad |z| \le 1", "abs(z) <= 1 implies G(z) == a"),
    (r"P(n) > 0, \quad \forall n", "P(n) > 0"),
    (r"\begin{aligned}[b] a &= \underbrace{b + c}_{\text{noise}} + {\color{red} v} \end{aligned}", "a == b + c + v"),
    (r"\begin{cases} a & \mbox{if $n = 0$,} \\ b & \text{for } n = 1, 2, \dots \end{cases}", "if(n == 0, a, b)"),
    (r"\begin{cases} a \quad \text{if } 0 \le t < c \\ b \text{ if } t \ge c \end{cases}", "if(0 <= t < c, a, b)"),
    (r"{}_2{\rm F}_1\left({a, b \atop c}; z\right) {_1}F_1[a, b; z]", "hyp2f1(a, b, c, z)*hyp1f1(a, b, z)"),
    (r"\begin{pmatrix} n \\ 2 \end{pmatrix} \Gamma[a] \mathrm{exp}[a]", "binomial(n, 2)*Gamma(a)*exp(a)"),
    (r"\mathbb{1}_{\{n > 0\}} E(m) Var(m) \coth(a)", "if(n > 0, 1, 0)*mean(m)*variance(m)*cosh(a)/sinh(a)"),
    (r"\sum_{i,j=0}^n i j + \int_0^1 x \dd{x}", "sum(sum(i*j, j, 0, n), i, 0, n) + integral(x, x, 0, 1)"),
    (r"\prod_{k=1}^n a \frac{k}{b} = \partial_{zz} G(z)", "product(a*k/b, k, 1, n) == diff(diff(G(z), z), z)"),
    (r"\Pr(m = n) + \mathbb{P}\{\mathrm{on}, m(t) = 0\}^2 + \Pr[\mathrm{on}]", "P(n) + P(on, 0)^2 + P(on)"),
    (r"\Pr(m < n) = P(m \ge 3)", "sum(P(i), i, 0, n - 1) == 1 - sum(P(i), i, 0, 3 - 1)"),
    (r"P(n, t | 2, 0) + G_{on}(z, t \mid \mathrm{off}, 2) + \Pr(m = 1 | m(0) = 2)", "P(n) + G(on, z) + P(1)"),
    (r"dG/dz = \frac{\partial G}{\partial z} G^2 + G''", "diff(G(z), z) == diff(G(z), z)*G(z)^2 + diff(G(z), z, 2)"),
    (r"\dot{G}_{on} = \partial^2 G_{off}/\partial z^2", "diff(G(on, z), t) == diff(G(off, z), z, 2)"),
    (r"d\langle m \rangle/dt = \dot{\langle m \rangle}", "diff(mean(m), t) == diff(mean(m), t)"),
    (r"\left(\frac{dG}{dz}\right)_{z=1} \mathbb{E}\{z^m\}", "subs(diff(G(z), z), z, 1)*G(z)"),
    (r"\Phi(a, b; z) F(a, b; c; z) \gamma(a, z)", "hyp1f1(a, b, z)*hyp2f1(a, b, c, z)*(Gamma(a) - gammainc(a, z))"),
]


@pytest.mark.parametrize(("latex", "plain"), READINGS)
def test_the_tree_is_that_of_the_plain_formula(latex, plain):
    assert unparse(parse_latex(latex, NAMES)) == unparse(parse_formula(plain))


@pytest.mark.parametrize(
    ("latex", "first", "second"),
    [
        ("a/bc", "a/(b*c)", "a/b*c"),
        (r"\cos \omega t", "cos(omega*t)", "cos(omega)*t"),
        (r"2\frac{1}{2}", "2 + 1/2", "2*1/2"),
        (r"10\,000", "10000", "10*000"),
        ("a^23", "{23}", "a product with 3"),
        ("a^{(n)}", "a^n", "rf(a, n)"),
        (r"\prod_{k=1}^n k a", "product(k*a, k, 1, n)", "product(k, k, 1, n)*a"),
        (r"\lim_{z \to 1} a + z", "limit(a, z, 1) +", "all the terms"),
        (r"\frac{d}{dz} z G(z)", "z alone", "whole product"),
        (r"\log(1 + a)^2", "log(1 + a)", "its argument"),
        ("{a + b}^2", "all of (a+b)", "last symbol"),
        ("|a| b |c|", "|a| b |c|", "|a |b| c|"),
        ("P(0) = a, a > b", "the condition", "the claim"),
        ("a(t)", "a at t", "a*(t)"),
        (r"\int_0^t a(t') dt'", "a at t^", "a*(t^"),
        ("P_n(0)", "P(n) at 0", "P(n)*(0)"),
        ("P_n(t - a)", "P(n) at t-a", "P(n)*(t-a)"),
        ("P_1(n + 1)", "P(1) at n+1", "P(1)*(n+1)"),
        ("c/{a + b}", "(a+b)", "no brackets"),
        (r"\exp{a + b}", "(a+b)", "no brackets"),
        ("2e-3", "power of ten", "2*e"),
        (r"P(0) = 1 \qquad (3)", "equation's number", "a factor 3"),
        (r"P(n) = a \;\; n > 0", "a product", "a new statement"),
        (r"\prod_{k=1}^n k \frac{z^n}{n!}", "product(k*z^n/factorial(n), k", "product(k, k, 1, n)*z^n/factorial(n)"),
        (r"\prod_{k=1}^n k \prod_{k=1}^n k", "product(k*product(k", "product(k, k, 1, n)*product"),
        (r"\int_0^z dz \, a + z", "integral(a, z, 0, z) +", "all the terms"),
        (r"P(n) = a, P(n + 1) = b \text{ for } n > 1", "the last statement", "all of them"),
        (r"P(n) = a \text{ for } n > 0 \text{ and } P(0) = b", "condition that P(0)", "claim that P(0)"),
        ("[z^n] G(z)", "the coefficient of z^{n}", "a product"),
        (r"\langle\langle m^2 \rangle\rangle", "a cumulant", "a mean of a mean"),
        (r"\partial_z G(1)", "by z at that point", "the constant G(1)"),
        (r"\frac{d^2 f(0)}{dz^2}", "by z at that point", "the constant f(0)"),
        (r"\frac{dG}{dz}(1)", "diff(G(z), z) at 1", "diff(G(z), z)*1"),
        (r"(\partial_z G)(z)", "diff(G(z), z) at z", "diff(G(z), z)*z"),
        (r"\frac{dP_n}{dt}(t)", "diff(P(n), t) at t", "diff(P(n), t)*t"),
        (r"\langle m(t + a) m(t) \rangle", "m at t+a", "m*(t+a)"),
        (r"\langle m \rangle(2t)", "mean(m) at 2t", "mean(m)*(2t)"),
        ("n!!", "double factorial", "of a factorial"),
    ],
)
def test_an_ambiguous_formula_shows_the_place_and_both_readings(latex, first, second):
    with pytest.raises(InputError, match=r"at character \d+ .*>>>.*ambiguous") as raised:
        parse_latex(latex, NAMES)
    assert first in str(raised.value) and second in str(raised.value)


@pytest.mark.parametrize(
    ("latex", "message"),
    [
        (r"a + \foo{b}", r"character 5.*unknown macro '\\foo'"),
        (r"\hat{a}", "unknown symbol"),
        ("a_7", r"unknown symbol 'a_\{7\}'"),
        (r"1 + \cdots + n", "dots"),
        (r"a \approx b", "no equality"),
        (r"a \pm b", "each sign"),
        ("50% of a", "percentage"),
        (r"\sum_k k", "both its ends"),
        (r"\int_0^1 a", "no differential"),
        (r"\begin{cases} a & n = 0 \\ b & n > 1 \end{cases}", "cover every value"),
        (r"\begin{cases} a & n \ge 0 \\ b & n = 0 \end{cases}", "cover every value"),
        (r"{}_2F_1(a; b, c; z)", "takes 2 and 1"),
        (r"\begin{split} a = b \\ c \end{split}", "begin with an operator"),
        (r"\lim_{z \to 1^-} z", "from above"),
        ("{}_2F_1(a; b, c, z)", "takes 2 and 1"),
        ("P^{(1)}(n)", "no derivative"),
        ("P^1(n)", "no power"),
        (r"P_n^\infty", "no power"),
        (r"\max(1,000, a)", "comma"),
        (r"\int_0^1 x dx^2", "differential"),
        ("P(n, t | 0, 0)", "the claim's start, here m = 2"),
        ("P(n, t | 2, 1)", "the claim's start"),
        (r"P(n, t | \mathrm{on}, 2, 0)", "the claim's start"),
        (r"\Pr(m > a)", "whole number"),
        (r"\Pr(a = n)", "an observed count"),
        (r"\int_0^1 G \, dx", "no arguments"),
        ("G_t", "unknown symbol"),
        ("(a + b", "never closed"),
        ("{" * 500 + "a" + "}" * 500, "nested"),
        ("-" * 500 + "a", "nested"),
        ("", "no formula"),
    ],
)
def test_what_cannot_be_read_is_refused(latex, message):
    with pytest.raises(InputError, match=message):
        parse_latex(latex, NAMES)


def test_events_and_a_bare_g_of_two_channels():
    names = Vocabulary(variables=frozenset("jkxyw"), integers=frozenset("jk"), channels=2, counted=("u", "s"))
    assert (
        unparse(parse_latex(r"\Pr(s = k, u = j) = y \partial G/\partial x", names)) == "P(j, k) == y*diff(G(x, y), x)"
    )
    for latex, message in ((r"\Pr(u = j)", "each of u, s"), (r"w \partial_x G", "which of w, x, y")):
        with pytest.raises(InputError, match=message):
            parse_latex(latex, names)


def test_a_claim_gives_the_start_and_the_channel():
    derivation = derive.solve("poisson", time="t", start={"m": 1})
    law = r"(1 - e^{-vt}) \exp(-k_{syn} (1 - e^{-vt})/v)"
    assert derivation.check(rf"$P(0, t | 1, 0) = \Pr(m < 1) = {law}$").verdict == "proved"
    with pytest.raises(InputError, match="here m = 1"):
        derivation.check(f"$P(0, t | 0, 0) = {law}$")
    with pytest.raises(InputError, match="no measurement"):
        derive.solve("detection").check(r"$\Pr(m = 0) > 0$")


def test_a_definition_in_time_is_no_factor_of_another_time():
    names = Vocabulary(**{**_fields(NAMES), "implicit": frozenset("t")})
    with pytest.raises(InputError, match="a1t at t-a"):
        parse_latex(r"\tilde a_1(t - a)", names)


def test_only_a_master_equation_may_have_a_time_that_is_not_declared():
    names = Vocabulary(parameters=frozenset("a"), variables=frozenset("n"))
    assert unparse(parse_latex(r"\frac{dP_n(t)}{dt} = a P(n - 1, t)", names)) == "ddt(n) == a*P(n - 1)"
    with pytest.raises(InputError, match="the key `time`"):
        parse_latex("P_n(t) = a", names)


def test_declared_letters_hide_the_usual_ones_or_are_ambiguous():
    names = Vocabulary(parameters=frozenset({"e", "d", "B", "I_1", "x", "a", "b", "ab"}))
    assert unparse(parse_latex(r"e^2 \mathrm{e}^{x} B(x + a) I_1(x + a) \int_0^1 d x \,\mathrm{d}x", names)) == (
        "e^2*exp(x)*B*(x + a)*I_1*(x + a)*integral(d*x, x, 0, 1)"
    )
    for latex in ("e^{-x}", "B(x)", r"\frac{d}{dx} x", "ab"):
        with pytest.raises(InputError, match="ambiguous"):
            parse_latex(latex, names)


def _formula(rng, depth, letters=(*PARAMETERS, "n", "z")):
    def part(*bound):
        return _formula(rng, depth - 1, (*letters, *bound))

    if depth == 0 or rng.random() < 0.15:
        return name(rng.choice(letters)) if rng.random() < 0.75 else Node("number", rng.choice(["1", "2", "17", "0.5"]))
    kind = rng.choice(["sum", "sum", "product", "product", "product", "minus", "^", "call", "call", "bound", "other"])
    if kind in ("sum", "product"):
        signs = tuple(rng.choices("+-" if kind == "sum" else "**/", k=rng.randint(1, 3)))
        return Node(kind, children=tuple(part() for _ in range(len(signs) + 1)), operators=signs)
    if kind in ("minus", "^"):
        return Node(kind, children=(part(),) if kind == "minus" else (part(), part()))
    if kind == "call":
        arities = {"exp": 1, "log": 1, "sqrt": 1, "abs": 1, "floor": 1, "factorial": 1, "Gamma": 1, "sin": 1, "erf": 1}
        arities |= {"rf": 2, "binomial": 2, "max": 2, "besseli": 2, "besselk": 2, "hyp1f1": 3, "hyp2f1": 4, "hyperu": 3}
        arities |= {"P": 1, "G": 1, "f": 1, "gammainc": 2, "Beta": 2}
        function = rng.choice(sorted(arities))
        return call(function, *(part() for _ in range(arities[function])))
    if kind == "bound":
        index = "ijkl"[depth % 4]
        return call(rng.choice(["sum", "product", "integral"]), part(index), name(index), part(), part())
    test = Node("chain", children=(part(), part()), operators=(rng.choice(["<", ">=", "=="]),))
    return rng.choice(
        [
            call("if", test, part(), part()),
            call("diff", part(), name("z")),
            call("limit", part(), name("z"), name("inf")),
            call("P", name("on"), part()),
            call("hyper", Node("list"), Node("list", children=(part(), part())), part()),
            call("subs", call("diff", call("G", name("x")), name("x")), name("x"), call("abs", part())),
        ]
    )


def _normal(node):
    """The tree without the grouping of products and the places of signs, which print alike."""
    if node.kind in ("name", "number"):
        return sp.Symbol(node.text)
    first, *others = parts = [_normal(child) for child in node.children] or [sp.S.Zero]
    steps = list(zip(node.operators, others, strict=False))
    if node.kind == "sum":
        return sp.Function("plus")(first, *(x if sign == "+" else -x for sign, x in steps))
    if node.kind == "product":
        return sp.Mul(first, *(x if sign == "*" else 1 / x for sign, x in steps))
    return -first if node.kind == "minus" else sp.Function(node.kind + node.text + "".join(node.operators))(*parts)


PLAIN_NAMES = Vocabulary(frozenset(PARAMETERS), frozenset({"n", "z"}), defined={"f": 1}, states=("on", "off"))
PRINTER = Notation().declaring({*PARAMETERS, "n", "z"}, ("on", "off"), ["f"])


def test_a_printed_formula_reads_back_unchanged():
    rng = random.Random(1)
    for _ in range(600):
        tree = _formula(rng, rng.randint(1, 4))
        latex = PRINTER.latex(tree)
        assert _normal(parse_latex(latex, PLAIN_NAMES)) == _normal(tree), latex


def test_damaged_latex_is_refused_or_read_whole():
    rng = random.Random(2)
    pieces = [piece for latex, _ in READINGS for piece in re.findall(r"\\[a-zA-Z]+|\\.|.", latex)]
    read = 0
    for _ in range(4000):
        tokens = re.findall(r"\\[a-zA-Z]+|\\.|.", rng.choice(READINGS)[0])
        for _ in range(rng.randint(0, 2)):
            at = rng.randrange(len(tokens) + 1)
            tokens[at : at + rng.randint(0, 2)] = rng.choices(pieces, k=rng.randint(0, 2))
        # A marker is put in anywhere: if the text is still read, the marker must be in the tree.
        tokens.insert(rng.randrange(len(tokens) + 1), rng.choice([" 987 ", r" \xi "]))
        latex = "".join(tokens)
        try:
            tree = parse_latex(latex, Vocabulary(**{**_fields(NAMES), "parameters": NAMES.parameters | {"xi"}}))
        except InputError:
            continue
        read += 1
        is_no_mathematics = re.search(
            r"(\\label\{[^}]*|\\color\{[^}]*|brace.*_.*)(987|xi)|\{array\}\s*(\{[^}]*)?(987|\\xi)", latex
        )
        assert is_no_mathematics or {"987", "xi"} & {part.text for part in walk(tree)}, latex
    assert read > 300


def _fields(vocabulary):
    return {field: getattr(vocabulary, field) for field in vocabulary.__dataclass_fields__}


@pytest.mark.parametrize(
    ("typed", "usual"),
    [
        ("a = b", "a == b"),
        ("n! = 2^n!/(n + 1)!^2", "factorial(n) == 2^factorial(n)/factorial(n + 1)^2"),
        ("n!=3 && a < b || a > 2", "n != 3 and a < b or a > 2"),
        ("ln(a) + pochhammer(a, n) + e^a + gamma(b) + a²", "log(a) + rf(a, n) + exp(a) + Gamma(b) + a^2"),
        ("Hypergeometric1F1[a, b, -a]*Exp[a]*Log[2, a]*Pi", "hyp1f1(a, b, -a)*exp(a)*log(a)/log(2)*pi"),
        (
            "HypergeometricPFQ[{a, 1}, {b, 3}, a] + Hypergeometric0F1[a, b]",
            "hyper([a, 1], [b, 3], a) + hyper([], [a], b)",
        ),
        ("Gamma[a, b] + BesselK[1, a] + Pochhammer[a, n]", "gammainc(a, b) + besselk(1, a) + rf(a, n)"),
        ("Sum[a^k/k!, {k, 0, Infinity}]", "sum(a^k/factorial(k), k, 0, inf)"),
        ("Sum(hyper((k,), (), a), (k, 0, oo))", "sum(hyper([k], [], a), k, 0, inf)"),
        ("Eq(D[a^3, {a, 2}], Derivative(a^2, a))", "diff(a^3, a, 2) == diff(a^2, a)"),
        ("subs(x^2 + a, x, b)", "b^2 + a"),
    ],
)
def test_the_plain_grammar_takes_other_spellings(typed, usual):
    scope = Scope({letter: sp.Symbol(letter, positive=True) for letter in "abn"}, decide=False)
    assert str(meaning(parse_formula(typed), scope)) == str(meaning(parse_formula(usual), scope))


def test_a_declared_name_wins_over_another_spelling():
    scope = Scope({letter: sp.Symbol(letter) for letter in ("e", "Pi", "gamma")})
    assert read_value("e^2*Pi", scope) == sp.Symbol("e") ** 2 * sp.Symbol("Pi")
    for text in ("gamma(2) > 0", "subs(e, e, 1) > 0"):
        with pytest.raises(InputError):
            read_condition(text, scope)


@pytest.mark.parametrize("statement", [r"$\langle n^2 \rangle = \langle n \rangle^2$", "expectation(b^2) == b^2"])
def test_a_mean_must_hold_a_count(statement):
    """An author's n is the count, and b the size of a burst. Read as constants, both would be proved."""
    with pytest.raises(InputError, match="holds no count"):
        derive.solve("bursty").check(statement)
