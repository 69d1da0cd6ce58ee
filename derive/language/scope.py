"""The names in which a formula is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import sympy as sp

from derive.language.definitions import Definition
from derive.language.syntax import Node


@dataclass(frozen=True)
class Scope:
    """What names mean. `bound` shadows `definitions`, which shadow `names`."""

    names: Mapping[str, sp.Basic]
    definitions: Mapping[str, Definition] = field(default_factory=dict)
    states: tuple[str, ...] = ()
    species: tuple[str, ...] = ()
    channels: tuple[str, ...] = field(default=(), kw_only=True)
    readouts: Mapping[str, sp.Expr] = field(default_factory=dict, kw_only=True)  # named polynomials in the counts
    dimension: int = field(default=1, kw_only=True)  # the number of species of the model that is solved
    time: Node | None = field(default=None, kw_only=True)  # when quantities are taken; None: in the stationary state
    # Further special forms, whose values the packages above this one define.
    forms: Mapping[str, Callable[[tuple[Node, ...], "Scope"], sp.Expr]] = field(default_factory=dict, kw_only=True)
    quantities: bool = False  # whether a formula may name derived quantities
    decide: bool = True  # whether SymPy may settle a comparison as it is built
    settable: tuple[str, ...] = ()  # names that no quantity depends on, so that `diff` may undo their values
    opaque: bool = False  # whether defined values keep their names, to show how a formula was read
    bound: Mapping[str, sp.Basic] = field(default_factory=dict)
    expanding: tuple[str, ...] = ()
    expanded: dict[object, sp.Basic] = field(default_factory=dict, compare=False)  # give a changed scope a new one
    # It gathers the symbols that settled a comparison by being positive, as K does in K > 0.
    taken_positive: set[sp.Symbol] = field(default_factory=set, compare=False)
