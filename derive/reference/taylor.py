"""Formulas as functions of FLINT's balls and power series, and differential equations solved by such series."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import getcontext

import sympy as sp
from flint import arb, arb_series, ctx, fmpq

from derive.reference.limits import Undecided, check_time
from derive.reference.rates import rational

Analytic = Callable[[Sequence[arb | arb_series]], arb | arb_series]
_MOST_STEPS = 400
_FUNCTIONS: dict[type, Callable[..., arb | arb_series]] = {
    sp.Add: lambda *terms: functools.reduce(operator.add, terms),
    sp.Mul: lambda *factors: functools.reduce(operator.mul, factors),
    sp.Pow: lambda base, exponent: (base.log() * exponent).exp(),
    sp.sinh: lambda x: (x.exp() - (-x).exp()) / 2,
    sp.cosh: lambda x: (x.exp() + (-x).exp()) / 2,
    sp.tanh: lambda x: 1 - 2 / ((2 * x).exp() + 1),
    **{kind: operator.methodcaller(kind.__name__) for kind in (sp.exp, sp.log, sp.sin, sp.cos, sp.erf, sp.gamma)},
}


@contextmanager
def series_of(terms: int) -> Iterator[None]:
    """FLINT's settings for series of this length, in the working precision."""
    cap, ctx.cap = ctx.cap, terms
    try:
        with ctx.workprec(4 * getcontext().prec):
            yield
    finally:
        ctx.cap = cap


def analytic(formula: sp.Expr, variables: Sequence[sp.Symbol]) -> Analytic:
    if formula.is_number:
        constant = arb(rational(formula))
        return lambda _: constant
    if formula.is_Symbol:
        return operator.itemgetter(variables.index(formula))
    parts = [analytic(argument, variables) for argument in formula.args if type(formula) in _FUNCTIONS]
    if not parts:
        raise Undecided(f"the reference has no Taylor series for {type(formula).__name__} in a rate")
    if formula.is_Pow and formula.exp.is_Integer and abs(power := int(formula.exp)) <= 64:
        times = _FUNCTIONS[sp.Mul]
        if power > 0:
            return lambda values: times(*[parts[0](values)] * power)
        return lambda values: 1 / times(*[parts[0](values)] * -power)
    function = _FUNCTIONS[type(formula)]
    return lambda values: function(*[part(values) for part in parts])


def coefficients(function: Analytic, values: Sequence[arb_series], terms: int) -> list[arb]:
    """They are not finite where the function is not analytic."""
    try:
        found = function(values)
    except (ValueError, ZeroDivisionError):
        return [arb("nan")] * terms
    return [*(found.coeffs() if isinstance(found, arb_series) else [found]), *[arb(0)] * terms][:terms]


def integrated(
    slopes: Sequence[sp.Expr],
    variables: Sequence[sp.Symbol],
    values: Sequence[arb],
    span: tuple[fmpq, fmpq],
    accuracy: int,
    deadline: float | None,
) -> list[arb]:
    """The solution at the end of the span. The last variable is the time, and has neither a slope nor a value."""
    terms, is_autonomous = accuracy + 4, not sp.Tuple(*slopes).has(variables[-1])
    with series_of(terms):
        functions, time = [analytic(slope, variables) for slope in slopes], arb(span[0])
        for _ in range(_MOST_STEPS):
            check_time(deadline)
            rows = [[value] for value in values]
            for order in range(1, terms):
                series = [arb_series(row, prec=order) for row in (*rows, [time, arb(1)][:order])]
                for row, function in zip(rows, functions, strict=True):
                    row.append((coefficients(function, series, order)[-1] / order).mid())
            if not all(row[-1].is_finite() for row in rows):
                raise Undecided("the rate equations are not smooth along their path")
            allowed = max(1, *map(abs, values)) * arb(10) ** -accuracy
            if is_autonomous and all(abs(row[1]) < allowed for row in rows):
                return list(values)
            left = (span[1] - time).mid()
            late = ((k, abs(row[k])) for row in rows for k in range(terms - 4, terms) if not row[k].is_zero())
            step = min([left, *(((allowed / size).root(k) * 0.7).mid() for k, size in late)])
            values = [functools.reduce(lambda total, term: total * step + term, row[::-1]).mid() for row in rows]
            if step is left:
                return values
            time = (time + step).mid()
    raise Undecided("the rate equations explode, or the time is long beside their fastest rate")
