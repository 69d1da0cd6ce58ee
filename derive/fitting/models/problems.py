"""What is to be estimated: a derived model's free parameters and the quantities that it declares."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy as sp

from derive.derivation import Derivation
from derive.errors import DeriveError, NoStationaryLaw, NotDerived
from derive.fitting.design import Design
from derive.fitting.optimiser.tape import is_elementary
from derive.language.quantities import WHOLE, Label, Mean, Quantity
from derive.measurement.effects import inflations, thinnings
from derive.measurement.observation import Stage
from derive.measurement.redundancy import FLOAT_TOLERANCE, Redundancy, find_redundancy
from derive.solvers.stationary.zinb import ZinbParameters

_DIGITS = 50
BURSTS = ("burst_frequency", "burst_size")

Assignment = dict[sp.Symbol, sp.Expr]  # a value or a formula for each parameter


class Asked(NamedTuple):
    """What is asked of a solved model. It can be the key of a cache, and can go to another process."""

    fixed: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()
    removed: tuple[tuple[str, sp.Expr], ...] = ()
    design: Design = Design()
    everything: bool = False  # whether the means and all defined names need intervals
    fast: tuple[sp.Symbol, ...] = ()  # the full model's


@dataclass(frozen=True)
class FitProblem:
    derivation: Derivation  # of the stationary state
    fixed: Mapping[sp.Symbol, sp.Expr]  # parameters of the derived model that are held at numbers
    removed: Mapping[str, sp.Expr]  # parameters that were replaced before the derivation
    restricted: bool  # whether the user fixed more than the model does
    quantities: Mapping[str, sp.Expr | None]  # None where there is no elementary formula
    means: Mapping[str, sp.Expr | None]  # the stationary mean of each channel, by the name of its column
    optional: Mapping[str, sp.Expr]  # further defined names, which are dropped where they are in the way
    design: Design
    asked: Asked
    tolerance: float = FLOAT_TOLERANCE  # of the rank test

    @property
    def mean(self) -> sp.Expr | None:
        """Of all channels together."""
        return None if None in self.means.values() else sp.Add(*self.means.values())

    @property
    def free(self) -> list[sp.Symbol]:
        return [parameter for parameter in self.derivation.model.parameters if parameter not in self.fixed]

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.derivation.model.observation.all_stages

    @property
    def thinnings(self) -> list[sp.Symbol]:
        """The free parameters that are the probability of a thinning stage."""
        return [argument for argument in thinnings(self.stages) if argument in self.free]

    @property
    def inflations(self) -> list[sp.Symbol]:
        """The free parameters that are the probability of a zero inflation."""
        return [argument for argument in inflations(self.stages) if argument in self.free]

    def is_decay(self, parameter: sp.Symbol) -> bool:
        jumps = self.derivation.model.jumps
        return any(sum(jump.change) < 0 and jump.propensity.has(parameter) for jump in jumps)

    def generic_points(self, count: int) -> list[Assignment]:
        """Seeded values of all parameters, moderate, so that every feature of the law shows in small counts."""
        rng = np.random.default_rng(0)
        probabilities = self.inflations + self.thinnings
        ranges = {parameter: (0.2, 0.8) if parameter in probabilities else (0.4, 3.0) for parameter in self.free}
        return [
            {**self.fixed, **{name: sp.Float(rng.uniform(*ends), _DIGITS) for name, ends in ranges.items()}}
            for _ in range(count)
        ]

    def log_gradient(self, formula: sp.Expr, point: Assignment) -> np.ndarray:
        """The derivatives of a formula's logarithm in the logarithms of the free parameters."""
        step, here = sp.Float("1e-20", _DIGITS), value_at(formula, point)
        moved = (value_at(formula, {**point, name: point[name] * (1 + step)}) for name in self.free)
        return np.array([float((there / here - 1) / step) if here else 0.0 for there in moved])

    def redundancy(self, sensitivities: Sequence[np.ndarray]) -> tuple[Redundancy, Assignment, list[str]]:
        """The rank test's result, every parameter that is now held, and a note on each that the test held."""
        free = self.free
        # Which parameter to hold: by the first of these that tells them apart, and else the last declared.
        reasons: list[Callable[[sp.Symbol], bool]] = [
            self.is_decay,
            lambda parameter: parameter in self.thinnings,
            lambda parameter: any(stage.arguments[-1].has(parameter) for stage in self.stages),
            lambda parameter: self.asked.fast[:1] == (parameter,),
        ]
        preferred = sorted(range(len(free)), key=lambda at: (*(not holds(free[at]) for holds in reasons), -at))
        holdable = [at for at in preferred if free[at] not in self.inflations]
        found = find_redundancy(sensitivities, holdable, self.tolerance)
        notes = []
        for column, others in found.held.items():
            names = [free[at].name for at in others]
            why = f"counts fix {listed(names)} only relative to it" if names else "counts do not depend on it"
            notes.append(f"{free[column]} is held at 1: {why}")
        return found, {**self.fixed, **{free[column]: sp.S.One for column in found.held}}, notes


def pose(derivation: Derivation, asked: Asked) -> FitProblem:
    model, design = derivation.model, asked.design
    declared, combinations = ({}, ()) if design.times else (dict(model.fit_fixed), model.fit_combinations)
    definitions, given = dict(model.definitions), dict(design.given)
    fixed = dict(asked.fixed) | {name: sp.Float(given[name.name]) for name in model.parameters if name.name in given}
    quantities = {
        name: _elementary(derivation, definitions[name])
        for name in dict.fromkeys((*combinations, *BURSTS))
        if name in definitions
    }
    others = {name: _elementary(derivation, x) for name, x in definitions.items() if asked.everything}
    channels = [channel.name for channel in model.observation.channels]
    labels = {f"mean_{name}": Label(name) for name in channels} if len(channels) > 1 else {"mean": WHOLE}
    return FitProblem(
        derivation=derivation,
        fixed={**declared, **fixed},
        removed=dict(asked.removed),
        restricted=bool(asked.removed) or not set(fixed) <= set(declared),
        quantities={name: x for name, x in quantities.items() if x is not None or not design.times},
        means={name: _elementary(derivation, Mean(x), always=bool(design.times)) for name, x in labels.items()},
        optional={name: x for name, x in others.items() if x is not None and name not in {*quantities, *labels}},
        design=design,
        asked=asked,
    )


def _elementary(derivation: Derivation, definition: sp.Expr, always: bool = False) -> sp.Expr | None:
    """None if there is no such formula in the parameters; with `always`, also if some rates have no stationary law."""
    with contextlib.suppress(DeriveError):
        if definition.has(Quantity):
            found = derivation.generic_formula(definition)
            definition = found.expression
            if always and (found.condition is not sp.true or not definition.is_positive):
                return None
        if is_elementary(definition) and definition.free_symbols <= set(derivation.model.parameters):
            return definition
    return None


def family_of(problem: FitProblem) -> ZinbParameters | None:
    """The stationary law, if it is zero-inflated negative binomial."""
    with contextlib.suppress(NotDerived, NoStationaryLaw):
        if len(problem.derivation.model.species) == 1:
            return problem.derivation.family
    return None


def value_at(formula: sp.Expr, point: Assignment) -> sp.Expr:
    numbers = {name: sp.Float(value.evalf(_DIGITS), _DIGITS) for name, value in point.items()}
    return formula.xreplace(numbers).evalf(_DIGITS)


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
