"""The equations along a characteristic, as a record that a report can print. They need not have a closed form."""

from dataclasses import dataclass

import sympy as sp

from derive.errors import NotDerived
from derive.model.records import Delay, Feature, Model
from derive.solvers.characteristics.molecules import Molecules, Unsolved
from derive.solvers.characteristics.network import network_of
from derive.solvers.characteristics.solver import epochs_of
from derive.solvers.characteristics.steps import AGE, Order, in_each_order
from derive.solvers.stationary.moments import Formula


@dataclass(frozen=True)
class CharacteristicEquation:
    """dH/d(age) = (switching + sources) H and dU/d(age) = motion, from H = 1 and U = z - 1 at age 0.

    U is the generating function, less 1, of what one molecule of that age leaves in the true counts. H has an entry
    for each timed state in which the gene was at that age. G is the start's weights times H at the age `horizon`,
    times 1 + U there for each molecule of the start.
    """

    age: sp.Symbol
    horizon: sp.Expr  # the time, or oo
    states: tuple[str, ...]
    variables: tuple[sp.Symbol, ...]  # the z of each species
    survivors: tuple[sp.Symbol, ...]  # the U of each species
    switching: sp.ImmutableMatrix  # a row for each state that is left
    sources: sp.ImmutableMatrix
    motion: tuple[sp.Expr, ...]  # it leaves out the delays
    delays: tuple[Delay, ...]
    solutions: tuple[sp.Expr | None, ...]  # each U, where it has a formula


def characteristic_equation(model: Model, time: sp.Expr, variables: tuple[sp.Symbol, ...]) -> CharacteristicEquation:
    """For one copy of the gene, given any extrinsic variables. Raises NotDerived unless molecules act alone."""
    network = network_of(model)
    if network.divisions:
        raise NotDerived("with division there is no single characteristic")
    if Feature.VARYING in model.features:
        network = network.with_values({model.time: time - AGE})
    shifts = [sp.Dummy(real=True) for _ in variables]

    def solution(index: int) -> sp.Expr | None:
        def in_one_case(order: Order) -> Formula:
            molecules = Molecules(model, epochs_of(model, time, order), shifts, order)
            spans = order.spans(molecules.pieces([index]))
            *earlier, (last, _) = ((*values.values(), end > AGE) for _, end, (_, values) in spans)
            return Formula(sp.Piecewise(*earlier, (last, True)))

        try:
            curve = in_each_order(in_one_case, time).expression
        except NotDerived:
            return None
        return (
            None if curve.has(Unsolved) else curve.xreplace({u: z - 1 for u, z in zip(shifts, variables, strict=True)})
        )

    solutions = tuple(map(solution, range(len(variables))))
    parts = network.survivors, network.switching, network.sources, network.motion
    return CharacteristicEquation(AGE, time, network.states, variables, *parts, model.delays, solutions)
