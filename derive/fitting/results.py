"""The table of fits."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from derive.counts import Counts
from derive.errors import InputError, nearest
from derive.fitting.estimates import Columns
from derive.fitting.experiment import Experiment
from derive.fitting.rows import Part, Rows, concatenate
from derive.fitting.tables import Table, q_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TESTS = ("zero_inflation", "bursting", "gof")
_LEADING = ("status", "usable", "cells", "missing", "loglik")


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Table):
    """Columns by name, as in `fits["loglik"]`, with a row for each gene, group and model, in that order.

    An estimate is NaN where the counts do not fix it; `fits["status"]` says why.

    >>> import derive
    >>> fits = derive.fit([[0, 1, 2, 5], [0, 0, 0, 0]], "poisson", genes="rows", capture="none")
    >>> [(row["gene"], row["status"], round(row["mean"], 6)) for row in fits.rows()]
    [('0', 'converged', 2.0), ('1', 'no counts', 0.0)]
    """

    parts: tuple[Part, ...]
    parameters: tuple[np.ndarray, ...]  # for each part, genes x the parameters of its kernel

    def summary(self) -> str:
        kinds, sizes = np.unique(
            [status.replace(";", ":").partition(":")[0] for status in self["status"]], return_counts=True
        )
        tally = ", ".join(f"{sizes[at]} {kinds[at]}" for at in np.argsort(-sizes, kind="stable"))
        usable = f" Usable: {self['usable'].sum()}." if "usable" in self else ""
        return f"{len(self)} {'fit' if len(self) == 1 else 'fits'}: {tally}.{usable}"

    def plot(self, gene: str, path: str | os.PathLike[str] | None = None) -> "Figure":
        """A Matplotlib figure of a gene's counts and fitted laws, for each group, channel and time; saved to `path`."""
        from derive.fitting.plots import genes, saved

        index = find_gene(self.counts, gene)
        rates = [parameters[index] for parameters in self.parameters]
        return saved(genes.plot_gene(self.experiment, index, self.parts, rates), path)

    def plot_overview(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """A Matplotlib figure of burst size against frequency, with the unresolved genes marked; saved to `path`."""
        from derive.fitting.plots import overviews, saved

        return saved(overviews.plot_bursts(self.columns, len(self.counts.genes)), path)


def find_gene(counts: Counts, gene: str) -> int:
    """The position of a gene's name or id."""
    gene = str(gene)
    places = {
        place for names in (counts.genes, counts.gene_ids or ()) for place, name in enumerate(names) if name == gene
    }
    if not places:
        raise InputError(f"the gene '{gene}' is not among those fitted{nearest(gene, counts.genes)}")
    if len(places) > 1:
        ids = f"; use an id: {', '.join(counts.gene_ids[place] for place in sorted(places))}" if counts.gene_ids else ""
        raise InputError(f"{len(places)} genes are named '{gene}'{ids}")
    return places.pop()


def gene_columns(counts: Counts, each: int, labels: Mapping[str, Sequence[Hashable]]) -> Columns:
    """The columns that say what a row is about, where every gene has so many rows, with these labels."""
    names = {"gene": counts.genes, **({"gene_id": counts.gene_ids} if counts.gene_ids else {})}
    columns = {name: np.repeat(np.array(values, object), each) for name, values in names.items()}
    return columns | {name: np.tile(np.array(values, object), len(counts.genes)) for name, values in labels.items()}


def _with_q_values(part: Part, table: Columns) -> Columns:
    """A name of the model's own is never taken for a test's."""
    tests = {f"{x}_p": f"{x}_q" for x in _TESTS if not {f"{x}_p", f"{x}_q"} & set(part.model.columns)}
    found = {}
    for name, column in table.items():
        found[name] = column
        if name in tests:
            found[tests[name]] = q_values(column)
    return found


def join(experiment: Experiment, parts: Sequence[Part], runs: Sequence[Sequence[Rows]], notes: tuple[str, ...]) -> Fits:
    """`runs` holds, for each run of genes, the rows of each part."""
    counts, capture = experiment.counts, experiment.capture
    genes, models = len(counts.genes), len({part.model.name for part in parts})
    by_part = [concatenate(own) for own in zip(*runs, strict=True)]
    tables = [_with_q_values(part, rows.columns) for part, rows in zip(parts, by_part, strict=True)]
    labels = {} if parts[0].group is None else {"group": [part.group for part in parts]}
    columns = gene_columns(
        counts, len(parts), labels | ({"model": [x.model.name for x in parts]} if models > 1 else {})
    )
    estimates = {name for part in parts for name in part.model.columns} - {"mean"}

    def order(name: str) -> tuple[bool, ...]:
        return name not in _LEADING, name not in estimates, name != "mean", not name.endswith(("_low", "_high"))

    for name in sorted(dict.fromkeys(name for table in tables for name in table), key=order):
        columns[name] = np.stack([table.get(name, np.full(genes, np.nan)) for table in tables], axis=1).ravel()
    for criterion in ("aic", "bic") if models > 1 else ():
        rivals = columns[criterion].reshape(-1, models)
        columns[f"delta_{criterion}"] = (rivals - np.fmin.reduce(rivals, axis=1, keepdims=True)).ravel()
    columns["held"] = np.tile(np.array([", ".join(part.model.held) for part in parts], object), genes)
    columns["capture"] = np.full(genes * len(parts), capture.label, object)
    columns["capture_depth"] = np.full(genes * len(parts), capture.depth)
    return Fits(columns, notes, experiment, tuple(parts), tuple(rows.parameters for rows in by_part))
