"""The general route on a network with feedback, against a sparse solve of the truncated master equation."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from timing import best_times, duration, is_quick, print_table

import derive

FEEDBACK = """
species = ["m", "p"]
parameters = ["k_m", "K", "v_m", "k_p", "v_p"]
reactions = ["0 -> m @ k_m/(1 + (p/K)^2)", "m -> 0 @ v_m", "m -> m + p @ k_p", "p -> 0 @ v_p"]
"""
RATES = {"k_m": 20.0, "K": 200.0, "v_m": 5.0, "k_p": 60.0, "v_p": 1.0}


def sparse_pmf(shape, k_m, K, v_m, k_p, v_p):
    """On a box with reflecting walls. One balance equation gives way to fixing one probability."""
    m, p = np.indices(shape).reshape(2, -1)
    index, width = m * shape[1] + p, shape[1]
    jumps = [
        (k_m / (1 + (p / K) ** 2) * (m + 1 < shape[0]), width),
        (v_m * m, -width),
        (k_p * m * (p + 1 < width), 1),
        (v_p * p, -1),
    ]
    flows = sparse.diags([rate[:-step] if step > 0 else rate[-step:] for rate, step in jumps], [-x for _, x in jumps])
    fixed = index == 2 * width + width // 4
    law = spsolve((flows - sparse.diags(sum(rate for rate, _ in jumps) + fixed)).tocsc(), -1.0 * fixed)
    return (law / law.sum()).reshape(shape)


def main():
    module, shape = derive.load_module(derive.parse_model(FEEDBACK)), (20, 300 if is_quick() else 600)
    m, p = np.ogrid[: shape[0], : shape[1]]
    factors = iter(1 + 1e-13 * np.arange(10**4))  # new rates each time, for a module keeps its last solution

    def ours():
        return module.pmf(m, p, **RATES | {"k_m": RATES["k_m"] * next(factors)})

    def is_accurate(box):
        return np.abs(sparse_pmf(box, **RATES)[: shape[0], : shape[1]] / exact - 1).max() <= 1e-12

    # The peer gets, for free, the smallest box on which it is as accurate, in steps of a tenth of each side.
    exact, (rows, columns) = ours(), (range(side, 4 * side, side // 10) for side in shape)
    height = next(box[0] for box in zip(rows, columns, strict=True) if is_accurate(box))
    box = next((height, size) for size in columns if is_accurate((height, size)))
    own, *peers = best_times(ours, lambda: sparse_pmf(shape, **RATES), lambda: sparse_pmf(box, **RATES))
    names = ["spsolve on the table alone, which is wrong at its edge", f"spsolve on {box[0]} x {box[1]}, to 1e-12"]
    work = f"mRNA and protein with feedback, {shape[0]} x {shape[1]}"
    print_table(
        ["Work", "Ours", "Peer", "Peer's time", "Ratio", "Target"],
        [[work, duration(own), x, duration(t), f"{t / own:.1f}x", "2x"] for x, t in zip(names, peers, strict=True)],
    )


if __name__ == "__main__":
    main()
