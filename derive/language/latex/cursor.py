"""A place in a row of atoms, with the names that hold there."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from derive.errors import InputError
from derive.language.latex.layout import Atom, Row, spelled
from derive.language.latex.tokens import Source
from derive.language.latex.vocabulary import DECLARED, NOTATION, Vocabulary, WrittenForm
from derive.language.names import unused_name
from derive.language.syntax import KEYWORDS, Node

MAX_NESTING = 45


@dataclass
class Cursor:
    """The grammar's rules call one another in a ring, so the three that open it are fields."""

    source: Source
    vocabulary: Vocabulary
    formula: Callable[["Cursor"], Node]
    term: Callable[["Cursor"], Node]
    factor: Callable[["Cursor"], Node]
    row: Row = ()
    at: int = 0
    bound: tuple[WrittenForm, ...] = ()  # indices and variables of integration, the innermost last
    depth: int = 0
    near: int = 0  # where an empty row stands in the source

    @property
    def next(self) -> Atom | None:
        return self.row[self.at] if self.at < len(self.row) else None

    @property
    def position(self) -> int:
        return self.row[min(self.at, len(self.row) - 1)].start if self.row else self.near

    def sees(self, *texts: str) -> bool:
        return self.next is not None and self.next.is_plain(*texts)

    def take(self) -> Atom:
        if self.next is None:
            raise self.error("a number or a symbol is missing after this" if self.row else "this is empty")
        self.at += 1
        return self.row[self.at - 1]

    def error(self, message: str) -> InputError:
        return self.source.error(message, self.position)

    def inside(self, row: Row, *bound: WrittenForm) -> "Cursor":
        if self.depth >= MAX_NESTING:
            raise self.error(f"LaTeX may be nested {MAX_NESTING} deep; name its parts under [define]")
        return replace(self, row=row, at=0, bound=self.bound + bound, depth=self.depth + 1, near=self.position)

    def read(self, row: Row, *bound: WrittenForm) -> Node:
        """All of another row, such as a script."""
        inner = self.inside(row, *bound)
        node = self.formula(inner)
        if inner.next is not None:
            raise inner.error(f"unexpected '{spelled((inner.next.bare,)).strip()}'")
        return node

    def onward(self, rule: Callable[["Cursor"], Node], *bound: WrittenForm) -> Node:
        """What follows an operator in this row."""
        inner = self.inside(self.row, *bound)
        inner.at = self.at
        node = rule(inner)
        self.at = inner.at
        return node

    def binding(self, row: Row) -> WrittenForm:
        """The variable that a sum, an integral or a limit binds. It need not be declared."""
        text = spelled(row)
        for form in (*reversed(self.bound), *self.vocabulary.forms):
            if form.tier <= DECLARED and "/" not in form.key and spelled(form.pattern) == text:
                return form._replace(tier=NOTATION)
        name = re.sub(r"[\\{}_^ ]", "", text)
        if len(row) != 1 or row[0].kind not in ("symbol", "word") or not name.isidentifier():
            raise self.source.error(f"'{text}' cannot be a variable", row[0].start if row else self.position)
        taken = {*self.vocabulary.values, *self.vocabulary.defined, *self.vocabulary.states, *KEYWORDS, "inf", "pi"}
        return WrittenForm(unused_name(name, taken | {form.key for form in self.bound}), row, NOTATION)
