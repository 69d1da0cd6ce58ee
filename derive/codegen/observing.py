"""The code that joins a model's routes to its start, its measurement stages and its extrinsic variables."""

from dataclasses import dataclass, replace
from typing import Literal

import sympy as sp

from derive.codegen.characteristics import characteristic_route
from derive.codegen.extrinsic import formulas_of, may_grow_fast, rough_variable, shapes_in
from derive.codegen.formulas import Formulas
from derive.codegen.lowering import NotComputable
from derive.codegen.networks import box_route
from derive.codegen.printing import called, listing
from derive.codegen.staging import kind_source, stage_values
from derive.codegen.thinning import rescaled_parameters
from derive.errors import Unsupported
from derive.language.names import python_name
from derive.measurement.effects import kind_of
from derive.measurement.kinds import BetaBinomial, Binomial, GammaPoisson, Poisson
from derive.measurement.observation import Stage
from derive.model.changes import with_switches
from derive.model.copies import with_copies_expanded
from derive.model.records import Before, Extrinsic, Feature, Model, Start

MOST_VARIABLES = 2  # each multiplies the work by about a hundred
# A stage that draws its efficiency once for a cell's several channels is a plain one with an extrinsic argument.
_MIXTURES: dict[str, tuple[str, Literal["beta", "gamma"]]] = {
    BetaBinomial.name: (Binomial.name, "beta"),
    GammaPoisson.name: (Poisson.name, "gamma"),
}


@dataclass(frozen=True)
class ObserverCode:
    source: str  # binds `_OBSERVER`, and `_BOXES` if the model has the general route
    has_boxes: bool
    bare: Model  # as the routes see it


def channel_names(model: Model) -> tuple[str, ...]:
    return tuple(channel.name or "count" for channel in model.observation.channels)


def _steps(model: Model) -> tuple[list[tuple[Stage, tuple[int, ...]]], list[Extrinsic]]:
    """Each stage with the channels that it acts on, and the variables that the stages draw for a cell."""
    channels, variables = model.observation.channels, []
    steps: list[tuple[Stage, tuple[int, ...]]] = []
    for stage in model.observation.shared:
        if len(channels) > 1 and stage.kind in _MIXTURES:
            kind, distribution = _MIXTURES[stage.kind]
            variables.append(
                Extrinsic(sp.Dummy(f"of_stage_{len(steps)}", positive=True), distribution, stage.arguments)
            )
            stage = Stage(stage.name, kind, (variables[-1].symbol,))
        everywhere = tuple(range(len(channels)))
        steps += [(stage, everywhere)] if kind_of(stage).inflates else [(stage, (at,)) for at in everywhere]
    return steps + [(stage, (at,)) for at, channel in enumerate(channels) for stage in channel.stages], variables


def _bare(model: Model, variables: list[Extrinsic]) -> Model:
    """One copy, with no start or stages. Two last parameters choose between its reactions and those of a `before`."""
    model = with_copies_expanded(model).model
    model = replace(model, parameters=(*model.parameters, *(x.symbol for x in variables)), extrinsic=())
    model = with_switches(model) if isinstance(model.start, Before) else model
    return replace(model, observation=model.observation.with_stages(()), start=None)


def starts_source(model: Model, arguments: list[sp.Symbol], formulas: Formulas) -> str:
    """An expression for the model's `Starts`, whose rates are these `arguments`."""
    fields = [
        "_DOMAIN",
        repr(model.states),
        repr(tuple(map(str, model.species))),
        str(model.states.index(model.timed[0])),
    ]
    if isinstance(model.start, Start):
        fields.append(f"own={formulas.listed('_own_start', arguments, model.start.weights + model.start.counts)}")
        if whole := [python_name(x.name) for x in model.parameters if sp.Tuple(*model.start.counts).has(x)]:
            fields.append(f"whole={tuple(whole)}")
    if isinstance(model.start, Before):
        fields.append("has_before=True")
    if model.copies > 1:
        shares = with_copies_expanded(model).shares.values()
        rows = (tuple(int(share.get(state, 0) * model.copies) for state in model.states) for share in shares)
        fields.append(f"occupancies={listing(list(map(repr, rows)))}")
    return called("Starts", fields)


def _stage_fields(
    model: Model, steps: list[tuple[Stage, tuple[int, ...]]], arguments: list[sp.Symbol], formulas: Formulas
) -> list[str]:
    captures = [sp.Dummy(f"capture_{at}", positive=True) for at in range(len(model.observation.channels))]
    steps = steps + [(Stage("capture", Binomial.name, (capture,)), (at,)) for at, capture in enumerate(captures)]
    values = [value for stage, _ in steps for value in stage_values(stage)]
    listed = [called("Step", [repr(stage.name), kind_source(stage.kind), repr(channels)]) for stage, channels in steps]
    fields = [
        f"steps={listing(listed)}",
        f"step_values={formulas.listed('_step_values', arguments + captures, values)}",
    ]
    if not all(kind_of(stage).thins or kind_of(stage).inflates for stage, _ in steps):
        fields.append("transition=transition_matrix")
    return fields


def _routes(model: Model, bare: Model, variables: list[Extrinsic], formulas: Formulas) -> tuple[dict[str, str], str]:
    """The source of each route by its name, and why the general one is not among them."""
    if bare.approximation:
        return {}, "the linear-noise approximation gives stationary moments only, where they have a formula"
    if len(variables) > MOST_VARIABLES:
        return {}, f"a module's law averages over at most {MOST_VARIABLES} variables that differ from cell to cell"
    if rough := rough_variable(formulas_of(model, bare), variables):
        return {}, (
            f"a module cannot average over {rough}, for the model is not smooth in it: it stands in a condition, "
            "a floor, `abs`, `min` or `max`; `simulate` has no such limit"
        )
    fast = characteristic_route(bare, "_CHARACTERISTICS")
    routes = {"_CHARACTERISTICS": fast.strip()} if fast else {}
    try:
        routes["_BOXES"] = f"_BOXES = {box_route(bare, formulas)}"
    except NotComputable:
        raise
    except Unsupported as error:
        return routes, str(error)
    return routes, ""


def observer_code(model: Model, formulas: Formulas) -> ObserverCode:
    steps, variables = _steps(model)
    variables = [*model.extrinsic, *variables]
    bare, arguments = _bare(model, variables), [*model.parameters, *(variable.symbol for variable in variables)]
    routes, lack = _routes(model, bare, variables, formulas)
    fields = [starts_source(model, arguments, formulas), repr(channel_names(model)), listing(list(routes)), repr(lack)]
    if variables and routes:
        entries = []
        for at, variable in enumerate(variables):
            known = arguments[: len(model.parameters) + at]
            formula = formulas.listed(f"_distribution_{at + 1}", known, variable.arguments)
            parts, known = [repr(variable.symbol.name), f"{variable.distribution}_nodes"], [*known, variable.symbol]
            if shapes := shapes_in(formulas_of(model, bare), bare, known):
                parts.append(formulas.listed(f"_shapes_{at + 1}", known, shapes))
            entries.append(f"(Variable({', '.join(parts)}), {formula})")
        fields.append(f"variables={listing(entries)}")
    if model.extrinsic and "_BOXES" in routes and may_grow_fast(bare, variables):
        names, varies = " or ".join(x.symbol.name for x in model.extrinsic), Feature.VARYING in model.features
        fields.append(f"least_weight=RareCells(_BOXES.network, {names!r}, {varies}).least_weight")
    # One delay makes one step, which the quadrature sees. Two may make a window between two of its nodes.
    if len(bare.delays) > 1 and any(delay.time.has(x.symbol) for delay in bare.delays for x in variables):
        fields.append('lack_in_time="with several delays, a law in time is not smooth in one that is extrinsic"')
    if steps and routes:
        fields += _stage_fields(model, steps, arguments, formulas)
    only_thins = all(kind_of(stage).thins or kind_of(stage).inflates for stage, _ in steps)
    if only_thins and model.observation.is_single and Feature.DIVISION not in model.features:
        fields.append(f"rescaled={tuple(map(bare.parameters.index, _rescaled(bare)))}")
    source = "\n\n\n".join([*routes.values(), f"_OBSERVER = {called('Observer', fields)}"])
    return ObserverCode(source, "_BOXES" in routes, bare)


def _rescaled(bare: Model) -> tuple[sp.Symbol, ...]:
    """Those of the routes' rates that a capture multiplies, if it does no more."""
    rescaled = rescaled_parameters(bare)
    return () if any(delay.time.has(*rescaled) or any(delay.produced) for delay in bare.delays) else rescaled
