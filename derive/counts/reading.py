"""From any source to checked counts."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from derive.counts import cellranger, gene_tables, hdf5
from derive.counts.records import Counts, Source, matrix_source
from derive.counts.survey import survey
from derive.errors import InputError, nearest

Names = str | Iterable[str] | None


def read_counts(
    source: Any,
    *,
    genes: str | None = None,
    layer: str | None = None,
    select: Names | Iterable[bool] = None,
    besides: Names = None,
    describing: Names = None,
) -> Counts:
    """Read and check a matrix of counts.

    `source` is a path (h5ad, Cell Ranger, CSV, TSV), an array, a sparse matrix, a DataFrame or an AnnData. Tables and
    arrays need `genes`, "rows" or "columns". `select` chooses genes by name or id. `besides` names the lines of a table
    that describe the cells and are no genes.
    """
    if select is not None and not isinstance(select, str) and not hasattr(select, "__len__"):
        select = list(select)
    is_mask = _is_mask(select)
    counts = _read(source, genes, layer, [] if is_mask else _names(select), _names(besides) + _names(describing), True)
    return _choose_by_mask(counts, select) if is_mask else counts


def read_abundances(source: Any, *, genes: str | None = None, layer: str | None = None) -> Counts:
    """As `read_counts`, for values such as TPM that need not be whole."""
    return _read(source, genes, layer, [], [], whole=False)


def _is_mask(select: Any) -> bool:
    if select is None or isinstance(select, str):
        return False
    return len(select) > 0 and any(isinstance(item, bool | np.bool_) for item in select)


def _choose_by_mask(counts: Counts, mask: Any) -> Counts:
    """Keep the genes marked true. A Series whose index names other genes, or another order, is matched by name."""
    if not all(isinstance(item, bool | np.bool_) for item in mask):
        raise InputError("a mask of genes holds only True and False; this one has missing or other values")
    marked = np.array(list(mask), dtype=bool)
    if not marked.any():
        raise InputError("the mask chooses no gene")
    named = _is_instance(mask, "pandas", "Series") and mask.index.dtype.kind not in "iu"
    if named and tuple(map(str, mask.index)) != counts.all_genes:
        return _choose(counts, _names(mask.index[marked]))
    if len(marked) != len(counts.all_genes):
        raise InputError(f"the mask has {len(marked)} values for {len(counts.all_genes)} genes")
    return replace(counts, chosen=np.arange(len(marked))).take(np.flatnonzero(marked))


def _names(given: Any) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else [str(name) for name in given]


def _read(
    given: Any, genes: str | None, layer: str | None, select: list[str], besides: list[str], whole: bool
) -> Counts:
    if genes not in (None, "rows", "columns"):
        raise InputError(f"genes must be 'rows' or 'columns', not {genes!r}")
    if isinstance(given, Counts):
        return _choose(given, select) if select else given
    if _is_instance(given, "pandas", "Series"):
        given, genes = given.to_frame(), "columns"
    source = _self_describing(given, layer)
    if source is None:
        if layer is not None:
            raise InputError(f"there is no layer '{layer}': only AnnData and Cell Ranger h5 files have layers")
        if isinstance(given, str | os.PathLike) or _is_instance(given, "pandas", "DataFrame"):
            source = gene_tables.table_source(given, _genes_in_rows(genes), select, besides, whole=whole)
        else:
            source = _array_source(given, genes)
    if not source.genes and select:
        raise InputError(f"{source.place} has no gene '{select[0]}'{nearest(select[0], source.annotations)}")
    if not source.genes or not source.cells:
        raise InputError(f"{source.place} has no {'cells' if source.genes else 'genes'}")
    counts = survey(source, whole)
    return _choose(counts, select) if select else counts


def _is_instance(given: Any, library: str, name: str) -> bool:
    return isinstance(given, getattr(sys.modules.get(library), name, ()))


def _self_describing(given: Any, layer: str | None) -> Source | None:
    """The source, if its format says where the genes are."""
    if _is_instance(given, "anndata", "AnnData"):
        return hdf5.anndata_source(given, layer)
    if not isinstance(given, str | os.PathLike):
        return None
    path = Path(given)
    name = path.name.lower()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if name.endswith((".h5ad", ".h5", ".hdf5")):
        return hdf5.file_source(path, layer)
    if (path.is_dir() or name.endswith((".mtx", ".mtx.gz"))) and layer is None:
        return cellranger.folder_source(path)
    if name.endswith((".xlsx", ".xls", ".ods", ".rds", ".rdata", ".loom")):
        raise InputError(f"{path}: {path.suffix} files are not read; save the counts as CSV or h5ad")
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
    return matrix_source("the array", matrix, in_rows)


def _choose(counts: Counts, select: list[str]) -> Counts:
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
