"""Means, flows and correlations from a law on a box."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np
import sympy as sp
from flint import fmpq

from derive.reference.box import Graph, graph_of, masked, zeros
from derive.reference.estimates import NOTHING, Estimate, rounded
from derive.reference.evolving import Solved, Solver
from derive.reference.limits import ONE, ZERO, Undecided
from derive.reference.linear import Occupation
from derive.reference.network import Counts
from derive.reference.rates import number, rational
from derive.reference.stationary import inflow
from derive.reference.uniformization import Evolution


class BoxLaw:
    def __init__(self, solver: Solver, accuracy: int, deadline: float | None) -> None:
        self._solver, self._accuracy, self._deadline = solver, accuracy, deadline
        self.network = solver.schedule.last

    def solved(self, reaching: Counts | None = None, past_guards: bool = False) -> Solved:
        if past_guards:
            reaching = tuple(map(max, self._solver.past_guards(), reaching or (0,) * len(self.network.species)))
        return self._solver.solve(self._accuracy, reaching)

    def _values(self, graph: Graph, polynomials: Sequence[sp.Expr]) -> np.ndarray:
        values, counts = zeros(graph.size), graph.counts.astype(object)
        for polynomial in set(polynomials) - {0}:
            nodes = np.array([each == polynomial for each in polynomials])[graph.states]
            for powers, factor in sp.Poly(polynomial, *self.network.species).terms():
                values[nodes] += (counts[nodes] ** np.array(powers, object)).prod(axis=1) * number(factor)
        return values

    def _sum(self, solved: Solved, values: np.ndarray) -> Estimate:
        terms = solved.weights * values
        if not terms.any():
            return NOTHING
        return Estimate(terms.sum(), rounded(abs(terms).sum(), 4 * solved.error * abs(values).max()).error)

    def _for_moments(self, polynomials: Sequence[sp.Expr]) -> Solved:
        """However little mass leaves a box, it must not explode and take a moment with it."""
        degree = max(sp.Poly(polynomial, *self.network.species).total_degree() for polynomial in set(polynomials))
        solved = self._solver.solve(self._accuracy, (degree,) * len(self.network.species), for_moments=bool(degree))
        if not degree:
            return solved
        self._solver.rule_out_explosion()
        return replace(solved, error=solved.error * self._solver.magnification(solved, degree))

    def mean(self, polynomials: Sequence[sp.Expr]) -> Estimate:
        """Of a polynomial in the counts for each state."""
        solved = self._for_moments(polynomials)
        if (found := self._sum(solved, self._values(solved.graph, polynomials))).is_zero:
            solved = self.solved(past_guards=True)
            return self._sum(solved, self._values(solved.graph, polynomials))
        return found

    def _centred(self, solved: Solved, polynomials: Sequence[sp.Expr]) -> np.ndarray:
        values = self._values(solved.graph, polynomials)
        held = solved.graph.timed & solved.weights.astype(bool)
        if len(set(values[held])) == 1:
            return zeros(len(values))
        return masked(values - (solved.weights * values).sum(), solved.graph.timed)

    def covariance(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr]) -> Estimate:
        solved = self._for_moments([x * y for x, y in zip(first, second, strict=True)])
        if not (values := self._centred(solved, first) * self._centred(solved, second)).any():
            solved = self.solved(past_guards=True)
            values = self._centred(solved, first) * self._centred(solved, second)
        return self._sum(solved, values)

    def flow(self, reaction: int) -> Estimate:
        found = NOTHING
        for past_guards in (False, True):
            if found.is_zero:
                graph, weights, error = self.flows(past_guards)
                edges = graph.reactions == reaction
                if (terms := weights[graph.sources[edges]] * graph.rates[edges]).any():
                    found = rounded(terms.sum(), error)
        return found

    def flows(self, past_guards: bool) -> tuple[Graph, np.ndarray, Decimal]:
        """The chain at the end, with weights on its instant nodes too, and the error of a flow."""
        solved = self.solved(past_guards=past_guards)
        graph, weights = solved.graph, solved.weights
        if not solved.stationary:
            law, graph = graph.distribution(weights), graph_of(self.network, graph.tops, self._deadline)
            graph = graph.within(graph.reached(graph.nodes(law))).checked()
            weights, left = graph.vector(law), graph.reached(np.flatnonzero(graph.timed), backward=True)
            instants = Occupation(graph, ~graph.timed & left, self._deadline)
            weights = weights + instants.solve(inflow(graph, weights), self._accuracy + 3)
        return graph, weights, 4 * solved.error * graph.rates[graph.timed[graph.sources]].max(initial=ZERO)

    def _scale(self, solved: Solved, *centred: np.ndarray) -> Decimal:
        return 8 * solved.error * abs(centred[0]).max() * abs(centred[1]).max()

    def lagged(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr], lag: sp.Expr) -> Estimate:
        solved = self._for_moments([x * y for x, y in zip(first, second, strict=True)])
        early, late = self._centred(solved, first), self._centred(solved, second)
        evolution = Evolution(solved.graph, self._deadline)
        weights, lost = evolution.run(solved.weights * early, fmpq(0), rational(lag), self._accuracy)
        error = self._scale(solved, early, late) + lost.sum() * abs(late).max()
        return rounded((weights * late).sum(), error)

    def spectrum(self, count: Sequence[sp.Expr], frequency: sp.Expr) -> Estimate:
        solved = self._for_moments([x * x for x in count])
        assert solved.stationary
        if len(solved.stationary.classes) > 1:
            raise Undecided("the reference has no spectrum where the start leads to several closed classes")
        (members, system), centred = solved.stationary.classes[0], self._centred(solved, count)
        longest = system.longest
        if frequency != 0:
            system = Occupation(solved.graph, members, self._deadline, turning=True)
        times = system.solve(solved.weights * centred, self._accuracy, abs(number(frequency)))
        error = self._scale(solved, centred, centred) * max(longest, ONE / abs(number(frequency) or ONE))
        return rounded(2 * (times * centred).sum(), error)
