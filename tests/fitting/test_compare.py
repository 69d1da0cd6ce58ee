"""Comparisons against a brute-force profile of the negative binomial likelihood."""

import csv

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, stats

import derive
from derive.cli import main
from derive.errors import InputError, Unsupported

pd = pytest.importorskip("pandas")
CELLS = 300
GROUP = np.repeat(["WT", "KO"], CELLS)
CAPTURE = np.random.default_rng(0).uniform(0.2, 1, 2 * CELLS)


def simulated(rng, frequencies, sizes):
    return rng.negative_binomial(np.repeat(frequencies, CELLS), 1 / (1 + np.repeat(sizes, CELLS) * CAPTURE))


def compare(counts, model="bursty", **options):
    return derive.compare(counts, model, genes="rows", group=GROUP, capture=CAPTURE, **options)


def best_loglik(counts, quantity=None, ratio=1.0):
    """With KO's quantity held at that ratio to WT's."""

    def loss(x):
        a, b = np.exp(x[:2]), np.exp(x[2:] - x[:2])
        if quantity == "burst_frequency":
            a[1] = a[0] * ratio
        elif quantity:
            b[1] = b[0] * ratio * (a[0] / a[1] if quantity == "mean" else 1)
        a, b, n = np.repeat(a, CELLS), np.repeat(b, CELLS) * CAPTURE, np.arange(counts.max())[:, None]
        rising = np.log((a + n) * b / (n + 1), where=n < counts, out=np.zeros((len(n), len(a))))
        return ((a + counts) * np.log1p(b)).sum() - rising.sum()

    return -optimize.minimize(loss, np.zeros(4), method="L-BFGS-B", bounds=[(-20, 20)] * 4, tol=1e-13).fun


@pytest.mark.parametrize("case", ["size", "Poisson in one group"])
def test_ratios_intervals_and_tests_are_those_of_the_profile_likelihood(case):
    rng = np.random.default_rng(1)
    counts = simulated(rng, [1.5, 1.5], [3, 5])
    if case != "size":
        counts[CELLS:] = rng.binomial(12, CAPTURE[CELLS:] / 3)
    top = best_loglik(counts)
    for row in compare(counts, quantities=["burst_frequency", "burst_size", "mean"]).rows():
        assert (row["group"], row["reference"]) == ("KO", "WT")
        assert row["status"] == ("converged" if case == "size" else "boundary: Poisson (KO)")
        deviance = 2 * (top - best_loglik(counts, row["quantity"]))
        assert stats.chi2.isf(row["p"], 1) == pytest.approx(deviance, abs=2e-3)
        ends = [row[end] for end in ("ratio_low", "ratio_high") if 0 < row[end] < np.inf]
        assert len(ends) == (2 if case == "size" or row["quantity"] == "mean" else 1)
        assert row["ratio_low"] <= row["ratio"] <= row["ratio_high"]
        for end in ends:
            assert 2 * (top - best_loglik(counts, row["quantity"], end)) == pytest.approx(3.8415, abs=0.01)


def test_a_change_of_size_is_found_and_is_not_taken_for_one_of_frequency():
    rng = np.random.default_rng(2)
    table = compare([simulated(rng, [1, 1], [3, 7.5]) for _ in range(400)]).to_frame()
    assert list(table) == [
        "gene",
        "quantity",
        "group",
        "reference",
        "ratio",
        "ratio_low",
        "ratio_high",
        "p",
        "q",
        "status",
    ]
    size, frequency = (table[table["quantity"] == name] for name in ("burst_size", "burst_frequency"))
    assert (size["q"] < 0.05).mean() > 0.9 and (frequency["q"] < 0.05).sum() <= 2
    for rows, truth in ((size, 2.5), (frequency, 1)):
        assert 0.92 < ((rows["ratio_low"] < truth) & (truth < rows["ratio_high"])).mean() < 0.98
        assert rows["q"].to_numpy() == pytest.approx(stats.false_discovery_control(rows["p"]))


def test_another_reference_inverts_the_ratio():
    counts = simulated(np.random.default_rng(3), [1, 2], [3, 3]) * (np.arange(2 * CELLS) % 4 > 0)
    one, other = compare(counts, "zinb"), compare(counts, "zinb", reference="KO")
    assert set(other["group"]) == {"WT"} and "w" in one["quantity"]
    assert one["p"] == pytest.approx(other["p"], rel=1e-3)
    with np.errstate(divide="ignore"):
        assert one["ratio_low"] == pytest.approx(1 / other["ratio_high"], rel=5e-3)


def test_every_gene_keeps_its_rows():
    counts = np.zeros((4, 2 * CELLS))
    counts[1, :5], counts[2, [0, -1]], counts[3, CELLS:] = 3, 1, np.nan
    table = compare(counts, quantities="burst_size")
    statuses = ["no counts", "no counts (KO)", "boundary: Poisson", "no counts (WT); no cells (KO)"]
    assert table["status"].tolist() == statuses and np.isnan(table["ratio"]).all()
    np.testing.assert_array_equal(table["q"], [np.nan, np.nan, 1, np.nan])
    assert (table["ratio_low"][2], table["ratio_high"][2]) == (0, np.inf)


def test_every_defined_name_is_compared(tmp_path):
    (tmp_path / "own.toml").write_text(
        'species = ["m"]\nparameters = ["a", "b"]\nreactions = ["0 -> geometric(b) m @ a", "m -> 0 @ 1"]\n'
        '[define]\nspread = "1 + b"\nnoise = "variance/mean^2"\n'
    )
    table = compare(simulated(np.random.default_rng(4), [1, 1], [3, 6]), tmp_path / "own.toml")
    rows, b = {row["quantity"]: row for row in table.rows()}, table.fits["b"]
    assert list(rows) == ["a", "b", "spread", "noise", "mean"]
    assert rows["spread"]["ratio"] == pytest.approx((1 + b[1]) / (1 + b[0]))
    assert rows["spread"]["p"] == pytest.approx(rows["b"]["p"], rel=1e-2)


def test_files_are_groups_on_one_scale_of_depth(tmp_path, monkeypatch):
    """Alone, the shallow sample would seem to have the smaller bursts."""
    monkeypatch.chdir(tmp_path)
    rng, genes = np.random.default_rng(5), [f"g{gene}" for gene in range(60)]
    for name, depth, size in (("deep", 1.0, 5), ("shallow", 0.25, 10)):
        values = rng.poisson(50 * depth, (60, CELLS))
        values[0] = rng.negative_binomial(2, 1 / (1 + size * depth), CELLS)
        frame = pd.DataFrame(values, genes, [f"c{cell}" for cell in range(CELLS)])
        (frame if depth == 1 else frame[::-1].drop("g7")).to_csv(f"{name}.csv")
    line = "compare deep.csv shallow.csv --genes rows --capture total -m bursty --gene g0 -o out.csv --fits fits.csv"
    result = CliRunner().invoke(main, [*line.split(), "--volcano", "v.svg"])
    assert result.exit_code == 0, result.output
    assert "not every matrix has them: 1 of the genes ('g7')" in result.output and "no replicates" in result.output
    row = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))[1]
    assert (row["quantity"], row["group"], row["reference"]) == ("burst_size", "shallow", "deep")
    assert 1.2 < float(row["ratio_low"]) < 2 < float(row["ratio_high"])
    assert len(pd.read_csv("fits.csv")) == 2 and "log2 of shallow over deep" in (tmp_path / "v.svg").read_text()


def test_groups_from_several_columns():
    counts = simulated(np.random.default_rng(6), [1, 1], [3, 3])
    frame = pd.DataFrame({"g": counts, "line": GROUP, "hours": np.tile([0.0, 2.0], CELLS)})
    table = derive.compare(frame, "poisson", genes="columns", group=["line", "hours"], reference="KO,0")
    means = frame.groupby(["line", "hours"])["g"].mean()
    assert table["group"][:3].tolist() == ["WT,0", "WT,2", "KO,2"]
    assert table["ratio"][2] == pytest.approx(means["KO", 2] / means["KO", 0])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"group": None}, InputError, "two groups or more"),
        ({"group": ["a"] * 4}, InputError, "all cells are in 'a'"),
        ({"reference": "c"}, InputError, r"none of the groups \(a, b\)"),
        ({"quantities": "v"}, InputError, "'v' is none of the quantities"),
        ({"method": "moments"}, Unsupported, "needs the method 'ml'"),
        ({"approximation": "lna"}, Unsupported, "linear-noise"),
        ({"groups": "x"}, TypeError, "'groups'.*'group'"),
    ],
)
def test_bad_requests_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        derive.compare(np.array([0, 1, 5, 2]), "bursty", **{"group": list("aabb"), **options})


@pytest.mark.parametrize("model", ["bursty", "zinb"])
def test_the_test_of_bursting_holds_its_level(model):
    rng = np.random.default_rng(7)
    steady = rng.poisson(6 * CAPTURE, (1000, 2 * CELLS)) * (rng.random((1000, 2 * CELLS)) >= 0.2 * (model == "zinb"))
    counts = np.vstack([steady, simulated(rng, [2, 2], [3, 3])])
    fits = derive.fit(counts, model, genes="rows", capture=CAPTURE, intervals=False)
    assert 0.025 < (fits["bursting_p"][:-1] < 0.05).mean() < 0.07
    assert (fits["bursting_q"] < 0.05).nonzero()[0].tolist() == [1000]
    null = derive.fit(counts[-1], "poisson" if model == "bursty" else "zipoisson", capture=CAPTURE)
    assert fits["bursting_lr"][-1] == pytest.approx(2 * (fits["loglik"][-1] - null["loglik"][0]))
    assert fits["gof_q"] == pytest.approx(stats.false_discovery_control(fits["gof_p"]))


@pytest.mark.slow
def test_a_general_model_agrees_with_its_own_fits_at_a_shared_value():
    rng = np.random.default_rng(8)
    counts = rng.poisson(30 * CAPTURE * rng.beta(np.repeat([0.6, 0.8], CELLS), 1.5))
    table = compare(counts, "telegraph", quantities="k_on")

    def loglik(first, ratio):
        cells = ((counts[x == GROUP], CAPTURE[x == GROUP], k) for x, k in (("WT", first), ("KO", first * ratio)))
        bare = {"intervals": False, "goodness": False}
        return sum(derive.fit(n, "telegraph", capture=c, values={"k_on": k}, **bare)["loglik"][0] for n, c, k in cells)

    for ratio, expected in ((1, stats.chi2.isf(table["p"][0], 1)), (table["ratio_high"][0], 3.8415)):
        grid = table.fits["k_on"].prod() ** 0.5 / ratio**0.5 * np.exp(np.linspace(-0.06, 0.06, 5))
        best = np.polyval(
            np.polyfit(grid, [loglik(float(k), float(ratio)) for k in grid], 3), np.linspace(*grid[[0, -1]])
        )
        assert 2 * (table.fits["loglik"].sum() - best.max()) == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
def test_a_promoter_at_its_poisson_limit_has_an_interval_for_the_ratio_of_means():
    counts = np.random.default_rng(2).binomial(np.repeat([8, 12], CELLS), CAPTURE / 2)
    (row,) = compare(counts, "telegraph", quantities="mean").rows()
    assert row["status"] == "boundary: Poisson"
    totals, depths = (x.reshape(2, CELLS).sum(axis=1) for x in (counts, CAPTURE))
    for ratio in (row["ratio_low"], row["ratio_high"]):  # given their sum, two Poisson totals are binomial
        shares = [totals[1] / totals.sum(), ratio * depths[1] / (depths @ [1, ratio])]
        assert -2 * np.diff(stats.binom.logpmf(totals[1], totals.sum(), shares))[0] == pytest.approx(3.8415, abs=0.01)


@pytest.mark.parametrize("kind", ["float32", "category"])
def test_a_dose_in_single_precision_is_one_group_in_all_files(kind):
    anndata = pytest.importorskip("anndata")
    doses = [pd.Series(np.float32([0, 0.1, 0.1, last] * 5)) for last in (0, np.nan)]
    samples = [anndata.AnnData(np.arange(20)[:, None], {"dose": x.array}) for x in (doses[0], doses[1].astype(kind))]
    table = derive.compare(samples, "bursty", group="dose", reference="0.1", quantities="mean")
    assert table.fits["cells"].tolist() == [15, 20]
    assert table["ratio"] == pytest.approx([(2 * 40 + 55) / 15 / 9.5])


@pytest.mark.parametrize("mask", [[True, True, False], pd.Series({"Fos": True, "Jun": True, "Myc": False})])
def test_a_mask_may_choose_genes_that_a_later_file_lacks(mask):
    first = pd.DataFrame({"Fos": [1, 2, 3], "Jun": [0, 1, 9], "Myc": [4, 4, 0]})
    second = pd.DataFrame({"Myc": [1, 1, 0], "Fos": [4, 5, 9]})
    table = derive.compare([first, second], "poisson", genes="columns", capture="none", select=mask, quantities="mean")
    assert table["gene"].tolist() == ["Fos"] and table["ratio"] == pytest.approx([3])


@pytest.mark.slow
def test_a_few_cells_leave_room_for_a_gene_that_is_off_in_others():
    sizes = [200, 6]
    counts = np.random.default_rng(4).binomial(np.repeat([100, 200], sizes), 0.7, (8, sum(sizes)))
    options = {"genes": "rows", "capture": "none", "group": np.repeat(["a", "b"], sizes), "quantities": "mean"}

    def loss(x, first, second, ratio):  # Poisson, and zero-inflated Poisson
        mean, on = np.exp(x)
        inflated = stats.poisson.logpmf(second, ratio * mean / on) + np.log(on)
        return -stats.poisson.logpmf(first, mean).sum() - inflated.sum()

    for gene, row in zip(counts, derive.compare(counts, "telegraph", **options).rows(), strict=True):
        first, second = np.split(gene, sizes[:1])
        free = loss([np.log(first.mean()), 0], first, second, second.mean() / first.mean())
        start, given = [np.log(first.mean()), -0.3], (first, second, row["ratio_low"])
        assert 2 * (optimize.minimize(loss, start, given, "Nelder-Mead").fun - free) == pytest.approx(3.8415, abs=0.01)


@pytest.mark.parametrize("genes", ["columns", "rows"])
def test_clusters_that_are_spelt_as_one_number_stay_apart(tmp_path, genes):
    counts, labels = np.tile([0, 1, 5, 2, 0, 9], 6), np.repeat(["1.1", "1.10", "1.2"], 12)
    frame = pd.DataFrame({"A": counts, "B": counts, "depth": ["0.5", "0.50"] * 18, "cluster": labels})
    frame = frame.rename(index="c{}".format)
    (frame if genes == "columns" else frame.T).to_csv(tmp_path / "counts.csv")
    table = derive.fit(tmp_path / "counts.csv", "bursty", genes=genes, group="cluster", capture="depth")
    assert (list(table["group"]), list(table["cells"])) == (["1.1", "1.10", "1.2"] * 2, [12] * 6)
    np.testing.assert_allclose(table["mean"], counts.mean() / 0.5, rtol=1e-6)


def test_genes_that_one_group_lacks_are_named():
    pd = pytest.importorskip("pandas")
    on = np.tile([0, 1, 5, 2, 0, 9], 10)
    cells = pd.DataFrame(
        {
            "steady": [*on, *on],
            "rare": [*0 * on, 1, *0 * on[1:]],
            "never": [*0 * on, *0 * on],
            "repressed": [*on, *0 * on],
        }
    )
    changes = derive.compare(cells, "bursty", genes="columns", capture="none", group=np.repeat(["WT", "KO"], 60))
    assert any(note.endswith("2 of the genes ('repressed', 'rare').") for note in changes.notes)
