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
    description = described(document, str(path), path.stem, with_lines=False)
    if description.title == "__main":
        description = replace(description, title=path.stem)
    note = [line.removeprefix(_COMMENT) for line in text.splitlines() if line.startswith(_COMMENT)]
    return _with_note(description, "\n".join(note))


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
    """A model file with no reactions. It has the parameters in their order, and the values that are placeholders."""
    whole = describe_model(model)
    if model.copies > 1:  # it is read back with the states as species, so the counts that matter are named
        observed = whole.observe or tuple((None, str(count)) for count in model.species)
        whole = replace(whole, observe=observed, define={}, combinations=())
    placeholders = {name: str(PLACEHOLDER) for name in whole.parameters if name not in whole.values}
    noted = {key: getattr(whole, key) for key in _NOTED}
    note = ModelDescription("", model.title, Origin(""), parameters=whole.parameters, values=placeholders, **noted)
    return toml.write(note)


def _with_note(description: ModelDescription, text: str) -> ModelDescription:
    if not text:
        return description
    note = toml.read(parse_document(text, f"{description.origin.name}, in the note of cme-derive"), "")
    order = [*note.parameters, *description.parameters]
    note = replace(note, define={**description.define, **note.define})
    noted = {key: getattr(note, key) for key in _NOTED}
    values = {name: given for name, given in description.values.items() if note.values.get(name) != given}
    return replace(description, parameters=sorted(description.parameters, key=order.index), values=values, **noted)
