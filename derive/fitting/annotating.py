"""Results in an AnnData: a column of `var` for each column and kind of row, and the whole table in `uns`."""

import os
import shutil
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from derive.counts import Counts
from derive.counts.writing import annotated, is_h5ad, write_h5ad
from derive.errors import InputError
from derive.extras import require
from derive.files import replacing
from derive.fitting.experiment import Experiment
from derive.fitting.groups import spelt

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame

_NOT_BY_GENE = ("gene", "gene_id", "reference", "held", "capture", "capture_depth")


class Results(NamedTuple):
    key: str
    columns: Mapping[str, np.ndarray]
    labels: tuple[str, ...]  # the columns that tell a gene's rows apart
    notes: tuple[str, ...]
    experiment: Experiment


def annotate(adata: "AnnData", results: Results) -> None:
    var, entry = _entries(adata.var, adata.uns.get(results.key), results)
    adata.var, adata.uns[results.key] = var, entry


def write_annotated(path: str | os.PathLike[str], results: Results) -> None:
    anndata, origin = require("anndata"), results.experiment.origin
    if isinstance(origin, anndata.AnnData):
        if origin.isbacked and _patch_copy(origin.filename, path, results, origin):
            return
        data = origin.to_memory(copy=True) if origin.isbacked else origin.copy()
    elif isinstance(origin, str | os.PathLike) and is_h5ad(origin):
        if _patch_copy(Path(origin), path, results):
            return
        data = anndata.read_h5ad(origin)
    else:
        data = _from_counts(results.experiment)
    annotate(data, results)
    write_h5ad(path, data)


def check_replaceable(path: str | os.PathLike[str], key: str) -> None:
    """An h5ad that is there already may hold someone's analysis. Only an earlier result of this kind is replaced."""
    if not (is_h5ad(path) and Path(path).is_file() and require("h5py").is_hdf5(path)):
        return
    with suppress(OSError), require("h5py").File(path, "r") as file:
        if f"uns/{key}/var_columns" in file:
            return
    raise InputError(
        f"{path} holds other data, which would be lost; choose another name. "
        "To add results to its data, give it as the counts"
    )


def _patch_copy(origin: Path, path: str | os.PathLike[str], results: Results, backed: "AnnData | None" = None) -> bool:
    """A copy of the file gets the results, so no matrix is loaded. False for a file from before anndata 0.8.

    It also gets what an AnnData that is `backed` by the file has in memory, which may have changed.
    """
    h5py, io = require("h5py"), require("anndata").io
    with h5py.File(origin, "r") as file:
        if "encoding-type" not in file.attrs:
            return False
        if backed is None:
            stored = file.get(f"uns/{results.key}")
            var, earlier = io.read_elem(file["var"]), None if stored is None else io.read_elem(stored)
        else:
            var, earlier = backed.var, backed.uns.get(results.key)
    var, entry = _entries(var, earlier, results)
    with replacing(path) as scratch:
        shutil.copyfile(origin, scratch)
        with h5py.File(scratch, "r+") as file:
            if backed is not None:
                io.write_elem(file, "obs", backed.obs)
                for name in ("uns", "obsm", "varm", "obsp", "varp", "layers"):
                    parts = getattr(backed, name)  # a newer anndata lists X among the layers, under None
                    io.write_elem(file, name, {key: parts[key] for key in parts if key is not None})
            if "uns" not in file:
                io.write_elem(file, "uns", {})
            io.write_elem(file, "var", var)
            io.write_elem(file["uns"], results.key, entry)
    return True


def _from_counts(experiment: Experiment) -> "AnnData":
    counts = experiment.counts
    genes = set(counts.all_genes)  # any column of a table can serve as an annotation
    per_cell = {_key(name): _storable(values) for name, values in counts.annotations.items() if name not in genes}
    if None not in experiment.groups and "group" not in per_cell:
        per_cell["group"] = np.full(len(counts.cells), "", object)
        for label, cells in experiment.groups.items():
            per_cell["group"][cells.positions] = spelt(label)
    per_gene = {"gene_ids": counts.gene_ids} if counts.gene_ids else {}
    matrices = [layer.matrix().T.tocsr() for layer in experiment.layers]
    data = annotated(sum(matrices[1:], matrices[0]), counts.cells, counts.genes, per_cell, per_gene)
    data.layers.update(zip(experiment.design.channels, matrices, strict=False))
    return data


def _entries(var: "DataFrame", earlier: object, results: Results) -> tuple["DataFrame", dict[str, object]]:
    """A new `var`, and the entry of `uns`."""
    key, columns, experiment = results.key, results.columns, results.experiment
    if not isinstance(key, str) or _key(key) != key:
        raise InputError(f"the key is a name without a slash, not {key!r}")
    if earlier is not None and not (isinstance(earlier, Mapping) and "var_columns" in earlier):
        raise InputError(f"uns['{key}'] holds something else; choose another key")
    var = var.drop(columns=[*earlier["var_columns"]] if earlier else [], errors="ignore")
    genes, each = _rows_of_genes(var, experiment.counts), len(columns["gene"]) // len(experiment.counts.genes)
    table, added = {name: _storable(column) for name, column in columns.items()}, {}
    for row in range(each):
        prefix = [key, *(table[label][row] for label in results.labels)]
        for name in (name for name in table if name not in (*_NOT_BY_GENE, *results.labels)):
            heading, own = _key("_".join(map(spelt, [*prefix, name]))), table[name][row::each]
            if heading in added or heading in var.columns:
                raise InputError(f"var has a column '{heading}' already; choose another key")
            blank = "" if own.dtype == object else False if own.dtype == bool else np.nan
            added[heading] = own[genes] if (genes >= 0).all() else np.where(genes >= 0, own[genes], blank)
    pandas = require("pandas")
    entry = {
        "table": pandas.DataFrame(table),
        "notes": np.array(results.notes, object),
        "capture": pandas.DataFrame({"cell": experiment.counts.cells, "capture": experiment.capture.values}),
        "var_columns": np.array([*added], object),
    }
    joined = pandas.concat([var.reset_index(drop=True), pandas.DataFrame(added)], axis=1)
    return joined.set_axis(var.index), entry


def _rows_of_genes(var: "DataFrame", counts: Counts) -> np.ndarray:
    """For each gene of `var`, its place among the fitted genes, or -1."""
    names = tuple(map(str, var.index))
    rows = np.full(len(names), -1)
    if names == counts.all_genes or (not counts.source.named and len(names) == len(counts.all_genes)):
        rows[counts.chosen] = np.arange(len(counts.chosen))
        return rows
    if names == counts.genes:
        return np.arange(len(names))
    own = max(filter(None, (counts.genes, counts.gene_ids)), key=lambda labels: len(set(labels) & set(names)))
    places = {name: place for place, name in enumerate(own)}
    for name, times in (Counter(own) | Counter(names)).items():
        if times > 1 and name in places and name in names:
            raise InputError(f"the genes are matched by name, and several are named '{name}'; make the names unique")
    rows[:] = [places.get(name, -1) for name in names]
    if (rows < 0).all():
        raise InputError(f"the AnnData has none of the fitted genes, such as '{own[0]}'")
    return rows


def _storable(column: np.ndarray) -> np.ndarray:
    """HDF5 takes a column of objects only if all are text."""
    if column.dtype != object:
        return column
    return np.array(["" if value is None else spelt(value) for value in column], object)


def _key(name: str) -> str:
    """A slash would start a folder in the file."""
    return name.replace("/", "_")
