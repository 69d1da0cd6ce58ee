"""The `start` or `before` of a call, which the law and the simulator read alike."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .arguments import Domain, real_array

Named = Mapping[str, ArrayLike] | None


def start_or_before(domain: Domain, members: Sequence[str], start: Named, before: Named) -> dict[int, np.ndarray]:
    """The values that a call gives, by their places among the states and species, or among the parameters."""
    for what, given in (("start", start), ("before", before)):
        if given is not None and not isinstance(given, Mapping):
            raise ValueError(f"{what} must be a dict of numbers by name")
    if start and before:
        raise ValueError("give start or before, not both: each says where the process is at time 0")
    what, names = ("before", domain.names) if before else ("start", members)
    values = {}
    for name, value in (before or start or {}).items():
        spelling = name if name in names or not before else f"{name}_"
        if not name or spelling not in names:
            kind = "no parameter" if before else "neither a state nor a species"
            raise ValueError(f"{what}: '{name}' is {kind}; there are {', '.join(filter(None, names))}")
        array = values[names.index(spelling)] = real_array(f"{what}: '{name}'", value).astype(float)
        if before:
            domain._replace(names=(spelling,)).check([array])
        elif not ((array >= 0.0) & (array < np.inf)).all():
            raise ValueError(f"start: '{name}' must be finite and not negative")
    return values


def whole_counts(species: Sequence[str], values: np.ndarray, most: int) -> np.ndarray:
    """With a row for each species. A formula such as k/v may miss a whole number by its rounding."""
    for name, row in zip(species, values.reshape(len(species), -1) if species else (), strict=True):
        if (wrong := row[~((row >= 0) & (row <= most) & (np.abs(row - np.round(row)) <= 1e-14 * row))]).size:
            raise ValueError(f"'{name}' cannot start at {wrong[0]:g}: a count is a whole number up to {most:,}")
    return np.round(values)


def check_start_weights(weights: np.ndarray) -> None:
    """With a row for each state."""
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.sum(axis=0).all()):
        raise ValueError("the weights of the start's states must be finite, not negative, and not all 0")
