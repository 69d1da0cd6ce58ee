"""A process in its stationary state: whether it has one, its law and moments, and the law of what is observed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, wraps
from typing import TypeVar, cast

import sympy as sp

from derive.algebra.series import Series, Term, collected, value_at
from derive.errors import NoStationaryLaw, NotDerived, Unsupported
from derive.master.process import Process
from derive.measurement.effects import kind_of, measured_series
from derive.measurement.observation import Stage
from derive.model.records import ONLY_STATE, Before, Feature, Model
from derive.model.support import closed_class
from derive.solvers.characteristics.existence import linear_existence
from derive.solvers.characteristics.network import acts_alone
from derive.solvers.stationary.drift import is_plainly_stable
from derive.solvers.stationary.existence import existence
from derive.solvers.stationary.law import Distribution, StationaryLaw, stationary_law
from derive.solvers.stationary.moments import StationaryMoments
from derive.solvers.stationary.scalar import ScalarForm, scalar_form
from derive.solvers.stationary.zinb import ZinbParameters, recognise

Result = TypeVar("Result")


def _remembered(compute: Callable[["StationarySolution"], Result]) -> Result:
    """A cached property that also remembers NotDerived, for a search that fails takes the longest."""

    @wraps(compute)
    def get(self: "StationarySolution") -> Result:
        if compute not in self._results:
            try:
                self._results[compute] = compute(self)
            except NotDerived as error:
                self._results[compute] = error
        if isinstance(result := self._results[compute], NotDerived):
            raise NotDerived(str(result))
        return cast(Result, result)

    return cast(Result, property(get))


def given_extrinsic(model: Model) -> Model:
    """The model of one cell, in which the extrinsic variables are parameters."""
    return replace(model, parameters=(*model.parameters, *(x.symbol for x in model.extrinsic)), extrinsic=())


class StationarySolution:
    """Each part is derived when it is first needed. One that cannot be raises NotDerived, with the cause."""

    def __init__(self, process: Process) -> None:
        self.process, self.model = process, process.model
        self._results: dict[object, object] = {}

    @_remembered
    def scalar(self) -> ScalarForm:
        self.model.require_only(what="one equation for G", error=NotDerived)
        return scalar_form(self.process.system)

    @_remembered
    def law(self) -> StationaryLaw:
        """Of the true count."""
        self.require_law()
        if not self.model.species:
            nothing = (Term(sp.S.One),)
            return StationaryLaw({ONLY_STATE: nothing}, Distribution(nothing), sp.true, "The count is known.")
        if len(self.model.species) > 1:
            raise NotDerived("the law of several species is no series in one variable")
        return stationary_law(self.process)

    @property
    def has_law(self) -> bool:
        try:
            return bool(self.law)
        except NotDerived:
            return False

    @_remembered
    def moments(self) -> StationaryMoments:
        return StationaryMoments(self.process)

    @cached_property
    def existence(self) -> sp.Basic | None:
        """The condition for a stationary law; None if it was not decided."""
        model = self.model
        if Feature.VARYING in model.features:
            raise NoStationaryLaw("no stationary law: the rates depend on time")
        if model.approximation:
            return None
        if model.extrinsic or model.copies > 1:
            found = StationarySolution(Process(given_extrinsic(self.process.expanded))).existence
            return None if found is None or found.has(*(x.symbol for x in model.extrinsic)) else found
        if self.is_plain:
            return existence(self.process) if model.species else sp.true
        if acts_alone(model) and (found := linear_existence(model)) is not None:
            return found
        if len(model.species) == 1:
            with suppress(NotDerived):
                closed_class(model)
        if is_plainly_stable(model):
            return sp.true
        return None if len(model.species) == 1 or model.delays or model.start else self._by_means()

    def _by_means(self) -> sp.Basic | None:
        """Finite means show that a law exists; a law without them is not ruled out."""
        species, conditions = self.model.species, []
        for count in species:
            with suppress(NotDerived):
                orders = tuple(int(other == count) for other in species)
                conditions.append(self.moments.factorial_moment(self.model.timed, orders).condition)
        return sp.true if conditions == [sp.true] * len(species) else None

    @cached_property
    def is_plain(self) -> bool:
        """Whether `law` is meant for the model: it has at most one species, no Feature, and one closed class."""
        if self.model.features or len(self.model.species) > 1:
            return False
        try:
            return not self.model.species or bool(closed_class(self.model))
        except NotDerived:
            return False
        except NoStationaryLaw:
            if isinstance(self.model.start, Before):  # which chooses among the laws
                return False
            raise

    def require_law(self) -> None:
        """Raise NoStationaryLaw if the model is known to have none, or several."""
        self.existence  # noqa: B018

    @cached_property
    def condition(self) -> sp.Basic:
        """That the rates are valid and, as far as is known, that a stationary law exists."""
        return sp.And(self.process.validity, sp.true if self.existence is None else self.existence)

    @property
    def seen(self) -> tuple[str, ...]:
        """The timed states in which the count is observed."""
        if not self.model.observation.is_single:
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
        for stage in self.model.measurement[:stages]:
            law = _measured(stage, law)
        return law

    def observed_in(self, state: str, stages: int | None = None) -> Series:
        series = self.law.by_state[state] if state in self.model.timed else ()
        if state not in self.seen:
            series = (Term(sp.S.One, (), value_at(series, 1)),)
        for stage in self.model.measurement[:stages]:
            series = measured_series(stage, series)
        return series

    @cached_property
    def family(self) -> ZinbParameters | None:
        try:
            return recognise(self.observed())
        except NotDerived:
            return None


def _measured(stage: Stage, law: Distribution) -> Distribution:
    kind = kind_of(stage)
    if kind.inflates:
        (inflation,) = stage.arguments
        return replace(law, atom=inflation + (1 - inflation) * law.atom, weight=(1 - inflation) * law.weight)
    if kind.keeps_zero or law.atom == 0:
        return replace(law, series=measured_series(stage, law.series))
    return Distribution(measured_series(stage, law.expanded), inflated=False)


def _normalised(series: Series, mass: sp.Expr) -> Series:
    return collected(Term(term.polynomial * term.constant / mass, term.factors) for term in series)
