"""The law under rates that vary in time. Between switches, they are polynomials on panels that adapt to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from ..jets import ListFormula, values_of
from .chain import BAD_RATE, GROUPS, Chain, Evolution, Law, Network, occupied, too_large
from .transient import LONGEST_STEP, MOST_WORK, Stepper, check_doubt, evolve

MOST_SWITCHES = 10_000
MOST_PANELS = 20_000
_SAMPLES = 4096  # times at which the conditions are first tested
_LEAST_PANELS = 24  # so that a smooth pulse is not stepped over
_DEGREE = 11
_MOST_CANCELLATION = 30.0


class _Panels:
    """Follows a law through smooth rates."""

    def __init__(self, stepper: Stepper, end: float) -> None:
        self.stepper, self.end, self.tried = stepper, end, 0
        angles = np.pi * np.arange(_DEGREE + 1) / _DEGREE
        self.nodes = (1.0 - np.cos(angles)) / 2.0
        self.to_chebyshev = np.linalg.inv(np.polynomial.chebyshev.chebvander(-np.cos(angles), _DEGREE))
        powers = [Chebyshev.basis(j, [0, 1]).convert(kind=Polynomial).coef for j in range(_DEGREE + 1)]
        self.to_powers = np.array([np.pad(row, (0, _DEGREE + 1 - len(row))) for row in powers]).T
        self.largest = np.zeros((2, 1))  # so far, of each rate and of its derivative

    def _fitted(self, values: np.ndarray, later: float, step: float, part: int) -> tuple[np.ndarray, bool]:
        """Chebyshev coefficients without those that are rounding errors, and whether the last ones are such."""
        series, size = self.to_chebyshev @ (values - values[0]), np.abs(values).max(axis=0)
        noise = 1e-15 * np.maximum(size, self.largest[part]) + 1e-15 * later / step * np.abs(series[1])
        resolved = (np.abs(series[-2:]) <= 2.0 * noise).all()
        series[1:][np.abs(series[1:]) <= 0.25 * noise] = 0.0
        series[0] += values[0]
        return series, bool(resolved)

    def advanced(self, columns: np.ndarray, now: float, end: float) -> np.ndarray:
        """The rates are read just within the interval, for a switch may stand at either end."""
        stepper, longest = self.stepper, end / _LEAST_PANELS
        inside, step = (now + 1e-13 * end * (now > 0.0) + 1e-300, end * (1.0 - 1e-13)), longest
        while now < end:
            later = min(now + step, end)
            step, self.tried = later - now, self.tried + 1
            # At an end, the panel's nodes are moved in together, and its polynomial reaches out again.
            first, last = max(now, min(inside[0], now + step / 4)), min(later, max(inside[1], later - step / 4))
            edges, blocked, bad = stepper.generator(stepper.chain.rates_at(first + (last - first) * self.nodes))
            fastest, is_least = max(-edges.real.min(), 1e-300), step <= 1e-15 * end
            if self.tried > MOST_PANELS or fastest * (self.end - now) * edges.shape[1] > MOST_WORK:
                raise too_large(f"too many steps in time on {stepper.chain.size:,} microstates")
            if fastest * step > LONGEST_STEP / 2 and not is_least:
                step = LONGEST_STEP / 3 / fastest
                continue
            series, resolved = self._fitted(edges.real, later, step, 0)
            if edges.dtype.kind == "c":
                derivative, is_smooth = self._fitted(edges.imag, later, step, 1)
                series, resolved = series + 1j * derivative, resolved and is_smooth
            moved, cancellation = columns, np.inf
            if is_least:
                moved, cancellation = stepper.advanced(columns, edges[-1:], blocked[-1], step)
            elif resolved:
                polynomials = self._stretched((now - first) / (last - first), step / (last - first)) @ series
                moved, cancellation = stepper.advanced(columns, polynomials, blocked.max(axis=0), step)
            if not cancellation <= _MOST_CANCELLATION and not is_least:
                step /= 2.0
                continue
            if self._reaches(bad.max(axis=0), moved):
                raise ValueError(BAD_RATE)
            columns, now = moved * (moved[:, :1].real >= 0.0), later
            self.largest = np.maximum(self.largest, [np.abs(edges.real).max(axis=0), np.abs(edges.imag).max(axis=0)])
            step = min(step * (1.6 if cancellation < 4.0 else 1.0), longest)
            check_doubt(columns)
        return columns

    def _stretched(self, origin: float, length: float) -> np.ndarray:
        """From Chebyshev coefficients in x to powers of y, where x = origin + length y; the two are all but equal."""
        powers = np.arange(_DEGREE + 1)
        return (np.diag(length**powers) + np.diag(origin * powers[1:], 1)) @ self.to_powers

    def _reaches(self, bad: np.ndarray, columns: np.ndarray) -> bool:
        """An instant node holds nothing, so those that lead to it are asked."""
        chain, places = self.stepper.chain, self.stepper.places
        bad = bad[places]
        if bad.any():
            bad[chain.sources[(bad & ~chain.timed)[chain.targets]]] = True
        return bool(columns[places[bad], 0].real.any())


class Schedule(NamedTuple):
    """How a network's rates depend on time. Its `evolve` is an `Evolve`."""

    # Of the parameters and the time, both: what jumps at a switch, and for each a smooth function that makes it jump.
    switches: ListFormula
    levels: ListFormula
    is_smooth: bool  # whether the rates change between the switches too
    has_moving_guard: bool  # whether a condition holds the time, a count and a parameter

    def _signs(self, parameters: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.array(np.broadcast_arrays(times, *values_of(self.switches, [*parameters.real, times]))[1:])

    def _switch_times(self, parameters: np.ndarray, end: float) -> np.ndarray:
        """By bisection of every interval whose ends differ. Switches that agree to 13 digits are one."""
        grid = np.linspace(0.0, end, _SAMPLES)
        lows, highs, found = grid[:-1], grid[1:], [np.zeros(0)]
        while len(lows) and len(signs := self._signs(parameters, lows)):
            differ = np.nan_to_num(signs) != np.nan_to_num(self._signs(parameters, highs))
            lows, highs = lows[differ.any(axis=0)], highs[differ.any(axis=0)]
            if len(lows) > MOST_SWITCHES:
                raise too_large(f"more than {MOST_SWITCHES:,} switches of the rates")
            middles = (lows + highs) / 2.0
            wide = (lows < middles) & (middles < highs) & (highs > 1e-30 * end)
            found.append(highs[~wide & (highs > 1e-30 * end)])
            lows, highs = np.append(lows[wide], middles[wide]), np.append(middles[wide], highs[wide])
        times = np.sort(np.concatenate(found))
        return times[np.diff(times, prepend=0.0) > 1e-13 * times]

    def _delay(self, parameters: np.ndarray, switch: float) -> complex:
        """By how much the imaginary parts of the parameters put off a switch."""
        signs = self._signs(parameters, switch * np.array([1.0 - 2e-13, 1.0 + 2e-13]))
        which = int(np.argmax(signs[:, 0] != signs[:, 1]))
        moved = values_of(self.levels, [*parameters, switch])[which].imag
        return -1j * moved / values_of(self.levels, [*parameters.real, switch + 1j])[which].imag if moved else 0j

    def evolve(
        self, network: Network, parameters: np.ndarray, box: Sequence[int], start: Law, times: np.ndarray
    ) -> Evolution:
        if self.has_moving_guard and parameters.imag.any():
            raise ValueError("`score` is not available with a condition on the time, a count and a parameter")
        stepper = Stepper(Chain(network, parameters, box, start, None))
        panels, switches = _Panels(stepper, times[-1]), self._switch_times(parameters, times[-1])

        def pushed(columns: np.ndarray, time: float, step: complex) -> np.ndarray:
            edges, blocked, _ = stepper.generator(stepper.chain.rates_at(np.array([time])))
            return stepper.advanced(columns, edges, blocked[0], step)[0]

        columns, now, doubt, is_settled = pushed(stepper.placed(start), 0.0, 0.0), 0.0, np.zeros(GROUPS), False
        laws, unplaced = [], []
        for stop in np.union1d(times, switches):
            if stop > now and self.is_smooth:
                columns = panels.advanced(columns, now, stop)
            elif stop > now:
                law = occupied(stepper.law(columns))
                piece = evolve(network, parameters, box, law, np.array([stop - now]), (now + stop) / 2.0)
                columns = stepper.placed(occupied(piece.law._replace(columns=piece.law.columns[0])))
                doubt, is_settled = doubt + piece.unplaced[0], is_settled or piece.is_settled
            now = stop
            if stop in times:
                laws.append(columns)
                unplaced.append(doubt)
            if stop in switches and parameters.imag.any() and (delay := self._delay(parameters, stop)):
                columns = pushed(pushed(columns, stop * (1.0 - 2e-13), delay), stop * (1.0 + 2e-13), -delay)
        return Evolution(stepper.law(np.array(laws)), np.array(unplaced), is_settled)
