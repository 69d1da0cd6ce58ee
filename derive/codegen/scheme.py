"""The model as the simulator's kernel has it, and the code of the `Scheme` that goes with the kernel."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from derive.codegen.domain import signed_parameters
from derive.codegen.graph import BasicBlock, CodeNode, constant, node
from derive.codegen.lowering import Lowering
from derive.codegen.routines import function, inputs
from derive.codegen.staging import CAPTURE_STAGE
from derive.language.names import python_name
from derive.model.changes import with_switches
from derive.model.copies import with_copies_expanded
from derive.model.records import Model, Start
from derive.model.writing import arrow_as_text

Term = tuple[int, int, int, int, sp.Expr]


class SimulatedScheme(NamedTuple):
    model: Model  # with one copy, and all the kernel's rates as its parameters
    functions: list[str]
    fields: dict[str, str]


def simulated_scheme(model: Model) -> SimulatedScheme:
    expanded, shares = with_copies_expanded(model)
    rates = (*expanded.parameters, *(variable.symbol for variable in model.extrinsic))
    flat = with_switches(replace(expanded, parameters=rates, extrinsic=()))
    functions, fields = [], {}

    def define(name: str, purpose: str, value: object) -> None:
        block = BasicBlock()
        block.steps.append(node("return", _lowered(value, Lowering(inputs(flat, block), compiled=False))))
        functions.append(function(f"_path_{name}", purpose, block, ["rates"]))
        fields[name] = f"_path_{name}"

    stage_lists = [model.observation.shared, *(channel.stages for channel in model.observation.channels)]
    stages = [[(x.name, constant(f"_{x.kind.upper()}"), list(x.arguments)) for x in each] for each in stage_lists]
    define("stages", "The shared stages, then those of each channel.", stages)
    if isinstance(start := model.initial, Start):
        define("start", "The weights of the states, and the counts.", (list(start.weights), list(start.counts)))
    if model.extrinsic:
        define("extrinsic", "The distributions.", [(x.distribution, *x.arguments) for x in model.extrinsic])
    if has_linear_means(flat):
        define("linear_terms", "The matrix of the first moments, at time 0.", list(_linear_terms(flat)))
    occupancies = tuple(
        tuple(at for at, state in enumerate(model.states) for _ in range(shares[name].get(state, 0) * model.copies))
        for name in flat.states
    )
    instant = tuple(map(flat.states.index, flat.instant))
    constants = {
        "states": flat.states,
        "species": tuple(map(str, model.species)),
        "jumps": tuple(arrow_as_text(flat, jump) for jump in flat.jumps),
        "signed": tuple(python_name(parameter.name) for parameter in signed_parameters(model)),
        "positive": tuple(python_name(parameter.name) for parameter in model.positive),
    }
    fields["promoter"] = f"Promoter({model.states!r}, {occupancies}, {instant})"
    fields["channels"] = f"({''.join(f'PathChannel{each!r}, ' for each in _channels(flat)).strip()})"
    fields["thinning"] = f"_{CAPTURE_STAGE.kind.upper()}"
    return SimulatedScheme(flat, functions, {key: repr(value) for key, value in constants.items()} | fields)


def _lowered(value: object, lower: Lowering) -> CodeNode:
    if isinstance(value, list | tuple):
        return node("list" if isinstance(value, list) else "tuple", *(_lowered(item, lower) for item in value))
    if isinstance(value, CodeNode):
        return value
    return lower(value) if isinstance(value, sp.Basic) else constant(repr(value))


def _channels(model: Model) -> Iterator[tuple[str, tuple[int, ...], tuple[int, ...]]]:
    for channel in model.observation.channels:
        yield channel.name or "count", channel.counted_among(model.species), channel.hidden_states


def _driver(model: Model, rate: sp.Expr) -> int | None:
    """The count to which the rate is proportional: 0 for none, and then the species from 1."""
    drivers = (at for at, count in enumerate((sp.S.One, *model.species)) if not (rate / count).has(*model.species))
    return next(drivers, None)


def has_linear_means(model: Model) -> bool:
    """Whether states switch and divide regardless of the counts, and each molecule acts alone."""
    for jump in model.jumps:
        driver = _driver(model, jump.rate)
        is_alone = jump.source == jump.target and jump.source not in model.instant and not jump.kept
        others = any(used for at, used in enumerate(jump.consumed, 1) if at != driver)
        if driver is None or others or (driver and not is_alone):
            return False
    return bool(model.species)


def _linear_terms(model: Model) -> Iterator[Term]:
    """But for what sources add, which changes no eigenvalue. A delay counts as a decay of the same mean."""
    at_zero = {} if model.time is None else {model.time: 0}
    counts = (sp.S.One, *model.species)
    for jump in model.jumps:
        source, target = model.states.index(jump.source), model.states.index(jump.target)
        driver = _driver(model, jump.rate) or 0
        rate = (jump.rate / counts[driver]).subs(at_zero)
        if driver:
            steps = [*enumerate(jump.change), *jump.bursts]
            yield from (
                (source, source, driver, at + 1, (rate * step).subs(at_zero)) for at, step in steps if step != 0
            )
        elif source != target or jump.kept:
            for at in range(len(counts)):
                yield source, source, at, at, -rate
                yield source, target, at, at, (rate * dict(jump.kept).get(at - 1, 1)).subs(at_zero)
    for delay in model.delays:
        for state in map(model.states.index, model.timed):
            steps = [(delay.species, -1), *enumerate(delay.produced)]
            yield from ((state, state, delay.species + 1, at + 1, step / delay.time) for at, step in steps if step)
