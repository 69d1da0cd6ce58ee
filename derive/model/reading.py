"""Model files to models."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.documents import TomlDocument, formula_text, parse_document, read_document
from derive.language.functions import bounded, is_finite_real
from derive.language.meaning import BARE_QUANTITIES, Scope, parse_definition, read_value, value
from derive.language.names import python_name
from derive.language.syntax import KEYWORDS, parse_formula, shortened
from derive.library import FOLDER, library_names
from derive.measurement.effects import kind_of, range_conditions, with_ranges
from derive.measurement.kinds import KINDS
from derive.measurement.observation import Channel, Observation, Stage
from derive.model.reactions import in_state, read_jumps
from derive.model.records import ONLY_STATE, Jump, Model, count_symbol, parameter_symbol

ModelSource = str | os.PathLike[str] | Model
LIMITS = {"states": 64, "species": 12, "parameters": 200, "reactions": 1000}
_KEYS = ("title", *LIMITS, "fast", "instant", "observe", "define", "measurement", "fit")
# A generated module has these keywords beside the parameters, and these functions beside the definitions.
_MODULE_KEYWORDS = frozenset({"size", "rng", "capture"})
_MODULE_FUNCTIONS = frozenset({"pmf", "logpmf", "cdf", "sf", "ppf", "rvs", "var", "moment", "score", "simulate"})


def load_model(source: ModelSource, folder: Path | None = None) -> Model:
    """A library model by its name, or a model file by its path (from `folder`, if it is relative)."""
    if isinstance(source, Model):
        return source
    if isinstance(source, str) and source in library_names():
        return _model(read_document(FOLDER / f"{source}.toml", f"{source}.toml"), source, source)
    path = (folder or Path()) / source
    if not os.path.exists(path):
        raise InputError(f"'{path}' is neither a file nor a library model{nearest(str(source), library_names())}")
    return _model(read_document(path), path.stem, str(path))


def parse_model(text: str, name: str = "model") -> Model:
    """A model from the text of a model file."""
    return _model(parse_document(text, name), name, name)


def _model(document: TomlDocument, name: str, source: str) -> Model:
    content = document.content
    if "claim" in content:
        raise InputError(f"{document.name}: this is a claims file, and a model is needed")
    document.check_keys(content, _KEYS)
    _check_misplaced_keys(document)
    lists = {key: tuple(document.get(content, key, [])) for key in (*LIMITS, "fast", "instant")}
    for key, limit in LIMITS.items():
        if len(lists[key]) > limit:
            raise InputError(f"{document.place(key)}: a model may have {limit} {key}; this one has {len(lists[key])}")
    scope = _scope(document, lists)
    for key, known in (("fast", "parameters"), ("instant", "states")):
        _check_members(document, key, lists[key], known, lists[known])
    states = lists["states"] or (ONLY_STATE,)
    if set(states) <= set(lists["instant"]):
        raise InputError(f"{document.place('instant')}: at least one state must not be instant")
    measurement = _measurement(document, scope)
    if not (measurement and kind_of(measurement[0]).sets_count):
        for key in ("species", "reactions"):
            if not lists[key]:
                raise InputError(f"{document.place(key)}: the model has no '{key}'")
    jumps: list[Jump] = []
    for text in lists["reactions"]:
        with document.at("reactions", text):
            jumps += read_jumps(text, scope, lists["instant"], document.place("reactions", text))
    definitions = _definitions(document, scope)
    fixed, combinations = _fit(document, scope)
    return Model(
        name=name,
        title=document.get(content, "title", name),
        states=states,
        species=tuple(map(count_symbol, lists["species"])),
        parameters=tuple(map(parameter_symbol, lists["parameters"])),
        jumps=tuple(jumps),
        observation=Observation(_channels(document, scope, states), measurement),
        instant=tuple(state for state in states if state in lists["instant"]),
        fast=tuple(map(parameter_symbol, dict.fromkeys(lists["fast"]))),
        definitions=definitions,
        fit_fixed=fixed,
        fit_combinations=combinations,
        source=source,
    )


def _check_misplaced_keys(document: TomlDocument) -> None:
    for table in ("define", "measurement", "fit"):
        for key in document.get(document.content, table, {}):
            if key in _KEYS and key not in document.content:
                raise InputError(f"{document.place(table, key)}: '{key}' must stand above the first [table]")


def _check_members(document: TomlDocument, key: str, names: tuple[str, ...], kind: str, known: tuple[str, ...]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{document.place(key, name)}: '{name}' is not among the {kind}{nearest(name, known)}")


def _scope(document: TomlDocument, lists: dict[str, tuple[str, ...]]) -> Scope:
    definitions = {}
    declared = [(key, name) for key in ("states", "species", "parameters") for name in lists[key]]
    for key, entry in document.get(document.content, "define", {}).items():
        with document.at("define", key):
            definition = parse_definition(key, formula_text(entry))
        definitions[definition.name] = definition
        declared.append(("define", definition.name))
    seen: dict[str, tuple[str, str]] = {}
    for key, name in declared:
        with document.at(key, name):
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
    parameters = {name: parameter_symbol(name) for name in lists["parameters"]}
    return Scope(parameters, definitions, lists["states"], lists["species"])


def _definitions(document: TomlDocument, scope: Scope) -> tuple[tuple[str, sp.Expr], ...]:
    """The defined values. A definition with arguments, or in counts, only abbreviates the rates."""
    values = []
    scope = replace(in_state(scope, ONLY_STATE), quantities=True)
    counts = set(map(count_symbol, scope.species))
    for name, definition in scope.definitions.items():
        with document.at("define", name):
            arguments = {argument: sp.Dummy(argument) for argument in definition.arguments}
            meant = bounded(value(definition.body, replace(scope, bound=arguments, expanding=(name,))))
            if meant.has(sp.nan, sp.zoo):
                raise InputError(f"'{name}' has no finite value")
        if not arguments and not meant.free_symbols & counts:
            values.append((name, meant))
    return tuple(values)


def _channels(document: TomlDocument, scope: Scope, states: tuple[str, ...]) -> tuple[Channel, ...]:
    species = tuple(map(count_symbol, scope.species))
    if "observe" not in document.content:
        count = species[0] if species else sp.S.Zero
        return (Channel("".join(scope.species), (count,) * len(states)),) if len(species) <= 1 else ()
    text = document.get(document.content, "observe", "")
    with document.at("observe"):
        counted = tuple(read_value(text, in_state(scope, state)) for state in states)
        seen = set(counted) - {sp.S.Zero}
        if len(seen) != 1 or not seen <= set(species):
            raise InputError("'observe' must be one species, or if(condition on the states, that species, 0)")
    return (Channel(seen.pop().name, counted),)


def _measurement(document: TomlDocument, scope: Scope) -> tuple[Stage, ...]:
    stages: list[Stage] = []
    for name, entry in document.get(document.content, "measurement", {}).items():
        with document.at("measurement", name):
            node = parse_formula(formula_text(entry))
            if node.text not in KINDS:
                raise InputError(f"unknown stage '{shortened(entry)}'{nearest(node.text, KINDS)}")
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


def _fit(document: TomlDocument, scope: Scope) -> tuple[tuple[tuple[sp.Symbol, sp.Expr], ...], tuple[str, ...]]:
    table: dict[str, Any] = document.get(document.content, "fit", {})
    document.check_keys(table, ("fix", "combinations"), "fit")
    held = document.get(table, "fix", {}, "fit")
    combinations = tuple(document.get(table, "combinations", [], "fit"))
    _check_members(document, "fix", tuple(held), "parameters", tuple(scope.names))
    _check_members(document, "combinations", combinations, "definitions", tuple(scope.definitions))
    with document.at("fit", "fix"):
        fixed = tuple((scope.names[name], read_value(formula_text(entry), Scope({}))) for name, entry in held.items())
    return fixed, combinations
