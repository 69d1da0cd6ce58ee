"""The first pass over a matrix: it checks every value, and finds the cells' totals and the size of each gene."""

import numpy as np

from derive.counts.records import Counts, Source, Tallies, add_totals, not_counts, refusal
from derive.counts.storage import Piece, tiles
from derive.errors import InputError


def survey(source: Source, whole: bool) -> Counts:
    is_checked = whole and source.array is not None and _holds_counts(source.array)
    tallies = None if is_checked else _survey_pieces(source, whole)
    return Counts(source, np.arange(len(source.genes)), tallies, source.genes, source.gene_ids)


def _holds_counts(array: np.ndarray) -> bool:
    """A quick test of an array in memory. Naming a bad value is left to the pieces."""
    if array.dtype.kind == "f":
        return not any(not_counts(array[tile]).any() for tile in tiles(array))
    return 0 <= int(np.bitwise_or.reduce(array, axis=None)) < 2**53  # one negative value sets the sign bit


def _survey_pieces(source: Source, whole: bool) -> Tallies:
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
    return Tallies(stored, totals)


def _first_refusal(source: Source, piece: Piece, wrong: np.ndarray, whole: bool) -> InputError:
    entries = piece.values.tocoo()
    rows, columns = entries.row[wrong] + piece.row, entries.col[wrong] + piece.column
    first = np.lexsort((columns, rows))[0]
    gene, cell = (rows[first], columns[first]) if source.genes_in_rows else (columns[first], rows[first])
    value = float(entries.data[wrong][first])
    return refusal(source.place, source.genes[gene], source.cells[cell], value, source.advice, whole=whole)
