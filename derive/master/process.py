"""A model as a Markov process: its transitions and its equations, whether or not it has a stationary law."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from derive.algebra.field import coefficients, positive, sign
from derive.errors import NoStationaryLaw, NotDerived
from derive.master.equation import MasterEquation
from derive.master.generating import GeneratingSystem, generating_system
from derive.master.moments import MomentEquations
from derive.master.transitions import BurstLaw, burst_law, direct_transitions, effective_transitions
from derive.measurement.effects import range_conditions, with_ranges
from derive.model.changes import without_bursts
from derive.model.records import Model
from derive.model.support import Support, closed_class
from derive.model.thresholds import settled_count


@dataclass(frozen=True)
class Process:
    """Each part is derived when it is first needed. One that cannot be raises NotDerived, with the cause."""

    model: Model

    @cached_property
    def chain(self) -> Model:
        """The model with its random batches written as instant states, so that every jump has a fixed size."""
        self.model.require_only(what="a derivation", error=NotDerived)
        return without_bursts(self.model)

    @cached_property
    def state_space(self) -> Support | None:
        """The closed class; every microstate if there is none, or several; and None unless there is one species."""
        if len(self.model.species) != 1:
            return None
        try:
            return closed_class(self.model)
        except NoStationaryLaw:
            chain, (count,) = self.chain, self.model.species
            threshold = max((settled_count(jump.rate, count) for jump in chain.jumps), default=0)
            for state in chain.instant:
                leaving = sp.Add(*(jump.rate for jump in chain.jumps_from(state)))
                # In an instant state with no way out, time itself stops.
                if any(leaving.subs(count, n) == 0 for n in range(threshold + 1)):
                    raise
            return Support((), frozenset(chain.states), threshold)

    @cached_property
    def master(self) -> MasterEquation:
        """Between the timed states if the paths through instant states can be summed, and otherwise of the chain."""
        try:
            transitions = effective_transitions(self.chain)
        except NotDerived:
            return self.chain_master
        return MasterEquation(self.model.timed, (), self.model.species, transitions, self.state_space)

    @cached_property
    def chain_master(self) -> MasterEquation:
        """With the instant states kept, so that each line joins finitely many counts."""
        chain = self.chain
        return MasterEquation(chain.states, chain.instant, chain.species, direct_transitions(chain), self.state_space)

    @cached_property
    def system(self) -> GeneratingSystem:
        """The equations for the generating functions."""
        try:
            return generating_system(self.master)
        except NotDerived:
            return generating_system(self.chain_master)

    @cached_property
    def moment_equations(self) -> MomentEquations:
        states = [state for state in self.chain.states if not self.state_space or state in self.state_space.states]
        jumps = [jump for jump in self.chain.jumps if jump.source in states and jump.target in states]
        return MomentEquations(states, jumps, self.model.species)

    @cached_property
    def burst(self) -> BurstLaw:
        return burst_law(self.chain)

    @cached_property
    def validity(self) -> sp.Basic:
        """That no constant of a rate, such as k (1 - f), is negative, and that no probability is above 1."""
        model = self.model
        constants = [
            sp.factor_terms(jump.propensity).as_independent(*model.species, as_Add=False) for jump in model.jumps
        ]
        unsure = [constant for constant, rest in constants if rest.is_nonnegative or sign(rest) == 1]
        for jump in model.jumps:
            # A rate a + b m, with no guard, needs both coefficients to be positive.
            if self.state_space and jump.source in self.state_space.tail:
                linear = coefficients(jump.rate, model.species[0]) or []
                unsure += linear if len(linear) == 2 else []
        unsure += [mean for jump in model.jumps for _, mean in jump.bursts]
        conditions = [positive(constant) for constant in unsure if not constant.is_positive and sign(constant) is None]
        for argument, allowed in with_ranges(model.observation.all_stages):
            # Like the parameters, a formula in them is taken not to be negative.
            conditions += range_conditions(argument, allowed if argument.is_number else allowed._replace(signed=False))
        return sp.And(*conditions)
