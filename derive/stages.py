"""Everything that is derived from one model. Each stage runs when it is first needed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import sympy as sp

from derive.algebra.series import Series, Term, collected, value_at
from derive.errors import NotDerived, Unsupported
from derive.master.equation import MasterEquation
from derive.master.generating import GeneratingSystem, generating_system
from derive.master.space import state_space
from derive.master.transitions import BurstLaw, burst_law, effective_transitions
from derive.measurement.effects import kind_of, measured_series
from derive.measurement.observation import Stage
from derive.model.records import ONLY_STATE, Model
from derive.reduction.limit import Reduction
from derive.solvers.stationary.existence import existence, validity
from derive.solvers.stationary.family import Family, recognise
from derive.solvers.stationary.law import Distribution, Law, chain_equation, stationary_law
from derive.solvers.stationary.moments import MomentEquations
from derive.solvers.stationary.scalar import ScalarForm, scalar_form

Result = TypeVar("Result")


def stage(compute: Callable[[Any], Result]) -> Result:
    """A property that remembers its result, and also that there is none."""

    @wraps(compute)
    def get(self: "Stages") -> Result:
        if compute not in self._results:
            try:
                self._results[compute] = compute(self)
            except NotDerived as error:
                self._results[compute] = error
        if isinstance(result := self._results[compute], NotDerived):
            raise NotDerived(str(result))
        return cast(Result, result)

    return cast(Result, property(get))


@dataclass(frozen=True, eq=False, repr=False)
class Stages:
    """A stage that has no result raises NotDerived, with the cause."""

    full: Model  # before any reduction
    model: Model  # the model that is solved
    reduction: Reduction | None = None
    _results: dict[object, object] = field(default_factory=dict, init=False)

    @stage
    def master(self) -> MasterEquation:
        """Between timed states, where the paths through instant states can be summed."""
        try:
            transitions = effective_transitions(self.model)
        except NotDerived:
            return self.recurrence
        support = state_space(self.model) if len(self.model.species) == 1 else None
        return MasterEquation(self.model.timed, (), self.model.species, transitions, support)

    @stage
    def recurrence(self) -> MasterEquation:
        """With instant states kept. Set to 0, its lines are a recurrence of finite order for P."""
        return chain_equation(self.model)

    @stage
    def system(self) -> GeneratingSystem:
        try:
            return generating_system(self.master)
        except NotDerived:
            return generating_system(self.recurrence)

    @stage
    def scalar(self) -> ScalarForm:
        return scalar_form(self.system)

    @stage
    def burst(self) -> BurstLaw:
        return burst_law(self.model)

    @stage
    def law(self) -> Law:
        """Of the true count."""
        self.require_stationary_law()
        if not self.model.species:
            nothing = (Term(sp.S.One),)
            return Law({ONLY_STATE: nothing}, Distribution(nothing), sp.true, "The count is known.")
        if len(self.model.species) > 1:
            raise NotDerived(
                "joint laws of several species are not derived, only their moments; "
                "a reduction that leaves one species has a law"
            )
        return stationary_law(self.model)

    @stage
    def moments(self) -> MomentEquations:
        return MomentEquations(self.model)

    @cached_property
    def existence(self) -> sp.Basic | None:
        """The condition for a stationary law; None if it was not decided."""
        species = self.model.species
        if len(species) <= 1:
            return existence(self.model) if species else sp.true
        conditions = []
        for count in species:
            with suppress(NotDerived):
                orders = tuple(int(other == count) for other in species)
                conditions.append(self.moments.factorial_moment(self.model.timed, orders).condition)
        # Finite means show that a law exists; a law without them is not ruled out.
        return sp.true if conditions == [sp.true] * len(species) else None

    def require_stationary_law(self) -> None:
        """Raise NoStationaryLaw if the model is known to have none, or several."""
        self.existence  # noqa: B018

    @cached_property
    def validity(self) -> sp.Basic:
        """That the rates are valid. The master equation needs no more."""
        return validity(self.model)

    @cached_property
    def condition(self) -> sp.Basic:
        """That the rates are valid and, as far as is known, that a stationary law exists."""
        return sp.And(self.validity, sp.true if self.existence is None else self.existence)

    @property
    def seen(self) -> tuple[str, ...]:
        """The timed states in which the count is observed."""
        if not self.model.observation.channels:
            raise Unsupported("the model has several species; name one, as in mean(m), or set `observe`")
        observed = dict(zip(self.model.states, self.model.observation.counted, strict=True))
        return tuple(state for state in self.model.timed if observed[state] != 0 or not self.model.species)

    def observed(self, stages: int | None = None) -> Distribution:
        """The law of the observed count, after the first so many measurement stages."""
        law = self.law.total
        if self.seen != self.model.timed:
            series = tuple(term for state in self.seen for term in self.law.by_state[state])
            hidden = sp.Add(
                *(value_at(self.law.by_state[state], 1) for state in self.model.timed if state not in self.seen)
            )
            weight = value_at(series, 1)
            inflated = law.inflated and law.atom == 0 and weight != 0
            law = (
                Distribution(_normalised(series, weight), hidden, weight)
                if inflated
                else Distribution((Term(sp.S.One, (), hidden), *series), inflated=False)
            )
        for step in self.model.measurement[:stages]:
            law = _measured(step, law)
        return law

    def observed_in(self, state: str, stages: int | None = None) -> Series:
        series = self.law.by_state[state] if state in self.model.timed else ()
        if state not in self.seen:
            series = (Term(sp.S.One, (), value_at(series, 1)),)
        for step in self.model.measurement[:stages]:
            series = measured_series(step, series)
        return series

    @cached_property
    def family(self) -> Family | None:
        try:
            return recognise(self.observed())
        except NotDerived:
            return None


def _measured(step: Stage, law: Distribution) -> Distribution:
    kind = kind_of(step)
    if kind.inflates:
        (inflation,) = step.arguments
        return replace(law, atom=inflation + (1 - inflation) * law.atom, weight=(1 - inflation) * law.weight)
    if kind.keeps_zero or law.atom == 0:
        return replace(law, series=measured_series(step, law.series))
    return Distribution(measured_series(step, law.whole), inflated=False)


def _normalised(series: Series, mass: sp.Expr) -> Series:
    return collected(Term(term.polynomial * term.constant / mass, term.factors) for term in series)
