"""Derivatives of a table by central differences of its logarithms, given only where they are confirmed."""

from collections.abc import Callable, Sequence

import numpy as np

from ..routes import Declined

_WEIGHTS = np.array([[4 / 5, -1 / 5, 4 / 105, -1 / 280], [3 / 4, -3 / 20, 1 / 60, 0.0]])  # of orders 8 and 6
_TOLERANCE = 1e-9
_STEPS = 2.0 ** -np.arange(7, 20, 3)  # relative; the small ones are for times just past the end of a delay
# A value so small beside the others, with so little effect on any logarithm, has a derivative that rounding hides.
_LEAST_SHARE = 1e-3


def with_derivatives(function: Callable[..., np.ndarray], inputs: Sequence[np.ndarray]) -> np.ndarray:
    """The jets of a table of probabilities, from those of its inputs."""
    with np.errstate(all="ignore"):
        table = function(*(jets[:, 0] for jets in inputs))
        if inputs[0].shape[1] == 1:
            return table[..., None]
        derivatives = (_derivative(function, inputs, direction, table) for direction in range(1, inputs[0].shape[1]))
        return np.stack([table, *derivatives], axis=-1)


def _derivative(
    function: Callable[..., np.ndarray], inputs: Sequence[np.ndarray], direction: int, table: np.ndarray
) -> np.ndarray:
    jets = np.concatenate(inputs)
    moving = jets[jets[:, direction] != 0.0]
    if not len(moving):
        return np.zeros_like(table)

    def at(shift: float) -> np.ndarray:
        return function(*(x[:, 0] + shift * x[:, direction] for x in inputs))

    scale, is_known = np.min(np.abs(moving[:, 0] / moving[:, direction])), table > 1e-290
    typical = np.median(np.abs(jets[jets[:, 0] != 0.0, 0]))
    slopes = np.where(is_known, np.nan, 0.0)
    for step in scale * _STEPS if scale > 0.0 else ():
        rises = [np.where(is_known, np.log(at(k * step) / at(-k * step)), 0.0) for k in range(1, 5)]
        best, rough = np.tensordot(_WEIGHTS, rises, 1) / step
        is_smooth = np.isfinite(best) & (np.abs(best - rough) <= _TOLERANCE * (np.abs(best) + 1.0 / scale))
        slopes = np.where(np.isnan(slopes) & is_smooth, best, slopes)
        if np.abs(best).max() * scale <= _LEAST_SHARE and scale / typical <= _LEAST_SHARE:
            break
        if not np.isnan(slopes).any():
            return np.where(is_known | (table == 0.0), slopes * table, np.nan)
    raise Declined("the score could not be confirmed to 9 digits, as at a rate that is 0 or next to 0")
