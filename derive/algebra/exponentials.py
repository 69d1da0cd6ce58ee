"""The short form of a rational function of exponentials and waves."""

import math
from collections.abc import Callable
from contextlib import suppress

import sympy as sp

from derive.algebra.field import MAX_TIDIED_TERMS, Field, shorter, tidy
from derive.algebra.rational import Polynomial, Ratio, TooLarge, collect
from derive.algebra.roots import Root
from derive.language.functions import tree_size

_HIGHEST_POWER = 12  # of one exponential, for a formula to be factored in it
_MOST_NODES = 6000


def by_cases(change: Callable[[sp.Expr], sp.Expr], expression: sp.Expr) -> sp.Expr:
    """`change` of each case. Cases with the same conditions are merged, and others stay inside."""
    parts = [part for part in expression.atoms(sp.Piecewise) if not part.has(sp.Integral)]
    conditions = {tuple(holds for _, holds in part.args) for part in parts}
    if len(conditions) != 1 or expression.has(sp.Integral):
        return change(expression)
    cases = enumerate(conditions.pop())
    return sp.Piecewise(
        *((change(expression.xreplace({x: x.args[at][0] for x in parts})), holds) for at, holds in cases)
    )


def compact(expression: sp.Expr) -> sp.Expr:
    """Either factored, or with one factored coefficient before each exponential, whichever is shorter.

    >>> t = sp.Symbol("t")
    >>> compact((1 - sp.exp(-2 * t)) / (1 - sp.exp(-t)))
    1 + exp(-t)
    """
    return by_cases(_compact, expression)


def _compact(expression: sp.Expr) -> sp.Expr:
    if not expression.has(sp.exp, sp.sin, sp.cos):
        return shorter(expression)
    if expression.has(Root, sp.Piecewise) or tree_size(expression, {}) > _MOST_NODES:
        return expression
    candidates = [expression]
    with suppress(TooLarge):
        if expression.has(sp.Integral):
            return min(_collected(expression), expression, key=lambda candidate: tree_size(candidate, {}))
        candidates.insert(0, _collected(_in_one_wave(expression)))
        candidates.insert(0, _factored(candidates[0]))
    return min(candidates, key=lambda candidate: tree_size(candidate, {}))


def _in_one_wave(expression: sp.Expr) -> sp.Expr:
    """Waves of twice a frequency, and squares of sines, are written in the cosine of the frequency itself."""
    waves = expression.atoms(sp.sin, sp.cos)
    angles = {wave.args[0] for wave in waves}
    for angle in sorted(angles, key=sp.default_sort_key):
        x = sp.Dummy()
        multiples = {w: w.func(k * x) for w in waves if (k := w.args[0] / angle).is_Integer and 1 < k <= _HIGHEST_POWER}
        expression = expression.xreplace({w: sp.expand_trig(to).xreplace({x: angle}) for w, to in multiples.items()})
    for sine in expression.atoms(sp.sin):
        field = Field([expression, sine, cosine := sp.cos(sine.args[0])])
        ratio, x, square = field.of(expression), field.of(sine), field.of(1 - cosine**2)
        powers = enumerate(field.powers(ratio.numerator, sine))
        reduced = sum((c * x ** (k % 2) * square ** (k // 2) for k, c in powers), field.zero)
        expression = field.expression(reduced / Ratio(ratio.denominator))
    return expression


def _collected(expression: sp.Expr) -> sp.Expr:
    field = Field([expression])
    ratio = field.of(expression)
    places = [at for at, x in enumerate(field.generators) if isinstance(x, sp.exp | sp.sin | sp.cos)]

    def by_function(polynomial: Polynomial, scale: Ratio) -> sp.Expr:
        sums: dict[sp.Expr, Ratio] = {}
        for exponents, coefficient in collect(polynomial, places):
            factors = [field.generators[at] ** power for at, power in exponents.items()]
            exponent = tidy(sp.Add(*(x.args[0] for x in factors if isinstance(x, sp.exp))))
            function = sp.Mul(*(x for x in factors if not isinstance(x, sp.exp)), sp.exp(exponent))
            sums[function] = sums.get(function, field.zero) + Ratio(coefficient)
        return sp.Add(*(field.expression(weight / scale) * function for function, weight in sums.items()))

    if Ratio(ratio.denominator).generators.isdisjoint(places):
        return by_function(ratio.numerator, Ratio(ratio.denominator))
    return by_function(ratio.numerator, field.one) / by_function(ratio.denominator, field.one)


def _factored(expression: sp.Expr) -> sp.Expr:
    """With each exponential as a product of powers of a few, so that factors such as 1 - exp(-v t) show."""
    exponents = {x: sp.expand(x.args[0]).as_coefficients_dict() for x in expression.atoms(sp.exp)}
    steps: dict[sp.Expr, sp.Rational] = {}
    for term in {term for parts in exponents.values() for term in parts}:
        weights = [parts[term] for parts in exponents.values() if term in parts]
        steps[term] = sp.Rational(math.gcd(*(w.p for w in weights)), math.lcm(*(w.q for w in weights)))
        if max(weights) > 0 or -min(weights) > _HIGHEST_POWER * steps[term]:
            return expression
    names = {term: sp.Dummy(str(term)) for term in sorted(steps, key=sp.default_sort_key)}
    products = {x: sp.Mul(*(names[y] ** (-w / steps[y]) for y, w in parts.items())) for x, parts in exponents.items()}
    field = Field([plain := expression.xreplace(products)])
    ratio = field.of(plain)
    if len(ratio.numerator) + len(ratio.denominator) > MAX_TIDIED_TERMS:
        return expression
    meanings = {name: sp.exp(-steps[term] * term) for term, name in names.items()}
    factors, outside = [], sp.S.One
    for base, power in (part.as_base_exp() for part in sp.Mul.make_args(field.expression(ratio))):
        base = _collected(base.xreplace(meanings))
        # 1 - exp(-v t) reads better than its negative.
        if base.is_Add and base.as_independent(sp.exp, as_Add=True)[0].could_extract_minus_sign():
            base, outside = -base, outside * (-1) ** power
        factors.append(base**power)
    return sp.powsimp(sp.Mul(outside, *factors), combine="exp")
