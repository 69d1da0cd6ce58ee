"""The code of one model's module, without its helpers."""

import itertools
from dataclasses import dataclass

from derive.algebra.field import written_out
from derive.codegen.domain import signed_parameters
from derive.codegen.quantities import Quantities
from derive.codegen.rendering import render
from derive.codegen.simulator import simulator_source
from derive.codegen.staging import split_stages
from derive.codegen.sweep import sweep
from derive.codegen.zinb import zinb_routine
from derive.derivation import Derivation
from derive.language import quantities as q
from derive.language.names import python_name
from derive.model.writing import formula_as_text
from derive.runtime.simulator import MAX_EVENTS
from derive.solvers.stationary.zinb import ZinbParameters


@dataclass(frozen=True)
class ModuleCode:
    interface: str  # the public functions, under the user's names
    private: str  # what they call
    zinb: ZinbParameters | None  # the law, if it is computed as a zero-inflated negative binomial


def _law(derivation: Derivation, quantities: Quantities) -> dict[str, object]:
    model, staging = split_stages(derivation.model, "_stages")
    existence = None if derivation.stationary.existence is None else written_out(derivation.stationary.existence)
    zinb = None if staging else zinb_routine(derivation, "_zinb")
    levels = sweep(model, existence, "_sweep") if model.species else None
    return {
        "channels": tuple(channel.name or "count" for channel in derivation.model.observation.channels),
        "sweep": levels,
        "rescales": bool(zinb or (levels and levels.rescales and not staging)),
        "zinb": zinb,
        "staging": staging,
        "formulas": None if zinb else quantities.moments(),
    }


def _species(derivation: Derivation, quantities: Quantities) -> dict[str, object]:
    model = derivation.model
    labels = [q.Label(species.name) for species in model.species]
    counts = {repr(label.name): quantities.moments(label, f"_of_{i}") for i, label in enumerate(labels, 1)}
    if model.observation.is_single:
        counts["None"] = quantities.moments()
    pairs = itertools.combinations(enumerate(labels, 1), 2)
    covariances = {
        repr((a.name, b.name)): quantities.moment(q.Covariance(a, b), f"_covariance_{i}_{j}")
        for (i, a), (j, b) in pairs
    }
    return {
        "rescales": False,
        "counts": {key: code for key, code in counts.items() if code},
        "covariances": {key: code for key, code in covariances.items() if code},
    }


def module_code(derivation: Derivation) -> ModuleCode:
    model = derivation.model
    model.require_only(what="a module")
    keywords = [python_name(parameter.name) for parameter in model.parameters]
    quantities = Quantities(derivation)
    context = _law(derivation, quantities) if quantities.has_law else _species(derivation, quantities)
    definitions = {
        python_name(name): (quantities.definition(name, meant), formula_as_text(meant))
        for name, meant in model.definitions
    }
    staged = model.observation.arguments.free_symbols
    private = render(
        "law.py.jinja" if quantities.has_law else "species.py.jinja",
        keywords=keywords,
        signed=tuple(python_name(parameter.name) for parameter in signed_parameters(model)),
        positive=tuple(python_name(parameter.name) for parameter in model.positive),
        staged=tuple(python_name(parameter.name) for parameter in model.parameters if parameter in staged),
        functions=quantities.functions,
        rewards=list(quantities.rewards.values()),
        **context,
    )
    interface = render(
        "interface.py.jinja",
        keywords=keywords,
        definitions=definitions,
        has_law=quantities.has_law,
        counts=context.get("counts"),
        default_max_events=MAX_EVENTS,
    )
    zinb = derivation.family if context.get("zinb") else None
    return ModuleCode(interface, f"{private}\n\n{simulator_source(model)}", zinb)
