import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from schemes import scheme

import derive
from derive.cli import main
from derive.errors import DeriveError
from derive.language.quantities import WHOLE, Mean, Probability, Variance
from derive.library import FOLDER
from derive.sequencing import census_accuracy, twofold_ladder

GENE = {"w": 0.25, "lam": 2, "h": 3}


def assert_agrees(sample, model, values):
    """Mean, variance and share of zeros are within four standard errors of the derived formulas."""
    derivation, sample = derive.solve(model), np.ravel(sample)
    at = {parameter: values[parameter.name] for parameter in derivation.model.parameters}
    for quantity, terms in (
        (Mean(WHOLE), sample),
        (Variance(WHOLE), (sample - sample.mean()) ** 2),
        (Probability(WHOLE, 0), sample == 0),
    ):
        if model == "kim" and isinstance(quantity, Probability):  # only its moments have formulas
            continue
        derived = float(derivation.formula(quantity).expression.subs(at).doit())
        assert abs(terms.mean() - derived) < 4 * terms.std() / len(terms) ** 0.5, quantity


def test_cdna_reads_and_spike_ins_agree_with_the_derived_laws():
    rates = {"alpha": 0.6, "beta": 0.8, "theta": 0.3, "gamma": 1.5}
    ladder = {f"s{at}": 7 for at in range(50)}
    experiment = derive.simulate_experiment("zinb", cells=300, genes=2000, values=GENE, ladder=ladder, rng=0, **rates)
    own = ~experiment.spike_in
    with_reads = derive.parse_model((FOLDER / "census.toml").read_text() + 'sequencing = "poisson(3/2)"\n')
    assert_agrees(experiment.true[:, own], "zinb", GENE)
    assert_agrees(experiment.cdna[:, own], "census", GENE | rates)
    assert_agrees(experiment.reads[:, own], with_reads, GENE | rates)
    assert_agrees(experiment.reads[:, ~own], "spike_in", {"S": 7} | rates)


@pytest.mark.parametrize(
    ("model", "values"),
    [
        ("kim", {"lam": 2, "h": 3, "a": 2, "b": 5, "shape": 4, "scale": 0.5, "A": 1.5}),
        ("spike_in", {"S": 7, "beta": 0.8, "theta": 0.3, "gamma": 1.5}),
        ("census", GENE | {"alpha": 0.6, "theta": 0.3}),
    ],
)
def test_the_measurement_stages_of_a_path_agree_with_the_derived_laws(model, values):
    assert_agrees(derive.simulate(model, 15, values=values, size=100_000, rng=1).observed, model, values)


def test_each_cell_has_one_multinomial_and_its_own_rates():
    theta, gamma = np.array([0, 0.2, 1, 1]), np.array([3, 2, 0, 0.5])
    values = GENE | {"w": np.repeat([0, 1], [400, 100])}
    experiment = derive.simulate_experiment("zinb", cells=4, values=values, theta=theta, gamma=gamma, rng=2)
    assert_allclose(experiment.reads.sum(axis=1), gamma * experiment.cdna.sum(axis=1), atol=0.5)
    assert_allclose(experiment.cdna.sum(axis=1) / experiment.per_cell["true_total"], theta, atol=0.03)
    assert not experiment.reads[experiment.cdna == 0].any() and not experiment.true[:, 400:].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theta": 25}, "theta must be a share"),
        ({"alpha": [1, 1]}, "each of the 3 cells"),
        ({"values": GENE | {"h": [1, -1]}}, "h"),
        ({"values": GENE | {"hh": [1, 2]}}, "did you mean 'h'"),
        ({"genes": 10**9}, "may have"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(DeriveError, match=message):
        derive.simulate_experiment("zinb", **{"cells": 3, "values": GENE} | options)


@pytest.mark.slow
def test_each_channel_gets_a_layer_and_cells_may_have_times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, times = scheme("0 -> u @ k/(1 + u*s/10^9)", "u -> s @ 1", species="u s"), np.repeat([0.0, 1.0], 500)
    experiment = derive.simulate_experiment(model, cells=1000, values={"k": [3, 6]}, time=times, theta=1, rng=0)
    assert np.array_equal(experiment.layers["u"] + experiment.layers["s"], experiment.reads)
    assert not experiment.true[:500].any()
    assert experiment.true[500:].mean(axis=0) == pytest.approx([3, 6], rel=0.08)
    assert experiment.layers["s"].sum() / experiment.reads.sum() == pytest.approx(np.exp(-1), rel=0.08)
    assert experiment.write("reads.csv")[-2:] == ["reads_u.csv", "reads_s.csv"]


def test_a_reduced_model():
    values = {"k_m": 2, "v_m": 10, "k_p": 30, "v_p": 1}
    experiment = derive.simulate_experiment("two_stage", cells=500, genes=40, values=values, reduced=True, rng=3)
    assert_agrees(experiment.true, "zinb", GENE | {"w": 0})


def test_the_command_writes_the_truth_beside_the_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ladder = twofold_ladder()
    pd.Series(ladder.molecules, ladder.names, name="molecules").to_csv("ladder.csv")
    command = (
        "simulate zinb --cells 6 --genes 30 --set w=0 --set lam=2 --vary h=1:9 --theta 0.1:0.3 --spike-ins ladder.csv"
    )
    for name in ("reads.csv", "reads.h5ad"):
        done = CliRunner().invoke(main, [*command.split(), "-o", name])
        assert done.exit_code == 0, done.output
    data = anndata.read_h5ad("reads.h5ad")
    for name, matrix in {"reads": data.X, "reads_true": data.layers["true"], "reads_cdna": data.layers["cdna"]}.items():
        assert_array_equal(pd.read_csv(f"{name}.csv", index_col=0).T, matrix)
    assert_allclose(pd.read_csv("reads_cells.csv")["theta"], data.obs["theta"])
    assert data.var["h"].between(1, 9).tolist() == (~data.var["spike_in"]).tolist() == [True] * 30 + [False] * 32


def test_each_conversion_errs_as_its_assumptions_say():
    rows = census_accuracy()
    ratio = {(row.scenario, row.method): row.median for row in rows}
    assert rows == census_accuracy()
    assert ratio["few molecules a gene, 25% capture", "spike_ins"] == pytest.approx(1, abs=0.25)
    assert ratio["half the cell's RNA lost at lysis", "spike_ins"] == pytest.approx(0.5, abs=0.15)
    assert ratio["half the spike-ins lost at lysis", "spike_ins"] == pytest.approx(2, abs=0.5)
    assert ratio["many molecules a gene", "num_genes"] < 0.1
