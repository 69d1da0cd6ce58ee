"""How a rate behaves at all counts from some level on, by interval arithmetic on its leading power."""

from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache, reduce
from typing import NamedTuple

import sympy as sp

from derive.reference.limits import ONE, ZERO, to_decimal


class Unbounded(ArithmeticError):
    """No enclosure was found from this level on."""


class Growth(NamedTuple):
    """The value at count n lies between low * n^power and high * n^power."""

    power: Decimal
    low: Decimal
    high: Decimal

    def times(self, other: "Growth") -> "Growth":
        corners = [mine * theirs for mine in self[1:] for theirs in other[1:]]
        return Growth(self.power + other.power, min(corners), max(corners))

    def at_power(self, power: Decimal, level: int) -> "Growth":
        """The same bounds, in terms of a power at least as high."""
        if power == self.power:
            return self
        shrink = Decimal(level) ** (self.power - power)
        return Growth(power, min(self.low * shrink, ZERO), max(self.high * shrink, ZERO))


def constant(value: Decimal) -> Growth:
    return Growth(ZERO, value, value)


def _aligned(parts: Iterable[Growth], level: int) -> list[Growth]:
    parts = list(parts)
    power = max((part.power for part in parts if part.low or part.high), default=ZERO)
    return [part.at_power(power, level) for part in parts]


def total(terms: Iterable[Growth], level: int) -> Growth:
    # Terms of one power are added first, so that they can cancel.
    like: dict[Decimal, Growth] = {ZERO: constant(ZERO)}
    for power, low, high in terms:
        _, lows, highs = like.get(power, constant(ZERO))
        like[power] = Growth(power, lows + low, highs + high)
    parts = _aligned(like.values(), level)
    return Growth(parts[0].power, sum((part.low for part in parts), ZERO), sum((part.high for part in parts), ZERO))


def _hull(choices: Iterable[Growth], level: int) -> Growth:
    parts = _aligned(choices, level)
    return Growth(parts[0].power, min(part.low for part in parts), max(part.high for part in parts))


def growth(expression: sp.Expr, level: int) -> Growth:
    """An enclosure of a function of the count, valid from `level` (at least 2) on."""
    if not expression.free_symbols:
        return constant(to_decimal(expression) if expression.is_Rational else Decimal(str(expression.evalf(40))))
    if expression.is_Symbol:
        return Growth(ONE, ONE, ONE)
    if isinstance(expression, sp.Piecewise):
        return _piecewise(expression, level)
    if _is_exponential(expression):
        return _exponential(_exponent(expression), level)
    expression = _with_exponentials_cancelled(expression)
    if not expression.args or _is_exponential(expression):
        return growth(expression, level)
    parts = [growth(argument, level) for argument in expression.args]
    first = parts[0]
    if expression.is_Add:
        return total(parts, level)
    if expression.is_Mul:
        return reduce(Growth.times, parts)
    if expression.is_Pow:
        return _power(first, parts[1].low)
    if isinstance(expression, sp.log) and first.low > 0:
        # log(n) lies between log(level) and log(level) + sqrt(n).
        start = first.power * Decimal(level).ln()
        rise = Growth(ONE / 2, min(first.power, ZERO), max(first.power, ZERO))
        return total([Growth(ZERO, first.low.ln() + start, first.high.ln() + start), rise], level)
    if isinstance(expression, sp.floor):
        rounded = total([first, Growth(ZERO, -ONE, ZERO)], level)
        return rounded._replace(low=max(rounded.low, ZERO)) if first.low >= 0 else rounded
    if isinstance(expression, sp.Abs):
        return Growth(first.power, max(first.low, -first.high, ZERO), max(first.high, -first.low))
    if isinstance(expression, sp.Min | sp.Max):
        return _extreme(parts, isinstance(expression, sp.Max), level)
    raise Unbounded


def _power(base: Growth, exponent: Decimal) -> Growth:
    if exponent == int(exponent) and exponent > 0 and base.low < 0:
        return reduce(Growth.times, [base] * int(exponent))
    if base.low < 0 or (base.low == 0 and exponent < 0):
        raise Unbounded
    return Growth(base.power * exponent, *sorted([base.low**exponent, base.high**exponent]))


def _is_exponential(expression: sp.Expr) -> bool:
    return bool((expression.is_Pow or isinstance(expression, sp.exp)) and expression.exp.free_symbols)


def _exponent(term: sp.Expr) -> sp.Expr:
    """The logarithm of the term's exponential factors."""
    return sp.Add(*(x.exp * sp.log(x.base) for x in sp.Mul.make_args(term) if _is_exponential(x)))


def _factored(terms: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """An exponent e and a sum s with terms = exp(e) s, where no exponential in s grows."""
    exponents = [_exponent(term) for term in sp.Add.make_args(terms)]
    if any(exponent.has(sp.I, sp.zoo, sp.nan) for exponent in exponents):
        raise Unbounded
    far = dict.fromkeys(terms.free_symbols, sp.Float(1e30, 60))
    fastest = max(exponents, key=lambda exponent: exponent.xreplace(far).evalf(60))
    rests = (sp.Mul(*(x for x in sp.Mul.make_args(term) if not _is_exponential(x))) for term in sp.Add.make_args(terms))
    return fastest, sp.Add(
        *(rest * sp.exp(sp.expand(own - fastest)) for rest, own in zip(rests, exponents, strict=True))
    )


@lru_cache(maxsize=256)
def _with_exponentials_cancelled(expression: sp.Expr) -> sp.Expr:
    """exp(n)/(1 + exp(n)) as 1/(exp(-n) + 1), and log(1 + exp(n)) as n + log(exp(-n) + 1)."""
    if isinstance(expression, sp.log):
        exponent, rest = _factored(expression.args[0])
        return exponent + sp.log(rest)
    if not expression.is_Mul:
        return expression
    exponent, factors = sp.S.Zero, list[sp.Expr]()
    for factor in expression.args:
        base, power = factor.args if factor.is_Pow and not factor.exp.free_symbols else (factor, sp.S.One)
        own, rest = _factored(base)
        exponent, factors = exponent + power * own, [*factors, rest**power]
    return sp.Mul(*factors, sp.exp(sp.expand(exponent)))


def _exponential(formula: sp.Expr, level: int) -> Growth:
    line = formula.as_poly(*formula.free_symbols)
    if line is not None and line.degree() == 1:
        start = growth(line.eval(level), level).low.exp()
        return Growth(ZERO, ZERO, start) if line.LC().is_negative else Growth(ZERO, start, Decimal("inf"))
    exponent = growth(formula, level)
    if exponent.power <= 0:
        _, low, high = exponent.at_power(ZERO, level)
        return Growth(ZERO, low.exp(), high.exp())
    if exponent.high > 0:
        raise Unbounded
    return Growth(ZERO, ZERO, (exponent.high * Decimal(level) ** exponent.power).exp())


def _extreme(parts: list[Growth], largest: bool, level: int) -> Growth:
    if not largest and all(part.low >= 0 for part in parts):
        power = min(part.power for part in parts)
        low = min(part.low * Decimal(level) ** (part.power - power) for part in parts)
        return Growth(power, low, min(part.high for part in parts if part.power == power))
    parts, choose = _aligned(parts, level), max if largest else min
    return Growth(parts[0].power, choose(part.low for part in parts), choose(part.high for part in parts))


def _piecewise(expression: sp.Piecewise, level: int) -> Growth:
    possible = []
    for piece, test in expression.args:
        truth = _settled(test, level)
        if truth is not sp.false:
            possible.append(growth(piece, level))
        if truth is sp.true:
            break
    return _hull(possible, level)


def _settled(test: sp.Basic, level: int) -> sp.Basic:
    """The condition, with each comparison that no longer changes replaced by its truth."""
    if not test.is_Relational:
        return test.func(*(_settled(argument, level) for argument in test.args)) if test.args else test
    gap = total([growth(test.lhs, level), growth(test.rhs, level).times(constant(-ONE))], level)
    return test.func(1 if gap.low > 0 else -1, 0) if gap.low > 0 or gap.high < 0 else test
