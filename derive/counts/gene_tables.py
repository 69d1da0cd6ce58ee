"""Which lines of a table are genes, which are cells, and which only describe them. A line is a row or a column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from derive.counts import conventions
from derive.counts.conventions import matching
from derive.counts.delimited import NO_LABEL
from derive.counts.records import Labels, LineChoices, Source, matrix_source, not_counts, refusal
from derive.counts.setting_aside import Lines, set_aside_named
from derive.counts.tables import NamedTable, RawTable, is_text, line_values, name_rows, numbers, spelling_note, words
from derive.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class _Annotations(Mapping[str, np.ndarray]):
    """Each gene's line of a table, and each line set aside from among them, by name, as one value a cell."""

    table: NamedTable
    in_rows: bool
    cells: np.ndarray  # a mask
    as_labels: bool = False

    def __getitem__(self, name: str) -> np.ndarray:
        table = self.table
        names = table.rows if self.in_rows else table.columns
        if name not in self:
            raise KeyError(name)
        if name not in names:
            return np.array([None if row in NO_LABEL else row for row in table.rows], dtype=object)[self.cells]
        if names.count(name) > 1:
            raise InputError(f"{table.place} has '{name}' more than once")
        at = names.index(name)
        line = table.body.iloc[at] if self.in_rows else table.column(at)
        return line_values(line[self.cells], as_labels=self.as_labels)

    def _names(self) -> dict[str, None]:
        table = self.table
        corner = [table.corner] if table.corner else []
        return dict.fromkeys(table.rows if self.in_rows else [*corner, *table.columns])

    def __contains__(self, name: object) -> bool:
        return name in self._names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())


def table_source(raw: RawTable, in_rows: bool, choices: LineChoices) -> Source:
    table = name_rows(raw, rows_need_names=in_rows, keep=() if in_rows else choices.select)
    rows, columns = Lines(table.rows), Lines(table.columns)
    genes, cells = (rows, columns) if in_rows else (columns, rows)
    other_names = _other_names(table) if in_rows else None
    choices = replace(choices, besides=[name for name in choices.besides if name != table.corner])
    chosen, summaries = set_aside_named(table.place, genes, cells, other_names, choices)
    describes_cells = matching(conventions.CELL_ANNOTATION, genes.names)
    describes_cells |= np.isin(genes.names, [*choices.describing, *(raw.declared or ())])
    genes.set_aside(describes_cells & ~chosen, "annotations of the cells")
    cells.set_aside(np.isin(cells.names, raw.declared or ()), "annotations of the genes")
    if in_rows:
        _set_aside_gene_columns(table, cells)
        _refuse_long(table, cells)
    else:
        _set_aside_cell_columns(table, genes, cells, chosen)
    _choose_measure(cells, choices.whole)
    matrix, text = _matrix(table.body)
    if not in_rows:
        matrix, text = matrix.T, None if text is None else text.T
    if text is not None:
        _set_aside_sums(matrix, cells, genes, np.zeros(len(cells.names), bool), transposed=True)
        _set_aside_sums(matrix, genes, cells, chosen, transposed=False)
        _check_values(table, in_rows, matrix, text, genes, cells, chosen, choices)
    if raw.from_file and "" in columns.kept_names:
        raise InputError(
            f"{table.place}: a column of numbers has no heading. Give it one; a header is one line, "
            "and other lines above it should start with #"
        )
    if not cells.kept.all():
        matrix = matrix[:, cells.kept]
    unassigned = matrix_source(table.place, matrix, True).totals(summaries) if summaries.any() else None
    if not genes.kept.all():
        matrix = matrix[genes.kept]
    type_columns = np.flatnonzero(matching(conventions.FEATURE_TYPE_HEADING, table.columns)) if in_rows else ()
    numbering: tuple[str, ...] = ()
    if count := len(table.numbering):
        numbering = (f"Set aside as row numbers: the first {'column' if count == 1 else f'{count} columns'}.",)
    annotations = _Annotations(table, in_rows, cells.kept, as_labels=True)
    doubts = [note for name in choices.describing if name in annotations for note in spelling_note(annotations[name])]
    return replace(
        matrix_source(table.place, matrix if in_rows else matrix.T, in_rows),
        genes=genes.kept_names,
        cells=cells.kept_names,
        gene_ids=other_names and tuple(compress(other_names, genes.kept)),
        annotations=_Annotations(table, in_rows, cells.kept),
        label_columns=annotations,
        transcripts=conventions.transcripts(*(words(table.column(at))[genes.kept] for at in type_columns)),
        labels=_labels(table, rows, columns),
        notes=(*raw.notes, *numbering, *genes.notes, *cells.notes, *doubts),
        unassigned=unassigned,
        kept=genes.kept,
    )


def _other_names(table: NamedTable) -> tuple[str, ...] | None:
    """Symbols after ids, or the reverse: a second column of words, or else one headed as names."""
    headed = np.flatnonzero(matching(conventions.GENE_NAMES, table.columns)).tolist()
    candidates = sorted(headed, key=lambda at: not is_text(table.column(at)))
    if len(table.columns) > 1 and len(table.rows) > 1 and is_text(table.column(0)):
        describes = conventions.GENE_ANNOTATION.fullmatch(table.columns[0])
        candidates = candidates if describes else [0]
    return tuple(words(table.column(candidates[0]))) if candidates else None


def _set_aside_gene_columns(table: NamedTable, cells: Lines) -> None:
    """Known annotations, and columns of words before and after the cells. Words among the cells are an error."""
    known = matching(conventions.GENE_ANNOTATION, cells.names) | matching(conventions.GENE_NAMES, cells.names)
    known |= matching(conventions.ROW_NUMBERS, cells.names) & np.array([bool(name) for name in cells.names])
    positions = np.flatnonzero(cells.kept & ~known)
    for order in (positions[:-1], positions[:0:-1]) if len(table.rows) > 1 else ():
        for at in order:
            if not is_text(table.column(at)):
                break
            known[at] = True
    cells.set_aside(known, "annotations of the genes")


def _set_aside_cell_columns(table: NamedTable, genes: Lines, cells: Lines, chosen: np.ndarray) -> None:
    """Columns of words or of the cells' ids, and the rows that annotations become when a table is transposed."""
    describes = matching(conventions.CELL_NAMES, genes.names) | matching(conventions.ROW_NUMBERS, genes.names)
    describes &= np.array([bool(name) for name in genes.names])
    known = matching(conventions.GENE_ANNOTATION, cells.names) & (len(set(cells.names)) == len(cells.names))
    cells.set_aside(known, "annotations of the genes")
    for at, kind in enumerate(table.body.dtypes):
        if kind.kind not in "iuf" and is_text(table.column(at)[cells.kept]):
            describes[at] = True
    genes.set_aside(describes & ~chosen, "annotations of the cells")


def _refuse_long(table: NamedTable, cells: Lines) -> None:
    """Two columns of names that both repeat, and one of values, are pairs of gene and cell under other headings."""
    if cells.kept.tolist() != [False, True] or conventions.GENE_ANNOTATION.fullmatch(cells.names[0]):
        return
    if all(2 * len(set(names)) <= len(names) + 1 < 2 * len(names) for names in (table.rows, words(table.column(0)))):
        raise InputError(
            f"{table.place} seems to have a row for each gene and cell; head its columns 'gene', 'cell' and 'count'"
        )


def _choose_measure(cells: Lines, whole: bool) -> None:
    """Of reads, TPM and FPKM side by side, keep the one that is wanted."""
    order = [conventions.TPM, conventions.FPKM]
    order.insert(0 if whole else 2, conventions.READS)
    measures = [mask for pattern in order if (mask := matching(pattern, cells.names) & cells.kept).any()]
    for other in measures[1:]:
        cells.set_aside(other & ~measures[0], "other measures of the same cells")


def _set_aside_sums(matrix: np.ndarray, lines: Lines, across: Lines, chosen: np.ndarray, *, transposed: bool) -> None:
    """A line that is called a total, or nothing, and is the sum of the others or, as in an excerpt of a table, more."""
    called = (matching(conventions.SUM, lines.names) | np.isin(lines.names, [""])) & lines.kept & ~chosen
    others = lines.kept & ~called
    if not called.any() or others.sum() < 2:
        return
    values = (matrix.T if transposed else matrix)[:, across.kept]
    sums = np.nansum(values[others & ~matching(conventions.SPIKE_IN, lines.names)], axis=0)
    called[called] = ~(values[called] < sums * (1 - 1e-6)).any(axis=1) & ~np.isnan(values[called]).all(axis=1)
    lines.set_aside(called, "sums")


def _check_values(
    table: NamedTable,
    in_rows: bool,
    matrix: np.ndarray,
    text: np.ndarray,
    genes: Lines,
    cells: Lines,
    chosen: np.ndarray,
    choices: LineChoices,
) -> None:
    """Refuse the first value that is no count. Where genes are named, the other lines may hold anything."""
    wrong = text | not_counts(matrix, whole=choices.whole)
    wrong[:, ~cells.kept] = False
    if choices.select:
        genes.set_aside(wrong.any(axis=1) & ~chosen, "lines that hold no counts")
    wrong[~genes.kept] = False
    if not wrong.any():
        return
    as_written = wrong if in_rows else wrong.T
    row, column = np.unravel_index(as_written.argmax(), as_written.shape)
    gene, cell = (row, column) if in_rows else (column, row)
    value = str(table.body.iat[row, column]) if text[gene, cell] else float(matrix[gene, cell])
    advice = "; a row or column that is no gene or cell is set aside with --besides NAME"
    if choices.whole and not choices.select and not in_rows:
        advice = "; if the table holds more than counts, name the genes, or the other columns with --besides NAME"
    raise refusal(table.place, genes.names[gene], cells.names[cell], value, advice, whole=choices.whole)


def _labels(table: NamedTable, rows: Lines, columns: Lines) -> Labels:
    """The columns that are written again beside converted values. Sums and other measures would be out of date."""
    labels = [(heading, np.asarray(values)) for heading, values in table.numbering]
    if table.named:
        labels.append((table.corner, np.array(table.rows, dtype=object)))
    for at in np.flatnonzero(~columns.kept & ~matching(conventions.SUM, columns.names)):
        if not any(measure.fullmatch(columns.names[at]) for measure in (conventions.TPM, conventions.FPKM)):
            labels.append((columns.names[at], line_values(table.column(at), as_labels=True)))
    return tuple((heading, values[rows.kept]) for heading, values in labels)


def _matrix(body: "DataFrame") -> tuple["np.ndarray | sparse.sparray", np.ndarray | None]:
    """The table's numbers, and where it has text instead. A sparse table stays sparse, and has no such mask."""
    kinds: Sequence[object] = body.dtypes.tolist()
    if kinds and all(getattr(kind, "fill_value", None) == 0 for kind in kinds):
        return sparse.csc_array(body.sparse.to_coo()), None
    text = np.zeros(body.shape, bool, order="F")
    numeric = np.array([isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds], dtype=bool)
    if numeric.all():
        return body.to_numpy(), text
    matrix = np.empty(body.shape, order="F")
    matrix[:, numeric] = body.loc[:, numeric].to_numpy()
    for at in np.flatnonzero(~numeric):
        matrix[:, at], text[:, at] = numbers(body.iloc[:, at])
    return matrix, text
