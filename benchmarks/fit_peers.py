"""Point estimates of a time course against LSODA under L-BFGS-B, and of spliced counts against Monod.

Monod runs in an environment of its own; see joint.py. Its histograms and moments are made before its clock starts.
A shortfall is the best log-likelihood that either method found, less the method's own, by the exact law.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import json
import subprocess
from pathlib import Path

import numpy as np
from fit_samples import bursty_spliced, log_uniform, telegraph_course
from scipy import optimize
from timing import best_times, duration, is_quick, print_table
from transient import TIMES, lsoda_pmf

import derive

BARE = {"genes": "rows", "capture": "none", "threads": 1, "intervals": False}
ROUNDS = 1 if is_quick() else 3
# With Monod's own defaults: the method of moments, then at most 10 iterations. Its rates are per burst.
MONOD = """
import json, sys
from types import SimpleNamespace
import numpy as np
from monod.cme_toolbox import CMEModel
from monod.inference import GradientInference
from scipy.optimize import Bounds
from timing import best_times

counts, model = np.array(json.load(sys.stdin)), CMEModel("Bursty", "None")
tallies = [np.unique(gene.T, axis=0, return_counts=True) for gene in counts]
data = SimpleNamespace(
    n_genes=len(counts),
    M=counts.max(axis=2).T + 10,
    hist_type="unique",
    hist=[(pairs, cells / cells.sum()) for pairs, cells in tallies],
    moments=[{"U_mean": u.mean(), "U_var": u.var(), "S_mean": s.mean(), "S_var": s.var()} for u, s in counts],
)
low, high = np.array([-1.0, -1.8, -1.8]), np.array([4.2, 2.5, 3.5])
settings = SimpleNamespace(
    sampl_vals=[[1, 1]], use_lengths=False, grad_bnd=Bounds(low, high), phys_lb=low, phys_ub=high, n_phys_pars=3,
    n_samp_pars=2, inference_string="",
    gradient_params={"max_iterations": 10, "init_pattern": "moments", "num_restarts": 1},
)
search = GradientInference(settings, model, data, 0)

def fit():
    return [search.optimize_gene(gene, model, data)[0] for gene in range(len(counts))]

(seconds,) = best_times(fit, rounds=3)
b, beta, gamma = 10 ** np.array(fit()).T
print(json.dumps([seconds, {"a": list(1 / gamma), "b": list(b), "beta": list(beta / gamma)}]))
"""


def row(work, peer, genes, seconds, logliks, target):
    """`seconds` and `logliks` are the peer's and ours."""
    shortfalls = (f"{np.max(np.maximum(*logliks) - own):.2g}" for own in logliks)
    times = (duration(each / genes) for each in seconds)
    return work, peer, *times, f"{seconds[0] / seconds[1]:.1f}x", target, *shortfalls


def by_lsoda(counts, moments):
    """From rates of 1 and the largest count, with gradients by differences."""
    levels = int(1.5 * counts.max()) + 20
    cells = np.zeros((len(TIMES), levels))
    np.add.at(cells, (moments, counts), 1)

    def loss(x):
        k_on, k_off, k_syn = np.exp(x)
        laws = lsoda_pmf(np.array([[0, k_on], [k_off, 0]]), np.array([0, k_syn]), TIMES, levels)
        return -(cells * np.log(np.maximum(laws, 1e-300))).sum()

    start, bounds = np.log([1.0, 1.0, counts.max()]), [(-7, 7)] * 3
    return np.exp(optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-6}).x)


def time_course():
    rng, genes, moments = np.random.default_rng(0), 1 if is_quick() else 8, np.repeat(np.arange(len(TIMES)), 500)
    counts = np.array([telegraph_course(rng, 0.6, 1.7, 150.0, 1.0, TIMES[moments]) for _ in range(genes)])
    found = {}

    def ours():
        found["ours"] = derive.fit(counts, "telegraph", time=TIMES[moments], values={"v": 1}, **BARE)["loglik"]

    def theirs():
        found["theirs"] = np.array([by_lsoda(gene, moments) for gene in counts])

    seconds = best_times(theirs, ours, rounds=ROUNDS)
    rates = dict(zip(("k_on", "k_off", "k_syn"), found["theirs"].T[:, :, None], strict=True))
    exact = derive.load_module("telegraph").logpmf(counts, **rates, v=1, time=TIMES[moments]).sum(axis=1)
    work = "telegraph (0.6, 1.7, 150), 10 times x 500 cells"
    return row(work, "LSODA under L-BFGS-B", genes, seconds, (exact, found["ours"]), "50x")


def splicing():
    rng, genes, work = np.random.default_rng(1), 4 if is_quick() else 64, "nascent and mature with bursts, 5,000 cells"
    if "MONOD_PYTHON" not in os.environ:
        return work, "Monod: MONOD_PYTHON is not set", *[""] * 6
    rates = (log_uniform(rng, *ends, genes) for ends in ((1, 3), (3, 8), (1, 4)))
    counts = np.array([bursty_spliced(rng, *own, 5000) for own in zip(*rates, strict=True)])
    line, text = [os.environ["MONOD_PYTHON"], "-c", MONOD], json.dumps(counts.tolist())
    run = subprocess.run(line, input=text, capture_output=True, text=True, check=True, cwd=Path(__file__).parent)
    theirs, estimates = json.loads(run.stdout.splitlines()[-1])

    def ours():
        return derive.fit({"u": counts[:, 0], "s": counts[:, 1]}, "splicing", **BARE)["loglik"]

    module = derive.load_module("splicing")
    exact = [
        module.logpmf(*x, **{k: v[at] for k, v in estimates.items()}, gamma=1).sum() for at, x in enumerate(counts)
    ]
    return row(work, "Monod", genes, (theirs, *best_times(ours, rounds=ROUNDS)), (np.array(exact), ours()), "50x")


if __name__ == "__main__":
    header = ("Work", "Peer", "Peer's time a gene", "Ours, one thread", "Ratio", "Target")
    print_table((*header, "Peer's largest shortfall", "Ours"), (check() for check in (time_course, splicing)))
