"""A model's reactions as the tables and formulas of the general route."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import sympy as sp
from sympy.core.relational import Relational

from derive.codegen.cancellation import without_cancellation
from derive.codegen.formulas import Formulas
from derive.codegen.printing import called, listing
from derive.codegen.ties import with_zeros
from derive.model.changes import without_bursts
from derive.model.records import Feature, Jump, Model

_KINKS = (Relational, sp.floor, sp.Abs, sp.Min, sp.Max)


def _in_steps(model: Model) -> Model:
    """With instant states, so that a jump thins at most one species, and does so after its fixed changes."""
    nothing, jumps, added = (0,) * len(model.species), [], list[str]()
    for jump in model.jumps:
        while len(jump.kept) > 1 or (jump.kept and jump.produced[jump.kept[0][0]]):
            added.append(f"division {len(added) + 1}")
            jumps.append(replace(jump, target=added[-1], produced=nothing, bursts=(), kept=jump.kept[:1]))
            jump = Jump(
                added[-1], jump.target, nothing, jump.produced, sp.S.One, bursts=jump.bursts, kept=jump.kept[1:]
            )
        jumps.append(jump)
    return replace(model, states=(*model.states, *added), instant=(*model.instant, *added), jumps=tuple(jumps))


def _rate(model: Model, jump: Jump) -> sp.Expr:
    rate = replace(jump, propensity=without_cancellation(jump.propensity)).rate
    for count in model.species:
        rate = with_zeros(rate, count)
    return rate


def _acts_alone(model: Model, jump: Jump) -> bool:
    """Whether a rate is constant, or is in proportion to one count and takes no other molecule and changes no state."""
    counts = [count for count in model.species if jump.rate.has(count)]
    if len(counts) != 1:
        return not counts
    stays = jump.source == jump.target and jump.source in model.timed
    return stays and sum(jump.consumed) <= 1 and not (jump.rate / counts[0]).has(*counts)


def is_linear(model: Model) -> bool:
    return all(_acts_alone(model, jump) for jump in model.jumps)


def _switches(part: sp.Basic) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Where a part of a rate jumps or has a corner: what changes there, and a smooth function that makes it change."""
    if isinstance(part, sp.floor):
        yield sp.floor(part.args[0], evaluate=False), part.args[0]
        return
    pairs = [(part.args[0], 0)] if isinstance(part, sp.Abs) else sp.utilities.subsets(part.args, 2)
    for left, right in pairs:
        yield sp.Piecewise((1, sp.Lt(left, right, evaluate=False)), (0, True), evaluate=False), left - right


def _guards(model: Model, rates: sp.Tuple) -> Iterator[sp.Expr]:
    """Functions of the counts whose signs decide where a rate is 0. Each is simple, where a rate may hide a window."""
    for part in sp.ordered(x for x in rates.atoms(*_KINKS, sp.Add) if x.has(*model.species)):
        if not isinstance(part, sp.Add):
            for _, level in _switches(part):
                yield from (level, level - 1) if isinstance(part, sp.floor) else (level,)
        elif any(term.could_extract_minus_sign() for term in part.args):
            yield part


def _shapes(part: sp.Basic) -> Iterator[sp.Expr]:
    """Functions whose zeros and turning points show where this part of a rate may change within a short time."""
    if isinstance(part, Relational):
        yield part.lhs - part.rhs
    elif isinstance(part, sp.Add):  # where a term takes over from the others, or cancels them
        yield from (part, *(part - 2 * term for term in part.args))
    elif isinstance(part, sp.Pow | sp.Function) and not isinstance(part, sp.Piecewise):
        yield from part.args
        if isinstance(part, sp.Pow) and not part.exp.is_number:
            yield from _shapes(sp.exp(part.exp * sp.log(part.base), evaluate=False))
        if isinstance(part, sp.exp | sp.tanh | sp.erf | sp.cosh | sp.sinh):
            yield from (part.args[0] - 1, part.args[0] + 1)


def _landmarks(model: Model, rates: sp.Tuple) -> tuple[list[sp.Basic], list[sp.Basic]]:
    """The shapes and the half turns. Of those that differ by count, only what a function is applied to is kept:
    that finds a pulse, and the others would cut an ordinary rate at many times."""

    def of_time(parts: Iterable[sp.Basic]) -> list[sp.Basic]:
        return list(sp.ordered({x for x in parts if x.has(model.time)} - {model.time}))

    def is_kept(part: sp.Basic, shape: sp.Basic) -> bool:
        is_own = isinstance(part, Relational) or (shape in part.args and not isinstance(part, sp.Add))
        return isinstance(shape, sp.Expr) and (is_own or not shape.has(*model.species))

    parts = [x for x in sp.preorder_traversal(rates) if x.has(model.time)]
    shapes = of_time(shape for part in parts for shape in _shapes(part) if is_kept(part, shape))
    waves = (x for x in rates.atoms(sp.sin, sp.cos) if not x.has(*model.species) or sp.Tuple(*shapes).has(x))
    peaks = (x.args[0] / sp.pi + (sp.S.Half if isinstance(x, sp.sin) else 0) for x in waves)
    return shapes, of_time(sp.floor(x, evaluate=False) for x in peaks)


def _schedule(model: Model, rates: sp.Tuple, formulas: Formulas) -> str:
    timed = [x for x in sp.ordered(rates.atoms(*_KINKS)) if x.has(model.time)]
    switches = [pair for x in timed for pair in _switches(x)]
    hidden = {
        x: sp.Dummy() > 1 if x.is_Relational else sp.Dummy() for x in timed if isinstance(x, Relational | sp.floor)
    }
    shapes, half_turns = _landmarks(model, rates)
    lists = {
        "_switches": [jumping for jumping, _ in switches],
        "_switch_levels": [level for _, level in switches],
        "_rate_shapes": shapes,
        "_half_turns": half_turns,
    }
    counts = [count for count in model.species if any(x.has(count) for x in (*timed, *shapes, *half_turns))]
    in_time = [formulas.listed(name, [*model.parameters, model.time, *counts], x) for name, x in lists.items()]
    fields = [
        called("TimeFormulas", [*in_time, f"species={tuple(map(model.species.index, counts))}"]),
        f"is_smooth={rates.xreplace(hidden).has(model.time)}",
    ]
    return f"{called('Schedule', fields)}.evolve"


def box_route(model: Model, formulas: Formulas) -> str:
    """The code of a `BoxRoute`, for a model with no start, stages or extrinsic variables of its own."""
    model.require_only(Feature.VARYING, Feature.DIVISION, what="the general numerical route")
    chain = without_bursts(_in_steps(model))
    rates = sp.Tuple(*(_rate(chain, jump) for jump in chain.jumps), *(p for jump in chain.jumps for _, p in jump.kept))
    moves = []
    for jump in chain.jumps:
        fields = chain.states.index(jump.source), chain.states.index(jump.target), jump.change
        moves.append(f"Move{(*fields, *(species for species, _ in jump.kept))}")
    arguments = [*model.parameters, model.time or sp.Dummy("time"), *model.species]
    network = [
        repr(tuple(state in chain.timed for state in chain.states)),
        listing(moves),
        formulas.listed("_move_rates", arguments, rates),
        formulas.listed("_guards", arguments, dict.fromkeys(_guards(model, rates))),
        f"is_linear={is_linear(model)}",
    ]
    channels = [f"Counted({x.counted_among(model.species)}, {x.hidden_states})" for x in model.observation.channels]
    evolve = [_schedule(model, rates, formulas)] if Feature.VARYING in model.features else []
    return called("BoxRoute", [called("Network", network), listing(channels), *evolve])
