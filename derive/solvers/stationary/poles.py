"""The values of the parameters at which a formula divides by 0, although the quantity itself has a value.

A law is derived for generic rates. Where two of its constants meet, one hypergeometric function turns into another.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import sympy as sp

from derive.algebra.field import Abbreviation, coefficients, sign, tidy
from derive.algebra.rational import TooLarge
from derive.algebra.roots import Root
from derive.model.records import Model
from derive.solvers.stationary.moments import Formula


@dataclass(frozen=True)
class _Bound:
    """An inequality, solved for a parameter: each value that it allows is `inside` or `edge`, in positive symbols."""

    parameter: sp.Symbol
    inside: sp.Expr
    edge: sp.Expr | None


def poles(formula: Formula, model: Model) -> tuple[sp.Basic, ...]:
    """Conditions on the parameters. Where the formula's condition holds and none of these does, it has a value."""
    if formula.condition is sp.false or not model.parameters:
        return ()
    bounds = [bound for relation in sp.And.make_args(formula.condition) if (bound := _bound(relation))]
    bounds.sort(key=str)
    constants = sp.Tuple(*(jump.rate for jump in model.jumps), *(jump.bursts for jump in model.jumps))

    def of_the_rates(part: sp.Expr) -> bool:
        """The functions that a law brings with it make up its normalising constant, which is never 0."""
        names = part.free_symbols - part.atoms(Abbreviation)
        functions = part.atoms(sp.Function) | {power for power in part.atoms(sp.Pow) if not power.exp.is_number}
        return bool(part.free_symbols) and names <= set(model.parameters) and all(map(constants.has, functions))

    found = {
        _vanishing(factor)
        for divisor in _divisors(formula.expression)
        for factor in _factors(divisor)
        if of_the_rates(factor) and _sign(factor, bounds) is None
    }
    for lower in _lower_parameters(formula.expression):
        if lower.has(Root):
            # A polynomial with positive coefficients has no root t = -x >= 0.
            if any(_sign(entry, bounds) != 1 for root in lower.atoms(Root) for entry in root.coefficients):
                found.add(sp.Eq(1 / sp.gamma(lower), 0, evaluate=False))
        elif of_the_rates(lower) and _sign(lower, bounds) != 1:
            found.add(sp.And(lower <= 0, sp.Eq(lower, sp.floor(lower))))
    return tuple(sorted(found - {sp.false}, key=sp.default_sort_key))


def solved_for_a_parameter(pole: sp.Basic) -> tuple[sp.Symbol, sp.Expr] | None:
    """A parameter, and the value that puts it on the pole; one that is plainly positive, if there is one."""
    if not isinstance(pole, sp.Eq):
        return None
    solutions = [(parameter, value) for parameter, value, _ in _linear_solutions(pole.lhs - pole.rhs)]
    return min(solutions, key=lambda solution: sign(solution[1]) != 1, default=None)


def _divisors(expression: sp.Basic) -> set[sp.Expr]:
    return {power.base for power in expression.atoms(sp.Pow) if power.exp.is_negative and power.base.free_symbols}


def _lower_parameters(expression: sp.Basic) -> set[sp.Expr]:
    """Those that must not be 0, -1, -2, ..., without the counts that shift them upwards."""
    lower = [parameter for function in expression.atoms(sp.hyper) for parameter in function.bq]
    lower += [divisor.args[0] for divisor in _divisors(expression) if isinstance(divisor, sp.rf)]
    found = {x.xreplace({count: 0 for count in x.free_symbols if count.is_integer}) for x in lower if x.free_symbols}
    # The poles of b + 1 are among those of b.
    return {x for x in found if not any((x - other).is_Integer and x - other > 0 for other in found)}


def _factors(divisor: sp.Expr) -> list[sp.Expr]:
    """The irreducible ones. One that holds a root of a quadratic is multiplied by its conjugate."""
    if divisor.is_positive:
        return []
    with suppress(TooLarge):
        divisor = tidy(divisor, named=divisor.is_rational_function())
    factors = []
    for factor, exponent in (part.as_base_exp() for part in sp.Mul.make_args(divisor)):
        roots = list(factor.atoms(Root))
        line = coefficients(factor, roots[0]) if len(roots) == 1 and len(roots[0].coefficients) == 2 else None
        if line and len(line) == 2:
            (product, total), (constant, slope) = roots[0].coefficients, line
            factors += _factors(constant**2 + constant * slope * total + slope**2 * product)
        elif exponent.is_positive:
            factors.append(factor)
    return factors


def _vanishing(factor: sp.Expr) -> sp.Basic:
    """factor == 0, with no minus sign on either side."""
    negative = sp.Add(*(term for term in sp.Add.make_args(factor) if term.could_extract_minus_sign()))
    sides = factor - negative, -negative
    return sp.Eq(*sorted(sides, key=lambda side: (side.is_number, sp.count_ops(side), str(side))))


def _linear_solutions(expression: sp.Expr) -> Iterator[tuple[sp.Symbol, sp.Expr, int]]:
    """Each parameter in which the expression is linear and monotonic, with its root and the sign of the slope."""
    for parameter in sorted(expression.free_symbols - expression.atoms(Abbreviation), key=str):
        line = coefficients(expression, parameter)
        if line and len(line) == 2 and (slope := sign(line[1])):
            yield parameter, tidy(-line[0] / line[1]), slope


def _bound(relation: sp.Basic) -> _Bound | None:
    if not isinstance(relation, sp.Lt | sp.Le | sp.Gt | sp.Ge):
        return None
    slack = sp.Dummy(positive=True)
    for parameter, edge, slope in _linear_solutions(relation.gts - relation.lts):
        if sign(edge) == 1:
            inside = edge + slack if slope > 0 else edge / (1 + slack)
            return _Bound(parameter, inside, edge if isinstance(relation, sp.Le | sp.Ge) else None)
    return None


def _sign(expression: sp.Expr, bounds: list[_Bound]) -> int | None:
    """The sign, where the coefficients show it once some of the bounds are put in."""
    with suppress(TooLarge, ZeroDivisionError):
        if (plain := sign(expression)) is not None:
            return plain
        for position, bound in enumerate(bounds, 1):
            if expression.has(bound.parameter):
                values = (value for value in (bound.inside, bound.edge) if value is not None)
                signs = {_sign(expression.xreplace({bound.parameter: value}), bounds[position:]) for value in values}
                if signs in ({1}, {-1}):
                    return signs.pop()
    return None
