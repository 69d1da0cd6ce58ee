"""The text at the top of a generated module: what it computes, and how to build it again."""

import sympy as sp

from derive.algebra.field import written_out
from derive.derivation import Derivation
from derive.files import one_line
from derive.model.records import ONLY_STATE, Model
from derive.model.writing import formula_as_text, reaction_as_text, reactions
from derive.solvers.stationary.zinb import ZinbParameters

_USE = [
    "Give every parameter by keyword. `capture` is the probability that a molecule is counted.",
    "Counts and parameters may be arrays, which broadcast; `simulate` takes one set of parameters.",
]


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


def _law(model: Model, zinb: ZinbParameters | None) -> list[str]:
    if len(model.species) > 1:
        return ["none for several species; the module has exact paths, and the moments whose equations close"]
    if zinb is None:
        return ["computed from the master equation" if model.species else "computed from the measurement stages"]
    if zinb.h == 0:
        generating, p0, parts = "exp(mu*(z - 1))", "exp(-mu)", {"mu": zinb.mean}
    else:
        generating, p0, parts = "(1 + h*(1 - z))^(-lam)", "(1 + h)^(-lam)", {"lam": zinb.lam, "h": zinb.h}
    lines = [f"{letter}: {_formula(value)}" for letter, value in parts.items()]
    if zinb.w != 0:
        generating = f"w + (1 - w)*{generating}"
        by_odds = zinb.excess is not None and not zinb.w.is_rational_function()
        lines.append(f"w/(1 - w): {p0} * ({_formula(zinb.excess)})" if by_odds else f"w: {_formula(zinb.w)}")
    lines = [line for line in lines if line not in ("mu: mu", "lam: lam", "h: h", "w: w")]
    return [f"{zinb.name}, G(z) = {generating}" + (", with" if lines else ""), *lines]


def docstring(derivation: Derivation, zinb: ZinbParameters | None, command: str) -> str:
    """As Python source. `zinb` is given if the module computes its law as a zero-inflated negative binomial."""
    model = derivation.model
    sections = {
        "Reactions": [reaction_as_text(model, jump) for jump in reactions(model)],
        "Instant states": [", ".join(model.instant)] if model.instant else [],
        "Observed count": _counting(model),
        "Stationary law": _law(model, zinb),
        "Use": _USE,
        "Rebuild with": [command],
    }
    paragraphs = [one_line(model.title).strip().rstrip(".") + "."]
    for heading, lines in sections.items():
        if lines:
            paragraphs.append("\n    ".join([f"{heading}:", *map(one_line, lines)]))
    text = "\n\n".join(paragraphs).replace("\\", "\\\\").replace('"', '\\"')
    return f'"""{text}\n"""\n'
