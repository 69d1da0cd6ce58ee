"""The solution of a scalar equation that is analytic on the closed unit disc, if it is of the hypergeometric family."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import sympy as sp

from derive.algebra.field import Field, coefficients, positive, tidy
from derive.algebra.operators import INDEX
from derive.algebra.rational import Ratio
from derive.algebra.roots import Root
from derive.algebra.series import Exponential, Factor, Hyper, PolyaAeppli, Power, Term, Z, merged

MAX_GAUGES = 24


@dataclass(frozen=True)
class TermRatio:
    """scale x prod(t + upper) / prod(t + lower)"""

    scale: sp.Expr
    upper: tuple[sp.Expr, ...] = ()
    lower: tuple[sp.Expr, ...] = ()

    def __mul__(self, other: "TermRatio") -> "TermRatio":
        upper, lower = Counter(self.upper + other.upper), Counter(self.lower + other.lower)
        return TermRatio(self.scale * other.scale, tuple((upper - lower).elements()), tuple((lower - upper).elements()))

    def step(self) -> "TermRatio":
        """f(t + 1) / f(t), where this is f."""
        shifted = TermRatio(sp.S.One, *(tuple(x + 1 for x in side) for side in (self.upper, self.lower)))
        return shifted * TermRatio(sp.S.One, self.lower, self.upper)


def factored(field: Field, ratio: Ratio) -> TermRatio:
    """A rational function of INDEX, by its roots."""
    sides, leads = [], []
    for polynomial in (ratio.numerator, ratio.denominator):
        leads.append(field.powers(polynomial, INDEX)[-1])
        roots: list[sp.Expr] = []
        for powers, multiplicity in field.factors(polynomial, INDEX):
            monic = [field.expression(power / powers[-1], named=True) for power in powers[:-1]]
            roots += (monic if len(monic) == 1 else [Root(k, *monic) for k in range(len(monic))]) * multiplicity
        sides.append(tuple(roots))
    return TermRatio(field.expression(leads[0] / leads[1], named=True), *sides)


def summed(ratio: TermRatio, centre: sp.Expr) -> Term | None:
    """The series about the centre that starts at 1 and has this ratio of coefficients; None if it has no sum."""
    ratio = ratio * TermRatio(sp.S.One, (sp.S.One,))
    if any(b.is_integer and b.is_nonpositive for b in ratio.lower) or len(ratio.upper) > len(ratio.lower) + 1:
        return None
    if ratio.scale == 0 or 0 in ratio.upper:
        return Term(sp.S.One)
    at_one = tidy(ratio.scale * (1 - centre))
    if not ratio.upper and not ratio.lower:
        return Term(sp.S.One, (Exponential(ratio.scale),), sp.exp(at_one))
    if not ratio.lower:
        (shape,) = ratio.upper
        if at_one == 1:
            return None
        return Term(sp.S.One, (Power(shape, tidy(ratio.scale / (1 - at_one))),), tidy(1 - at_one) ** -shape)
    return Term(sp.S.One, (Hyper(ratio.upper, ratio.lower, ratio.scale, centre),))


def analytic_condition(factors: tuple[Factor, ...]) -> sp.Basic:
    """That every singular point of the factors lies outside the closed unit disc."""
    points = [1 + 1 / factor.scale for factor in factors if isinstance(factor, Power | PolyaAeppli)]
    points += [
        factor.centre + 1 / factor.scale
        for factor in factors
        if isinstance(factor, Hyper) and len(factor.upper) > len(factor.lower)
    ]
    return sp.And(*(positive(point**2 - 1) for point in points))


def analytic_solution(field: Field, equation: list[Ratio]) -> Term | None:
    """For sum(equation[k] y^(k)) = 0. A solution that is analytic for all values of the rates is preferred."""
    conditional = None
    for term in solutions(field, equation):
        condition = analytic_condition(term.factors)
        if condition is sp.true and term.factors:
            return term
        if condition is not sp.false and term.factors:
            conditional = conditional or term
    return conditional


def solutions(field: Field, equation: list[Ratio]) -> Iterator[Term]:
    """Those of the hypergeometric family, wherever they are analytic."""
    if len(equation) < 2:
        return
    if len(equation) == 2:
        yield from filter(None, [_integrated(field, -equation[0] / equation[1])])
        return
    yield from _gauged_series(field, equation, None)
    if len(equation) == 3:
        for root in _irrational_exponents(field, equation):
            larger = Field([*field.generators, root])
            yield from _gauged_series(larger, [larger.of(field.expression(entry)) for entry in equation], root)


def _gauged_series(field: Field, equation: list[Ratio], root: Root | None) -> Iterator[Term]:
    """y = gauge x pFq, where the gauge takes one exponent from each other singular point and from infinity.

    The exponents are rational in the rates, or else -`root`, which is then a generator of the field.
    """

    def exponents(polynomial: Ratio) -> list[Ratio]:
        if root is not None and _quadratic_root(field, polynomial) == root:
            return [-field.of(root)]
        return [field.zero, *filter(None, field.linear_roots(polynomial.numerator, INDEX))]

    z, points = field.of(Z), field.linear_roots(equation[-1].numerator, Z)
    for centre in points:
        choices = [
            [exponent / (z - point) for exponent in exponents(_indicial(field, equation, point))]
            for point in points
            if point != centre
        ]
        gauges = itertools.product(exponents(_characteristic(field, equation)), *choices)
        for parts in itertools.islice(gauges, MAX_GAUGES):
            logarithmic_derivative = sum(parts, field.zero)
            gauged = _gauged(field, equation, logarithmic_derivative, root)
            # With no term in the function itself, the gauge alone is a solution.
            series = _two_term_series(field, gauged, centre) or (None if gauged[0] else Term(sp.S.One))
            if series and (gauge := _integrated(field, logarithmic_derivative)):
                yield Term(gauge.polynomial * series.polynomial, merged(gauge.factors + series.factors))


def _irrational_exponents(field: Field, equation: list[Ratio]) -> list[Root]:
    polynomials = [_indicial(field, equation, point) for point in field.linear_roots(equation[-1].numerator, Z)]
    roots = (_quadratic_root(field, polynomial) for polynomial in (_characteristic(field, equation), *polynomials))
    return [root for root in dict.fromkeys(roots) if root is not None]


def _quadratic_root(field: Field, polynomial: Ratio) -> Root | None:
    """One x for which INDEX + x divides the polynomial, if that is an irreducible quadratic."""
    for powers, _ in field.factors(polynomial.numerator, INDEX):
        if len(powers) == 3:
            return Root(0, *(field.expression(power / powers[2]) for power in powers[:2]))
    return None


def _in_lowest_degree(field: Field, ratio: Ratio, root: Root) -> Ratio:
    """With the root's square replaced, by its equation. The denominator does not hold the root."""
    constant, linear = map(field.of, root.coefficients)
    free, weight = field.zero, field.zero
    for coefficient in reversed(field.powers(ratio.numerator, root)):
        free, weight = coefficient - weight * constant, free + weight * linear
    return (free + weight * field.of(root)) / Ratio(ratio.denominator)


def _integrated(field: Field, logarithmic_derivative: Ratio) -> Term | None:
    z, rest, polynomial = field.of(Z), logarithmic_derivative, sp.S.One
    factors: list[Factor] = []
    for powers, multiplicity in field.factors(rest.denominator, Z):
        if len(powers) > 2 or multiplicity > 2:
            return None
        point = -powers[0] / powers[1]
        if multiplicity == 2:
            if point == field.one:
                return None
            leading, scale = (
                field.substituted(rest * (z - point) * (z - point), Z, point),
                field.one / (point - field.one),
            )
            rest -= leading / ((z - point) * (z - point))
            factors.append(PolyaAeppli(field.expression(leading * scale), field.expression(scale)))
        residue = field.substituted(rest * (z - point), Z, point)
        rest -= residue / (z - point)
        exponent = field.expression(residue)
        if exponent.is_Integer and exponent >= 0:
            polynomial *= field.expression(z - point) ** exponent
        elif point == field.one:
            return None
        else:
            factors.append(Power(-exponent, field.expression(field.one / (point - field.one))))
    rates = enumerate(coefficients(field.expression(rest), Z) or [], 1)
    return Term(polynomial, (*(Exponential(rate / stride, stride) for stride, rate in rates if rate != 0), *factors))


def _indicial(field: Field, equation: list[Ratio], point: Ratio) -> Ratio:
    """Its roots in INDEX are the exponents of the solutions at the point."""
    shifts = recurrence(field, equation, point)
    return shifts[min(shifts)]


def _characteristic(field: Field, equation: list[Ratio]) -> Ratio:
    """Its roots in INDEX are the rates at which the solutions grow exponentially."""
    powers = [field.powers(entry.numerator, Z) for entry in equation]
    degree, characteristic = max(map(len, powers)), field.zero
    for entry in reversed(powers):
        characteristic = characteristic * field.of(INDEX) + (entry[-1] if len(entry) == degree else field.zero)
    return characteristic


def _gauged(field: Field, equation: list[Ratio], logarithmic_derivative: Ratio, root: Root | None) -> list[Ratio]:
    """The equation of y / gauge, with polynomial coefficients that have no common factor."""
    result, derivative = [field.zero] * len(equation), [field.one]
    for coefficient in equation:
        for order, entry in enumerate(derivative):
            result[order] += coefficient * entry
        same = [field.derivative(entry, Z) + logarithmic_derivative * entry for entry in derivative]
        derivative = [a + b for a, b in zip([*same, field.zero], [field.zero, *derivative], strict=True)]
    if root is not None:
        result = [_in_lowest_degree(field, entry, root) for entry in result]
    result = [entry / result[-1] for entry in result]
    for order in range(len(result)):
        denominator = Ratio(result[order].denominator)
        result = [entry * denominator for entry in result]
    return result


def recurrence(field: Field, equation: list[Ratio], centre: Ratio) -> dict[int, Ratio]:
    """The equation maps (z - centre)^t to sum(result[shift](t) (z - centre)^(t + shift))."""
    shifts: dict[int, Ratio] = {}
    falling = field.one
    for order, entry in enumerate(equation):
        moved = field.substituted(entry, Z, field.of(Z) + centre)
        for power, coefficient in enumerate(field.powers(moved.numerator, Z)):
            term = coefficient / Ratio(moved.denominator) * falling
            shifts[power - order] = shifts.get(power - order, field.zero) + term
        falling *= field.of(INDEX - order)
    return {shift: polynomial for shift, polynomial in shifts.items() if polynomial}


def _two_term_series(field: Field, equation: list[Ratio], centre: Ratio) -> Term | None:
    shifts = recurrence(field, equation, centre)
    if len(shifts) != 2 or max(shifts) - min(shifts) != 1:
        return None
    indicial, other = shifts[min(shifts)], shifts[max(shifts)]
    exponents = map(field.expression, field.linear_roots(indicial.numerator, INDEX))
    start = max((exponent for exponent in exponents if exponent.is_Integer and exponent >= 0), default=None)
    if start is None:
        return None
    here, after = field.of(INDEX + start), field.of(INDEX + start + 1)
    ratio = -field.substituted(other, INDEX, here) / field.substituted(indicial, INDEX, after)
    series = summed(factored(field, ratio), field.expression(centre))
    return series and Term((Z - field.expression(centre)) ** start, series.factors)
