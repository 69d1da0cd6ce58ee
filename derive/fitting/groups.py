"""The groups of cells that are fitted apart, and compared."""

from collections.abc import Hashable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from derive.counts import Counts
from derive.counts.records import as_labels
from derive.errors import InputError, nearest
from derive.fitting.capture import by_cell

GroupSource = str | Sequence[str] | ArrayLike  # a column, several, or a label for each cell


def find_groups(counts: Counts, given: GroupSource | None) -> dict[Hashable, np.ndarray]:
    """The cells of each group, in order of first appearance. A cell with no label is in none."""
    if given is None:
        return {None: np.arange(len(counts.cells))}
    names = [given] if isinstance(given, str) else _column_names(counts, given)
    columns = [counts.labels(name) for name in names] or [
        as_labels(by_cell(counts, column, "group")) for column in _crossed(given)
    ]
    groups: dict[tuple[Hashable, ...], list[int]] = {}
    by_spelling: dict[tuple[str, ...], tuple[Hashable, ...]] = {}  # one file may have 1 where another has "1"
    for cell, labels in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        if all(map(_is_label, labels)):
            groups.setdefault(by_spelling.setdefault(tuple(map(spelt, labels)), labels), []).append(cell)
    if not groups:
        raise InputError("no cell has a group")
    found = {own[0] if len(own) == 1 else ",".join(map(spelt, own)): np.array(cells) for own, cells in groups.items()}
    if len(found) < len(groups):
        raise InputError("two groups would have the same name, for their labels hold commas; rename those")
    return found


def _crossed(given: GroupSource) -> list[ArrayLike]:
    """The columns of a DataFrame, the arrays of a list, or else the one array."""
    if hasattr(given, "columns") and hasattr(given, "items"):
        return [column for _, column in given.items()]
    is_several = isinstance(given, list | tuple) and given and all(getattr(x, "ndim", 0) == 1 for x in given)
    return [*given] if is_several else [given]  # type: ignore[misc]


def _column_names(counts: Counts, given: GroupSource) -> list[str]:
    """Empty if these are labels, one for each cell."""
    names = [name for name in given if isinstance(name, str)] if isinstance(given, list | tuple) else []
    if not names or len(names) < np.size(given):
        return []
    are_columns = len(set(names)) == len(names) and set(names) <= counts.annotations.keys()
    is_meant = len(names) != len(counts.cells) and (len(names) == 1 or names[0] in counts.annotations)
    return names if are_columns or is_meant else []


def _is_label(label: object) -> bool:
    return str(label) not in ("None", "nan", "<NA>", "NaT", "") or (isinstance(label, str) and bool(label))


def spelt(label: Hashable) -> str:
    """A whole number has no decimal point, whatever type a reader gave it."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def find_reference(labels: Sequence[Hashable], given: Hashable) -> Hashable:
    """The first group, unless another is named."""
    if len(labels) < 2:
        only = "" if labels[0] is None else f", and all cells are in '{labels[0]}'"
        raise InputError(f"a comparison needs two groups or more{only}. Give --group COLUMN, or a file for each group")
    if given is None:
        return labels[0]
    if isinstance(given, tuple | list) and given not in labels:
        given = ",".join(map(spelt, given))
    by_name = {spelt(label): label for label in labels}
    with suppress(TypeError, ValueError):
        given = given if spelt(given) in by_name else float(given)  # type: ignore[arg-type]
    if spelt(given) not in by_name:
        name = spelt(given)
        raise InputError(f"the reference '{name}' is none of the groups ({', '.join(by_name)}){nearest(name, by_name)}")
    return by_name[spelt(given)]
