"""Model files in TOML."""

import json
from collections.abc import Mapping

from derive.errors import InputError
from derive.language.documents import TomlDocument, formula_text
from derive.model.records import ModelDescription, Observed

_NAME_LISTS = ("states", "instant", "species", "parameters", "fast")
_TABLES = ("measurement", "define", "fit")
# A key of these under a [table] was misplaced. The later keys may be names that a file declares there.
_FIRST_KEYS = ("title", *_NAME_LISTS, "reactions", "observe", *_TABLES)
_KEYS = (*_FIRST_KEYS, "start", "before", "time", "copies", "extrinsic", "values")


def read(document: TomlDocument, name: str) -> ModelDescription:
    content = document.content
    if "claim" in content:
        raise InputError(f"{document.name}: this is a claims file, and a model is needed")
    document.check_keys(content, _KEYS)
    tables = {
        heading: document.get(content, heading, {}) for heading in (*_TABLES, "extrinsic", "values", "start", "before")
    }
    for heading in _TABLES:
        for key in tables[heading]:
            if key in _FIRST_KEYS and key not in content:
                raise InputError(f"{document.place(heading, key)}: '{key}' must stand above the first [table]")
    fit, measurement = tables.pop("fit"), tables["measurement"]
    document.check_keys(fit, ("fix", "combinations"), "fit")
    own = {channel: stages for channel, stages in measurement.items() if isinstance(stages, dict)}
    tables["measurement"] = {key: stage for key, stage in measurement.items() if key not in own}
    fields = {key: document.get(content, key, []) for key in (*_NAME_LISTS, "reactions")}
    fields |= {heading: _formulas(document, heading, table) for heading, table in tables.items()}
    with document.at("observe"):
        observe = observed(content.get("observe"))
    return ModelDescription(
        name=name,
        title=document.get(content, "title", name),
        origin=document,
        observe=observe,
        channel_stages={channel: _formulas(document, "measurement", stages) for channel, stages in own.items()},
        time=document.get(content, "time", "") if "time" in content else None,
        copies=document.get(content, "copies", 1),
        fix=_formulas(document, "fix", document.get(fit, "fix", {}, "fit")),
        combinations=document.get(fit, "combinations", [], "fit"),
        **fields,
    )


def observed(entry: object) -> Observed:
    """From the value of `observe`: a formula, a list of them, or a table that names them; or None."""
    if entry is None:
        return ()
    listed = entry if isinstance(entry, list | tuple) else [entry]
    pairs = [pair for item in listed for pair in (item.items() if isinstance(item, Mapping) else [(None, item)])]
    if not pairs or not all(isinstance(text, str) and isinstance(name, str | None) for name, text in pairs):
        raise InputError("'observe' must be text in quotes, a list of such texts, or a table of them")
    return tuple((name, str(text)) for name, text in pairs)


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
        channels = [_quoted(text) if name is None else _inline({name: text}) for name, text in description.observe]
        lines.append(f"observe = {channels[0] if len(channels) == 1 else '[' + ', '.join(channels) + ']'}")
    if description.time:
        lines.append(f"time = {_quoted(description.time)}")
    if description.copies > 1:
        lines.append(f"copies = {description.copies}")
    lines += [f"{key} = {_inline(table)}" for key in ("start", "before") if (table := getattr(description, key))]
    tables: dict[str, Mapping[str, object]] = {
        "values": description.values,
        "extrinsic": description.extrinsic,
        "measurement": description.measurement,
        **{f"measurement.{_key(channel)}": stages for channel, stages in description.channel_stages.items()},
        "define": description.define,
        "fit": {"combinations": description.combinations} if description.combinations else {},
        "fit.fix": description.fix,
    }
    for heading, table in tables.items():
        if table:
            lines += ["", f"[{heading}]", *(f"{_key(key)} = {_quoted(entry)}" for key, entry in table.items())]
    return "\n".join(lines) + "\n"


def _inline(table: Mapping[str, str]) -> str:
    return "{ " + ", ".join(f"{_key(key)} = {_quoted(entry)}" for key, entry in table.items()) + " }"


def _key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else _quoted(key)


def _quoted(entry: object) -> str:
    return json.dumps(entry, ensure_ascii=False).replace("\x7f", "\\u007f")
