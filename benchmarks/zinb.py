"""The generated zero-inflated negative binomial against SciPy, a plain gammaln formula and NumPy's sampler."""

import numba
import numpy as np
from scipy import special, stats
from timing import best_times, duration, is_quick, print_table

import derive

SHARED = {"w": 0.3, "lam": 2.0, "h": 1.5}


def with_inflation(counts, own, w):
    kept = np.log1p(-w) + own
    return np.where(counts == 0, np.logaddexp(np.log(w), kept), kept)


def scipy_logpmf(counts, w, lam, h):
    return with_inflation(counts, stats.nbinom.logpmf(counts, lam, 1 / (1 + h)), w)


def gammaln_logpmf(counts, w, lam, h):
    ways = special.gammaln(counts + lam) - special.gammaln(lam) - special.gammaln(counts + 1)
    return with_inflation(counts, ways + counts * np.log(h) - (counts + lam) * np.log1p(h), w)


def numpy_rvs(w, lam, h, size, rng):
    return rng.negative_binomial(lam, 1 / (1 + h), size) * (rng.random(size) >= w)


def drawn_rates(size, rng):
    """Genes with means from 0.06 to 100."""
    return {
        "w": rng.uniform(0.05, 0.6, size),
        "lam": 10 ** rng.uniform(-0.7, 1, size),
        "h": 10 ** rng.uniform(-0.5, 1, size),
    }


def spread_rates(size, rng):
    """The same with means that are log-uniform from 0.01 to 100, before the zero inflation."""
    rates = drawn_rates(size, rng)
    return rates | {"h": 10 ** rng.uniform(-2, 2, size) / rates["lam"]}


def on_threads(threads, call):
    """The call, with the module held to that many threads; unchanged if that is the number in force."""
    if threads == numba.get_num_threads():
        return call

    def run():
        before = numba.get_num_threads()
        numba.set_num_threads(threads)
        call()
        numba.set_num_threads(before)

    return run


def main():
    zinb, rng, scale = derive.load_module("zinb"), np.random.default_rng(0), 100 if is_quick() else 1
    cores = numba.get_num_threads()
    numba.set_num_threads(1)

    def row(work, target, ours, peer, plain=None):
        one, every, theirs, *formula = best_times(ours, on_threads(cores, ours), peer, *filter(None, [plain]))
        cells = [duration(theirs), duration(formula[0]) if plain else "", duration(one), f"{theirs / one:.1f}x", target]
        return [work, *cells, f"{theirs / every:.0f}x" if one > 1e-3 else ""]

    def logpmf_row(work, target, size, rates):
        counts = numpy_rvs(**rates, size=size, rng=rng) if size else 3
        np.testing.assert_allclose(zinb.logpmf(counts, **rates), scipy_logpmf(counts, **rates), rtol=1e-10)
        calls = (lambda f=f: f(counts, **rates) for f in (zinb.logpmf, scipy_logpmf, gammaln_logpmf))
        return row(f"`logpmf`, {work}", target, *calls)

    many, genes, each = 10**7 // scale, 5000 // scale, 10**6 // scale
    draws = (lambda f=f: f(**SHARED, size=many, rng=rng) for f in (zinb.rvs, numpy_rvs))
    print_table(
        [
            "Work",
            "SciPy or NumPy",
            "`gammaln` formula",
            "Ours, one thread",
            "Ratio",
            "Target",
            f"Ratio, {cores} threads",
        ],
        [
            logpmf_row(f"{many:,} counts, one set of parameters", "80x", many, SHARED),
            logpmf_row(
                f"2,000 cells x {genes:,} genes, parameters per gene", "40x", (2000, genes), drawn_rates(genes, rng)
            ),
            logpmf_row("the same, means log-uniform from 0.01 to 100", "40x", (2000, genes), spread_rates(genes, rng)),
            logpmf_row(f"{each:,} counts, parameters per element", "12x", each, drawn_rates(each, rng)),
            logpmf_row("one count", "20x", None, SHARED),
            logpmf_row("100 counts", "10x", 100, SHARED),
            row(f"`rvs`, {many:,} draws", "25x", *draws),
        ],
    )


if __name__ == "__main__":
    main()
