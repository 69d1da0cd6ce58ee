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
from derive.master.instants import products_generating
from derive.model.records import Jump

MAX_ORDER = 8
MAX_BOUNDARY = 40


class Function(NamedTuple):
    """A derivative of one state's generating function, with an order for each species."""

    state: str
    orders: tuple[int, ...]
    at: tuple[sp.Expr, ...] = ()  # after a division, the point at which it is taken in place of the variables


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
        point = tuple(x.xreplace({Z: PUBLIC_Z}) for x in key.at) or variables
        if not any(key.orders):
            return Generating(Label(key.state), *point)
        steps = [(z, order) for z, order in zip(variables, key.orders, strict=True) if order]
        derivative = sp.Derivative(Generating(Label(key.state), *variables), *steps)
        return sp.Subs(derivative, variables, point) if key.at else derivative

    return sp.Add(*(coefficient.xreplace({Z: PUBLIC_Z}) * unknown(key) for key, coefficient in form.items()))


def _with_cases_as_factors(rate: sp.Expr, species: tuple[sp.Symbol, ...]) -> sp.Expr:
    """A condition on the time or the parameters becomes a factor of 0 or 1."""

    def as_sum(*cases: sp.Tuple) -> sp.Expr:
        def indicator(chosen: int) -> sp.Expr:
            return sp.Piecewise(*((int(at == chosen), holds) for at, (_, holds) in enumerate(cases)))

        whole = sp.Piecewise(*cases)
        if not whole.has(*species) or any(holds.has(*species) for _, holds in cases):
            return whole
        return sp.Add(*(value * indicator(at) for at, (value, _) in enumerate(cases)))

    return rate.replace(sp.Piecewise, as_sum)


def falling_coefficients(
    rate: sp.Expr, species: tuple[sp.Symbol, ...], highest: int = MAX_ORDER
) -> dict[tuple[int, ...], sp.Expr]:
    """A polynomial rate in the basis m (m - 1) ... (m - d + 1), which acts on G as z^d d^d/dz^d."""
    if not rate.has(*species):
        return {(0,) * len(species): sp.expand(rate) if rate.is_polynomial() else rate} if rate != 0 else {}
    polynomial = _with_cases_as_factors(rate, species).as_poly(*species)
    if polynomial is None:
        raise NotDerived(f"the rate {rate} is not a polynomial in the counts")
    if polynomial.total_degree() > highest:
        raise NotDerived(f"{rate} has a degree above {highest}")
    found: dict[tuple[int, ...], sp.Expr] = {}
    for powers, coefficient in polynomial.terms():
        for orders in itertools.product(*(range(power + 1) for power in powers)):
            add(found, orders, coefficient * sp.Mul(*map(stirling, powers, orders)))
    return {orders: coefficient for orders, coefficient in found.items() if coefficient != 0}


def variables_of(species: tuple[sp.Symbol, ...]) -> tuple[sp.Symbol, ...]:
    """Those of the generating function of the true counts."""
    return (PUBLIC_Z,) if len(species) == 1 else tuple(sp.Symbol(f"z_{count}", real=True) for count in species)


def _add_jump(forms: dict[str, Form], jump: Jump, species: tuple[sp.Symbol, ...], z: tuple[sp.Symbol, ...]) -> None:
    kept = dict(jump.kept)
    point = tuple(1 - kept[at] + kept[at] * x if at in kept else x for at, x in enumerate(z))
    for orders, coefficient in falling_coefficients(jump.rate, species).items():
        add(forms[jump.source], Function(jump.source, orders), -coefficient * sp.Mul(*map(sp.Pow, z, orders)))
        left = (x ** (order - used) for x, order, used in zip(point, orders, jump.consumed, strict=True))
        gain = coefficient * sp.Mul(*left) * products_generating(jump, z)
        add(forms[jump.target], Function(jump.source, orders, point if kept else ()), gain)


def generating_system(master: MasterEquation) -> GeneratingSystem:
    species, support = master.species, master.support
    variables = (Z,) if len(species) == 1 else variables_of(species)
    forms: dict[str, Form] = {state: {} for state in master.states if support is None or state in support.states}
    for transition in master.transitions:
        if transition.source not in forms:
            continue
        if transition.jump:
            _add_jump(forms, transition.jump, species, variables)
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
    return GeneratingSystem(variables_of(species), kept, master.instant)
