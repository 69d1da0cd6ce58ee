"""TOML files whose mistakes are reported with their line."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from derive.errors import InputError, nearest

MAX_CHARACTERS = 1_000_000
_KINDS = {str: "text in quotes", bool: "true or false", list: "a list", dict: "a table", int: "a whole number"}


@dataclass(frozen=True)
class Origin:
    """Where a text came from. A format that knows its lines overrides `place`."""

    name: str

    def place(self, *landmarks: str) -> str:
        """For a message about what the landmarks lead to: a key, then an entry under it."""
        return self.name

    @contextmanager
    def at(self, *landmarks: str) -> Iterator[None]:
        """Put the file and line in front of an InputError raised inside."""
        try:
            yield
        except InputError as error:
            if str(error).startswith(f"{self.name}:"):
                raise
            raise InputError(f"{self.place(*landmarks)}: {error}") from None


@dataclass(frozen=True)
class TomlDocument(Origin):
    text: str
    content: dict[str, Any]  # decimals are Decimal, so that they stay exact

    def line_of(self, *landmarks: str) -> int:
        """The line of the last landmark, each being sought after the one before. The TOML library keeps no lines."""
        uncommented = re.sub(r"(?m)^\s*?#.*$", lambda comment: "\n" * comment[0].count("\n"), self.text)
        start = found = 0
        for landmark in landmarks:
            literal = re.escape(landmark.strip().split("\n")[0])
            quoted_or_key = rf"""["']\s*{literal}\s*["']|(?<![\w"']){literal}(?=\s*[=\]])"""
            for pattern in (quoted_or_key, literal):
                if match := re.compile(pattern).search(uncommented, start):
                    found, start = match.span()
                    break
        return uncommented.count("\n", 0, found) + 1

    def place(self, *landmarks: str) -> str:
        return f"{self.name}:{self.line_of(*landmarks)}"

    def check_keys(self, table: Mapping[str, Any], known: Iterable[str], *landmarks: str) -> None:
        allowed = list(known)
        for key in table:
            if key not in allowed:
                raise InputError(f"{self.place(*landmarks, key)}: unknown key '{key}'{nearest(key, allowed)}")

    def get(self, table: Mapping[str, Any], key: str, default: Any, *landmarks: str) -> Any:
        """The entry, which must have the type of the default. A list must hold text."""
        entry = table.get(key, default)
        if type(entry) is not type(default):
            raise InputError(f"{self.place(*landmarks, key)}: '{key}' must be {_KINDS[type(default)]}")
        if isinstance(entry, list) and not all(isinstance(item, str) for item in entry):
            raise InputError(f"{self.place(*landmarks, key)}: each entry of '{key}' must be {_KINDS[str]}")
        return entry


def formula_text(entry: object) -> str:
    """A TOML number or string, as the text of a formula."""
    if isinstance(entry, bool) or not isinstance(entry, str | int | Decimal):
        raise InputError("expected a number, or a formula in quotes")
    return str(entry)


def parse_document(text: str, name: str) -> TomlDocument:
    text = unicodedata.normalize("NFC", text).replace("\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}")
    try:
        return TomlDocument(name, text, tomllib.loads(text, parse_float=Decimal))
    except (ValueError, RecursionError) as error:
        found = re.search(r"at line (\d+)", str(error))
        line = int(found[1]) if found else text.rstrip().count("\n") + 1
        culprit = text.split("\n")[line - 1]
        hint = ""
        if re.search("[“”‘’]", culprit):
            hint = "; use straight quotes"
        elif culprit.lstrip().startswith("```"):
            hint = "; remove the lines of ``` around the text"
        elif re.search(r"[^\S \t\r]", re.sub(r'"[^"]*"', "", culprit)):
            hint = "; the line has a no-break space, as text from a web page may; type plain spaces"
        elif re.search(r"=\s*[\d.]+\s*[/*^]", re.sub(r'"[^"]*"', "", culprit)):
            hint = '; put a fraction or a formula in quotes, as in "1/2"'
        elif re.match(r"\s*[^\s=\"'\[]*[^\w\s=\"'.-]|\s*\w*[^\x00-\x7f]\w*\s*=", culprit) and "=" in culprit:
            hint = "; put a key in quotes unless it has only ASCII letters, digits and _"
        raise InputError(f"{name}:{line}: not valid TOML: {error}{hint}") from None


def read_document(path: Path, name: str | None = None) -> TomlDocument:
    name = name or str(path)
    return parse_document(read_text(path, name), name)


def read_text(path: Path, name: str) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InputError(f"{name}: not UTF-8 text; save the file as UTF-8") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{name}: a file may have {MAX_CHARACTERS} characters")
    return text
