"""Sums of powers, exponentials and waves in time, and their Laplace transforms, which are rational functions of S."""

import math
from collections.abc import Iterable

import sympy as sp

from derive.algebra.field import Field, coefficients, tidy
from derive.algebra.rational import Ratio
from derive.algebra.roots import Root
from derive.errors import NotDerived

S = sp.Dummy("s")
_X = sp.Dummy("x")  # a root, or the imaginary unit
MAX_ROOTS = 40
MAX_SIZE = 200_000  # roughly, the symbols in a sum over the roots of one polynomial


class NoTransform(NotDerived):
    """A function of time has no rational transform."""


def transform_field(expressions: Iterable[sp.Expr], time: sp.Symbol) -> Field:
    """It holds the transforms of these expressions, and of their products."""
    expressions = list(expressions)
    functions = sp.Tuple(*expressions).atoms(sp.exp, sp.sin, sp.cos)
    lines = [line for function in functions if function.has(time) and (line := _line(function, time))]
    constants = [x for phase, slope in lines for x in (slope, sp.exp(phase), sp.cos(phase), sp.sin(phase))]
    return Field([S, _X, *expressions, *constants])


def _line(function: sp.Expr, time: sp.Symbol) -> list[sp.Expr] | None:
    line = coefficients(function.args[0], time)
    return line if line and len(line) == 2 else None


def multiplied(field: Field, transform: Ratio, factor: sp.Expr, time: sp.Symbol) -> Ratio:
    """The transform of factor(t) x(t), from that of x."""
    if not factor.has(time):
        return transform * field.of(factor)
    if factor == time:
        return -field.derivative(transform, S)
    if factor.is_Add:
        return sum((multiplied(field, transform, term, time) for term in factor.args), field.zero)
    if factor.is_Mul or (factor.is_Pow and factor.exp.is_Integer and factor.exp > 0):
        for part in factor.args if factor.is_Mul else [factor.base] * int(factor.exp):
            transform = multiplied(field, transform, part, time)
        return transform
    if not isinstance(factor, sp.exp | sp.sin | sp.cos) or not (line := _line(factor, time)):
        raise NoTransform
    phase, slope = line
    if isinstance(factor, sp.exp):
        return field.of(sp.exp(phase)) * field.substituted(transform, S, field.of(S - slope))
    shifted = field.substituted(transform, S, field.of(S - slope * _X))
    cosine, sine = _rationalised(field, shifted, [field.one, field.zero])
    along, across = field.of(sp.cos(phase)), field.of(sp.sin(phase))
    return along * cosine - across * sine if isinstance(factor, sp.cos) else along * sine + across * cosine


def _remainder(field: Field, powers: list[Ratio], monic: list[Ratio]) -> list[Ratio]:
    """Modulo x^d + monic[d - 1] x^(d - 1) + ... + monic[0]."""
    powers = powers + [field.zero] * (len(monic) - len(powers))
    while len(powers) > len(monic):
        top = powers.pop()
        powers[-len(monic) :] = [x - top * c for x, c in zip(powers[-len(monic) :], monic, strict=True)]
    return powers


def _rationalised(field: Field, ratio: Ratio, monic: list[Ratio]) -> tuple[Ratio, Ratio]:
    """A function of a root x of a quadratic as a + b x."""
    (a, b), (c, d) = (_remainder(field, field.powers(x, _X), monic) for x in (ratio.numerator, ratio.denominator))
    constant, slope = monic
    conjugate = c - d * slope
    norm = c * conjugate + d * d * constant
    return (a * conjugate + b * d * constant) / norm, (b * c - a * d) / norm


def inverse_transform(field: Field, transform: Ratio, time: sp.Expr) -> sp.Expr:
    """The function of time > 0, as the sum of the residues. `field` is a `transform_field`.

    >>> t = sp.Symbol("t")
    >>> field = transform_field([], t)
    >>> inverse_transform(field, field.of(1 / (S * (S + 2) ** 2)), t)
    -t*exp(-2*t)/2 + 1/4 - exp(-2*t)/4
    """
    factors = sorted(field.factors(transform.denominator, S), key=lambda f: sum(len(x.numerator) for x in f[0]))
    roots = sum(len(powers) - 1 for powers, _ in factors if len(powers) > 2)
    if roots > MAX_ROOTS:
        raise NotDerived(f"it is a sum over {roots} roots of polynomials, and the limit is {MAX_ROOTS}")
    for powers in (powers for powers, _ in factors if len(powers) > 2):
        # Each root is written with its polynomial, wherever it stands.
        written = sum(len(x.numerator) * (1 + len(x.generators)) for x in powers)
        if (len(powers) - 1) * written * (len(transform.numerator) + len(powers)) > MAX_SIZE:
            raise NotDerived(f"it is a sum over {roots} roots of long polynomials; give some rates values")
    terms, named = [], list[list[Ratio]]()
    for powers, multiplicity in factors:
        monic = [power / powers[-1] for power in powers[:-1]]
        for k, weight in enumerate(_residues(field, transform, monic, multiplicity)):
            terms += [term * time**k for term in _over_roots(field, weight, monic, named, time)] if weight else []
    return sp.Add(*terms)


def _polynomial(monic: list[Ratio], x: Ratio) -> Ratio:
    value = x.lift(1)
    for coefficient in reversed(monic):
        value = value * x + coefficient
    return value


def _residues(field: Field, transform: Ratio, monic: list[Ratio], multiplicity: int) -> list[Ratio]:
    """The weights of exp(x t), t exp(x t), ..., in a root x of one factor of the denominator."""
    s, x = field.of(S), field.of(_X)
    regular = transform * _polynomial(monic, s) ** multiplicity
    if len(monic) > 1:
        regular /= ((_polynomial(monic, s) - _polynomial(monic, x)) / (s - x)) ** multiplicity
    weights = []
    for order in range(multiplicity):
        regular = field.derivative(regular, S) if order else regular
        value = field.substituted(regular, S, x if len(monic) > 1 else -monic[0])
        weights.append(value / (math.factorial(order) * math.factorial(multiplicity - 1 - order)))
    return weights[::-1]


def _over_roots(
    field: Field, weight: Ratio, monic: list[Ratio], named: list[list[Ratio]], time: sp.Expr
) -> list[sp.Expr]:
    """weight(x) exp(x t) for each root x. A polynomial that is a shift of a `named` one has that one's roots."""
    if len(monic) == 1:
        return [field.expression(weight) * sp.exp(-field.expression(monic[0]) * time)]
    if len(monic) == 2 and (pair := _quadratic_pair(field, weight, monic, time)):
        return pair
    x = field.of(_X)
    for known in [*named, monic]:
        shift = (known[-1] - monic[-1]) / len(monic)
        if len(known) == len(monic) and _polynomial(known, x) == _polynomial(monic, x + shift):
            break
    named.append(known)
    value = field.expression(field.substituted(weight, _X, shift - x))
    arguments = list(map(field.expression, known))
    roots = (Root(k, *arguments) for k in range(len(known)))
    return [value.xreplace({_X: root}) * sp.exp((field.expression(shift) - root) * time) for root in roots]


def _quadratic_pair(field: Field, weight: Ratio, monic: list[Ratio], time: sp.Expr) -> list[sp.Expr] | None:
    """As waves or with a square root, where it is plain whether the roots are real."""
    centre = -monic[1] / 2
    gap = centre * centre - monic[0]
    factors = [part.as_base_exp() for part in sp.Mul.make_args(field.expression(-gap))]
    square = all(base.is_positive if base.is_number else power.is_even for base, power in factors)
    if not square and gap.constant is None:
        return None
    a, b = _rationalised(field, weight, monic)
    even, odd, rate = map(field.expression, (a + b * centre, b, centre))
    if square:
        w = sp.Mul(*(base ** (power / 2) for base, power in factors))
        return [
            2 * even * sp.exp(rate * time) * sp.cos(w * time),
            -2 * odd * w * sp.exp(rate * time) * sp.sin(w * time),
        ]
    half = sp.sqrt(field.expression(gap))
    return [(even + side * odd * half) * sp.exp((rate + side * half) * time) for side in (1, -1)]


def rational_integral(integrand: sp.Expr, x: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> sp.Expr | None:
    """With no pole between the ends. None unless the integrand vanishes far out, and its poles are rational."""
    field = Field([S, _X, integrand := integrand.xreplace({x: S})])
    ratio, terms = field.of(integrand), []
    factors = field.factors(ratio.denominator, S)
    if not integrand.is_rational_function(S) or field.leading(ratio, S)[0] >= 0 or any(len(f) > 2 for f, _ in factors):
        return None
    for (constant, slope), multiplicity in factors:
        near, far = (end + field.expression(constant / slope) for end in (lower, upper))
        for k, weight in enumerate(_residues(field, ratio, [constant / slope], multiplicity)):
            rise = math.factorial(k - 1) * (near**-k - far**-k) if k else sp.log(far / near)
            terms.append(field.expression(weight) * rise)
    return sp.Add(*terms)


def at_zero(field: Field, transform: Ratio) -> Ratio | None:
    """None at a pole."""
    numerator, denominator = (field.powers(side, S) for side in (transform.numerator, transform.denominator))
    return (numerator[0] if numerator else field.zero) / denominator[0] if denominator[0] else None


def on_imaginary_axis(field: Field, transform: Ratio, frequency: sp.Expr) -> sp.Expr:
    """The real part at S = i x frequency."""
    even = (transform + field.substituted(transform, S, -field.of(S))) / 2
    square = -(field.of(_X) ** 2)
    numerator, denominator = (
        sum((c * square**k for k, c in enumerate(field.powers(side, S)[::2])), field.zero)
        for side in (even.numerator, even.denominator)
    )
    factors = [part.as_base_exp() for part in sp.Mul.make_args(field.expression(numerator / denominator))]
    return sp.Mul(*(_by_powers(base) ** power for base, power in factors)).xreplace({_X: frequency})


def _by_powers(polynomial: sp.Expr) -> sp.Expr:
    return sp.Add(*(tidy(c) * _X**k for k, c in enumerate(coefficients(polynomial, _X) or ())))
