"""The checks that make a description a model, whatever format it came from."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Final

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.definitions import parse_definition
from derive.language.documents import Origin
from derive.language.functions import bounded
from derive.language.meaning import Scope, read_value, value
from derive.language.names import python_name
from derive.language.quantities import Quantity
from derive.language.syntax import parse_formula, shortened
from derive.measurement.effects import kind_of
from derive.measurement.observation import Observation, Stage
from derive.model.changes import with_values
from derive.model.channels import read_channels, read_stage, with_own_stages
from derive.model.options import with_copies, with_start
from derive.model.reactions import in_state, names_a_state, read_reaction
from derive.model.records import (
    FORMULA_WORDS,
    MODULE_FUNCTIONS,
    MODULE_KEYWORDS,
    ONLY_STATE,
    Delay,
    Extrinsic,
    Jump,
    Model,
    ModelDescription,
    count_symbol,
    parameter_symbol,
)
from derive.model.substitution import checked_extrinsic

LIMITS = {"states": 64, "species": 12, "parameters": 200, "reactions": 1000, "extrinsic": 4}
_DISTRIBUTIONS: Final = ("gamma", "lognormal", "beta")


def build_model(description: ModelDescription, source: str = "") -> Model:
    """The model, or an InputError that names the place of the first mistake.

    >>> from derive.language.documents import Origin
    >>> build_model(ModelDescription("decay", "Decay", Origin("decay.xml"), species=["m"], reactions=["m -> 0 @ v"]))
    Traceback (most recent call last):
    derive.errors.InputError: decay.xml: unknown name 'v'; choose from m
    """
    origin = description.origin
    for key, limit in LIMITS.items():
        if (size := len(getattr(description, key))) > limit:
            raise InputError(f"{origin.place(key)}: a model may have {limit} {key}; this one has {size}")
    scope = _scope(description)
    _check_members(description, "fast", "parameters", description.parameters)
    _check_members(description, "instant", "states", scope.states)
    _check_members(description, "fix", "parameters", description.parameters)
    _check_members(description, "combinations", "definitions", scope.definitions)
    states = scope.states or (ONLY_STATE,)
    instant = tuple(state for state in states if state in description.instant)
    if instant == states:
        raise InputError(f"{origin.place('instant')}: at least one state must not be instant")
    # Time stands in reactions alone, and an extrinsic variable wherever a parameter does, but in a distribution.
    time = parameter_symbol(description.time) if description.time is not None else None
    fixed_in_time = replace(scope, names={name: x for name, x in scope.names.items() if x != time}, expanded={})
    observation = _observation(description, fixed_in_time)
    if not (observation.shared and kind_of(observation.shared[0]).sets_count):
        for key in ("species", "reactions"):
            if not getattr(description, key):
                raise InputError(f"{origin.place(key)}: the model has no '{key}'")
    jumps, delays = _reactions(description, scope, instant, time)
    with origin.at("fit", "fix"):
        fixed = tuple((scope.names[name], read_value(text, Scope({}))) for name, text in description.fix.items())
    parameters = tuple(map(parameter_symbol, description.parameters))
    species, defined = tuple(map(count_symbol, description.species)), _definitions(origin, scope, time)
    model = Model(
        name=description.name,
        title=description.title,
        states=states,
        species=species,
        parameters=parameters,
        jumps=jumps,
        observation=observation,
        instant=instant,
        fast=tuple(map(parameter_symbol, dict.fromkeys(description.fast))),
        definitions=tuple((name, meant) for name, meant in defined if not meant.has(*species)),
        readouts=tuple((name, meant) for name, meant in defined if _is_readout(meant, species)),
        positive=tuple(parameter for parameter in parameters if parameter in scope.taken_positive),
        fit_fixed=fixed,
        fit_combinations=tuple(description.combinations),
        source=source,
        time=time,
        delays=delays,
        extrinsic=_extrinsic(description, fixed_in_time),
    )
    with origin.at("before" if description.before else "start"):
        model = with_start(model, tuple(description.start.items()), tuple(description.before.items()), fixed_in_time)
    with origin.at("values"):
        model = with_values(model, description.values)
    with origin.at("copies"):
        return with_copies(model, description.copies)


def _reactions(
    description: ModelDescription, scope: Scope, instant: tuple[str, ...], time: sp.Symbol | None
) -> tuple[tuple[Jump, ...], tuple[Delay, ...]]:
    jumps: list[Jump] = []
    delays: dict[int, Delay] = {}
    for text in description.reactions:
        with description.origin.at("reactions", text):
            read = read_reaction(text, scope, instant, description.origin.place("reactions", text))
            if isinstance(read, list):
                jumps += read
            elif read.species in delays:
                raise InputError(f"'{scope.species[read.species]}' has a delay already, and may have only one")
            elif time in read.time.free_symbols:
                raise InputError("a delay cannot depend on time")
            else:
                delays[read.species] = read
    return tuple(jumps), tuple(delays.values())


def _extrinsic(description: ModelDescription, scope: Scope) -> tuple[Extrinsic, ...]:
    variables = []
    symbols = list(map(parameter_symbol, description.extrinsic))
    for symbol, text in zip(symbols, description.extrinsic.values(), strict=True):
        with description.origin.at("extrinsic", symbol.name):
            node = parse_formula(text)
            distribution = next((name for name in _DISTRIBUTIONS if name == node.text), None)
            if distribution is None or node.kind != "call" or len(node.children) != 2:
                raise InputError(
                    f"write gamma(shape, scale), lognormal(mean, cv) or beta(a, b), not '{shortened(text)}'"
                )
            first, second = (bounded(value(child, scope)) for child in node.children)
            if sp.Tuple(first, second).has(*symbols):
                raise InputError("a distribution cannot depend on an extrinsic variable")
            variables.append(checked_extrinsic(Extrinsic(symbol, distribution, (first, second))))
    return tuple(variables)


def _check_members(description: ModelDescription, key: str, kind: str, known: Collection[str]) -> None:
    for name in getattr(description, key):
        if name not in known:
            place = description.origin.place(key, name)
            raise InputError(f"{place}: '{name}' is not among the {kind}{nearest(name, known)}")


def _scope(description: ModelDescription) -> Scope:
    definitions = {}
    keys = ("states", "species", "parameters", "extrinsic")
    declared = [(key, name) for key in keys for name in getattr(description, key)]
    if description.time is not None:
        declared.append(("time", description.time))
    for key, text in description.define.items():
        with description.origin.at("define", key):
            definition = parse_definition(key, text)
        definitions[definition.name] = definition
        declared.append(("define", definition.name))
    seen: dict[str, tuple[str, str]] = {}
    for key, name in declared:
        with description.origin.at(key, name):
            if not (name.isidentifier() and name.replace("_", "").isalnum() and name[0] != "_" and len(name) <= 60):
                raise InputError(f"'{shortened(name)}' is not a name: use a letter, then up to 59 letters, digits or _")
            spellings = {name, python_name(name)}
            if spellings & FORMULA_WORDS:
                raise InputError(f"'{name}' has a meaning in formulas; choose another name")
            if spellings.intersection({"parameters": MODULE_KEYWORDS, "define": MODULE_FUNCTIONS}.get(key, ())):
                raise InputError(f"'{name}' would clash with the interface of a generated module; choose another name")
            if earlier := seen.get(python_name(name)):
                raise InputError(f"'{name}' is declared twice: '{earlier[1]}' already stands under '{earlier[0]}'")
            seen[python_name(name)] = (key, name)
    symbols = {name: parameter_symbol(name) for key, name in declared if key in ("parameters", "extrinsic", "time")}
    return Scope(symbols, definitions, tuple(description.states), tuple(description.species))


def _definitions(origin: Origin, scope: Scope, time: sp.Symbol | None) -> tuple[tuple[str, sp.Expr], ...]:
    """The defined values. A definition with arguments, in time or that differs by state, only abbreviates the rates."""
    values = []
    scopes = {state: replace(in_state(scope, state), quantities=True) for state in scope.states or (ONLY_STATE,)}
    for name, definition in scope.definitions.items():
        arguments = {argument: sp.Dummy(argument) for argument in definition.arguments}
        with origin.at("define", name):
            meant, *others = dict.fromkeys(
                bounded(value(definition.body, replace(local, bound=arguments, expanding=(name,))))
                for local in list(scopes.values())[: None if names_a_state(scope, definition.body) else 1]
            )
            if meant.has(sp.nan, sp.zoo) and not others:
                raise InputError(f"'{name}' has no finite value")
        if not (arguments or others or time in meant.free_symbols):
            values.append((name, meant))
    return tuple(values)


def _is_readout(meant: sp.Expr, species: tuple[sp.Symbol, ...]) -> bool:
    return meant.has(*species) and not meant.has(Quantity) and bool(meant.is_polynomial(*species))


def _observation(description: ModelDescription, scope: Scope) -> Observation:
    origin = description.origin

    def stages(table: Mapping[str, str], *heading: str) -> tuple[Stage, ...]:
        read: list[Stage] = []
        for name, text in table.items():
            with origin.at("measurement", *heading, name):
                read.append(read_stage(name, text, scope, first=not read and not heading))
        return tuple(read)

    shared = stages(description.measurement)
    with origin.at("observe"):
        observation = replace(read_channels(description.observe, scope), shared=shared)
    names = [channel.name for channel in observation.channels]
    for name in description.channel_stages:
        if name not in names:
            raise InputError(f"{origin.place('measurement', name)}: '{name}' is not a channel{nearest(name, names)}")
    return with_own_stages(observation, {name: stages(own, name) for name, own in description.channel_stages.items()})
