"""From a library name, a path or a text to a model."""

import os
from pathlib import Path

from derive.errors import InputError, nearest
from derive.language.documents import parse_document, read_document
from derive.library import FOLDER, library_names
from derive.model.building import build_model
from derive.model.formats import toml
from derive.model.records import Model

ModelSource = str | os.PathLike[str] | Model


def load_model(source: ModelSource, folder: Path | None = None) -> Model:
    """A library model by its name, or a model file by its path (from `folder`, if it is relative).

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
    return build_model(toml.read(read_document(path), path.stem), str(path))


def parse_model(text: str, name: str = "model") -> Model:
    r"""A model from the text of a model file. `name` stands for the file in messages.

    >>> model = parse_model('species = ["m"]\nreactions = ["0 -> m @ 3", "2 m -> 0 @ 1"]')
    >>> [jump.rate for jump in model.jumps]
    [3, m*(m - 1)/2]
    """
    return build_model(toml.read(parse_document(text, name), name), name)
