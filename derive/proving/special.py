"""Named functions, in terms of exponentials and pFq wherever their parameters allow."""

from collections.abc import Callable

from flint import fmpq

from derive.algebra.rational import Ratio
from derive.proving.case import ANY, NEGATIVE, POSITIVE, Atom, Case, Unprovable
from derive.proving.contiguity import Pfq
from derive.proving.gammas import gamma, reciprocal_gamma
from derive.proving.hypergeometric import MAX_SHIFT, hypergeometric
from derive.proving.powers import Differentiate, exponential, hyperbolic, imaginary_unit, power
from derive.proving.signs import divide, holds, surely


def _sin(case: Case, x: Ratio) -> Ratio:
    unit = imaginary_unit(case)
    return -unit * hyperbolic(case, unit * x, -1)


def _cos(case: Case, x: Ratio) -> Ratio:
    return hyperbolic(case, imaginary_unit(case) * x, 1)


def _erf(case: Case, x: Ratio) -> Ratio:
    half = case.number(fmpq(1, 2))
    return 2 * x / gamma(case, half) * hypergeometric(case, Pfq((half,), (half + 1,), case.reduced(-(x**2))))


def _lower_gamma(case: Case, a: Ratio, x: Ratio) -> Ratio:
    if not (case.is_generic(a) or holds(case, a)):
        raise Unprovable
    return divide(case, power(case, x, a) * hypergeometric(case, Pfq((a,), (a + 1,), -x)), a)


def _upper_gamma(case: Case, a: Ratio, x: Ratio) -> Ratio:
    if case.is_generic(a) or holds(case, a):
        return gamma(case, a) - _lower_gamma(case, a, x)
    return exponential(case, -x) * tricomi(case, 1 - a, 1 - a, x)


def _bessel(case: Case, order: Ratio, x: Ratio, sign: int) -> Ratio:
    """I for the sign 1, and J for -1."""
    if case.is_integer(order) and holds(case, order, NEGATIVE):
        return power(case, case.number(sign), order) * _bessel(case, -order, x, sign)
    series = hypergeometric(case, Pfq((), (order + 1,), case.reduced(sign * x**2 / 4)))
    return power(case, x / 2, order) * reciprocal_gamma(case, order + 1) * series


def _bessel_k(case: Case, order: Ratio, x: Ratio) -> Ratio:
    """At whole orders there is no series, and two neighbours are the basis of the others."""
    if not holds(case, x):
        raise Unprovable
    if case.is_generic(order):
        difference = _bessel(case, -order, x, 1) - _bessel(case, order, x, 1)
        return gamma(case, order) * gamma(case, 1 - order) * difference / 2
    if not case.is_integer(order) or abs(steps := int(order.constant_term.p)) > MAX_SHIFT:
        raise Unprovable
    if steps in (0, 1):
        return case.function(Atom("besselk", (order, x), None, POSITIVE, True, _bessel_k, _bessel_k_derivative))
    way = 1 if steps > 1 else -1
    key = f"K {order} {x}"
    if key not in case.known_functions:
        near, far = (_bessel_k(case, order - way * k, x) for k in (1, 2))
        case.known_functions[key] = far + 2 * way * (order - way) / x * near
    return case.known_functions[key]


def _bessel_k_derivative(case: Case, index: int, differentiate: Differentiate) -> Ratio:
    order, x = case.atoms[index].arguments
    return differentiate(x) * (order / x * case.generator(index) - _bessel_k(case, order + 1, x))


def tricomi(case: Case, a: Ratio, b: Ratio, x: Ratio) -> Ratio:
    """U(a, b, x), for positive x."""
    if not holds(case, x):
        raise Unprovable
    for degree, factor, other in ((a, case.zero, b), (a - b + 1, 1 - b, 2 - b)):
        if degree.integer is not None and degree.integer <= 0:
            polynomial = hypergeometric(case, Pfq((degree, degree - other + 1), (), -(x**-1)))
            return power(case, x, factor - degree) * polynomial
    if case.is_generic(b):
        parts = (
            gamma(case, 1 - lower) * reciprocal_gamma(case, upper - lower + 1) * power(case, x, exponent)
            * hypergeometric(case, Pfq((upper,), (lower,), x))
            for upper, lower, exponent in ((a, b, case.zero), (a - b + 1, 2 - b, 1 - b))
        )  # fmt: skip
        return sum(parts, case.zero)
    if b.integer is not None and b.integer < 1:
        return x ** (1 - b.integer) * tricomi(case, a - b + 1, 2 - b, x)
    signs = POSITIVE if surely(case, a) and case.is_real(b) else ANY
    return case.function(Atom("hyperu", (a, b, x), None, signs, case.is_real(a, b), tricomi, _tricomi_derivative))


def _tricomi_derivative(case: Case, index: int, differentiate: Differentiate) -> Ratio:
    a, b, x = case.atoms[index].arguments
    if differentiate(a) or differentiate(b):
        raise Unprovable
    return -a * differentiate(x) * tricomi(case, a + 1, b + 1, x)


def q_pochhammer(case: Case, x: Ratio, q: Ratio) -> Ratio:
    """The product of 1 - x q^j over j >= 0, for 0 < q < 1."""
    if not (holds(case, q) and holds(case, 1 - q)):
        raise Unprovable
    if not x:
        return case.one
    for index, atom in case.of_kind("q-product"):
        known = atom.arguments[0]
        for shift in range(-4, 5) if case.equal(q, atom.arguments[1]) else ():
            if case.equal(x, known * q**shift):
                between = case.product(1 - known * q**j for j in range(min(shift, 0), max(shift, 0)))
                return divide(case, case.generator(index), between) if shift > 0 else case.generator(index) * between
    signs = POSITIVE if surely(case, 1 - x) else ANY
    return case.function(Atom("q-product", (x, q), None, signs, case.is_real(x), q_pochhammer))


# By the names of SymPy's classes.
NAMED: dict[str, Callable[..., Ratio]] = {
    "cosh": lambda case, x: hyperbolic(case, x, 1),
    "sinh": lambda case, x: hyperbolic(case, x, -1),
    "tanh": lambda case, x: divide(case, hyperbolic(case, x, -1), hyperbolic(case, x, 1)),
    "coth": lambda case, x: divide(case, hyperbolic(case, x, 1), hyperbolic(case, x, -1)),
    "cos": _cos,
    "sin": _sin,
    "tan": lambda case, x: divide(case, _sin(case, x), _cos(case, x)),
    "erf": _erf,
    "erfc": lambda case, x: 1 - _erf(case, x),
    "lowergamma": _lower_gamma,
    "uppergamma": _upper_gamma,
    "expint": lambda case, order, x: power(case, x, order - 1) * _upper_gamma(case, 1 - order, x),
    "besseli": lambda case, order, x: _bessel(case, order, x, 1),
    "besselj": lambda case, order, x: _bessel(case, order, x, -1),
    "besselk": _bessel_k,
    "HyperU": tricomi,
}
