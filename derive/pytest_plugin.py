"""Runs each claim of a `*.claims.toml` file as a test. Pytest loads this on every run, so the engine is loaded late."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from derive.errors import DeriveError


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "ClaimsCollector | None":
    if f".{file_path.name}".endswith(".claims.toml"):
        return ClaimsCollector.from_parent(parent, path=file_path)
    return None


class ClaimsCollector(pytest.File):
    def collect(self) -> Iterator["ClaimItem"]:
        from derive.audit.checking import Auditor

        try:
            self.auditor = Auditor(self.path)
            try:
                self.auditor.definitions()
            finally:
                self.auditor.close()
        except DeriveError as error:
            raise self.CollectError(str(error)) from None
        for number, entry in enumerate(self.auditor.file.entries):
            yield ClaimItem.from_parent(self, name=entry.id, collector=self, number=number)

    def teardown(self) -> None:
        self.auditor.close()


class ClaimItem(pytest.Item):
    def __init__(self, *, collector: ClaimsCollector, number: int, **details: Any) -> None:
        super().__init__(**details)
        self._auditor, self._number = collector.auditor, number

    def runtest(self) -> None:
        from derive.reporting.audits import result_text

        try:
            result = self._auditor.result(self._number, self._auditor.claim(self._number))
        except DeriveError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        self.user_properties.append(("verdict", result.verdict))
        if not result.as_expected:
            pytest.fail(result_text(result), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        entry = self._auditor.file.entries[self._number]
        return self.path, entry.own.line_of(entry.statement_key) - 1, f"claim {self.name}"
