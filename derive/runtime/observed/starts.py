"""Where the process is at time 0: as a call says, or else as the model does."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import Domain, real_array
from ..jets import ListFormula, jet_product, jets_of

MAX_START = 10**9
Named = Mapping[str, ArrayLike] | None


class Origin(NamedTuple):
    """The start for one set of rates, in jets."""

    rates: np.ndarray  # the parameters, the extrinsic variables and, if the model has a `before`, 1 and 0
    weights: np.ndarray  # of the states of one copy
    counts: tuple[int, ...]
    before: np.ndarray | None  # like `rates`
    is_given: bool


class Starts(NamedTuple):
    """A model with a `before` of its own has both sets of reactions, and two more rates that turn them on and off."""

    domain: Domain
    states: tuple[str, ...]  # of one copy
    species: tuple[str, ...]
    first_state: int
    own: ListFormula | None = None  # the model's start: the weights of the states, then the counts
    has_before: bool = False
    occupancies: tuple[tuple[int, ...], ...] = ()  # for each joint state of several copies, how many are in each state
    whole: tuple[str, ...] = ()  # the parameters in the counts of its own start, by which there is no derivative

    def read(self, start: Named, before: Named) -> dict[int, np.ndarray]:
        """The values that a call gives, by their places among the states and species, or among the parameters."""
        for what, given in (("start", start), ("before", before)):
            if given is not None and not isinstance(given, Mapping):
                raise ValueError(f"{what} must be a dict of numbers by name")
        if start and before:
            raise ValueError("give start or before, not both: each says where the process is at time 0")
        what, names = ("before", self.domain.names) if before else ("start", self.states + self.species)
        values = {}
        for name, value in (before or start or {}).items():
            spelling = name if name in names or not before else f"{name}_"
            if not name or spelling not in names:
                kind = "no parameter" if before else "neither a state nor a species"
                raise ValueError(f"{what}: '{name}' is {kind}; there are {', '.join(filter(None, names))}")
            array = values[names.index(spelling)] = real_array(f"{what}: '{name}'", value).astype(float)
            if before:
                self.domain._replace(names=(spelling,)).check([array])
            elif not ((array >= 0.0) & (array < np.inf)).all():
                raise ValueError(f"start: '{name}' must be finite and not negative")
        return values

    def origin(self, rates: np.ndarray, given: Mapping[int, float], is_before: bool) -> Origin:
        """`rates` are jets, and `given` is one entry of each array from `read`."""
        states, jets = len(self.states), np.zeros((len(self.states) + len(self.species), rates.shape[1]))
        switched, before = rates, None
        if self.has_before:
            switches = np.outer([1.0, 0.0], np.arange(rates.shape[1]) == 0)
            switched = np.concatenate([rates, switches])
            before = None if given else np.concatenate([rates, switches[::-1]])
        if is_before:
            before = switched.copy()
            before[list(given)] = np.outer(list(given.values()), np.arange(rates.shape[1]) == 0)
        elif given:
            jets[list(given), 0] = list(given.values())
        elif self.own:
            jets = jets_of(self.own, rates)
        if is_before or (min(given) >= states if given else not self.own):
            jets[self.first_state, 0] = 1.0
        is_given = before is None and bool(given or self.own)
        if not is_given:
            return Origin(switched, jets[:states], (0,) * len(self.species), before, False)
        return Origin(switched, _normalised(jets[:states]), self._counts(jets[states:, 0]), None, True)

    def _counts(self, values: np.ndarray) -> tuple[int, ...]:
        for name, value in zip(self.species, values, strict=True):
            if not (0 <= value <= MAX_START and abs(value - round(value)) <= 1e-14 * value):
                raise ValueError(f"'{name}' cannot start at {value:g}: a count is a whole number up to {MAX_START:,}")
        return tuple(round(value) for value in values)

    def joint_weights(self, weights: np.ndarray) -> np.ndarray:
        """Those of the joint states, where each copy draws its own."""
        if not self.occupancies:
            return weights
        joint = np.zeros((len(self.occupancies), weights.shape[1]))
        for row, numbers in zip(joint, self.occupancies, strict=True):
            row[0] = math.factorial(sum(numbers)) / math.prod(map(math.factorial, numbers))
            for weight in np.repeat(weights, numbers, axis=0):
                row[:] = jet_product(row, weight)
        if joint[:, 0].sum() < 1.0 - 1e-13:
            raise ValueError(
                "start: several copies can start in an instant state only if the model's own start says so"
            )
        return joint


def _normalised(weights: np.ndarray) -> np.ndarray:
    total = weights.sum(axis=0)
    if not ((weights[:, 0] >= 0.0).all() and 0.0 < total[0] < np.inf):
        raise ValueError("the weights of the start's states must be finite, not negative, and not all 0")
    return jet_product(weights, np.append(1.0, -total[1:] / total[0])) / total[0]
