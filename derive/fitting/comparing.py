"""Comparing groups of cells, gene by gene and quantity by quantity."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, Unpack

import numpy as np

from derive.counts import Counts, Names
from derive.counts.conventions import listed
from derive.errors import InputError, Unsupported, nearest
from derive.fitting.ahead import compiling_ahead
from derive.fitting.contrasts import compare_rows, contrasts_of
from derive.fitting.driver import FitOptions, Plan, load_models, prepare
from derive.fitting.estimates import Columns
from derive.fitting.experiment import Run, Sample
from derive.fitting.groups import find_reference, spelt
from derive.fitting.models.planning import FittedModel, channel_names
from derive.fitting.models.problems import BURSTS
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.results import Fits, gene_columns, join
from derive.fitting.rows import FitSettings, Part, Rows, fit_parts
from derive.fitting.tables import Table, q_values
from derive.progress import waiting

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Samples: TypeAlias = "Sample | Sequence[Sample] | Mapping[Hashable, Sample]"
DISCOVERY = 0.05  # the q-value below which summaries and plots count a change
_NO_REPLICATES = "Cells of one sample are no replicates: p and q speak of these cells, not of other animals or dishes."


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Table):
    """Columns by name, as in `comparison["q"]`, with a row for each gene, quantity and group but the reference."""

    fits: Fits  # of each group apart

    key = "compare"

    def summary(self) -> str:
        """A line for each quantity and group, but for a quantity that repeats an earlier one under another name."""
        each, lines, seen = len(self) // len(self.counts.genes), [], set()
        for row in range(each):
            q, ratio = self["q"][row::each], self["ratio"][row::each]
            if (numbers := (*(self[name][row] for name in self._labels()[1:]), q.tobytes(), ratio.tobytes())) in seen:
                continue
            seen.add(numbers)
            up, down = (np.count_nonzero((q < DISCOVERY) & side) for side in (ratio > 1, ratio < 1))
            what = ", ".join(spelt(self[name][row]) for name in self._labels())
            tested = f"of {np.count_nonzero(q >= 0):,} genes tested, {up:,} up and {down:,} down at q < {DISCOVERY}"
            lines.append(f"{what} over {spelt(self['reference'][row])}: {tested}.")
        return "\n".join(lines)

    def plot_volcano(self, path: str | os.PathLike[str] | None = None, quantity: Names = None) -> "Figure":
        """A Matplotlib figure of p against the ratio, a panel for each group and quantity; also saved to `path`.

        By default the quantities are burst frequency and size, or without those, all.
        """
        from derive.fitting.plots import overviews, saved

        compared = [*dict.fromkeys(self["quantity"])]
        names = _chosen(quantity, compared) or [name for name in BURSTS if name in compared] or compared
        return saved(overviews.plot_volcano(self.columns, len(self.counts.genes), names, DISCOVERY), path)

    def _labels(self) -> tuple[str, ...]:
        return ("quantity", *super()._labels())


def compare(
    counts: Samples,
    model: FittedModel | Sequence[FittedModel],
    *,
    reference: Hashable = None,
    quantities: Names = None,
    **options: Unpack[FitOptions],
) -> Comparison:
    """For every gene, compare each group of cells with the `reference`, which is the first group by default.

    The groups come from `group`; or `counts` is a list of sources, or a dict of them by label, and each is a group. All
    share one scale of capture. The other options are those of `fit`. `quantities` chooses among the model's parameters,
    its defined names and its mean.

    Each row has the ratio of the group's estimate to the reference's, its profile-likelihood interval, the p-value of
    the likelihood-ratio test that the two share that quantity alone, and a q-value among the genes.

    >>> small, large = [0] * 60 + [1] * 25 + [2] * 10 + [5] * 5, [0] * 40 + [2] * 25 + [7] * 25 + [20] * 10
    >>> (row,) = compare({"WT": small, "KO": large}, "bursty", quantities="burst_size").rows()
    >>> row["group"], row["reference"], row["ratio_low"] > 1, row["p"] < 0.001
    ('KO', 'WT', True, True)
    """
    return compare_checked(counts, model, reference, quantities, options, lambda _: None)


def compare_checked(
    counts: Samples,
    model: FittedModel | Sequence[FittedModel],
    reference: Hashable,
    quantities: Names,
    options: FitOptions,
    check: Callable[[Plan], None],
) -> Comparison:
    """As `compare`. `check` may refuse the plan before any gene is fitted."""
    with waiting("Reading", silent=bool(options.get("progress"))) as wait, compiling_ahead(options.get("threads")):
        loaded = load_models(model, options)
        if options.get("method", "ml") != "ml":
            raise Unsupported("a comparison rests on likelihood ratios, so it needs the method 'ml'")
        samples = _samples(counts, options.get("group") is not None, set.intersection(*map(channel_names, loaded)))
        if len(samples) == 1 and options.get("group") is None:
            find_reference([None], reference)
        plan = prepare(samples, loaded, options, wait, everything=True)
        label = find_reference([*plan.experiment.groups], reference)
        pairs = _pairs(plan, label, quantities)
        check(plan)
        runs = plan.run(_Job(plan.parts, pairs, plan.settings), "Comparing", wait)
        fits = join(plan.experiment, plan.parts, [run[0] for run in runs], plan.notes)
        notes = (*fits.notes, *_uncompared(plan.models, quantities), *_switched(fits), _NO_REPLICATES)
        return Comparison(_columns(plan, pairs, [run[1] for run in runs]), notes, plan.experiment, fits)


class _Pair(NamedTuple):
    """Places among the parts, and the quantities that are compared."""

    reference: int
    group: int
    names: tuple[str, ...]


class _Job:
    def __init__(self, parts: Sequence[Part], pairs: Sequence[_Pair], settings: FitSettings) -> None:
        self._arguments = parts, pairs, settings
        self._contrasts = {at: contrasts_of(parts[at].model, names) for at, names in {(x, y) for x, _, y in pairs}}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _Job, self._arguments

    def __call__(self, run: Run) -> tuple[list[Rows], list[dict[str, Columns]]]:
        parts, pairs, settings = self._arguments
        fits = fit_parts(parts, settings, run)
        return fits, [
            compare_rows(self._contrasts[one], (parts[one], parts[other]), (fits[one], fits[other]), run, settings)
            for one, other, _ in pairs
        ]


def _samples(counts: object, has_groups: bool, channels: set[str]) -> dict[Hashable, Sample]:
    """Beside `group`, a dict of the model's channels is one sample, and so is a list of rows."""
    if isinstance(counts, Mapping) and counts and not (has_groups and counts.keys() <= channels):
        return dict(counts)
    if not isinstance(counts, list | tuple) or not counts or (has_groups and not _is_source(counts[0])):
        return {None: counts}
    if not all(isinstance(source, str | os.PathLike) for source in counts):
        return dict(enumerate(counts))
    return dict(zip(file_labels(counts), counts, strict=True))


def _is_source(item: object) -> bool:
    return isinstance(item, str | os.PathLike | Mapping | Counts) or len(getattr(item, "shape", ())) == 2


def file_labels(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    """Their names without endings; or where those do not tell them apart, the paths."""
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("the same file is given twice")
    packed = [Path(Path(path).resolve().name) for path in paths]
    stems = [(x.with_suffix("") if x.suffix in (".gz", ".bz2", ".xz", ".zip") else x).stem for x in packed]
    return stems if len(set(stems)) == len(stems) else [os.fspath(path) for path in paths]


def _chosen(given: Names, known: Sequence[str]) -> list[str]:
    names = [given] if isinstance(given, str) else [*dict.fromkeys(given or ())]
    for name in names:
        if name not in known:
            raise InputError(f"'{name}' is none of the quantities compared ({', '.join(known)}){nearest(name, known)}")
    return names


def _pairs(plan: Plan, reference: Hashable, quantities: Names) -> list[_Pair]:
    known = dict.fromkeys(name for model in plan.models for name in model.columns if name in model.links)
    ordered = sorted(known, key=lambda name: name not in BURSTS)
    names, models = _chosen(quantities, ordered) or ordered, len(plan.models)
    if not names:
        raise Unsupported("no quantity is left to compare: all are held, or not fixed by counts")
    first = [part.group for part in plan.parts].index(reference)
    return [
        _Pair(first + at % models, at, tuple(name for name in names if name in part.model.links))
        for at, part in enumerate(plan.parts)
        if part.group != reference
    ]


def _uncompared(models: Sequence[ParametrisedModel], quantities: Names) -> list[str]:
    return [
        f"{model.name}: not compared, for want of an elementary formula that the counts fix: {', '.join(names)}."
        for model in (() if quantities else models)
        if (names := [*dict.fromkeys(x for x in (*model.unreported, *model.functions) if x not in model.links)])
    ]


def _switched(fits: Fits) -> list[str]:
    """Genes that are silent in a group have no ratio, yet may be the most changed of all."""
    counts = fits.counts
    status = fits["status"].reshape(len(counts.genes), -1)
    silent = status == "no counts"
    found = np.flatnonzero(silent.any(axis=1) & ~(silent | (status == "no cells")).all(axis=1))
    if not len(found):
        return []
    most_seen = found[np.argsort(-counts.stored[counts.chosen[found]], kind="stable")]
    names = listed([counts.genes[at] for at in most_seen], 10)
    return [f"No ratio or test where a group has no counts, though another has: {len(found):,} of the genes ({names})."]


def _columns(plan: Plan, pairs: Sequence[_Pair], runs: Sequence[Sequence[dict[str, Columns]]]) -> Columns:
    names = dict.fromkeys(name for pair in pairs for name in pair.names)
    kinds = [(name, at) for name in names for at, pair in enumerate(pairs) if name in pair.names]
    parts, counts = plan.parts, plan.experiment.counts
    labels: dict[str, Sequence[Hashable]] = {
        "model": [parts[pairs[at].group].model.name for _, at in kinds],
        "quantity": [name for name, _ in kinds],
        "group": [parts[pairs[at].group].group for _, at in kinds],
        "reference": [parts[pairs[at].reference].group for _, at in kinds],
    }
    if len(plan.models) == 1:
        del labels["model"]
    columns = gene_columns(counts, len(kinds), labels)
    for column in ("ratio", *(("ratio_low", "ratio_high") if plan.settings.intervals else ()), "p", "q", "status"):
        own = "p" if column == "q" else column
        by_kind = [np.concatenate([run[at][name][own] for run in runs]) for name, at in kinds]
        columns[column] = np.stack([*map(q_values, by_kind)] if column == "q" else by_kind, axis=1).ravel()
    return columns
