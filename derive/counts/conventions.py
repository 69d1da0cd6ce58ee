"""The names that the field's tools give to what is no gene or no cell. They are listed in conventions.toml."""

import re
import tomllib
from collections.abc import Sequence
from importlib import resources

import numpy as np

_TABLE = tomllib.loads(resources.files("derive.counts").joinpath("conventions.toml").read_text(encoding="utf-8"))


def _pattern(key: str) -> re.Pattern[str]:
    return re.compile("|".join(_TABLE[key]), re.IGNORECASE)


SPIKE_IN = _pattern("spike_ins")


def matching(pattern: re.Pattern[str], names: Sequence[str]) -> np.ndarray:
    return np.array([pattern.fullmatch(name) is not None for name in names], dtype=bool)


def listed(names: Sequence[str], most: int = 8) -> str:
    """Names for a note or a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + more
