"""What the readers give: names, annotations, totals and blocks of genes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from derive.counts import storage
from derive.counts.conventions import OTHER_FEATURE_NAME, SPIKE_IN, listed, matching
from derive.counts.storage import Piece, Pieces
from derive.errors import InputError, nearest

# Columns of a table, each with its heading.
Labels = tuple[tuple[str, Iterable[object]], ...]


@dataclass(frozen=True)
class LineChoices:
    """What the caller says of a matrix's rows and columns."""

    select: Sequence[str] = ()  # genes, whatever their names suggest
    besides: Sequence[str] = ()  # no genes and no cells
    describing: Sequence[str] = ()  # annotations of the cells, if a table has them
    whole: bool = True  # whether values must be counts


@dataclass(frozen=True)
class Source:
    """A matrix as its format lays it out, before any value is checked."""

    place: str  # the file and the layer, for messages
    pieces: Pieces
    genes_in_rows: bool
    genes: tuple[str, ...]
    cells: tuple[str, ...]
    gene_ids: tuple[str, ...] | None = None
    annotations: Mapping[str, np.ndarray] = field(default_factory=dict)
    label_columns: Mapping[str, np.ndarray] | None = None  # the annotations as labels, where that differs
    transcripts: np.ndarray | None = None  # which features are RNA, and no antibodies or guides; None for all
    labels: Labels | None = None  # a table's columns that hold no values
    advice: str = ""  # what to try when a value is refused
    array: np.ndarray | None = None  # genes x cells, if the source is a dense array in memory
    named: bool = True  # False for an array, whose numbers for names need no looking at
    notes: tuple[str, ...] = ()  # what the reader set aside
    unassigned: np.ndarray | None = None  # each cell's reads of no gene, if such lines were set aside
    kept: np.ndarray | None = None  # where `genes` stood among the lines as given, as a mask

    def genes_matching(self, pattern: re.Pattern[str]) -> np.ndarray:
        mask = matching(pattern, self.genes) if self.named else np.zeros(len(self.genes), bool)
        return mask | matching(pattern, self.gene_ids) if self.gene_ids else mask

    @cached_property
    def spike_ins(self) -> np.ndarray:
        return self.genes_matching(SPIKE_IN)

    @cached_property
    def endogenous(self) -> np.ndarray:
        """Which genes are the cell's own RNA, and so count towards its total."""
        is_rna = ~self.genes_matching(OTHER_FEATURE_NAME) if self.transcripts is None else self.transcripts
        return is_rna & ~self.spike_ins if is_rna.any() else ~self.spike_ins

    def gene_pieces(self) -> Iterator[Piece]:
        """The pieces as genes x cells."""
        return (piece if self.genes_in_rows else piece.transposed() for piece in self.pieces())

    def totals(self, genes: np.ndarray) -> np.ndarray:
        """Each cell's sum over a mask on the genes."""
        totals = np.zeros(len(self.cells))
        if self.array is None:
            for piece in self.gene_pieces():
                add_totals(totals, piece, genes)
        else:
            for rows, columns in storage.tiles(self.array):
                totals[columns] += genes[rows] @ np.fmax(self.array[rows, columns], 0.0, dtype=float)
        return totals


@dataclass(frozen=True)
class Block:
    """Consecutive genes x all cells, as a float64 CSR array with no stored zeros. A missing value is a stored NaN."""

    start: int
    values: sparse.csr_array


class Tallies(NamedTuple):
    stored: np.ndarray  # each gene's values that are not zero
    totals: np.ndarray  # each cell's sum over its own genes


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """A checked matrix, and the genes chosen from it. A missing value is NaN, never 0.

    >>> from derive import read_counts
    >>> counts = read_counts([[3, None], [1, 2]], genes="rows", select="0")
    >>> counts.genes, counts.matrix().toarray().tolist(), counts.totals().tolist()
    (('0',), [[3.0, nan]], [4.0, 2.0])
    """

    source: Source
    chosen: np.ndarray  # positions in `all_genes`
    tallies: Tallies | None  # None for an array in memory, which is tallied on demand
    genes: tuple[str, ...]
    gene_ids: tuple[str, ...] | None

    def __repr__(self) -> str:
        return f"<{len(self.genes)} genes x {len(self.cells)} cells from {self.source.place}>"

    @property
    def cells(self) -> tuple[str, ...]:
        return self.source.cells

    @property
    def all_genes(self) -> tuple[str, ...]:
        return self.source.genes

    @property
    def annotations(self) -> Mapping[str, np.ndarray]:
        return self.source.annotations

    @cached_property
    def stored(self) -> np.ndarray:
        """For each of `all_genes`, how many values are not zero."""
        return self.tallies.stored if self.tallies else np.count_nonzero(np.asarray(self.source.array), axis=1)

    @property
    def spike_ins(self) -> np.ndarray:
        """A mask on `all_genes`: the spike-ins, known by their names or ids."""
        return self.source.spike_ins.copy()

    @property
    def endogenous(self) -> np.ndarray:
        """A mask on `all_genes`: what `totals()` sums, which is all but spike-ins, antibodies and guides."""
        return self.source.endogenous.copy()

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences that name whatever was set aside, or left out of the totals."""
        source = self.source
        outside = {"spike-ins": source.spike_ins, "features that are no RNA": ~source.endogenous & ~source.spike_ins}
        return source.notes + tuple(
            f"Left out of the cells' totals as {what}: {listed(list(compress(source.genes, mask)), 3)}."
            for what, mask in outside.items()
            if mask.any()
        )

    def annotation(self, name: str) -> np.ndarray:
        """One value for each cell."""
        if name not in self.annotations:
            raise InputError(f"{self.source.place} has no annotation '{name}'{nearest(name, self.annotations)}")
        return self.annotations[name]

    def labels(self, name: str) -> np.ndarray:
        """An annotation that names groups: `None` is then a label even among numbers, as in a column of doses."""
        values = self.annotation(name)
        return as_labels(values if self.source.label_columns is None else self.source.label_columns[name])

    def totals(self, genes: np.ndarray | None = None) -> np.ndarray:
        """Each cell's sum over its own genes, chosen or not, or over a mask on `all_genes`. Missing is skipped."""
        if genes is None and self.tallies:
            return self.tallies.totals.copy()
        return self.source.totals(self.source.endogenous if genes is None else np.asarray(genes))

    def blocks(self, max_entries: int = storage.ENTRIES) -> Iterator[Block]:
        """The chosen genes in order, with at most `max_entries` stored values a block unless one gene has more."""
        runs = list(storage.spans(self.stored[self.chosen], max_entries))
        arrays = storage.regroup(self.source.gene_pieces(), self.chosen, runs, len(self.cells))
        for (start, _), values in zip(runs, arrays, strict=True):
            yield Block(start, values)

    def take(self, positions: np.ndarray) -> "Counts":
        """The same matrix with only these of the chosen genes."""
        chosen, source = self.chosen[positions], self.source
        ids = source.gene_ids and tuple(source.gene_ids[at] for at in chosen)
        return replace(self, chosen=chosen, genes=tuple(source.genes[at] for at in chosen), gene_ids=ids)

    def dense(self) -> np.ndarray | None:
        """The chosen genes x cells in the source's own type, if it is a dense array; no copy if all are chosen."""
        array = self.source.array
        return array if array is None or self.genes is self.all_genes else array[self.chosen]

    def matrix(self) -> sparse.csr_array:
        """All chosen genes as one block's values."""
        (block,) = self.blocks(int(self.stored[self.chosen].sum()))
        return block.values


def as_labels(values: np.ndarray) -> np.ndarray:
    """Values that read as they were written, where Python's own would not: dates, bytes and short floats."""
    if values.dtype.kind in "mM":
        texts = np.datetime_as_string(values, "auto") if values.dtype.kind == "M" else values.astype(str)
        return np.where(np.isnat(values), "", texts)
    if values.dtype.kind == "f" and values.itemsize < 8:
        return values.astype(str).astype(float)
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


def matrix_source(place: str, matrix: storage.Matrix, genes_in_rows: bool) -> Source:
    """A dense or sparse matrix in memory, with numbers for names."""
    by_gene = matrix if genes_in_rows else matrix.T
    genes, cells = map(numbered, by_gene.shape)
    array = by_gene if isinstance(by_gene, np.ndarray) else None
    return Source(place, lambda: storage.memory_pieces(matrix), genes_in_rows, genes, cells, array=array)


def set_aside_note(reason: str, names: Sequence[str]) -> tuple[str, ...]:
    return (f"Set aside as {reason}: {listed(names)}.",) if names else ()


def add_totals(totals: np.ndarray, piece: Piece, genes: np.ndarray) -> None:
    values = piece.values
    height, width = values.shape
    if np.isnan(values.data).any():
        values = values.copy()
        values.data[np.isnan(values.data)] = 0
    weights = genes[piece.row : piece.row + height].astype(float)
    totals[piece.column : piece.column + width] += weights @ values


def numbered(count: int) -> tuple[str, ...]:
    """Names for what has none: positions from 0, as in NumPy and pandas."""
    return tuple(map(str, range(count)))


def not_counts(values: np.ndarray, *, whole: bool = True) -> np.ndarray:
    """Where values are neither missing nor counts; unless `whole`, fractions pass."""
    if values.dtype.kind != "f":
        return (values < 0) | (values > 2**53)
    return (values < 0) | (values > np.float64(2**53)) | (values > np.floor(values) if whole else False)


def refusal(place: str, gene: str, cell: str, value: object, advice: str = "", *, whole: bool) -> InputError:
    wanted = "a count (a whole number from 0 up)" if whole else "an abundance (a finite number from 0 up)"
    return InputError(f"{place}: gene '{gene}' in cell '{cell}' is {value!r}, which is not {wanted}{advice}")
