"""The reference: it checks a quantity, chooses a route, and raises the accuracy until it can vouch for the value."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property, partial
from typing import TYPE_CHECKING

import mpmath
import sympy as sp

from derive.errors import InputError
from derive.language import quantities as q
from derive.language.values import Values
from derive.model.records import Before, Feature, Model, Start
from derive.reference import paths
from derive.reference.estimates import Estimate
from derive.reference.limits import (
    GUARD_DIGITS,
    JOINT_DIGITS,
    ONE,
    ZERO,
    Infinite,
    Undecided,
    Unresolved,
    is_count,
    mpmath_context,
    working_digits,
)
from derive.reference.numeric import numeric_model
from derive.reference.one_species import OneSpecies
from derive.reference.requests import CORRELATIONS, Orders, Request, needed_species

if TYPE_CHECKING:
    import numpy as np

    from derive.reference.cell import Cell
    from derive.reference.population import Population

_AVERAGES = (q.Mean, q.Variance, q.Fano, q.Covariance, q.Moment, q.FactorialMoment, q.Occupancy, q.Flux, q.Expectation)
_MOST_ROUNDS = 7
_MOST_EXTRA_DIGITS = {True: 3000, False: 400}  # with moment equations, and on a box


class Reference:
    """The quantities of a model at exact parameter values, right to `digits` relative digits.

    A value that rests on a law of several species, on extrinsic noise or on rate equations in time, has at most
    24: see `digits_of`. Results belong to the mpmath context `context`. `deadline` is a value of time.monotonic().
    Where it cannot vouch for a value it raises Undecided; for values at which the model is invalid, InputError or
    NoStationaryLaw.

    >>> import derive
    >>> reference = Reference(derive.load_model("poisson"), {"k_syn": 2, "v": 1}, digits=20)
    >>> print(reference.context.nstr(reference.pmf(0)[0], 20))
    0.13533528323661269189
    >>> print(reference.context.nstr(reference.value(q.Mean(q.WHOLE, q.AtTime(sp.S.One))), 20))
    1.2642411176571153568
    """

    def __init__(self, model: Model, values: Values, digits: int = 60, deadline: float | None = None) -> None:
        self._model = numeric_model(model, values)
        self._digits, self._deadline = digits, deadline
        self.context = mpmath_context(digits + GUARD_DIGITS)
        self._rests_on: dict[q.Quantity, int] = {}

    def value(self, quantity: q.Quantity, derivative: int | Sequence[int] = 0) -> mpmath.mpf:
        """The quantity, whose arguments are exact numbers. It may be inf.

        For G, it is the derivative of that order; with several channels, give an order for each.
        """
        if any(argument.free_symbols for argument in quantity.args):
            raise Undecided(f"the reference needs numbers as the arguments of {quantity}")
        self._model.check_counts(quantity)
        channels = len(self._model.observation.channels)
        orders = tuple(derivative) if isinstance(derivative, Sequence) else (derivative, *[0] * (channels - 1))
        if any(orders) and not isinstance(quantity, q.Generating):
            raise Undecided("the reference differentiates only G")
        if len(orders) != channels or (channels > 1 and not isinstance(derivative, Sequence) and derivative):
            raise Undecided("a derivative of G needs an order for each channel")
        try:
            return self._mpf(self._value(quantity, orders))
        except Infinite as cause:
            if isinstance(quantity, CORRELATIONS):
                raise Undecided(f"there is no {quantity}, for {cause}") from None
            return self.context.inf

    def digits_of(self, quantity: q.Quantity) -> int:
        """The relative digits to which `value` gave this quantity."""
        return self._rests_on.get(quantity, self._digits)

    def pmf(self, upto: int, time: sp.Expr | int | None = None) -> list[mpmath.mpf]:
        """P(0), ..., P(upto) of the one channel, in the stationary state or at a time."""
        if time is None and self._one_species and self._one_species.is_stationary_law:
            return list(map(self._mpf, self._one_species.probabilities(q.WHOLE, range(upto + 1))))
        regime = q.STATIONARY if time is None else q.AtTime(sp.S(time))
        return [self.value(q.Probability(q.WHOLE, n).in_regime(regime)) for n in range(upto, -1, -1)][::-1]

    def table(self, time: sp.Expr | None = None) -> "np.ndarray":
        """The law as floats, with an axis for each channel. Its error, in all, is below 10^-digits."""
        from derive.reference.cell import Cell

        channels = self._model.observation.channels
        if self._model.observation.all_stages or not isinstance(self._cells, Cell):
            raise Undecided("the reference has no table of a law with measurement stages or extrinsic noise")
        quantity = q.Probability(q.WHOLE, *[0] * len(channels))
        with working_digits(self._digits + GUARD_DIGITS):
            return self._cells.table(q.at_time(quantity, time) if time is not None else quantity, self._digits).astype(
                float
            )

    def _mpf(self, number: Decimal) -> mpmath.mpf:
        return self.context.mpf(str(number))

    @cached_property
    def _one_species(self) -> OneSpecies | None:
        """The stationary law of one species has a route of its own, on which the far tails cost little."""
        model = self._model
        starts_high = isinstance(model.start, Start) and any(model.start.counts)
        if len(model.species) > 1 or model.features or not model.observation.is_single or starts_high:
            return None
        return OneSpecies(model, self._digits, self._deadline)

    @cached_property
    def _cells(self) -> "Cell | Population":
        from derive.reference.population import members_of  # SciPy is slow to import, and one species needs none

        return members_of(self._model, self._deadline)

    def _value(self, quantity: q.Quantity, orders: Orders) -> Decimal:
        if (known := _evident(quantity)) is not None:
            return known
        if isinstance(quantity, q.Rate | q.LeavingRate):
            self._model.require_only(Feature.DIVISION, Feature.COPIES, Feature.LNA, what=str(quantity), error=Undecided)
            with working_digits(self._digits + GUARD_DIGITS):
                return paths.rate(self._model, quantity, self._deadline)
        if isinstance(quantity, q.Burst | q.ZeroInflation):
            if not self._one_species or quantity.regime not in (None, q.STATIONARY):
                raise Undecided(f"the reference has {quantity} only for the stationary law of one plain species")
            return self._one_species.value(quantity, 0)
        if quantity.regime != q.STATIONARY and not isinstance(quantity.regime, q.AtTime | q.Passage):
            raise Undecided(f"the reference has no value for {quantity} in this regime")
        is_average = isinstance(quantity, _AVERAGES + CORRELATIONS) or (
            isinstance(quantity, q.Generating) and quantity.counts == (1,)
        )
        if self._model.approximation:
            if not is_average:
                raise Undecided(
                    "the linear-noise approximation has means, variances, covariances and correlations only"
                )
            return self._vouched(quantity, orders, True)
        routes = [partial(self._vouched, quantity, orders, False)]
        own = self._one_species
        if own and own.answers(quantity) and own.is_stationary_law:
            routes = [partial(own.value, quantity, orders[0])]
        else:
            own = None
        if is_average and (quantity.regime != q.AtTime(sp.S.Zero) or isinstance(self._model.start, Before)):
            routes.insert(bool(own and own.is_short), partial(self._vouched, quantity, orders, True))
        return _first_of(routes)

    def _estimate(self, quantity: q.Quantity, orders: Orders, request: Request) -> Estimate:
        def part(other: q.Quantity) -> Estimate:
            return self._cells.estimate(other, orders, request)

        if isinstance(quantity, q.Fano):
            parts = [part(kind(*quantity.args)) for kind in (q.Variance, q.Mean)]
            if parts[1].is_zero:
                raise Undecided("the Fano factor has no value where the mean is 0")
            return parts[0] / parts[1]
        if isinstance(quantity, q.Autocorrelation):
            first, second = (part(q.Autocovariance(label, label, 0)) for label in quantity.labels)
            if first.is_zero or second.is_zero:
                raise Undecided("a count that does not vary has no autocorrelation")
            return part(q.Autocovariance(*quantity.args)) / (first * second).sqrt()
        return part(quantity)

    def _vouched(self, quantity: q.Quantity, orders: Orders, closed: bool) -> Decimal:
        """The laws have absolute errors, so a small value needs a more accurate one."""
        is_joint = not closed and (len(needed_species(self._model, quantity)) > 1 or len(orders) > 1)
        is_integrated = self._model.extrinsic or (self._model.approximation and quantity.regime != q.STATIONARY)
        digits = min(self._digits, JOINT_DIGITS) if is_joint or is_integrated else self._digits
        accuracy = digits + 5
        for _ in range(_MOST_ROUNDS):
            with working_digits(accuracy + GUARD_DIGITS + 5):
                found = self._estimate(quantity, orders, Request(accuracy, closed))
                if found.error <= abs(found.value).scaleb(-digits):
                    self._rests_on[quantity] = min(digits, self.digits_of(quantity))
                    return found.value
                missing = digits + found.error.adjusted() - found.value.adjusted()
            # A small probability is often right long before its error says so.
            accuracy += missing + 3 if found.value else accuracy
            if accuracy > digits + _MOST_EXTRA_DIGITS[closed] or (
                missing >= digits and accuracy > 4 * digits + 150 and not closed
            ):
                break
        raise Unresolved(f"the reference cannot tell {quantity} from 0 to {digits} digits")


def _first_of(routes: Sequence[Callable[[], Decimal]]) -> Decimal:
    failures = []
    for route in routes:
        try:
            return route()
        except (Infinite, Unresolved):
            raise
        except Undecided as failure:
            failures.append(str(failure))
    raise Undecided("; ".join(dict.fromkeys(failures[::-1])))


def _evident(quantity: q.Quantity) -> Decimal | None:
    """The value where the arguments alone give it. Arguments that have none are refused."""
    numbers = [x for x in quantity.counts if not isinstance(quantity, q.Expectation)]
    if isinstance(quantity.regime, q.AtTime) and not quantity.regime.time.is_nonnegative:
        raise InputError(f"a time must be finite and not negative, and it is {quantity.regime.time}")
    if not all(number.is_real for number in numbers):
        raise Undecided(f"the reference needs finite real numbers as the arguments of {quantity}")
    if isinstance(quantity, q.Probability) and not all(map(is_count, numbers)):
        return ZERO
    if isinstance(quantity, q.PassageSurvival | q.PassageDensity) and numbers[0] < 0:
        return ONE if isinstance(quantity, q.PassageSurvival) else ZERO
    if isinstance(quantity, q.Moment | q.FactorialMoment) and not is_count(numbers[0]):
        raise Undecided("the order of a moment is a whole number")
    if isinstance(quantity, q.Generating) and any(abs(z) > 1 for z in numbers):
        raise Undecided("the reference has G on [-1, 1] only")
    return None
