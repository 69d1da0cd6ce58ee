"""The value of a formula, and the truth of a statement, at an exact point."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import lru_cache, reduce
from typing import Any, Self

import sympy as sp
from flint import acb, arb, ctx, fmpq
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import (
    DIGITS,
    MAX_TERMS,
    ONE,
    ZERO,
    Imprecise,
    NotAnalytic,
    Number,
    OutOfReach,
    TooCostly,
    Undefined,
)
from derive.algebra.bell import ExpCoefficient, exponential_coefficient
from derive.algebra.hypergeometric import hypergeometric
from derive.algebra.positive_roots import PositiveRoot, positive_roots
from derive.algebra.roots import Root
from derive.algebra.special import SPECIAL_FUNCTIONS, WITH_A_CUT
from derive.language.quantities import Label, Quantity
from derive.language.syntax import COMPARISONS

Point = dict[sp.Symbol, Number]
# Two balls around 0 have no relative error, so they agree only once this precision has failed to part them.
_ZERO_PRECISION = 900


class Truth(IntEnum):
    """The likely ones rest on two values that agree to DIGITS digits. `and` is min, `or` is max."""

    FALSE = -2
    LIKELY_FALSE = -1
    UNKNOWN = 0
    LIKELY = 1
    TRUE = 2


_FUNCTIONS: dict[type, Any] = {
    **SPECIAL_FUNCTIONS,
    sp.exp: balls.exp,
    sp.log: balls.log,
    sp.floor: balls.floor,
    sp.ceiling: lambda x: -balls.floor(-x),
    sp.Max: balls.largest,
    sp.Min: lambda *values: -balls.largest(*(-x for x in values)),
    sp.gamma: balls.gamma,
    sp.factorial: lambda x: balls.gamma(x + 1),
    sp.polygamma: balls.polygamma,
    sp.rf: balls.rising,
    sp.ff: lambda x, count: balls.rising(x - count + 1, count),
    sp.binomial: balls.binomial,
    ExpCoefficient: lambda *series: exponential_coefficient(series),
    sp.conjugate: lambda x: acb(x).conjugate(),
    sp.re: lambda x: acb(acb(x).real),
    sp.im: lambda x: acb(acb(x).imag),
}
_CONSTANTS: dict[sp.Basic, Callable[[], Number]] = {
    sp.pi: acb.pi,
    sp.E: lambda: acb(1).exp(),
    sp.I: lambda: acb(0, 1),
    sp.EulerGamma: lambda: acb(arb.const_euler()),
    sp.oo: lambda: math.inf,
    -sp.oo: lambda: -math.inf,
}


@lru_cache(maxsize=50_000)
def symbols_of(expression: sp.Basic) -> frozenset[sp.Basic]:
    """The free symbols. A quantity depends on parameters that it does not show, and counts as one, as labels do."""
    if isinstance(expression, sp.Sum | sp.Product | sp.Integral | sp.Limit | sp.Subs | sp.Symbol):
        return frozenset(expression.free_symbols | expression.atoms(Quantity))
    own = [expression] if isinstance(expression, Quantity | Label) else []
    return frozenset(own).union(*map(symbols_of, expression.args))


def exact(value: fmpq) -> sp.Rational:
    return sp.Rational(int(value.p), int(value.q))


def peeled(expression: sp.Sum | sp.Product | sp.Integral) -> tuple[sp.Expr, sp.Symbol, sp.Expr, sp.Expr]:
    """The term, the index and the limits of the outermost sum, product or integral."""
    *inner, (index, low, high) = expression.limits
    return expression.func(expression.function, *inner) if inner else expression.function, index, low, high


class Evaluator:
    """Finite formulas at one point and one precision. It remembers each part, so those that share parts are cheap."""

    most_terms: float = MAX_TERMS
    on_disc: frozenset[sp.Symbol] = frozenset()  # each value must be analytic in these, whose values are complex balls
    _hypergeometric = staticmethod(hypergeometric)

    def __init__(self, point: Point) -> None:
        self.point = point
        self._known: dict[sp.Basic, Number] = dict(point)
        self._outer: Evaluator | None = None
        self._index: sp.Symbol | None = None

    def moved(self, variable: sp.Symbol, value: Number) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        Evaluator.__init__(other, {**self.point, variable: value})
        return other

    def indexed(self, index: sp.Symbol, value: Number) -> Self:
        """Like `moved`, for the index of a sum: whatever is free of it is evaluated once."""
        other = self.moved(index, value)
        other._outer, other._index = self, index
        return other

    def depends_on(self, expression: sp.Basic, variable: sp.Symbol) -> bool:
        return variable in symbols_of(expression)

    @property
    def digits(self) -> int:
        """Two values that share this many agree."""
        return DIGITS

    def spend(self, work: int) -> None:
        """For a subclass that counts the parts evaluated."""

    def value(self, expression: sp.Expr) -> Number:
        """The finite value."""
        found = self.extended(expression)
        if type(found) is float:
            raise Undefined
        return found

    def extended(self, expression: sp.Expr) -> Number:
        """The value, which may be infinite."""
        found = self._known.get(expression)
        if found is None:
            if self._outer is not None and self._index not in symbols_of(expression):
                return self._outer.extended(expression)
            found = balls.bounded(self._compute(expression))
            if type(found) is acb and not found.is_finite():
                raise Imprecise
            self._known[expression] = found
        return found

    def _compute(self, expression: sp.Expr) -> Number:
        kind, parts = type(expression), expression.args
        if self.on_disc and any(self.depends_on(expression, variable) for variable in self.on_disc):
            self._require_analytic(kind, parts)
        if kind is sp.Mul:
            return reduce(operator.mul, map(self.value, parts))
        if kind is sp.Add:
            return reduce(operator.add, map(self.value, parts))
        if kind is sp.Pow:
            return self._power(*parts)
        if expression.is_Rational:
            return fmpq(expression.p, expression.q)
        if kind in _FUNCTIONS:
            return _FUNCTIONS[kind](*map(self.value, parts))
        if kind is sp.Abs:
            return balls.absolute(self.extended(parts[0]))
        if kind is sp.Piecewise:
            return self._branch(expression)
        if kind is sp.KroneckerDelta:
            return fmpq(int(self._surely(sp.Eq(*parts[:2], evaluate=False))))
        if kind is sp.hyper:
            upper, lower = ([self.value(parameter) for parameter in side.args] for side in parts[:2])
            # A series that ends before a pole has no limit there, so it must end by a count, and not by chance.
            counts = [
                a for a, part in zip(upper, parts[0].args, strict=True) if part.is_integer and balls.is_gamma_pole(a)
            ]
            if any(balls.is_gamma_pole(b) and not any(a >= b for a in counts) for b in lower):
                raise Undefined
            return self._hypergeometric(upper, lower, self.value(parts[2]))
        if kind is PositiveRoot:
            return positive_roots([self.value(part) for part in parts[1:]])[int(parts[0])].real
        if kind is Root:
            return balls.negated_roots([self.value(part) for part in parts[1:]])[int(parts[0])]
        if isinstance(expression, sp.Sum | sp.Product):
            term, index, low, high = peeled(expression)
            first, last = (balls.as_integer(self.value(end)) for end in (low, high))
            if last - first >= self.most_terms:
                raise TooCostly(f"a sum has more than {MAX_TERMS} terms")
            return self.over(term, index, range(first, last + 1), adding=isinstance(expression, sp.Sum))
        if isinstance(expression, sp.UnevaluatedExpr):
            return self.extended(parts[0])
        if expression in _CONSTANTS:
            return _CONSTANTS[expression]()
        if expression in (sp.nan, sp.zoo):
            raise Undefined
        raise OutOfReach(f"{expression if expression.is_Atom else kind.__name__} cannot be evaluated")

    def _require_analytic(self, kind: type, parts: tuple[sp.Expr, ...]) -> None:
        """Conditions and floors need no check: they have a value only if it is constant."""
        positive = []
        if kind is sp.log or (kind is sp.Pow and balls.integer(self.value(parts[1])) is None):
            positive = [self.value(parts[0])]
        elif kind is sp.hyper and len(parts[0]) > len(parts[1]):
            ends = any(balls.is_gamma_pole(self.value(a)) for a in parts[0])
            positive = [] if ends else [1 - self.value(parts[2])]
        elif kind in WITH_A_CUT:
            is_entire = kind in (sp.besseli, sp.besselj) and balls.integer(self.value(parts[0])) is not None
            positive = [] if is_entire else [self.value(parts[-1])]
        elif kind is sp.atan:
            positive = [1 - abs(acb(self.value(parts[0])).imag)]
        elif kind in (sp.Abs, sp.Ei):
            positive = [abs(balls.real(self.value(parts[0])))]
        elif kind in (sp.Min, sp.Max):
            positive = [abs(balls.real(self.value(a) - self.value(b))) for a, b in itertools.combinations(parts, 2)]
        elif kind in (sp.conjugate, sp.re, sp.im):
            raise NotAnalytic
        if not all(acb(x).real > 0 for x in positive):
            raise NotAnalytic

    def over(self, term: sp.Expr, index: sp.Symbol, counts: Iterable[int], adding: bool = True) -> Number:
        """The sum or the product of the term at these values of its index."""
        result = ZERO if adding else ONE
        for k in counts:
            step = self.indexed(index, fmpq(k)).value(term)
            result = balls.bounded(result + step if adding else result * step)
        return result

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Number:
        if type(base) in (sp.gamma, sp.factorial) and exponent.is_Integer and exponent.p < 0:
            argument = self.value(base.args[0]) + int(type(base) is sp.factorial)
            return balls.power(balls.reciprocal_gamma(argument), fmpq(-exponent.p))
        return balls.power(self.value(base), self.value(exponent))

    def _surely(self, test: sp.Basic) -> bool:
        truth = self.truth(test)
        if truth not in (Truth.TRUE, Truth.FALSE):
            raise Imprecise
        return truth is Truth.TRUE

    def _branch(self, choice: sp.Piecewise) -> Number:
        for pair in choice.args:
            if self._surely(pair.args[1]):
                return self.extended(pair.args[0])
        raise Undefined

    def truth(self, statement: sp.Basic) -> Truth:
        if isinstance(statement, Relational):
            return self._compared(statement)
        if statement is sp.true or statement is sp.false:
            return Truth.TRUE if statement else Truth.FALSE
        if isinstance(statement, sp.Not):
            return Truth(-self.truth(statement.args[0]))
        if isinstance(statement, sp.And | sp.Or):
            sign = 1 if isinstance(statement, sp.And) else -1
            return Truth(sign * self._least([(sign, part) for part in statement.args]))
        if isinstance(statement, sp.Implies):
            return Truth(-self._least([(1, statement.args[0]), (-1, statement.args[1])]))
        truths = [self.truth(part) for part in statement.args]
        if isinstance(statement, sp.Equivalent):
            return Truth(max(min(truths), -max(truths)))
        if isinstance(statement, sp.ITE):
            return Truth(max(min(truths[0], truths[1]), min(-truths[0], truths[2])))
        raise OutOfReach(f"{type(statement).__name__} cannot be evaluated")

    def _compared(self, relation: Relational) -> Truth:
        left, right = map(self.extended, relation.args)
        truth = compare(left, relation.rel_op, right, self.digits)
        if truth is Truth.UNKNOWN and isinstance(relation, sp.Eq) and 0 in relation.args:
            # In a - b == 0, the digits are counted as they are in a == b.
            terms = [term for side in relation.args if side.is_Add for term in side.args]
            scale = acb(max((acb(self.value(term)).abs_lower() for term in terms), default=0))
            return compare(left + scale, "==", right + scale, self.digits)
        return truth

    def _least(self, parts: list[tuple[int, sp.Basic]]) -> int:
        """A conjunction. One false part settles it, whatever befalls the others."""
        least, trouble = int(Truth.TRUE), None
        for sign, part in parts:
            try:
                least = min(least, sign * self.truth(part))
            except (Undefined, Imprecise) as error:
                trouble = error
            if least == Truth.FALSE:
                return least
        if trouble:
            raise trouble
        return least


def compare(left: Number, sign: str, right: Number, digits: int = DIGITS) -> Truth:
    below, tie, above = (Truth.TRUE if COMPARISONS[sign](gap, 0) else Truth.FALSE for gap in (-1, 0, 1))
    if type(left) is float or type(right) is float:
        left, right = (fmpq(0 if type(x) is not float else 1 if x > 0 else -1) for x in (left, right))
    if balls.is_exact(left) and balls.is_exact(right):
        return below if left < right else above if left > right else tie
    left, right = acb(left), acb(right)
    gap = left - right
    if not gap.contains(0) or sign not in ("==", "!="):
        # A difference between values that are not real may be a matter of branches, and refutes nothing.
        real_gap = balls.real(left) - balls.real(right)
        if not real_gap.contains(0):
            return below if real_gap < 0 else above
    if gap.is_zero():
        return tie
    scale, tolerance = left.abs_lower().max(right.abs_lower()), arb(10) ** -digits
    if scale == 0 and ctx.prec >= _ZERO_PRECISION:
        scale = tolerance
    if not gap.abs_upper() <= scale * tolerance:
        return Truth.UNKNOWN
    return Truth.LIKELY if tie is Truth.TRUE else Truth.LIKELY_FALSE
