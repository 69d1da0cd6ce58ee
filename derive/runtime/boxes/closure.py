"""First and second moments where molecules act alone. Their equations close, so counts of any size cost the same.

The unknowns are, for each state, the Taylor coefficients of the generating function at 1, up to degree 2.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..jets import values_of
from ..routes import Declined, Query
from .chain import Counted, Network

_MOST_UNKNOWNS = 120
# A variance is a difference, and squaring doubles errors, so the widest floats are used.
_MOST_STEPS = 1e-13 / float(np.finfo(np.longdouble).eps)


def wide_solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The x with x matrix = right, refined once."""
    try:
        inverse = np.linalg.inv(matrix.astype(float))
    except np.linalg.LinAlgError:
        raise Declined("the moment equations are singular") from None
    first = right @ inverse
    return first + (right - first @ matrix) @ inverse


def wide_exponential(matrix: np.ndarray, size: float) -> np.ndarray:
    """`size` bounds its eigenvalues."""
    halvings = math.ceil(math.log2(size + 1.0))
    total = term = np.eye(len(matrix), dtype=np.longdouble)
    for order in range(1, 36):
        term = term @ matrix / (order * 2.0**halvings)
        total = total + term
    return np.linalg.matrix_power(total, 2**halvings)


class Closure:
    """For a linear network with constant rates."""

    def __init__(self, network: Network, channels: Sequence[Counted]) -> None:
        self.network, self.channels = network, channels

    def _generator(self, rates: np.ndarray, powers: list[tuple[int, ...]]) -> tuple[np.ndarray, np.ndarray]:
        """Among the unknowns of the timed states; and what those of the instant states become at once."""
        network, species, places = self.network, len(powers[0]), {power: i for i, power in enumerate(powers)}
        values = values_of(network.rates, [*rates, 0.0, *np.eye(species, species + 1, 1)])
        matrix: np.ndarray = np.zeros((len(network.timed), len(powers)) * 2, np.longdouble)
        kept = iter(values[len(network.moves) :])
        for move, rate in zip(network.moves, values, strict=False):
            constant, *at_one = np.broadcast_to(rate, species + 1)
            share, driver = (
                float(next(kept)) if move.thinned >= 0 else 1.0,
                np.eye(species, dtype=int)[np.argmax(at_one)],
            )
            rate, driver = (constant, 0 * driver) if constant else (max(at_one), driver)
            if not (0.0 <= rate < np.inf and 0.0 <= share <= 1.0 and min(at_one) >= 0.0) or (
                share < 1 and not constant
            ):
                raise Declined("the moment equations do not close")
            for old, added in itertools.product(powers, powers) if rate else ():
                ways = np.longdouble(rate) * (old @ driver if driver.any() else 1)
                if ways and (new := places.get(tuple(np.add(old, added) - driver))) is not None:
                    made = math.prod(map(math.comb, move.change + driver, added)) * share ** old[move.thinned]
                    matrix[move.source, places[old], move.target, new] += ways * made
                    matrix[move.source, places[old], move.source, new] -= ways * math.prod(
                        map(math.comb, driver, added)
                    )
        timed = np.repeat(network.timed, len(powers))
        matrix, onward = matrix.reshape(len(timed), -1), np.eye(len(timed), dtype=np.longdouble)[:, timed]
        onward[~timed] = -wide_solve(matrix[~timed][:, ~timed].T, matrix[~timed][:, timed].T).T
        # No moment feeds a lower one. Rounding in the instant states says otherwise, and large counts amplify it.
        degrees = np.resize(np.sum(powers, axis=1), timed.sum())
        return np.where(degrees[:, None] > degrees, 0.0, matrix[timed] @ onward), onward

    def _stationary(self, rates: np.ndarray, powers: list[tuple[int, ...]]) -> np.ndarray:
        matrix, _ = self._generator(rates, powers)
        eigenvalues = np.linalg.eigvals(matrix.astype(float))
        if np.sort(eigenvalues.real)[-2] >= -1e-6 * np.abs(eigenvalues).max():
            raise Declined("the moments do not plainly settle")
        matrix[:, 0] = np.arange(len(matrix)) % len(powers) == 0  # the probabilities sum to 1
        return wide_solve(matrix, np.eye(len(matrix), dtype=np.longdouble)[0])

    def moments(self, query: Query, keys: Sequence[str | int], names: Sequence[str]) -> np.ndarray:
        """At each time, the means of two true counts and of their product. A key is a species or a channel's number."""
        network, units = self.network, np.eye(len(names) + 1, len(names), -1, int)
        powers = [tuple(a + b) for a, b in itertools.combinations_with_replacement(units, 2)]
        if len(powers) * len(network.timed) > _MOST_UNKNOWNS or query.times[-1] == np.inf:
            raise Declined("the moment equations are too many, or the law is stationary")
        matrix, onward = self._generator(query.rates[:, 0], powers)
        fastest = np.abs(np.linalg.eigvals(matrix.astype(float))).max()
        if fastest * query.times[-1] > _MOST_STEPS:
            raise Declined("the moment equations are too stiff")
        if query.before is None:
            ways = np.array([math.prod(map(math.comb, query.counts, power)) for power in powers], np.longdouble)
            start = np.outer(query.weights[:, 0], ways).ravel() @ onward[: len(query.weights) * len(ways)]
        else:
            start = self._stationary(query.before[:, 0], powers)
        weights: np.ndarray = np.zeros((len(network.timed), len(powers), 3))
        first, second = (self.channels[key] if isinstance(key, int) else Counted((names.index(key),)) for key in keys)
        for state in range(len(weights)):
            a, b = (() if state in count.hidden else np.add(count.species, 1) for count in (first, second))
            for column, counted in enumerate((a, b, set(a) & set(b))):
                weights[state, list(counted), column] = 1.0
            for i, j in itertools.product(a, b):
                weights[state, powers.index(tuple(units[i] + units[j])), 2] += 1 + (i == j)
        weights = weights[list(network.timed)].reshape(-1, 3)
        result = np.array([start @ wide_exponential(matrix * time, fastest * time) @ weights for time in query.times])
        if not np.isfinite(result).all():
            raise Declined("the moments overflow")
        return np.maximum(result, 0.0)[..., None]
