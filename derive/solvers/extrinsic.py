"""The mean over the cells of a formula that holds extrinsic variables."""

import sympy as sp

from derive.algebra.exponentials import by_cases
from derive.algebra.field import Field, coefficients, positive, written_out, written_terms
from derive.algebra.rational import Ratio, collect
from derive.errors import NotDerived
from derive.model.records import Extrinsic, Model
from derive.solvers.stationary.moments import Formula

_MOST_TERMS = 20_000  # written out; a longer formula takes minutes


def averaged(model: Model, formula: Formula) -> Formula:
    """Powers, and exponentials of a gamma variable, have closed forms. Any other integral is left standing.

    The formula is that of something that is never negative, so where the condition is false its mean is infinite.
    """
    if not model.extrinsic:
        return formula
    if written_terms(formula.expression) > _MOST_TERMS:
        raise NotDerived(
            f"its formula has more than {_MOST_TERMS:,} terms before the mean over the cells; give some rates values"
        )
    expression, conditions = written_out(formula.expression), [written_out(formula.condition)]
    for variable in model.extrinsic:
        if sp.And(*conditions).has(variable.symbol):
            raise NotDerived(f"its formula holds only for some values of the extrinsic variable {variable.symbol}")
        if any(x.has(variable.symbol) for case in expression.atoms(sp.Piecewise) for _, x in case.args):
            expression = standing_mean(variable, expression)
        elif expression.has(variable.symbol):
            expression = by_cases(lambda case, x=variable: _mean(x, case, conditions), expression)  # type: ignore[misc]
    return Formula(expression, sp.And(*conditions))


def standing_mean(variable: Extrinsic, expression: sp.Expr) -> sp.Expr:
    """As an integral left standing. For a lognormal variable, it is over a standard normal one."""
    (first, second), x = variable.arguments, sp.Dummy(variable.symbol.name, positive=True)
    if variable.distribution == "gamma":
        value, limits = x, (0, sp.oo)
        density = x ** (first - 1) * sp.exp(-x / second) / (sp.gamma(first) * second**first)
    elif variable.distribution == "beta":
        value, limits = x, (0, 1)
        density = x ** (first - 1) * (1 - x) ** (second - 1) * sp.gamma(first + second)
        density /= sp.gamma(first) * sp.gamma(second)
    else:
        x, variance = sp.Dummy("xi", real=True), sp.log(1 + second**2)
        value, limits = first * sp.exp(sp.sqrt(variance) * x) / sp.sqrt(1 + second**2), (-sp.oo, sp.oo)
        density = sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi)
    constant, rest = (expression.xreplace({variable.symbol: value}) * density).as_independent(x, as_Add=False)
    return constant * sp.Integral(rest, (x, *limits))


def _mean(variable: Extrinsic, expression: sp.Expr, conditions: list[sp.Basic]) -> sp.Expr:
    symbol, field = variable.symbol, Field([expression, variable.symbol])
    ratio = field.of(expression)
    places = [at for at, x in enumerate(field.generators) if x.has(symbol)]
    functions = {at: field.generators[at] for at in places if field.generators[at] != symbol}
    lines = {at: coefficients(x.args[0], symbol) or [] if isinstance(x, sp.exp) else [] for at, x in functions.items()}
    (below, scale), *others = collect(ratio.denominator, places)
    if (
        others
        or (functions and (below or variable.distribution != "gamma"))
        or any(len(x) != 2 for x in lines.values())
    ):
        return standing_mean(variable, expression)
    terms, place = [], field.generators.index(symbol)
    for exponents, weight in collect(ratio.numerator, places):
        constant, slope = (sp.Add(*(line[k] * exponents.get(at, 0) for at, line in lines.items())) for k in (0, 1))
        moment = _moment(variable, exponents.get(place, 0) - below.get(place, 0), slope)
        conditions.append(moment.condition)
        terms.append(field.expression(Ratio.reduced(weight, scale)) * sp.exp(constant) * moment.expression)
    return sp.Add(*terms)


def _moment(variable: Extrinsic, power: int, slope: sp.Expr) -> Formula:
    """The mean of x^power exp(slope x)."""
    first, second = variable.arguments
    if variable.distribution == "lognormal":
        return Formula(first**power * (1 + second**2) ** (power * (power - 1) // 2))
    finite = sp.And(positive(first + power), variable.distribution == "beta" or positive(1 - second * slope))
    if finite is sp.false:
        return Formula(sp.S.One, sp.false)
    if variable.distribution == "beta":
        return Formula(sp.rf(first, power) / sp.rf(first + second, power), finite)
    return Formula(sp.rf(first, power) * second**power * (1 - second * slope) ** (-first - power), finite)
