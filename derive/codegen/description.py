"""The text at the top of a generated module: what it computes, and how to build it again."""

from pathlib import PurePath

import sympy as sp

from derive.algebra.field import written_out
from derive.derivation import Derivation
from derive.files import one_line
from derive.model.records import ONLY_STATE, Model
from derive.model.writing import formula_as_text, reaction_as_text, reactions
from derive.solvers.stationary.zinb import ZinbParameters


def source_name(derivation: Derivation) -> str:
    name = PurePath(derivation.full.source or derivation.full.name).name
    return f"{name}, reduced" if derivation.reduction else name


def _counting(model: Model) -> list[str]:
    """From the molecules to the count that the functions speak of."""
    observed = dict(zip(model.states, model.observation.counted, strict=False))
    states = [state for state in model.timed if observed.get(state, 0) != 0]
    lines = []
    if states:
        everywhere = states in ([ONLY_STATE], list(model.timed))
        lines.append(str(observed[states[0]]) + ("" if everywhere else f" in {', '.join(states)}, and otherwise 0"))
    for stage in model.measurement:
        lines.append(f"{stage.name}: {stage.kind}({', '.join(map(formula_as_text, stage.arguments))})")
    return lines


def _formula(value: sp.Expr) -> str:
    return formula_as_text(written_out(value))


def _law(model: Model, family: ZinbParameters | None) -> list[str]:
    if len(model.species) > 1:
        return ["none for several species; the module has exact paths, and the moments whose equations close"]
    if family is None:
        return ["computed from the master equation" if model.species else "computed from the measurement stages"]
    if family.h == 0:
        generating, empty, parts = "exp(mu*(z - 1))", "exp(-mu)", {"mu": family.mean}
    else:
        generating, empty, parts = "(1 + h*(1 - z))^(-lam)", "(1 + h)^(-lam)", {"lam": family.lam, "h": family.h}
    lines = [f"{letter}: {_formula(value)}" for letter, value in parts.items()]
    if family.w != 0:
        generating = f"w + (1 - w)*{generating}"
        by_odds = family.excess is not None and not family.w.is_rational_function()
        lines.append(f"w/(1 - w): {empty} * ({_formula(family.excess)})" if by_odds else f"w: {_formula(family.w)}")
    return [f"{family.name}, G(z) = {generating}, with", *lines]


def docstring(derivation: Derivation, family: ZinbParameters | None, command: str) -> str:
    """As Python source. `family` is the law, if the module computes it as one of those."""
    model = derivation.model
    sections = {
        "Reactions": [reaction_as_text(model, jump) for jump in reactions(model)],
        "Instant states": [", ".join(model.instant)] if model.instant else [],
        "Observed count": _counting(model),
        "Stationary law": _law(model, family),
        "Rebuild with": [command],
    }
    paragraphs = [one_line(model.title).strip().rstrip(".") + "."]
    for heading, lines in sections.items():
        if lines:
            paragraphs.append("\n    ".join([f"{heading}:", *map(one_line, lines)]))
    text = "\n\n".join(paragraphs).replace("\\", "\\\\").replace('"', '\\"')
    return f'"""{text}\n"""\n'
