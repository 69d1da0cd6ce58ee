"""A model's exact simulator (Gillespie's direct method) as straight-line code.

Each state has a loop of its own, with the counts in local variables. The jumps that stay in the state are chosen
without a branch, for a random branch is mispredicted half the time and costs more than the whole event.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType

import sympy as sp

from derive.codegen.domain import signed_parameters
from derive.codegen.helpers import with_helpers
from derive.codegen.loading import load_source
from derive.codegen.printing import Block, rate_names
from derive.codegen.rendering import render
from derive.codegen.routines import loads
from derive.codegen.sweep import is_signed, magnitude
from derive.language.names import python_name
from derive.model.records import Jump, Model
from derive.model.writing import arrow_as_text


@dataclass(frozen=True)
class _Channel:
    """A jump as the template needs it."""

    number: int
    label: str
    base: str  # the partial sum to which `rate` is added
    rate: list[str]  # lines that set `rate`: that of all jumps since `base`
    size: list[str]  # lines that set `size`, against which a negative rate may be mere rounding; none if it has a sign
    target: int
    changes: tuple[tuple[str, int], ...]
    bursts: tuple[tuple[str, int], ...]  # the count, and the index of the batch's mean


@dataclass(frozen=True)
class _Loop:
    name: str
    instant: bool
    branching: tuple[_Channel, ...]  # these leave the state or draw a batch
    staying: tuple[_Channel, ...]
    steps: list[str]  # the lines that carry out a staying jump


class _Writer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.counts = [f"n_{python_name(species.name)}" for species in model.species]
        self.names = rate_names(model.parameters) | dict(zip(model.species, self.counts, strict=True))
        self.written: list[str] = []
        self.means = list(dict.fromkeys(mean for jump in model.jumps for _, mean in jump.bursts))

    def lines(self, variable: str, expression: sp.Basic) -> list[str]:
        block = Block(self.names)
        last = f"{variable} = {block.code(expression)}"
        self.written += [*block.lines, last]
        return [*block.lines, last]

    def channels(self, jumps: list[Jump]) -> Iterator[_Channel]:
        """Neighbours whose rates differ by a constant factor are summed as one, which shortens the chain of additions
        that each event waits for."""
        base, shared, constant = "0.0", None, sp.S.Zero  # from 0.0, no total is -0.0 and no wait -inf
        for at, jump in enumerate(jumps):
            signed = is_signed(self.model, jump)
            own, factor = jump.rate.as_independent(*self.model.species, as_Add=False)
            if at and (signed or factor != shared):
                base, constant = f"sum_{at - 1}", sp.S.Zero
            shared, constant = None if signed else factor, constant + own
            yield _Channel(
                number=self.model.jumps.index(jump) + 1,
                label=arrow_as_text(self.model, jump),
                base=base,
                rate=self.lines("rate", constant * factor),
                size=self.lines("size", magnitude(jump.propensity)) if signed else [],
                target=self.model.states.index(jump.target),
                changes=tuple((count, step) for count, step in zip(self.counts, jump.change, strict=True) if step),
                bursts=tuple((self.counts[species], self.means.index(mean)) for species, mean in jump.bursts),
            )

    def loop(self, state: str) -> _Loop:
        def order(jump: Jump) -> list[bool]:  # rates that are free of the counts come first, and stay out of the loop
            return [jump.rate.has(species) for species in reversed(self.model.species)]

        jumps = sorted(self.model.jumps_from(state), key=order)
        staying = [jump for jump in jumps if jump.target == state and not jump.bursts]
        branching = [jump for jump in jumps if jump not in staying]
        steps = [
            f"{count} = {_stepped(count, [jump.change[at] for jump in staying], len(branching))}"
            for at, count in enumerate(self.counts)
            if any(jump.change[at] for jump in staying)
        ]
        channels = tuple(self.channels(branching + staying))
        return _Loop(state, state in self.model.instant, channels[: len(branching)], channels[len(branching) :], steps)


def _stepped(count: str, changes: list[int], first: int) -> str:
    """The new count, as a staircase in `pick`: the last jump's change, and a riser at each sum where changes differ.

    A choice between a constant and 0 compiles to a mask; nested choices would become branches.
    """
    terms = [(changes[-1], f"{abs(changes[-1])}.0")]
    for at, (before, after) in enumerate(pairwise(changes), first):
        terms.append((before - after, f"where(pick < sum_{at}, {abs(before - after)}.0, 0.0)"))
    return " ".join([count, *(f"{'+' if step > 0 else '-'} {text}" for step, text in terms if step)])


def simulator_source(model: Model) -> str:
    """The definitions of `_simulate` and its kernel."""
    writer = _Writer(model)
    means, loops = [writer.lines("mean", mean) for mean in writer.means], list(map(writer.loop, model.states))
    staging = Block(writer.names, compiled=False)
    stages = [(stage.name, stage.kind, list(map(staging.code, stage.arguments))) for stage in model.measurement]
    return render(
        "simulator.py.jinja",
        counts=writer.counts,
        loads=loads(model, writer.written),
        means=means,
        loops=loops,
        stages=stages,
        staging=loads(model, [*staging.lines, *(code for _, _, codes in stages for code in codes)]) + staging.lines,
        scheme={
            "states": model.states,
            "species": tuple(species.name for species in model.species),
            "first_state": model.states.index(model.timed[0]),
            "observed": tuple(model.species.index(x) if x != 0 else -1 for x in model.observation.counted) or None,
            "jumps": tuple(arrow_as_text(model, jump) for jump in model.jumps),
            "signed": tuple(python_name(parameter.name) for parameter in signed_parameters(model)),
        },
    )


def load_simulator(model: Model) -> ModuleType:
    """A module with the simulator alone, which even a model with no stationary law has."""
    return load_source(with_helpers(simulator_source(model), (), "derive.runtime"), "simulator")
