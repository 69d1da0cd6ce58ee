"""From a model and values to a call of its generated simulator."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from derive.codegen.simulator import load_simulator
from derive.errors import DeriveError, InputError
from derive.language.names import python_name
from derive.language.values import Values
from derive.model.changes import exact_values
from derive.model.reading import load_model
from derive.model.records import Model
from derive.runtime.simulator import MAX_EVENTS, Paths


def simulate(
    model: Any,
    times: Any,
    *,
    values: Values | None = None,
    size: Any = None,
    rng: Any = None,
    start: Mapping[str, int] | None = None,
    max_events: float = MAX_EVENTS,
    reduced: bool = False,
    fast: Sequence[str] | None = None,
) -> Paths:
    """One exact path, or `size` of them, recorded at `times`. The model needs no stationary law.

    `values` gives every parameter a number. `start` names the first state and counts, as {state: 1, species: 5}.
    """
    chosen, numbers = model_with_numbers(model, values or {}, reduced, fast)
    with as_input_errors():
        return load_simulator(chosen)._simulate(numbers, 1.0, times, size, rng, start, max_events)


def model_with_numbers(
    model: Any, values: Values, reduced: bool, fast: Sequence[str] | None
) -> tuple[Model, dict[str, Any]]:
    """The model to compile, and its module's keywords. A value that is an array is passed on as it is.

    Values are given at the call, so that one compilation serves them all; only a reduction needs them beforehand.
    """
    chosen = load_model(model)
    arrays = {key: given for key, given in values.items() if np.asarray(given).ndim}
    single = {key: given for key, given in values.items() if key not in arrays}
    if reduced or fast:
        from derive.pipeline import solve  # slow to import, and seldom needed

        chosen, single = solve(chosen, reduced=True, fast=fast, values=single).model, {}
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
