"""The main job: `generated/` and `reports/` for the whole library."""

import difflib
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from derive.codegen import package_files
from derive.errors import InputError
from derive.files import BANNER, is_generated, write_texts
from derive.library import FOLDER, library_names
from derive.library.reports import index_file, report_files
from derive.pipeline import solve
from derive.reporting.figures import comparable

MANIFEST = "generated/manifest.txt"
_DIFF_LINES = 20
_MOST_PROCESSES = 8
# Called with the name of a step that has ended, how many ended before it, and how many there are.
Progress = Callable[[str, int, int], None]


def _module_files(names: list[str]) -> dict[str, str]:
    derivations = {name: solve(name) for name in names}
    derivations |= {f"{name}_reduced": solve(name, reduced=True) for name in names if derivations[name].full.fast}
    return {f"generated/{path}": text for path, text in package_files(derivations).items()}


def _size(name: str) -> int:
    """A rough measure of a report's work."""
    return sum(path.stat().st_size for path in FOLDER.glob(f"{name}.*"))


def library_files(names: list[str], progress: Progress) -> dict[str, str]:
    """The text of every file, by its path. The jobs are shared among the cores, the longest first."""
    files: dict[str, str] = {}
    pool = ProcessPoolExecutor(min(os.cpu_count() or 1, _MOST_PROCESSES, len(names) + 1))
    try:
        jobs = {pool.submit(_module_files, names): "modules"}
        jobs |= {pool.submit(report_files, name): name for name in sorted(names, key=_size, reverse=True)}
        for done, job in enumerate(as_completed(jobs)):
            files |= job.result()
            progress(jobs[job], done, len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)
    files = dict(sorted(files.items()))
    files |= index_file(names)
    heading = f"# {BANNER}: the files that derive regenerate wrote, and alone may remove."
    return files | {MANIFEST: "\n".join([heading, *sorted(files), ""])}


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _stale(folder: Path, files: Mapping[str, str]) -> list[str]:
    """What an earlier run wrote and this one does not."""
    listed = [line for line in _text(folder / MANIFEST).splitlines() if line.startswith(("generated/", "reports/"))]
    return [path for path in listed if path not in files and ".." not in path and is_generated(folder / path)]


def differences(folder: Path, files: Mapping[str, str]) -> list[str]:
    found = [f"{path} is no longer generated" for path in _stale(folder, files)]
    for path, text in sorted(files.items()):
        if not (folder / path).is_file():
            found.append(f"{path} is missing")
        elif (old := comparable(path, _text(folder / path))) != (new := comparable(path, text)):
            diff = difflib.unified_diff(old.splitlines(), new.splitlines(), "on disk", "regenerated", n=0, lineterm="")
            found.append("\n".join([f"{path} differs", *(line[:200] for line in list(diff)[:_DIFF_LINES])]))
    return found


def _check_folder(folder: Path) -> None:
    for path in (folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and a folder is needed there")


def install(folder: Path, files: Mapping[str, str]) -> list[str]:
    """Bring the folder up to date, and return the paths that changed. Each file is whole at every moment."""
    for target in map(folder.joinpath, files):
        if os.path.lexists(target) and not is_generated(target):
            raise InputError(f"{target} was not written by derive regenerate; move it, or choose another --out")
        _check_folder(target.parent)
    changed = [path for path, text in files.items() if comparable(path, _text(folder / path)) != comparable(path, text)]
    stale = _stale(folder, files)
    for path in stale:
        (folder / path).unlink(missing_ok=True)
    for path in changed:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
    write_texts({folder / path: files[path] for path in changed})
    return changed + stale


def regenerate(
    out: str | os.PathLike[str] = ".", *, check: bool = False, progress: Progress | None = None
) -> list[str]:
    """Derive and audit the library, and write `generated/` and `reports/` under `out`.

    Returns the paths that changed. With `check`, writes nothing and returns a description of each difference.
    A file that an earlier run did not write is never replaced or removed. If a claim does not get the verdict that its
    file expects, UnexpectedVerdict is raised and nothing is written.

    >>> regenerate("build")  # doctest: +SKIP
    ['generated/__init__.py', ...]
    >>> regenerate(__file__)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    derive.errors.InputError: ... is a file, and a folder is needed there
    """
    _check_folder(Path(out))
    files = library_files(library_names(), progress or (lambda *_: None))
    return differences(Path(out), files) if check else install(Path(out), files)
