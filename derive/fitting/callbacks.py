"""A module's public functions in the form of a kernel: the slow way, for what the module has no compiled entry to."""

import keyword
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from derive.runtime.simd.compiling import inner, kernel

_STEP = 1e-5
_CALLBACKS: list[Callable[..., None]] = []


def _run(program: np.ndarray, *arguments: np.ndarray) -> bool:
    try:
        _CALLBACKS[program[0]](*arguments)
    except ValueError:  # how a module refuses rates
        return False
    return True


@inner
def _with_interpreter(program: Any, counts: Any, rates: Any, captures: Any, logp: Any, score: Any) -> bool:
    with numba.objmode(done="boolean"):
        done = _run(program, counts, rates, captures, logp, score)
    return bool(done)


@kernel
def through_python(program: Any, counts: Any, rates: Any, captures: Any, logp: Any, score: Any) -> bool:
    """`program` holds the number of a callback."""
    return _with_interpreter(program, counts, rates, captures, logp, score)


def _register(callback: Callable[..., None]) -> int:
    _CALLBACKS.append(callback)
    return _CALLBACKS.index(callback)


def law_callback(module: Any) -> int:
    def fill(counts: np.ndarray, rates: np.ndarray, captures: np.ndarray, logp: np.ndarray, score: np.ndarray) -> None:
        arguments = {**dict(zip(module._LAW.domain.names, rates, strict=True)), "capture": captures[:, None]}
        logp[:] = module.logpmf(counts, **arguments)
        if score.size:
            score[:] = np.stack(list(module.score(counts, **arguments).values()), axis=-1)

    return _register(fill)


def quantity(module: Any, name: str) -> Callable[[np.ndarray], np.ndarray]:
    """A defined name or the mean, as a function of rows of rates. NaN where the module has no value."""
    function = getattr(module, name + "_" * keyword.iskeyword(name), None)

    def compute(rates: np.ndarray) -> np.ndarray:
        if function is None:
            return np.full(len(rates), np.nan)
        try:
            return function(**dict(zip(module._LAW.domain.names, rates.T, strict=True)))
        except ValueError:
            return np.concatenate([compute(row[None]) for row in rates]) if len(rates) > 1 else np.full(1, np.nan)

    return compute


def with_slopes(compute: Callable[[np.ndarray], np.ndarray], rates: np.ndarray) -> tuple[float, np.ndarray]:
    """A quantity, and its central differences in the logarithms of the rates."""
    steps = _STEP * np.eye(len(rates))
    values = compute(np.vstack([rates, rates * np.exp(steps), rates * np.exp(-steps)]))
    above, below = values[1:].reshape(2, -1)
    return values[0], (above - below) / (2 * _STEP)


def quantity_callback(compute: Callable[[np.ndarray], np.ndarray]) -> int:
    """The quantity stands in the place of one log-probability, and its gradient in that of the score."""

    def fill(
        _counts: np.ndarray, rates: np.ndarray, _captures: np.ndarray, value: np.ndarray, slopes: np.ndarray
    ) -> None:
        value[:], by_logarithms = with_slopes(compute, rates)
        slopes[:] = by_logarithms / np.where(rates > 0, rates, 1.0)

    return _register(fill)
