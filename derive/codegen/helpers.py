"""The files of `derive.runtime`, as generated code imports them or holds them."""

import functools
import hashlib
from collections.abc import Collection
from pathlib import Path

from derive.codegen.linking import ParsedFile, link, parse_source
from derive.codegen.rendering import render

_FOLDER = Path(__file__).parent.parent / "runtime"


@functools.cache
def helpers() -> dict[str, str]:
    """The text of each file, by its path without the suffix, as "simd/calls"."""
    stems = sorted(path.relative_to(_FOLDER).with_suffix("").as_posix() for path in _FOLDER.rglob("*.py"))
    return {stem: (_FOLDER / f"{stem}.py").read_text(encoding="utf-8") for stem in stems}


@functools.cache
def helpers_hash() -> str:
    return hashlib.sha256("".join(helpers().values()).encode()).hexdigest()[:16]


@functools.cache
def helper_sources() -> dict[str, ParsedFile]:
    return {stem.replace("/", "."): parse_source(text, stem.split("/")[:-1]) for stem, text in helpers().items()}


def with_helpers(code: str, public: Collection[str], package: str | None) -> str:
    """A model's code, after the helpers that it needs: imported from `package`, or with None, copied in.

    The result leaves the `public` names to the module's interface.
    """
    return link(render("imports.py.jinja") + code, public, {} if package else helper_sources(), package or "")
