"""The stable fixed point of the rate equations."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import sympy as sp

from derive.algebra.field import Field, coefficients, positive, shorter, sign, tidy
from derive.algebra.rational import Ratio
from derive.algebra.roots import Root
from derive.errors import InputError, NoStationaryLaw, NotDerived
from derive.language.functions import tree_size
from derive.solvers.linear_noise.equations import RateEquations

MAX_DEGREE = 40
_DIGITS = 60
_TINY = sp.Float(10, _DIGITS) ** -40


@dataclass(frozen=True)
class FixedPoint:
    """Each free amount is rational in the parameters and in `unknown`, whose `value` is a root of `polynomial`."""

    amounts: dict[sp.Symbol, sp.Expr]
    unknown: sp.Symbol
    polynomial: sp.Expr = sp.S.Zero
    value: sp.Expr = sp.S.Zero
    condition: sp.Basic = sp.true

    def forms(self, expression: sp.Expr) -> Iterator[sp.Expr]:
        """The expression; and with the polynomial solved for one parameter, which often shortens it."""
        yield expression
        for parameter in sorted((self.polynomial.free_symbols & expression.free_symbols) - {self.unknown}, key=str):
            if (line := coefficients(self.polynomial, parameter)) and len(line) == 2:
                with suppress(ZeroDivisionError):
                    yield shorter(expression.xreplace({parameter: -line[0] / line[1]}))

    def written(self, expression: sp.Expr) -> sp.Expr:
        if not expression.has(self.unknown):
            return expression
        return min(self.forms(expression), key=lambda form: tree_size(form, {})).xreplace({self.unknown: self.value})

    def is_positive(self, expression: sp.Expr) -> sp.Basic:
        """As a condition on the parameters."""
        expression = tidy(expression.xreplace(self.amounts))
        if not (number := expression.xreplace({self.unknown: self.value})).free_symbols:
            return sp.S(bool(sp.re(number.evalf(_DIGITS)) > _TINY))
        known = {sign(form) for form in self.forms(expression)} - {None}
        return sp.S(known == {1}) if known else positive(expression).xreplace({self.unknown: self.value})


def stable_fixed_point(equations: RateEquations, start: Callable[[], list[sp.Expr] | None]) -> FixedPoint:
    """Of several, the one to which the rate equations lead from the free amounts `start()`, if there are any."""
    if any(part.has(*equations.free) and part not in equations.free for part in Field(equations.drift).generators):
        raise NotDerived("a fixed point is derived where the rates are rational in the counts; give exponents values")
    points, minors = [], _hurwitz_minors(equations.jacobian)
    for point in _solutions(list(equations.drift), list(equations.free)):
        denominators = (sp.denom(tidy(rate)).xreplace(point.amounts) for rate in equations.drift)
        if all(tidy(x) != 0 for x in denominators) and not any(x.has(sp.nan, sp.zoo) for x in point.amounts.values()):
            amounts = [x for x in equations.amounts.values() if tidy(x.xreplace(point.amounts)) != 0]
            conditions = (point.is_positive(x) for x in (*amounts, *minors))
            if (condition := sp.And(point.condition, *conditions)) is not sp.false:
                points.append(replace(point, condition=condition))
    if not points:
        raise NoStationaryLaw("the rate equations have no stable fixed point, so there is no stationary linear noise")
    if len(points) == 1:
        return points[0]
    if any(point.condition is not sp.true for point in points) or equations.drift.free_symbols - set(equations.free):
        raise NotDerived("which fixed point of the rate equations is stable depends on the rates; give them values")
    if (first := start()) is None:
        raise InputError(f"the rate equations have {len(points)} stable fixed points; choose one with a start")
    return _attracting(equations, points, first)


def _hurwitz_minors(jacobian: sp.Matrix) -> list[sp.Expr]:
    """All are positive just when every eigenvalue has a negative real part. Each irreducible block has its own."""
    minors = []
    for indices in jacobian.strongly_connected_components():
        block, size = jacobian.extract(indices, indices), len(indices)
        names = {entry: sp.Dummy() for entry in block if entry != 0}
        powers = [
            x.xreplace({name: entry for entry, name in names.items()})
            for x in block.xreplace(names).charpoly().all_coeffs()
        ]
        padded = dict(enumerate(powers))
        hurwitz = sp.Matrix(size, size, lambda i, j, padded=padded: padded.get(2 * j - i + 1, 0))
        # With positive coefficients, every other determinant is enough (Lienard and Chipart).
        minors += powers[1:] + [hurwitz[:k, :k].det(method="berkowitz") for k in range(size - 1, 1, -2)]
    return minors


def _solutions(equations: list[sp.Expr], unknowns: list[sp.Symbol]) -> Iterator[FixedPoint]:
    """An unknown in which one equation is linear is eliminated, until one is left."""
    if not unknowns:
        yield FixedPoint({}, sp.Dummy())
        return
    field = Field([*equations, *unknowns])
    numerators = [field.of(equation).numerator for equation in equations]
    if not all(numerators):
        raise NotDerived("the fixed points of the rate equations are not isolated")
    factors = [
        [
            x
            for x in _factors(field.expression(Ratio(numerator)), unknowns)
            if sign(x) is None or not _has_constant(x, unknowns)
        ]
        for numerator in numerators
    ]
    if (at := next((at for at, each in enumerate(factors) if len(each) != 1), None)) is not None:
        found: list[FixedPoint] = []
        for factor in factors[at]:
            found += [
                x for x in _solutions([*equations[:at], factor, *equations[at + 1 :]], unknowns) if x not in found
            ]
        yield from found
        return
    polynomials = [factor for (factor,) in factors]
    lines = [
        (at, x, line)
        for at, each in enumerate(polynomials)
        for x in unknowns
        if len(line := coefficients(each, x) or []) == 2
    ]
    # A slope that could be 0 would hide the solutions at which it is.
    lines = [
        entry
        for entry in lines
        if not entry[2][1].has(*unknowns) or (sign(entry[2][1]) and _has_constant(entry[2][1], unknowns))
    ]
    if lines:
        at, unknown, (constant, slope) = min(
            lines, key=lambda entry: (entry[2][1].has(*unknowns), tree_size(entry[2][0], {}))
        )
        value = tidy(-constant / slope)
        rest = [each.xreplace({unknown: value}) for other, each in enumerate(polynomials) if other != at]
        for point in _solutions(rest, [x for x in unknowns if x != unknown]):
            with suppress(ZeroDivisionError):
                yield replace(point, amounts={**point.amounts, unknown: tidy(value.xreplace(point.amounts))})
    elif len(unknowns) == 1:
        yield from _positive_roots(polynomials[0], unknowns[0])
    else:
        raise NotDerived("the fixed point of the rate equations could not be brought to one equation")


def _factors(polynomial: sp.Expr, unknowns: list[sp.Symbol]) -> list[sp.Expr]:
    return [part.as_base_exp()[0] for part in sp.Mul.make_args(polynomial) if part.has(*unknowns)]


def _has_constant(polynomial: sp.Expr, unknowns: list[sp.Symbol]) -> bool:
    return bool(polynomial.xreplace(dict.fromkeys(unknowns, sp.S.Zero)) != 0)


def _positive_roots(polynomial: sp.Expr, amount: sp.Symbol) -> Iterator[FixedPoint]:
    """Of an irreducible polynomial."""
    powers, unknown = coefficients(polynomial, amount) or [], _ROOT
    point = FixedPoint({amount: unknown}, unknown, polynomial.xreplace({amount: unknown}))
    degree, numeric = len(powers) - 1, polynomial.free_symbols == {amount}
    if degree == 2:
        c, b, a = powers if sign(powers[2]) != -1 else (-x for x in powers)
        gap = sp.expand(b**2 - 4 * a * c)
        sides = (1,) if sign(a) == 1 and (sign(c) == -1 or sign(b) in (0, 1)) else (1, -1)
        for side in sides:
            value = (side * sp.sqrt(gap) - b) / (2 * a)
            if sign(a) == 1 and sign(c) == -1:
                yield replace(point, value=value)
            elif (real := sp.true if sign(a * c) == -1 else positive(gap)) is not sp.false:
                yield replace(point, value=value, condition=sp.And(real, value > 0))
    elif numeric and degree <= MAX_DEGREE:
        # (t + x_0) ... (t + x_(d-1)) has the coefficients of the polynomial at -t.
        monic = [(-1) ** (degree - k) * power / powers[-1] for k, power in enumerate(powers[:-1])]
        for root in (Root(k, *monic) for k in range(degree)):
            real, imaginary = root.evalf(_DIGITS).as_real_imag()
            if abs(imaginary) < _TINY < real:
                yield replace(point, value=root)
    else:
        raise NotDerived(f"the fixed point is a root of a polynomial of degree {degree}; give the rates values")


_ROOT = sp.Dummy("f", positive=True)


def _attracting(equations: RateEquations, points: list[FixedPoint], start: list[sp.Expr]) -> FixedPoint:
    import numpy as np
    from scipy.integrate import solve_ivp  # slow to import, and seldom needed

    if not all(amount.is_number for amount in start):
        raise NotDerived("which fixed point the start leads to depends on it; give it numbers")
    field = Field([*equations.drift, *equations.free])
    ratios = [field.of(rate) for rate in equations.drift]

    def drift(_: float, amounts: np.ndarray) -> list[float]:
        values = dict(zip(equations.free, amounts, strict=True))
        point = np.array([float(values.get(x, x)) for x in field.generators])
        sides = ((ratio.numerator, ratio.denominator) for ratio in ratios)
        sums = [
            [sum(int(c) * np.prod(point ** np.array(e, float)) for e, c in x.terms()) for x in pair] for pair in sides
        ]
        return [top / bottom for top, bottom in sums]

    places = [
        np.array(
            [complex(point.amounts[x].xreplace({point.unknown: point.value}).evalf(20)).real for x in equations.free]
        )
        for point in points
    ]
    amounts = np.array([float(amount) for amount in start])
    for span in 10.0 ** np.arange(-3, 9):
        amounts = solve_ivp(drift, (0, span), amounts, method="LSODA", rtol=1e-11, atol=1e-13).y[:, -1]
        for point, place in zip(points, places, strict=True):
            if np.allclose(amounts, place, rtol=1e-7, atol=1e-9):
                return point
        if np.abs(drift(0, amounts)).max() < 1e-13 * (1 + np.abs(amounts).max()):
            break
    raise NotDerived("from this start, the rate equations were not seen to reach a stable fixed point")
