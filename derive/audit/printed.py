"""What `derive solve` prints, as claims."""

import re
from collections.abc import Iterator
from contextlib import suppress

from derive.errors import InputError
from derive.language.syntax import Node, parse_formula
from derive.model.records import Model

_INTEGERS = re.compile(r"[njk]|n_\d+")
_REALS = re.compile(r"[xyz]|z_\d+|tau|omega")
_NUMBER = re.compile(r"^\s*\(\d+\)(?:\s+(?=[\w(])(?!(?:and|or|iff|implies)\b)|  (?=-\S))")
_BINDERS = ("sum", "product", "integral", "limit", "subs", "root", "positive_root")
_OF_SPECIES = ("mean", "variance", "fano", "covariance", "autocovariance", "autocorrelation", "spectrum")


def as_statement(line: str) -> str:
    """A printed line may begin with its number, and end in "for" and its condition, and in a decimal value.

    Any other text is left as it is.
    """
    line = _NUMBER.sub("", line)
    with suppress(InputError):
        parse_formula(line)
        return line
    equation, *condition = re.split(r"\s+for\s+", re.sub(r"\s+\(about [-+.e\d]+\)\s*$", "", line), maxsplit=1)
    return f"({condition[0].strip()}) implies {equation.strip()}" if condition else equation


def value_names(node: Node, model: Model) -> Iterator[str]:
    """The names that stand for a value or a function: not those that are bound, nor a species as a label."""
    inner = [list(value_names(child, model)) for child in node.children]
    if node.kind in ("name", "call"):
        yield node.text
    if node.kind == "call" and node.text in _BINDERS and len(inner) > 2:
        inner = [[name for name in inner[0] if name not in inner[1]], *inner[2:]]
    if node.kind == "call" and (node.text in (*_OF_SPECIES, "expectation") or node.text.startswith("passage_")):
        labels = {*map(str, model.species), *(channel.name for channel in model.observation.channels)}
        inner = [[name for name in names if name not in labels] for names in inner]
    for names in inner:
        yield from names


def free_variables(names: set[str], model: Model) -> dict[str, list[str]]:
    """Of some names that the model does not declare, the counts, and the points, lags and frequencies."""
    species = set(map(str, model.species))
    integers = sorted(name for name in names if name in species or _INTEGERS.fullmatch(name))
    return {"integers": integers, "reals": sorted(name for name in names - species if _REALS.fullmatch(name))}
