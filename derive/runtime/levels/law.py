"""The law of any model of one species, by elimination of its levels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..batches import Domain, arrange
from ..codes import SOLVED
from ..moments import Moments
from ..programs import Program
from ..simd.arithmetic import FLOAT
from ..simd.calls import Routine
from ..tabled_law import TabledLaw
from ..threads import in_parts
from .kernels import LARGEST_NEED, level_outlines, level_scores, level_underflows, level_values
from .truncation import MOST_FLOATS

_SETS_FOR_LANES = 64
_SETS_IN_A_PART = 256


class SweepLayout(NamedTuple):
    """The generator's part of a `Program`."""

    first_row: int
    row_width: int
    least_top: int
    two_tops: bool
    states: int = 0
    instant_states: int = 0
    jumps: tuple[tuple[int, int, int], ...] = ()  # each as in `JumpEntry`


class LevelLaw(TabledLaw):
    """`sweep` fills a `Workspace`, and `rates` the `Bounds` for the search for the horizon."""

    def __init__(
        self,
        domain: Domain,
        sweep: Callable[..., None],
        layout: SweepLayout,
        *,
        rates: Callable[..., None] | None = None,
        rescales: bool = False,
        formulas: Moments | None = None,
    ) -> None:
        self.domain, self.rescales, self.formulas = domain, rescales, formulas or Moments()
        self._sweep, self._rates = Routine(sweep), rates and Routine(rates)
        self._layout, self._jumps = layout, np.array(layout.jumps, np.int64)
        self.most_levels, self.may_underflow = MOST_FLOATS // layout.row_width, rates is not None
        self._programs: dict[tuple[str, ...], np.ndarray] = {}

    def _compiled(self, *routines: str) -> np.ndarray:
        if routines not in self._programs:
            fields = self._layout._asdict() | self._sweep.addresses(routines) | {"jumps": self._jumps.ctypes.data}
            bounds = self._rates.address(FLOAT) if self._rates else 0
            program = Program(**fields, rate_bounds=bounds, jump_count=len(self._jumps))
            self._programs[routines] = np.array(program, np.int64)
        return self._programs[routines]

    def program(self) -> np.ndarray:
        return self._compiled("on_floats", "on_duals")

    def _checked(self, rows: np.ndarray, outcome: tuple[int, int]) -> None:
        status, row = outcome
        if status != SOLVED:
            raise self.refusal(status, rows[row])

    def runs(self, method: int, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        out = np.empty(starts[-1])
        if len(rows) < _SETS_FOR_LANES:
            self._checked(rows, level_values(self._compiled("on_floats"), method, counts, starts, rows, out))
            return out
        program = self._compiled("on_floats", "on_lanes")

        def job(part: slice) -> None:
            run, bounds = slice(starts[part.start], starts[part.stop]), starts[part.start : part.stop + 1]
            points = counts if len(counts) < len(out) else counts[run]
            self._checked(rows[part], level_values(program, method, points, bounds, rows[part], out[run]))

        in_parts(len(rows), _SETS_IN_A_PART, job)
        return out

    def gradients(self, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray, check: bool = False) -> np.ndarray:
        logp, out = np.zeros(len(counts)), np.empty((len(counts), len(self.domain.names)))
        self._checked(rows, level_scores(self._compiled("on_duals"), counts, starts, rows, logp, out))
        if check:
            self.check_underflow(logp, counts, starts, rows)
        return out

    def checked_gradients(self, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.gradients(counts, starts, rows, check=True)

    def outlines(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((3, len(rows)))
        self._checked(rows, level_outlines(self._compiled("on_floats"), rows, out))
        return out

    def underflows(self, rates: np.ndarray, count: float) -> bool:
        return self.may_underflow and level_underflows(
            self._compiled("on_floats"), rates, int(min(count, LARGEST_NEED))
        )

    def reward(self, values: Sequence[Any]) -> Any:
        """The stationary mean of a reward, for a sweep that adds it up in the place of the unseen time."""
        batch = arrange(self.domain, (), values)
        _, _, unseen = self.outlines(batch.rows())
        return batch.from_runs(unseen)
