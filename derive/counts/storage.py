"""Matrices in memory or on disk, all seen as a run of sparse pieces of bounded size."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

import numpy as np
from scipy import sparse

# The entries of one piece or block: about 50 MB as a sparse array.
ENTRIES = 1 << 22
# Regrouped entries stay in memory up to this size, and go to a temporary file beyond it.
_SPOOL_BYTES = 1 << 28
# The entries of a tile, which stays in the processor's cache.
_TILE = 1 << 16

Matrix: TypeAlias = np.ndarray | sparse.sparray | sparse.spmatrix


@dataclass(frozen=True)
class Piece:
    """A rectangle of a matrix, as CSR or CSC, with the position of its corner. A missing value is a stored NaN."""

    row: int
    column: int
    values: sparse.csr_array | sparse.csc_array

    def transposed(self) -> "Piece":
        return Piece(self.column, self.row, self.values.T)


Pieces = Callable[[], Iterable[Piece]]


def spans(sizes: np.ndarray, limit: int) -> Iterator[tuple[int, int]]:
    """Cut a sequence into runs whose sizes sum to at most `limit`; a larger item stands alone."""
    ends = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    start = 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + limit, side="right")) - 1)
        yield start, stop
        start = stop


def tiles(array: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """The rows and columns of small parts of an array, each of which lies together in memory."""
    by_rows = array.strides[0] >= array.strides[1]
    length, width = array.shape if by_rows else array.shape[::-1]
    step = max(_TILE // width, 1)
    for start in range(0, length, step):
        yield (slice(start, start + step), slice(None)) if by_rows else (slice(None), slice(start, start + step))


def dense_pieces(array: Any) -> Iterator[Piece]:
    """Runs of rows of anything that slices like a NumPy array."""
    height, width = array.shape
    for start, stop in spans(np.full(height, width), ENTRIES):
        rows = np.ascontiguousarray(array[start:stop])
        positions = np.flatnonzero(rows != 0)
        offsets = np.arange(stop - start + 1) * width
        indptr = np.searchsorted(positions, offsets).astype(np.int32)
        columns = (positions - np.repeat(offsets[:-1], np.diff(indptr))).astype(np.int32)
        values = rows.ravel()[positions].astype(np.float64, copy=False)
        yield Piece(start, 0, sparse.csr_array((values, columns, indptr), shape=rows.shape))


def compressed_pieces(arrays: Any, shape: tuple[int, int], *, by_rows: bool) -> Iterator[Piece]:
    """Runs of rows of a CSR matrix, or of columns of a CSC one, from a mapping of its three arrays."""
    indptr = np.asarray(arrays["indptr"], dtype=np.int64)
    width = shape[1] if by_rows else shape[0]
    for start, stop in spans(np.diff(indptr), ENTRIES):
        stored = slice(indptr[start], indptr[stop])
        starts = (indptr[start : stop + 1] - indptr[start]).astype(np.int32)
        values = sparse.csr_array(
            (np.array(arrays["data"][stored], np.float64), np.array(arrays["indices"][stored], np.int32), starts),
            shape=(stop - start, width),
        )
        values.check_format(full_check=True)  # SciPy trusts the indices, and a damaged file would crash it
        values.sum_duplicates()
        values.eliminate_zeros()
        piece = Piece(start, 0, values)
        yield piece if by_rows else piece.transposed()


def memory_pieces(matrix: Any) -> Iterator[Piece]:
    if not sparse.issparse(matrix):
        return dense_pieces(matrix)
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.astype(np.float64).tocsr()
    arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return compressed_pieces(arrays, matrix.shape, by_rows=matrix.format == "csr")


def regroup(
    pieces: Iterable[Piece], rows: np.ndarray, runs: list[tuple[int, int]], width: int
) -> Iterator[sparse.csr_array]:
    """For each run, the CSR array of `rows[start:stop]`, from one pass over pieces that may cut across the rows.

    Reading the source again for each run would take time quadratic in its size, so each piece is dealt out to the
    runs, by way of a temporary file.
    """
    firsts = [start for start, _ in runs] + [len(rows)]
    shares: list[list[tuple[int, np.ndarray]]] = [[] for _ in runs]
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        for piece in pieces:
            wanted = np.flatnonzero((rows >= piece.row) & (rows < piece.row + piece.values.shape[0]))
            values = piece.values.tocsr()[rows[wanted] - piece.row]
            cuts = np.searchsorted(wanted, firsts)
            for run in np.flatnonzero(np.diff(values.indptr[cuts])):
                low, high = cuts[run], cuts[run + 1]
                stored = slice(values.indptr[low], values.indptr[high])
                sizes = np.zeros(firsts[run + 1] - firsts[run], np.int32)
                sizes[wanted[low:high] - firsts[run]] = np.diff(values.indptr[low : high + 1])
                shares[run].append((spool.tell(), sizes))
                spool.write(values.data[stored].data)
                spool.write((values.indices[stored] + piece.column).astype(np.int32, copy=False).data)
        for (start, stop), share in zip(runs, shares, strict=True):
            yield _gather(spool, share, (stop - start, width))


def _gather(spool: IO[bytes], share: list[tuple[int, np.ndarray]], shape: tuple[int, int]) -> sparse.csr_array:
    indptr = np.zeros(shape[0] + 1, np.int64)
    for _, sizes in share:
        indptr[1:] += np.cumsum(sizes)
    data, indices = np.empty(indptr[-1]), np.empty(indptr[-1], np.int32)
    filled = indptr[:-1].copy()
    for position, sizes in share:
        count = int(sizes.sum())
        places = (
            slice(None) if len(share) == 1 else np.repeat(filled - np.cumsum(sizes) + sizes, sizes) + np.arange(count)
        )
        spool.seek(position)
        data[places] = np.frombuffer(spool.read(8 * count), np.float64)
        indices[places] = np.frombuffer(spool.read(4 * count), np.int32)
        filled += sizes
    return sparse.csr_array((data, indices, indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr), shape=shape)
