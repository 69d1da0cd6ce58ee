"""Statements about a model, given without a file, as the claims file that would hold them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from derive.audit.entries import Entry, Excerpt
from derive.audit.latex import is_latex
from derive.audit.reading import MAX_CLAIMS, ClaimsFile
from derive.audit.rewriting import words
from derive.errors import InputError
from derive.language.syntax import parse_formula, shortened
from derive.model.changes import exact_values
from derive.model.reading import load_model
from derive.model.request import ModelRequest
from derive.model.writing import formula_as_text

_FREE = {"integers": ("n", "k"), "reals": ("z",)}


@dataclass(frozen=True)
class _Inline(Excerpt):
    """Keys that stand on no line."""

    def place(self, *landmarks: str) -> str:
        return self.name


def _words(formula: str, origin: _Inline) -> Iterable[str]:
    """In LaTeX, every letter that is no part of a macro may be a name."""
    if is_latex(formula):
        return re.sub(r"\\[A-Za-z]+", "", formula)
    with origin.at():
        return words(parse_formula(formula))


def as_claims_file(
    request: ModelRequest,
    statements: Sequence[str],
    integers: Sequence[str],
    reals: Sequence[str],
    assume: Sequence[str],
) -> ClaimsFile:
    """Each statement is its own id. In it n, k and z are free, unless those names are in use."""
    if not 0 < len(statements) <= MAX_CLAIMS or not all(isinstance(text, str) for text in statements):
        raise InputError(f"give 1 to {MAX_CLAIMS} statements, each as text")
    model, given, asked = load_model(request.source), request.overrides, request.load()
    at = {str(name): formula_as_text(value) for name, value in exact_values(asked, request.values).items()}
    keys = {
        "integers": list(integers),
        "reals": list(reals),
        "assume": list(assume),
        "at": at,
        "reduced": request.reduced,
        "fast": list(request.fast or ()),
        "time": request.time,
        "start": dict(given.start),
        "before": dict(given.before),
        "observe": [text if name is None else {name: text} for name, text in given.observe],
        "copies": given.copies,
        "approximation": given.approximation,
        "symbolic": given.symbolic,
    }
    shared = _Inline(model.name, "", {key: value for key, value in keys.items() if value})
    taken = {*map(str, asked.parameters), *dict(asked.definitions), *asked.states, *integers, *reals, request.time}
    taken |= {str(asked.time), *(str(variable.symbol) for variable in asked.extrinsic)}
    entries = []
    for text in dict.fromkeys(statements):
        own = _Inline(f"'{shortened(text)}'", "", {"statement": text})
        spoken = {word for formula in (text, *assume) for word in _words(formula, own)} - taken
        own.content.update({key: [name for name in names if name in spoken] for key, names in _FREE.items()})
        entries.append(Entry(text, own, shared, model, {}))
    return ClaimsFile(model.name, model.title, "", "", model, shared, {}, tuple(entries))
