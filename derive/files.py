"""Writing a file so that an interrupted run leaves the old one whole, and a finished one is never lost."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from derive.errors import InputError

_HELD = "it is read-only, or open in another program such as Excel"


def _is_stream(path: Path) -> bool:
    """A device or a pipe is written to, never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _check_folder(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only")


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Before the work starts, refuse an output that could not be written at its end. The file is left as it is."""
    given = Path(path)
    if _is_stream(given):
        return
    _check_folder(given)
    if given.exists():
        try:
            given.open("r+b").close()  # Windows refuses this while a spreadsheet holds the file
        except PermissionError as error:
            raise InputError(f"cannot write {given}: {_HELD}; close it, or choose another name") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix; it takes the place of `path` when the block succeeds.

    If `path` cannot be replaced by then, the new file is kept beside it, and the error gives its name.
    """
    given = Path(path)
    if _is_stream(given):
        yield given
        return
    _check_folder(given)
    target, mark = given.resolve(), uuid.uuid4().hex[:12]
    scratch = target.with_name(f".{mark}.{target.name}")
    try:
        yield scratch
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise
    try:
        os.replace(scratch, target)
    except OSError as error:
        kept = scratch
        with suppress(OSError):
            kept = scratch.rename(target.with_name(f"new-{mark[:6]}-{target.name}"))
        cause = _HELD if isinstance(error, PermissionError) else error.strerror
        raise InputError(f"cannot replace {given}: {cause}. The result is saved as {kept}") from error


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
