"""An audit as a document: what failed first, and then each claim with its account."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import sympy as sp
from sympy.core.relational import Relational

from derive.derivation import Derivation
from derive.errors import InputError
from derive.findings import AuditRecord, Claim, Defined, ResultRecord
from derive.language.quantities import Quantity
from derive.language.syntax import Node, name, parse_formula
from derive.master.process import Process
from derive.model.records import Model
from derive.reporting.account import Fact, Formula, account, as_typed, proof
from derive.reporting.description import Description, prose
from derive.reporting.document import (
    Aside,
    Block,
    Code,
    Display,
    Heading,
    Listing,
    Math,
    Strong,
    Text,
    joined,
    listed,
    say,
    sentence,
    table,
    text,
)
from derive.reporting.mathematics.constants import LONGEST_UNNAMED
from derive.reporting.mathematics.glossary import Glossary, declared_names
from derive.reporting.mathematics.line_breaking import displayed
from derive.reporting.mathematics.notation import Notation
from derive.reporting.mathematics.shortening import length
from derive.reporting.mathematics.trees import equal, tree
from derive.reporting.sheet import Sheet
from derive.reporting.steps.scheme import reaction_table

READING = (
    "Each formula stands as it was typed, and then as it was parsed. The reference is a numerical solution of the "
    "master equation, which shares no mathematics with the derivation."
)
_MEANINGS = {
    "proved": "shown by exact algebra",
    "confirmed": "not proved, but true at every point of a wide sample, to 50 digits or as many as it says",
    "refuted": "false at an exact point that satisfies the assumptions",
    "undecided": "neither shown nor refuted within the limits of time and precision",
}
_LONGEST_BASE = 30  # of a radicand or a denominator that stands once in a step of a proof
_LONGEST_CASE = 150
_LONGEST_CHAIN = 8  # of names with one value; a chain cannot be broken at the end of a line


@dataclass(frozen=True)
class _Typesetting:
    """The spelling of a report. What is past the language's limits of length and depth stays text."""

    notation: Notation
    counts: Sequence[str]

    def _tree(self, formula: Formula) -> Node:
        """A typed formula keeps its author's order, which SymPy's form of it does not."""
        return parse_formula(formula) if isinstance(formula, str) else tree(formula, self.counts)

    def formula(self, formula: Formula) -> Math | Code:
        if isinstance(formula, str) and re.fullmatch(r"-?[0-9]+(/[0-9]+)?", formula):
            return Math(formula, formula)  # a fraction stays on one line, like the sentence around it
        try:
            return self.notation.math(self._tree(formula))
        except InputError:
            return Code(as_typed(formula))

    def values(self, pairs: Sequence[tuple[Formula, object]]) -> Text:
        by_value: dict[str, list[Formula]] = {}
        for label, value in pairs:
            by_value.setdefault(str(value), []).append(label)
        return listed(
            self._chain(*labels[start : start + _LONGEST_CHAIN], value)
            for value, labels in by_value.items()
            for start in range(0, len(labels), _LONGEST_CHAIN)
        )

    def _chain(self, *sides: Formula) -> Math | Code:
        parts = list(map(self.formula, sides))
        typeset = [part for part in parts if isinstance(part, Math)]
        return Math.join(" = ", " = ", typeset) if typeset == parts else Code(" = ".join(part.text for part in parts))

    def display(self, equations: Sequence[tuple[Formula, ...]]) -> Block:
        try:
            shown = (displayed(self.notation, equal(*map(self._tree, sides))) for sides in equations)
            return Display(tuple(dict.fromkeys(shown)))  # two may differ only in a bound variable
        except InputError:
            return Listing("\n".join(" = ".join(map(as_typed, sides)) for sides in equations))


@dataclass(frozen=True)
class Verdicts:
    """The parts from which the report of an audit is put together."""

    results: Sequence[ResultRecord]
    definitions: Sequence[Defined] = ()
    model: Model | None = None  # the file's; a claim may name another
    description: Description | None = None  # with the notation of a library paper

    def failures(self, typed: bool) -> list[Block]:
        blocks: list[Block] = []
        for verdict, heading in (("refuted", "Refuted claims" if typed else "Errata"), ("undecided", "Undecided")):
            if failed := [result for result in self.results if result.verdict == verdict]:
                order = list(self.description.errata) if self.description else []
                failed.sort(key=lambda result: order.index(result.id) if result.id in order else len(order))
                blocks += [Heading(heading), *self.details(failed, typed)]
        return blocks

    def details(self, results: Iterable[ResultRecord], typed: bool = True) -> list[Block]:
        """Without `typed`, only what a reader of the paper needs."""
        return [block for result in results for block in self._detail(result, typed)]

    def defined(self) -> list[Block]:
        if not self.definitions:
            return []
        sides = [(entry.head.text, entry.body.text) for entry in self.definitions]
        typed = "\n".join(f"{head} = {' '.join(body.split())}" for head, body in sides)
        return [Heading("Definitions", 3), Listing(typed), self._typesetting(self.results[0].claim).display(sides)]

    def symbols(self, heads: Sequence[str]) -> list[Block]:
        """Some of the definitions."""
        bodies = {entry.head.text: entry.body.text for entry in self.definitions}
        return [self._typesetting(self.results[0].claim).display([(head, bodies[head]) for head in heads])]

    def statements(self, ids: Sequence[str]) -> list[Block]:
        """Some claims, one a line, with their verdicts."""
        results = {result.id: result for result in self.results}
        equations = []
        for result in map(results.__getitem__, ids):
            claim = result.claim
            given = [equal(name(label), parse_formula(value.text)) for label, value in claim.at]
            given += [parse_formula(assumed.text) for assumed in claim.assume]
            condition = Node("list", children=tuple(given)) if given else None
            shown = displayed(self.notation(claim), parse_formula(claim.statement.text), condition)
            if claim.limit:
                variable, to = (
                    self.notation(claim).latex(parse_formula(x)) for x in (claim.limit[0], claim.limit[1].text)
                )
                shown = shown.followed_by("", rf", \quad {variable} \to {to}")
            equations.append(shown.followed_by("", rf" \qquad \text{{({result.verdict})}}"))
        return [Display(tuple(equations))]

    def notation(self, claim: Claim) -> Notation:
        heads = [parse_formula(entry.head.text) for entry in self.definitions]
        names = declared_names(claim.model) | {*claim.integers, *claim.reals, *(head.text for head in heads)}
        paper = self.description.notation_for("reduced" if claim.reduced else None) if self.description else Notation()
        paper = replace(paper, forms={**dict(claim.notation), **paper.forms})
        return paper.declaring(names, claim.model.states, (head.text for head in heads if head.children))

    def _typesetting(self, claim: Claim) -> _Typesetting:
        return _Typesetting(self.notation(claim), claim.integers)

    def _in_claim(self, claim: Claim) -> _Typesetting:
        """Behind a master equation, no P is a stationary one."""
        return _Typesetting(self.notation(claim).suited_to(parse_formula(claim.statement.text)), claim.integers)

    def _detail(self, result: ResultRecord, typed: bool) -> list[Block]:
        claim, spell = result.claim, self._typesetting(result.claim)
        erratum = self.description.errata.get(claim.id, {}) if self.description and not typed else {}
        title = erratum.get("heading", claim.id)
        blocks: list[Block] = [Heading(f"{title} ({claim.source})" if claim.source else title, 3)]
        if typed:
            blocks.append(Listing((claim.latex or claim.statement.text).strip()))
        blocks.append(spell.display([(claim.statement.text,)]))
        if note := prose(erratum["text"], spell.notation) if erratum else claim.note:
            blocks.append(say("{}", note))
        corrections = [other for other in self.results if other.claim.corrects == claim.id]
        # The author's own correction, and the description's own words, take the place of what the audit found.
        omitted = ["repair", "to get"] if corrections else []
        omitted += ["how", "derived", "holds if", "remark"] if erratum else []
        facts = [fact for fact in account(result, corrections, self.model, spell) if fact.label not in omitted]
        verdict = result.verdict.capitalize() + ("." if result.as_expected else ", which was not expected.")
        blocks += self._paragraphs(result, facts, [(Strong(verdict),)])
        steps = self._paragraphs(result, list(self._readable(proof(result, spell), claim)), [])
        return [*blocks, Aside("Proof", tuple(steps))] if steps else blocks

    def _readable(self, steps: Iterable[Fact], claim: Claim) -> Iterator[Fact]:
        """With a name for each long radicand and denominator, for those cannot be broken into lines."""
        steps = [self._in_names(step, claim) for step in steps]
        symbols = sp.Tuple(*map(_formulas, steps)).atoms(sp.Symbol)
        glossary, names = Glossary({*self.notation(claim).declared, *map(str, symbols)}, {}), dict[sp.Expr, sp.Symbol]()
        for step in steps:
            formulas = _formulas(step)
            if any(isinstance(x, sp.And) and length(x) > _LONGEST_CASE for x in formulas) and len(formulas) == 1:
                yield step._replace(sentence=f"{step.sentence} (too long to print).", equations=())
                continue
            new = {x: glossary.named("D", x) for x in _long_bases(formulas) if x not in names}
            names |= new
            yield step._replace(equations=[*_renamed(step, names), *((label, x) for x, label in new.items())])

    def _in_names(self, step: Fact, claim: Claim) -> Fact:
        """With the author's names for the parts of its formulas that they stand for."""
        parameters = {parameter.name: parameter for parameter in claim.model.parameters}
        hidden, names = {*claim.integers, *claim.reals, *parameters, *dict(claim.at)}, {}
        hidden |= {symbol.name for symbol in _formulas(step).atoms(sp.Symbol)}
        for head, body in ((entry.head.reading, entry.body.reading) for entry in self.definitions):
            is_plain = body.args and body.atoms(sp.Symbol) and set(map(str, body.free_symbols)) <= parameters.keys()
            if head.is_Symbol and head.name not in hidden and is_plain and not body.has(Quantity):
                names[body.xreplace({symbol: parameters[symbol.name] for symbol in body.free_symbols})] = head
        is_own = self.model and self.model.name == claim.model.name
        return step._replace(equations=_renamed(step, names)) if is_own else step

    def _paragraphs(self, result: ResultRecord, facts: Sequence[Fact], opening: Sequence[Text]) -> list[Block]:
        """The facts run on as sentences, and a paragraph ends at each one that has equations to display."""
        blocks: list[Block] = []
        sentences = list(opening)
        for fact in facts:
            sentences.append(text(fact.sentence, *([listed(fact.phrases, " or ")] if fact.phrases else [])))
            if fact.equations:
                blocks += [joined(sentences), self._in_claim((fact.about or result).claim).display(fact.equations)]
                sentences = []
        return [*blocks, joined(sentences)] if sentences else blocks


def _formulas(step: Fact) -> sp.Tuple:
    return sp.Tuple(*(x for sides in step.equations for x in sides if not isinstance(x, str)))


def _long_bases(formulas: sp.Tuple) -> list[sp.Expr]:
    """Those that hold no bound variable, and stand in no other."""
    powers = (x for x in sp.preorder_traversal(formulas) if x.is_Pow and x.base.is_Add and x.exp.is_Rational)
    uses = Counter(x.base for x in powers if not (x.exp.is_Integer and x.exp > 0))
    bound = {x for part in sp.preorder_traversal(formulas) for x in getattr(part, "bound_symbols", ())}
    long = [
        x for x, n in uses.items() if length(x) > (LONGEST_UNNAMED if n > 1 else _LONGEST_BASE) and not x.has(*bound)
    ]
    return [x for x in long if not any(other != x and other.has(x) for other in long)]


def _renamed(step: Fact, names: Mapping[sp.Expr, sp.Symbol]) -> list[tuple[Formula, ...]]:
    def renamed(formula: Formula) -> Formula:
        if isinstance(formula, Relational):  # SymPy would judge it, and leave only True
            return formula.func(*map(renamed, formula.args), evaluate=False)
        return formula if isinstance(formula, str) else formula.xreplace(names)

    return [tuple(map(renamed, sides)) for sides in step.equations]


def summary(audit: AuditRecord) -> list[Block]:
    blocks: list[Block] = [say("Source: {}", sentence(audit.source))] if audit.source else []
    if audit.note:
        blocks.append(say("{}", audit.note))
    if unexpected := [Code(result.id) for result in audit.results if not result.as_expected]:
        outcome = text("Not as the claims file expects: {}.", listed(unexpected))
    else:
        outcome = text("Every verdict is the one that the claims file expects.")
    checked = "1 claim was" if len(audit.results) == 1 else f"{len(audit.results)} claims were"
    rows = [(verdict, str(count), _MEANINGS[verdict]) for verdict, count in audit.tally.items() if count]
    return [*blocks, say("{} checked. {}", checked, outcome), table(("Verdict", "Claims", "Meaning"), rows)]


def audit_blocks(audit: AuditRecord) -> list[Block]:
    """The report of a claims file."""
    verdicts = Verdicts(audit.results, audit.definitions, audit.model)
    blocks = [Heading("Verdicts"), *summary(audit), say(READING), *verdicts.failures(typed=True)]
    blocks += [Heading("Model and definitions"), say("{}", sentence(audit.model.title))]
    if audit.model.jumps:
        blocks.append(reaction_table(Sheet(Derivation(audit.model, Process(audit.model))), audit.model))
    blocks += verdicts.defined()
    held = [result for result in audit.results if result.verdict in ("proved", "confirmed")]
    return [*blocks, Heading("Claims that hold"), *verdicts.details(held)] if held else blocks
