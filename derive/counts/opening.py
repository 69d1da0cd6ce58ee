"""Opening files, compressed or not, and saying what is wrong with them."""

import bz2
import csv
import gzip
import io
import lzma
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from derive.counts.conventions import listed
from derive.errors import DeriveError, InputError, nearest
from derive.extras import require

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (OSError, EOFError, LookupError, ValueError, OverflowError, SyntaxError)
_DAMAGE_TO_FORMATS = (csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def plain_name(path: Path) -> str:
    """The file's name without the suffix of its compression."""
    return path.stem if path.suffix.lower() in _OPENERS else path.name


def format_of(path: Path) -> str:
    """The suffix that names the format: .csv for counts.CSV.gz."""
    return Path(plain_name(path)).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


@contextmanager
def reading(place: Path | str, kind: str) -> Iterator[None]:
    """Turn what a library raises on a damaged file into a message that names the file."""
    try:
        yield
    except DeriveError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{place} is not UTF-8 text; save it in that encoding, as with 'CSV UTF-8'") from error
    except _DAMAGE + _DAMAGE_TO_FORMATS as error:
        raise InputError(f"{place} cannot be read as {kind}: {error}") from error


def text_lines(path: Path) -> list[str]:
    with reading(path, "a table"), io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as file:
        text = file.read()
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text, for it has NUL characters; save it as 'CSV UTF-8'")
    return unicodedata.normalize("NFC", text).split("\n")


def sheet_lines(path: Path, sheet: str | None) -> tuple[list[str], list[str]]:
    """The named sheet, or the only one with numbers, as the lines of a TSV file; and the other sheets' names."""
    require("openpyxl")
    with reading(path, "a workbook"), open_bytes(path) as file:
        sheets = require("pandas").read_excel(file, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    filled = [name for name, frame in sheets.items() if not frame.empty]
    if sheet is None:
        tables = [name for name in filled if sheets[name].map(lambda x: isinstance(x, int | float)).any(axis=None)]
        if len(tables or filled) > 1:
            raise InputError(f"{path} has the sheets {listed(filled)}; keep one or, for counts, choose it with --layer")
        if not filled:
            return [], []
        sheet = (tables or filled)[0]
    if sheet not in filled:
        raise InputError(f"{path} has no sheet '{sheet}' with values{nearest(sheet, filled)}")
    frame = sheets[sheet]
    text = frame.loc[:, frame.ne("").any()].to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    return unicodedata.normalize("NFC", text).split("\n"), [name for name in filled if name != sheet]
