"""Where a process starts, at given counts or in the stationary state of other rates; and when it is observed."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.functions import bounded, is_finite_real
from derive.language.meaning import Scope, read_value
from derive.model.records import ONLY_STATE, Before, Model, Start, parameter_symbol
from derive.model.substitution import checked_start, delays_at, jumps_at


def read_start(model: Model, entries: Mapping[str, str], scope: Scope) -> Start:
    """From the weights of states and the counts of species. With no state among them, it is the first timed one."""
    species = [count.name for count in model.species]
    known = [*(state for state in model.states if state != ONLY_STATE), *species]
    given = {}
    for name, text in entries.items():
        if name not in known:
            raise InputError(f"the start names '{name}', which is neither a state nor a species{nearest(name, known)}")
        given[name] = bounded(read_value(text, scope))
    if given.keys() <= set(species):
        given[model.timed[0]] = sp.S.One
    weights = tuple(given.get(state, sp.S.Zero) for state in model.states)
    return checked_start(model, Start(weights, tuple(given.get(name, sp.S.Zero) for name in species)))


def read_before(model: Model, entries: Mapping[str, str], scope: Scope) -> Before:
    """From the values that parameters have until time 0. Each is a formula in the values that they have after it."""
    parameters = {parameter.name: parameter for parameter in model.parameters}
    values = {}
    for name, text in entries.items():
        if name not in parameters:
            raise InputError(f"'before' names '{name}', which is not a parameter{nearest(name, parameters)}")
        for variable in model.extrinsic:
            if sp.Tuple(*variable.arguments).has(parameters[name]):
                raise InputError(f"'before' cannot change '{name}': '{variable.symbol}' is drawn once for each cell")
        meant = values[parameters[name]] = bounded(read_value(text, scope))
        if not is_finite_real(meant) or meant.is_negative or (meant.is_zero and parameters[name] in model.positive):
            raise InputError(f"before time 0, '{name}' cannot be {meant}")
    # Through stand-ins, so that k = "k/2" and a swap of two rates mean what they say.
    stand_ins = {parameter: sp.Dummy(positive=True) for parameter in values}
    for step in (stand_ins, {stand_ins[parameter]: meant for parameter, meant in values.items()}):
        model = replace(model, jumps=jumps_at(model.jumps, step), delays=delays_at(model.delays, step))
    jumps = model.jumps if model.time is None else jumps_at(model.jumps, {model.time: sp.S.Zero})
    return Before(tuple(values.items()), jumps, model.delays)


def read_time(model: Model, text: str, scope: Scope) -> sp.Expr:
    """The time at which quantities are taken: a formula, or a name. A name that is not in use is a new variable."""
    name = text.strip()
    used = {*scope.names, *scope.definitions, *scope.states, *scope.species, *dict(model.definitions), "inf"}
    if name.isidentifier() and name not in used:
        return parameter_symbol(name)
    time = read_value(text, scope)
    if not is_finite_real(time) or time.is_negative:
        hint = "; leave it out for the stationary state" if time == sp.oo else ""
        raise InputError(f"a time must be finite and not negative, and it is {time}{hint}")
    return time
