"""Formulas within the limits of GitHub's renderer, which shows an error in place of one that is past them.

The limits are not documented. By a third party's copy of the renderer, a formula costs one more than its opening
braces, and may cost 100; all those of a page may cost 2,000.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from derive.reporting.document import Display, Listing
from derive.reporting.formats.latex import aligned

FORMULA_LIMIT, PAGE_LIMIT = 100, 2000
Line = tuple[str, str]
Piece = TypeVar("Piece")


def _cost(latex: str) -> int:
    return latex.count("{") + 1


def _fewer_braces(latex: str) -> str:
    """Without the braces round a subscript or a superscript of one character."""
    return re.sub(r"(?<!\\)([_^])\{([A-Za-z0-9])\}", r"\1\2", latex)


def _fits(lines: list[Line]) -> bool:
    return _cost(_fewer_braces(aligned(lines))) <= FORMULA_LIMIT


@dataclass
class GitHubMathematics:
    """Of one page, from top to bottom. On a `crowded` page every brace that can be spared is left out."""

    crowded: bool
    spent: int = 0
    is_full: bool = False

    def inline(self, latex: str) -> str | None:
        """None if GitHub would not set it."""
        short = _fewer_braces(latex)
        return short if _cost(short) <= FORMULA_LIMIT and self._spend(_cost(short)) else None

    def displayed(self, display: Display) -> Iterator[str | Listing]:
        """As few formulas as the limit allows, and text for what GitHub would not set."""
        for equations in _packed(display.equations, lambda equation: equation.lines):
            # An equation that is too long for one formula goes on in the next.
            runs = _packed(Display(tuple(equations)).lines, lambda line: [line])
            formulas = [self._source(aligned(run)) for run in runs]
            if all(map(_fits, runs)) and self._spend(sum(map(_cost, formulas))):
                yield from formulas
            else:
                yield Listing("\n".join(equation.text for equation in equations))

    def _source(self, latex: str) -> str:
        return _fewer_braces(latex) if self.crowded or _cost(latex) > FORMULA_LIMIT else latex

    def _spend(self, cost: int) -> bool:
        self.spent += cost
        self.is_full = self.spent > PAGE_LIMIT
        return not self.is_full


def _packed(pieces: Iterable[Piece], lines_of: Callable[[Piece], Iterable[Line]]) -> list[list[Piece]]:
    """In order, as many together as fit in one formula."""
    groups: list[list[Piece]] = []
    for piece in pieces:
        if groups and _fits([line for member in (*groups[-1], piece) for line in lines_of(member)]):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    return groups
