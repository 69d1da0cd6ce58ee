"""Cells that are too rare for the quadrature to visit, and whose counts may grow so fast that they decide the result.

The terms of an average can fall for many nodes and then rise for ever. So the rates are read far beyond the nodes.
"""

import math
from typing import NamedTuple

import numpy as np

from ..boxes.chain import Network
from ..boxes.drift import LARGEST_RATE, drift
from ..jets import values_of
from .quadrature import LEAST_WEIGHT, SLIGHT
from .tables import Observer, Setting

_LARGE = 1e30  # a count at which only the growth per molecule is left
_WIDEST = math.log(1e12)  # of a variable over its usual value; further out, the rates would leave the range of floats
_POWER = 8.0  # a rate that rises no faster than this power of a variable shows in the terms themselves


class RareCells(NamedTuple):
    network: Network
    names: str  # of the variables
    varies: bool  # whether the rates depend on time

    def least_weight(self, observer: Observer, setting: Setting) -> float:
        """That of the rarest cells which the average must take in. Raises ValueError where no average would do."""
        rates, logs = observer.cells(setting)
        own, usual = slice(len(setting.rates), rates.shape[1]), rates[logs.argmax()]
        distances = np.abs(np.log(rates[:, own] / usual[own]))
        is_near = distances.max(axis=1) < _WIDEST
        rates, logs, distances = rates[is_near], logs[is_near], distances[is_near].sum(axis=1)

        def in_cells(jets: np.ndarray) -> np.ndarray:
            parameters = np.repeat(jets, len(logs), axis=1)
            parameters[own] = rates[:, own].T * (1.0 - 1e-15)  # a beta variable is never 1
            return parameters

        origin, time = observer.starts.origin(usual[:, None], setting.given, setting.is_before), setting.times[-1]
        now, order = in_cells(origin.rates), setting.order
        settled, when = (origin.rates, "") if time == math.inf else (origin.before, " before time 0")
        if settled is not None and (self._growth(in_cells(settled), 0.0) > 0.0).any():
            raise ValueError(
                f"there is no stationary law{when}: counts grow without bound in cells with some values of "
                f"{self.names}, however rare they are"
            )
        if not (order and time):
            return SLIGHT
        times = (np.arange(8) + 0.5) * time / 8 if self.varies else np.zeros(1)
        growth = np.mean([self._exponent(now, each, order) for each in times], axis=0)
        making = np.max([self._log_making(now, each, logs.argmax()) for each in times], axis=0)
        sizes = np.where(growth > 0.0, growth * time, 0.0) + order * np.maximum(making - _POWER * distances, 0.0)
        least = logs[~(logs + sizes - sizes[logs.argmax()] < math.log(SLIGHT))].min()
        if least < math.log(LEAST_WEIGHT):
            raise ValueError(
                f"this moment is infinite, or is decided by cells rarer than {LEAST_WEIGHT:g}: "
                f"counts grow too fast in cells with extreme values of {self.names}"
            )
        return min(math.exp(least), SLIGHT)

    def _log_making(self, parameters: np.ndarray, time: float, usual: np.intp) -> np.ndarray:
        """The most by which a rate that makes molecules exceeds that of a usual cell, as a logarithm."""
        moves, most = self.network.moves, np.zeros(parameters.shape[1])
        values = values_of(self.network.rates, [*parameters, time, *np.ones(len(moves[0].change))])
        for move, value in zip(moves, values, strict=False):
            if value.ndim and value[usual] > 0.0 and sum(move.change) > 0:
                most = np.fmax(most, np.log(value / value[usual]))
        return most

    def _exponent(self, parameters: np.ndarray, time: float, order: int) -> np.ndarray:
        """The rate at which a moment grows: with the states in balance, or in the cells that stay in one."""
        states = np.flatnonzero(self.network.timed).tolist()
        views = [None, *(states if len(states) > 1 else ())]
        return np.max([self._growth(parameters, time, order, alone) for alone in views], axis=0)

    def _growth(self, parameters: np.ndarray, time: float, order: int = 1, alone: int | None = None) -> np.ndarray:
        """Of a power of large counts, for each column of the parameters. It is 0 where rounding hides it."""
        species, cells = len(self.network.moves[0].change), parameters.shape[1]
        points = _LARGE * np.column_stack([np.eye(species), 2.0 * np.eye(species), np.ones(species)])
        tiled, counts = np.tile(parameters, points.shape[1]), np.repeat(points, cells, axis=1)
        net, gross, leaving = (
            x.reshape(-1, points.shape[1], cells) for x in drift(self.network, tiled, time, counts, alone)
        )
        slopes = np.nan_to_num(net[:, species:-1] - net[:, :species])
        growth = np.linalg.eigvals(np.moveaxis(slopes, -1, 0)).real.max(axis=1)
        if not self.network.is_linear:  # one species may hold another down
            growth = np.minimum(growth, net[:, -1].max(axis=0))
        largest = gross[:, :-1].max(axis=(0, 1))
        is_seen = (growth > 1e-12 * largest) & (largest < 1e-10 * LARGEST_RATE)
        return np.where(is_seen, order * growth / _LARGE - leaving[0].max(axis=0), 0.0)
