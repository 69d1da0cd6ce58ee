"""All that has been solved of one process."""

from collections.abc import Callable
from typing import TypeVar, cast

from derive.derivation.stationary import StationarySolution
from derive.master.process import Process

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

    def with_stationary(self, solution: StationarySolution) -> "Solutions":
        """The same solvers, with the stationary law written another way."""
        other = Solutions(self.process)
        other._parts = {**self._parts, StationarySolution: solution}
        return other
