"""From a library name, a path or a text to a model, and from a model to a file. The ending names the format."""

import os
from pathlib import Path

from derive.errors import InputError, nearest
from derive.files import check_outputs, write_text
from derive.language.documents import parse_document, read_document
from derive.library import FOLDER, library_names
from derive.model.building import build_model
from derive.model.formats import toml
from derive.model.records import Model
from derive.model.writing import model_as_text

ModelSource = str | os.PathLike[str] | Model
OTHER_FORMATS = (".xml", ".sbml", ".ant")


def load_model(source: ModelSource, folder: Path | None = None) -> Model:
    """A library model by its name, or a model, SBML or Antimony file by its path (from `folder`, if it is relative).

    A mistake in the file raises InputError, with its line.

    >>> load_model("telegraph").parameters
    (k_on, k_off, k_syn, v)
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, str) and source in library_names():
        return build_model(toml.read(read_document(FOLDER / f"{source}.toml", f"{source}.toml"), source), source)
    path = (folder or Path()) / source
    if not os.path.exists(path):
        raise InputError(f"'{path}' is neither a file nor a library model{nearest(str(source), library_names())}")
    if path.suffix.lower() in OTHER_FORMATS:
        from derive.model.sbml import files  # an optional extra

        read = files.read_antimony if path.suffix.lower() == ".ant" else files.read_sbml
        return build_model(read(path), str(path))
    return build_model(toml.read(read_document(path), path.stem), str(path))


def save_model(model: Model, path: Path) -> None:
    ending = path.suffix.lower()
    if ending in OTHER_FORMATS:
        from derive.model.sbml import files

        text = files.antimony_text(model) if ending == ".ant" else files.sbml_text(model)
    elif ending == ".toml":
        text = model_as_text(model)
    else:
        raise InputError(f"{path}: a model's file ends in .toml, {', '.join(OTHER_FORMATS)}")
    check_outputs([path], inputs=[model.source])
    write_text(path, text)


def parse_model(text: str, name: str = "model") -> Model:
    r"""A model from the text of a model file. `name` stands for the file in messages.

    >>> model = parse_model('species = ["m"]\nreactions = ["0 -> m @ 3", "2 m -> 0 @ 1"]')
    >>> [jump.rate for jump in model.jumps]
    [3, m*(m - 1)/2]
    """
    return build_model(toml.read(parse_document(text, name), name), name)
