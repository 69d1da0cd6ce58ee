"""Each adapter against the module itself, and its gradient by its framework's own check."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import derive
from derive.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("adapters")]
SPLICING = (
    'species = ["u", "s"]\nparameters = ["a", "b"]\nreactions = ["0 -> geometric(b) u @ a", "u -> s @ 2", "s -> 0 @ 1"]'
)
RNG = np.random.default_rng(0)
# A model, its parameters with shapes that broadcast, other keywords, and counts with the channels first.
CASES = {
    "fused": (
        "zinb",
        {"w": 0.2, "lam": RNG.uniform(0.5, 3, 9), "h": RNG.uniform(1, 9, (4, 1))},
        {},
        [RNG.poisson(6, (4, 9)) ** 2 // 4],
    ),
    "levels": (
        "telegraph",
        {"k_on": [0.5, 2.0], "k_off": 1.5, "k_syn": 9.0, "v": 1.0},
        {"capture": 0.5},
        [[[0, 3], [7, 1]]],
    ),
    "in time": ("bursty", {"a": 1.5, "b": 3.0, "v": 0.7}, {"time": [0.5, 2.0], "start": {"m": 2}}, [[1, 6]]),
    "joint": (derive.parse_model(SPLICING), {"a": 1.5, "b": [3.0, 1.0]}, {"capture": {"u": 0.5}}, [[0, 2], [4, 1]]),
}


@pytest.fixture(params=CASES)
def case(request):
    source, parameters, others, counts = CASES[request.param]
    module, counts = derive.load_module(source), np.array(counts)
    parameters = {name: np.array(value) for name, value in parameters.items()}
    return module, parameters, others, counts, module.logpmf(*counts, **parameters, **others)


def channels_last(counts):
    return np.moveaxis(counts, 0, -1) if len(counts) > 1 else counts[0]


def test_torch(case):
    torch = pytest.importorskip("torch")
    module, parameters, others, counts, expected = case
    law, value = derive.adapters.torch(module), torch.tensor(channels_last(counts))
    tensors = [torch.tensor(array, requires_grad=True) for array in parameters.values()]

    def log_prob(*given):
        return law(**dict(zip(parameters, given, strict=True)), **others).log_prob(value)

    assert_allclose(log_prob(*tensors).detach(), expected, rtol=1e-12)
    assert torch.autograd.gradcheck(log_prob, tensors, atol=1e-6, rtol=1e-5)
    single = log_prob(*(tensor.float() for tensor in tensors))
    assert single.dtype == torch.float32
    assert_allclose(single.detach(), expected, rtol=1e-5)
    distribution = law(**dict(zip(parameters, tensors, strict=True)), **others)
    torch.manual_seed(0)
    drawn = distribution.sample((3000,))
    assert drawn.shape == (3000, *distribution.batch_shape, *distribution.event_shape)
    assert ((drawn.mean(0) - distribution.mean).abs() < 5 * (distribution.variance / 3000).sqrt()).all()
    wider = distribution.expand((2, *expected.shape))
    assert_allclose(wider.log_prob(value).detach()[1], expected, rtol=1e-12)


def test_jax(case):
    jax = pytest.importorskip("jax")
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)
    module, parameters, others, counts, expected = case

    def logpmf(given):
        return derive.adapters.jax(module)(*counts, **given, **others)

    assert_allclose(jax.jit(logpmf)(parameters), expected, rtol=1e-12)
    check_grads(jax.jit(logpmf), [parameters], order=1, eps=1e-6)
    stacked = {name: np.stack([array, array / 2]) for name, array in parameters.items()}
    gradient = jax.grad(lambda given: logpmf(given).sum())
    for name, both in jax.vmap(gradient)(stacked).items():
        assert_allclose(both[0], gradient(parameters)[name], rtol=1e-9)


def test_pymc(case):
    pm = pytest.importorskip("pymc")
    from pytensor.gradient import verify_grad

    module, parameters, others, counts, expected = case
    law, value = derive.adapters.pymc(module), channels_last(counts)

    def logp(*given):
        return pm.logp(law.dist(**dict(zip(parameters, given, strict=True)), **others), value)

    assert_allclose(logp(*parameters.values()).eval(mode="FAST_COMPILE"), expected, rtol=1e-12)
    verify_grad(logp, list(parameters.values()), rng=np.random.default_rng(0), eps=1e-6, mode="FAST_COMPILE")
    assert pm.draw(law.dist(**parameters, **others), 5, mode="FAST_COMPILE").shape[0] == 5


def test_pymc_samples_a_posterior_about_the_truth():
    pm = pytest.importorskip("pymc")
    counts = derive.load_module("zinb").rvs(w=0, lam=2, h=3, size=500, rng=0)
    with pm.Model():
        derive.adapters.pymc("zinb", w=0)("m", lam=pm.LogNormal("lam"), h=pm.LogNormal("h"), observed=counts)
        posterior = pm.sample(200, tune=200, chains=1, random_seed=0, progressbar=False).posterior
    assert abs(posterior["lam"].mean() - 2) < 3 * posterior["lam"].std() < 1


def test_scipy_has_the_negative_binomials_functions_and_fits():
    law = derive.adapters.scipy("zinb", w=0)
    ours, theirs = law(lam=2.5, h=[3, 0.5]), stats.nbinom(2.5, [1 / 4, 2 / 3])
    counts = np.arange(-1, 30)[:, None]
    for function in ("pmf", "cdf", "sf"):
        assert_allclose(getattr(ours, function)(counts), getattr(theirs, function)(counts), rtol=1e-11)
    assert_allclose(ours.stats("mvsk"), theirs.stats("mvsk"), rtol=1e-11)
    assert_allclose(ours.interval(0.9), theirs.interval(0.9))
    assert np.isnan(law.pmf(1, lam=-1, h=1))
    drawn = law.rvs(2.5, 3, size=3000, random_state=0)
    fitted = stats.fit(law, drawn, {"lam": (0.1, 20), "h": (0.1, 20)}).params
    assert fitted.lam * fitted.h == pytest.approx(drawn.mean(), rel=1e-3) and abs(fitted.lam - 2.5) < 0.4


def test_scipy_takes_a_joint_law():
    source, parameters, others, counts = CASES["joint"]
    frozen = derive.adapters.scipy(source, **others)(**parameters)
    assert_allclose(frozen.pmf(np.transpose(counts)), derive.load_module(source).pmf(*counts, **parameters, **others))
    assert frozen.rvs((7, 2), random_state=0).shape == (7, 2, 2)


def test_a_gradient_that_there_is_not_is_refused():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    values = {"w": 0.1, "lam": 2.0, "h": 1.0}
    with pytest.raises(InputError, match="no gradient by 'capture'"):
        derive.adapters.torch("zinb")(**values, capture=torch.tensor(0.5, requires_grad=True)).log_prob(torch.tensor(1))
    with pytest.raises(InputError, match="no gradient by 'capture'"):
        jax.grad(lambda capture: derive.adapters.jax("zinb")(1, **values, capture=capture))(0.5)
    with pytest.raises(InputError, match="did you mean 'lam'"):
        derive.adapters.scipy("zinb", lamb=1)


def test_a_second_derivative_is_refused_and_not_taken_for_0():
    torch = pytest.importorskip("torch")
    law = derive.adapters.torch("zinb", w=0.1, lam=2)

    def loglik(h):
        return law(h=h).log_prob(torch.tensor(1.0))

    with pytest.raises(InputError, match="first order"):
        torch.autograd.functional.hessian(loglik, torch.tensor(3.0))
    slope = torch.autograd.functional.jvp(loglik, torch.tensor(3.0), torch.tensor(1.0))[1]
    assert float(slope) == pytest.approx(1 / 3 - 3 / 4, 1e-5)


def test_the_path_of_a_generated_module_is_not_read_as_a_model():
    with pytest.raises(InputError, match="import it"):
        derive.adapters.scipy("gene_law.py")


@pytest.mark.parametrize("name", ["capture", "b"])
def test_scipy_broadcasts_the_arrays_that_the_adapter_was_given(name):
    sizes, counts = np.array([0.2, 0.5, 1.0]), np.array([[-1], [2], [3]])
    law = derive.adapters.scipy("bursty", **{"v": 1, "b": 1, name: sizes})
    ours, theirs = law(a=2), stats.nbinom(2, 1 / (1 + sizes))
    for function in ("pmf", "logpmf", "cdf", "sf"):
        for count in (3, counts, counts[1:] + [0, 1, 2], np.ones((3, 1))):
            assert_allclose(getattr(ours, function)(count), getattr(theirs, function)(count), rtol=1e-11, strict=True)
    assert_allclose(ours.stats("mvsk"), theirs.stats("mvsk"), rtol=1e-11)
    assert_allclose([ours.ppf(0.9), ours.moment(3)], [theirs.ppf(0.9), theirs.moment(3)], rtol=1e-11)
    assert_allclose(ours.entropy(), theirs.entropy(), rtol=1e-7)
    assert_allclose(ours.rvs((20_000, 3), random_state=0).mean(axis=0), theirs.mean(), rtol=0.05)
    assert law.nnlf((2, 0), [0, 4, 1]) == pytest.approx(-theirs.logpmf([0, 4, 1]).sum())
    with pytest.raises(InputError, match="one law at a time"):
        ours.expect()


def test_scipy_finds_a_count_far_in_the_tail():
    tails, sizes = np.array([[0.3], [1e-5], [3e-16], [1e-40]]), np.array([0.01, 4, 300])
    counts = derive.adapters.scipy("bursty", v=1).isf(tails, a=2, b=sizes)
    law = stats.nbinom(2, 1 / (1 + sizes))
    assert (law.sf(counts) <= tails).all() and (law.sf(counts - 1) > tails).all()


def test_a_gradient_through_the_values_before_time_0_is_refused_and_not_dropped():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    rate, values = torch.tensor(2.0, requires_grad=True), {"b": 3.0, "v": 1.0, "time": 0.5}
    with pytest.raises(InputError, match="no gradient by 'before'"):
        derive.adapters.torch("bursty", **values)(a=rate, before={"a": rate / 10}).log_prob(torch.tensor(1))
    with pytest.raises(InputError, match="no gradient by 'before'"):
        jax.grad(lambda a: derive.adapters.jax("bursty", **values)(1, a=a, before={"a": a / 10}))(2.0)


def test_a_start_broadcasts_as_a_parameter_does():
    pytest.importorskip("torch")
    jax = pytest.importorskip("jax")
    values, starts = {"a": 0.0, "b": 3.0, "v": 1.0, "time": 0.5}, np.array([2, 5, 9])
    expected = stats.binom.logpmf(2, starts, np.exp(-0.5))
    logpmf = jax.jit(lambda m: derive.adapters.jax("bursty", **values)(2, start={"m": m}))
    assert_allclose(logpmf(starts), expected, rtol=1e-6)
    assert derive.adapters.torch("bursty", **values)(start={"m": starts}).sample((4,)).shape == (4, 3)
    assert_allclose(derive.adapters.scipy("bursty", **values, start={"m": starts}).logpmf(2), expected, rtol=1e-12)


def test_missing_and_impossible_counts_can_be_masked_out_of_a_gradient():
    torch = pytest.importorskip("torch")
    size = torch.tensor(3.0, requires_grad=True)
    law = derive.adapters.torch("bursty", v=1)(a=2, b=size, capture=torch.tensor([1, 1, 1, np.nan]))
    logp = law.log_prob(torch.tensor([1, np.nan, -1, 2]))
    logp[logp.isfinite()].sum().backward()
    assert float(size.grad) == pytest.approx(1 / 3 - 3 / 4, 1e-5)
