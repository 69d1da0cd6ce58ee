"""The route that a module asks first."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ..routes import Declined, Query
from .differences import with_derivatives
from .scheme import RateTables, unscaled
from .series import series_tables
from .solver import settled_tables
from .start import BAD_VALUE, IMMORTAL, SETTLED, SEVERAL_LAWS, TOO_MUCH_WORK, UNCONFIRMED

_MOST_PANELS, _MOST_CELLS, _MOST_STEPS = 5000, 2**22, 2**28  # a step takes a cell across a panel
_CAUSES = {
    BAD_VALUE: "a rate is negative or huge, a delay is 0 or changes at time 0, or the start is in an instant state",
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
        inputs = (query.rates, query.rates if query.before is None else query.before, query.weights, query.captures)
        if math.prod(top + 1 for top in query.tops) > _MOST_CELLS:
            raise Declined(f"a table may have {_MOST_CELLS:,} entries")
        return with_derivatives(functools.partial(self._probabilities, query), inputs)

    def _probabilities(
        self, query: Query, rates: np.ndarray, before: np.ndarray, weights: np.ndarray, captures: np.ndarray
    ) -> np.ndarray:
        stationary = query.times[0] == math.inf
        from_start = not stationary and query.before is None
        now, phases = self._values(*rates), 1 if from_start else 2
        counts = [query.counts[j] * from_start for j in self._species]
        earlier = now if stationary or from_start else self._values(*before)
        values = np.array([*now, *earlier, *weights[self._states], *counts, *(1.0 for _ in captures)], float)
        times = np.zeros(1) if stationary else np.array(query.times, float)
        tops, shape = np.array(query.tops, np.int64), [top + 1 for top in query.tops]
        effort = self._scheme.active**2 + sum(len(made) for _, _, made in self._scheme.jumps) // 4
        most = min(_MOST_PANELS + 8 * len(times), _MOST_STEPS // (math.prod(shape) * effort))
        if not stationary and self._scheme.is_simple:
            tables = np.empty((len(times), *shape))
            if series_tables(self._program, values, times, phases, captures[0], tables):
                return unscaled(tables)
        parts = []
        for part in [times] if from_start else times[:, None]:
            arguments = (values, part, phases, np.array(captures), tops, max(most, 1))
            status, tables = settled_tables(self._program, *arguments)
            if status != SETTLED:
                raise Declined(_CAUSES[status])
            parts.append(tables)
        return unscaled(parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(len(times), *shape)
