"""The stable fixed point of the rate equations."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import sympy as sp
from flint import fmpq

from derive.algebra.field import Field, coefficients, positive, shorter, sign, tidy
from derive.algebra.positive_roots import PositiveRoot, positive_roots
from derive.errors import InputError, NoStationaryLaw, NotDerived
from derive.language.functions import tree_size
from derive.solvers.linear_noise.equations import RateEquations

MAX_DEGREE = 40
_DIGITS = 60
_ROOT = sp.Dummy("f", positive=True)
_TINY = sp.Float(10, _DIGITS) ** -40


@dataclass(frozen=True)
class FixedPoint:
    """Each free amount is rational in the parameters and in `unknown`, whose `value` is a root of `polynomial`."""

    amounts: dict[sp.Symbol, sp.Expr]
    unknown: sp.Symbol
    polynomial: sp.Expr = sp.S.Zero
    value: sp.Expr = sp.S.Zero
    condition: sp.Basic = sp.true
    is_only: bool = False  # whether the polynomial has no other positive root

    def forms(self, expression: sp.Expr) -> Iterator[sp.Expr]:
        """The expression; and with the polynomial solved for one parameter, which often shortens it."""
        yield from (expression, shorter(expression))
        for parameter in sorted((self.polynomial.free_symbols & expression.free_symbols) - {self.unknown}, key=str):
            if (line := coefficients(self.polynomial, parameter)) and len(line) == 2:
                with suppress(ZeroDivisionError):
                    yield shorter(expression.xreplace({parameter: -line[0] / line[1]}))

    def simplest(self, expression: sp.Expr) -> sp.Expr:
        """Of its forms, the shortest whose sign is plain."""
        if not expression.has(self.unknown):
            return expression
        if Field([expression, self.polynomial]).generators == [self.unknown]:
            numerator, denominator = sp.fraction(tidy(expression))
            return sp.rem(numerator * sp.invert(denominator, self.polynomial), self.polynomial, self.unknown)
        return min(self.forms(expression), key=lambda form: (sign(form) is None, tree_size(form, {})))

    def written(self, expression: sp.Expr) -> sp.Expr:
        return self.simplest(expression).xreplace({self.unknown: self.value})

    def vanishes(self, expression: sp.Expr) -> bool:
        """Of a rational function of the free amounts."""
        numerator = sp.numer(tidy(expression.xreplace(self.amounts)))
        if numerator == 0 or not numerator.has(self.unknown):
            return bool(numerator == 0)
        return not sp.denom(tidy(numerator / self.polynomial)).has(self.unknown)

    def is_positive(self, expression: sp.Expr) -> sp.Basic:
        """As a condition on the parameters."""
        expression = tidy(expression.xreplace(self.amounts))
        if not (number := expression.xreplace({self.unknown: self.value})).free_symbols:
            return sp.S(bool(sp.re(number.evalf(_DIGITS)) > _TINY))
        roots = {x: sp.Dummy(positive=True) for x in self.value.atoms(sp.Pow) if x.exp is sp.S.Half}
        explicit = [sign(tidy(expression.xreplace({self.unknown: self.value.xreplace(roots)})))] if roots else []
        known = {*explicit, *map(self._sign, self.forms(expression))} - {None}
        return sp.S(known == {1}) if known else positive(expression).xreplace({self.unknown: self.value})

    def _sign(self, expression: sp.Expr) -> int | None:
        """The only positive root lies above x just where the polynomial has the same sign at x as at 0."""
        total = 1
        for base, power in (part.as_base_exp() for part in sp.Mul.make_args(tidy(expression))):
            found, line = sign(base), coefficients(base, self.unknown) or []
            if found is None and self.is_only and len(line) == 2 and sign(edge := -line[0] / line[1]) == 1:
                found = sign(line[1] * self.polynomial.subs(self.unknown, 0) * self.polynomial.subs(self.unknown, edge))
            if found is None:
                return None
            total *= found ** abs(int(power)) if power.is_Integer else found
        return total


def stable_fixed_point(equations: RateEquations, start: Callable[[], list[sp.Expr] | None]) -> FixedPoint:
    """Of several, the one to which the rate equations lead from the free amounts `start()`, if there are any."""
    if any(part.has(*equations.free) and part not in equations.free for part in Field(equations.drift).generators):
        raise NotDerived("a fixed point is derived where the rates are rational in the counts; give exponents values")
    points, minors = [], _hurwitz_minors(equations.jacobian)
    for point in _solutions(list(equations.drift), list(equations.free)):
        if not any(point.vanishes(sp.denom(tidy(rate))) for rate in equations.drift):
            amounts = [x for x in equations.amounts.values() if not point.vanishes(x)]
            conditions = (point.is_positive(x) for x in (*amounts, *minors))
            if (condition := sp.And(point.condition, *conditions)) is not sp.false:
                points.append(replace(point, condition=condition))
    if not points:
        raise NoStationaryLaw("the rate equations have no stable fixed point, so there is no stationary linear noise")
    # A point with more amounts above 0 is taken where, wherever it is stable, no other is.
    sizes = [sum(not point.vanishes(x) for x in equations.free) for point in points]
    first = points[sizes.index(max(sizes))]
    if sizes.count(max(sizes)) == 1 and all(x is first or _exclusive(first.condition, x.condition) for x in points):
        return first
    if any(point.condition is not sp.true for point in points) or equations.drift.free_symbols - set(equations.free):
        raise NotDerived("which fixed point of the rate equations is stable depends on the rates; give them values")
    if (initial := start()) is None:
        raise InputError(f"the rate equations have {len(points)} stable fixed points; choose one with a start")
    return _attracting(equations, points, initial)


def _exclusive(first: sp.Basic, second: sp.Basic) -> bool:
    margins = [
        [x.gts - x.lts for x in sp.And.make_args(side) if isinstance(x, sp.Lt | sp.Gt)] for side in (first, second)
    ]
    return any(sign(a / b) == -1 for a, b in itertools.product(*margins))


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
    """The equations are split into their factors, and an unknown in which one is linear is eliminated."""
    factors = [_factors(numerator, unknowns) for x in equations if (numerator := sp.numer(tidy(x))) != 0]
    if not all(factors):
        return
    for polynomials in dict.fromkeys(tuple(dict.fromkeys(choice)) for choice in itertools.product(*factors)):
        yield from _irreducible_solutions(list(polynomials), unknowns)


def _irreducible_solutions(polynomials: list[sp.Expr], unknowns: list[sp.Symbol]) -> Iterator[FixedPoint]:
    if len(polynomials) < len(unknowns):
        raise NotDerived("the fixed points of the rate equations are not isolated")
    lines = [(each, x, line) for each in polynomials for x in unknowns if len(line := coefficients(each, x) or []) == 2]
    if not unknowns:
        yield FixedPoint({}, _ROOT)
    elif lines:
        chosen, unknown, (constant, slope) = min(
            lines, key=lambda x: (len(_factors(x[2][1], unknowns)), tree_size(x[0], {}))
        )
        value, rest = tidy(-constant / slope), [each for each in polynomials if each != chosen]
        for point in _solutions([x.xreplace({unknown: value}) for x in rest], [x for x in unknowns if x != unknown]):
            if not point.vanishes(slope):
                yield replace(point, amounts={**point.amounts, unknown: tidy(value.xreplace(point.amounts))})
        yield from _solutions([slope, constant, *rest], unknowns)
    elif len(unknowns) > 1:
        raise NotDerived("the fixed point of the rate equations could not be brought to one equation")
    elif not any(tidy(each / polynomials[0]).has(*unknowns) for each in polynomials):
        yield from _positive_roots(polynomials[0], unknowns[0])


def _factors(polynomial: sp.Expr, unknowns: list[sp.Symbol]) -> list[sp.Expr]:
    """Those that can be 0 at amounts that are not negative."""
    bases = [part.as_base_exp()[0] for part in sp.Mul.make_args(polynomial) if part.has(*unknowns)]
    return [x for x in bases if sign(x) is None or x.xreplace(dict.fromkeys(unknowns, sp.S.Zero)) == 0]


def _positive_roots(polynomial: sp.Expr, amount: sp.Symbol) -> Iterator[FixedPoint]:
    """Of an irreducible polynomial."""
    powers, unknown = coefficients(polynomial, amount) or [], _ROOT
    point = FixedPoint({amount: unknown}, unknown, polynomial.xreplace({amount: unknown}))
    degree = len(powers) - 1
    signs = [sign(power) for power in powers if power != 0]
    monic = [tidy(power / powers[-1]) for power in powers[:-1]]
    if degree == 2:
        c, b, a = powers if sign(powers[2]) != -1 else (-x for x in powers)
        gap = sp.expand(b**2 - 4 * a * c)
        sides = (1,) if sign(a) == 1 and (sign(c) == -1 or sign(b) in (0, 1)) else (1, -1)
        for side in sides:
            value = (side * sp.sqrt(gap) - b) / (2 * a)
            if sign(a) == 1 and sign(c) == -1:
                yield replace(point, value=value, is_only=True)
            elif (real := sp.true if sign(a * c) == -1 else positive(gap)) is not sp.false:
                yield replace(point, value=value, condition=sp.And(real, value > 0))
    elif degree <= MAX_DEGREE and None not in signs and sum(a != b for a, b in itertools.pairwise(signs)) == 1:
        yield replace(point, value=PositiveRoot(0, *monic), is_only=True)
    elif degree <= MAX_DEGREE and all(power.is_Rational for power in monic):
        number = len(positive_roots([fmpq(power.p, power.q) for power in monic]))
        yield from (replace(point, value=PositiveRoot(k, *monic)) for k in range(number))
    else:
        raise NotDerived(f"the fixed point is a root of a polynomial of degree {degree}; give the rates values")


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
