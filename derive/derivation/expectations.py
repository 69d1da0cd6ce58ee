"""The exact mean of a function of the microstate, in each regime, given the extrinsic variables."""

from collections.abc import Callable
from contextlib import suppress

import sympy as sp

from derive.algebra.exponentials import compact
from derive.algebra.laplace import S, at_zero, on_imaginary_axis
from derive.algebra.series import Series, derivative, taylor, value_at
from derive.derivation.generating import TrueCounts
from derive.derivation.solutions import Solutions
from derive.errors import NoStationaryLaw, NotDerived
from derive.master.microstates import TooManyMicrostates
from derive.master.moments import Form, MomentEquations, Orders, Unknown, product
from derive.master.process import Process
from derive.model.records import Before, Start
from derive.solvers.moments.delays import DelaySplit, skipped_from_start, split_at_delay
from derive.solvers.moments.transient import Course, Initial, T, course, finite_course, from_start
from derive.solvers.stationary.moments import Formula, StationaryMoments


def earlier_solutions(process: Process) -> Solutions:
    """Of the process whose stationary law is the start."""
    return Solutions(Process(process.expanded.until_time_zero()))


def _true_counts(process: Process) -> TrueCounts:
    return TrueCounts(Process(process.expanded))


def _one_copy(process: Process) -> Solutions:
    return Solutions(Process(process.expanded))


def _split(process: Process) -> DelaySplit:
    return split_at_delay(process.expanded)


def _skipped(process: Process) -> Solutions:
    return Solutions(Process(_split(process).skipped))


def _skipped_from_start(process: Process) -> Solutions:
    return Solutions(Process(skipped_from_start(process.expanded, _split(process))))


def _results(_: Process) -> dict[object, Formula]:
    return {}


def _sum(terms: list[tuple[sp.Expr, Formula]]) -> Formula:
    total = sp.Add(*(weight * term.expression for weight, term in terms))
    return Formula(total, sp.And(*(term.condition for _, term in terms)))


class Expectations:
    """The states of a form are those of `Process.expanded`."""

    def __init__(self, solutions: Solutions) -> None:
        self.solutions, self.process, self.model = solutions, solutions.process, solutions.process.expanded

    def _remembered(self, kind: str, form: Form, compute: Callable[[], Formula]) -> Formula:
        results, key = self.solutions.part(_results), (kind, frozenset(form.items()))
        if key not in results:
            found = compute()
            results[key] = Formula(compact(found.expression), found.condition)
        return results[key]

    def stationary(self, form: Form) -> Formula:
        if self.model.delays:
            return self._remembered("stationary", form, lambda: self._delayed_stationary(form))
        groups: dict[tuple[Orders, sp.Expr], list[str]] = {}
        for (state, orders), weight in form.items():
            groups.setdefault((orders, weight), []).append(state)
        return _sum(
            [(weight, self._factorial_moment(tuple(states), orders)) for (orders, weight), states in groups.items()]
        )

    def _factorial_moment(self, states: tuple[str, ...], orders: Orders) -> Formula:
        features = self.process.model.features
        try:
            moments = self.solutions.part(StationaryMoments) if features else self.solutions.stationary.moments
            return moments.factorial_moment(states, orders)
        except (NotDerived, NoStationaryLaw) as failure:
            with suppress(NotDerived, NoStationaryLaw):
                return self._from_law(states, orders)
            try:
                limit = self._from_limit(states, orders)
            except (NotDerived, NoStationaryLaw):
                raise failure from None
        # Outside its condition a moment is taken to be infinite, but one may grow in time and yet be finite in the end.
        if limit.condition is not sp.true:
            raise NotDerived("the start chooses the law, and its moments settle only for some rates; give them values")
        return limit

    def _from_law(self, states: tuple[str, ...], orders: Orders) -> Formula:
        if self.model.features or len(orders) != 1:
            return self.solutions.part(_true_counts).factorial_moment(states, orders)
        law = (self.solutions.part(_one_copy) if self.process.model.features else self.solutions).stationary.law
        in_states = tuple(term for state in states for term in law.by_state[state])
        series = law.total.expanded if states == self.model.timed else in_states
        return Formula(_derivative_at_one(series, orders[0]), law.condition)

    def _from_limit(self, states: tuple[str, ...], orders: Orders) -> Formula:
        """Where the start chooses the stationary law."""
        if not isinstance(self.model.start, Start):
            raise NotDerived
        found = self._course({(state, orders): sp.S.One for state in states}).limit()
        # The limit of a moment is the moment of the limit only if a higher moment stays bounded.
        higher = {
            (state, tuple((sum(orders) + 1) * (at == index) for at in range(len(orders)))): sp.S.One
            for index, order in enumerate(orders)
            for state in self.model.timed
            if order
        }
        return Formula(found.expression, sp.And(found.condition, self._course(higher).limit().condition))

    def in_time(self, form: Form) -> Formula:
        """At the time T."""
        if self.model.delays:
            return self._remembered("time", form, lambda: self._delayed_in_time(form))
        return self._remembered("time", form, lambda: self._course(form).at(T))

    def _initial(self) -> Initial:
        if isinstance(start := self.model.initial, Start):
            return from_start(self.model, start)
        earlier = self.solutions.part(earlier_solutions)

        def initial(unknown: Unknown) -> Formula:
            found = Expectations(earlier).stationary({unknown: sp.S.One} if unknown[0] in self.model.timed else {})
            return Formula(found.expression, sp.And(found.condition, earlier.stationary.condition))

        return initial

    def _course(self, form: Form) -> Course:
        process, start = self.process.in_time, self.model.initial
        needed = {state for state, _ in form}
        if isinstance(start, Start):
            needed |= {state for state, weight in zip(self.model.states, start.weights, strict=True) if weight != 0}
        equations = process.timed_moment_equations if needed <= set(self.model.timed) else process.moment_equations
        return self._solved(equations, form, self._initial())

    def _solved(self, equations: MomentEquations, form: Form, initial: Initial, earlier: Form | None = None) -> Course:
        try:
            return course(self.model, equations, form, initial)
        except NotDerived as open_equations:
            try:
                return finite_course(self.model, form, earlier)
            except TooManyMicrostates:
                raise open_equations from None

    def _waited(self, form: Form, initial: Initial, time: sp.Expr, since: sp.Expr = sp.S.Zero) -> Formula:
        """After a time in which no waiting molecule leaves."""
        if any(state in self.model.instant for state, _ in form):
            raise NotDerived("the flux out of an instant state is not derived with delays")
        return course(self.model, self.solutions.part(_split).waiting, form, initial, since).at(time)

    def _none_waiting(self, mean: Callable[[Form], Formula]) -> Initial:
        """`mean` is that in the model whose first delay is skipped."""
        index = self.solutions.part(_split).delay.species

        def initial(unknown: Unknown) -> Formula:
            state, orders = unknown
            return (
                mean({(state, orders[:index] + orders[index + 1 :]): sp.S.One})
                if not orders[index]
                else Formula(sp.S.Zero)
            )

        return initial

    def _delayed_stationary(self, form: Form, time: sp.Expr | None = None) -> Formula:
        """With a `time`, of the molecules made within that time alone."""
        initial = self._none_waiting(Expectations(self.solutions.part(_skipped)).stationary)
        return self._waited(form, initial, self.solutions.part(_split).delay.time if time is None else time)

    def _delayed_in_time(self, form: Form) -> Formula:
        delay, skipped = self.solutions.part(_split).delay.time, Expectations(self.solutions.part(_skipped_from_start))

        def a_delay_ago(part: Form) -> Formula:
            found = skipped.in_time(part)
            return Formula(found.expression.xreplace({T: T - delay}), found.condition)

        late = self._waited(form, self._none_waiting(a_delay_ago), delay, since=T - delay)
        if isinstance(self.model.start, Before):
            earlier = Expectations(self.solutions.part(earlier_solutions))
            early = self._waited(form, lambda unknown: earlier._delayed_stationary({unknown: sp.S.One}, delay - T), T)
        else:
            early = self._waited(form, self._initial(), T)
        cases = sp.Piecewise((early.expression, delay > T), (late.expression, True))
        return Formula(cases, sp.And(early.condition, late.condition))

    def _weighted(self, first: Form, second: Form) -> Course:
        """The stationary mean of first(0) x second(T), less the product of their means."""
        equations = self.process.timed_moment_equations
        mean = self.stationary(first)

        def initial(unknown: Unknown) -> Formula:
            alone = {unknown: sp.S.One} if unknown[0] in self.model.timed else {}
            both = self.stationary(product(first, alone))
            return _sum([(sp.S.One, both), (-mean.expression, self.stationary(alone)), (sp.S.Zero, mean)])

        return self._solved(equations, second, initial, first)

    def autocovariance(self, first: Form, second: Form) -> Formula:
        """At the lag T."""
        if not self.model.delays:
            return self._weighted(first, second).at(T)
        if skipped := self._past_the_delay(first, second):
            return Expectations(self.solutions.part(_skipped)).autocovariance(*skipped)
        # The count is the number of births in a window, and two windows overlap.
        delay, window = self._window(first, second)
        spread = window.at(T)
        mean = self._delayed_stationary(first, T)
        variance = compact(spread.expression - mean.expression**2)
        far, near = (variance.xreplace({T: length}) for length in (T + delay, T - delay))
        cases = [
            ((far + variance.xreplace({T: delay - T})) / 2 - variance, delay > T),
            ((far + near) / 2 - variance, True),
        ]
        return Formula(sp.Piecewise(*cases), spread.condition)

    def _past_the_delay(self, *forms: Form) -> list[Form] | None:
        """In the model whose first delay is skipped, if all they count follows from it: that path is only shifted."""
        split, timed = self.solutions.part(_split), self.model.timed
        for form in forms:
            counted = {at for _, orders in form for at, order in enumerate(orders) if order}
            alike = all(form.get((state, orders)) == x for (_, orders), x in form.items() for state in timed)
            if not (alike and counted <= split.downstream):
                return None
        at = split.delay.species
        return [{(state, ns[:at] + ns[at + 1 :]): x for (state, ns), x in form.items()} for form in forms]

    def _window(self, first: Form, second: Form) -> tuple[sp.Expr, Course]:
        """The delay, and the mean square of the number of waiting molecules that are made within a time."""
        split = self.solutions.part(_split)
        orders = tuple(int(index == split.delay.species) for index in range(len(self.model.species)))
        if split.decay != 0 or not first == second == {(state, orders): 1 for state in self.model.timed}:
            raise NotDerived(
                "with delays, a correlation is derived for a waiting species that does not decay, and past the delay"
            )
        initial = self._none_waiting(Expectations(self.solutions.part(_skipped)).stationary)
        return split.delay.time, course(self.model, split.waiting, product(first, first), initial)

    def spectrum(self, form: Form, frequency: sp.Expr) -> Formula:
        if self.model.delays:
            if skipped := self._past_the_delay(form):
                return Expectations(self.solutions.part(_skipped)).spectrum(skipped[0], frequency)
            delay, window = self._window(form, form)
            field, square = window.evolution.transform(window.form)
            # The square of the mean adds a term in 1/S, which has no real part.
            births = on_imaginary_axis(field, square * field.of(S) ** 2, frequency)
            passed = delay**2 if frequency == 0 else (2 * sp.sin(frequency * delay / 2) / frequency) ** 2
            return Formula(births * passed, window.condition)
        weighted = self._weighted(form, form)
        field, transform = weighted.evolution.transform(weighted.form)
        if at_zero(field, transform) is None:
            raise NotDerived("the autocovariance does not fall to 0, so there is no spectrum")
        return Formula(2 * on_imaginary_axis(field, transform, frequency), weighted.condition)


def _derivative_at_one(series: Series, order: int) -> sp.Expr:
    if all(factor.stride == 1 for term in series for factor in term.factors):
        return sp.factorial(order) * taylor(series, 1, order)
    for _ in range(order):
        series = derivative(series)
    return value_at(series, 1)
