"""The text at the top of a generated module: what it computes, and how to build it again."""

import sympy as sp

from derive.algebra.field import written_out
from derive.derivation import Derivation
from derive.files import one_line
from derive.language.quantities import AtTime
from derive.measurement.observation import Stage
from derive.model.records import ONLY_STATE, Before, Feature, Model
from derive.model.writing import formula_as_text, reaction_as_text, reactions, start_as_text
from derive.solvers.stationary.zinb import ZinbParameters

_USE = [
    "Give every parameter by keyword. `capture` is the probability that a molecule is counted.",
    "`time` is the time since the start. `start` gives the weights of states and the counts then, as a dict by name;",
    "with `before`, a dict of other values of parameters, the process was stationary under those until time 0.",
    "Counts, times and parameters may be arrays, which broadcast; `simulate` takes one set of parameters.",
]


def _stages(stages: tuple[Stage, ...], suffix: str = "") -> list[str]:
    return [f"{x.name}{suffix}: {x.kind}({', '.join(map(formula_as_text, x.arguments))})" for x in stages]


def _counting(model: Model) -> list[str]:
    """From the molecules to the counts that the functions speak of."""
    lines, channels = [], model.observation.channels
    for channel in channels:
        observed = dict(zip(model.states, channel.counted, strict=True))
        if states := [state for state in model.timed if observed[state] != 0]:
            counted, everywhere = str(observed[states[0]]), states in ([ONLY_STATE], list(model.timed))
            name = f"{channel.name}: " if len(channels) > 1 and channel.name != counted else ""
            lines.append(name + counted + ("" if everywhere else f" in {', '.join(states)}, and otherwise 0"))
    own = (_stages(channel.stages, f", of {channel.name}" if len(channels) > 1 else "") for channel in channels)
    return lines + _stages(model.observation.shared) + [line for each in own for line in each]


def _defaults(derivation: Derivation) -> list[str]:
    model, regime = derivation.model, derivation.regime
    lines = [f"time: {formula_as_text(regime.time)}"] if isinstance(regime, AtTime) else []
    if isinstance(model.start, Before):
        lines += [f"before: {name} = {formula_as_text(value)}" for name, value in model.start.values]
    else:
        lines += [f"start: {name} = {text}" for name, text in start_as_text(model).items()]
    for variable in model.extrinsic:
        arguments = ", ".join(map(formula_as_text, variable.arguments))
        lines.append(f"for each cell: {variable.symbol} = {variable.distribution}({arguments})")
    return lines + ([f"copies: {model.copies}"] if model.copies > 1 else [])


def _formula(value: sp.Expr) -> str:
    return formula_as_text(written_out(value))


def _law(model: Model, zinb: ZinbParameters | None) -> list[str]:
    if model.approximation:
        return ["none; the moments are those of the linear-noise approximation"]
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
        "Reactions": [reaction_as_text(model, jump) for jump in reactions(model)]
        + [reaction_as_text(model, delay) for delay in model.delays],
        "Instant states": [", ".join(model.instant)] if model.instant else [],
        "Observed count": _counting(model),
        "Setting": _defaults(derivation),
        "Stationary law": [] if Feature.VARYING in model.features else _law(model, zinb),
        "Use": _USE,
        "Rebuild with": [command],
    }
    paragraphs = [one_line(model.title).strip().rstrip(".") + "."]
    for heading, lines in sections.items():
        if lines:
            paragraphs.append("\n    ".join([f"{heading}:", *map(one_line, lines)]))
    text = "\n\n".join(paragraphs).replace("\\", "\\\\").replace('"', '\\"')
    return f'"""{text}\n"""\n'
