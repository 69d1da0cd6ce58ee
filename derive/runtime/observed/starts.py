"""Where the process is at time 0: as a call says, or else as the model does."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..arguments import Domain
from ..given_starts import Named, check_start_weights, start_or_before, whole_counts
from ..jets import ListFormula, jet_product, jets_of

MAX_START = 10**9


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
        return start_or_before(self.domain, self.states + self.species, start, before)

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
        counts = tuple(map(int, whole_counts(self.species, jets[states:, 0], MAX_START)))
        return Origin(switched, _normalised(jets[:states]), counts, None, True)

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
    check_start_weights(weights[:, 0])
    return jet_product(weights, np.append(1.0, -total[1:] / total[0])) / total[0]
