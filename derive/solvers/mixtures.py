"""The mean of a generating function over a variable that is drawn once for each cell."""

import sympy as sp

from derive.algebra.field import coefficients
from derive.algebra.rational import TooLarge
from derive.algebra.terms import Hypergeometric, as_hypergeometric, exponential_terms, shortest
from derive.model.records import Extrinsic
from derive.solvers.extrinsic import standing_mean


def mixed(function: sp.Expr, variable: Extrinsic) -> sp.Expr:
    """In closed form where each term is a hypergeometric function of the variable; else an integral left standing.

    >>> s, u, k, q = sp.symbols("s u k q", positive=True)
    >>> mixed(sp.exp(-s * u), Extrinsic(s, "gamma", (k, q)))
    (q*u + 1)**(-k)
    """
    x = variable.symbol
    if not function.has(x):
        return function
    if isinstance(function, sp.Piecewise) and not any(condition.has(x) for _, condition in function.args):
        return sp.Piecewise(*((mixed(branch, variable), condition) for branch, condition in function.args))
    try:
        terms = exponential_terms(function, x).items()
        means = [(weight, _mean(variable, exponent, rest)) for (exponent, rest), weight in terms]
        if all(mean is not None for _, mean in means):
            return sp.Add(*(weight * mean for weight, mean in means))
    except TooLarge:
        pass
    return standing_mean(variable, function)


def _mean(variable: Extrinsic, exponent: sp.Expr, rest: sp.Expr) -> sp.Expr | None:
    """Of exp(exponent) rest, where the rest is a power of the variable times at most one other function."""
    x, (first, second) = variable.symbol, variable.arguments
    powers = rest.as_powers_dict()
    order = sp.S(powers.get(x, 0))
    line = coefficients(exponent, x)
    if line is None or len(line) > 2 or not order.is_Integer or order < 0:
        return None
    constant, slope = sp.exp(exponent.xreplace({x: sp.S.Zero})), sp.Add(*line[1:])
    others = rest / x**order
    series = Hypergeometric((), (), sp.S.Zero) if others == 1 else as_hypergeometric(others, x)
    if series is None:
        return None
    if variable.distribution == "gamma":
        base, series = 1 - second * slope, series.times([first + order], [])
        weight = sp.rf(first, order) * second**order * base ** (-first - order)
        return constant * weight * series.at(shortest(second / base)) if series.has_value else None
    if variable.distribution == "beta" and (others == 1 or slope == 0):
        series = Hypergeometric((), (), slope) if others == 1 else series
        weight = sp.rf(first, order) / sp.rf(first + second, order)
        return constant * weight * series.times([first + order], [first + second + order]).at(sp.S.One)
    return None
