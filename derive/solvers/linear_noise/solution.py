"""Means, covariances and correlations of the linear-noise approximation, given the extrinsic variables.

With the drift's Jacobian J and the diffusion D, the covariance obeys C' = J C + C J^T + D.
"""

import itertools
from collections.abc import Mapping
from functools import cached_property

import sympy as sp

from derive.algebra.exponentials import compact
from derive.algebra.field import coefficients, shorter, tidy
from derive.algebra.graphs import closure
from derive.algebra.laplace import on_imaginary_axis, rational_integral
from derive.algebra.linear import CONSTANT, Key, add, solve
from derive.errors import NoStationaryLaw, NotDerived, Unsupported
from derive.master.moments import Form
from derive.master.process import Process
from derive.model.records import Before, Feature, Start
from derive.solvers.linear_noise.equations import RateEquations, rate_equations, starting_amounts
from derive.solvers.linear_noise.fixed_points import FixedPoint, stable_fixed_point
from derive.solvers.moments.evolution import MAX_UNKNOWNS, TIME, Evolution, Row
from derive.solvers.moments.transient import T
from derive.solvers.stationary.moments import Formula

Pair = tuple[int, int]
_ONE = -1  # the number of an amount that is always 1


class LinearNoise:
    """For forms of degree 1 and 2. Its formulas hold a name for the fixed point until they are `finished`."""

    def __init__(self, process: Process) -> None:
        self.model, self.timed = process.model, process.expanded.timed

    @cached_property
    def equations(self) -> RateEquations:
        return rate_equations(self.model, self.model.initial if isinstance(self.model.initial, Start) else None)

    @cached_property
    def fixed_point(self) -> FixedPoint:
        if Feature.VARYING in self.model.features:
            raise NoStationaryLaw("no stationary state: the rates depend on time")
        if self.model.start is None:
            rate_equations(self.model, None)

        def start() -> list[sp.Expr] | None:
            if isinstance(self.model.start, Before):
                return [self._earlier.fixed_point.written(x) for x in self._start[0]]
            return self._start[0] if self.model.start else None

        return stable_fixed_point(self.equations, start)

    def finished(self, expression: sp.Expr, in_time: bool = False) -> Formula:
        if not in_time:
            return Formula(self.fixed_point.written(expression), self.fixed_point.condition)
        if not isinstance(self.model.start, Before):
            return Formula(expression)
        return self._earlier.finished(expression)

    @cached_property
    def _earlier(self) -> "LinearNoise":
        return LinearNoise(Process(self.model.until_time_zero()))

    @property
    def _pairs(self) -> list[Pair]:
        return list(itertools.combinations_with_replacement(range(len(self.equations.free)), 2))

    def _lyapunov(self, pair: Pair, jacobian: sp.Matrix) -> dict[Pair, sp.Expr]:
        row: dict[Pair, sp.Expr] = {}
        for i, j in (pair, pair[::-1]):
            for k in range(jacobian.rows):
                if jacobian[i, k] != 0:
                    add(row, (min(k, j), max(k, j)), jacobian[i, k])
        return row

    @cached_property
    def _jacobian(self) -> sp.Matrix:
        return self._at_fixed_point(self.equations.jacobian)

    def _at_fixed_point(self, matrix: sp.Matrix) -> sp.Matrix:
        point = self.fixed_point
        return matrix.xreplace(point.amounts).applyfunc(lambda entry: point.simplest(tidy(entry)))

    @cached_property
    def covariance(self) -> dict[Pair, sp.Expr]:
        """Of the free amounts, in the stationary state."""
        diffusion = self._at_fixed_point(self.equations.diffusion)
        rows = [dict([*self._lyapunov(x, self._jacobian).items(), (CONSTANT, diffusion[x])]) for x in self._pairs]
        if (found := solve(rows, self._pairs)) is None:
            raise NotDerived("the equations of the linear noise have no single solution")
        return found

    def _weights(self, amount: sp.Expr) -> list[sp.Expr]:
        return [amount.diff(x) for x in self.equations.free]

    def _between(self, first: sp.Expr, second: sp.Expr) -> dict[Pair, sp.Expr]:
        """The covariance of two linear functions of the free amounts, in those of the amounts."""
        form: dict[Pair, sp.Expr] = {}
        for (i, a), (j, b) in itertools.product(enumerate(self._weights(first)), enumerate(self._weights(second))):
            if a * b != 0:
                add(form, (min(i, j), max(i, j)), a * b)
        return form

    def _parts(self, form: Form) -> tuple[sp.Expr, dict[Pair, sp.Expr]]:
        """A form's mean is a polynomial in the mean amounts, plus a sum of covariances."""
        terms = {orders: weight for (state, orders), weight in form.items() if state == self.timed[0]}
        if form != {(state, orders): weight for state in self.timed for orders, weight in terms.items()}:
            raise Unsupported("the linear-noise approximation is not available for a count that a state hides")
        total, spread = sp.S.Zero, dict[Pair, sp.Expr]()
        for orders, weight in terms.items():
            species = [x for x, order in zip(self.model.species, orders, strict=True) for _ in range(order)]
            amounts = [self.equations.amounts[x.name] for x in species]
            total += weight * (sp.Mul(*amounts) - (amounts[0] if 2 in orders else 0))
            for pair, x in self._between(*amounts).items() if len(amounts) == 2 else ():
                add(spread, pair, weight * x)
        return total, spread

    def stationary(self, form: Form) -> Formula:
        total, spread = self._parts(form)
        noise = sp.Add(*(weight * self.covariance[pair] for pair, weight in spread.items()))
        return Formula(shorter(total.xreplace(self.fixed_point.amounts) + noise))

    def _relaxation(self, first: Form, second: Form) -> tuple[Evolution[int], dict[int, sp.Expr]]:
        free, amount = self.equations.free, self._parts(first)[0]
        rows = {i: {k: x for k, x in enumerate(self._jacobian[i, :]) if x != 0} for i in range(len(free))}
        initial = {
            i: sp.Add(*(weight * self.covariance[pair] for pair, weight in self._between(amount, x).items()))
            for i, x in enumerate(free)
        }
        return Evolution(rows, initial), dict(enumerate(self._weights(self._parts(second)[0])))

    def autocovariance(self, first: Form, second: Form) -> Formula:
        """At the lag T."""
        evolution, form = self._relaxation(first, second)
        return Formula(evolution.value(form, T))

    def spectrum(self, form: Form, frequency: sp.Expr) -> Formula:
        evolution, weights = self._relaxation(form, form)
        return Formula(2 * on_imaginary_axis(*evolution.transform(weights), frequency))

    @cached_property
    def _start(self) -> tuple[list[sp.Expr], dict[Pair, sp.Expr]]:
        """The free amounts at time 0, and their covariances."""
        start, free = self.model.initial, self.equations.free
        if isinstance(start, Before):
            if self._earlier.equations.free != free:
                raise NotDerived("the linear noise is not derived where 'before' changes which totals are conserved")
            return [self._earlier.fixed_point.amounts[x] for x in free], self._earlier.covariance
        amounts = starting_amounts(self.model, start)
        names = [
            name
            for x in free
            for name, meant in self.equations.amounts.items()
            if meant == x and x.name in (name, "gene")
        ]
        drawn = [amounts[name] if name in self.model.timed else 0 for name in names]
        # Each copy draws its state for itself.
        spread = {(i, j): drawn[i] * (int(i == j) - sp.S(drawn[j]) / self.model.copies) for i, j in self._pairs}
        return [amounts[name] for name in names], spread

    @cached_property
    def _path(self) -> dict[sp.Symbol, sp.Expr]:
        """The solution of the rate equations at TIME: each block of amounts must be linear, given those before it."""
        free, path = self.equations.free, dict[sp.Symbol, sp.Expr]()
        drift = self.equations.drift.xreplace({self.model.time: TIME})
        for block in self.equations.jacobian.strongly_connected_components():
            own = [free[at] for at in block]
            slopes, initial = drift[block, :].jacobian(own).applyfunc(tidy), {at: self._start[0][at] for at in block}
            if slopes.has(*own):
                path[own[0]] = _riccati(drift[block[0]] if len(block) == 1 else None, own[0], initial[block[0]])
                continue
            rest = drift.xreplace(dict.fromkeys(own, sp.S.Zero))
            rows = {
                at: {**dict(zip(block, slopes[row, :], strict=True)), _ONE: rest[at]} for row, at in enumerate(block)
            }
            known = {at: {key: x.xreplace(path) for key, x in row.items() if x != 0} for at, row in rows.items()}
            evolution = self._along_path({**known, _ONE: {}}, {**initial, _ONE: sp.S.One})
            path.update({free[at]: compact(evolution.value({at: sp.S.One}, T)).xreplace({T: TIME}) for at in block})
        return path

    def _along_path(self, rows: Mapping[Key, Row[Key]], initial: Row[Key]) -> Evolution[Key]:
        """Under constant rates, a path that has a closed form stays finite."""
        return Evolution(rows, initial, is_bounded=Feature.VARYING not in self.model.features)

    def in_time(self, form: Form) -> Formula:
        """At the time T."""
        total, spread = self._parts(form)
        if spread and (variance := self._variance_along_path()) is not None:
            return Formula(total.xreplace(self._path).xreplace({TIME: T}) + spread[0, 0] * variance)
        along = {**self._path, self.model.time: TIME}
        jacobian, diffusion = (x.xreplace(along) for x in (self.equations.jacobian, self.equations.diffusion))
        one = _ONE, _ONE
        rows = closure(
            lambda key: {} if key == one else {**self._lyapunov(key, jacobian), one: diffusion[key]},
            spread,
            MAX_UNKNOWNS,
        )
        noise = self._along_path(rows, {**self._start[1], one: sp.S.One}).value(spread, T) if spread else sp.S.Zero
        return Formula(total.xreplace(self._path).xreplace({TIME: T}) + compact(noise))

    def _variance_along_path(self) -> sp.Expr | None:
        """For one amount x with a drift f that is not linear, C/f^2 grows by D/f^3 dx."""
        free, drift, diffusion = self.equations.free, self.equations.drift, self.equations.diffusion
        if len(free) != 1 or not self.equations.jacobian.has(*free) or Feature.VARYING in self.model.features:
            return None
        (x,), (start,), now = free, self._start[0], sp.Dummy()
        first = tidy(drift[0].xreplace({x: start}))
        growth = rational_integral(diffusion[0] / drift[0] ** 3, x, start, now) if first != 0 else None
        if growth is None:
            return None
        variance = shorter(drift[0].xreplace({x: now}) ** 2 * (self._start[1][0, 0] / first**2 + growth))
        return variance.xreplace({now: self._path[x].xreplace({TIME: T})})


def _riccati(drift: sp.Expr | None, amount: sp.Symbol, start: sp.Expr) -> sp.Expr:
    """The solution of x' = c + b x + a x^2, with constant coefficients."""
    powers = coefficients(drift, amount) if drift is not None else None
    if not powers or len(powers) != 3 or any(isinstance(x, sp.Dummy) for x in sp.Tuple(*powers).free_symbols):
        raise NotDerived("no closed form was found for the solution of the rate equations in time")
    c, b, a = powers
    gap = tidy(b**2 - 4 * a * c)
    root = b if c == 0 else sp.sqrt(gap)
    if not (c == 0 or gap.is_positive) or not (-a).is_positive:
        raise NotDerived("no closed form was found for the solution of the rate equations in time")
    settled = (-b - root) / (2 * a)
    elapsed = TIME if gap == 0 else (1 - sp.exp(-root * TIME)) / root
    return settled + (start - settled) * sp.exp(-root * TIME) / (1 - a * (start - settled) * elapsed)
