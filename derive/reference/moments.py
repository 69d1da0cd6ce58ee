"""Exact moments where the moment equations close: for several species, and for tails that no truncation holds."""

import itertools
import math
from collections import defaultdict

import sympy as sp
from flint import fmpq, fmpq_mat, fmpq_mpoly_ctx

from derive.model.records import Model
from derive.reference.limits import MAX_MOMENT_UNKNOWNS, Undecided, check_time
from derive.reference.numeric import fixed_jumps

Unknown = tuple[str, tuple[int, ...]]  # the mean of (the state is occupied) * (the counts to these powers)


class InfiniteMoment(Undecided):
    """The law exists, and its moments of this order do not."""


class ExactMoments:
    def __init__(self, model: Model, deadline: float | None) -> None:
        self._model, self._deadline = model, deadline
        self._states, self._jumps = fixed_jumps(model)
        self._ring = fmpq_mpoly_ctx.get(("x", len(model.species)))
        self._rates = []
        for jump in self._jumps:
            rate = jump.rate.as_poly(*model.species)
            if rate is None or rate.total_degree() > (jump.source == jump.target):
                raise Undecided("the moment equations do not close")
            if not all(value.is_Rational and value >= 0 for value in rate.coeffs()):
                raise Undecided("the moment equations need rates with positive rational coefficients")
            self._rates.append(self._ring.from_dict({key: fmpq(value.p, value.q) for key, value in rate.terms()}))
        self._known: dict[Unknown, fmpq] = {}
        self._order = -1

    def expectation(self, polynomial: sp.Expr, state: str) -> fmpq:
        """The mean of the polynomial in the counts, taken as 0 outside the state."""
        terms = sp.Poly(polynomial, *self._model.species)
        # Order 1 is always solved: its stability shows that the law exists.
        while self._order < max(terms.total_degree(), 1):
            self._solve(self._order + 1)
            self._order += 1
        time = sum(self._known[timed, (0,) * len(self._model.species)] for timed in self._model.timed)
        if not time:
            raise Undecided("an instant state is never left")
        return sum(fmpq(value.p, value.q) * self._known[state, powers] for powers, value in terms.terms()) / time

    def _rate_of_change(self, unknown: Unknown) -> dict[Unknown, fmpq]:
        (state, powers), counts = unknown, self._ring.gens()
        terms: dict[Unknown, fmpq] = defaultdict(fmpq)
        for jump, rate in zip(self._jumps, self._rates, strict=True):
            for end, sign, shifts in ((jump.target, 1, jump.change), (jump.source, -1, (0,) * len(counts))):
                if end == state:
                    moved = math.prod((x + by) ** power for x, by, power in zip(counts, shifts, powers, strict=True))
                    for key, value in (rate * moved).terms():
                        terms[jump.source, tuple(map(int, key))] += sign * value
        return {key: value for key, value in terms.items() if value}

    def _solve(self, order: int) -> None:
        check_time(self._deadline)
        species = range(len(self._model.species))
        if math.comb(order + len(species) - 1, order) * len(self._states) > MAX_MOMENT_UNKNOWNS:
            raise Undecided("there are too many moment equations for the reference")
        monomials = [
            tuple(map(chosen.count, species)) for chosen in itertools.combinations_with_replacement(species, order)
        ]
        index = {unknown: row for row, unknown in enumerate(itertools.product(self._states, monomials))}
        size = len(index)
        decay, supply = fmpq_mat(size, size), fmpq_mat(size, 1)
        for unknown, row in index.items():
            for other, value in self._rate_of_change(unknown).items():
                if other in index:
                    decay[row, index[other]] = -value
                else:
                    supply[row, 0] += value * self._known[other]
        if order == 0:
            supply[0, 0] = 1
            for column in range(size):
                decay[0, column] = 1
        # Off its diagonal `decay` is not positive, so it is stable just when it maps a positive vector to ones.
        if not decay.det() or (order and min(decay.solve(fmpq_mat(size, 1, [1] * size)).entries()) <= 0):
            if order > 1 and len(species) == 1 and all(self._known.values()):
                raise InfiniteMoment(f"the moments of order {order} are infinite")
            raise Undecided(f"the moment equations of order {order} have no stable solution")
        self._known.update(zip(index, decay.solve(supply).entries(), strict=True))
