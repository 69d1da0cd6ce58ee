"""The one Jinja environment, and names that keep clear of the templates' own."""

import functools
import re
from collections import Counter
from pathlib import Path

import jinja2

from derive.language.names import unused_name

_FOLDER = Path(__file__).parent / "templates"


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters["unused_name"] = unused_name


def render(template: str, **context: object) -> str:
    return _ENVIRONMENT.get_template(template).render(**context)


@functools.cache
def _words(template: str) -> set[str]:
    """Those outside its docstrings, comments and format specifiers."""
    text = (_FOLDER / template).read_text(encoding="utf-8")
    return set(re.findall(r"\w+", re.sub(r'""".*"""|#.*|%[sdr]\b', "", text)))


class LocalNames:
    """The variables of one function of a template. None hides a helper or takes a word of the template's code."""

    def __init__(self, template: str) -> None:
        self._reserved = _words("imports.py.jinja") | _words(template)
        self._counts = Counter[str]()
        self.taken: set[str] = set()

    def new(self, name: str) -> str:
        # A template that has `sum_{{ i }}` takes every such name.
        while name in self.taken or not self._reserved.isdisjoint((name, name.rstrip("0123456789"))):
            name += "_"
        self.taken.add(name)
        return name

    def numbered(self, name: str) -> str:
        self._counts[name] += 1
        return self.new(f"{name}_{self._counts[name]}")
