"""A whole LaTeX document that pdflatex compiles with its base packages."""

import re
import unicodedata
from collections.abc import Sequence

from derive.files import BANNER, one_line
from derive.language.latex.symbols import GREEK_LETTERS
from derive.reporting import document as doc
from derive.reporting.document import Block, Document, Inline, Text

_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper, margin=2cm]{geometry}
\usepackage{amsmath, amssymb, graphicx, longtable}
% A display that is wider than the page is scaled down to it.
\newsavebox{\display}
\newcommand{\fitted}[1]{\sbox{\display}{$\displaystyle #1$}%
  \[ \ifdim\wd\display>\linewidth \resizebox{\linewidth}{!}{\usebox{\display}} \else \usebox{\display} \fi \]}
\newcommand{\fit}[1]{\sbox{\display}{$\displaystyle #1$}%
  \ifdim\wd\display>0.92\linewidth \resizebox{0.92\linewidth}{!}{\usebox{\display}} \else \usebox{\display} \fi}
\allowdisplaybreaks
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\renewcommand{\arraystretch}{1.5}
\sloppy"""
LABEL = " && "  # between a line and its number
_MOST_LINES = 12  # of a display, which cannot be broken between pages
_ESCAPES = {
    **{character: "\\" + character for character in "#%&_"},
    **{character: rf"\texttt{{\char{ord(character)}}}" for character in '\\{}^~$"`'},
    **{character: rf"\ensuremath{{{character}}}" for character in "<>|"},
    **{character: f"{{{character}}}" for character in "[]*"},  # a line break would take them for its options
}
_SIGNS = {
    **{letter: rf"\ensuremath{{{macro}}}" for letter, macro in GREEK_LETTERS.items()},
    **dict(zip("–—‘’“”\xa0", ("--", "---", "`", "'", "``", "''", "~"), strict=True)),
    **dict(zip("ßæÆøØœŒłŁ", (r"\ss", r"\ae", r"\AE", r"\o", r"\O", r"\oe", r"\OE", r"\l", r"\L"), strict=True)),
    **dict(zip("−×≤≥→", ("$-$", r"$\times$", r"$\leq$", r"$\geq$", r"$\to$"), strict=True)),
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def aligned(lines: Sequence[tuple[str, str]]) -> str:
    if len(lines) == 1:
        return " ".join(lines[0]).strip().replace(LABEL, r" \qquad ")
    rows = " \\\\\n".join(f"{left} &{right}".strip() for left, right in lines)
    return f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}"


def as_latex(document: Document) -> str:
    body = "\n\n".join([rf"\section*{{{_escaped(document.title)}}}", *map(_block, document.blocks)])
    # Formulas hold other letters only inside \text, so one spelling serves both modes.
    body = re.sub(r"[^\x00-\x7f]", lambda found: f"{{{_in_ascii(found[0])}}}", body)
    return f"% {BANNER}\n{_PREAMBLE}\n\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"


def _in_ascii(character: str) -> str:
    """A letter that the base fonts lack is shown by its code, so that nothing is dropped unseen."""
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{base}}}"
    return _SIGNS.get(character, f"[U+{ord(character):04X}]")


def _escaped(text: str) -> str:
    # A line of TeX input has a limited length.
    escaped = [_ESCAPES.get(character, character) for character in one_line(text)]
    return "%\n{}".join("".join(escaped[start : start + 500]) for start in range(0, len(escaped), 500))


def _inline(part: Inline) -> str:
    match part:
        case doc.Math(_, latex):
            return f"${latex}$"
        case doc.Code(text):
            return rf"\texttt{{{_escaped(text)}}}"
    return _escaped(part if isinstance(part, str) else part.text)


def _text(text: Text) -> str:
    return "".join(map(_inline, text))


def _block(block: Block) -> str:
    match block:
        case doc.Heading(text):
            return rf"\subsection*{{{_escaped(text)}}}"
        case doc.Paragraph(text):
            return _text(text)
        case doc.Display(equations) if any(block.labels):
            rows = (
                f"\\fit{{\n{aligned(x.lines)}\n}}" + (rf" \tag{{{x.number}}}" if x.number else "") for x in equations
            )
            return "\\begin{gather*}\n" + " \\\\\n".join(rows) + "\n\\end{gather*}"
        case doc.Display():
            parts = (block.lines[start : start + _MOST_LINES] for start in range(0, len(block.lines), _MOST_LINES))
            return "\n".join(f"\\fitted{{\n{aligned(part)}\n}}" for part in parts)
        case doc.Listing(text):
            return "\\\\\n".join(_inline(doc.Code(line)) for line in text.splitlines() if line.strip())
        case doc.Folded(summary, blocks):
            opening = rf"\emph{{{_escaped(summary)}.}}"
            return "\n\n".join([r"\begingroup\small", opening, *map(_block, blocks), r"\endgroup"])
        case doc.Figure(_, caption):
            return f"A figure of the HTML report stands here. {_text(caption)}"
        case doc.Table(header, rows):
            first, *others = (" & ".join(map(_text, row)) + r" \\" for row in (header, *rows))
            begin = rf"\begin{{longtable}}{{{'l' * len(header)}}}"
            return "\n".join([begin, first, r"\hline", *others, r"\end{longtable}"])
