"""Each cell's capture."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from derive.counts import Counts, read_cell_values
from derive.errors import InputError, nearest

if TYPE_CHECKING:
    from pandas import DataFrame

    from derive.sequencing.ladder import Ladder

TRANSCRIPTOME = 5000  # genes; in a panel, or a chosen subset, a cell's total says more about the genes than the cell
DEPTHS = ("total_counts", "n_counts", "nCount_RNA")  # as scanpy and Seurat name a cell's total
KEYWORDS = ("total", "spike-ins", "none")

CaptureSource = str | os.PathLike[str] | ArrayLike
LadderSource: TypeAlias = "Ladder | Mapping[str, float] | str | os.PathLike[str] | DataFrame"

# What scanpy and Seurat record beside a depth. It outlives the spike-ins' own rows.
_SPIKE_INS = "(?i:ercc|sirv|spike[-_.]?(in)?)s?"
_SPIKE_IN_RECORDS = {
    "total_counts": (f"total_counts_{_SPIKE_INS}", f"pct_counts_{_SPIKE_INS}"),
    "nCount_RNA": (f"percent[._]{_SPIKE_INS}",),
}
_ROUNDING = 1e-6  # a sum in single precision may be a little off
_CHOICES = """Choose with --capture (in Python, capture=):
  COLUMN or FILE  each cell's total count over all genes, or its efficiency: right for genes taken from a larger matrix
  total           the totals of these genes: right only if they hold most of each cell's RNA
  spike-ins       the totals of the spike-ins: right if every cell was given the same amount
  none            every cell alike: right for smFISH, and for counts simulated at one depth"""


@dataclass(frozen=True)
class CaptureFactors:
    values: np.ndarray  # 0 or NaN for a cell that is left out
    label: str  # for the table
    note: str
    depth: float = np.nan  # what a relative capture of 1 stands for

    @property
    def absolute(self) -> bool:
        """Whether the values are probabilities, so that thinning by them means something for any model."""
        return bool(np.isnan(self.depth))


class _NoDepth(Exception):
    """Why a column cannot serve as each cell's depth."""


def find_capture(counts: Counts, given: CaptureSource | None, ladder: "LadderSource | None") -> CaptureFactors:
    keyword = given if isinstance(given, str) and given in KEYWORDS else None
    if ladder is not None and keyword != "spike-ins":
        raise InputError("a ladder is used only with the capture 'spike-ins'")
    if given is None:
        return _default(counts)
    if keyword == "none":
        return _none(counts, "")
    if keyword == "total":
        return _relative(counts.totals(), "total", "each cell's total count")
    if keyword == "spike-ins" and ladder is not None:
        from derive.sequencing import estimate_capture

        how = "each cell's spike-in counts over the ladder's molecules, which miss the losses in lysis"
        return _checked(counts, estimate_capture(counts, ladder).cell_ratio, "spike-ins", how)
    if keyword == "spike-ins":
        if not counts.spike_ins.any():
            raise InputError("no gene is named as a spike-in, such as ERCC-00002; name them in a ladder (--ladder)")
        return _relative(counts.totals(counts.spike_ins), "spike-ins", "each cell's spike-in total")
    if isinstance(given, str) and given in counts.annotations:
        return _checked(counts, counts.annotation(given), f"column {given}", f"the column {given}")
    if isinstance(given, str | os.PathLike):
        if not Path(given).exists():
            close = nearest(str(given), [*KEYWORDS, *counts.annotations])
            raise InputError(f"the capture '{given}' is no file, no column and none of {', '.join(KEYWORDS)}{close}")
        return _checked(counts, read_cell_values(given, counts.cells), f"file {Path(given).name}", f"the file {given}")
    return _checked(counts, by_cell(counts, given, "capture"), "given", "the values given")


def _default(counts: Counts) -> CaptureFactors:
    """One that does not change when genes are dropped from the source, or a refusal."""
    passed_over = ""
    for name in DEPTHS:
        if name in counts.annotations:
            depths = _numbers(counts.annotation(name))
            try:
                _check_depths(counts, depths)
                own = _own_depths(counts, name, depths)
            except _NoDepth as fault:
                passed_over += f" The column {name} is no depth: {fault}."
                continue
            less = ", less the spike-ins and other counts of no gene" if (own != depths).any() else ""
            return _relative(own, f"column {name}", f"the column {name}{less} (the default)")
    genes = int(counts.endogenous.sum())
    if genes > TRANSCRIPTOME:
        how = f"each cell's total count (the default for more than {TRANSCRIPTOME:,} genes)"
        capture = _relative(counts.totals(), "total", how)
    elif len(counts.all_genes) == 1:
        capture = _none(counts, " (the default for a single gene)")
    else:
        raise InputError(
            f"there is no default capture for {counts.source.place}: the totals of {genes:,} "
            f"{'gene' if genes == 1 else 'genes'} need not follow the cells' depth, and no column "
            f"{', '.join(DEPTHS[:-1])} or {DEPTHS[-1]} gives it.{passed_over} {_CHOICES}"
        )
    return replace(capture, note=capture.note + passed_over)


def _numbers(column: np.ndarray) -> np.ndarray:
    try:
        return np.asarray(column, float)
    except (TypeError, ValueError):
        return np.full(len(column), np.nan)


def _check_depths(counts: Counts, depths: np.ndarray) -> None:
    """Refuse values that cannot be each cell's total over these genes and others."""
    totals = counts.totals()
    if not np.isfinite(depths).all():
        raise _NoDepth(f"it has no number for cell '{counts.cells[np.isfinite(depths).argmin()]}'")
    if (depths != np.round(depths)).any():
        raise _NoDepth("it holds fractions, as after normalising or taking logarithms")
    if (short := depths < totals * (1 - _ROUNDING)).any():
        raise _NoDepth(f"it is less than the counts of cell '{counts.cells[short.argmax()]}'")
    if len(depths) > 1 and np.ptp(depths) == 0 and np.ptp(totals) > 0:
        raise _NoDepth("it is the same in every cell, as after normalising")
    if not depths.any():
        raise _NoDepth("it is 0 in every cell")


def _own_depths(counts: Counts, name: str, depths: np.ndarray) -> np.ndarray:
    """The depths without the counts that are not the cell's own RNA; refused if it is unknown whether they hold any."""
    totals = counts.totals()
    masks = {"spike-ins": counts.spike_ins, "features that are no RNA": ~counts.endogenous & ~counts.spike_ins}
    others = {what: counts.totals(mask) for what, mask in masks.items() if mask.any()}
    if counts.source.unassigned is not None:
        others["reads of no gene"] = counts.source.unassigned
    for choice in product((0.0, 1.0), repeat=len(others)):
        included = sum(weight * amounts for weight, amounts in zip(choice, others.values(), strict=True))
        if np.allclose(totals + included, depths, rtol=_ROUNDING, atol=0.0):  # no gene has been dropped
            return depths - included

    def has_room(amounts: np.ndarray) -> bool:
        return bool(amounts.any() and (depths >= (totals + amounts) * (1 - _ROUNDING)).all())

    if (recorded := _recorded_spike_ins(counts, name, depths)) is not None:
        others.pop("spike-ins", None)
        depths = np.maximum(depths - recorded, 0.0) if has_room(recorded) else depths
    for what, amounts in others.items():
        if has_room(amounts):
            raise _NoDepth(f"it may or may not include the {what}")
    return depths


def _recorded_spike_ins(counts: Counts, name: str, depths: np.ndarray) -> np.ndarray | None:
    for pattern, column in product(_SPIKE_IN_RECORDS.get(name, ()), counts.annotations):
        if re.fullmatch(pattern, column) and np.isfinite(values := _numbers(counts.annotation(column))).all():
            return values if column.startswith("total") else np.round(values * depths / 100)
    return None


def _none(counts: Counts, why: str) -> CaptureFactors:
    note = f"Capture: none{why}. Every cell counts alike, and burst sizes are in counted molecules."
    return CaptureFactors(np.ones(len(counts.cells)), "none", note)


def _relative(depths: np.ndarray, label: str, how: str) -> CaptureFactors:
    mean = float(depths[depths > 0].mean()) if (depths > 0).any() else 1.0
    note = (
        f"Capture: {how}, over the mean of {mean:,.6g}. "
        "Burst sizes and synthesis rates are relative: they count the molecules captured in an average cell."
    )
    return CaptureFactors(depths / mean, f"{label} (relative)", note, mean)


def _checked(counts: Counts, given: ArrayLike, label: str, how: str) -> CaptureFactors:
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the capture ({label}) must be numbers: {error}") from error
    wrong = np.flatnonzero((values < 0) | np.isinf(values))
    if len(wrong):
        raise InputError(f"the capture of cell '{counts.cells[wrong[0]]}' is {values[wrong[0]]}; it must be from 0 up")
    if not (values > 0).any():
        raise InputError(f"the capture ({label}) is 0 or missing in every cell")
    return _relative(values, label, how) if (values > 1).any() else CaptureFactors(values, label, f"Capture: {how}.")


def by_cell(counts: Counts, given: ArrayLike, what: str) -> np.ndarray:
    """One value a cell. A pandas Series that names the cells is matched by name."""
    names = [str(name) for name in getattr(given, "index", ())] if hasattr(given, "iloc") else []
    values = np.asarray(given)
    if np.ma.is_masked(given):
        values = np.where(np.ma.getmaskarray(given), None, values)  # type: ignore[arg-type, call-overload]
    elif values.dtype.kind == "U" and isinstance(given, list | tuple):
        values = np.array(given, object)  # NumPy would make a NaN among words the word 'nan'
    if names and tuple(names) != counts.cells:
        places = {name: place for place, name in enumerate(names)}
        if len(places) == len(names) and places.keys() >= set(counts.cells):
            return values[[places[cell] for cell in counts.cells]]
        if places.keys() & set(counts.cells):
            raise InputError(f"the index of the {what} names some of the cells, but not each of them once")
    if values.ndim == 0 and what != "group":
        return np.full(len(counts.cells), values)
    if values.shape != (len(counts.cells),):
        raise InputError(f"the {what} needs one value for each of {len(counts.cells)} cells, not shape {values.shape}")
    return values
