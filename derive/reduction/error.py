"""How far a reduced model is from the full one, at given rates."""

import math
from dataclasses import dataclass

import sympy as sp

from derive.errors import InputError
from derive.language.quantities import WHOLE, Label, Mean, Variance
from derive.model.records import Model
from derive.reduction.limit import Reduction
from derive.reference import Reference

_DIGITS = 20
SPEEDS = (1, 10, 100)


@dataclass(frozen=True)
class ErrorAtSpeed:
    """With the fast parameters multiplied by `speed`. The errors are relative to the full model."""

    speed: int
    distance: float | None  # in total variation; None if the full model has several species
    mean_error: float
    variance_error: float


@dataclass(frozen=True)
class ReductionError:
    gaps: tuple[ErrorAtSpeed, ...]  # the first is at the given rates
    order: float | None  # the error falls as beta^-order; None if there is no error


def reduction_error(reduction: Reduction, reduced: Model, values: dict[sp.Symbol, sp.Expr]) -> ReductionError:
    """`values` holds the fast parameters, and `reduced` is the reduced model with them put in."""
    full = reduction.full
    if missing := [p.name for p in full.parameters if p not in values or not values[p].is_number]:
        raise InputError(f"the error of a reduction needs a value for every parameter; give {', '.join(missing)}")
    limit = Reference(reduced, {}, _DIGITS)
    subject = WHOLE if full.observation.is_single else Label(reduced.species[0].name)
    gaps = []
    for speed in SPEEDS:
        exact = Reference(full, {p: values[p] * (speed if p in full.fast else 1) for p in full.parameters}, _DIGITS)
        errors = [
            float(limit.value(quantity) / exact.value(quantity) - 1) for quantity in (Mean(subject), Variance(subject))
        ]
        gaps.append(ErrorAtSpeed(speed, distance(limit, exact) if len(full.species) == 1 else None, *errors))
    before, last = (gap.distance or max(abs(gap.mean_error), abs(gap.variance_error)) for gap in gaps[-2:])
    order = math.log(before / last, SPEEDS[-1] / SPEEDS[-2]) if last > 10.0 ** (2 - _DIGITS) else None
    return ReductionError(tuple(gaps), order)


def distance(first: Reference, second: Reference) -> float:
    """In total variation."""
    upto = 32
    while 1 - sum(probabilities := first.pmf(upto)) > 1e-15:
        upto *= 2
    # Both laws sum to 1, so the excess of one over the other is the whole distance.
    return float(sum(max(a - first.context.mpf(b), 0) for a, b in zip(probabilities, second.pmf(upto), strict=True)))
