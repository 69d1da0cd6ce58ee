"""From a model, as the user names it, to the coordinates in which it is fitted."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import sympy as sp

from derive.derivation import Derivation
from derive.errors import InputError, Unsupported, nearest
from derive.fitting.design import NEW, OLD, Design
from derive.fitting.models.general import parametrise_general
from derive.fitting.models.labelling import split_by_birth
from derive.fitting.models.laws import FittedLaw
from derive.fitting.models.problems import Asked, listed, pose
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.models.zinb import parametrise_zinb
from derive.language.quantities import STATIONARY
from derive.model.changes import all_values, exact_values
from derive.model.options import Overrides, overridden
from derive.model.reading import ModelSource, load_model
from derive.model.records import Feature, Model
from derive.model.request import ModelOptions, ModelRequest
from derive.pipeline import derivation_of

FittedModel = ModelSource | Derivation
LoadedModel = Model | Derivation
_HANDLED = tuple(feature for feature in Feature if feature is not Feature.LNA)


def load_all(given: FittedModel | Sequence[FittedModel], **options: Unpack[ModelOptions]) -> list[LoadedModel]:
    """The models, with the start, the channels and the copies that are asked for."""
    sources = [given] if isinstance(given, str) or not isinstance(given, Sequence) else list(given)
    if not sources:
        raise InputError("name a model to fit")
    asked = ModelRequest.of("", **options)  # only its options are read
    if asked.has_options and any(isinstance(source, Derivation) for source in sources):
        raise InputError("this model is already solved; pass `reduced`, `fast`, `values` and the like to `solve`")
    models = [x if isinstance(x, Derivation) else overridden(load_model(x), asked.overrides) for x in sources]
    for model in models:
        scheme_of(model).require_only(*_HANDLED, what="a fit, which rests on the exact law,")
    return models


def scheme_of(model: LoadedModel) -> Model:
    return model.model if isinstance(model, Derivation) else model


def channel_names(model: LoadedModel) -> set[str]:
    """What a layer or a table may be named for."""
    scheme = scheme_of(model)
    return {*(channel.name for channel in scheme.observation.channels), *map(str, scheme.species), NEW, OLD}


def parametrise_all(
    models: Sequence[LoadedModel], design: Design, everything: bool, **options: Unpack[ModelOptions]
) -> list[ParametrisedModel]:
    """Among several models, an option applies to those that it can apply to. For `everything`, see `Asked`."""
    plain = [model for model in models if isinstance(model, Model)]
    request = ModelRequest.of("", **options)
    parameters = {parameter.name for model in models for parameter in scheme_of(model).parameters}
    for name, _ in design.given:
        if name not in parameters:
            raise InputError(f"the genes' values are for '{name}', which is no parameter{nearest(name, parameters)}")
        if name in map(str, request.values):
            raise InputError(f"'{name}' is given both one value and a value for each gene")

    def applies(names: Sequence[str | sp.Symbol], model: Model) -> bool:
        """Names that no model has go to all, to be refused there."""
        wanted = {str(name).removesuffix("_") for name in names}
        having = [other for other in plain if wanted <= {p.name.removesuffix("_") for p in other.parameters}]
        return model in having or not having

    def parametrise(model: LoadedModel) -> ParametrisedModel:
        if isinstance(model, Derivation):
            if model.regime != STATIONARY and not design.times:
                raise InputError(f"{model.model.name} was solved at a time; give the cells' time to the fit too")
            return _planned(model, Asked((), (), design, everything, model.full.fast))
        from_file = tuple(entry for entry in model.values if entry[0].name not in dict(design.given))
        given = {name: value for name, value in request.values.items() if applies([name], model)}
        values = exact_values(model, all_values(replace(model, values=from_file), given))
        fast = request.fast if request.fast and applies(request.fast, model) else None
        reduced = options.get("reduced", False) and (bool(model.fast) or not any(other.fast for other in plain))
        own = ModelRequest.of(replace(model, values=()), reduced=reduced, fast=fast)
        found = _solve_and_parametrise(own, tuple(values.items()), design, everything)
        advice = "the values in the model's file are held; --symbolic drops them, so that they are fitted"
        return replace(found, notes=(*found.notes, advice)) if from_file else found

    found = [parametrise(model) for model in models]
    names = [model.name for model in found]
    return [
        replace(model, name=f"{model.name} ({number})") if names.count(model.name) > 1 else model
        for number, model in enumerate(found, 1)
    ]


@functools.lru_cache(maxsize=32)
def _solve_and_parametrise(
    request: ModelRequest, values: tuple[tuple[sp.Symbol, sp.Expr], ...], design: Design, everything: bool
) -> ParametrisedModel:
    # A positive number keeps the model's form, so its module, already compiled, still serves.
    fixed = tuple((name, value) for name, value in values if value.is_number and value.is_positive and name.is_positive)
    removed = {parameter: value for parameter, value in values if (parameter, value) not in fixed}
    derivation = derivation_of(replace(request, values=removed))
    named = tuple((parameter.name, value) for parameter, value in removed.items())
    return _planned(derivation, Asked(fixed, named, design, everything, derivation.full.fast))


@functools.lru_cache(maxsize=32)
def _rebuilt(model: Model, asked: Asked) -> ParametrisedModel:
    return _planned(derivation_of(ModelRequest(model)), asked)


def _planned(derivation: Derivation, asked: Asked) -> ParametrisedModel:
    rebuild = functools.partial(_rebuilt, derivation.model, asked)
    model, names = derivation.model, {parameter.name for parameter in derivation.model.parameters}
    design = asked.design._replace(given=tuple(entry for entry in asked.design.given if entry[0] in names))
    _check_regime(model, design)
    is_split = _is_split(model, design)
    if not is_split and (observed := _observing(model, design.channels)) is not model:
        derivation = derivation_of(ModelRequest(observed))
    derivation = derivation.at(STATIONARY)
    if is_split or not design.times:
        derivation.stationary.require_law()
    problem = pose(derivation, asked._replace(design=design))
    if whole := [parameter.name for parameter in problem.free if parameter.is_integer]:
        raise Unsupported(f"a count of the start cannot be fitted; give {listed(whole)} a value")
    found = parametrise_zinb(problem)
    if found is None:
        source = derivation_of(ModelRequest(split_by_birth(model, design.channels))) if is_split else derivation
        law = FittedLaw(source, bool(design.times))
        found = parametrise_general(replace(problem, tolerance=law.tolerance), law)
    unreported = tuple(name for name, _ in model.definitions if asked.everything and name not in found.columns)
    notes = (*_notes(model, design, problem.fixed), *found.notes)
    return replace(found, notes=notes, unreported=unreported, rebuild=rebuild)


def _check_regime(model: Model, design: Design) -> None:
    if Feature.VARYING in model.features and not design.times:
        raise InputError(f"the rates of {model.name} depend on time; give the cells' time with --time")
    if _is_split(model, design) and not design.times:
        raise InputError(f"{NEW} and {OLD} RNA need the time of labelling; give it with --time")


def _is_split(model: Model, design: Design) -> bool:
    own = {*(channel.name for channel in model.observation.channels), *map(str, model.species)}
    return bool(design.channels) and set(design.channels) <= {NEW, OLD} - own


def _observing(model: Model, names: tuple[str, ...]) -> Model:
    """The model whose channels are these, in this order. Each is one of its channels, or a species."""
    channels = {channel.name: channel for channel in model.observation.channels}
    if not names and len(channels) > 1:
        layers = " ".join(f"--layer {name}=LAYER" for name in channels)
        advice = ", or fit its reduced model (--reduced)" if model.fast else ""
        raise Unsupported(
            f"{model.name} has {len(channels)} channels. Say where each is counted ({layers}), "
            f"or choose one with --observe{advice}"
        )
    if not names or names == tuple(channels):
        return model
    known = [*channels, *(str(count) for count in model.species if str(count) not in channels)]
    for name in names:
        if name not in known:
            hint = f". Labelled RNA is {NEW} alone, or {NEW} and {OLD} (the total less the new)" if NEW in names else ""
            raise InputError(f"{model.name} has no channel or species '{name}'; it has {listed(known)}{hint}")
        if name not in channels:
            channels[name] = overridden(model, Overrides(observe=((None, name),))).observation.channels[0]
    chosen = tuple(channels[name] for name in names)
    return replace(model, observation=replace(model.observation, channels=chosen, automatic=False))


def _notes(model: Model, design: Design, fixed: Mapping[sp.Symbol, sp.Expr]) -> list[str]:
    given, definitions = dict(design.given), dict(model.definitions)
    notes = [
        f"{name} is given for each gene" if name.name in given else f"{name} is fixed at {value}"
        for name, value in fixed.items()
    ]
    if model.copies > 1:
        notes.append(f"rates, and so burst frequencies, are those of one of {model.copies} copies of the gene")
    if not design.times:
        unused = "no time is given, so the counts are taken as stationary, long after the start"
        return notes if model.start is None else [*notes, unused]
    ignored = ", and the model's [fit] table is not used" if model.fit_fixed or model.fit_combinations else ""
    notes.append(f"rates are in the unit of the time{ignored}")
    frequency = definitions.get("burst_frequency", sp.S.One)
    if any(sum(jump.change) < 0 and jump.propensity.has(*frequency.free_symbols) for jump in model.jumps):
        notes.append(f"burst_frequency keeps its definition, {frequency}, so it is still per lifetime of a molecule")
    return notes
