"""What goes into a fit and what comes out: sources, capture, groups, statuses and the command."""

import csv
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse, stats

from derive.cli import main
from derive.errors import InputError
from derive.fitting import fit

anndata = pytest.importorskip("anndata")
pd = pytest.importorskip("pandas")


@pytest.fixture(scope="module")
def counts():
    """Genes x cells, of unequal depth."""
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(2, rng.lognormal(-1, 1, (210, 1)), (210, 50)) * rng.lognormal(0, 0.5, 50))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(table, *options):
        (tmp_path / "in.csv").write_text(table)
        result = CliRunner().invoke(main, ["fit", "in.csv", *([] if "-o" in options else ["-o", "out.csv"]), *options])
        written = (tmp_path / "out.csv").read_text().splitlines() if result.exit_code == 0 else []
        return result, list(csv.DictReader(written))

    return run


def test_every_gene_keeps_its_row(counts):
    matrix = counts.astype(float)
    matrix[:2], matrix[2], matrix[:, 7] = 0, np.nan, 0
    matrix[1, 3] = 1
    fits = fit(matrix, "zinb", genes="rows", capture="total")
    assert fits["gene"].tolist() == [str(gene) for gene in range(210)]
    assert fits["status"][:3].tolist() == ["no counts", "boundary: Poisson, no zero inflation", "no cells"]
    assert (fits["cells"][3:] == 49).all() and np.isfinite(fits["loglik"][3:]).all()
    assert "capture that is 0 or missing: 1 of 50 cells" in repr(fits)


def test_missing_is_not_zero(run):
    _, (row,) = run("gene,a,b,c,d,e\n=g,0,,4,NA,7\n", "--genes", "rows", "--model", "poisson")
    assert (row["gene"], row["cells"], row["missing"]) == ("'=g", "3", "2")
    assert float(row["loglik"]) == pytest.approx(stats.poisson.logpmf([0, 4, 7], 11 / 3).sum())


def test_logarithms_are_refused_and_their_layer_is_fitted(counts):
    data = anndata.AnnData(np.log1p(counts.T), layers={"umis": counts.T.astype(np.float32)})
    with pytest.raises(InputError, match=r"gene '\d+' in cell '0' is .*not a count.*umis"):
        fit(data, "poisson")
    assert fit(data, "poisson", layer="umis", capture="none")["mean"] == pytest.approx(counts.mean(axis=1))


@pytest.mark.parametrize("capture", ["total", "none"])
def test_a_row_depends_on_neither_the_source_nor_the_other_genes(counts, tmp_path, capture):
    anndata.AnnData(sparse.csr_matrix(counts.T)).write_h5ad(tmp_path / "counts.h5ad")
    dense = fit(counts.T, "zinb", genes="columns", capture=capture, threads=1).to_frame()
    backed = fit(tmp_path / "counts.h5ad", "zinb", capture=capture).to_frame()
    chosen = fit(sparse.csc_array(counts), "zinb", genes="rows", capture=capture, select=["200", "5"]).to_frame()
    pd.testing.assert_frame_equal(backed, dense)
    own = [name for name in dense if not name.endswith("_q")]
    pd.testing.assert_frame_equal(chosen[own], dense[own].iloc[[200, 5]].reset_index(drop=True))


def test_totals_as_capture_give_the_law_of_independence(counts):
    whole = fit(counts, "poisson", genes="rows", capture="total")
    assert whole["capture"][0] == "total (relative)"
    assert "Burst sizes and synthesis rates are relative" in whole.notes[0]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    assert whole["loglik"] == pytest.approx(stats.poisson.logpmf(counts, expected).sum(axis=1), rel=1e-7)


def test_capture_from_spike_ins_a_column_a_file_and_a_series(tmp_path):
    table = pd.DataFrame({"g": [1, 5, 6], "ERCC-1": [10, 20, 30], "c": [0.1, 0.2, 0.3]}, index=["x", "y", "z"])
    (tmp_path / "capture.csv").write_text("cell,capture\nz,0.3\nx,0.1\ny,0.2\n")

    def mean(capture, **options):
        source = table if isinstance(capture, str) and capture == "c" else table.drop(columns="c")
        return fit(source, "poisson", genes="columns", capture=capture, **options)["mean"][0]

    absolute = [
        mean("c"),
        mean(tmp_path / "capture.csv"),
        mean(table["c"][::-1]),
        mean("spike-ins", ladder={"ERCC-1": 100}),
    ]
    assert absolute == pytest.approx([20] * 4)
    assert mean("spike-ins") == pytest.approx(4)
    for wrong, message in (
        ("totl", "did you mean 'total'"),
        ([1, -1, 1], "cell 'y' is -1"),
        ([1, 1], "each of 3 cells"),
    ):
        with pytest.raises(InputError, match=message):
            mean(wrong)


def test_groups_are_fitted_apart(counts):
    labels = np.array(["b", "a", None, "b", "a"] * 10, object)
    fits = fit(counts[:4], "bursty", genes="rows", group=labels, capture="none")
    assert fits["group"].tolist() == ["b", "a"] * 4
    alone = fit(counts[:4, labels == "a"], "bursty", genes="rows", capture="none")
    assert fits["loglik"][1::2] == pytest.approx(alone["loglik"])
    assert "no group: 10 of 50 cells" in repr(fits)
    uncaptured = fit(counts[:1], "bursty", genes="rows", group=labels, capture=(labels == "a") * 0.5)
    assert uncaptured["status"][0] == "no cells"


def test_models_are_ranked_and_drawn():
    rng = np.random.default_rng(1)
    counts = np.array([rng.poisson(4, 500), rng.negative_binomial(3, 0.3, 500) * (rng.random(500) > 0.3)])
    fits = fit(counts, ["poisson", "bursty", "zinb"], genes="rows", capture="none")
    assert fits["model"][fits["delta_bic"] == 0].tolist() == ["poisson", "zinb"]
    assert fits["bic"] == pytest.approx(np.log(500) * np.array([1, 2, 3] * 2) - 2 * fits["loglik"])
    (axes,) = fits.plot("0").axes
    seen, expected = axes.lines[0].get_data()
    assert expected == pytest.approx(500 * stats.poisson.pmf(seen, counts[0].mean()))
    assert [bar.get_height() for bar in axes.patches][:5] == np.bincount(counts[0])[:5].tolist()


def test_the_command_writes_a_table_and_a_plot(run, tmp_path):
    table = "line,$x_$\nwt,0\nwt,9\nko,2\nko,3\n"
    result, rows = run(table, "--genes", "columns", "-m", "zinb", "--group", "line", "--plot", "$x_$", "x.svg")
    assert [(row["group"], float(row["mean"])) for row in rows] == [
        ("wt", pytest.approx(4.5)),
        ("ko", pytest.approx(2.5)),
    ]
    assert "Capture: none" in result.output
    assert (tmp_path / "x.svg").read_text().count('id="axes_') == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--genes rows or --genes columns"),
        (["--genes", "rows", "-o", "in.csv"], "also an input"),
        (["--genes", "rows", "--plot", "h", "h.svg"], "not among those fitted"),
        (["--genes", "rows", "--plot", "g", "g.doc"], "cannot draw"),
        (["--genes", "rows", "--set", "lamb=1"], "did you mean 'lam'"),
        (["--genes", "rows", "--level", "95"], "share from 0.5"),
        (["--genes", "rows", "--capture", "spike-ins"], "ERCC-"),
        (["--genes", "rows", "--layer", "a", "--layer", "b"], "one layer"),
        (["--genes", "rows", "--capture", "none", "--capture", "total"], "--capture"),
    ],
)
def test_bad_options_are_refused_and_write_nothing(run, tmp_path, options, message):
    result, _ = run("gene,a,b\ng,1,2\n", "--model", "zinb", *options)
    assert result.exit_code == 2 and message in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_mask_chooses_genes_and_besides_sets_lines_aside(counts, run):
    data = anndata.AnnData(counts.T, var={"highly_variable": np.arange(210) % 100 == 5})
    chosen = fit(data, "poisson", capture="none", select=data.var.highly_variable)
    assert chosen["gene"].tolist() == ["5", "105", "205"]
    assert chosen["mean"] == pytest.approx(counts[5::100].mean(axis=1))
    result, (row,) = run("gene,a,size,b\ng,1,900,3\n", "--genes", "rows", "-m", "poisson", "--besides", "size")
    assert (row["cells"], float(row["mean"])) == ("2", pytest.approx(2))
    assert "size" in result.output


def test_control_characters_in_names_give_a_well_formed_figure(tmp_path):
    table = pd.DataFrame({"a\x01<b>\x0b": [0, 3, 1, 4]})
    fit(table, "poisson", genes="columns", group=["x\x1b", "x\x1b", "y\x00", "y\x00"]).plot(
        table.columns[0], tmp_path / "a.svg"
    )
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")


def test_an_output_that_is_held_open_is_refused_before_the_work(run, tmp_path, monkeypatch):
    (tmp_path / "out.csv").write_text("old")
    opened = Path.open

    def as_on_windows(path, mode="r", *others, **options):
        if path.name == "out.csv" and mode != "r":
            raise PermissionError(13, "Permission denied")
        return opened(path, mode, *others, **options)

    monkeypatch.setattr(Path, "open", as_on_windows)
    result, _ = run("not even counts", "--genes", "rows", "-m", "poisson")
    assert result.exit_code == 2 and "open in another program" in result.output
    assert (tmp_path / "out.csv").read_text() == "old"


def test_a_finished_fit_is_kept_when_its_file_was_opened_meanwhile(run, tmp_path, monkeypatch):
    (tmp_path / "out.csv").write_text("old")
    replace = os.replace

    def as_on_windows(source, target):
        if Path(target).name == "out.csv":
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    result, _ = run("gene,a,b\ng,1,3\n", "--genes", "rows", "-m", "poisson", "--plot", "g", "g.svg")
    (kept,) = tmp_path.glob("new-*out.csv")
    assert result.exit_code == 2 and kept.name in result.output
    assert pd.read_csv(kept)["mean"].tolist() == [pytest.approx(2)]
    assert (tmp_path / "out.csv").read_text() == "old" and (tmp_path / "g.svg").exists()
