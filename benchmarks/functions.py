"""The other functions of generated modules against SciPy, on one thread. The target is 2x; for ZINB's score, 3x."""

import numba
import numpy as np
from promoter import quadrature_pmf
from scipy import special, stats
from timing import best_times, duration, is_quick, print_table
from zinb import SHARED, drawn_rates, numpy_rvs

import derive


def digamma_score(n, w, lam, h):
    """SciPy has no score, so this is the formula that one would write with it."""
    empty = np.exp(-lam * np.log1p(h))
    zero = w + (1 - w) * empty
    share = np.where(n == 0, (1 - w) * empty / zero, 1)
    return {
        "w": np.where(n == 0, (1 - empty) / zero, -1 / (1 - w)),
        "lam": share * (special.digamma(n + lam) - special.digamma(lam) - np.log1p(h)),
        "h": share * (n - lam * h) / (h * (1 + h)),
    }


def zinb_calls(zinb, size, rates, rng):
    n, q = numpy_rvs(**rates, size=size, rng=rng), rng.random(size)
    w, lam, p = rates["w"], rates["lam"], 1 / (1 + rates["h"])
    return {
        "cdf": (lambda: zinb.cdf(n, **rates), lambda: w + (1 - w) * stats.nbinom.cdf(n, lam, p)),
        "sf": (lambda: zinb.sf(n, **rates), lambda: (1 - w) * stats.nbinom.sf(n, lam, p)),
        "ppf": (lambda: zinb.ppf(q, **rates), lambda: stats.nbinom.ppf(np.maximum((q - w) / (1 - w), 1e-300), lam, p)),
        "score": (lambda: zinb.score(n, **rates), lambda: digamma_score(n, **rates)),
        "moment": (lambda: zinb.moment(3, **rates), lambda: (1 - w) * stats.nbinom.moment(3, lam, p)),
        "rvs": (
            lambda: zinb.rvs(**rates, size=size, rng=rng),
            lambda: stats.nbinom.rvs(lam, p, size=size, random_state=rng) * (rng.random(size) >= w),
        ),
    }


def telegraph_calls(telegraph, size, rng):
    """SciPy has no such law: its peers are tables by quadrature, differences of those, and the beta mixture."""
    rates, point, counts = (
        {"k_on": 0.5, "k_off": 2.0, "k_syn": 100.0, "v": 1.0},
        np.array([0.5, 2.0, 100.0]),
        np.arange(200),
    )
    n, q = telegraph.rvs(**rates, size=size, rng=rng), rng.random(size)

    def table(at=point):
        return quadrature_pmf(counts, *at)

    def differences():
        return [(np.log(table(point + step) / table(point - step)) / 2e-6)[n] for step in 1e-6 * np.eye(3)]

    def mixture():
        return stats.poisson.rvs(100 * stats.beta.rvs(0.5, 2, size=size, random_state=rng), random_state=rng)

    return {
        "cdf": (lambda: telegraph.cdf(n, **rates), lambda: np.cumsum(table())[n]),
        "sf": (lambda: telegraph.sf(n, **rates), lambda: (1 - np.cumsum(table()))[n]),
        "ppf": (lambda: telegraph.ppf(q, **rates), lambda: np.searchsorted(np.cumsum(table()), q)),
        "score": (lambda: telegraph.score(n, **rates), differences),
        "moment": (lambda: telegraph.moment(3, **rates), lambda: table() @ counts**3),
        "rvs": (lambda: telegraph.rvs(**rates, size=size, rng=rng), mixture),
    }


def compared(ours, peer):
    own, theirs = best_times(ours, peer, rounds=3)
    return f"{duration(own)} ({theirs / own:.1f}x)"


def main():
    zinb, telegraph, rng = derive.load_module("zinb"), derive.load_module("telegraph"), np.random.default_rng(0)
    many, genes = (10**4, 50) if is_quick() else (10**6, 5000)
    numba.set_num_threads(1)
    cases = {
        "`zinb`, one value": zinb_calls(zinb, None, SHARED, rng),
        "`zinb`, 100 values": zinb_calls(zinb, 100, SHARED, rng),
        f"`zinb`, {many:,} values": zinb_calls(zinb, many, SHARED, rng),
        f"`zinb`, 200 cells x {genes:,} genes": zinb_calls(zinb, (200, genes), drawn_rates(genes, rng), rng),
        f"`zinb`, {many:,} sets of parameters": zinb_calls(zinb, many, drawn_rates(many, rng), rng),
        "`telegraph`, one value": telegraph_calls(telegraph, None, rng),
        f"`telegraph`, {many // 100:,} values": telegraph_calls(telegraph, many // 100, rng),
    }
    header = ["Our time (ratio to SciPy)", *(f"`{name}`" for name in next(iter(cases.values())))]
    print_table(header, ([work, *(compared(*pair) for pair in calls.values())] for work, calls in cases.items()))


if __name__ == "__main__":
    main()
