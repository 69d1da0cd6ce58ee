"""Whether a model's switching ignores the counts and its molecules act alone; if so, its reactions by role."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from derive.model.records import Before, Delay, Jump, Model
from derive.runtime.characteristics.scheme import RateTables

MAX_STATES, MAX_SPECIES, MAX_CHANNELS = 48, 24, 6


class NotIndependent(Exception):
    pass


class _JumpKey(NamedTuple):
    source: str
    target: str
    made: tuple[
        tuple[int, bool], ...
    ]  # for each molecule or geometric batch: its species, and whether it is the latter
    number: int  # among those that are otherwise alike


@dataclass(frozen=True)
class _Phase:
    """Species are numbered among those that matter, and their number stands for none."""

    jumps: dict[_JumpKey, tuple[sp.Expr, tuple[sp.Expr, ...]]]  # the rate, and the mean of each thing made
    moves: dict[tuple[int, int], sp.Expr]  # the rate at which one molecule goes from species to species
    delays: dict[int, tuple[int, sp.Expr]]  # the successor, and the time


@dataclass(frozen=True)
class IndependentModel:
    scheme: RateTables
    states: tuple[int, ...]  # the model's index of each of the scheme's
    species: tuple[int, ...]
    now: tuple[sp.Expr, ...]  # the values of each phase, in the scheme's order
    before: tuple[sp.Expr, ...]


class Translation(NamedTuple):
    """Single templates are made at a constant rate, and each makes single products. Both decay."""

    rates: tuple[sp.Expr, sp.Expr, sp.Expr, sp.Expr]  # synthesis and decay of the template, then of the product
    channels: tuple[int, ...]  # 0 for the one that counts the template, 1 for the product's


def _phases(model: Model) -> list[Model]:
    return [model, model.until_time_zero()] if isinstance(model.start, Before) else [model]


def _acts_on(jump: Jump, species: list[int]) -> bool:
    touched = {j for j, _ in jump.bursts + jump.kept} | {j for j, step in enumerate(jump.change) if step}
    return jump.source != jump.target or not touched.isdisjoint(species)


def _counted(model: Model) -> list[list[int]]:
    """The species of each channel."""
    channels = []
    for channel in model.observation.channels:
        sums = {counted for state, counted in zip(model.states, channel.counted, strict=True) if state in model.timed}
        terms = sp.Add.make_args(sums.pop())
        if sums or not set(terms) <= set(model.species):
            raise NotIndependent
        channels.append([model.species.index(term) for term in terms])
    return channels


def _species_that_matter(model: Model) -> list[int]:
    """Those that are counted, and all that bear on them or on the promoter."""
    found, known = {j for channel in _counted(model) for j in channel}, list[int]()
    while known != sorted(found):
        known = sorted(found)
        for phase in _phases(model):
            rates = sp.Tuple(*(jump.rate for jump in phase.jumps if _acts_on(jump, known))).free_symbols
            found |= {j for j, count in enumerate(model.species) if count in rates}
            found |= {delay.species for delay in phase.delays if any(delay.produced[j] for j in known)}
    return known


def _single(counts: tuple[int, ...], species: list[int]) -> int:
    """Which one molecule these are."""
    molecules = [i for i, j in enumerate(species) for _ in range(counts[j])]
    if len(molecules) > 1:
        raise NotIndependent
    return molecules[0] if molecules else len(species)


def _rate_of_one(model: Model, jump: Jump, count: sp.Expr) -> sp.Expr:
    each = jump.propensity / count
    if each.has(*model.species) or jump.guard.has(*model.species):
        raise NotIndependent
    return each if jump.guard is sp.true else sp.Piecewise((each, jump.guard), (0, True))


def _delays(delays: tuple[Delay, ...], species: list[int]) -> dict[int, tuple[int, sp.Expr]]:
    found = {species.index(x.species): (_single(x.produced, species), x.time) for x in delays if x.species in species}
    ends = set(found)
    for _ in found:
        ends = {found[j][0] for j in ends} & found.keys()
    if ends:  # a cycle
        raise NotIndependent
    return found


def _phase(model: Model, species: list[int]) -> _Phase:
    jumps, seen = {}, Counter[object]()
    moves: dict[str, dict[tuple[int, int], sp.Expr]] = {state: {} for state in model.states}
    for jump in (jump for jump in model.jumps if _acts_on(jump, species)):
        bursts = [(species.index(j), mean) for j, mean in jump.bursts if j in species]
        source = _single(jump.consumed, species)
        if any(j in species for j, _ in jump.kept) or (
            source < len(species) and (bursts or jump.source != jump.target)
        ):
            raise NotIndependent
        if source < len(species):
            move, rate = (
                (source, _single(jump.produced, species)),
                _rate_of_one(model, jump, model.species[species[source]]),
            )
            moves[jump.source][move] = moves[jump.source].get(move, 0) + rate
            continue
        fixed = [(i, sp.S.One) for i, j in enumerate(species) for _ in range(jump.produced[j])]
        shape = (jump.source, jump.target, (*((i, False) for i, _ in fixed), *((i, True) for i, _ in bursts)))
        jumps[_JumpKey(*shape, seen[shape])] = _rate_of_one(model, jump, sp.S.One), tuple(x for _, x in fixed + bursts)
        seen[shape] += 1
    common, delays = moves[model.timed[0]], _delays(model.delays, species)
    if any(moves[state] != ({} if state in model.instant else common) for state in model.states):
        raise NotIndependent
    return _Phase(jumps, common, delays)


def independent_model(model: Model) -> IndependentModel | None:
    """Of a model with one copy and rates that are constant in time, but for a change at time 0."""
    try:
        counted, species = _counted(model), _species_that_matter(model)
        phases = [_phase(phase, species) for phase in _phases(model)]
    except NotIndependent:
        return None
    if len(model.states) > MAX_STATES or len(species) > MAX_SPECIES or not 0 < len(counted) <= MAX_CHANNELS:
        return None
    keys = sorted(dict.fromkeys(key for phase in phases for key in phase.jumps), key=lambda key: not key.made)
    moves, delays = sorted({move for phase in phases for move in phase.moves}), phases[0].delays
    active = {state for key in keys if key.made for state in (key.source, key.target)} or {model.states[-1]}
    states = sorted(model.states, key=lambda state: state in active)
    scheme = RateTables(
        instant=tuple(state in model.instant for state in states),
        active=len(active),
        jumps=tuple((states.index(key.source), states.index(key.target), key.made) for key in keys),
        moves=tuple(moves),
        species=tuple(
            (sum(1 << c for c, channel in enumerate(counted) if j in channel), delays[i][0] if i in delays else -1)
            for i, j in enumerate(species)
        ),
        channels=len(counted),
    )
    if scheme.late >= 0 and (len(delays) > 1 or scheme.late in scheme.feeders):
        return None

    def values(phase: _Phase) -> tuple[sp.Expr, ...]:
        jumps = [phase.jumps.get(key, (sp.S.Zero, (sp.S.Zero,) * len(key.made))) for key in keys]
        return (
            *(rate for rate, _ in jumps),
            *(mean for _, means in jumps for mean in means),
            *(phase.moves.get(move, sp.S.Zero) for move in moves),
            *(phase.delays[i][1] if i in delays else sp.S.Zero for i in range(len(species))),
        )

    order = tuple(map(model.states.index, states))
    return IndependentModel(scheme, order, tuple(species), values(phases[0]), values(phases[-1]))


def translation(model: Model) -> Translation | None:
    try:
        counted, species = _counted(model), _species_that_matter(model)
        if len(model.states) > 1 or len(species) != 2 or model.delays:
            return None
        jumps = [jump for jump in model.jumps if _acts_on(jump, species)]
        made = [j for jump in jumps if not jump.rate.has(*model.species) for j in species if jump.change[j] > 0]
        pair = species if made[:1] == species[:1] else species[::-1]
        template, product = (model.species[j] for j in pair)
        roles = {(1, 0): sp.S.One, (-1, 0): template, (0, 1): template, (0, -1): product}
        rates = dict.fromkeys(roles, sp.S.Zero)
        for jump in jumps:
            step = (jump.change[pair[0]], jump.change[pair[1]])
            if step not in roles or jump.bursts or jump.kept:
                return None
            rates[step] += _rate_of_one(model, jump, roles[step])
    except NotIndependent:
        return None
    channels = tuple(pair.index(j) for channel in counted for j in channel)
    if not len(channels) == len(set(channels)) == len(counted):
        return None
    return Translation((rates[1, 0], rates[-1, 0], rates[0, 1], rates[0, -1]), channels)
