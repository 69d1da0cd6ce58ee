"""The sums over all paths through instant states whose weights are free of the counts, for any number of species."""

import operator
from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from derive.algebra.field import Field, tidy
from derive.algebra.linear import CONSTANT, add, solve
from derive.algebra.rational import Ratio, collect
from derive.errors import NotDerived, Unsupported
from derive.model.records import Jump, Model, Start


def instant_jumps(model: Model, entry: str) -> list[Jump]:
    """Those that can happen between entering an instant state and the next timed one."""
    reached = [entry]
    for state in reached:
        targets = dict.fromkeys(jump.target for jump in model.jumps_from(state))
        reached += [target for target in targets if target in model.instant and target not in reached]
    return [jump for jump in model.jumps if jump.source in reached]


def products_generating(jump: Jump, variables: Sequence[sp.Expr]) -> sp.Expr:
    """The generating function of what a jump makes."""
    batches = (1 / (1 + mean - mean * variables[index]) for index, mean in jump.bursts)
    return sp.Mul(*map(sp.Pow, variables, jump.produced), *batches)


def exit_generating(model: Model, entry: str, variables: Sequence[sp.Symbol]) -> dict[str, sp.Expr]:
    """For each timed state, the generating function of the molecules made on the paths from `entry` that end there."""
    jumps = instant_jumps(model, entry)
    if any(jump.rate.has(*model.species) or jump.kept for jump in jumps):
        raise NotDerived(f"the paths from the instant state '{entry}' depend on a count, and are not summed")
    # Solving for the visits sums all paths, loops included: a Schur complement.
    reached = list(dict.fromkeys([entry, *(jump.target for jump in jumps if jump.target in model.instant)]))
    rows: dict[str, dict[object, sp.Expr]] = {state: {} for state in reached}
    add(rows[entry], CONSTANT, sp.S.One)
    marked = [(jump, jump.rate * products_generating(replace(jump, produced=jump.change), variables)) for jump in jumps]
    for jump, weight in marked:
        add(rows[jump.source], jump.source, -jump.rate)
        if jump.target in reached:
            add(rows[jump.target], jump.source, weight)
    visits = solve(list(rows.values()), reached)
    if visits is None:
        raise Unsupported(f"the instant state '{entry}' is never left")
    leaving: dict[str, sp.Expr] = {}
    for jump, weight in marked:
        if jump.target not in reached:
            add(leaving, jump.target, visits[jump.source] * weight)
    return leaving


def timed_jumps(model: Model) -> tuple[Jump, ...]:
    """Each jump into an instant state goes straight on to a timed one, with what is made on the way as its products."""
    variables = tuple(sp.Dummy() for _ in model.species)
    outcomes: dict[str, list[Jump]] = {}
    jumps = []
    for jump in (jump for jump in model.jumps if jump.source not in model.instant):
        if jump.target not in model.instant:
            jumps.append(jump)
            continue
        if jump.target not in outcomes:
            exits = exit_generating(model, jump.target, variables).items()
            outcomes[jump.target] = [each for state, total in exits for each in _outcomes(state, total, variables)]
        jumps += [followed_by(jump, outcome) for outcome in outcomes[jump.target]]
    return tuple(jump for jump in jumps if not jump.is_idle)


def followed_by(jump: Jump, outcome: Jump) -> Jump:
    """Both as one jump. The outcome takes no molecule, and its propensity is its probability."""
    return replace(
        jump,
        target=outcome.target,
        propensity=jump.propensity * outcome.propensity,
        bursts=jump.bursts + outcome.bursts,
        produced=tuple(map(operator.add, jump.produced, outcome.produced)),
    )


def _outcomes(target: str, generating: sp.Expr, variables: tuple[sp.Symbol, ...]) -> list[Jump]:
    """The factors of the denominator are geometric batches, and each term of the numerator is a fixed one."""
    field = Field([generating, *variables])
    rest, bursts = field.of(generating), []
    for index, z in enumerate(variables):
        for powers, times in field.factors(rest.denominator, z):
            mean = field.expression(-powers[1] / (powers[0] + powers[1])) if len(powers) == 2 else z
            if mean.has(*variables) or not powers[0]:
                raise NotDerived("the bursts that the instant states make are not sums of geometric batches")
            bursts += [(index, mean)] * times
            rest *= ((powers[0] + powers[1] * field.of(z)) / (powers[0] + powers[1])) ** times
    places, nothing = [field.generators.index(z) for z in variables], (0,) * len(variables)
    return [
        Jump(
            target,
            target,
            nothing,
            tuple(exponents.get(place, 0) for place in places),
            field.expression(Ratio.reduced(part, rest.denominator)),
            bursts=tuple(bursts),
        )
        for exponents, part in collect(rest.numerator, places)
    ]


def start_generating(model: Model, variables: Sequence[sp.Symbol]) -> dict[str, sp.Expr]:
    start = model.initial
    if not isinstance(start, Start):
        raise NotDerived("the start is a stationary law, which has to be solved for")
    found = dict.fromkeys(model.timed, sp.S.Zero)
    for state, weight in zip(model.states, start.weights, strict=True):
        if weight != 0:
            exits = exit_generating(model, state, variables) if state in model.instant else {state: sp.S.One}
            for target, generating in exits.items():
                found[target] += weight * tidy(generating).subs({model.time: 0} if model.time else {})
    return {state: part * sp.Mul(*map(sp.Pow, variables, start.counts)) for state, part in found.items()}
