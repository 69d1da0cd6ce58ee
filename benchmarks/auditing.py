"""What the audit's benchmarks share: claims as a file, timed findings, and a table by kind."""

import json
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Protocol

from timing import duration

from derive import DeriveError
from derive.audit.checking import Auditor
from derive.findings import Finding

HOLDS = ("proved", "confirmed")


class Timed(Protocol):
    kind: str
    seconds: float


def toml_lines(keys: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    """One line for each value; a table becomes dotted keys."""
    for key, given in keys.items():
        name = key if key.isidentifier() and key.isascii() else json.dumps(key)
        if isinstance(given, Mapping):
            yield from toml_lines(given, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name} = {json.dumps(given)}"


def claims_text(file_keys: Mapping[str, object], claims: Iterable[Mapping[str, object]]) -> str:
    lines = list(toml_lines(file_keys))
    for keys in claims:
        lines += ["[[claim]]", *toml_lines(keys)]
    return "\n".join(lines)


def timed_findings(
    folder: Path, file_keys: Mapping[str, object], claims: Sequence[Mapping[str, object]]
) -> list[tuple[Finding, float]]:
    """Each claim's finding and its seconds, from a claims file in `folder`. A refusal has the verdict `refused`."""
    path, findings = folder / "benchmark.claims.toml", []
    path.write_text(claims_text(file_keys, claims), encoding="utf-8")
    with closing(Auditor(path)) as auditor:
        for number in range(len(claims)):
            start = time.perf_counter()
            try:
                finding = auditor.result(number, auditor.claim(number)).finding
            except DeriveError as error:
                finding = Finding("refused", str(error))
            findings.append((finding, time.perf_counter() - start))
    return findings


def share(part: int, whole: int) -> str:
    return f"{part} ({part / whole:.1%})" if whole else ""


def rows(cases: Sequence[Timed], *tests: Callable[..., bool]) -> Iterator[list[object]]:
    """For each kind, and for all: the number of cases, how many pass each test, and the median time."""
    for kind in [*sorted({case.kind for case in cases}), "all"]:
        chosen = [case for case in cases if kind in (case.kind, "all")]
        counts = [share(sum(map(test, chosen)), len(chosen)) for test in tests]
        yield [kind, len(chosen), *counts, duration(statistics.median(case.seconds for case in chosen))]
