"""Results as CSV, in which no text runs as a spreadsheet formula, and as AnnData."""

import csv
import gzip
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from derive.counts.records import Labels
from derive.errors import InputError
from derive.extras import require
from derive.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: str | os.PathLike[str], columns: Mapping[str, Iterable[Any]]) -> None:
    """Write columns of equal length under their names.

    Numbers keep all their digits; None and NaN are empty. The suffix chooses tabs (.tsv) and compression (.gz).
    """
    _write_rows(path, columns, (map(_field, row) for row in zip(*columns.values(), strict=True)))


def write_matrix(path: str | os.PathLike[str], labels: Labels, headings: Iterable[str], matrix: Any) -> None:
    """Write a dense or sparse matrix, a row at a time, to the right of the label columns."""
    matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix

    def rows() -> Iterator[list[Any]]:
        for at, *names in zip(range(matrix.shape[0]), *(column for _, column in labels), strict=True):
            values = matrix[at : at + 1].toarray()[0] if sparse.issparse(matrix) else matrix[at]
            fields = np.full(len(values), "0", dtype=object)
            fields[values != 0] = values[values != 0].tolist()
            fields[np.isnan(values)] = None
            yield [*map(_field, names), *fields.tolist()]

    _write_rows(path, [*(heading for heading, _ in labels), *headings], rows())


def beside(path: str | os.PathLike[str], word: str) -> Path:
    """The name of a companion file: out.csv.gz gives out_word.csv.gz."""
    path = Path(path)
    ending = "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix
    return path.parent / f"{path.name.removesuffix(ending)}_{word}{ending}"


def is_h5ad(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".h5ad"


def annotated(
    matrix: Any, cells: Sequence[str], genes: Sequence[str], per_cell: Mapping[str, Any], per_gene: Mapping[str, Any]
) -> Any:
    """An AnnData of a cells x genes matrix."""
    frame = require("pandas").DataFrame
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*names are not unique")  # they are kept on purpose
        observations, variables = frame(per_cell, index=list(cells)), frame(per_gene, index=list(genes))
        return require("anndata").AnnData(matrix, observations, variables)


def write_h5ad(path: str | os.PathLike[str], data: Any) -> None:
    with replacing(path) as scratch:
        data.write_h5ad(scratch)


def _write_rows(path: str | os.PathLike[str], headings: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    if is_h5ad(path):
        raise InputError(f"{path}: this result is a table; name it .csv or .tsv")
    name = os.fspath(path).lower()
    opener: Any = gzip.open if name.endswith(".gz") else open
    with replacing(path) as scratch, opener(scratch, "wt", encoding="utf-8", newline="") as file:
        delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        writer.writerow(map(_field, headings))
        writer.writerows(rows)


def _field(value: Any) -> Any:
    if isinstance(value, str):
        text = value.replace("\r", "\n")  # a bare carriage return would go unquoted, and start a row
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\n")) else text
    if isinstance(value, np.generic):
        value = value.item()
    return None if value != value else value
