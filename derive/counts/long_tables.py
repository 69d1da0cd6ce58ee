"""Tables with a row for each gene and cell, as UMI-tools writes them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from derive.counts.conventions import CELL_NAMES, GENE_NAMES, LONG_CELLS, LONG_VALUES, ROW_NUMBERS, SUM, matching
from derive.counts.records import Source, matrix_source, refusal, set_aside_note
from derive.counts.tables import RawTable, is_text, line_values, numbers, spelling_note, words
from derive.errors import InputError
from derive.extras import require


def long_columns(raw: RawTable, select: Sequence[str]) -> tuple[int, int, int] | None:
    """The columns of genes, of cells and of values, if the table is a long one."""
    frame = raw.frame
    headings = list(map(str, frame.columns))
    genes = [at for at in np.flatnonzero(matching(GENE_NAMES, headings)) if headings[at].lower() not in ("id", "name")]
    cells = sorted(np.flatnonzero(matching(CELL_NAMES, headings)), key=lambda at: "sample" in headings[at].lower())
    cells = cells or list(np.flatnonzero(matching(LONG_CELLS, headings)))
    if not genes or not cells or frame.isna().all(axis=None) or set(select) & set(headings):
        return None
    rest = [at for at in np.flatnonzero(~matching(ROW_NUMBERS, headings)) if at not in (*genes, *cells)]
    values = [at for at in rest if LONG_VALUES.fullmatch(headings[at])]
    values.sort(key=lambda at: ("umi" not in headings[at].lower(), "read" in headings[at].lower()))  # molecules first
    cell_names = frame.iloc[:, cells[0]]
    repeats = cell_names.dropna().duplicated().any()
    if values and (len(rest) == len(values) or repeats):
        return int(genes[0]), int(cells[0]), int(values[0])
    return (int(genes[0]), int(cells[0]), int(rest[0])) if len(rest) == 1 and repeats and is_text(cell_names) else None


def long_source(raw: RawTable, columns: tuple[int, int, int], *, whole: bool) -> Source:
    """Genes and cells keep the order in which they first appear."""
    place, frame = raw.place, raw.frame[raw.frame.notna().any(axis=1)]
    last = sorted(words(frame.iloc[-1, list(columns[:2])]))
    sums = [last[1]] if not last[0] and SUM.fullmatch(last[1]) else []
    frame = frame.iloc[: len(frame) - len(sums)]
    factorize = require("pandas").factorize
    (gene_of, genes), (cell_of, cells) = (factorize(words(frame.iloc[:, at])) for at in columns[:2])
    if "" in genes or "" in cells:
        raise InputError(
            f"{place} has a row for each gene and cell, but one names no {'gene' if '' in genes else 'cell'}"
        )
    values, text = numbers(frame.iloc[:, columns[2]])
    if text.any():
        at = int(text.argmax())
        raise refusal(place, genes[gene_of[at]], cells[cell_of[at]], frame.iat[at, columns[2]], whole=whole)
    repeated = require("pandas").Index(gene_of * len(cells) + cell_of).duplicated()
    if repeated.any():
        at = int(repeated.argmax())
        raise InputError(f"{place} has gene '{genes[gene_of[at]]}' in cell '{cells[cell_of[at]]}' more than once")
    unlisted = len(genes) * len(cells) - len(values)
    if unlisted and (values == 0).any():
        raise InputError(
            f"{place} lists zeros, yet leaves out {unlisted:,} pairs of gene and cell, which may be zero or missing. "
            "List them too, as 0 or NA; or, if they are all zero, delete the rows of zeros"
        )
    annotations, others = {}, []
    first_rows = np.unique(cell_of, return_index=True)[1]
    for at, heading in enumerate(map(str, frame.columns)):
        if at not in columns and not ROW_NUMBERS.fullmatch(heading):
            others.append(heading)
            fields = words(frame.iloc[:, at])
            if (fields == fields[first_rows][cell_of]).all():
                annotations[heading] = line_values(frame.iloc[first_rows, at], as_labels=True)
    matrix = sparse.csr_array((values, (gene_of, cell_of)), shape=(len(genes), len(cells)))
    note = "Read as one row for each gene and cell" + ("; a pair that is not listed is 0." if unlisted else ".")
    return replace(
        matrix_source(place, matrix, genes_in_rows=True),
        genes=tuple(genes),
        cells=tuple(cells),
        annotations=annotations,
        notes=(
            *raw.notes,
            note,
            *set_aside_note("sums", sums),
            *set_aside_note("other columns", others),
            *spelling_note(cells),
        ),
    )
