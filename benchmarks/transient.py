"""P(n, t) from generated modules, against LSODA on the truncated master equation."""

import numba
import numpy as np
from promoter import COUNTS, ring, switching_rates
from scipy import integrate, sparse
from timing import best_times, duration, is_quick, print_table

import derive

TIMES = np.linspace(0.1, 8, 10)
SMALLEST = 1e-290


def generator(switching, synthesis, levels):
    """Of the master equation, with the states of a count side by side. Molecules decay at rate 1."""
    states, n = len(switching), np.arange(levels)
    flows = (
        sparse.kron(sparse.eye(levels), switching.T)
        + sparse.kron(sparse.eye(levels, k=-1), sparse.diags(synthesis))
        + sparse.kron(sparse.diags(n[1:].astype(float), 1), sparse.eye(states))
    )
    matrix = (flows - sparse.diags(np.asarray(flows.sum(axis=0)).ravel())).tocsr()
    matrix.eliminate_zeros()
    return matrix


def lsoda_pmf(switching, synthesis, times=TIMES, levels=COUNTS[-1] + 1):
    """From the first state and no molecules, with a banded Jacobian."""
    matrix, states = generator(switching, synthesis, levels), len(switching)
    bands, entries = np.zeros((2 * states + 1, matrix.shape[0])), matrix.tocoo()
    bands[states + entries.row - entries.col, entries.col] = entries.data
    options = {"jac": lambda *_: bands, "lband": states, "uband": states, "rtol": 1e-8, "atol": 1e-14}
    start = np.eye(1, matrix.shape[0])[0]
    path = integrate.solve_ivp(lambda _, p: matrix @ p, (0, times[-1]), start, "LSODA", times, **options)
    return path.y.T.reshape(len(times), levels, states).sum(axis=2)


def exact_pmf(switching, synthesis, times, levels):
    """By uniformization, whose terms are all positive, in long doubles."""
    matrix = generator(switching.astype(np.longdouble), synthesis.astype(np.longdouble), levels)
    rate = -matrix.diagonal().min()
    step, law, laws = (
        matrix + rate * sparse.eye(matrix.shape[0]),
        np.eye(1, matrix.shape[0], dtype=np.longdouble)[0],
        [],
    )
    for span in np.diff(times.astype(np.longdouble), prepend=0):
        term = law.copy()
        for k in range(1, int(rate * span + 12 * np.sqrt(rate * span)) + 2 * len(COUNTS)):
            term = step @ term * (span / k)
            law += term
        law /= law.sum()
        laws.append(law.reshape(levels, -1).sum(axis=1))
    return np.array(laws, float)


def relative_error(found, exact):
    return f"{np.max(np.abs(found - exact)[exact > SMALLEST] / exact[exact > SMALLEST]):.0e}"


def main():
    numba.set_num_threads(1)
    times, rng = TIMES[:2] if is_quick() else TIMES, np.random.default_rng(0)

    def row(work, target, module, rates, switching, synthesis):
        def ours():
            return module.pmf(COUNTS, **rates, time=times[:, None])

        def peer():
            return lsoda_pmf(switching, synthesis, times)

        exact = exact_pmf(switching, synthesis, times, 2 * len(COUNTS))[:, COUNTS]
        one, theirs = best_times(ours, peer)
        errors = [relative_error(function(), exact) for function in (peer, ours)]
        return [work, duration(theirs), duration(one), f"{theirs / one:.0f}x", target, *errors]

    def telegraph_row(k_on, k_off, k_syn, target):
        rates, switching = {"k_on": k_on, "k_off": k_off, "k_syn": k_syn, "v": 1.0}, np.array([[0, k_on], [k_off, 0]])
        module, work = derive.load_module("telegraph"), f"telegraph ({k_on:g}, {k_off:g}, {k_syn:g})"
        return row(work, target, module, rates, switching, np.array([0.0, k_syn]))

    switching, rates = switching_rates(10, lambda: rng.uniform(0.5, 3))
    cycle = (derive.load_module(ring(10)), rates | {"k_syn": 150.0}, switching, 150.0 * np.eye(10)[0])
    rows = [
        telegraph_row(0.6, 1.7, 150.0, "40x"),
        telegraph_row(300.25, 700.0, 500.0, "20x"),
        row("a cycle of 10 states", "15x", *cycle),
    ]
    work = f"`pmf` at {len(times)} times, counts 0 to 300"
    print_table([work, "LSODA", "Ours", "Ratio", "Target", "LSODA's relative error", "Ours"], rows)


if __name__ == "__main__":
    main()
