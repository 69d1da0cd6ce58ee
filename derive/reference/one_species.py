"""The stationary law of one species: each quantity is computed with a growing truncation and precision."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal, getcontext
from functools import cached_property

import sympy as sp

from derive.errors import NoStationaryLaw
from derive.language import quantities as q
from derive.model.records import Model, Start
from derive.reference import paths
from derive.reference.chain import Chain
from derive.reference.laws import TruncatedLaw
from derive.reference.limits import GUARD_DIGITS, MAX_REFINEMENTS, ZERO, Undecided, working_digits
from derive.reference.measurement import Measurement, raw_moment, without_added_zeros
from derive.reference.network import network_of
from derive.reference.truncation import least_truncation, unguarded

_AVERAGES = (q.Mean, q.Variance, q.Fano, q.Moment, q.FactorialMoment, q.Occupancy, q.Flux)
_COMPARED_COUNTS = 12
_LONG_TRUNCATION = 150  # from here on, moment equations that close are much the quicker route


class OneSpecies:
    """For a numeric model with one species, one channel and no feature."""

    def __init__(self, model: Model, digits: int, deadline: float | None) -> None:
        self._model, self._digits, self._deadline = model, digits, deadline
        self._chain = Chain(network_of(model), deadline)
        self._measurement = Measurement(model.measurement, deadline)
        self._laws: dict[int, TruncatedLaw] = {}
        self._refinement = 0

    @cached_property
    def is_stationary_law(self) -> bool:
        """Whether it has the model's law: not if a start must choose among several."""
        if isinstance(self._model.start, Start):
            try:
                self._converged(lambda: [self._law().coefficient(q.WHOLE, 0, sp.S.One)])
            except (NoStationaryLaw, Undecided):
                return False
        return True

    @cached_property
    def is_short(self) -> bool:
        with suppress(Undecided):
            return self._first_top <= _LONG_TRUNCATION
        return False

    def answers(self, quantity: q.Quantity) -> bool:
        if quantity.regime != q.STATIONARY or not isinstance(quantity, (*_AVERAGES, q.Probability, q.Generating)):
            return False
        return quantity.slots != ("species",) or quantity.labels[0].name in (q.WHOLE.name, self._model.species[0].name)

    def value(self, quantity: q.Quantity, derivative: int) -> Decimal:
        if isinstance(quantity, _AVERAGES):
            return self._converged(lambda: [self._average(quantity, self._law())])[0]
        if isinstance(quantity, q.ZeroInflation):
            return self._zero_inflation()
        (n,) = quantity.counts
        if isinstance(quantity, q.Generating):
            return self._converged(lambda: [self._generating(quantity.state, n, derivative)])[0]
        if isinstance(quantity, q.Probability):
            return self.probabilities(quantity.state, range(n, n + 1))[0]
        if not n.is_Integer:
            return ZERO
        return self._converged(lambda: [paths.burst_probability(self._chain, int(n), lambda: self._law().weights)])[0]

    @cached_property
    def _first_top(self) -> int:
        return least_truncation(self._chain) + self._digits // 2 + 2 * self._chain.reach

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

    def _moments(self, law: TruncatedLaw, state: q.Label, species: q.Label, order: int) -> list[Decimal]:
        moments = law.factorial_moments(state, species, order)
        return self._measurement.factorial_moments(moments) if species == q.WHOLE else moments

    def _average(self, quantity: q.Quantity, law: TruncatedLaw) -> Decimal:
        state = quantity.state
        if isinstance(quantity, q.Occupancy):
            return law.factorial_moments(state, q.Label(self._model.species[0].name), 0)[0]
        if isinstance(quantity, q.Flux):
            jumps = enumerate(self._model.jumps)
            return sum((law.flow(index) for index, jump in jumps if jump.source != jump.target == state.name), ZERO)
        if isinstance(quantity, q.Moment | q.FactorialMoment):
            (order,) = quantity.counts
            moments = self._moments(law, q.WHOLE, q.WHOLE, int(order))
            return raw_moment(moments, int(order)) if isinstance(quantity, q.Moment) else moments[-1]
        (first,) = quantity.labels
        if isinstance(quantity, q.Mean):
            return self._moments(law, q.WHOLE, first, 1)[1]
        _, mean, pairs = self._moments(law, q.WHOLE, first, 2)
        variance = pairs + mean - mean * mean
        if variance < pairs.scaleb(self._digits - getcontext().prec):
            raise _TooCoarse
        if isinstance(quantity, q.Fano) and not mean:
            raise Undecided("the Fano factor has no value where the mean is 0")
        return variance / mean if isinstance(quantity, q.Fano) else variance

    def probabilities(self, state: q.Label, counts: range) -> list[Decimal]:
        return self._converged(lambda: [self._law(counts.stop).coefficient(state, n, sp.S.Zero) for n in counts])

    def _generating(self, state: q.Label, z: sp.Expr, order: int) -> Decimal:
        if z == 1:
            return self._moments(self._law(), state, q.WHOLE, order)[-1]
        return self._law(order + 1).coefficient(state, order, z) * int(sp.factorial(order))

    def _zero_inflation(self) -> Decimal:
        """F is the law of the model without its guards and its added zeros, if the counts above 0 do follow that."""
        model = self._model
        plain = replace(
            model,
            jumps=tuple(replace(jump, propensity=unguarded(jump.rate), guard=sp.true) for jump in model.jumps),
            observation=model.observation.with_stages(without_added_zeros(model.measurement)),
        )
        if 0 in (model.observation.counted or (0,)) or plain == model:
            raise Undecided("the reference finds the zero inflation only where guards or a stage add the zeros")
        digits = self._digits + 2 * GUARD_DIGITS
        inflated, base = (
            OneSpecies(each, digits, self._deadline).probabilities(q.WHOLE, range(_COMPARED_COUNTS))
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
