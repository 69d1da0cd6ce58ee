"""What a user asks for wherever a MODEL stands: its source, and the options that change it."""

import numbers
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Literal, Self, TypedDict

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.values import GivenValue, Values
from derive.model.formats.toml import observed
from derive.model.options import Entries, Overrides, overridden
from derive.model.reading import ModelSource, load_model
from derive.model.records import Model
from derive.model.writing import formula_as_text


class SchemeOptions(TypedDict, total=False):
    """The keywords of every call that takes a model, but for `values` and `time`. See `derive.solve`."""

    reduced: bool
    fast: Sequence[str] | None
    start: str | Mapping[str, GivenValue] | None
    before: Mapping[str, GivenValue] | None
    observe: str | Sequence[str | Mapping[str, str]] | Mapping[str, str] | None
    copies: int | None
    approximation: Literal["lna"] | None
    symbolic: bool


class ModelOptions(SchemeOptions, total=False):
    values: Values | None
    time: GivenValue | None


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
    overrides: Overrides = Overrides()
    time: str | None = None  # a name or a formula; None: the stationary state

    @classmethod
    def of(
        cls,
        source: ModelSource,
        *,
        reduced: bool = False,
        fast: Sequence[str] | None = None,
        values: Values | None = None,
        time: GivenValue | None = None,
        start: str | Mapping[str, GivenValue] | None = None,
        before: Mapping[str, GivenValue] | None = None,
        observe: str | Sequence[str | Mapping[str, str]] | Mapping[str, str] | None = None,
        copies: int | None = None,
        approximation: str | None = None,
        symbolic: bool = False,
    ) -> Self:
        """From the keywords as a user gives them."""
        if isinstance(fast, str):
            fast = fast.replace(",", " ").split()
        names = None if fast is None else tuple(dict.fromkeys(map(str, fast)))
        overrides = Overrides(
            _entries("start", {start: 1} if isinstance(start, str) else start),
            _entries("before", before),
            observed(observe),
            int(copies) if isinstance(copies, numbers.Integral) and not isinstance(copies, bool) else copies,
            approximation,
            bool(symbolic),
        )
        when = None if time is None else _text("time", time)
        return cls(source, bool(reduced or names), names, dict(values or {}), overrides, when)

    @property
    def has_options(self) -> bool:
        """Whether it asks for anything but the model as it is written."""
        return bool(self.reduced or self.values or self.overrides or self.time)

    def command(self, verb: str, output: str) -> str:
        """The command line that builds `output`. It is passed on to others, so it has no absolute path."""
        source = self.source.source if isinstance(self.source, Model) else os.fspath(self.source)
        words = ["derive", verb, PurePath(source).name if PurePath(source).anchor else source]
        if self.reduced:
            words += ["--fast", ",".join(self.fast)] if self.fast else ["--reduced"]
        for name, value in self.values.items():
            words += ["--set", f"{name}={value if isinstance(value, str) else formula_as_text(value)}"]
        if self.time is not None:
            words += ["--time", self.time]
        for key in ("start", "before", "observe"):
            for name, text in getattr(self.overrides, key):
                words += [f"--{key}", text if name is None else f"{name}={text}"]
        if self.overrides.copies is not None:
            words += ["--copies", str(self.overrides.copies)]
        if self.overrides.approximation:
            words.append("--lna")
        if self.overrides.symbolic:
            words.append("--symbolic")
        return shlex.join([*words, "-o", output])

    def load(self) -> Model:
        """The model as it is asked for, before it is given values or reduced."""
        model = overridden(load_model(self.source), self.overrides)
        if self.fast is None:
            return model
        parameters = {parameter.name: parameter for parameter in model.parameters}
        for name in self.fast:
            if name not in parameters:
                raise InputError(f"'{name}' is not a parameter of {model.name}{nearest(name, parameters)}")
        return replace(model, fast=tuple(parameters[name] for name in self.fast))


def _text(name: str, given: object) -> str:
    if isinstance(given, sp.Expr):
        return formula_as_text(given)
    if isinstance(given, bool) or not isinstance(given, str | numbers.Number):
        raise InputError(f"'{name}' must be a number or a formula, not {given!r}")
    return str(given)


def _entries(key: str, given: object) -> Entries:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"'{key}' must be a dict of names and values, not {given!r}")
    return tuple((str(name), _text(str(name), entry)) for name, entry in (given or {}).items())
