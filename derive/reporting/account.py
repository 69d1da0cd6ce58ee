"""The one account of a verdict: the facts that explain it, in order. The terminal and the reports both print these."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import sympy as sp

from derive.findings import Claim, Counterexample, ResultRecord
from derive.model.records import Model
from derive.model.writing import formula_as_text
from derive.reporting.document import Code, Inline, Text, listed, text
from derive.reporting.mathematics.shortening import length

_LONGEST_INLINE = 30  # symbols; a longer formula at the end of a sentence is displayed
Formula: TypeAlias = "str | sp.Basic"  # as its author typed it, or as it was derived


def as_typed(formula: Formula) -> str:
    return formula if isinstance(formula, str) else formula_as_text(formula)


class Spelling(Protocol):
    """How a format writes the mathematics inside a sentence."""

    def formula(self, formula: Formula) -> Inline: ...

    def values(self, pairs: Sequence[tuple[Formula, object]]) -> Text: ...


class Fact(NamedTuple):
    label: str  # begins each of its lines in the terminal
    sentence: str  # stands for the label in a report, with {} in the place of the phrases
    phrases: Sequence[Inline | Text] = ()  # several are alternatives
    equations: Sequence[tuple[Formula, ...]] = ()  # each by its sides; a report displays them below the sentence
    about: ResultRecord | None = None  # the other claim whose statement this is


def account(
    result: ResultRecord, corrections: Sequence[ResultRecord], usual: Model | None, spell: Spelling
) -> Iterator[Fact]:
    """`corrections` give the claim's right form. The claim's model is named unless it is the `usual` one."""
    finding = result.finding
    if setting := _setting(result, usual, spell):
        yield Fact("checked", "The claim is checked {}.", [listed(setting, ", ")])
    if found := finding.counterexample:
        yield from _counterexample(found, result.claim, spell)
    if not found or found.left == found.right:  # equal digits explain nothing
        label, sentence = ("why", "Cause: {}.") if result.verdict == "undecided" else ("how", "Method: {}.")
        yield Fact(label, sentence, [finding.method.removesuffix(".")])
    if finding.order:
        yield Fact("its order", "The error is of order {}.", [finding.order])
    if finding.derived:
        yield Fact("derived", "The model gives", equations=finding.derived)
    if repair := finding.repair:
        place = text(", in the definition of {}", Code(repair.definition)) if repair.definition else ""
        yield Fact("repair", "One edit makes it true: {}.", [text("{}{} ({})", repair.edit, place, repair.verdict)])
        sides = (repair.definition, repair.formula.text) if repair.definition else (repair.formula.text,)
        if sides != (result.claim.statement.text,):
            yield Fact("to get", "That gives", equations=[sides])
    if cases := [text("{} ({})", spell.formula(case.condition.text), case.verdict) for case in finding.special_cases]:
        yield Fact("holds if", "As it stands, the claim holds if {}.", cases)
    for other in corrections:
        statement = (other.claim.statement.text,)
        yield Fact("right form", f"The right form ({other.verdict}) is", equations=[statement], about=other)
        if other.claim.note:
            yield Fact("note", "{}", [other.claim.note])
    for remark in finding.remarks:
        yield Fact("remark", "{}", [remark])


def regime(claim: Claim, spell: Spelling) -> list[Text]:
    """When the claim's quantities are taken, and in which approximation."""
    phrases = [text("in the stationary state")] if "stationary" in claim.regimes else []
    if claim.time and ("time" in claim.regimes or (not claim.regimes and claim.model.time is not None)):
        phrases.append(text("at time {}", spell.formula(claim.time.text)))
    if "passage" in claim.regimes:
        phrases.append(text("for the passage from the start"))
    if claim.model.approximation:
        phrases.append(text("in the linear-noise approximation"))
    return phrases


def _overrides(claim: Claim, spell: Spelling) -> list[Text]:
    given, phrases = claim.overrides, []
    for sentence, entries in (("starting from {}", given.start), ("with {} before time 0", given.before)):
        if entries:
            phrases.append(text(sentence, listed(spell.formula(f"{name} == {value}") for name, value in entries)))
    if given.observe:
        phrases.append(text("observing {}", listed(spell.formula(counted) for _, counted in given.observe)))
    if given.copies is not None:
        phrases.append(text("with {} of the gene", "1 copy" if given.copies == 1 else f"{given.copies} copies"))
    return phrases


def proof(result: ResultRecord, spell: Spelling) -> Iterator[Fact]:
    """The steps behind `proved`. Reports fold them away, and the terminal leaves them out."""
    for step in result.finding.proof:
        sentence, inline, equations = step.sentence, step.inline, step.equations
        if sentence.endswith(" {}.") and not equations and length(inline[-1]) > _LONGEST_INLINE:
            sentence, inline, equations = sentence.removesuffix(" {}."), inline[:-1], ((inline[-1],),)
        yield Fact("proof", "{}", [text(sentence, *map(spell.formula, inline))], equations)


def _setting(result: ResultRecord, usual: Model | None, spell: Spelling) -> list[Text]:
    """All that the verdict rests on."""
    claim, phrases = result.claim, []
    if usual is None or (claim.model.name, claim.model.source) != (usual.name, usual.source):
        phrases.append(text("in the model {}", Code(claim.model.name)))
    phrases += regime(claim, spell) + _overrides(claim, spell)
    if claim.reduced and (fast := claim.fast or claim.model.fast):
        phrases.append(text("in the limit of fast {}", listed(spell.formula(str(rate)) for rate in fast)))
    if claim.integers:
        phrases.append(text("for integer {} from 0 up", listed(map(spell.formula, claim.integers))))
    given: list[Formula] = [f"{name} == {value.text}" for name, value in claim.at]
    given += [assumed.text for assumed in claim.assume]
    needed = (part for condition in result.finding.conditions for part in sp.And.make_args(condition))
    # An assumption a > b makes the condition a >= b needless.
    given += [part for part in sorted(needed, key=str) if formula_as_text(part).replace("=", "") not in given]
    if given:
        phrases.append(text("with {}", listed(map(spell.formula, given))))
    if claim.limit:
        variable, to = claim.limit
        phrases.append(text("as {} tends to {}", spell.formula(variable), spell.formula(to.text)))
    if claim.printed:
        phrases.append(text("at the digits printed"))
    return phrases


def _counterexample(found: Counterexample, claim: Claim, spell: Spelling) -> Iterator[Fact]:
    if found.point:
        yield Fact("fails at", "It fails at {}.", [spell.values(found.point)])
    if found.named:
        yield Fact("where", "There {}.", [spell.values(found.named)])
    if formula_as_text(found.comparison) != formula_as_text(claim.statement.reading):
        yield Fact("in", "The comparison that fails is {}.", [spell.formula(found.comparison)])
    yield Fact("left", "The left side is {},", [spell.formula(found.left)])
    yield Fact("right", "and the right side is {}.", [spell.formula(found.right)])
