"""The law under rates that vary in time. Between switches, they are polynomials on panels that adapt to them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from ..jets import values_of
from .chain import BAD_RATE, GROUPS, Chain, Evolution, Law, Network, occupied, too_large
from .kernels import COMPLEX_STEP
from .switches import Switches, TimeFormulas
from .transient import LONGEST_STEP, MOST_WORK, Stepper, check_doubt, evolve

MOST_PANELS = 20_000
_LEAST_PANELS = 24
_DEGREE = 11
_BINOMIALS = np.array([[math.comb(n, k) for n in range(_DEGREE + 1)] for k in range(_DEGREE + 1)])
_MOST_CANCELLATION = 30.0


def _parts(values: np.ndarray) -> np.ndarray:
    """The sizes of the rates and of their derivatives, on a new axis before the last."""
    return np.abs(np.stack([values.real, values.imag], axis=-2))


class _Panels:
    """Follows a law through smooth rates."""

    def __init__(self, stepper: Stepper, end: float, probes: np.ndarray) -> None:
        self.stepper, self.end, self.tried = stepper, end, 0
        angles = np.pi * np.arange(_DEGREE + 1) / _DEGREE
        self.nodes = (1.0 - np.cos(angles)) / 2.0
        self.to_chebyshev = np.linalg.inv(np.polynomial.chebyshev.chebvander(-np.cos(angles), _DEGREE))
        powers = [Chebyshev.basis(j, [0, 1]).convert(kind=Polynomial).coef for j in range(_DEGREE + 1)]
        self.to_powers = np.array([np.pad(row, (0, _DEGREE + 1 - len(row))) for row in powers]).T
        self.lasting = -self._edges(end * self.nodes[1:]).real.min(axis=1).max()  # the fastest rate but for pulses
        # Of each rate and of its derivative. No error is allowed that is more than a rounding of these.
        self.largest = np.max(
            [_parts(self._edges(part)).max(axis=0) for part in np.array_split(probes, len(probes) // 32 + 1)], axis=0
        )

    def _edges(self, times: np.ndarray) -> np.ndarray:
        return self.stepper.generator(self.stepper.chain.rates_at(times)).edges

    def _roundings(self, first: float, last: float) -> np.ndarray:
        """The rounding errors of the formulas: what a fit leaves on a sliver, where a smooth function leaves nothing.

        A formula that does not move there has no digits left for its change.
        """
        width, errors = 1e-4 * (last - first), []
        for begin in (first, (first + last) / 2.0, last - width):
            values = self._edges(begin + width * self.nodes)
            errors.append(_parts(self.to_chebyshev[1:] @ (values - values[0])))
        return np.where(np.any(errors, axis=(0, 1)), 8.0 * np.max(errors, axis=0)[-6:].max(axis=0), np.inf)

    def _harmless(self, columns: np.ndarray, step: float) -> np.ndarray:
        """For each rate and its derivative, an error whose flow is nothing beside what its target holds."""
        law = columns[:, 0].real
        ratios = law[self.stepper.targets] / np.maximum(law[self.stepper.sources], 1e-300) * self.stepper.from_timed
        return np.outer([1e-19, 1e-19 * COMPLEX_STEP], ratios / step)

    def _fitted(
        self, edges: np.ndarray, columns: np.ndarray, first: float, last: float
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Chebyshev coefficients without those that are noise, or None if the last ones are not.

        Also the error of each rate that is allowed only for being harmless to this law.
        """
        series, size = self.to_chebyshev @ (edges - edges[0]), _parts(edges).max(axis=0)
        sizes, waived = _parts(series), np.zeros_like(size)
        noise, left = 1e-15 * (size + last / (last - first) * sizes[1]) + 1e-320, sizes[-2:].max(axis=0) / 2.0
        most = noise + 1e-12 * size + 1e-15 * self.largest
        if (left > noise).any() and (left <= most).all():
            harmless = np.minimum(self._harmless(columns, last - first), most)
            if (left > np.maximum(noise, harmless)).any():
                noise = np.where(left > noise, np.clip(self._roundings(first, last), noise, most), noise)
            waived = np.where(left > noise, harmless, 0.0)
            noise = np.maximum(noise, waived)
        if (left > noise).any():
            return None, waived
        kept = sizes > 0.25 * noise
        kept[0] = True
        series = series.real * kept[:, 0] + (1j * series.imag * kept[:, 1] if edges.dtype.kind == "c" else 0.0)
        series[0] += edges[0]
        return series, waived

    def advanced(self, columns: np.ndarray, now: float, end: float) -> np.ndarray:
        """The rates are read just within the interval, for a switch may stand at either end."""
        stepper, longest = self.stepper, end / _LEAST_PANELS
        inside, step = (now * (1.0 + 1e-13) + 1e-300, end * (1.0 - 1e-13)), longest
        while now < end:
            later = min(now + step, end)
            step, self.tried = later - now, self.tried + 1
            # At an end, the panel's nodes are moved in together, and its polynomial reaches out again.
            first, last = max(now, min(inside[0], now + step / 4)), min(later, max(inside[1], later - step / 4))
            edges, blocked, bad = stepper.generator(stepper.chain.rates_at(first + (last - first) * self.nodes))
            fastest, is_least = max(-edges.real.min(), 1e-300), step <= 1e-15 * max(later, 1e-15 * end)
            if self.tried > MOST_PANELS or min(fastest, self.lasting) * (self.end - now) * edges.shape[1] > MOST_WORK:
                raise too_large(f"too many steps in time on {stepper.chain.size:,} microstates")
            if fastest * step > LONGEST_STEP / 2 and not is_least:
                step = LONGEST_STEP / 3 / fastest
                continue
            moved, cancellation = columns, np.inf
            if is_least:
                moved, cancellation = stepper.advanced(columns, edges[-1:], blocked[-1], step)
            else:
                series, waived = self._fitted(edges, columns, first, last)
                if series is not None:
                    polynomials = self._stretched((now - first) / (last - first), step / (last - first)) @ series
                    moved, cancellation = stepper.advanced(columns, polynomials, blocked.max(axis=0), step)
                    if waived.any() and (waived > 1e3 * self._harmless(moved, step)).any():
                        cancellation = np.inf
            if not cancellation <= _MOST_CANCELLATION and not is_least:
                step /= 2.0
                continue
            if self._reaches(bad.max(axis=0), moved):
                raise ValueError(BAD_RATE)
            columns, now = moved * (moved[:, :1].real >= 0.0), later
            self.largest = np.maximum(self.largest, _parts(edges).max(axis=0))
            step = min(step * (1.6 if cancellation < 4.0 else 1.0), longest)
            check_doubt(columns)
        return columns

    def _stretched(self, origin: float, length: float) -> np.ndarray:
        """From Chebyshev coefficients in x to powers of y, where x = origin + length y."""
        powers = np.arange(_DEGREE + 1)
        return (
            _BINOMIALS * length ** powers[:, None] * origin ** np.maximum(powers - powers[:, None], 0)
        ) @ self.to_powers

    def _reaches(self, bad: np.ndarray, columns: np.ndarray) -> bool:
        """An instant node holds nothing, so those that lead to it are asked."""
        chain, places = self.stepper.chain, self.stepper.places
        bad = bad[places]
        if bad.any():
            bad[chain.sources[(bad & ~chain.timed)[chain.targets]]] = True
        return bool(columns[places[bad], 0].real.any())


def _with_marks(stops: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Without those that all but coincide with a stop or with one another."""
    marks = marks[np.diff(marks, prepend=0.0) > 1e-11 * marks]
    is_apart = np.searchsorted(stops, marks * (1.0 - 1e-11)) == np.searchsorted(stops, marks * (1.0 + 1e-11))
    return np.union1d(stops, marks[is_apart])


def _check_poles(chain: Chain, times: np.ndarray, end: float) -> None:
    """Beside each time, a rate that still rises where floats end must add nothing over what is left."""
    gaps = np.outer([1.0, -1.0], np.maximum(1e-14 * times, 1e-30 * end)).ravel()
    times, counts = np.tile(times, 2), chain.counts[:, :: chain.size // 8 + 1].astype(float)
    inside = (times + gaps > 0.0) & (times + gaps < end)
    times, gaps = times[inside, None], gaps[inside, None]
    near, far = (values_of(chain.network.rates, [*chain.parameters.real, times + k * gaps, *counts]) for k in (1, 100))
    for rate, further in zip(near, far, strict=True):
        if (is_pole := (rate * np.abs(gaps) > 1e-11) & (rate > 2.0 * further) & (further > 0.0)).any():
            when = times[is_pole.any(axis=1)].min()
            raise ValueError(f"a rate is infinite at the time {when:g}: its integral diverges, or converges too slowly")


class Schedule(NamedTuple):
    """How a network's rates depend on time. Its `evolve` is an `Evolve`."""

    formulas: TimeFormulas
    is_smooth: bool  # whether the rates change between the switches too

    def evolve(
        self, network: Network, parameters: np.ndarray, box: Sequence[int], start: Law, times: np.ndarray
    ) -> Evolution:
        stepper = Stepper(Chain(network, parameters, box, start, None))
        conditions = Switches(self.formulas, stepper, times[-1])
        switches, marks = conditions.found()
        stops = np.union1d(times, switches)
        if self.is_smooth:
            _check_poles(stepper.chain, np.concatenate([[0.0], stops, marks]), times[-1])
            stops = _with_marks(stops, marks)
            panels = _Panels(stepper, times[-1], stops[:: len(stops) // 64 + 1])

        edges, blocked, _ = stepper.generator(stepper.chain.rates_at(np.zeros(1)))
        columns = stepper.advanced(stepper.placed(start), edges, blocked[0], 0.0)[0]
        now, doubt, is_settled, has_derivative, laws, unplaced = 0.0, np.zeros(GROUPS), False, True, [], []
        for stop in np.union1d(0.0, stops):
            if stop > now and self.is_smooth:
                columns = panels.advanced(columns, now, stop)
            elif stop > now:
                law = occupied(stepper.law(columns))
                piece = evolve(network, parameters, box, law, np.array([stop - now]), (now + stop) / 2.0)
                columns = stepper.placed(occupied(piece.law._replace(columns=piece.law.columns[0])))
                doubt, is_settled = doubt + piece.unplaced[0], is_settled or piece.is_settled
            now = stop
            if stop in times:
                gain = conditions.gain(columns, stop, is_last=True) if has_derivative else None
                laws.append(columns + (complex(0.0, math.nan) if gain is None else gain))
                unplaced.append(doubt)
            if stop == 0.0 or stop in switches:
                gain = conditions.gain(columns, stop)
                columns, has_derivative = (columns, False) if gain is None else (columns + gain, has_derivative)
        midpoints = tuple(stops - np.diff(stops, prepend=0.0) / 2.0)
        return Evolution(stepper.law(np.array(laws)), np.array(unplaced), is_settled, midpoints)
