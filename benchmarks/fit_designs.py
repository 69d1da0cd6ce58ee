"""Comparisons, joint fits and fits in time: calibration, the coverage of intervals, and public data at full size.

    python benchmarks/fit_designs.py [--quick] [null] [whole] [nasc] [spliced] [ratios] [joint] [courses]

The first four read the folder that DERIVE_DATA names. Times are for a second run, with compiled code on disk.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from fit_data import QUICK, command, public
from fit_samples import bursty_labelled, bursty_spliced, log_uniform, telegraph_course
from timing import duration, print_table

import derive

BURSTS = ("burst_frequency", "burst_size")
EXPRESSED = 0.1  # the least mean count of a gene that is called expressed


def null():
    counts, rng = derive.read_counts(public("pbmc1k_v2")).matrix(), np.random.default_rng(0)
    group = rng.choice(["one", "other"], counts.shape[1])
    expressed = counts.mean(axis=1) >= EXPRESSED
    chosen = np.arange(len(expressed)) % (20 if QUICK else 1) == 0
    for kept in (1.0, 0.5):
        values = counts.copy()
        values.data = rng.binomial(values.data.astype(int), np.where(group == "one", 1.0, kept)[values.indices])
        table = derive.compare(values, "bursty", genes="rows", group=group, select=chosen, intervals=False)
        for name in (*BURSTS, "mean"):
            p, q = (table[column][table["quantity"] == name] for column in ("p", "q"))
            work = f"pbmc1k_v2 split at random, one half thinned to {kept:.0%}, {name}"
            share = f"{np.mean(p[expressed[chosen]] < 0.05):.1%} of {expressed[chosen].sum():,} expressed genes"
            yield work, f"p < 0.05 in {share}; q < 0.05 in {np.sum(q < 0.05)} of all", "2% to 7%; a handful"


def whole():
    counts = derive.read_counts(public("pbmc1k_v2"))
    group = np.random.default_rng(0).choice(["one", "other"], len(counts.cells))
    cells = pd.DataFrame({"half": group, "total_counts": counts.totals()}, index=counts.cells)
    data = anndata.AnnData(counts.matrix().T.tocsr(), cells)[:, :: 50 if QUICK else 1].copy()
    with tempfile.TemporaryDirectory() as folder:
        data.write_h5ad(path := Path(folder, "halves.h5ad"))
        line = (path, "--model", "bursty", "--group", "half")
        command(*line, *(word for gene in data.var_names[:300] for word in ("--gene", gene)), verb="compare")
        table, time_taken, _ = command(*line, verb="compare")
    yield f"pbmc1k_v2, bursty, {data.n_vars:,} genes compared with intervals", time_taken, "30 s"
    yield "pbmc1k_v2: rows not converged", table["status"].str.contains("not converged").sum(), ""


def nasc():
    counts = pd.read_csv(public("nasc", "new.csv.gz"), index_col=0)[:: 10 if QUICK else 1]
    theirs = -pd.read_csv(public("nasc", "authors_fits.csv"), index_col=0)["ll"][counts.index].to_numpy()
    options = {"genes": "rows", "capture": "none", "time": 1.23, "start": "off", "values": {"v": 0.258}}
    derive.fit(counts[:5], "telegraph", **options)
    start, used = time.perf_counter(), time.process_time()
    gain = derive.fit(counts, "telegraph", **options)["loglik"] - theirs
    times = f"{duration(time.perf_counter() - start)} ({duration(time.process_time() - used)} of CPU)"
    yield f"nasc, {len(counts)} genes: at least the authors' likelihood, less 1e-6", np.sum(gain > -1e-6), len(counts)
    yield "nasc: more than 1e-3 above it", np.sum(gain > 1e-3), ""
    yield "nasc, telegraph in time, with intervals", times, "5 s"


def spliced():
    path = public("spliced", "dentategyrus_100obs.h5ad")
    names = derive.read_counts(path, layer="spliced").genes
    few = [word for gene in names[::100] for word in ("--gene", gene)]
    line = (path, "--model", "splicing", "--layer", "u=unspliced", "--layer", "s=spliced")
    command(*line, *few)
    table, time_taken, _ = command(*line, *(few if QUICK else ()))
    yield f"spliced, {len(table):,} genes with capture and intervals", time_taken, "30 s"
    yield "spliced: not converged, or not fitted", table["status"].str.contains("not converged|not fitted").sum(), ""


def covered(work, table, truths):
    for name, truth in truths.items():
        inside = (table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"])
        yield f"coverage, {work}, {len(inside):,} genes: {name}", f"{inside.mean():.1%}", "93% to 97%"


def ratios():
    rng, genes = np.random.default_rng(1), 200 if QUICK else 4000
    is_second = np.arange(1000) >= 500
    capture = rng.lognormal(0, 0.4, 1000) * np.where(is_second, 0.5, 1)
    a, b = log_uniform(rng, 0.3, 5, genes), log_uniform(rng, 1, 10, genes)
    for work, frequency, size in (("both change", *log_uniform(rng, 0.5, 2, (2, genes))), ("size doubles", 1.0, 2.0)):
        a_b = [x[:, None] * np.reshape(ratio, (-1, 1)) ** is_second for x, ratio in ((a, frequency), (b, size))]
        counts = rng.negative_binomial(a_b[0], 1 / (1 + a_b[1] * capture))
        table = derive.compare(counts, "bursty", genes="rows", group=is_second, capture=capture).to_frame()
        for name, truth in zip(BURSTS, (frequency, size), strict=True):
            rows = table[table["quantity"] == name]
            yield from covered(f"{work}, {name}", rows, {"ratio": truth})
            if work == "size doubles":
                found = f"p < 0.05 in {np.mean(rows['p'] < 0.05):.1%}; q < 0.05 in {np.sum(rows['q'] < 0.05):,}"
                yield f"{work}, {name}", found, "5%; a handful" if truth == 1 else ""


def joint():
    rng, genes = np.random.default_rng(2), 20 if QUICK else 1000
    capture = rng.uniform(0.1, 0.5, 500)
    truths = {"a": log_uniform(rng, 0.5, 3, genes), "b": log_uniform(rng, 2, 8, genes)}
    truths["beta"] = log_uniform(rng, 0.7, 4, genes)
    true = np.array([bursty_spliced(rng, *rates, len(capture)) for rates in zip(*truths.values(), strict=True)])
    layers = {"u": rng.binomial(true[:, 0], capture / 2), "s": rng.binomial(true[:, 1], capture)}
    fits = derive.fit(layers, "splicing", genes="rows", capture=capture, efficiency={"u": 0.5})
    yield from covered("splicing", fits, truths)


def courses():
    rng, genes = np.random.default_rng(3), 10 if QUICK else 1200
    capture, times = rng.uniform(0.1, 0.5, 600), np.repeat([0.5, 2.0, 8.0], 200)
    truths = {"a": log_uniform(rng, 0.5, 2, genes), "b": log_uniform(rng, 2, 8, genes)}
    truths["v"] = log_uniform(rng, 0.3, 1, genes)
    true = np.array([bursty_labelled(rng, *rates, times) for rates in zip(*truths.values(), strict=True)])
    new, old = rng.binomial(true, capture).transpose(1, 0, 2)
    options = {"genes": "rows", "capture": capture, "time": times}
    yield from covered("bursty, new RNA at 3 times", derive.fit(new, "bursty", **options), truths)
    yield from covered("bursty, new and old RNA", derive.fit({"new": new, "old": old}, "bursty", **options), truths)
    ranges = {"k_on": (0.3, 1), "k_off": (0.3, 1), "k_syn": (20, 40), "v": (0.3, 1)}
    truths = {name: log_uniform(rng, *ends, genes // 2) for name, ends in ranges.items()}
    true = np.array([telegraph_course(rng, *rates, times) for rates in zip(*truths.values(), strict=True)])
    yield from covered("telegraph at 3 times", derive.fit(rng.binomial(true, capture), "telegraph", **options), truths)


if __name__ == "__main__":
    checks = [*((null, whole, nasc, spliced) if "DERIVE_DATA" in os.environ else ()), ratios, joint, courses]
    asked = [word for word in sys.argv[1:] if not word.startswith("-")]
    if unknown := set(asked) - {check.__name__ for check in checks}:
        raise SystemExit(f"cannot run {', '.join(sorted(unknown))}\n\n{__doc__}")
    print_table(
        ("Check", "Result", "Target"),
        (row for check in checks if check.__name__ in asked or not asked for row in check()),
    )
