"""Tokens as a row of atoms with their scripts, which is how TeX sees them. Nothing has a meaning yet."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from derive.language.latex.tokens import FONTS, Source, Token, tokens

MAX_NESTING = 40
FENCES = {
    "(": ")",
    "[": "]",
    r"\{": r"\}",
    r"\langle": r"\rangle",
    r"\lvert": r"\rvert",
    r"\lfloor": r"\rfloor",
    r"\lceil": r"\rceil",
}
_DECORATIONS = (
    "tilde hat overline underline dot ddot vec check breve mathbf mathcal mathbb mathscr mathfrak boldsymbol bm"
)
_ARGUMENTS = {r"\frac": 2, r"\binom": 2, r"\sqrt": 1, **{rf"\{name}": 1 for name in _DECORATIONS.split()}}
_INFIX = {r"\over": r"\frac", r"\choose": r"\binom", r"\atop": r"\atop"}
_CLOSERS = {*FENCES.values(), "}"}
_BRACES = {r"\underbrace": "_", r"\overbrace": "^"}  # with the sign of the label
OPERATORS = {"+", "-", "*", "/", "=", "<", ">", "<=", ">=", "!=", ",", ";", "&", r"\\"}


@dataclass(frozen=True)
class Atom:
    """`parts` are a macro's arguments, or the one row inside a fence or an environment. A prime is a superscript."""

    kind: Literal["symbol", "number", "word", "macro", "fence", "environment", "slot"]
    text: str
    parts: tuple["Row", ...] = ()
    sub: "Row" = ()
    sup: "Row" = ()
    upright: bool = field(default=False, compare=False)
    start: int = field(default=0, compare=False)
    spaced: bool = field(default=False, compare=False)
    gap: int = field(default=0, compare=False)

    def is_plain(self, *texts: str) -> bool:
        """Whether it is one of these symbols or words, with no script."""
        return self.kind in ("symbol", "word") and self.text in texts and not (self.sub or self.sup)

    @property
    def bare(self) -> "Atom":
        return replace(self, sub=(), sup=())


Row = tuple[Atom, ...]


def spelled(row: Row) -> str:
    """LaTeX for the row, with no font and no space. Rows that look alike are spelled alike."""
    return "".join(map(_spelled, row))


def _spelled(atom: Atom) -> str:
    if atom.kind == "fence":
        text = _ended(atom.text) + spelled(atom.parts[0]) + _ended(FENCES[atom.text])
    else:
        text = _ended(atom.text + "".join(f"{{{spelled(part)}}}" for part in atom.parts))
    return text + "".join(f"{sign}{{{spelled(row)}}}" for sign, row in (("_", atom.sub), ("^", atom.sup)) if row)


def _ended(text: str) -> str:
    return f"{text} " if re.fullmatch(r"\\[A-Za-z]+", text) else text


def split(row: Row, *separators: str) -> list[Row]:
    cuts = [at for at, atom in enumerate(row) if atom.is_plain(*separators)]
    return [row[low + 1 : high] for low, high in zip([-1, *cuts], [*cuts, len(row)], strict=True)]


def _column(fence: Atom) -> Atom:
    """Two entries above each other in parentheses are a binomial coefficient."""
    inside = fence.parts[0]
    if fence.text == "(" and len(inside) == 1 and inside[0] == inside[0].bare:
        is_matrix = inside[0].kind == "environment" and inside[0].text in ("array", "matrix", "pmatrix")
        rows = split(inside[0].parts[0], r"\\") if is_matrix else inside[0].parts if inside[0].text == r"\atop" else ()
        if len(rows) == 2:
            return replace(fence, kind="macro", text=r"\binom", parts=tuple(rows))
    return fence


def _as_word(row: Row, token: Token) -> Row:
    """One word or phrase, with the punctuation around it. A font around anything else changes nothing."""
    marks = [at for at, atom in enumerate(row) if not atom.is_plain(",", ".", ";")]
    if not marks:
        return row
    before, inner, after = row[: marks[0]], row[marks[0] : marks[-1] + 1], row[marks[-1] + 1 :]
    letters = [r"_" if atom.text == r"\_" else atom.text for atom in inner if atom == atom.bare and not atom.parts]
    if len(letters) < len(inner) or not re.fullmatch(r"[^\W\d][\w-]*", "".join(letters)):
        return row
    text = "".join(f" {letter}" if atom.spaced else letter for atom, letter in zip(inner, letters, strict=True)).strip()
    is_italic = token.text in (r"\mathit", r"\textit")
    word = Atom("word" if text[1:] else "symbol", text, upright=not is_italic, start=token.start, spaced=True)
    return (*before, word, *after)


def layout(source: Source) -> Row:
    return _Layout(source).row(())


class _Layout:
    def __init__(self, source: Source) -> None:
        self.source, self.tokens = source, tokens(source)
        self.at = self.depth = 0

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead].text if self.at + ahead < len(self.tokens) else ""

    def take(self) -> Token:
        if not self.peek():
            raise self.source.error("the formula ends too early", len(self.source.text))
        self.at += 1
        return self.tokens[self.at - 1]

    def row(self, closers: Collection[str], opening: Token | None = None) -> Row:
        """The atoms up to one of the closers, which is taken too; or with no `opening`, up to the end."""
        self.deeper(opening)
        atoms: list[Atom] = []
        while self.peek() and not self.closes(closers, atoms):
            if self.peek() in _CLOSERS - {r"\rvert"} or self.peek().startswith(r"\end{"):
                raise self.source.error(f"'{self.peek()}' closes nothing that is open here", self.take().start)
            gap, item = self.tokens[self.at].gap, self.item(atoms)
            atoms += [replace(item[0], gap=max(gap, item[0].gap)), *item[1:]] if item else []
        if opening:
            if not self.peek():
                raise self.source.error(f"'{opening.text}' is never closed", opening.start)
            self.take()
        self.depth -= 1
        for at, atom in enumerate(atoms):
            if atom.is_plain(*_INFIX):
                parts = (tuple(atoms[:at]), tuple(atoms[at + 1 :]))
                return (Atom("macro", _INFIX[atom.text], parts, start=atom.start),)
        return tuple(atoms)

    def deeper(self, opening: Token | None) -> None:
        self.depth += 1
        if opening and self.depth > MAX_NESTING:
            raise self.source.error(
                f"LaTeX may be nested {MAX_NESTING} deep; name its parts under [define]", opening.start
            )

    def closes(self, closers: Collection[str], atoms: list[Atom]) -> bool:
        # A bar that follows an operator opens.
        return self.peek() in closers and (self.peek() != "|" or bool(atoms and atoms[-1].text not in OPERATORS))

    def item(self, earlier: list[Atom]) -> Row:
        """An atom with its scripts; or what a group holds, for braces are invisible."""
        token = self.tokens[self.at]
        if token.text == r"\right.":  # a bracket that is closed on a later line
            self.take()
            return ()
        if token.text in ("_", "^", "'") and earlier:  # after a space, or a group that has ended
            earlier[-1] = self.scripted(earlier[-1])
            return ()
        atoms = self.bars(earlier) if token.text in ("|", r"\rvert") else self.nucleus(whole_number=True)
        if self.peek() not in ("_", "^", "'"):
            self.check_braces(atoms, earlier, token)
            return atoms
        if len(atoms) != 1:
            if not atoms:
                raise self.source.error("a script stands on nothing", self.take().start)
            shown = spelled(atoms)
            raise self.source.ambiguous(f"a script of all of ({shown})", "of its last symbol", token.start)
        (atom,) = atoms
        if atom.sup and token.text == "{":
            atom = Atom("fence", "(", (atoms,), start=token.start)
        return (self.scripted(atom),)

    def check_braces(self, group: Row, earlier: list[Atom], token: Token) -> None:
        """Around a sum, as in c/{a + b}, they are meant as brackets and print as nothing."""
        loose = OPERATORS - {"*", "/"}
        is_held = bool(earlier) and earlier[-1].text not in loose - {"-"}
        is_held |= self.peek() not in {*loose, *_CLOSERS, "", ".", r"\right."} and not self.peek().startswith(r"\end")
        if is_held and any(atom.is_plain("+", "-") for atom in group[1:]):
            raise self.source.ambiguous(f"({spelled(group)})", "the same with no brackets, as it prints", token.start)

    def bars(self, earlier: list[Atom]) -> Row:
        """An absolute value; or the bar before a variable's value, a condition, or the argument of a pFq."""
        token = self.take()
        if (
            self.peek() == "_"
            or token.text != "|"
            or not self.has_partner()
            or any(x.kind == "environment" or x.text == r"\atop" for x in earlier[-1:])
        ):
            return (Atom("symbol", "|", start=token.start),)
        for atom in reversed(earlier[:-1] if earlier and earlier[-1].text == r"\lvert" else earlier):
            if atom.text in OPERATORS:
                break
            if atom.kind == "fence" and self.source.text[atom.start] == "|" and atom is not earlier[-1]:
                raise self.source.ambiguous("|a| b |c|", "|a |b| c|", token.start, r"write \left| and \right|")
        return (Atom("fence", r"\lvert", (self.row(("|",), token),), start=token.start),)

    def has_partner(self) -> bool:
        """Whether another bar follows within the brackets that are open."""
        depth = 0
        for token in self.tokens[self.at :]:
            if token.text == "|" and not depth:
                return True
            depth += (token.text in ("(", "[", "{", r"\{")) - (token.text in (")", "]", "}", r"\}"))
            if depth < 0:
                return False
        return True  # outside all brackets it is an absolute value that is never closed

    def scripted(self, atom: Atom) -> Atom:
        while (sign := self.peek()) in ("_", "^", "'"):
            token = self.take()
            script = (Atom("symbol", r"\prime", start=token.start),) if sign == "'" else self.argument()
            only_primes = all(each.is_plain(r"\prime") for each in atom.sup)
            if not script or (atom.sub if sign == "_" else not only_primes):
                raise self.source.error("a script is empty, or stands twice", token.start)
            atom = replace(atom, sub=script) if sign == "_" else replace(atom, sup=atom.sup + script)
        return atom

    def argument(self, is_last: bool = True) -> Row:
        """Without braces, it is one token."""
        token = self.tokens[min(self.at, len(self.tokens) - 1)]
        if self.peek() in (*FENCES, *_CLOSERS, "_", "^"):
            raise self.source.error("put braces around this script or argument", token.start)
        self.deeper(token)
        argument = self.nucleus(whole_number=False)
        self.depth -= 1
        if is_last and token.text.isdigit() and self.peek().isdigit() and not self.tokens[self.at].spaced:
            whole, product = f"{{{token.text}{self.peek()}}}", f"a product with {self.peek()}"
            raise self.source.ambiguous(whole, product, token.start, "add braces")
        return argument

    def nucleus(self, whole_number: bool) -> Row:
        token = self.take()
        text = token.text
        atom = Atom("symbol", text, start=token.start, spaced=token.spaced)
        if text == "{":
            return self.word(token, opened=True) if self.peek() in (r"\rm", r"\it") else self.row(("}",), token)
        if text in _BRACES:
            inside = self.argument()
            if self.peek() == _BRACES[text]:
                self.take()
                self.argument()
            return inside
        if text == r"\dd":
            return (replace(atom, text="d", upright=True),)
        if text in FONTS:
            return self.word(token, opened=False)
        if text == r"\{" and self.peek().startswith(r"\begin{"):
            return (self.system(),)
        if text in FENCES:
            return (_column(replace(atom, kind="fence", parts=(self.row((FENCES[text],), token),))),)
        if text.startswith(r"\begin{"):
            inner = self.environment(token)
            return (
                _column(replace(atom, kind="fence", text="(", parts=((inner,),))) if inner.text == "pmatrix" else inner,
            )
        if text in _ARGUMENTS:
            degree = [self.row(("]",), self.take())] if text == r"\sqrt" and self.peek() == "[" else []
            arguments = [self.argument(is_last=not later) for later in reversed(range(_ARGUMENTS[text]))]
            return (replace(atom, kind="macro", parts=(*arguments, *degree)),)
        if re.fullmatch(r"[0-9]", text) or (text == "." and re.fullmatch(r"[0-9]", self.peek())):
            number = re.compile(r"[0-9]*\.?[0-9]+" if whole_number else ".").match(self.source.text, token.start)
            if number is None:
                raise self.source.error("this is no number", token.start)
            while self.peek() and self.tokens[self.at].start < number.end():
                self.take()
            return (replace(atom, kind="number", text=number[0]),)
        return (replace(atom, kind="slot"),) if re.fullmatch(r"#\d", text) else (atom,)

    def word(self, token: Token, opened: bool) -> Row:
        """Upright text, in which $ signs go back to mathematics."""
        if opened or self.peek() == "*":
            self.take()
        pieces = split(self.row(("}",), token) if opened else self.argument(), "$")
        if not len(pieces) % 2:
            raise self.source.error("a $ in this text is never closed", token.start)
        return tuple(atom for at, piece in enumerate(pieces) for atom in (piece if at % 2 else _as_word(piece, token)))

    def environment(self, token: Token) -> Atom:
        name = token.text.removeprefix(r"\begin{").removesuffix("}")
        if name in ("aligned", "alignedat", "gathered", "array") and self.peek() + self.peek(2) == "[]":
            self.at += 3 * (self.peek(1) in "tbc")  # its vertical position
        if name in ("array", "alignat", "alignedat"):  # the columns
            self.argument()
        return Atom("environment", name, (self.row((rf"\end{{{name}}}",), token),), start=token.start)

    def system(self) -> Atom:
        """An environment behind a brace."""
        atom = self.environment(self.take())
        if self.peek() != r"\right.":
            raise self.source.error(r"close the brace before this environment with \right.", atom.start)
        self.take()
        return replace(atom, text="cases")
