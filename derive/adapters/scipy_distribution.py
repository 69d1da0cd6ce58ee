"""A law as a distribution of `scipy.stats`."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.stats._distn_infrastructure import _ShapeInfo

from derive.adapters.adapted import AdaptedLaw, Keyword

_SCIPYS_OWN = ("loc", "scale", "size", "moments", "self")


class _Distribution(stats.rv_discrete):
    """SciPy builds a frozen distribution anew from its class and its constructor's keywords."""

    def __new__(cls, *_arguments: object, **_keywords: object) -> "_Distribution":
        return object.__new__(cls)

    def __init__(self, adapted: AdaptedLaw, **keywords: object) -> None:
        self._adapted = adapted
        super().__init__(**keywords)

    def _updated_ctor_param(self) -> dict[str, object]:
        return {**super()._updated_ctor_param(), "adapted": self._adapted}

    def _shape_info(self) -> list[_ShapeInfo]:
        signed = self._adapted.law.signed
        return [
            _ShapeInfo(
                _shape_name(name), False, (-np.inf if name in signed else 0, np.inf), (name not in signed, False)
            )
            for name in self._adapted.free
        ]

    def _argcheck(self, *shapes: np.ndarray) -> np.ndarray:
        pairs = zip(self._adapted.free, shapes, strict=True)
        checks = [np.isfinite(x) & ((x >= 0) | (name in self._adapted.law.signed)) for name, x in pairs]
        return np.all(np.broadcast_arrays(True, *checks), axis=0)

    def _call(
        self, function: str, first: Sequence[ArrayLike], shapes: Sequence[ArrayLike], **more: object
    ) -> np.ndarray:
        # SciPy repeats a single value for each count, and the module is much quicker with it once.
        single = (np.ravel(x)[0] if np.size(x) and np.min(x) == np.max(x) else x for x in shapes)
        keywords = {**self._adapted.fixed, **dict(zip(self._adapted.free, single, strict=True)), **more}
        compute: Callable[..., np.ndarray] | None = self._adapted.law.quantity(function)
        assert compute
        result = compute(*first, **keywords)
        return result if more else result + np.zeros(np.broadcast_shapes(*map(np.shape, shapes)))

    def _logpmf(self, count: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return self._call("logpmf", [count], shapes)

    def _pmf(self, count: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return self._call("pmf", [count], shapes)

    def _cdf(self, count: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return self._call("cdf", [count], shapes)

    def _sf(self, count: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return self._call("sf", [count], shapes)

    def _ppf(self, probability: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return self._call("ppf", [probability], shapes)

    def _munp(self, order: int, *shapes: np.ndarray) -> np.ndarray:
        return self._call("moment", [int(order)], shapes)

    def _stats(self, *shapes: np.ndarray) -> tuple[np.ndarray | None, ...]:
        return self._call("moment", [1], shapes), self._call("var", [], shapes), None, None

    def _rvs(self, *shapes: np.ndarray, size: tuple[int, ...], random_state: np.random.RandomState) -> np.ndarray:
        return self._call("rvs", [], shapes, size=size, rng=list(random_state.bytes(16)))


def _shape_name(parameter: str) -> str:
    return f"{parameter}_" if parameter in _SCIPYS_OWN else parameter


class JointDistribution:
    """Calling it with keywords freezes them."""

    def __init__(self, adapted: AdaptedLaw) -> None:
        self._adapted = adapted

    def __call__(self, **keywords: Keyword) -> "JointDistribution":
        self._adapted.check_names(keywords)
        return JointDistribution(AdaptedLaw(self._adapted.law, {**self._adapted.fixed, **keywords}))

    def logpmf(self, x: ArrayLike, **keywords: ArrayLike) -> np.ndarray:
        call, arrays = self._adapted.bound(keywords)
        return call.logpmf(call.by_channel(np.asarray(x)), arrays)

    def pmf(self, x: ArrayLike, **keywords: ArrayLike) -> np.ndarray:
        return np.exp(self.logpmf(x, **keywords))

    def rvs(self, size: Sequence[int] | None = None, random_state: object = None, **keywords: ArrayLike) -> np.ndarray:
        call, arrays = self._adapted.bound(keywords)
        return call.draws(arrays, size, random_state)


def distribution(adapted: AdaptedLaw) -> stats.rv_discrete | JointDistribution:
    if adapted.is_joint:
        return JointDistribution(adapted)
    return _Distribution(adapted, name="law", shapes=", ".join(map(_shape_name, adapted.free)) or None)
