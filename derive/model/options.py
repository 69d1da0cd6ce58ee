"""A model with another start, other channels, copies or an approximation, as a request or a claim asks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp

from derive.errors import InputError, Unsupported
from derive.language.meaning import Scope
from derive.language.quantities import Quantity
from derive.model.channels import read_channels, with_own_stages
from derive.model.records import ONLY_STATE, Before, Model, Observed, count_symbol
from derive.model.starts import read_before, read_start

MAX_COPIES = 16
Entries = tuple[tuple[str, str], ...]  # names with the texts of formulas


@dataclass(frozen=True)
class Overrides:
    """What replaces the model's own keys of these names. All of it is text that is not yet checked."""

    start: Entries = ()
    before: Entries = ()
    observe: Observed = ()
    copies: int | None = None
    approximation: str | None = None
    symbolic: bool = False  # whether the file's values are dropped

    def __bool__(self) -> bool:
        return self != Overrides()


def overridden(model: Model, overrides: Overrides, variables: Mapping[str, sp.Symbol] | None = None) -> Model:
    """The model as asked for, before any parameter has a value.

    A start may hold `variables`, and a count may be a new name, such as m0. Both become parameters.
    """
    if not overrides:
        return model
    scope = scope_of(model)
    if overrides.symbolic:
        model = replace(model, values=())
    if overrides.observe:
        own = {channel.name: channel.stages for channel in model.observation.channels}
        readouts = {name: x for name, x in model.readouts if name not in dict(overrides.observe)}
        channels = read_channels(overrides.observe, replace(scope, names={**scope.names, **readouts}))
        observation = with_own_stages(channels, own)
        model = replace(model, observation=replace(observation, shared=model.observation.shared))
    if overrides.approximation is not None:
        if overrides.approximation != "lna":
            raise InputError(f"unknown approximation '{overrides.approximation}'; write \"lna\"")
        model = replace(model, approximation="lna")
    if overrides.start or overrides.before:
        known = {*scope.names, *scope.states, *scope.species, *dict(model.definitions), "inf", str(model.time)}
        counts = [text.strip() for name, text in overrides.start if name in scope.species]
        new = {name: count_symbol(name) for name in counts if re.fullmatch(r"[A-Za-z]\w*", name) and name not in known}
        outside = {**new, **{name: symbol for name, symbol in (variables or {}).items() if name not in known}}
        model = with_start(model, overrides.start, overrides.before, replace(scope, names={**outside, **scope.names}))
        start = model.initial
        used = sp.Tuple(*(dict(start.values).values() if isinstance(start, Before) else start.weights + start.counts))
        model = replace(model, parameters=(*model.parameters, *(x for x in outside.values() if used.has(x))))
    return with_copies(model, model.copies if overrides.copies is None else overrides.copies)


def scope_of(model: Model) -> Scope:
    """For formulas in the model's parameters, extrinsic variables and defined values."""
    symbols = (*model.parameters, *(variable.symbol for variable in model.extrinsic))
    defined = {name: meant for name, meant in model.definitions if not meant.has(Quantity)}
    states = tuple(state for state in model.states if state != ONLY_STATE)
    return Scope({**{symbol.name: symbol for symbol in symbols}, **defined}, {}, states, tuple(map(str, model.species)))


def with_start(model: Model, start: Entries, before: Entries, scope: Scope) -> Model:
    if start and before:
        raise InputError("give 'start' or 'before', not both: each says where the process is at time 0")
    if before:
        return replace(model, start=read_before(model, dict(before), scope))
    return replace(model, start=read_start(model, dict(start), scope)) if start else model


def with_copies(model: Model, copies: object) -> Model:
    if isinstance(copies, bool) or not isinstance(copies, int) or not 1 <= copies <= MAX_COPIES:
        raise InputError(f"'copies' is a whole number from 1 to {MAX_COPIES}, not {copies!r}")
    if copies > 1 and model.species and any(0 in channel.counted for channel in model.observation.channels):
        raise Unsupported("with several copies of the gene, what is observed cannot depend on the state of one")
    return replace(model, copies=copies)
