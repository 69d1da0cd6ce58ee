"""Models from models: parameters given values, and random batches written out."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.functions import bounded, is_finite_real, power
from derive.language.meaning import Scope, read_value
from derive.language.names import python_name
from derive.language.quantities import Quantity
from derive.measurement.effects import with_ranges
from derive.model.building import check_stage
from derive.model.records import Jump, Model

Values = Mapping[Any, Any]


def exact_values(model: Model, values: Values) -> dict[sp.Symbol, sp.Expr]:
    """Values given as numbers, formulas in text or SymPy expressions, by name or symbol; none is left in another."""
    parameters = {parameter.name: parameter for parameter in model.parameters}
    plain = {name: meant for name, meant in model.definitions if not meant.has(Quantity)}
    scope = Scope({**parameters, **plain})
    spellings = {python_name(name): name for name in parameters}
    exact = {}
    for key, given in values.items():
        name = str(key) if str(key) in parameters else spellings.get(python_name(str(key)), str(key))
        if name not in parameters:
            if name in dict(model.definitions):
                raise InputError(f"'{name}' is a definition, not a parameter; set the parameters that it is made of")
            raise InputError(f"'{key}' is not a parameter of {model.name}{nearest(name, parameters)}")
        if isinstance(given, sp.Expr) and not given.is_Float:
            meant = given
        elif isinstance(given, str | numbers.Real | Decimal) and not isinstance(given, bool):
            meant = read_value(str(given), scope)
        else:
            raise InputError(f"the value of '{name}' must be a number or a formula")
        exact[parameters[name]] = bounded(meant)
    for _ in exact:
        exact = {parameter: meant if meant.has(parameter) else meant.subs(exact) for parameter, meant in exact.items()}
    signed = {argument for argument, allowed in with_ranges(model.measurement) if allowed.signed}
    for parameter, meant in exact.items():
        if meant.has(*exact):
            raise InputError(f"the value of '{parameter}' depends on itself")
        if not is_finite_real(meant) or (meant.is_negative and parameter not in signed):
            raise InputError(f"'{parameter}' must be finite and not negative, and it is {meant}")
    return exact


def specialise(model: Model, values: Values) -> Model:
    """The model with those parameters replaced. New symbols in the values become parameters."""
    exact = exact_values(model, values)
    if not exact:
        return model
    new = set().union(*(meant.free_symbols for meant in exact.values())) - set(model.parameters)
    observation = model.observation.with_arguments(lambda argument, _: argument.subs(exact))
    for stage in observation.stages:
        check_stage(stage)
    return replace(
        model,
        parameters=(*(parameter for parameter in model.parameters if parameter not in exact), *sorted(new, key=str)),
        jumps=tuple(jump for old in model.jumps if (jump := _specialised(old, exact))),
        fast=tuple(parameter for parameter in model.fast if parameter not in exact),
        observation=observation,
        definitions=tuple(
            (name, at_values)
            for name, meant in model.definitions
            if not (at_values := meant.subs(exact)).has(sp.nan, sp.zoo)
        ),
        fit_fixed=tuple(entry for entry in model.fit_fixed if entry[0] not in exact),
    )


def _specialised(jump: Jump, exact: dict[sp.Symbol, sp.Expr]) -> Jump | None:
    for raised in jump.rate.atoms(sp.Pow):
        # A value can make an exponent literal, and so too large.
        if raised.exp.has(*exact):
            bounded(power(raised.base.subs(exact), raised.exp.subs(exact)))
    propensity, guard = jump.propensity.subs(exact), jump.guard.subs(exact)
    bursts = tuple((species, mean.subs(exact)) for species, mean in jump.bursts)
    if not all(map(is_finite_real, (propensity, *(mean for _, mean in bursts)))):
        raise InputError(f"{jump.origin}: with these values the reaction has no finite rate or batch")
    if any(mean.is_negative for _, mean in bursts):
        raise InputError(f"{jump.origin}: with these values the mean of the batch is negative")
    bursts = tuple(burst for burst in bursts if burst[1] != 0)
    idle = jump.source == jump.target and not any(jump.change) and not bursts
    if propensity == 0 or guard is sp.false or idle:
        return None
    return replace(jump, propensity=propensity, guard=guard, bursts=bursts)


def without_bursts(model: Model) -> Model:
    """The same process with jumps of fixed size only.

    A geometric batch of mean h becomes an instant state that makes a molecule with weight h and moves on with weight 1.
    The new states come last, and no user's name can equal theirs.
    """
    nothing = (0,) * len(model.species)
    phases: dict[tuple[int, sp.Expr, str], str] = {}
    jumps, inner = [], []
    for jump in model.jumps:
        target = jump.target
        for species, mean in reversed(jump.bursts):
            if (species, mean, target) not in phases:
                phase = phases[species, mean, target] = f"burst {len(phases) + 1}"
                one = tuple(int(index == species) for index in range(len(nothing)))
                inner.append(Jump(phase, phase, nothing, one, mean, origin=jump.origin))
                inner.append(Jump(phase, target, nothing, nothing, sp.S.One, origin=jump.origin))
            target = phases[species, mean, target]
        jumps.append(replace(jump, target=target, bursts=()))
    added = tuple(phases.values())
    observation = model.observation.with_hidden_states(len(added))
    return replace(
        model,
        states=model.states + added,
        instant=model.instant + added,
        jumps=(*jumps, *inner),
        observation=observation,
    )
