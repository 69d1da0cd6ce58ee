"""Where simulated paths start: their extrinsic variables, their first state and counts, and their burn-in."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .given_starts import check_start_weights, whole_counts
from .sampling import beta_draws, gamma_draws

# An entry of the matrix of the first moments E[count; state]: from a state, to a state, from a count, to a count, and
# the rate. The count 0 is the constant 1, and the species follow it.
Term = tuple[int, int, int, int, ArrayLike]
Generators = Callable[[], np.random.Generator]  # each call gives a new one, so that no draw depends on the path count


class Promoter(NamedTuple):
    """With several copies, a state of the simulator says which state each is in."""

    states: tuple[str, ...]  # those of one copy
    occupancies: tuple[tuple[int, ...], ...]  # for each state of the simulator, in ascending order
    instant: tuple[int, ...] = ()  # of the simulator


def as_rows(entries: Sequence[ArrayLike]) -> np.ndarray:
    """Each is one number, or one for each path."""
    rows = np.empty((len(entries), max(map(np.size, entries), default=1)))
    for row, entry in zip(rows, entries, strict=True):
        row[:] = entry
    return rows


def extrinsic_draws(distribution: str, a: float, b: float, paths: int, rng: np.random.Generator) -> np.ndarray:
    if not (0 < a < np.inf and 0 < b < np.inf):
        raise ValueError(f"{distribution}({a:g}, {b:g}) is no distribution: both must be positive")
    if distribution == "lognormal":
        variance = np.log1p(b * b)
        return a * np.exp(np.sqrt(variance) * rng.standard_normal(paths) - variance / 2)
    return gamma_draws(a, (paths,), rng) * b if distribution == "gamma" else beta_draws(a, b, (paths,), rng)


def given_start(promoter: Promoter, species: Sequence[str], given: Mapping[int, float]) -> tuple[list[float], ...]:
    """The weights of one copy's states, and the counts. With no state named, it is the first timed one."""
    states = len(promoter.states)
    if min(given, default=states) >= states:
        given = {**given, next(x[0] for at, x in enumerate(promoter.occupancies) if at not in promoter.instant): 1}
    entries = [given.get(at, 0) for at in range(states + len(species))]
    return entries[:states], entries[states:]


def first_microstates(
    promoter: Promoter, species: Sequence[str], start: tuple[Sequence[ArrayLike], ...], paths: int, new: Generators
) -> np.ndarray:
    """A row for each path, or one for all: the state, then the counts."""
    weights, counts = map(as_rows, start)
    counts = whole_counts(species, counts, 2**52)
    check_start_weights(weights)
    copies = len(promoter.occupancies[0])
    if weights.shape[1] == 1 and np.count_nonzero(weights) == 1:
        kinds, which = np.full((1, copies), weights.argmax()), np.zeros(1, int)
    else:
        edges = (np.cumsum(weights, axis=0) / weights.sum(axis=0))[:-1].T
        drawn = np.sort((new().random((paths, copies, 1)) >= edges[:, None, :]).sum(axis=2), axis=1)
        kinds, which = np.unique(drawn, axis=0, return_inverse=True)
    if not set(map(tuple, kinds.tolist())) <= set(promoter.occupancies):
        raise ValueError("start: several copies start in instant states only if the model's own start says so")
    states = np.array([promoter.occupancies.index(tuple(kind)) for kind in kinds.tolist()], int)[which.ravel()]
    return as_rows([states, *counts]).T


def burn_in(promoter: Promoter, species: int, terms: Sequence[Term]) -> np.ndarray:
    """A time after which a linear model is stationary to about 1e-15, whatever its start.

    Two runs differ only until their states meet and the molecules from before then are gone. The first moments bound
    the probability that they still do, and decay with the eigenvalues of their matrix.
    """
    rates = np.broadcast_arrays(*(term[-1] for term in terms), [0.0])
    states, width = len(promoter.occupancies), species + 1
    matrix = np.zeros((len(rates[0]), states * width, states * width))
    for (source, target, old, new, _), rate in zip(terms, rates, strict=False):
        matrix[:, source * width + old, target * width + new] += rate
    instant = np.repeat(np.isin(np.arange(states), promoter.instant), width)
    timed = matrix[:, ~instant]
    if instant.any():
        passing = matrix[:, instant]
        onward = -np.linalg.pinv(passing[:, :, instant]) @ passing[:, :, ~instant]
        timed = timed[:, :, ~instant] + timed[:, :, instant] @ onward
    decays = np.sort(-np.linalg.eigvals(timed).real, axis=1)  # the first is the 0 of the stationary state
    gap, rounding = decays[:, 1], 1e-12 * np.abs(timed).max(axis=(1, 2))
    if not (gap > rounding).all() or (decays[:, 0] < -rounding).any():
        raise ValueError("before time 0 the model has no stationary law, or several")
    return (36 + 2 * (states + species)) / gap
