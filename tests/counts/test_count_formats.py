"""Matrices on disk, each written by its own library or laid out as its tool does."""

import gc
import gzip
import shutil
import tempfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from derive.counts import read_counts, storage
from derive.errors import InputError

GENES, IDS, CELLS = ("A", "β", "C"), ("E1", "E2", "E3"), ("c1", "c2", "c3")
VALUES = np.array([[3, 0, 1], [0, 0, 2], [7, 5, 0]])  # square, so that only the format tells the orientation

pytestmark = pytest.mark.filterwarnings("ignore:.*(zarr|Zarr)")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(storage, "ENTRIES", 3)


def assert_read(counts, factor=1):
    assert (counts.genes, counts.gene_ids, counts.cells) == (GENES, IDS, CELLS)
    assert_array_equal(counts.matrix().toarray(), factor * VALUES)


def annotated(form):
    cells, genes = pd.DataFrame({"line": ["wt", "ko", "wt"]}, CELLS), pd.DataFrame({"gene_ids": IDS}, GENES)
    return anndata.AnnData(form(VALUES.T), cells, genes, layers={"twice": form(2 * VALUES.T)})


def lists(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return folder


def features(folder):
    rows = [f"{id}\t{name}\tGene Expression" for id, name in zip(IDS, GENES, strict=True)]
    return lists(folder, **{"features.tsv": rows, "barcodes.tsv": CELLS})


@pytest.mark.parametrize("mark", ",;")
def test_features_that_a_spreadsheet_saved_without_tabs_are_refused(tmp_path, mark):
    listing = features(tmp_path) / "features.tsv"
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(VALUES))
    listing.write_text(listing.read_text(encoding="utf-8").replace("\t", mark), encoding="utf-8")
    with pytest.raises(InputError, match=f"features.tsv has '{mark}' between its columns"):
        read_counts(tmp_path)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_zarr(tmp_path, form):
    annotated(form).write_zarr(tmp_path / "a.zarr")
    for path in (tmp_path / "a.zarr", shutil.make_archive(tmp_path / "a.zarr", "zip", tmp_path / "a.zarr")):
        assert_read(read_counts(path, layer="twice"), 2)
        assert read_counts(path).annotation("line").tolist() == ["wt", "ko", "wt"]


def test_compressed_h5ad_leaves_no_file_behind(tmp_path, monkeypatch):
    annotated(sparse.csr_matrix).write_h5ad(tmp_path / "a.h5ad")
    (tmp_path / "a.h5ad.gz").write_bytes(gzip.compress((tmp_path / "a.h5ad").read_bytes()))
    monkeypatch.setattr(tempfile, "tempdir", str(lists(tmp_path / "scratch")))
    counts = read_counts(tmp_path / "a.h5ad.gz")
    gc.collect()
    assert_read(counts)
    del counts
    gc.collect()
    assert not list((tmp_path / "scratch").iterdir())


def test_h5ad_before_anndata_0_7(tmp_path):
    matrix = sparse.csr_matrix(VALUES.T)
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"X/{name}"] = getattr(matrix, name)
        file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=matrix.shape)
        file["obs"] = np.array(list(zip(CELLS, [1, 0, 1], strict=True)), [("index", "S2"), ("line", "i1")])
        file["var"] = np.array(list(zip("ABC", IDS, strict=True)), [("index", "S1"), ("gene_ids", "S2")])
        file["uns/line_categories"] = np.array(["ko", "wt"], "S")
    counts = read_counts(tmp_path / "old.h5ad")
    assert (counts.genes, counts.cells) == (("A", "B", "C"), CELLS)
    assert_array_equal(counts.matrix().toarray(), VALUES)
    assert counts.annotation("line").tolist() == ["wt", "ko", "wt"]


@pytest.mark.parametrize("genes", [np.array(["A", "&#946;", "C"], "S"), np.array(GENES, h5py.string_dtype())])
def test_loom(tmp_path, genes):
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file["matrix"], file["layers/spliced"] = VALUES.astype(np.float32), 2 * VALUES.astype(np.uint16)
        file["row_attrs/Gene"], file["row_attrs/Accession"] = genes, np.array(IDS, "S")
        file["col_attrs/CellID"], file["col_attrs/Clusters"] = np.array(CELLS, "S"), [1, 2, 1]
        file["col_attrs/umap"] = np.zeros((3, 2))
    assert_read(read_counts(tmp_path / "a.loom"))
    assert_read(read_counts(tmp_path / "a.loom", layer="spliced"), 2)
    assert read_counts(tmp_path / "a.loom").annotation("Clusters").tolist() == [1, 2, 1]


def test_kb_python(tmp_path):
    names = {"genes.txt": IDS, "genes.names.txt": GENES, "barcodes.txt": CELLS}
    folder = lists(tmp_path / "counts_unfiltered", **{f"cells_x_genes.{name}": rows for name, rows in names.items()})
    for name, factor in (("mature", 2), ("nascent", 3)):
        io.mmwrite(folder / f"cells_x_genes.{name}.mtx", sparse.coo_array(factor * VALUES.T))
    with pytest.raises(InputError, match="several matrices.*mature"):
        read_counts(tmp_path)
    assert_read(read_counts(tmp_path, layer="nascent"), 3)
    io.mmwrite(folder / "cells_x_genes.mtx", sparse.coo_array(VALUES.T))
    for path in (tmp_path, folder, folder / "cells_x_genes.mtx"):
        assert_read(read_counts(path))


def test_starsolo(tmp_path):
    gene, velocyto = features(tmp_path / "Gene/raw"), features(tmp_path / "Velocyto/raw")
    for factor, path in enumerate([gene / "matrix", gene / "UniqueAndMult-EM", velocyto / "spliced"], 1):
        io.mmwrite(f"{path}.mtx", sparse.coo_array(factor * VALUES))
    assert_read(read_counts(tmp_path))
    assert_read(read_counts(gene / "UniqueAndMult-EM.mtx"), 2)
    assert_read(read_counts(tmp_path, layer="spliced"), 3)
    entries = [f"{i + 1} {j + 1} {x} {2 * x} 0" for (i, j), x in np.ndenumerate(VALUES)]
    lists(gene, **{"matrix.mtx": ["%%MatrixMarket matrix coordinate integer general", "%", "3 3 9", *entries]})
    with pytest.raises(InputError, match="--layer: spliced, unspliced"):
        read_counts(gene)
    assert_read(read_counts(gene, layer="unspliced"), 2)


def one_entry(folder, entry):
    lines = ["%%MatrixMarket matrix coordinate integer general", "3 3 2", "1 1 4", entry]
    return lists(features(folder), **{"matrix.mtx": lines})


def test_an_exponent_under_an_integer_banner(tmp_path):
    assert read_counts(one_entry(tmp_path, "2e+00 2 1e+05")).totals().tolist() == [4, 100000, 0]


@pytest.mark.parametrize(
    ("entry", "message"),
    [("2 2 2.75", "is 2.75"), ("2 2 2,75", "2,75"), ("2 2 7x", "7x"), ("2 4 1.0", "outside"), ("", "announces 2")],
)
def test_no_value_of_a_matrix_is_cut_short(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        read_counts(one_entry(tmp_path, entry))


@pytest.mark.parametrize("matrix", [VALUES, sparse.coo_array(VALUES + VALUES.T), sparse.coo_array((3, 3))])
def test_dense_symmetric_and_empty_matrices(tmp_path, matrix):
    io.mmwrite(features(tmp_path) / "matrix.mtx", matrix)
    assert_array_equal(read_counts(tmp_path).matrix().toarray(), sparse.coo_array(matrix).toarray())


@pytest.mark.parametrize("name", ["a.loom", "a.h5ad.gz", "a.zarr", "a.zarr.zip", "matrix.mtx", "a.rds", "a.xls"])
def test_unreadable_files_are_named(tmp_path, name):
    (features(tmp_path) / name).write_bytes(b"something else")
    with pytest.raises(InputError, match=name):
        read_counts(tmp_path / name)
