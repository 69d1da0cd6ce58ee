"""All that has been solved of one process."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar, cast

import sympy as sp

from derive.derivation.stationary import StationarySolution
from derive.master.process import Process
from derive.model.records import Before

Part = TypeVar("Part")


class Solutions:
    """Each solver is made when it is first needed, and then kept with its results."""

    def __init__(self, process: Process) -> None:
        self.process, self.model = process, process.model
        self._parts: dict[object, object] = {}

    def part(self, solver: Callable[[Process], Part]) -> Part:
        """`solver(process)`, made once."""
        if solver not in self._parts:
            self._parts[solver] = solver(self.process)
        return cast(Part, self._parts[solver])

    @property
    def stationary(self) -> StationarySolution:
        return self.part(StationarySolution)

    @cached_property
    def condition_in_time(self) -> sp.Basic:
        """That the rates are valid, and so is the start: its counts are whole, or the law before it exists."""
        start = self.model.initial
        if isinstance(start, Before):
            earlier = StationarySolution(Process(self.model.until_time_zero()))
            return sp.And(self.process.in_time.validity, earlier.condition)
        return sp.And(self.process.in_time.validity, *(sp.Eq(count, sp.floor(count)) for count in start.counts))

    def with_part(self, solver: Callable[[Process], Part], part: Part) -> "Solutions":
        """The same solvers, but for one whose results are written another way."""
        other = Solutions(self.process)
        other._parts = {**self._parts, solver: part}
        return other
