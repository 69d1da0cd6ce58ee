"""The logarithm of a probability too small for a table: its value, or -inf for an impossible count, or a refusal."""

from contextlib import suppress

import numpy as np

from .sums import reaches, whole_marginal
from .tables import MOST_CELLS, Observer, Setting

_SMALLEST = 1e-300
_FADING = 1e-150  # a law with such a probability may go on below the smallest floats


def small_logarithms(observer: Observer, setting: Setting, counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """At one time. `counts` has a row of whole numbers for each channel."""
    logs, tops = np.full(len(probabilities), np.nan), counts.max(axis=1)
    if np.prod(tops + 1.0) <= MOST_CELLS:
        index, wanted = tuple(counts.astype(np.int64)), np.zeros(tops.astype(np.int64) + 1, bool)
        wanted[index] = True
        logs = observer.log_table(setting, wanted)[index]
    logs = np.where(np.isnan(logs) & (probabilities >= _SMALLEST), np.log(probabilities), logs)
    if (unknown := np.isnan(logs)).any() and not _has_true_zeros(observer, setting, counts[:, unknown].max(axis=1)):
        count = ", ".join(f"{x:.0f}" for x in counts[:, unknown.argmax()])
        raise ValueError(f"the probability of {count} is below {_SMALLEST:g}, and its logarithm is out of reach")
    return np.where(unknown, -np.inf, logs)


def _has_true_zeros(observer: Observer, setting: Setting, needs: np.ndarray) -> bool:
    """Not if the law fades, up to these counts or on the way to its mode; nor if it has ebbed from them with time."""
    time, rungs = setting.times[0], 16.0 ** np.arange(-8, 8)
    with suppress(ValueError):
        tops = reaches(observer, setting, needs.tolist())
        if 0.0 < time < np.inf:  # first, for the bulk may lie very far out, as at a sampler's wild proposal
            earlier = np.union1d(time * rungs[rungs < 1.0], rungs[rungs < 1e-9 * time])
            is_zero = observer.table(setting, tops)[0, ..., 0] == 0.0
            if observer.table(setting._replace(times=earlier), tops)[:, is_zero].any():
                return False
        bulks = [whole_marginal(observer, setting, channel, 0, 1e-3)[0] for channel in range(len(tops))]
        modes = [int(bulk.argmax()) for bulk in bulks]
        table = observer.table(setting, tuple(map(max, tops, modes)))[0, ..., 0]
        rises = [bulk[:mode] for bulk, mode in zip(bulks, modes, strict=True)]
        return not any(((each > 0.0) & (each < _FADING)).any() for each in (table, *rises))
    return False
