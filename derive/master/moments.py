"""The equations that the master equation gives for the factorial moments, for any number of species."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence

import sympy as sp

from derive.algebra.field import sign
from derive.algebra.graphs import closure
from derive.algebra.linear import add
from derive.errors import NotDerived
from derive.master.generating import falling_coefficients
from derive.model.records import Jump

Orders = tuple[int, ...]
# The mean of [the state is occupied] x prod(m (m - 1) ... (m - order + 1)).
Unknown = tuple[str, Orders]
Form = dict[Unknown, sp.Expr]  # a function of the microstate, or its mean


class MomentEquations:
    """Each equation is written when it is asked for; they need not close."""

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
            # A sum over instant states may give a whole jump a negative weight, which others make up for.
            if len(self.species) > 1 and {-1} < {sign(term) for term in terms.values()}:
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
        for jump in self._jumps_in(unknown):
            for end, direction in ((jump.target, 1), (jump.source, -1)):
                if end != state:
                    continue
                for rate_orders, coefficient in self.rate(jump).items():
                    factors = [
                        _after(jump, index, a, b) if direction > 0 else _product_of_fallings(a, 0, b)
                        for index, (a, b) in enumerate(zip(orders, rate_orders, strict=True))
                    ]
                    for term, weight in _multiplied(factors).items():
                        add(row, (jump.source, term), direction * weight * coefficient)
        return {key: entry for key, entry in row.items() if sign(entry) != 0}

    def _jumps_in(self, unknown: Unknown) -> list[Jump]:
        state, orders = unknown
        touching = (jump for jump in self.jumps if state in (jump.source, jump.target))
        return [x for x in touching if x.source != x.target or any(orders[index] for index in changed_species(x))]

    def is_linear(self, unknown: Unknown) -> bool:
        """Whether no rate in its equation is steeper than a count."""
        return all(sum(orders) <= 1 for jump in self._jumps_in(unknown) for orders in self.rate(jump))

    def has_no_barrier(self, unknown: Unknown) -> bool:
        """Whether no rate in its equation can vanish at some large count, as N - m does."""
        rates = (self.rate(jump).values() for jump in self._jumps_in(unknown))
        return all(len(terms) == 1 or all(sign(term) == 1 for term in terms) for terms in rates)

    def closed_system(
        self, wanted: Collection[Unknown], most: int, known: Collection[Unknown] = ()
    ) -> dict[Unknown, Form]:
        """The equations of these unknowns and of all that they need, but for those that are known."""
        highest = max((sum(orders) for _, orders in wanted), default=0) * (1 if len(self.species) == 1 else 3)
        rows = self._closure(wanted, highest, most, known)
        # Steep births and deaths can cancel in an equation that is then false, unless those of the squares close too.
        if not all(map(self.is_linear, rows)):
            squares = [(state, tuple(2 * order for order in orders)) for state, orders in rows]
            self._closure(squares, 2 * highest, most, ())
        return rows

    def _closure(
        self, wanted: Collection[Unknown], highest: int, most: int, known: Collection[Unknown]
    ) -> dict[Unknown, Form]:
        def row(unknown: Unknown) -> Form:
            if unknown in known:
                return {}
            if sum(unknown[1]) > highest:
                raise NotDerived("the moment equations do not close: each moment needs a higher one")
            return self.time_derivative(unknown)

        rows = closure(row, wanted, most + len(known))
        return {unknown: row for unknown, row in rows.items() if unknown not in known}


def changed_species(jump: Jump) -> set[int]:
    return {index for index, step in enumerate(jump.change) if step} | {index for index, _ in jump.bursts + jump.kept}


def product(first: Form, second: Form) -> Form:
    """The form whose mean is that of the product of two functions of the microstate."""
    found: Form = {}
    for ((state, left), a), ((other, right), b) in itertools.product(first.items(), second.items()):
        if state == other:
            factors = [_product_of_fallings(x, 0, y) for x, y in zip(left, right, strict=True)]
            for orders, weight in _multiplied(factors).items():
                add(found, (state, orders), a * b * weight)
    return found


def _multiplied(factors: Sequence[Mapping[int, sp.Expr | int]]) -> dict[Orders, sp.Expr | int]:
    choices = itertools.product(*(terms.items() for terms in factors))
    return {tuple(order for order, _ in choice): math.prod(weight for _, weight in choice) for choice in choices}


def _after(jump: Jump, index: int, a: int, b: int) -> Mapping[int, sp.Expr | int]:
    """The mean of ff(the count after the jump, a), times ff(m, b), in the basis ff(m, d)."""
    if index not in dict(jump.bursts + jump.kept):
        return _product_of_fallings(a, jump.change[index], b)
    kept, terms = dict(jump.kept).get(index, sp.S.One), dict[int, sp.Expr]()
    for j, made in enumerate(product_moments(jump, index, a)):
        for order, weight in _product_of_fallings(a - j, -jump.consumed[index], b).items():
            add(terms, order, math.comb(a, j) * made * kept ** (a - j) * weight)
    return terms


def product_moments(jump: Jump, index: int, highest: int) -> list[sp.Expr]:
    """The factorial moments, from order 0, of the number of molecules of one species that a jump makes."""
    moments = [sp.Integer(math.perm(jump.produced[index], k)) for k in range(highest + 1)]
    for mean in (mean for species, mean in jump.bursts if species == index):
        moments = [
            sp.Add(*(math.perm(k, j) * mean**j * moments[k - j] for j in range(k + 1))) for k in range(highest + 1)
        ]
    return moments


def _product_of_fallings(a: int, step: int, b: int) -> dict[int, int]:
    """ff(m + step, a) x ff(m, b) in the basis ff(m, d)."""
    terms: dict[int, int] = {}
    for j in range(a + 1):
        if weight := math.comb(a, j) * math.prod(range(step, step - j, -1)):
            for shared in range(min(a - j, b) + 1):
                order = a - j + b - shared
                terms[order] = terms.get(order, 0) + weight * math.comb(a - j, shared) * math.perm(b, shared)
    return terms
