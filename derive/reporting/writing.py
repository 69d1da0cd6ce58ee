"""Reports as files, and in notebooks."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path

from derive.derivation import Derivation
from derive.errors import InputError
from derive.files import check_outputs, is_generated, write_texts
from derive.findings import AuditRecord, ResultRecord
from derive.reporting.derivations import derivation_document
from derive.reporting.document import Appendix, Block, Document, Figure, Heading, Listing
from derive.reporting.formats.latex import as_latex, image_file
from derive.reporting.formats.markdown import appendix_file, as_markdown, as_notebook, figure_file
from derive.reporting.verdicts import Verdicts, audit_blocks

_MARKDOWN, _HTML, _LATEX = (".md", ".markdown"), (".html", ".htm"), (".tex",)


@dataclass(frozen=True, repr=False)
class Report:
    """What `derive.report` returns. A notebook displays it."""

    document: Document

    @property
    def html(self) -> str:
        """One file that needs no network."""
        from derive.reporting.formats.html import as_html  # its converter is slow to import

        return as_html(self.document)

    def markdown_files(self, name: str) -> dict[str, str]:
        """The Markdown file of that name, and the figures and the pages that belong beside it."""
        stem = Path(name).stem
        drawings = {figure_file(stem, block): block.svg for block in self.document.blocks if isinstance(block, Figure)}
        pages = {
            appendix_file(stem, block): as_markdown(Document(block.summary, block.blocks), stem)
            for block in self.document.blocks
            if isinstance(block, Appendix)
        }
        return {**drawings, **pages, name: as_markdown(self.document, stem)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """As HTML, or as Markdown or LaTeX with its figures beside it, by the ending of `path`."""
        target = report_path(path)
        files: Mapping[str, str | bytes]
        if (ending := target.suffix.lower()) in _MARKDOWN:
            files = self.markdown_files(target.name)
        elif ending in _LATEX:
            images = {image_file(target.stem, x): x.png() for x in self.document.blocks if isinstance(x, Figure)}
            files = {**images, target.name: as_latex(self.document, target.stem)}
        else:
            files = {target.name: self.html}
        for figure in (target.with_name(name) for name in files if name != target.name):
            if figure.exists() and not is_generated(figure):
                raise InputError(
                    f"{figure} is in the way of a figure or a page of the report; move it, or name another file"
                )
        write_texts({target.with_name(name): text for name, text in files.items()})

    def _repr_html_(self) -> str:
        # In a frame of its own, the report's style leaves the notebook alone.
        return f'<iframe srcdoc="{escape(self.html)}" style="width: 100%; height: 40em; border: 0"></iframe>'

    def __repr__(self) -> str:
        return f"<Report {self.document.title!r}>"


def report_path(path: str | os.PathLike[str]) -> Path:
    target = Path(path)
    if target.suffix.lower() not in _MARKDOWN + _HTML + _LATEX:
        raise InputError(f"a report is Markdown, HTML or LaTeX; give '{target}' the ending .md, .html or .tex")
    check_outputs([target])
    return target


def reproduction(*commands: str) -> list[Block]:
    return [Heading("To reproduce this report"), Listing("\n".join(commands))]


def notebook(shown: Derivation | AuditRecord | ResultRecord) -> str:
    """Markdown with mathematics, for `_repr_markdown_`."""
    if isinstance(shown, Derivation):
        return as_notebook(derivation_document(shown))
    if isinstance(shown, AuditRecord):
        return as_notebook(Document(shown.title, tuple(audit_blocks(shown))))
    _, *blocks = Verdicts([shown]).details([shown], typed=False)
    return as_notebook(Document(shown.id, tuple(blocks)))
