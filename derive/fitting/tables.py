"""What a table of fits and one of comparisons share."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from derive.counts import Counts, write_csv
from derive.counts.writing import is_h5ad
from derive.errors import nearest
from derive.extras import require
from derive.fitting import annotating
from derive.fitting.experiment import Experiment

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Columns by name. Every gene has the same run of rows."""

    columns: Mapping[str, np.ndarray]
    notes: tuple[str, ...]  # which capture was used, what was held, what was left out
    experiment: Experiment

    key = "fit"  # its default name in an AnnData

    @property
    def counts(self) -> Counts:
        return self.experiment.counts

    @property
    def capture(self) -> np.ndarray:
        """Of each cell."""
        return self.experiment.capture.values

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
        raise NotImplementedError

    def to_frame(self) -> "DataFrame":
        """As a pandas DataFrame."""
        return require("pandas").DataFrame(self.columns)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """A name that ends in .tsv or .gz gives tabs or compression. An old file is replaced once the new is whole."""
        write_csv(path, self.columns)

    def annotate(self, adata: "AnnData", key: str | None = None) -> None:
        """Put the results into `adata.var`, as columns whose names begin with the key, and into `adata.uns[key]`.

        The key is "fit" or "compare" by default. Earlier results under it are replaced, and nothing else is.
        """
        annotating.annotate(adata, self._results(key))

    def to_h5ad(self, path: str | os.PathLike[str], key: str | None = None) -> None:
        """Write the AnnData or the h5ad that was read, or else the counts, with the results as from `annotate`."""
        annotating.write_annotated(path, self._results(key))

    def write(self, path: str | os.PathLike[str]) -> None:
        """An h5ad or a table, by the file's ending."""
        (self.to_h5ad if is_h5ad(path) else self.to_csv)(path)

    def _results(self, key: str | None) -> annotating.Results:
        return annotating.Results(key or self.key, self.columns, self._labels(), self.notes, self.experiment)

    def _labels(self) -> tuple[str, ...]:
        """The columns that tell a gene's rows apart."""
        return tuple(name for name in ("group", "model") if name in self)


def q_values(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's, among the tests that have a p-value.

    >>> q_values(np.array([0.01, np.nan, 0.04, 0.03])).round(3).tolist()
    [0.03, nan, 0.04, 0.04]
    """
    q, tests = np.full(len(p), np.nan), np.count_nonzero(~np.isnan(p))
    descending = np.argsort(p)[:tests][::-1]
    q[descending] = np.minimum.accumulate(p[descending] * tests / np.arange(tests, 0, -1))
    return q
