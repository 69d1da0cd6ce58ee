"""From a claim to its finding."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from derive.algebra.evaluation import Point
from derive.audit.counterexamples import counterexample, derived_formulas, simplest
from derive.audit.crosscheck import (
    OurFault,
    check_reduction,
    crosscheck,
    fails_only_at_finite_speed,
    multiplies_a_vanishing_quantity,
)
from derive.audit.orders import order_found
from derive.audit.problem import Problem
from derive.audit.repairs import in_another_regime, possible_times, repair
from derive.audit.sampling import complexity, is_moderate, spelled
from derive.audit.special_cases import special_cases
from derive.audit.trial import Trial
from derive.audit.worker import clock
from derive.errors import Unsupported
from derive.findings import LACKS_VALUES, Claim, Finding, Verdict
from derive.language.definitions import Definition


def findings(claim: Claim, definitions: Mapping[str, Definition], seconds: float) -> Iterator[Finding]:
    """The verdict, then the same with more and more help for the author. Each can stand if time runs out."""
    deadline = clock() + 0.7 * seconds  # the rest is for a step that is under way
    problem = Problem(claim, definitions)
    trial = Trial(problem, deadline)
    verdict, method = trial.verdict()
    finding = Finding(verdict, method, tuple(test for test in problem.conditions if test.free_symbols))
    if verdict == "confirmed":
        finding = replace(finding, digits=trial.evidence.digits)
    if verdict == "undecided":
        yield finding
        return
    failure = simplest(trial) if verdict == "refuted" else None
    if claim.reduced and multiplies_a_vanishing_quantity(problem, trial.evidence.tried[0]):
        raise Unsupported(
            "in a reduced claim, fast parameters stand only for their ratios, and here one stands alone beside "
            "a quantity whose limit is 0; write a flux, or a `limit` of the full model"
        )
    failures = [point for point in (failure, trial.failure) if point is not None]
    if claim.reduced and failures and all(fails_only_at_finite_speed(problem, point) for point in failures):
        reason = "in a reduced claim fast parameters stand only for their ratios, and this one holds only as they grow"
        yield replace(finding, verdict="undecided", method=f"{reason}; for the full model, write reduced = false")
        return
    try:
        remarks = _checks(trial, verdict, failure)
    except OurFault as fault:
        yield replace(finding, verdict="undecided", method=f"a fault in derive, not in the claim: {fault}")
        return
    finding = replace(finding, remarks=remarks)
    if failure is not None:
        finding = replace(finding, counterexample=counterexample(problem, failure))
    yield finding
    if trial.proof:
        yield (finding := replace(finding, proof=tuple(trial.proof.steps())))
    if claim.limit:
        yield (finding := replace(finding, order=order_found(problem, trial.sampler.ordinary_points(4) or [{}])))
    if failure is not None:
        yield (finding := replace(finding, derived=derived_formulas(problem)))
        yield (finding := replace(finding, repair=in_another_regime(trial) or repair(trial, failure)))
        yield replace(finding, special_cases=special_cases(trial, failure))


def _checks(trial: Trial, verdict: Verdict, failure: Point | None) -> tuple[str, ...]:
    problem = trial.problem
    points = [point for point in ([] if failure is None else [failure]) + trial.evidence.tried if is_moderate(point)]
    # With every value given there is one point, however large its rates.
    # If the reference gave every value, the verdict rests on no formula of ours.
    uses_formulas = verdict == "proved" or trial.evidence.rescued != trial.evidence.tried
    remarks = [crosscheck(problem, points[:2] or trial.evidence.tried[:1])] if uses_formulas else []
    if failure is not None:
        if names := possible_times(problem):
            remarks.append(f"No `time` is given, so its quantities are stationary and free of {', '.join(names)}.")
        if problem.claim.reduced and problem.has_law and is_moderate(trial.evidence.tried[0]):
            check_reduction(problem, trial.evidence.tried[0])
    elif trial.evidence.poles:
        where = spelled(min(trial.evidence.poles, key=complexity))
        remarks.append(f"{LACKS_VALUES}, which they lack at {where}.")
    return tuple(remark for remark in remarks if remark)
