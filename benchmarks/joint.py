"""Joint stationary laws from generated modules, against Monod and a sparse solve of the truncated master equation.

Monod 0.2.9 needs NumPy 1, so it runs in an environment of its own, whose interpreter MONOD_PYTHON names:

    python -m venv monod-env && monod-env/bin/pip install monod==0.2.9 "numpy<2"
"""

import itertools
import json
import math
import os
import subprocess
from functools import partial
from pathlib import Path

import numba
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from timing import best_times, duration, print_table
from transient import relative_error

import derive

# Its rates are in units of the burst frequency.
MONOD = """
import json, sys
import numpy as np
from monod.cme_toolbox import CMEModel
from timing import best_times

a, b, beta, gamma, shape = json.load(sys.stdin)
model, rates = CMEModel("Bursty", "None"), np.log10([b, beta / a, gamma / a])
(seconds,) = best_times(lambda: model.eval_model_pss(rates, shape))
print(json.dumps([seconds, model.eval_model_pss(rates, shape).tolist()]))
"""
FEEDBACK = """
species = ["m", "p"]
parameters = ["k_m", "v_m", "k_p", "K"]
reactions = ["0 -> m @ k_m/(1 + p/K)", "m -> 0 @ v_m", "m -> m + p @ k_p", "p -> 0 @ 1"]
"""


def monod(*arguments):
    """Its time and its table; None if it is not installed."""
    if "MONOD_PYTHON" not in os.environ:
        return None
    command, text = [os.environ["MONOD_PYTHON"], "-c", MONOD], json.dumps(arguments)
    run = subprocess.run(command, input=text, capture_output=True, text=True, check=True, cwd=Path(__file__).parent)
    seconds, table = json.loads(run.stdout.splitlines()[-1])
    return seconds, np.array(table)


def flows(reactions, shape):
    """[target, source] on a box whose axes are the two counts and the state. A reaction is (change, rate function)."""
    cells, parts = np.indices(shape).reshape(3, -1), []
    for change, rate in reactions:
        targets, rates = cells + np.array(change)[:, None], rate(*cells) + np.zeros(cells.shape[1])
        sources = np.flatnonzero(((targets >= 0) & (shape > targets.T).T).all(axis=0) & (rates > 0))
        parts.append((rates[sources], np.ravel_multi_index(targets[:, sources], shape), sources))
    rates, targets, sources = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csc_array((rates, (targets, sources)), shape=(cells.shape[1],) * 2)


def sparse_pmf(reactions, shape, normalised):
    """The first balance equation gives way to the sum of all probabilities or, which is quicker, to fixing one."""
    matrix = flows(reactions, shape)
    matrix, first = matrix - sparse.diags_array(matrix.sum(axis=0)), np.eye(1, matrix.shape[0])
    law = spsolve(
        sparse.vstack([sparse.csr_array(first + normalised * (1 - first)), matrix.tocsr()[1:]], "csc"), first[0]
    )
    return law.reshape(shape).sum(axis=2) / law.sum()


def bursts_pmf(a, b, beta, gamma, shape):
    """The coefficients of log G by a fine trapezoid rule in the logarithm of the age, and their exponential."""
    age = np.exp(np.arange(-45, 5, 1 / 64, dtype=np.longdouble))
    u, s = b * np.exp(-beta * age), b * beta * np.exp(-gamma * age) * -np.expm1((gamma - beta) * age) / (beta - gamma)
    (j, k), total = np.ogrid[: shape[0], : shape[1]], 1 + u + s
    terms = np.vectorize(math.comb, [object])(j + k, j).astype(np.longdouble)
    terms *= ((u / total) ** j * (a * age / 64 / total)) @ ((s / total) ** k.T).T * (j + k)
    law = np.zeros(shape, np.longdouble)
    law[0, 0] = np.exp(-a * age / 64 @ ((u + s) / total))
    for m, n in list(np.ndindex(*shape))[1:]:
        law[m, n] = (terms[: m + 1, : n + 1] * law[m::-1, n::-1]).sum() / (m + n)
    return law.astype(float)


def exact_pmf(reactions, shape):
    """By damped Jacobi sweeps, whose terms are all positive, on a box that reaches well past the one that is wanted."""
    wide = (2 * shape[0], 2 * shape[1], shape[2])
    matrix = flows(reactions, wide).tocsr()
    leaving, law = matrix.sum(axis=0), np.eye(1, matrix.shape[0])[0]
    for _ in range(100):
        last = law
        for _ in range(600):
            law = 0.1 * law + 0.9 * (matrix @ law) / leaving
        law /= law.sum()
        if np.allclose(law, last, rtol=1e-14, atol=1e-305):
            break
    return law.reshape(wide).sum(axis=2)[: shape[0], : shape[1]]


def main():
    numba.set_num_threads(1)

    def row(work, target, ours, exact, peer, seconds, table):
        errors = relative_error(table, np.where(exact > 1e-6, exact, 0.0)), relative_error(ours(), exact)
        ratio = f"{seconds[1] / seconds[0]:.1f}x"
        return ["{}, {} x {}".format(work, *exact.shape), peer, *map(duration, seconds[::-1]), ratio, target, *errors]

    def solved_rows(work, target, module, rates, reactions, shape):
        counts, exact = np.ogrid[: shape[0], : shape[1]], exact_pmf(reactions, shape)
        first = next(iter(rates))
        values = itertools.cycle([rates[first], np.nextafter(rates[first], 0)])  # a module keeps its last solution

        def ours():
            return module.pmf(*counts, **rates | {first: next(values)})

        for name, normalised in (("`spsolve`, with a row of ones", True), ("`spsolve`, with one cell fixed", False)):
            peer = partial(sparse_pmf, reactions, shape, normalised)
            yield row(work, target, ours, exact, name, best_times(ours, peer, rounds=3), peer())

    splicing = [((-1, 1, 0), lambda u, s, on: 2.0 * u), ((0, -1, 0), lambda u, s, on: s)]
    promoter = [((0, 0, 1), lambda *_: 0.6), ((0, 0, -1), lambda *_: 1.7), ((1, 0, 0), lambda u, s, on: 40.0 * on)]
    protein = [((-1, 0, 0), lambda m, p, _: 5.0 * m), ((0, 1, 0), lambda m, p, _: 50.0 * m)]
    protein.append(((0, -1, 0), lambda m, p, _: p))
    rows = []
    if found := monod(1.5, 3.0, 2.0, 1.0, [50, 100]):
        ours = partial(derive.load_module("splicing").pmf, *np.ogrid[:50, :100], a=1.5, b=3.0, beta=2.0, gamma=1.0)
        exact, seconds = bursts_pmf(1.5, 3.0, 2.0, 1.0, (50, 100)), [*best_times(ours), found[0]]
        rows.append(row("nascent and mature with bursts", "4x", ours, exact, "Monod", seconds, found[1]))
    else:
        print("MONOD_PYTHON is not set, so the row with bursts is left out.\n")
    module = derive.load_module("telegraph_splicing")
    rates = {"k_on": 0.6, "k_off": 1.7, "k_syn": 40.0, "beta": 2.0, "gamma": 1.0}
    rows += solved_rows("nascent and mature, telegraph", "6x", module, rates, splicing + promoter, (50, 100, 2))
    module, rates = derive.load_module("two_stage", observe=["m", "p"]), {"k_m": 10.0, "v_m": 5.0, "k_p": 50.0}
    reactions = [*protein, ((1, 0, 0), lambda *_: 10.0)]
    rows += solved_rows("mRNA and protein", "50x", module, rates | {"v_p": 1.0}, reactions, (20, 600, 1))
    module, reactions = derive.load_module(derive.parse_model(FEEDBACK)), protein.copy()
    reactions.append(((1, 0, 0), lambda m, p, _: 10.0 / (1 + p / 200)))
    rows += solved_rows("the same with feedback", "2x", module, rates | {"K": 200.0}, reactions, (20, 600, 1))
    errors = ["Peer's relative error where P > 1e-6", "Ours, where P > 1e-290"]
    print_table(["`pmf`", "Peer", "Peer's time", "Ours", "Ratio", "Target", *errors], rows)


if __name__ == "__main__":
    main()
