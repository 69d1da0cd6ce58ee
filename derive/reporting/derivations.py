"""A derivation as a document, and as JSON."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import sympy as sp

from derive.algebra.field import Abbreviation, written_out
from derive.algebra.positive_roots import PositiveRoot
from derive.derivation import Derivation
from derive.derivation.formulas import formula
from derive.errors import NoStationaryLaw, Unsupported
from derive.language import quantities as q
from derive.master.process import Process
from derive.model.records import ONLY_STATE, Model
from derive.model.writing import formula_as_text, model_as_text
from derive.reporting.description import describe
from derive.reporting.document import Block, Display, Document, Heading, Paragraph, Table, numbered
from derive.reporting.formats.latex import as_latex
from derive.reporting.formats.terminal import as_terminal, plain
from derive.reporting.sheet import Sheet
from derive.reporting.steps import STEPS, heading, step
from derive.reporting.steps.moments import moment_quantities
from derive.solvers.stationary.poles import poles

MOST_TERMS_IN_JSON = 1000


def sections(sheet: Sheet, keys: Iterable[str] = STEPS, level: int = 2) -> list[Block]:
    """Each step that applies to the model, under its heading."""
    found = {key: step(key, sheet) for key in keys}
    return [
        block for key, blocks in found.items() if blocks for block in (Heading(heading(key, sheet), level), *blocks)
    ]


def derivation_document(derivation: Derivation) -> Document:
    return Document(derivation.model.title, numbered(sections(plain_sheet(derivation))))


def plain_sheet(derivation: Derivation) -> Sheet:
    """On it, each name looks as it does in the model file."""
    return describe(derivation.full).sheet(derivation, own_notation=False)


class PrintedClaims(NamedTuple):
    results: list[str]  # the lines, as the terminal has them
    definitions: dict[str, str]  # of the names that were made up


def printed_claims(derivation: Derivation) -> PrintedClaims:
    sheet = plain_sheet(derivation)
    equations = [each for block in sections(sheet) if isinstance(block, Display) for each in block.equations]
    return PrintedClaims([each.text for each in equations if each.role == "result"], sheet.definitions())


def terminal(derivation: Derivation, numbers: bool = False) -> str:
    """What `derive solve` prints; with `numbers`, each equation has the number that the other formats give it.

    >>> import derive
    >>> "mean = k_syn/v" in terminal(derive.solve("poisson"))
    True
    """
    return as_terminal(derivation_document(derivation), numbers)


def latex(derivation: Derivation) -> str:
    """A whole document, which pdflatex compiles.

    >>> import derive
    >>> latex(derive.solve("poisson")).splitlines()[1]
    '\\\\documentclass{article}'
    """
    return as_latex(derivation_document(derivation))


def as_json(derivation: Derivation) -> dict[str, Any]:
    """The main results are written in the parameters, for programs; `steps` holds what the terminal shows.

    >>> import derive
    >>> as_json(derive.solve("poisson"))["mean"]
    'k_syn/v'
    """
    model, steps, sheet = derivation.model, [], plain_sheet(derivation)
    for block in sections(sheet):
        if isinstance(block, Heading):
            steps.append({"title": block.text, "content": (content := [])})
        else:
            content += _content(block)
    return {
        "model": model.name,
        "title": model.title,
        "reduced": derivation.reduction is not None,
        "states": [state for state in model.states if state != ONLY_STATE],
        "species": list(map(str, model.species)),
        "parameters": list(map(str, model.parameters)),
        "values": {str(parameter): formula_as_text(value) for parameter, value in derivation.values.items()},
        "channels": [channel.name for channel in model.observation.channels if model.species],
        "time": None if sheet.time is None else formula_as_text(sheet.time),
        "approximation": model.approximation,
        "model_file": _model_file(model),
        "family": derivation.family and derivation.family.name,
        **_results(derivation),
        "steps": steps,
    }


def _model_file(model: Model) -> str | None:
    try:
        return model_as_text(model)
    except Unsupported:
        return None


def _content(block: Block) -> list[dict[str, Any]]:
    match block:
        case Paragraph(text):
            return [{"text": plain(text)}]
        case Display(equations):
            return [{"equation": equation.text} for equation in equations]
        case Table(header, rows):
            return [{"table": [dict(zip(map(plain, header), map(plain, row), strict=True)) for row in rows]}]
    return []


def _results(derivation: Derivation) -> dict[str, Any]:
    sheet = Sheet(replace(derivation, process=Process(replace(derivation.model, definitions=()))))
    glossary = sheet.glossary
    quantities = {
        "generating_function": q.Generating(q.WHOLE, *sheet.points),
        "pmf": q.Probability(q.WHOLE, *sheet.counts),
        "mean": q.Mean(q.WHOLE),
        "variance": q.Variance(q.WHOLE),
        "fano": q.Fano(q.WHOLE),
    }
    main = list(quantities)
    if len(points := sheet.points) > 1:
        marginals = [q.Generating(q.WHOLE, *(x if x == point else sp.S.One for x in points)) for point in points]
        quantities |= {formula_as_text(marginal): marginal for marginal in marginals}
    quantities |= {formula_as_text(quantity): quantity for quantity in moment_quantities(sheet)}

    def written(expression: sp.Basic) -> str:
        named = glossary.printable(expression)
        return formula_as_text(
            named.xreplace({x: y for x, y in glossary.meanings.items() if isinstance(y, PositiveRoot)})
        )

    results: dict[str, Any] = dict.fromkeys(quantities)
    conditions, missing = {}, {}
    for key, quantity in quantities.items():
        try:
            found = formula(derivation.solutions, sheet.in_regime(quantity))
        except NoStationaryLaw:
            raise
        except Unsupported as error:
            missing[key] = str(error)
            continue
        results[key] = "inf" if found.condition is sp.false else written(found.expression)
        condition = sp.And(found.condition, *map(sp.Not, poles(found, derivation.model)))
        if condition not in (sp.true, sp.false):
            conditions[key] = written(condition)
    roots = [
        {"names": list(map(str, group.names)), "coefficients": list(map(written, group.coefficients))}
        for group in dict.fromkeys(glossary.roots.values())
    ]
    polynomials = {
        str(name): {
            "terms": meant.terms,
            "formula": formula_as_text(written_out(meant)) if meant.terms <= MOST_TERMS_IN_JSON else None,
        }
        for name, meant in glossary.meanings.items()
        if isinstance(meant, Abbreviation)
    }
    variables = {"generating_function": sheet.points, "pmf": sheet.counts}
    return {key: results.pop(key) for key in main} | {
        "quantities": results,
        "variables": {key: ", ".join(map(written, symbols)) for key, symbols in variables.items()},
        "conditions": conditions,
        "not_derived": missing,
        "roots": roots,
        "polynomials": polynomials,
    }
