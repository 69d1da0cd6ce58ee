"""Whether a channel has probability past the end of a table. A light mode may lie behind a valley of any depth, so
neither the table's last entries nor its sum can tell."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..routes import Query, Route

_UNSEEN = 1e-300  # a route may give 0 for such a probability
_NEGLIGIBLE = 1e-295
_FARTHEST = 1e9  # times the table's top


class Tail(NamedTuple):
    """The sum of P(n) (n / top)^order over the counts n past `top`, up to `most`; and how large it may be."""

    channel: int
    top: int
    allowed: np.ndarray  # for each time
    order: int = 0
    most: float = math.inf


def is_heavy(route: Route, query: Query, tail: Tail) -> bool:
    """Whether the tail may be larger than is allowed. The query counts only its channel, and has no derivatives."""
    tail = tail._replace(allowed=np.maximum(tail.allowed, _NEGLIGIBLE))
    if not query.captures[tail.channel, 0]:
        return False
    return _on_a_box(route, query, tail) if hasattr(route, "expectation") else _by_thinning(route, query, tail)


def _on_a_box(route: Any, query: Query, tail: Tail) -> bool:
    """The box grows until the mean of a reward is sure, so the reward lies on the tail and on the wall before it."""
    counted, capture = route.channels[tail.channel], query.captures[tail.channel, 0]
    # A batch that would leave the box stays far from its wall, so the table itself must have room for some.
    if any(4 * move.change[species] > max(tail.top, 4) for move in route.network.moves for species in counted.species):
        return True
    offset, largest = 1e10 * tail.allowed, [0.0]  # the offset spares the box any digits of a negligible tail

    def reward(states: np.ndarray, counts: np.ndarray) -> np.ndarray:
        true = counts[list(counted.species)].sum(axis=0) * ~np.isin(states, counted.hidden)
        largest[0] = true.max()
        if largest[0] <= tail.top:
            return offset[:, None] + (true == largest[0])
        weight = np.minimum(np.maximum(capture * true / tail.top, 1.0) ** tail.order, 1e100)
        return offset[:, None] + _chance_to_exceed(tail.top, true, capture) * weight

    means = route.expectation(query, reward)[:, 0, 0]
    return bool(largest[0] > tail.top and (means - offset > tail.allowed).any())


def _chance_to_exceed(top: int, counts: np.ndarray, capture: float) -> np.ndarray:
    """Chernoff's bound on the chance that more than `top` of so many molecules are captured."""
    least = top + 1.0
    missed = np.maximum(counts - least, 0.0)
    of_missed = np.where(missed > 0.0, missed * np.log((1.0 - capture) * counts / missed), 0.0)
    bound = np.exp(least * np.log(capture * counts / least) + of_missed)
    return np.where(capture * counts >= least, 1.0, bound * (counts >= least))


def _by_thinning(route: Route, query: Query, tail: Tail) -> bool:
    """A short table of the thinned count Y sees far: P(X = n) is at most P(Y = k) / P(Y = k | X = n), for every k."""
    top, allowed = tail.top + 1.0, np.log(tail.allowed)[:, None]
    end = max(min(tail.most, _FARTHEST * top), top)
    counts, size = np.rint(np.geomspace(top, end, 2 + int(8 * math.log(end / top)))), 32
    while True:
        # The bound is best for the least share that floats allow, which makes it Markov's for factorial moments.
        farthest, room = counts[-1], math.log(_NEGLIGIBLE) - min(allowed.min(), 0.0)
        share = min(size / farthest, size / top * math.exp(room / size), 0.97)
        tops = tuple(size * (channel == tail.channel) for channel in range(len(query.tops)))
        table = route.table(query._replace(captures=share * query.captures, tops=tops))
        logs, given = np.log(table.reshape(len(table), -1) + _UNSEEN), _log_binomial(counts, share, size)
        excess = ((logs - allowed).max(axis=0) - given).min(axis=1) + tail.order * np.log(counts / top)
        counts = counts[(excess > 0.0) & ((logs.max(axis=0) - given).min(axis=1) > math.log(_NEGLIGIBLE))]
        if not len(counts):
            return False
        is_stuck = counts[-1] > farthest / 2.0
        if is_stuck and size >= 2 * top:
            return True
        if is_stuck or size < top:
            size = min(4 * size, 2 * int(top))


def _log_binomial(counts: np.ndarray, share: float, size: int) -> np.ndarray:
    """For each count, the logarithms of the chances to keep 0 to `size` of it."""
    kept = np.arange(size)
    steps = np.log(np.maximum(counts[:, None] - kept, 0.0) / (kept + 1.0) * (share / (1.0 - share)))
    return np.cumsum(np.column_stack([counts * math.log1p(-share), steps]), axis=1)
