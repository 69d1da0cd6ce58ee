"""The moment equations as an Evolution: from a start, or from the stationary state weighted by a count."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp
from sympy.utilities.iterables import strongly_connected_components

from derive.algebra.field import positive
from derive.algebra.laplace import S, at_zero
from derive.algebra.linear import balance, eliminate, in_field
from derive.errors import NotDerived
from derive.master.microstates import Microstate, TooManyMicrostates, finite_chain, start_weights
from derive.master.moments import Form, MomentEquations, Unknown
from derive.model.changes import without_bursts
from derive.model.records import Model, Start
from derive.solvers.moments.evolution import MAX_BLOCK, MAX_UNKNOWNS, TIME, Evolution
from derive.solvers.stationary.moments import Formula

T = sp.Dummy("t", positive=True)  # the time, or the lag, in which results are written
Initial = Callable[[Unknown], Formula]


@dataclass(frozen=True)
class Course:
    """The mean of a form in time."""

    evolution: Evolution[Unknown]  # or of microstates
    form: Form
    condition: sp.Basic

    def at(self, time: sp.Expr) -> Formula:
        return Formula(self.evolution.value(self.form, time), self.condition)

    def limit(self) -> Formula:
        """Of a mean that is never negative, whose transform therefore has a real pole as its rightmost."""
        field, transform = self.evolution.transform(self.form)
        value = at_zero(field, transform := transform * field.of(S))
        ratios = [c / powers[-1] for powers, _ in field.factors(transform.denominator, S) for c in powers[:-1]]
        settles = sp.And(*(positive(field.expression(ratio)) for ratio in ratios))
        if value is None or settles is sp.false:
            raise NotDerived("from this start, a moment grows without bound")
        return Formula(field.expression(value), sp.And(self.condition, settles))


def course(
    model: Model, equations: MomentEquations, form: Form, initial: Initial, since: sp.Expr = sp.S.Zero
) -> Course:
    """`since` is the model's time when the course begins."""
    form = {unknown: weight for unknown, weight in form.items() if unknown[0] in equations.states}
    clock = {model.time: TIME + since}
    rows = {
        unknown: {other: entry.xreplace(clock) for other, entry in row.items()}
        for unknown, row in equations.closed_system(form, MAX_UNKNOWNS).items()
    }
    starts = {unknown: initial(unknown) for unknown in rows}
    condition = sp.And(*(start.condition for start in starts.values()))
    if condition is sp.false:
        raise NotDerived("a moment that it starts from is infinite")
    instant = frozenset(unknown for unknown in rows if unknown[0] in model.instant)
    _require_finite_bursts({unknown: row for unknown, row in rows.items() if unknown in instant and any(unknown[1])})
    evolution = Evolution(rows, {unknown: start.expression for unknown, start in starts.items()}, instant)
    return Course(evolution, {unknown: weight.xreplace(clock) for unknown, weight in form.items()}, condition)


def _require_finite_bursts(rows: dict[Unknown, Form]) -> None:
    """The equations of instant states sum over all paths, and that diverges if molecules multiply fast on them."""
    edges = [(unknown, other) for unknown, row in rows.items() for other in row if other in rows]
    for block in strongly_connected_components((list(rows), edges)):
        field, losses = in_field([{other: -x for other, x in rows[key].items() if other in block} for key in block])
        found = eliminate(field, losses, block)
        if found is None or any(field.sign(minor) != 1 for minor in found.minors):
            raise NotDerived("molecules multiply in an instant state, so a burst may have no finite moments")


def _at(form: Form, microstate: Microstate) -> sp.Expr:
    state, counts = microstate
    return sp.Add(
        *(x * math.prod(map(math.perm, counts, orders)) for (name, orders), x in form.items() if name == state)
    )


def finite_course(model: Model, form: Form, earlier: Form | None = None) -> Course:
    """From the master equation itself, where the start leads to a few microstates.

    With `earlier`, it is the stationary covariance of that form at time 0 with `form`.
    """
    chain = without_bursts(model)
    clock = {model.time: TIME}
    if (initial := start_weights(chain)) is None or len((found := finite_chain(chain, initial)).rows) > MAX_BLOCK:
        raise TooManyMicrostates
    timed = [key for key in found.rows if key[0] not in chain.instant]
    if earlier is not None:
        if (law := balance(found.flows, list(found.rows), timed)) is None:
            raise TooManyMicrostates
        mean = sp.Add(*(law[key] * _at(earlier, key) for key in timed))
        initial = {key: law[key] * (_at(earlier, key) - mean) for key in timed}
    rows = {key: {source: rate.xreplace(clock) for source, rate in row.items()} for key, row in found.rows.items()}
    values = {key: _at(form, key).xreplace(clock) for key in rows}
    return Course(Evolution(rows, initial, frozenset(rows.keys() - set(timed))), values, sp.true)


def from_start(model: Model, start: Start) -> Initial:
    weights = dict(zip(model.states, start.weights, strict=True))

    def initial(unknown: Unknown) -> Formula:
        state, orders = unknown
        falling = (count - k for count, order in zip(start.counts, orders, strict=True) for k in range(order))
        return Formula(sp.Mul(weights[state], *falling))

    return initial
