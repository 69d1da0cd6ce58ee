"""Moments from their equations, where those close: for counts and times that no box holds."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import getcontext
from functools import cache

import sympy as sp
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat, fmpq_mpoly, fmpq_mpoly_ctx
from sympy.functions.combinatorial.numbers import stirling

from derive.reference.estimates import Estimate, rounded
from derive.reference.limits import MAX_MOMENT_UNKNOWNS, ONE, Infinite, Undecided, check_time, to_decimal
from derive.reference.network import Counts, Network, Reaction
from derive.reference.rates import from_ball, rational
from derive.reference.schedule import Outcomes, Schedule

Unknown = tuple[int, Counts]  # the mean of (the state is occupied) * (the counts to these powers)
Form = dict[Unknown, fmpq]  # a linear combination of them, or their values
_MOST_IN_TIME = 150


class Equations:
    """An instant state's unknowns are flows over its weights."""

    def __init__(self, network: Network, deadline: float | None) -> None:
        self.network, self._deadline = network, deadline
        self._ring = fmpq_mpoly_ctx.get(("x", len(network.species)))
        self.is_exact = True
        self._rates = [self._rate(reaction) for reaction in network.reactions]
        self._known: Form = {}
        self._order = -1

    def exact(self, number: sp.Expr) -> fmpq:
        if number.free_symbols:
            raise Undecided("the moment equations need constant rates")
        self.is_exact &= bool(number.is_Rational)
        return rational(number)

    def polynomial(self, formula: sp.Expr) -> fmpq_mpoly:
        terms = formula.as_poly(*self.network.species) if formula.free_symbols else None
        if formula.free_symbols and terms is None:
            raise Undecided("the moment equations do not close")
        pairs = terms.terms() if terms is not None else [((0,) * len(self.network.species), formula)]
        return self._ring.from_dict({powers: self.exact(value) for powers, value in pairs})

    def _rate(self, reaction: Reaction) -> fmpq_mpoly:
        rate = self.polynomial(
            reaction.rate.xreplace({self.network.species[at]: sp.S.Zero for at in self.network.absent})
        )
        linear = reaction.source == reaction.target and self.network.timed[reaction.source] and not reaction.kept
        if rate.total_degree() > linear or any(value < 0 for value in rate.coeffs()):
            raise Undecided("the moment equations do not close")
        return rate

    def form(self, polynomials: Sequence[sp.Expr]) -> Form:
        """Of a polynomial in the counts for each state."""
        terms = cache(lambda formula: list(self.polynomial(formula).terms()))
        return {(state, tuple(map(int, key))): x for state, each in enumerate(polynomials) for key, x in terms(each)}

    def _moved(self, reaction: Reaction, powers: Counts) -> fmpq_mpoly:
        """The mean of the monomial after the reaction."""
        moved = self._ring.constant(1)
        for index, (count, power) in enumerate(zip(self._ring.gens(), powers, strict=True)):
            left, made = count - reaction.consumed[index], reaction.produced[index]
            if reaction.kept and reaction.kept[0] == index:
                chance = self.exact(reaction.kept[1])
                falling = [math.prod((chance * (left - i) for i in range(k)), start=left**0) for k in range(power + 1)]
                moved *= sum(
                    math.comb(power, j) * made ** (power - j) * int(stirling(j, k)) * falling[k]
                    for j in range(power + 1)
                    for k in range(j + 1)
                )
            else:
                moved *= (left + made) ** power
        return moved

    def _rate_of_change(self, unknown: Unknown) -> Form:
        state, powers = unknown
        terms: Form = defaultdict(fmpq)
        for reaction, rate in zip(self.network.reactions, self._rates, strict=True):
            if state in (reaction.source, reaction.target):
                gain = self._moved(reaction, powers) if reaction.target == state else 0
                loss = self._ring.from_dict({powers: 1}) if reaction.source == state else 0
                for key, value in (rate * (gain - loss)).terms():
                    terms[reaction.source, tuple(map(int, key))] += value
        return {key: value for key, value in terms.items() if value}

    def unknowns(self, orders: Sequence[int], present: Sequence[int], most: int) -> list[Unknown]:
        states = range(len(self.network.timed))
        if len(states) * sum(math.comb(order + max(len(present), 1) - 1, order) for order in orders) > most:
            raise Undecided("there are too many moment equations for the reference")
        chosen = (each for order in orders for each in itertools.combinations_with_replacement(present, order))
        return list(itertools.product(states, [tuple(map(x.count, range(len(self.network.species)))) for x in chosen]))

    def stationary(self, order: int) -> Form:
        """All up to this order. Order 1 is always solved: its stability shows that the law exists."""
        while self._order < max(order, 1):
            self._solve(self._order + 1)
            self._order += 1
        return self._known

    def _solve(self, order: int) -> None:
        check_time(self._deadline)
        present = self.network.present
        index = {unknown: row for row, unknown in enumerate(self.unknowns([order], present, MAX_MOMENT_UNKNOWNS))}
        if not (size := len(index)):
            return
        decay, supply = fmpq_mat(size, size), fmpq_mat(size, 1)
        for unknown, row in index.items():
            for other, value in self._rate_of_change(unknown).items():
                if other in index:
                    decay[row, index[other]] = -value
                else:
                    supply[row, 0] += value * self._known[other]
        if order == 0:
            supply[0, 0] = 1
            for column, timed in enumerate(self.network.timed):
                decay[0, column] = int(timed)
        # Off its diagonal `decay` is not positive, so it is stable just when it maps a positive vector to ones.
        if not decay.det() or (order and min(decay.solve(fmpq_mat(size, 1, [1] * size)).entries()) <= 0):
            if order > 1 and len(present) == 1 and all(self._known.values()):
                raise Infinite(f"the moments of order {order} are infinite")
            raise Undecided(f"the moment equations of order {order} have no stable solution")
        self._known.update(zip(index, decay.solve(supply).entries(), strict=True))

    def in_time(self, order: int) -> tuple[list[Unknown], list[Unknown], fmpq_mat, fmpq_mat, fmpq_mat]:
        """The timed and the instant unknowns; how the first change; where a start in the second goes; their flows."""
        check_time(self._deadline)
        unknowns = self.unknowns(range(order + 1), self.network.present, _MOST_IN_TIME)
        timed, instant = ([x for x in unknowns if self.network.timed[x[0]] == kind] for kind in (True, False))
        rows = {unknown: self._rate_of_change(unknown) for unknown in unknowns}

        def block(lines: list[Unknown], columns: list[Unknown]) -> fmpq_mat:
            return fmpq_mat(len(lines), len(columns), [rows[x].get(y, 0) for x in lines for y in columns])

        if not block(instant, instant).det():
            raise Undecided("an instant state is never left")
        visits = -block(instant, instant).inv()
        passing, flows = block(timed, instant) * visits, visits * block(instant, timed)
        return timed, instant, block(timed, timed) + passing * block(instant, timed), passing, flows

    def kicked(self, unknowns: list[Unknown], kick: Outcomes) -> fmpq_mat:
        matrix, nothing = fmpq_mat(len(unknowns), len(unknowns)), (0,) * len(self.network.species)
        for (row, (state, powers)), (change, chance) in itertools.product(enumerate(unknowns), kick.items()):
            for key, value in self._moved(Reaction(state, state, nothing, change, chance), powers).terms():
                matrix[row, unknowns.index((state, tuple(map(int, key))))] += self.exact(chance) * value
        return matrix


class MomentLaw:
    def __init__(self, schedule: Schedule, deadline: float | None) -> None:
        self._schedule, self.network = schedule, schedule.last
        self._first = Equations(schedule.stationary, deadline) if schedule.stationary else None
        self._phases = [Equations(phase.network, deadline) for phase in schedule.phases]
        self._last = Equations(schedule.last, deadline) if self._phases or not self._first else self._first
        self._balls: dict[int, dict[Unknown, arb]] = {}

    def _estimate(self, value: fmpq | arb, scale: fmpq | int = 0) -> Estimate:
        """Where rates were rounded, the error is relative to the scale, which is that before any cancellation."""
        middle, radius = (
            (from_ball(value), from_ball(value.rad())) if isinstance(value, arb) else (to_decimal(value), 0)
        )
        if not all(x.is_exact for x in (self._first or self._last, self._last, *self._phases)):
            radius += (abs(middle) + abs(to_decimal(fmpq(scale)))).scaleb(10 - getcontext().prec)
        return rounded(middle, ONE * radius)

    def _exact_mean(self, polynomials: Sequence[sp.Expr]) -> fmpq:
        form = self._last.form(polynomials)
        known = self._last.stationary(_order(form))
        return sum((value * known[unknown] for unknown, value in form.items()), fmpq(0))

    def mean(self, polynomials: Sequence[sp.Expr]) -> Estimate:
        """Of a polynomial in the counts for each state."""
        if not self._phases:
            return self._estimate(self._exact_mean(polynomials))
        form = self._last.form(polynomials)
        with ctx.workprec(4 * getcontext().prec):
            balls = self._in_time(_order(form))
            return self._estimate(sum((value * balls[unknown] for unknown, value in form.items()), arb(0)))

    def _in_time(self, order: int) -> dict[Unknown, arb]:
        if order not in self._balls:
            known: dict[Unknown, fmpq | arb] = {}
            if self._first:
                known = {
                    x: value for x, value in self._first.stationary(order).items() if self._first.network.timed[x[0]]
                }
            else:
                for (state, counts), weight in (self._schedule.start or {}).items():
                    for _, powers in self._last.unknowns(range(order + 1), self.network.present, _MOST_IN_TIME):
                        known[state, powers] = self._last.exact(weight) * math.prod(map(pow, counts, powers))
            for phase, equations in zip(self._schedule.phases, self._phases, strict=True):
                timed, instant, change, passing, _ = equations.in_time(order)
                vector = _column(known, timed) + arb_mat(passing) * _column(known, instant)
                if phase.kick:
                    vector = arb_mat(equations.kicked(timed, phase.kick)) * vector
                vector = _exponential(change * equations.exact(phase.end - phase.begin)) * vector
                known = dict(zip(timed, vector.entries(), strict=True))
            if not all(self.network.timed):
                timed, instant, _, _, flows = self._last.in_time(order)
                known |= dict(zip(instant, (arb_mat(flows) * _column(known, timed)).entries(), strict=True))
            self._balls[order] = known
        return self._balls[order]

    def flow(self, reaction: int) -> Estimate:
        fired = self.network.reactions[reaction]
        return self.mean([fired.rate * int(state == fired.source) for state in range(len(self.network.timed))])

    def covariance(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr]) -> Estimate:
        product = [x * y for x, y in zip(first, second, strict=True)]
        if self._phases:
            return self.mean(product) - self.mean(first) * self.mean(second)
        joint = self._exact_mean(product)
        return self._estimate(joint - self._exact_mean(first) * self._exact_mean(second), joint)

    def _regression(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr]) -> tuple[fmpq_mat, fmpq_mat, fmpq_mat]:
        """A row, a matrix and a column, such that row exp(matrix tau) column is the covariance at the lag tau."""
        form, mean = self._last.form(second), self._exact_mean(first)
        timed, _, change, _, _ = self._last.in_time(_order(form))
        column = []
        for state, powers in timed:
            term = (first[state] - sp.Rational(mean.p, mean.q)) * math.prod(map(pow, self.network.species, powers))
            column.append(self._exact_mean([term * int(state == other) for other in range(len(first))]))
        # The column has no mass, so the mass may as well decay: then the matrix is stable.
        for at, (_, powers) in enumerate(timed):
            change[0, at] -= int(not any(powers))
        return fmpq_mat([[form.get(unknown, 0) for unknown in timed]]), change, fmpq_mat(len(timed), 1, column)

    def lagged(self, first: Sequence[sp.Expr], second: Sequence[sp.Expr], lag: sp.Expr) -> Estimate:
        row, change, column = self._regression(first, second)
        with ctx.workprec(4 * getcontext().prec):
            value = arb_mat(row) * _exponential(change * self._last.exact(lag)) * arb_mat(column)
            return self._estimate(value[0, 0], self._exact_mean(first) * self._exact_mean(second))

    def spectrum(self, count: Sequence[sp.Expr], frequency: sp.Expr) -> Estimate:
        row, change, column = self._regression(count, count)
        square = change * change + change**0 * self._last.exact(frequency) ** 2
        return self._estimate(-2 * (row * change * square.solve(column))[0, 0], self._exact_mean(count) ** 2)


def _order(form: Form) -> int:
    return max((sum(powers) for _, powers in form), default=0)


def _column(known: dict[Unknown, fmpq | arb], unknowns: list[Unknown]) -> arb_mat:
    return arb_mat(len(unknowns), 1, [known.get(unknown, 0) for unknown in unknowns])


def _exponential(matrix: fmpq_mat) -> arb_mat:
    size = int(max(map(abs, matrix.entries())).ceil()).bit_length()
    if size > 2000:
        raise Undecided("the time is too long for the moment equations")
    with ctx.workprec(ctx.prec + 3 * size):  # each squaring costs bits
        return arb_mat(matrix).exp()
