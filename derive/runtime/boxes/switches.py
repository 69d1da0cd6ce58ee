"""When rates that vary jump or turn, and what a law gains where the parameters move a jump."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..jets import ListFormula, values_of
from .chain import too_large
from .kernels import SCALE
from .transient import Stepper

MOST_SWITCHES = 10_000
_SAMPLES = 4096  # times at which the conditions are first tested
_LEAST_SAMPLES = 64  # and for each of many counts
_USUAL_TESTS, _MOST_TESTS = 2**16, 2**22  # times multiplied by counts, in one call of a formula
_MOST_PASSES = 5
_BESIDE = 2e-13  # how far from a switch, relative to its time, the rates before and after it are read


class TimeFormulas(NamedTuple):
    """Of the parameters, the time and the counts of the `species`."""

    # What jumps at a switch, and for each a smooth function that makes it jump.
    switches: ListFormula
    levels: ListFormula
    # Landmarks, at which a panel ends so that no pulse is stepped over: where a shape has a zero or turns, and
    # where a count of a wave's half turns steps.
    shapes: ListFormula
    half_turns: ListFormula
    species: tuple[int, ...]


def _changes(function: Callable[[np.ndarray], np.ndarray], grid: np.ndarray) -> np.ndarray:
    """The times at which some row of a step function changes, by bisection of every interval whose ends differ."""
    lows, highs, least, found = grid[:-1], grid[1:], 1e-30 * grid[-1], [np.zeros(0)]
    while len(lows) and len(values := function(lows)):
        differ = (np.nan_to_num(values) != np.nan_to_num(function(highs))).any(axis=0)
        lows, highs = lows[differ], highs[differ]
        if len(lows) > MOST_SWITCHES:
            raise too_large(f"more than {MOST_SWITCHES:,} switches or turns of the rates")
        middles = (lows + highs) / 2.0
        wide = (lows < middles) & (middles < highs) & (highs > least)
        found.append(highs[~wide & (highs > least)])
        lows, highs = np.append(lows[wide], middles[wide]), np.append(middles[wide], highs[wide])
    return np.sort(np.concatenate(found))


def _joined(grid: np.ndarray, switches: np.ndarray, marks: np.ndarray) -> np.ndarray:
    found = np.concatenate([switches, marks])
    return np.union1d(grid, np.concatenate([found, np.nextafter(found, 0.0)]))


class Switches:
    """Those of one chain, from time 0 to the `end`."""

    def __init__(self, formulas: TimeFormulas, stepper: Stepper, end: float) -> None:
        self.formulas, self.stepper, self.end, self.parameters = formulas, stepper, end, stepper.chain.parameters
        counts = stepper.chain.counts[list(formulas.species)].astype(float)
        self._counts = np.unique(counts, axis=1) if len(counts) else counts[:, :1]

    def _rows(
        self, formula: ListFormula, times: np.ndarray, parameters: np.ndarray | None = None, most: int | None = None
    ) -> np.ndarray:
        """A column for each time, and a row for each value at each of the first `most` counts that it depends on.

        By default the parameters have no imaginary parts.
        """
        counts = self._counts[:, :most, None]
        if counts.shape[1] * len(times) > _MOST_TESTS:
            raise too_large(f"a search for switches or turns of the rates at each of {counts.shape[1]:,} counts")
        values = values_of(formula, [*(self.parameters.real if parameters is None else parameters), times, *counts])
        rows = (np.atleast_2d(np.broadcast_arrays(times, value)[1]) for value in values)
        return np.concatenate([np.zeros((0, len(times))), *rows])

    def _signs(self, times: np.ndarray, most: int | None = None) -> np.ndarray:
        return self._rows(self.formulas.switches, times, most=most)

    def _marks(self, times: np.ndarray, most: int | None = None) -> np.ndarray:
        shapes = self._rows(self.formulas.shapes, times + 1j, most=most)
        turns = self._rows(self.formulas.half_turns, times, most=most)
        return np.concatenate([shapes.real > 0.0, shapes.imag > 0.0, turns])

    def found(self) -> tuple[np.ndarray, np.ndarray]:
        """The switches, and the landmarks of the rates. Those of one count guide a coarser search of all."""
        switches, marks = self._searched(np.linspace(0.0, self.end, _SAMPLES), 1)
        if (number := self._counts.shape[1]) > 1:
            grid = np.linspace(0.0, self.end, max(min(_USUAL_TESTS // number, _SAMPLES), _LEAST_SAMPLES))
            switches, marks = self._searched(_joined(grid, switches, marks), number)
        switches = switches[np.diff(switches, prepend=0.0) > 1e-13 * switches]
        return self._polished(switches) if len(switches) else switches, marks

    def _searched(self, grid: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Each time that is found joins the grid, and may show others."""
        for _ in range(_MOST_PASSES):
            switches, marks = (_changes(functools.partial(f, most=most), grid) for f in (self._signs, self._marks))
            known, grid = len(grid), _joined(grid, switches, marks)
            if len(grid) == known:
                break
        return switches, marks

    def _polished(self, switches: np.ndarray) -> np.ndarray:
        """By a step of Newton's, for a condition takes sides that agree to 14 digits for equal, and clips a pulse."""
        levels = self._rows(self.formulas.levels, switches + 1j)
        is_cause = self._signs(switches) != self._signs(np.nextafter(switches, 0.0))
        shifts = np.zeros(len(switches))
        for shift in ((levels.real - np.rint(levels.real)) / levels.imag, levels.real / levels.imag):
            rows, at = np.nonzero(is_cause & (np.abs(shift) < 5e-14 * switches))
            shifts[at] = shift[rows, at]
        return switches - shifts

    def _delays(self, time: float) -> np.ndarray:
        """By how much the imaginary parts of the parameters put off each condition that changes at this time."""
        at, signs = np.array([time]), self._signs(time + (time or self.end) * np.array([-_BESIDE, _BESIDE]))
        is_cause = signs[:, 0] != signs[:, 1]
        if time and not is_cause.any():
            return np.zeros(0)
        levels = self._rows(self.formulas.levels, at, self.parameters)[:, 0]
        if not time:  # a level may only touch 0 there; and a switch just after it has its own turn
            is_cause = (levels.real == 0.0) | (is_cause & (levels.real == np.rint(levels.real)))
        moved, slopes = levels.imag[is_cause], self._rows(self.formulas.levels, at + 1j)[is_cause, 0].imag
        return np.unique(np.where(moved == 0.0, 0.0, -moved / slopes))

    def _flow(self, columns: np.ndarray, time: float, parameters: np.ndarray) -> np.ndarray:
        """The law's derivative in time, under the rates of that time and those parameters."""
        edges, blocked, _ = self.stepper.generator(self.stepper.chain.rates_at(np.array([time]), parameters))
        step = 1e-30 / max(np.abs(edges).max(), 1.0 / self.end)
        return self.stepper.advanced(columns.real + 0j, edges, blocked[0], 1j * step)[0].imag / step

    def _one_sided(
        self, columns: np.ndarray, time: float, delays: np.ndarray, side: float, is_last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gain if the parameters move to that side, and the size of the terms of which it is a difference.

        The switches then part, and in each gap other rates hold than before.
        """
        (gain, size), shifts, real = np.zeros((2, *columns.shape)), side * delays, self.parameters.real
        for low, high in itertools.pairwise(np.union1d(0.0, shifts)):
            middle, gap = (low + high) / 2.0, high - low
            if gap < 1e-9 * np.abs(shifts).max() or (middle > 0.0 and is_last) or (middle < 0.0 and not time):
                continue
            scale = 2.0 * _BESIDE * (time or self.end) / gap
            if time and not shifts.min() < middle < shifts.max():
                beside = np.sign(middle) * _BESIDE * time
                new, old = (self._flow(columns, when, real) for when in (time - beside, time + beside))
            else:  # some conditions have changed and others have not, as at no time under these parameters
                moved = real + side * scale * self.parameters.imag
                new, old = (self._flow(columns, time + scale * middle, x) for x in (moved, real))
            gain, size = gain + side * gap * (new - old), size + gap * (np.abs(new) + np.abs(old))
        return gain, size

    def gain(self, columns: np.ndarray, time: float, is_last: bool = False) -> np.ndarray | None:
        """What the moving of the switches at this time adds to a law's imaginary part; None if it has no derivative.

        If the law `is_last`, it is read at this very time, and nothing later counts.
        """
        if not self.parameters.imag.any() or (is_last and not time) or not (delays := self._delays(time)).any():
            return np.zeros_like(columns)
        if not np.isfinite(delays).all():
            return None
        # A parameter of 0 can only rise.
        at_zero = self.parameters.imag[self.parameters.real == 0.0]
        sides = [side for side in (1.0, -1.0) if (side * at_zero >= 0.0).all()] or [1.0, -1.0]
        gains, sizes = zip(*(self._one_sided(columns, time, delays, side, is_last) for side in sides), strict=True)
        # Beside a corner a rate is not quite 0, so a gap that is nothing to the whole law counts for nothing.
        allowed = 1e-9 * sum(sizes) + 1e-11 * np.abs(delays).max() / self.end * SCALE
        if not (np.abs(gains[0] - gains[-1]) <= allowed)[:, 0].all():
            return None
        return 1j * gains[0]
