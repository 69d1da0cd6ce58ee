"""Definite integrals along a characteristic: done where elementary or hypergeometric, and otherwise left standing."""

import math
from collections.abc import Sequence

import sympy as sp
from sympy.simplify.fu import TR8

from derive.algebra.field import Field, sign, tidy
from derive.algebra.rational import Ratio, TooLarge
from derive.algebra.terms import as_hypergeometric, exponential_terms, in_unit_form, shortest

Y = sp.Dummy("y", positive=True)  # stands for exp(-rate x)
_VARIABLES = [sp.Dummy(name, positive=True) for name in ("r", "q", *(f"r{depth}" for depth in range(2, 40)))]


def integral(integrand: sp.Expr, x: sp.Symbol, low: sp.Expr, high: sp.Expr, shifts: Sequence[sp.Symbol]) -> sp.Expr:
    """Of a function that is finite on the range; if `high` is oo, it must be known to decay exponentially.

    `shifts` are the variables of a generating function, less 1. The argument of each logarithm is 1 where they are 0.

    >>> x, u, v = sp.symbols("x u v", positive=True)
    >>> integral(u * sp.exp(-v * x) / (1 - u * sp.exp(-v * x)), x, 0, sp.oo, [u])
    -log(1 - u)/v
    """
    if integrand == 0 or low == high:
        return sp.S.Zero
    try:
        for method in (_of_rational_function, _term_by_term):
            if (found := method(integrand, x, sp.S(low), sp.S(high), shifts)) is not None:
                return found
    except TooLarge:
        pass
    constant, varying = integrand.as_independent(x, as_Add=False)
    variable = _VARIABLES[len(varying.atoms(sp.Integral))]
    return constant * sp.Integral(varying.xreplace({x: variable}), (variable, low, high))


def in_one_exponential(expression: sp.Basic, x: sp.Symbol) -> tuple[sp.Expr, sp.Basic] | None:
    """A rate, and the expression in Y = exp(-rate x); None unless x stands only in positive powers of such a Y."""
    parts = sorted((part for part in expression.atoms(sp.exp) if part.has(x)), key=sp.default_sort_key)
    rates = {part: tidy(-part.exp.diff(x)) for part in parts}
    if not rates or any(rate.has(x) or rate == 0 for rate in rates.values()):
        return None
    ratios = {part: tidy(rate / rates[parts[0]]) for part, rate in rates.items()}
    if not all(ratio.is_Rational and ratio > 0 and max(ratio.p, ratio.q) <= 100 for ratio in ratios.values()):
        return None
    steps = math.lcm(*(ratio.q for ratio in ratios.values()))
    # SymPy cancels exp(a) exp(-a) only where a is no sum.
    first = {part: sp.expand_power_exp(sp.exp(sp.expand_mul(part.exp.xreplace({x: sp.S.Zero})))) for part in parts}
    found = expression.xreplace({part: first[part] * Y ** (ratios[part] * steps) for part in parts})
    return None if found.has(x) else (rates[parts[0]] / steps, found)


def _term_by_term(
    integrand: sp.Expr, x: sp.Symbol, low: sp.Expr, high: sp.Expr, _shifts: Sequence[sp.Symbol]
) -> sp.Expr | None:
    plain = integrand.replace(lambda part: isinstance(part, sp.sinh | sp.cosh), lambda part: part.rewrite(sp.exp))
    parts = []
    for (exponent, rest), coefficient in exponential_terms(plain, x).items():
        if (coefficient := shortest(coefficient)) == 0:
            continue
        varying = sp.Add(*(term for term in sp.Add.make_args(exponent) if term.diff(x).has(x)))
        exponent, rate = exponent - varying, tidy((varying - exponent).diff(x))
        factor = _antiderivative(rate, rest * sp.exp(varying), x)
        if factor is None or (high is sp.oo and sign(rate) in (0, -1)):
            return None
        upper, lower = (
            sp.S.Zero
            if end is sp.oo
            else factor.xreplace({x: end}) * sp.exp(sp.expand_mul(exponent.xreplace({x: end})))
            for end in (high, low)
        )
        parts.append(coefficient * shortest(upper - lower))
    return sp.Add(*parts)


def _antiderivative(rate: sp.Expr, function: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The f for which exp(-rate x) f has the derivative exp(-rate x) function."""
    total = []
    for (_, rest), weight in exponential_terms(TR8(function), x).items() if _is_wave(function, x) else ():
        power, wave = rest.as_independent(sp.sin, sp.cos, as_Add=False)
        degree = sp.degree(power, x)
        if wave == 1 and rate == 0:
            total.append(weight * x * power / (degree + 1))
            continue
        if wave != 1 and not (isinstance(wave, sp.sin | sp.cos) and not wave.args[0].diff(x).has(x)):
            return None
        frequency = 0 if wave == 1 else wave.args[0].diff(x)
        while power != 0:  # by parts
            wave = -(rate * wave + wave.diff(x)) / (rate**2 + frequency**2)
            total.append(weight * power * wave)
            power = -power.diff(x)
    if total:
        return sp.Add(*total)
    single = (
        in_one_exponential(function.args[-1] if not function.is_Pow else function.base, x) if function.args else None
    )
    if single is None or rate == 0 or not (function.is_Pow or isinstance(function, sp.exp | sp.hyper)):
        return None
    decay, inner = single
    rebuilt = inner**function.exp if function.is_Pow else function.func(*function.args[:-1], inner)
    series, ratio = None if rebuilt.has(x) else as_hypergeometric(rebuilt, Y), tidy(rate / decay)
    if series is None or not (series := series.times([ratio], [1 + ratio])).has_value:
        return None
    return -series.at(sp.exp(-decay * x)) / rate


def _is_wave(function: sp.Expr, x: sp.Symbol) -> bool:
    """Whether it is a polynomial in x and in sines and cosines."""
    waves = dict.fromkeys(function.atoms(sp.sin, sp.cos), x)
    return bool(function.xreplace(waves).is_polynomial(x))


def _of_rational_function(
    integrand: sp.Expr, x: sp.Symbol, low: sp.Expr, high: sp.Expr, shifts: Sequence[sp.Symbol]
) -> sp.Expr | None:
    """Of a function of x, or of one exponential, that has poles and only linear ones: by partial fractions."""
    if single := in_one_exponential(integrand, x):
        rate, function = single[0], -single[1] / (single[0] * Y)
        ends = [sp.S.Zero if end is sp.oo else sp.exp(sp.expand_mul(-rate * end)) for end in (high, low)]
        has_poles = not single[1].is_polynomial(Y)
    else:
        function, ends = integrand.xreplace({x: Y}), [high, low]
        has_poles = not function.is_polynomial(Y)
    if not has_poles or sp.oo in ends or not function.is_rational_function(Y):
        return None
    field = Field([function, Y])
    rest, y = field.of(function), field.of(Y)
    logarithms, rational = [], field.zero
    for powers, multiplicity in field.factors(rest.denominator, Y):
        if len(powers) > 2:
            return None
        pole = -powers[0] / powers[1]
        for order in range(multiplicity, 0, -1):
            weight = field.substituted(rest * (y - pole) ** order, Y, pole)
            rest -= weight / (y - pole) ** order
            if order > 1:
                rational += weight / (y - pole) ** (order - 1) / field.of(1 - order)
        residue, line = field.expression(weight), field.expression(y - pole)
        if (residue.has(*shifts) and (line.has(*shifts) or not residue.is_polynomial(*shifts))) or (
            not pole and 0 in ends
        ):
            return None
        quotient = in_unit_form(line.xreplace({Y: ends[0]}) / line.xreplace({Y: ends[1]}), *shifts)
        flipped = quotient.is_Pow and quotient.exp == -1
        logarithms.append(-residue * sp.log(1 / quotient) if flipped else residue * sp.log(quotient))
    for power, weight in enumerate(field.powers(rest.numerator, Y) if rest else [], 1):
        rational += weight / Ratio(rest.denominator) * y**power / field.of(power)
    upper, lower = (field.expression(rational).xreplace({Y: end}) for end in ends)
    return sp.Add(in_unit_form(upper - lower, *shifts), *logarithms)
