"""What a numerical route is asked, and what it answers.

A jet is an array whose last axis holds a value and then its derivatives in D directions. Without derivatives, D is 0.
"""

from typing import NamedTuple, Protocol

import numpy as np


class Query(NamedTuple):
    """One set of checked, finite rates. The extrinsic variables, if any, follow the parameters and have values."""

    rates: np.ndarray  # jets, one for each parameter
    times: np.ndarray  # ascending and not negative; or the one time `inf`, for the stationary law
    weights: np.ndarray  # jets: the probability of each state at time 0, instant ones too
    counts: tuple[int, ...]  # of each species at time 0
    before: np.ndarray | None  # jets like `rates`; if given, the start is the stationary law under these
    captures: np.ndarray  # jets, one for each channel: from 0 to 1
    tops: tuple[int, ...]  # the largest count that is wanted of each channel
    has_start: bool = True  # if not, the start is the default one, and a stationary law must be unique
    for_moments: bool = False  # if so, counts that explode matter, however rarely they do


class Declined(ValueError):
    """A route does not serve this query, so the next is asked. The message is shown if none is left."""


class Route(Protocol):
    def table(self, query: Query) -> np.ndarray:
        """Jets of the probabilities of the channels after capture: the shape is (times, *(tops + 1), 1 + D).

        Raises ValueError with the cause where there is no such law.
        """
