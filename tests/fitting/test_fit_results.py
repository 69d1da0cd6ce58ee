"""Where results go, and where the work is done: AnnData, plots, the terminal and executors."""

import io
import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import derive
from derive import progress
from derive.cli import main
from derive.errors import InputError

anndata = pytest.importorskip("anndata")
pd = pytest.importorskip("pandas")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, rng.lognormal(0, 1.5, 150), (120, 150)) * rng.lognormal(0, 0.3, (120, 1)))
    counts[:, 0] = 0
    columns = {"line": ["WT", "K/O"] * 60, "total_counts": counts.sum(axis=1)}
    var = pd.DataFrame({"own": range(150)}, [f"g{gene}" for gene in range(150)])
    return anndata.AnnData(sparse.csr_matrix(counts), pd.DataFrame(columns, map(str, range(120))), var)


def test_results_go_into_var_and_uns_and_replace_only_their_own(data, tmp_path):
    derive.fit(data, "zinb").annotate(data)
    fits = derive.fit(data, "bursty", select=["g9", "g3"])
    fits.annotate(data)
    assert data.var["fit_burst_size"].dropna().to_dict() == dict(zip(fits["gene"], fits["burst_size"], strict=True))
    assert "fit_w" not in data.var and data.var["own"].tolist() == list(range(150))
    shuffled = data[:, ["g3", "g1"]].copy()
    fits.annotate(shuffled, "other")
    assert shuffled.var["other_status"].tolist() == [fits["status"][1], ""]
    data.write_h5ad(tmp_path / "saved.h5ad")
    again = anndata.read_h5ad(tmp_path / "saved.h5ad")
    pd.testing.assert_frame_equal(again.uns["fit"]["table"], fits.to_frame())
    data.var["mine_status"], data.uns["theirs"] = 1, 2
    for key, message in (("mine", "column 'mine_status' already"), ("theirs", "holds something else")):
        with pytest.raises(InputError, match=message):
            fits.annotate(data, key)
    assert (data.var["mine_status"] == 1).all() and "mine" not in data.uns


def test_the_commands_write_an_h5ad_that_keeps_all_of_the_input(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.obsm["X_pca"] = np.ones((120, 2))
    data.write_h5ad("in.h5ad")
    data.to_df().to_csv("in.csv")
    for line in (
        "fit in.h5ad -o fitted.h5ad --overview all.svg",
        "compare fitted.h5ad --group line -o both.h5ad",
        "fit in.csv --genes columns --capture total -o table.h5ad",
    ):
        result = CliRunner().invoke(main, [*line.split(), "-m", "bursty"])
        assert result.exit_code == 0, result.output
    both, from_table = anndata.read_h5ad("both.h5ad"), anndata.read_h5ad("table.h5ad")
    expected = derive.compare(data, "bursty", group="line", quantities="burst_size")
    np.testing.assert_array_equal(both.var["compare_burst_size_K_O_q"], expected["q"])
    np.testing.assert_allclose(from_table.var["fit_burst_size"], both.var["fit_burst_size"])
    assert "X_pca" in both.obsm and (both.X != data.X).nnz == (from_table.X != data.X).nnz == 0


def test_overviews_account_for_every_gene(data):
    table = derive.compare(data, "bursty", group=["$a", "b$^"] * 60)
    for axes, usable in zip(table.fits.plot_overview().axes, table.fits["usable"].reshape(-1, 2).T, strict=True):
        sizes = [int(text.get_text().rpartition("(")[2][:-1]) for text in axes.get_legend().get_texts()]
        assert sum(sizes) == 150 and sizes[0] == usable.sum() == len(axes.lines[0].get_xdata()) and all(sizes)
    figure = table.plot_volcano(quantity="mean")
    figure.savefig(io.BytesIO(), format="svg")
    drawn = np.hstack([line.get_xdata() for line in figure.axes[0].lines[:2]])
    ratios = table["ratio"][(table["quantity"] == "mean") & (table["p"] >= 0)]
    assert np.sort(drawn) == pytest.approx(np.sort(np.log2(ratios)))


class Terminal(io.StringIO):
    def __init__(self, awaited):
        super().__init__()
        self.awaited, self.seen = awaited, threading.Event()

    def isatty(self):
        return True

    def flush(self):
        if self.awaited in self.getvalue():
            self.seen.set()


def test_a_long_wait_is_told_to_a_terminal_only(monkeypatch, capsys):
    import numba

    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    monkeypatch.setattr(progress, "_TICK", 0.01)
    with progress.waiting("Reading"):
        threading.Event().wait(0.05)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys, "stderr", terminal := Terminal("Fitting: 0 of 1,200 genes"))
    with progress.waiting("Reading") as wait:
        wait.update("Fitting", 1200)
        assert terminal.seen.wait(60) and "Compiling" not in terminal.getvalue()
        terminal.awaited, terminal.seen = "Compiling", threading.Event()
        numba.njit(lambda x: x + 1)(1)
        assert terminal.seen.wait(60)
    assert terminal.getvalue().endswith("\r")


def test_each_activity_of_a_long_wait_is_named(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    monkeypatch.setattr(progress, "_TICK", 0.01)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal("Deriving"))
    with progress.waiting("Reporting"):
        with progress.waiting("Deriving"):
            assert terminal.seen.wait(60)
        terminal.awaited, terminal.seen = "Reporting", threading.Event()
        assert "Reporting" in terminal.getvalue() or terminal.seen.wait(60)
    assert sorted(terminal.getvalue().split()) == ["Deriving...", "Reporting..."]


def test_the_count_of_genes_is_wiped_before_a_command_prints_its_result(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    monkeypatch.setattr(progress, "_TICK", 0.01)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal("0 of 5 genes"))
    with progress.waiting("Loading"):
        with progress.waiting("Reading") as wait:
            wait.update("Fitting", 5)
            assert terminal.seen.wait(60)
        assert "genes" not in terminal.getvalue().split("\r")[-1]


def test_a_loaded_module_tells_of_its_own_compiling_only(monkeypatch):
    import numba

    names = {"__name__": derive.load_module("poisson").__name__}
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    monkeypatch.setattr(progress, "_PAUSE", 0.0)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal(""))
    numba.njit(lambda x: x + 1)(1)
    assert terminal.getvalue() == ""
    exec("def kernel(x): return x + 1", names)
    numba.njit(names["kernel"])(1)
    assert terminal.getvalue().startswith("Compiling")


def assert_same_tables(data, executor, models):
    for call, model in models:
        expected = call(data, model, group="line").to_frame()
        pd.testing.assert_frame_equal(
            call(data, model, group="line", executor=executor).to_frame(), expected, check_exact=True
        )


def test_an_executor_gives_the_table_of_the_threads_and_is_left_running(data):
    with ThreadPoolExecutor(2) as executor:
        assert_same_tables(data, executor, [(derive.fit, derive.solve("three_state", reduced=True))])
        assert executor.submit(abs, -1).result() == 1


@pytest.mark.slow
def test_other_processes_give_the_table_of_the_threads(data):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert_same_tables(data[:, :40], executor, [(derive.compare, "zinb")])


@pytest.mark.slow
def test_a_dask_cluster_gives_the_table_of_the_threads(data):
    distributed = pytest.importorskip("distributed")
    layout = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**layout) as cluster, distributed.Client(cluster) as client:
        assert_same_tables(data, client.get_executor(), [(derive.compare, "bursty"), (derive.fit, "telegraph")])


def test_census_counts_can_be_rounded_and_fitted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tpm = pd.DataFrame(np.random.default_rng(1).lognormal(2, 1, (30, 20)), [f"g{x}" for x in range(30)])
    tpm.add_prefix("c").to_csv("tpm.csv")
    for line in ("census tpm.csv --round -o counts.csv", "fit counts.csv -m poisson --capture none -o fits.csv"):
        result = CliRunner().invoke(main, [*line.split(), "--genes", "rows"])
        assert result.exit_code == 0, result.output
    expected = derive.census("tpm.csv", genes="rows").counts.round().mean(axis=1)
    assert pd.read_csv("fits.csv")["mean"].to_numpy() == pytest.approx(expected)
    rounded = derive.census(sparse.csr_array(tpm), genes="rows").rounded()
    assert derive.fit(rounded.to_anndata(), "poisson", capture="none")["mean"] == pytest.approx(expected)
