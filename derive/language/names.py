"""How declared names are spelt in Python."""

import keyword
import unicodedata


def python_name(name: str) -> str:
    """The name as a generated module spells it."""
    name = unicodedata.normalize("NFKC", name)
    return f"{name}_" if keyword.iskeyword(name) else name
