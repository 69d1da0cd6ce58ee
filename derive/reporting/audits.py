"""Audits as JSON and as terminal text."""

from collections.abc import Sequence
from typing import Any

from derive.files import one_line
from derive.findings import LACKS_VALUES, AuditRecord, Counterexample, ResultRecord
from derive.model.writing import formula_as_text as formula

Json = dict[str, Any]


def _counterexample_json(found: Counterexample) -> Json:
    return {
        "point": {formula(variable): str(value) for variable, value in found.point},
        "comparison": formula(found.comparison),
        "left": found.left,
        "right": found.right,
        "named": {str(name): value for name, value in found.named},
    }


def _claim_json(result: ResultRecord, audit: AuditRecord) -> Json:
    claim, finding, repair = result.claim, result.finding, result.finding.repair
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
        "reading": formula(claim.statement.reading),
        "method": finding.method,
        "conditions": [formula(condition) for condition in finding.conditions],
        "remarks": list(finding.remarks),
        "order": finding.order or None,
        "counterexample": finding.counterexample and _counterexample_json(finding.counterexample),
        "derived": {formula(quantity): formula(form) for quantity, form in finding.derived},
        "repair": repair
        and {
            "edit": repair.edit,
            "definition": repair.definition or None,
            "formula": repair.formula.text,
            "verdict": repair.verdict,
        },
        "special_cases": [
            {"condition": case.condition.text, "verdict": case.verdict} for case in finding.special_cases
        ],
        "corrects": claim.corrects or None,
        "corrected_by": [other.id for other in audit.corrections(claim.id)],
    }


def as_json(audits: Sequence[AuditRecord]) -> Json:
    claims = [_claim_json(result, audit) for audit in audits for result in audit.results]
    return {"claims": claims, "passed": all(audit.passed for audit in audits)}


def details(result: ResultRecord, corrections: Sequence[ResultRecord] = ()) -> list[tuple[str, str]]:
    """The labelled lines that explain a verdict."""
    claim, finding = result.claim, result.finding
    lines = [("claim", claim.statement.text)]
    if found := finding.counterexample:
        where = ", ".join(f"{formula(variable)} = {value}" for variable, value in found.point)
        lines.append(("fails at", where))
        lines.append(("where", ", ".join(f"{name} = {value}" for name, value in found.named)))
        if formula(found.comparison) != formula(claim.statement.reading):
            lines.append(("in", formula(found.comparison)))
        lines += [("left", found.left), ("right", found.right), ("how", finding.method * (found.left == found.right))]
    else:
        lines.append(("why" if result.verdict == "undecided" else "how", finding.method))
    lines.append(("read for", " and ".join(map(formula, finding.conditions))))
    lines.append(("its order", finding.order))
    lines += [("derived", f"{formula(quantity)} = {formula(form)}") for quantity, form in finding.derived]
    if repair := finding.repair:
        home = f", in the definition of {repair.definition}" if repair.definition else ""
        lines.append(("repair", f"{repair.edit}{home} ({repair.verdict})"))
        lines.append(("to get", f"{repair.definition} = " * bool(repair.definition) + repair.formula.text))
    lines += [("holds if", f"{case.condition.text} ({case.verdict})") for case in finding.special_cases]
    lines += [("right form", f"{other.claim.statement.text} ({other.verdict})") for other in corrections]
    lines += [("remark", remark) for remark in finding.remarks]
    lines.append(("note", claim.note))
    return [(label, one_line(text).strip()) for label, text in lines if text]


def result_text(result: ResultRecord, corrections: Sequence[ResultRecord] = (), verbose: bool = False) -> str:
    claim, finding = result.claim, result.finding
    tags = [claim.source]
    if result.verdict == "refuted" and result.as_expected:
        tags.append("a known erratum")
    if not result.as_expected:
        tags += ["expected to be refuted" * (claim.expect == "refuted"), claim.place]
    plain = result.verdict in ("proved", "confirmed") and result.as_expected and not verbose
    if plain:
        tags.append("for " * bool(finding.conditions) + " and ".join(map(formula, finding.conditions)))
        tags.append(f"error of order {finding.order}" * bool(finding.order))
        tags.append(finding.method * (result.verdict == "confirmed"))
        tags += [remark for remark in finding.remarks if remark.startswith(LACKS_VALUES)]
    said = "; ".join(tag for tag in tags if tag)
    head = f"{result.verdict:<10} {one_line(claim.id)}" + f"  [{one_line(said)}]" * bool(said)
    return "\n".join([head, *(f"    {label:<11}{text}" for label, text in details(result, corrections) if not plain)])


def as_text(audit: AuditRecord, verbose: bool = False) -> str:
    total, unexpected = len(audit.results), sum(not result.as_expected for result in audit.results)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in audit.tally.items() if count)
    outcome = f"{unexpected} not as expected" if unexpected else "all as expected"
    return "\n".join(
        [
            one_line(f"{audit.title} ({audit.name})"),
            *(result_text(result, audit.corrections(result.id), verbose) for result in audit.results),
            f"{total} claim{'s' * (total != 1)}: {counts}; {outcome}",
        ]
    )
