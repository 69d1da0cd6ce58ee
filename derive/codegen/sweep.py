"""Level elimination: a model's sweep over its levels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import sympy as sp

from derive.codegen.cancellation import without_cancellation
from derive.codegen.domain import CAPTURE, comparison, domain_tests, is_signed, magnitude
from derive.codegen.elimination import DOWN, REWARD, SAME, TRAPPED, UP, Column, Level, Phase, Row, eliminate_level
from derive.codegen.graph import (
    ONE,
    ZERO,
    BasicBlock,
    CodeNode,
    binary,
    call,
    constant,
    element,
    fold,
    node,
    variable,
    walk,
)
from derive.codegen.horizon import has_far_guards, hides_nothing, rate_bounds, truncation_may_mislead
from derive.codegen.lowering import Lowering
from derive.codegen.printing import print_blocks
from derive.codegen.rendering import LocalNames, render
from derive.codegen.routines import inputs
from derive.codegen.thinning import rescaled_jumps
from derive.codegen.ties import with_zeros
from derive.codegen.time_unit import UNIT, in_unit, time_unit
from derive.errors import Unsupported
from derive.measurement.effects import inflations, thinnings
from derive.model.changes import without_bursts
from derive.model.records import Jump, Model
from derive.model.support import closed_class
from derive.model.thresholds import guard_threshold
from derive.runtime.levels.law import SweepLayout
from derive.runtime.levels.workspace import ROOT_ROW

MAX_BATCH = 200
_TEMPLATE = "sweep.py.jinja"
_BUNDLE = 30  # Numba cannot compile a longer tuple in a loop
_SEEN, _UNSEEN, _FAULT = ((REWARD, name) for name in ("seen", "unseen", "fault"))
_THINNING = sp.Dummy("thinning")  # the probability that a molecule is counted
_ZERO, _ONE = variable("zero"), variable("one")  # in the number type of the workspace
Rewards = Mapping[str, sp.Expr] | None
Returns = dict[tuple[Phase, Column], CodeNode]


@dataclass(frozen=True)
class Sweep:
    """The arguments of a `LevelLaw`, and the code that they name."""

    name: str
    code: str
    layout: SweepLayout
    rates: str | None
    rescales: bool


def _step(rows: dict[Phase, Row], source: Phase, target: str, size: int, rate: CodeNode) -> None:
    """Enter a jump. One of several molecules passes through instant phases, a level at a time."""
    if abs(size) > MAX_BATCH:
        raise Unsupported(f"a generated kernel takes fixed batches of up to {MAX_BATCH} molecules, not {abs(size)}")
    left = size - (size > 0) + (size < 0)
    following = (target, left) if left else target
    if size or source != target:
        rows[source].setdefault((UP if size > 0 else DOWN if size else SAME, following), []).append(rate)
    if following not in rows:
        rows[following] = {}
        _step(rows, following, target, left, ONE)


def _has_rare_passages(model: Model) -> bool:
    """Whether the way from one part of the law to another may lead through the far tail."""
    chain = without_bursts(model)
    return not hides_nothing(chain) or truncation_may_mislead(chain) or has_far_guards(model)


def _rate(chain: Model, jump: Jump, lower: Lowering) -> CodeNode:
    """A rate that cancels down to its rounding error is 0, unless it is known to be positive."""
    (count,) = chain.species

    def lowered(formula: sp.Expr) -> CodeNode:
        return lower(in_unit(chain, jump.source, formula) if UNIT in lower.symbols else formula)

    rewritten = replace(jump, propensity=without_cancellation(jump.propensity))
    rate = lowered(with_zeros(rewritten.rate, count))
    if not is_signed(chain, rewritten):
        return rate
    rate = call("rounded_rate", rate, lowered(magnitude(with_zeros(rewritten.propensity, count))))
    basal = jump.propensity.xreplace({count: sp.S.Zero})
    if basal.is_positive and basal != magnitude(jump.propensity).xreplace({count: sp.S.Zero}):
        exact = lowered(with_zeros(replace(jump, propensity=basal).rate, count))
        return call("where", binary(lower(count), "==", ZERO), exact, rate)
    return rate


def _rows(model: Model, block: BasicBlock, lower: Lowering, rewards: Rewards) -> dict[Phase, Row]:
    """The rates out of each phase of one level, and its rewards."""
    chain, scaled = without_bursts(model), rescaled_jumps(model) or ()
    rows: dict[Phase, Row] = {state: {} for state in chain.states}
    for state, observed in zip(chain.states, chain.observation.counted, strict=True):
        if state in chain.timed:
            rows[state][_SEEN if observed != 0 or rewards is not None else _UNSEEN] = [ONE]
        if rewards and state in rewards:
            rows[state][_UNSEEN] = [block.name(lower(rewards[state]), "reward")]
    for jump in chain.jumps:
        rate = _rate(chain, jump, lower)
        if is_signed(chain, jump):
            rows[jump.source].setdefault(_FAULT, []).append(call("unusable", rate))
            rate = call("usable", rate)
        if jump.change[0] < 0 and lower.may_overflow(jump.rate):
            rate = call("flushed", rate)
        if jump in scaled and rewards is None:
            rate = lower(_THINNING) * rate
        _step(rows, jump.source, jump.target, jump.change[0], block.name(rate, "rate"))
    return rows


def _item(name: str, index: int) -> CodeNode:
    return element(f"{name}_{index // _BUNDLE}", index % _BUNDLE)


def _bundle(block: BasicBlock, name: str, values: Iterable[CodeNode]) -> None:
    """Put values into tuples, for `_item`. Numba's time grows with each variable that is assigned in a loop."""
    values = list(values)
    for start in range(0, len(values), _BUNDLE):
        block.assign(variable(f"{name}_{start // _BUNDLE}"), node("tuple", *values[start : start + _BUNDLE]))


def _descent(model: Model, head: BasicBlock, lower: Lowering, rewards: Rewards) -> tuple[BasicBlock, Level]:
    """The body of the loop downwards. `head` sets the returns above the top, where a jump up comes straight back."""
    rates = BasicBlock()
    rows = _rows(model, rates, lower, rewards)
    entries = [*dict.fromkeys(phase for row in rows.values() for kind, phase in row if kind == UP)]
    at_top: Returns = {(entry, (DOWN, entry[0] if isinstance(entry, tuple) else entry)): _ONE for entry in entries}
    while True:  # until a level has no return that the level above lacks
        block = BasicBlock([*rates.steps], {**rates.names})
        above = {key: variable(f"above_{i}") for i, key in enumerate(at_top)}
        level = eliminate_level(block, rows, entries, above)
        if level.returns.keys() <= at_top.keys():
            break
        at_top |= {key: _ZERO for key in level.returns if key not in at_top}
    for slot, gain in enumerate(level.gains.values()):
        block.assign(element("work", f"row + {slot}"), gain)
    carried: Returns = {}
    while True:  # only those returns are carried down that a statement needs, or another carried return
        live = set(walk([*block.live_steps(), *carried.values()]))
        needed = {key: level.returns.get(key, _ZERO) for key in at_top if above[key] in live}
        if needed == carried:
            break
        carried = needed
    block.steps[:0] = [node("assign", above[key], _item("returns", i)) for i, key in enumerate(carried)]
    _bundle(head, "returns", (at_top[key] for key in carried))
    _bundle(block, "returns", (_carried(column, value) for (_, column), value in carried.items()))
    return block, level


def _carried(column: Column, value: CodeNode) -> CodeNode:
    """In the workspace's number type. Of a trap, it matters only whether it can be reached."""
    if column[0] == TRAPPED:
        return call("where", binary(value, ">", ZERO), _ONE, _ZERO)
    return call("cast_like", variable("work"), value)


def _ascent(level: Level) -> dict[str, BasicBlock]:
    """The blocks that set the gains: at the root, when they are rescaled, and from those of the level below."""
    at_root, rescaling, climbing, slots = BasicBlock(), BasicBlock(), BasicBlock(), range(len(level.root))
    _bundle(at_root, "gains", (element("work", f"ROOT_ROW + {i}") for i in slots))
    _bundle(rescaling, "gains", (_item("gains", i) * variable("factor") for i in slots))
    terms = {column: list[CodeNode]() for column in level.root}
    for slot, (entry, column) in enumerate(level.gains):
        terms[column].append(_item("gains", level.root.index((UP, entry))) * element("work", f"row + {slot}"))
    _bundle(climbing, "gains", (climbing.name(fold("+", parts or [_ZERO]), "gain") for parts in terms.values()))
    return {"at_root": at_root, "rescaling": rescaling, "climbing": climbing}


def _head(model: Model, existence: sp.Basic | None) -> tuple[BasicBlock, dict[sp.Basic, CodeNode]]:
    """The block that fills the head of the workspace, and the values that it hands to the levels."""
    block, rescales = BasicBlock(), rescaled_jumps(model) is not None
    lower = Lowering(inputs(model, block))
    tests = domain_tests(model) if rescales else [*domain_tests(model), comparison(CAPTURE, "<=", 1)]
    status = constant("SOLVED")
    if existence not in (None, sp.true):  # it was derived for positive rates
        zeros = [lower(comparison(parameter, "==", 0)) for parameter in model.parameters]
        status = call(
            "where", block.name(fold("|", [lower(existence), *zeros]), "exists"), status, constant("UNSTABLE")
        )
    inflation, kept = sp.S.Zero, sp.S.One
    for dropout in inflations(model.measurement):
        inflation, kept = dropout + (1 - dropout) * inflation, (1 - dropout) * kept
    thinning = block.name(lower(sp.Mul(CAPTURE, *thinnings(model.measurement))), "thinning")
    status = call("where", block.name(lower.all_of(tests), "valid"), status, constant("OUTSIDE_DOMAIN"))
    block.assign(element("work", "HEAD.status"), status)
    block.assign(element("work", "HEAD.kept"), lower(kept))
    block.assign(element("work", "HEAD.inflation"), lower(inflation))
    block.assign(element("work", "HEAD.thinning"), ONE if rescales else thinning)
    if _has_rare_passages(model):
        lower.symbols[UNIT] = block.name(time_unit(without_bursts(model), lower), "unit")
    return block, {**lower.symbols, _THINNING: thinning}


def sweep(model: Model, existence: sp.Basic | None, name: str, rewards: Rewards = None) -> Sweep:
    """With `rewards`, a formula in the count for some states, it is the sweep that `LevelLaw.reward` needs."""
    head, symbols = _head(model, existence)
    descent, level = _descent(model, head, Lowering({**symbols, model.species[0]: variable("count")}), rewards)
    blocks = {"head": head, "descent": descent, **_ascent(level)}
    texts = print_blocks(LocalNames(_TEMPLATE), *blocks.values())
    first_row, width = ROOT_ROW + len(level.root), max(3, len(level.gains))
    gains = {column: _item("gains", i).label for i, column in enumerate(level.root)}
    code = render(
        _TEMPLATE,
        name=name,
        first_row=first_row,
        width=width,
        seen=gains.get(_SEEN, "zero"),
        unseen=gains.get(_UNSEEN),
        fault=gains.get(_FAULT),
        rising=[gain for (kind, _), gain in gains.items() if kind == UP],
        rewarded=rewards is not None,
        **{key: texts[block] for key, block in blocks.items()},
    )
    least = max(
        [closed_class(model).threshold, *(guard_threshold(x, *model.species) for x in (rewards or {}).values())]
    )
    # Below the largest batch, a top level would see no jump end.
    least += max((abs(jump.change[0]) - 1 for jump in model.jumps), default=0)
    chain = without_bursts(model)
    layout, rates = SweepLayout(first_row, width, max(least - 1, 0), truncation_may_mislead(chain)), None
    # A reward with a guard is watched as a jump that changes nothing, so that the top passes that guard too.
    idle = [Jump(state, state, (0,), (0,), x) for state, x in (rewards or {}).items() if x.has(sp.Piecewise)]
    watched = replace(chain, jumps=(*chain.jumps, *idle))
    if not hides_nothing(watched):
        rates = f"{name}_rates"
        scan, jumps = rate_bounds(watched, rates)
        layout = layout._replace(states=len(chain.states), instant_states=len(chain.instant), jumps=jumps)
        code = f"{code}\n\n{scan}"
    return Sweep(name, code, layout, rates, rescaled_jumps(model) is not None)
