"""The process of some of the species, where nothing that it does depends on the others."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import sympy as sp

from derive.master.moments import changed_species
from derive.measurement.observation import Observation
from derive.model.records import Before, Delay, Jump, Model, Start


def influences(model: Model, wanted: Collection[int]) -> list[int]:
    """These species, and all on which they or the states depend."""
    jumps = model.jumps + (model.start.jumps if isinstance(model.start, Before) else ())
    found, size = set(wanted), -1
    while size < len(found):
        size = len(found)
        for jump in jumps:
            if jump.source != jump.target or found & changed_species(jump):
                found |= {index for index, count in enumerate(model.species) if jump.rate.has(count)}
        found |= {delay.species for delay in model.delays if any(delay.produced[index] for index in found)}
    return sorted(found)


def marginal(model: Model, kept: Sequence[int]) -> Model:
    """With only those species, and nothing observed."""

    def chosen(entries: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(entries[index] for index in kept)

    def renumbered(pairs: tuple[tuple[int, sp.Expr], ...]) -> tuple[tuple[int, sp.Expr], ...]:
        return tuple((kept.index(index), value) for index, value in pairs if index in kept)

    def jumps(old: tuple[Jump, ...]) -> tuple[Jump, ...]:
        sides = (replace(jump, consumed=chosen(jump.consumed), produced=chosen(jump.produced)) for jump in old)
        new = (replace(jump, bursts=renumbered(jump.bursts), kept=renumbered(jump.kept)) for jump in sides)
        return tuple(jump for jump in new if not jump.is_idle)

    def delays(old: tuple[Delay, ...]) -> tuple[Delay, ...]:
        return tuple(
            replace(x, species=kept.index(x.species), produced=chosen(x.produced)) for x in old if x.species in kept
        )

    start = model.start
    if isinstance(start, Start):
        start = replace(start, counts=tuple(start.counts[index] for index in kept))
    elif isinstance(start, Before):
        start = replace(start, jumps=jumps(start.jumps), delays=delays(start.delays))
    species = tuple(model.species[index] for index in kept)
    return replace(
        model,
        species=species,
        jumps=jumps(model.jumps),
        delays=delays(model.delays),
        start=start,
        observation=Observation().of_all(species, len(model.states)),
        definitions=(),
    )
