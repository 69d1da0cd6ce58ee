"""Model files in TOML."""

import json
from collections.abc import Mapping

from derive.errors import InputError
from derive.language.documents import TomlDocument, formula_text
from derive.model.records import ModelDescription

_NAME_LISTS = ("states", "instant", "species", "parameters", "fast")
_TABLES = ("measurement", "define", "fit")
_KEYS = ("title", *_NAME_LISTS, "reactions", "observe", *_TABLES)


def read(document: TomlDocument, name: str) -> ModelDescription:
    content = document.content
    if "claim" in content:
        raise InputError(f"{document.name}: this is a claims file, and a model is needed")
    document.check_keys(content, _KEYS)
    tables = {heading: document.get(content, heading, {}) for heading in _TABLES}
    for heading, table in tables.items():
        for key in table:
            if key in _KEYS and key not in content:
                raise InputError(f"{document.place(heading, key)}: '{key}' must stand above the first [table]")
    document.check_keys(tables["fit"], ("fix", "combinations"), "fit")
    return ModelDescription(
        name=name,
        title=document.get(content, "title", name),
        origin=document,
        observe=document.get(content, "observe", "") if "observe" in content else None,
        measurement=_formulas(document, "measurement", tables["measurement"]),
        define=_formulas(document, "define", tables["define"]),
        fix=_formulas(document, "fix", document.get(tables["fit"], "fix", {}, "fit")),
        combinations=document.get(tables["fit"], "combinations", [], "fit"),
        **{key: document.get(content, key, []) for key in (*_NAME_LISTS, "reactions")},
    )


def _formulas(document: TomlDocument, heading: str, table: Mapping[str, object]) -> dict[str, str]:
    formulas = {}
    for key, entry in table.items():
        with document.at(heading, key):
            formulas[key] = formula_text(entry)
    return formulas


def write(description: ModelDescription) -> str:
    lines = [f"title = {_quoted(description.title)}"]
    lines += [f"{key} = {_quoted(names)}" for key in _NAME_LISTS if (names := getattr(description, key))]
    lines += ["reactions = [", *(f"  {_quoted(reaction)}," for reaction in description.reactions), "]"]
    if description.observe:
        lines.append(f"observe = {_quoted(description.observe)}")
    tables: dict[str, Mapping[str, object]] = {
        "measurement": description.measurement,
        "define": description.define,
        "fit": {"combinations": description.combinations} if description.combinations else {},
        "fit.fix": description.fix,
    }
    for heading, table in tables.items():
        if table:
            lines += ["", f"[{heading}]"]
        for key, entry in table.items():
            lines.append(f"{key if key.isascii() and key.isidentifier() else _quoted(key)} = {_quoted(entry)}")
    return "\n".join(lines) + "\n"


def _quoted(entry: object) -> str:
    return json.dumps(entry, ensure_ascii=False).replace("\x7f", "\\u007f")
