"""Lines of delimited text as a DataFrame. This finds the delimiter and the header; pandas does the rest."""

import csv
import io
import re
import statistics
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from derive.counts.conventions import CELL_ANNOTATION, GENE_ANNOTATION, NAMES_HEADING, matching
from derive.counts.opening import reading
from derive.errors import InputError
from derive.extras import require

if TYPE_CHECKING:
    from pandas import DataFrame

NO_LABEL = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "<NA>", "#N/A", "NULL", "null")
MISSING = (*NO_LABEL, "None", "na")  # these two are missing among numbers, and labels among words
_DELIMITERS = "\t;,| "
_WITHOUT_DELIMITERS = str.maketrans("", "", _DELIMITERS)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_COUNT = "0|[1-9][0-9]{0,14}"
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_FENCE = re.compile(r"\s*(```|~~~).*")


def parse(
    place: str, lines: list[str], *, header_optional: bool = False, labels: Sequence[str] = ()
) -> tuple["DataFrame", list[str]]:
    """The table under its own headings, repeated ones too, and the lines of text that stood around it.

    `labels` are the names of rows or columns that may hold the labels of groups.
    """
    plain = {at: _unquoted(line) for at, line in enumerate(lines) if line.strip(" ") and not _FENCE.fullmatch(line)}
    delimiter = _delimiter([line.strip(" ") for line in plain.values() if line.strip() and not line.startswith("#")])
    if delimiter != "\t":
        plain = {at: " ".join(line.split()) if delimiter == " " else line for at, line in plain.items() if line.strip()}
    filled = {at: line for at, line in plain.items() if line.strip(f"{delimiter} ")}
    if not filled:
        raise InputError(f"{place} is empty")
    first, is_header, width = _first_row(filled, delimiter)
    if not is_header and not header_optional:
        raise InputError(
            f"{place}, line {first + 1}: the table has no header, for numbers stand where the names should; add a line "
            "of names. If these numbers are the names, head the first column 'gene' or 'cell'"
        )
    with reading(place, "a table"):
        header = csv.reader((f"{line}\n" for line in lines[first:]), delimiter=delimiter, skipinitialspace=True)
        headings = [heading.strip() if is_header else "" for heading in next(header)]
    start = first + header.line_num * is_header
    body = {at: line for at, line in plain.items() if at >= start}
    for at, line in reversed(list(body.items())):  # a remark below the table
        if width == 1 or delimiter in line or _NUMBER.fullmatch(line.strip()) or lines[at].count('"') % 2:
            break
        del body[at]
    unclosed = re.compile(f'(?:^|{re.escape(delimiter)}) *"[^"]*$')
    for at in body:
        if lines[at].count('"') % 2 and unclosed.search(lines[at].replace('""', "")):
            raise InputError(
                f"{place}, line {at + 1}: a quoted field does not end on its line, and would swallow the next rows; "
                "remove the quote, or the line break"
            )
    if not body.keys() & filled.keys():
        raise InputError(f"{place} has a header and no values")
    longer = [line for line in body.values() if line.count(delimiter) == len(headings)]
    if 2 * len(longer) > len(body):  # R writes no heading over the row names; others end each row with a delimiter
        padded = all(line.rstrip(" ").endswith(delimiter) for line in longer)
        headings = [*headings, ""] if padded else ["", *headings]
    rows = [line if at in body else "" for at, line in enumerate(lines)]
    around = [at for at, line in enumerate(lines) if at < first or (at >= start and at not in body)]
    remarks = [text for at in around if (text := lines[at].strip(f"{delimiter} \t"))]
    return _frame(place, rows, headings, delimiter, labels), remarks


def _unquoted(line: str) -> str:
    """The line without its quotes, and without the delimiters inside them."""
    parts = line.split('"')
    parts[1::2] = [quoted.translate(_WITHOUT_DELIMITERS) for quoted in parts[1::2]]
    return "".join(parts) or "NA"


def _delimiter(lines: list[str]) -> str:
    """The mark that the most lines have. Between semicolons a comma is a decimal mark, and names may hold spaces."""
    having = {mark: sum(mark in line for line in lines) for mark in _DELIMITERS}
    common = [mark for mark in _DELIMITERS if having[mark] and 2 * having[mark] >= len(lines)] or [","]
    return common[0] if common[0] in "\t " else max((mark for mark in common if mark != " "), key=having.__getitem__)


def _first_row(lines: dict[int, str], delimiter: str) -> tuple[int, bool, int]:
    """Where the table starts, below any titles and comments; whether with a header; and its usual width."""
    numbers = list(lines)
    lengths = [line.rstrip(f"{delimiter} ").count(delimiter) + 1 for line in lines.values()]
    width = statistics.median_high(
        [length for length, line in zip(lengths, lines.values(), strict=True) if not line.startswith("#")] or [1]
    )

    def row(at: int) -> list[str]:
        return [field.strip() for field in lines[numbers[at]].split(delimiter)] if at < len(numbers) else []

    for at, length in enumerate(lengths[:-1]):
        above_data = _is_data(row(at + 1), row(at + 2)) and not row(at + 1)[0].startswith("#")
        if row(at)[0].startswith("#"):
            is_first = length == width and above_data
        elif length == 1 and not _NUMBER.fullmatch(row(at)[0]):
            is_first = width <= 2 and above_data
        else:
            is_first = length >= width - 1 or (above_data and lengths[at + 1] >= width)
        if is_first:
            return numbers[at], not _is_data(row(at), row(at + 1)), width
    return numbers[-1], not _is_data(row(len(numbers) - 1), []), width


def _is_data(row: list[str], below: list[str]) -> bool:
    """Whether a row has numbers wherever the next one has, and nothing to show that they are names."""
    if len(row) > 1 and NAMES_HEADING.fullmatch(row[0]):
        return False
    # pandas numbers unnamed columns; but a few counts can run 0, 1, 2 too.
    if len(row) > 5 and row == [str(position) for position in range(len(row))]:
        return False
    values = [field for field, under in zip(row, below, strict=False) if _NUMBER.fullmatch(under)] or row[1:] or row
    return any(values) and all(_NUMBER.fullmatch(field) or field in MISSING for field in values)


def _decimal(place: str, rows: list[str], headings: list[str], delimiter: str) -> str:
    """The decimal mark. One that could be a thousands separator wherever it stands among the values is refused."""
    # Annotations often come from another program than the values, with another mark.
    annotations = matching(GENE_ANNOTATION, headings) | matching(CELL_ANNOTATION, headings)
    for mark in ",." if delimiter == ";" else ",":
        number, edge = rf"([-+]?\d*\{mark}\d+(?:[eE][-+]?\d+)?)", re.escape(delimiter)
        field = re.compile(f'" *{number} *"' if mark == delimiter else f'(?:^|{edge})[ "]*{number}[ "]*(?={edge}|$)')
        doubt, is_decimal = None, False
        for line, found in ((at, x) for at, row in enumerate(rows, 1) if mark in row for x in field.finditer(row)):
            column = _unquoted(found.string[: found.start(1)]).count(delimiter)
            is_annotation = column < len(headings) and annotations[column]
            if not _THOUSANDS.fullmatch(found[1]):
                if not is_annotation:
                    return mark
                is_decimal = True
            elif not is_annotation:
                doubt = doubt or f"line {line}: '{found[1]}'"
        if doubt:
            raise InputError(
                f"{place}, {doubt} may be thousands or a decimal; save the numbers without a thousands separator"
            )
        if is_decimal:
            return mark
    return "."


def _with_padded_labels(rows: list[str], headings: list[str], decimal: str, labels: Sequence[str]) -> set[int]:
    """The columns that may hold a label such as 1.10, which as a number would join the cluster 1.1."""
    padded = re.compile(rf"\{decimal}\d*[1-9]0+\b")
    if any(padded.search(row) for row in rows if row.lstrip('" ').startswith(tuple(labels))):
        return set(range(len(headings)))
    columns = {at for at, heading in enumerate(headings) if heading in labels}
    return columns if columns and any(map(padded.search, rows)) else set()


def _frame(place: str, rows: list[str], headings: list[str], delimiter: str, labels: Sequence[str]) -> "DataFrame":
    pandas = require("pandas")
    decimal = _decimal(place, rows, headings, delimiter)
    # Columns that may hold names stay as they are written: `nan` is a gene, and 007 a cell.
    names = {at for at, heading in enumerate(headings) if at < 2 or NAMES_HEADING.fullmatch(heading)}
    names |= _with_padded_labels(rows, headings, decimal, labels)
    # From pandas 3.1 every number is rounded correctly, and the option is deprecated.
    is_older = tuple(map(int, pandas.__version__.split(".")[:2])) < (3, 1)
    exact = {"float_precision": "round_trip"} if is_older else {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pandas.errors.DtypeWarning)
            warnings.simplefilter("error", pandas.errors.ParserWarning)
            frame = pandas.read_csv(
                io.BytesIO("\n".join(rows).encode()),
                sep=r"\s+" if delimiter == " " else delimiter,
                decimal=decimal,
                names=range(len(headings)),
                index_col=False,
                converters=dict.fromkeys(names, str.strip),
                na_values={at: () if at in names else NO_LABEL for at in range(len(headings))},
                keep_default_na=False,
                skipinitialspace=True,
                **exact,
            )
    except pandas.errors.ParserWarning as error:
        raise InputError(f"{place}: the first row has more fields than the header") from error
    except pandas.errors.ParserError as error:
        raise InputError(f"{place}: {str(error).split('C error: ')[-1].strip()}") from error
    for at in names:
        # A second column of plain counts is no names, and as text it would slow the whole table down.
        is_counts = at == 1 and not NAMES_HEADING.fullmatch(headings[at]) and frame[at].str.fullmatch(_COUNT).all()
        frame[at] = frame[at].astype("int64") if is_counts else frame[at].mask(frame[at].eq(""))
    frame.columns = headings
    frame.attrs["decimal"] = decimal
    padding = [not heading and frame.iloc[:, at].isna().all() for at, heading in enumerate(headings)]
    return frame.loc[:, [not empty for empty in padding]] if any(padding) else frame
