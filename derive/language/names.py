"""How names are spelt in Python, and kept apart."""

import keyword
import unicodedata
from collections.abc import Container


def python_name(name: str) -> str:
    """The name as a generated module spells it."""
    name = unicodedata.normalize("NFKC", name)
    return f"{name}_" if keyword.iskeyword(name) else name


def unused_name(name: str, taken: Container[str]) -> str:
    """The name, with as many underscores after it as keep it apart from those that are taken."""
    return unused_name(f"{name}_", taken) if name in taken else name
