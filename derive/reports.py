"""`derive.report`: solve or audit what it is given, and lay out the report."""

import os
from typing import Unpack

from derive.audit import Audit, check
from derive.audit.reading import is_claims_file
from derive.derivation import Derivation
from derive.errors import InputError
from derive.library import library_names
from derive.library.reports import derivation_blocks, library_document
from derive.model.reading import ModelSource, load_model
from derive.model.request import ModelOptions, ModelRequest
from derive.pipeline import solve
from derive.progress import waiting
from derive.reporting.derivations import plain_sheet
from derive.reporting.document import Document, numbered
from derive.reporting.verdicts import audit_blocks
from derive.reporting.writing import Report, report_path, reproduction


@waiting("Writing the report")
def report(
    source: ModelSource | Derivation | Audit,
    path: str | os.PathLike[str] | None = None,
    **options: Unpack[ModelOptions],
) -> Report:
    """The report of a model, a claims file, a derivation or an audit; saved to `path` (.md, .html or .tex) if given.

    A library model's name alone gives its whole report, with its claims. The options are those of `derive.solve`, and
    apply only to a model.

    >>> found = report("bursty", values={"v": 1})
    >>> "negative binomial" in found.html
    True
    >>> list(found.markdown_files("bursty.md"))
    ['bursty.md']
    """
    output = "report.html" if path is None else report_path(path).name
    written = Report(_document(source, output, options))
    if path is not None:
        written.save(path)
    return written


def _document(source: ModelSource | Derivation | Audit, output: str, options: ModelOptions) -> Document:
    has_options = ModelRequest.of("", **options).has_options
    if isinstance(source, str) and source in library_names():
        if not has_options:
            return library_document(load_model(source), check(source))
    elif isinstance(source, Audit) or (isinstance(source, str | os.PathLike) and is_claims_file(source)):
        if has_options:
            raise InputError("--reduced, --fast and --set apply to a model; a claim says `reduced`, `fast` and `at`")
        audit = source if isinstance(source, Audit) else check(source)
        command = ModelRequest(audit.name).command("report", output)
        return Document(audit.title, (*audit_blocks(audit), *reproduction(command)))
    derivation = solve(source, **options)
    command = derivation.request.command("report", output)
    return Document(
        derivation.model.title, numbered([*derivation_blocks(plain_sheet(derivation)), *reproduction(command)])
    )
