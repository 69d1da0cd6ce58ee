"""A table's names and numbers."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from derive.counts import delimited
from derive.counts.conventions import NAMES_HEADING, ROW_NUMBERS, listed
from derive.counts.delimited import MISSING, NO_LABEL
from derive.counts.opening import format_of, sheet_lines, text_lines
from derive.counts.records import Labels, numbered, set_aside_note
from derive.errors import InputError
from derive.extras import require

if TYPE_CHECKING:
    from pandas import DataFrame, Series

WORKBOOKS = (".xlsx", ".xlsm")


@dataclass(frozen=True)
class RawTable:
    """A table as it was given, before any column is taken for names."""

    place: str
    frame: "DataFrame"
    from_file: bool
    notes: tuple[str, ...] = ()
    declared: tuple[str, ...] | None = None  # of a GCT file: the rows and columns that it says hold no values


@dataclass(frozen=True)
class NamedTable:
    place: str
    corner: str
    rows: tuple[str, ...]
    body: "DataFrame"  # everything but the row names
    named: bool  # whether the rows have names of their own
    numbering: Labels = ()  # columns that only number the rows, before their names

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(map(str, self.body.columns))

    def column(self, at: int | np.integer) -> "Series":
        return self.body.iloc[:, at]


def words(column: "Series") -> np.ndarray:
    """A Series as text, which is empty where the Series has nothing."""
    pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
    return np.array(["" if absent else str(field).strip() for field, absent in pairs], dtype=object)


def numbers(column: "Series") -> tuple[np.ndarray, np.ndarray]:
    """A Series as floats, with NaN for what is missing or text, and where the text is."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(column), bool)
    fields = words(column)
    if column.attrs.get("decimal") == ",":  # a point is then no decimal mark; pandas may have read some fields already
        swap = str.maketrans(",.", ".,")
        typed = np.array([isinstance(field, str) for field in column], dtype=bool)
        fields[typed] = [field.translate(swap) for field in fields[typed]]
    is_number = ~np.isnan(require("pandas").to_numeric(fields, errors="coerce").astype(float))
    values = np.full(len(fields), np.nan)
    values[is_number] = fields[is_number].astype(float)  # to_numeric may be wrong in the last digit
    return values, ~is_number & ~np.isin(fields, MISSING)


def column_values(column: "Series") -> np.ndarray:
    """A Series as numbers if it is numeric, else as objects with None for what is missing."""
    if (values := column.to_numpy()).dtype.kind == "f":  # a wider type would add digits to a label such as 0.1
        return values
    if column.dtype.kind in "iuf":
        return numbers(column)[0] if column.hasnans else values
    return np.where(column.notna().to_numpy(), column.to_numpy(dtype=object), np.array(None))


def line_values(line: "Series", *, as_labels: bool = False) -> np.ndarray:
    """A table's row or column as numbers, whole if they can be, or else as labels with None for what is missing."""
    values, text = numbers(line)
    if line.dtype.kind not in "iuf":
        labels = words(line)
        absent = np.isin(labels, NO_LABEL)
        unread = np.isnan(values) & ~absent
        decimal = values > np.floor(values)
        merges = as_labels and len(set(labels[decimal])) > len(set(values[decimal]))  # as 1.1 and 1.10 would
        if text.any() or merges or (unread.any() and (as_labels or np.isnan(values).all())):
            labels[absent] = None
            return labels
    return values.astype(np.int64) if ((abs(values) <= 2**53) & (values == np.floor(values))).all() else values


def is_text(column: "Series") -> bool:
    if column.dtype.kind in "iuf":
        return False
    fields = set(words(column)).difference(NO_LABEL)
    is_error = any(re.fullmatch(r"#[A-Z/0]+[!?]", field) for field in fields)  # as a spreadsheet's #DIV/0!
    return bool(fields and not is_error and np.isnan(numbers(column)[0]).all())


def spelling_note(labels: Iterable[object]) -> tuple[str, ...]:
    """Labels that differ only in case or a last point may be slips. They may also be alleles, so they stay apart."""
    spellings = defaultdict(list)
    for label in dict.fromkeys(labels):
        if isinstance(label, str):
            spellings[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(label)
    alike = [label for labels in spellings.values() if len(labels) > 1 for label in labels]
    return (f"Taken as different, though spelt nearly alike: {listed(alike)}.",) if alike else ()


def read_raw_table(
    given: "str | os.PathLike[str] | DataFrame",
    sheet: str | None = None,
    *,
    header_optional: bool = False,
    labels: Sequence[str] = (),
) -> RawTable:
    if not isinstance(given, str | os.PathLike):
        return RawTable("the table", given, from_file=False)
    path, place = Path(given), str(given)
    lines, others = sheet_lines(path, sheet) if format_of(path) in WORKBOOKS else (text_lines(path), [])
    if len(lines) > 2 and re.fullmatch(r"#1\.[23]\W*", lines[0]) and re.fullmatch(r"(\d+\W+)+\d+\W*", lines[1]):
        return _gct_table(place, lines, labels)
    frame, remarks = delimited.parse(place, lines, header_optional=header_optional, labels=labels)
    shown = [line if len(line) <= 40 else f"{line[:40]}..." for line in dict.fromkeys(remarks)]
    return RawTable(
        place, frame, True, set_aside_note("other sheets", others) + set_aside_note("text around the table", shown)
    )


def _gct_table(place: str, lines: list[str], labels: Sequence[str]) -> RawTable:
    """The second line counts the genes, the cells and, from version 1.3, the columns and rows that describe them."""
    genes, cells, columns, rows = [*map(int, re.findall(r"\d+", lines[1])), 1, 0][:4]
    frame = delimited.parse(place, ["", "", *lines[2:]], labels=labels)[0]
    found = (len(frame) - rows, frame.shape[1] - 1 - columns)
    if found != (genes, cells):
        raise InputError(f"{place} announces {genes} genes x {cells} cells, but holds {found[0]} x {found[1]}")
    return RawTable(place, frame, True, declared=(*frame.columns[1 : 1 + columns], *words(frame.iloc[:rows, 0])))


def _names_column(frame: "DataFrame", rows_need_names: bool, keep: Sequence[str]) -> int | None:
    """The first column if its heading says that it holds names; else another such, of words; else a first of words."""
    headings = list(map(str, frame.columns))
    if len(headings) < 2:
        return None
    for at, heading in enumerate(headings):
        if heading in keep or not NAMES_HEADING.fullmatch(heading):
            continue
        if at == 0 or (is_text(frame.iloc[:, at]) and not (rows_need_names and is_text(frame.iloc[:, 0]))):
            return at
    values, text = numbers(frame.iloc[:, 0])
    wordy = text.any() if rows_need_names else text.sum() > np.isfinite(values).sum()
    return 0 if (wordy or is_text(frame.iloc[:, 0])) and headings[0] not in keep else None


def _numbering_columns(frame: "DataFrame", rows_need_names: bool, keep: Sequence[str]) -> int:
    """How many columns only number the rows, before their names. R adds one each time that it writes a table."""
    count = 0
    for heading in map(str, frame.columns[:-2]):
        is_numbering = ROW_NUMBERS.fullmatch(heading) or (rows_need_names and re.fullmatch(r"X(\.\d+)?", heading))
        if not is_numbering or heading in keep:
            break
        count += 1
        following = str(frame.columns[count])
        if following in keep or not is_text(frame.iloc[:, count]):
            continue
        values = numbers(frame.iloc[:, 0])[0]
        counts_up = values[0] in (0, 1) and (np.diff(values[~np.isnan(values)]) == 1).all()
        return count if counts_up and (rows_need_names or NAMES_HEADING.fullmatch(following)) else 0
    return 0


def name_rows(raw: RawTable, *, rows_need_names: bool, keep: Sequence[str] = ()) -> NamedTable:
    """Set the row names apart from the rest. A column whose heading is in `keep` is never taken for names."""
    place, frame = raw.place, raw.frame
    if frame.empty:
        raise InputError(f"{place} has no values")
    if not raw.from_file and not isinstance(frame.index, require("pandas").RangeIndex):
        return NamedTable(place, str(frame.index.name or ""), tuple(map(str, frame.index)), frame, named=True)
    first = _numbering_columns(frame, rows_need_names, keep)
    names = first or _names_column(frame, rows_need_names, keep)
    if names is not None:
        labels = words(frame.iloc[:, names])
        blank = labels == ""
        blank[blank] = [not words(row).any() for _, row in frame[blank].iterrows()]
        frame = frame[~blank] if blank.any() else frame
        body = frame.iloc[:, names + 1 :] if names == first else frame.iloc[:, np.arange(frame.shape[1]) != names]
        numbering = tuple((str(frame.columns[at]), words(frame.iloc[:, at])) for at in range(first))
        return NamedTable(
            place, str(frame.columns[names]), tuple(labels[~blank]), body, named=True, numbering=numbering
        )
    if not raw.from_file:
        return NamedTable(place, "", tuple(map(str, frame.index)), frame, named=False)
    if rows_need_names and frame.columns[0] != "0":
        raise InputError(
            f"{place}: the first column, '{frame.columns[0]}', holds numbers, not names. If they are gene ids, head it "
            "'gene'; if the genes are in the columns, say so; otherwise add a column of names"
        )
    last = np.flatnonzero(frame.notna().any(axis=1)).max(initial=0)
    return NamedTable(place, "", numbered(last + 1), frame.iloc[: last + 1], named=False)


def read_table(given: "str | os.PathLike[str] | DataFrame", *, header_optional: bool = False) -> NamedTable:
    """A table that holds no counts, such as a ladder."""
    return name_rows(read_raw_table(given, header_optional=header_optional), rows_need_names=False)


def read_cell_values(path: str | os.PathLike[str], cells: Sequence[str]) -> np.ndarray:
    """One number for each cell, from rows of `cell,value` in any order or from one value a line, in order."""
    table = read_table(path, header_optional=True)
    numeric = [column for _, column in table.body.items() if not is_text(column)]
    if len(numeric) != 1:
        raise InputError(f"{path} should have one column of values, after the cells' names if any")
    values, text = numbers(numeric[0])
    if text.any():
        raise InputError(f"{path}: '{numeric[0].iat[text.argmax()]}' is not a number")
    counted = table.rows in (numbered(len(values)), numbered(len(values) + 1)[1:])
    if not table.named or table.rows == tuple(cells) or (counted and not set(cells) <= set(table.rows)):
        if len(values) != len(cells):
            raise InputError(f"{path} has {len(values)} values for {len(cells)} cells")
        return values
    by_name = dict(zip(table.rows, values, strict=True))
    if len(by_name) < len(values):
        raise InputError(f"{path} names the cell '{max(table.rows, key=table.rows.count)}' more than once")
    for cell in cells:
        if cell not in by_name:
            raise InputError(f"{path} has no value for the cell '{cell}'")
    return np.array([by_name[cell] for cell in cells])
