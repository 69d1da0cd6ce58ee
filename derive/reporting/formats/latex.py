"""A whole LaTeX document that pdflatex compiles with its base packages."""

import re
import unicodedata
from collections.abc import Sequence

from derive.files import BANNER, one_line
from derive.language.latex.symbols import GREEK_LETTERS
from derive.reporting import document as doc
from derive.reporting.document import Block, Document, Inline, Text
from derive.reporting.formats.terminal import plain

_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper, margin=2cm]{geometry}
\usepackage{amsmath, amssymb, graphicx, longtable}
% \leftsides leaves the rest of the page to the right sides of a display, and \fit scales a wider one down to it.
\newsavebox{\side}
\newlength{\room}
\newcommand{\leftsides}[1]{\sbox{\side}{$\begin{gathered}#1\end{gathered}$}%
  \setlength{\room}{\dimexpr\linewidth-\wd\side-3em}}
\newcommand{\fit}[1]{\sbox{\side}{$\displaystyle {}#1$}%
  \ifdim\wd\side>\room \resizebox{\room}{!}{\usebox{\side}}\else\usebox{\side}\fi}
\allowdisplaybreaks[2]
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\renewcommand{\arraystretch}{1.25}
\sloppy"""
LABEL = " && "  # between a line and its number
_LONGEST_LEFT = 120  # characters of LaTeX; a longer left side is scaled with the right one
_TABLE_WIDTH = 105  # characters; in a wider table, long cells are wrapped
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


def image_file(stem: str, figure: doc.Figure) -> str:
    """With only those characters that every TeX takes in a file's name."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda other: f"-{ord(other[0]):x}-", f"{stem}-{figure.name}") + ".png"


def as_latex(document: Document, stem: str = "") -> str:
    """`stem` begins the names of the figures' files."""
    body = _blocks((doc.Heading(document.title, 1), *document.blocks), stem)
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
            # Typed formulas have few spaces, so a line may also end before a macro or a factor.
            return r"\texttt{" + r"\allowbreak{}".join(map(_escaped, re.split(r"(?=[\\*])", text))) + "}"
        case doc.Strong(text):
            return rf"\textbf{{{_escaped(text)}}}"
    return _escaped(part)


def _text(text: Text) -> str:
    return "".join(map(_inline, text))


def _blocks(blocks: Sequence[Block], stem: str) -> str:
    """A display belongs to the paragraph before it, so that no page ends between the two."""
    return "".join(("\n" if isinstance(x, doc.Display) else "\n\n") + _block(x, stem) for x in blocks).lstrip()


def _block(block: Block, stem: str) -> str:
    match block:
        case doc.Heading(text, level):
            return rf"\{'sub' * (level - 1)}section*{{{_escaped(text)}}}"
        case doc.Paragraph(text):
            return _text(text)
        case doc.Display():
            return _display(block)
        case doc.Listing(text):
            lines = (_inline(doc.Code(line)) for line in text.splitlines() if line.strip())
            return r"{\raggedright " + "\\\\\n".join(lines) + r"\par}\nopagebreak"
        case doc.Folded(summary, blocks):
            opening = rf"\emph{{{_escaped(summary)}.}}\nopagebreak"
            page = [r"\clearpage"] if isinstance(block, doc.Appendix) else []
            return "\n\n".join([*page, r"\begingroup\small", opening, _blocks(blocks, stem), r"\endgroup"])
        case doc.Figure(_, caption):
            image = rf"\includegraphics[scale=0.75]{{{image_file(stem, block)}}} \\*"
            return "\n".join([r"\begin{center}", image, rf"\small {_text(caption)}", r"\end{center}"])
        case doc.Table(header, rows):
            columns = _columns(block)
            cells = (zip(columns, map(_text, row), strict=True) for row in (header, *rows))
            set_cells = ((cell if kind == "l" else rf"\raggedright {cell}" for kind, cell in row) for row in cells)
            first, *others = (" & ".join(row) + r" \tabularnewline" for row in set_cells)
            begin = rf"\begin{{longtable}}{{{''.join(columns)}}}"
            return "\n".join([begin, first, r"\hline\endhead", *others, r"\end{longtable}"])


def _display(display: doc.Display) -> str:
    lines = [("", f"{left} {right}") if len(left) > _LONGEST_LEFT else (left, right) for left, right in display.lines]
    tags = (rf" \tag{{{label[1:-1]}}}" if label else "" for label in display.labels)
    rows = (rf"{left} &\fit{{{right}}}{tag}".strip() for (left, right), tag in zip(lines, tags, strict=True))
    lefts = " \\\\\n".join(dict.fromkeys(left for left, _ in lines if left))
    return f"\\leftsides{{{lefts}}}%\n\\begin{{align*}}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"


def _columns(table: doc.Table) -> list[str]:
    """Where the table is too wide, the columns that are wider than their share divide what the others leave."""
    widths = [max(len(plain(cell)) for cell in column) + 3 for column in zip(table.header, *table.rows, strict=True)]
    if sum(widths) <= _TABLE_WIDTH:
        return ["l"] * len(widths)
    share = _TABLE_WIDTH / len(widths)
    left = 1 - sum(width for width in widths if width <= share) / _TABLE_WIDTH
    scale = left / sum(width for width in widths if width > share)
    return [rf"p{{\dimexpr{x * scale:.3f}\linewidth-2\tabcolsep}}" if x > share else "l" for x in widths]
