"""The model: the one record that the symbolic route, the reference and the kernels share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Literal, Self

import sympy as sp

from derive.errors import Unsupported
from derive.language import quantities as q
from derive.language.documents import Origin
from derive.language.meaning import BARE_QUANTITIES
from derive.language.syntax import KEYWORDS
from derive.measurement.observation import Observation, Stage

# The single state of a model that declares none.
ONLY_STATE = ""
FORMULA_WORDS = frozenset({*KEYWORDS, *BARE_QUANTITIES, "inf", "propensity", "geometric"})
# A generated module has these keywords beside the parameters, and these functions beside the definitions.
MODULE_KEYWORDS = frozenset({"size", "rng", "capture"})
MODULE_FUNCTIONS = frozenset({"pmf", "logpmf", "cdf", "sf", "ppf", "rvs", "var", "moment", "score", "simulate"})
RESERVED_NAMES = FORMULA_WORDS | MODULE_KEYWORDS | MODULE_FUNCTIONS
# The channels as a user gives them: a name, where one is given, and the text of what is counted.
Observed = tuple[tuple[str | None, str], ...]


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
    observe: Observed = ()
    measurement: Mapping[str, str] = field(default_factory=dict)
    channel_stages: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # [measurement.NAME]
    start: Mapping[str, str] = field(default_factory=dict)
    before: Mapping[str, str] = field(default_factory=dict)
    time: str | None = None
    copies: int = 1
    extrinsic: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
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
    # (species index, p): once the reactants are gone, and before the products come, each molecule stays with chance p.
    kept: tuple[tuple[int, sp.Expr], ...] = ()
    names_state: bool = field(default=False, compare=False)  # on its sides, or in its rate or guard

    @property
    def change(self) -> tuple[int, ...]:
        """The change of each count, random batches aside."""
        return tuple(made - used for made, used in zip(self.produced, self.consumed, strict=True))

    @property
    def is_idle(self) -> bool:
        return self.source == self.target and not any(self.change) and not self.bursts and not self.kept

    @property
    def rate(self) -> sp.Expr:
        return self.propensity if self.guard is sp.true else sp.Piecewise((self.propensity, self.guard), (0, True))


@dataclass(frozen=True)
class Delay:
    """Each molecule of a species becomes the products at the age `time`, unless another reaction takes it first.

    A species has at most one delay. A reaction takes any of its molecules with equal chance, whatever their ages, and a
    catalyst, which stands on both sides, keeps its age. The molecules of a start have age 0.
    """

    species: int  # its index
    produced: tuple[int, ...]
    time: sp.Expr  # free of counts and of time
    origin: str = field(default="", compare=False)


@dataclass(frozen=True)
class Start:
    """Where the process is at time 0. With copies of the gene, each draws its state for itself."""

    weights: tuple[sp.Expr, ...]  # the probability of each state, instant ones too; they sum to 1
    counts: tuple[sp.Expr, ...]  # for each species a whole number, or a formula that must come to one


@dataclass(frozen=True)
class Before:
    """Until time 0 the process is stationary, with these reactions. Rates that vary have their value at time 0."""

    values: tuple[tuple[sp.Symbol, sp.Expr], ...]  # as the user gave them; the reactions have them put in
    jumps: tuple[Jump, ...]
    delays: tuple[Delay, ...] = ()


@dataclass(frozen=True)
class Extrinsic:
    """A variable that is drawn once for each cell. It is no parameter, and stands wherever one can."""

    symbol: sp.Symbol
    distribution: Literal["gamma", "lognormal", "beta"]  # (shape, scale), (mean, cv) or (a, b)
    arguments: tuple[sp.Expr, sp.Expr]


class Feature(Enum):
    """What a model may have beyond constant jumps of one gene. Each value is its name in a refusal."""

    VARYING = "rates that depend on time"
    DELAYS = "fixed delays"
    DIVISION = "division"
    COPIES = "several copies of the gene"
    EXTRINSIC = "extrinsic noise"
    LNA = "the linear-noise approximation"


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
    start: Start | Before | None = None  # None: the first timed state, and no molecules
    time: sp.Symbol | None = None  # the name by which rates may depend on time; it is no parameter
    delays: tuple[Delay, ...] = ()
    copies: int = 1  # the states and the jumps are those of one copy
    extrinsic: tuple[Extrinsic, ...] = ()
    approximation: Literal["lna"] | None = None
    values: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()  # the file's, not yet put in; they apply unless others are given
    readouts: tuple[tuple[str, sp.Expr], ...] = ()  # the definitions that are polynomials in the counts

    @property
    def timed(self) -> tuple[str, ...]:
        return tuple(state for state in self.states if state not in self.instant)

    @property
    def measurement(self) -> tuple[Stage, ...]:
        """The stages between the observed count and the data, in order."""
        return self.observation.stages

    @property
    def default_start(self) -> Start:
        weights = tuple(sp.Integer(state == self.timed[0]) for state in self.states)
        return Start(weights, (sp.S.Zero,) * len(self.species))

    @property
    def initial(self) -> Start | Before:
        return self.start or self.default_start

    @property
    def features(self) -> tuple[Feature, ...]:
        terms = [term for jump in self.jumps for term in (jump.rate, *(x for _, x in jump.bursts + jump.kept))]
        present = {
            Feature.VARYING: self.time is not None and sp.Tuple(*terms).has(self.time),
            Feature.DELAYS: self.delays,
            Feature.DIVISION: any(jump.kept for jump in self.jumps),
            Feature.COPIES: self.copies > 1,
            Feature.EXTRINSIC: self.extrinsic,
            Feature.LNA: self.approximation,
        }
        return tuple(feature for feature, found in present.items() if found)

    def require_only(self, *handled: Feature, what: str, error: type[Unsupported] = Unsupported) -> None:
        """Refuse by name any other feature, so that none is ever ignored."""
        if others := [feature.value for feature in self.features if feature not in handled]:
            raise error(f"{what} is not available with {' and '.join(others)}")

    def check_counts(self, quantity: q.Quantity) -> None:
        """Refuse a quantity that lacks an argument for some channel or species, or has one too many."""
        if isinstance(quantity, q.Probability | q.Generating):
            kind, names = "channel", [channel.name for channel in self.observation.channels]
        elif isinstance(quantity, q.Rate | q.LeavingRate | q.Ddt):
            kind, names = "species", list(map(str, self.species))
        else:
            return
        if len(quantity.counts) != len(names) * len(quantity.labels):
            hint = "; or set `observe`" if kind == "channel" else ""
            raise Unsupported(f"{quantity} needs one argument for each {kind} of the model ({', '.join(names)}){hint}")

    def is_per_copy(self, jump: Jump) -> bool:
        """Whether each copy of the gene has this reaction for itself. The others happen once, in the cell."""
        return jump.names_state or jump.source != jump.target or not (any(jump.consumed) or jump.kept)

    def until_time_zero(self) -> Self:
        """The model whose stationary law is the start, where that is a `Before`."""
        assert isinstance(self.start, Before)
        return replace(self, jumps=self.start.jumps, delays=self.start.delays, start=None)

    def jumps_from(self, state: str) -> tuple[Jump, ...]:
        return tuple(jump for jump in self.jumps if jump.source == state)
