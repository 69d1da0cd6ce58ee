"""From any source to checked counts."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from derive.counts import gene_tables, hdf5, long_tables, matrix_market
from derive.counts.opening import format_of
from derive.counts.records import Counts, LineChoices, Source, matrix_source
from derive.counts.setting_aside import without_other_lines
from derive.counts.survey import survey
from derive.counts.tables import WORKBOOKS, read_raw_table
from derive.errors import InputError, nearest

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame

CountSource: TypeAlias = (
    "str | os.PathLike[str] | ArrayLike | sparse.sparray | sparse.spmatrix | DataFrame | AnnData | Counts"
)
Orientation = Literal["rows", "columns"]
Names = str | Iterable[str] | None

_NOT_READ = {
    "save the counts as xlsx or CSV": (".xls", ".xlsb", ".ods", ".numbers"),
    "save the counts as CSV or h5ad": (".rds", ".rda", ".rdata", ".qs", ".h5seurat", ".h5mu", ".mat"),
    "load it in Python, and pass the array or DataFrame": (".npy", ".npz", ".parquet", ".feather", ".pkl"),
    "unpack it first": (".zip", ".tar", ".tgz", ".7z", ".zst"),
}


def read_counts(
    source: CountSource,
    *,
    genes: Orientation | None = None,
    layer: str | None = None,
    select: Names | Iterable[bool] = None,
    besides: Names = None,
    describing: Names = None,
) -> Counts:
    """Read and check a matrix of counts.

    `source` is a path (h5ad, Zarr, loom, Matrix Market, a table), an array, a sparse matrix, a DataFrame or an AnnData.
    Tables and arrays need `genes`, "rows" or "columns". `select` chooses genes by name or id, or by a mask. `besides`
    names rows or columns that are no genes and no cells. `describing` names lines that, if a table has them, are
    annotations of the cells. Whatever is set aside is named in the result's `notes`.

    Every value is checked: one that is neither missing nor a whole number from 0 to 2^53 raises InputError, as does a
    file that can be read in two ways.

    >>> read_counts([[3, 0], [1, 2]], genes="rows").totals().tolist()
    [4.0, 2.0]
    """
    wanted = list(select) if isinstance(select, Iterator) else select
    by_mask = is_mask(wanted)
    choices = LineChoices([] if by_mask else _names(wanted), _names(besides), _names(describing))
    counts = _read(source, genes, layer, choices)
    return _choose_by_mask(counts, wanted) if by_mask else counts


def read_abundances(
    source: CountSource, *, genes: str | None = None, layer: str | None = None, besides: Names = None
) -> Counts:
    """As `read_counts`, for values such as TPM that need not be whole."""
    return _read(source, genes, layer, LineChoices(besides=_names(besides), whole=False))


def is_mask(select: Any) -> bool:
    if select is None or isinstance(select, str):
        return False
    return any(isinstance(item, bool | np.bool_) for item in select)


def _choose_by_mask(counts: Counts, mask: Any) -> Counts:
    """Keep the genes marked true. A Series whose index names other genes, or another order, is matched by name."""
    if not all(isinstance(item, bool | np.bool_) for item in mask):
        raise InputError("a mask of genes holds only True and False; this one has missing or other values")
    marked = np.array(list(mask), dtype=bool)
    named = _is_instance(mask, "pandas", "Series") and mask.index.dtype.kind not in "iu"
    names = np.array(_names(mask.index) if named else [""] * len(marked), dtype=object)
    kept = counts.source.kept
    covers_lines_set_aside = kept is not None and len(marked) == len(kept)
    if covers_lines_set_aside and (not named or tuple(names[kept]) == counts.all_genes):
        marked, names = marked[kept], names[kept]
    if not marked.any():
        raise InputError("the mask chooses no gene")
    if named and tuple(names) != counts.all_genes:
        return _choose(counts, names[marked].tolist())
    if len(marked) != len(counts.all_genes):
        raise InputError(f"the mask has {len(marked)} values for {len(counts.all_genes)} genes")
    return replace(counts, chosen=np.arange(len(marked))).take(np.flatnonzero(marked))


def _names(given: Iterable[object] | None) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else [str(name) for name in given]


def _read(given: Any, genes: str | None, layer: str | None, choices: LineChoices) -> Counts:
    if genes not in (None, "rows", "columns"):
        raise InputError(f"genes must be 'rows' or 'columns', not {genes!r}")
    select = choices.select
    if isinstance(given, Counts):
        if set(choices.besides) & {*given.all_genes, *given.cells}:
            raise InputError("these counts are read already; give `besides` to read_counts")
        return _choose(given, select) if select else given
    if _is_instance(given, "pandas", "Series"):
        given, genes = given.to_frame(), "columns"
        choices = replace(choices, select=select or _names(given.columns))
    is_path = isinstance(given, str | os.PathLike)
    source = _self_describing(given, layer)
    if source is not None:
        source = without_other_lines(source, choices)
    elif layer is not None and not (is_path and format_of(Path(given)) in WORKBOOKS):
        raise InputError(f"there is no layer '{layer}': tables and arrays have none")
    elif is_path or _is_instance(given, "pandas", "DataFrame"):
        source = _table_source(given, genes, layer, choices)
    else:
        source = without_other_lines(_array_source(given, genes), choices)
    if not source.genes and select:
        raise InputError(f"{source.place} has no gene '{select[0]}'{nearest(select[0], source.annotations)}")
    if not source.genes or not source.cells:
        raise InputError(" ".join([f"{source.place} has no {'cells' if source.genes else 'genes'}.", *source.notes]))
    counts = survey(source, choices.whole)
    return _choose(counts, select) if select else counts


def _table_source(given: Any, genes: str | None, layer: str | None, choices: LineChoices) -> Source:
    raw = read_raw_table(given, layer, labels=choices.describing)
    if raw.declared is not None:
        return gene_tables.table_source(raw, True, choices)
    columns = long_tables.long_columns(raw, choices.select)
    if columns is None:
        return gene_tables.table_source(raw, _genes_in_rows(genes), choices)
    besides = [name for name in choices.besides if name not in raw.frame.columns]
    source = long_tables.long_source(raw, columns, whole=choices.whole)
    return without_other_lines(source, replace(choices, besides=besides))


def _is_instance(given: object, library: str, name: str) -> bool:
    return isinstance(given, getattr(sys.modules.get(library), name, ()))


def _self_describing(given: Any, layer: str | None) -> Source | None:
    """The source, if its format says where the genes are."""
    if _is_instance(given, "anndata", "AnnData"):
        return hdf5.anndata_source(given, layer)
    if not isinstance(given, str | os.PathLike):
        return None
    path = Path(given)
    suffix = format_of(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.name.lower().endswith((".zarr", ".zarr.zip")) or any((path / x).exists() for x in (".zgroup", "zarr.json")):
        return hdf5.zarr_source(path, layer)
    if path.is_dir() or suffix == ".mtx":
        return matrix_market.folder_source(path, layer)
    if suffix in (".h5ad", ".h5", ".hdf5", ".loom"):
        return hdf5.file_source(path, layer)
    for advice, suffixes in _NOT_READ.items():
        if suffix in suffixes:
            raise InputError(f"{path}: {suffix} files are not read; {advice}")
    return None


def _genes_in_rows(genes: str | None) -> bool:
    if genes is None:
        raise InputError(
            "say where the genes are: --genes rows or --genes columns (in Python, genes='rows' or 'columns')"
        )
    return genes == "rows"


def _array_source(given: Any, genes: str | None) -> Source:
    matrix = given
    if not sparse.issparse(given):
        try:
            matrix = np.asanyarray(given)
            if matrix.dtype == object or np.ma.isMaskedArray(matrix):
                matrix = np.ma.filled(matrix.astype(float), np.nan)
            matrix = np.asarray(matrix)
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot read counts from this {type(given).__name__}: {error}") from error
    if matrix.dtype.kind not in "iuf" or matrix.ndim not in (1, 2):
        raise InputError(f"counts are numbers in 1 or 2 dimensions, not {matrix.dtype} in {matrix.ndim}")
    in_rows = matrix.ndim == 1 or _genes_in_rows(genes)
    if matrix.ndim == 1:
        matrix = matrix.reshape((1, -1))
    return replace(matrix_source("the array", matrix, in_rows), named=False)


def _choose(counts: Counts, select: Sequence[str]) -> Counts:
    """Keep the named genes, in the order asked. A name that several genes share chooses them all."""
    source = counts.source
    positions = defaultdict(list)
    for names in (source.genes, source.gene_ids or ()):
        for position, name in enumerate(names):
            positions[name].append(position)
    for name in select:
        if name not in positions:
            raise InputError(f"{source.place} has no gene '{name}'{nearest(name, positions)}")
    chosen = list(dict.fromkeys(position for name in select for position in positions[name]))
    return replace(counts, chosen=np.arange(len(source.genes))).take(np.array(chosen))
