"""Plain text, with formulas in the language of model and claims files."""

import textwrap
from collections.abc import Iterable

from derive.files import one_line
from derive.reporting import document as doc
from derive.reporting.document import Block, Document, Inline, Text

WIDTH = 100
_GLUE = "\N{NO-BREAK SPACE}"


def plain(text: Text, gap: str = " ") -> str:
    """`gap` stands for the spaces in a formula."""

    def written(part: Inline) -> str:
        match part:
            case doc.Math(formula):
                return formula.replace(" == ", " = ").replace(" ", gap)
            case doc.Code(code):
                return f"'{one_line(code)}'"
        return one_line(part if isinstance(part, str) else part.text)

    return "".join(map(written, text))


def as_terminal(document: Document, numbers: bool = False) -> str:
    """With `numbers`, those of the equations stand in the left margin, where a long line cannot hide them."""
    title = one_line(document.title)
    return (
        "\n\n".join([f"{title}\n{'=' * min(len(title), WIDTH)}", *(_block(x, numbers) for x in document.blocks)]) + "\n"
    )


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}".rstrip() for line in lines)


def _block(block: Block, numbers: bool) -> str:
    match block:
        case doc.Heading(text):
            return f"{text}\n{'-' * len(text)}"
        case doc.Paragraph(text):
            wrapped = textwrap.fill(plain(text, _GLUE), WIDTH, break_long_words=False, break_on_hyphens=False)
            return wrapped.replace(_GLUE, " ")
        case doc.Display(equations) if numbers:
            margins = (f"({equation.number})" if equation.number else "" for equation in equations)
            texts = (equation.text.replace("\n", "\n  ") for equation in equations)  # a matrix has several lines
            return "\n".join(f"{margin:>4}  {text}" for margin, text in zip(margins, texts, strict=True))
        case doc.Display(equations):
            return _indented(equation.text for equation in equations)
        case doc.Table(header, rows):
            cells = [list(map(plain, row)) for row in (header, *rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            return _indented("   ".join(map(str.ljust, row, widths)) for row in cells)
    raise TypeError(f"a terminal cannot show {type(block).__name__}")
