"""Fits on top of generated modules, against the modules' public functions and SciPy's optimisers."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

from derive.codegen import load_module
from derive.errors import Unsupported
from derive.fitting import fit
from derive.measurement.redundancy import find_redundancy

RATES = ("k_on", "k_off", "k_syn")


def draw_telegraph(rng, k_on, k_off, k_syn, shape, capture=1.0):
    return rng.poisson(k_syn * capture * rng.beta(k_on, k_off, shape))


def best(function, start):
    return -optimize.minimize(lambda x: -function(*np.exp(x)), np.log(start), method="Nelder-Mead", tol=1e-6).fun


def test_a_bursty_gene_keeps_its_frequency_and_size():
    (row,) = fit(draw_telegraph(np.random.default_rng(0), 1, 200, 120, 300), "telegraph").rows()
    assert row["status"].startswith("not resolved: k_off, k_syn")
    assert row["k_off_high"] == row["k_syn_high"] == np.inf
    assert row["burst_frequency_low"] < 1 < row["burst_frequency_high"] < 10
    assert 0 < row["burst_size_low"] < 0.6 < row["burst_size_high"]
    assert np.isfinite([row["burst_frequency"], row["burst_size"]]).all()


def test_telegraph_reaches_its_limits():
    rng = np.random.default_rng(1)
    counts = draw_telegraph(rng, *rng.lognormal([[[-0.5]], [[1]], [[2.5]]], 1.2, (3, 150, 1)), (150, 40))
    fits = {
        name: fit(counts, name, genes="rows", capture="none", intervals=False)
        for name in ("telegraph", "bursty", "zipoisson")
    }
    assert (
        fits["telegraph"]["loglik"] > np.maximum(fits["bursty"]["loglik"], fits["zipoisson"]["loglik"]) - 1e-4
    ).all()


def test_telegraph_with_capture_against_a_direct_search():
    rng, module = np.random.default_rng(2), load_module("telegraph")
    capture = rng.uniform(0.05, 0.5, 60)
    counts = draw_telegraph(rng, 0.7, 0.9, 60, 60, capture)
    (row,) = fit(counts, "telegraph", capture=capture).rows()

    def loglik(k_on, k_off, k_syn):
        return module.logpmf(counts, k_on=k_on, k_off=k_off, k_syn=k_syn, v=1, capture=capture).sum()

    assert row["loglik"] == pytest.approx(loglik(*(row[name] for name in RATES)), rel=1e-8)
    assert row["loglik"] > best(loglik, [0.7, 0.9, 60]) - 1e-6
    for size in (row["burst_size_low"], row["burst_size_high"]):
        at_end = best(lambda k_on, k_off, size=size: loglik(k_on, k_off, size * k_off), [0.7, 60 / size])
        assert 2 * (row["loglik"] - at_end) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.01)


def test_an_interval_takes_in_a_branch_far_from_the_summit():
    # The summit has slow switching, but fast bursts are nearly as likely.
    counts = np.repeat([0, 1, 2, 3], [20, 7, 3, 1])
    (row,) = fit(counts, "telegraph").rows()
    assert row["k_off"] < 1e-5
    assert 2 * (row["loglik"] - fit(counts, "bursty")["loglik"][0]) < 3.8
    assert row["k_syn_high"] == np.inf


def test_fixed_parameters_set_the_units_and_cost_no_freedom():
    counts = draw_telegraph(np.random.default_rng(3), 0.7, 0.9, 30, 400)
    free, slow, held = (
        next(fit(counts, "telegraph", values=values).rows()) for values in ({}, {"v": 1e-9}, {"k_off": 2})
    )
    assert [slow[name] * 1e9 for name in RATES] == pytest.approx([free[name] for name in RATES], rel=1e-3)
    assert (held["k_off"], held["aic"]) == (2, pytest.approx(4 - 2 * held["loglik"]))
    assert held["loglik"] < free["loglik"]
    assert "k_off_low" not in held


def test_feedback_needs_absolute_capture(tmp_path):
    model = tmp_path / "feedback.toml"
    model.write_text(
        'states = ["off", "on"]\nspecies = ["m"]\nparameters = ["k_on", "r", "s", "v"]\n'
        'reactions = ["off -> on @ k_on", "on + m -> off + m @ r", "on -> on + m @ s", "m -> 0 @ v"]\n'
        'define = { burst_frequency = "flux(on) / P(off)" }'
    )
    rng, module = np.random.default_rng(4), load_module(model)
    truth = {"k_on": 0.8, "r": 0.1, "s": 30, "v": 1}
    capture = rng.uniform(0.2, 0.9, 300)
    counts = rng.binomial(rng.choice(100, 300, p=module.pmf(np.arange(100), **truth)), capture)
    (row,) = fit(counts, model, capture=capture).rows()
    assert row["loglik"] > module.logpmf(counts, **truth, capture=capture).sum()
    estimates = {name: row[name] for name in truth}
    assert row["loglik"] == pytest.approx(module.logpmf(counts, **estimates, capture=capture).sum(), rel=1e-7)
    assert row["mean"] == pytest.approx(module.mean(**estimates))
    # That definition has no elementary formula here, and equals k_on.
    for end in ("", "_low", "_high"):
        assert row[f"burst_frequency{end}"] == pytest.approx(row[f"k_on{end}"], rel=1e-3)
    with pytest.raises(Unsupported, match="no rescaling.*absolute capture.*none"):
        fit(counts, model, capture="total")


def test_a_model_of_reads_is_fitted_through_its_public_functions(tmp_path):
    model = tmp_path / "reads.toml"
    model.write_text(
        'species = ["m"]\nparameters = ["s", "g"]\nreactions = ["0 -> m @ s", "m -> 0 @ 1"]\n'
        'measurement = { reads = "poisson(g)" }'
    )
    rng, molecules = np.random.default_rng(8), np.arange(60)
    counts = rng.poisson(2.5 * rng.poisson(3, 100))

    def loglik(s, g):
        return np.log(stats.poisson.pmf(counts[:, None], g * molecules) @ stats.poisson.pmf(molecules, s)).sum()

    assert fit(counts, model, intervals=False)["loglik"][0] == pytest.approx(best(loglik, [3, 2.5]), abs=1e-6)


def test_a_sum_of_rates_is_named_and_left_free(tmp_path):
    model = tmp_path / "sum.toml"
    model.write_text(
        'species = ["m"]\nparameters = ["a", "b", "h", "d"]\nreactions = ["0 -> geometric(h) m @ a + b", "m -> 0 @ d"]'
    )
    counts = np.random.default_rng(5).negative_binomial(0.2, 0.1, 300)
    mine, plain = fit(counts, model), fit(counts, "bursty")
    assert mine["status"][0] == "not resolved: a, b"
    assert mine["aic"] == pytest.approx(plain["aic"], abs=1e-6)
    assert np.isnan([mine["a"], mine["b"]]).all() and not mine["usable"][0]
    assert (mine["mean"] / mine["h"], mine["h_low"]) == (
        pytest.approx(plain["a"], rel=1e-3),
        pytest.approx(plain["b_low"], rel=1e-3),
    )
    assert "d is held at 1" in repr(mine)


def test_a_restricted_family_is_searched_with_its_test_of_inflation():
    rng = np.random.default_rng(6)
    counts = rng.negative_binomial(3, 1 / 3, 300) * (rng.random(300) > 0.2)
    (free,) = fit(counts, "zinb").rows()
    (held,) = fit(counts, "zinb", values={"h": free["h"]}).rows()
    assert (held["loglik"], held["w"]) == pytest.approx((free["loglik"], free["w"]), rel=1e-4)
    null = fit(counts, "zinb", values={"h": free["h"], "w": 0})
    assert held["zero_inflation_lr"] == pytest.approx(2 * (held["loglik"] - null["loglik"][0]), abs=1e-6)


def test_the_rank_test_tells_a_rescaling_from_a_bent_redundancy():
    a, b, c, d = symbols = sp.symbols("a b c d")
    jacobian = sp.Matrix([sp.log((a + b) / d), sp.log(c / d)]).jacobian(symbols) * sp.diag(*symbols)
    points = np.random.default_rng(7).uniform(0.5, 2, (3, 4))
    found = find_redundancy(
        [np.array(jacobian.subs(zip(symbols, point, strict=True)), float) for point in points], [3, 2, 1, 0]
    )
    assert (found.held, found.rank) == ({3: (0, 1, 2)}, 2)
    assert [found.hides([unit] * 3) for unit in np.eye(4)] == [True, True, False, False]


def test_several_channels_need_their_layers():
    with pytest.raises(Unsupported, match="--layer m=LAYER --layer p=LAYER.*--observe.*--reduced"):
        fit([0, 1, 5], "two_stage", observe=["m", "p"])


def test_txburst_estimates_are_matched_or_beaten(public):
    pd = pytest.importorskip("pandas")
    theirs = pd.read_csv(public / "txburst/SS3_c57_UMIs_concat_G2M_ML.csv", index_col=0).query("keep")[::10]
    counts = pd.read_csv(public / "txburst/SS3_c57_UMIs_concat_G2M.csv", index_col=0).loc[theirs.index]
    rates = {name: theirs[[name.replace("_", "")]].to_numpy() for name in RATES}
    reference = np.nansum(load_module("telegraph").logpmf(counts.to_numpy(), **rates, v=1), axis=1)
    assert (fit(counts, "telegraph", genes="rows", capture="none", intervals=False)["loglik"] > reference - 1e-6).all()
