"""Numbers that are given for each gene, such as its rate of decay."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from derive.counts.conventions import listed
from derive.counts.records import Counts
from derive.counts.tables import numbers, read_table
from derive.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame, Index

GeneValueSource: TypeAlias = "str | os.PathLike[str] | DataFrame | Mapping[str, Mapping[str, float] | ArrayLike]"


class GeneColumn(NamedTuple):
    values: np.ndarray  # for each chosen gene; NaN for one that has none
    median: float  # of all that are given, so that it does not depend on the genes chosen


def read_gene_values(given: GeneValueSource, counts: Counts, wanted: Collection[str]) -> dict[str, GeneColumn]:
    """From a table with a row for each gene, of which the `wanted` columns are read; or from a dict of columns."""
    if isinstance(given, Mapping):
        return {str(name): _from_python(str(name), column, counts) for name, column in given.items()}
    table = read_table(given)
    if not table.named:
        raise InputError(f"{table.place} needs the genes' names or ids in its first column")
    found = {}
    for heading, column in table.body.items():
        if (name := str(heading).strip()) in wanted:
            values, is_text = numbers(column)
            if is_text.any():
                raise InputError(f"{table.place}: '{column.iat[is_text.argmax()]}' is not a number")
            if name in found:
                raise InputError(f"{table.place} has two columns '{name}'")
            found[name] = _matched(f"the column {name} of {table.place}", table.rows, values, counts)
    if not found:
        headings = [str(heading) for heading in table.body.columns]
        hint = ". A rate of decay is log(2) over the half-life" * any("half" in name.lower() for name in headings)
        raise InputError(
            f"{table.place} needs a column that is headed by a parameter: {', '.join(wanted)}; "
            f"its headings are {listed(headings)}{hint}"
        )
    return found


def _from_python(name: str, column: "Mapping[str, float] | ArrayLike", counts: Counts) -> GeneColumn:
    place, index = f"the genes' values of {name}", getattr(column, "index", None)
    is_named = isinstance(column, Mapping) or (hasattr(index, "dtype") and _names_genes(index, counts))
    by_name = [*column.items()] if is_named else []  # type: ignore[union-attr]
    try:
        values = np.asarray([value for _, value in by_name] if is_named else column, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place} must be numbers: {error}") from error
    if not is_named and values.shape != (len(counts.all_genes),):
        raise InputError(f"{place} need the genes' names, or one value for each of {len(counts.all_genes)} genes")
    return _matched(place, tuple(str(gene) for gene, _ in by_name) if is_named else counts.all_genes, values, counts)


def _names_genes(index: "Index", counts: Counts) -> bool:
    """Whole numbers are names, as Entrez ids are, if some gene has one and they are not merely 0, 1, 2 and so on."""
    if index.dtype.kind not in "iu":
        return True
    names, known = {*map(str, index)}, {*counts.all_genes, *(counts.source.gene_ids or ())}
    return names <= known or (bool(names & known) and not np.array_equal(index, np.arange(len(index))))


def _matched(place: str, names: tuple[str, ...], values: np.ndarray, counts: Counts) -> GeneColumn:
    if (wrong := (values <= 0) | np.isinf(values)).any():
        raise InputError(f"{place}: gene '{names[wrong.argmax()]}' has {values[wrong][0]}; give above 0, or nothing")
    if names == counts.all_genes:
        own = values[counts.chosen]
    else:
        by_name, repeated = dict(zip(names, values, strict=True)), {x for x, n in Counter(names).items() if n > 1}
        keys = [x if x in by_name else y for x, y in zip(counts.gene_ids or counts.genes, counts.genes, strict=True)]
        if twice := repeated.intersection(keys):
            raise InputError(f"{place}: the gene '{min(twice)}' is there more than once")
        own = np.array([by_name.get(key, np.nan) for key in keys])
    if np.isnan(own).all():
        raise InputError(f"{place}: none of the genes to be fitted, such as '{counts.genes[0]}', has a value")
    return GeneColumn(own, float(np.nanmedian(values)))
