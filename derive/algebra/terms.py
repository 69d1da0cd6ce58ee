"""Sums of exponentials in normal form, and the shapes in which a theorist would print them."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from derive.algebra.field import coefficients, shorter, tidy
from derive.algebra.linear import add
from derive.algebra.rational import TooLarge
from derive.language.functions import tree_size

MAX_TERMS = 600
# (exponent, rest) -> coefficient, for the sum of coefficient x exp(exponent) x rest.
Terms = dict[tuple[sp.Expr, sp.Expr], sp.Expr]


def exponential_terms(expression: sp.Expr, *variables: sp.Symbol) -> Terms:
    """With the sums that hold a variable multiplied out. No coefficient holds one. Raises TooLarge."""
    if isinstance(expression, sp.exp):
        return {(sp.expand_mul(expression.exp), sp.S.One): sp.S.One}
    if expression.is_Mul:
        return _product([exponential_terms(factor, *variables) for factor in expression.args])
    if not expression.has(*variables):
        return {(sp.S.Zero, sp.S.One): expression}
    if expression.is_Add:
        total: Terms = {}
        for term in expression.args:
            for key, coefficient in exponential_terms(term, *variables).items():
                add(total, key, coefficient)
        return total
    if expression.is_Pow and expression.base.is_Add and expression.exp.is_Integer and 0 < expression.exp < MAX_TERMS:
        return _product([exponential_terms(expression.base, *variables)] * int(expression.exp))
    if expression.is_Pow and not expression.base.has(*variables):
        return {(sp.expand_mul(expression.exp * sp.log(expression.base)), sp.S.One): sp.S.One}
    return {(sp.S.Zero, expression): sp.S.One}


def _product(factors: Sequence[Terms]) -> Terms:
    total: Terms = {(sp.S.Zero, sp.S.One): sp.S.One}
    for factor in factors:
        earlier, total = total, {}
        for (exponent, rest), coefficient in earlier.items():
            for (other_exponent, other_rest), other in factor.items():
                add(total, (exponent + other_exponent, rest * other_rest), coefficient * other)
        if len(total) > MAX_TERMS:
            raise TooLarge
    return total


def shortest(expression: sp.Expr) -> sp.Expr:
    """A rational function in lowest terms. Anything else is tidied only if that makes it no longer."""
    tidied = shorter(expression)
    if not expression.atoms(sp.Function):
        return tidied
    form = min(tidied, expression, key=lambda each: tree_size(each, {}))
    differences = [factor for factor in sp.Mul.make_args(form) if factor.is_Add and factor.has(sp.exp)]
    if form.is_Mul and form.as_coeff_Mul()[0] < 0 and differences:  # 1 - exp(-t), and not -(exp(-t) - 1)
        return sp.Mul(-1, *(-factor if factor is differences[0] else factor for factor in form.args))
    return form


def gathered(expression: sp.Expr, *variables: sp.Symbol) -> sp.Expr:
    """With one compact coefficient for each function of the variables, and one exponential in each product."""
    try:
        terms = exponential_terms(expression, *variables)
    except TooLarge:
        return expression
    sums: dict[sp.Expr, sp.Expr] = {}
    for (exponent, rest), coefficient in terms.items():
        add(sums, rest, shortest(coefficient) * sp.exp(exponent))
    return sp.Add(*(shortest(coefficient) * rest for rest, coefficient in sums.items()))


def in_unit_form(expression: sp.Expr, *variables: sp.Symbol) -> sp.Expr:
    """A rational function in factors, of which those that hold a variable are 1 where the variables are 0."""
    constant, factors = sp.S.One, []
    for factor in sp.Mul.make_args(tidy(expression)):
        base, exponent = factor.as_base_exp()
        unit = base.xreplace(dict.fromkeys(variables, sp.S.Zero)) if base.is_Add else sp.S.Zero
        if unit == 0:
            constant *= factor
        else:
            constant *= unit**exponent
            factors.append(
                (1 + gathered(sp.Add(*(x for x in base.args if x.has(*variables))) / unit, *variables)) ** exponent
            )
    return sp.Mul(tidy(constant), *factors)


def exponential(logarithm: sp.Expr) -> sp.Expr:
    """exp(logarithm), with each term c log(x) as the power x^c."""
    powers: dict[sp.Expr, sp.Expr] = {}
    rest = []
    for term in sp.Add.make_args(logarithm):
        logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)]
        if len(logs) == 1:
            add(powers, logs[0].args[0], term / logs[0])
        else:
            rest.append(term)
    return sp.Mul(sp.exp(sp.Add(*rest)), *(base ** shortest(power) for base, power in powers.items()))


class Hypergeometric(NamedTuple):
    """pFq(upper; lower; scale x), with the exponential as 0F0 and a power as 1F0."""

    upper: tuple[sp.Expr, ...]
    lower: tuple[sp.Expr, ...]
    scale: sp.Expr

    def times(self, upper: Sequence[sp.Expr], lower: Sequence[sp.Expr]) -> "Hypergeometric":
        """With these further parameters."""
        return Hypergeometric((*self.upper, *upper), (*self.lower, *lower), self.scale)

    @property
    def has_value(self) -> bool:
        """Whether the series converges somewhere, and divides by no 0."""
        return len(self.upper) <= len(self.lower) + 1 and not any(b.is_Integer and b <= 0 for b in self.lower)

    def at(self, x: sp.Expr) -> sp.Expr:
        argument = self.scale * x
        if argument == 0 or 0 in self.upper:
            return sp.S.One
        function = sp.hyper(self.upper, self.lower, argument)
        if function.bq:
            return function
        return (1 - argument) ** -function.ap[0] if function.ap else sp.exp(argument)


def as_hypergeometric(expression: sp.Expr, x: sp.Symbol) -> Hypergeometric | None:
    """If the expression is one such function of a multiple of x."""
    upper: tuple[sp.Expr, ...]
    lower: tuple[sp.Expr, ...]
    if isinstance(expression, sp.exp):
        upper, lower, argument = (), (), expression.exp
    elif isinstance(expression, sp.hyper):
        upper, lower, argument = tuple(expression.ap), tuple(expression.bq), expression.argument
    elif expression.is_Pow:
        upper, lower, argument = (-expression.exp,), (), 1 - expression.base
    else:
        return None
    line = coefficients(argument, x)
    if not line or len(line) != 2 or line[0] != 0 or sp.Tuple(*upper, *lower).has(x):
        return None
    return Hypergeometric(upper, lower, line[1])
