"""Relative abundances to transcript counts, as monocle's `relative2abs` does it. Each cell is treated alone."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse

from derive.counts import CountSource, Names, Orientation, read_abundances, write_csv
from derive.counts.records import Source
from derive.counts.writing import annotated, beside, is_h5ad, write_h5ad, write_matrix
from derive.errors import InputError, nearest
from derive.sequencing.capture import CaptureEstimate, capture_of
from derive.sequencing.estimators import density_mode, huber_lines
from derive.sequencing.ladder import LadderSource, Spikes, find_spikes, read_ladder

if TYPE_CHECKING:
    from anndata import AnnData

Matrix: TypeAlias = np.ndarray | sparse.csc_array  # genes x cells
METHODS = ("num_genes", "tpm_fraction", "spike_ins")


@dataclass(frozen=True, eq=False)
class Census:
    method: str
    genes: tuple[str, ...]
    cells: tuple[str, ...]
    counts: Matrix  # sparse if the source was; a cell that could not be converted is all NaN
    per_cell: dict[str, np.ndarray]  # status, total, and the mode or the regression
    capture: CaptureEstimate | None  # estimated from the spike-ins, if they were used
    source: Source
    notes: tuple[str, ...] = ()  # what the reader set aside

    @property
    def totals(self) -> np.ndarray:
        return self.per_cell["total"]

    @property
    def status(self) -> np.ndarray:
        return self.per_cell["status"]

    def rounded(self) -> "Census":
        """With each count at the nearest whole number, as a fit needs. The cells' totals stay those before rounding."""
        counts = np.rint(self.counts) if isinstance(self.counts, np.ndarray) else self.counts.rint()
        return replace(self, counts=counts)

    def to_anndata(self) -> "AnnData":
        return annotated(self.counts.T, self.cells, self.genes, self.per_cell, {})

    def write(self, path: str | os.PathLike[str]) -> list[str]:
        """Write h5ad, or the counts in the source's own layout with the cells' table beside them; name the files."""
        if is_h5ad(path):
            write_h5ad(path, self.to_anndata())
            return [str(path)]
        in_rows = self.source.genes_in_rows
        labels = self.source.labels
        if labels is None:
            labels = (("gene", self.genes),) if in_rows else (("cell", self.cells),)
        write_matrix(path, labels, self.cells if in_rows else self.genes, self.counts if in_rows else self.counts.T)
        write_csv(beside(path, "cells"), {"cell": self.cells, **self.per_cell})
        return [str(path), str(beside(path, "cells"))]


def census(
    source: CountSource,
    *,
    genes: Orientation | None = None,
    layer: str | None = None,
    besides: Names = None,
    method: str | None = None,
    ladder: "LadderSource | None" = None,
    threshold: float = 0.1,
    capture: float = 0.25,
    least_concentration: float = 800.0,
) -> Census:
    """Convert TPM or FPKM to transcript counts.

    Without a `ladder`, the method is "num_genes" or "tpm_fraction": values above `threshold` count as detected, at the
    assumed rate `capture`. With one, each cell is calibrated on its spike-ins of at least `least_concentration`.
    A cell that cannot be converted has missing counts, and its `status` says why.

    >>> census([[600_000.0], [400_000.0], [0.0]], genes="rows").counts.ravel().round(1).tolist()
    [4.8, 3.2, 0.0]
    """
    method = method or ("num_genes" if ladder is None else "spike_ins")
    if method not in METHODS:
        raise InputError(f"unknown method '{method}'{nearest(method, METHODS)}")
    if (method == "spike_ins") != (ladder is not None):
        raise InputError(f"the method '{method}' {'needs a' if ladder is None else 'uses no'} ladder of spike-ins")
    if not (0 < capture <= 1 and 0 <= threshold < math.inf and least_concentration >= 0):
        raise InputError("capture must be above 0 and at most 1; the threshold and the concentration not negative")
    given = read_abundances(source, genes=genes, layer=layer, besides=besides)
    values = given.dense()
    if values is None:
        values = given.matrix().tocsc()
    sums, missing = np.array([(np.nansum(cell), np.isnan(cell).sum()) for cell in _cells(values)]).T
    estimate, is_own = None, given.endogenous
    if ladder is None:
        own = None if is_own.all() else is_own
        status, columns = _by_mode(values, own, method, threshold, capture)
        total = columns.pop("total")
        own_sums = sums if own is None else np.array([np.nansum(cell) for cell in _cells(values, own)])
        counts = _converted(values, np.where(sums > 0, total / np.where(own_sums > 0, own_sums, 1), 0))
    else:
        spikes = find_spikes(given, read_ladder(ladder))
        status, columns = _by_spikes(spikes, least_concentration)
        counts = _converted(values, np.where(sums > 0, 10 ** columns["intercept"], 0), columns["slope"])
        is_own[spikes.rows] = False
        total = np.array([np.nansum(cell) for cell in _cells(counts, is_own)])
        total[np.isnan(columns["slope"])] = np.nan
        estimate = capture_of(spikes, given.cells)
        columns["capture"] = estimate.cell_detection
    status[(status == "ok") & (missing > 0)] = "missing values"
    status[sums == 0], total[sums == 0] = "empty", 0
    unknown = missing == len(given.genes)
    status[unknown], total[unknown] = "missing values", np.nan
    per_cell = {"status": status, "total": total, **columns, "missing": missing.astype(np.int64)}
    return Census(method, given.genes, given.cells, counts, per_cell, estimate, given.source, given.notes)


def _cells(values: Matrix, genes: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Each cell's values, with or without its zeros, for all genes or for a mask of them."""
    if not isinstance(values, np.ndarray):
        for start, stop in zip(values.indptr[:-1], values.indptr[1:], strict=True):
            stored = values.data[start:stop]
            yield stored if genes is None else stored[genes[values.indices[start:stop]]]
    else:
        for start in range(0, values.shape[1], 16):  # a few at a time, so that each cache line is fetched once
            for cell in np.ascontiguousarray(np.array(values[:, start : start + 16], dtype=float).T):
                yield cell if genes is None else cell[genes]


def _by_mode(
    values: Matrix, genes: np.ndarray | None, method: str, threshold: float, capture: float
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    cells = values.shape[1]
    status = np.full(cells, "nothing above the threshold", dtype=object)
    total, mode, detected = np.full(cells, np.nan), np.full(cells, np.nan), np.zeros(cells, np.int64)
    for at, cell in enumerate(_cells(values, genes)):
        kept = np.sort(np.compress(cell > threshold, cell))
        detected[at] = len(kept)
        if not len(kept):
            continue
        mode[at] = kept[0] if kept[0] == kept[-1] else 10 ** density_mode(np.log10(kept))
        if method == "num_genes":  # n / (f capture) with f = n / N: the mode cancels
            status[at], total[at] = "ok", len(kept) / capture
        elif below := kept[kept < mode[at]].sum():
            status[at], total[at] = "ok", np.count_nonzero(kept <= mode[at]) / (below / kept.sum() * capture)
        else:
            status[at] = "nothing below the mode"
    return status, {"total": total, "mode": mode, "detected": detected}


def _by_spikes(spikes: Spikes, least_concentration: float) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    strong = (spikes.concentrations >= least_concentration) & (spikes.molecules > 0)
    if len(set(spikes.molecules[strong])) < 2:
        raise InputError(
            f"the regression needs spike-ins at two concentrations of {least_concentration:g} attomol/uL or more; "
            "lower the least concentration"
        )
    used = spikes.values[strong] > 0
    x, y = np.log10(np.where(used, spikes.values[strong], 1)), np.log10(spikes.molecules[strong])[:, None]
    usable = _varies(x, used) & _varies(y, used)
    intercept, slope = np.full((2, used.shape[1]), np.nan)
    status = np.full(used.shape[1], "no usable spike-ins", dtype=object)
    if usable.any():
        intercept[usable], slope[usable], converged = huber_lines(x[:, usable], y, used[:, usable])
        status[usable] = np.where(converged, "ok", "regression not converged")
    falling = slope <= 0
    status[falling], intercept[falling], slope[falling] = "spike-ins out of order", np.nan, np.nan
    return status, {"intercept": intercept, "slope": slope, "spike_ins": used.sum(axis=0)}


def _varies(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    return np.where(used, values, -np.inf).max(axis=0) > np.where(used, values, np.inf).min(axis=0)


def _converted(values: Matrix, factor: np.ndarray, power: np.ndarray | None = None) -> Matrix:
    """factor * value^power for each cell. A cell whose factor is NaN is missing throughout, its zeros too."""
    power = None if power is None else np.nan_to_num(power, nan=1.0)
    if isinstance(values, np.ndarray):
        if power is None:
            return values * factor
        counts = values.astype(float)
        np.power(counts, power, out=counts)
        return np.multiply(counts, factor, out=counts)
    sizes = np.diff(values.indptr)
    counts = values.copy()
    if power is not None:
        counts.data **= np.repeat(power, sizes)
    counts.data *= np.repeat(factor, sizes)
    if np.isnan(factor).any():
        counts += sparse.csc_array(np.ones((values.shape[0], 1))) @ sparse.csc_array(0 * factor[None, :])
    return counts
