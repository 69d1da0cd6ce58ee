"""The first pass over a matrix: it checks every value, and finds the cells' totals and the size of each gene."""

import numpy as np

from derive.counts.records import Counts, Source, add_totals, not_counts, refusal
from derive.counts.storage import Piece
from derive.errors import InputError

# Smaller arrays are not worth a compilation.
_LARGE = 1 << 20
_COMPILED_TYPES = tuple(map(np.dtype, (np.int32, np.int64, np.float32, np.float64)))


def survey(source: Source, whole: bool, *, compiled: bool = True) -> Counts:
    """Unless `compiled`, Numba is left alone: beside parsing a file, it would save less than its import takes."""
    swept = _survey_array(source, whole) if compiled else None
    stored, totals = swept or _survey_pieces(source, whole)
    return Counts(source, np.arange(len(source.genes)), stored, totals, source.genes, source.gene_ids)


def _survey_pieces(source: Source, whole: bool) -> tuple[np.ndarray, np.ndarray]:
    stored, totals = np.zeros(len(source.genes), np.int64), np.zeros(len(source.cells))
    for piece in source.pieces():
        wrong = not_counts(piece.values.data, whole=whole)
        if wrong.any():
            raise _first_refusal(source, piece, wrong, whole)
        by_gene = piece if source.genes_in_rows else piece.transposed()
        values = by_gene.values
        sizes = np.diff(values.indptr) if values.format == "csr" else np.bincount(values.indices)
        stored[by_gene.row : by_gene.row + len(sizes)] += sizes
        add_totals(totals, by_gene, source.endogenous)
    return stored, totals


def _first_refusal(source: Source, piece: Piece, wrong: np.ndarray, whole: bool) -> InputError:
    entries = piece.values.tocoo()
    rows, columns = entries.row[wrong] + piece.row, entries.col[wrong] + piece.column
    first = np.lexsort((columns, rows))[0]
    gene, cell = (rows[first], columns[first]) if source.genes_in_rows else (columns[first], rows[first])
    value = float(entries.data[wrong][first])
    return refusal(source.place, source.genes[gene], source.cells[cell], value, source.advice, whole=whole)


def _survey_array(source: Source, whole: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The same from one sweep over a large dense array. None leaves the work, or naming a bad value, to the pieces."""
    array = source.array
    if array is None or array.size < _LARGE or array.dtype not in _COMPILED_TYPES or not array.flags.forc:
        return None
    from derive.counts.sweep import sweep

    by_gene = array.flags.c_contiguous
    stored, totals = np.zeros(array.shape[0], np.int64), np.zeros(array.shape[1])
    if sweep(array if by_gene else array.T, by_gene, whole, stored, totals):
        return None
    return stored, totals - np.nansum(array[~source.endogenous], axis=0, dtype=float)
