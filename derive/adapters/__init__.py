"""A generated module's law in SciPy, PyTorch, JAX and PyMC. They all compute on the CPU.

Each function takes a generated module, or what `derive.load_module` takes. Keywords given here hold in every call:
values of parameters, `capture`, `time`, `start` or `before`. Gradients are by the parameters alone, and of first order.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from derive.adapters.adapted import AdaptedLaw, Keyword, LawSource
from derive.extras import require

if TYPE_CHECKING:
    from jax import Array
    from scipy.stats import rv_discrete
    from torch.distributions import Distribution

    from derive.adapters.pymc_distribution import PymcDistribution
    from derive.adapters.scipy_distribution import JointDistribution

__all__ = ["jax", "pymc", "scipy", "torch"]


def scipy(law: LawSource, **fixed: Keyword) -> "rv_discrete | JointDistribution":
    """A `scipy.stats.rv_discrete`, whose shapes are the parameters that are not fixed; `scipy.stats.fit` takes it.

    With several channels it is like `scipy.stats.multinomial`: the counts lie along the last axis.

    >>> poisson = scipy("poisson", v=1)
    >>> poisson.shapes, round(float(poisson(k_syn=2).pmf(0)), 6)
    ('k_syn', 0.135335)
    """
    from derive.adapters.scipy_distribution import distribution

    return distribution(AdaptedLaw.of(law, fixed))


def torch(law: LawSource, **fixed: Keyword) -> "type[Distribution]":
    """A `torch.distributions.Distribution` class with the module's keywords. Channels lie along the last axis."""
    require("torch", "torch")
    from derive.adapters.torch_distribution import distribution_class

    return distribution_class(AdaptedLaw.of(law, fixed))


def jax(law: LawSource, **fixed: Keyword) -> Callable[..., "Array"]:
    """The module's `logpmf`, for `jax.grad`, `jax.jit` and `jax.vmap`."""
    require("jax", "jax")
    from derive.adapters.jax_function import differentiable_logpmf

    return differentiable_logpmf(AdaptedLaw.of(law, fixed))


def pymc(law: LawSource, **fixed: Keyword) -> "PymcDistribution":
    """A distribution that is called as PyMC's own are, with the module's keywords. Channels lie along the last axis."""
    require("pymc", "pymc")
    from derive.adapters.pymc_distribution import PymcDistribution

    return PymcDistribution(AdaptedLaw.of(law, fixed))
