"""The checks that make a description a model, whatever format it came from."""

from collections.abc import Collection
from dataclasses import fields, replace

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.documents import Origin
from derive.language.functions import bounded, is_finite_real
from derive.language.meaning import BARE_QUANTITIES, Scope, parse_definition, read_value, value
from derive.language.names import python_name
from derive.language.syntax import KEYWORDS, parse_formula, shortened
from derive.measurement.effects import kind_of, range_conditions, with_ranges
from derive.measurement.kinds import KINDS
from derive.measurement.observation import Channel, Observation, Stage
from derive.model.reactions import in_state, read_jumps
from derive.model.records import ONLY_STATE, Jump, Model, ModelDescription, count_symbol, parameter_symbol

LIMITS = {"states": 64, "species": 12, "parameters": 200, "reactions": 1000}
# A generated module has these keywords beside the parameters, and these functions beside the definitions.
_MODULE_KEYWORDS = frozenset({"size", "rng", "capture"})
_MODULE_FUNCTIONS = frozenset({"pmf", "logpmf", "cdf", "sf", "ppf", "rvs", "var", "moment", "score", "simulate"})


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
    _check_members(description, "fast", "parameters", scope.names)
    _check_members(description, "instant", "states", scope.states)
    _check_members(description, "fix", "parameters", scope.names)
    _check_members(description, "combinations", "definitions", scope.definitions)
    states = scope.states or (ONLY_STATE,)
    instant = tuple(state for state in states if state in description.instant)
    if instant == states:
        raise InputError(f"{origin.place('instant')}: at least one state must not be instant")
    measurement = _measurement(description, scope)
    if not (measurement and kind_of(measurement[0]).sets_count):
        for key in ("species", "reactions"):
            if not getattr(description, key):
                raise InputError(f"{origin.place(key)}: the model has no '{key}'")
    jumps: list[Jump] = []
    for text in description.reactions:
        with origin.at("reactions", text):
            jumps += read_jumps(text, scope, instant, origin.place("reactions", text))
    definitions = _definitions(origin, scope)
    with origin.at("fit", "fix"):
        fixed = tuple((scope.names[name], read_value(text, Scope({}))) for name, text in description.fix.items())
    return Model(
        name=description.name,
        title=description.title,
        states=states,
        species=tuple(map(count_symbol, description.species)),
        parameters=tuple(scope.names.values()),
        jumps=tuple(jumps),
        observation=Observation(_channels(description, scope, states), measurement),
        instant=instant,
        fast=tuple(map(parameter_symbol, dict.fromkeys(description.fast))),
        positive=tuple(parameter for parameter in scope.names.values() if parameter in scope.taken_positive),
        definitions=definitions,
        fit_fixed=fixed,
        fit_combinations=tuple(description.combinations),
        source=source,
    )


def _check_members(description: ModelDescription, key: str, kind: str, known: Collection[str]) -> None:
    for name in getattr(description, key):
        if name not in known:
            place = description.origin.place(key, name)
            raise InputError(f"{place}: '{name}' is not among the {kind}{nearest(name, known)}")


def _scope(description: ModelDescription) -> Scope:
    definitions = {}
    declared = [(key, name) for key in ("states", "species", "parameters") for name in getattr(description, key)]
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
            if spellings & {*KEYWORDS, *BARE_QUANTITIES, "inf", "propensity", "geometric"}:
                raise InputError(f"'{name}' has a meaning in formulas; choose another name")
            if spellings.intersection({"parameters": _MODULE_KEYWORDS, "define": _MODULE_FUNCTIONS}.get(key, ())):
                raise InputError(f"'{name}' would clash with the interface of a generated module; choose another name")
            if earlier := seen.get(python_name(name)):
                raise InputError(f"'{name}' is declared twice: '{earlier[1]}' already stands under '{earlier[0]}'")
            seen[python_name(name)] = (key, name)
    parameters = {name: parameter_symbol(name) for name in description.parameters}
    return Scope(parameters, definitions, tuple(description.states), tuple(description.species))


def _definitions(origin: Origin, scope: Scope) -> tuple[tuple[str, sp.Expr], ...]:
    """The defined values. A definition with arguments, or in counts, only abbreviates the rates."""
    values = []
    scope = replace(in_state(scope, ONLY_STATE), quantities=True)
    counts = set(map(count_symbol, scope.species))
    for name, definition in scope.definitions.items():
        with origin.at("define", name):
            arguments = {argument: sp.Dummy(argument) for argument in definition.arguments}
            meant = bounded(value(definition.body, replace(scope, bound=arguments, expanding=(name,))))
            if meant.has(sp.nan, sp.zoo):
                raise InputError(f"'{name}' has no finite value")
        if not arguments and not meant.free_symbols & counts:
            values.append((name, meant))
    return tuple(values)


def _channels(description: ModelDescription, scope: Scope, states: tuple[str, ...]) -> tuple[Channel, ...]:
    species = tuple(map(count_symbol, scope.species))
    if description.observe is None:
        count = species[0] if species else sp.S.Zero
        return (Channel("".join(scope.species), (count,) * len(states)),) if len(species) <= 1 else ()
    with description.origin.at("observe"):
        counted = tuple(read_value(description.observe, in_state(scope, state)) for state in states)
        seen = set(counted) - {sp.S.Zero}
        if len(seen) != 1 or not seen <= set(species):
            raise InputError("'observe' must be one species, or if(condition on the states, that species, 0)")
    return (Channel(seen.pop().name, counted),)


def _measurement(description: ModelDescription, scope: Scope) -> tuple[Stage, ...]:
    stages: list[Stage] = []
    for name, text in description.measurement.items():
        with description.origin.at("measurement", name):
            node = parse_formula(text)
            if node.text not in KINDS:
                raise InputError(f"unknown stage '{shortened(text)}'{nearest(node.text, KINDS)}")
            kind = KINDS[node.text]
            form = f"{kind.name}({', '.join(argument.name for argument in fields(kind))})"
            if len(node.children) != len(kind.ranges):
                raise InputError(f"write {form}")
            if kind.sets_count and (stages or scope.species):
                raise InputError(f"{form} is the first stage of a model that has no species")
            arguments = tuple(bounded(value(child, scope)) for child in node.children)
            stages.append(Stage(name, kind.name, arguments))
            check_stage(stages[-1])
    return tuple(stages)


def check_stage(stage: Stage) -> None:
    for argument, allowed in with_ranges([stage]):
        if not is_finite_real(argument) or sp.false in range_conditions(argument, allowed):
            raise InputError(f"the stage '{stage.name}' cannot have {stage.kind}({argument})")
