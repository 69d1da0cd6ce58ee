"""Taking out what is no gene or no cell, in any format, with a note that names it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from derive.counts.conventions import SUMMARY_ROW, matching
from derive.counts.records import LineChoices, Source, set_aside_note
from derive.counts.storage import Piece
from derive.errors import InputError, nearest


class Lines:
    """The would-be genes, or cells, of a matrix: which are kept, and why the others are not."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.kept = np.ones(len(names), bool)
        self._reasons: dict[str, list[str]] = {}

    def set_aside(self, mask: np.ndarray, reason: str) -> None:
        self._reasons.setdefault(reason, []).extend(compress(self.names, mask & self.kept))
        self.kept = self.kept & ~mask

    @property
    def kept_names(self) -> tuple[str, ...]:
        return tuple(compress(self.names, self.kept))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note for reason, names in self._reasons.items() for note in set_aside_note(reason, names))


def set_aside_named(
    place: str, genes: Lines, cells: Lines, gene_ids: Sequence[str] | None, choices: LineChoices
) -> tuple[np.ndarray, np.ndarray]:
    """Set aside the summary rows and what `besides` names, unless selected. Return two masks: selected, summaries."""

    def among_genes(names: Sequence[str]) -> np.ndarray:
        if not names:
            return np.zeros(len(genes.names), bool)
        wanted = set(names)
        pairs = zip(genes.names, gene_ids or genes.names, strict=True)
        return np.array([name in wanted or other in wanted for name, other in pairs], dtype=bool)

    not_genes = set(choices.besides).difference(genes.names, gene_ids or ())
    for name in sorted(not_genes.difference(cells.names)):
        raise InputError(f"{place} has no row or column '{name}'{nearest(name, {*genes.names, *cells.names})}")
    chosen = among_genes(choices.select)
    genes.set_aside(among_genes(choices.besides) & ~chosen, "asked")
    cells.set_aside(np.array([name in not_genes for name in cells.names], dtype=bool), "asked")
    summaries = matching(SUMMARY_ROW, genes.names) | (matching(SUMMARY_ROW, gene_ids) if gene_ids else False)
    genes.set_aside(summaries & ~chosen, "summaries of reads that belong to no gene")
    return chosen, summaries & ~chosen


def without_other_lines(source: Source, choices: LineChoices) -> Source:
    """The same for a matrix that is read a piece at a time."""
    if not source.named and not choices.besides:
        return source
    genes, cells = Lines(source.genes), Lines(source.cells)
    # A column of the cells' annotations is apart from the matrix already.
    besides = [name for name in choices.besides if name not in source.annotations or name in source.genes]
    _, summaries = set_aside_named(source.place, genes, cells, source.gene_ids, replace(choices, besides=besides))
    if genes.kept.all() and cells.kept.all():
        return source
    rows, columns = (genes.kept, cells.kept) if source.genes_in_rows else (cells.kept, genes.kept)

    def pieces() -> Iterator[Piece]:
        for piece in source.pieces():
            height, width = piece.values.shape
            values = piece.values[np.flatnonzero(rows[piece.row : piece.row + height])]
            values = values[:, np.flatnonzero(columns[piece.column : piece.column + width])]
            values.sort_indices()
            yield Piece(int(rows[: piece.row].sum()), int(columns[: piece.column].sum()), values)

    return replace(
        source,
        pieces=pieces,
        genes=genes.kept_names,
        cells=cells.kept_names,
        gene_ids=source.gene_ids and tuple(compress(source.gene_ids, genes.kept)),
        annotations={name: values[cells.kept] for name, values in source.annotations.items()},
        transcripts=None if source.transcripts is None else source.transcripts[genes.kept],
        array=None,
        notes=(*source.notes, *genes.notes, *cells.notes),
        unassigned=source.totals(summaries)[cells.kept] if summaries.any() else None,
        kept=genes.kept,
    )
