"""Joint fits and fits in time, against likelihoods that are computed here."""

import numpy as np
import pytest
from click.testing import CliRunner
from sampling import labelled, spliced
from scipy import linalg, optimize, sparse, stats

import derive
from derive.cli import main
from derive.errors import InputError, Unsupported
from derive.fitting.cells import Cells
from derive.fitting.design import Design
from derive.fitting.histograms import poisson_loglik

anndata = pytest.importorskip("anndata")
pd = pytest.importorskip("pandas")
slow = pytest.mark.slow


def by_fft(survival, a, b, counts, captures, breaks):
    """The log-likelihood of a bursty gene. `survival(age)` gives the chance that a molecule is in each channel."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    halves = np.diff(breaks)[:, None] / 2
    ages, weights = (np.array(breaks[:-1])[:, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()
    z = np.exp(2j * np.pi * np.arange(64) / 64) - 1
    first, second = survival(ages[:, None, None])
    u = b * (captures[0] * first * z[:, None] + captures[1] * second * z)
    law = np.fft.fft2(np.exp(a * np.tensordot(weights, u / (1 - u), 1))).real / 64**2
    return np.log(law[tuple(counts)]).sum()


def test_joint_histograms_weigh_each_cell_once():
    rng = np.random.default_rng(0)
    captures, times = rng.uniform(0.2, 2, 200), rng.choice([1.0, 3.0, np.nan], 200)
    values = rng.poisson(np.array([0.2, 3])[:, None, None] * captures * [[1], [2]]).astype(float)
    values[0, 1, :9] = np.nan
    cells = Cells(np.arange(200), captures, Design(("u", "s"), (0.5, 1.0), (1.0, 3.0)), times)
    found = poisson_loglik(cells.tabulate(cells.take(sparse.csr_array(values.reshape(2, -1))), 2))
    for gene, counts in enumerate(values):
        parts = [(counts[:, rows], captures[rows]) for t in (1, 3) for rows in [(times == t) & (counts[1] >= 0)]]
        expected = sum(stats.poisson.logpmf(n, n.sum(axis=1, keepdims=True) * c / c.sum()).sum() for n, c in parts)
        assert found[gene] == pytest.approx(expected, rel=1e-10)


@slow
def test_a_joint_fit_is_the_maximum_of_the_joint_likelihood(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    capture = rng.choice([0.3, 0.6], 400)
    counts = rng.binomial(spliced(rng, 1.5, 3, 2, 400), capture * [[0.5], [1]])

    def loglik(a, b, beta):
        def survival(age):
            return np.exp(-beta * age), beta * (np.exp(-age) - np.exp(-beta * age)) / (beta - 1)

        return sum(by_fft(survival, a, b, counts[:, capture == c], (c / 2, c), [0, 1, 5, 30]) for c in (0.3, 0.6))

    monkeypatch.chdir(tmp_path)
    layers = {"unspliced": counts[:1].T, "spliced": counts[1:].T}
    anndata.AnnData(obs=pd.DataFrame({"c": capture}, map(str, range(400))), layers=layers).write_h5ad("in.h5ad")
    line = "fit in.h5ad -m splicing --layer s=spliced --layer u=unspliced --efficiency u=0.5 --capture c -o out.csv"
    result = CliRunner().invoke(main, [*line.split(), "--plot", "0", "joint.svg"])
    assert result.exit_code == 0, result.output
    row = pd.read_csv("out.csv").iloc[0]
    rates = row[["a", "b", "beta"]].to_numpy(float)
    assert row["status"] == "converged" and row["loglik"] == pytest.approx(loglik(*rates), abs=1e-4)
    assert all(loglik(*rates * np.exp(step)) < row["loglik"] for step in 0.01 * np.vstack([np.eye(3), -np.eye(3)]))
    assert row["mean_u"] == pytest.approx(rates[0] * rates[1] / rates[2]) and row["bursting_p"] < 1e-10
    edge = optimize.minimize(lambda x: -loglik(*np.exp(x), row["beta_high"]), np.log(rates[:2]), tol=1e-3)
    assert 2 * (row["loglik"] + edge.fun) == pytest.approx(3.8415, abs=0.02)
    assert "expected cells" in (tmp_path / "joint.svg").read_text()

    tables = {
        name: pd.DataFrame([own], ["g"], [f"c{at}" for at in range(400)])
        for name, own in zip("us", counts, strict=False)
    }
    tables["s"] = tables["s"].iloc[:, ::-1]
    again = derive.fit(tables, "splicing", genes="rows", capture=capture, efficiency={"u": 0.5})
    assert again["loglik"][0] == pytest.approx(row["loglik"], abs=1e-6)


@slow
def test_a_time_course_fixes_decay_and_has_the_likelihood_of_the_master_equation():
    rng, times = np.random.default_rng(2), np.repeat([0, 30.0, 120, 600], 150)
    capture = rng.uniform(0.2, 1, 600)
    counts = rng.binomial(labelled(rng, 0.02, 4, 0.01, times)[0], capture)
    fits = derive.fit(counts, "bursty", time=times, capture=capture)
    (row,) = fits.rows()
    a, b, v, n = row["a"], row["b"], row["v"], np.arange(200)
    rates = np.tril(a * stats.geom.pmf(n[:, None] - n + 1, 1 / (1 + b)), -1) + np.diag(v * n[1:], 1)
    laws = {time: linalg.expm((rates - np.diag(rates.sum(axis=0))) * time)[:, 0] for time in set(times)}
    expected = sum(np.log(stats.binom.pmf(k, n, c) @ laws[t]) for k, c, t in zip(counts, capture, times, strict=True))
    assert row["status"] == "converged" and row["loglik"] == pytest.approx(expected, abs=1e-3)
    assert row["v_low"] < 0.01 < row["v_high"] < 0.02 and row["burst_frequency"] == pytest.approx(a / v)
    assert "per lifetime" in repr(fits) and "[fit] table is not used" in repr(fits)
    assert [axes.get_title() for axes in fits.plot("0").axes] == ["time 0", "time 30", "time 120", "time 600"]
    in_hours = derive.fit(counts, "bursty", time=times / 3600, capture=capture)
    assert in_hours["v_high"][0] == pytest.approx(3600 * row["v_high"], rel=1e-2)


@slow
def test_new_and_old_rna_fix_decay_at_one_time():
    rng, times = np.random.default_rng(3), np.full(500, 2.0)
    counts = rng.binomial(labelled(rng, 0.6, 4, 0.3, times), 0.4)
    (row,) = derive.fit({"old": counts[1], "new": counts[0]}, "bursty", time=2, capture=0.4).rows()

    def survival(age):
        return np.exp(-row["v"] * age) * (age < 2), np.exp(-row["v"] * age) * (age > 2)

    assert row["loglik"] == pytest.approx(by_fft(survival, row["a"], row["b"], counts, (0.4, 0.4), [0, 2, 15, 99]))
    assert row["status"] == "converged" and 0.2 < row["v_low"] < 0.3 < row["v_high"] < 0.4


@slow
def test_decay_is_given_for_each_gene_and_groups_are_compared_in_time(tmp_path):
    rng, times, decays = np.random.default_rng(4), np.full(300, 2.0), {"x": 0.1, "y": 2.0, "z": 1.0}
    frame = pd.DataFrame(
        {gene: np.hstack([labelled(rng, 1, b, v, times)[0] for b in (2, 6)]) for gene, v in decays.items()}
    )
    options = {"genes": "columns", "capture": "none", "time": 2, "group": np.repeat(["WT", "KO"], 300)}
    with pytest.raises(InputError, match="one count at one time.*decay rate v.*--set v=VALUE.*--gene-values"):
        derive.fit(frame, "bursty", **options)
    (tmp_path / "decay.csv").write_text("gene,half_life,v\ny,0.35,2\nother,1,0.7\nx,6.9,0.1\n")
    table = derive.compare(frame, "bursty", gene_values=tmp_path / "decay.csv", quantities=["a", "b"], **options)
    assert table["status"].tolist() == ["converged"] * 4 + ["not fitted: no value of v"] * 2
    assert (table["p"][[0, 2]] > 0.01).all() and (table["p"][[1, 3]] < 1e-4).all()
    for at, gene in enumerate("xy"):
        alone = derive.compare(frame, "bursty", values={"v": decays[gene]}, select=gene, quantities="b", **options)
        assert alone["ratio_low"][0] == pytest.approx(table["ratio_low"][2 * at + 1], rel=1e-3)
        assert alone.fits["burst_frequency"] == pytest.approx(table.fits["burst_frequency"][2 * at :][:2], rel=1e-3)


@slow
def test_a_model_with_feedback_is_split_by_birth():
    model = derive.parse_model(
        'species = ["m"]\nparameters = ["k", "v"]\nreactions = ["0 -> m @ k/(1 + m)", "m -> 0 @ v"]'
    )
    counts = np.random.default_rng(6).poisson(1, (2, 60))
    (row,) = derive.fit({"new": counts[0], "old": counts[1]}, model, time=1, intervals=False).rows()
    n, identity = np.arange(16), np.eye(16)
    decay, total = np.diag(row["v"] * n[1:], 1), np.add.outer(n, n).ravel()
    rates = np.kron(np.eye(16, k=-1), identity) * row["k"] / (1 + total)
    rates += np.kron(decay, identity) + np.kron(identity, decay)
    stationary = np.cumprod([1, *(row["k"] / row["v"] / n[1:] ** 2)])
    law = linalg.expm(rates - np.diag(rates.sum(axis=0)))[:, :16] @ stationary / stationary.sum()
    assert row["loglik"] == pytest.approx(np.log(law.reshape(16, 16)[tuple(counts)]).sum())


@slow
def test_the_authors_fits_of_new_rna_are_matched_or_beaten(public):
    theirs = pd.read_csv(public / "nasc" / "authors_fits.csv", index_col=0)[::5]
    options = {"genes": "rows", "capture": "none", "time": 1.23, "values": {"v": 0.258}, "start": "off"}
    fits = derive.fit(public / "nasc" / "new.csv.gz", "telegraph", select=theirs.index, intervals=False, **options)
    assert (fits["loglik"] >= -theirs["ll"] - 1e-6).all()


def test_two_copies_halve_the_frequency():
    counts = np.random.default_rng(5).negative_binomial(3, 0.2, 500)
    one, two = derive.fit(counts, "bursty"), derive.fit(counts, "bursty", copies=2)
    assert two["burst_frequency_high"] == pytest.approx(one["burst_frequency_high"] / 2, rel=1e-3)
    assert two["burst_size"] == pytest.approx(one["burst_size"]) and "one of 2 copies" in repr(two)


@pytest.mark.parametrize(
    ("counts", "options", "error", "message"),
    [
        ([1, 2], {"time": -1}, InputError, "from 0 up"),
        ([1, 2], {"time": 0}, InputError, "no cell has a time above 0"),
        ([1, 2], {"time": "hours"}, InputError, "no number and no column"),
        ([1, 2], {"time": ["1h", "2h"]}, InputError, "plain numbers"),
        (range(200), {"time": range(200)}, Unsupported, "200 distinct times"),
        (np.ones((5001, 2)), {"time": [1, 2], "genes": "rows"}, InputError, "total of new RNA grows with time"),
        ([1, 2], {"efficiency": {"u": 0.5}}, InputError, "no layer or table is named for that channel"),
        ({"m": [1, 2]}, {"efficiency": {"m": 0}}, InputError, "above 0"),
        ({"new": [1, 2], "old": [0, 1]}, {}, InputError, "need the time of labelling"),
        ({"new": [1, 2], "old": [0, 1]}, {"time": 1, "start": {"m": 1}}, Unsupported, "takes no `start`"),
        ({"new": [1, 2], "old": [0, 1, 3]}, {"time": 1}, InputError, "differ in their cells"),
        ({"u": [1, 2], "m": [0, 1]}, {}, InputError, "no channel or species 'u'"),
        ([1, 2], {"gene_values": {"decay": [1]}}, InputError, "'decay', which is no parameter"),
        ([1, 2], {"gene_values": {"v": {"0": -1}}}, InputError, "gene '0' has -1"),
        ([1, 2], {"gene_values": {"v": {"x": 1}}}, InputError, "none of the genes"),
        ([1, 2], {"gene_values": {"v": [1]}, "values": {"v": 2}}, InputError, "both one value and"),
    ],
)
def test_bad_designs_are_refused(counts, options, error, message):
    with pytest.raises(error, match=message):
        derive.fit(counts, "bursty", **options)
