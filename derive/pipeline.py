"""The way from a request to a derivation: request -> Model -> (reduced Model) -> Process -> Derivation."""

import os
from pathlib import Path
from typing import Unpack

from derive.derivation import Derivation
from derive.errors import InputError
from derive.language.quantities import STATIONARY, AtTime, Regime
from derive.master.process import Process
from derive.model.changes import all_values, exact_values, specialise, with_values
from derive.model.options import scope_of
from derive.model.reading import ModelSource, save_model
from derive.model.records import Feature, Model
from derive.model.request import ModelOptions, ModelRequest
from derive.model.starts import read_time
from derive.reduction.limit import reduce


def derivation_of(request: ModelRequest) -> Derivation:
    """Nothing is solved until it is asked for, so the model need not have a stationary law."""
    full = request.load()
    values = exact_values(full, all_values(full, request.values))
    regime = _regime(request, full).subs(values)
    # The limit needs the fast parameters as symbols, so they get their values after it.
    fast = {symbol: value for symbol, value in values.items() if request.reduced and symbol in full.fast}
    full = specialise(full, {symbol: value for symbol, value in values.items() if symbol not in fast})
    reduction = reduce(full) if request.reduced else None
    model = specialise(reduction.model, fast) if reduction else full
    return Derivation(full, Process(model), reduction, values, regime, request.overrides)


def _regime(request: ModelRequest, model: Model) -> Regime:
    """A model whose rates vary has no stationary state, so it is taken at its own time unless another is asked for."""
    if request.time is not None:
        return AtTime(read_time(model, request.time, scope_of(model)))
    return AtTime(model.time) if Feature.VARYING in model.features else STATIONARY


def solve(model: ModelSource | ModelRequest | Derivation, **options: Unpack[ModelOptions]) -> Derivation:
    """As `derive.solve`, but it gives a plain derivation."""
    if isinstance(model, ModelRequest | Derivation) and ModelRequest.of("", **options).has_options:
        raise InputError("a derivation is already solved, and a request has its options; give them with the model")
    if isinstance(model, Derivation):
        return model
    derivation = derivation_of(model if isinstance(model, ModelRequest) else ModelRequest.of(model, **options))
    if derivation.regime == STATIONARY:
        derivation.stationary.require_law()
    return derivation


def convert(model: ModelSource, output: str | os.PathLike[str], **options: Unpack[ModelOptions]) -> Model:
    """Write the model as a model file (.toml), SBML (.xml, .sbml) or Antimony (.ant), and return what was written.

    `values` become the file's own. What the format cannot express raises Unsupported, and nothing is written.

    >>> convert("poisson", getfixture("tmp_path") / "poisson.toml", values={"v": 1}).values
    ((v, 1),)
    """
    request = ModelRequest.of(model, **options)
    if request.time is not None or request.overrides.approximation:
        raise InputError("a time or an approximation is no part of a model file")
    written = derivation_of(request).model if request.reduced else with_values(request.load(), request.values)
    save_model(written, Path(output))
    return written
