"""Audits as JSON and as terminal text."""

from collections.abc import Iterator, Sequence
from typing import Any

from derive.files import one_line
from derive.findings import LACKS_VALUES, AuditRecord, Counterexample, Finding, Repair, ResultRecord
from derive.model.writing import formula_as_text
from derive.reporting.account import Fact, Formula, account, as_typed, proof, regime
from derive.reporting.document import Text, text

Json = dict[str, Any]


def _counterexample_json(found: Counterexample) -> Json:
    return {
        "point": {formula_as_text(variable): str(value) for variable, value in found.point},
        "comparison": formula_as_text(found.comparison),
        "left": found.left,
        "right": found.right,
        "named": {str(name): value for name, value in found.named},
    }


def _repair_json(repair: Repair) -> Json:
    definition = repair.definition or None
    return {"edit": repair.edit, "definition": definition, "formula": repair.formula.text, "verdict": repair.verdict}


def _step_json(step: Fact) -> Json:
    equations = [" == ".join(map(as_typed, sides)) for sides in step.equations]
    return {"text": _plain(text("{}", *step.phrases)), "equations": equations}


def _claim_json(result: ResultRecord, audit: AuditRecord) -> Json:
    claim, finding, repair = result.claim, result.finding, result.finding.repair
    cases = [{"condition": case.condition.text, "verdict": case.verdict} for case in finding.special_cases]
    return {
        "id": claim.id,
        "verdict": finding.verdict,
        "expect": claim.expect,
        "as_expected": result.as_expected,
        "file": audit.name,
        "place": claim.place,
        "source": claim.source,
        "note": claim.note,
        "statement": claim.statement.text,
        **({"latex": claim.latex} if claim.latex else {}),
        "reading": formula_as_text(claim.statement.reading),
        "regimes": list(claim.regimes),
        "time": claim.time.text if claim.time else None,
        "approximation": claim.model.approximation,
        "method": finding.method,
        "digits": finding.digits,
        "proof": [_step_json(step) for step in proof(result, _Typed())],
        "conditions": [formula_as_text(condition) for condition in finding.conditions],
        "remarks": list(finding.remarks),
        "order": finding.order or None,
        "counterexample": finding.counterexample and _counterexample_json(finding.counterexample),
        "derived": {formula_as_text(quantity): formula_as_text(form) for quantity, form in finding.derived},
        "repair": repair and _repair_json(repair),
        "special_cases": cases,
        "corrects": claim.corrects or None,
        "corrected_by": [other.id for other in audit.corrections(claim.id)],
    }


def as_json(audits: Sequence[AuditRecord]) -> Json:
    claims = [_claim_json(result, audit) for audit in audits for result in audit.results]
    return {"claims": claims, "passed": all(audit.passed for audit in audits)}


class _Typed:
    """The spelling of the terminal: the language of claims files."""

    def formula(self, formula: Formula) -> str:
        return as_typed(formula)

    def values(self, pairs: Sequence[tuple[Formula, object]]) -> Text:
        return (", ".join(f"{as_typed(label)} = {value}" for label, value in pairs),)


def _plain(phrase: Text) -> str:
    return "".join(part if isinstance(part, str) else part.text for part in phrase)


def _lines(result: ResultRecord, audit: AuditRecord | None) -> Iterator[tuple[str, str]]:
    """The account of a verdict, as labelled lines."""
    yield "claim", result.claim.statement.text
    corrections, usual = (audit.corrections(result.id), audit.model) if audit else ((), result.claim.model)
    for fact in account(result, corrections, usual, _Typed()):
        for phrase in fact.phrases:
            yield fact.label, _plain(text("{}", phrase))
        for sides in fact.equations:
            yield fact.label, " = ".join(map(as_typed, sides)) + (f" ({fact.about.verdict})" if fact.about else "")
    if result.claim.note:
        yield "note", result.claim.note


def _qualifications(finding: Finding) -> Iterator[str]:
    """What even the one line of a claim that holds must say."""
    if finding.conditions:
        yield "for " + " and ".join(map(formula_as_text, finding.conditions))
    if finding.order:
        yield f"error of order {finding.order}"
    if finding.verdict == "confirmed":
        yield finding.method
    yield from (remark for remark in finding.remarks if remark.startswith(LACKS_VALUES))


def result_text(result: ResultRecord, audit: AuditRecord | None = None, verbose: bool = False) -> str:
    """A claim that holds as expected gets one line, unless `verbose`. Any other gets its account."""
    claim = result.claim
    brief = result.as_expected and result.verdict != "refuted" and not verbose
    tags = [claim.source] if claim.source else []
    if claim.expect == "refuted":
        tags.append("a known erratum" if result.as_expected else "expected to be refuted")
    if not result.as_expected and claim.id != claim.statement.text:
        tags.append(claim.place)
    if brief:
        tags += map(_plain, regime(claim, _Typed()))
        tags += _qualifications(result.finding)
    lines = [f"{result.verdict:<10} {one_line(claim.id).strip()}"]
    if tags:
        lines[0] += f"  [{one_line('; '.join(tags)).strip()}]"
    if not brief:
        lines += [f"    {label:<11}{one_line(words).strip()}" for label, words in _lines(result, audit)]
    return "\n".join(lines)


def as_text(audit: AuditRecord, verbose: bool = False) -> str:
    claims = "1 claim" if len(audit.results) == 1 else f"{len(audit.results)} claims"
    counts = ", ".join(f"{count} {verdict}" for verdict, count in audit.tally.items() if count)
    unexpected = sum(not result.as_expected for result in audit.results)
    outcome = f"{unexpected} not as expected" if unexpected else "all as expected"
    results = (result_text(result, audit, verbose) for result in audit.results)
    return "\n".join([one_line(f"{audit.title} ({audit.name})"), *results, f"{claims}: {counts}; {outcome}"])
