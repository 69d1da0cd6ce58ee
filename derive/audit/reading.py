"""Claims files to their definitions and entries."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import sympy as sp

from derive.audit.entries import Entry, Excerpt
from derive.audit.latex import NotationTable, check_escapes, defined_in_latex, is_latex, read_notation, vocabulary
from derive.audit.naming import as_written
from derive.errors import InputError, nearest
from derive.findings import Defined, Written
from derive.language.definitions import Definition, parse_definition
from derive.language.documents import TomlDocument, formula_text, read_document
from derive.language.meaning import CONNECTIVES, Scope, meaning
from derive.language.syntax import Node, unparse
from derive.library import FOLDER, library_names
from derive.model.formats.toml import observed
from derive.model.reading import OTHER_FORMATS, load_model
from derive.model.records import Model

MAX_CLAIMS = 5000
_FOR_ANY_MODEL = ("integers", "reals", "time_limit", "time", "approximation")
_INHERITED = (*_FOR_ANY_MODEL, "reduced", "fast", "assume", "at", "observe", "copies", "start", "before", "symbolic")
_FILE_KEYS = (*_INHERITED, "model", "source", "note", "notation", "title", "define", "claim")
_CLAIM_KEYS = (*_FILE_KEYS[:-3], "id", "statement", "latex", "expect", "corrects", "limit", "order", "printed")
_HEADER = re.compile(r"""(?m)^[ \t]*\[\[[ \t]*["']?claim["']?[ \t]*\]\]""")


@dataclass(frozen=True)
class ClaimsFile:
    name: str
    title: str
    source: str
    note: str
    model: Model
    document: TomlDocument
    definitions: Mapping[str, Definition]
    entries: tuple[Entry, ...]


def is_claims_file(path: str | os.PathLike[str]) -> bool:
    is_toml = os.path.isfile(path) and Path(path).suffix.lower() not in OTHER_FORMATS
    return is_toml and "claim" in read_document(Path(path)).content


def read_claims_file(source: str | os.PathLike[str]) -> ClaimsFile:
    """The claims of a library model by its name, or a claims file by its path."""
    name = os.fspath(source)
    if isinstance(source, str) and name in library_names():
        path = FOLDER / f"{name}.claims.toml"
        document = read_document(path, path.name)
    elif os.path.exists(name):
        path, document = Path(name), read_document(Path(name), name)
    else:
        raise InputError(f"'{name}' is neither a file nor a library model{nearest(name, library_names())}")
    content = document.content
    if "reactions" in content:
        raise InputError(f'{name}: this is a model file; a claims file names it with model = "{path.name}"')
    document.check_keys(content, _FILE_KEYS)
    definitions = _definitions(document)
    if "model" not in content:
        raise InputError(f'{document.name}:1: the file names no model; put model = "..." on its first line')
    models: dict[str, Model] = {}

    def model_of(part: TomlDocument) -> Model:
        given = part.get(part.content, "model", "") if "model" in part.content else content["model"]
        if given not in models:
            with part.at("model"):
                models[given] = load_model(given, path.parent)
        return models[given]

    model, entries, excerpts, notation = model_of(document), [], _excerpts(document), read_notation(document)
    for own in excerpts:
        own.check_keys(own.content, _CLAIM_KEYS)
    definitions = _with_latex_read(definitions, [document, *excerpts], [model, *map(model_of, excerpts)], notation)
    for number, own in enumerate(excerpts, 1):
        # On another model, the file's settings mean nothing, and that model's parameters keep their names.
        foreign = model_of(own) is not model
        keys, hidden = (_FOR_ANY_MODEL, set(map(str, model_of(own).parameters))) if foreign else (_INHERITED, set())
        inherited = replace(document, content={key: content[key] for key in keys if key in content})
        visible = {key: definition for key, definition in definitions.items() if key not in hidden}
        claim_id = own.get(own.content, "id", "") or str(number)
        entries.append(Entry(claim_id, own, inherited, model_of(own), visible, read_notation(own, notation)))
    _check_ids(entries)
    title, origin, note = (document.get(content, key, "") for key in ("title", "source", "note"))
    return ClaimsFile(name, title or model.title, origin, note, model, document, definitions, tuple(entries))


def _definitions(document: TomlDocument) -> dict[str, Definition]:
    definitions: dict[str, Definition] = {}
    for key, given in document.get(document.content, "define", {}).items():
        with document.at("define", key):
            if key in ("model", "reduced", "fast", "integers", "reals", "assume") and key not in document.content:
                raise InputError(f"'{key}' must stand above the first [table]")
            text = formula_text(given)
            definition = parse_definition(key, "1" if is_latex(text) else text)  # LaTeX is read once all are named
            if definitions.setdefault(definition.name, definition) is not definition:
                raise InputError(f"'{definition.name}' is defined twice")
    return definitions


def _with_latex_read(
    definitions: dict[str, Definition], parts: list[TomlDocument], models: list[Model], notation: NotationTable
) -> dict[str, Definition]:
    """A definition may use the names of any claim. The first part is the whole file."""
    document = parts[0]
    integers, reals = ({x for part in parts for x in part.get(part.content, key, [])} for key in ("integers", "reals"))
    times = [*(part.content.get("time") for part in parts), *(model.time and model.time.name for model in models)]
    reals |= {time for time in times if isinstance(time, str) and time.isidentifier() and time != "inf"}
    names = vocabulary(list({id(each): each for each in models}.values()), definitions, integers, reals, notation)
    names = replace(names, defined={**names.defined, **{key: len(each.arguments) for key, each in definitions.items()}})
    names, read = replace(names, time=times[0] if isinstance(times[0], str) else None), {}
    for (key, given), definition in zip(document.content.get("define", {}).items(), definitions.values(), strict=True):
        with document.at("define", key):
            if is_latex(text := formula_text(given)):
                check_escapes(document, text)
                read[definition.name] = defined_in_latex(definition, text, names)
    return definitions | read


def _excerpts(document: TomlDocument) -> list[Excerpt]:
    tables, text = document.content.get("claim", []), document.text
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{document.place('claim')}: start each claim with a line [[claim]], in double brackets")
    if len(tables) > MAX_CLAIMS:
        raise InputError(f"{document.name}: a file may have {MAX_CLAIMS} claims; this one has {len(tables)}")
    starts = [header.start() for header in _HEADER.finditer(text)]
    spans = zip(starts, [*starts[1:], None], strict=True) if len(starts) == len(tables) else [(0, None)] * len(tables)
    return [
        Excerpt(document.name, text[start:end], table, text.count("\n", 0, start))
        for table, (start, end) in zip(tables, spans, strict=True)
    ]


def _check_ids(entries: list[Entry]) -> None:
    first = {entry.id: entry for entry in reversed(entries)}
    for entry in entries:
        with entry.at("id"):
            if first[entry.id] is not entry:
                raise InputError(f"the id '{entry.id}' is taken by the claim at {first[entry.id].place}")
        with entry.at("corrects"):
            corrected = entry.get("corrects", "")
            if corrected and (corrected not in first or corrected == entry.id):
                raise InputError(f"no other claim has the id '{corrected}'{nearest(corrected, {*first} - {entry.id})}")


def read_definitions(file: ClaimsFile) -> tuple[Defined, ...]:
    """How each definition reads. It may use the names of any claim."""
    models = [file.model, *{id(entry.model): entry.model for entry in file.entries}.values()]
    names = [name for entry in file.entries for key in ("integers", "reals") for name in entry.get(key, [])]
    names += [name for model in models for name in (*map(str, model.parameters), *dict(model.definitions))]
    names += [str(model.time) for model in models if model.time is not None]
    for entry in file.entries:
        start = entry.given("start")
        texts = [
            file.document.content.get("time"),
            entry.given("time"),
            *(start.values() if isinstance(start, dict) else ()),
        ]
        names += [text.strip() for text in texts if isinstance(text, str) and text.strip() != "inf"]
    channels = [channel.name for model in models for channel in model.observation.channels]
    for entry in file.entries:
        with entry.at("observe"):
            channels += [name for name, _ in observed(entry.given("observe")) if name]
    states = tuple(state for model in models for state in model.states if state)
    species = tuple(count.name for model in models for count in model.species)
    stubs = {name: _stub(definition) for name, definition in file.definitions.items()}
    scope = as_written(Scope({name: sp.Symbol(name) for name in names}, stubs, states, species))
    scope = replace(scope, channels=tuple(channels), dimension=max(len(file.model.species), 1))
    scope = replace(scope, readouts={name: meant for model in models for name, meant in model.readouts})
    written = file.document.content.get("define", {}).items()
    defined = []
    for (key, given), definition in zip(written, file.definitions.values(), strict=True):
        arguments = {argument: sp.Symbol(argument) for argument in definition.arguments}
        with file.document.at("define", key, text := formula_text(given)):
            body = meaning(definition.body, replace(scope, bound=arguments))
        head = sp.Function(definition.name)(*arguments.values()) if arguments else sp.Symbol(definition.name)
        defined.append(Defined(Written(key, head), Written(unparse(definition.body) if is_latex(text) else text, body)))
    return tuple(defined)


def _stub(definition: Definition) -> Definition:
    """A value that reads as its name whatever its body holds, so that each mistake is reported at its own line."""
    is_condition = definition.body.kind in (*CONNECTIVES, "chain")
    return definition if is_condition else replace(definition, body=Node("number", "1"))
