"""The ZINB's kernels for large arrays, against mpmath and against the same law one element at a time."""

import mpmath
import numpy as np
import pytest

import derive
from derive.runtime.compiled_law import CompiledLaw

mp = mpmath.mp.clone()
mp.dps = 60


@pytest.fixture(scope="module")
def zinb():
    return derive.load_module("zinb")


def exact(count, w, lam, h):
    """The log-probability and its derivatives."""
    n, w, lam, h = (mp.mpf(float(x)) for x in (count, w, lam, h))
    own = mp.loggamma(n + lam) - mp.loggamma(lam) - mp.loggamma(n + 1) + n * mp.log(h) - (n + lam) * mp.log1p(h)
    by_lam, by_h = mp.digamma(n + lam) - mp.digamma(lam) - mp.log1p(h), (n - lam * h) / (h * (1 + h))
    if n:
        return [float(x) for x in (mp.log1p(-w) + own, -1 / (1 - w), by_lam, by_h)]
    zero = w + (1 - w) * mp.exp(own)
    share = (1 - w) * mp.exp(own) / zero
    return [float(x) for x in (mp.log(zero), -mp.expm1(own) / zero, share * by_lam, share * by_h)]


def alone(module, counts, rates):
    """By the kernels for one element, whose derivatives come from dual numbers."""
    counts, *columns = np.broadcast_arrays(counts, *rates.values())
    found = []
    for count, *values in zip(*(x.astype(float).ravel().tolist() for x in (counts, *columns)), strict=True):
        point = dict(zip(rates, values, strict=True))
        found.append([module.logpmf(count, **point), *module.score(count, **point).values()])
    return np.array(found).T.reshape(-1, *counts.shape)


def test_value_and_gradient_keep_their_digits_over_wide_ranges(zinb):
    rng, size = np.random.default_rng(0), 1501
    lam, h = 10 ** rng.uniform(-6, 8, size), 10 ** rng.uniform(-6, 5, size)
    w = rng.choice([1e-200, 1e-12, 0.3, 1 - 1e-9], size)
    typical = np.abs(lam * h + 2 * rng.normal(size=size) * np.sqrt(lam * h * (1 + h))).clip(0, 1e6)
    counts = np.floor(
        np.choose(np.arange(size) % 3, [rng.integers(0, 20, size), 10 ** rng.uniform(0, 5, size), typical])
    )
    rates = {"w": w, "lam": lam, "h": h}
    found = CompiledLaw.of(zinb).value_and_score([counts], rates)
    wanted = np.transpose([exact(*point) for point in zip(counts, w, lam, h, strict=True)])
    np.testing.assert_allclose(found[0], wanted[0], rtol=4e-15, atol=4e-15)
    scales = np.array([w, lam, h])
    for other in (wanted, alone(zinb, counts, rates)):
        np.testing.assert_allclose(found[1:] * scales, other[1:] * scales, rtol=1e-11, atol=1e-11)


LAYOUTS = {
    "int64": lambda counts, rates: (counts, rates),
    "int32": lambda counts, rates: (counts.astype(np.int32), rates),
    "float32": lambda counts, rates: (counts.astype("f4"), {name: x.astype("f4") for name, x in rates.items()}),
    "swapped bytes": lambda counts, rates: (counts.astype(">i8"), rates | {"h": rates["h"].astype(">f8")}),
    "strided": lambda counts, rates: (np.repeat(counts, 2, axis=1)[::-1, ::2], rates | {"h": rates["h"][:, ::-1]}),
    "Fortran": lambda counts, rates: (np.asfortranarray(counts), rates | {"w": np.asfortranarray(rates["w"])}),
    "rows": lambda counts, rates: (counts, rates | {"lam": rates["lam"][0].astype("f4"), "w": 0.25}),
    "columns": lambda counts, rates: (counts[:, :1], rates | {"h": rates["h"][:, :1].astype("f4")}),
    "expanded": lambda counts, rates: (counts, rates | {"h": np.broadcast_to(np.float32(1.5), counts.shape)}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(5, 7), (2, 67), (2, 131), (1, 300)])
def test_arrays_are_read_however_they_lie(zinb, shape, layout):
    rng = np.random.default_rng(shape)
    rates = {"w": rng.random(shape), "lam": 10 ** rng.uniform(-1, 1, shape), "h": 10 ** rng.uniform(-2.5, 1, shape)}
    counts, rates = LAYOUTS[layout](rng.integers(-1, 6, shape) ** 3, rates)
    wanted = alone(zinb, counts, rates)
    np.testing.assert_allclose(zinb.logpmf(counts, **rates), wanted[0], rtol=1e-14, atol=1e-14)
    for dtype, tolerance in ((np.float64, 1e-11), (np.float32, 2e-7)):
        found = CompiledLaw.of(zinb).value_and_score([counts], rates, dtype)
        assert found.dtype == dtype
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=1e-11)


def test_boundaries_and_points_off_the_support(zinb):
    axes = [0, 1, 2, 17, 2.5, -1, np.inf, np.nan], [0, 0.5, 1], [0, 1e-290, 2, np.nan], [0, 1e-200, 0.5, 1e200]
    counts, *columns = (axis.ravel() for axis in np.meshgrid(*axes))
    rates = dict(zip(("w", "lam", "h"), columns, strict=True))
    found = CompiledLaw.of(zinb).value_and_score([counts], rates)
    np.testing.assert_allclose(found, alone(zinb, counts, rates), rtol=1e-11, atol=1e-13)
    with pytest.raises(ValueError, match="lam"):
        zinb.score(np.ones(40), w=0.5, lam=np.r_[np.ones(39), -1], h=1)


def test_tables_for_each_gene_keep_their_digits(zinb):
    rng, genes = np.random.default_rng(1), 700
    lam, mean = 10 ** rng.uniform(-3, 8, genes), 10 ** rng.uniform(-3, 2.3, genes)
    w, h = rng.choice([0, 0.3], genes), mean / lam
    w[0], h[1], h[2], lam[3] = 1, 0, 1e-60, np.nan
    counts = rng.poisson(mean * rng.uniform(0.5, 1.5, (800, genes))) + rng.integers(0, 9, (800, genes))
    found = zinb.logpmf(counts, w=w, lam=lam, h=h)
    by_element = zinb.logpmf(counts, w=np.tile(w, (800, 1)), lam=lam, h=h)
    np.testing.assert_allclose(found, by_element, rtol=1e-14, atol=1e-14)
    np.testing.assert_array_equal(zinb.logpmf(counts.T.copy(), w=w[:, None], lam=lam[:, None], h=h[:, None]), found.T)
    wanted = [exact(*point)[0] for point in zip(counts[0, 4:], w[4:], lam[4:], h[4:], strict=True)]
    np.testing.assert_allclose(found[0, 4:], wanted, rtol=2e-15, atol=2e-15)


def test_few_scores_of_integers_and_of_floats(zinb):
    counts, rates = np.array([3, 0, 70, -2, 3, 70, 0, 20, 20]), {"w": 0.3, "lam": 2.0, "h": 1.5}
    for given in (counts, counts[::-2], counts.astype(float), counts + 0.5):
        np.testing.assert_array_equal([*zinb.score(given, **rates).values()], alone(zinb, given, rates)[1:])
