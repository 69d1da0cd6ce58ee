"""The capture rate, from spike-ins of known amounts."""

from dataclasses import dataclass

import numpy as np

from derive.counts import CountSource, Names, Orientation, read_abundances
from derive.counts.records import not_counts
from derive.sequencing.ladder import LadderSource, Spikes, find_spikes, read_ladder


@dataclass(frozen=True, eq=False)
class CaptureEstimate:
    """The share of spike-in molecules that reach the data. Losses of a cell's own RNA at lysis do not show in it."""

    detection: float  # from which spike-ins are seen at all; NaN if all are, for then any high rate fits
    ratio: float  # counts over molecules, which is a capture rate for UMI counts only; NaN unless the values are whole
    cells: tuple[str, ...]
    cell_detection: np.ndarray
    cell_ratio: np.ndarray

    @property
    def median_ratio(self) -> float:
        return float(np.nanmedian(self.cell_ratio)) if self.ratio >= 0 else np.nan


def estimate_capture(
    source: CountSource,
    ladder: LadderSource,
    *,
    genes: Orientation | None = None,
    layer: str | None = None,
    besides: Names = None,
) -> CaptureEstimate:
    """Estimate capture for all cells together and for each. `ladder` is anything that `read_ladder` takes.

    >>> import pandas
    >>> counts = pandas.DataFrame({"a": [9, 0], "b": [11, 1], "c": [13, 0]}, index=["spike_1", "spike_2"])
    >>> estimate_capture(counts, {"spike_1": 100, "spike_2": 2}, genes="rows").cell_ratio.round(2).tolist()
    [0.09, 0.12, 0.13]
    """
    counts = read_abundances(source, genes=genes, layer=layer, besides=besides)
    return capture_of(find_spikes(counts, read_ladder(ladder)), counts.cells)


def capture_of(spikes: Spikes, cells: tuple[str, ...]) -> CaptureEstimate:
    added = spikes.molecules > 0
    molecules, values = spikes.molecules[added], spikes.values[added]
    # One more column pools all cells.
    seen, unseen, counted = (
        np.column_stack([part, part.sum(axis=1)]) for part in (values > 0, values == 0, np.nan_to_num(values))
    )
    detection = _most_likely_rate(molecules[:, None], seen, unseen)
    with np.errstate(invalid="ignore"):
        ratio = counted.sum(axis=0) / (molecules @ (seen + unseen))
    if not_counts(values).any():
        ratio[:] = np.nan
    return CaptureEstimate(float(detection[-1]), float(ratio[-1]), cells, detection[:-1], ratio[:-1])


def _most_likely_rate(molecules: np.ndarray, seen: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """For each column, the theta under which a spike-in of S molecules is seen with probability 1 - (1 - theta)^S.

    The log-likelihood is concave in r = -log(1 - theta), so bisection on its derivative finds the one maximum.
    """
    lost = (molecules * unseen).sum(axis=0)
    low, high = np.full(len(lost), -60.0), np.full(len(lost), 20.0)
    for _ in range(56):
        middle = (low + high) / 2
        rising = (seen * molecules / np.expm1(np.minimum(molecules * np.exp(middle), 700))).sum(axis=0) > lost
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    return np.select([lost == 0, ~seen.any(axis=0)], [np.nan, 0.0], -np.expm1(-np.exp(low)))
