"""A model's exact simulator (Gillespie's direct method) as straight-line code.

Each state has a loop of its own, with the counts in local variables. The jumps that stay in the state are chosen
without a branch, for a random branch is mispredicted half the time and costs more than the whole event.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType
from typing import NamedTuple

import sympy as sp

from derive.codegen.cancellation import without_cancellation
from derive.codegen.domain import is_signed, magnitude
from derive.codegen.enclosing import Enclosure, saturating
from derive.codegen.graph import ZERO, BasicBlock, CodeNode, binary, call, constant, node, variable
from derive.codegen.helpers import with_helpers
from derive.codegen.loading import load_source
from derive.codegen.lowering import Lowering
from derive.codegen.printing import print_blocks
from derive.codegen.rendering import LocalNames, render
from derive.codegen.routines import inputs
from derive.codegen.scheme import simulated_scheme
from derive.codegen.staging import CAPTURE_STAGE, kind_source
from derive.language.names import python_name
from derive.model.records import Delay, Jump, Model
from derive.model.writing import arrow_as_text

_TEMPLATE = "simulator.py.jinja"
Steps = tuple[tuple[str, int], ...]  # a count, and what is added to it


@dataclass(frozen=True)
class _Event:
    """A jump as the template needs it."""

    number: int
    label: str
    base: str  # the partial sum to which `rate` is added
    rate: BasicBlock  # sets `rate`: that of all jumps since `base`
    size: BasicBlock | None  # sets `size`, against which a negative rate may be mere rounding; None if it has a sign
    target: int
    before_division: Steps
    kept: tuple[tuple[str, BasicBlock], ...]  # the count, and what sets `share`
    changes: Steps
    bursts: tuple[tuple[str, int], ...]  # the count, and the index of the batch's mean


@dataclass(frozen=True)
class _Loop:
    name: str
    instant: bool
    branching: tuple[_Event, ...]  # these leave the state or draw a batch
    staying: tuple[_Event, ...]
    steps: BasicBlock  # carries out a staying jump
    bounds: tuple[
        tuple[int, BasicBlock], ...
    ]  # where rates vary: each jump's number, and what sets `rate` to its bound


class _Batch(NamedTuple):
    block: BasicBlock  # sets `mean`
    varies: bool


class _Delay(NamedTuple):
    number: int
    label: str
    species: str  # its variable
    time: BasicBlock
    changes: Steps


class _KernelParts:
    """Collects the blocks of the kernel."""

    def __init__(self, model: Model) -> None:
        self.model, self.variables, self.head = model, LocalNames(_TEMPLATE), BasicBlock()
        self.counts = [self.variables.new(python_name(species.name)) for species in model.species]
        self.symbols = inputs(model, self.head) | dict(zip(model.species, map(variable, self.counts), strict=True))
        if model.time is not None:
            self.symbols[model.time] = variable("now")
        self.bodies: list[BasicBlock] = []
        self.means = list(dict.fromkeys(mean for jump in model.jumps for _, mean in jump.bursts))

    def block(self, values: dict[str, CodeNode]) -> BasicBlock:
        self.bodies.append(BasicBlock([node("assign", variable(name), value) for name, value in values.items()]))
        return self.bodies[-1]

    def formula(self, name: str, expression: sp.Basic) -> BasicBlock:
        return self.block({name: Lowering(self.symbols)(expression)})

    def varies(self, *expressions: sp.Basic) -> bool:
        return self.model.time is not None and sp.Tuple(*expressions).has(self.model.time)

    def steps(self, changes: Iterable[int]) -> Steps:
        return tuple((count, step) for count, step in zip(self.counts, changes, strict=True) if step)

    def bound(self, jump: Jump) -> BasicBlock:
        window = call("interval_of", variable("now"), variable("later"))
        enclose = Enclosure(Lowering(self.symbols), self.model.time, window)
        return self.block({"rate": call("interval_ends", enclose(saturating(jump.rate, self.model.time))).item(1)})

    def delay(self, number: int, delay: Delay) -> _Delay:
        count, label = self.counts[delay.species], arrow_as_text(self.model, delay)
        time = self.formula(f"delay_{number}", delay.time)
        return _Delay(number, label, count, time, ((count, -1), *self.steps(delay.produced)))

    def events(self, jumps: list[Jump]) -> Iterator[_Event]:
        """Neighbours whose rates differ by a constant factor are summed as one, which shortens the chain of additions
        that each event waits for."""
        base, shared, coefficient = "0.0", None, sp.S.Zero  # from 0.0, no total is -0.0 and no wait -inf
        for at, jump in enumerate(jumps):
            signed = is_signed(self.model, jump)
            own, factor = jump.rate.as_independent(*self.model.species, as_Add=False)
            if at and (signed or factor != shared):
                base, coefficient = f"sum_{at - 1}", sp.S.Zero
            shared, coefficient = None if signed else factor, coefficient + own
            divided = dict(jump.kept)
            lost = [-used if species in divided else 0 for species, used in enumerate(jump.consumed)]
            yield _Event(
                number=self.model.jumps.index(jump) + 1,
                label=arrow_as_text(self.model, jump),
                base=base,
                rate=self.formula("rate", without_cancellation(coefficient * factor)),
                size=self.formula("size", magnitude(jump.propensity)) if signed else None,
                target=self.model.states.index(jump.target),
                before_division=self.steps(lost),
                kept=tuple((self.counts[species], self.formula("share", share)) for species, share in jump.kept),
                changes=self.steps(step - gone for step, gone in zip(jump.change, lost, strict=True)),
                bursts=tuple((self.counts[species], self.means.index(mean)) for species, mean in jump.bursts),
            )

    def loop(self, state: str) -> _Loop:
        def order(jump: Jump) -> list[bool]:  # rates that are free of the counts come first, and stay out of the loop
            return [jump.rate.has(species) for species in reversed(self.model.species)]

        jumps = sorted(self.model.jumps_from(state), key=order)
        staying = [jump for jump in jumps if jump.target == state and not (jump.bursts or jump.kept)]
        branching = [jump for jump in jumps if jump not in staying]
        changes = {count: [jump.change[at] for jump in staying] for at, count in enumerate(self.counts)}
        steps = self.block({count: _stepped(count, x, len(branching)) for count, x in changes.items() if any(x)})
        events = tuple(self.events(branching + staying))
        instant = state in self.model.instant
        is_thinned = not instant and self.varies(*(jump.rate for jump in jumps))
        bounds = tuple((self.model.jumps.index(jump) + 1, self.bound(jump)) for jump in jumps if is_thinned)
        return _Loop(state, instant, events[: len(branching)], events[len(branching) :], steps, bounds)


def _stepped(count: str, changes: list[int], first: int) -> CodeNode:
    """The new count, as a staircase in `pick`: the last jump's change, and a riser at each sum where changes differ.

    A choice between a constant and 0 compiles to a mask; nested choices would become branches.
    """
    total, terms = variable(count), [(changes[-1], constant(float(abs(changes[-1]))))]
    for at, (before, after) in enumerate(pairwise(changes), first):
        is_earlier = binary(variable("pick"), "<", variable(f"sum_{at}"))
        terms.append((before - after, call("where", is_earlier, constant(float(abs(before - after))), ZERO)))
    for step, size in terms:
        if step:
            total = binary(total, "+" if step > 0 else "-", size)
    return total


def simulator_source(model: Model) -> str:
    """The definitions of `_simulate` and its kernel."""
    scheme = simulated_scheme(model)
    parts = _KernelParts(scheme.model)
    means = [_Batch(parts.formula("mean", mean), parts.varies(mean)) for mean in parts.means]
    loops = list(map(parts.loop, scheme.model.states))
    delays = [parts.delay(number, delay) for number, delay in enumerate(scheme.model.delays)]
    return render(
        _TEMPLATE,
        code=print_blocks(parts.variables, parts.head, *parts.bodies),
        head=parts.head,
        counts=parts.counts,
        means=means,
        loops=loops,
        delays=delays,
        varies=model.time is not None,
        kinds={stage.kind: kind_source(stage.kind) for stage in (*model.observation.all_stages, CAPTURE_STAGE)},
        functions=scheme.functions,
        scheme=scheme.fields,
    )


def load_simulator(model: Model) -> ModuleType:
    """A module with the simulator alone, which even a model with no stationary law has."""
    return load_source(with_helpers(simulator_source(model), (), "derive.runtime"), "simulator")
