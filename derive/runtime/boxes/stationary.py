"""The stationary law on a box, from the time that is spent at each microstate between two visits to a root."""

import functools

import numpy as np

from ..routes import Declined
from .chain import GROUPS, Chain, sums, too_large
from .kernels import BLOCK, SCALE, eliminate, occupy, sweep

MOST_BAND = 2**26
MOST_OPERATIONS = 6e10
MOST_SWEPT = 2e9  # edges times sweeps
_QUICK_OPERATIONS = 4e9  # of an elimination that is not worth an iteration's try
_LEAST_SWEEPS = 200
_SWEEPS_OF_A_TERM = 12  # whole periods, for a cycle of a few states
_ROOTS_TRIED = 12
NOT_UNIQUE = "the stationary law is not unique; `start` chooses one"


class _Elimination:
    """Of the chain in which every jump to a root is an exit."""

    def __init__(self, chain: Chain, rates: np.ndarray, is_root: np.ndarray, most: float = MOST_OPERATIONS) -> None:
        size = -(-chain.size // BLOCK) * BLOCK
        lows, highs = np.arange(size), np.arange(size)
        np.minimum.at(lows, chain.sources, chain.targets)
        np.maximum.at(highs, chain.sources, chain.targets)
        lows = np.repeat(np.minimum.accumulate(lows[::-1])[::-1][::BLOCK], BLOCK)
        highs = np.repeat(highs.reshape(-1, BLOCK).max(axis=1) // BLOCK * BLOCK + BLOCK, BLOCK)
        ends, rows = np.cumsum(highs - lows), np.arange(size)
        if ends[-1] > MOST_BAND or ((highs - rows) * (rows - lows)).sum(dtype=float) > most:
            raise too_large(f"the elimination of {chain.size:,} microstates or more")
        origins, at_root = ends - highs, np.flatnonzero(is_root[chain.targets] | is_root[chain.sources])
        exits = sums(chain.sources[at_root], rates[at_root], size)
        exits[chain.size :] = exits[: chain.size][is_root] = 1.0
        inner = rates.copy()
        inner[at_root] = 0.0
        self._size, self._band = size, (sums(origins[chain.sources] + chain.targets, inner, ends[-1]), origins)
        self._bounds = lows, highs
        eliminate(*self._band, *self._bounds, exits)

    def times(self, entering: np.ndarray, _tolerance: float = 0.0) -> np.ndarray:
        """`entering` is one vector, or has a row for each."""
        spent = np.zeros((*entering.shape[:-1], self._size), self._band[0].dtype)
        spent[..., : entering.shape[-1]] = entering
        if spent.any():
            occupy(*self._band, *self._bounds, spent.ravel())
        return spent[..., : entering.shape[-1]]


class _Iteration:
    """The same times, as a sum over Gauss-Seidel sweeps. Its terms are positive, so the tails keep their digits.

    Once each term is between two multiples of the one before, so are all later ones (Collatz and Wielandt), and that
    bounds the rest of the sum. Where it is too slow, the elimination takes over.
    """

    def __init__(self, chain: Chain, rates: np.ndarray, is_root: np.ndarray) -> None:
        self._eliminated = functools.cache(lambda: _Elimination(chain, rates, is_root))
        self._leaving = np.where(is_root, 1.0, sums(chain.sources, rates, chain.size))
        inner = np.flatnonzero(~is_root[chain.targets] & ~is_root[chain.sources])
        inner = inner[np.argsort(chain.sources[inner], kind="stable")]
        sources = chain.sources[inner]
        starts = np.searchsorted(sources, np.arange(chain.size + 1))
        self._edges = starts, chain.targets[inner], rates[inner] / self._leaving[sources]
        self._sweeps = int(MOST_SWEPT / (len(inner) + 4 * chain.size))

    def times(self, entering: np.ndarray, tolerance: float = 1e-14) -> np.ndarray:
        if entering.ndim > 1:
            return np.array([self.times(row, tolerance) for row in entering])
        waiting = entering.astype(self._leaving.dtype)
        total, earlier = np.zeros((2, len(waiting)), waiting.dtype)
        for _ in range(self._sweeps // _SWEEPS_OF_A_TERM if self._sweeps >= _LEAST_SWEEPS else 0):
            term = np.zeros_like(total)
            for _ in range(_SWEEPS_OF_A_TERM):
                sweep(*self._edges, waiting, term)
            total += term
            if (rest := _rest(earlier, term, total, tolerance)) is not None:
                return (total + rest) / self._leaving
            earlier = term
        self._sweeps = 0
        return self._eliminated().times(entering)


def _rest(earlier: np.ndarray, term: np.ndarray, total: np.ndarray, tolerance: float) -> np.ndarray | None:
    """The sum of all later terms; None unless it is known to that share of each total."""
    if not (live := term.real > 1e-250).any():
        return 0.0 * term
    ratios = term.real[live] / earlier.real[live]
    low, high = ratios.min() - 2e-16, ratios.max() + 2e-16
    if not (high < 1.0 and (high / (1.0 - high) - low / (1.0 - low)) * (term / total).real[live].max() <= tolerance):
        return None
    ratio = term.sum() / earlier.sum()
    return term * ratio / (1.0 - ratio)


def _solver(chain: Chain, rates: np.ndarray, is_root: np.ndarray) -> _Elimination | _Iteration:
    """A third species, or a division, fills the band in."""
    if len(chain.box) < 3 and all(move.thinned < 0 for move in chain.network.moves):
        return _Elimination(chain, rates, is_root)
    try:
        return _Elimination(chain, rates, is_root, _QUICK_OPERATIONS)
    except Declined:
        return _Iteration(chain, rates, is_root)


def _largest(classes: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """The best node of each closed class."""
    best = np.full(classes.max() + 2, -np.inf)
    np.maximum.at(best, classes, merit)
    nodes, winners = np.zeros(len(best), np.int64), np.flatnonzero(merit == best[classes])
    nodes[classes[winners]] = winners
    return nodes[:-1]


def stationary_law(chain: Chain, start: np.ndarray | None, likely: np.ndarray) -> np.ndarray:
    """The four columns. A `start` has the probability of each node, and without one the law must be unique.

    But a wall may make a closed class. So those that touch one get equal weights, and the caller reads their doubt.
    `likely` are counts near the mode, where a root keeps the ratios in range and the doubt small.
    """
    rates, classes = chain.rates.edges[0], chain.closed_classes
    blocked = chain.rates.blocked[0].T[: len(chain.box)].copy()  # a row for each group that has a species
    number, inside = classes.max() + 1, classes >= 0
    if np.count_nonzero(np.bincount(classes[inside & chain.timed])) < number:
        raise ValueError("there is no stationary law, for an instant state is never left")
    if start is None and number - len(np.unique(classes[inside & blocked.any(axis=0)])) > 1:
        raise ValueError(NOT_UNIQUE)
    roots = _largest(classes, -np.abs(chain.counts - likely[:, None]).sum(axis=0) - 0.5 * ~chain.timed)
    for _ in range(_ROOTS_TRIED):
        is_root = np.zeros(chain.size, bool)
        is_root[roots] = True
        elimination, leaving = _solver(chain, rates, is_root), np.flatnonzero(is_root[chain.sources])
        spent = elimination.times(SCALE * (sums(chain.targets[leaving], rates[leaving], chain.size) + is_root))
        merit = np.nan_to_num(spent.real, nan=1e308, posinf=1.7e308) * chain.timed
        # A box that is far too small shows that with any root.
        if merit.max() < 1e3 * SCALE or (merit.max() < 1e200 and merit @ blocked.sum(axis=0) > 1e30 * SCALE):
            break
        roots = _largest(classes, merit)
    else:
        raise ValueError("the parts of the stationary law are joined too rarely for floating point")
    columns = np.zeros((chain.size, 1 + GROUPS), rates.dtype)
    columns[:, 0] = spent
    exits = np.maximum(sums(classes[chain.sources[leaving]], rates[leaving].real, number), 1e-300)
    flows = spent.real * blocked
    for group, (flow, doubt) in enumerate(zip(flows, elimination.times(flows * ~is_root, 1e-2), strict=True)):
        columns[:, 1 + group] = doubt.real
        # The first stay at the root is in doubt too, for a burst that was cut short may end there at once.
        arrivals = sums(classes[inside], flow[inside], number)
        columns[roots, 1 + group] = np.where(flow[roots] > 0.0, SCALE, np.minimum(arrivals / exits, SCALE))
    weights = np.full(number, 1.0 / number)
    if start is not None and start[~inside].any():
        passing = elimination.times(start * ~inside) * ~inside
        start = start + sums(chain.targets, passing[chain.sources] * rates, chain.size)
        columns[:, 1:] += np.outer(spent.real, np.fmin(passing.real @ chain.rates.blocked[0], 1.0))
    if start is not None:
        weights = sums(classes[inside], start[inside], number) if number > 1 else np.ones(1)
    totals = sums(classes[inside], (spent * chain.timed)[inside], number) / SCALE
    return columns * np.where(inside & chain.timed, (weights / totals)[classes], 0.0)[:, None]
