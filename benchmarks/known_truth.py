"""How sound and decisive the audit is on seeded claims whose truth is known by construction.

The exit status is 1 if a verdict is wrong, a claim is refused, or under 90% of the claims with a value are decided.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from auditing import HOLDS, claims_text, rows, share, timed_findings, toml_lines
from known_claims import KINDS, KnownClaim, all_claims, one_per_template
from known_claims.models import MODELS
from timing import print_table

LEAST_DECIDED = 0.9
RIGHT_VERDICTS = {True: HOLDS, False: ("refuted",), None: ("undecided",)}
TRUTHS = {True: "true", False: "false", None: "without a value"}


@dataclass(frozen=True)
class Outcome:
    claim: KnownClaim
    verdict: str
    reason: str
    seconds: float

    @property
    def kind(self) -> str:
        return self.claim.kind

    @property
    def is_decided(self) -> bool:
        return self.verdict in (*HOLDS, "refuted")

    @property
    def is_right(self) -> bool:
        return self.verdict in RIGHT_VERDICTS[self.claim.truth]

    @property
    def is_wrong(self) -> bool:
        return self.is_decided and not self.is_right


def model_key(model: str) -> str:
    return f"{model}.toml" if model in MODELS else model


def model_text(model: str) -> str:
    return "\n".join(toml_lines({"species": ["m"]} | MODELS[model]))


def audit(claims: Sequence[KnownClaim], jobs: int = 1) -> list[Outcome]:
    """The outcome of each claim, in their order."""
    if jobs == 1:
        return _audit_in_turn(claims)
    # A stride spreads the slow templates evenly.
    with ProcessPoolExecutor(jobs) as pool:
        parts = list(pool.map(_audit_in_turn, [claims[start::jobs] for start in range(jobs)]))
    return [parts[number % jobs][number // jobs] for number in range(len(claims))]


def _audit_in_turn(claims: Sequence[KnownClaim]) -> list[Outcome]:
    if not claims:
        return []
    with tempfile.TemporaryDirectory() as folder:
        for model in MODELS:
            Path(folder, model_key(model)).write_text(model_text(model), encoding="utf-8")
        keys = [{"model": model_key(claim.model)} | claim.keys for claim in claims]
        findings = timed_findings(Path(folder), {"model": "poisson"}, keys)
    return [
        Outcome(claim, finding.verdict, finding.method, seconds)
        for claim, (finding, seconds) in zip(claims, findings, strict=True)
    ]


def print_for_replay(misses: Sequence[Outcome]) -> None:
    """Each miss as a claims file, and then the model files that those name."""
    for outcome in misses:
        claim = outcome.claim
        label = "WRONG" if outcome.is_wrong else "Open"
        print(f"{label}: {claim.template} is {TRUTHS[claim.truth]}, and was {outcome.verdict}: {outcome.reason}\n")
        print(f"```toml\n{claims_text({'model': model_key(claim.model)}, [claim.keys])}\n```\n")
    for model in sorted({outcome.claim.model for outcome in misses} & MODELS.keys()):
        print(f"```toml {model_key(model)}\n{model_text(model)}\n```\n")


def verdict_is(verdict: str) -> Callable[[Outcome], bool]:
    return lambda outcome: outcome.verdict == verdict


def report(outcomes: Sequence[Outcome]) -> bool:
    """Print the table and the misses, and say whether the audit passed."""
    tests = map(verdict_is, ("proved", "confirmed", "refuted", "undecided"))
    print_table(
        ["Known claims", "Count", "Proved", "Confirmed", "Refuted", "Undecided", "Wrong", "Median"],
        rows(outcomes, *tests, lambda outcome: outcome.is_wrong),
    )
    print_for_replay([outcome for outcome in outcomes if not outcome.is_right])
    valued = [outcome for outcome in outcomes if outcome.claim.truth is not None]
    decided = sum(outcome.is_decided for outcome in valued)
    wrong = sum(outcome.is_wrong for outcome in outcomes)
    refused = sum(outcome.verdict == "refused" for outcome in outcomes)
    print(f"Wrong verdicts: {wrong} of {len(outcomes)}. Refused: {refused}.")
    if valued:
        print(f"Decided: {share(decided, len(valued))} of the {len(valued)} claims that have a value.")
    return not wrong and not refused and decided >= LEAST_DECIDED * len(valued)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one claim from each template")
    parser.add_argument("--seed", type=int, default=1, help="of the constants (default 1)")
    parser.add_argument("--kind", action="append", choices=KINDS, help="only this kind; may be repeated")
    parser.add_argument("--jobs", type=int, default=1, help="claims audited at once (default 1)")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    claims = one_per_template(options.seed) if options.quick else all_claims(options.seed)
    chosen = [claim for claim in claims if claim.kind in (options.kind or KINDS)]
    return 0 if report(audit(chosen, options.jobs)) else 1


if __name__ == "__main__":
    sys.exit(main())
