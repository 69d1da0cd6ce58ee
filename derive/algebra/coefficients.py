"""The Taylor coefficients of a generating function that is given as a formula."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from derive.algebra.accurate import at_count
from derive.algebra.bell import ExpCoefficient
from derive.algebra.field import coefficients, tidy
from derive.algebra.linear import add
from derive.algebra.rational import TooLarge
from derive.algebra.series import Exponential, Factor, Hyper, PolyaAeppli, Power, Series, Term, Z, taylor
from derive.algebra.terms import shortest
from derive.errors import NotDerived

MAX_FACTORS = 6  # each but the first costs a nested sum
MAX_TERMS = 64
MAX_PRODUCTS = 4000  # in the coefficient at given counts
MAX_ORDER = 24
MAX_RECURRENCE = 500
Orders = tuple[int, ...]
_LINEAR = (sp.Integral, sp.Sum, sp.Piecewise)
_NO_FORM = "no closed form was found for the probabilities of all counts at once"
_TOO_LONG = "at these counts the derivative of G is too long to write out; use a generated module"


@dataclass(frozen=True)
class Binomial(Power):
    """A power whose exponent is a count, which may be a symbol."""

    def taylor(self, centre: int, n: sp.Expr) -> sp.Expr:
        base, count = shortest(1 + self.scale * (1 - centre)), -self.shape
        if base == 0:
            return sp.Piecewise((1, sp.Eq(n, count)), (0, True))
        return sp.binomial(count, n) * shortest(-self.scale) ** n * base ** (count - n)


def coefficient(function: sp.Expr, z: sp.Symbol, n: sp.Expr, centre: int = 0) -> sp.Expr:
    """That of (z - centre)^n in closed form, for any whole n >= 0; or NotDerived.

    >>> z, n, a = sp.symbols("z n a", positive=True)
    >>> coefficient(sp.exp(a * (z - 1)), z, n)
    a**n*exp(-a)/factorial(n)
    """
    if any(part.has(z) for part in function.atoms(*_LINEAR)):
        if function.is_Add:
            return sp.Add(*(coefficient(term, z, n, centre) for term in function.args))
        constant, varying = function.as_independent(z, as_Add=False)
        for factor in sp.Mul.make_args(varying):
            if isinstance(factor, _LINEAR) or (factor.is_Add and factor.has(*_LINEAR)):
                others = sp.Mul(*(other for other in sp.Mul.make_args(varying) if other is not factor))
                return constant * _inside(factor, lambda part: coefficient(others * part, z, n, centre))  # noqa: B023
    series = as_series(function, z)
    if centre and any(factor.stride != 1 for term in series for factor in term.factors):
        raise NotDerived("no formula was found for the factorial moments of all orders at once")
    found = taylor(series, centre, n)
    # Another coefficient may be taken of this one, and its sums must not capture these indices.
    bound = {index for total in function.atoms(sp.Sum) for index in total.variables} | function.free_symbols
    indices = {index for total in found.atoms(sp.Sum) for index in total.variables} - bound
    return found.xreplace({index: sp.Dummy(index.name, **index.assumptions0) for index in indices})


def by_recurrence(function: sp.Expr, z: sp.Symbol, n: int) -> sp.Expr:
    """That of z^n in an exponential whose exponent has its coefficients in closed form: a compound Poisson law."""
    constant, varying = function.as_independent(z, as_Add=False)
    if isinstance(varying, sp.Piecewise) and not any(condition.has(z) for _, condition in varying.args):
        return constant * _inside(varying, lambda branch: by_recurrence(branch, z, n))
    factors = sp.Mul.make_args(varying)
    if not 0 < n <= MAX_RECURRENCE or not all(isinstance(factor, sp.exp) for factor in factors):
        raise NotDerived(_TOO_LONG)
    exponent, k = sp.Add(*(factor.exp for factor in factors)), sp.Dummy("k", integer=True, positive=True)
    term = coefficient(exponent, z, k)
    series = ExpCoefficient(*(at_count(term, k, sp.Integer(order)) for order in range(1, n + 1)))
    return constant * sp.exp(exponent.xreplace({z: sp.S.Zero})) * series


def _inside(linear: sp.Expr, operator: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """A linear operator, taken into a sum, an integral or the branches of a Piecewise."""
    if linear.is_Add:
        return sp.Add(*map(operator, linear.args))
    if isinstance(linear, sp.Piecewise):
        return sp.Piecewise(*((operator(branch), condition) for branch, condition in linear.args))
    inner = operator(linear.function)
    return linear.func(inner, *linear.limits) if inner != 0 else inner


def as_series(function: sp.Expr, z: sp.Symbol) -> Series:
    """As a sum of products of exponentials, powers and hypergeometric functions; or NotDerived."""
    try:
        return _series(function, z)
    except TooLarge:
        raise NotDerived(_NO_FORM) from None


def _series(function: sp.Expr, z: sp.Symbol) -> Series:
    if not function.has(z):
        return (Term(sp.S.One, (), function),)
    if function == z or (function.is_Add and not function.diff(z).has(z)):
        return (Term(function.xreplace({z: Z})),)
    if function.is_Add:
        return tuple(term for part in function.args for term in _series(part, z))
    if function.is_Mul:
        return _product([_series(factor, z) for factor in function.args])
    if isinstance(function, sp.exp):
        return _product([(_exponential(term, z),) for term in sp.Add.make_args(function.exp)])
    if function.is_Pow and not function.base.has(z):
        return (_exponential(function.exp * sp.log(function.base), z),)
    if function.is_Pow and not function.exp.has(z):
        return _power(function.base, function.exp, z)
    if isinstance(function, sp.hyper) and not sp.Tuple(*function.ap, *function.bq).has(z):
        line = coefficients(function.argument, z) or []
        if len(line) == 2:
            return (
                Term(sp.S.One, (Hyper(tuple(function.ap), tuple(function.bq), line[1], tidy(-line[0] / line[1])),)),
            )
    raise NotDerived(_NO_FORM)


def _exponential(exponent: sp.Expr, z: sp.Symbol) -> Term:
    at_one, slope = sp.exp(exponent.xreplace({z: sp.S.One})), exponent.diff(z)
    if not slope.has(z):
        return Term(sp.S.One, (Exponential(slope),) if slope != 0 else (), at_one)
    if (powers := coefficients(exponent, z)) is not None:
        return Term(sp.S.One, tuple(Exponential(rate, k) for k, rate in enumerate(powers) if k and rate != 0), at_one)
    line = coefficients((z - 1) / (exponent - exponent.xreplace({z: sp.S.One})), z) or []
    if len(line) != 2 or sum(line) == 0:
        raise NotDerived(_NO_FORM)
    return Term(sp.S.One, (PolyaAeppli(tidy(-1 / line[1]), tidy(-line[1] / sum(line))),), at_one)


def _power(base: sp.Expr, exponent: sp.Expr, z: sp.Symbol) -> Series:
    if not base.is_rational_function(z):
        if base.is_Mul or isinstance(base, sp.exp) or base.is_Pow:  # each factor of a generating function is positive
            parts = (factor.as_base_exp() for factor in sp.Mul.make_args(base))
            if (split := sp.Mul(*(inner ** (power * exponent) for inner, power in parts))) != base**exponent:
                return _series(split, z)
        if exponent.is_Integer and 0 < exponent <= MAX_FACTORS:
            return _product([_series(base, z)] * int(exponent))
        raise NotDerived(_NO_FORM)
    factors = []
    for factor in sp.Mul.make_args(tidy(base).as_independent(z, as_Add=False)[1]):
        line, power = factor.as_base_exp()
        if (slope := line.diff(z)).has(z) or (at_one := tidy(line.xreplace({z: sp.S.One}))) == 0:
            raise NotDerived(_NO_FORM)
        if slope != 0:
            factors.append(_binomial_or_power(-power * exponent, shortest(tidy(-slope / at_one))))
    return (Term(sp.S.One, tuple(factors), tidy(base.xreplace({z: sp.S.One})) ** exponent),)


def _binomial_or_power(shape: sp.Expr, scale: sp.Expr) -> Power:
    return (Binomial if shape.is_nonpositive or scale == -1 else Power)(shape, scale)


def _product(factors: Sequence[Series]) -> Series:
    if math.prod(map(len, factors)) > MAX_TERMS:
        raise NotDerived(_NO_FORM)
    return tuple(
        Term(
            sp.Mul(*(term.polynomial for term in terms)),
            _merged([factor for term in terms for factor in term.factors]),
            sp.Mul(*(term.constant for term in terms)),
        )
        for terms in itertools.product(*factors)
    )


def _merged(factors: Sequence[Factor]) -> tuple[Factor, ...]:
    """With one exponential for each stride, and one power for each singular point."""
    found: dict[object, Factor] = {}
    for position, factor in enumerate(factors):
        if isinstance(factor, Exponential) and isinstance(same := found.get((factor.stride,)), Exponential):
            factor = replace(factor, rate=factor.rate + same.rate)
        elif isinstance(factor, Power) and isinstance(same := found.get(("scale", factor.scale)), Power):
            factor = _binomial_or_power(sp.expand_mul(factor.shape + same.shape), factor.scale)
        key = (factor.stride,) if isinstance(factor, Exponential) else position
        found[("scale", factor.scale) if isinstance(factor, Power) else key] = factor
    if len(found) > MAX_FACTORS:
        raise NotDerived(_NO_FORM)
    return tuple(factor for factor in found.values() if not isinstance(factor, Power) or factor.shape != 0)


class Differentiator:
    """The coefficients at given orders of any formula, by the rules of Leibniz and of Faà di Bruno."""

    def __init__(self, variables: Sequence[sp.Symbol], centre: int = 0) -> None:
        self.variables, self.centre = tuple(variables), dict.fromkeys(variables, sp.Integer(centre))
        self._known: dict[tuple[sp.Expr, Orders], sp.Expr] = {}
        self._products = 0

    def coefficient(self, function: sp.Expr, orders: Orders) -> sp.Expr:
        if (function, orders) not in self._known:
            self._known[function, orders] = self._compute(function, orders)
        return self._known[function, orders]

    def _spend(self, orders: Orders) -> None:
        self._products += 1
        if self._products > MAX_PRODUCTS or sum(orders) > MAX_ORDER:
            raise NotDerived(_TOO_LONG)

    def _compute(self, function: sp.Expr, orders: Orders) -> sp.Expr:
        if not any(orders):
            return function.xreplace(self.centre)
        if not all(function.has(z) for z, order in zip(self.variables, orders, strict=True) if order):
            return sp.S.Zero
        if function in self.variables:
            return sp.Integer(sum(orders) == 1)
        if function.is_Add or isinstance(function, _LINEAR):
            return _inside(function, lambda part: self.coefficient(part, orders))
        if function.is_Mul:
            return self._of_product(function, orders)
        if isinstance(function, sp.Product):
            logarithm = sp.Sum(sp.log(function.function), *function.limits)
            return self._composed(logarithm, orders, lambda _: function.xreplace(self.centre))
        if function.is_Pow and function.exp.has(*self.variables):
            logarithm = function.exp * sp.log(function.base)
            return self._composed(logarithm, orders, lambda _: function.xreplace(self.centre))
        inner = [part for part in function.args if part.has(*self.variables)]
        if len(inner) != 1 or not isinstance(inner[0], sp.Expr):
            raise NotDerived(_NO_FORM)
        x = sp.Dummy()
        derivatives = [function.func(*(x if part is inner[0] else part for part in function.args))]

        def derivative(order: int) -> sp.Expr:
            while len(derivatives) <= order:
                derivatives.append(_derivative(derivatives[-1], x))
            return derivatives[order].xreplace({x: inner[0].xreplace(self.centre)})

        return self._composed(inner[0], orders, derivative)

    def _of_product(self, function: sp.Expr, orders: Orders) -> sp.Expr:
        constant, varying = function.as_independent(*self.variables, as_Add=False)
        if constant != 1:
            return constant * self.coefficient(varying, orders)
        (first, rest), terms = varying.as_two_terms(), []
        for numerator, reciprocal in ((first, rest), (rest, first)):
            if reciprocal.is_Pow and reciprocal.exp == -1 and (whole := self._quotient(numerator, reciprocal.base)):
                return whole[1] * self.coefficient(reciprocal, orders)
        for part in _below(orders):
            self._spend(orders)
            if (left := self.coefficient(first, part)) != 0:
                terms.append(left * self.coefficient(rest, _less(orders, part)))
        return sp.Add(*terms)

    def _quotient(self, numerator: sp.Expr, denominator: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
        """The quotient and the remainder, if both are constant, as for U/(1 - h U)."""
        z = next(z for z in self.variables if denominator.has(z))
        if not sp.Tuple(numerator, denominator).atoms(sp.Function) <= numerator.atoms(sp.exp):
            return None
        quotient = tidy(numerator.diff(z) / denominator.diff(z))
        remainder = tidy(numerator - quotient * denominator)
        return None if sp.Tuple(quotient, remainder).has(*self.variables) else (quotient, remainder)

    def _composed(self, inner: sp.Expr, orders: Orders, derivative: Callable[[int], sp.Expr]) -> sp.Expr:
        """Of f(inner), where `derivative` gives those of f at the centre."""
        self._spend(orders)
        parts = [(part, x) for part in _below(orders) if any(part) and (x := self.coefficient(inner, part)) != 0]
        sums: dict[int, list[sp.Expr]] = {}
        for size, product in _partitions(orders, parts):
            self._spend(orders)
            sums.setdefault(size, []).append(product)
        weights: dict[sp.Expr, sp.Expr] = {}
        for size, products in sums.items():
            add(weights, derivative(size), sp.Add(*products))
        return sp.Add(*(weight * total for weight, total in weights.items()))


def _derivative(function: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """SymPy would leave x^a / x, which has no value at 0."""
    constant, varying = function.as_independent(x, as_Add=False)
    if varying.is_Pow and varying.base == x:
        return constant * varying.exp * x ** (varying.exp - 1)
    return function.diff(x)


def _below(orders: Orders) -> Iterator[Orders]:
    return itertools.product(*(range(order + 1) for order in orders))


def _less(orders: Orders, part: Orders) -> Orders:
    return tuple(order - used for order, used in zip(orders, part, strict=True))


def _partitions(orders: Orders, parts: Sequence[tuple[Orders, sp.Expr]]) -> Iterator[tuple[int, sp.Expr]]:
    """Each way to add parts up to the orders: their number, and the product of weight^times / times!."""
    if not any(orders):
        yield 0, sp.S.One
        return
    for position, (part, weight) in enumerate(parts):
        left, times = _less(orders, part), 1
        while min(left) >= 0:
            for size, product in _partitions(left, parts[:position]):
                yield size + times, product * weight**times / math.factorial(times)
            left, times = _less(left, part), times + 1
