"""The master equation on the finitely many microstates that a start leads to, short of a target."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import sympy as sp
from sympy.core.relational import Relational

from derive.algebra.graphs import reaching
from derive.algebra.linear import add
from derive.errors import InputError, NotDerived, Unsupported
from derive.master.joint import survivors
from derive.model.changes import without_bursts
from derive.model.records import Jump, Model, Start

MAX_MICROSTATES = 400
_FAR = 100_000  # a count past every literal threshold
Microstate = tuple[str, tuple[int, ...]]


class TooManyMicrostates(NotDerived):
    def __init__(self) -> None:
        super().__init__(f"it has more than {MAX_MICROSTATES} microstates to go through, or no end of them")


@dataclass(frozen=True)
class FiniteChain:
    rows: dict[Microstate, dict[Microstate, sp.Expr]]  # the time derivative of each probability
    exits: dict[Microstate, sp.Expr]  # the rates into the target

    @property
    def flows(self) -> list[tuple[Microstate, Microstate, sp.Expr]]:
        """The source, the destination and the rate of each step."""
        return [(source, key, rate) for key, row in self.rows.items() for source, rate in row.items() if source != key]


def start_weights(chain: Model) -> dict[Microstate, sp.Expr] | None:
    """The probability of each microstate at time 0; None unless the start gives numbers for the counts."""
    start = chain.initial
    if not isinstance(start, Start) or not all(count.is_Integer for count in start.counts):
        return None
    counts = tuple(map(int, start.counts))
    return {(state, counts): weight for state, weight in zip(chain.states, start.weights, strict=True) if weight != 0}


def finite_chain(
    chain: Model, starts: Iterable[Microstate], is_target: Callable[[Microstate], bool] = lambda _: False
) -> FiniteChain:
    """The model has no random batch, and one copy of its gene. No start is a target."""
    found = FiniteChain({start: {} for start in starts}, {})
    pending = list(found.rows)
    for source in pending:
        if len(pending) > MAX_MICROSTATES or sum(map(len, found.rows.values())) > 12 * MAX_MICROSTATES:
            raise TooManyMicrostates
        if any(source[1][delay.species] for delay in chain.delays):
            raise NotDerived("a molecule waits for a fixed time on the way, so there is no backward equation")
        for jump in chain.jumps_from(source[0]):
            if (rate := _rate_at(chain, jump, source[1])) == 0:
                continue
            for counts, chance in _outcomes(jump, source[1]):
                if (target := (jump.target, counts)) == source:
                    continue
                add(found.rows[source], source, -rate * chance)
                if target not in found.rows and is_target(target):
                    add(found.exits, source, rate * chance)
                    continue
                if target not in found.rows:
                    found.rows[target] = {}
                    pending.append(target)
                add(found.rows[target], source, rate * chance)
    return found


@lru_cache(maxsize=64)
def require_instant_exits(model: Model) -> None:
    """Time would stop in an instant state that is never left. The microstates nearest the start are searched."""
    chain = without_bursts(model)
    sure = ((x.source, x.target) for x in chain.jumps if x.source in chain.instant and x.rate.is_positive)
    if not (doubtful := set(chain.instant) - reaching(chain.timed, sure)):
        return

    @cache
    def following(state: str, counts: tuple[int, ...]) -> list[Microstate]:
        values = dict(zip(chain.species, map(sp.Integer, counts), strict=True))
        return [(x.target, _fewest(x, counts)) for x in chain.jumps_from(state) if x.rate.xreplace(values) != 0]

    def nearest(*first: Microstate) -> Iterator[Microstate]:
        found, seen = list(first), set(first)
        for microstate in itertools.islice(found, MAX_MICROSTATES):
            yield microstate
            found += [other for other in following(*microstate) if other not in seen]
            seen.update(following(*microstate))

    def is_left(state: str, counts: tuple[int, ...]) -> bool:
        return any(other not in doubtful for other, _ in nearest((state, counts)))

    start = chain.start if isinstance(chain.start, Start) else chain.default_start
    first = tuple(int(count) if count.is_Integer else 1 for count in start.counts)
    starts = [(state, first) for state, weight in zip(chain.states, start.weights, strict=True) if weight != 0]
    for state, counts in nearest(*starts):
        if not is_left(state, counts):
            # Counts that keep rising may open a way out past the end of the search.
            passed = list(nearest((state, counts)))
            far = tuple(n + _FAR * (later > n) for n, later in zip(counts, passed[-1][1], strict=True))
            if len(passed) == MAX_MICROSTATES and is_left(passed[-1][0], far):
                return
            where = ", ".join(f"{count} = {n}" for count, n in zip(chain.species, counts, strict=True))
            raise Unsupported(f"the instant state '{state}' is never left" + (f" at {where}" if where else ""))


def _fewest(jump: Jump, counts: tuple[int, ...]) -> tuple[int, ...]:
    """Of the counts after a jump, those with the fewest molecules kept."""
    lost = dict(jump.kept)
    return tuple(jump.produced[at] if at in lost else n + jump.change[at] for at, n in enumerate(counts))


def _rate_at(chain: Model, jump: Jump, counts: tuple[int, ...]) -> sp.Expr:
    rate = jump.rate.xreplace(dict(zip(chain.species, map(sp.Integer, counts), strict=True)))
    if any(not relation.has(chain.time) for relation in rate.atoms(Relational)) or rate.has(sp.Max, sp.Min, sp.floor):
        raise NotDerived(f"{jump.origin}: which microstates are reached depends on a parameter; give it a value")
    if rate.is_negative or rate.has(sp.nan, sp.zoo):
        raise InputError(f"{jump.origin}: the rate {jump.propensity} is {rate} at counts that the model reaches")
    return rate


def _outcomes(jump: Jump, counts: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], sp.Expr]]:
    choices, kept = [], dict(jump.kept)
    for index, count in enumerate(counts):
        left, made = count - jump.consumed[index], jump.produced[index]
        stay = range(left + 1) if index in kept else ()
        choices.append([(k + made, survivors(kept[index], sp.S(left), sp.S(k))) for k in stay] or [(left + made, 1)])
    for choice in itertools.product(*choices):
        if (chance := sp.Mul(*(part for _, part in choice))) != 0:
            yield tuple(count for count, _ in choice), chance
