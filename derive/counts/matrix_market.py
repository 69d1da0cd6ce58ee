"""Matrix Market files with lists of genes and barcodes beside them: Cell Ranger, STARsolo and kb-python."""

import codecs
import io
import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.io import mmread

from derive.counts.conventions import transcripts
from derive.counts.opening import format_of, open_bytes, plain_name, reading, text_lines
from derive.counts.records import Source, matrix_source
from derive.errors import InputError, nearest

_MAIN = ("matrix", "cells_x_genes")
_GENE_LISTS = ("features.tsv", "genes.tsv", "genes.txt", "features.txt")
_CELL_LISTS = ("barcodes.tsv", "barcodes.txt")
# STARsolo once wrote these as three values on each line of one file.
_VELOCITY_LAYERS = ("spliced", "unspliced", "ambiguous")


def folder_source(path: Path, layer: str | None) -> Source:
    """`path` is a matrix, or a folder in which the layer chooses one."""
    if path.is_dir():
        path, layer = _find_matrix(path, layer)
    gene_list, cell_list = _beside(path, _GENE_LISTS), _beside(path, _CELL_LISTS)
    features, barcodes = _fields(gene_list), _fields(cell_list)
    from_kb = plain_name(gene_list).endswith(".genes.txt")
    symbols = gene_list.with_name(gene_list.name.replace(".genes.txt", ".genes.names.txt"))
    if from_kb and symbols.exists() and len(names := _fields(symbols)) == len(features):
        features = [[fields[0], name[0]] for fields, name in zip(features, names, strict=True)]
    with reading(path, "a Matrix Market file"):
        matrix = _matrix(path, layer)
    shape = (len(features), len(barcodes))
    if matrix.shape == shape[::-1] and (from_kb or matrix.shape != shape):  # kb-python has the cells in rows
        matrix = matrix.T
    if matrix.shape != shape:
        raise InputError(
            f"{path} is {matrix.shape[0]} x {matrix.shape[1]}, "
            f"but {len(features)} genes and {len(barcodes)} barcodes are listed beside it"
        )
    return replace(
        matrix_source(str(path), sparse.csr_array(matrix), genes_in_rows=True),
        genes=tuple(fields[:2][-1] for fields in features),
        cells=tuple(fields[0] for fields in barcodes),
        gene_ids=tuple(fields[0] for fields in features),
        transcripts=transcripts(fields[2] if len(fields) > 2 else "" for fields in features),
    )


def _stem(path: Path) -> str:
    return Path(plain_name(path)).stem


def _find_matrix(folder: Path, layer: str | None) -> tuple[Path, str | None]:
    """The matrix, and the layer if that is still to be chosen inside it. Tools put theirs up to three folders down."""
    for depth in range(4):
        files = sorted(folder.glob("*/" * depth + "*.mtx*"), reverse=True)  # a plain file replaces its compressed copy
        by_name = {(path.parent, _stem(path)): path for path in files if format_of(path) == ".mtx"}
        found = sorted(path for path in by_name.values() if not path.name.startswith("."))
        if not found:
            continue
        named = [path for path in found if layer in (_stem(path), re.split("[._]", _stem(path))[-1], path.parent.name)]
        main = named or [path for path in found if _stem(path).endswith(_MAIN)] or found
        if len(main) > 1:
            choices = ", ".join(map(str, main[:8]))
            raise InputError(f"{folder} holds several matrices; name one, or choose it with --layer: {choices}")
        return main[0], None if named else layer
    raise InputError(f"{folder} has no .mtx file, as Cell Ranger, STARsolo and kb-python write, and is no Zarr store")


def _beside(matrix: Path, names: tuple[str, ...]) -> Path:
    """The list that shares the longest prefix with the matrix, as on GEO: GSM1_matrix.mtx has GSM1_barcodes.tsv."""
    stem = _stem(matrix)
    shorter = [stem[: mark.end()] for mark in re.finditer("[-._]", stem)]
    for prefix in (f"{stem}.", f"{stem}_", stem.removesuffix("matrix"), *reversed(shorter), ""):
        for path in (matrix.with_name(f"{prefix}{name}{packed}") for name in names for packed in ("", ".gz")):
            if path.exists():
                return path
    raise InputError(f"{matrix} has no {' or '.join(names)} beside it")


def _fields(path: Path) -> list[list[str]]:
    lines = [line for line in text_lines(path) if line.strip()]
    for mark in ",;":
        if lines and all(mark in line and "\t" not in line for line in lines):
            raise InputError(f"{path} has '{mark}' between its columns; save it with tabs")
    return [[field.strip('" ') for field in line.split("\t")] for line in lines]


def _matrix(path: Path, layer: str | None) -> sparse.coo_array:
    """SciPy reads as much of a value as it can: 2 of 2,75 and, under an integer banner, 1 of 1e+05.

    So it gets a list of entries only if that is all digits. NumPy, which is strict but slower, reads the others.
    """
    with open_bytes(path) as file:
        banner = file.readline().removeprefix(codecs.BOM_UTF8)
        kind = banner.lower().split()
        if kind[:2] != [b"%%matrixmarket", b"matrix"] or b"complex" in kind:
            raise InputError(f"{path} does not start as a Matrix Market file of real numbers does")
        sizes = next((line for line in file if line.strip() and not line.startswith(b"%")), b"")
        body = file.read()
    is_list = kind[2] == b"coordinate" and kind[3] != b"pattern" and kind[4] == b"general"
    gaps = body.translate(None, b"0123456789\r\n")
    if not is_list or (b"e" not in sizes and gaps == b"  " * int(sizes.split()[2])):
        _value_column(path, layer, 3)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*spmatrix")  # either sparse type will do
            return sparse.coo_array(mmread(io.BytesIO(banner.replace(b"integer", b"real") + sizes + body)))
    height, width, stored = (int(float(size)) for size in sizes.split())
    entries = np.loadtxt(io.BytesIO(body), comments="%", ndmin=2) if body.strip() else np.empty((0, 3))
    if len(entries) != stored:
        raise InputError(f"{path} is damaged: it announces {stored:,} values and holds {len(entries):,}")
    values = entries[:, _value_column(path, layer, entries.shape[1])]
    positions = entries[:, :2]
    if not ((positions >= 1) & (positions <= (height, width)) & (positions == np.floor(positions))).all():
        raise InputError(f"{path} is damaged: a value lies outside its {height} rows and {width} columns")
    rows, columns = positions.T.astype(np.int32) - 1
    return sparse.coo_array((values, (rows, columns)), shape=(height, width))


def _value_column(path: Path, layer: str | None, fields: int) -> int:
    if fields not in (3, 5):
        raise InputError(f"{path} is damaged: its lines have {fields} numbers, not 3")
    if fields == 5 and layer is None:
        raise InputError(f"{path} has three values a line; choose one with --layer: {', '.join(_VELOCITY_LAYERS)}")
    layers = _VELOCITY_LAYERS if fields == 5 else ()
    if layer is not None and layer not in layers:
        raise InputError(f"{path} has no layer '{layer}'{nearest(layer, layers)}")
    return 2 if layer is None else 2 + layers.index(layer)
