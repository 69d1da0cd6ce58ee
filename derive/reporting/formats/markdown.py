"""Markdown, with mathematics as GitHub or as a notebook reads it."""

import re
from dataclasses import dataclass
from html import escape
from urllib.parse import quote

from derive.files import BANNER, one_line, printable
from derive.reporting import document as doc
from derive.reporting.document import Block, Document, Inline, Text
from derive.reporting.formats.github import GitHubMathematics
from derive.reporting.formats.latex import LABEL, aligned

_MARKUP = re.compile(r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@(?=\w)")
_PAGE_IS_FULL = "GitHub sets no more mathematics on one page, so the last formulas are text. The HTML sets them all."


def appendix_file(stem: str, appendix: doc.Appendix) -> str:
    return f"{stem}-{appendix.name}.md"


def figure_file(stem: str, figure: doc.Figure) -> str:
    return f"{stem}-{figure.name}.svg"


def as_markdown(document: Document, stem: str) -> str:
    """Figures are linked to the files that `figure_file` names."""
    banner = f"<!-- {BANNER}. Do not edit: it is written again from its sources. -->"
    for crowded in (False, True):
        github = GitHubMathematics(crowded)
        body = _Markdown(stem, github).blocks((doc.Heading(document.title, 1), *document.blocks))
        if not github.is_full:
            return f"{banner}\n\n{body}\n"
    return f"{banner}\n\n{body}\n\n{_PAGE_IS_FULL}\n"


def as_notebook(document: Document) -> str:
    return _Markdown("", None).blocks((doc.Heading(document.title, 1), *document.blocks))


def _as_text(block: Block) -> Block:
    match block:
        case doc.Display(equations):
            return doc.Listing("\n".join(equation.text for equation in equations))
        case doc.Paragraph(text):
            return doc.Paragraph(tuple(doc.Code(part.text) if isinstance(part, doc.Math) else part for part in text))
    return block


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


@dataclass(frozen=True)
class _Markdown:
    stem: str
    github: GitHubMathematics | None  # None in a notebook

    def blocks(self, blocks: tuple[Block, ...]) -> str:
        return "\n\n".join(map(self._block, blocks))

    def _block(self, block: Block) -> str:
        match block:
            case doc.Heading(text, level):
                return f"{'#' * (level if self.github else level + 2)} {self._escaped(text)}"
            case doc.Paragraph(text):
                # At the start of a line, these would open a list or a heading.
                return re.sub(r"^(\d*)([-+=]|(?<=\d)[.)])", r"\1\\\2", self._text(text).strip())
            case doc.Display(equations):
                block = doc.Display(
                    tuple(x.followed_by("", f"{LABEL}({x.number})") if x.number else x for x in equations)
                )
                if self.github is None:
                    return f"$$\n{aligned(block.lines)}\n$$"
                parts = self.github.displayed(block)
                return "\n\n".join(
                    f"```math\n{part}\n```" if isinstance(part, str) else self._block(part) for part in parts
                )
            case doc.Listing(text):
                return f"{_fence(text, 3)}text\n{printable(text)}\n{_fence(text, 3)}"
            case doc.Table(header, rows):
                first, *others = ([self._text(cell, in_table=True) for cell in row] for row in (header, *rows))
                return "\n".join(f"| {' | '.join(row)} |" for row in (first, ["---"] * len(header), *others))
            case doc.Figure(name, caption):
                return f"![{name}]({quote(figure_file(self.stem, block))})\n\n{self._text(caption)}"
            case doc.Aside(summary, blocks):
                inside = self.blocks(tuple(map(_as_text, blocks)) if self.github else blocks)
                return f"<details><summary>{escape(one_line(summary))}</summary>\n\n{inside}\n\n</details>"
            case doc.Appendix(summary) if self.github:
                return f"[{self._escaped(summary)}]({quote(appendix_file(self.stem, block))})"
            case doc.Folded(_, blocks):
                return self.blocks(blocks)

    def _escaped(self, text: str) -> str:
        escaped = _MARKUP.sub(r"\\\g<0>", one_line(text))
        # A notebook looks for mathematics again after it has read the Markdown.
        return escaped if self.github else escaped.replace(r"\$", r"\\$")

    def _text(self, text: Text, in_table: bool = False) -> str:
        return "".join(self._inline(part, in_table) for part in text)

    def _inline(self, part: Inline, in_table: bool) -> str:
        match part:
            case doc.Math(text, latex):
                if self.github is None:
                    return f"${latex}$"
                shown = self.github.inline(latex)
                return self._inline(doc.Code(text), in_table) if shown is None else f"$`{shown}`$"
            case doc.Code(text):
                code, fence = one_line(text.replace("|", r"\|") if in_table else text).strip(), _fence(text, 1)
                return f"{fence} {code} {fence}" if "`" in text else f"`{code}`"
            case doc.Strong(text):
                return f"**{self._escaped(text).strip()}**"
        return self._escaped(part)
