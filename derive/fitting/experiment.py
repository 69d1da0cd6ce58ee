"""The data of a fit: cells with a count in each channel, a capture, a time and a group."""

import contextlib
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from derive.counts import Counts, CountSource, Names, Orientation, read_counts
from derive.counts.combining import aligned, joint_blocks, pooled, summed
from derive.counts.gene_values import GeneValueSource, read_gene_values
from derive.counts.reading import is_mask
from derive.counts.records import as_labels
from derive.errors import InputError, Unsupported, nearest
from derive.fitting.capture import CaptureFactors, CaptureSource, LadderSource, by_cell, find_capture
from derive.fitting.cells import Cells
from derive.fitting.design import OLD, Design
from derive.fitting.groups import GroupSource, find_groups
from derive.fitting.histograms import GeneValues

MAX_TIMES = 100
Sample: TypeAlias = "CountSource | Mapping[str, CountSource]"  # one source, or one for each channel


class DataOptions(TypedDict, total=False):
    """What `fit` and `compare` are told of the counts, but for their time."""

    genes: Orientation | None
    layer: str | Mapping[str, str] | None
    select: Names | Iterable[bool]
    besides: Names
    capture: CaptureSource | None
    ladder: "LadderSource | None"
    efficiency: Mapping[str, float] | None
    group: GroupSource | None
    gene_values: "GeneValueSource | None"


class Run(NamedTuple):
    """Some consecutive genes."""

    values: GeneValues
    given: Mapping[str, np.ndarray]  # each gene's own value of some parameters


@dataclass(frozen=True, eq=False)
class Experiment:
    layers: tuple[Counts, ...]  # one for each channel, with the same genes and cells
    origin: object  # the source as it was given, if there is one
    capture: CaptureFactors
    design: Design
    groups: Mapping[Hashable, Cells]
    given: Mapping[str, np.ndarray]
    left_out: tuple[str, ...]  # notes

    @property
    def counts(self) -> Counts:
        return self.layers[0]

    def runs(self, size: int) -> Iterator[Run]:
        """Few enough genes at a time to share out the work and to show progress."""
        dense = self.counts.dense() if len(self.layers) == 1 else None
        size = min(size, max(size // 16, len(self.counts.genes) // 4))
        if dense is not None:
            size = min(size, max(1, (1 << 22) // dense.shape[1]))
        done = 0
        for values in [dense] if dense is not None else joint_blocks(self.layers):
            for start in range(0, values.shape[0], size):
                own = values if values.shape[0] <= size else values[start : start + size]
                yield Run(own, {name: column[done : done + own.shape[0]] for name, column in self.given.items()})
                done += own.shape[0]


def read_experiment(
    samples: Mapping[Hashable, Sample], time: object, parameters: Collection[str], options: DataOptions
) -> Experiment:
    """Several samples are pooled, and are the groups unless others are given. `parameters` are the models'."""
    group, capture, time = options.get("group"), options.get("capture"), _as_number(time)
    columns = [*group] if isinstance(group, list | tuple) and len(group) < 10 else [group]
    describing = [name for name in (capture, time, *columns) if isinstance(name, str)]
    channels, layers, parts = _read_layers(samples, describing, options)
    counts = summed(layers)
    if len(samples) > 1:
        capture, time = _pooled_values(capture, parts, "capture"), _pooled_values(time, parts, "time")
        group = _pooled_values({label: label for label in parts} if group is None else group, parts, "group")
    factors = find_capture(counts, capture, options.get("ladder"))
    times = _find_times(counts, time)
    values = options.get("gene_values")
    given = {} if values is None else read_gene_values(values, counts, parameters)
    design = Design(
        channels,
        _efficiencies(channels, options.get("efficiency") or {}),
        () if times is None else tuple(np.unique(times[~np.isnan(times)]).tolist()),
        tuple((name, column.median) for name, column in given.items()),
    )
    if capture is None and len(design.times) > 1 and OLD not in channels and _follows_totals(counts, factors):
        raise InputError(
            "by default the capture would be each cell's total, but the total of new RNA grows with time, and would "
            "take the trend out of the counts. Choose with --capture: a column of depths over new and old RNA; or "
            "total, if the cells' RNA is the same at all times; or none"
        )
    groups = {label: Cells(cells, factors.values, design, times) for label, cells in find_groups(counts, group).items()}
    only, *others = samples.values()
    origin = None if others or isinstance(only, Mapping) else only
    own = {name: column.values for name, column in given.items()}
    return Experiment(tuple(layers), origin, factors, design, groups, own, _left_out(factors, times, groups))


def _read_layers(
    samples: Mapping[Hashable, Sample], describing: list[str], options: DataOptions
) -> tuple[tuple[str, ...], list[Counts], dict[Hashable, Counts]]:
    """The channels' names, their counts over all samples, and each sample's own in the first channel."""
    layer, select = options.get("layer"), options.get("select")
    select = [*select] if isinstance(select, Iterator) else select
    layout = {"genes": options.get("genes"), "select": select, "besides": options.get("besides")}
    read: dict[Hashable, list[Counts]] = {}
    names: list[str | None] = []
    for label, sample in samples.items():
        sources = _sources(sample, layer)
        names = names or [*sources]
        if set(sources) != set(names):
            raise InputError("every sample needs the same channels")
        read[label] = aligned(
            [read_counts(sources[name][0], layer=sources[name][1], describing=describing, **layout) for name in names]  # type: ignore[arg-type]
        )
        if is_mask(select):  # it is on the first sample's genes, which the others may lack
            layout["select"] = None
    first, *others = read.values()
    layers = [pooled({label: own[at] for label, own in read.items()}) for at in range(len(first))] if others else first
    return tuple(name for name in names if name is not None), layers, {label: own[0] for label, own in read.items()}


def _sources(sample: Sample, layer: str | Mapping[str, str] | None) -> dict[str | None, tuple[CountSource, str | None]]:
    """For each channel, its source and its layer there."""
    if any(isinstance(given, Mapping) and not given for given in (sample, layer)):
        raise InputError("name at least one channel")
    if isinstance(sample, Mapping):
        if isinstance(layer, Mapping) and (extra := set(layer) - set(sample)):
            raise InputError(f"a layer is named for the channel '{min(extra)}', which has no table")
        return {str(name): (x, layer.get(name) if isinstance(layer, Mapping) else layer) for name, x in sample.items()}
    if not isinstance(layer, Mapping):
        return {None: (sample, layer)}
    if isinstance(sample, Counts):
        raise InputError("these counts are read already; give a dict with the counts of each channel")
    if len(set(layer.values())) < len(layer):
        raise InputError("each channel needs a layer of its own")
    return {str(name): (sample, own) for name, own in layer.items()}


def _pooled_values(given: object, samples: Mapping[Hashable, Counts], what: str) -> "ArrayLike | None":
    """Values may come by sample, in a list or a dict: for each an array, or one value for all its cells."""
    if isinstance(given, list | tuple) and len(given) == len(samples):
        cells = sum(len(counts.cells) for counts in samples.values())
        if not any(isinstance(own, str) or np.shape(own) == (cells,) for own in given):  # columns to be crossed
            given = dict(zip(samples, given, strict=True))
    if not isinstance(given, Mapping):
        return given  # type: ignore[return-value]
    if given.keys() != samples.keys():
        raise InputError(f"a dict for the {what} needs the samples' labels as its keys: {', '.join(map(str, samples))}")
    parts = []
    for label, counts in samples.items():
        own = given[label] if np.ndim(given[label]) else [given[label]] * len(counts.cells)
        parts.append(by_cell(counts, own, f"{what} of '{label}'"))
    return np.concatenate([*map(as_labels, parts)], dtype=object) if what == "group" else np.concatenate(parts)


def _as_number(time: object) -> object:
    with contextlib.suppress(ValueError):
        return float(time) if isinstance(time, str) else time
    return time


def _find_times(counts: Counts, given: object) -> np.ndarray | None:
    """Each cell's; NaN if it has none."""
    if given is None:
        return None
    if isinstance(given, str) and given not in counts.annotations:
        raise InputError(f"the time '{given}' is no number and no column{nearest(given, counts.annotations)}")
    column = counts.annotation(given) if isinstance(given, str) else by_cell(counts, given, "time")  # type: ignore[arg-type]
    if column.dtype.kind in "mM":
        raise InputError(
            "the times are dates or durations; give numbers from time 0, in the unit that rates should have"
        )
    try:
        times = np.asarray(column, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the times must be plain numbers, all in one unit: {error}") from error
    if column.dtype == bool or (wrong := (times < 0) | np.isinf(times)).any():
        at = 0 if column.dtype == bool else int(wrong.argmax())
        raise InputError(f"the time of cell '{counts.cells[at]}' is {column[at]}; it must be finite, and from 0 up")
    if not (times > 0).any():
        raise InputError("no cell has a time above 0")
    if (distinct := len(np.unique(times[times >= 0]))) > MAX_TIMES:
        raise Unsupported(f"the cells have {distinct:,} distinct times; round them to {MAX_TIMES} or fewer")
    return times


def _efficiencies(channels: Sequence[str], given: Mapping[str, float]) -> tuple[float, ...]:
    if not isinstance(given, Mapping):
        raise InputError(f"the efficiency is a dict of channels and numbers, not {given!r}")
    found = dict.fromkeys(channels, 1.0)
    for name, value in given.items():
        if name not in channels:
            raise InputError(f"an efficiency is given for '{name}', but no layer or table is named for that channel")
        number = _as_number(value)
        if not isinstance(number, int | float | np.number) or not 0 < number < math.inf:
            raise InputError(f"the efficiency of {name} is a number above 0, not {value!r}")
        found[name] = float(number)
    return tuple(found.values()) or (1.0,)


def _follows_totals(counts: Counts, capture: CaptureFactors) -> bool:
    return not capture.absolute and np.allclose(capture.values * capture.depth, counts.totals())


def _left_out(capture: CaptureFactors, times: np.ndarray | None, groups: Mapping[Hashable, Cells]) -> tuple[str, ...]:
    kept = capture.values > 0
    timed = kept if times is None else kept & ~np.isnan(times)
    left = [len(kept), kept.sum(), timed.sum(), sum(len(cells.positions) for cells in groups.values())]
    reasons = zip(-np.diff(left), ("a capture that is 0 or missing", "no time", "no group"), strict=True)
    return tuple(f"Left out, with {why}: {count} of {len(kept)} cells." for count, why in reasons if count)
