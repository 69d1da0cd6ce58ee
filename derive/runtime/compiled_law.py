"""All that the fitter, or an adapter to another library, sees of a generated module."""

import functools
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .levels.law import LevelLaw
from .likelihood import likelihood
from .simd.calls import address_of
from .zinb.law import ZinbLaw
from .zinb.likelihood import zinb_likelihood


class Kernel(NamedTuple):
    """A compiled likelihood for optimisers: `function(program, counts, rates, captures, logp, score)`.

    It fills logp[capture, count] and, unless that is empty, score[capture, count, rate]. The counts ascend.
    It returns False where the rates have no law that can be computed.
    """

    function: Callable[..., bool]
    program: np.ndarray  # it holds addresses, so it is valid in this process only

    @property
    def address(self) -> int:
        """For `call_kernel`, in compiled code."""
        return address_of(self.function)


# Its rates are w, the negative binomial's mean and 1/lam, whatever the model.
ZINB_KERNEL = Kernel(zinb_likelihood, np.zeros(0, np.int64))


@dataclass(frozen=True, eq=False)
class CompiledLaw:
    """The law of the observed counts. The functions are the module's: a count for each channel, then keywords."""

    parameters: tuple[str, ...]  # the keywords, in the order of the kernel's rates
    channels: tuple[str, ...]
    rescales: bool  # whether thinning is a rescaling of rates, so that the capture may exceed 1
    logpmf: Callable[..., np.ndarray]
    score: Callable[..., dict[str, np.ndarray]]
    rvs: Callable[..., np.ndarray]
    _module: ModuleType

    @staticmethod
    @functools.cache
    def of(module: ModuleType) -> "CompiledLaw":
        """Of any generated module that has a law."""
        if not hasattr(module, "_LAWS") or not module._OBSERVER.routes:
            raise ValueError(f"{module.__name__} is not the generated module of a model with a law")
        laws = module._LAWS
        rescales = laws.stationary.rescales if laws.is_stationary and laws.stationary else bool(laws.observer.rescaled)
        functions = module.logpmf, module.score, module.rvs
        return CompiledLaw(laws.domain.names, laws.observer.channels, rescales, *functions, module)

    @property
    def signed(self) -> tuple[str, ...]:
        """The parameters that may be negative."""
        return self._module._LAWS.domain.signed

    def value_and_score(
        self, counts: Sequence[np.ndarray], keywords: Mapping[str, object], dtype: DTypeLike = float
    ) -> np.ndarray:
        """`logpmf`, and then `score` by each parameter, along a first axis; in one pass where the law has that."""
        capture = keywords.get("capture", 1.0)
        law = self._module._LAWS.at(*(keywords.get(self.keyword(x)) for x in ("time", "start", "before")), capture)
        if hasattr(law, "fused_score"):
            found = law.fused_score(counts[0], (*(keywords[name] for name in self.parameters), capture), dtype)
            if found is not None:
                return found
        return np.array([self.logpmf(*counts, **keywords), *self.score(*counts, **keywords).values()], dtype)

    def keyword(self, name: str) -> str:
        """How the functions spell `time`, `start` or `before`."""
        return self.keyword(f"{name}_") if name in self.parameters else name

    def quantity(self, name: str) -> Callable[..., np.ndarray] | None:
        """The function that gives the mean or a defined name, if the module has it."""
        return getattr(self._module, f"{name}_" if keyword.iskeyword(name) else name, None)

    def kernel(self) -> Kernel | None:
        """That of the stationary law of one species, where the module's functions give it. Compiled on first use.

        None otherwise, after stages that are mixed in Python, and for another copy of the runtime.
        """
        law = self._module._LAWS.stationary if self._module._LAWS.is_stationary else None
        return Kernel(likelihood, law.program()) if isinstance(law, ZinbLaw | LevelLaw) else None
