"""From a model, as the user names it, to the chart in which it is fitted."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from derive.derivation import Derivation
from derive.errors import InputError, Unsupported
from derive.fitting.charts import Chart
from derive.fitting.family import family_chart
from derive.fitting.kinetic import kinetic_chart
from derive.fitting.problems import pose
from derive.model.changes import exact_values
from derive.model.reading import load_model
from derive.model.records import Model
from derive.pipeline import solve


def plan(given: Any, reduced: bool, fast: Sequence[str] | None, values: Mapping[Any, Any]) -> list[Chart]:
    """A chart for each model. Among several, an option applies to those models that it can apply to."""
    sources = list(given) if isinstance(given, list | tuple) else [given]
    if not sources:
        raise InputError("name a model to fit")
    models = [load_model(source) if not isinstance(source, Derivation) else source for source in sources]
    if any(isinstance(model, Derivation) for model in models) and (reduced or fast or values):
        raise InputError("this model is already solved; pass `reduced`, `fast` and `values` to `solve`")
    fast = fast.replace(",", " ").split() if isinstance(fast, str) else fast
    plain = [model for model in models if isinstance(model, Model)]

    def applies(names: Sequence[Any], model: Model) -> bool:
        """Names that no model has go to all, to be refused there."""
        having = [
            other
            for other in plain
            if {str(name).removesuffix("_") for name in names} <= {p.name.removesuffix("_") for p in other.parameters}
        ]
        return model in having or not having

    charts = []
    for model in models:
        if isinstance(model, Derivation):
            charts.append(_chart(model, {}, {}))
            continue
        own = exact_values(model, {name: value for name, value in values.items() if applies([name], model)})
        own_fast = tuple(fast) if fast and applies(fast, model) else None
        own_reduced = reduced and (bool(model.fast) or not any(other.fast for other in plain))
        charts.append(_planned(model, own_reduced, own_fast, tuple(own.items())))
    names = [chart.name for chart in charts]
    return [
        replace(chart, name=f"{chart.name} ({place + 1})") if names.count(chart.name) > 1 else chart
        for place, chart in enumerate(charts)
    ]


@functools.lru_cache(maxsize=32)
def _planned(model: Model, reduced: bool, fast: tuple[str, ...] | None, values: tuple[Any, ...]) -> Chart:
    # A positive number keeps the model's form, so its module, already compiled, still serves.
    fixed = {parameter: value for parameter, value in values if value.is_number and value.is_positive}
    removed = {parameter: value for parameter, value in values if parameter not in fixed}
    derivation = solve(model, reduced=reduced, fast=fast, values=removed or None)
    return _chart(derivation, fixed, {parameter.name: value for parameter, value in removed.items()})


def _chart(derivation: Derivation, fixed: Mapping[sp.Symbol, sp.Expr], removed: Mapping[str, sp.Expr]) -> Chart:
    model = derivation.model
    if len(model.species) != 1:
        advice = "; its reduced model may have one (--reduced)" if model.fast else ""
        raise Unsupported(f"only models of one species are fitted, and {model.name} has {len(model.species)}{advice}")
    problem = pose(derivation, fixed, removed)
    chart = family_chart(problem) if problem.free else None
    if chart is None:
        from derive.codegen import load_module

        chart = kinetic_chart(problem, load_module(derivation))
    given = [f"{parameter} is fixed at {value}" for parameter, value in problem.fixed.items()]
    return replace(chart, notes=(*given, *chart.notes))
