"""A formula as a function of one complex ball, as FLINT's integration calls it.

An integral takes thousands of values, so the common operations are put together once, as closures.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import reduce

import sympy as sp
from flint import acb

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Undefined
from derive.algebra.evaluation import Evaluator, Truth, symbols_of
from derive.algebra.special import MEROMORPHIC

# With the flag set, the value is not finite unless the formula is analytic on the whole ball.
Integrand = Callable[[acb, bool], acb]
_NO_VALUE = acb("nan", "nan")


def integrand(formula: sp.Expr, variable: sp.Symbol, at: Evaluator) -> Integrand:
    kind, parts = type(formula), formula.args
    if not (variable in symbols_of(formula) or formula.has(variable)):
        constant = acb(at.value(formula))
        return lambda _x, _analytic: constant
    if formula == variable:
        return lambda x, _analytic: x
    if kind in (sp.Add, sp.Mul):
        operation, inner = operator.add if kind is sp.Add else operator.mul, [integrand(p, variable, at) for p in parts]
        return lambda x, analytic: reduce(operation, [part(x, analytic) for part in inner])
    if kind is sp.Piecewise:
        return _cases(formula, variable, at)
    if kind is sp.Pow and type(parts[0]) not in (sp.gamma, sp.factorial):
        base, exponent = (integrand(part, variable, at) for part in parts)
        if not parts[1].has(variable) and (whole := balls.integer(at.value(parts[1]))) is not None:
            # The reciprocal of a wide ball's power is seldom finite.
            return lambda x, analytic: (base(x, analytic) if whole >= 0 else 1 / base(x, analytic)) ** abs(whole)
        return lambda x, analytic: base(x, analytic).pow(exponent(x, analytic), analytic)
    if kind in (sp.exp, sp.log) or kind in MEROMORPHIC:
        argument = integrand(parts[0], variable, at)
        if kind is sp.log:
            return lambda x, analytic: argument(x, analytic).log(analytic)
        function = acb.exp if kind is sp.exp else MEROMORPHIC[kind][0]
        return lambda x, analytic: function(y) if (y := argument(x, analytic)).is_finite() else _NO_VALUE

    def by_evaluator(x: acb, analytic: bool) -> acb:
        try:
            return acb(_around(at, variable, x, analytic).value(formula))
        except (Undefined, Imprecise):
            return _NO_VALUE

    return by_evaluator


def _around(at: Evaluator, variable: sp.Symbol, x: acb, analytic: bool) -> Evaluator:
    there = at.indexed(variable, x)
    if analytic:
        there.on_disc = at.on_disc | {variable}
    return there


def _cases(choice: sp.Piecewise, variable: sp.Symbol, at: Evaluator) -> Integrand:
    """Where branches meet, the function is not analytic, and its values are among theirs."""
    branches = []
    for piece, test in choice.args:
        try:
            branches.append((integrand(piece, variable, at), test))
        except Undefined:
            branches.append((lambda _x, _analytic: _NO_VALUE, test))

    def value(x: acb, analytic: bool) -> acb:
        there, possible = _around(at, variable, x, analytic), []
        for piece, test in branches:
            truth = Truth.UNKNOWN
            with suppress(Undefined, Imprecise):
                truth = there.truth(test)
            if truth is not Truth.FALSE:
                possible.append(piece(x, analytic))
            if truth is Truth.TRUE:
                is_valid = all(each.is_finite() for each in possible) and not (analytic and len(possible) > 1)
                return reduce(acb.union, possible) if is_valid else _NO_VALUE
        return _NO_VALUE

    return value
