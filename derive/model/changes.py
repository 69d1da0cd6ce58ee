"""Models from models: parameters given values, and random batches written out."""

from dataclasses import replace

import sympy as sp

from derive.errors import InputError
from derive.language.functions import is_finite_real
from derive.language.names import python_name
from derive.language.values import GivenValue, Values, read_values
from derive.measurement.effects import with_ranges
from derive.model.channels import check_stage
from derive.model.records import Before, Jump, Model, Start
from derive.model.substitution import checked_extrinsic, delays_at, jumps_at, start_at

_NOW, _EARLIER = sp.Dummy("now", positive=True), sp.Dummy("earlier", positive=True)


def exact_values(model: Model, values: Values) -> dict[sp.Symbol, sp.Expr]:
    exact = read_values(values, model.parameters, dict(model.definitions), model.name)
    signed = {argument for argument, allowed in with_ranges(model.observation.all_stages) if allowed.signed}
    for parameter, meant in exact.items():
        if meant.is_negative and parameter not in signed:
            raise InputError(f"'{parameter}' must be finite and not negative, and it is {meant}")
        if parameter in model.positive and meant.is_zero:
            raise InputError(f"'{parameter}' must be positive, for a condition in the model takes it to be")
    return exact


def with_values(model: Model, values: Values) -> Model:
    """With these among the file's values. They are checked, and a formula stays one."""
    given = all_values(model, values)
    specialise(model, given)
    merged = {key: meant for name in given for key, meant in exact_values(model, {name: given[name]}).items()}
    return replace(model, values=tuple((x, merged[x]) for x in model.parameters if x in merged))


def all_values(model: Model, values: Values) -> dict[str, GivenValue]:
    """Those that are given, and for the other parameters the file's own."""
    given = {python_name(str(key)): value for key, value in values.items()}
    own = {parameter.name: meant for parameter, meant in model.values if python_name(parameter.name) not in given}
    return own | {str(key): value for key, value in values.items()}


def specialise(model: Model, values: Values) -> Model:
    """The model with those parameters replaced. New symbols in the values become parameters."""
    exact = exact_values(model, values)
    if not exact:
        return model
    new = set().union(*(meant.free_symbols for meant in exact.values())) - {*model.parameters, model.time}
    observation = model.observation.with_arguments(lambda argument, _: argument.subs(exact))
    for stage in observation.all_stages:
        check_stage(stage)
    return replace(
        model,
        parameters=(*(parameter for parameter in model.parameters if parameter not in exact), *sorted(new, key=str)),
        jumps=jumps_at(model.jumps, exact),
        delays=delays_at(model.delays, exact),
        start=start_at(model, exact),
        extrinsic=tuple(
            checked_extrinsic(replace(variable, arguments=tuple(x.subs(exact) for x in variable.arguments)))
            for variable in model.extrinsic
        ),
        fast=tuple(parameter for parameter in model.fast if parameter not in exact),
        positive=tuple(sorted(sp.Tuple(*model.positive).subs(exact).free_symbols, key=str)),
        observation=observation,
        definitions=tuple(
            (name, at_values)
            for name, meant in model.definitions
            if not (at_values := meant.subs(exact)).has(sp.nan, sp.zoo)
        ),
        readouts=tuple((name, x) for name, meant in model.readouts if is_finite_real(x := meant.subs(exact))),
        values=tuple((parameter, meant.subs(exact)) for parameter, meant in model.values if parameter not in exact),
        fit_fixed=tuple(entry for entry in model.fit_fixed if entry[0] not in exact),
    )


def with_switches(model: Model) -> Model:
    """With the reactions of a `Before` beside the others, and no start.

    Two last parameters choose between them: the first is 1 from time 0 on, the second until then, and else each is 0.
    """
    jumps, delays = model.jumps, model.delays
    if isinstance(before := model.start, Before):
        # A reaction that is the same at all times needs no switch, unless it stands twice.
        same = {jump for jump in jumps if jumps.count(jump) == before.jumps.count(jump)}
        jumps = (
            *(jump if jump in same else replace(jump, propensity=_NOW * jump.propensity) for jump in jumps),
            *(replace(jump, propensity=_EARLIER * jump.propensity) for jump in before.jumps if jump not in same),
        )
        pairs = zip(delays, before.delays, strict=True)
        delays = tuple(x if x == old else replace(x, time=_NOW * x.time + _EARLIER * old.time) for x, old in pairs)
    return replace(model, parameters=(*model.parameters, _NOW, _EARLIER), jumps=jumps, delays=delays, start=None)


def without_bursts(model: Model) -> Model:
    """The same process with jumps of fixed size only.

    A geometric batch of mean h becomes an instant state that makes a molecule with weight h and moves on with weight 1.
    The new states come last, and no user's name can equal theirs. A `Before` keeps its own batches.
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
    start = model.start
    if isinstance(start, Start):
        start = replace(start, weights=start.weights + (sp.S.Zero,) * len(added))
    return replace(
        model,
        states=model.states + added,
        instant=model.instant + added,
        jumps=(*jumps, *inner),
        start=start,
        observation=observation,
    )
