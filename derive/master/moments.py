"""The equations that the master equation gives for the factorial moments, for any number of species."""

import itertools
import math

import sympy as sp

from derive.algebra.field import sign
from derive.algebra.linear import add
from derive.errors import NotDerived
from derive.master.generating import falling_coefficients
from derive.model.records import Jump

Orders = tuple[int, ...]
# The mean of [the state is occupied] x prod(m (m - 1) ... (m - order + 1)).
Unknown = tuple[str, Orders]


class MomentEquations:
    """For jumps of fixed size. Each equation is written when it is asked for; they need not close."""

    def __init__(self, states: list[str], jumps: list[Jump], species: tuple[sp.Symbol, ...]) -> None:
        self.states, self.jumps, self.species = states, jumps, species
        self._rates: dict[Jump, dict[Orders, sp.Expr]] = {}

    def rate(self, jump: Jump) -> dict[Orders, sp.Expr]:
        """The jump's rate as a sum of falling factorials."""
        if jump not in self._rates:
            try:
                terms = falling_coefficients(jump.rate, self.species)
            except NotDerived:
                raise NotDerived(
                    f"the moment equations do not close: {jump.origin} has a guard, or a rate that is no polynomial"
                ) from None
            if len(self.species) > 1 and any(sign(term) == -1 for term in terms.values()):
                raise NotDerived(
                    f"{jump.origin}: the rate {jump.rate} may turn negative, "
                    "and with several species that is not examined"
                )
            self._rates[jump] = terms
        return self._rates[jump]

    def time_derivative(self, unknown: Unknown) -> dict[Unknown, sp.Expr]:
        """As the coefficient of each unknown that it holds."""
        state, orders = unknown
        row: dict[Unknown, sp.Expr] = {}
        for jump in self.jumps:
            if jump.source == jump.target and not any(a and step for a, step in zip(orders, jump.change, strict=True)):
                continue
            for end, change, direction in ((jump.target, jump.change, 1), (jump.source, (0,) * len(orders), -1)):
                if end != state:
                    continue
                for rate_orders, coefficient in self.rate(jump).items():
                    factors = [terms.items() for terms in map(_product_of_fallings, orders, change, rate_orders)]
                    for choice in itertools.product(*factors):
                        weight = direction * math.prod(weight for _, weight in choice)
                        add(row, (jump.source, tuple(order for order, _ in choice)), weight * coefficient)
        return {key: entry for key, entry in row.items() if sign(entry) != 0}


def _product_of_fallings(a: int, step: int, b: int) -> dict[int, int]:
    """ff(m + step, a) x ff(m, b) in the basis ff(m, d)."""
    terms: dict[int, int] = {}
    for j in range(a + 1):
        if weight := math.comb(a, j) * math.prod(range(step, step - j, -1)):
            for shared in range(min(a - j, b) + 1):
                order = a - j + b - shared
                terms[order] = terms.get(order, 0) + weight * math.comb(a - j, shared) * math.perm(b, shared)
    return terms
