"""The one Jinja environment."""

import functools
from collections.abc import Container
from pathlib import Path
from typing import Any

import jinja2


def unused_name(name: str, taken: Container[str]) -> str:
    """The name, with as many underscores after it as keep it apart from the user's."""
    return unused_name(f"{name}_", taken) if name in taken else name


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["unused_name"] = unused_name
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)
