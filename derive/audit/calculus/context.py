"""What the evaluation of a limit, a sum or a derivative knows of its point: the model's quantities, and its guesses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import sympy as sp
from flint import acb, arb

from derive.algebra import balls
from derive.algebra.balls import DIGITS, Number, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import Evaluator, Point, exact, symbols_of
from derive.language.quantities import AtTime, Expectation, Generating, Passage, Quantity, Regime

_SMALL = 4
# The reference states its error and does not bound it, so a gap counts only if it is 10 to this power times as large.
MARGIN_DIGITS = 6
SPARE_DIGITS = 4  # that the reference has beyond those of a short oracle


class Oracle(Protocol):
    """Where the values of a model's quantities come from."""

    digits: int  # to how many its numbers can confirm a claim

    def form(self, quantity: Quantity) -> sp.Expr | None: ...

    def number(self, quantity: Quantity, point: Point) -> Number: ...

    def support(self, point: Point) -> list[int] | None:
        """The counts at which P is not 0, in order, if they are known to be few."""

    def depends_on(self, variable: sp.Symbol) -> bool:
        """Whether the variable is a parameter of the model."""

    def is_analytic_in(self, variable: sp.Symbol) -> bool: ...


@dataclass
class Ledger:
    """What the evaluators of one point, and of the points that came from it, have done."""

    strict: bool = False  # whether to refuse to take a ball around 0 for 0, and to give short numbers their margin
    digits: int = DIGITS  # the fewest of any oracle whose number was used
    work: int = 0  # about the number of parts evaluated
    guessed: bool = False  # whether a ball around 0 was taken for 0
    maybe_infinite: set[sp.Limit] = field(default_factory=set)  # the limits that a wrong guess would only make infinite

    @property
    def is_rigorous(self) -> bool:
        return not (self.guessed or self.maybe_infinite or (self.digits < DIGITS and not self.strict))


def _numbers(quantity: Quantity) -> tuple[sp.Expr, ...]:
    return () if isinstance(quantity, Expectation) else quantity.counts


def _formulas(quantity: Quantity) -> list[sp.Expr]:
    """Its arguments that stay formulas at a point: a polynomial, a condition or a time."""
    return [part for part in quantity.args if isinstance(part, Regime) or isinstance(quantity, Expectation)]


class Context(Evaluator):
    """The functions of this package call it `at`: the point at which a formula is evaluated."""

    def __init__(self, point: Point, oracle: Oracle, ledger: Ledger | None = None) -> None:
        super().__init__(point)
        self.oracle, self.ledger = oracle, ledger or Ledger()
        self._is_moved = False

    def moved(self, variable: sp.Symbol, value: Number) -> Self:
        other = super().moved(variable, value)
        other._is_moved = True
        return other

    def depends_on(self, expression: sp.Basic, variable: sp.Symbol) -> bool:
        symbols = symbols_of(expression)
        has_quantity = any(isinstance(symbol, Quantity) for symbol in symbols)
        return variable in symbols or (has_quantity and self.oracle.depends_on(variable))

    @property
    def digits(self) -> int:
        return self.ledger.digits

    def spend(self, work: int) -> None:
        self.ledger.work += work

    def guess(self, finite: sp.Limit | None = None) -> None:
        """Note that terms are taken to cancel; `finite` is a limit that is infinite unless they do."""
        if self.ledger.strict:
            raise OutOfReach("it seems to fail, but that rests on a cancellation of terms that was not proved")
        if finite is None or self._is_moved:
            self.ledger.guessed = True
        else:
            self.ledger.maybe_infinite.add(finite)

    def concrete(self, quantity: Quantity) -> Quantity:
        """The quantity with numbers for its arguments."""
        numbers = {part: exact(balls.fraction(self.value(part))) for part in _numbers(quantity)}
        for part in _formulas(quantity):
            if part.has(Quantity):
                raise OutOfReach(f"no formula was found for {quantity}")
            numbers[part] = part.xreplace({x: exact(balls.fraction(self.value(x))) for x in part.free_symbols})
        return quantity.func(*(numbers.get(part, part) for part in quantity.args))

    def form_at(self, quantity: Quantity) -> sp.Expr | None:
        """The formula for the numbers that its arguments have here."""
        if not self._is_exact(quantity, _numbers(quantity)):
            return None
        concrete = self.concrete(quantity)
        # A formula for one order or count grows quickly with it.
        targets = concrete.regime.atoms(sp.Integer) if isinstance(concrete.regime, Passage) else ()
        small = all(part <= _SMALL for part in (*concrete.counts, *targets) if part.is_Integer)
        # No formula is missing for want of a value of the time.
        if isinstance(quantity.regime, AtTime):
            concrete = concrete.in_regime(quantity.regime)
        return self.oracle.form(concrete) if small else None

    def _is_exact(self, quantity: Quantity, numbers: Sequence[sp.Expr]) -> bool:
        parts = (*numbers, *sp.Tuple(*_formulas(quantity)).free_symbols)
        return all(balls.is_exact(self.value(part)) for part in parts)

    def _quantity(self, quantity: Quantity) -> Number:
        points = quantity.counts if isinstance(quantity, Generating) else ()
        if any(balls.real(balls.absolute(self.value(z))) > 1 for z in points):
            raise Undefined
        form = self.oracle.form(quantity)
        if form is None and (form := self.form_at(quantity)) is None:
            return self.numeric(quantity)
        try:
            return self.extended(form)
        except (Undefined, TooCostly):  # our formula is too hard or 0/0 here, or else the reference has no value either
            return self.numeric(quantity)

    def numeric(self, quantity: Quantity) -> Number:
        """Its value without a formula."""
        moving = [variable for variable in self.on_disc if self.depends_on(quantity, variable)]
        counts = list(_numbers(quantity))
        if moving and isinstance(quantity, Generating):
            counts = [part for part in counts if not any(self.depends_on(part, variable) for variable in moving)]
        if not self._is_exact(quantity, counts):
            raise OutOfReach(f"no formula was found for {quantity}, and its argument is no fraction")
        self.ledger.work += 10
        self.ledger.digits = min(self.ledger.digits, self.oracle.digits)
        if not moving:
            found = self.oracle.number(self.concrete(quantity), self.point)
            if self.ledger.strict and self.oracle.digits < DIGITS and type(found) is acb:
                margin = arb(10) ** (MARGIN_DIGITS - SPARE_DIGITS - self.oracle.digits)
                return balls.widened(found, balls.size(found) * margin)
            return found
        if not all(map(self.oracle.is_analytic_in, moving)):
            raise OutOfReach(f"no formula was found for {quantity}, and its derivative was not shown to exist")
        # A law with a geometric tail is analytic in analytic rates. Its change on so small a disc is an estimate.
        middle = self.point | {variable: balls.fraction(self.point[variable]) for variable in moving}
        found = self.oracle.number(self.concrete(quantity), middle)
        return found + balls.disc(balls.size(1 if found == 0 else found) / 100)
