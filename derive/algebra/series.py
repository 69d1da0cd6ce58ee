"""Closed-form series: sums of terms, each a polynomial times exponentials, powers and a hypergeometric function."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from derive.algebra.field import coefficients, tidy
from derive.errors import NotDerived

MAX_NESTED_SUMS = 12
Z = sp.Dummy("z", real=True)
PUBLIC_Z = sp.Symbol("z", real=True)  # in place of Z in what users get, so that they can name it
_INDICES = [sp.Dummy(name, integer=True, nonnegative=True) for name in ("j", "i", "l", *(f"j{k}" for k in range(99)))]


@dataclass(frozen=True)
class Exponential:
    """exp(rate (z^stride - 1))"""

    rate: sp.Expr
    stride: int = 1

    def at(self, z: sp.Expr) -> sp.Expr:
        return sp.exp(self.rate * (z**self.stride - 1))

    def taylor(self, centre: int, n: sp.Expr) -> sp.Expr:
        """The coefficient of (z - centre)^(stride n)."""
        return self.at(sp.S(centre)) * self.rate**n / sp.factorial(n)

    def derivative(self) -> tuple[sp.Expr, "Exponential"]:
        return self.rate * self.stride * Z ** (self.stride - 1), self


@dataclass(frozen=True)
class Power:
    """(1 - scale (z - 1))^-shape: a negative binomial law, or a binomial one if both are negative."""

    shape: sp.Expr
    scale: sp.Expr
    stride = 1

    def at(self, z: sp.Expr) -> sp.Expr:
        return (1 + self.scale * (1 - z)) ** -self.shape

    def taylor(self, centre: int, n: sp.Expr) -> sp.Expr:
        base = 1 + self.scale * (1 - centre)
        if self.shape.is_negative and self.shape.is_integer:
            probability = sp.binomial(-self.shape, n) * (-self.scale) ** n * base ** (-self.shape - n)
            return sp.Piecewise((probability, n <= -self.shape), (0, True))
        ways = sp.S.One if self.shape == 1 else sp.rf(self.shape, n) / sp.factorial(n)
        return ways * tidy(self.scale / base) ** n * base**-self.shape

    def derivative(self) -> tuple[sp.Expr, "Power"]:
        return self.shape * self.scale, Power(self.shape + 1, self.scale)


@dataclass(frozen=True)
class PolyaAeppli:
    """exp(rate (1/(1 - scale (z - 1)) - 1)): a Poisson number of geometric batches.

    It is the limit of a ratio of two powers whose singular points meet.
    """

    rate: sp.Expr
    scale: sp.Expr
    stride = 1

    def at(self, z: sp.Expr) -> sp.Expr:
        return sp.exp(self.rate / (1 + self.scale * (1 - z)) - self.rate)

    def taylor(self, centre: int, n: sp.Expr) -> sp.Expr:
        base = 1 + self.scale * (1 - centre)
        # The coefficient of x^n in exp(y x/(1 - x)) is a Laguerre polynomial in y.
        y = self.rate / base
        laguerre = sp.Piecewise((1, sp.Eq(n, 0)), (y * sp.hyper([1 - n], [2], -y), True))
        return self.at(sp.S(centre)) * tidy(self.scale / base) ** n * laguerre

    def derivative(self) -> tuple[sp.Expr, Power, "PolyaAeppli"]:
        return self.rate * self.scale, Power(sp.S(2), self.scale), self


@dataclass(frozen=True)
class Hyper:
    """pFq(upper; lower; scale (z - centre))"""

    upper: tuple[sp.Expr, ...]
    lower: tuple[sp.Expr, ...]
    scale: sp.Expr
    centre: sp.Expr
    stride = 1

    def at(self, z: sp.Expr) -> sp.Expr:
        offset = z - self.centre
        argument = self.scale * offset if offset.free_symbols - self.centre.free_symbols else tidy(self.scale * offset)
        return sp.hyper(self.upper, self.lower, argument) if argument != 0 else sp.S.One

    def _shifted(self, n: sp.Expr) -> tuple[sp.Expr, "Hyper"]:
        """The nth derivative, as a constant and a function."""
        rising = sp.Mul(*(sp.rf(a, n) for a in self.upper), *(1 / sp.rf(b, n) for b in self.lower))
        upper, lower = (tuple(x + n for x in side) for side in (self.upper, self.lower))
        return rising * self.scale**n, replace(self, upper=upper, lower=lower)

    def taylor(self, centre: int, n: sp.Expr) -> sp.Expr:
        constant, function = self._shifted(n)
        return constant / sp.factorial(n) * function.at(sp.S(centre))

    def derivative(self) -> tuple[sp.Expr, "Hyper"]:
        return self._shifted(sp.S.One)


Factor = Exponential | Power | PolyaAeppli | Hyper


@dataclass(frozen=True)
class Term:
    """constant x polynomial(Z) x factors. Only the constant may be transcendental in the rates."""

    polynomial: sp.Expr
    factors: tuple[Factor, ...] = ()
    constant: sp.Expr = sp.S.One


Series = tuple[Term, ...]


def collected(terms: Iterable[Term]) -> Series:
    sums: dict[tuple[tuple[Factor, ...], sp.Expr], sp.Expr] = {}
    for term in terms:
        sums[term.factors, term.constant] = sums.get((term.factors, term.constant), sp.S.Zero) + term.polynomial
    tidied = (Term(tidy(polynomial), factors, constant) for (factors, constant), polynomial in sums.items())
    return tuple(term for term in tidied if term.polynomial != 0 and term.constant != 0)


def scaled(series: Series, constant: sp.Expr) -> Series:
    return tuple(replace(term, constant=term.constant * constant) for term in series)


def merged(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
    """With one power for each singular point, in the place of the first."""
    result: dict[object, Factor] = {}
    for position, factor in enumerate(factors):
        if isinstance(factor, Power):
            earlier = result.get((factor.scale,))
            shape = factor.shape + earlier.shape if isinstance(earlier, Power) else factor.shape
            result[factor.scale,] = Power(shape, factor.scale)
        else:
            result[position] = factor
    return tuple(factor for factor in result.values() if not (isinstance(factor, Power) and factor.shape == 0))


def derivative(series: Series) -> Series:
    terms = []
    for term in series:
        terms.append(replace(term, polynomial=term.polynomial.diff(Z)))
        for index, factor in enumerate(term.factors):
            weight, *derived = factor.derivative()
            factors = merged((*term.factors[:index], *derived, *term.factors[index + 1 :]))
            terms.append(Term(term.polynomial * weight, factors, term.constant))
    return collected(terms)


def value_at(series: Series, z: sp.Expr | int) -> sp.Expr:
    z = sp.S(z)
    return sp.Add(
        *(
            sp.Mul(term.constant, term.polynomial.xreplace({Z: z}), *(factor.at(z) for factor in term.factors))
            for term in series
        )
    )


def split_sum(strides: Sequence[int], weight: Callable[[list[sp.Expr]], sp.Expr], n: sp.Expr) -> sp.Expr:
    """The sum of weight(indices) over the indices >= 0 with sum(stride x index) = n. The least stride comes last."""

    def inner(chosen: list[sp.Expr], left: sp.Expr) -> sp.Expr:
        stride = strides[len(chosen)]
        if len(chosen) == len(strides) - 1:
            if stride == 1:
                return weight([*chosen, left])
            whole = sp.floor(left / stride)
            return sp.Piecewise((weight([*chosen, whole]), sp.Eq(stride * whole, left)), (0, True))
        most = sp.floor(left / stride)
        if most.is_Integer and most <= 8:
            return sp.Add(*(inner([*chosen, sp.S(index)], left - stride * index) for index in range(most + 1)))
        index = _INDICES[len(chosen)]
        return sp.Sum(inner([*chosen, index], left - stride * index), (index, 0, most))

    return inner([], n)


def delayed(coefficient: Callable[[sp.Expr], sp.Expr], n: sp.Expr, delay: sp.Expr | int) -> sp.Expr:
    """coefficient(n - delay), and 0 before."""
    started = sp.Ge(n, delay)
    return sp.S.Zero if started is sp.false else sp.Piecewise((coefficient(n - delay), started), (0, True))


def taylor(series: Series, centre: int, n: sp.Expr | int) -> sp.Expr:
    """The coefficient of (z - centre)^n. About 1, every stride must be 1."""
    n, parts = sp.S(n), []
    for term in series:
        factors = sorted(term.factors, key=lambda factor: -factor.stride)
        if len(factors) > MAX_NESTED_SUMS and not n.is_Integer:
            raise NotDerived(f"the formula for all counts would have more than {MAX_NESTED_SUMS} nested sums")

        def weight(indices: list[sp.Expr], factors: list[Factor] = factors) -> sp.Expr:
            return sp.Mul(*(factor.taylor(centre, index) for factor, index in zip(factors, indices, strict=True)))

        def product(k: sp.Expr, factors: list[Factor] = factors) -> sp.Expr:
            return split_sum([factor.stride for factor in factors], weight, k)

        for power, coefficient in enumerate(coefficients(term.polynomial.xreplace({Z: Z + centre}), Z) or []):
            rest = delayed(product, n, power) if factors else sp.Piecewise((1, sp.Eq(n, power)), (0, True))
            parts.append(term.constant * coefficient * rest)
    return sp.Add(*parts)


def thinned(series: Series, probability: sp.Expr) -> Series:
    """The series at 1 - probability + probability z."""

    def factors(factor: Factor) -> list[Factor]:
        if isinstance(factor, Power | PolyaAeppli):
            return [replace(factor, scale=factor.scale * probability)]
        if isinstance(factor, Hyper):
            return [
                replace(factor, scale=factor.scale * probability, centre=tidy(1 - (1 - factor.centre) / probability))
            ]
        size = factor.stride
        return [
            Exponential(factor.rate * sp.binomial(size, k) * probability**k * (1 - probability) ** (size - k), k)
            for k in range(1, size + 1)
        ]

    if probability == 0:
        return (Term(sp.S.One, (), value_at(series, 1)),)
    if probability == 1:
        return series
    return tuple(
        Term(
            term.polynomial.xreplace({Z: 1 - probability + probability * Z}),
            tuple(new for factor in term.factors for new in factors(factor)),
            term.constant,
        )
        for term in series
    )
