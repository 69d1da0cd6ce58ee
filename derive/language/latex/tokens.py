"""LaTeX source as tokens. Only what cannot change a formula is passed over: spaces, sizes and labels."""

import re
from dataclasses import dataclass

from derive.errors import InputError
from derive.language.latex.symbols import GREEK_LETTERS
from derive.language.syntax import MAX_LENGTH

FONTS = {
    rf"\{font}"
    for font in (
        "mathrm",
        "text",
        "textrm",
        "textnormal",
        "mbox",
        "operatorname",
        "mathit",
        "textit",
        "mathsf",
        "mathtt",
    )
}
_SPACES = (
    r"\s+|~|\\[,;:!> \n]|\\(?:q?quad|enspace|(?:neg)?(?:thin|med|thick)space)(?![A-Za-z])|\\hspace\*?\{[^{}]*\}"
    r"|\\m?kern\s*-?[\d.]+\s*(?:mu|pt|em)"
)
QUAD = 18  # widths are in TeX's math units
_WIDTHS = {r"\,": 3, r"\:": 4, r"\;": 5, "\\ ": 6, "~": 6, r"\enspace": 9, r"\quad": QUAD, r"\qquad": 2 * QUAD}
_SILENT = (
    r"\\(?:displaystyle|textstyle|scriptstyle|limits|nolimits|nonumber|notag|boxed|middle|[bB]igg?[lrm]?)(?![A-Za-z])"
    r"|\\(?:scriptscriptstyle|scriptsize|footnotesize|small|tiny|mathop|mathstrut|allowbreak)(?![A-Za-z])"
    r"|\\(?:label|tag\*?|color|textcolor)\{[^{}]*\}|\\eqno\s*\([\w.]+\)|%[ \t]*(?=\n|$)"
)
_DIGIT = r"\s*(?:\d|\{\d\})"
_NOTHING = r"(?:\\(?:mbox|text|[vh]?phantom))?\{\s*\}|\{\\vphantom\{\w\}\}"
_SERIES = (
    rf"(?:(?:{_NOTHING})?_{_DIGIT}|\{{(?:\{{\}})?_{_DIGIT}\}}|\\prescript\{{\}}{_DIGIT})\s*(?:\\!\s*)?"
    rf"(?:F|(?:\\(?:mathrm|text|operatorname))?\{{(?:\\rm\s+)?F\}})\s*_{_DIGIT}"
)
_TOKEN = re.compile(
    rf"(?P<space>{_SPACES})|(?P<silent>{_SILENT})"
    rf"|(?P<series>{_SERIES})"
    r"|(?P<null>\\(?:left|right)\s*\.)|(?P<side>\\m?(?:left|right)(?![A-Za-z]))"
    r"|(?P<newline>\\\\(?:\[-?[\d.]+\s*(?:pt|ex|em|mm|cm)\])?)"
    r"|\\(?:begin|end)\s*\{[A-Za-z]+\*?\}|\\not=|\\[A-Za-z]+|\\.|\#\d|:=|<=|>=|\.\.\.|.",
    re.DOTALL,
)
_SPELLINGS = {
    "<=": r"\leq \le \leqslant ≤",
    ">=": r"\geq \ge \geqslant ≥",
    "!=": r"\neq \ne \not= ≠",
    "<": r"\lt",
    ">": r"\gt",
    "=": r"\equiv := \coloneqq \triangleq",
    "*": r"\cdot \times \ast × ·",
    "/": r"\div \slash",
    "-": "−",
    "|": r"\vert \mid",
    "[": r"\lbrack",
    "]": r"\rbrack",
    r"\{": r"\lbrace",
    r"\}": r"\rbrace",
    r"\to": r"\rightarrow \longrightarrow →",
    r"\infty": "∞",
    r"\frac": r"\dfrac \tfrac \cfrac \nicefrac \sfrac",
    r"\binom": r"\dbinom \tbinom",
    r"\dots": r"\ldots \cdots \dotsc ... …",
    r"\log": r"\ln",
    r"\tilde": r"\widetilde",
    r"\hat": r"\widehat",
    r"\overline": r"\bar",
    r"\implies": r"\Rightarrow \Longrightarrow",
    r"\iff": r"\Leftrightarrow \Longleftrightarrow",
    r"\land": r"\wedge",
    r"\lor": r"\vee",
    r"\neg": r"\lnot",
}
_SYNONYMS = GREEK_LETTERS | {other: usual for usual, others in _SPELLINGS.items() for other in others.split()}
# Where a side is given, these are brackets and not relations.
_SIDED = {
    (r"\left", "|"): r"\lvert",
    (r"\right", "|"): r"\rvert",
    (r"\left", "<"): r"\langle",
    (r"\right", ">"): r"\rangle",
}


@dataclass(frozen=True)
class Token:
    text: str
    start: int
    end: int
    spaced: bool  # whether a space of any kind precedes it
    gap: int  # how wide that space is set


@dataclass(frozen=True)
class Source:
    """The text, for messages that show a place in it."""

    text: str

    def error(self, message: str, position: int) -> InputError:
        before, after = self.text[max(position - 30, 0) : position], self.text[position : position + 30]
        excerpt = " ".join(f"{'...' if position > 30 else ''}{before} >>> {after}".split())
        return InputError(f"at character {position + 1} of the LaTeX, '{excerpt}': {message}")

    def ambiguous(self, first: str, second: str, position: int, advice: str = "add parentheses") -> InputError:
        return self.error(f"ambiguous: this may be {first} or {second}; {advice}", position)


def tokens(source: Source) -> list[Token]:
    text = source.text
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula may have {MAX_LENGTH} characters; this one has {len(text)}")
    position, end = _inside_delimiters(text)
    found: list[Token] = []
    spaced, skipped, side, gap = False, False, "", 0
    while position < end:
        match = _TOKEN.match(text, position, end)
        assert match
        word, kind, position = match[0], match.lastgroup, match.end()
        # In a_1F_1(z), the first subscript is that of a.
        if kind == "series" and word[0] == "_" and found and not skipped and _takes_subscript(found[-1].text):
            word, kind, position = "_", None, match.start() + 1
        if kind in ("space", "silent", "side"):
            spaced |= kind == "space"
            skipped |= kind == "space" and not word.isspace()
            gap += QUAD if re.match(r"\\hspace\*?\{\s*[\d.]", word) else _WIDTHS.get(word, 0)
            side = word.replace(r"\m", "\\") if kind == "side" else side
            continue
        if word == "%":
            raise source.error("remove the comment, or write a percentage as a fraction", match.start())
        if kind == "series":
            word = "F".join(re.findall(r"\d", word))
        word = r"\\" if kind == "newline" else re.sub(r"[\s*]", "", word) if word[1:2].isalpha() else word
        word = _SYNONYMS.get(word, word)
        found.append(Token(_SIDED.get((side, word), word), match.start(), position, spaced, gap))
        spaced, skipped, side, gap = False, False, "", 0
    return found


def _takes_subscript(text: str) -> bool:
    return text.isalpha() or text in GREEK_LETTERS.values() or text == "'"


def _inside_delimiters(text: str) -> tuple[int, int]:
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    for opening, closing in (("$$", "$$"), ("$", "$"), (r"\[", r"\]"), (r"\(", r"\)")):
        if text.startswith(opening, start) and text.endswith(closing, start + len(opening), end):
            return start + len(opening), end - len(closing)
    return start, end
