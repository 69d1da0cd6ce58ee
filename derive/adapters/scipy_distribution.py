"""A law as a distribution of `scipy.stats`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.stats._distn_infrastructure import _ShapeInfo

from derive.adapters.adapted import AdaptedLaw, Keyword
from derive.errors import InputError

_SCIPYS_OWN = ("loc", "scale", "size", "moments", "self")
_SMALL = 1e-4


class _Distribution(stats.rv_discrete):
    """SciPy builds a frozen distribution anew from its class and its constructor's keywords.

    It flattens the shapes and drops some of their values. So where fixed keywords are arrays, the places in those
    follow the shapes as one more.
    """

    def __new__(cls, *_arguments: object, **_keywords: object) -> "_Distribution":
        return object.__new__(cls)

    def __init__(self, adapted: AdaptedLaw, **keywords: object) -> None:
        self._adapted = adapted
        self._fixed, values = adapted.apart(adapted.fixed)
        self._values = list(map(np.asarray, values))
        self._shape = np.broadcast_shapes(*map(np.shape, values))
        self._places = [np.arange(math.prod(self._shape)).reshape(self._shape)] if self._shape else []
        super().__init__(**keywords)
        for name in ("_parse_args", "_parse_args_stats"):
            setattr(self, name, partial(self._with_places, getattr(self, name)))

    def _with_places(self, parse: Callable[..., tuple[Any, ...]], *given: object, **named: object) -> tuple[Any, ...]:
        shapes, *others = parse(*given, **named)
        return (*shapes, *self._places), *others

    def _argcheck_rvs(self, *given: object, **named: object) -> tuple[Any, ...]:
        return super()._argcheck_rvs(*given[:-2], *self._places, *given[-2:], **named)

    def expect(self, *given: object, **named: object) -> float:
        if self._places:
            raise InputError("`expect` takes one law at a time, and the adapter was given arrays")
        return super().expect(*given, **named)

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
        pairs = zip(self._adapted.free, shapes, strict=False)
        checks = [np.isfinite(x) & ((x >= 0) | (name in self._adapted.law.signed)) for name, x in pairs]
        return np.all(np.broadcast_arrays(True, *checks, *(np.isfinite(x) for x in shapes[len(checks) :])), axis=0)

    def _call(
        self, function: str, first: Sequence[ArrayLike], shapes: Sequence[ArrayLike], **more: object
    ) -> np.ndarray:
        # SciPy repeats a single value for each count, and the module is much quicker with it once.
        single = [np.ravel(x)[0] if np.size(x) and np.min(x) == np.max(x) else x for x in shapes]
        values = self._values
        if len(single) > len(self._adapted.free):  # a likelihood gives none, and takes the arrays whole
            at = np.unravel_index(np.asarray(single.pop(), np.int64), self._shape)
            values = [np.broadcast_to(x, self._shape)[at] if x.ndim else x for x in values]
        keywords = {**self._fixed.keywords(values), **dict(zip(self._adapted.free, single, strict=True)), **more}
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

    def _isf(self, probability: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        """By bisection, where 1 less the probability would lose its digits."""
        high = self._ppf(1.0 - np.maximum(probability, _SMALL), *shapes)
        if np.min(probability) >= _SMALL:
            return high
        low = high - 1.0
        while (is_short := self._sf(high, *shapes) > probability).any():
            low, high = np.where(is_short, high, low), np.where(is_short, 2.0 * high + 1.0, high)
        while ((middle := np.floor((low + high) / 2.0)) > low).any(where=middle < high):
            is_short = self._sf(middle, *shapes) > probability
            low, high = np.where(is_short, middle, low), np.where(is_short | (middle == low), high, middle)
        return high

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
