import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats

from derive.cli import main
from derive.errors import InputError
from derive.sequencing import census, estimate_capture, read_ladder
from derive.sequencing.estimators import density_mode, huber_lines

LADDER = {"s1": 4000.0, "s2": 1000.0, "s3": 500.0, "s4": 250.0, "s5": 1.0}


def abundances():
    """Cell i has 10^-i x TPM molecules of everything."""
    molecules = np.concatenate([list(LADDER.values()), np.random.default_rng(0).poisson(3, 60)])
    genes = [*LADDER, *(f"g{at}" for at in range(60))]
    return pd.DataFrame(np.outer(molecules, 10.0 ** np.arange(5)), index=genes, columns=list("abcde"))


def spoilt():
    table = abundances()
    table["b"] = 0.0
    table.loc["g1", "c"] = np.nan
    table.loc[["s2", "s3", "s4"], "d"] = 0.0
    return table


def run(*arguments):
    return CliRunner().invoke(main, ["census", *map(str, arguments)])


@pytest.mark.parametrize("seed", range(4))
def test_the_mode_is_within_a_step_of_an_exact_kernel_sum(seed):
    values = np.sort(np.random.default_rng(seed).gamma(2 + seed, size=300))
    bandwidth = 0.9 * min(values.std(ddof=1), stats.iqr(values) / 1.34) * 300**-0.2
    grid, step = np.linspace(values[0] - 3 * bandwidth, values[-1] + 3 * bandwidth, 512, retstep=True)
    exact = grid[stats.norm.pdf(grid[:, None], values, bandwidth).sum(axis=1).argmax()]
    assert abs(density_mode(values) - exact) < 1.001 * step


def test_the_regression_solves_hubers_equations():
    rng = np.random.default_rng(1)
    y = np.linspace(1, 4, 15)[:, None]
    x = 0.9 * y + 0.05 * rng.standard_t(2, (15, 6))
    used = rng.random(x.shape) < 0.85
    intercept, slope, converged = huber_lines(x, y, used)
    assert converged.sum() >= 5
    for cell in np.flatnonzero(converged):
        residuals = (y[:, 0] - intercept[cell] - slope[cell] * x[:, cell])[used[:, cell]]
        pulls = np.clip(residuals / (np.median(abs(residuals)) / 0.6745), -1.345, 1.345)
        assert_allclose([pulls.sum(), pulls @ x[used[:, cell], cell]], 0, atol=0.01)


def test_totals_without_spike_ins():
    table = abundances()
    result = census(table, genes="rows", capture=0.2)
    assert_allclose(result.totals, (table > 0.1).sum() / 0.2)
    assert_allclose(result.counts, table / table.sum() * result.totals)
    result = census(table, genes="rows", method="tpm_fraction")
    below = (table > 0.1) & (table < result.per_cell["mode"])
    assert_allclose(result.totals, below.sum() / (table[below].sum() / table.sum() * 0.25))


def test_exact_spike_ins_give_the_molecules_back():
    table = abundances()
    result = census(table.T, genes="columns", ladder=LADDER)
    assert_allclose(result.counts, np.tile(table[["a"]], 5))
    assert_allclose(result.per_cell["intercept"], -np.arange(5), atol=1e-12)
    assert_allclose(result.totals, table["a"].iloc[5:].sum())


@pytest.mark.parametrize("options", [{}, {"method": "tpm_fraction"}, {"ladder": LADDER}])
def test_bad_cells_get_a_status_and_spoil_nothing(options):
    table = spoilt()
    clean, result = census(abundances(), genes="rows", **options), census(table, genes="rows", **options)
    spikes = "ladder" in options
    assert result.status.tolist() == ["ok", "empty", "missing values", "no usable spike-ins" if spikes else "ok", "ok"]
    assert_allclose(result.counts[:, [0, 4]], clean.counts[:, [0, 4]], rtol=1e-13)
    assert np.isnan(result.counts).sum(axis=0).tolist() == [0, 0, 1, 65 * spikes, 0]
    assert result.totals[1] == 0 and not result.counts[:, 1].any()
    data = anndata.AnnData(sparse.csr_matrix(table.T.to_numpy()), var=pd.DataFrame(index=table.index))
    from_sparse = census(data, **options)
    assert_allclose(from_sparse.counts.toarray(), result.counts, rtol=1e-13)
    assert_allclose(from_sparse.totals, result.totals, rtol=1e-13)


def test_cells_too_poor_for_a_mode():
    values = np.array([[0.05, 3, 3, np.nan], [0.01, 0, 3, np.nan]])
    result = census(values, genes="rows")
    assert result.status.tolist() == ["nothing above the threshold", "ok", "ok", "missing values"]
    assert_array_equal(result.totals, [np.nan, 4, 8, np.nan])
    assert census(values, genes="rows", method="tpm_fraction").status[2] == "nothing below the mode"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capture": 25}, "at most 1"),
        ({"method": "spike_ins"}, "needs a ladder"),
        ({"ladder": {"ERCC-00002": 5}}, "none of the ladder"),
        ({"ladder": LADDER, "least_concentration": 1e9}, "two concentrations"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        census(abundances(), genes="rows", **options)


def test_ladders(tmp_path):
    path = tmp_path / "ladder.txt"
    path.write_text(
        "Re-sort ID\tERCC ID\tconcentration in Mix 1 (attomoles/ul)\tconcentration in Mix 2 (attomoles/ul)\n"
        "1\tERCC-00130\t30000\t7500\n"
    )
    assert read_ladder(path).names == ("ERCC-00130",)
    assert_allclose(read_ladder(path).molecules, 7.5e-21 * 6.02214076e23)
    mix_2 = read_ladder(path, column="concentration in Mix 2 (attomoles/ul)", volume=20)
    assert_allclose(mix_2.molecules, 3.75e-21 * 6.02214076e23)
    path.write_text("id,conc,molecules\nx,30000,12\n")
    assert (read_ladder(path).molecules, read_ladder(path).concentrations) == (12, 30000)
    path.write_text("id,amount\nx,3\n")
    with pytest.raises(InputError, match="column headed"):
        read_ladder(path)


def test_capture_from_detection_is_the_likeliest_and_near_the_truth():
    molecules = 2 ** np.arange(9)
    counts = pd.DataFrame(np.random.default_rng(2).binomial(molecules, 0.12, (2000, 9)).astype(float))
    counts.iloc[0], counts.iloc[1], counts.iloc[2, 3] = 0, 1, np.nan
    result = estimate_capture(counts, dict(enumerate(molecules)), genes="columns")

    def deviance(theta):
        lost = (1 - theta) ** molecules
        return -((counts > 0).sum() @ np.log1p(-lost) + (counts == 0).sum() @ np.log(lost))

    best = optimize.minimize_scalar(deviance, bounds=(0.01, 0.5), options={"xatol": 1e-10}).x
    assert result.detection == pytest.approx(best, rel=1e-6)
    assert (result.detection, result.ratio) == pytest.approx((0.12, 0.12), rel=0.06)
    assert_array_equal(result.cell_detection[:2], [0, np.nan])


@pytest.mark.parametrize("genes", ["rows", "columns"])
def test_the_command_keeps_the_layout(tmp_path, genes):
    table = spoilt().rename(index={"g0": "=g0"})
    (table if genes == "rows" else table.T).rename_axis("name").to_csv(tmp_path / "in.csv")
    pd.Series(LADDER, name="molecules").to_csv(tmp_path / "ladder.csv")
    done = run(tmp_path / "in.csv", "--genes", genes, "--spike-ins", tmp_path / "ladder.csv", "-o", tmp_path / "o.csv")
    assert done.exit_code == 0 and "1 no usable spike-ins" in done.output
    written = pd.read_csv(tmp_path / "o.csv", index_col="name")
    written = written if genes == "rows" else written.T
    expected = census(table, genes="rows", ladder=LADDER)
    assert written.index[5] == "'=g0" and written.columns.tolist() == list("abcde")
    assert_allclose(written, expected.counts, rtol=1e-13)
    assert pd.read_csv(tmp_path / "o_cells.csv").status.tolist() == expected.status.tolist()


def test_the_command_writes_h5ad_and_never_over_its_input(tmp_path):
    abundances().to_csv(tmp_path / "tpm_cells.csv")
    arguments = (tmp_path / "tpm_cells.csv", "--genes", "rows", "-o")
    for name in ("tpm.csv", "tpm_cells.csv"):
        done = run(*arguments, tmp_path / name)
        assert done.exit_code == 2 and "also an input" in done.output
    assert run(*arguments, tmp_path / "o.csv", "--volume", "9").exit_code == 2
    assert run(*arguments, tmp_path / "o.h5ad").exit_code == 0
    data = anndata.read_h5ad(tmp_path / "o.h5ad")
    assert_allclose(data.X.sum(axis=1), data.obs["total"])


def test_other_lines_change_no_cells_counts(tmp_path):
    genes = abundances().iloc[5:]
    table = genes.copy()
    table.loc["ERCC.00002"], table.loc["__no_feature"], table.loc["GFP"] = 5000.0, 9000.0, 70.0
    table["Length"] = 1500
    table.to_csv(tmp_path / "in.csv")
    done = run(tmp_path / "in.csv", "--genes", "rows", "--besides", "GFP", "-o", tmp_path / "o.csv")
    assert all(name in done.output for name in ("ERCC.00002", "__no_feature", "GFP", "Length"))
    written = pd.read_csv(tmp_path / "o.csv", index_col=0)
    assert written.index.tolist() == [*genes.index, "ERCC.00002"] and (written.pop("Length") == 1500).all()
    assert_allclose(written.iloc[:-1], genes / genes.sum() * (genes > 0.1).sum() / 0.25)
    assert run(tmp_path / "in.csv", "--layer", "a", "--layer", "b", "-o", tmp_path / "o.csv").exit_code == 2


def test_a_ladder_finds_spike_ins_as_r_renames_them(tmp_path):
    (tmp_path / "ladder.csv").write_text("id,molecules\nERCC-00002,100\nERCC-00003,20\nTotal,120\n")
    assert read_ladder(tmp_path / "ladder.csv").names == ("ERCC-00002", "ERCC-00003")
    counts = pd.DataFrame({"ERCC.00002": [10], "ERCC.00003": [2], "A": [7]})
    assert estimate_capture(counts, tmp_path / "ladder.csv", genes="columns").ratio == pytest.approx(0.1)


def test_monocles_results_without_spike_ins(public):
    expected = pd.read_csv(public / "census/hsmm_expected.csv")
    for method in ("num_genes", "tpm_fraction"):
        result = census(public / "census/hsmm_fpkm_20cells.csv.gz", genes="rows", method=method)
        assert_allclose(result.per_cell["mode"], expected["t_estimate"], rtol=1e-9)
        assert_allclose(result.totals, expected[f"total_{method}"], rtol=1e-9)


def test_monocles_results_with_spike_ins(public):
    ladder = read_ladder(public / "census/monocle_spike_df.csv", volume=9, dilution=50000)
    result = census(public / "census/spike_input_tung_cpm_40cells.csv", genes="rows", ladder=ladder)
    assert_allclose(result.counts, pd.read_csv(public / "census/spike_expected_counts.csv", index_col=0), rtol=1e-6)
    assert (result.status == "regression not converged").sum() == 2


def test_capture_in_the_data_of_tung_et_al(public):
    counts, ladder = public / "ercc/ercc_umi_counts_recovered.csv", public / "ercc/expected-ercc-molecules.txt"
    result = estimate_capture(counts, ladder, genes="rows")
    assert round(result.median_ratio, 3) == 0.092
    assert result.detection == pytest.approx(result.median_ratio, rel=0.05)
