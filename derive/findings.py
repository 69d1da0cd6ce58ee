"""Claims, and what an audit found of them. Nothing here depends on the clock, so two runs give equal records."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from derive.language.steps import Step
from derive.model.options import Overrides
from derive.model.records import Model

Verdict = Literal["proved", "confirmed", "refuted", "undecided"]
VERDICTS: tuple[Verdict, ...] = ("proved", "confirmed", "refuted", "undecided")
Expectation = Literal["holds", "refuted"]
RegimeName = Literal["stationary", "time", "passage"]

# Begins the remark that a claim has no value at some points, which even a one-line verdict shows.
LACKS_VALUES = "The verdict covers only points where both sides have finite real values"


@dataclass(frozen=True)
class Written:
    """A formula as it was typed and as it was read. Defined names stay names, and comparisons stay unevaluated."""

    text: str
    reading: sp.Basic


@dataclass(frozen=True)
class Defined:
    """An entry of [define]. The head is a symbol, or an undefined function of its arguments."""

    head: Written
    body: Written


@dataclass(frozen=True)
class Claim:
    id: str
    statement: Written
    model: Model  # the full model, with the overrides and without the values of `at`
    place: str  # "file:line"
    source: str = ""
    note: str = ""
    expect: Expectation = "holds"
    corrects: str = ""  # the id of the erratum whose right form this is
    reduced: bool = False
    fast: tuple[str, ...] = ()  # empty: the model's own
    integers: tuple[str, ...] = ()
    reals: tuple[str, ...] = ()
    assume: tuple[Written, ...] = ()
    at: tuple[tuple[str, Written], ...] = ()
    limit: tuple[str, Written] | None = None  # the equality holds as this variable tends to that value
    order: sp.Rational | None = None  # and its error is of at least this order
    printed: bool = False  # decimals are compared at the digits printed
    time: Written | None = None  # when its quantities are taken; None: in the stationary state
    overrides: Overrides = Overrides()
    latex: str = ""  # as it was pasted, if it was; the statement's text is then how it was read
    notation: tuple[tuple[str, str], ...] = ()  # the author's symbols, by name or by call
    regimes: tuple[RegimeName, ...] = ()  # those of its quantities; rates and `ddt` have none


@dataclass(frozen=True)
class Counterexample:
    """An exact point, and the two sides there of the comparison that fails."""

    point: tuple[tuple[sp.Expr, sp.Rational], ...]  # variables; in a `ddt` claim also probabilities
    comparison: sp.Basic
    left: str  # a fraction, or a decimal with enough digits to show the gap
    right: str
    named: tuple[tuple[sp.Symbol, str], ...] = ()  # the values there of the defined names in the statement


@dataclass(frozen=True)
class Repair:
    """The smallest edit found that makes a refuted claim true."""

    edit: str  # such as "write '1 - w' for 'w'"
    definition: str  # the head of the definition that is edited; empty if the statement is
    formula: Written  # that statement or definition after the edit
    verdict: Verdict


@dataclass(frozen=True)
class SpecialCase:
    condition: Written  # such as a3 == 0
    verdict: Verdict


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    method: str  # how the verdict was reached, or why there is none
    conditions: tuple[sp.Basic, ...] = ()  # where the claim's quantities exist, beyond its own assumptions
    remarks: tuple[str, ...] = ()  # whole sentences: the check against the reference, poles met
    counterexample: Counterexample | None = None
    derived: tuple[tuple[sp.Expr, sp.Expr], ...] = ()  # if refuted: (quantity, its formula in the author's symbols)
    repair: Repair | None = None
    special_cases: tuple[SpecialCase, ...] = ()
    order: str = ""  # in a claim with `limit`: the order of the error that was found, such as "1" or "1/2"
    digits: int | None = None  # if confirmed: to how many it held
    proof: tuple[Step, ...] = ()  # if proved: what was put in, the identities and cases, and what the sides come to


@dataclass(frozen=True)
class ResultRecord:
    claim: Claim
    finding: Finding

    @property
    def id(self) -> str:
        return self.claim.id

    @property
    def verdict(self) -> Verdict:
        return self.finding.verdict

    @property
    def as_expected(self) -> bool:
        return self.verdict in (("proved", "confirmed") if self.claim.expect == "holds" else ("refuted",))


@dataclass(frozen=True)
class AuditRecord:
    name: str  # the library name or the path, as the user gave it
    title: str
    source: str
    note: str
    model: Model
    definitions: tuple[Defined, ...]
    results: tuple[ResultRecord, ...]

    @property
    def passed(self) -> bool:
        return all(result.as_expected for result in self.results)

    @property
    def tally(self) -> dict[Verdict, int]:
        counts = Counter(result.verdict for result in self.results)
        return {verdict: counts[verdict] for verdict in VERDICTS}

    def corrections(self, claim_id: str) -> tuple[ResultRecord, ...]:
        """The claims that give the right form of an erratum."""
        return tuple(result for result in self.results if result.claim.corrects == claim_id)
