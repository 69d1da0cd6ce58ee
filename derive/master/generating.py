"""The master equation as differential equations for generating functions."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp
from sympy.functions.combinatorial.numbers import stirling

from derive.algebra.field import shorter
from derive.algebra.linear import add
from derive.algebra.series import PUBLIC_Z, Z
from derive.errors import NotDerived
from derive.language.quantities import Generating, Label, Probability
from derive.master.equation import MasterEquation

MAX_ORDER = 8
MAX_BOUNDARY = 40


class Function(NamedTuple):
    """A derivative of one state's generating function, with an order for each species."""

    state: str
    orders: tuple[int, ...]


class Constant(NamedTuple):
    """A boundary probability."""

    state: str
    level: int


Form = dict[Function | Constant, sp.Expr]


@dataclass(frozen=True)
class GeneratingSystem:
    """For each state, a linear form that is the time derivative of its generating function."""

    variables: tuple[sp.Symbol, ...]
    forms: dict[str, Form]  # with one species, in Z
    instant: tuple[str, ...]

    @property
    def right_sides(self) -> dict[str, sp.Expr]:
        return {state: as_expression(form, self.variables) for state, form in self.forms.items()}


def as_expression(form: Form, variables: tuple[sp.Symbol, ...]) -> sp.Expr:
    def unknown(key: Function | Constant) -> sp.Expr:
        if isinstance(key, Constant):
            return Probability(Label(key.state), key.level)
        function = Generating(Label(key.state), *variables)
        steps = [(z, order) for z, order in zip(variables, key.orders, strict=True) if order]
        return sp.Derivative(function, *steps) if steps else function

    return sp.Add(*(coefficient.xreplace({Z: PUBLIC_Z}) * unknown(key) for key, coefficient in form.items()))


def falling_coefficients(rate: sp.Expr, species: tuple[sp.Symbol, ...]) -> dict[tuple[int, ...], sp.Expr]:
    """A polynomial rate in the basis m (m - 1) ... (m - d + 1), which acts on G as z^d d^d/dz^d."""
    polynomial = rate.as_poly(*species)
    if polynomial is None:
        raise NotDerived(f"the rate {rate} is not a polynomial in the counts")
    if polynomial.total_degree() > MAX_ORDER:
        raise NotDerived(f"the rate {rate} has a degree above {MAX_ORDER}")
    found: dict[tuple[int, ...], sp.Expr] = {}
    for powers, coefficient in polynomial.terms():
        for orders in itertools.product(*(range(power + 1) for power in powers)):
            add(found, orders, coefficient * sp.Mul(*map(stirling, powers, orders)))
    return {orders: coefficient for orders, coefficient in found.items() if coefficient != 0}


def generating_system(master: MasterEquation) -> GeneratingSystem:
    species, support = master.species, master.support
    variables = (Z,) if len(species) == 1 else tuple(sp.Symbol(f"z_{count}", real=True) for count in species)
    forms: dict[str, Form] = {state: {} for state in master.states if support is None or state in support.states}
    for transition in master.transitions:
        if transition.source not in forms:
            continue
        if transition.generating is None:
            raise NotDerived("the size of a burst depends on the count")
        # The generating function of rate x P(source, .)
        flow: Form = {}
        tail_rate = transition.rate
        if support:
            (count,) = species
            tail_rate, boundary = support.split(transition.source, transition.rate, count)
            if boundary > MAX_BOUNDARY:
                raise NotDerived(f"boundary probabilities are named up to the count {MAX_BOUNDARY}, not {boundary}")
            for n in range(boundary):
                if transition.source in support.states_at(n):
                    flow[Constant(transition.source, n)] = (transition.rate - tail_rate).subs(count, n) * Z**n
        for orders, coefficient in falling_coefficients(tail_rate, species).items():
            flow[Function(transition.source, orders)] = coefficient * sp.Mul(*map(sp.Pow, variables, orders))
        mark = transition.generating * sp.Mul(*map(sp.Pow, variables, transition.change))
        for key, coefficient in flow.items():
            add(forms[transition.source], key, -coefficient * transition.weight)
            if coefficient != 0:
                add(forms[transition.target], key, coefficient * mark)
    tidied = {state: {key: shorter(entry) for key, entry in form.items()} for state, form in forms.items()}
    kept = {state: {key: entry for key, entry in form.items() if entry != 0} for state, form in tidied.items()}
    return GeneratingSystem((PUBLIC_Z,) if len(species) == 1 else variables, kept, master.instant)
