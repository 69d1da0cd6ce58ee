"""Reports as files. The audit and the figures are imported late, so that printing a derivation stays quick."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from derive.errors import InputError
from derive.files import check_outputs, is_generated, write_texts
from derive.library import library_names
from derive.model.changes import Values
from derive.model.command import rebuild_command
from derive.model.reading import load_model
from derive.pipeline import Derivation, ModelSource, solve
from derive.reporting.derivations import derivation_document
from derive.reporting.description import describe
from derive.reporting.document import Code, Document, Figure, Link, say, table
from derive.reporting.formats.markdown import as_markdown, as_notebook, figure_file

if TYPE_CHECKING:
    from derive.audit import Audit, Result

FOLDER = "reports"
_MARKDOWN, _HTML = (".md", ".markdown"), (".html", ".htm")


@dataclass(frozen=True, repr=False)
class Report:
    document: Document

    @property
    def html(self) -> str:
        """One file that needs no network."""
        from derive.reporting.formats.html import as_html

        return as_html(self.document)

    def markdown_files(self, name: str) -> dict[str, str]:
        """The Markdown file of that name, and the figures that belong beside it."""
        stem = Path(name).stem
        drawings = {figure_file(stem, block): block.svg for block in self.document.blocks if isinstance(block, Figure)}
        return {**drawings, name: as_markdown(self.document, stem)}

    def save(self, path: str | os.PathLike[str]) -> None:
        target = _checked(path)
        files = {target.name: self.html} if target.suffix.lower() in _HTML else self.markdown_files(target.name)
        for figure in (target.with_name(name) for name in files if name != target.name):
            if figure.exists() and not is_generated(figure):
                raise InputError(f"{figure} is in the way of a figure of the report; move it, or name another file")
        write_texts({target.with_name(name): text for name, text in files.items()})

    def _repr_html_(self) -> str:
        from html import escape

        # In a frame of its own, the report's style leaves the notebook alone.
        return f'<iframe srcdoc="{escape(self.html)}" style="width: 100%; height: 40em; border: 0"></iframe>'

    def __repr__(self) -> str:
        return f"<Report {self.document.title!r}>"


def _checked(path: str | os.PathLike[str]) -> Path:
    target = Path(path)
    if target.suffix.lower() not in _MARKDOWN + _HTML:
        raise InputError(f"a report is Markdown or HTML; give '{target}' the ending .md or .html")
    check_outputs([target])
    return target


def report(
    source: "ModelSource | Derivation | Audit",
    path: str | os.PathLike[str] | None = None,
    *,
    reduced: bool = False,
    fast: Sequence[str] | None = None,
    values: Values | None = None,
) -> Report:
    """The report of a model, a claims file, a derivation or an audit; saved to `path` (.md or .html) if that is given.

    A library model's name alone gives its whole report, with its claims. The keywords are those of `derive.solve`.
    """
    from derive.audit import Audit, check
    from derive.audit.reading import is_claims_file
    from derive.reporting.reports import audit_blocks, derivation_blocks, library_document, reproduction

    output = _checked(path).name if path is not None else "report.html"
    changed, in_library = bool(reduced or fast or values), isinstance(source, str) and source in library_names()
    of_claims = isinstance(source, str | os.PathLike) and not in_library and is_claims_file(source)
    if changed and (of_claims or isinstance(source, Audit | Derivation)):
        raise InputError("--reduced, --fast and --set apply to a model; a claims file says `reduced`, `fast` and `at`")
    if isinstance(source, str) and in_library and not changed:
        document = library_document(load_model(source), check(source), None)
    elif isinstance(source, Audit) or (of_claims and isinstance(source, str | os.PathLike)):
        audit = source if isinstance(source, Audit) else check(source)
        command = rebuild_command("report", audit.name, output)
        document = Document(audit.title, (*audit_blocks(audit), *reproduction(command)))
    else:
        found = source if isinstance(source, Derivation) else solve(source, reduced=reduced, fast=fast, values=values)
        fast_rates = found.full.fast if found.reduction else ()
        command = rebuild_command("report", found.full.source, output, fast_rates, found.values)
        sheet = describe(found.full).sheet(found, own_notation=False)
        document = Document(found.model.title, (*derivation_blocks(sheet), *reproduction(command)))
    written = Report(document)
    if path is not None:
        written.save(path)
    return written


def notebook(shown: "Derivation | Audit | Result") -> str:
    """Markdown with mathematics, for `_repr_markdown_`."""
    if isinstance(shown, Derivation):
        return as_notebook(derivation_document(shown))
    from derive.audit import Audit
    from derive.reporting.reports import audit_blocks
    from derive.reporting.verdicts import Verdicts

    if isinstance(shown, Audit):
        return as_notebook(Document(shown.title, tuple(audit_blocks(shown))))
    _, *blocks = Verdicts([shown]).detail(shown, as_typed=False)
    return as_notebook(Document(shown.id, tuple(blocks)))


def report_files(name: str, modules: Mapping[str, ModuleType], audit: "Audit | None" = None) -> dict[str, str]:
    """The text of each file of a library model's report, by its path. `modules` has the generated modules by name."""
    from derive.audit import check
    from derive.reporting.reports import library_document

    document = library_document(load_model(name), audit or check(name), modules)
    return {f"{FOLDER}/{file}": text for file, text in Report(document).markdown_files(f"{name}.md").items()}


def index_file(names: Sequence[str]) -> dict[str, str]:
    models = [load_model(name) for name in names]
    rows = [(Link(model.name, f"{model.name}.md"), describe(model).title or model.title) for model in models]
    opening = say("One report for each model of the library. {} writes them all.", Code("derive regenerate"))
    return {f"{FOLDER}/README.md": as_markdown(Document("Reports", (opening, table(("Model", "Report"), rows))), "")}
