"""SBML and Antimony files. What they have no place for, such as measurement stages, travels in a note of ours."""

import threading
from dataclasses import replace
from html import escape
from pathlib import Path

from derive.errors import InputError
from derive.extras import require
from derive.language.documents import Origin, parse_document, read_text
from derive.model.formats import toml
from derive.model.records import Model, ModelDescription
from derive.model.sbml.mathml import libsbml
from derive.model.sbml.reading import described
from derive.model.sbml.writing import PLACEHOLDER, sbml_document
from derive.model.writing import describe_model

MAX_BYTES = 10_000_000
_ELEMENT, _COMMENT = "cme-derive", "#| "
_NOTED = ("fast", "observe", "measurement", "channel_stages", "define", "fix", "combinations")
_ANTIMONY = threading.Lock()  # the library keeps one model for the whole process


def read_sbml(path: Path) -> ModelDescription:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: an SBML model is a file of at most {MAX_BYTES:,} bytes")
    document = libsbml.readSBMLFromFile(str(path))
    description = described(document, str(path), path.stem, with_lines=True)
    annotation = document.getModel().getAnnotation()
    has_note = annotation is not None and annotation.hasChild(_ELEMENT)
    return _with_note(description, annotation.getChild(_ELEMENT).getChild(0).getCharacters() if has_note else "")


def read_antimony(path: Path) -> ModelDescription:
    antimony, text = require("antimony", "sbml"), read_text(path, str(path))
    with _ANTIMONY:
        antimony.clearPreviousLoads()
        antimony.clearDirectories()
        antimony.addDirectory(str(path.resolve().parent))
        if antimony.loadAntimonyString(text + "\n") < 0:
            raise InputError(f"{path}: not valid Antimony: {' '.join(antimony.getLastError().split())[:300]}")
        document = libsbml.readSBMLFromString(antimony.getSBMLString(antimony.getMainModuleName()))
    note = "\n".join(line.removeprefix(_COMMENT) for line in text.splitlines() if line.startswith(_COMMENT))
    # Antimony writes a name that it reserves, such as gamma, with an underscore.
    ours = _noted(note, str(path))
    renamed = {f"{name}_": name for name in (*ours.states, *ours.species, *ours.parameters)}
    ids = {element.getId() for element in document.getListOfAllElements()}
    renamed = {written: name for written, name in renamed.items() if written in ids and name not in ids}
    description = described(document, str(path), path.stem, with_lines=False, renamed=renamed)
    if description.title == "__main":
        description = replace(description, title=path.stem)
    return _with_note(description, note)


def sbml_text(model: Model) -> str:
    document = sbml_document(model)
    document.getModel().appendAnnotation(f'<{_ELEMENT} xmlns="urn:{_ELEMENT}">{escape(_note(model))}</{_ELEMENT}>')
    return str(libsbml.writeSBMLToString(document))


def antimony_text(model: Model) -> str:
    antimony = require("antimony", "sbml")
    with _ANTIMONY:
        antimony.clearPreviousLoads()
        if antimony.loadSBMLString(libsbml.writeSBMLToString(sbml_document(model))) < 0:
            raise InputError(f"Antimony cannot express this model: {antimony.getLastError()}")
        text = str(antimony.getAntimonyString(antimony.getMainModuleName()))
    return text + "".join(f"{_COMMENT}{line}\n" for line in _note(model).splitlines() if line)


def _note(model: Model) -> str:
    """A model file with no reactions. It has the names in their order, and the values that are placeholders."""
    whole = describe_model(model)
    if model.copies > 1:  # it is read back with the states as species, so the counts that matter are named
        observed = whole.observe or tuple((None, str(count)) for count in model.species)
        whole = replace(whole, observe=observed, define={}, combinations=())
    placeholders = {name: str(PLACEHOLDER) for name in whole.parameters if name not in whole.values}
    noted = {key: getattr(whole, key) for key in (*_NOTED, "states", "species", "parameters")}
    return toml.write(ModelDescription("", model.title, Origin(""), values=placeholders, **noted))


def _noted(text: str, file: str) -> ModelDescription:
    return toml.read(parse_document(text, f"{file}, in the note of cme-derive"), "")


def _with_note(description: ModelDescription, text: str) -> ModelDescription:
    if not text:
        return description
    note = _noted(text, description.origin.name)
    order = [*note.parameters, *description.parameters]
    note = replace(note, define={**description.define, **note.define})
    noted = {key: getattr(note, key) for key in _NOTED}
    values = {name: given for name, given in description.values.items() if note.values.get(name) != given}
    return replace(description, parameters=sorted(description.parameters, key=order.index), values=values, **noted)
