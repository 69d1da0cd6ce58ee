"""Metabolic labelling: a stationary model's one species, split by birth after or before time 0."""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from derive.errors import Unsupported
from derive.fitting.design import NEW, OLD
from derive.measurement.observation import Channel
from derive.model.records import Before, Feature, Jump, Model, count_symbol


def split_by_birth(model: Model, channels: Sequence[str]) -> Model:
    """The label changes no rate: each acts on the sum of both kinds, and a loss takes any molecule alike."""
    what = f"the split into {NEW} and {OLD} RNA"
    model.require_only(Feature.COPIES, Feature.EXTRINSIC, Feature.DIVISION, what=what)
    if len(model.species) != 1 or not model.observation.is_single:
        raise Unsupported(f"{what} needs a model of one species, and {model.name} has {len(model.species)}")
    if model.start is not None:
        raise Unsupported(f"{what} starts from the stationary state, so it takes no `start` or `before`")
    taken = {*map(str, model.parameters), *model.states, *(str(variable.symbol) for variable in model.extrinsic)}
    if clashes := taken & {NEW, OLD}:
        raise Unsupported(f"{what} needs the name '{min(clashes)}', which {model.name} has; rename it")
    kinds = {NEW: count_symbol(NEW), OLD: count_symbol(OLD)}
    (count,), (counted,) = model.species, model.observation.channels
    species = tuple(kinds.values())
    after, before = (
        tuple(part for jump in model.jumps for part in _split(jump, count, species, born)) for born in (0, 1)
    )
    observed = tuple(
        Channel(name, tuple(x.xreplace({count: kinds[name]}) for x in counted.counted), counted.stages)
        for name in channels
    )
    return replace(
        model,
        species=species,
        jumps=after,
        start=Before((), before),
        observation=replace(model.observation, channels=observed, automatic=False),
        definitions=(),
        fit_combinations=(),
    )


def _split(jump: Jump, count: sp.Symbol, species: tuple[sp.Symbol, ...], born: int) -> list[Jump]:
    """The jump's counterparts, when what is made is of the kind `born`."""
    (change,), total = jump.change, {count: sum(species)}

    def only(kind: int, number: int) -> tuple[int, ...]:
        return tuple(number if other == kind else 0 for other in range(2))

    whole = replace(
        jump,
        consumed=(0, 0),
        produced=only(born, max(change, 0)),
        propensity=jump.propensity.xreplace(total),
        guard=jump.guard.xreplace(total),
        bursts=tuple((born, mean) for _, mean in jump.bursts),
        kept=tuple((kind, chance) for _, chance in jump.kept for kind in range(2)),
    )
    if not any(jump.consumed):
        return [whole]
    if change < -1 or (change < 0 and (jump.bursts or jump.kept)):
        raise Unsupported("RNA cannot be split by age where a reaction takes several molecules or replaces one")
    each = sp.factor_terms(sp.cancel(jump.propensity / count)).xreplace(total)
    return [
        replace(
            whole,
            consumed=only(kind, 1),
            produced=tuple(a + b for a, b in zip(whole.produced, only(kind, int(change >= 0)), strict=True)),
            propensity=each * own,
        )
        for kind, own in enumerate(species)
    ]
