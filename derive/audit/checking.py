"""The audit of a claims file, one claim at a time, each under its time limit."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from derive.audit.deciding import findings
from derive.audit.entries import check_seconds
from derive.audit.reading import ClaimsFile, read_claims_file, read_definitions
from derive.audit.records import Audit, Result
from derive.audit.statements import as_claims_file
from derive.audit.worker import TIME_LIMIT, Stopped, Task, Worker
from derive.errors import DeriveError, InputError, nearest
from derive.findings import Claim, Defined, Finding
from derive.model.request import ModelRequest

_READING_SECONDS = 10.0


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


def check(
    source: str | os.PathLike[str],
    *,
    only: Sequence[str] = (),
    time_limit: float | None = None,
) -> Audit:
    """Audit a claims file, given by its path or by the name of a library model.

    `only` chooses claims by id. `time_limit` is in seconds for each claim. A false claim is a result, and no error;
    a file that cannot be read raises DeriveError.

    >>> check("three_state", only=["w-estimator"])["w-estimator"].verdict
    'refuted'
    """
    return _audit(Auditor(source, time_limit), only)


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
    return _audit(Auditor(as_claims_file(request, statements, integers, reals, assume), time_limit), ())


def _audit(auditor: Auditor, only: Sequence[str]) -> Audit:
    with closing(auditor):
        file = auditor.file
        ids = [entry.id for entry in file.entries]
        only = [only] if isinstance(only, str) else only
        for name in only:
            if name not in ids:
                raise InputError(f"{file.name}: no claim has the id '{name}'{nearest(name, ids)}")
        definitions = auditor.definitions()
        claims = {number: auditor.claim(number) for number, name in enumerate(ids) if name in only or not only}
        results = [auditor.result(number, claim) for number, claim in claims.items()]
    return Audit(file.name, file.title, file.source, file.note, file.model, definitions, tuple(results))
