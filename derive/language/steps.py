"""A proof as plain data, which the provers write and the reports print."""

from typing import NamedTuple

import sympy as sp


class Step(NamedTuple):
    """A sentence with {} in the place of each of `inline`, and the equations that follow it, each by its sides."""

    sentence: str
    inline: tuple[sp.Basic, ...] = ()
    equations: tuple[tuple[sp.Basic, ...], ...] = ()
