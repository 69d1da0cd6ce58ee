"""The model: the one record that the symbolic route, the reference and the kernels share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import sympy as sp

from derive.language.documents import Origin
from derive.measurement.observation import Observation, Stage

# The single state of a model that declares none.
ONLY_STATE = ""


def parameter_symbol(name: str) -> sp.Symbol:
    return sp.Symbol(name, positive=True)


def count_symbol(name: str) -> sp.Symbol:
    return sp.Symbol(name, integer=True, nonnegative=True)


@dataclass(frozen=True)
class ModelDescription:
    """A model as a file of any format gives it: all text, and not yet checked. The fields are a model file's keys."""

    name: str
    title: str
    origin: Origin
    states: Sequence[str] = ()
    instant: Sequence[str] = ()
    species: Sequence[str] = ()
    parameters: Sequence[str] = ()
    fast: Sequence[str] = ()
    reactions: Sequence[str] = ()
    observe: str | None = None
    measurement: Mapping[str, str] = field(default_factory=dict)
    define: Mapping[str, str] = field(default_factory=dict)
    fix: Mapping[str, str] = field(default_factory=dict)
    combinations: Sequence[str] = ()


@dataclass(frozen=True)
class Jump:
    """One reaction in one state. `consumed` and `produced` have an entry for each species."""

    source: str
    target: str
    consumed: tuple[int, ...]
    produced: tuple[int, ...]
    propensity: sp.Expr  # the whole rate, mass-action factor included
    guard: sp.Basic = sp.true  # with the propensity, it keeps every count from going below 0
    bursts: tuple[tuple[int, sp.Expr], ...] = ()  # (species index, mean) of each geometric batch; free of counts
    origin: str = field(default="", compare=False)  # "file:line", for messages

    @property
    def change(self) -> tuple[int, ...]:
        """The change of each count, random batches aside."""
        return tuple(made - used for made, used in zip(self.produced, self.consumed, strict=True))

    @property
    def is_idle(self) -> bool:
        return self.source == self.target and not any(self.change) and not self.bursts

    @property
    def rate(self) -> sp.Expr:
        return self.propensity if self.guard is sp.true else sp.Piecewise((self.propensity, self.guard), (0, True))


@dataclass(frozen=True)
class Model:
    """A reaction scheme.

    An instant state takes no time, and its rates are branching weights. So the stationary law is that of the chain
    in which those weights are ordinary rates, restricted to the timed states and normalised again.
    """

    name: str  # the library name, or the file's stem
    title: str
    states: tuple[str, ...]  # never empty
    species: tuple[sp.Symbol, ...]
    parameters: tuple[sp.Symbol, ...]
    jumps: tuple[Jump, ...]
    observation: Observation
    instant: tuple[str, ...] = ()
    fast: tuple[sp.Symbol, ...] = ()
    positive: tuple[sp.Symbol, ...] = ()  # these may not be 0, for a condition such as K > 0 was taken to hold
    definitions: tuple[tuple[str, sp.Expr], ...] = ()  # written out in parameters and quantities
    fit_fixed: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()  # [fit] fix: parameters that a fit holds
    fit_combinations: tuple[str, ...] = ()  # [fit] combinations: the defined names that a fit estimates
    source: str = field(default="", compare=False)  # the library name or the path, as the user gave it

    @property
    def timed(self) -> tuple[str, ...]:
        return tuple(state for state in self.states if state not in self.instant)

    @property
    def measurement(self) -> tuple[Stage, ...]:
        """The stages between the observed count and the data, in order."""
        return self.observation.stages

    def jumps_from(self, state: str) -> tuple[Jump, ...]:
        return tuple(jump for jump in self.jumps if jump.source == state)
