"""The derivation, as users hold it."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import sympy as sp

from derive.algebra.field import written_out, written_terms
from derive.algebra.series import PUBLIC_Z
from derive.derivation.formulas import formula
from derive.derivation.laws import family_of, time_of
from derive.derivation.solutions import Solutions
from derive.derivation.stationary import StationarySolution
from derive.derivation.values import (
    Points,
    Results,
    as_count,
    as_expression,
    at_each,
    evaluable,
    with_limit,
    with_symbols_for_large_counts,
)
from derive.errors import DeriveError, InputError, NotDerived
from derive.language import quantities as q
from derive.language.meaning import Scope, read_value
from derive.master.equation import MasterEquation
from derive.master.generating import GeneratingSystem, variables_of
from derive.master.process import Process
from derive.measurement.identifiability import Identifiability, identifiability
from derive.model.changes import specialise
from derive.model.options import Overrides
from derive.model.records import ONLY_STATE, Model, count_symbol, parameter_symbol
from derive.model.request import ModelRequest
from derive.model.writing import formula_as_text
from derive.reduction.limit import Reduction
from derive.solvers.characteristics.equation import CharacteristicEquation, characteristic_equation
from derive.solvers.stationary.law import StationaryLaw
from derive.solvers.stationary.moments import Formula
from derive.solvers.stationary.poles import poles, solved_for_a_parameter
from derive.solvers.stationary.scalar import ScalarForm
from derive.solvers.stationary.zinb import ZinbParameters

if TYPE_CHECKING:  # it needs the reference, which is slow to import
    from derive.reduction.error import ChannelError, ReductionError

# Each branch solves the model again. The poles past these limits are named all the same.
_MOST_BRANCHES, _DEEPEST_BRANCH = 4, 2
_J, _K, _N = map(count_symbol, "jkn")
_X, _Y = sp.symbols("x y", real=True)
_FREE = {symbol.name: symbol for symbol in (_N, _K, PUBLIC_Z)}
_FURTHER = (_J, _X, _Y, *map(parameter_symbol, ("t", "tau", "omega")))


@dataclass(frozen=True, eq=False, repr=False)
class Derivation:
    """A model's equations, and its quantities as SymPy expressions. `derive.solve` makes one.

    Each part is derived when it is first needed. One that cannot be raises NotDerived, with the cause.

    >>> import derive
    >>> bursty = derive.solve("bursty", values={"a": 2, "v": 1})
    >>> bursty.mean, bursty.pmf(0), bursty.family.name
    (2*b, (b + 1)**(-2), 'negative binomial')
    """

    full: Model  # before any reduction
    process: Process  # of the model that is solved
    reduction: Reduction | None = None
    values: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)  # the parameters that were given values
    regime: q.Regime = q.STATIONARY  # when `mean`, `pmf` and the like are taken
    overrides: Overrides = Overrides()  # those that `full` was given
    _on_poles: dict[tuple[sp.Symbol, sp.Expr], "Derivation"] = field(default_factory=dict, init=False)

    @cached_property
    def solutions(self) -> Solutions:
        return Solutions(self.process)

    @property
    def stationary(self) -> StationarySolution:
        return self.solutions.stationary

    @property
    def model(self) -> Model:
        return self.process.model

    @property
    def master(self) -> MasterEquation:
        return self.process.master

    @property
    def system(self) -> GeneratingSystem:
        return self.process.system

    @property
    def scalar(self) -> ScalarForm:
        return self.stationary.scalar

    @property
    def law(self) -> StationaryLaw:
        return self.stationary.law

    @property
    def family(self) -> ZinbParameters | None:
        """Where the observed law is a zero-inflated negative binomial one, or a special case of that."""
        return family_of(self.solutions, self.regime)

    @property
    def condition(self) -> sp.Basic:
        """That the rates are valid and, as far as is known, that the law exists. In time it needs no stationary one."""
        return self.stationary.condition if self.regime == q.STATIONARY else self.solutions.condition_in_time

    @property
    def characteristic(self) -> CharacteristicEquation:
        """The equations that give G where molecules act alone, whether or not they have a closed form."""
        model = self.process.expanded
        return characteristic_equation(model, time_of(self.regime), variables_of(model.species))

    @property
    def request(self) -> ModelRequest:
        """What gives this derivation again, from the model's library name or path."""
        fast = tuple(map(str, self.full.fast)) if self.reduction else None
        time = formula_as_text(self.regime.time) if isinstance(self.regime, q.AtTime) else None
        source = self.full.source or self.full.name
        return ModelRequest(source, self.reduction is not None, fast, self.values, self.overrides, time)

    def translate(self, expression: sp.Basic) -> sp.Basic:
        """A formula in the full model's quantities, in those of the model that is solved."""
        return self.reduction.translate(expression).subs(self.values) if self.reduction else expression

    def at(self, regime: q.Regime) -> "Derivation":
        """The same process in another regime. The two share all that has been solved."""
        other = replace(self, regime=regime)
        vars(other)["solutions"] = self.solutions
        return other

    def _in_regime(self, expression: sp.Basic) -> sp.Basic:
        return q.at_time(expression, self.regime.time) if isinstance(self.regime, q.AtTime) else expression

    def formula(self, expression: sp.Basic) -> Formula:
        """The expression with each quantity of the solved model replaced by its formula; or NotDerived.

        A quantity that names no time is taken in this derivation's regime. The condition leaves out the poles.
        """
        expression = self._in_regime(expression)
        general, counts = with_symbols_for_large_counts(expression)
        found = formula(self.solutions, general)
        if found.expression.free_symbols <= counts.keys():
            value = evaluable(found, counts)
        else:  # left plain, for algebra
            value = written_out((formula(self.solutions, expression) if counts else found).expression)
        return Formula(value, sp.And(written_out(found.condition), *map(sp.Not, self._poles(found))))

    def generic_formula(self, expression: sp.Basic, most_terms: float = math.inf) -> Formula:
        """For the engine: plain, and with the condition for the quantities to have values, which may hold poles.

        It is refused if it has more than `most_terms` when written out, for that is slow.
        """
        found = formula(self.solutions, self._in_regime(expression))
        if most_terms < math.inf and written_terms(found.expression) > most_terms:
            raise NotDerived(f"the formula has more than {most_terms} terms")
        return Formula(written_out(found.expression), written_out(found.condition))

    def poles(self, expression: sp.Basic) -> tuple[sp.Basic, ...]:
        """The conditions on the parameters under which the expression's formula divides by 0."""
        return self._poles(formula(self.solutions, with_symbols_for_large_counts(self._in_regime(expression))[0]))

    def _poles(self, found: Formula) -> tuple[sp.Basic, ...]:
        return tuple(map(written_out, poles(found, self.model)))

    def __getitem__(self, text: str) -> sp.Expr:
        """Any formula of the claims language, as in derivation["P(n + 1) / P(n)"].

        Unless the model has them, these names are free: the counts n, j and k; z, x and y; t, tau, omega and the time.
        """
        names = self.free_names | {parameter.name: value for parameter, value in self.values.items()}
        # The definitions are in the solved model's quantities already, so they are put in after the translation.
        placeholders = {name: sp.Dummy() for name, _ in self.model.definitions}
        states = tuple(state for state in self.full.states if state != ONLY_STATE)
        scope = Scope({**names, **placeholders}, {}, states, tuple(map(str, self.full.species)), quantities=True)
        channels = tuple(channel.name for channel in self.model.observation.channels)
        scope = replace(scope, channels=channels, dimension=len(self.model.species), readouts=dict(self.full.readouts))
        asked = self.translate(read_value(text, scope))
        return self._value(asked.xreplace({placeholders[name]: meant for name, meant in self.model.definitions}))

    @property
    def free_names(self) -> dict[str, sp.Symbol]:
        times = self.regime.free_symbols | ({self.model.time} if self.model.time else set())
        return {**_FREE, **{x.name: x for x in (*self._further_names, *times, *self.model.parameters)}}

    @property
    def _further_names(self) -> list[sp.Symbol]:
        model = self.full
        channels = (channel.name for channel in model.observation.channels)
        taken = {*model.states, *map(str, model.species), *channels, *(x.symbol.name for x in model.extrinsic)}
        return [symbol for symbol in _FURTHER if symbol.name not in taken]

    def _value(self, expression: sp.Expr, depth: int = 0) -> sp.Expr:
        """With a branch for each pole, on which the model is solved again."""
        expression = self._in_regime(expression)
        if self.reduction:
            for quantity in expression.atoms(q.Quantity):
                self.reduction.require_same_long_run(quantity)
        general, counts = with_symbols_for_large_counts(expression)
        try:
            found = formula(self.solutions, general)
        except NotDerived:
            if not counts:
                raise
            found, counts = formula(self.solutions, expression), {}
        if written_out(found.condition) is sp.false:
            return self._with_infinite_moments(expression)
        branches, singular = [], self._poles(found)
        if any(isinstance(pole, sp.And) for pole in singular) and not self._is_plain(expression):
            return with_limit(found, singular, counts)
        for pole in singular[:_MOST_BRANCHES] if depth < _DEEPEST_BRANCH else ():
            with suppress(DeriveError):
                if solution := solved_for_a_parameter(pole):
                    branches.append((self._on_pole(*solution)._value(expression.subs(*solution), depth + 1), pole))
        value = evaluable(found, counts)
        return sp.Piecewise(*branches, (value, True), evaluate=False) if branches else value

    def _is_plain(self, expression: sp.Expr) -> bool:
        return not expression.has(q.AtTime) and len(self.model.species) <= 1 and not self.model.features

    def _with_infinite_moments(self, expression: sp.Expr) -> sp.Expr:
        quantities = expression.atoms(q.Quantity)
        infinite = [each for each in quantities if self.generic_formula(each).condition is sp.false]
        value = expression.xreplace(dict.fromkeys(infinite, sp.oo))
        if not infinite or value.has(sp.nan, sp.zoo):
            raise NotDerived("the formula has no value, for a moment in it is infinite")
        return self._value(value) if value.has(q.Quantity) else value

    def _on_pole(self, parameter: sp.Symbol, value: sp.Expr) -> "Derivation":
        """Of the solved model alone: what is asked of it has been translated already."""
        if (parameter, value) not in self._on_poles:
            process = Process(specialise(self.model, {parameter: value}))
            self._on_poles[parameter, value] = Derivation(self.full, process)
        return self._on_poles[parameter, value]

    @property
    def mean(self) -> sp.Expr:
        return self._value(q.Mean(q.WHOLE))

    @property
    def variance(self) -> sp.Expr:
        return self._value(q.Variance(q.WHOLE))

    @property
    def fano(self) -> sp.Expr:
        return self._value(q.Fano(q.WHOLE))

    def moment(self, order: int) -> sp.Expr:
        """The raw moment of the observed count; `oo` if it is infinite."""
        return self[f"moment({formula_as_text(as_count(order))})"]

    def pmf(self, n: "Points | None" = None, *others: Points) -> Results:
        """P(n), or P(j, k) with a count for each channel. With no argument, the counts are symbols.

        A range or a list of counts gives a list, and an array gives an array. Several broadcast as arrays do.
        """
        counts = self._arguments(_N, (_J, _K)) if n is None else (n, *others)
        return at_each(lambda *each: self._value(q.Probability(q.WHOLE, *map(as_count, each))), *counts)

    def generating_function(self, z: "Points | None" = None, *others: Points) -> Results:
        """G(z), or G(x, y) with a point for each channel; at one point or at several, as in `pmf`."""
        points = self._arguments(PUBLIC_Z, (_X, _Y)) if z is None else (z, *others)
        return at_each(lambda *each: self._value(q.Generating(q.WHOLE, *map(as_expression, each))), *points)

    def _arguments(self, single: sp.Symbol, pair: tuple[sp.Symbol, sp.Symbol]) -> tuple[sp.Symbol, ...]:
        """A symbol for each channel."""
        size, taken = len(self.model.observation.channels), set(map(str, self.model.parameters))
        if size == 2 and not taken & set(map(str, pair)):
            return pair
        numbered = (sp.Symbol(f"{single}{index + 1}", **single.assumptions0) for index in range(size))
        return (single,) if size == 1 else tuple(numbered)

    @cached_property
    def proof(self) -> str | None:
        """How the closed-form law was proved; None if the substitution could not be reduced to 0."""
        from derive.solvers.stationary.proof import proof_by_substitution

        return proof_by_substitution(self.process.chain_master, self.law) if self.model.species else None

    @cached_property
    def identifiable(self) -> Identifiability:
        def factorial_moments(highest: int) -> sp.Tuple:
            return self.generic_formula(sp.Tuple(*map(q.FactorialMoment, range(1, highest + 1)))).expression

        return identifiability(self.model.parameters, self.family.by_name if self.family else None, factorial_moments)

    def reduction_error(self) -> "ReductionError":
        """The reduced model against the full one, where every parameter has a value."""
        from derive.reduction.error import reduction_error

        if self.reduction is None:
            raise InputError("the model was not reduced; solve it with reduced=True")
        return reduction_error(self.reduction, self.model, self.values, self.regime)

    def approximation_error(self) -> tuple["ChannelError", ...]:
        """The linear-noise approximation against the exact law, for each channel, where every parameter has a value."""
        from derive.reduction.error import approximation_error

        if self.model.approximation is None:
            raise InputError('the model is solved exactly; solve it with approximation="lna"')
        return approximation_error(
            self.model, self.regime, lambda model, x: Derivation(model, Process(model))._value(x)
        )

    def __repr__(self) -> str:
        return f"<Derivation of {self.model.title!r}>"
