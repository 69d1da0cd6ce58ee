"""How far each conversion's totals are from the truth, on simulated experiments."""

import tomllib
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from derive.counts.records import matrix_source
from derive.counts.survey import survey
from derive.sequencing.conversion import METHODS, census
from derive.sequencing.experiment import Experiment, log_uniform, simulate_experiment
from derive.sequencing.ladder import Ladder, twofold_ladder


@dataclass(frozen=True)
class Accuracy:
    """The estimated total over the true one: its median, and its 5th and 95th percentiles among the cells."""

    scenario: str
    method: str
    true_total: float  # the median cell's
    low: float
    median: float
    high: float


def census_accuracy(seed: int = 0) -> list[Accuracy]:
    """One row for each scenario of `scenarios.toml` and each method.

    >>> [row.method for row in census_accuracy()[:3]]
    ['num_genes', 'tpm_fraction', 'spike_ins']
    """
    design = tomllib.loads(Path(__file__).with_name("scenarios.toml").read_text(encoding="utf-8"))
    model, genes, ladder = design["model"], design["genes"], twofold_ladder()
    rows = []
    for scenario in design["scenario"]:
        generator = np.random.default_rng(seed)
        rates = design["base"] | scenario
        name, values = rates.pop("name"), design["values"] | log_uniform(rates.pop("ranges"), genes, generator)
        experiment = simulate_experiment(
            model, cells=design["cells"], values=values, ladder=ladder, rng=generator, **rates
        )
        true = experiment.per_cell["true_total"]
        for method in METHODS:
            totals = _totals(experiment, method, ladder if method == "spike_ins" else None)
            low, median, high = np.nanquantile(totals / true, [0.05, 0.5, 0.95]).tolist()
            rows.append(Accuracy(name, method, float(np.median(true)), low, median, high))
    return rows


def _totals(experiment: Experiment, method: str, ladder: Ladder | None) -> np.ndarray:
    """All genes have one length here, so TPM is reads per million."""
    kept = ~experiment.spike_in | (ladder is not None)
    reads = experiment.reads[:, kept]
    source = matrix_source("the experiment", 1e6 * reads / reads.sum(axis=1, keepdims=True), genes_in_rows=False)
    named = replace(source, genes=tuple(compress(experiment.genes, kept)))
    return census(survey(named, whole=False), method=method, ladder=ladder).totals
