"""The generating function where molecules act alone: at a time or in the limit, with delays and varying rates too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import sympy as sp
from sympy.core.relational import Relational

from derive.algebra.field import coefficients, sign, tidy
from derive.algebra.graphs import closed_classes, reached
from derive.algebra.linear import CONSTANT, solve
from derive.algebra.terms import exponential, gathered, in_unit_form
from derive.errors import NotDerived
from derive.model.records import Before, Feature, Model, Start
from derive.model.substitution import jumps_at
from derive.solvers.characteristics.molecules import Molecules, Unsolved, Values
from derive.solvers.characteristics.network import Network, edges_of, entered, network_of
from derive.solvers.characteristics.promoter import propagated, weighted
from derive.solvers.characteristics.steps import AGE, Order, Steps, in_each_order, without_repeats
from derive.solvers.singular_rates import require_integrable
from derive.solvers.stationary.moments import Formula

# The stationary generating function before time 0, of a state or of all, at given z - 1.
Earlier = Callable[[str | None, Sequence[sp.Expr]], Formula]
_NO_FORM = "no closed form was found for the equation along the characteristic"


def along_characteristic(
    model: Model, time: sp.Expr, state: str | None, shifts: Sequence[sp.Expr], earlier: Earlier
) -> Formula:
    """G of the true counts at z = 1 + shifts, in one state or in all. The time is oo for the stationary law.

    The formula may hold EPSILON, and its value is then the limit as that falls to 0.
    """
    model.require_only(Feature.VARYING, Feature.DELAYS, what="a closed form of this law", error=NotDerived)
    # With a delay the start must give the molecules' ages, so the characteristic is followed on through the past.
    through_past = isinstance(model.start, Before) and bool(model.delays) and time is not sp.oo
    if through_past and model.until_time_zero().delays != model.delays:
        raise NotDerived("no formula was found where a delay changes at time 0")

    def in_one_case(order: Order) -> Formula:
        molecules = Molecules(model, epochs_of(model, time, order, through_past), shifts, order)
        found = _generating(molecules, state, None if through_past else earlier)
        if found.expression.has(Unsolved):
            raise NotDerived("no closed form was found for what a single molecule leads to")
        return Formula(found.expression, sp.And(found.condition, *molecules.conditions))

    return in_each_order(in_one_case, sp.oo if through_past else time)


def epochs_of(model: Model, time: sp.Expr, order: Order, through_past: bool = False) -> Steps[Network]:
    """The reactions by age. Each condition on the time is settled within an epoch."""
    epochs = [(sp.S.Zero, network_of(model))] if Feature.VARYING not in model.features else _varying(model, time, order)
    if through_past:
        epochs = [
            *(epoch for epoch in epochs if order.less(epoch[0], time)),
            (time, network_of(model.until_time_zero())),
        ]
    return without_repeats(epochs)


def _varying(model: Model, time: sp.Expr, order: Order) -> Steps[Network]:
    clock = model.time

    def as_branches(rate: sp.Expr) -> sp.Expr:
        kinked = [part for part in rate.atoms(sp.Min, sp.Max, sp.Abs) if part.has(clock)]
        return rate.xreplace({part: part.rewrite(sp.Piecewise) for part in kinked})

    jumps = tuple(replace(jump, propensity=as_branches(jump.propensity)) for jump in model.jumps)
    rates = sp.Tuple(*((jump.propensity, jump.guard, jump.bursts) for jump in jumps))
    for jump in jumps:
        require_integrable(sp.Add(jump.propensity, *(mean for _, mean in jump.bursts), evaluate=False), clock)
    switches = {}
    for relation in sorted(rates.atoms(Relational), key=sp.default_sort_key):
        line = coefficients(relation.lhs - relation.rhs, clock) or []
        if len(line) == 2 and (slope := sign(line[1])) and not relation.has(*model.species):
            late, early = (relation.func(direction * slope, 0) for direction in (1, -1))
            age = time + line[0] / line[1]
            has_passed = not order.less(age, sp.S.Zero) and age != 0
            switches[relation] = [(sp.S.Zero, late), (age, early)] if has_passed else [(sp.S.Zero, early)]
    epochs = []
    for age, truths in order.merged(list(switches.values())):
        settled = replace(model, jumps=jumps_at(jumps, dict(zip(switches, truths, strict=True))))
        epochs.append((age, network_of(settled).with_values({clock: time - AGE})))
    return epochs


def _generating(molecules: Molecules, state: str | None, earlier: Earlier | None) -> Formula:
    """With no `earlier`, the characteristic goes back for ever, and the start plays no part."""
    model, start = molecules.model, molecules.model.initial
    survivors, timed = molecules.survivors, model.timed
    entries = [
        (timed.index(target), weight * batch)
        for name, weight in (zip(model.states, start.weights, strict=True) if isinstance(start, Start) else ())
        if weight != 0
        for target, batch in entered(model, name, survivors).items()
    ]
    switches = [edge for _, network in molecules.epochs for edge in edges_of(network.switching)]
    states = sorted(reached([index for index, _ in entries] or range(len(timed)), switches))
    common, by_state = _by_starting_state(molecules, states, [sp.Integer(state in (None, timed[x])) for x in states])
    if isinstance(start, Start):
        held = sp.Tuple(*(weight for _, weight in entries))
        needed = [index for index, shift in enumerate(survivors) if start.counts[index] != 0 or held.has(shift)]
        last = {survivors[index]: molecules.at_horizon(index) for index in needed}
        initial = sp.Mul(*((1 + last[survivors[index]]) ** start.counts[index] for index in needed))
        functions = [by_state[states.index(index)] for index, _ in entries]
        return Formula(initial * common * _factored(weighted(held.xreplace(last), functions)))
    last_shifts = [molecules.at_horizon(index) for index in range(len(survivors))]
    if len(set(by_state)) == 1 and (earlier is None or not any(last_shifts)):
        return Formula(common * by_state[0])
    if earlier is None:
        raise NotDerived("the law before time 0 depends on where the process began")
    if len(set(by_state)) == 1:
        before = earlier(None, last_shifts)
        return Formula(before.expression * common * by_state[0], before.condition)
    parts = [earlier(timed[index], last_shifts) for index in states]
    total = weighted([part.expression for part in parts], by_state)
    return Formula(common * _factored(total), sp.And(*(part.condition for part in parts)))


def _factored(total: sp.Expr) -> sp.Expr:
    """With the exponential that all terms share in front."""
    terms = sp.Add.make_args(total)
    shared = set.intersection(*(set(sp.Mul.make_args(term)) for term in terms))
    common = sp.Mul(*(factor for factor in shared if isinstance(factor, sp.exp)))
    return common * sp.Add(*(term / common for term in terms))


def _by_starting_state(molecules: Molecules, states: list[int], last: list[sp.Expr]) -> tuple[sp.Expr, list[sp.Expr]]:
    """H at the horizon, as a factor that all states share and the rest. `last` is H at age 0."""
    survivors = molecules.survivors
    sources = sp.Tuple(*(network.sources for _, network in molecules.epochs))
    made = {index for index, shift in enumerate(survivors) if sources.has(shift)}
    # The integral of a U may be found from those of the species that it leads to, so these are needed on each piece.
    species = sorted(made | reached(made - molecules.delays.keys(), molecules.edges))
    logarithm, by_state = sp.S.Zero, last
    for low, high, (network, values) in molecules.order.spans(molecules.pieces(species)):
        piece = _Piece(molecules, network, values, low, high)
        if low != high:
            gained, by_state = (piece.in_limit if high is sp.oo else piece.crossed)(states, by_state)
            logarithm += gained
    return exponential(gathered(logarithm, AGE, *molecules.variables)), by_state


@dataclass(frozen=True)
class _Piece:
    """A range of ages in which each U has one formula."""

    molecules: Molecules
    network: Network
    values: Values
    low: sp.Expr
    high: sp.Expr

    def crossed(self, states: list[int], first: list[sp.Expr]) -> tuple[sp.Expr, list[sp.Expr]]:
        """H at the end, as the logarithm of the factor that a source common to all states gives, and the rest."""
        switching, sources = (part.extract(states, states) for part in (self.network.switching, self.network.sources))
        for basal in dict.fromkeys([sp.S.Zero, *sources.diagonal()] if len(states) > 1 else sources):
            matrix = (switching + sources - basal * sp.eye(len(states))).xreplace(self.values)
            if not matrix.has(Unsolved) and (found := propagated(matrix, first, self.low, self.high)):
                return self.molecules.area(basal, self.network, self.values, self.low, self.high), found
        edges = edges_of(switching)
        groups = closed_classes(range(len(states)), edges + [(to, at) for at, to in edges])
        if len(groups) == 1:
            raise NotDerived(_NO_FORM)
        last: dict[int, sp.Expr] = {}
        for group in groups:  # no switch joins them
            logarithm, found = self.crossed([states[at] for at in group], [first[at] for at in group])
            last |= {at: exponential(logarithm) * value for at, value in zip(group, found, strict=True)}
        return sp.S.Zero, [last[at] for at in range(len(states))]

    def in_limit(self, states: list[int], first: list[sp.Expr]) -> tuple[sp.Expr, list[sp.Expr]]:
        """Each closed class of the promoter has one value of H, and the other states take theirs from these."""
        sources = self.network.sources.xreplace(self.molecules.limits)
        matrix, values = self.network.switching + sources, dict[int, sp.Expr]()
        edges = [edge for edge in edges_of(self.network.switching) if edge[0] in states]
        classes = closed_classes(states, edges)
        for members in classes:
            if any(tidy(entry) != 0 for entry in sources.extract(members, members)):
                raise NotDerived("molecules that stay for ever are made for ever")
            logarithm, found = self.crossed(members, [first[states.index(member)] for member in members])
            if len(classes) == 1 and all(tidy(entry) == 0 for entry in sources):
                return logarithm, [found[0]] * len(states)
            values |= dict.fromkeys(members, exponential(logarithm) * found[0])
        transient = [index for index in states if index not in values]
        weights = {}
        for end in list(values):
            rows = [{**{to: matrix[at, to] for to in transient}, CONSTANT: matrix[at, end]} for at in transient]
            weights[end] = solve(rows, transient) or {}
        for index in transient:
            shares = [in_unit_form(weights[end][index], *self.molecules.variables) for end in weights]
            values[index] = weighted(shares, [values[end] for end in weights])
        return sp.S.Zero, [values[index] for index in states]
