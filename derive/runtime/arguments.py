"""Checking and broadcasting the arguments."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

SCALARS = frozenset({float, int, np.float64, np.int64})


def are_plain(values: Sequence[Any]) -> bool:
    """Whether the parameters and the capture are single numbers, of which the kernels can judge the rest."""
    return SCALARS.issuperset(map(type, values))


def real_array(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind in "fiu":
        return array
    try:
        if array.dtype.kind in "bO" and value is not None:
            return array.astype(float)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{name} must be a real number or an array of real numbers")


class Domain(NamedTuple):
    """The values that a model's parameters may have, as far as each can be judged alone."""

    names: tuple[str, ...]
    signed: tuple[str, ...] = ()  # these may be negative
    positive: tuple[str, ...] = ()  # these may not be 0
    staged: tuple[str, ...] = ()  # these stand in measurement stages
    rescales: bool = False  # whether thinning is a rescaling, so that the capture may exceed 1

    def arrays(self, values: Sequence[Any]) -> list[np.ndarray]:
        """The parameters, and the capture if it follows them, as floats."""
        named = zip((*self.names, "capture"), values, strict=False)
        return [real_array(name, value).astype(float, copy=False) for name, value in named]

    def check(self, columns: Iterable[Any]) -> None:
        for name, column in zip((*self.names, "capture"), columns, strict=False):
            if name in self.positive and np.any(column == 0.0):
                raise ValueError(f"{name} must be positive, for a condition in the model takes it to be")
            is_probability = name == "capture" and not self.rescales
            least, most = -1e308 if name in self.signed else 0.0, 1.0 if is_probability else 1.7e308
            if column.size == 1 and least <= column.item() <= most:
                continue
            if (outside := (column < least) | (column > most)).any():
                wanted = "finite" if least < 0.0 else "finite and not negative"
                if is_probability:
                    wanted = "from 0 to 1 in this model, where thinning is no rescaling of the rates"
                raise ValueError(f"{name} must be {wanted}, and it is {np.asarray(column)[outside].flat[0]}")

    def quoted(self, rates: np.ndarray, names: Sequence[str] = ()) -> str:
        pairs = zip(self.names, rates, strict=False)
        return ", ".join(f"{name} = {rate:g}" for name, rate in pairs if name in (names or self.names))


class Grid(NamedTuple):
    """An array of `shape` seen as (outer, sets, inner), where the rates vary only along the middle axis.

    The set of rates at a point is its owner. The points of one set, placed side by side, are its run.
    """

    shape: tuple[int, ...]
    outer: int
    sets: int
    inner: int
    values: list[Any]  # for each parameter and the capture: one float, or one for each set

    def columns(self, part: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The rates of some sets; of the only set, just once."""
        if self.sets == 1:
            return np.array(self.values)[:, None]
        columns = np.empty((len(self.values), len(range(self.sets)[part] if isinstance(part, slice) else part)))
        for column, value in zip(columns, self.values, strict=True):
            column[:] = value[part] if value.ndim else value
        return columns

    def rows(self, part: slice | np.ndarray = slice(None)) -> np.ndarray:
        return np.ascontiguousarray(self.columns(part).T)

    def owners(self, positions: np.ndarray) -> np.ndarray:
        return positions // self.inner % self.sets

    def flat(self, points: np.ndarray) -> np.ndarray:
        return (points if points.shape == self.shape else np.broadcast_to(points, self.shape)).ravel()

    def by_set(self, points: np.ndarray) -> np.ndarray:
        """Flat, with each set's points in one run."""
        grouped = self.flat(points).reshape(self.outer, self.sets, self.inner).swapaxes(0, 1)
        return np.require(grouped, float, ["C", "W"]).ravel()

    def from_runs(self, results: np.ndarray) -> Any:
        return results.reshape(self.sets, self.outer, self.inner).swapaxes(0, 1).reshape(self.shape)[()]


def arrange(domain: Domain, shape: tuple[int, ...], values: Sequence[Any]) -> Grid:
    """The grid in which points of that shape meet those parameters."""
    if are_plain(values) and 0 not in shape:
        return Grid(shape, 1, 1, math.prod(shape), list(np.array(values, float)))
    arrays = domain.arrays(values)
    varied = np.broadcast_shapes(*(array.shape for array in arrays))
    shape = np.broadcast_shapes(shape, varied)
    varied = (1,) * (len(shape) - len(varied)) + varied
    axes = [axis for axis, length in enumerate(varied) if length != 1]
    first, stop = (axes[0], axes[-1] + 1) if axes else (0, 0)
    span = (1,) * first + shape[first:stop] + (1,) * (len(shape) - stop)
    flat = [array.reshape(()) if array.size == 1 else np.broadcast_to(array, span).ravel() for array in arrays]
    if 0 in shape:
        domain.check(arrays)
    return Grid(shape, math.prod(shape[:first]), math.prod(span), math.prod(shape[stop:]), flat)


def run_starts(sizes: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def run_positions(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry of a ragged table, its count and its set."""
    sizes = np.diff(starts)
    counts = np.arange(starts[-1], dtype=float)
    counts -= np.repeat(starts[:-1], sizes)
    return counts, np.repeat(np.arange(len(sizes)), sizes)
