"""A numeric model as elementary reactions between numbered states: no copies, and no random batches."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import sympy as sp

from derive.language.quantities import WHOLE, Label
from derive.model.records import Before, Jump, Model, Start
from derive.reference.limits import MAX_STATES, Undecided

Counts = tuple[int, ...]


@dataclass(frozen=True)
class Reaction:
    """It takes `consumed`, then keeps each molecule of one species with some chance, then adds `produced`."""

    source: int
    target: int
    consumed: Counts
    produced: Counts
    rate: sp.Expr
    origin: str = ""
    kept: tuple[int, sp.Expr] | None = None

    @property
    def change(self) -> Counts:
        return tuple(made - used for made, used in zip(self.produced, self.consumed, strict=True))


@dataclass(frozen=True)
class Network:
    """With one copy of the gene, the states and the reactions begin with the model's own, in order."""

    species: tuple[sp.Symbol, ...]
    occupied: tuple[tuple[str, ...], ...]  # for each state, the model's states that the copies are in
    timed: tuple[bool, ...]
    reactions: tuple[Reaction, ...]
    absent: frozenset[int] = frozenset()  # species whose count is 0 throughout
    stops: tuple[sp.Basic, ...] = ()  # for each state, a condition on the counts under which the process ends

    @property
    def stop_marks(self) -> list[sp.Expr]:
        """For each state a function of the counts, which is 1 where the process ends and else 0."""
        return [sp.Piecewise((1, test), (0, True)) for test in self.stops]

    @property
    def present(self) -> list[int]:
        return [index for index in range(len(self.species)) if index not in self.absent]

    def removes(self, index: int, outright: bool = True) -> bool:
        """Whether each molecule of a species goes at a constant rate in every timed state; `outright`, into nothing."""
        decays = (x for x in self.reactions if x.change[index] < 0 and not (outright and any(x.produced)))
        states = {x.source for x in decays if (rate := x.rate / self.species[index]).is_number and rate.is_positive}
        return states >= {state for state, timed in enumerate(self.timed) if timed}

    def shares(self, label: Label) -> list[sp.Rational]:
        """For each state, the share of the copies that are in the model's state of this name."""
        return [
            sp.S.One if label == WHOLE else sp.Rational(each.count(label.name), len(each)) for each in self.occupied
        ]

    def entries(self, label: Label) -> Iterator[tuple[int, sp.Rational]]:
        """The reactions by which a copy enters that state, each with the share of one copy."""
        shares = self.shares(label)
        for index, reaction in enumerate(self.reactions):
            if (gain := shares[reaction.target] - shares[reaction.source]) > 0:
                yield index, gain

    def start(self, model: Model) -> dict[tuple[int, Counts], sp.Expr]:
        """The probability of each state and counts at time 0. Each copy draws its state for itself."""
        start = model.initial
        assert isinstance(start, Start)
        counts = tuple(0 if index in self.absent else int(count) for index, count in enumerate(start.counts))
        found = {}
        for state, names in enumerate(_occupancies(model)):
            weight = sp.Integer(math.factorial(len(names)))
            for name in set(names):
                weight *= start.weights[model.states.index(name)] ** names.count(name) / math.factorial(
                    names.count(name)
                )
            if weight != 0:
                found[state, counts] = weight
        return found

    def substituted(self, symbol: sp.Symbol | None, value: sp.Expr) -> "Network":
        if symbol is None:
            return self
        return replace(self, reactions=tuple(replace(x, rate=x.rate.xreplace({symbol: value})) for x in self.reactions))


def network_of(model: Model, absent: Iterable[int] = ()) -> Network:
    """A batch of mean h is made in a new instant state, which adds a molecule with chance h/(1 + h) or else is left.

    Where a jump thins several species, each after the first has an instant state too.
    """
    occupied = _occupancies(model)
    numbers = {names: state for state, names in enumerate(occupied)}
    timed = [not set(names) & set(model.instant) for names in occupied]
    nothing = (0,) * len(model.species)
    added: dict[object, int] = {}
    inside: list[Reaction] = []

    def new_state(key: object, target: int) -> int:
        added[key] = len(occupied)
        occupied.append(occupied[target])
        timed.append(False)
        return added[key]

    def batches(jump: Jump, bursts: tuple[tuple[int, sp.Expr], ...], target: int) -> int:
        if bursts and (bursts, target) not in added:
            (species, mean), onward = bursts[0], batches(jump, bursts[1:], target)
            state, molecule = new_state((bursts, target), target), (*nothing[:species], 1, *nothing[species + 1 :])
            inside.append(Reaction(state, state, nothing, molecule, mean / (1 + mean), jump.origin))
            inside.append(Reaction(state, onward, nothing, nothing, 1 / (1 + mean), jump.origin))
        return added[bursts, target] if bursts else target

    def reaction(jump: Jump, source: int, target: int, copies: int) -> Reaction:
        target, produced = batches(jump, jump.bursts, target), jump.produced
        for kept in jump.kept[1:]:
            if (key := (kept, produced, target)) not in added:
                inside.append(Reaction(new_state(key, target), target, nothing, produced, sp.S.One, jump.origin, kept))
            target, produced = added[key], nothing
        rate = jump.rate if copies == 1 else copies * jump.rate
        return Reaction(source, target, jump.consumed, produced, rate, jump.origin, jump.kept[0] if jump.kept else None)

    own = []
    for jump in model.jumps:
        for names, source in numbers.items():
            # While a copy is in an instant state, nothing else happens.
            waiting = [name for name in names if name in model.instant][:1]
            copies = (waiting or names if model.is_per_copy(jump) else waiting or names[:1]).count(jump.source)
            if copies:
                after = [*names, jump.target]
                after.remove(jump.source)
                own.append(reaction(jump, source, numbers[tuple(sorted(after, key=model.states.index))], copies))
    return Network(model.species, tuple(occupied), tuple(timed), (*own, *inside), frozenset(absent))


def _occupancies(model: Model) -> list[tuple[str, ...]]:
    if model.copies > 1 and math.comb(len(model.states) + model.copies - 1, model.copies) > MAX_STATES:
        raise Undecided(f"the copies have more than {MAX_STATES} joint states, the limit of the reference")
    return list(itertools.combinations_with_replacement(model.states, model.copies))


def influences(model: Model, wanted: Iterable[sp.Symbol]) -> frozenset[int]:
    """These species, and all that act on them or on the state."""
    earlier = model.start.jumps if isinstance(model.start, Before) else ()
    needed, known = {model.species.index(count) for count in wanted}, None
    while needed != known:
        known = set(needed)
        for jump in (*model.jumps, *earlier):
            if jump.source != jump.target or changed_species(jump) & known:
                needed |= read_species(model, jump)
        needed |= {delay.species for delay in model.delays if any(delay.produced[index] for index in known)}
    return frozenset(needed)


def changed_species(jump: Jump) -> set[int]:
    return {index for index, by in enumerate(jump.change) if by} | {index for index, _ in jump.bursts + jump.kept}


def read_species(model: Model, jump: Jump) -> set[int]:
    symbols = jump.propensity.free_symbols | jump.guard.free_symbols
    return {index for index, count in enumerate(model.species) if count in symbols}


def restricted(model: Model, needed: frozenset[int]) -> Model:
    """With no molecule of any other species. The law of the needed ones stays, if they hold all their `influences`."""

    def only(counts: Counts) -> Counts:
        return tuple(count if index in needed else 0 for index, count in enumerate(counts))

    def jumps(written: tuple[Jump, ...]) -> tuple[Jump, ...]:
        return tuple(
            replace(
                jump,
                consumed=only(jump.consumed),
                produced=only(jump.produced),
                bursts=tuple(burst for burst in jump.bursts if burst[0] in needed),
                kept=tuple(kept for kept in jump.kept if kept[0] in needed),
                propensity=jump.propensity / (model.copies if becomes_copied(jump) else 1),
            )
            for jump in written
            if jump.source != jump.target or changed_species(jump) & needed
        )

    def becomes_copied(jump: Jump) -> bool:
        return not (model.is_per_copy(jump) or any(only(jump.consumed)) or needed & dict(jump.kept).keys())

    start = model.start
    if isinstance(start, Before):
        start = replace(start, jumps=jumps(start.jumps), delays=tuple(x for x in start.delays if x.species in needed))
    delays = tuple(replace(delay, produced=only(delay.produced)) for delay in model.delays if delay.species in needed)
    return replace(model, jumps=jumps(model.jumps), delays=delays, start=start)
