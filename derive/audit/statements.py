"""Statements about a model, given without a file, as the claims file that would hold them."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from derive.audit.entries import Entry, Excerpt
from derive.audit.latex import is_latex
from derive.audit.printed import as_statement, free_variables, value_names
from derive.audit.reading import MAX_CLAIMS, ClaimsFile
from derive.audit.roots import ROOT_FORMS
from derive.derivation import Derivation
from derive.errors import DeriveError, InputError
from derive.language.definitions import parse_definition
from derive.language.meaning import language_words
from derive.language.syntax import parse_formula, shortened
from derive.library import library_names
from derive.model.changes import exact_values
from derive.model.reading import load_model
from derive.model.records import Model
from derive.model.request import ModelRequest
from derive.model.writing import formula_as_text
from derive.pipeline import solve
from derive.reporting.derivations import printed_claims


@dataclass(frozen=True)
class _Inline(Excerpt):
    """Keys that stand on no line."""

    def place(self, *landmarks: str) -> str:
        return self.name


def _words(formula: str, origin: _Inline, model: Model) -> Iterable[str]:
    """In LaTeX, every letter that is no part of a macro may be a name, so only the usual variables are free."""
    if is_latex(formula) or "\\" in formula:
        letters = set(re.sub(r"\\[A-Za-z]+", "", formula))
        further = (letters & set("jxy")) | (set(re.findall(r"\\([A-Za-z]+)", formula)) & {"tau", "omega"})
        channels = (channel.name for channel in model.observation.channels)
        return (letters & set("nkz")) | (further - {*map(str, model.species), *channels})
    with origin.at():
        return value_names(parse_formula(as_statement(formula)), model)


def _keys(request: ModelRequest) -> dict[str, Any]:
    """Those of a claims file that ask for the same."""
    given, values = request.overrides, exact_values(request.load(), request.values)
    keys = {
        "at": {str(name): formula_as_text(value) for name, value in values.items()},
        "reduced": request.reduced,
        "fast": list(request.fast or ()),
        "time": request.time,
        "start": dict(given.start),
        "before": dict(given.before),
        "observe": [text if name is None else {name: text} for name, text in given.observe],
        "copies": given.copies,
        "approximation": given.approximation,
        "symbolic": given.symbolic,
    }
    return {key: value for key, value in keys.items() if value}


def _taken(request: ModelRequest, asked: Model) -> set[str]:
    names = (*asked.parameters, asked.time, request.time, *(variable.symbol for variable in asked.extrinsic))
    return {*map(str, names), *dict(asked.definitions), *asked.states}


def _printed_names(request: ModelRequest, unknown: set[str], model: Model) -> dict[str, str]:
    """The definitions of those that `derive solve` makes up, and of the ones that they use."""
    try:
        printed = printed_claims(solve(request)).definitions if unknown else {}
    except DeriveError:
        return {}
    heads, needed = {parse_formula(head).text: head for head in printed}, sorted(unknown)
    for name in needed:
        if name in heads:
            needed += [x for x in value_names(parse_formula(printed[heads[name]]), model) if x not in needed]
    return {heads[name]: printed[heads[name]] for name in needed if name in heads}


def as_claims_file(
    request: ModelRequest,
    statements: Sequence[str],
    integers: Sequence[str],
    reals: Sequence[str],
    assume: Sequence[str],
) -> ClaimsFile:
    """Each statement is its own id. It may use the variables and the names of the derivation that is printed."""
    if not 0 < len(statements) <= MAX_CLAIMS or not all(isinstance(text, str) for text in statements):
        raise InputError(f"give 1 to {MAX_CLAIMS} statements, each as text")
    model, asked = load_model(request.source), request.load()
    keys = {"integers": list(integers), "reals": list(reals), "assume": list(assume), **_keys(request)}
    taken, unknown, owns = _taken(request, asked) | {*integers, *reals}, set[str](), {}
    for text in statements:
        key = "latex" if "\\" in text else "statement"  # the plain grammar has no backslash
        own = owns[text] = _Inline(f"'{shortened(text)}'", "", {key: text})
        spoken = {word for formula in (text, *assume) for word in _words(formula, own, asked)} - taken
        own.content.update(free := free_variables(spoken, asked))
        unknown |= spoken - {*free["integers"], *free["reals"], *language_words(), *ROOT_FORMS}
    keys["define"] = _printed_names(request, unknown, asked)
    definitions = {(found := parse_definition(*pair)).name: found for pair in keys["define"].items()}
    shared = _Inline(model.name, "", {key: value for key, value in keys.items() if value})
    entries = tuple(Entry(text, own, shared, model, definitions) for text, own in owns.items())
    return ClaimsFile(model.name, model.title, "", "", model, shared, definitions, entries)


def claims_text(derivation: Derivation) -> str:
    """A claims file that holds each result of the printed derivation, and the names that they use."""
    request, printed = derivation.request, printed_claims(derivation)
    source = str(request.source)
    keys = {"model": source if source in library_names() else os.path.abspath(source), **_keys(request)}
    lines = [f"{key} = {_toml(value)}" for key, value in keys.items()]
    if printed.definitions:
        lines += ["", "[define]", *(f"{_toml(head)} = {_toml(body)}" for head, body in printed.definitions.items())]
    taken = _taken(request, derivation.full) | printed.definitions.keys()
    for line in printed.results:
        spoken = set(value_names(parse_formula(statement := as_statement(line)), derivation.full)) - taken
        own = {**free_variables(spoken, derivation.full), "statement": statement}
        lines += ["", "[[claim]]", *(f"{key} = {_toml(value)}" for key, value in own.items() if value)]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(entry)}" for key, entry in value.items()) + " }"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
