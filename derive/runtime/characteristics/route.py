"""The route that a module asks first."""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ..routes import Declined, Query
from .differences import with_derivatives
from .scheme import SCALE, SMALLEST, RateTables, unscaled
from .series import series_tables
from .solver import settled_tables
from .start import BAD_VALUE, IMMORTAL, LATE_CHANGE, SETTLED, SEVERAL_LAWS, TOO_MUCH_WORK, UNCONFIRMED

_MOST_PANELS, _MOST_CELLS, _MOST_STEPS = 5000, 2**22, 2**28  # a step takes a cell across a panel
_MOST_TILTS, _HEADROOM, _FLOOR = (
    4,
    150.0,
    1e-250,
)  # the logarithm of the largest tilted probability; the least scaled one
_CAUSES = {
    LATE_CHANGE: "where a conversion leads to a delay, `before` may change the promoter and its sources only",
    BAD_VALUE: "a rate is negative or huge, a delay changes at time 0, or the start is in an instant state",
    IMMORTAL: "molecules live too long for a stationary law, or for this time",
    SEVERAL_LAWS: "the stationary law of the promoter is not unique",
    TOO_MUCH_WORK: "these counts, rates and times need too many steps",
    UNCONFIRMED: "the probabilities could not be confirmed to 12 digits",
}


class Characteristics:
    """`values(*rates)` gives those of one phase. `states` and `species` are the model's numbers for the scheme's."""

    def __init__(
        self, scheme: RateTables, values: Callable[..., Sequence[float]], states: Sequence[int], species: Sequence[int]
    ) -> None:
        self._scheme, self._values, self._states, self._species = scheme, values, list(states), species

    @functools.cached_property
    def _program(self) -> np.ndarray:
        return self._scheme.program()

    def table(self, query: Query) -> np.ndarray:
        return with_derivatives(lambda *inputs: unscaled(self._scaled(query, *inputs)), _inputs(query))

    def log_table(self, query: Query, wanted: np.ndarray) -> np.ndarray:
        """The logarithms at one time, or NaN where they are out of reach.

        A tilt multiplies each probability by a number to the power of the sum of its counts. That lifts a tail.
        """
        rates, before, weights, captures = (jets[:, 0] for jets in _inputs(query))
        degrees = np.indices(wanted.shape).sum(axis=0)
        logs, slope = np.full(wanted.shape, np.nan), 0.0
        with suppress(Declined):
            for _ in range(_MOST_TILTS):
                table = self._scaled(query, rates, before, weights, captures, math.exp(slope))[0]
                is_new = np.isnan(logs) & (table > max(_FLOOR, table.max() * _FLOOR / SCALE))
                logs[is_new] = np.log(table[is_new]) - math.log(SCALE) - slope * degrees[is_new]
                if not (is_new & (degrees > 0)).any() or not np.isnan(logs[wanted]).any():
                    break
                # Nothing may overflow; so the last that are known, beyond which the table may still rise, stay below 1.
                room = np.where(logs > 0.8 * np.nanmin(logs), _HEADROOM, 0.0) - logs
                slope = min(np.nanmin(room[degrees > 0] / degrees[degrees > 0]), _HEADROOM)
        return logs

    def _scaled(
        self,
        query: Query,
        rates: np.ndarray,
        before: np.ndarray,
        weights: np.ndarray,
        captures: np.ndarray,
        tilt: float | None = None,
    ) -> np.ndarray:
        tops, shape = np.array(query.tops, np.int64), [top + 1 for top in query.tops]
        if math.prod(shape) > _MOST_CELLS:
            raise Declined(f"a table may have {_MOST_CELLS:,} entries")
        stationary = query.times[0] == math.inf
        from_start = not stationary and query.before is None
        now, phases = self._values(*rates), 1 if from_start else 2
        counts = [query.counts[j] * from_start for j in self._species]
        earlier = now if stationary or from_start else self._values(*before)
        values = np.array([*now, *earlier, *weights[self._states], *counts, *(1.0 for _ in captures)], float)
        times = np.zeros(1) if stationary else np.array(query.times, float)
        effort = self._scheme.active**2 + sum(len(made) for _, _, made in self._scheme.jumps) // 4
        most = min(_MOST_PANELS + 8 * len(times), _MOST_STEPS // (math.prod(shape) * effort))
        if not stationary and tilt is None and self._scheme.is_simple:
            tables = np.empty((len(times), *shape))
            if series_tables(self._program, values, times, phases, captures[0], tables):
                return tables
        parts, depth = [], (1.0, SMALLEST * SCALE) if tilt is None else (tilt, _FLOOR)
        for part in [times] if from_start else times[:, None]:
            arguments = (values, part, phases, np.array(captures), tops, max(most, 1))
            status, tables = settled_tables(self._program, *arguments, *depth)
            if status != SETTLED:
                raise Declined(_CAUSES[status])
            parts.append(tables)
        return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(len(times), *shape)


def _inputs(query: Query) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    return query.rates, query.rates if query.before is None else query.before, query.weights, query.captures
