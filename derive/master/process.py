"""A model as a Markov process: its transitions and its equations, whether or not it has a stationary law."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from derive.algebra.field import coefficients, positive, sign
from derive.errors import NoStationaryLaw, NotDerived
from derive.master.delays import DelayEquation, delay_equation
from derive.master.equation import MasterEquation
from derive.master.generating import GeneratingSystem, generating_system, variables_of
from derive.master.instants import start_generating, timed_jumps
from derive.master.joint import joint_equation
from derive.master.moments import MomentEquations
from derive.master.transitions import BurstLaw, burst_law, direct_transitions, effective_transitions
from derive.measurement.effects import range_conditions, with_ranges
from derive.model.changes import without_bursts
from derive.model.copies import with_copies_expanded
from derive.model.records import Extrinsic, Feature, Jump, Model, Start
from derive.model.support import Support, closed_class, reachable
from derive.model.thresholds import settled_count


@dataclass(frozen=True)
class Process:
    """Each part is derived when it is first needed. One that cannot be raises NotDerived, with the cause.

    The equations are those of `expanded`, given the extrinsic variables. Their rates may hold the model's time.
    """

    model: Model
    transient: bool = False  # whether the state space is all that the start leads to, and not the closed class

    @cached_property
    def in_time(self) -> "Process":
        """With equations that hold from the start on."""
        return self if self.transient else Process(self.model, transient=True)

    @cached_property
    def expanded(self) -> Model:
        """The model with the copies of its gene as one promoter."""
        return with_copies_expanded(self.model).model

    @cached_property
    def chain(self) -> Model:
        """A model with no Feature, with its random batches as instant states, so that every jump has a fixed size."""
        self.model.require_only(what="a derivation", error=NotDerived)
        return without_bursts(self.model)

    @cached_property
    def timed_jumps(self) -> tuple[Jump, ...]:
        """Between the timed states, with the paths through instant states summed into geometric batches."""
        return timed_jumps(self.expanded)

    @cached_property
    def state_space(self) -> Support | None:
        """The closed class; every microstate if there is none, or several; and None unless there is one species."""
        if len(self.model.species) != 1:
            return None
        if self.transient or Feature.VARYING in self.model.features:
            return reachable(self.expanded)
        try:
            return closed_class(self.expanded)
        except (NoStationaryLaw, NotDerived):
            chain, (count,) = without_bursts(self.expanded), self.model.species
            threshold = max((settled_count(jump.rate, count) for jump in chain.jumps), default=0)
            for state in chain.instant:
                leaving = sp.Add(*(jump.rate for jump in chain.jumps_from(state)))
                # In an instant state with no way out, time itself stops.
                if any(leaving.subs(count, n) == 0 for n in range(threshold + 1)):
                    raise
            return Support((), frozenset(chain.states), threshold)

    @cached_property
    def master(self) -> MasterEquation:
        """Between the timed states if the paths through instant states can be summed, and otherwise with those kept."""
        self._require_markov()
        model = self.expanded
        try:
            if self._is_joint:
                return joint_equation(model.timed, (), model.species, self.timed_jumps)
            transitions = effective_transitions(without_bursts(model))
        except NotDerived:
            return self._with_instant_states
        return MasterEquation(model.timed, (), model.species, transitions, self.state_space)

    @cached_property
    def chain_master(self) -> MasterEquation:
        """Of `chain`. With one species, each line joins finitely many counts."""
        self.chain  # noqa: B018
        return self._with_instant_states

    @property
    def _is_joint(self) -> bool:
        return len(self.model.species) > 1 or Feature.DIVISION in self.model.features

    @cached_property
    def _with_instant_states(self) -> MasterEquation:
        model = self.expanded
        if self._is_joint:
            return joint_equation(model.states, model.instant, model.species, model.jumps)
        chain = without_bursts(model)
        return MasterEquation(chain.states, chain.instant, chain.species, direct_transitions(chain), self.state_space)

    def _require_markov(self) -> None:
        if self.model.delays:
            raise NotDerived("with fixed delays the counts are no Markov process, so they have no master equation")

    @cached_property
    def delay_equation(self) -> DelayEquation:
        """What stands in for the master equation where the model has a fixed delay."""
        return delay_equation(self.expanded, self.timed_jumps)

    @cached_property
    def system(self) -> GeneratingSystem:
        """The equations for the generating functions."""
        master = self.master
        try:
            return generating_system(master)
        except NotDerived:
            return generating_system(self._with_instant_states)

    @cached_property
    def start_generating(self) -> dict[str, sp.Expr]:
        """G of each timed state at time 0, in the variables of `system`, once any instant state has been left."""
        return start_generating(self.expanded, variables_of(self.model.species))

    @cached_property
    def moment_equations(self) -> MomentEquations:
        self._require_markov()
        model, space = self.expanded, self.state_space
        states = [state for state in model.states if not space or state in space.states]
        jumps = [jump for jump in model.jumps if jump.source in states and jump.target in states]
        return MomentEquations(states, jumps, model.species)

    @cached_property
    def timed_moment_equations(self) -> MomentEquations:
        """Without the instant states, where the paths through them can be summed."""
        equations = self.moment_equations
        try:
            jumps = [jump for jump in self.timed_jumps if {jump.source, jump.target} <= set(equations.states)]
        except NotDerived:
            return equations
        return MomentEquations([x for x in equations.states if x in self.expanded.timed], jumps, equations.species)

    @cached_property
    def burst(self) -> BurstLaw:
        self.model.require_only(
            Feature.DELAYS, Feature.DIVISION, Feature.COPIES, Feature.LNA, what="the law of a burst", error=NotDerived
        )
        return burst_law(without_bursts(self.model))

    @cached_property
    def validity(self) -> sp.Basic:
        """That no constant of a rate, such as k (1 - f), is negative, and that no probability is above 1.

        It is a condition on the parameters alone, so of the time and of extrinsic variables it knows only plain cases.
        """
        model = self.model
        constants = [
            sp.factor_terms(jump.propensity).as_independent(*model.species, as_Add=False) for jump in model.jumps
        ]
        unsure = [constant for constant, rest in constants if rest.is_nonnegative or sign(rest) == 1]
        for jump in self.expanded.jumps if len(model.species) == 1 else ():
            # A rate a + b m, with no guard, needs both coefficients to be positive.
            linear = coefficients(jump.rate, model.species[0]) or []
            if self.state_space and jump.source in self.state_space.tail and len(linear) == 2:
                unsure += linear
        unsure += [mean for jump in model.jumps for _, mean in jump.bursts] + [delay.time for delay in model.delays]
        unsure += [argument for variable in model.extrinsic for argument in variable.arguments]
        conditions = [positive(constant) for constant in unsure if not constant.is_positive and sign(constant) is None]
        conditions += [_least(constant, model.time) for constant in unsure if model.time in constant.free_symbols]
        conditions += [x for jump in model.jumps for _, kept in jump.kept for x in (kept >= 0, kept <= 1)]
        lost = [1 - kept for jump in model.jumps for _, kept in jump.kept]
        conditions += [_in_every_cell(x, variable) for x in unsure + lost for variable in model.extrinsic]
        conditions += [weight >= 0 for weight in model.start.weights] if isinstance(model.start, Start) else []
        for argument, allowed in with_ranges(model.observation.all_stages):
            # Like the parameters, a formula in them is taken not to be negative.
            conditions += range_conditions(argument, allowed if argument.is_number else allowed._replace(signed=False))
        hidden = {model.time, *(variable.symbol for variable in model.extrinsic)}
        return sp.And(*(condition for condition in conditions if not condition.free_symbols & hidden))

    @cached_property
    def unsure_in_time(self) -> tuple[sp.Expr, ...]:
        """The factors of rates, and the burst sizes, that depend on time and are not known to stay at or above 0."""
        model, now = self.model, sp.Dummy(positive=True)
        splits = [sp.factor_terms(x.rate).as_independent(*model.species, as_Add=False) for x in model.jumps]
        parts = [factor for factor, rest in splits if rest.is_nonnegative]
        parts += [mean for jump in model.jumps for _, mean in jump.bursts]
        known = {model.time, *model.parameters}
        varying = (x for x in dict.fromkeys(parts) if model.time in x.free_symbols and x.free_symbols <= known)
        return tuple(x for x in varying if not x.xreplace({model.time: now}).is_nonnegative)

    @cached_property
    def turns_negative(self) -> bool:
        """Whether a rate is known to end below 0."""
        return any(factor.xreplace({self.model.time: sp.oo}).is_extended_negative for factor in self.unsure_in_time)

    def validity_until(self, time: sp.Expr) -> sp.Basic:
        """That a rate which is a line in the time, or in one exponential of it, is not negative at either end."""
        clock, conditions, x = self.model.time, [], sp.Dummy()
        for factor in self.unsure_in_time:
            for part in (clock, *(e for e in factor.atoms(sp.exp) if len(coefficients(e.exp, clock) or ()) == 2)):
                if not (line := factor.xreplace({part: x})).has(clock) and len(coefficients(line, x) or ()) == 2:
                    # A line whose ends are both at or above 0 stays so, and an exponential that falls ends at 0.
                    first, last = factor.xreplace({clock: sp.S.Zero}), factor.xreplace({clock: time})
                    falls = isinstance(part, sp.exp) and part.exp.diff(clock).is_negative
                    conditions += [first >= 0, (falls and line.xreplace({x: sp.S.Zero}).is_nonnegative) or last >= 0]
        return sp.And(*conditions)


def _in_every_cell(constant: sp.Expr, variable: Extrinsic) -> sp.Basic:
    """That a line in an extrinsic variable is not negative on its range. Of any other constant, nothing is asked."""
    line = coefficients(constant, variable.symbol) if constant.has(variable.symbol) else None
    if not line or len(line) != 2:
        return sp.true
    return sp.And(line[0] >= 0, (sum(line) if variable.distribution == "beta" else line[1]) >= 0)


def _least(rate: sp.Expr, time: sp.Symbol | None) -> sp.Basic:
    """That a rate a + b cos(w t), or one with a sine, is never negative. Of any other, nothing is asked."""
    waves = [wave for wave in rate.atoms(sp.sin, sp.cos) if wave.has(time)]
    line = coefficients(rate.xreplace({waves[0]: (x := sp.Dummy())}), x) if len(waves) == 1 else None
    if not line or len(line) != 2 or not sign(line[1]):
        return sp.true
    lowest = line[0] - sign(line[1]) * line[1]
    return sp.Not(positive(-lowest))
