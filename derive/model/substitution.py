"""The parts of a model with values put in, and checked again."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp

from derive.errors import InputError
from derive.language.functions import bounded, is_finite_real, power
from derive.model.records import Before, Delay, Extrinsic, Jump, Model, Start

MAX_START = 10**9
Exact = Mapping[sp.Symbol, sp.Expr]


def jumps_at(jumps: tuple[Jump, ...], exact: Exact) -> tuple[Jump, ...]:
    """Without those that can no longer happen, or that change nothing."""
    return tuple(jump for old in jumps if (jump := _jump_at(old, exact)))


def _jump_at(jump: Jump, exact: Exact) -> Jump | None:
    for raised in jump.rate.atoms(sp.Pow):
        # A value can make an exponent literal, and so too large.
        if raised.exp.has(*exact):
            bounded(power(raised.base.subs(exact), raised.exp.subs(exact)))
    propensity, guard = jump.propensity.subs(exact), jump.guard.subs(exact)
    bursts = tuple((species, mean.subs(exact)) for species, mean in jump.bursts)
    kept = tuple((species, probability.subs(exact)) for species, probability in jump.kept)
    if not all(map(is_finite_real, (propensity, *(mean for _, mean in bursts)))):
        raise InputError(f"{jump.origin}: with these values the reaction has no finite rate or batch")
    if any(mean.is_negative for _, mean in bursts):
        raise InputError(f"{jump.origin}: with these values the mean of the batch is negative")
    if not all(may_be_probability(probability) for _, probability in kept):
        raise InputError(f"{jump.origin}: with these values the chance to be kept is not between 0 and 1")
    jump = replace(
        jump,
        propensity=propensity,
        guard=guard,
        bursts=tuple(burst for burst in bursts if burst[1] != 0),
        kept=tuple(share for share in kept if share[1] != 1),
    )
    return None if propensity == 0 or guard is sp.false or jump.is_idle else jump


def may_be_probability(value: sp.Expr) -> bool:
    return is_finite_real(value) and not value.is_negative and not (value - 1).is_positive


def may_be_positive(value: sp.Expr) -> bool:
    return is_finite_real(value) and not value.is_nonpositive


def delays_at(delays: tuple[Delay, ...], exact: Exact) -> tuple[Delay, ...]:
    changed = tuple(replace(delay, time=delay.time.subs(exact)) for delay in delays)
    for delay in changed:
        if not may_be_positive(delay.time):
            raise InputError(f"{delay.origin}: with these values the delay is {delay.time}, and it must be positive")
    return changed


def checked_extrinsic(variable: Extrinsic) -> Extrinsic:
    if not all(map(may_be_positive, variable.arguments)):
        given = ", ".join(map(str, variable.arguments))
        raise InputError(f"'{variable.symbol}' cannot be {variable.distribution}({given}): both must be positive")
    return variable


def may_be_count(model: Model, value: sp.Expr) -> bool:
    is_drawn = value.has(*(variable.symbol for variable in model.extrinsic))
    return is_finite_real(value) and not value.is_negative and bool(value.is_integer or not is_drawn)


def checked_start(model: Model, start: Start) -> Start:
    """With its weights normalised."""
    for state, weight in zip(model.states, start.weights, strict=True):
        if not is_finite_real(weight) or weight.is_negative:
            raise InputError(f"the start cannot give '{state}' the weight {weight}")
    total = sp.together(sp.Add(*start.weights))
    if total.is_zero:
        raise InputError("the start gives every state the weight 0")
    for species, count in zip(model.species, start.counts, strict=True):
        fits = count.is_Integer and 0 <= count <= MAX_START if count.is_number else may_be_count(model, count)
        if not fits:
            raise InputError(f"'{species}' cannot start at {count}: a count is a whole number from 0 to {MAX_START:,}")
    return replace(start, weights=tuple(weight / total for weight in start.weights))


def start_at(model: Model, exact: Exact) -> Start | Before | None:
    match model.start:
        case Start(weights, counts):
            return checked_start(model, Start(*(tuple(x.subs(exact) for x in part) for part in (weights, counts))))
        case Before(values, jumps, delays):
            earlier = tuple((parameter, meant.subs(exact)) for parameter, meant in values)
            for parameter, meant in earlier:
                if meant.is_negative:
                    raise InputError(f"before time 0, '{parameter}' cannot be {meant}")
            return Before(earlier, jumps_at(jumps, exact), delays_at(delays, exact))
    return None
