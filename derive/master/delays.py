"""The delay equation of a species that is made whatever its count, and removed at a fixed age."""

from dataclasses import dataclass, replace

import sympy as sp

from derive.errors import NotDerived
from derive.language.quantities import Label, Probability
from derive.master.equation import Line
from derive.master.joint import joint_equation
from derive.model.records import Feature, Jump, Model

EARLIER = sp.Function("P_earlier")  # of a state: its probability one delay ago
SINCE = sp.Function("Q")  # of a state, a count and a first state: the probability to make that count within one delay


@dataclass(frozen=True)
class DelayEquation:
    """It holds once the delay has passed since the start. SINCE obeys `without_removal`, from the count 0."""

    delay: sp.Expr
    lines: tuple[Line, ...]
    without_removal: tuple[Line, ...]


def delay_equation(model: Model, jumps: tuple[Jump, ...]) -> DelayEquation:
    """A batch leaves one delay after it came. All older molecules have left by then, so the rest were made since."""
    model.require_only(Feature.DELAYS, Feature.EXTRINSIC, Feature.LNA, what="the delay equation", error=NotDerived)
    plain = not any(jump.rate.has(*model.species) or any(jump.consumed) for jump in jumps)
    if len(model.species) != 1 or len(model.delays) != 1 or any(model.delays[0].produced) or not plain:
        raise NotDerived(
            "a delay equation is written for one species that only a fixed delay removes, and that no rate depends on"
        )
    (count,), lines = model.species, []
    growth = joint_equation(model.timed, (), model.species, jumps).lines
    for line in growth:
        exits = []
        for jump in (jump for jump in jumps if jump.bursts or any(jump.produced)):
            since = SINCE(Label(line.state), count, Label(jump.target))
            # The line of a state in which only this batch is made, with Q for P, is the flow that its removal undoes.
            alone = joint_equation(("",), (), model.species, [replace(jump, source="", target="")]).lines[0]
            flow = alone.right_side.replace(Probability, lambda _, n, since=since: since.xreplace({count: n}))
            exits.append(-EARLIER(Label(jump.source)) * flow)
        lines.append(replace(line, right_side=line.right_side + sp.Add(*exits)))
    return DelayEquation(model.delays[0].time, tuple(lines), growth)
