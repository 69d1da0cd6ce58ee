"""A passage through finitely many microstates. The species that have no bearing on it are left out."""

from collections.abc import Callable
from functools import cached_property

import sympy as sp

from derive.algebra.exponentials import compact
from derive.algebra.field import positive, sign
from derive.algebra.graphs import reaching
from derive.algebra.linear import CONSTANT, eliminate, in_field
from derive.errors import NotDerived
from derive.language.quantities import Label, Passage
from derive.master.microstates import MAX_MICROSTATES, Microstate, TooManyMicrostates, finite_chain, start_weights
from derive.model.changes import without_bursts
from derive.model.records import Before, Model
from derive.model.thresholds import guard_threshold
from derive.solvers.moments.evolution import TIME, Evolution

MAX_SYMBOLIC = 60  # microstates, where the rates hold three parameters or more
MAX_IN_TIME = 24


class FinitePassage:
    """The condition is tested in the timed states, and in an instant state if it names that one.

    `earlier` gives a microstate's probability at time 0, where the start is a stationary law.
    """

    def __init__(self, model: Model, passage: Passage, earlier: Callable[[Microstate], sp.Expr]) -> None:
        self.model, self.passage = without_bursts(model), passage
        if isinstance(self.model.start, Before):
            self.initial = {key: weight for key in self._short_of_target() if (weight := earlier(key)) != 0}
        elif (weights := start_weights(self.model)) is not None:
            self.initial = {key: weight for key, weight in weights.items() if not self._is_target(key)}
        else:
            raise NotDerived("a passage from a count that is a symbol is derived only for a chain of births and deaths")
        self.chain = finite_chain(self.model, self.initial, self._is_target)

    def _holds(self, state: str, counts: tuple[sp.Expr | int, ...]) -> sp.Basic:
        return self.passage.target(state, dict(zip(map(str, self.model.species), counts, strict=True)))

    def _is_target(self, microstate: Microstate) -> bool:
        state, counts = microstate
        if state in self.model.instant and not self.passage.condition.has(Label(state)):
            # A burst that has passed the target ends in it, however long it goes on.
            higher = tuple(count + sp.Dummy(integer=True, nonnegative=True) for count in counts)
            return self._only_grows and all(self._holds(timed, higher) is sp.true for timed in self.model.timed)
        if (holds := self._holds(state, counts)) not in (sp.true, sp.false):
            raise NotDerived("a passage to a count that is a symbol is derived only for a chain of births and deaths")
        return bool(holds)

    @cached_property
    def _only_grows(self) -> bool:
        passing = [jump for jump in self.model.jumps if jump.source in self.model.instant]
        return not any(jump.kept or min(jump.change, default=0) < 0 for jump in passing)

    def _short_of_target(self) -> list[Microstate]:
        timed, species = self.model.timed, self.model.species
        if not species:
            return [(state, ()) for state in timed if not self._is_target((state, ()))]
        indicators = (sp.Piecewise((1, self._holds(state, species)), (0, True)) for state in timed)
        top = max(guard_threshold(indicator, species[0]) for indicator in indicators)
        if len(species) > 1 or top > MAX_MICROSTATES or not all(self._is_target((x, (top,))) for x in timed):
            raise TooManyMicrostates
        return [(state, (n,)) for n in range(top) for state in timed if not self._is_target((state, (n,)))]

    @property
    def _timed(self) -> list[Microstate]:
        return [key for key in self.chain.rows if key[0] not in self.model.instant]

    @property
    def _rates(self) -> sp.Tuple:
        """Of each step to another microstate, or into the target."""
        return sp.Tuple(*{*(rate for _, _, rate in self.chain.flows), *self.chain.exits.values()})

    @property
    def varies(self) -> bool:
        return self.model.time in self._rates.free_symbols

    @property
    def condition(self) -> sp.Basic:
        """That every step that was followed can be taken."""
        return sp.And(*(positive(rate) for rate in self._rates if not rate.has(self.model.time) and sign(rate) is None))

    def _may_never_arrive(self) -> bool:
        return len(reaching(self.chain.exits, (flow[:2] for flow in self.chain.flows))) < len(self.chain.rows)

    def mean_and_variance(self, variance: bool) -> sp.Expr:
        """The mean, or the variance. The times spent in the microstates solve the adjoint of the backward equation."""
        if self._may_never_arrive():
            return sp.oo
        unknowns = list(self.chain.rows)
        if len(unknowns) > MAX_SYMBOLIC and len(self._rates.free_symbols) > 2:
            raise NotDerived(f"it has {len(unknowns)} microstates to go through; give the rates values")
        field, (sources, *rows) = in_field([self.initial, *self.chain.rows.values()])
        totals = []
        for _ in range(1 + variance):
            forced = [{**row, CONSTANT: sources.get(key, field.zero)} for key, row in zip(unknowns, rows, strict=True)]
            found = eliminate(field, forced, unknowns)
            if found is None:
                raise NotDerived("the backward equation has no single solution")
            sources = {key: found.values[key] for key in self._timed}
            totals.append(sum(sources.values(), field.zero))
        return field.expression(2 * totals[1] - totals[0] ** 2 if variance else totals[0], named=True)

    def law(self, time: sp.Expr, density: bool) -> sp.Expr:
        """The survival, or the density, at a time that is not negative."""
        if len(self._timed) > MAX_IN_TIME:
            raise NotDerived(
                f"it has {len(self._timed)} microstates to go through, and a law is derived for {MAX_IN_TIME}"
            )
        clock = {self.model.time: TIME}
        rows = {key: {source: x.xreplace(clock) for source, x in row.items()} for key, row in self.chain.rows.items()}
        form = (
            {key: x.xreplace(clock) for key, x in self.chain.exits.items()}
            if density
            else dict.fromkeys(self._timed, sp.S.One)
        )
        at = sp.Dummy("t", positive=True)
        evolution = Evolution(rows, self.initial, frozenset(rows.keys() - set(self._timed)))
        return compact(evolution.value(form, at)).xreplace({at: time})
