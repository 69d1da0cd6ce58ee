"""The audit of a claims file, claim by claim, each under its time limit."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from derive.audit.deciding import findings
from derive.audit.entries import check_seconds
from derive.audit.reading import ClaimsFile, read_claims_file, read_definitions
from derive.audit.records import Audit, Result
from derive.audit.statements import as_claims_file
from derive.audit.worker import TIME_LIMIT, Stopped, Task, Worker
from derive.errors import DeriveError, InputError, nearest
from derive.findings import Claim, Defined, Finding
from derive.model.request import ModelRequest
from derive.progress import waiting

_READING_SECONDS = 10.0
_CLAIMS_FOR_A_WORKER = 8  # at least, for each worker derives the model anew
Found = TypeVar("Found")


def _definitions(file: ClaimsFile) -> Iterator[tuple[Defined, ...]]:
    yield read_definitions(file)


def _claim(file: ClaimsFile, number: int) -> Iterator[Claim]:
    yield file.entries[number].claim


def _findings(file: ClaimsFile, number: int, seconds: float) -> Iterator[Finding]:
    return findings(file.entries[number].claim, file.entries[number].definitions, seconds)


class Auditor:
    """Close it when done. `time_limit` takes the place of the file's own."""

    def __init__(self, source: str | os.PathLike[str] | ClaimsFile, time_limit: float | None = None) -> None:
        time_limit = None if time_limit is None else check_seconds(time_limit)
        self.file = source if isinstance(source, ClaimsFile) else read_claims_file(source)
        self._seconds = [time_limit or entry.seconds or TIME_LIMIT for entry in self.file.entries]
        self._worker = Worker(self.file)

    def definitions(self) -> tuple[Defined, ...]:
        return self._read(self.file.document.place("define"), _definitions)

    def claim(self, number: int) -> Claim:
        return self._read(None, _claim, number)

    def _read(self, place: str | None, task: Task, *numbers: int) -> Any:
        try:
            (read,) = self._worker.run(task, *numbers, seconds=_READING_SECONDS)
        except Stopped as stop:
            raise InputError(f"{place or self.file.entries[numbers[0]].place}: this cannot be read: {stop}") from None
        return read

    def result(self, number: int, claim: Claim) -> Result:
        seconds, finding = self._seconds[number], None
        try:
            for finding in self._worker.run(_findings, number, seconds, seconds=seconds):  # noqa: B007
                pass
        except Stopped as stop:
            if finding is None:
                return Result(claim, Finding("undecided", str(stop)))
            finding = replace(finding, remarks=(*finding.remarks, f"The search for more ended early: {stop}."))
        except DeriveError as error:
            named = "" if claim.id == claim.statement.text else f" claim '{claim.id}':"
            raise type(error)(f"{claim.place}:{named} {error}") from None
        assert finding is not None
        return Result(claim, finding)

    def close(self) -> None:
        self._worker.close()

    def abandon(self) -> None:
        self._worker.abandon()


def check(
    source: str | os.PathLike[str],
    *,
    only: Sequence[str] = (),
    time_limit: float | None = None,
    processes: int | None = None,
) -> Audit:
    """Audit a claims file, given by its path or by the name of a library model.

    `only` chooses claims by id. `time_limit` is in seconds for each claim. A long file is shared among so many
    `processes`, by default one for each core. A false claim is a result, and no error; a file that cannot be read
    raises DeriveError.

    >>> check("three_state", only=["w-estimator"])["w-estimator"].verdict
    'refuted'
    """
    return _audit(read_claims_file(source), time_limit, only, processes)


def check_statements(
    request: ModelRequest,
    statements: Sequence[str],
    integers: Sequence[str] = (),
    reals: Sequence[str] = (),
    assume: Sequence[str] = (),
    time_limit: float | None = None,
) -> Audit:
    """Audit statements about a model, with no file. The other arguments are as the keys of a claim."""
    integers, reals, assume = ([given] if isinstance(given, str) else given for given in (integers, reals, assume))
    return _audit(as_claims_file(request, statements, integers, reals, assume), time_limit, (), None)


@waiting("Checking")
def _audit(file: ClaimsFile, time_limit: float | None, only: Sequence[str], processes: int | None) -> Audit:
    ids = [entry.id for entry in file.entries]
    only = [only] if isinstance(only, str) else only
    for name in only:
        if name not in ids:
            raise InputError(f"{file.name}: no claim has the id '{name}'{nearest(name, ids)}")
    numbers = [number for number, name in enumerate(ids) if name in only or not only]
    count = max(min(processes or _cores(), len(numbers) // _CLAIMS_FOR_A_WORKER), 1)
    with ExitStack() as stack:
        # Each auditor has a thread that waits for its worker. Abandoning the auditors first ends those waits.
        threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(count)]
        auditors = [Auditor(file, time_limit) for _ in threads]
        for auditor in auditors:
            stack.callback(auditor.abandon)

        def for_each_claim(job: Callable[[Auditor, int], Found]) -> dict[int, Found]:
            futures = [threads[at % count].submit(job, auditors[at % count], n) for at, n in enumerate(numbers)]
            return {number: future.result() for number, future in zip(numbers, futures, strict=True)}

        definitions = auditors[0].definitions()
        claims = for_each_claim(Auditor.claim)
        results = for_each_claim(lambda auditor, number: auditor.result(number, claims[number]))
    return Audit(file.name, file.title, file.source, file.note, file.model, definitions, tuple(results.values()))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
