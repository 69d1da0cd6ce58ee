"""What a user asks for wherever a MODEL stands: its source, and the options that change it."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Self, TypedDict

from derive.errors import InputError, nearest
from derive.language.values import Values
from derive.model.reading import ModelSource, load_model
from derive.model.records import Model
from derive.model.writing import formula_as_text


class SchemeOptions(TypedDict, total=False):
    """The keywords of every call that takes a model, but for `values`. `derive.solve` says what they mean."""

    reduced: bool
    fast: Sequence[str] | None


class ModelOptions(SchemeOptions, total=False):
    values: Values | None


@dataclass(frozen=True)
class ModelRequest:
    """A model and its options. It can be the key of a cache.

    >>> request = ModelRequest.of("telegraph", fast="k_off, k_syn")
    >>> request.reduced, request.load().fast
    (True, (k_off, k_syn))
    """

    source: ModelSource
    reduced: bool = False
    fast: tuple[str, ...] | None = None  # None: the model's own
    values: Values = field(default_factory=dict, hash=False)

    @classmethod
    def of(
        cls,
        source: ModelSource,
        *,
        reduced: bool = False,
        fast: Sequence[str] | None = None,
        values: Values | None = None,
    ) -> Self:
        """From the keywords as a user gives them."""
        if isinstance(fast, str):
            fast = fast.replace(",", " ").split()
        names = None if fast is None else tuple(dict.fromkeys(map(str, fast)))
        return cls(source, bool(reduced or names), names, dict(values or {}))

    @property
    def has_options(self) -> bool:
        """Whether it asks for anything but the model as it is written."""
        return bool(self.reduced or self.values)

    def command(self, verb: str, output: str) -> str:
        """The command line that builds `output`. It is passed on to others, so it has no absolute path."""
        source = self.source.source if isinstance(self.source, Model) else os.fspath(self.source)
        words = ["derive", verb, PurePath(source).name if PurePath(source).anchor else source]
        if self.reduced:
            words += ["--fast", ",".join(self.fast)] if self.fast else ["--reduced"]
        for name, value in self.values.items():
            words += ["--set", f"{name}={value if isinstance(value, str) else formula_as_text(value)}"]
        return shlex.join([*words, "-o", output])

    def load(self) -> Model:
        """The model with the requested fast parameters, before it is given values or reduced."""
        model = load_model(self.source)
        if self.fast is None:
            return model
        parameters = {parameter.name: parameter for parameter in model.parameters}
        for name in self.fast:
            if name not in parameters:
                raise InputError(f"'{name}' is not a parameter of {model.name}{nearest(name, parameters)}")
        return replace(model, fast=tuple(parameters[name] for name in self.fast))
