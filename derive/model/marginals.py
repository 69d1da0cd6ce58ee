"""The smallest model that gives some of the species the same joint law."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TypeVar

import sympy as sp

from derive.measurement.observation import Observation
from derive.model.records import ONLY_STATE, Before, Delay, Jump, Model, Start

Entry = TypeVar("Entry")


def marginal_model(model: Model, wanted: Collection[int]) -> Model:
    """Of one copy of the gene, without the species that bear on neither the state nor those wanted, which are indices.

    >>> import derive
    >>> marginal_model(derive.load_model("two_stage"), [0]).species
    (m,)
    """
    jumps = model.jumps + (model.start.jumps if isinstance(model.start, Before) else ())
    kept = set(wanted)
    while True:
        rates = [jump.rate for jump in jumps if not _jump_on(jump, sorted(kept)).is_idle]
        causes = {index for index, count in enumerate(model.species) if any(rate.has(count) for rate in rates)}
        causes |= {delay.species for delay in model.delays if any(delay.produced[index] for index in kept)}
        if causes <= kept:
            return with_species(model, sorted(kept))
        kept |= causes


def with_species(model: Model, indices: list[int]) -> Model:
    """With only these species, which are observed as they are."""
    start = model.start
    if isinstance(start, Start):
        start = replace(start, counts=_chosen(start.counts, indices))
    elif isinstance(start, Before):
        start = replace(start, jumps=_jumps_on(start.jumps, indices), delays=_delays_on(start.delays, indices))
    species = _chosen(model.species, indices)
    return replace(
        model,
        species=species,
        jumps=_jumps_on(model.jumps, indices),
        delays=_delays_on(model.delays, indices),
        start=start,
        observation=Observation().of_all(species, len(model.states)),
        definitions=(),
        readouts=(),
    )


def without_states(model: Model) -> Model | None:
    """With one state in place of several, if the counts change alike in all of them. It is observed as it is."""
    if len(model.states) == 1 or model.instant:
        return None
    start = model.start
    eras = [model.jumps, start.jumps] if isinstance(start, Before) else [model.jumps]
    by_state = [[_in_only_state(jumps, state) for state in model.states] for jumps in eras]
    if any(Counter(jumps) != Counter(era[0]) for era in by_state for jumps in era):
        return None
    if isinstance(start, Start):
        start = replace(start, weights=(sp.S.One,))
    elif isinstance(start, Before):
        start = replace(start, jumps=by_state[1][0])
    observation = Observation().of_all(model.species, 1)
    return replace(
        model, states=(ONLY_STATE,), jumps=by_state[0][0], start=start, observation=observation, definitions=()
    )


def _in_only_state(jumps: Sequence[Jump], state: str) -> tuple[Jump, ...]:
    moved = (replace(jump, source=ONLY_STATE, target=ONLY_STATE) for jump in jumps if jump.source == state)
    return tuple(jump for jump in moved if not jump.is_idle)


def _chosen(entries: Sequence[Entry], indices: list[int]) -> tuple[Entry, ...]:
    return tuple(entries[index] for index in indices)


def _jump_on(jump: Jump, indices: list[int]) -> Jump:
    bursts, kept = (
        tuple((indices.index(at), x) for at, x in part if at in indices) for part in (jump.bursts, jump.kept)
    )
    consumed, produced = _chosen(jump.consumed, indices), _chosen(jump.produced, indices)
    return replace(jump, consumed=consumed, produced=produced, bursts=bursts, kept=kept)


def _jumps_on(jumps: Sequence[Jump], indices: list[int]) -> tuple[Jump, ...]:
    return tuple(jump for whole in jumps if not (jump := _jump_on(whole, indices)).is_idle)


def _delays_on(delays: Sequence[Delay], indices: list[int]) -> tuple[Delay, ...]:
    return tuple(
        replace(delay, species=indices.index(delay.species), produced=_chosen(delay.produced, indices))
        for delay in delays
        if delay.species in indices
    )
