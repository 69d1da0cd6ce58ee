"""A library model's report, as its description lays it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from derive.audit import check
from derive.derivation import Derivation
from derive.errors import Unsupported
from derive.findings import AuditRecord
from derive.library import exhibits
from derive.model.reading import load_model
from derive.model.records import Model
from derive.pipeline import solve
from derive.reporting import figures
from derive.reporting.derivations import sections
from derive.reporting.description import Description, Part, describe, prose
from derive.reporting.diagram import diagram
from derive.reporting.document import (
    Block,
    Code,
    Document,
    Folded,
    Heading,
    Link,
    Paragraph,
    say,
    sentence,
    table,
    text,
)
from derive.reporting.formats.markdown import as_markdown
from derive.reporting.sheet import Sheet
from derive.reporting.steps import STEPS, step
from derive.reporting.steps.scheme import given_values
from derive.reporting.verdicts import READING, Verdicts, summary
from derive.reporting.writing import Report, reproduction

FOLDER = "reports"
_DEFAULT_PARTS: list[Part] = [
    {"heading": "Verdicts", "show": "verdicts"},
    {"show": "errata"},
    {"show": "derivation"},
    {"show": "commands"},
    {"heading": "All claims", "show": "readings"},
]


def derivation_blocks(sheet: Sheet, example: Derivation | None = None) -> list[Block]:
    """With the diagram, and the law drawn where every parameter has a value, here or in the example."""
    blocks = sections(sheet, ["model", "reduction"])
    blocks += [*diagram(sheet, "reduced-states" if sheet.derivation.reduction else "states"), *sheet.where()]
    blocks += sections(sheet, [key for key in STEPS if key not in ("model", "reduction")])
    example = example or sheet.derivation
    if not example.model.parameters and len(example.model.species) <= 1:
        at = text(" at {}", given_values(sheet, example.values)) if example.values else ""
        caption = text("The law of the observed count{}.", at)
        blocks.append(Heading("The law in a figure"))
        try:
            blocks.append(figures.laws("law", caption, [exhibits.law_panel("", {"": example.model})]))
        except Unsupported as error:
            blocks.append(say("{}", sentence(str(error))))
    return blocks


def library_document(model: Model, audit: AuditRecord) -> Document:
    description = describe(model)
    report = _LibraryReport(model, description, audit)
    blocks = [block for part in description.part or _DEFAULT_PARTS for block in report.part(part)]
    return Document(description.title or model.title, tuple(blocks))


@dataclass(frozen=True)
class _LibraryReport:
    model: Model
    description: Description
    audit: AuditRecord

    @cached_property
    def full(self) -> Sheet:
        return self.description.sheet(solve(self.model))

    @cached_property
    def reduced(self) -> Sheet:
        return self.description.sheet(solve(self.model, reduced=True))

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.audit.results, self.audit.definitions, self.model, self.description)

    def part(self, part: Part) -> list[Block]:
        blocks: list[Block] = [Heading(part["heading"], part.get("level", 2))] if "heading" in part else []
        notation = self.verdicts.notation(self.audit.results[0].claim)
        blocks += [
            Paragraph(prose(passage, notation)) for passage in part.get("text", "").split("\n\n") if passage.strip()
        ]
        sheet, caption = self.reduced if part.get("reduced") else self.full, prose(part.get("caption", ""), notation)
        match part.get("show"):
            case None:
                return blocks
            case "verdicts":
                return [*blocks, *summary(self.audit)]
            case "errata":
                return [*blocks, *self.verdicts.failures(typed=False)]
            case "claims":
                return [*blocks, *self.verdicts.statements(part["claims"])]
            case "readings":
                listing = (say(READING), *self.verdicts.defined(), *self.verdicts.details(self.audit.results))
                return [*blocks, Folded(f"The {len(self.audit.results)} claims, and how each was read", listing)]
            case "commands":
                name = self.model.name
                return [*blocks, *reproduction("derive regenerate", f"derive report {name} -o {name}.html")]
            case "derivation":
                return [*blocks, *self._derivation()]
            case "diagram":
                reduction = self.reduced.derivation.reduction
                fast = reduction.decimated if reduction and sheet is self.full else ()
                return [*blocks, *diagram(sheet, part["name"], fast), *sheet.where()]
            case "error":
                return [*blocks, *step("error", self._example(part["values"], reduced=True))]
            case "laws":
                return [*blocks, *exhibits.laws(part, self.model, caption)]
            case "paths":
                return [*blocks, *exhibits.paths(part, self.model, caption)]
            case "numbers":
                return [*blocks, *exhibits.numbers(part, self.model, notation)]
            case "estimators":
                return [*blocks, *exhibits.estimators(part, notation)]
            case "conversions":
                return [*blocks, *exhibits.conversions()]
        return [*blocks, *step(part["show"], sheet)]

    def _example(self, values: Part, reduced: bool) -> Sheet:
        given = {parameter: str(value) for parameter, value in values.items()}
        return self.description.sheet(solve(self.model, reduced=reduced, values=given))

    def _derivation(self) -> list[Block]:
        example = self.description.example
        blocks = derivation_blocks(self.full, self._example(example, False).derivation if example else None)
        if self.model.fast:
            blocks += [Heading("The reduced model"), *step("reduction", self.reduced)]
            blocks += sections(self.reduced, ["master", "law", "moments"], level=3)
            if example:
                sheet = self._example(example, reduced=True)
                blocks += [Heading(STEPS["error"][0], 3), say("Let {}.", given_values(sheet, sheet.derivation.values))]
                blocks += step("error", sheet)
        return blocks


def report_files(name: str) -> dict[str, str]:
    """The text of each file of a library model's report, by its path."""
    document = library_document(load_model(name), check(name))
    return {f"{FOLDER}/{file}": text for file, text in Report(document).markdown_files(f"{name}.md").items()}


def index_file(names: Sequence[str]) -> dict[str, str]:
    models = [load_model(name) for name in names]
    rows = [(Link(model.name, f"{model.name}.md"), describe(model).title or model.title) for model in models]
    opening = say("One report for each model of the library. {} writes them all.", Code("derive regenerate"))
    return {f"{FOLDER}/README.md": as_markdown(Document("Reports", (opening, table(("Model", "Report"), rows))), "")}
