"""A library model's report, as its description lays it out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from derive.audit import check
from derive.derivation import Derivation
from derive.errors import DeriveError, Unsupported
from derive.findings import AuditRecord
from derive.library import curves, exhibits
from derive.model.reading import load_model
from derive.model.records import Model
from derive.pipeline import solve
from derive.reporting import figures
from derive.reporting.derivations import sections
from derive.reporting.description import FIGURES, Description, Part, describe, prose
from derive.reporting.diagram import diagram
from derive.reporting.document import Appendix, Block, Code, Document, Folded, Heading, numbered, say, sentence, text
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


class UnexpectedVerdict(DeriveError):
    """A claim of the library does not get the verdict that its file expects."""


def derivation_blocks(sheet: Sheet, example: Derivation | None = None, drawn: Sequence[str] = FIGURES) -> list[Block]:
    """With the diagram, and the law drawn where every parameter has a value, here or in the example."""
    blocks = sections(sheet, ["model", "reduction"])
    blocks += [*diagram(sheet, "reduced-states" if sheet.derivation.reduction else "states"), *sheet.where()]
    blocks += sections(sheet, [key for key in STEPS if key not in ("model", "reduction")])
    return [*blocks, *_figures(sheet, example or sheet.derivation, drawn)]


def _figures(sheet: Sheet, example: Derivation, drawn: Sequence[str]) -> list[Block]:
    if example.model.parameters or example.regime.free_symbols:
        return []
    found: list[Block] = [say("The values are {}.", given_values(sheet, example.values))] if example.values else []
    draw = {"law": _law_figure, "course": _course_figure, "correlation": _correlation_figure}
    for name in drawn:
        try:
            found += draw[name](example)
        except Unsupported as error:
            found.append(say("A figure is left out. {}", sentence(str(error))))
    return [Heading("Figures"), *found]


def _law_figure(example: Derivation) -> list[Block]:
    model, time = example.model, curves.time_of(example)
    exact = "exact " if model.approximation else ""
    when = "" if time is None else f" at the time {time}"
    if model.observation.is_single:
        if time is not None and curves.is_quick_in_time(model):  # the next figure has it
            return []
        panel = curves.law_panel("", {"": model}, time)
        return [figures.laws("law", text(f"The {exact}law of the observed count{{}}.", when), [panel])]
    law = curves.joint_law(model, time)
    stages = ", before the measurement" if model.observation.all_stages else ""
    return [
        figures.joint(
            "law", text(f"The {exact}joint law of {{}} and {{}}{{}}{stages}.", *map(Code, law.labels), when), law
        )
    ]


def _course_figure(example: Derivation) -> list[Block]:
    model, time = example.model, curves.time_of(example)
    if not curves.is_quick_in_time(model):
        return []
    count = "the observed count" if model.observation.is_single else Code(model.observation.channels[-1].name)
    way = "on its way from the start to the stationary state" if time is None else "at several times after the start"
    start = " At the start there are no molecules." if model.start is None else ""
    return [figures.laws("course", text(f"The law of {{}} {way}.{start}", count), [curves.course(model, time)])]


def _correlation_figure(example: Derivation) -> list[Block]:
    reduction = example.reduction
    if (
        curves.time_of(example) is not None
        or (reduction and reduction.binding)
        or not curves.is_quick_in_time(example.model)
    ):
        return []
    caption = text("The autocorrelation of each true count, in the stationary state.")
    return [figures.correlations("correlation", caption, *curves.correlations(example.model))]


def library_document(model: Model, audit: AuditRecord) -> Document:
    description = describe(model)
    report = _LibraryReport(model, description, audit)
    blocks = [block for part in description.part or _DEFAULT_PARTS for block in report.part(part)]
    # Beside a paper's own numbers, ours would mislead.
    return Document(description.title or model.title, tuple(blocks) if description.part else numbered(blocks))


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
                title = f"The {len(self.audit.results)} claims, and how each was checked"
                return [Appendix(title, listing, part["page"]) if "page" in part else Folded(title, listing)]
            case "symbols":
                return self.verdicts.symbols(part["names"])
            case "figures":
                example = exhibits.solved(self.model, part)
                return [*_course_figure(example), *_correlation_figure(example)]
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
        solved = exhibits.solved(self.model, {"values": example}) if example else None
        blocks = derivation_blocks(self.full, solved, self.description.figures)
        if self.model.fast:
            # A numbered constant has one meaning in the whole report.
            self.reduced.glossary.taken |= {x for x in self.full.glossary.taken if re.fullmatch(r"[A-Z]_\d+", x)}
            blocks += [Heading("The reduced model"), *step("reduction", self.reduced)]
            blocks += sections(self.reduced, ["master", "law", "moments"], level=3)
            if example:
                sheet = self._example(example, reduced=True)
                blocks += [Heading(STEPS["error"][0], 3), say("Let {}.", given_values(sheet, sheet.derivation.values))]
                blocks += step("error", sheet)
        return blocks


def report_files(name: str) -> dict[str, str]:
    """The text of each file of a library model's report, by its path. Every verdict must be the one expected."""
    audit = check(name, time_limit=300, processes=1)  # no verdict should depend on how busy the machine is
    if unexpected := [f"'{result.id}' is {result.verdict}" for result in audit.results if not result.as_expected]:
        raise UnexpectedVerdict(f"of the claims of {name}, {', '.join(unexpected)}; see derive check {name}")
    document = library_document(load_model(name), audit)
    return {f"{FOLDER}/{file}": text for file, text in Report(document).markdown_files(f"{name}.md").items()}


def index_file(names: Sequence[str]) -> dict[str, str]:
    opening = say("One report for each model of the library. {} writes them all.", Code("derive regenerate"))
    page = as_markdown(Document("Reports", (opening,)), "") + "\n| Model | Report |\n| --- | --- |\n"
    for model in map(load_model, names):
        page += f"| [{model.name}]({model.name}.md) | {describe(model).title or model.title} |\n"
    return {f"{FOLDER}/README.md": page}
