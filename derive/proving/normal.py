"""SymPy formulas as values, and conditions as truths, within one case."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import sympy as sp
from flint import fmpq

from derive.algebra.positive_roots import PositiveRoot
from derive.algebra.rational import Ratio
from derive.algebra.roots import Root
from derive.language.quantities import Label, Probability, Quantity
from derive.proving import gammas, powers
from derive.proving.case import (
    DEAD_ENDS,
    NEGATIVE,
    NONNEGATIVE,
    NONPOSITIVE,
    NONZERO,
    POSITIVE,
    ZERO,
    Atom,
    Case,
    OpenFloor,
    Split,
    Unprovable,
)
from derive.proving.contiguity import Pfq
from derive.proving.hypergeometric import hypergeometric
from derive.proving.integrals import over_interval
from derive.proving.leibniz import under_the_sign
from derive.proving.limits import leading, limit
from derive.proving.ranges import cauchy_product, floor, over_range
from derive.proving.rewriting import derivative, resolved, substitute
from derive.proving.roots import offsets_of_monic, positive_root
from derive.proving.signs import decide, holds
from derive.proving.special import NAMED

_RELATIONS = {sp.Eq: ZERO, sp.Ne: NONZERO, sp.Gt: POSITIVE, sp.Ge: NONNEGATIVE, sp.Lt: NEGATIVE, sp.Le: NONPOSITIVE}


class Pole(Unprovable):
    """A formula, as it is written, divides by 0 throughout the case."""


def _extreme(case: Case, values: tuple[Ratio, ...], side: int) -> Ratio:
    best = values[0]
    for value in values[1:]:
        best = best if holds(case, (best - value) * side, NONNEGATIVE) else value
    return best


_FUNCTIONS: dict[type, Callable[..., Ratio]] = {
    sp.exp: powers.exponential,
    sp.log: powers.logarithm,
    sp.gamma: gammas.gamma,
    sp.factorial: lambda case, x: gammas.gamma(case, x + 1),
    sp.RisingFactorial: gammas.rising,
    sp.FallingFactorial: lambda case, x, k: gammas.rising(case, x - k + 1, k),
    sp.binomial: gammas.binomial,
    sp.beta: lambda case, a, b: gammas.gamma(case, a) * gammas.gamma(case, b) * gammas.reciprocal_gamma(case, a + b),
    sp.Abs: lambda case, x: _extreme(case, (x, -x), 1),
    sp.Max: lambda case, *values: _extreme(case, values, 1),
    sp.Min: lambda case, *values: _extreme(case, values, -1),
    sp.sign: lambda case, x: case.number(decide(case, x)),
    sp.floor: floor,
    sp.ceiling: lambda case, x: -floor(case, -x),
    sp.KroneckerDelta: lambda case, i, j: case.number(int(holds(case, i - j, ZERO))),
    PositiveRoot: positive_root,
    Root: lambda case, k, *lower: offsets_of_monic(case, list(lower))[k.integer],
}


class Reader:
    """`names` holds the value of each symbol, in the variables that the case had when the symbol was bound."""

    def __init__(self, case: Case, names: Mapping[sp.Basic, Ratio]) -> None:
        self.case, self._names = case, names
        self.known: dict[sp.Basic, Ratio] = {}

    def _with(self, names: Mapping[sp.Basic, Ratio]) -> "Reader":
        inner = Reader(self.case, {**self._names, **names})
        inner.known = {symbol: value for symbol, value in self.known.items() if symbol in self._names} | dict(names)
        return inner

    def truth(self, condition: sp.Basic) -> bool:
        parts = condition.args
        if condition in (sp.true, sp.false):
            return bool(condition)
        if type(condition) in _RELATIONS:
            return self._compared(parts[0], parts[1], _RELATIONS[type(condition)])
        if isinstance(condition, sp.And | sp.Or):
            return self._connected(parts, isinstance(condition, sp.Or))
        if isinstance(condition, sp.Not):
            return not self.truth(parts[0])
        if isinstance(condition, sp.Implies):
            return not self.truth(parts[0]) or self.truth(parts[1])
        if isinstance(condition, sp.Equivalent):
            return len(set(map(self.truth, parts))) == 1
        if isinstance(condition, sp.ITE):
            return self.truth(parts[1] if self.truth(parts[0]) else parts[2])
        raise Unprovable

    def all_true(self, conditions: Sequence[sp.Basic]) -> bool:
        return self._connected(conditions, False)

    def _connected(self, parts: Sequence[sp.Basic], decisive: bool) -> bool:
        """One part can settle the whole, though another is open or has a pole."""
        obstacles: list[Exception] = []
        for part in parts:
            try:
                if self.truth(part) == decisive:
                    return decisive
            except (Split, OpenFloor, *DEAD_ENDS) as obstacle:
                obstacles.append(obstacle)
        if obstacles:
            raise min(obstacles, key=_difficulty)
        return not decisive

    def _compared(self, left: sp.Expr, right: sp.Expr, allowed: frozenset[int]) -> bool:
        ends = self.extended(left), self.extended(right)
        if isinstance(ends[0], Ratio) and isinstance(ends[1], Ratio):
            return holds(self.case, ends[0] - ends[1], allowed)
        if not self.case.is_real(*(end for end in ends if isinstance(end, Ratio))):
            raise Unprovable
        if sp.Tuple(left, right).has(sp.Integral) and any(self.case.of_kind("integral")):
            raise Unprovable  # one that is left standing may be infinite
        first, second = (0 if isinstance(end, Ratio) else end for end in ends)
        return (first > second) - (first < second) in allowed

    def extended(self, expression: sp.Expr) -> Ratio | int:
        """The value, or the sign of an infinity."""
        if expression in (sp.oo, -sp.oo):
            return 1 if expression == sp.oo else -1
        if isinstance(expression, sp.Limit):
            return self._limit(*expression.args)
        return self.value(expression)

    def value(self, expression: sp.Expr) -> Ratio:
        if expression not in self.known:
            self.case.check_time()
            self.known[expression] = self.case.reduced(self._read(expression))
        return self.known[expression]

    def _read(self, expression: sp.Expr) -> Ratio:
        case, parts = self.case, expression.args
        if expression.is_Rational:
            return case.number(fmpq(expression.p, expression.q))
        if expression in self._names:
            return resolved(case, self._names[expression])
        if expression.is_Add:
            return sum(map(self.value, parts[1:]), self.value(parts[0]))
        if expression.is_Mul:
            return case.product(map(self.value, parts))
        if expression.is_Pow:
            return self._power(*parts)
        if type(expression) in _FUNCTIONS:
            return _FUNCTIONS[type(expression)](case, *map(self.value, parts))
        if expression.is_Function and type(expression).__name__ in NAMED:
            return NAMED[type(expression).__name__](case, *map(self.value, parts))
        if isinstance(expression, sp.Integral):
            return self._integral(expression)
        if isinstance(expression, sp.hyper):
            upper, lower = (tuple(map(self.value, side)) for side in parts[:2])
            return hypergeometric(case, Pfq(upper, lower, self.value(parts[2])))
        if isinstance(expression, sp.Piecewise):
            for piece, condition in parts:
                if self.truth(condition):
                    return self.value(piece)
        if isinstance(expression, sp.Sum | sp.Product):
            return self._over_range(expression)
        if isinstance(expression, sp.Derivative | sp.Subs | sp.Limit):
            return self._calculus(expression)
        if isinstance(expression, Quantity):
            return self._unknown(expression)
        if expression in (sp.E, sp.pi):
            return powers.named_constant(case, "e" if expression == sp.E else "pi")
        if expression == sp.I:
            return powers.imaginary_unit(case)
        raise Unprovable

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Ratio:
        if isinstance(base, sp.gamma | sp.factorial) and exponent.is_Integer and exponent < 0:
            argument = self.value(base.args[0]) + int(isinstance(base, sp.factorial))
            return gammas.reciprocal_gamma(self.case, argument) ** int(-exponent)
        if exponent.is_negative and not self.value(base):
            raise Pole
        return powers.power(self.case, self.value(base), self.value(exponent))

    def _unknown(self, quantity: Quantity) -> Ratio:
        labels = (type(quantity), *(part for part in quantity.args if isinstance(part, Label)))

        def make(case: Case, *arguments: Ratio) -> Ratio:
            if not isinstance(quantity, Probability):
                return case.function(Atom("quantity", arguments, labels, make=make))
            if not all(map(case.is_integer, arguments)):
                raise Unprovable
            if any(holds(case, count, NEGATIVE) for count in arguments):
                return case.zero
            return case.function(Atom("probability", arguments, labels, NONNEGATIVE, make=make))

        return make(self.case, *(self.value(part) for part in quantity.args if not isinstance(part, Label)))

    def _over_range(self, expression: sp.Sum | sp.Product) -> Ratio:
        *inner, (symbol, low, high) = expression.limits
        body = expression.func(expression.function, *inner) if inner else expression.function
        adding = isinstance(expression, sp.Sum)

        def term(point: Ratio) -> Ratio:
            return self._with({symbol: point}).value(body)

        if adding and high == sp.oo and isinstance(logged := body.as_independent(symbol, as_Add=False)[1], sp.log):
            product = self.value(sp.Product(logged.args[0], (symbol, low, high)))
            self._with({symbol: self.value(low) + self.case.generator(self.case.index(None))}).value(logged)
            return self.value(body / logged) * powers.logarithm(self.case, product)
        if adding and high == sp.oo and low.is_Integer and low >= 0 and (found := _convolution(body, symbol)):
            index, summand = found
            with suppress(*DEAD_ENDS):
                whole = cauchy_product(self.case, lambda i, j: self._with({symbol: i + j, index: j}).value(summand))
                return whole - over_range(self.case, term, self.case.zero, self.value(low - 1))
        return over_range(self.case, term, self.value(low), None if high == sp.oo else self.value(high), adding)

    def _integral(self, expression: sp.Integral) -> Ratio:
        *inner, (symbol, *ends) = expression.limits
        if len(ends) != 2 or expression.has(Quantity):
            raise Unprovable
        body, (low, high) = expression.func(expression.function, *inner) if inner else expression.function, ends

        def over(low: sp.Expr, high: sp.Expr, direction: int) -> Ratio:
            def integrand(point: Ratio) -> Ratio:
                return self._with({symbol: point * direction}).value(body)

            end = None if high == sp.oo else self.value(high)
            return over_interval(self.case, integrand, self.value(low), end, self._names.values())

        if low != -sp.oo:
            return over(low, high, 1)
        return over(sp.S.Zero, high, 1) + over(sp.S.Zero, high, -1) if high == sp.oo else over(-high, sp.oo, -1)

    def _calculus(self, expression: sp.Expr) -> Ratio:
        case = self.case
        if isinstance(expression, sp.Limit):
            if isinstance(end := self._limit(*expression.args), Ratio):
                return end
            raise Unprovable
        if expression.has(Quantity):
            raise Unprovable  # a quantity depends on parameters that it does not show
        if isinstance(expression, sp.Subs):
            points = map(self.value, expression.point)
            return self._with(dict(zip(expression.variables, points, strict=True))).value(expression.expr)
        *inner, (symbol, order) = expression.variable_count
        if not (symbol.is_Symbol and order.is_Integer):
            raise Unprovable
        if (moved := under_the_sign(expression)) is not None:
            case.methods.add("differentiation under the integral sign")
            case.unshown.add("differentiated")
            return self.value(moved)
        # Signs are read at the point itself, so a formula that changes its branch there has no derivative.
        step = case.add(Atom("real"))
        case.small[step] = lambda case, value: substitute(case, value, {step: case.zero})
        body = sp.Derivative(expression.expr, *inner) if inner else expression.expr
        value = self._with({symbol: self.value(symbol) + case.generator(step)}).value(body)
        for _ in range(order):
            value = derivative(case, value, step)
        case.methods.add("differentiation")
        return substitute(case, value, {step: case.zero})

    def _limit(self, body: sp.Expr, symbol: sp.Symbol, goal: sp.Expr, direction: sp.Symbol) -> Ratio | int:
        case, end = self.case, self.extended(goal)
        if body.has(Quantity) or direction.name not in ("+", "-"):
            raise Unprovable
        small = case.variable()
        case.small[small] = lambda case, value: leading(case, small, value).series
        step = case.generator(small)
        point = end + (step if direction.name == "+" else -step) if isinstance(end, Ratio) else end * step**-1
        value = self._with({symbol: point}).value(body)
        case.methods.add("leading terms of limits")
        return limit(case, small, value)


def _convolution(body: sp.Expr, symbol: sp.Symbol) -> tuple[sp.Symbol, sp.Expr] | None:
    """If the body is a multiple of one sum from 0 to the symbol: its index, and its terms with that factor."""
    for factor in (factors := sp.Mul.make_args(body)):
        if isinstance(factor, sp.Sum) and [limit[1:] for limit in factor.limits] == [(0, symbol)]:
            others = [other for other in factors if other is not factor]
            if not any(other.has(factor.variables[0]) for other in others):
                return factor.variables[0], sp.Mul(factor.function, *others, evaluate=False)
    return None


def _difficulty(obstacle: Exception) -> float:
    if isinstance(obstacle, Split):
        return len(obstacle.polynomial.numerator)
    return 0 if isinstance(obstacle, OpenFloor) else float("inf")
