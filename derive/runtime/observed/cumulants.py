"""Means and covariances in time where molecules act alone, also where a law is far narrower than its mean.

A covariance is then no longer taken as a difference, but from an equation of its own. With an indicator for each
state, every rate is linear in y = (1, indicators, counts), so that y' = A y and C' = A C + C A^T + D y. The first
state's indicator is left out, as 1 less the others.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..boxes.chain import Counted
from ..boxes.closure import Closure, wide_exponential, wide_solve
from ..jets import values_of
from ..routes import Declined, Query

# A covariance over the raw moment: below the first it has its own equation, and below the second nothing else will do.
_NARROW, _LOST = 1e-3, 1e13 * float(np.finfo(np.longdouble).eps)
_LARGE = 1e4  # the rounding errors of the raw moments grow with the counts


class Cumulants(Closure):
    def cumulants(self, query: Query, keys: Sequence[str | int], names: Sequence[str]) -> np.ndarray:
        """At each time, the mean of each of one or two true counts, and with two, their covariance."""
        first, second, both = self.moments(query, (keys[0], keys[-1]), names)[..., 0].T
        result = np.column_stack([first, second, both - first * second])
        spread = np.abs(result[:, 2]) / both if len(keys) == 2 else np.ones(len(both))
        if (spread < _NARROW).any() or np.maximum(first, second).max() > _LARGE or self._is_fast(query):
            counted = [self.channels[key] if isinstance(key, int) else Counted((names.index(key),)) for key in keys]
            with suppress(Declined):
                central = self._central(query, (counted[0], counted[-1]))
                # A small mean is better as it is, for 1 less the other indicators may cancel.
                is_better = (spread < _NARROW) | (central[:, :2].max(axis=1) > _LARGE)
                result[is_better], spread[is_better] = central[is_better], 1.0
        if (spread < _LOST)[query.times > 0.0].any():
            raise Declined("the variance is lost in the difference")
        return result if len(keys) == 2 else result[:, :1]

    def _is_fast(self, query: Query) -> bool:
        """Whether a reaction may have fired so often that the raw moments do not even show that they are large."""
        eras = [query.rates] if query.before is None else [query.rates, query.before]
        return any(
            self._factors(rates[:, 0], len(query.counts)).max(initial=0.0) * query.times[-1] > _LARGE for rates in eras
        )

    def _factors(self, rates: np.ndarray, species: int) -> np.ndarray:
        """Each move's constant rate, then its rate for a molecule of each species."""
        values = values_of(self.network.rates, [*rates, 0.0, *np.eye(species, species + 1, 1)])
        factors = np.array([np.broadcast_to(value, species + 1) for value in values], np.longdouble).reshape(
            -1, species + 1
        )
        factors[:, 1:] -= factors[:, :1]
        return factors

    def _central(self, query: Query, counted: Sequence[Counted]) -> np.ndarray:
        timed, weights = np.array(self.network.timed), query.weights[:, 0]
        if any(count.hidden for count in counted) or any(move.thinned >= 0 for move in self.network.moves):
            raise Declined("the counts are not linear in the indicators")
        states, size = timed.sum(), timed.sum() + len(query.counts)
        rows, columns = np.add(np.triu_indices(size - 1), 1)  # the unknowns are y, and these entries of C
        matrix = self._equations(query.rates[:, 0], size, rows, columns)
        start: np.ndarray = np.zeros(len(matrix), np.longdouble)
        if query.before is not None:
            earlier = self._equations(query.before[:, 0], size, rows, columns)
            start[0], start[1:] = 1.0, -wide_solve(earlier[1:, 1:].T, earlier[1:, 0])
        elif weights[~timed[: len(weights)]].any():
            raise Declined("the start is in an instant state")
        else:
            shares = np.pad(weights[timed[: len(weights)]], (0, len(query.counts))).astype(np.longdouble)
            products = np.outer(shares, shares) * (1.0 - np.eye(size))
            start[:size] = [1.0, *shares[1:states], *query.counts]
            start[size:] = (np.diag(products.sum(axis=1)) - products)[rows, columns]
        a, b = (np.isin(np.arange(size) - states, count.species) * 1.0 for count in counted)
        results = np.zeros((3, len(matrix)))
        results[:2, :size], results[2, size:] = (a, b), a[rows] * b[columns] + a[columns] * b[rows] * (rows != columns)
        fastest = 2.0 * np.abs(np.linalg.eigvals(matrix[:size, :size].astype(float))).max()
        return np.array([results @ wide_exponential(matrix * time, fastest * time) @ start for time in query.times])

    def _equations(self, rates: np.ndarray, size: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        drift, noise = self._drift_and_noise(rates, size)
        matrix: np.ndarray = np.zeros((size + len(rows),) * 2, np.longdouble)
        entries = np.zeros((size, size, len(rows)))
        entries[rows, columns] = entries[columns, rows] = np.eye(len(rows))
        moved = np.tensordot(drift, entries, 1)
        matrix[:size, :size], matrix[size:, :size] = drift, noise[rows, columns]
        matrix[size:, size:] = moved[rows, columns] + moved[columns, rows]
        return matrix

    def _drift_and_noise(self, rates: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """A and D. Their last axis is for the entry of y that a rate is in proportion to."""
        network, timed = self.network, np.array(self.network.timed)
        states, factors = timed.sum(), self._factors(rates, size - timed.sum())
        steps, squares = self._jumps(factors[:, 0])
        leaves = np.flatnonzero(timed)[:, None] == [move.source for move in network.moves]
        both = np.einsum("sm,mf,mij->sijf", leaves, factors, np.concatenate([steps[:, None], squares], axis=1))
        if (both[..., 1:] != both[:1, ..., 1:]).any():
            raise Declined("a molecule's reactions depend on the state")
        by_state = np.moveaxis(both[..., 0], 0, -1)
        by_state = by_state - by_state[..., :1] * (np.arange(states) > 0)
        joined = np.concatenate([by_state, both[0, ..., 1:]], axis=-1)
        return joined[0], joined[1:]

    def _jumps(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each move, with all that follows in instant states, the mean of the change of y and of its square."""
        timed, moves = np.array(self.network.timed), self.network.moves
        sources, targets = np.array([(move.source, move.target) for move in moves]).T
        places = np.zeros((len(timed), timed.sum()))
        places[timed, 1:] = np.eye(timed.sum())[:, 1:]
        steps = np.column_stack([places[targets] - places[sources], [move.change for move in moves]])
        leaves, enters = (np.flatnonzero(~timed)[:, None] == ends for ends in (sources, targets))
        exits = (leaves * weights) @ (1.0 * leaves - enters).T  # a loop adds nothing, so nothing is subtracted

        def following(own: np.ndarray) -> np.ndarray:
            sums = (leaves * weights) @ own.reshape(len(moves), -1)
            return (enters.T @ wide_solve(exits.T, sums.T).T).reshape(own.shape)

        later = following(steps)
        squares = steps[:, :, None] * (steps + later)[:, None] + later[:, :, None] * steps[:, None]
        return steps + later, squares + following(squares)
