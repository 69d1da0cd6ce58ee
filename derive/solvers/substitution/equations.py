"""The equations for the generating functions over all microstates, in terms that a formula can be put into.

Those of the `Process` hold only on its closed class, so a formula with mass elsewhere could satisfy them.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.linear import add
from derive.language.quantities import Generating, Label
from derive.master.generating import MAX_BOUNDARY, falling_coefficients
from derive.master.instants import products_generating
from derive.model.records import Jump, Model
from derive.model.thresholds import at_large_counts, guard_threshold
from derive.proving.analytic import Holds
from derive.proving.case import Unprovable


class Term(NamedTuple):
    """A derivative of a named function, at a point. Each has an entry for each species, then the time."""

    name: str
    orders: tuple[int, ...]
    point: tuple[sp.Expr, ...]


Form = dict[Term, sp.Expr]


@dataclass
class Equations:
    """Each form is 0. `weighted` names the functions of P(state, n)/D(n), for a rate with the denominator D."""

    variables: tuple[sp.Symbol, ...]
    forms: dict[str, Form]
    weighted: dict[tuple[str, sp.Expr], str] = field(default_factory=dict)

    def plain(self, name: str) -> Term:
        return Term(name, (0,) * len(self.variables), self.variables)

    def derivative(self, form: Form, place: int) -> Form:
        variable, found = self.variables[place], Form()
        for term, coefficient in form.items():
            orders = tuple(order + (k == place) for k, order in enumerate(term.orders))
            add(found, term, coefficient.diff(variable))
            add(found, term._replace(orders=orders), coefficient * term.point[place].diff(variable))
        return {term: coefficient for term, coefficient in found.items() if coefficient != 0}

    def shown(self, form: Form, dimension: int) -> sp.Expr:
        def written(term: Term) -> sp.Expr:
            function = Generating(Label(term.name), *self.variables[:dimension])
            steps = [(x, order) for x, order in zip(self.variables, term.orders, strict=True) if order]
            moved = {x: at for x, at in zip(self.variables, term.point, strict=True) if x != at}
            if not steps:
                return function.xreplace(moved)
            derived = sp.Derivative(function, *steps)
            return sp.Subs(derived, tuple(moved), tuple(moved.values())) if moved else derived

        return sp.Add(*(coefficient * written(term) for term, coefficient in form.items()))


def equations_of(model: Model, disc: tuple[sp.Symbol, ...], time: sp.Symbol | None, holds: Holds) -> Equations:
    """An instant state's weights count as rates, and its function has no derivative in time."""
    equations = Equations(disc if time is None else (*disc, time), {state: {} for state in model.states})
    for jump in model.jumps:
        kept = {disc[species]: 1 - p + p * disc[species] for species, p in jump.kept}
        taken, made = sp.Mul(*map(sp.Pow, disc, jump.consumed)), products_generating(jump, disc)
        for term, coefficient in _flow(equations, model, jump, holds).items():
            add(equations.forms[jump.source], term, -coefficient)
            arriving = term._replace(point=tuple(x.xreplace(kept) for x in term.point))
            add(equations.forms[jump.target], arriving, (coefficient / taken).xreplace(kept) * made)
    for state in model.timed if time is not None else ():
        equations.forms[state][Term(state, (*(0 for _ in disc), 1), equations.variables)] = sp.S.NegativeOne
    for name, form in equations.forms.items():
        equations.forms[name] = {term: entry for term in form if (entry := tidy(form[term])) != 0}
    return equations


def _times(equations: Equations, name: str, polynomial: sp.Expr, species: tuple[sp.Symbol, ...]) -> Form:
    """The generating function of the polynomial times the coefficients of the named one."""
    variables, padding = equations.variables, (0,) * (len(equations.variables) - len(species))
    return {
        Term(name, orders + padding, variables): coefficient * sp.Mul(*map(sp.Pow, variables, orders))
        for orders, coefficient in falling_coefficients(polynomial, species).items()
    }


def _flow(equations: Equations, model: Model, jump: Jump, holds: Holds) -> Form:
    """The generating function of the jump's rate times the probabilities of its source."""
    species, rate, tail, boundary = model.species, jump.rate, jump.rate, Form()
    # The model has no law where a factor that is free of the counts is negative.
    if not holds(sp.Ge(rate.as_independent(*species, as_Add=False)[1], 0, evaluate=False), ()):
        raise Unprovable
    for place, count in enumerate(species):
        if not rate.is_rational_function(*species) and (threshold := guard_threshold(rate, count)):
            tail = at_large_counts(rate, count)
            if threshold > MAX_BOUNDARY or not holds(sp.Eq(rate, tail, evaluate=False), [count >= threshold]):
                raise Unprovable
            for n in range(threshold):
                excess = tidy(rate.subs(count, n) - tail.subs(count, n))
                for term, coefficient in _times(equations, jump.source, excess, species).items():
                    orders, point = list(term.orders), list(term.point)
                    orders[place], point[place] = n, sp.S.Zero
                    weight = coefficient * equations.variables[place] ** n / sp.factorial(n)
                    boundary[Term(jump.source, tuple(orders), tuple(point))] = weight
            break
    numerator, denominator = sp.fraction(tidy(tail))
    fixed, denominator = denominator.as_independent(*species, as_Add=False)
    name = jump.source if denominator == 1 else _weighted(equations, model, jump.source, denominator, holds)
    flow = _times(equations, name, numerator / fixed, species) | boundary
    if sp.Tuple(*flow.values()).has(sp.nan, sp.zoo, *species):
        raise Unprovable
    return flow


def _weighted(equations: Equations, model: Model, state: str, denominator: sp.Expr, holds: Holds) -> str:
    if (state, denominator) not in equations.weighted:
        fixed = model.time is None or not denominator.has(model.time)
        if not (fixed and holds(sp.Ne(denominator, 0, evaluate=False), ())):
            raise Unprovable
        name = equations.weighted[state, denominator] = f"{state} weighted {len(equations.weighted) + 1}".strip()
        equations.forms[name] = _times(equations, name, denominator, model.species) | {
            equations.plain(state): -sp.S.One
        }
    return equations.weighted[state, denominator]
