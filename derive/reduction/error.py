"""How far a reduced model is from the full one, and an approximation from the exact law, at given rates."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import sympy as sp

from derive.errors import InputError
from derive.language.quantities import STATIONARY, WHOLE, Label, Mean, Regime, Variance
from derive.model.records import Model
from derive.reduction.limit import Reduction
from derive.reference import Reference

_DIGITS = 20
SPEEDS = (1, 10, 100)


@dataclass(frozen=True)
class ErrorAtSpeed:
    """With the fast parameters multiplied by `speed`. The errors are relative to the full model."""

    speed: int
    distance: float | None  # in total variation; None at a time, or if the full model has several species or channels
    mean_error: float
    variance_error: float


@dataclass(frozen=True)
class ReductionError:
    gaps: tuple[ErrorAtSpeed, ...]  # the first is at the given rates
    order: float | None  # the error falls as beta^-order; None if there is no error


@dataclass(frozen=True)
class ChannelError:
    """The exact mean and variance of one channel, and the errors of the approximate ones relative to them."""

    channel: str
    mean: float
    variance: float
    mean_error: float
    variance_error: float


def _require_numbers(missing: list[str], regime: Regime, what: str) -> None:
    if missing := [*missing, *sorted(map(str, regime.free_symbols))]:
        raise InputError(f"the error of {what} needs a value for every parameter; give {', '.join(missing)}")


def approximation_error(
    model: Model, regime: Regime, value: Callable[[Model, sp.Expr], sp.Expr]
) -> tuple[ChannelError, ...]:
    """`value` gives a quantity of a model in its approximation."""
    _require_numbers(list(map(str, model.parameters)), regime, "an approximation")
    errors = []
    for channel in model.observation.channels:
        # As the only channel it is the observed count, after its stages.
        alone = replace(model, observation=replace(model.observation, channels=(channel,)))
        reference = Reference(replace(alone, approximation=None), {}, _DIGITS)
        exact = [float(reference.value(kind(WHOLE).in_regime(regime))) for kind in (Mean, Variance)]
        approximate = [float(value(alone, kind(WHOLE).in_regime(regime)).evalf(_DIGITS)) for kind in (Mean, Variance)]
        relative = (
            found / true - 1 if true else (math.inf if found else 0.0)
            for found, true in zip(approximate, exact, strict=True)
        )
        errors.append(ChannelError(channel.name, *exact, *relative))
    return tuple(errors)


def reduction_error(
    reduction: Reduction, reduced: Model, values: dict[sp.Symbol, sp.Expr], regime: Regime = STATIONARY
) -> ReductionError:
    """`values` holds the fast parameters, and `reduced` is the reduced model with them put in."""
    full = reduction.full
    _require_numbers(
        [p.name for p in full.parameters if p not in values or not values[p].is_number], regime, "a reduction"
    )
    limit = Reference(reduced, {}, _DIGITS)
    subject = WHOLE if full.observation.is_single else Label(reduced.species[0].name)
    gaps = []
    for speed in SPEEDS:
        exact = Reference(full, {p: values[p] * (speed if p in full.fast else 1) for p in full.parameters}, _DIGITS)
        quantities = (kind(subject).in_regime(regime) for kind in (Mean, Variance))
        errors = [float(limit.value(quantity) / exact.value(quantity) - 1) for quantity in quantities]
        one_law = len(full.species) == 1 and full.observation.is_single and regime == STATIONARY
        gaps.append(ErrorAtSpeed(speed, distance(limit, exact) if one_law else None, *errors))
    before, last = (gap.distance or max(abs(gap.mean_error), abs(gap.variance_error)) for gap in gaps[-2:])
    order = math.log(before / last, SPEEDS[-1] / SPEEDS[-2]) if last > 10.0 ** (2 - _DIGITS) else None
    return ReductionError(tuple(gaps), order)


def distance(first: Reference, second: Reference) -> float:
    """In total variation."""
    # Both laws sum to 1, so the excess of one over the other is the whole distance. That of the law whose tail ends
    # first needs the fewest counts; far beyond, its probabilities are too small to be resolved.
    upto = 32
    while True:
        laws = [list(map(first.context.mpf, law.pmf(upto))) for law in (first, second)]
        shorter, longer = sorted(laws, key=sum, reverse=True)
        if 1 - sum(shorter) <= 1e-15:
            return float(sum(max(a - b, 0) for a, b in zip(shorter, longer, strict=True)))
        upto *= 2
