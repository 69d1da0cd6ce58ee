"""From a model and values to a call of its generated simulator."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from derive.codegen.scheme import has_linear_means
from derive.codegen.simulator import load_simulator
from derive.errors import DeriveError, InputError
from derive.language.functions import is_finite_real
from derive.language.names import python_name
from derive.model.changes import all_values, exact_values
from derive.model.reading import ModelSource, load_model
from derive.model.records import Before, Model
from derive.model.request import ModelOptions, ModelRequest
from derive.runtime.simulator import MAX_EVENTS, Paths


def simulate(
    model: ModelSource,
    times: ArrayLike,
    *,
    size: int | Sequence[int] | None = None,
    rng: int | np.random.Generator | None = None,
    max_events: float = MAX_EVENTS,
    **options: Unpack[ModelOptions],
) -> Paths:
    """One exact path, or `size` of them, recorded at `times`. The model needs no stationary law.

    `values` gives every parameter a number. `start` gives weights of states and counts, as {state: 1, species: 5};
    with `before`, each path starts in the stationary state under those other values.
    A path that needs more than `max_events` events, or meets an invalid rate, raises InputError.

    >>> paths = simulate("bursty", [0, 5], values={"a": 1.5, "b": 4, "v": 1}, size=3, start={"m": 50}, rng=0)
    >>> paths["m"].shape, paths["m"][:, 0].tolist()
    ((3, 2), [50, 50, 50])
    """
    request = ModelRequest.of(model, **options)
    if request.time is not None or request.overrides.approximation:
        raise InputError("a simulation is exact, and is recorded at `times`; it takes no `time` and no approximation")
    request, start, before = _with_numbers_set_aside(request)
    chosen, numbers = model_with_numbers(request, request.values)
    with as_input_errors():
        if (before or isinstance(chosen.start, Before)) and not has_linear_means(
            chosen
        ):  # the start is drawn from its law
            from derive.codegen import load_module

            module = load_module(replace(chosen, definitions=()))
            law = module._LAWS.law_at_time_zero(numbers)
            paths = module._simulate(numbers, 1.0, times, size, rng, start, max_events, before, law)
        else:
            paths = load_simulator(chosen)._simulate(numbers, 1.0, times, size, rng, start, max_events, before)
    return replace(paths, defined=dict(_readouts(chosen, numbers, paths)))


def _readouts(model: Model, numbers: Mapping[str, np.ndarray], paths: Paths) -> Iterator[tuple[str, np.ndarray]]:
    """But for those with an extrinsic variable, whose draws are not recorded."""
    values = {parameter: sp.Float(float(numbers[python_name(parameter.name)])) for parameter in model.parameters}
    for name, meant in model.readouts:
        if (known := meant.xreplace(values)).free_symbols <= set(model.species) and is_finite_real(known):
            total = np.zeros(paths.state.shape)
            for powers, factor in sp.Poly(known, *model.species).terms():
                counts = zip(paths.counts.values(), powers, strict=True)
                total += float(factor) * math.prod(count.astype(float) ** power for count, power in counts if power)
            yield name, total


def _with_numbers_set_aside(request: ModelRequest) -> tuple[ModelRequest, dict[str, float], dict[str, float]]:
    """A start of plain numbers is given at the call, so that one compilation serves all such starts."""
    overrides = request.overrides
    try:
        start = {name: float(text) for name, text in overrides.start}
        before = {python_name(name): float(text) for name, text in overrides.before}
    except ValueError:
        return request, {}, {}
    if request.reduced or (overrides.copies or load_model(request.source).copies) != 1:
        return request, {}, {}
    return replace(request, overrides=replace(overrides, start=(), before=())), start, before


def model_with_numbers(request: ModelRequest, values: Mapping[Any, Any]) -> tuple[Model, dict[str, np.ndarray]]:
    """The model to compile, and its module's keywords. A value that is an array is passed on as it is.

    Values are given at the call, so that one compilation serves them all; only a reduction needs them beforehand.
    """
    values = dict[str, Any](all_values(request.load(), values))
    request = replace(request, overrides=replace(request.overrides, symbolic=True))  # the file's are among `values`
    arrays = {key: given for key, given in values.items() if np.ndim(given)}
    single = {key: given for key, given in values.items() if key not in arrays}
    if request.reduced:
        from derive.pipeline import derivation_of  # slow to import, and seldom needed

        chosen, single = derivation_of(replace(request, values=single)).model, {}
    else:
        chosen = request.load()
    known = exact_values(chosen, single)
    known |= zip(exact_values(chosen, dict.fromkeys(arrays, 1)), arrays.values(), strict=True)
    if missing := [parameter.name for parameter in chosen.parameters if parameter not in known]:
        raise InputError(f"give a value to {', '.join(missing)}, as in --set {missing[0]}=1")
    numbers = {}
    for parameter in chosen.parameters:
        try:
            numbers[python_name(parameter.name)] = np.asarray(known[parameter], dtype=float)[()]
        except (TypeError, ValueError) as error:
            raise InputError(f"the value of '{parameter}' does not come to a number") from error
    return chosen, numbers


@contextmanager
def as_input_errors() -> Iterator[None]:
    """A generated module knows nothing of this package, and refuses a value with a plain ValueError."""
    try:
        yield
    except DeriveError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from error
