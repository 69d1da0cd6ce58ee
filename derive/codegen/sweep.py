"""The general route: a model's sweep over its levels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import sympy as sp

from derive.codegen.domain import CAPTURE, comparison, domain_tests, is_signed, magnitude
from derive.codegen.elimination import (
    DOWN,
    REWARD,
    SAME,
    TRAPPED,
    UP,
    Column,
    Level,
    Phase,
    Row,
    eliminate_level,
    product,
)
from derive.codegen.horizon import hides_nothing, rate_bounds, truncation_may_mislead
from derive.codegen.printing import Block, rate_names, words
from derive.codegen.rendering import render
from derive.codegen.routines import loads
from derive.codegen.thinning import rescaled_jumps
from derive.codegen.time_unit import UNIT, in_unit, unit_line
from derive.errors import Unsupported
from derive.measurement.effects import inflations, thinnings
from derive.model.changes import without_bursts
from derive.model.records import Jump, Model
from derive.model.support import closed_class
from derive.model.thresholds import guard_threshold
from derive.runtime.levels.sweep import ROOT_ROW

MAX_BATCH = 200
_NEAR_GUARDS = 4
_BUNDLE = 30  # Numba cannot compile a longer tuple in a loop
_SEEN, _UNSEEN, _FAULT = ((REWARD, name) for name in ("seen", "unseen", "fault"))


@dataclass(frozen=True)
class Sweep:
    """The arguments of a `LevelLaw`, and the code that they name."""

    name: str
    code: str
    layout: tuple[int, ...]
    rates: str | None
    rescales: bool


def _step(rows: dict[Phase, Row], source: Phase, target: str, size: int, rate: str) -> None:
    """Enter a jump. One of several molecules passes through instant phases, a level at a time."""
    if abs(size) > MAX_BATCH:
        raise Unsupported(f"a generated kernel takes fixed batches of up to {MAX_BATCH} molecules, not {abs(size)}")
    left = size - (size > 0) + (size < 0)
    following = (target, left) if left else target
    if size or source != target:
        rows[source].setdefault((UP if size > 0 else DOWN if size else SAME, following), []).append(rate)
    if following not in rows:
        rows[following] = {}
        _step(rows, following, target, left, "1.0")


def _has_rare_passages(model: Model) -> bool:
    """Whether the way from one part of the law to another may lead through the far tail."""
    chain = without_bursts(model)
    return not hides_nothing(chain) or truncation_may_mislead(chain) or closed_class(model).threshold > _NEAR_GUARDS


def _rows(model: Model, block: Block, rewards: Mapping[str, sp.Expr] | None) -> dict[Phase, Row]:
    chain, scaled = without_bursts(model), rescaled_jumps(model) or ()
    rows: dict[Phase, Row] = {state: {} for state in chain.states}
    for state, observed in zip(chain.states, chain.observation.counted, strict=True):
        if state in chain.timed:
            rows[state][_SEEN if observed != 0 or rewards is not None else _UNSEEN] = ["1.0"]
        if rewards and state in rewards:
            rows[state][_UNSEEN] = [block.name(block.code(rewards[state]), "reward")]
    own_unit = _has_rare_passages(model)
    for jump in chain.jumps:
        formula, size = (
            in_unit(chain, jump.source, x) if own_unit else x for x in (jump.rate, magnitude(jump.propensity))
        )
        rate = block.name(block.code(formula), "rate")
        if is_signed(chain, jump):
            rate = block.name(f"rounded_rate({rate}, {block.code(size)})", "rate")
            rows[jump.source].setdefault(_FAULT, []).append(f"unusable({rate})")
            rate = block.name(f"usable({rate})", "rate")
        if jump.change[0] < 0 and block.may_overflow(jump.rate):
            rate = block.name(f"flushed({rate})", "rate")
        if jump in scaled and rewards is None:
            rate = block.name(f"chance * {rate}", "rate")
        _step(rows, jump.source, jump.target, jump.change[0], rate)
    return rows


def _level(model: Model, rewards: Mapping[str, sp.Expr] | None) -> tuple[Block, Level, dict[tuple[Phase, Column], str]]:
    """One level's code, its results, and the returns above the top, where a jump up comes straight back."""
    start: dict[tuple[Phase, Column], str] = {}
    while True:
        block = Block({**rate_names(model.parameters), model.species[0]: "count", UNIT: "unit"})
        rows = _rows(model, block, rewards)
        entries = [*dict.fromkeys(phase for row in rows.values() for kind, phase in row if kind == UP)]
        start = start or {(entry, (DOWN, entry[0] if isinstance(entry, tuple) else entry)): "one" for entry in entries}
        level = eliminate_level(block, rows, entries, {key: f"above_{i}" for i, key in enumerate(start)})
        if level.returns.keys() <= start.keys():
            return block, level, start
        start |= {key: "zero" for key in level.returns if key not in start}


def _item(name: str, index: int) -> str:
    return f"{name}s_{index // _BUNDLE}[{index % _BUNDLE}]"


def _bundled(name: str, values: Iterable[str]) -> list[str]:
    """The lines that put values into tuples. Numba's time grows with each variable that is assigned in a loop."""
    lines, values = [], list(values)
    for start in range(0, len(values), _BUNDLE):
        lines += [f"{name}s_{start // _BUNDLE} = (", *(f"    {x}," for x in values[start : start + _BUNDLE]), ")"]
    return lines


def _carrying(block: Block, level: Level, start: dict[tuple[Phase, Column], str]) -> tuple[list[str], ...]:
    """The level's lines, and the first and the next values of those returns that the level below uses."""
    names, used = {key: f"above_{i}" for i, key in enumerate(start)}, list[tuple[Phase, Column]]()
    while True:
        values = [level.returns.get(key, "zero") for key in used]
        lines = block.needed([*level.gains.values(), *values])
        mentioned = words([*lines, *level.gains.values(), *values])
        if (wanted := [key for key in start if names[key] in mentioned]) == used:
            break
        used = wanted
    carried = [
        f"where({value} > 0.0, one, zero)" if key[1][0] == TRAPPED else f"cast_like(work, {value})"
        for key, value in zip(used, values, strict=True)
    ]
    return (
        [*(f"{names[key]} = {_item('return', i)}" for i, key in enumerate(used)), *lines],
        [start[key] for key in used],
        carried,
    )


def _climb(level: Level) -> tuple[list[str], list[str]]:
    """The lines that give a level's gains from those of the level below, and their values."""
    block, terms = Block({}, prefix="next"), {column: list[str]() for column in level.root}
    for slot, (entry, column) in enumerate(level.gains):
        terms[column].append(product(_item("gain", level.root.index((UP, entry))), f"work[row + {slot}]"))
    values = [block.name(block.total(parts)) if parts else "zero" for parts in terms.values()]
    return block.lines, values


def _head(model: Model, existence: sp.Basic | None, rewards: Mapping[str, sp.Expr] | None) -> list[str]:
    block, rescales = Block({**rate_names(model.parameters), CAPTURE: "capture"}, prefix="fixed"), rescaled_jumps(model)
    tests = domain_tests(model) + [comparison(CAPTURE, "<=", 1)] * (rescales is None)
    refusal = "SOLVED"
    if existence not in (None, sp.true):  # it was derived for positive rates
        silent = [block.code(comparison(parameter, "==", 0)) for parameter in model.parameters]
        exists = block.chain(f"({block.code(existence)})", (f"| ({test})" for test in silent))
        refusal = f"where({block.name(exists)}, SOLVED, UNSTABLE)"
    inflation, kept = sp.S.Zero, sp.S.One
    for chance in inflations(model.measurement):
        inflation, kept = chance + (1 - chance) * inflation, (1 - chance) * kept
    chance = block.code(sp.Mul(CAPTURE, *thinnings(model.measurement)))
    values = {
        "work[HEAD.status]": f"where({block.all_of(tests)}, {refusal}, OUTSIDE_DOMAIN)",
        "work[HEAD.kept]": block.code(kept),
        "work[HEAD.inflation]": block.code(inflation),
        "work[HEAD.thinning]": chance if rescales is None else "1.0",
        **({"chance": chance} if rescales and rewards is None else {}),
    }
    if _has_rare_passages(model):
        block.lines.append(unit_line(without_bursts(model), block))
    return [*block.lines, *(f"{place} = {value}" for place, value in values.items())]


def sweep(model: Model, existence: sp.Basic | None, name: str, rewards: Mapping[str, sp.Expr] | None = None) -> Sweep:
    """With `rewards`, a formula in the count for some states, it is the sweep that `LevelLaw.reward` needs."""
    block, level, returns = _level(model, rewards)
    lines, start, carried = _carrying(block, level, returns)
    head, (climbing, gains) = _head(model, existence, rewards), _climb(level)
    first_row, width = ROOT_ROW + len(level.root), max(3, len(level.gains))
    position = {column[1]: _item("gain", i) for i, column in enumerate(level.root) if column[0] == REWARD}
    rising = [_item("gain", i) for i, column in enumerate(level.root) if column[0] == UP]
    code = render(
        "sweep.py.jinja",
        name=name,
        head=[*loads(model, [*head, *lines]), *head],
        first_row=first_row,
        width=width,
        start=_bundled("return", start),
        level=lines,
        carried=_bundled("return", carried),
        stored=list(level.gains.values()),
        seen=position.get("seen", "zero"),
        unseen=position.get("unseen"),
        rewarded=rewards is not None,
        fault=position.get("fault"),
        flux=" + ".join(rising) or "zero",
        at_root=_bundled("gain", (f"work[ROOT_ROW + {i}]" for i in range(len(gains)))),
        rescaling=_bundled("gain", (f"{_item('gain', i)} * factor" for i in range(len(gains)))),
        climbing=[*climbing, *_bundled("gain", gains)],
    )
    least = max(
        [closed_class(model).threshold, *(guard_threshold(x, *model.species) for x in (rewards or {}).values())]
    )
    # Below the largest batch, a top level would see no jump end.
    least += max((abs(jump.change[0]) - 1 for jump in model.jumps), default=0)
    chain = without_bursts(model)
    layout, rates = [first_row, width, max(least - 1, 0), int(truncation_may_mislead(chain))], None
    # A reward with a guard is watched as a jump that changes nothing, so that the top passes that guard too.
    idle = [Jump(state, state, (0,), (0,), x) for state, x in (rewards or {}).items() if x.has(sp.Piecewise)]
    watched = replace(chain, jumps=(*chain.jumps, *idle))
    if not hides_nothing(watched):
        rates = f"{name}_rates"
        scan, table = rate_bounds(watched, rates)
        code, layout = f"{code}\n\n{scan}", layout + table
    return Sweep(name, code, tuple(layout), rates, rescaled_jumps(model) is not None)
