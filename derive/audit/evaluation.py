"""The value of a formula, and the truth of a statement, at an exact point."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache, reduce
from typing import Any, Protocol

import sympy as sp
from flint import acb, arb, ctx, fmpq
from sympy.core.relational import Relational

from derive.algebra.roots import Root
from derive.audit import balls
from derive.audit.balls import DIGITS, Imprecise, OutOfReach, TooCostly, Undefined, Value
from derive.audit.calculus import derivatives, limits, sums
from derive.audit.hypergeometric import hypergeometric
from derive.language.quantities import Generating, Label, Quantity

Point = dict[sp.Symbol, Value]
FIRST_PRECISION = 320
SCREENING_PRECISION = 80  # enough to reject a wrong guess
# Two balls around 0 have no relative error, so they agree only once this precision has failed to part them.
_ZERO_PRECISION = 900
_SMALL = 4
_TOLERANCE = arb(10) ** -DIGITS


class Truth(IntEnum):
    """The likely ones rest on two values that agree to DIGITS digits. `and` is min, `or` is max."""

    FALSE = -2
    LIKELY_FALSE = -1
    UNKNOWN = 0
    LIKELY = 1
    TRUE = 2


class Oracle(Protocol):
    """Where the values of a model's quantities come from."""

    def form(self, quantity: Quantity) -> sp.Expr | None: ...

    def number(self, quantity: Quantity, point: Point) -> Value: ...

    def last_count(self, point: Point) -> int | None:
        """The count past which P is 0, if one is known."""

    def depends_on(self, variable: sp.Symbol) -> bool:
        """Whether the variable is a parameter of the model."""

    def is_analytic_in(self, variable: sp.Symbol) -> bool: ...


@dataclass
class Record:
    """What the evaluators of one point, and of the points that came from it, have done."""

    strict: bool = False  # whether to refuse to take a ball around 0 for 0
    work: int = 0  # about the number of parts evaluated
    guessed: bool = False  # whether a ball around 0 was taken for 0
    maybe_infinite: set[sp.Limit] = field(default_factory=set)  # the limits that a wrong guess would only make infinite

    @property
    def is_rigorous(self) -> bool:
        return not (self.guessed or self.maybe_infinite)


_FUNCTIONS: dict[type, Any] = {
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
    sp.conjugate: lambda x: acb(x).conjugate(),
    sp.re: lambda x: acb(acb(x).real),
    sp.im: lambda x: acb(acb(x).imag),
}
_OPERATIONS: dict[type, Callable[..., Value]] = {
    sp.Sum: sums.repeated,
    sp.Product: sums.repeated,
    sp.Derivative: derivatives.derivative,
    sp.Subs: derivatives.substitution,
    sp.Limit: limits.limit,
}
_CONSTANTS: dict[sp.Basic, Callable[[], Value]] = {
    sp.pi: acb.pi,
    sp.E: lambda: acb(1).exp(),
    sp.I: lambda: acb(0, 1),
    sp.EulerGamma: lambda: acb(arb.const_euler()),
    sp.oo: lambda: math.inf,
    -sp.oo: lambda: -math.inf,
}
# For each comparison, whether it holds where the left side is below, at and above the right.
_HOLDS = {"==": "010", "!=": "101", "<": "100", "<=": "110", ">": "001", ">=": "011"}


@lru_cache(maxsize=50_000)
def symbols_of(expression: sp.Basic) -> frozenset[sp.Basic]:
    """The free symbols. A quantity depends on parameters that it does not show, and counts as one itself."""
    if isinstance(expression, sp.Sum | sp.Product | sp.Limit | sp.Subs | sp.Symbol):
        return frozenset(expression.free_symbols | expression.atoms(Quantity))
    own = [expression] if isinstance(expression, Quantity) else []
    return frozenset(own).union(*map(symbols_of, expression.args))


def exact(value: fmpq) -> sp.Rational:
    return sp.Rational(int(value.p), int(value.q))


class Evaluator:
    """One point at one precision. It remembers each part, so formulas that share parts are cheap."""

    def __init__(self, point: Point, oracle: Oracle, record: Record | None = None) -> None:
        self.point, self.oracle, self.record = point, oracle, record or Record()
        self.on_disc: frozenset[sp.Symbol] = frozenset()  # variables whose values are complex balls, for a derivative
        self._is_moved = False
        self._known: dict[sp.Basic, Value] = dict(point)
        self._outer: Evaluator | None = None
        self._index: sp.Symbol | None = None

    def moved(self, variable: sp.Symbol, value: Value) -> "Evaluator":
        other = Evaluator({**self.point, variable: value}, self.oracle, self.record)
        other.on_disc, other._is_moved = self.on_disc, True
        return other

    def indexed(self, index: sp.Symbol, value: Value) -> "Evaluator":
        """Like `moved`, for the index of a sum: whatever is free of it is evaluated once."""
        other = self.moved(index, value)
        other._outer, other._index = self, index
        return other

    def depends_on(self, expression: sp.Basic, variable: sp.Symbol) -> bool:
        symbols = symbols_of(expression)
        has_quantity = any(isinstance(symbol, Quantity) for symbol in symbols)
        return variable in symbols or (has_quantity and self.oracle.depends_on(variable))

    def guess(self, finite: sp.Limit | None = None) -> None:
        """Note that terms are taken to cancel; `finite` is a limit that is infinite unless they do."""
        if self.record.strict:
            raise OutOfReach("it seems to fail, but that rests on a cancellation of terms that was not proved")
        if finite is None or self._is_moved:
            self.record.guessed = True
        else:
            self.record.maybe_infinite.add(finite)

    def value(self, expression: sp.Expr) -> Value:
        """The finite value."""
        found = self.extended(expression)
        if type(found) is float:
            raise Undefined
        return found

    def extended(self, expression: sp.Expr) -> Value:
        """The value, which may be infinite."""
        found = self._known.get(expression)
        if found is None:
            if self._outer is not None and self._index not in symbols_of(expression):
                return self._outer.extended(expression)
            self.record.work += 1
            if self.on_disc:
                derivatives.require_analytic(expression, self)
            found = balls.bounded(self._compute(expression))
            if type(found) is acb and not found.is_finite():
                raise Imprecise
            self._known[expression] = found
        return found

    def _compute(self, expression: sp.Expr) -> Value:
        kind, parts = type(expression), expression.args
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
            self.record.work += 30
            return hypergeometric(upper, lower, self.value(parts[2]))
        if kind is Root:
            return balls.negated_roots([self.value(part) for part in parts[1:]])[int(parts[0])]
        if isinstance(expression, Quantity):
            return self._quantity(expression)
        if kind in _OPERATIONS:
            return _OPERATIONS[kind](expression, self)
        if expression in _CONSTANTS:
            return _CONSTANTS[expression]()
        if expression in (sp.nan, sp.zoo):
            raise Undefined
        raise OutOfReach(f"{expression if expression.is_Atom else kind.__name__} cannot be evaluated")

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Value:
        if type(base) in (sp.gamma, sp.factorial) and exponent.is_Integer and exponent.p < 0:
            argument = self.value(base.args[0]) + int(type(base) is sp.factorial)
            return balls.power(balls.reciprocal_gamma(argument), fmpq(-exponent.p))
        return balls.power(self.value(base), self.value(exponent))

    def _surely(self, test: sp.Basic) -> bool:
        truth = self.truth(test)
        if truth not in (Truth.TRUE, Truth.FALSE):
            raise Imprecise
        return truth is Truth.TRUE

    def _branch(self, choice: sp.Piecewise) -> Value:
        for pair in choice.args:
            if self._surely(pair.args[1]):
                return self.extended(pair.args[0])
        raise Undefined

    def concrete(self, quantity: Quantity) -> Quantity:
        """The quantity with numbers for its arguments."""
        given = (part if isinstance(part, Label) else self.value(part) for part in quantity.args)
        return quantity.func(*(part if isinstance(part, Label) else exact(balls.fraction(part)) for part in given))

    def form_at(self, quantity: Quantity) -> sp.Expr | None:
        """The formula for the numbers that its arguments have here."""
        if not all(isinstance(part, Label) or balls.is_exact(self.value(part)) for part in quantity.args):
            return None
        concrete = self.concrete(quantity)
        # A formula for one order or count grows quickly with it.
        small = all(part <= _SMALL for part in concrete.args if part.is_Integer)
        return self.oracle.form(concrete) if small else None

    def _quantity(self, quantity: Quantity) -> Value:
        form = self.oracle.form(quantity)
        if form is None and (form := self.form_at(quantity)) is None:
            return self.numeric(quantity)
        try:
            return self.extended(form)
        except Undefined:  # our formula has a removable 0/0 here, or else the reference has no value either
            return self.numeric(quantity)

    def numeric(self, quantity: Quantity) -> Value:
        """Its value without a formula."""
        moving = [variable for variable in self.on_disc if self.depends_on(quantity, variable)]
        counts = [part for part in quantity.args if not isinstance(part, Label)]
        if moving and isinstance(quantity, Generating):
            counts = [part for part in counts if not any(self.depends_on(part, variable) for variable in moving)]
        if not all(balls.is_exact(self.value(part)) for part in counts):
            raise OutOfReach(f"no formula was found for {quantity}, and its argument is no fraction")
        self.record.work += 10
        if not moving:
            return self.oracle.number(self.concrete(quantity), self.point)
        if not all(map(self.oracle.is_analytic_in, moving)):
            raise OutOfReach(f"no formula was found for {quantity}, and its derivative was not shown to exist")
        # A law with a geometric tail is analytic in analytic rates. Its change on so small a disc is an estimate.
        middle = self.point | {variable: balls.fraction(self.point[variable]) for variable in moving}
        found = self.oracle.number(self.concrete(quantity), middle)
        return found + balls.disc(balls.size(found) / 100)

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
        truth = compare(left, relation.rel_op, right)
        if truth is Truth.UNKNOWN and isinstance(relation, sp.Eq) and 0 in relation.args:
            # In a - b == 0, the digits are counted as they are in a == b.
            terms = [term for side in relation.args if side.is_Add for term in side.args]
            scale = acb(max((acb(self.value(term)).abs_lower() for term in terms), default=0))
            return compare(left + scale, "==", right + scale)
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


def compare(left: Value, sign: str, right: Value) -> Truth:
    below, tie, above = (Truth.TRUE if holds == "1" else Truth.FALSE for holds in _HOLDS[sign])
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
    scale = left.abs_lower().max(right.abs_lower())
    if scale == 0 and ctx.prec >= _ZERO_PRECISION:
        scale = _TOLERANCE
    return Truth(tie // 2) if gap.abs_upper() <= scale * _TOLERANCE else Truth.UNKNOWN


@lru_cache(maxsize=256)
def precisions(statement: sp.Basic) -> tuple[int, ...]:
    """The precisions to try. A long literal, as in x + 10^-200, raises them."""
    literal = max((max(abs(number.p), number.q).bit_length() for number in statement.atoms(sp.Rational)), default=0)
    first = max(FIRST_PRECISION, 190 + literal)
    return first, 3 * first, 9 * first


def settle(statement: sp.Basic, point: Point, oracle: Oracle) -> Truth:
    """The truth at rising precision. Raises Undefined, or Imprecise if no precision tells."""
    truth = Truth.UNKNOWN
    for precision in precisions(statement):
        with ctx.workprec(precision):
            try:
                truth = rigorous_truth(statement, point, oracle)
            except OutOfReach:
                if truth is Truth.UNKNOWN:
                    raise
                break
            except Imprecise:
                continue
        if truth not in (Truth.UNKNOWN, Truth.LIKELY_FALSE):
            break
    if truth is Truth.UNKNOWN:
        raise TooCostly(f"{precisions(statement)[-1]} bits were too few")
    return truth


def rigorous_truth(statement: sp.Basic, point: Point, oracle: Oracle) -> Truth:
    """At one precision. It is FALSE only if that rests on no guess."""
    at = Evaluator(point, oracle)
    truth, record = at.truth(statement), at.record
    if record.is_rigorous or truth is not Truth.FALSE:
        return truth
    if not record.guessed and len(record.maybe_infinite) == 1:
        (limit,) = record.maybe_infinite
        others = [Evaluator(point | {limit: end}, oracle) for end in (math.inf, -math.inf)]
        with suppress(Undefined):
            if all(other.truth(statement) is Truth.FALSE and other.record.is_rigorous for other in others):
                return truth
    return Evaluator(point, oracle, Record(strict=True)).truth(statement)


def truth_at(statement: sp.Basic, point: Point, oracle: Oracle) -> Truth:
    """Like `settle`, but unknown where that raises."""
    try:
        return settle(statement, point, oracle)
    except (Undefined, Imprecise):
        return Truth.UNKNOWN
