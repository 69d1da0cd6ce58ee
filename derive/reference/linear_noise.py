"""The linear-noise approximation, numerically: Lyapunov's equation, and correlations by regression."""

import itertools
from collections.abc import Sequence

import sympy as sp
from flint import arb, arb_mat, fmpq

from derive.model.records import Before, Feature, Model, Start
from derive.reference.estimates import NOTHING, Estimate, rounded
from derive.reference.limits import ONE, Undecided
from derive.reference.rate_equations import RateEquations, balls, macroscopic
from derive.reference.rates import from_ball, rational
from derive.reference.taylor import analytic, integrated, series_of
from derive.reference.varying import pieces


class LinearNoise:
    """It has means of what is at most quadratic in the counts, and covariances of what is linear."""

    def __init__(
        self, model: Model, absent: frozenset[int], time: sp.Expr | None, accuracy: int, deadline: float | None
    ) -> None:
        varying = () if time is None else (Feature.VARYING,)
        model.require_only(
            Feature.LNA, Feature.COPIES, *varying, what="the linear-noise approximation", error=Undecided
        )
        self._model, self._deadline, self._accuracy = model, deadline, accuracy
        self._states = [sp.Dummy(positive=True) for _ in model.timed]
        self.network = macroscopic(model, absent)
        self._variables = [*self._states, *(model.species[index] for index in self.network.present)]
        with series_of(1):
            if time is None:
                self._equations = RateEquations(self.network, self._states, deadline)
                self._mean, self._covariance = self._stationary(self._equations, isinstance(model.start, Start))
                self._error = ONE.scaleb(-accuracy - 5)
            else:
                rough, fine = (self._in_time(absent, rational(time), accuracy + more) for more in (0, 4))
                self._mean, self._covariance = fine
                gaps = (
                    x - y
                    for old, new in zip(rough, fine, strict=True)
                    for x, y in zip(old.entries(), new.entries(), strict=True)
                )
                self._error = max(abs(from_ball(gap)) for gap in gaps) + (ONE.scaleb(-accuracy - 2) if time else 0)

    def _start(self) -> tuple[arb_mat, arb_mat]:
        model, start = self._model, self._model.initial
        assert isinstance(start, Start)
        weights = dict(zip(model.states, start.weights, strict=True))
        if any(weights[state] for state in model.instant):
            raise Undecided("the linear-noise approximation cannot start in an instant state")
        shares = sp.Matrix([*(weights[state] for state in model.timed), *(0 for _ in self.network.present)])
        mean = model.copies * shares + sp.Matrix(
            [*(0 for _ in model.timed), *(start.counts[at] for at in self.network.present)]
        )
        return balls(mean), balls(model.copies * (sp.diag(*shares) - shares * shares.T))

    def _stationary(self, equations: RateEquations, from_start: bool) -> tuple[arb_mat, arb_mat]:
        if from_start and sum(weight != 0 for weight in self._model.initial.weights) > 1 and equations.conserves_states:  # type: ignore[union-attr]
            raise Undecided("the linear-noise approximation needs a start that fixes every conserved total")
        point = equations.fixed_point(self._start()[0].entries() if from_start else None, self._model.copies)
        basis, inverse = equations.directions
        slope, size = inverse * equations.at(equations.jacobian, point) * basis, basis.ncols()
        noise, pairs = (
            inverse * equations.at(equations.noise, point) * inverse.transpose(),
            list(itertools.product(range(size), repeat=2)),
        )
        lyapunov = [slope[i, k] * int(j == m) + slope[j, m] * int(i == k) for i, j in pairs for k, m in pairs]
        solved = arb_mat(size**2, size**2, lyapunov).solve(arb_mat(size**2, 1, (-noise).entries()))
        return arb_mat([[x] for x in point]), basis * arb_mat(size, size, solved.entries()) * basis.transpose()

    def _in_time(self, absent: frozenset[int], time: fmpq, accuracy: int) -> tuple[arb_mat, arb_mat]:
        model, size = self._model, len(self._variables)
        if isinstance(model.start, Before):
            earlier = RateEquations(macroscopic(model.until_time_zero(), absent), self._states, self._deadline)
            mean, covariance = self._stationary(earlier, False)
        else:
            mean, covariance = self._start()
        pairs = list(itertools.combinations_with_replacement(range(size), 2))
        unknowns = {pair: sp.Dummy() for pair in pairs}
        matrix, clock = sp.Matrix(size, size, lambda i, j: unknowns[min(i, j), max(i, j)]), model.time or sp.Dummy()
        values = [*mean.entries(), *(covariance[pair] for pair in pairs)]
        for network, *span in pieces(self.network, clock, fmpq(0), time, self._deadline) if time else ():
            equations = RateEquations(network, self._states, self._deadline)
            change = equations.jacobian * matrix + matrix * equations.jacobian.T + equations.noise
            slopes, variables = (
                [*equations.drift, *(change[pair] for pair in pairs)],
                [*self._variables, *unknowns.values(), clock],
            )
            values = integrated(slopes, variables, values, (span[0], span[1]), accuracy, self._deadline)
        entries = [values[size + pairs.index((min(i, j), max(i, j)))] for i in range(size) for j in range(size)]
        return arb_mat(size, 1, values[:size]), arb_mat(size, size, entries)

    def _formula(self, polynomials: Sequence[sp.Expr], degree: int) -> sp.Expr:
        timed = [polynomial for polynomial, timed in zip(polynomials, self.network.timed, strict=True) if timed]
        shares = (x * (each - timed[0]) / self._model.copies for x, each in zip(self._states, timed, strict=True))
        formula = sp.expand(timed[0] + sp.Add(*shares))
        if sp.Poly(formula, *self._variables).total_degree() > degree or any(
            sp.expand(x - timed[0]).free_symbols for x in timed
        ):
            raise Undecided("the linear-noise approximation has means, variances, covariances and correlations only")
        return formula

    def _gradient(self, polynomials: Sequence[sp.Expr]) -> arb_mat:
        return balls(sp.Matrix([self._formula(polynomials, 1)]).jacobian(self._variables))

    def _estimate(self, value: arb) -> Estimate:
        if value.is_zero():
            return NOTHING
        return rounded(from_ball(value), from_ball(value.rad()) + 100 * self._error)

    def mean(self, polynomials: Sequence[sp.Expr]) -> Estimate:
        formula = self._formula(polynomials, 2)
        with series_of(1):
            spread = (balls(sp.hessian(formula, self._variables)) * self._covariance).trace() / 2
            return self._estimate(analytic(formula, self._variables)(self._mean.entries()) + spread)

    def covariance(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr]) -> Estimate:
        with series_of(1):
            return self._estimate((self._gradient(first) * self._covariance * self._gradient(second).transpose())[0, 0])

    def _regression(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr]) -> tuple[arb_mat, arb_mat, arb_mat]:
        basis, inverse = self._equations.directions
        slope = inverse * self._equations.at(self._equations.jacobian, self._mean.entries()) * basis
        return self._gradient(second) * basis, slope, inverse * self._covariance * self._gradient(first).transpose()

    def lagged(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr], lag: sp.Expr) -> Estimate:
        with series_of(1):
            row, slope, column = self._regression(first, second)
            return self._estimate((row * (slope * arb(rational(lag))).exp() * column)[0, 0])

    def spectrum(self, count: Sequence[sp.Expr], frequency: sp.Expr) -> Estimate:
        with series_of(1):
            row, slope, column = self._regression(count, count)
            square = slope * slope + slope**0 * arb(rational(frequency**2))
            return self._estimate(-2 * (row * slope * square.solve(column))[0, 0])

    def flow(self, reaction: int) -> Estimate:
        raise Undecided("the linear-noise approximation has no flux")
