"""The table of fits."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from derive.counts import Counts, write_csv
from derive.errors import InputError, nearest
from derive.extras import require
from derive.fitting.capture import CaptureFactors
from derive.fitting.rows import Part, Rows, concatenate

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_LEADING = ("status", "usable", "cells", "missing", "loglik")


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """Columns by name, as in `fits["loglik"]`, with a row for each gene, group and model, in that order.

    An estimate is NaN where the counts do not fix it; `fits["status"]` says why.

    >>> import derive
    >>> fits = derive.fit([[0, 1, 2, 5], [0, 0, 0, 0]], "poisson", genes="rows", capture="none")
    >>> [(row["gene"], row["status"], round(row["mean"], 6)) for row in fits.rows()]
    [('0', 'converged', 2.0), ('1', 'no counts', 0.0)]
    """

    columns: Mapping[str, np.ndarray]
    notes: tuple[str, ...]  # which capture was used, what was held, what was left out
    capture: np.ndarray  # of each cell
    counts: Counts
    parts: tuple[Part, ...]
    parameters: tuple[np.ndarray, ...]  # for each part, genes x the parameters of its kernel

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.columns:
            raise KeyError(f"there is no column '{name}'{nearest(str(name), self.columns)}")
        return self.columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        return len(self["gene"])

    def rows(self) -> Iterator[dict[str, object]]:
        """Each row as plain Python values, by column."""
        lists = [column.tolist() for column in self.columns.values()]
        return (dict(zip(self.columns, row, strict=True)) for row in zip(*lists, strict=True))

    def __repr__(self) -> str:
        return "\n".join((*self.notes, self.summary()))

    def summary(self) -> str:
        kinds, sizes = np.unique(
            [status.replace(";", ":").partition(":")[0] for status in self["status"]], return_counts=True
        )
        tally = ", ".join(f"{sizes[at]} {kinds[at]}" for at in np.argsort(-sizes, kind="stable"))
        usable = f" Usable: {self['usable'].sum()}." if "usable" in self else ""
        return f"{len(self)} {'fit' if len(self) == 1 else 'fits'}: {tally}.{usable}"

    def to_frame(self) -> "DataFrame":
        """As a pandas DataFrame."""
        return require("pandas").DataFrame(self.columns)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """A name that ends in .tsv or .gz gives tabs or compression. An old file is replaced once the new is whole."""
        write_csv(path, self.columns)

    def plot(self, gene: str, path: str | os.PathLike[str] | None = None) -> "Figure":
        """A Matplotlib figure of a gene's histogram and fitted laws, a panel for each group; also saved to `path`."""
        from derive.fitting.plots import plot_gene, save

        index = find_gene(self.counts, gene)
        figure = plot_gene(self.counts, index, self.parts, [parameters[index] for parameters in self.parameters])
        if path is not None:
            save(figure, path)
        return figure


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


def join(
    counts: Counts,
    parts: Sequence[Part],
    runs: Sequence[Sequence[Rows]],
    capture: CaptureFactors,
    notes: tuple[str, ...],
) -> Fits:
    """`runs` holds, for each run of genes, the rows of each part."""
    genes, models = len(counts.genes), len({part.model.name for part in parts})
    by_part = [concatenate(own) for own in zip(*runs, strict=True)]
    tables = [rows.columns for rows in by_part]
    columns = {"gene": np.repeat(np.array(counts.genes, object), len(parts))}
    if counts.gene_ids:
        columns["gene_id"] = np.repeat(np.array(counts.gene_ids, object), len(parts))
    if parts[0].group is not None:
        columns["group"] = np.tile(np.array([part.group for part in parts], object), genes)
    if models > 1:
        columns["model"] = np.tile(np.array([part.model.name for part in parts], object), genes)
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
    return Fits(columns, notes, capture.values, counts, tuple(parts), tuple(rows.parameters for rows in by_part))
