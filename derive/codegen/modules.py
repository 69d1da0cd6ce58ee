"""The code of one model's module, without its helpers."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from derive.algebra.field import written_out
from derive.codegen.definitions import GeneralDefinitions
from derive.codegen.domain import signed_parameters
from derive.codegen.formulas import Formulas
from derive.codegen.lowering import NotComputable
from derive.codegen.networks import is_linear
from derive.codegen.observing import ObserverCode, channel_names, observer_code
from derive.codegen.printing import called, listing
from derive.codegen.quantities import Quantities
from derive.codegen.rendering import render
from derive.codegen.simulator import simulator_source
from derive.codegen.staging import split_stages
from derive.codegen.sweep import Sweep, sweep
from derive.codegen.zinb import zinb_routine
from derive.derivation import Derivation
from derive.errors import InputError, NoStationaryLaw, Unsupported
from derive.language import quantities as q
from derive.language.names import python_name, unused_name
from derive.master.process import Process
from derive.model.copies import with_copies_expanded
from derive.model.records import Feature, Model
from derive.model.writing import formula_as_text
from derive.runtime.simulator import MAX_EVENTS
from derive.solvers.stationary.zinb import ZinbParameters

_OWN_KEYWORDS = ("capture", "time", "start", "before")


@dataclass(frozen=True)
class ModuleCode:
    interface: str  # the public functions, under the user's names
    private: str  # what they call
    zinb: ZinbParameters | None  # the stationary law, if it is computed as a zero-inflated negative binomial


class _StationaryLaw(NamedTuple):
    """The parts of `_LAW`, the stationary law of one species."""

    quantities: Quantities
    sweep: Sweep | None
    zinb: str | None
    staging: str | None
    formulas: str | None
    rescales: bool


class _Definition(NamedTuple):
    meaning: str
    stationary: str | None  # the names of its functions
    general: str | None


def _one_species_law(derivation: Derivation) -> _StationaryLaw:
    model, staging = split_stages(derivation.model, "_stages")
    existence = None if derivation.stationary.existence is None else written_out(derivation.stationary.existence)
    quantities, zinb = Quantities(derivation, True), None if staging else zinb_routine(derivation, "_zinb")
    levels = sweep(model, existence, "_sweep") if model.species else None
    rescales = bool(zinb or (levels and levels.rescales and not staging))
    return _StationaryLaw(quantities, levels, zinb, staging, None if zinb else quantities.moments(), rescales)


def _stationary_law(derivation: Derivation) -> _StationaryLaw | None:
    """None where the routes of any network serve in its place. It is unique, so it knows no start."""
    model = derivation.model
    if len(model.species) > 1 or not model.observation.is_single or set(model.features) - {Feature.COPIES}:
        return None
    if model.start or model.copies > 1:
        plain = with_copies_expanded(replace(model, start=None)).model
        derivation = Derivation(plain, Process(plain))
    try:
        return _one_species_law(derivation.at(q.STATIONARY))
    except NotComputable:
        raise
    except NoStationaryLaw:
        return None
    except (Unsupported, InputError):
        if model.start or model.copies > 1:  # the start may keep the process away from the cause
            return None
        raise


def _moment_formulas(model: Model, quantities: Quantities) -> str:
    """The code of a `SpeciesMoments`."""
    labels = [q.Label(species.name) for species in model.species]
    counts = {label.name: quantities.moments(label, f"_of_{i}") for i, label in enumerate(labels, 1)}
    by_key: dict[str | int, str | None] = dict(counts.items())
    plain = {number: name for name, number in _plain_channels(model).items()}
    for number, name in enumerate(channel_names(model)):
        if model.observation.is_single:
            by_key[number] = quantities.moments()
        elif number in plain:
            by_key[number] = counts[plain[number]]
        elif name not in counts and name.isidentifier():
            by_key[number] = quantities.moments(q.Label(name), f"_of_channel_{number + 1}")
    covariances = {
        (a.name, b.name): quantities.moment(q.Covariance(a, b), f"_covariance_{i}_{j}")
        for (i, a), (j, b) in itertools.combinations(enumerate(labels, 1), 2)
    }
    tables = ([f"{key!r}: {code}" for key, code in table.items() if code] for table in (by_key, covariances))
    return called("SpeciesMoments", ["_DOMAIN", *(listing(entries, "{}") for entries in tables)])


def _plain_channels(model: Model) -> dict[str, int]:
    """The number of each channel that is one species' true count, by that species."""
    channels = enumerate(model.observation.channels if not model.observation.shared else ())
    single = ((number, x.counted[0]) for number, x in channels if not x.stages and len(set(x.counted)) == 1)
    return {count.name: number for number, count in single if count in model.species}


def _timing(derivation: Derivation, formulas: Formulas) -> str:
    model, regime = derivation.model, derivation.regime
    fields = ["varies=True"] if Feature.VARYING in model.features else []
    if isinstance(regime, q.AtTime) and regime.time.free_symbols <= set(model.parameters):
        fields.append(f"default={formulas.listed('_default_time', model.parameters, [regime.time])}")
        fields.append(f"moves={bool(regime.time.free_symbols)}")
    elif isinstance(regime, q.AtTime):
        if not regime.time.is_Symbol:
            raise Unsupported("a module's time is a name, or a formula in the parameters")
        fields.append("is_required=True")
    return called("Timing", fields)


def _definitions(
    derivation: Derivation, quantities: Quantities | None, observer: ObserverCode, formulas: Formulas
) -> dict[str, _Definition]:
    general, definitions = GeneralDefinitions(derivation, observer, formulas), {}
    for name, meant in derivation.model.definitions:
        stationary = None
        with suppress(*(() if quantities and quantities.has_law and not meant.has(general.time) else (Unsupported,))):
            stationary = quantities.definition(name, meant) if quantities else None
        definitions[python_name(name)] = _Definition(formula_as_text(meant), stationary, general.function(name, meant))
    return definitions


def _count_names(model: Model, keywords: list[str]) -> list[str]:
    """The positional arguments."""
    if model.observation.is_single:
        return [unused_name("count", keywords)]
    names: list[str] = []
    for number, channel in enumerate(channel_names(model), 1):
        name = python_name(channel) if channel.isidentifier() and channel[0] != "_" else f"count_{number}"
        names.append(unused_name(name, [*names, *keywords, *_OWN_KEYWORDS, *(f"{x}_" for x in _OWN_KEYWORDS)]))
    return names


def module_code(derivation: Derivation) -> ModuleCode:
    model, formulas, law = derivation.model, Formulas(), _stationary_law(derivation)
    keywords = [python_name(parameter.name) for parameter in model.parameters]
    # Definitions speak of one copy and of the start, and the stationary law knows neither.
    quantities = law.quantities if law and model.copies == 1 and not model.start else None
    if quantities is None and Feature.VARYING not in model.features:
        quantities = Quantities(derivation.at(q.STATIONARY), False)
    observer = observer_code(model, formulas)
    fields = ["_OBSERVER", _timing(derivation, formulas), f"plain={_plain_channels(model)}"]
    if law:
        fields.append("stationary=_LAW")
    elif quantities:
        fields.append(f"formulas={_moment_formulas(model, quantities)}")
    if observer.has_boxes:
        fields.append("general=_BOXES")
        if model.species and is_linear(observer.bare) and Feature.VARYING not in model.features:
            fields.append("closure=Cumulants(_BOXES.network, _BOXES.channels).cumulants")
    definitions = _definitions(derivation, quantities, observer, formulas)
    collectors = [each for each in dict.fromkeys([law and law.quantities, quantities]) if each]
    staged = model.observation.arguments.free_symbols
    private = render(
        "law.py.jinja",
        keywords=keywords,
        signed=tuple(python_name(parameter.name) for parameter in signed_parameters(model)),
        positive=tuple(python_name(parameter.name) for parameter in model.positive),
        staged=tuple(python_name(parameter.name) for parameter in model.parameters if parameter in staged),
        functions=[*(source for each in collectors for source in each.functions), *formulas.sources],
        rewards=[reward for each in collectors for reward in each.rewards.values()],
        law=law,
        observer=observer.source,
        laws=called("Laws", fields),
    )
    interface = render(
        "interface.py.jinja",
        keywords=keywords,
        counts=_count_names(model, keywords),
        definitions=definitions,
        takes_names=len(model.species) > 1 or not model.observation.is_single,
        default_max_events=MAX_EVENTS,
    )
    zinb = law.quantities.derivation.family if law and law.zinb else None
    return ModuleCode(interface, f"{private}\n\n{simulator_source(replace(model, approximation=None))}", zinb)
