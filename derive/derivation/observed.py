"""The law of what is observed, for any channels and in any regime."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import sympy as sp

from derive.algebra.accurate import in_limit
from derive.algebra.coefficients import Differentiator, as_series, by_recurrence, coefficient
from derive.algebra.field import sign, tidy
from derive.algebra.series import Exponential, Power, Term
from derive.derivation.counts import at_any_count
from derive.derivation.generating import TrueCounts
from derive.errors import NotDerived
from derive.master.process import Process
from derive.measurement.effects import kind_of
from derive.measurement.kinds import Kind
from derive.model.records import Extrinsic
from derive.solvers.mixtures import mixed
from derive.solvers.stationary.law import Distribution
from derive.solvers.stationary.moments import Formula
from derive.solvers.stationary.zinb import ZinbParameters, recognise

_MOST_WRITTEN_OUT = 8  # the count past which a recurrence is shorter than a derivative
Generating = Callable[..., sp.Expr]  # of one point for each channel


class ObservedLaw:
    """A time of oo means the stationary state, and a state of None all states together."""

    def __init__(self, process: Process) -> None:
        self.model, self.true = process.model, TrueCounts(process)
        self.variables = tuple(sp.Dummy("z", real=True) for _ in self.model.observation.channels)
        self._known: dict[object, Formula] = {}

    def generating(self, time: sp.Expr, state: str | None, points: Sequence[sp.Expr]) -> Formula:
        # A channel that is summed over is left out of the equations, which may then have a solution.
        general = self._generating(
            time, state, tuple(sp.S.One if x == 1 else z for x, z in zip(points, self.variables, strict=True))
        )
        return Formula(
            in_limit(general.expression.xreplace(dict(zip(self.variables, points, strict=True)))), general.condition
        )

    def probability(self, time: sp.Expr, state: str | None, counts: Sequence[sp.Expr]) -> Formula:
        found = self._generating(time, state, self.variables)
        return Formula(in_limit(_coefficient(found.expression, self.variables, counts)), found.condition)

    def factorial_moment(self, time: sp.Expr, order: sp.Expr) -> Formula:
        """Of the one channel, for all orders at once."""
        found = self._generating(time, None, self.variables)
        if found.expression.has(sp.Integral):
            raise NotDerived("no formula was found for the factorial moments of all orders at once")
        moment = sp.factorial(order) * coefficient(found.expression, self.variables[0], order, centre=1)
        return Formula(in_limit(moment), found.condition)

    def family(self, time: sp.Expr) -> tuple[ZinbParameters, sp.Basic] | None:
        """Of the one channel, if its law is a zero-inflated negative binomial one, with the condition for that."""
        found = self._generating(time, None, self.variables)
        series = as_series(found.expression, *self.variables)
        atom = sp.Add(*(term.constant for term in series if term.polynomial == 1 and not term.factors))
        match [term for term in series if term.polynomial != 1 or term.factors]:
            case [Term(1, (Exponential() | Power() as factor,), _)] if in_limit(found.expression) == found.expression:
                if isinstance(factor, Exponential) or sign(factor.shape) == 1:
                    family = recognise(Distribution((Term(sp.S.One, (factor,)),), tidy(atom), 1 - tidy(atom)))
                    return (family, found.condition) if family else None
        return None

    def _generating(self, time: sp.Expr, state: str | None, points: tuple[sp.Expr, ...]) -> Formula:
        if (time, state, points) not in self._known:
            conditions: list[sp.Basic] = []
            observation = self.model.observation
            function: Generating = partial(self._of_channels, time, state, conditions)
            for stage in observation.shared:
                function = partial(_measured, kind_of(stage), function, range(len(points)))
            for index, channel in enumerate(observation.channels):
                for stage in channel.stages:
                    function = partial(_measured, kind_of(stage), function, [index])
            expression = function(*points)
            for variable in self.model.extrinsic:
                if sp.And(*conditions).has(variable.symbol):
                    raise NotDerived(f"the law has a formula only for some values of the extrinsic {variable.symbol}")
                expression = mixed(expression, variable)
            self._known[time, state, points] = Formula(expression, sp.And(*conditions))
        return self._known[time, state, points]

    def _of_channels(self, time: sp.Expr, state: str | None, conditions: list[sp.Basic], *points: sp.Expr) -> sp.Expr:
        """Before any measurement stage. Its conditions join the list."""
        model, shifts = self.model, {}
        for name in model.timed if state is None else [state]:
            counted = [channel.counted[model.states.index(name)] for channel in model.observation.channels]
            marks = (
                [z for z, total in zip(points, counted, strict=True) if total.has(count)] for count in model.species
            )
            shifts[name] = tuple(sp.factor_terms(sp.Mul(*zs) - 1) for zs in marks)
        parts = {state: shifts.popitem()[1]} if len(set(shifts.values())) == 1 else shifts
        found = [self.true.generating(time, name, shift) for name, shift in parts.items()]
        conditions += [part.condition for part in found]
        return sp.Add(*(part.expression for part in found))


def _measured(kind: Kind, before: Generating, channels: Sequence[int], *points: sp.Expr) -> sp.Expr:
    """G after a stage that acts on some channels, with one draw for them all."""
    own = [points[index] for index in channels]
    if all(point == 1 for point in own):
        return before(*points)

    def in_own(*others: sp.Expr) -> sp.Expr:
        replaced = dict(zip(channels, others, strict=True))
        return before(*(replaced.get(index, point) for index, point in enumerate(points)))

    efficiency = sp.Dummy("x", positive=True)
    if drawn := kind.drawn(efficiency):
        return mixed(drawn.kind.generating(in_own, *own), Extrinsic(efficiency, drawn.distribution, drawn.arguments))
    return kind.generating(in_own, *own)


def _coefficient(function: sp.Expr, variables: Sequence[sp.Symbol], counts: Sequence[sp.Expr]) -> sp.Expr:
    """In closed form if there is one, and otherwise by differentiation where a count is given."""
    if not variables:
        return function
    if any(count.is_number and not (count.is_Integer and count >= 0) for count in counts):
        return sp.S.Zero
    given = [index for index, count in enumerate(counts) if count.is_Integer]
    others = [index for index in range(len(counts)) if index not in given]

    def in_closed_form(n: sp.Expr) -> sp.Expr:
        return _coefficient(coefficient(function, variables[0], n), variables[1:], counts[1:])

    if not given:
        return at_any_count(in_closed_form, counts[0])
    if any(counts[index] for index in given):
        with suppress(NotDerived):
            return at_any_count(in_closed_form, counts[0])
    orders = tuple(int(counts[index]) for index in given)
    if len(variables) == 1 and orders[0] > _MOST_WRITTEN_OUT:
        with suppress(NotDerived):
            return by_recurrence(function, *variables, *orders)
    derivative = Differentiator([variables[index] for index in given]).coefficient(function, orders)
    return _coefficient(derivative, [variables[index] for index in others], [counts[index] for index in others])
