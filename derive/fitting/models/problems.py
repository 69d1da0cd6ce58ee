"""What is to be estimated: a derived model's free parameters and the quantities that it declares."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from derive.derivation import Derivation
from derive.errors import Unsupported
from derive.fitting.optimiser.tape import is_elementary
from derive.language.quantities import WHOLE, Mean, Quantity
from derive.measurement.effects import inflations, thinnings
from derive.measurement.redundancy import Redundancy, find_redundancy

_DIGITS = 50
BURSTS = ("burst_frequency", "burst_size")

Assignment = dict[sp.Symbol, sp.Expr]  # a value or a formula for each parameter


@dataclass(frozen=True)
class FitProblem:
    derivation: Derivation
    fixed: Mapping[sp.Symbol, sp.Expr]  # parameters of the derived model that are held at numbers
    removed: Mapping[str, sp.Expr]  # parameters that were replaced before the derivation
    restricted: bool  # whether the user fixed more than the model does
    quantities: Mapping[str, sp.Expr | None]  # None where there is no elementary formula
    mean: sp.Expr | None

    @property
    def free(self) -> list[sp.Symbol]:
        return [parameter for parameter in self.derivation.model.parameters if parameter not in self.fixed]

    @property
    def thinnings(self) -> list[sp.Symbol]:
        """The free parameters that are the probability of a thinning stage."""
        return [argument for argument in thinnings(self.derivation.model.measurement) if argument in self.free]

    @property
    def inflations(self) -> list[sp.Symbol]:
        """The free parameters that are the probability of a zero inflation."""
        return [argument for argument in inflations(self.derivation.model.measurement) if argument in self.free]

    def is_decay(self, parameter: sp.Symbol) -> bool:
        jumps = self.derivation.model.jumps
        return any(min(jump.change) < 0 and jump.propensity.has(parameter) for jump in jumps)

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
        free, model = self.free, self.derivation.model
        # Which parameter to hold: by the first of these that tells them apart, and else the last declared.
        reasons: list[Callable[[sp.Symbol], bool]] = [
            self.is_decay,
            lambda parameter: parameter in self.thinnings,
            lambda parameter: any(stage.arguments[-1].has(parameter) for stage in model.measurement),
            lambda parameter: self.derivation.full.fast[:1] == (parameter,),
        ]
        preferred = sorted(range(len(free)), key=lambda at: (*(not holds(free[at]) for holds in reasons), -at))
        found = find_redundancy(sensitivities, [at for at in preferred if free[at] not in self.inflations])
        notes = []
        for column, others in found.held.items():
            names = [free[at].name for at in others]
            why = f"counts fix {listed(names)} only relative to it" if names else "counts do not depend on it"
            notes.append(f"{free[column]} is held at 1: {why}")
        return found, {**self.fixed, **{free[column]: sp.S.One for column in found.held}}, notes


def pose(derivation: Derivation, fixed: Mapping[sp.Symbol, sp.Expr], removed: Mapping[str, sp.Expr]) -> FitProblem:
    model = derivation.model
    declared = dict(model.fit_fixed)
    definitions = dict(model.definitions)
    quantities = {
        name: _elementary(derivation, definitions[name])
        for name in dict.fromkeys((*model.fit_combinations, *BURSTS))
        if name in definitions
    }
    restricted = bool(removed) or not set(fixed) <= set(declared)
    return FitProblem(
        derivation, {**declared, **fixed}, removed, restricted, quantities, _elementary(derivation, Mean(WHOLE))
    )


def _elementary(derivation: Derivation, definition: sp.Expr) -> sp.Expr | None:
    with contextlib.suppress(Unsupported):
        formula = derivation.generic_formula(definition).expression if definition.has(Quantity) else definition
        if is_elementary(formula):
            return formula
    return None


def value_at(formula: sp.Expr, point: Assignment) -> sp.Expr:
    numbers = {name: sp.Float(value.evalf(_DIGITS), _DIGITS) for name, value in point.items()}
    return formula.xreplace(numbers).evalf(_DIGITS)


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
