"""The reference: each quantity is computed with a growing truncation and precision until it converges."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal, getcontext
from functools import cached_property

import mpmath
import sympy as sp

from derive.language import quantities as q
from derive.language.values import Values
from derive.model.records import Model
from derive.reference import paths
from derive.reference.chain import Chain, Microstate
from derive.reference.laws import MomentLaw, TruncatedLaw
from derive.reference.limits import GUARD_DIGITS, MAX_REFINEMENTS, ZERO, Undecided, mpmath_context, working_digits
from derive.reference.measurement import Measurement, raw_moment, without_added_zeros
from derive.reference.moments import InfiniteMoment
from derive.reference.numeric import numeric_model
from derive.reference.truncation import least_truncation, unguarded

_AVERAGES = (q.Mean, q.Variance, q.Fano, q.Covariance, q.Moment, q.FactorialMoment, q.Occupancy, q.Flux)
_ONLY_MOMENTS = "with several species the reference has moments only"
_COMPARED_COUNTS = 12
_LONG_TRUNCATION = 150  # from here on, moment equations that close are much the quicker route


class Reference:
    """The stationary quantities of a model at exact parameter values, right to `digits` relative digits.

    Results belong to the mpmath context `context`. `deadline` is a value of time.monotonic(). Where it cannot vouch
    for a value it raises Undecided; for values at which the model is invalid, InputError or NoStationaryLaw.

    >>> import derive
    >>> reference = Reference(derive.load_model("poisson"), {"k_syn": 2, "v": 1}, digits=20)
    >>> print(reference.context.nstr(reference.pmf(0)[0], 20))
    0.13533528323661269189
    """

    def __init__(self, model: Model, values: Values, digits: int = 60, deadline: float | None = None) -> None:
        model.require_only(what="the reference")
        self._model = numeric_model(model, values)
        self._digits, self._deadline = digits, deadline
        self.context = mpmath_context(digits + GUARD_DIGITS)
        self._measurement = Measurement(self._model.measurement, deadline)
        self._laws: dict[int, TruncatedLaw] = {}
        self._refinement = 0

    def value(self, quantity: q.Quantity, derivative: int = 0) -> mpmath.mpf:
        """The quantity, whose arguments are exact numbers; for G, its derivative of that order. It may be inf."""
        if any(argument.free_symbols for argument in quantity.args):
            raise Undecided(f"the reference needs numbers as the arguments of {quantity}")
        self._model.check_counts(quantity)
        if quantity.regime not in (None, q.STATIONARY):
            raise Undecided(f"{quantity} is no stationary quantity")
        if derivative and not isinstance(quantity, q.Generating):
            raise Undecided("the reference differentiates only G")
        try:
            return self._mpf(self._value(quantity, derivative))
        except InfiniteMoment:
            return self.context.inf

    def pmf(self, upto: int) -> list[mpmath.mpf]:
        """P(0), ..., P(upto)."""
        return [self._mpf(probability) for probability in self._probabilities(q.WHOLE, range(upto + 1))]

    def _mpf(self, number: Decimal) -> mpmath.mpf:
        return self.context.mpf(str(number))

    def _value(self, quantity: q.Quantity, derivative: int) -> Decimal:
        if isinstance(quantity, _AVERAGES):
            return self._averaged(lambda law: self._average(quantity, law))
        if isinstance(quantity, q.ZeroInflation):
            return self._zero_inflation()
        n = quantity.counts[0]
        if isinstance(quantity, q.Generating):
            return self._generating(quantity.state, n, derivative)
        if isinstance(quantity, q.Probability):
            return self._probabilities(quantity.state, range(n, n + 1))[0] if _is_count(n) else ZERO
        if isinstance(quantity, q.Rate | q.LeavingRate):
            ends = list(map(self._microstate, quantity.labels, quantity.counts))
            if len(set(ends)) < len(ends):
                raise Undecided("a rate joins two different microstates")
            rate = paths.effective_rate if len(ends) == 2 else paths.leaving_rate
            return self._converged(lambda: [rate(self._chain, *ends)])[0]
        if isinstance(quantity, q.Burst):
            if not n.is_Integer:
                return ZERO
            return self._converged(lambda: [paths.burst_probability(self._chain, int(n), lambda: self._law().weights)])[
                0
            ]
        raise Undecided(f"{quantity} is no stationary quantity")

    @cached_property
    def _chain(self) -> Chain:
        if len(self._model.species) > 1:
            raise Undecided(_ONLY_MOMENTS)
        return Chain(self._model, self._deadline)

    @cached_property
    def _first_top(self) -> int:
        return least_truncation(self._chain) + self._digits // 2 + 2 * self._chain.reach

    @cached_property
    def _moment_law(self) -> MomentLaw:
        return MomentLaw(self._model, self._deadline)

    def _law(self, reaching: int = 0) -> TruncatedLaw:
        """The solution at the present refinement. It raises _TooCoarse if that does not hold the count `reaching`."""
        top = self._first_top * 2**self._refinement
        if self._refinement not in self._laws:
            if max(top, reaching) > self._chain.highest or self._falls_too_slowly(top):
                raise Undecided(f"the law reaches past count {self._chain.highest}, the limit of the reference")
            self._laws[self._refinement] = TruncatedLaw(self._model, self._chain, top, self._measurement)
        law = self._laws[self._refinement]
        # A law that has not ended is exactly 0 past its truncation, and that would seem to converge.
        if top < reaching and (law.edge or self._model.measurement):
            raise _TooCoarse
        return law

    def _falls_too_slowly(self, top: int) -> bool:
        """Whether the last two truncations foretell an end far past the size limit."""
        if self._refinement < 2 or not (edge := self._laws[self._refinement - 1].edge) or edge.log10() < -self._digits:
            return False
        digits_gained = (self._laws[self._refinement - 2].edge / edge).log10()
        return 0 < digits_gained * 8 * self._chain.highest < self._digits * top

    def _converged(self, compute: Callable[[], list[Decimal]]) -> list[Decimal]:
        """The values, once two refinements agree. Each doubles the truncation and adds digits."""
        before = None
        # Solutions that an earlier quantity needed are there already, and shorter ones would be of no use.
        for self._refinement in range(max(len(self._laws) - 2, 0), MAX_REFINEMENTS):  # noqa: B020
            with working_digits(self._digits + GUARD_DIGITS * (1 + self._refinement)):
                try:
                    now = compute()
                except _TooCoarse:
                    continue
                if before and all(
                    abs(new - old) <= abs(new).scaleb(-self._digits) for new, old in zip(now, before, strict=True)
                ):
                    return now
            before = now
        raise Undecided(f"the value does not converge to {self._digits} digits as truncation and precision grow")

    def _averaged(self, compute: Callable[[TruncatedLaw | MomentLaw], Decimal]) -> Decimal:
        """From the truncated law or from the moment equations, whichever is quicker or works at all."""
        try:
            if self._first_top > _LONG_TRUNCATION:
                with suppress(Undecided):
                    return self._converged(lambda: [compute(self._moment_law)])[0]
            return self._converged(lambda: [compute(self._law())])[0]
        except Undecided as failure:
            try:
                return self._converged(lambda: [compute(self._moment_law)])[0]
            except Undecided as second:
                raise second if isinstance(second, InfiniteMoment) else Undecided(f"{failure}; {second}") from None

    def _moments(self, law: TruncatedLaw | MomentLaw, state: q.Label, species: q.Label, order: int) -> list[Decimal]:
        moments = law.factorial_moments(state, species, order)
        return self._measurement.factorial_moments(moments) if species == q.WHOLE else moments

    def _average(self, quantity: q.Quantity, law: TruncatedLaw | MomentLaw) -> Decimal:
        state = quantity.state
        if isinstance(quantity, q.Occupancy):
            return law.factorial_moments(state, q.Label(self._model.species[0].name), 0)[0]
        if isinstance(quantity, q.Flux):
            jumps = enumerate(self._model.jumps)
            return sum((law.flow(index) for index, jump in jumps if jump.source != jump.target == state.name), ZERO)
        if isinstance(quantity, q.Moment | q.FactorialMoment):
            (order,) = quantity.counts
            if not _is_count(order):
                raise Undecided("the order of a moment is a whole number")
            moments = self._moments(law, q.WHOLE, q.WHOLE, int(order))
            return raw_moment(moments, int(order)) if isinstance(quantity, q.Moment) else moments[-1]
        first, last = quantity.labels[0], quantity.labels[-1]
        if first != last:
            return self._moment_law.covariance(first, last)
        if isinstance(quantity, q.Mean):
            return self._moments(law, q.WHOLE, first, 1)[1]
        _, mean, pairs = self._moments(law, q.WHOLE, first, 2)
        variance = pairs + mean - mean * mean
        if variance < pairs.scaleb(self._digits - getcontext().prec):
            raise _TooCoarse
        if isinstance(quantity, q.Fano) and not mean:
            raise Undecided("the Fano factor has no value where the mean is 0")
        return variance / mean if isinstance(quantity, q.Fano) else variance

    def _probabilities(self, state: q.Label, counts: range) -> list[Decimal]:
        return self._converged(lambda: [self._law(counts.stop).coefficient(state, n, sp.S.Zero) for n in counts])

    def _generating(self, state: q.Label, z: sp.Expr, order: int) -> Decimal:
        if z == 1:
            return self._averaged(lambda law: self._moments(law, state, q.WHOLE, order)[-1])
        if not (z.is_real and abs(z) <= 1):
            raise Undecided("the reference has G on [-1, 1] only")
        return self._converged(lambda: [self._law(order + 1).coefficient(state, order, z) * int(sp.factorial(order))])[
            0
        ]

    def _microstate(self, state: q.Label, count: sp.Expr) -> Microstate:
        timed = self._model.timed
        name = timed[0] if state == q.WHOLE and len(timed) == 1 else state.name
        if name not in timed or not _is_count(count):
            raise Undecided(f"({state}, {count}) is no microstate in which the model spends time")
        return self._model.states.index(name), int(count)

    def _zero_inflation(self) -> Decimal:
        """F is the law of the model without its guards and its added zeros, if the counts above 0 do follow that."""
        model = self._model
        if len(model.species) > 1:
            raise Undecided(_ONLY_MOMENTS)
        plain = replace(
            model,
            jumps=tuple(replace(jump, propensity=unguarded(jump.rate), guard=sp.true) for jump in model.jumps),
            observation=model.observation.with_stages(without_added_zeros(model.measurement)),
        )
        if 0 in (model.observation.counted or (0,)) or plain == model:
            raise Undecided("the reference finds the zero inflation only where guards or a stage add the zeros")
        digits = self._digits + 2 * GUARD_DIGITS
        inflated, base = (
            Reference(each, {}, digits, self._deadline)._probabilities(q.WHOLE, range(_COMPARED_COUNTS))
            for each in (model, plain)
        )
        with working_digits(digits):
            kept = inflated[1] / base[1] if base[1] else ZERO
            extra, *gaps = (mine - kept * theirs for mine, theirs in zip(inflated, base, strict=True))
            if any(
                abs(gap) > probability.scaleb(-self._digits)
                for gap, probability in zip(gaps, inflated[1:], strict=True)
            ):
                raise Undecided("the counts above 0 do not follow the law of the model without its guards")
            if not kept or abs(extra) < inflated[0].scaleb(5 - 2 * GUARD_DIGITS):
                raise Undecided("the zero inflation cannot be told from 0")
            return extra


class _TooCoarse(Exception):
    """The truncation ends below a count that was asked for, or cancellation has taken the digits."""


def _is_count(number: sp.Expr) -> bool:
    return bool(number.is_Integer and number >= 0)
