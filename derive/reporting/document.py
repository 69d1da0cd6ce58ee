"""The one structure from which every format is written. A plain `str` is always text, never markup."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True)
class Math:
    text: str  # in the language of model and claims files
    latex: str

    @staticmethod
    def join(text: str, latex: str, parts: Sequence["Math"]) -> "Math":
        return Math(text.join(part.text for part in parts), latex.join(part.latex for part in parts))


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Strong:
    text: str


Inline = str | Math | Code | Strong
Text = tuple[Inline, ...]


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Equation:
    text: str
    lines: tuple[tuple[str, str], ...]  # in LaTeX, left and right of the place where lines are aligned
    # A result can be checked as a claim. A premise speaks of something that claims have no word for.
    role: Literal["result", "definition", "premise"] = "result"
    number: int | None = None

    def followed_by(self, text: str, latex: str) -> "Equation":
        *lines, (left, right) = self.lines
        return replace(self, text=self.text + text, lines=(*lines, (left, right + latex)))


@dataclass(frozen=True)
class Display:
    equations: tuple[Equation, ...]

    @property
    def lines(self) -> list[tuple[str, str]]:
        return [line for equation in self.equations for line in equation.lines]

    @property
    def labels(self) -> list[str]:
        """For each line, the number of the equation that ends on it, as in "(3)", or nothing."""
        return [
            f"({equation.number})" if equation.number and at == len(equation.lines) else ""
            for equation in self.equations
            for at in range(1, len(equation.lines) + 1)
        ]


@dataclass(frozen=True)
class Table:
    header: tuple[Text, ...]
    rows: tuple[tuple[Text, ...], ...]


@dataclass(frozen=True)
class Listing:
    text: str


@dataclass(frozen=True)
class Figure:
    name: str
    caption: Text
    svg: str
    png: Callable[[], bytes] = field(compare=False)  # drawn only for LaTeX, which cannot take SVG


@dataclass(frozen=True)
class Folded:
    """Closed until the reader opens it, in HTML."""

    summary: str
    blocks: tuple["Block", ...]


class Aside(Folded):
    """Closed in Markdown too, where its formulas are text: GitHub sets only so many on a page."""


@dataclass(frozen=True)
class Appendix(Folded):
    """In Markdown, a page of its own, whose file ends in this name."""

    name: str


Block = Heading | Paragraph | Display | Table | Listing | Figure | Folded


@dataclass(frozen=True)
class Document:
    title: str
    blocks: tuple[Block, ...]


def numbered(blocks: Iterable[Block]) -> tuple[Block, ...]:
    """With a number for each displayed equation that is not folded away, and is no definition of a name."""
    numbers = itertools.count(1)

    def with_number(equation: Equation) -> Equation:
        return equation if equation.role == "definition" else replace(equation, number=next(numbers))

    return tuple(Display(tuple(map(with_number, x.equations))) if isinstance(x, Display) else x for x in blocks)


def _flat(part: Inline | Text) -> Text:
    return part if isinstance(part, tuple) else (part,)


def text(template: str, *parts: Inline | Text) -> Text:
    """The template, which is ours, with a part in place of each {}. Users' text goes only into parts."""
    first, *others = template.split("{}")
    pieces = [first, *(piece for part, after in zip(parts, others, strict=True) for piece in (*_flat(part), after))]
    return tuple(piece for piece in pieces if piece != "")


def say(template: str, *parts: Inline | Text) -> Paragraph:
    return Paragraph(text(template, *parts))


def joined(sentences: Sequence[Text]) -> Paragraph:
    return say(" ".join(["{}"] * len(sentences)), *sentences)


def listed(parts: Iterable[Inline | Text], last: str = " and ") -> Text:
    """a, b and c"""
    items = list(parts)
    return text(last.join(", ".join(["{}"] * len(items)).rsplit(", ", 1)), *items)


def table(header: Sequence[Inline | Text], rows: Iterable[Sequence[Inline | Text]]) -> Table:
    return Table(tuple(map(_flat, header)), tuple(tuple(map(_flat, row)) for row in rows))


def sentence(phrase: str) -> str:
    """A message's cause, made to stand alone."""
    first_word = phrase.partition(" ")[0]
    opening = phrase[0].upper() if first_word.isalpha() and (len(first_word) > 1 or first_word == "a") else phrase[:1]
    return opening + phrase[1:] + ("" if phrase.endswith(".") else ".")


def rounded(number: float, digits: int = 4) -> str:
    """With no sign on 0, and no padding in the exponent."""
    return f"{number + 0.0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
