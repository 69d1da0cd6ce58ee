"""The ZINB for training, forward and backward in float32, against the formula that scvi-tools uses.

The means and the zero inflations differ for each element, and the dispersion for each gene. All runs on one thread.
"""

import os

os.environ |= {"NUMBA_NUM_THREADS": "1", "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false"}
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # XLA has no option for all its threads

import jax  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
from timing import best_times, duration, is_quick, print_table  # noqa: E402
from zinb import numpy_rvs  # noqa: E402

import derive  # noqa: E402

GENES, EPSILON = 2000, 1e-8


def formula(counts, mean, theta, logit, log, lgamma, softplus):
    """The log-probability in a mean, an inverse dispersion and the logit of w (Lopez et al. 2018)."""
    kept, log_total = softplus(-logit), log(theta + mean + EPSILON)
    shared = theta * (log(theta + EPSILON) - log_total) - logit
    zero = softplus(shared) - kept
    ways = lgamma(counts + theta) - lgamma(theta) - lgamma(counts + 1)
    positive = shared - kept + counts * (log(mean + EPSILON) - log_total) + ways
    return (counts < EPSILON) * zero + (counts > EPSILON) * positive


def batch(cells, rng):
    theta = np.exp(rng.normal(0, 1, GENES))
    mean = np.exp(rng.normal(-1, 1.5, GENES) + rng.normal(0, 0.5, (cells, GENES)))
    logit = rng.normal(-2, 1, (cells, GENES))
    counts = numpy_rvs(1 / (1 + np.exp(-logit)), theta, mean / theta, mean.shape, rng)
    return [array.astype(np.float32) for array in (counts, mean, theta, logit)]


def in_torch(arrays):
    counts, *parameters = map(torch.tensor, arrays)
    mean, theta, logit = (parameter.requires_grad_() for parameter in parameters)
    law = derive.adapters.torch("zinb")

    def ours():
        logp = law(w=torch.sigmoid(logit), lam=theta, h=mean / theta).log_prob(counts)
        return torch.autograd.grad(logp.sum(), parameters)

    def theirs():
        logp = formula(counts, mean, theta, logit, torch.log, torch.lgamma, torch.nn.functional.softplus)
        return torch.autograd.grad(logp.sum(), parameters)

    return ours, theirs


def in_jax(arrays):
    counts, *parameters = map(jax.numpy.asarray, arrays)
    logpmf = derive.adapters.jax("zinb")

    def ours(counts, mean, theta, logit):
        return logpmf(counts, w=jax.nn.sigmoid(logit), lam=theta, h=mean / theta).sum()

    def theirs(*given):
        return formula(*given, jax.numpy.log, jax.lax.lgamma, jax.nn.softplus).sum()

    steps = [jax.jit(jax.value_and_grad(loss, (1, 2, 3))) for loss in (ours, theirs)]
    return [lambda step=step: jax.block_until_ready(step(counts, *parameters))[1] for step in steps]


def rows():
    torch.set_num_threads(1)
    for framework, calls, target in (("PyTorch", in_torch, "6x"), ("JAX", in_jax, "2x")):
        for cells in (16,) if is_quick() else (128, 1024):
            ours, theirs = calls(batch(cells, np.random.default_rng(cells)))
            np.testing.assert_allclose(ours()[0], theirs()[0], rtol=1e-3, atol=1e-3)
            mine, peers = best_times(ours, theirs, rounds=7)
            yield f"{framework}, {cells:,} x {GENES:,}", duration(peers), duration(mine), f"{peers / mine:.1f}x", target


if __name__ == "__main__":
    print_table(["ZINB, forward and backward", "scvi-tools' formula", "Ours", "Ratio", "Target"], rows())
