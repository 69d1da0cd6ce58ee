"""Exact moments, for any number of species, wherever their equations close."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp
from sympy.utilities.iterables import strongly_connected_components

from derive.algebra.field import Field, positive, shorter, sign
from derive.algebra.linear import CONSTANT, add, balance_equations, eliminate, in_field
from derive.algebra.rational import Ratio
from derive.errors import NoStationaryLaw, NotDerived
from derive.master.moments import Orders, Unknown
from derive.master.process import Process
from derive.model.records import Feature
from derive.model.support import closed_class

MAX_UNKNOWNS = 2000
MAX_COUPLED = 32  # unknowns that are solved for together, in two or more symbols


@dataclass(frozen=True)
class Formula:
    """An expression, and the condition under which it holds."""

    expression: sp.Expr
    condition: sp.Basic = sp.true


@dataclass(frozen=True)
class _Solved:
    """Kept in FLINT until a formula needs it. `value` is None where the moment is infinite."""

    field: Field
    value: Ratio | None
    condition: sp.Basic = sp.true

    @cached_property
    def expression(self) -> sp.Expr:
        return sp.oo if self.value is None else self.field.expression(self.value, named=True)


class StationaryMoments:
    """Sets the moment equations to 0, and solves for each factorial moment when it is first asked for.

    The states are those of `Process.expanded`, and the extrinsic variables are given.
    """

    def __init__(self, process: Process) -> None:
        process.model.require_only(
            Feature.DIVISION, Feature.COPIES, Feature.EXTRINSIC, what="a stationary moment", error=NotDerived
        )
        support = closed_class(process.expanded) if len(process.model.species) == 1 else None
        if support and not support.tail and len(support.levels) == 1:
            raise NotDerived("the count is always 0")
        self.chain, self.equations = process.expanded, process.moment_equations
        self.states = self.equations.states
        self._solved: dict[Unknown, _Solved] = {}

    def factorial_moment(self, states: tuple[str, ...], orders: Orders) -> Formula:
        """Summed over the states."""
        wanted = [(state, orders) for state in states if state in self.states]
        if len(wanted) > MAX_COUPLED and any(orders) and (summed := self._by_summed_equation(wanted)):
            return summed
        self._solve(wanted)
        parts = [self._solved[unknown] for unknown in wanted]
        condition = sp.And(*(part.condition for part in parts))
        sums: dict[Field, Ratio] = {}
        for part in parts:
            if part.value is None:
                return Formula(sp.oo, sp.false)
            sums[part.field] = sums.get(part.field, part.field.zero) + part.value
        return Formula(shorter(sp.Add(*(_Solved(field, value).expression for field, value in sums.items()))), condition)

    def _by_summed_equation(self, wanted: list[Unknown]) -> Formula | None:
        """Where the states all lose molecules alike, the switching cancels in the sum of their equations."""
        if not all(map(self.equations.is_linear, wanted)):
            return None
        total: dict[Unknown, sp.Expr] = {}
        for unknown in wanted:
            for other, entry in self.equations.time_derivative(unknown).items():
                add(total, other, entry)
        own = {sp.expand(total.pop(unknown, 0)) for unknown in wanted}
        if len(own) > 1 or sign(loss := -own.pop()) != 1 or any(sum(at) >= sum(wanted[0][1]) for _, at in total):
            return None
        parts = [(weight, self.factorial_moment((state,), orders)) for (state, orders), weight in total.items()]
        value = sp.Add(*(weight * part.expression for weight, part in parts)) / loss
        return Formula(shorter(value), sp.And(*(part.condition for _, part in parts)))

    def _solve(self, wanted: list[Unknown]) -> None:
        if not self._solved:
            self._solve_occupancies()
        equations = self.equations.closed_system(wanted, MAX_UNKNOWNS, self._solved)
        edges = [(unknown, other) for unknown, row in equations.items() for other in row if other in equations]
        for block in strongly_connected_components((list(equations), edges)):
            self._solve_block(sorted(block, key=lambda key: (key[1], self.states.index(key[0]))), equations)

    def _solve_occupancies(self) -> None:
        none = (0,) * len(self.chain.species)
        switches = [jump for jump in self.equations.jumps if jump.source != jump.target]
        for jump in switches:
            if list(self.equations.rate(jump)) != [none]:
                raise NotDerived(
                    f"the moment equations do not close: the switching at {jump.origin} depends on a count"
                )
        timed = [state for state in self.states if state not in self.chain.instant]
        flows = [(jump.source, jump.target, jump.rate) for jump in switches]
        field, rows = in_field(balance_equations(flows, self.states, timed))
        found = eliminate(field, rows, self.states)
        if found is None:
            raise NoStationaryLaw("the stationary law is not unique: some states have no path between them")
        self._solved = {(state, none): _Solved(field, weight) for state, weight in found.values.items()}

    def _solve_block(self, block: list[Unknown], equations: dict[Unknown, dict[Unknown, sp.Expr]]) -> None:
        rows, conditions = [], []
        for unknown in block:
            row: dict[object, sp.Expr] = {}
            for other, entry in equations[unknown].items():
                if other in block:
                    add(row, other, -entry)
                    if other != unknown and sign(entry) == -1:
                        raise NotDerived("the stability of the moment equations could not be decided")
                else:
                    add(row, CONSTANT, -entry * self._solved[other].expression)
                    conditions.append(self._solved[other].condition)
            rows.append(row)
        field, converted = in_field(rows if sp.false not in conditions else [])
        if len(block) > MAX_COUPLED and len(field.generators) > 1:
            raise NotDerived(f"moments are solved in symbols for up to {MAX_COUPLED} states; give the rates values")
        found = eliminate(field, converted, block)
        if found is None:
            # Equations with no source have the solution 0 among many: a total is conserved.
            conserved = len(self.chain.species) > 1 and not any(row.get(CONSTANT) for row in converted)
            if (sum(block[0][1]) == 1 or conserved) and sp.false not in conditions:
                counts = {str(x) for _, orders in block for x, n in zip(self.chain.species, orders, strict=True) if n}
                raise NoStationaryLaw(
                    f"no single stationary law: nothing holds {' + '.join(sorted(counts))} to a level"
                )
            conditions.append(sp.false)
        else:  # No coupling is negative, so the equations are stable just when every leading minor is positive.
            conditions += [positive(field.expression(minor)) for minor in found.minors if field.sign(minor) != 1]
        if (condition := sp.And(*conditions)) is not sp.true and not self._is_driven(block, equations):
            raise NotDerived("the moment equations may be unstable at counts that are never reached")
        self._solved.update({key: _Solved(field, found.values[key] if found else None, condition) for key in block})

    def _is_driven(self, block: list[Unknown], equations: dict[Unknown, dict[Unknown, sp.Expr]]) -> bool:
        """Whether other moments raise these and nothing bars the way, so that unstable equations mean infinite ones."""
        sources = [(other, x) for unknown in block for other, x in equations[unknown].items() if other not in block]
        is_fed = any(self._solved[other].expression != 0 for other, _ in sources)
        return is_fed and all(sign(x) != -1 for _, x in sources) and all(map(self.equations.has_no_barrier, block))
