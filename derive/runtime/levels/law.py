"""The law of any model of one species, by elimination of its levels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arguments import Domain, arrange
from ..codes import NOT_UNIQUE, SCORE_RANGE, SOLVED
from ..moments import Moments
from ..programs import Program
from ..simd.arithmetic import FLOAT
from ..simd.calls import Routine
from ..tabled_law import TabledLaw
from ..threads import in_parts
from .kernels import FAR_APART, LARGEST_NEED, level_outlines, level_scores, level_underflows, level_values
from .truncation import MOST_FLOATS

_SETS_FOR_LANES = 64
_SETS_IN_A_PART = 256
_LARGEST_FOR_SCORES = 1e150  # the derivative of 1/rate must not underflow
_LEAST_RELATIVE_SCORE = 1e-9  # times its rate; about six digits are left of such a difference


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
        _, far_apart = outcome = level_scores(self._compiled("on_duals"), counts, starts, rows, logp, out)
        self._checked(rows, outcome)
        if check:
            self.check_underflow(logp, counts, starts, rows)
        if far_apart:
            for rates, start, stop in zip(rows, starts, starts[1:], strict=False):
                self._check_scores(rates, logp[start:stop], out[start:stop])
        return out

    def _check_scores(self, rates: np.ndarray, logp: np.ndarray, scores: np.ndarray) -> None:
        """Refuse scores that overflow, and put NaN for those that cancellation has spoilt.

        Where only a slow rate joins two parts of the law, its score is a difference of terms as large as 1/rate.
        """
        parameters = rates[:-1]
        overflows = (rates > 0.0).all() and not np.isfinite(scores[logp > -np.inf]).all()
        if overflows or parameters.max(initial=0.0) > _LARGEST_FOR_SCORES:
            raise self.refusal(SCORE_RANGE, rates)
        for j in np.flatnonzero((parameters > 0.0) & (parameters < FAR_APART * parameters.max(initial=1.0))):
            cancelled = np.abs(parameters[j] * scores[:, j]) < _LEAST_RELATIVE_SCORE
            without = np.append(np.where(parameters <= 1e4 * parameters[j], 0.0, parameters), rates[-1])
            if cancelled.any() and self._status(without) == NOT_UNIQUE:
                scores[cancelled, j] = np.nan

    def _status(self, rates: np.ndarray) -> int:
        return level_outlines(self._compiled("on_floats"), rates[None], np.empty((3, 1)))[0]

    def checked_gradients(self, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.gradients(counts, starts, rows, check=True)

    def outlines(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((3, len(rows)))
        self._checked(rows, level_outlines(self._compiled("on_floats"), rows, out))
        return out

    def underflows(self, rates: np.ndarray, count: float) -> bool:
        need = int(min(count, LARGEST_NEED))
        return self.may_underflow and level_underflows(self._compiled("on_floats"), rates, need)

    def reward(self, values: Sequence[Any]) -> Any:
        """The stationary mean of a reward, for a sweep that adds it up in the place of the unseen time."""
        grid = arrange(self.domain, (), values)
        _, _, unseen = self.outlines(grid.rows())
        return grid.from_runs(unseen)
