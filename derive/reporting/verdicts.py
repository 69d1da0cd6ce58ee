"""An audit as a reader wants it: what failed first, and then how each formula was read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from derive.errors import InputError
from derive.findings import AuditRecord, Claim, Counterexample, Defined, ResultRecord, Written
from derive.language.syntax import Node, parse_formula
from derive.model.records import Model
from derive.model.writing import formula_as_text
from derive.pipeline import Derivation
from derive.reporting.description import Description, prose
from derive.reporting.document import (
    Block,
    Code,
    Display,
    Heading,
    Listing,
    Math,
    Paragraph,
    Strong,
    Text,
    listed,
    say,
    sentence,
    table,
    text,
)
from derive.reporting.mathematics.glossary import declared_names
from derive.reporting.mathematics.notation import Notation
from derive.reporting.mathematics.symbols import distinct_symbols, upright
from derive.reporting.mathematics.trees import equal, name, tree
from derive.reporting.sheet import Sheet
from derive.reporting.steps.scheme import reaction_table

_MEANINGS = {
    "proved": "shown by exact algebra",
    "confirmed": "not proved, but true to 50 digits at every point of a wide sample",
    "refuted": "false at an exact point that satisfies the assumptions",
    "undecided": "neither shown nor refuted within the limits of time and precision",
}
READING = "Each formula stands as it was typed, and then as it was read."


def _read(written: Written) -> Node:
    """The tree that the audit was given. It keeps the author's order, which SymPy's form of it does not."""
    return parse_formula(written.text)


@dataclass(frozen=True)
class Verdicts:
    results: Sequence[ResultRecord]
    definitions: Sequence[Defined] = ()
    model: Model | None = None  # the file's; a claim may name another
    description: Description | None = None  # with the notation of a library paper

    def summary(self, audit: AuditRecord) -> list[Block]:
        total, unexpected = len(self.results), [result for result in self.results if not result.as_expected]
        opening: list[Block] = [say("Source: {}", sentence(audit.source))] if audit.source else []
        opening += [say("{}", audit.note)] if audit.note else []
        if unexpected:
            outcome = text("Not as the claims file expects: {}.", listed(Code(result.id) for result in unexpected))
        else:
            outcome = text("Every verdict is the one that the claims file expects.")
        checked = f"{total} claims were" if total != 1 else "1 claim was"
        rows = [(verdict, str(count), _MEANINGS[verdict]) for verdict, count in audit.tally.items() if count]
        return [*opening, say("{} checked. {}", checked, outcome), table(("Verdict", "Claims", "Meaning"), rows)]

    def failures(self, as_typed: bool) -> list[Block]:
        blocks: list[Block] = []
        for verdict, heading in (("refuted", "Refuted claims" if as_typed else "Errata"), ("undecided", "Undecided")):
            if failed := [result for result in self.results if result.verdict == verdict]:
                blocks += [Heading(heading), *(block for result in failed for block in self.detail(result, as_typed))]
        return blocks

    def readings(self, results: Iterable[ResultRecord]) -> list[Block]:
        return [block for result in results for block in self.detail(result, as_typed=True)]

    def defined(self) -> list[Block]:
        if not self.definitions:
            return []
        notation = self.notation(self.results[0].claim)
        typed = "\n".join(f"{entry.head.text} = {' '.join(entry.body.text.split())}" for entry in self.definitions)
        read = (notation.equation(equal(_read(entry.head), _read(entry.body))) for entry in self.definitions)
        return [Heading("Definitions", 3), Listing(typed), Display(tuple(read))]

    def statements(self, ids: Sequence[str]) -> list[Block]:
        """Some claims, one a line, with their verdicts."""
        results = {result.id: result for result in self.results}
        equations = []
        for result in map(results.__getitem__, ids):
            claim = result.claim
            conditions = [equal(name(label), _read(value)) for label, value in claim.at] + list(
                map(_read, claim.assume)
            )
            shown = self.notation(claim).equation(
                _read(claim.statement), Node("list", children=tuple(conditions)) if conditions else None
            )
            *lines, (left, right) = shown.lines
            equations.append(replace(shown, lines=(*lines, (left, rf"{right} \qquad \text{{({result.verdict})}}"))))
        return [Display(tuple(equations))]

    def notation(self, claim: Claim) -> Notation:
        heads = [_read(entry.head) for entry in self.definitions]
        names = declared_names(claim.model) | {*claim.integers, *claim.reals, *(head.text for head in heads)}
        paper = self.description.notation_for(True if claim.reduced else None) if self.description else Notation()
        return replace(
            paper,
            forms={**distinct_symbols(names), **paper.forms},
            states=frozenset(claim.model.states),
            declared=frozenset(names),
            functions=frozenset(head.text for head in heads if head.children),
        )

    def detail(self, result: ResultRecord, as_typed: bool) -> list[Block]:
        """Without `as_typed`, only what a reader of the paper needs."""
        claim, finding = result.claim, result.finding
        notation = self.notation(claim)
        told = self.description.errata.get(claim.id, {}) if self.description and not as_typed else {}
        title = told.get("heading", claim.id)
        blocks: list[Block] = [Heading(f"{title} ({claim.source})" if claim.source else title, 3)]
        blocks += [Listing(claim.statement.text.strip())] if as_typed else []
        blocks.append(Display((notation.equation(_read(claim.statement)),)))
        verdict = Strong(f"{result.verdict.capitalize()}{'' if result.as_expected else ', which was not expected'}.")
        sentences = [(verdict,), *_setting(result, notation, self.model)]
        if finding.counterexample:
            sentences.append(_counterexample(finding.counterexample, claim, notation))
        else:
            sentences.append((sentence(finding.method),))
        sentences += [text("The error is of order {}.", finding.order)] * bool(finding.order)
        sentences += [(remark,) for remark in finding.remarks if not told]
        note = prose(told["text"], notation) if told else claim.note
        blocks += [*([say("{}", note)] if note else []), _joined(sentences)]
        return [*blocks, *self._right_forms(result, notation), *([] if told else _derived(result, notation))]

    def _right_forms(self, result: ResultRecord, notation: Notation) -> list[Block]:
        finding, blocks = result.finding, list[Block]()
        corrections = [other for other in self.results if other.claim.corrects == result.id]
        for other in corrections:
            blocks.append(
                say("The right form ({}){}", other.verdict, f". {other.claim.note}" if other.claim.note else " is")
            )
            blocks.append(Display((self.notation(other.claim).equation(_read(other.claim.statement)),)))
        if (repair := finding.repair) and not corrections:
            place = text(" in the definition of {}", Code(repair.definition)) if repair.definition else ""
            blocks.append(say("One small edit{} makes it true ({}): {}.", place, repair.verdict, repair.edit))
            head = [parse_formula(repair.definition)] if repair.definition else []
            edited = equal(*head, _read(repair.formula)) if head else _read(repair.formula)
            blocks.append(Display((notation.equation(edited),)))
        return blocks


def audit_blocks(audit: AuditRecord) -> list[Block]:
    verdicts = Verdicts(audit.results, audit.definitions, audit.model)
    held = [result for result in audit.results if result.verdict in ("proved", "confirmed")]
    blocks = [Heading("Verdicts"), *verdicts.summary(audit), say(READING), *verdicts.failures(as_typed=True)]
    blocks += [Heading("Model and definitions"), say("{}", sentence(audit.model.title))]
    if audit.model.jumps:
        sheet = Sheet(Derivation(audit.model, audit.model))
        blocks.append(reaction_table(sheet, audit.model))
    blocks += verdicts.defined()
    return [*blocks, Heading("Claims that hold"), *verdicts.readings(held)] if held else blocks


def _derived(result: ResultRecord, notation: Notation) -> list[Block]:
    finding, blocks = result.finding, list[Block]()
    derived = [
        (_tree(quantity, result.claim.integers), _tree(form, result.claim.integers))
        for quantity, form in finding.derived
    ]
    if shown := tuple(notation.equation(equal(left, right)) for left, right in derived if left and right):
        blocks += [say("The model gives"), Display(shown)]
    if cases := [text("{} ({})", notation.math(_read(case.condition)), case.verdict) for case in finding.special_cases]:
        blocks.append(say("As it stands, the claim holds if {}.", listed(cases, ", or if ")))
    return blocks


def _tree(expression: sp.Basic, counts: Sequence[str] = ()) -> Node | None:
    try:
        return tree(expression, counts)
    except InputError:  # past the language's limits of length and depth
        return None


def _shown(expression: sp.Basic, notation: Notation) -> Math | Code:
    node = _tree(expression)
    return notation.math(node) if node else Code(formula_as_text(expression))


def _number(value: str, notation: Notation) -> Math:
    """A fraction stays on one line, as in the sentence around it."""
    if re.fullmatch(r"-?[0-9]+(/[0-9]+)?", value):
        return Math(value, value)
    try:
        return notation.math(parse_formula(value))
    except InputError:
        return Math(value, upright(re.sub(r"[^\w.+-]", "", value)))


def _joined(sentences: Sequence[Text]) -> Paragraph:
    return say(" ".join(["{}"] * len(sentences)), *sentences)


def _setting(result: ResultRecord, notation: Notation, usual: Model | None) -> list[Text]:
    """All that the verdict rests on."""
    claim, sentences = result.claim, []
    given: list[Math | Code] = [notation.math(equal(name(label), _read(value))) for label, value in claim.at]
    given += [notation.math(_read(assumed)) for assumed in claim.assume]
    strict = [assumed.text for assumed in given]
    needed = (part for condition in result.finding.conditions for part in sp.And.make_args(condition))
    given += [
        _shown(part, notation)
        for part in sorted(needed, key=str)
        if formula_as_text(part).replace("=", "") not in strict
    ]
    fast = [notation.math(name(str(parameter))) for parameter in claim.fast or claim.model.fast]
    parts = [text("in the model {}", Code(claim.model.name))] * (claim.model != usual)
    parts += [text("in the limit of fast {}", listed(fast))] * (claim.reduced and bool(fast))
    parts += [text("for whole {} from 0 up", listed(notation.math(name(n)) for n in claim.integers))] * bool(
        claim.integers
    )
    parts += [text("with {}", listed(given))] * bool(given)
    if claim.limit:
        variable, to = claim.limit
        parts.append(text("as {} tends to {}", notation.math(name(variable)), notation.math(_read(to))))
    parts += [text("at the digits printed")] * claim.printed
    if parts:
        sentences.append(text("It is read {}.", listed(parts, ", ")))
    return sentences


def _counterexample(found: Counterexample, claim: Claim, notation: Notation) -> Text:
    def values(pairs: Iterable[tuple[sp.Expr, object]]) -> Text:
        alike: dict[str, list[Math]] = {}
        for label, value in pairs:
            alike.setdefault(str(value), []).append(notation.math(tree(label)))
        # A long chain could not be broken at the end of a line.
        chains = [
            [*labels[at : at + 8], _number(value, notation)]
            for value, labels in alike.items()
            for at in range(0, len(labels), 8)
        ]
        return listed(
            Math(" = ".join(part.text for part in chain), " = ".join(part.latex for part in chain)) for chain in chains
        )

    parts = [text("At {}", values(found.point))] * bool(found.point)
    parts += [text("where {}" if parts else "With {}", values(found.named))] * bool(found.named)
    whole = _read(claim.statement).kind == "chain" and len(_read(claim.statement).children) == 2
    side = text("left side") if whole else text("left side of {}", _shown(found.comparison, notation))
    sides = (side, _number(found.left, notation), _number(found.right, notation))
    return text(
        "{}.", listed([*parts, text(("the" if parts else "The") + " {} is {} and the right side is {}", *sides)], ", ")
    )
