"""The fitter at full size: public data, the coverage of intervals, and a large backed file.

    python benchmarks/fit_data.py [--quick] [txburst] [classic] [pbmc] [coverage] [scale]

The first three read the folder that DERIVE_DATA names. Times are for a second run, with compiled code on disk.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from timing import duration, is_quick, print_table

import derive

QUICK = is_quick()
TELEGRAPH = ("k_on", "k_off", "k_syn")


def public(*parts):
    return Path(os.environ["DERIVE_DATA"], *parts)


def command(*arguments, verb="fit"):
    """Run `derive fit`; return its table, its time, and its peak memory in GB."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "fits.csv")
        start = time.perf_counter()
        line = [sys.executable, "-m", "derive", verb, *map(str, arguments), "-o", output]
        process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise SystemExit(f"{line} failed")
        return (
            pd.read_csv(output),
            f"{duration(seconds)} ({duration(usage.ru_utime + usage.ru_stime)} of CPU)",
            peak_memory(usage),
        )


def peak_memory(usage):
    return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def txburst():
    counts = pd.read_csv(public("txburst", "SS3_c57_UMIs_concat_G2M.csv"), index_col=0)
    theirs = pd.read_csv(public("txburst", "SS3_c57_UMIs_concat_G2M_ML.csv"), index_col=0)
    kept = np.flatnonzero(theirs["keep"])[:: 50 if QUICK else 1]
    counts, theirs = counts.iloc[kept], theirs.iloc[kept]
    rates = {name: theirs[[name.replace("_", "")]].to_numpy() for name in TELEGRAPH}
    reference = np.nansum(derive.load_module("telegraph").logpmf(counts.to_numpy(), **rates, v=1), axis=1)
    fits = derive.fit(counts, "telegraph", genes="rows", capture="none")
    gain = fits["loglik"] - reference
    yield (
        f"txburst, {len(kept):,} kept genes: at least the authors' likelihood, less 1e-6",
        f"{np.mean(gain > -1e-6):.2%}",
        "99.9%",
    )
    yield "txburst: more than 1e-3 above it", f"{np.mean(gain > 1e-3):.1%}", ""
    yield "txburst: usable", f"{fits['usable'].sum():,} ({fits['usable'].mean():.1%})", ""


def classic():
    jones = pd.read_csv(public("smfish", "jones_brewster_regulated_2014.csv"))
    samples = {f"jones_{name}": cells["mRNA_cell"] for name, cells in jones.groupby("experiment")}
    samples["randhie"] = pd.read_csv(public("classic", "randhie.csv"))["mdvis"]
    models = {"NB": "bursty", "ZIP": "zipoisson", "ZINB": "zinb"}
    gaps = [
        derive.fit(samples[row.data], models[row.model])["loglik"][0] - row.loglik
        for row in pd.read_csv(public("classic", "reference_fits.csv")).itertuples()
    ]
    yield (
        f"{len(gaps)} fits of R's pscl and MASS: our log-likelihood less theirs",
        f"{min(gaps):.1e} to {max(gaps):.1e}",
        "0",
    )


def fitted_law(row):
    """The model and rates that a row of `zinb` or `telegraph` stands for, at a limit too; None if they are empty."""
    if "w" in row and row["h"] > 0:
        return "zinb", {name: row[name] for name in ("w", "lam", "h")}
    if "w" in row or row["status"] == "boundary: Poisson":
        return "zipoisson", {"w": row.get("w", 0), "mu": row["mean"] / (1 - row.get("w", 0))}
    if row[list(TELEGRAPH)].isna().any():
        return None
    if row["k_off"] == np.inf:
        return "bursty", {"a": row["k_on"], "b": row["burst_size"], "v": 1}
    if row["k_off"] == 0:
        return "zipoisson", {"w": 1 - row["mean"] / row["k_syn"], "mu": row["k_syn"]}
    return "telegraph", {name: row[name] for name in (*TELEGRAPH, "v")}


def pbmc():
    counts = derive.read_counts(public("pbmc1k_v2"))
    matrix, capture = counts.matrix(), counts.totals() / counts.totals().mean()
    deepest = np.argsort(-matrix.sum(axis=1), kind="stable")[: np.count_nonzero(matrix.sum(axis=1))]
    checked = np.concatenate([deepest[:10], deepest[10 :: 1000 if QUICK else 50]])
    checked = [gene for gene in checked if counts.gene_ids.count(counts.gene_ids[gene]) == 1]
    few = [word for gene in checked for word in ("--gene", counts.gene_ids[gene])]
    for model, target in (("zinb", 20), ("telegraph", 120)):
        command(public("pbmc1k_v2"), "--model", model, *few[:60])
        table, time_taken, _ = command(public("pbmc1k_v2"), "--model", model, *(few if QUICK else ()))
        yield f"pbmc1k_v2, {model}, {len(table):,} genes with capture and intervals", time_taken, f"{target} s"
        yield f"pbmc1k_v2, {model}: not converged", table["status"].str.contains("not converged|not fitted").sum(), ""
        table, errors = table.set_index("gene_id"), []
        for gene in checked:
            row = table.loc[counts.gene_ids[gene]]
            if (law := fitted_law(row)) is None:
                continue
            exact = derive.load_module(law[0]).logpmf(matrix[[gene]].toarray()[0], **law[1], capture=capture).sum()
            errors.append(abs(row["loglik"] / exact - 1))
        yield (
            f"pbmc1k_v2, {model}: loglik against every cell's own logpmf, {len(errors)} genes",
            f"{max(errors):.1e}",
            "1e-6",
        )


def coverage():
    rng = np.random.default_rng(0)
    genes, cells = (100 if QUICK else 2000), 1000
    capture = np.minimum(rng.lognormal(np.log(0.15), 0.5, cells), 1)

    def draw(low, high):
        return rng.uniform(low, high, (genes, 1))

    def covered(model, counts, truths):
        fits = derive.fit(counts, model, genes="rows", capture=capture)
        for name, truth in truths.items():
            share = np.mean((fits[f"{name}_low"] <= truth[:, 0]) & (truth[:, 0] <= fits[f"{name}_high"]))
            yield f"{model}, {genes} genes: 95% intervals that cover {name}", f"{share:.1%}", "93% to 97%"
        yield f"{model}: goodness of fit rejected at 5%", f"{np.mean(fits['gof_p'] < 0.05):.1%}", "5%"

    w, lam, h = draw(0.2, 0.5), draw(1.5, 5), draw(8, 30)
    counts = rng.binomial(rng.negative_binomial(lam, 1 / (1 + h), (genes, cells)), capture)
    truths = {"w": w, "lam": lam, "h": h, "burst_frequency": (1 - w) * lam}
    yield from covered("zinb", counts * (rng.random(counts.shape) >= w), truths)
    chances = derive.fit(counts, "zinb", genes="rows", capture=capture, intervals=False)["zero_inflation_p"]
    for level in (0.05, 0.01):
        yield f"zinb, w = 0: zero inflation found at {level:.0%}", f"{np.mean(chances < level):.1%}", f"{level:.0%}"
    on, off, synthesis = draw(0.4, 1.2), draw(0.7, 2), draw(60, 150)
    counts = rng.binomial(rng.poisson(synthesis * rng.beta(on, off, (genes, cells))), capture)
    yield from covered(
        "telegraph", counts, {"k_on": on, "k_off": off, "k_syn": synthesis, "burst_size": synthesis / off}
    )


def write_droplets(path, cells, genes):
    """A cells x genes h5ad in which about 6% of the counts are not zero, written a few cells at a time."""
    rng = np.random.default_rng(0)
    means, lam = rng.lognormal(-4.2, 2, genes).astype(np.float32), rng.lognormal(0.5, 0.7, genes).astype(np.float32)
    anndata.AnnData(
        obs=pd.DataFrame(index=map(str, range(cells))), var=pd.DataFrame(index=map(str, range(genes)))
    ).write_h5ad(path)
    stored = 0
    with h5py.File(path, "a") as file:
        anndata.io.write_elem(
            file, "X", sparse.csr_matrix((0, genes), dtype=np.float32), dataset_kwargs={"chunks": (1 << 16,)}
        )
        matrix = anndata.io.sparse_dataset(file["X"])
        for _ in range(cells // 500):
            # A Poisson number of logarithmic batches is negative binomial, and costs only what the non-zeros do.
            depth = rng.lognormal(0, 0.4, 500)
            sizes = means / lam
            columns = np.repeat(np.arange(genes), rng.poisson(lam * np.log1p(sizes) * depth.sum()))
            rows = rng.choice(500, len(columns), p=depth / depth.sum())
            values = rng.logseries((sizes / (1 + sizes))[columns]).astype(np.float32)
            piece = sparse.csr_matrix((values, (rows, columns)), shape=(500, genes))
            matrix.append(piece)
            stored += piece.nnz
    return stored


def scale():
    with tempfile.TemporaryDirectory() as folder:
        path, genes = Path(folder, "droplets.h5ad"), 500 if QUICK else 20_000
        write_droplets(path, 500, 500)
        command(path, "--model", "zinb", "--capture", "total")
        for cells in (1000, 4000) if QUICK else (50_000, 200_000):
            stored = write_droplets(path, cells, genes)
            _, time_taken, memory = command(path, "--model", "zinb", "--capture", "total")
            work = f"zinb, {cells:,} cells x {genes:,} genes from h5ad, {stored:,} non-zeros"
            yield work, f"{time_taken}, {memory:.2f} GB", "2 GB"


if __name__ == "__main__":
    checks = [*((txburst, classic, pbmc) if "DERIVE_DATA" in os.environ else ()), coverage, scale]
    asked = [word for word in sys.argv[1:] if not word.startswith("-")]
    if unknown := set(asked) - {check.__name__ for check in checks}:
        raise SystemExit(f"cannot run {', '.join(sorted(unknown))}\n\n{__doc__}")
    print_table(
        ("Check", "Result", "Target"),
        (row for check in checks if check.__name__ in asked or not asked for row in check()),
    )
