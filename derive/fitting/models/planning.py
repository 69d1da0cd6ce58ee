"""From a model, as the user names it, to the coordinates in which it is fitted."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import sympy as sp

from derive.codegen import load_module
from derive.derivation import Derivation
from derive.errors import InputError, Unsupported
from derive.fitting.models.general import parametrise_general
from derive.fitting.models.problems import pose
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.models.zinb import parametrise_zinb
from derive.model.changes import exact_values
from derive.model.reading import ModelSource, load_model
from derive.model.records import Model
from derive.model.request import ModelOptions, ModelRequest
from derive.pipeline import solve
from derive.runtime.compiled_law import CompiledLaw

FittedModel = ModelSource | Derivation


def parametrise_all(
    given: FittedModel | Sequence[FittedModel], **options: Unpack[ModelOptions]
) -> list[ParametrisedModel]:
    """Among several models, an option applies to those that it can apply to."""
    sources = [given] if isinstance(given, str) or not isinstance(given, Sequence) else list(given)
    if not sources:
        raise InputError("name a model to fit")
    models = [source if isinstance(source, Derivation) else load_model(source) for source in sources]
    plain = [model for model in models if isinstance(model, Model)]
    asked = ModelRequest.of("", **options)  # only its options are read
    if len(plain) < len(models) and asked.has_options:
        raise InputError("this model is already solved; pass `reduced`, `fast` and `values` to `solve`")

    def applies(names: Sequence[str | sp.Symbol], model: Model) -> bool:
        """Names that no model has go to all, to be refused there."""
        wanted = {str(name).removesuffix("_") for name in names}
        having = [other for other in plain if wanted <= {p.name.removesuffix("_") for p in other.parameters}]
        return model in having or not having

    def parametrise(model: Model | Derivation) -> ParametrisedModel:
        if isinstance(model, Derivation):
            return _parametrise(model, {}, {})
        values = exact_values(model, {name: value for name, value in asked.values.items() if applies([name], model)})
        fast = asked.fast if asked.fast and applies(asked.fast, model) else None
        reduced = options.get("reduced", False) and (bool(model.fast) or not any(other.fast for other in plain))
        return _solve_and_parametrise(ModelRequest.of(model, reduced=reduced, fast=fast), tuple(values.items()))

    found = [parametrise(model) for model in models]
    names = [model.name for model in found]
    return [
        replace(model, name=f"{model.name} ({number})") if names.count(model.name) > 1 else model
        for number, model in enumerate(found, 1)
    ]


@functools.lru_cache(maxsize=32)
def _solve_and_parametrise(request: ModelRequest, values: tuple[tuple[sp.Symbol, sp.Expr], ...]) -> ParametrisedModel:
    # A positive number keeps the model's form, so its module, already compiled, still serves.
    fixed = {parameter: value for parameter, value in values if value.is_number and value.is_positive}
    removed = {parameter: value for parameter, value in values if parameter not in fixed}
    derivation = solve(replace(request, values=removed))
    return _parametrise(derivation, fixed, {parameter.name: value for parameter, value in removed.items()})


def _parametrise(
    derivation: Derivation, fixed: Mapping[sp.Symbol, sp.Expr], removed: Mapping[str, sp.Expr]
) -> ParametrisedModel:
    model = derivation.model
    if len(model.species) != 1:
        advice = "; its reduced model may have one (--reduced)" if model.fast else ""
        raise Unsupported(f"only models of one species are fitted, and {model.name} has {len(model.species)}{advice}")
    problem = pose(derivation, fixed, removed)
    found = parametrise_zinb(problem) or parametrise_general(problem, CompiledLaw.of(load_module(derivation)))
    given = [f"{parameter} is fixed at {value}" for parameter, value in problem.fixed.items()]
    return replace(found, notes=(*given, *found.notes))
