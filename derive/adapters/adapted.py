"""What the adapters share: a law with some keywords fixed, called on NumPy arrays in a fixed order."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from derive.errors import InputError, nearest
from derive.runtime.compiled_law import CompiledLaw

if TYPE_CHECKING:
    from derive.model.reading import ModelSource

LawSource: TypeAlias = "ModuleType | ModelSource"
Keyword: TypeAlias = "ArrayLike | Mapping[str, ArrayLike] | None"
Tensor = TypeVar("Tensor")
# An array among the keywords is a keyword's whole value, or the named entry of a capture, a start or a `before`.
Slot = tuple[str, str | None]


@dataclass(frozen=True, eq=False)
class AdaptedLaw:
    law: CompiledLaw
    fixed: Mapping[str, Keyword]

    @classmethod
    def of(cls, source: LawSource, fixed: Mapping[str, Keyword]) -> Self:
        if isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".py"):
            raise InputError(f"{source} is a module's file; import it and pass the module, or pass the model's file")
        if not isinstance(source, ModuleType):
            from derive.codegen import load_module  # a module that is at hand needs no SymPy

            source = load_module(source)
        try:
            adapted = cls(CompiledLaw.of(source), dict(fixed))
        except ValueError as error:
            raise InputError(str(error)) from None
        adapted.check_names(fixed)
        return adapted

    @property
    def free(self) -> tuple[str, ...]:
        return tuple(name for name in self.law.parameters if name not in self.fixed)

    @property
    def is_joint(self) -> bool:
        return len(self.law.channels) > 1

    @property
    def keywords(self) -> tuple[str, ...]:
        return (*self.law.parameters, "capture", *map(self.law.keyword, ("time", "start", "before")))

    def check_names(self, keywords: Mapping[str, object]) -> None:
        known = self.keywords
        for name in keywords:
            if name not in known:
                raise InputError(f"'{name}' is no keyword of this law{nearest(name, known)}")

    def bound(self, keywords: Mapping[str, Tensor]) -> tuple["BoundCall", list[Tensor]]:
        """The keywords apart: the arrays in order, with the parameters first, and the call that takes them."""
        self.check_names(keywords)
        given = {**self.fixed, **keywords}
        if missing := [name for name in self.law.parameters if given.get(name) is None]:
            raise InputError(f"give a value to {', '.join(missing)}")
        return self.apart(given)

    def apart(self, keywords: Mapping[str, object]) -> tuple["BoundCall", list[Any]]:
        """As `bound`, of these keywords alone."""
        arrays: dict[Slot, object] = {}
        for name in self.keywords:
            value = keywords.get(name)
            parts = value.items() if isinstance(value, Mapping) else [(None, value)]
            arrays |= {(name, entry): part for entry, part in parts if part is not None}
        return BoundCall(self.law, tuple(arrays)), list(arrays.values())


@dataclass(frozen=True, eq=False)
class BoundCall:
    law: CompiledLaw
    slots: tuple[Slot, ...]

    def keywords(self, arrays: Sequence[ArrayLike]) -> dict[str, object]:
        keywords: dict[str, Any] = {}
        for (name, entry), array in zip(self.slots, arrays, strict=True):
            keywords[name] = array if entry is None else keywords.get(name, {}) | {entry: array}
        return keywords

    def logpmf(self, counts: Sequence[np.ndarray], arrays: Sequence[ArrayLike]) -> np.ndarray:
        return np.asarray(self.law.logpmf(*counts, **self.keywords(arrays)))

    def value_and_score(
        self, counts: Sequence[np.ndarray], arrays: Sequence[ArrayLike], dtype: DTypeLike
    ) -> np.ndarray:
        """An impossible count has no score, nor has a cell with a missing value. They get 0, so that masks work."""
        found = self.law.value_and_score(counts, self.keywords(arrays), dtype)
        if found[0].size and not found[0].min() > -np.inf:
            is_missing = np.isnan(sum(map(np.asarray, (*counts, *arrays[len(self.law.parameters) :]))))
            found[1:] = np.where((found[0] == -np.inf) | is_missing, 0, found[1:])
        return found

    def draws(self, arrays: Sequence[ArrayLike], size: Sequence[int] | None, rng: object) -> np.ndarray:
        """With several channels, they lie along one more axis."""
        drawn = self.law.rvs(size=size, rng=rng, **self.keywords(arrays))
        return np.stack(drawn, axis=-1) if isinstance(drawn, tuple) else np.asarray(drawn)

    def by_channel(self, value: np.ndarray) -> list[np.ndarray]:
        """From counts that have the channels along their last axis, if there are several."""
        channels = self.law.channels
        if len(channels) == 1:
            return [value]
        if value.shape[-1:] != (len(channels),):
            raise InputError(f"the counts need a last axis for the channels {', '.join(channels)}")
        return list(np.moveaxis(value, -1, 0))

    def no_gradient(self, position: int) -> InputError:
        return InputError(f"there is no gradient by '{self.slots[position][0]}'; make it a parameter of the model")
