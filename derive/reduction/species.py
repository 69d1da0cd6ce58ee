"""A short-lived species is replaced by the burst that one of its molecules makes."""

from dataclasses import dataclass, field, replace

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.graphs import reached
from derive.errors import Unsupported
from derive.master.instants import followed_by
from derive.model.changes import without_bursts
from derive.model.marginals import with_species
from derive.model.records import Jump, Model, Start
from derive.reduction.states import fast_classes, moved_start

MAX_PHASES = 64


def short_lived(model: Model, fast: list[Jump]) -> list[int]:
    """The species that a fast reaction uses up without a change of state."""
    return sorted(
        {
            index
            for jump in fast
            if jump.source == jump.target and jump.source not in model.instant
            for index, step in enumerate(jump.change)
            if step < 0
        }
    )


@dataclass
class _Lifetimes:
    """Each molecule lives its whole life in an instant state, which then returns to where the molecule was made."""

    removed: list[int]
    names: tuple[sp.Symbol, ...]
    events: dict[int, list[Jump]]  # what one molecule does, with the molecule itself taken out of the reactants
    phases: dict[tuple[int, str], str] = field(default_factory=dict)
    jumps: list[Jump] = field(default_factory=list)

    def rerouted(self, jump: Jump) -> Jump:
        target = jump.target
        for index in self.removed:
            for _ in range(jump.produced[index]):
                target = self._phase(index, target)
        kept = [index for index in range(len(self.names)) if index not in self.removed]
        consumed, produced = (tuple(side[index] for index in kept) for side in (jump.consumed, jump.produced))
        shares = tuple((kept.index(index), chance) for index, chance in jump.kept if index in kept)
        return replace(jump, target=target, consumed=consumed, produced=produced, kept=shares)

    def _phase(self, index: int, then: str) -> str:
        if (index, then) not in self.phases:
            if len(self.phases) >= MAX_PHASES:
                raise Unsupported(
                    f"the short-lived species {self.names[index]} multiplies, or comes in too large a batch"
                )
            phase = self.phases[index, then] = f"{self.names[index]} {len(self.phases) + 1}"
            self.jumps += [self.rerouted(replace(event, source=phase, target=then)) for event in self.events[index]]
        return self.phases[index, then]


def _events(model: Model, fast: list[Jump], index: int, removed: list[int]) -> list[Jump]:
    count = model.species[index]
    by_state: dict[str, list[Jump]] = {state: [] for state in model.timed}
    for jump in fast:
        if jump.consumed[index] or jump.rate.has(count):
            each = tidy(jump.propensity / count) * (model.copies if model.is_per_copy(jump) else 1)
            alone = sum(jump.consumed[other] for other in removed) <= 1 and jump.source == jump.target in by_state
            if not alone or sp.Tuple(each, jump.guard).has(*model.species):
                raise Unsupported(
                    f"{jump.origin}: the short-lived {count} is replaced by bursts only if each molecule "
                    "acts alone, at a constant rate, and switches no state"
                )
            # A rate that is proportional to the count, with no reactant, is catalysis.
            produced = tuple(made + (i == index and not jump.consumed[i]) for i, made in enumerate(jump.produced))
            by_state[jump.source].append(replace(jump, source="", target="", propensity=each, produced=produced))
    first, *others = by_state.values()
    if any(set(events) != set(first) for events in others) or any(event.bursts for event in first):
        raise Unsupported(f"the short-lived {count} must act alike in every state, and make no random batch")
    return first


def _require_separate_lives(model: Model, fast: list[Jump], slow: list[Jump], lifetimes: _Lifetimes) -> None:
    """Each molecule is taken to live alone, and before the promoter moves on. `fast` has none of its own reactions."""
    events = [event for own in lifetimes.events.values() for event in own]
    made = {model.species[at] for event in events for at, step in enumerate(event.change) if step > 0}
    making = [x for x in (*fast, *slow) if any(x.produced[at] or at in dict(x.bursts) for at in lifetimes.removed)]
    lasting = [jump for _, inside in fast_classes(model, fast) for jump in inside]
    for jump in (jump for jump in making if jump in lasting):
        raise Unsupported(
            f"{jump.origin}: this fast reaction keeps making a short-lived species, which is then not rare; "
            "no limit is derived where the count itself is fast"
        )
    meanwhile = reached((jump.target for jump in making), ((jump.source, jump.target) for jump in fast))
    for jump in (jump for jump in fast if jump.source in meanwhile and jump not in lasting):
        # A state's only way out is taken sooner or later, if more molecules never shut it.
        more = {x: max(jump.consumed[model.species.index(x)], 1) + sp.Dummy(nonnegative=True) for x in made}
        is_sure = sum(x.source == jump.source for x in fast) == 1 and jump.rate.xreplace(more).is_positive
        if jump.kept or (jump.rate.has(*made) and not is_sure):
            raise Unsupported(
                f"{jump.origin}: this reaction depends on what a short-lived species makes on the same time scale, "
                "so that species is not replaced by bursts"
            )


def without_short_lived(
    model: Model, fast: list[Jump], slow: list[Jump], removed: list[int]
) -> tuple[Model, list[Jump], list[Jump]]:
    """The model without those species, with its fast and its slow jumps."""
    counts = [model.species[index] for index in removed]
    observed = sp.Tuple(*(count for channel in model.observation.channels for count in channel.counted))
    if len(removed) == len(model.species) or (observed.has(*counts) and not model.observation.automatic):
        raise Unsupported(
            f"the observed {counts[-1]} is removed fast; no limit is derived where the count itself is fast"
        )
    if any(delay.species == index or delay.produced[index] for delay in model.delays for index in removed):
        raise Unsupported("a reduction is not available where a short-lived species has a delay, or comes from one")
    if isinstance(model.start, Start) and any(model.start.counts[index] != 0 for index in removed):
        raise Unsupported("a reduction is not available from a start with molecules of a short-lived species")
    lifetimes = _Lifetimes(removed, model.species, {index: _events(model, fast, index, removed) for index in removed})
    fast = [jump for jump in fast if not jump.rate.has(*counts)]
    # On the slow time scale no short-lived molecule is ever present.
    absent = dict.fromkeys(counts, 0)
    slow = [
        replace(jump, propensity=jump.propensity.subs(absent), guard=jump.guard.subs(absent))
        for jump in slow
        if jump.rate.subs(absent) != 0
    ]
    _require_separate_lives(model, fast, slow, lifetimes)
    chain = without_bursts(replace(model, jumps=(*fast, *slow)))
    jumps = [lifetimes.rerouted(jump) for jump in chain.jumps]
    added = (*chain.states[len(model.states) :], *lifetimes.phases.values())
    remaining = [index for index in range(len(model.species)) if index not in removed]
    species = tuple(model.species[index] for index in remaining)
    observation = model.observation
    if observation.automatic:
        observation = observation.of_all(species, len(model.states))
    smaller = replace(
        with_species(replace(model, jumps=(), start=moved_start(model, model.states + added)), remaining),
        states=model.states + added,
        instant=model.instant + added,
        observation=observation.with_hidden_states(len(added)),
    )
    is_slow = range(len(fast), len(fast) + len(slow))
    return (
        smaller,
        [jump for position, jump in enumerate(jumps) if position not in is_slow] + lifetimes.jumps,
        [jumps[position] for position in is_slow],
    )


def with_geometric_batches(model: Model, phases: list[str]) -> Model:
    """The model with each of those instant states written as a geometric batch, if that is what it is."""
    for phase in reversed(phases):
        exits = list(model.jumps_from(phase))
        if not any(jump.target == phase or any(jump.consumed) or jump.rate.has(*model.species) for jump in exits):
            total = sp.Add(*(jump.rate for jump in exits))
            model = _without(model, phase, [replace(jump, propensity=tidy(jump.rate / total)) for jump in exits])
    phases = [phase for phase in phases if phase in model.states]
    for phase in phases:
        loops = [jump for jump in model.jumps_from(phase) if jump.target == phase and any(jump.change)]
        exits = [jump for jump in model.jumps_from(phase) if jump.target != phase]
        plain = not any(jump.bursts or any(jump.consumed) or jump.rate.has(*model.species) for jump in loops + exits)
        if not plain or len({(jump.target, jump.change) for jump in exits}) != 1 or any(exits[0].change):
            continue
        if len({jump.change for jump in loops}) > 1 or any(sum(jump.change) != 1 for jump in loops):
            continue
        mean = tidy(sp.Add(*(jump.rate for jump in loops)) / sp.Add(*(jump.rate for jump in exits)))
        batch = ((loops[0].change.index(1), mean),) if loops else ()
        model = _without(model, phase, [replace(exits[0], propensity=sp.S.One, bursts=batch)])
    return model


def _without(model: Model, phase: str, outcomes: list[Jump]) -> Model:
    """Each jump into an instant state goes straight on to its outcomes, whose propensities are their probabilities."""
    jumps = []
    for jump in model.jumps:
        if jump.source != phase and jump.target == phase:
            jumps += [followed_by(jump, outcome) for outcome in outcomes]
        elif jump.source != phase:
            jumps.append(jump)
    kept = [index for index, state in enumerate(model.states) if state != phase]
    return replace(
        model,
        jumps=tuple(jump for jump in jumps if not jump.is_idle),
        states=tuple(model.states[index] for index in kept),
        instant=tuple(state for state in model.instant if state != phase),
        observation=model.observation.over_states(kept),
        start=moved_start(model, tuple(model.states[index] for index in kept)),
    )
