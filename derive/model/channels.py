"""What a model observes: its channels, and the measurement stages on them."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.functions import bounded, is_finite_real
from derive.language.meaning import Scope, read_value, value
from derive.language.syntax import parse_formula, shortened
from derive.measurement.effects import range_conditions, with_ranges
from derive.measurement.kinds import KINDS
from derive.measurement.observation import Channel, Observation, Stage
from derive.model.reactions import in_state
from derive.model.records import ONLY_STATE, Observed, count_symbol

MAX_CHANNELS = 12


def read_channels(observed: Observed, scope: Scope) -> Observation:
    """With no stage yet. Where nothing is named, every species is a channel."""
    states = scope.states or (ONLY_STATE,)
    if not observed:
        return Observation().of_all(tuple(map(count_symbol, scope.species)), len(states))
    if len(observed) > MAX_CHANNELS:
        raise InputError(f"a model may have {MAX_CHANNELS} channels")
    channels = tuple(_channel(name, text, scope, states) for name, text in observed)
    names = [channel.name for channel in channels]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two channels are named '{name}'; name each, as in {{ first = \"{name}\", ... }}")
    return Observation(channels)


def _channel(name: str | None, text: str, scope: Scope, states: Sequence[str]) -> Channel:
    counted = tuple(read_value(text, in_state(scope, state)) for state in states)
    seen = set(counted) - {sp.S.Zero}
    terms = {term for total in seen for term in sp.Add.make_args(total)}
    if len(seen) != 1 or not terms <= set(map(count_symbol, scope.species)):
        raise InputError("'observe' must be one species or a sum of species, or if(condition on the states, that, 0)")
    spelled = " + ".join(species for species in scope.species if count_symbol(species) in terms)
    if name not in (None, spelled):
        if not name.isidentifier() or len(name) > 60:
            raise InputError(
                f"'{shortened(name)}' is not a name for a channel: use a letter, then letters, digits or _"
            )
        if name in (*scope.species, *scope.states, *scope.names, *scope.definitions):
            raise InputError(f"the channel '{name}' needs a name that the model does not use for anything else")
    return Channel(name or spelled, counted)


def read_stage(name: str, text: str, scope: Scope, first: bool) -> Stage:
    node = parse_formula(text)
    if node.text not in KINDS:
        raise InputError(f"unknown stage '{shortened(text)}'{nearest(node.text, KINDS)}")
    kind = KINDS[node.text]
    form = f"{kind.name}({', '.join(argument.name for argument in fields(kind))})"
    if len(node.children) != len(kind.ranges):
        raise InputError(f"write {form}")
    if kind.sets_count and (not first or scope.species):
        raise InputError(f"{form} is the first stage of a model that has no species")
    stage = Stage(name, kind.name, tuple(bounded(value(child, scope)) for child in node.children))
    check_stage(stage)
    return stage


def check_stage(stage: Stage) -> None:
    for argument, allowed in with_ranges([stage]):
        if not is_finite_real(argument) or sp.false in range_conditions(argument, allowed):
            raise InputError(f"the stage '{stage.name}' cannot have {stage.kind}({argument})")


def with_own_stages(observation: Observation, stages: Mapping[str, tuple[Stage, ...]]) -> Observation:
    channels = (replace(channel, stages=stages.get(channel.name, ())) for channel in observation.channels)
    return replace(observation, channels=tuple(channels))
