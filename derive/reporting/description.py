"""library/NAME.report.toml: a paper's notation, and the parts of its report. Any library model may have one."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from derive.derivation import Derivation
from derive.language.meaning import Scope, read_value
from derive.language.syntax import parse_formula
from derive.library import FOLDER, library_names
from derive.model.records import Model
from derive.reporting.document import Code, Inline, Text
from derive.reporting.mathematics.notation import Notation
from derive.reporting.sheet import Sheet

FIGURES = ("law", "course", "correlation")
Part = Mapping[str, Any]  # a table of the file; docs/reports.md has its keys


@dataclass(frozen=True)
class Description:
    title: str = ""
    names: Mapping[str, str] = field(default_factory=dict)  # beside those that the model defines
    notation: Mapping[str, str] = field(default_factory=dict)
    in_time: Mapping[str, str] = field(default_factory=dict)
    reduced: Mapping[str, str] = field(default_factory=dict)
    full: Mapping[str, str] = field(default_factory=dict)
    errata: Mapping[str, Part] = field(default_factory=dict)  # by claim: a `heading`, and a `text` for its note
    example: Mapping[str, Any] = field(default_factory=dict)  # values at which the law is drawn
    figures: Sequence[str] = FIGURES  # those that are drawn at the example
    part: list[Part] = field(default_factory=list)

    def notation_for(self, model: Literal["reduced", "full"] | None) -> Notation:
        """None leaves out the forms that hold only in the reduced or in the full model's derivation."""
        special = {"reduced": self.reduced, "full": self.full, None: {}}[model]
        return Notation({**self.notation, **special}, self.in_time)

    def sheet(self, derivation: Derivation, own_notation: bool = True) -> Sheet:
        """Without `own_notation`, each name looks as it does in the model file."""
        reduced = derivation.reduction is not None
        parameters = {parameter.name: parameter for parameter in (*derivation.full.parameters, *derivation.values)}
        names = {label: read_value(meant, Scope(parameters)) for label, meant in self.names.items()}
        if not reduced:  # a ratio of fast rates means something only in the limit
            names = {label: meant for label, meant in names.items() if not meant.has(*derivation.full.fast)}
        return Sheet(derivation, names, self.notation_for("reduced" if reduced else "full") if own_notation else None)


def describe(model: Model) -> Description:
    path = FOLDER / f"{model.source}.report.toml"
    if model.source not in library_names() or not path.exists():
        return Description()
    return Description(**tomllib.loads(path.read_text(encoding="utf-8")))


def prose(source: str, notation: Notation) -> Text:
    """A description's text, in which $...$ holds a formula of the claims language, and `...` code."""

    def inline(piece: str) -> Inline:
        if piece.startswith("$"):
            return notation.math(parse_formula(piece[1:-1]))
        return Code(piece[1:-1]) if piece.startswith("`") else piece

    return tuple(inline(piece) for piece in re.split(r"(\$.*?\$|`.*?`)", " ".join(source.split())) if piece)
