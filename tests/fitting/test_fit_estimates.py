"""An estimate is the maximum, a limit or empty, with or without intervals. The laws to compare with are SciPy's."""

import numpy as np
import pytest
from scipy import optimize, stats

from derive import load_module, read_counts
from derive.fitting import fit

NARROW = [1, 0, 2, 1, 1, 0, 1, 2, 0, 1] * 10


def zinb_loglik(counts, capture, w, lam, mu):
    mean = mu * capture
    own = stats.poisson.pmf(counts, mean) if lam == np.inf else stats.nbinom.pmf(counts, lam, lam / (lam + mean))
    return np.log(w * (counts == 0) + (1 - w) * own).sum()


def best_at(counts, capture, w):
    def loss(x):
        return -zinb_loglik(counts, capture, w, *np.exp(x))

    return -optimize.minimize(loss, [2, np.log(counts.mean())], method="Nelder-Mead", tol=1e-7).fun


def telegraph_loglik(row, counts, capture):
    """From the row's estimates alone."""
    if row["status"] == "boundary: Poisson":
        return zinb_loglik(counts, capture, 0, np.inf, row["mean"])
    if row["k_off"] == np.inf:
        return zinb_loglik(counts, capture, 0, row["burst_frequency"], row["burst_frequency"] * row["burst_size"])
    if row["k_off"] == 0:
        return zinb_loglik(counts, capture, 1 - row["mean"] / row["k_syn"], np.inf, row["k_syn"])
    rates = {name: row[name] for name in ("k_on", "k_off", "k_syn", "v")}
    return load_module("telegraph").logpmf(counts, **rates, capture=capture).sum()


def the_same_without_intervals(counts, model, capture):
    full, bare = (fit(counts, model, genes="rows", capture=capture, intervals=wanted) for wanted in (True, False))
    for name, column in bare.columns.items():
        np.testing.assert_array_equal(column, full[name], name)
    return full


def check_telegraph(counts, capture):
    fits = the_same_without_intervals(counts, "telegraph", capture)
    for row, gene in zip(fits.rows(), counts, strict=True):
        assert row["loglik"] == pytest.approx(telegraph_loglik(row, gene, capture), rel=1e-6)
        assert row["k_off"] in (0, np.inf) or not (row["k_off"] < 1e-5 or row["k_off"] > 1e5)
    for limit in ("bursty", "zipoisson"):
        assert (fits["loglik"] > fit(counts, limit, genes="rows", capture=capture)["loglik"] - 1e-3).all()
    return fits


@pytest.mark.parametrize(
    "model", ["bursty", "zinb", "zipoisson", "telegraph", "leaky_telegraph", "bursty_telegraph", "refractory"]
)
@pytest.mark.parametrize("capture", [np.ones(100), np.linspace(0.8, 1, 100)])
def test_a_gene_that_is_no_better_than_poisson_says_so(model, capture):
    (row,) = fit(NARROW, model, capture=capture).rows()
    mean = 90 / capture.sum()
    assert "boundary: Poisson" in row["status"] and not row["usable"]
    assert (row["mean"], row["loglik"]) == pytest.approx((mean, stats.poisson.logpmf(NARROW, mean * capture).sum()))
    assert not 0 < row.get("burst_size", 0) < np.inf and not 0 < row.get("burst_frequency", 0) < np.inf


def test_so_does_a_model_that_cannot_reach_poisson_or_does_so_at_equal_mean_and_variance():
    (row,) = fit(NARROW, "bursty", values={"b": 2}).rows()
    assert row["status"] == "no better than Poisson"
    assert row["loglik"] == pytest.approx(stats.nbinom.logpmf(NARROW, row["a"], 1 / 3).sum())
    (row,) = fit([0, 2] * 20, "bursty").rows()
    assert (row["status"], row["a"], row["b"]) == ("boundary: Poisson", np.inf, 0)


def test_limits_are_zero_or_infinite_and_keep_what_stays_finite():
    bursts, switched = np.repeat([0, 1, 2, 3, 9], [50, 25, 12, 6, 3]), np.repeat([0, 4, 5, 6], [30, 10, 20, 10])
    (row,), (limit,) = fit(bursts, "telegraph").rows(), fit(bursts, "bursty").rows()
    for name in ("burst_frequency", "burst_size", "loglik"):
        assert row[name] == pytest.approx(limit[name], rel=1e-4)
    assert row["k_off"] == row["k_syn"] == np.inf and row["usable"]
    # Here the bursts may be those of b, or short visits to the active state.
    (row,) = fit(bursts, "bursty_telegraph").rows()
    assert row["loglik"] == pytest.approx(limit["loglik"])
    assert np.isnan([row[name] for name in ("k_on", "k_off", "a", "b")]).all()
    (row,), (limit,) = fit(switched, "telegraph").rows(), fit(switched, "zipoisson").rows()
    assert [row[name] for name in ("k_on", "k_off", "burst_frequency", "burst_size")] == [0, 0, 0, np.inf]
    assert row["k_syn"] == pytest.approx(limit["mu"], rel=1e-4)
    assert row["status"] == "boundary: k_off -> 0, k_on -> 0" and not row["usable"]
    (row,) = fit(switched, "leaky_telegraph").rows()
    assert (row["s0"], row["k_syn"]) == (0, pytest.approx(limit["mu"], rel=1e-4))
    assert fit([50] + [0] * 1999, "telegraph")["k_syn"][0] == pytest.approx(50, rel=1e-4)


def test_a_peak_beyond_a_valley_is_found():
    counts = np.repeat([0, 1, 2, 5, 103], [23, 3, 1, 1, 1])
    there = load_module("telegraph").logpmf(counts, k_on=0.0397, k_off=0.871, k_syn=116.5, v=1).sum()
    assert fit(counts, "telegraph", intervals=False)["loglik"][0] >= there > fit(counts, "bursty")["loglik"][0] + 0.1


def test_intervals_change_no_estimate_and_no_status():
    rng = np.random.default_rng(0)
    capture = np.minimum(rng.lognormal(-1.5, 0.6, 150), 1)
    on, off, mean = rng.lognormal([[[0.5]], [[0]], [[2.5]]], [[[1.5]], [[2.5]], [[0.7]]], (3, 60, 1))
    counts = rng.poisson(capture * mean * (on + off) / on * rng.beta(on, off, (60, 150)))
    fits = check_telegraph(counts, capture)
    closed = [(fits[f"{name}_low"] > 0) & (fits[f"{name}_high"] < np.inf) for name in ("burst_frequency", "burst_size")]
    assert (fits["usable"] == (closed[0] & closed[1])).all() and 10 < fits["usable"].sum() < 50
    the_same_without_intervals(counts, "zinb", capture)
    the_same_without_intervals(counts[fits["usable"]][:4], "leaky_telegraph", capture)


def test_without_bursts_all_free_parameters_decide_what_is_usable():
    counts = np.array([[0, 5] * 20, [1, 2] * 20, [0] * 40])
    assert fit(counts, "zipoisson", genes="rows", capture="none")["usable"].tolist() == [True, False, False]
    assert fit(counts, "poisson", genes="rows", capture="none")["usable"].tolist() == [True, True, False]
    assert fit(counts[2], "telegraph")["status"][0] == "no counts"
    (row,) = fit(counts[0], "telegraph", values={"k_on": 1, "k_off": 1, "k_syn": 5}).rows()
    assert (row["status"], row["mean"]) == ("converged", 2.5)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_zeros_among_high_counts_at_unequal_capture(seed):
    rng = np.random.default_rng(seed)
    capture = rng.lognormal(0, 0.7, 400)
    capture /= capture.mean()
    counts = rng.negative_binomial(25, 25 / (25 + 15 * capture))
    counts[np.argsort(capture)[[15, 40]]] = 0
    (row,) = fit(counts, "zinb", capture=capture).rows()
    assert row["loglik"] == pytest.approx(best_at(counts, capture, row["w"]), abs=1e-4)
    assert row["loglik"] > max(best_at(counts, capture, w) for w in (0, 0.002, 0.005)) - 1e-4
    assert 2 * (row["loglik"] - best_at(counts, capture, row["w_high"])) == pytest.approx(3.841, abs=0.02)


@pytest.fixture
def lymphocytes(public):
    """The genes' names, and genes x cells for T and for B cells. The types are model-labelled, by marker scores."""
    source = read_counts(public / "pbmc1k_v2")
    matrix, genes = source.matrix(), np.array(source.genes)
    markers = ("CD3D CD3E TRAC IL7R", "MS4A1 CD79A CD79B", "LYZ CST3 S100A9", "GNLY NKG7 KLRD1")
    shares = [matrix[np.isin(genes, names.split())].toarray() / source.totals() for names in markers]
    types = np.argmax([np.log1p(1e4 * share).mean(axis=0) for share in shares], axis=0)
    return genes, matrix[:, types == 0], matrix[:, types == 1]


def test_rpl13_in_t_cells_bursts_alike_among_any_genes(lymphocytes):
    anndata = pytest.importorskip("anndata")
    genes, own, _ = lymphocytes
    totals, order = own.sum(axis=0), np.argsort(-own.sum(axis=1), kind="stable")
    (place,) = np.flatnonzero(genes == "RPL13")
    counts, capture = own[[place]].toarray()[0], totals / totals.mean()
    found = optimize.minimize(lambda x: -zinb_loglik(counts, capture, 0, *np.exp(x)), [3, 4], method="Nelder-Mead")
    frequency, mean = np.exp(found.x)
    for size, given in ((len(genes), None), (200, None), (199, None), (199, "total_counts")):
        data = anndata.AnnData(own[order[:size]].T.tocsr(), obs={"total_counts": totals})
        (row,) = fit(data, "bursty", capture=given, select=order[:size] == place).rows()
        assert (row["burst_frequency"], row["burst_size"]) == pytest.approx((frequency, mean / frequency), rel=1e-3)


def test_the_abundant_genes_of_t_and_b_cells(lymphocytes):
    genes, *types = lymphocytes
    for own in types:
        capture = own.sum(axis=0) / own.sum(axis=0).mean()
        counts = own[np.isin(genes, ["RPS15", "EIF3H", "SLC25A6", "RPL13", "RPL41", "RPS11", "UXT"])].toarray()
        check_telegraph(counts, capture)
        for row, gene in zip(the_same_without_intervals(counts, "zinb", capture).rows(), counts, strict=True):
            exact = zinb_loglik(gene, capture, row["w"], row["lam"], row["mean"] / (1 - row["w"]))
            assert row["loglik"] == pytest.approx(exact, rel=1e-6)
            assert exact > max(best_at(gene, capture, w) for w in (0, 0.0046)) - 1e-3


@pytest.mark.parametrize("seed", [0, 1, 2, 3])
def test_the_synthesis_rate_of_a_nearly_poisson_gene_is_bounded_below(seed):
    """No law with k_syn below the mean count does better than the Poisson law of mean k_syn."""
    rng = np.random.default_rng(seed)
    counts = rng.negative_binomial(30, 30 / 30.3, (12, 1000))
    fits = fit(counts, "telegraph", genes="rows", capture="none", goodness=False)
    near = (fits["burst_size_low"] == 0) & (fits["k_syn"] == np.inf)
    assert near.any()
    for gene, low, loglik in zip(counts[near], fits["k_syn_low"][near], fits["loglik"][near], strict=True):
        assert 2 * (loglik - stats.poisson.logpmf(gene, low).sum()) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.02)


def test_the_bursty_limit_of_an_abundant_gene_is_the_bursty_fit():
    rng = np.random.default_rng(2)
    counts = np.array([rng.poisson(5000, 100), rng.geometric(0.3, 100) - 1, rng.negative_binomial(40, 1 / 9, 100)])
    options = {"genes": "rows", "capture": "none", "intervals": False, "goodness": False}
    telegraph, bursty = (fit(counts, model, **options) for model in ("telegraph", "bursty"))
    at_limit = telegraph["k_off"] == np.inf
    assert at_limit[0] and telegraph["mean"] == pytest.approx(counts.mean(axis=1), rel=0.01)
    assert telegraph["burst_size"][at_limit] == pytest.approx(bursty["burst_size"][at_limit], abs=3e-4)
    assert telegraph["loglik"][at_limit] == pytest.approx(bursty["loglik"][at_limit], abs=2e-5)
