"""Tables as the field's tools write them: what is no gene or no cell is set aside, and named."""

import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import derive
from derive.counts import read_abundances, read_counts, storage
from derive.errors import InputError

VALUES = [[3, 0], [1, 2]]
CLEAN = "gene,c1,c2\nA,3,0\nB,1,2\n"


@pytest.fixture
def read(tmp_path):
    def read(text, genes="rows", reader=read_counts, **options):
        (tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return reader(tmp_path / "table.txt", genes=genes, **options)

    return read


def assert_clean(counts, *noted):
    assert (counts.genes, counts.cells) == (("A", "B"), ("c1", "c2"))
    assert counts.matrix().toarray().tolist() == VALUES and counts.totals().tolist() == [4, 2]
    assert all(name in " ".join(counts.notes) for name in noted) and bool(counts.notes) == bool(noted)


@pytest.mark.parametrize(
    "names",
    [
        ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"],
        ["__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"],
        ["no_feature", "X__ambiguous", "--not-aligned", "N-unmapped"],
        ["Unassigned_NoFeatures", "Unassigned_MultiMapping"],
    ],
)
def test_summary_rows_in_any_source(read, monkeypatch, names):
    monkeypatch.setattr(storage, "ENTRIES", 3)
    table = pd.DataFrame(90, index=[names[0], "A", *names[1:], "B"], columns=["c1", "c2"])
    table.loc[["A", "B"]] = VALUES
    assert_clean(read(table.to_csv(sep="\t")), *names)
    assert_clean(read(table.T.to_csv(), "columns"), *names)
    for form in (np.array, sparse.csr_matrix, sparse.csc_matrix):
        data = anndata.AnnData(form(table.T.to_numpy()), table.T[[]], table[[]])
        assert_clean(read_counts(data), *names)
        assert read_counts(data, select=table.index == "B").genes == ("B",)
    assert read_counts(table, genes="rows", select=names[0]).matrix().toarray().tolist() == [[90, 90]]


def test_genes_that_only_resemble_other_things(read):
    names = ("ERCC1", "Ercc6l2", "adt-1", "unassigned_transcript_7", "Start1", "Sum", "na", "nan", "NA", "None", "007")
    counts = read("gene,c1\n" + "".join(f"{name},1\n" for name in names))
    assert counts.genes == names and counts.totals() == len(names) and not counts.notes
    assert read("gene1,gene2\n1,2\n3,4\n", "columns").genes == ("gene1", "gene2")
    assert read("id,about,c1\nF1,nan,1\nF2,na,2\nF3,Act5C,2\n").gene_ids == ("nan", "na", "Act5C")


@pytest.mark.parametrize(
    ("text", "noted"),
    [
        (CLEAN, []),
        ("Geneid\tc1\tc2\tLength\nA\t3\t0\t1700\nB\t1\t2\t950\n", ["Length"]),
        ("gene,EntrezID,c1,gene_length,c2\nA,60,3,17,0\nB,NA,1,9.5,2\n", ["EntrezID", "gene_length"]),
        (
            "# Program:featureCounts\nGeneid,Chr,Start,End,Strand,Length,c1,c2\nA,1;1,1;50,40;90,+;+,81,3,0\n"
            "B,2;2,1;9,5;90,-;-,80,1,2\n",
            ["Chr", "Start", "End", "Strand", "Length", "Program"],
        ),
        ("gene,kind,family,c1,c2\nA,x,y,3,0\nB,x,z,1,2\n", ["kind", "family"]),
        (",gene,c1,c2\n0,A,3,0\n1,B,1,2\n", ["row numbers"]),
        ('"X","symbol","c1","c2"\n1,"A",3,0\n2,"B",1,2\n', ["row numbers"]),
        ("gene,Total,Length,c1,c2\nA,3,70,3,0\nB,3,80,1,2\nSum,6,150,4,2\n", ["Total", "Length", "Sum"]),
        (CLEAN + "Total,4000,2500\n", ["Total"]),
        (CLEAN + ",4,2\n", ["sums"]),
        (CLEAN + "nCount_RNA,4000,2500\npercent.mt,0.5,1.5\n", ["nCount_RNA", "percent.mt"]),
        (f"```csv\n{CLEAN}```\n", ["```"]),
        ("# a remark\n" * 80 + CLEAN + "Source: run 7\n", ["a remark", "Source"]),
        ("#" + CLEAN, []),
        ("gene,c1,c2,,\nA,3,0,ok,x\nB,1,2,no,y\n", ["annotations"]),
        ("Exported by,me,,\nRows,2,,\ngene,c1,c2,note\nA,3,0,x\nB,1,2,y\n", ["Exported by", "note"]),
    ],
)
def test_what_is_no_gene_or_cell_is_set_aside_and_named(read, text, noted):
    assert_clean(read(text), *noted)


def test_annotations_of_a_transposed_table(read):
    counts = read(",cell,A,B,total_counts\n0,Length,17,9,\n1,c1,3,1,900\n2,c2,0,2,700\n", "columns")
    assert_clean(counts, "Length", "total_counts")
    assert counts.annotation("total_counts").tolist() == [900, 700]


@pytest.mark.parametrize(
    "text",
    [
        "Name\tLength\tEffectiveLength\tTPM\tNumReads\nA\t900\t750.5\t7.5\t3.000\nB\t500\t350.5\t2.5\t1.000\n",
        "target_id\tlength\teff_length\test_counts\ttpm\nA\t900\t750.5\t3\t7.5\nB\t500\t350.5\t1\t2.5\n",
        "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\n"
        "A\tt1,t2\t900.00\t750.50\t3.00\t7.50\t9.10\nB\tt3\t500.00\t350.50\t1.00\t2.50\t3.03\n",
    ],
)
def test_salmon_kallisto_and_rsem_give_one_cell(read, text):
    assert read(text).matrix().toarray().tolist() == [[3], [1]]
    assert read(text, reader=read_abundances).matrix().toarray().tolist() == [[7.5], [2.5]]


def test_the_user_names_more(read):
    assert_clean(read("gene,exons,c1,c2\nA,4,3,0\nGFP,1,9,9\nB,7,1,2\n", besides=["exons", "GFP"]), "exons", "GFP")
    table = pd.DataFrame([[3, 9, 1], [5, 5, 5], [0, 9, 2]], ["c1", "bulk", "c2"], ["A", "GFP", "B"])
    data = anndata.AnnData(sparse.csr_matrix(table.to_numpy()), table[["A"]], table.T[[]])
    assert_clean(read_counts(data, besides=["bulk", "GFP"]), "bulk", "GFP")
    assert read_counts(data, besides="bulk").annotation("A").tolist() == [3, 0]
    with pytest.raises(InputError, match="did you mean 'GFP'"):
        read_counts(data, besides="gfp")


@pytest.mark.parametrize(
    "name", ["ERCC-00002", "ERCC.00002", "ercc_00002", "gERCC-00002", "mm10_ERCC-00002", "SIRV101"]
)
def test_spike_ins_stay_genes_but_leave_the_totals(read, name):
    for text in (f"{CLEAN}{name},30,10\n", f"id,symbol,c1,c2\n5,A,3,0\n8,B,1,2\n9,{name},30,10\n"):
        counts = read(text)
        assert counts.spike_ins.tolist() == [False, False, True] and "spike-ins" in counts.notes[-1]
        assert counts.totals().tolist() == [4, 2] and counts.totals(counts.spike_ins).tolist() == [30, 10]


def test_spike_ins_leave_the_totals_of_a_large_table():
    table = pd.DataFrame(np.random.default_rng(0).poisson(1, (1100, 1000))).rename(index={7: "ERCC-00002"})
    assert_array_equal(read_counts(table, genes="rows").totals(), table.drop("ERCC-00002").sum())


@pytest.mark.parametrize("heading", ["feature_type", "feature_types"])
@pytest.mark.parametrize("kinds", [["Gene Expression"] * 2 + ["Antibody Capture"], ["protein_coding", "lncRNA", "ADT"]])
def test_antibodies_leave_the_totals(heading, kinds):
    table = pd.DataFrame([*VALUES, [500, 70]], ["A", "B", "CD3"], ["c1", "c2"]).assign(**{heading: kinds})
    data = anndata.AnnData(table[["c1", "c2"]].T.to_numpy(), var=table[[heading]])
    for counts in (read_counts(table, genes="rows"), read_counts(data)):
        assert counts.totals().tolist() == [4, 2] and "CD3" in counts.notes[-1]


def test_other_lines_do_not_make_poisson_genes_bursty(read):
    rng = np.random.default_rng(0)
    genes = pd.DataFrame(rng.poisson(5, (40, 60)), [f"g{at}" for at in range(40)], [f"c{at}" for at in range(60)])
    table = genes.copy()
    table.loc["N_unmapped"], table.loc["ERCC.00002"] = rng.geometric(0.001, (2, 60))
    table["Length"] = rng.integers(500, 5000, len(table))
    options = {"capture": "total", "intervals": False, "goodness": False}
    expected = derive.fit(genes, "bursty", genes="rows", **options)
    found = derive.fit(read(table.to_csv(), select=list(genes.index)), "bursty", **options)
    assert_array_equal(found.capture, expected.capture)
    assert_array_equal(found["burst_size"], expected["burst_size"])
    assert np.median(found["burst_size"]) < 0.1


def test_blank_rows_are_no_cells(read):
    assert read("Per1,Cry1\n3,0\n4,2\n,\n,\n", "columns").matrix().toarray().tolist() == [[3, 4], [0, 2]]
    assert_clean(read("cell,A,B\nc1,3,1\n,,\nc2,0,2\n,,\n", "columns"))


@pytest.mark.parametrize(
    "text",
    [
        "ENSG01\tA\t5\t7\nENSG02\tB\t0\t1\n",
        "gene1,0,1,2\ngene2,3,4,5\n",
        "# made by a counter\nA,x,y,5,NA\nB,x,y,1,2\n",
        "A\t5\nB\t7\n__no_feature\t90\n",
        "A\tAAC\t3\nA\tTTG\t1\n",
    ],
)
def test_a_table_without_a_header_is_refused(read, text):
    with pytest.raises(InputError, match="no header"):
        read(text)


def test_cells_may_be_named_by_numbers(read):
    for corner in ("gene", '""', "Geneid"):
        assert read(f'{corner},"1","2"\nA,3,0\nB,1,2\n').cells == ("1", "2")


@pytest.mark.parametrize("genes", [None, "rows", "columns"])
def test_long_tables(read, genes):
    assert_clean(read("gene\tcell\tcount\nA\tc1\t3\nB\tc1\t1\nB\tc2\t2\n", genes), "not listed is 0")
    counts = read("barcode,line,umis,gene\nc1,wt,3,A\nc1,wt,1,B\nc2,ko,0,A\nc2,ko,2,B\n", genes)
    assert_clean(counts, "line")
    assert counts.annotation("line").tolist() == ["wt", "ko"]
    assert read("gene,cell,count\nA,c1,3\nB,c2,2\n", genes).matrix().toarray().tolist() == [[3, 0], [0, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,cell,count\nA,c1,3\nA,c1,2\n", "more than once"),
        ("gene,cell,count\nA,c1,0\nB,c2,2\n", "zero or missing"),
        ("target,well,spots\nA,w1,3\nA,w2,1\nB,w1,2\nB,w2,2\n", "'gene', 'cell' and 'count'"),
        ("gene,c1,,c3\nA,3,1,4\nB,1,0,2\n", "no heading"),
        ("#1.2\n3\t2\nName\tDescription\tc1\tc2\nA\tna\t3\t0\n", "announces 3 genes"),
    ],
)
def test_doubtful_tables_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("row", [5, 70, 4000])
def test_a_mark_means_the_same_on_any_row(read, row):
    def table(value, delimiter=";"):
        rows = [f"g{at};1;{value if at == row else 2}" for at in range(4001)]
        return "\n".join(["gene;c1;c2", *rows]).replace(";", delimiter)

    for text in (table("2.000"), table("2,000"), table("2,000", "\t"), table('"2,000"', ",")):
        with pytest.raises(InputError, match=f"line {row + 2}: '2.000' may be thousands"):
            read(text)
    assert read(table("7,0")).matrix()[row, 1] == read(table("7.0")).matrix()[row, 1] == 7


def test_values_keep_all_their_digits(read):
    values = np.random.default_rng(0).lognormal(0, 9, (200, 3))
    assert_array_equal(read(pd.DataFrame(values).to_csv(), reader=read_abundances).matrix().toarray(), values)


@pytest.mark.parametrize("other", ["LPS", "10", "None"])
def test_none_is_a_label_and_a_missing_count(read, other):
    counts = read(f"Per1,Cry1,line\n3,None,None\n4,1,{other}\n1,2,NA\n", "columns", describing="line")
    assert counts.labels("line").tolist() == ["None", other, None]
    assert_array_equal(counts.matrix().toarray(), [[3, 4, 1], [np.nan, 1, 2]])


def test_labels_that_may_be_slips_are_named(read):
    assert "'KO', 'ko'" in read("Per1,line\n3,KO\n4,ko\n1,wt\n", "columns", describing="line").notes[-1]
    assert "'c1', 'c1.'" in read("gene,cell,count\nA,c1,3\nB,c1.,2\n").notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        "#1.2\n2\t2\nName\tDescription\tc1\tc2\nA\t60\t3\t0\nB\t61\t1\t2\n",
        "#1.3\n2\t2\t2\t1\nid\tpr_id\tis_lm\tc1\tc2\ndose\tna\tna\t10\t20\nA\t60\t1\t3\t0\nB\t61\t0\t1\t2\n",
    ],
)
def test_gct(read, text):
    assert_clean(read(text, None), "annotations of the genes")


def test_workbooks(tmp_path):
    path, table = tmp_path / "book.xlsx", pd.DataFrame(VALUES, ["A", "B"], ["c1", "c2"])
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Counts of two genes"]}).to_excel(book, sheet_name="Read me", index=False)
        table.to_excel(book, sheet_name="raw", startrow=2, startcol=1)
    assert_clean(read_counts(path, genes="rows"), "Read me")
    with pd.ExcelWriter(path, mode="a") as book:
        (table / 7).to_excel(book, sheet_name="scaled")
    with pytest.raises(InputError, match="'raw', 'scaled'.*--layer"):
        read_counts(path, genes="rows")
    assert_clean(read_counts(path, genes="rows", layer="raw"), "scaled")


def test_a_mask_chooses_genes():
    genes = pd.DataFrame({"highly_variable": [True, False, True]}, ["A", "B", "C"])
    data = anndata.AnnData(np.array([[1, 2, 3]]), var=genes)
    mask = data.var.highly_variable
    for select in (mask, mask.to_numpy(), mask.tolist(), mask.astype("boolean"), mask.iloc[[1, 0, 2]]):
        counts = read_counts(data, select=select)
        assert counts.genes == ("A", "C") and counts.totals() == 6
    for select, message in (([True, False], "2 values for 3"), ([False] * 3, "no gene"), ([True, None, True], "only")):
        with pytest.raises(InputError, match=message):
            read_counts(data, select=select)


def test_reading_a_large_table_does_not_import_numba(tmp_path):
    (tmp_path / "t.csv").write_text("gene" + ",c" * 1000 + ("\ng" + ",1" * 1000) * 1100)
    script = "import sys, derive; derive.read_counts(sys.argv[1], genes='rows'); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "t.csv"], check=True)


@pytest.mark.parametrize(
    "heading",
    [
        *("Gene start (bp)", "Gene.end..bp.", "Transcript length (including UTRs and CDS)", "Gene % GC content"),
        *("NCBI gene (formerly Entrezgene) ID", "chromStart", "gene_version", "tss", "taxid", "n_exons", "total_count"),
    ],
)
def test_annotations_from_genome_databases_are_no_cells(read, heading):
    assert_clean(read(f"gene\t{heading}\tc1\tc2\nA\t1700\t3\t0\nB\t950\t1\t2\n"), heading)


@pytest.mark.parametrize("heading", ["Cell_Index", "cell_label", "EntityID", "fov"])
def test_numbers_of_cells_are_no_genes(read, heading):
    assert read(f"{heading},A,B\n123,3,1\n456,0,2\n", "columns").genes == ("A", "B")


def test_a_table_that_r_wrote_twice(read):
    assert_clean(read('"","X","gene","c1","c2"\n"1",1,"A",3,0\n"2",2,"B",1,2\n'), "row numbers")


def test_spike_ins_known_by_their_type_leave_the_totals():
    types = pd.DataFrame({"feature_biotype": ["gene", "gene", "spike-in"]}, index=["A", "B", "C"])
    assert read_counts(anndata.AnnData(np.array([[3, 1, 90], [0, 2, 90]]), var=types)).totals().tolist() == [4, 2]


def test_long_tables_from_melt_and_with_reads_beside_umis(read):
    assert read("gene,variable,value\nA,c1,3\nB,c2,2\n").matrix().toarray().tolist() == [[3, 0], [0, 2]]
    assert_clean(read("gene cell reads umis\nA c1 30 3\nB c1 10 1\nB c2 20 2\n"), "reads")


@pytest.mark.parametrize(
    ("text", "genes", "why"),
    [
        ('gene\tnote\tc1\nA\t"5 prime\t1\nB\tx\t3\nC\t3 prime"\t2\n', "rows", "line 2: a quoted field"),
        ("gene;GC;c1;c2\nA;0.45;1;2\nB;0.5;2.000;1\n", "rows", "thousands"),
        ("0,1,2\n0,0,5\n3,1,0\n", "columns", "no header"),
    ],
)
def test_tables_that_would_lose_or_change_counts_are_refused(read, text, genes, why):
    with pytest.raises(InputError, match=why):
        read(text, genes)
