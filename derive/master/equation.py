"""The master equation, symbolic in the counts, with its boundary lines."""

from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from derive.algebra.field import shorter
from derive.language.quantities import Label, Probability
from derive.master.transitions import SIZE, Transition, batch_of
from derive.model.support import Support
from derive.model.thresholds import at_large_counts, guard_threshold

MAX_BOUNDARY_LINES = 6
_SOURCE = sp.Dummy("k", integer=True, nonnegative=True)


@dataclass(frozen=True)
class Line:
    """d/dt P(state, counts) = right_side, where `condition` holds. In an instant state the left side is 0."""

    state: str
    counts: tuple[sp.Expr, ...]
    right_side: sp.Expr
    condition: sp.Basic = sp.true
    instant: bool = False


@dataclass(frozen=True)
class MasterEquation:
    """For one species. P is any distribution on the state space."""

    states: tuple[str, ...]
    instant: tuple[str, ...]  # those among `states` that were not summed out; their P is a weight, not a probability
    species: tuple[sp.Symbol, ...]
    transitions: tuple[Transition, ...]
    support: Support | None  # None in a JointEquation

    def rate(self, source: str, count: sp.Expr, target: str, new_count: sp.Expr) -> sp.Expr:
        """Between two microstates; 0 from a microstate to itself."""
        between = (
            transition for transition in self.transitions if (transition.source, transition.target) == (source, target)
        )
        total = sp.Add(*(self._flow(transition, count, new_count) for transition in between))
        return sp.Piecewise((0, sp.Eq(new_count - count, 0)), (total, True)) if source == target else total

    def leaving_rate(self, state: str, count: sp.Expr) -> sp.Expr:
        return self._leaving[state].xreplace({self.species[0]: count})

    def right_side(self, state: str, count: sp.Expr) -> sp.Expr:
        if count.is_Integer or self._boundary > MAX_BOUNDARY_LINES:
            return self._right_side(state, count, in_tail=False)
        near = [(self._right_side(state, sp.S(n), in_tail=False), sp.Eq(count, n)) for n in range(self._boundary)]
        return sp.Piecewise(*near, (self._right_side(state, count, in_tail=True), True))

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        assert self.support
        (count,), boundary = self.species, self._boundary
        if boundary > MAX_BOUNDARY_LINES:
            cases = [(state, count, False, sp.true) for state in self.states if state in self.support.states]
        else:
            cases = [
                (state, sp.S(n), False, sp.true)
                for n in range(boundary)
                for state in self.states
                if state in self.support.states_at(n)
            ]
            cases += [
                (state, count, True, sp.Ge(count, boundary)) for state in self.states if state in self.support.tail
            ]
        return tuple(
            Line(state, (n,), self._right_side(state, n, in_tail), condition, state in self.instant)
            for state, n, in_tail, condition in cases
        )

    def _flow(self, transition: Transition, count: sp.Expr, new_count: sp.Expr) -> sp.Expr:
        excess = sp.expand(new_count - count - transition.change[0])
        joined = sp.Eq(excess, 0) if transition.batch is None else sp.Ge(excess, 0)
        if joined is sp.false:
            return sp.S.Zero
        return sp.Piecewise((self._weight(transition, count, new_count), joined), (0, True))

    @cached_property
    def _leaving(self) -> dict[str, sp.Expr]:
        leaving = dict.fromkeys(self.states, sp.S.Zero)
        for transition in self.transitions:
            returns = transition.source == transition.target and transition.change[0] <= 0
            leaving[transition.source] += transition.rate * (
                transition.weight - (batch_of(transition, sp.S(-transition.change[0])) if returns else 0)
            )
        return {state: _collected(rate, self.species[0]) for state, rate in leaving.items()}

    def _settled_from(self, transition: Transition) -> int:
        """The count of its source from which one formula gives a transition's flow."""
        assert self.support
        levels, tail = self.support.levels, self.support.tail
        changes = [
            n + 1 for n, states in enumerate(levels) if (transition.source in states) != (transition.source in tail)
        ]
        guarded = transition.rate if transition.batch is None else transition.rate * batch_of(transition, sp.S.One)
        return max([guard_threshold(guarded, self.species[0]), *changes])

    @cached_property
    def _boundary(self) -> int:
        """The count from which one line serves for each state."""
        assert self.support
        settled = [self._settled_from(transition) + max(transition.change[0], 0) for transition in self.transitions]
        has_batches = any(transition.batch is not None for transition in self.transitions)
        return max([len(self.support.levels), *settled, 1 if has_batches else 0])

    def _probability(self, state: str, count: sp.Expr, in_tail: bool) -> sp.Expr:
        assert self.support
        unknown = Probability(Label(state), count)
        if in_tail:
            return unknown if state in self.support.tail else sp.S.Zero
        if count.is_Integer:
            return unknown if count >= 0 and state in self.support.states_at(int(count)) else sp.S.Zero
        return sp.Piecewise((unknown, self.support.holds(state, count)), (0, True))

    def _right_side(self, state: str, count: sp.Expr, in_tail: bool) -> sp.Expr:
        """The gains from other microstates, less the loss. With `in_tail`, the count is past the boundary lines."""
        (species,) = self.species
        gains: dict[sp.Expr, sp.Expr] = {}
        sums = []
        for transition in self.transitions:
            if transition.target != state:
                continue
            step = transition.change[0]
            # The highest count that it can come from. A microstate gains nothing from itself.
            last = count - 1 if transition.source == state and step == 0 else count - step
            settled = replace(transition, rate=at_large_counts(transition.rate, species)) if in_tail else transition
            # Each source is a transition, its count, and whether that is past the boundary. Others go into a sum.
            if transition.batch is None:
                sources = [(settled, last, in_tail)] if step or transition.source != state else []
            elif count.is_Integer:
                sources = [
                    (transition, sp.S(n), False) for n in range(last + 1) if (transition.source, n) != (state, count)
                ]
            else:
                first = self._settled_from(transition) if in_tail else 0
                sources = [(transition, sp.S(n), False) for n in range(first)]
                term = self._weight(settled, _SOURCE, count) * self._probability(transition.source, _SOURCE, in_tail)
                if step < 0 and transition.source == state:
                    term *= sp.Piecewise((0, sp.Eq(_SOURCE, count)), (1, True))
                sums += [sp.Sum(term, (_SOURCE, first, last))] if term != 0 else []
            for used, source, source_in_tail in sources:
                if (probability := self._probability(transition.source, source, source_in_tail)) != 0:
                    gains[probability] = gains.get(probability, 0) + self._weight(used, source, count)
        leaving = at_large_counts(self._leaving[state], species) if in_tail else self._leaving[state]
        loss = leaving.xreplace({species: count}) * self._probability(state, count, in_tail)
        return sp.Add(*(weight * probability for probability, weight in gains.items()), *sums, -loss)

    def _weight(self, transition: Transition, count: sp.Expr, new_count: sp.Expr) -> sp.Expr:
        """The rate of a transition between counts that it is known to join."""
        size = sp.expand(new_count - count - transition.change[0])
        batch = 1 if transition.batch is None else batch_of(transition, size if size.is_Integer else SIZE)
        return (transition.rate * batch).xreplace({self.species[0]: count, SIZE: size})


def _collected(rate: sp.Expr, count: sp.Symbol) -> sp.Expr:
    """The terms of a rate, with those free of the count put together where that shortens them."""
    constant, varying = rate.as_independent(count, as_Add=True)
    return shorter(sp.Add(*map(shorter, sp.Add.make_args(constant)))) + varying
