"""The quantities that follow from moments, of true counts and of what the channels show."""

import itertools
import math
from collections.abc import Sequence

import sympy as sp

from derive.algebra.exponentials import compact
from derive.algebra.field import shorter
from derive.algebra.series import taylor
from derive.derivation.expectations import Expectations
from derive.derivation.passage import passage_formula
from derive.derivation.solutions import Solutions
from derive.errors import InputError, NotDerived, Unsupported
from derive.language import quantities as q
from derive.master.generating import falling_coefficients
from derive.master.moments import Form, product
from derive.measurement.effects import measured_factorial_moments, variance_parts
from derive.measurement.kinds import raw_moment
from derive.measurement.observation import Channel, Stage
from derive.model.copies import with_copies_expanded
from derive.model.support import closed_class
from derive.solvers.extrinsic import averaged
from derive.solvers.linear_noise.solution import LinearNoise
from derive.solvers.moments.transient import T
from derive.solvers.stationary.moments import Formula

MAX_DEGREE = 24  # of the polynomial in an expectation
_APPROXIMATED = (q.Mean, q.Variance, q.Covariance, q.Fano, q.Autocovariance, q.Autocorrelation, q.Spectrum)


def moment_formula(solutions: Solutions, quantity: q.Quantity) -> Formula:
    """Any quantity that has a regime and does not need the whole law."""
    if solutions.model.approximation and not isinstance(quantity, _APPROXIMATED):
        raise Unsupported(
            f"{quantity} is not available with the linear-noise approximation, "
            "which gives means, variances, covariances, correlations and spectra"
        )
    regime = quantity.regime
    if isinstance(regime, q.Passage):
        return passage_formula(solutions, quantity, regime)
    if regime != q.STATIONARY and not isinstance(regime, q.AtTime):
        raise Unsupported(f"{quantity} is not derived in that regime")
    writer = _Writer(solutions, in_time=regime != q.STATIONARY)
    expression, condition = writer.finished(writer.write(quantity)), sp.And(*writer.conditions)
    if isinstance(regime, q.AtTime):
        if regime.time.is_negative or regime.time.is_infinite:
            raise InputError(f"a time must be finite and not negative, and it is {regime.time}")
        time = {T: regime.time}
        expression, condition = expression.xreplace(time), sp.And(condition.xreplace(time), regime.time >= 0)
        if expression.has(sp.nan, sp.zoo):
            raise NotDerived(f"the formula for {quantity} has no value at the time {regime.time}")
    return Formula(expression, condition)


class _Writer:
    """It collects the conditions of the formulas that it writes. They are in the time T."""

    def __init__(self, solutions: Solutions, in_time: bool) -> None:
        self.solutions, self.model, self.in_time = solutions, solutions.process.expanded, in_time
        self.source = solutions.part(LinearNoise) if self.model.approximation else Expectations(solutions)
        self.short = compact if in_time or self.model.delays else shorter
        self.conditions: list[sp.Basic] = []

    def write(self, quantity: q.Quantity) -> sp.Expr:
        names = [label.name for label in quantity.labels]
        match quantity:
            case q.Mean():
                return self._over_cells(self._factorial_moments(names[0], 1)[1])
            case q.Variance() | q.Covariance():
                return self._covariance(names[0], names[-1])
            case q.Fano():
                return self._fano(names[0])
            case q.FactorialMoment():
                return self._over_cells(self._factorial_moments(q.WHOLE.name, int(*quantity.counts))[-1])
            case q.Moment():
                return self._raw_moment(*quantity.counts)
            case q.Expectation():
                return self._expectation(quantity.polynomial)
            case q.Occupancy():
                return self._over_cells(
                    self._mean(self._in_state(names[0], sp.S.One) if names[0] in self.solutions.model.timed else {})
                )
            case q.Flux():
                return self._over_cells(self._flux(names[0]))
            case q.Autocovariance():
                return self._autocovariance(names[0], names[1], *quantity.counts)
            case q.Autocorrelation():
                return self._autocorrelation(names[0], names[1], *quantity.counts)
            case q.Spectrum():
                return self._spectrum(names[0], *quantity.counts)
        raise Unsupported(f"{quantity} does not follow from moments")

    def _taken(self, formula: Formula) -> sp.Expr:
        self.conditions.append(formula.condition)
        return formula.expression

    def finished(self, expression: sp.Expr) -> sp.Expr:
        expression = (
            self._taken(self.source.finished(expression, self.in_time))
            if isinstance(self.source, LinearNoise)
            else expression
        )
        # A moment's condition must hold in every cell.
        averaged(self.model, Formula(sp.S.Zero, sp.And(*self.conditions)))
        return expression

    def _mean(self, form: Form) -> sp.Expr:
        """Given the extrinsic variables."""
        return self._taken(self.source.in_time(form) if self.in_time else self.source.stationary(form))

    def _over_cells(self, expression: sp.Expr) -> sp.Expr:
        if not self.model.extrinsic:
            return expression
        return self.short(self._taken(averaged(self.model, Formula(self.finished(expression)))))

    def _channel(self, name: str) -> Channel | None:
        """None for a species, which stands for its true count."""
        observation = self.model.observation
        if name == q.WHOLE.name and not observation.is_single:
            one = f"mean({observation.channels[0].name})"
            raise Unsupported(
                f'the model has several channels; name one, as in {one} or derivation["{one}"], or set `observe`'
            )
        if name in map(str, self.model.species):
            return None
        for channel in observation.channels:
            if name in (q.WHOLE.name, channel.name):
                return channel
        raise InputError(f"'{name}' is neither a species nor a channel")

    def _stages(self, name: str) -> tuple[Stage, ...]:
        channel = self._channel(name)
        return self.model.observation.shared + channel.stages if channel else ()

    def _count(self, name: str, order: int = 1) -> Form:
        """A falling factorial of a species, or of what a channel counts before its stages."""
        channel, form = self._channel(name), Form()
        for at, state in enumerate(self.model.states):
            terms = map(str, sp.Add.make_args(channel.counted[at])) if channel else [name]
            summed = [index for term in terms for index, count in enumerate(self.model.species) if count.name == term]
            for choice in itertools.combinations_with_replacement(summed, order) if state in self.model.timed else ():
                orders = tuple(map(choice.count, range(len(self.model.species))))
                form[state, orders] = sp.Integer(math.factorial(order) // math.prod(map(math.factorial, orders)))
        return form

    def _in_state(self, state: str, polynomial: sp.Expr) -> Form:
        """The polynomial where one given copy of the gene is in the state, and 0 elsewhere."""
        shares = with_copies_expanded(self.solutions.model).shares.items()
        terms = falling_coefficients(polynomial, self.model.species, MAX_DEGREE).items()
        present = [(name, share[state]) for name, share in shares if state in share]
        timed = state in self.solutions.model.timed
        return {
            (name, orders): part * x
            for name, part in present
            for orders, x in terms
            if not timed or name in self.model.timed
        }

    def _factorial_moments(self, name: str, highest: int) -> list[sp.Expr]:
        stages = self._stages(name)
        matters = self.model.species and variance_parts(stages).gain != 0
        true = [self._mean(self._count(name, order)) if matters else sp.S.One for order in range(1, highest + 1)]
        return measured_factorial_moments(stages, [sp.S.One, *true])

    def _raw_moment(self, order: sp.Expr) -> sp.Expr:
        if not order.is_Integer:
            raise NotDerived("a raw moment is derived for a given order; factorial_moment(k) has one for all k")
        return self._over_cells(raw_moment(self._factorial_moments(q.WHOLE.name, int(order)), int(order)))

    def _expectation(self, polynomial: sp.Expr) -> sp.Expr:
        counts = {q.Label(count.name): count for count in self.model.species}
        labels = polynomial.atoms(q.Label) - counts.keys()
        if not {label.name for label in labels} <= set(self.model.states):
            raise NotDerived("an expectation is derived for a polynomial in the species")
        # Each monomial is averaged over the cells for itself, for that needs a function that is never negative.
        terms: dict[tuple[tuple[int, ...], sp.Expr], Form] = {}
        for state in self.model.timed:
            local = polynomial.xreplace({**counts, **{x: sp.Integer(x.name == state) for x in labels}})
            for orders, weight in falling_coefficients(local, self.model.species, MAX_DEGREE).items():
                terms.setdefault((orders, weight), {})[state, orders] = sp.S.One
        total = sp.Add(*(self._over_cells(weight * self._mean(form)) for (_, weight), form in terms.items()))
        if sp.false in self.conditions and not all(weight.is_positive for _, weight in terms):
            raise NotDerived("a moment in it is infinite, and its terms differ in sign")
        return self.short(total)

    def _first_two(self, name: str) -> tuple[sp.Expr, sp.Expr]:
        """Factorial moments, over all cells."""
        _, mean, second = self._factorial_moments(name, 2)
        return self._over_cells(mean), self._over_cells(second)

    def _fano(self, name: str) -> sp.Expr:
        mean, second = self._first_two(name)
        if mean == 0:
            raise Unsupported("the mean is 0, so there is no Fano factor")
        if self.short is shorter:
            return 1 + shorter(second / mean - mean)
        return 1 + compact(compact(second - mean**2) / mean)

    def _covariance(self, first: str, second: str) -> sp.Expr:
        if first == second or self._channel(first) and self._channel(first) == self._channel(second):
            mean, square = self._first_two(first)
            return mean + self.short(square - mean**2)
        forms = self._count(first), self._count(second)
        moments = [self._mean(forms[0]), self._mean(forms[1]), self._mean(product(*forms))]
        channels = self._channel(first), self._channel(second)
        shared = self.model.observation.shared
        moments = _measured_pair(moments, shared, [channel is not None for channel in channels])
        for at, channel in enumerate(channels):
            moments = _measured_pair(moments, channel.stages if channel else (), [at == 0, at == 1])
        left, right = map(self._over_cells, moments[:2])
        if sp.false in self.conditions:
            raise NotDerived("a moment in it is infinite")
        return self.short(self._over_cells(moments[2]) - left * right)

    def _flux(self, state: str) -> sp.Expr:
        model, parts = self.solutions.model, []
        if model.copies > 1 and model.instant:
            raise NotDerived("a flux is not derived for several copies of a gene that has instant states")
        for jump in model.jumps:
            if jump.target != state or jump.source == state:
                continue
            tail_rate = jump.rate
            if len(model.species) == 1 and not (self.in_time or model.features):
                (count,), support = model.species, closed_class(model)
                tail_rate, boundary = support.split(jump.source, jump.rate, count)
                for n in range(boundary):
                    if jump.source in support.states_at(n) and (excess := (jump.rate - tail_rate).subs(count, n)) != 0:
                        law = self.solutions.stationary.law
                        parts.append(
                            excess * self._taken(Formula(taylor(law.by_state[jump.source], 0, n), law.condition))
                        )
            parts.append(self._mean(self._in_state(jump.source, tail_rate)))
        return self.short(sp.Add(*parts))

    def _lagged(self, first: str, second: str) -> sp.Expr:
        """The autocovariance at the lag T. The differences between the cells add a constant."""
        forms = self._count(first), self._count(second)
        within = compact(self._taken(self.source.autocovariance(*forms)))
        if not self.model.extrinsic:
            return within
        left, right = map(self._mean, forms)
        return compact(self._over_cells(within + left * right) - self._over_cells(left) * self._over_cells(right))

    def _autocovariance(self, first: str, second: str, lag: sp.Expr) -> sp.Expr:
        if self._count(first) == self._count(second):
            return self._lagged(first, second).xreplace({T: sp.Abs(lag)})
        cases = [(first, second, lag, lag >= 0), (second, first, -lag, sp.Not(lag >= 0))]
        found = [(self._lagged(a, b).xreplace({T: x}), holds) for a, b, x, holds in cases if holds is not sp.false]
        return sp.Piecewise(*found[:-1], (found[-1][0], True))

    def _autocorrelation(self, first: str, second: str, lag: sp.Expr) -> sp.Expr:
        def variance(form: Form) -> sp.Expr:
            return self.short(
                self._over_cells(self._mean(product(form, form))) - self._over_cells(self._mean(form)) ** 2
            )

        left, right = variance(self._count(first)), variance(self._count(second))
        if 0 in (left, right):
            raise Unsupported("the variance is 0, so there is no autocorrelation")
        if self._count(first) == self._count(second):
            return compact(self._lagged(first, second) / left).xreplace({T: sp.Abs(lag)})
        return self._autocovariance(first, second, lag) / sp.sqrt(left * right)

    def _spectrum(self, name: str, frequency: sp.Expr) -> sp.Expr:
        form = self._count(name)
        if self.model.extrinsic and self._over_cells(mean := self._mean(form)) != self.short(self.finished(mean)):
            raise Unsupported(
                "the mean differs from cell to cell, so the autocovariance does not fall to 0 and has no spectrum"
            )
        return self._over_cells(self._taken(self.source.spectrum(form, frequency)))


def _measured_pair(moments: list[sp.Expr], stages: Sequence[Stage], acts: list[bool]) -> list[sp.Expr]:
    """The means of two counts and of their product, after stages that act on one or on both with one draw."""
    for stage in stages if any(acts) else ():
        parts, (left, right, both) = variance_parts([stage]), moments
        (a, b), (c, d) = ((parts.gain, parts.blank_mean) if acting else (1, 0) for acting in acts)
        gains = parts.biological if all(acts) else a * c
        moments = [a * left + b, c * right + d, gains * both + a * d * left + b * c * right + b * d]
    return moments
