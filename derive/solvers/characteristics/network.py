"""A model whose molecules act alone, as the two equations that hold along a characteristic.

U(age) is the generating function, less 1, of what a molecule that was made that long ago leaves in the channels now.
It obeys U' = motion(U). The generating functions by the state of that time obey H' = (Q + K(U)) H.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import sympy as sp
from sympy.utilities.iterables import strongly_connected_components

from derive.algebra.field import coefficients, sign, tidy
from derive.algebra.terms import in_unit_form
from derive.errors import NotDerived
from derive.master.instants import exit_generating, products_generating
from derive.model.records import Jump, Model


@cache
def survivor(species: sp.Symbol) -> sp.Dummy:
    """The symbol for the U of a species."""
    return sp.Dummy(f"U_{species}", real=True)


@dataclass(frozen=True)
class Network:
    """The rows of a matrix are the timed states that are left, and its columns those that are entered."""

    states: tuple[str, ...]
    survivors: tuple[sp.Symbol, ...]
    switching: sp.ImmutableMatrix  # Q
    sources: sp.ImmutableMatrix  # K: each source's rate times its batch's generating function, less 1
    motion: tuple[sp.Expr, ...]  # for each species
    divisions: tuple[Jump, ...]  # the jumps that thin a species; they are in none of the above

    def with_values(self, values: dict[sp.Symbol, sp.Expr]) -> "Network":
        switching, sources = self.switching.xreplace(values), self.sources.xreplace(values)
        return replace(
            self, switching=switching, sources=sources, motion=tuple(x.xreplace(values) for x in self.motion)
        )


@lru_cache(maxsize=64)
def network_of(model: Model) -> Network:
    """Of one copy of the gene. Raises NotDerived, with the cause, unless molecules act alone."""
    states, survivors = model.timed, tuple(map(survivor, model.species))
    points = [1 + shift for shift in survivors]
    switching, sources = sp.zeros(len(states)), sp.zeros(len(states))
    divisions = tuple(jump for jump in model.jumps if jump.kept)
    if any({jump.source, jump.target} & set(model.instant) for jump in divisions):
        raise NotDerived("no formula was found where a division passes through an instant state")
    motions = {state: [sp.S.Zero] * len(survivors) for state in states}
    for jump in (jump for jump in model.jumps if jump.source in states):
        constant, slopes = _linear_rate(model, jump)
        if jump.kept:
            continue
        for index, slope in slopes.items():
            offspring = tuple(made + (other == index) for other, made in enumerate(jump.change))
            motions[jump.source][index] += slope * (
                products_generating(replace(jump, produced=offspring), points) - points[index]
            )
        row = states.index(jump.source)
        for target, exit_batch in entered(model, jump.target, survivors).items() if constant != 0 else ():
            batch = products_generating(jump, points) * exit_batch
            share = tidy(batch.xreplace(dict.fromkeys(survivors, sp.S.Zero)))
            switching[row, row] -= constant * share
            switching[row, states.index(target)] += constant * share
            excess = batch - share if batch.is_polynomial(*survivors) else in_unit_form(batch - share, *survivors)
            sources[row, states.index(target)] += constant * excess
    motion = motions[states[0]]
    if any(tidy(a - b) != 0 for other in motions.values() for a, b in zip(motion, other, strict=True) if a != b):
        raise NotDerived("molecules do not act alone: what becomes of them depends on the state")
    return Network(states, survivors, switching.as_immutable(), sources.as_immutable(), tuple(motion), divisions)


def acts_alone(model: Model) -> bool:
    try:
        network_of(model)
    except NotDerived:
        return False
    return True


def entered(model: Model, state: str, survivors: Sequence[sp.Symbol]) -> dict[str, sp.Expr]:
    """For each timed state that entering this one leads to, the generating function of what is made on the way."""
    if state not in model.instant:
        return {state: sp.S.One}
    points = [sp.Dummy() for _ in survivors]
    shifted = {point: 1 + shift for point, shift in zip(points, survivors, strict=True)}
    return {target: batch.xreplace(shifted) for target, batch in exit_generating(model, state, points).items()}


def _linear_rate(model: Model, jump: Jump) -> tuple[sp.Expr, dict[int, sp.Expr]]:
    """The part of the rate that is free of the counts, and the rate for each molecule of each species."""
    constant, slopes = jump.rate, dict[int, sp.Expr]()
    refusal = NotDerived(f"molecules do not act alone in the reaction at {jump.origin}")
    for index, count in enumerate(model.species):
        if constant.has(count):
            line = coefficients(constant, count)
            if line is None or len(line) > 2 or line[-1].has(*model.species):
                raise refusal
            constant = line[0] if line else sp.S.Zero
            slopes |= {index: line[1]} if len(line) == 2 else {}
    # The only molecule that a reaction may use up is the one whose rate it is.
    used = {index: -step for index, step in enumerate(jump.change) if step < 0}
    if used and (constant != 0 or used.keys() != slopes.keys() or sum(used.values()) > 1):
        raise refusal
    if slopes and (jump.source != jump.target or jump.kept or -1 in map(sign, (constant, *slopes.values()))):
        raise refusal
    return constant, slopes


def edges_of(matrix: sp.MatrixBase) -> list[tuple[int, int]]:
    return [(row, column) for row, column in matrix.todok() if row != column]


def species_blocks(motions: Iterable[Sequence[sp.Expr]], model: Model) -> tuple[list[list[int]], list[tuple[int, int]]]:
    """The sets of species that lead to each other, each after those that it leads to; and which leads to which."""
    survivors = list(map(survivor, model.species))
    edges = [
        (index, other)
        for motion in motions
        for index, change in enumerate(motion)
        for other, shift in enumerate(survivors)
        if change.has(shift)
    ]
    edges += [(delay.species, other) for delay in model.delays for other, made in enumerate(delay.produced) if made]
    return list(map(sorted, strongly_connected_components((list(range(len(survivors))), edges)))), edges
