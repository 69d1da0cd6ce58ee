"""Every function gives the same at each size that has a path of its own: one point, lanes, tables and threads."""

import numpy as np
import pytest
from scipy import stats

import derive
from derive.reference import Reference

# One model for each kind of law, and the parameter that is given as an array.
MODELS = {
    "zinb": ({"w": 0.25, "lam": 2, "h": 1.5}, "lam"),
    "telegraph": ({"k_on": 0.5, "k_off": 2, "k_syn": 12, "v": 1}, "k_syn"),
    "kim": ({"lam": 2, "h": 1.5, "a": 2, "b": 5, "shape": 4, "scale": 0.25, "A": 1.25}, "lam"),
}
# The shapes of the counts and of that parameter.
SHAPES = [((), ()), ((7,), ()), ((50,), ()), ((5000,), ()), ((2**20 + 3,), ()), ((2, 3), (3,))]
MANY_SETS = [((2, 70), (70,)), ((1100, 3), (1100, 1)), ((40, 300), (40, 1)), ((300, 40), (40,))]
CASES = [(name, *shapes) for name in MODELS for shapes in SHAPES]
CASES += [(name, *shapes) for name in ("zinb", "telegraph") for shapes in MANY_SETS]
CASES += [("zinb", (2**17 + 5,), (2**17 + 5,))]
TOP = 12


@pytest.fixture(scope="module")
def modules(route):
    return {name: route(name) for name in MODELS}


@pytest.fixture(scope="module")
def laws():
    """For each model, P(0) to P(TOP) at its rates and with the one parameter doubled."""

    def law(name, factor):
        rates, varied = MODELS[name]
        return Reference(derive.load_model(name), {**rates, varied: factor * rates[varied]}, 20).pmf(TOP)

    return {name: np.array([law(name, 1), law(name, 2)], float) for name in MODELS}


@pytest.mark.parametrize(("name", "points", "sets"), CASES, ids=str)
def test_every_function_at_every_size(modules, laws, name, points, sets):
    module, (rates, varied), rng = modules[name], MODELS[name], np.random.default_rng(0)
    counts, which = rng.integers(TOP, size=points)[()], rng.integers(2, size=sets)[()]
    given = {**rates, varied: rates[varied] * (1.0 + which)}
    pmf, cdf = laws[name][which, counts], np.cumsum(laws[name], axis=1)[which, counts]
    np.testing.assert_allclose(module.pmf(counts, **given), pmf, rtol=1e-12)
    np.testing.assert_allclose(module.logpmf(counts, **given), np.log(pmf), rtol=1e-12)
    np.testing.assert_allclose(module.cdf(counts, **given), cdf, rtol=1e-12)
    np.testing.assert_allclose(module.sf(counts, **given), 1 - cdf, rtol=1e-10)
    np.testing.assert_array_equal(module.ppf(cdf - pmf / 2, **given), counts)
    up, down = (module.logpmf(counts, **{**given, varied: given[varied] + step}) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(module.score(counts, **given)[varied], (up - down) / 2e-5, atol=1e-7)

    draws = module.rvs(**given, size=points or None, rng=1)
    assert (np.shape(draws), draws.dtype) == (points, np.int64)
    if draws.size >= 3000:
        expected = laws[name][which].reshape(-1, TOP + 1).mean(axis=0)[:8]
        seen = np.bincount(np.minimum(draws.ravel(), 8))
        assert stats.chisquare(seen, np.append(expected, 1 - expected.sum()) * draws.size).pvalue > 1e-3


@pytest.mark.parametrize("counts", [3, np.arange(50), np.arange(5000) % 50], ids=np.size)
def test_a_capture_above_1_where_thinning_is_a_rescaling(modules, counts):
    for name, scaled in (("zinb", "h"), ("telegraph", "k_syn")):
        module, (rates, _) = modules[name], MODELS[name]
        for capture in (2.5, np.linspace(0.5, 3, np.size(counts))):
            same = {**rates, scaled: rates[scaled] * capture}
            for function in (module.logpmf, module.sf):
                assert function(counts, **rates, capture=capture) == pytest.approx(function(counts, **same), rel=1e-11)
            assert module.var(**rates, capture=capture) == pytest.approx(module.var(**same), rel=1e-12)
    with pytest.raises(ValueError, match="capture must be from 0 to 1 in this model"):
        modules["kim"].pmf(counts, **MODELS["kim"][0], capture=2.5)
