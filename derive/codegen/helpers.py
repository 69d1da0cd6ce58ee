"""The files of `derive.runtime`, as generated code imports them or holds them."""

import functools
import hashlib
from collections.abc import Collection
from pathlib import Path

from derive.codegen.linking import Source, link, parse_source
from derive.codegen.rendering import render

_FOLDER = Path(__file__).parent.parent / "runtime"


@functools.cache
def helpers() -> dict[str, str]:
    """The text of each file, by its stem."""
    paths = (path for path in sorted(_FOLDER.glob("*.py")) if path.stem != "__init__")
    return {path.stem: path.read_text(encoding="utf-8") for path in paths}


@functools.cache
def helpers_hash() -> str:
    return hashlib.sha256("".join(helpers().values()).encode()).hexdigest()[:16]


@functools.cache
def _sources() -> dict[str, Source]:
    return {stem: parse_source(text) for stem, text in helpers().items()}


def with_helpers(code: str, public: Collection[str], package: str | None) -> str:
    """A model's code, after the helpers that it needs: imported from `package`, or with None, copied in.

    The result leaves the `public` names to the module's interface.
    """
    return link(render("imports.py.jinja") + code, public, {} if package else _sources(), package or "")
