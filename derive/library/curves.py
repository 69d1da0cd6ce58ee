"""The numbers that figures show, from the reference. Every parameter of a model must have its value."""

import itertools
import math
import time as clock
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from derive.derivation import Derivation
from derive.errors import InputError, Unsupported
from derive.language import quantities as q
from derive.model.records import Model
from derive.reference import Reference
from derive.reporting.document import rounded
from derive.reporting.figures import Curve, JointLaw, Panel, draw_joint, draw_laws
from derive.solvers.characteristics.network import acts_alone

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DIGITS = 12
TABLE_DIGITS = 5
CORRELATION_DIGITS = 4
MOST_COUNTS = 1024
UNSHOWN_MASS = 0.002
SECONDS = 60  # for one figure
LAGS = 24
_FORGOTTEN = 0.05  # a correlation below this has died away
_MOST_DOUBLINGS = 40


def time_of(derivation: Derivation) -> sp.Expr | None:
    return derivation.regime.time if isinstance(derivation.regime, q.AtTime) else None


def _reference(model: Model, digits: int) -> Reference:
    return Reference(model, {}, digits, clock.monotonic() + SECONDS)


def _heights(probabilities: np.ndarray) -> tuple[float, ...]:
    return tuple(round(float(p), 6) for p in probabilities)


def _shown(probabilities: np.ndarray) -> int:
    """How many counts leave little of the law unshown."""
    size = max(int(np.searchsorted(np.cumsum(probabilities), 1 - UNSHOWN_MASS)) + 1, 7)
    if size > MOST_COUNTS:
        raise Unsupported(f"a law is drawn if it lies below the count {MOST_COUNTS}")
    return size


def _law(model: Model, time: sp.Expr | None, least: int = 16) -> np.ndarray:
    """Of the one channel, for at least so many counts, and so far that little of it is left."""
    model = replace(model, approximation=None)
    is_plain = time is None and len(model.species) <= 1 and not model.features
    if not (is_plain or model.extrinsic or model.measurement):
        table = _reference(model, TABLE_DIGITS).table(time)
        return np.pad(table, (0, max(least - len(table), 0)))
    reference, upto = _reference(model, DIGITS if is_plain else TABLE_DIGITS), least
    while 1 - sum(probabilities := reference.pmf(upto, time)) > UNSHOWN_MASS and upto < MOST_COUNTS:
        upto *= 2
    return np.array(probabilities, float)


def _panel(title: str, laws: Mapping[str, tuple[Model, sp.Expr | None]], reach: int) -> Panel:
    """Up to the count that leaves little unshown of the first `reach` laws."""
    found = {label: _law(*law) for label, law in laws.items()}
    size = max(map(_shown, list(found.values())[:reach]))
    whole = {label: law if len(law) >= size else _law(*laws[label], size) for label, law in found.items()}
    return Panel(title, tuple(Curve(label, _heights(law[:size])) for label, law in whole.items()))


def law_panel(title: str, models: Mapping[str, Model], time: sp.Expr | None = None) -> Panel:
    return _panel(title, {label: (model, time) for label, model in models.items()}, 1)


def _with_channels(model: Model, kept: slice) -> Model:
    return replace(model, observation=replace(model.observation, channels=model.observation.channels[kept]))


def joint_law(model: Model, time: sp.Expr | None) -> JointLaw:
    """Of the first two channels, before any measurement stage."""
    model = _with_channels(replace(model, approximation=None, observation=model.observation.with_stages(())), slice(2))
    table = _reference(model, TABLE_DIGITS).table(time)
    rows, columns = _shown(table.sum(axis=1)), _shown(table.sum(axis=0))
    table = np.pad(table, ((0, rows), (0, columns)))[:rows, :columns]
    first, second = (channel.name for channel in model.observation.channels)
    return JointLaw((first, second), tuple(map(_heights, table)))


def is_quick_in_time(model: Model) -> bool:
    """Where several species interact, the reference takes minutes for a law in time or a correlation."""
    return len(model.species) == 1 or (bool(model.species) and acts_alone(model))


def course(model: Model, time: sp.Expr | None) -> Panel:
    """The law of the last channel at a time or in the stationary state, and at three times on the way there."""
    span = _memory(model) if time is None else time
    times = [span / 10, span / 4, span / 2]
    model = _with_channels(model, slice(-1, None))
    laws = {f"time {rounded(float(x))}": (model, x) for x in times}
    return _panel("", {"stationary" if time is None else f"time {rounded(float(time))}": (model, time), **laws}, 4)


def _autocorrelation(reference: Reference, count: sp.Symbol, lag: sp.Expr) -> float:
    return float(reference.value(q.Autocorrelation(q.Label(count.name), q.Label(count.name), lag)))


@lru_cache(maxsize=2)
def _memory(model: Model) -> sp.Expr:
    """A round time in which the last species forgets its count."""
    if model.delays:
        return 2 * sum(delay.time for delay in model.delays)
    rates = [float(jump.propensity.subs(dict.fromkeys(model.species, 1))) for jump in model.jumps]
    reference = _reference(model, CORRELATION_DIGITS)
    power = math.floor(-math.log10(max(rates, default=1) or 1))
    lags = (factor * sp.Integer(10) ** k for k in itertools.count(power) for factor in (1, 2, 5))
    for lag in itertools.islice(lags, _MOST_DOUBLINGS):
        if _autocorrelation(reference, model.species[-1], lag) < _FORGOTTEN:
            return lag
    raise Unsupported("the count does not forget its past, so the figure has no span of time")


def correlations(model: Model) -> tuple[list[float], list[Curve]]:
    """The lags, and the autocorrelation of each of the last three species."""
    span, reference = _memory(model), _reference(model, CORRELATION_DIGITS)
    # The lags are denser at first, where the curve bends most.
    lags = [span * sp.Rational(step, LAGS) ** 2 for step in range(LAGS + 1)]
    curves = [
        Curve(count.name, tuple(round(_autocorrelation(reference, count, lag), 3) for lag in lags))
        for count in model.species[-3:]
    ]
    return [round(float(lag), 12) for lag in lags], curves


def plot(derivation: Derivation, axes: "Axes | None") -> "Axes":
    model, time = derivation.model, time_of(derivation)
    if missing := [*map(str, model.parameters), *sorted(map(str, derivation.regime.free_symbols))]:
        example = ", ".join(f'"{name}": 1' for name in missing)
        raise InputError(f"a plot needs a number for {', '.join(missing)}; write plot({{{example}}})")
    if not model.observation.is_single:
        law: JointLaw | Panel = joint_law(model, time)
    else:
        law = course(model, time) if time and is_quick_in_time(model) else law_panel("", {"": model}, time)
    if axes is None:
        from matplotlib import pyplot

        _, axes = pyplot.subplots()
    if isinstance(law, JointLaw):
        draw_joint(axes, law)
    else:
        draw_laws(axes, law)
        axes.set_ylabel("probability")
    return axes
