"""The law in time under constant rates: by uniformization, or where that has too many steps, by squaring a matrix."""

import math
from collections.abc import Sequence

import numpy as np

from .chain import BAD_RATE, GROUPS, Chain, Evolution, Law, Network, Rates, TooSmall, strong_components, sums, too_large
from .kernels import COMPLEX_STEP, SCALE, series
from .stationary import stationary_law
from .thresholds import check_thresholds

LONGEST_STEP = 400.0  # in jumps of the fastest microstate; exp(400) times the scale is within range
MOST_WORK = 1e10  # edges times jumps of the fastest microstate
MOST_SQUARED = 2500  # microstates
_WORK_OF_A_TRY = 4e8  # what is spent to see whether a law settles that could not be followed to the end
_CUBES_FOR_AN_EDGE = 40.0  # multiplications in a product of matrices that take as long as one edge in one jump
_HOPELESS = 1e-7 * SCALE
_MATRIX_SCALE = 2.0**500
_MOST_SWEEPS = 20_000


class Stepper:
    """A chain in the form that `series` takes. Its laws have the nodes in `order`, the instant ones first."""

    def __init__(self, chain: Chain) -> None:
        self.chain, instant = chain, np.flatnonzero(~chain.timed)
        among = ~chain.timed[chain.sources] & ~chain.timed[chain.targets]
        labels = strong_components(chain.sources[among], chain.targets[among], instant, chain.size)[instant]
        self.order = np.concatenate([instant[np.argsort(-labels, kind="stable")], np.flatnonzero(chain.timed)])
        self.instant, self.places = len(instant), np.argsort(self.order)
        self.sweeps = _MOST_SWEEPS if len(np.unique(labels)) < len(labels) else 1
        # The rate of leaving a node is one more edge, from the node to itself.
        targets = np.concatenate([self.places[chain.targets], self.places])
        self._by_target = np.argsort(targets, kind="stable")
        self.sources = np.concatenate([self.places[chain.sources], self.places])[self._by_target]
        self.targets = targets[self._by_target]
        self._starts = np.searchsorted(self.targets, np.arange(chain.size + 1))
        self.from_timed = self.sources >= self.instant

    def placed(self, law: Law) -> np.ndarray:
        columns = np.zeros((self.chain.size, 1 + GROUPS), self.chain.parameters.dtype)
        columns[self.places[self.chain.nodes(law)]] = law.columns
        return columns

    def law(self, columns: np.ndarray) -> Law:
        nodes = self.order[self.instant :]
        return Law(self.chain.states[nodes], self.chain.counts[:, nodes], columns[..., self.instant :, :])

    def generator(self, rates: Rates) -> Rates:
        """In this order, with the diagonal, and with the weights of instant states as probabilities."""
        chain = self.chain
        totals = np.array([sums(chain.sources, row, chain.size) for row in rates.edges])
        stuck = ~chain.timed & (totals == 0)
        divisors = np.where(chain.timed | stuck, 1.0, totals)
        edges = np.concatenate([rates.edges / divisors[:, chain.sources], -totals * chain.timed], axis=1)
        blocked = (rates.blocked / divisors.real[..., None])[:, self.order]
        return Rates(edges[:, self._by_target], blocked, (rates.bad | stuck)[:, self.order])

    def advanced(
        self, columns: np.ndarray, polynomials: np.ndarray, blocked: np.ndarray, step: complex, terms: int = 0
    ) -> tuple[np.ndarray, float]:
        """The law a step later, and the factor by which cancellation has raised its rounding error.

        Row j of `polynomials` has each edge's coefficient of (t/step)^j. `terms` cuts the series short.
        """
        size, rates = self.chain.size, polynomials * np.where(self.from_timed, step, 1.0)
        shift = 1.02 * max(-rates[0].real.min(), 0.0)
        starts, offsets = self._starts, self.sources
        if len(rates) > 1:
            edges, powers = np.nonzero(rates.T)
            starts, offsets = np.searchsorted(edges, starts), powers * size + offsets[edges]
            rates = rates[powers, edges]
        blocked = blocked * np.where(np.arange(size) < self.instant, 1.0, step.real)[:, None]
        ring, gross = np.zeros(((len(polynomials) + 1) * size, 1 + GROUPS), columns.dtype), np.zeros(size)
        law, options = columns.copy(), (self.instant, self.sweeps, shift, terms or 4000)
        rates = np.ascontiguousarray(rates, columns.dtype).ravel()
        converged = series(starts, offsets, rates, np.ascontiguousarray(blocked), *options, ring, gross, law)
        if not converged and not terms and len(polynomials) == 1:
            raise ValueError("the instant states pass to one another too often before they are left")
        law[: self.instant] = 0.0
        total = law[:, 0].sum() / SCALE
        cancellation = np.max(gross / (np.abs(law[:, 0].real) + 1e-240 * abs(total)))
        return law / total, cancellation if converged else math.inf


def check_doubt(columns: np.ndarray) -> None:
    if (doubt := columns[:, 1:].real.sum(axis=0)).max() > _HOPELESS:
        raise TooSmall(doubt / SCALE)


def _agree(first: np.ndarray, second: np.ndarray, tolerance: float) -> bool:
    """Their derivatives too, to fewer digits."""
    difference, law = first[:, 0] - second[:, 0], second[:, 0]
    near = np.abs(difference.real) <= tolerance * law.real + 1e-303 * SCALE
    allowed = 1e3 * tolerance * (np.abs(law.imag) + COMPLEX_STEP * law.real) + 1e-303 * SCALE * COMPLEX_STEP
    return bool(near.all() and (np.abs(difference.imag) <= allowed).all())


class _Course:
    """The way of one law through time."""

    def __init__(self, chain: Chain, start: Law) -> None:
        self.stepper = Stepper(chain)
        self.edges, blocked, bad = self.stepper.generator(chain.rates)
        if bad.any():
            raise ValueError(BAD_RATE)
        self.blocked, self.fastest = blocked[0], max(-self.edges.real.min(), 1e-300)
        self.start = self.advanced(self.stepper.placed(start), 0.0)
        self.limit: np.ndarray | None = None
        self.is_settled = False

    def advanced(self, columns: np.ndarray, step: float, terms: int = 0) -> np.ndarray:
        return self.stepper.advanced(columns, self.edges, self.blocked, step, terms)[0]

    def has_settled(self, earlier: np.ndarray, columns: np.ndarray) -> bool:
        """Once every ratio to the stationary law is near 1, it stays so."""
        if not _agree(earlier, columns, 1e-13):
            return False
        if self.limit is None:
            chain, law = self.stepper.chain, columns[self.stepper.places, 0] / SCALE
            try:
                self.limit = stationary_law(chain, law, chain.counts[:, law.real.argmax()])[self.stepper.order]
            except ValueError:
                self.limit = np.full_like(columns, np.nan)
        self.is_settled = _agree(columns, self.limit, 2e-13)
        return self.is_settled

    def settled(self, columns: np.ndarray) -> np.ndarray:
        assert self.limit is not None
        return self.limit + columns * (np.arange(1 + GROUPS) > 0)

    def laws(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        edges, size = self.edges.size + 200, self.stepper.chain.size - self.stepper.instant
        jumps = min(self.fastest * float(times[-1]), 1e300)
        squaring = size**3 * min(math.log2(jumps + 2.0), 60.0) / _CUBES_FOR_AN_EDGE + 30.0 * size * edges
        allowed = min(squaring, MOST_WORK) if size <= MOST_SQUARED else MOST_WORK
        if jumps * edges > allowed:
            allowed = max(min(allowed / 4, _WORK_OF_A_TRY), 4.0 * min(size, MOST_SQUARED) * edges)
            if allowed > MOST_WORK / 2 and size > MOST_SQUARED:  # so large a box does not settle within a try
                allowed = -1.0
        laws, unplaced = np.empty((len(times), *self.start.shape), self.start.dtype), np.zeros((len(times), GROUPS))
        columns, now = self.start, 0.0
        for i, time in enumerate(times):
            while now < time:
                if self.fastest * now * edges > allowed:
                    if size > MOST_SQUARED:
                        raise too_large(f"{jumps:.1e} steps on {size:,} microstates or more")
                    laws[i:], unplaced[i:] = self._squared(columns, times[i:] - now)
                    return laws, unplaced
                later = min(time, now + LONGEST_STEP / self.fastest)
                earlier, columns, now = columns, self.advanced(columns, later - now), later
                check_doubt(columns)
                if now < time and self.has_settled(earlier, columns):
                    laws[i:] = self.settled(columns)
                    return laws, unplaced
            laws[i] = columns
        return laws, unplaced

    def _squared(self, columns: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each time is a sum of powers of two. The products are positive, and rows that sum to 1 keep errors small."""
        first, step = self.stepper.instant, 2.0 ** math.floor(-math.log2(self.fastest))
        matrix = np.empty((len(columns) - first,) * 2, columns.dtype)
        met = np.empty((len(matrix), GROUPS))  # the doubt that each microstate gains within the step
        for i in range(len(matrix)):
            unit = np.zeros_like(columns)
            unit[first + i, 0] = SCALE
            moved = self.advanced(unit, step, terms=28)[first:]
            matrix[i], met[i] = moved[:, 0] * (_MATRIX_SCALE / SCALE), moved[:, 1:].real.sum(axis=0) / SCALE
        laws = np.array([self.advanced(columns, rest) for rest in np.fmod(times, step)])
        unplaced, probe = np.zeros((len(times), GROUPS)), columns
        while step <= times[-1]:
            matrix[np.abs(matrix) < 1e-165] = 0.0
            for i in np.flatnonzero(np.fmod(times, 2.0 * step) >= step).tolist():
                unplaced[i] += laws[i, first:, 0].real @ met
                laws[i, first:] = matrix.T @ laws[i, first:] / _MATRIX_SCALE
            earlier, probe, doubt = probe, np.zeros_like(columns), columns[first:, 0].real @ met
            probe[first:] = matrix.T @ columns[first:] / _MATRIX_SCALE
            if doubt.max() > _HOPELESS:
                raise TooSmall(doubt / SCALE)
            step *= 2.0
            if step <= times[-1] and self.has_settled(earlier, probe):
                laws[times >= step], unplaced[times >= step] = self.settled(probe), doubt
                break
            if step <= times[-1]:
                met, matrix = met + matrix.real @ met / _MATRIX_SCALE, matrix @ matrix
                matrix *= _MATRIX_SCALE / matrix.sum(axis=1, keepdims=True)
        return laws, unplaced


def evolve(
    network: Network, parameters: np.ndarray, box: Sequence[int], start: Law, times: np.ndarray, at: float = 0.0
) -> Evolution:
    """With the rates that hold at the time `at`."""
    chain = Chain(network, parameters, box, start, at)
    course = _Course(chain, start)
    if len(times) * course.start.size > 2**27:
        raise too_large(f"{len(times):,} times on {len(course.start):,} microstates or more")
    laws, unplaced = course.laws(times)
    if course.is_settled and parameters.dtype.kind != "c":
        # A settled law gathers no more doubt, yet the flow through the walls goes on.
        check_thresholds(chain, laws[-1, course.stepper.places], times[-1])
    return Evolution(course.stepper.law(laws), unplaced, course.is_settled)
