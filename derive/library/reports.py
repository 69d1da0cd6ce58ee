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
from derive.reporting.document import Block, Code, Document, Folded, Heading, say, sentence, text
from derive.reporting.formats.markdown import as_markdown
from derive.reporting.mathematics.notation import Notation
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
        passages = filter(str.strip, part.get("text", "").split("\n\n"))
        blocks += [say("{}", prose(passage, notation)) for passage in passages]
        return blocks + self._shown(part, notation) if "show" in part else blocks

    def _shown(self, part: Part, notation: Notation) -> list[Block]:
        sheet, caption = self.reduced if part.get("reduced") else self.full, prose(part.get("caption", ""), notation)
        match part["show"]:
            case "verdicts":
                return summary(self.audit)
            case "errata":
                return self.verdicts.failures(typed=False)
            case "claims":
                return self.verdicts.statements(part["claims"])
            case "readings":
                listing = (say(READING), *self.verdicts.defined(), *self.verdicts.details(self.audit.results))
                return [Folded(f"The {len(self.audit.results)} claims, and how each was checked", listing)]
            case "commands":
                return reproduction("derive regenerate", f"derive report {self.model.name} -o {self.model.name}.html")
            case "derivation":
                return self._derivation()
            case "diagram":
                reduction = self.reduced.derivation.reduction
                fast = reduction.decimated if reduction and sheet is self.full else ()
                return [*diagram(sheet, part["name"], fast), *sheet.where()]
            case "error":
                return step("error", self._example(part["values"], reduced=True))
            case "laws":
                return exhibits.laws(part, self.model, caption)
            case "paths":
                return exhibits.paths(part, self.model, caption)
            case "numbers":
                return exhibits.numbers(part, self.model, notation)
            case "estimators":
                return exhibits.estimators(part, notation)
            case "conversions":
                return exhibits.conversions()
        return step(part["show"], sheet)

    def _example(self, values: Part, reduced: bool) -> Sheet:
        return self.description.sheet(exhibits.solved(self.model, {"reduced": reduced, "values": values}))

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
    opening = say("One report for each model of the library. {} writes them all.", Code("derive regenerate"))
    page = as_markdown(Document("Reports", (opening,)), "") + "\n| Model | Report |\n| --- | --- |\n"
    for model in map(load_model, names):
        page += f"| [{model.name}]({model.name}.md) | {describe(model).title or model.title} |\n"
    return {f"{FOLDER}/README.md": page}
