import csv
import gzip
import sys
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from derive.counts import read_abundances, read_cell_values, read_counts, storage, write_csv
from derive.errors import InputError, Unsupported

NAN = np.nan
GENES, CELLS = ("Actb", "NA", "Actb"), ("c1", "c2", "c3", "c4", "c5")
VALUES = np.array([[0, NAN, 4, NAN, 7], [1, 0, 0, 2, 0], [0, 0, 0, 0, 1200]])
CLEAN = "gene,c1,c2,c3,c4,c5\nActb,0,,4,NA,7\nNA,1,0,0,2,0\nActb,0,0,0,0,1200\n"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(storage, "ENTRIES", 40)
    monkeypatch.setattr(storage, "_SPOOL_BYTES", 100)


def saved(folder, text, name="table.csv"):
    content = text if isinstance(text, bytes) else text.encode()
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder / name


def random_counts(cells=23, genes=17):
    matrix = np.random.default_rng(0).poisson(0.7, (cells, genes)).astype(np.float32)
    matrix[3], matrix[:, 5], matrix[7, 2] = 0, 0, NAN
    return matrix


def annotated(matrix, **more):
    cells = pd.DataFrame({"batch": pd.Categorical(["a", "b"] * 11 + [None])}, index=[f"c{i}" for i in range(23)])
    return anndata.AnnData(matrix, cells, pd.DataFrame(index=[f"g{i}" for i in range(17)]), **more)


def joined(counts, max_entries):
    blocks = list(counts.blocks(max_entries))
    assert [block.start for block in blocks] == np.cumsum([0] + [b.values.shape[0] for b in blocks[:-1]]).tolist()
    for block in blocks:
        assert block.values.has_canonical_format and (block.values.data != 0).all()
        assert block.values.nnz <= max_entries or block.values.shape[0] == 1
    return np.vstack([block.values.toarray() for block in blocks])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.removeprefix("gene"),
        CLEAN.removeprefix("gene,"),
        '"c1" "c2" "c3" "c4" "c5"\n"Actb" 0 NA 4 NA 7\n"NA" 1 0 0 2 0\n"Actb" 0 0 0 0 1.2e+03\n',
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(";4;", ";4,0;"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("c5,", "c5"),
        "Supplementary table 2,,,,,\n,,,,,\n" + CLEAN + ",,,,,\n\n",
        "# made by a counter, version 2\n" + CLEAN,
        CLEAN + "Total,1,0,4,2,1207\n",
        CLEAN.replace("\n", ",checked\n"),
        "c1,c2,c3,c4,c5,gene\n0,,4,NA,7,Actb\n1,0,0,2,0,NA\n0,0,0,0,1200,Actb\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
@pytest.mark.parametrize("name", ["table.csv", "table.txt.gz"])
def test_tables_as_programs_write_them(tmp_path, text, name):
    counts = read_counts(saved(tmp_path, text, name), genes="rows")
    assert (counts.genes, counts.cells) == (GENES, CELLS)
    assert_array_equal(counts.matrix().toarray(), VALUES)
    assert_array_equal(counts.totals(), [1, 0, 4, 2, 1207])


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("genes", ["rows", "columns"])
def test_unnamed_tables_from_pandas(tmp_path, genes, index):
    values = VALUES if index else np.tile(VALUES, (2, 2))  # a shorter header 0, 1, 2 could be counts
    pd.DataFrame(values if genes == "rows" else values.T).to_csv(tmp_path / "t.csv", index=index)
    assert_array_equal(read_counts(tmp_path / "t.csv", genes=genes).matrix().toarray(), values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",2,", ",2.5,").replace("1200", "x"), "gene 'NA' in cell 'c4' is 2.5"),
        (CLEAN.replace(",2,", ",-2,"), "cell 'c4' is -2.0"),
        (CLEAN.replace(",2,", ",inf,"), "cell 'c4' is inf"),
        (CLEAN.replace(",2,", ",two,"), "cell 'c4' is 'two'"),
        (CLEAN.replace("1200", '"1,000"'), "thousands"),
        (CLEAN.replace(",", ";").replace("1200", "1.000"), "thousands"),
        ("gene;a;b\nx;2,0;1.000\ny;3,0;4\n", "'1.000'"),
        ("gene,a,b\nx,2,#DIV/0!\ny,3,#DIV/0!\n", "#DIV/0!"),
        (CLEAN.replace("1200", "1,200"), "line 4"),
        (CLEAN.partition("\n")[2], "header"),
        ("c1,c2\n5,6\n7,8\n", "holds numbers, not names"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("gene,c1\n", "no values"),
        ("", "empty"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_counts(saved(tmp_path, text), genes="rows")


def test_orientation_is_never_guessed(tmp_path):
    for source in (saved(tmp_path, CLEAN), VALUES, pd.DataFrame(VALUES), sparse.csr_array(VALUES)):
        with pytest.raises(InputError, match="--genes"):
            read_counts(source)


def test_other_columns_describe_the_cells(tmp_path):
    path = saved(tmp_path, "time,area,Per1,Cry1,line\n17,1.5,3,0,wt\n21,0.5,4,2,ko\n21,0.7")
    with pytest.raises(InputError, match="'area'.*name the genes"):
        read_counts(path, genes="columns")
    for counts in (
        read_counts(path, genes="columns", select=["Per1", "Cry1"], besides="time"),
        read_counts(path, genes="columns", besides=["time", "area"]),
    ):
        assert counts.genes == ("Per1", "Cry1")
        assert_array_equal(counts.matrix().toarray(), [[3, 4, NAN], [0, 2, NAN]])
        assert_array_equal(counts.totals(), [3, 6, 0])
        assert counts.annotation("line").tolist() == ["wt", "ko", None]
        assert counts.annotation("area").tolist() == [1.5, 0.5, 0.7]
    with pytest.raises(InputError, match="did you mean 'Per1'"):
        read_counts(path, genes="columns", select="per1")
    with pytest.raises(InputError, match="'wt'"):
        read_counts(path, genes="columns", select="line")


def test_choosing_by_name_or_id_keeps_namesakes_and_all_totals(tmp_path):
    path = saved(tmp_path, "entrez_id,symbol,a,b\n11,X,1,2\n12,Y,3,4\n13,X,5,6\n")
    counts = read_counts(path, genes="rows", select=["12", "X"])
    assert counts.genes == ("12", "11", "13")
    assert_array_equal(counts.matrix().toarray(), [[3, 4], [1, 2], [5, 6]])
    assert_array_equal(counts.dense(), [[3, 4], [1, 2], [5, 6]])
    assert_array_equal(counts.totals(), [9, 12])
    assert_array_equal(counts.totals(np.array([True, False, True])), [6, 8])


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.masked_invalid,
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        pd.DataFrame,
        lambda matrix: pd.DataFrame(matrix).astype("Int64"),
        lambda matrix: pd.DataFrame(matrix).astype(pd.SparseDtype(float, 0)),
    ],
)
def test_sources_in_memory(small_pieces, form):
    matrix = random_counts()
    assert_array_equal(joined(read_counts(form(matrix), genes="columns"), 30), matrix.T)
    assert_array_equal(joined(read_counts(form(matrix), genes="rows"), 30), matrix)


def test_one_dimension_is_one_gene():
    for source in ([0, None, 4], pd.Series([0, None, 4], name="Nanog")):
        assert_array_equal(read_counts(source).matrix().toarray(), [[0, NAN, 4]])


def test_the_callers_matrix_is_left_alone():
    matrix = sparse.csr_array(([2.0, 0.0, 1.0, 3.0], [1, 2, 0, 0], [0, 4]), shape=(1, 3))
    assert_array_equal(read_counts(matrix, genes="rows").matrix().toarray(), [[4, 2, 0]])
    assert matrix.data.tolist() == [2, 0, 1, 3] and matrix.indices.tolist() == [1, 2, 0, 0]


@pytest.mark.parametrize("genes", ["rows", "columns"])
def test_a_large_array_is_checked_like_a_small_one(genes):
    matrix = np.random.default_rng(1).poisson(0.5, (1100, 1000)).astype(float)
    matrix[5, 7] = NAN
    swept, by_pieces = read_counts(matrix, genes=genes), read_counts(sparse.csr_array(matrix), genes=genes)
    assert_array_equal(swept.totals(), np.nansum(matrix, axis=int(genes == "columns")))
    assert_array_equal(swept.stored, by_pieces.stored)
    for wrong in (0.5, -1, np.inf):
        matrix[9, 9] = wrong
        with pytest.raises(InputError, match="gene '9' in cell '9'"):
            read_counts(matrix, genes=genes)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_in_memory_backed_and_by_path(tmp_path, small_pieces, form):
    matrix = random_counts()
    data = annotated(form(matrix))
    data.write_h5ad(tmp_path / "a.h5ad")
    for source in (data, anndata.read_h5ad(tmp_path / "a.h5ad", backed="r"), tmp_path / "a.h5ad"):
        counts = read_counts(source)
        assert_array_equal(joined(counts, 30), matrix.T)
        assert_array_equal(counts.totals(), np.nansum(matrix, axis=1))
        assert counts.annotation("batch")[-3:].tolist() == ["a", "b", None]
        assert_array_equal(joined(read_counts(source, select=["g16", "g2", "g5"]), 12), matrix.T[[16, 2, 5]])


def test_logarithms_are_refused_and_the_layer_of_counts_is_named(tmp_path):
    matrix = np.zeros((23, 17), np.float32)
    matrix[2, 9] = matrix[4, 1] = 3.0
    data = annotated(sparse.csc_matrix(np.log1p(matrix)), layers={"counts": sparse.csr_matrix(matrix)})
    data.raw = annotated(2 * matrix)
    data.write_h5ad(tmp_path / "a.h5ad")
    for source in (data, anndata.read_h5ad(tmp_path / "a.h5ad", backed="r"), tmp_path / "a.h5ad"):
        with pytest.raises(InputError, match=r"layer 'X': gene 'g9' in cell 'c2' is 1\.386.*'counts'"):
            read_counts(source)
        assert_array_equal(read_counts(source, layer="counts").matrix().toarray(), matrix.T)
        assert_array_equal(read_counts(source, layer="raw").matrix().toarray(), 2 * matrix.T)
        assert read_abundances(source).totals().sum() == pytest.approx(2 * np.log(4))


def test_memory_is_bounded_by_a_block(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "ENTRIES", 20_000)
    monkeypatch.setattr(storage, "_SPOOL_BYTES", 100_000)
    matrix = sparse.csr_matrix(np.random.default_rng(2).poisson(1, (2000, 800)).astype(np.float32))
    anndata.AnnData(matrix).write_h5ad(tmp_path / "a.h5ad")
    tracemalloc.start()
    total = sum(block.values.sum() for block in read_counts(tmp_path / "a.h5ad").blocks(20_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == matrix.sum()
    assert peak < 12 * matrix.nnz / 4


def test_cell_ranger_folder_and_h5(tmp_path):
    matrix = sparse.csc_array(np.nan_to_num(VALUES).astype(np.int32))
    features = {"id": ["E1", "E2", "E3"], "name": GENES, "feature_type": ["Gene Expression"] * 2 + ["Antibody Capture"]}
    io.mmwrite(tmp_path / "GSM1_matrix.mtx", matrix)
    saved(tmp_path, "\n".join(map("\t".join, zip(*features.values(), strict=True))), "GSM1_features.tsv.gz")
    saved(tmp_path, "\n".join(CELLS), "GSM1_barcodes.tsv")
    with h5py.File(tmp_path / "m.h5", "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(matrix, name)
        for name, texts in {"barcodes": CELLS, **{f"features/{key}": row for key, row in features.items()}}.items():
            file[f"matrix/{name}"] = np.array(texts, dtype="S")
    for source in (tmp_path, tmp_path / "GSM1_matrix.mtx", tmp_path / "m.h5"):
        counts = read_counts(source)
        assert (counts.genes, counts.gene_ids, counts.cells) == (GENES, ("E1", "E2", "E3"), CELLS)
        assert_array_equal(counts.matrix().toarray(), matrix.toarray())
        assert_array_equal(counts.totals(), [1, 0, 4, 2, 7])
    saved(tmp_path, "c1\n", "GSM1_barcodes.tsv")
    with pytest.raises(InputError, match="1 barcodes"):
        read_counts(tmp_path)


@pytest.mark.parametrize("name", ["a.h5ad", "a.h5", "a.csv.gz", "a.xlsx"])
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(CLEAN.encode())[:30])
    with pytest.raises(InputError, match=name):
        read_counts(tmp_path / name, genes="rows")


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(Unsupported, match=r"pandas: install the extra \[data\]"):
        read_counts(saved(tmp_path, CLEAN), genes="rows")


@pytest.mark.parametrize(
    "text",
    [
        "0.1\n0.2\n0.3\n",
        "capture\n0.1\n0.2\n0.3\n",
        "c,0.3\na,0.1\nb,0.2\nd,1\n",
        "cell;capture\nc;0,3\na;0,1\nb;0,2\n",
        '"","x"\n"1",0.1\n"2",0.2\n"3",0.3\n',
        ",0\na,0.1\nb,0.2\nc,0.3\n",
    ],
)
def test_one_value_a_cell(tmp_path, text):
    assert read_cell_values(saved(tmp_path, text), ["a", "b", "c"]).tolist() == [0.1, 0.2, 0.3]
    with pytest.raises(InputError, match="cell"):
        read_cell_values(saved(tmp_path, text), ["a", "x"])


def test_written_text_stays_text(tmp_path):
    names = ["=1+1", " @A1", "-x", "a,b\r=c", "α"]
    write_csv(tmp_path / "out.csv", {"+gene": names, "value": [-1.5, NAN, np.inf, np.float64(0.1) * 3, None]})
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        texts, values = zip(*csv.reader(file), strict=True)
    assert texts == ("'+gene", "'=1+1", "' @A1", "'-x", "a,b\n=c", "α")
    assert values == ("value", "-1.5", "", "inf", "0.30000000000000004", "")


@pytest.mark.parametrize(
    ("folder", "h5"),
    [("v2/filtered_gene_bc_matrices", "_h5.h5"), ("v3/filtered_feature_bc_matrix", ".h5")],
)
def test_public_cell_ranger_formats_agree(public, folder, h5):
    first, second = (read_counts(public / "tenx_formats" / name) for name in (folder, folder + h5))
    assert (first.genes, first.cells) == (second.genes, second.cells)
    assert first.matrix().nnz and not (first.matrix() != second.matrix()).nnz


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("pbmc1k_v2", {}, (33538, 996)),
        ("txburst/SS3_c57_UMIs_concat_G2M.csv", {"genes": "rows"}, (10727, 31)),
        ("ercc/sc_celseq2.count.csv.gz", {"genes": "rows"}, (28204, 274)),
        ("smfish/circadian_smFISH_BC.csv", {"genes": "columns", "select": ["Counts Bmal1", "Counts Cry1"]}, (2, 3160)),
        ("smfish/jones_brewster_regulated_2014.csv", {"genes": "columns", "select": "mRNA_cell"}, (1, 1324)),
        ("classic/randhie.csv", {"genes": "columns", "select": "mdvis"}, (1, 20190)),
    ],
)
def test_public_data(public, name, options, shape):
    assert read_counts(public / name, **options).matrix().shape == shape
