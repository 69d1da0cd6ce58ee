"""AnnData, in memory or as h5ad or Zarr, loom, and Cell Ranger's h5. A matrix on disk is read in pieces."""

import html
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from derive.counts import conventions
from derive.counts.opening import open_bytes, plain_name, reading
from derive.counts.records import Source
from derive.counts.storage import Piece, Pieces, compressed_pieces, memory_pieces
from derive.counts.tables import column_values, words
from derive.errors import InputError, nearest
from derive.extras import require

if TYPE_CHECKING:
    from pandas import DataFrame

Opener = Callable[[], AbstractContextManager[Any]]


def file_source(path: Path, layer: str | None) -> Source:
    """An HDF5 file, by what it holds. A compressed one is unpacked into a folder that lasts as long as the source."""
    h5py, place, kind = require("h5py"), str(path), "h5ad, loom or Cell Ranger h5"

    def reopen() -> AbstractContextManager[Any]:
        return h5py.File(path, "r")

    with reading(place, kind):
        if plain_name(path) != path.name and not h5py.is_hdf5(path):
            folder = Path(tempfile.mkdtemp())
            weakref.finalize(reopen, shutil.rmtree, folder, ignore_errors=True)
            with open_bytes(path) as packed, (folder / "unpacked.h5ad").open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            path = folder / "unpacked.h5ad"
        with reopen() as file:
            if "row_attrs" in file:
                source = _loom_source(place, file, reopen, layer)
            elif "obs" not in file:
                source = _cellranger_source(place, file, reopen, layer)
            elif "encoding-type" in file["obs"].attrs:
                source = _stored_source(place, file, reopen, layer)
            else:  # before anndata 0.7
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # that the format is old
                    source = anndata_source(require("anndata").read_h5ad(path), layer, place)
    return _guarded(source, place, kind)


def zarr_source(path: Path, layer: str | None) -> Source:
    zarr, place, kind = require("zarr"), str(path), "a Zarr store of AnnData"
    with reading(place, kind):
        root = zarr.open_group(place if path.is_dir() else zarr.storage.ZipStore(place, mode="r"), mode="r")
        if "obs" not in root:
            raise InputError(f"{place} is a Zarr store, but not of AnnData")
        return _guarded(_stored_source(place, root, lambda: nullcontext(root), layer), place, kind)


def _guarded(source: Source, place: str, kind: str) -> Source:
    def pieces() -> Iterator[Piece]:
        with reading(place, kind):
            yield from source.pieces()

    return replace(source, pieces=pieces)


def _stored_pieces(reopen: Opener, key: str, read: Callable[[Any], Iterator[Piece]] | None = None) -> Pieces:
    def pieces() -> Iterator[Piece]:
        with reopen() as file:
            yield from (read or _pieces)(file[key])

    return pieces


def _stored_source(place: str, file: Any, reopen: Opener, layer: str | None) -> Source:
    keys = {name: key for name, key in (("X", "X"), ("raw", "raw/X")) if key in file}
    keys |= {name: f"layers/{name}" for name in file.get("layers", ())}
    key = keys[_layer(place, layer, list(keys))]
    read = require("anndata").io.read_elem
    variables = read(file["raw/var" if key == "raw/X" else "var"])
    return _source(place, layer, list(keys), _stored_pieces(reopen, key), read(file["obs"]), variables)


def _cellranger_source(place: str, file: Any, reopen: Opener, genome: str | None) -> Source:
    """Version 3 has one group, `matrix`; version 2 has one for each genome."""
    groups = [name for name, group in file.items() if isinstance(group, require("h5py").Group) and "barcodes" in group]
    if not groups:
        raise InputError(f"{place} is no AnnData, loom or Cell Ranger file")
    if genome is None and len(groups) > 1:
        raise InputError(f"{place} holds several genomes; choose one as the layer: {', '.join(groups)}")
    key = _layer(place, genome or groups[0], groups)

    def texts(name: str) -> tuple[str, ...]:
        return tuple(file[key][name].asstr("utf-8")[:])

    newer = "features" in file[key]
    genes, cells = texts("features/name" if newer else "gene_names"), texts("barcodes")
    return Source(
        place,
        _stored_pieces(reopen, key, lambda group: compressed_pieces(group, (len(genes), len(cells)), by_rows=False)),
        genes_in_rows=True,
        genes=genes,
        cells=cells,
        gene_ids=texts("features/id" if newer else "genes"),
        transcripts=conventions.transcripts(texts("features/feature_type")) if newer else None,
    )


def _loom_source(place: str, file: Any, reopen: Opener, layer: str | None) -> Source:
    """anndata no longer reads loom. It is a dense matrix of genes x cells, with arrays of attributes for both."""
    keys = {"X": "matrix"} | {name: f"layers/{name}" for name in file.get("layers", ())}
    key = keys[_layer(place, layer, list(keys))]
    height, width = file[key].shape
    genes = _loom_attributes(file["row_attrs"], height, ["Gene", "var_names"], conventions.GENE_NAMES.fullmatch)
    cells = _loom_attributes(file["col_attrs"], width, ["CellID", "obs_names"], conventions.CELL_NAMES.fullmatch)
    return replace(_source(place, layer, list(keys), _stored_pieces(reopen, key), cells, genes), genes_in_rows=True)


def _loom_attributes(group: Any, length: int, usual: list[str], is_names: Callable[[str], object]) -> "DataFrame":
    def values(array: Any) -> Any:
        if array.dtype.kind not in "SO":
            return array[:]
        return [html.unescape(text) for text in array.asstr("utf-8")[:]]  # older files escape what is not ASCII

    columns = {name: values(array) for name, array in group.items() if getattr(array, "shape", None) == (length,)}
    frame = require("pandas").DataFrame(columns, index=range(length))
    names = [name for name in usual if name in columns] or list(filter(is_names, columns))
    return frame.set_index(names[0]) if names else frame


def anndata_source(data: Any, layer: str | None, place: str = "the AnnData") -> Source:
    if data.isbacked and data.is_view:
        raise InputError("a view of a backed AnnData cannot be streamed; use .to_memory(), or write it to a file")
    has_main = "X" in data.file if data.isbacked else data.X is not None
    layers = [name for name in data.layers if name is not None]
    names = [name for name, exists in (("X", has_main), ("raw", data.raw is not None)) if exists] + layers
    name = _layer(place, layer, names)
    holder = data.raw if name == "raw" and name not in layers else data
    matrix = data.layers[name] if name in layers else holder.X
    return _source(place, layer, names, lambda: _pieces(getattr(matrix, "group", matrix)), data.obs, holder.var)


def _layer(place: str, layer: str | None, names: list[str]) -> str:
    name = layer or "X"
    if name not in names:
        raise InputError(f"{place} has no layer '{name}'{nearest(name, names)}")
    return name


def _pieces(matrix: Any) -> Iterator[Piece]:
    if hasattr(matrix, "attrs") and not hasattr(matrix, "dtype"):  # a group of three arrays
        return compressed_pieces(matrix, matrix.attrs["shape"], by_rows=matrix.attrs["encoding-type"] == "csr_matrix")
    return memory_pieces(matrix)


def _source(
    place: str, layer: str | None, names: list[str], pieces: Pieces, cells: "DataFrame", genes: "DataFrame"
) -> Source:
    headings = [heading for heading in genes.columns if isinstance(heading, str)]
    other_names = ["gene_ids"] if "gene_ids" in headings else list(filter(conventions.GENE_NAMES.fullmatch, headings))
    types = filter(conventions.FEATURE_TYPE_HEADING.fullmatch, headings)
    others = ", ".join(f"'{name}'" for name in names if name != (layer or "X"))
    return Source(
        f"{place}, layer '{layer or 'X'}'",
        pieces,
        genes_in_rows=False,
        genes=tuple(map(str, genes.index)),
        cells=tuple(map(str, cells.index)),
        gene_ids=tuple(words(genes[other_names[0]])) if other_names else None,
        annotations={str(name): column_values(column) for name, column in cells.items()},
        transcripts=conventions.transcripts(*(genes[heading] for heading in types)),
        advice=f"; if the counts are in another layer, choose it with --layer: {others}" if others else "",
    )
