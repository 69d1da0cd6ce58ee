"""The rate equations of a model, their noise, and their fixed point.

The numbers of copies in the timed states count as species. A path through instant states is one reaction, which enters
by the mean and the second moment of what it changes.
"""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from decimal import getcontext
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb, arb_mat

from derive.model.records import Model
from derive.reference.limits import Undecided, check_time
from derive.reference.network import Network, network_of
from derive.reference.rates import rational
from derive.reference.taylor import Analytic, analytic

_SIZES = (0.5, 30.0, 1e3, 1e6, 1e12)  # of the counts from which fixed points are looked for
_MOST_STRETCHES = 25  # of a path to a fixed point


def macroscopic(model: Model, absent: frozenset[int]) -> Network:
    """Of one copy, with mass action as c m^r/r!."""
    jumps = []
    for jump in model.jumps:
        rate = jump.propensity / (1 if model.is_per_copy(jump) else model.copies)
        for count, used in zip(model.species, jump.consumed, strict=True):
            if used > 1 and jump.guard is sp.true:
                constant = sp.cancel(rate / sp.Mul(*(count - i for i in range(used))))
                rate = rate if constant.has(count) else constant * count**used
        jumps.append(replace(jump, propensity=rate))
    return network_of(replace(model, jumps=tuple(jumps), copies=1), absent)


class RateEquations:
    def __init__(self, network: Network, states: Sequence[sp.Symbol], deadline: float | None) -> None:
        self._deadline, timed = deadline, [state for state, timed in enumerate(network.timed) if timed]
        self.variables = [*states, *(network.species[index] for index in network.present)]
        size, self._states = len(self.variables), len(states)

        def vector(state: int, change: Sequence[int] = ()) -> sp.Matrix:
            counts = (change[index] if change else 0 for index in network.present)
            return sp.Matrix([*(int(state == other) for other in timed), *counts])

        means, squares = self._onward(network, [vector(x.target, x.change) for x in network.reactions])
        self.drift, self.noise = sp.zeros(size, 1), sp.zeros(size, size)
        self._spanning = sp.zeros(size, size)
        for reaction in network.reactions:
            if network.timed[reaction.source]:
                step, later = vector(reaction.target, reaction.change) - vector(reaction.source), means[reaction.target]
                rate = reaction.rate * states[timed.index(reaction.source)]
                self.drift += rate * (step + later)
                square = step * step.T + step * later.T + later * step.T + squares[reaction.target]
                self.noise += rate * square
                self._spanning += square
        if any(kink.has(*network.species) for kink in self.drift.atoms(sp.Piecewise, sp.Min, sp.Max, sp.Abs, sp.floor)):
            raise Undecided("the linear-noise approximation needs rates that are smooth in the counts")
        self.jacobian = self.drift.jacobian(self.variables)

    def _onward(self, network: Network, steps: list[sp.Matrix]) -> tuple[list[sp.Matrix], list[sp.Matrix]]:
        """For each state, the mean and the second moment of the change until a timed state, that state included."""
        size, count = len(self.variables), len(network.timed)
        inside = [(x, step) for x, step in zip(network.reactions, steps, strict=True) if not network.timed[x.source]]
        if any(reaction.rate.has(*network.species) for reaction, _ in inside):
            raise Undecided("the linear-noise approximation needs instant states whose weights hold no count")
        balance, first, second = sp.diag(*map(int, network.timed)), sp.zeros(count, size), sp.zeros(count, size**2)
        for reaction, step in inside:
            balance[reaction.source, reaction.source] += reaction.rate
            balance[reaction.source, reaction.target] -= reaction.rate
            first[reaction.source, :] += reaction.rate * step.T
        if inside and balance.det() == 0:
            raise Undecided("an instant state is never left")
        first = balance.LUsolve(first) if inside else first
        for reaction, step in inside:
            cross = step * first[reaction.target, :]
            second[reaction.source, :] += reaction.rate * (step * step.T + cross + cross.T).reshape(1, size**2)
        second = balance.LUsolve(second) if inside else second
        return [first[at, :].T for at in range(count)], [second[at, :].reshape(size, size) for at in range(count)]

    def at(self, matrix: sp.Matrix, point: Sequence[arb]) -> arb_mat:
        return arb_mat(*matrix.shape, [analytic(entry, self.variables)(point) for entry in matrix])

    @cached_property
    def directions(self) -> tuple[arb_mat, arb_mat]:
        """A basis of the changes that reactions can make, and its left inverse."""
        if not (columns := self._spanning.columnspace()):
            raise Undecided("no reaction changes these counts, so the rate equations have no fixed point to choose")
        basis = sp.Matrix.hstack(*columns)
        return balls(basis), balls((basis.T * basis).inv() * basis.T)

    @property
    def conserves_states(self) -> bool:
        """Whether a total other than that of all copies is conserved, and depends on the state."""
        return any(len(set(total[: self._states])) > 1 for total in self._spanning.nullspace())

    def fixed_point(self, start: Sequence[arb] | None, copies: int) -> list[arb]:
        """The stable one to which the start leads; with no start, the only stable one."""
        if start is not None:
            origins = [np.array(list(map(float, start)))]
        else:
            species, even = len(self.variables) - self._states, np.full(self._states, copies / self._states)
            corners = [np.ones(species), *(np.eye(species) + 1e-4 if species > 1 else ())]
            origins = [np.r_[even, size * corner] for size, corner in itertools.product(_SIZES, corners)]
            origins += [np.r_[copies * state, np.ones(species)] for state in np.eye(self._states)]
        ends = [end for origin in origins if (end := self._settled(origin)) is not None]
        if any(not np.allclose(end, ends[0], rtol=1e-3, atol=1e-5) for end in ends):
            raise Undecided("the rate equations have several stable fixed points; a start must choose one")
        if not ends:
            raise Undecided("the rate equations reach no stable fixed point")
        point, (basis, inverse) = arb_mat([[x] for x in ends[0].tolist()]), self.directions
        # The floats have kept the totals only to their own precision.
        exact = arb_mat([[x] for x in start or [arb(copies), *[arb(0)] * (len(self.variables) - 1)]])
        point = exact + basis * (inverse * (point - exact))
        for _ in range(getcontext().prec.bit_length() + 4):
            slope = inverse * self.at(self.jacobian, point.entries()) * basis
            step = basis * slope.solve(inverse * self.at(self.drift, point.entries()))
            point = (point - step).mid()
        size = 1 + max(abs(x).mid() for x in point.entries())
        if not all(abs(x) < size * arb(10) ** -(3 * getcontext().prec // 4) for x in step.entries()):
            raise Undecided("the fixed point of the rate equations is degenerate: Newton's method does not converge")
        return point.entries()

    def _settled(self, origin: np.ndarray) -> np.ndarray | None:
        from scipy.integrate import solve_ivp  # slow to import

        drift, slopes = ([analytic(x, self.variables) for x in matrix] for matrix in (self.drift, self.jacobian))
        basis, inverse = (np.array(x.tolist(), float).reshape(x.nrows(), x.ncols()) for x in self.directions)

        def floats(functions: list[Analytic], point: np.ndarray) -> np.ndarray:
            check_time(self._deadline)
            values = list(map(arb, np.maximum(point, 1e-100).tolist()))
            return np.array([float(function(values)) for function in functions])

        def jacobian(_: float, point: np.ndarray) -> np.ndarray:
            return floats(slopes, point).reshape(len(point), -1)

        point, length = origin, 10 / (abs(jacobian(0, origin)).max() or 1)
        for _ in range(_MOST_STRETCHES):
            with warnings.catch_warnings(action="ignore"):  # a failure shows in the path
                path = solve_ivp(
                    lambda _, x: floats(drift, x), (0, length), point, "LSODA", jac=jacobian, rtol=1e-6, atol=1e-9
                )
            point, length = path.y[:, -1], length * (10 if path.t.size < 200 else 1)
            if not path.success or not abs(point).max() < 1e30:
                break
            slope = inverse @ jacobian(0, point) @ basis
            if (np.linalg.eigvals(slope).real < -1e-12 * abs(slope).max(initial=0)).all():
                step = basis @ np.linalg.solve(slope, inverse @ floats(drift, point))
                if (abs(step) <= 1e-5 * abs(point) + 1e-8).all():
                    return point - step
        return None


def balls(matrix: sp.Matrix) -> arb_mat:
    return arb_mat(*matrix.shape, [rational(entry) for entry in matrix])
