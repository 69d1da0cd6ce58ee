"""The law of any model of one species, by elimination of its levels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..batches import Domain, arrange
from ..codes import ON_DUALS, ON_FLOATS, ON_LANES, SOLVED
from ..moments import Moments
from ..simd.arithmetic import DUAL, FLOAT, LANES
from ..simd.calls import Routine
from ..tabled_law import TabledLaw
from ..threads import in_parts
from .kernels import level_outlines, level_scores, level_values
from .sweep import ON_RATES, ROW_WIDTH
from .truncation import MOST_FLOATS

_SETS_FOR_LANES = 64
_SETS_IN_A_PART = 256


class LevelLaw(TabledLaw):
    """`layout` is the part of the program from FIRST_ROW on. `rates` serves the search for the horizon."""

    def __init__(
        self,
        domain: Domain,
        sweep: Callable[..., None],
        layout: Sequence[int],
        *,
        rates: Callable[..., None] | None = None,
        rescales: bool = False,
        formulas: Moments | None = None,
    ) -> None:
        self.domain, self.rescales, self.formulas = domain, rescales, formulas or Moments()
        self._sweep, self._rates = Routine(sweep), rates and Routine(rates)
        self._program = np.array([0, 0, 0, False, 0, *layout], np.int64)
        self.most_levels = MOST_FLOATS // int(self._program[ROW_WIDTH])
        self._programs: dict[Any, np.ndarray] = {}

    def _compiled(self, *entries: int) -> np.ndarray:
        if entries not in self._programs:
            program = self._program.copy()
            program[ON_RATES] = self._rates.address(FLOAT) if self._rates else 0
            for entry in entries:
                program[entry] = self._sweep.address({ON_FLOATS: FLOAT, ON_DUALS: DUAL, ON_LANES: LANES}[entry])
            self._programs[entries] = program
        return self._programs[entries]

    def program(self) -> np.ndarray:
        """The model as `likelihood` takes it. It holds addresses, so it is valid in this process only."""
        return self._compiled(ON_FLOATS, ON_DUALS)

    def _checked(self, rows: np.ndarray, outcome: tuple[int, int]) -> None:
        if outcome[0] != SOLVED:
            raise self.refusal(outcome[0], rows[outcome[1]])

    def runs(self, kind: int, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        out = np.empty(starts[-1])
        if len(rows) < _SETS_FOR_LANES:
            self._checked(rows, level_values(self._compiled(ON_FLOATS), kind, counts, starts, rows, out))
            return out
        program = self._compiled(ON_FLOATS, ON_LANES)

        def job(part: slice) -> None:
            run, bounds = slice(starts[part.start], starts[part.stop]), starts[part.start : part.stop + 1]
            points = counts if len(counts) < len(out) else counts[run]
            self._checked(rows[part], level_values(program, kind, points, bounds, rows[part], out[run]))

        in_parts(len(rows), _SETS_IN_A_PART, job)
        return out

    def gradients(self, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(counts), len(self.domain.names)))
        self._checked(rows, level_scores(self._compiled(ON_DUALS), counts, starts, rows, out))
        return out

    def outlines(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((3, len(rows)))
        self._checked(rows, level_outlines(self._compiled(ON_FLOATS), rows, out))
        return out

    def reward(self, values: Sequence[Any]) -> Any:
        """The stationary mean of a reward, for a sweep that adds it up in the place of the unseen time."""
        batch = arrange(self.domain, (), values)
        return batch.from_runs(self.outlines(batch.rows())[2])
