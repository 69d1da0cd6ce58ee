"""What a model must know of an experiment: its channels, its times, and the parameters that each gene is given."""

from typing import NamedTuple

import numpy as np

NEW, OLD = "new", "old"  # the molecules made after and before time 0


class Design(NamedTuple):
    """The default is one unnamed channel, in the stationary state."""

    channels: tuple[str, ...] = ()  # as the user named them
    efficiencies: tuple[float, ...] = (1.0,)  # of each channel; they multiply a cell's capture
    times: tuple[float, ...] = ()  # distinct and ascending
    given: tuple[tuple[str, float], ...] = ()  # parameters with a value for each gene, and a typical one

    @property
    def is_plain(self) -> bool:
        """Whether a cell is one count and one capture."""
        return self.efficiencies == (1.0,) and not self.times

    @property
    def has_one_mean(self) -> bool:
        return len(self.efficiencies) == 1 and len(self.times) <= 1

    def conditions(self, captures: np.ndarray) -> np.ndarray:
        """A kernel's rows for each capture and, within that, each time: the channels' captures, and then the time."""
        rows = np.outer(captures, self.efficiencies)
        if not self.times:
            return rows
        return np.column_stack([np.repeat(rows, len(self.times), axis=0), np.tile(self.times, len(captures))])
