"""The records of derive/findings.py as users get them, with their display."""

from derive import reporting
from derive.findings import AuditRecord, ResultRecord
from derive.reporting import audits


class Result(ResultRecord):
    """One claim, and what the audit found of it."""

    @property
    def passed(self) -> bool:
        return self.as_expected

    def __repr__(self) -> str:
        return audits.result_text(self)

    def _repr_markdown_(self) -> str:
        return reporting.notebook(self)


class Audit(AuditRecord):
    """The results of a claims file, in its order. `audit["fano"]` is the result of the claim with that id."""

    results: tuple[Result, ...]

    def __getitem__(self, claim_id: str) -> Result:
        return {result.id: result for result in self.results}[claim_id]

    def to_json(self) -> audits.Json:
        """What `derive check --json` prints."""
        return audits.as_json([self])

    def __repr__(self) -> str:
        return audits.as_text(self)

    def _repr_markdown_(self) -> str:
        return reporting.notebook(self)
