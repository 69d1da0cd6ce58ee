"""Fits of the zero-inflated negative binomial family, against SciPy's laws and optimisers."""

import numpy as np
import pytest
from scipy import optimize, stats

from derive.errors import Unsupported
from derive.fitting import compare_estimators, fit, tail_limit


def draw(rng, w, lam, h, shape, capture=1.0):
    return rng.binomial(rng.negative_binomial(lam, 1 / (1 + h), shape), capture) * (rng.random(shape) >= w)


def loglik(counts, w, lam, h, capture=1.0):
    return np.log(w * (counts == 0) + (1 - w) * stats.nbinom.pmf(counts, lam, 1 / (1 + h * capture))).sum(axis=-1)


def best(function, start):
    return -optimize.minimize(lambda x: -function(*x), start, method="Nelder-Mead", tol=1e-7).fun


def fit_rows(counts, model="zinb", capture="none", **options):
    return fit(counts, model, genes="rows", capture=capture, **options)


def test_small_samples_beat_the_truth_and_the_nested_fit():
    counts = np.array([draw(np.random.default_rng(seed), 0.4, 12, 0.8, 80) for seed in range(200)])
    fits = fit_rows(counts)
    assert (fits["loglik"] >= loglik(counts, 0.4, 12, 0.8)).all()
    assert (fits["loglik"] >= fit_rows(counts, "bursty")["loglik"]).all()
    inside = fits["status"] == "converged"
    assert inside.sum() > 150
    estimates = (fits[name][inside, None] for name in ("w", "lam", "h"))
    assert fits["loglik"][inside] == pytest.approx(loglik(counts[inside], *estimates), rel=1e-10)


def test_underdispersed_counts_sit_on_the_poisson_boundary():
    counts = np.array([2, 3] * 50)
    (row,) = fit(counts, "zinb").rows()
    assert row["status"] == "boundary: Poisson, no zero inflation"
    assert (row["w"], row["lam"], row["h"], row["mean"]) == (0, np.inf, 0, pytest.approx(2.5))
    assert row["loglik"] == pytest.approx(stats.poisson.logpmf(counts, 2.5).sum(), rel=1e-13)
    assert (row["h_low"], row["lam_high"], row["w_low"]) == (0, np.inf, 0)
    at_end = best(lambda lam: loglik(counts, 0, lam, row["h_high"]), [2.5 / row["h_high"]])
    assert 2 * (row["loglik"] - at_end) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.01)


def test_the_root_and_the_search_agree():
    rng = np.random.default_rng(1)
    w, lam, h = rng.choice([0, 0.1, 0.7], (300, 1)), rng.lognormal(0, 2, (300, 1)), rng.lognormal(-1, 2, (300, 1))
    counts = draw(rng, w, lam, h, (300, 60))
    almost_equal = 1 - 1e-13 * (np.arange(60) % 2)
    for model in ("zinb", "bursty", "zipoisson", "poisson"):
        root, search = (fit_rows(counts, model, capture, intervals=False) for capture in ("none", almost_equal))
        assert root["loglik"] == pytest.approx(search["loglik"], abs=1e-6)


def test_interval_ends_are_where_the_profile_falls():
    rng = np.random.default_rng(2)
    capture = rng.uniform(0.1, 0.6, 150)
    counts = draw(rng, 0.3, 3, 8, 150, capture)
    (row,) = fit(counts, "zinb", capture=capture, level=0.9).rows()
    profiles = {
        "w": lambda end: best(lambda lam, h: loglik(counts, end, lam, h, capture), [3, 8]),
        "h": lambda end: best(lambda w, lam: loglik(counts, w, lam, end, capture), [0.3, 3]),
        "burst_frequency": lambda end: best(lambda w, h: loglik(counts, w, end / (1 - w), h, capture), [0.3, 8]),
    }
    for name, profile in profiles.items():
        for end in (row[f"{name}_low"], row[f"{name}_high"]):
            assert 2 * (row["loglik"] - profile(end)) == pytest.approx(stats.chi2.ppf(0.9, 1), abs=0.01)


def test_capture_is_not_taken_for_bursting():
    capture = np.repeat([0.05, 0.3], 10_000)
    counts = draw(np.random.default_rng(3), 0, 2, 10, 20_000, capture)
    given, ignored = (next(fit(counts, "zinb", capture=used).rows()) for used in (capture, "none"))
    assert (given["lam"], given["h"]) == pytest.approx((2, 10), rel=0.08)
    assert ignored["lam_high"] < 1.2


@pytest.mark.parametrize("least", [0.2, 1e-3])
def test_loglik_is_the_sum_over_cells_at_their_own_capture(least):
    rng = np.random.default_rng(4)
    capture = np.exp(rng.uniform(np.log(least), 0, 400))
    counts = draw(rng, 0.3, 4, np.geomspace(1, 3000, 12)[:, None], (12, 400), capture).astype(float)
    counts[rng.random(counts.shape) < 0.1] = np.nan
    for gene, row in zip(counts, fit_rows(counts, capture=capture).rows(), strict=True):
        seen = ~np.isnan(gene)
        exact = loglik(
            gene[seen], row["w"], min(row["lam"], 1e7), row["h"] or row["mean"] / (1 - row["w"]) / 1e7, capture[seen]
        )
        assert row["loglik"] == pytest.approx(exact, rel=2e-7)


def test_intervals_cover_and_tests_keep_their_level():
    rng = np.random.default_rng(5)
    capture = np.minimum(rng.lognormal(np.log(0.2), 0.5, 500), 1)
    plain = draw(rng, 0, 3, 8, (1000, 500), capture)
    fits = fit_rows(plain * (rng.random(plain.shape) >= 0.3), capture=capture)
    for name, truth in (("w", 0.3), ("lam", 3), ("h", 8)):
        assert 0.93 <= np.mean((fits[f"{name}_low"] < truth) & (truth < fits[f"{name}_high"])) <= 0.97
    assert (fits["zero_inflation_p"] < 0.01).all()
    assert 0.03 < np.mean(fits["gof_p"] < 0.05) < 0.065
    null = fit_rows(plain, capture=capture, intervals=False, goodness=False)
    assert 0.03 < np.mean(null["zero_inflation_p"] < 0.05) < 0.065


def test_goodness_of_fit_keeps_its_level_and_rejects_a_wrong_law():
    counts = draw(np.random.default_rng(6), 0, 3, 2, (1000, 400))
    assert 0.03 < np.mean(fit_rows(counts, "bursty", intervals=False)["gof_p"] < 0.05) < 0.07
    assert (fit_rows(counts, "poisson", intervals=False)["gof_p"] < 1e-6).all()


def test_huge_counts_need_no_table():
    counts = np.random.default_rng(7).negative_binomial(5, 1e-11, 50)
    (row,) = fit(counts, "bursty").rows()
    shape = stats.gamma.fit(counts, floc=0)[0]
    assert (row["a"], row["mean"]) == pytest.approx((shape, counts.mean()), rel=1e-4)


def test_the_reduced_three_state_model_is_known_through_its_combinations():
    counts = draw(np.random.default_rng(8), 0.3, 3, 2, 500)
    reduced, plain = fit(counts, "three_state", reduced=True), fit(counts, "zinb")
    for name in ("loglik", "w", "lam", "h", "burst_frequency", "burst_frequency_low", "aic"):
        assert reduced[name] == pytest.approx(plain[name])
    assert reduced["a1"] == pytest.approx(plain["lam"])
    assert all(np.isnan(reduced[name][0]) for name in ("a2", "a3", "b1", "b2", "b3", "s"))
    assert "only through w, lam and h" in repr(reduced)


def test_an_undeclared_time_scale_is_found_and_held(tmp_path):
    model = tmp_path / "mine.toml"
    model.write_text(
        'species = ["x"]\nparameters = ["gamma", "lambda", "N"]\n'
        'reactions = ["0 -> geometric(N/2) x @ 3*lambda", "x -> 0 @ gamma"]'
    )
    counts = draw(np.random.default_rng(9), 0, 3, 2, 500)
    mine, plain = fit(counts, model), fit(counts, "bursty")
    assert (3 * mine["lambda"], mine["N_high"] / 2) == (
        pytest.approx(plain["a"]),
        pytest.approx(plain["b_high"], rel=1e-3),
    )
    assert mine["held"][0] == "gamma"
    assert "gamma is held at 1: counts fix lambda only relative to it" in repr(mine)
    assert fit(counts, model, values={"gamma": 0.1})["lambda"] == pytest.approx(mine["lambda"] / 10)


def test_the_three_moment_estimate_has_the_samples_moments():
    counts = draw(np.random.default_rng(10), 0.3, 5, 2, 2000)
    (row,) = fit(counts, "zinb", method="moments").rows()
    law = stats.nbinom(row["lam"], 1 / (1 + row["h"]))
    for order in (1, 2, 3):
        assert (1 - row["w"]) * law.moment(order) == pytest.approx(np.mean(counts**order))
    assert row["loglik"] == pytest.approx(loglik(counts, row["w"], row["lam"], row["h"]))


def test_the_tail_slope_is_exact_only_for_lam_one():
    halving = np.repeat(np.arange(16), 2 ** np.arange(15, -1, -1))
    (row,) = fit(np.append(halving, np.zeros(2**16, int)), "zinb", method="tail").rows()
    assert (row["w"], row["lam"], row["h"]) == pytest.approx((0.5, 1, 1), abs=0.01)
    assert tail_limit(1, 2).h == pytest.approx(2)
    limit = tail_limit(5, 2)
    tail = np.arange(limit.first, limit.last + 1)
    assert limit.h == pytest.approx(1 / np.expm1(-np.polyfit(tail, stats.nbinom.logpmf(tail, 5, 1 / 3), 1)[0]))
    assert limit.h > 3.3
    assert fit([0, 1, 2], "zinb", method="tail")["status"][0] == "not resolved: too short a tail"
    with pytest.raises(Unsupported, match="w, lam and h all free"):
        fit(halving, "bursty", method="tail")


def test_the_comparison_of_estimators_is_seeded_and_ranks_them():
    rows = compare_estimators(cells=[3000], samples=100)
    assert rows == compare_estimators(cells=[3000], samples=100)
    errors = {row.method: row.median_error for row in rows if row.parameter == "h"}
    assert errors["ml"] < errors["moments"] < errors["tail"]


def test_the_classic_fits_of_pscl_and_mass(public):
    pd = pytest.importorskip("pandas")
    jones = pd.read_csv(public / "smfish/jones_brewster_regulated_2014.csv")
    samples = {f"jones_{name}": cells["mRNA_cell"] for name, cells in jones.groupby("experiment")}
    samples["randhie"] = pd.read_csv(public / "classic/randhie.csv")["mdvis"]
    for theirs in pd.read_csv(public / "classic/reference_fits.csv").itertuples():
        (row,) = fit(samples[theirs.data], {"NB": "bursty", "ZIP": "zipoisson", "ZINB": "zinb"}[theirs.model]).rows()
        w, lam = row.get("w", 0), row.get("lam", row.get("a", np.inf))
        assert -1e-8 < row["loglik"] - theirs.loglik < 1e-5
        assert (w, lam, row["mean"] / (1 - w)) == pytest.approx(
            (theirs.pi, theirs.theta, theirs.mu), rel=1e-5, abs=1e-6
        )
