"""A law's Python functions in the form of a kernel: the slow way, for what has no compiled entry."""

import functools
from collections.abc import Callable

import numba
import numpy as np

from derive.fitting.models.records import ArrayFunction
from derive.runtime.compiled_law import CompiledLaw, Kernel
from derive.runtime.simd.compiling import compiler_lock, kernel

_STEP = 1e-5
_CALLBACKS: list[Callable[..., None]] = []


def _run(number: np.ndarray, *arguments: np.ndarray) -> bool:
    try:
        _CALLBACKS[number[0]](*arguments)
    except ValueError:  # how a law refuses its parameters
        return False
    return True


def _run_in_interpreter(number: np.ndarray, arguments: tuple[np.ndarray, ...]) -> bool:
    with numba.objmode(done="boolean"):
        done = _run(number, *arguments)
    return bool(done)


with compiler_lock():  # not `inner`, whose functions lack the environment that object mode needs
    _in_interpreter = numba.njit(_run_in_interpreter)


@kernel
def _run_callback(
    number: np.ndarray, counts: np.ndarray, rates: np.ndarray, captures: np.ndarray, logp: np.ndarray, score: np.ndarray
) -> bool:
    return _in_interpreter(number, (counts, rates, captures, logp, score))


def _as_kernel(callback: Callable[..., None]) -> Kernel:
    """Its program is the callback's number."""
    _CALLBACKS.append(callback)
    return Kernel(_run_callback, np.array([_CALLBACKS.index(callback)]))


@functools.cache
def kernel_of(law: CompiledLaw, timed: bool) -> Kernel:
    channels = len(law.channels)

    def fill(counts: np.ndarray, rates: np.ndarray, rows: np.ndarray, logp: np.ndarray, score: np.ndarray) -> None:
        columns, by_channel = rows.reshape(len(logp), -1, 1).transpose(1, 0, 2), counts.reshape(-1, channels).T
        capture = dict(zip(law.channels, columns, strict=False)) if channels > 1 else columns[0]
        arguments = {**dict(zip(law.parameters, rates, strict=True)), "capture": capture}
        if timed:
            arguments[law.keyword("time")] = columns[-1]
        logp[:] = law.logpmf(*by_channel, **arguments)
        if score.size:
            scores = law.score(*by_channel, **arguments)
            score[:] = np.stack([scores[name] for name in law.parameters], axis=-1)

    return (None if timed else law.kernel()) or _as_kernel(fill)


def quantity_function(law: CompiledLaw, name: str) -> ArrayFunction:
    """A defined name or the mean, as a function of rows of parameters. NaN where it has no value."""
    function = law.quantity(name)

    def compute(rates: np.ndarray) -> np.ndarray:
        if function is None:
            return np.full(len(rates), np.nan)
        try:
            return function(**dict(zip(law.parameters, rates.T, strict=True)))
        except ValueError:
            return np.concatenate([compute(row[None]) for row in rates]) if len(rates) > 1 else np.full(1, np.nan)

    return compute


def with_gradient(compute: ArrayFunction, rates: np.ndarray) -> tuple[float, np.ndarray]:
    """A quantity, and its central differences in the logarithms of the parameters."""
    steps = _STEP * np.eye(len(rates))
    values = compute(np.vstack([rates, rates * np.exp(steps), rates * np.exp(-steps)]))
    forward, backward = values[1:].reshape(2, -1)
    return values[0], (forward - backward) / (2 * _STEP)


def quantity_kernel(compute: ArrayFunction) -> Kernel:
    """The quantity stands in the place of one log-probability, and its gradient in that of the score."""

    def fill(_counts: object, rates: np.ndarray, _captures: object, value: np.ndarray, gradient: np.ndarray) -> None:
        value[:], by_logarithms = with_gradient(compute, rates)
        gradient[:] = by_logarithms / np.where(rates > 0, rates, 1.0)

    return _as_kernel(fill)
