"""The transitions between timed states: every path through instant states is summed."""

from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from derive.algebra.field import Field, coefficients, shorter, tidy
from derive.algebra.series import Z, delayed, split_sum
from derive.errors import NotDerived, Unsupported
from derive.master.instants import exit_generating, instant_jumps
from derive.model.records import Jump, Model

# The number of molecules in a random batch.
SIZE = sp.Dummy("k", integer=True, nonnegative=True)
_LEVEL = sp.Dummy("i", integer=True, nonnegative=True)


@dataclass(frozen=True)
class Transition:
    """At `rate`, go to `target` and change the counts by `change`.

    With a `batch`, SIZE more molecules come at rate x batch, for each SIZE >= 0. `generating` is the batch's generating
    function in Z, or None if the batch depends on the count. `weight` is its share of the batches that `rate` starts:
    over the transitions that one jump gives, rate x weight sums to the jump's rate.

    With several species or division there is no `batch`, and the `jump` says what happens.
    """

    source: str
    target: str
    rate: sp.Expr
    change: tuple[int, ...]
    batch: sp.Expr | None = None
    generating: sp.Expr | None = sp.S.One
    weight: sp.Expr = sp.S.One
    jump: Jump | None = None


def direct_transitions(chain: Model) -> tuple[Transition, ...]:
    """The jumps of a model without random batches, with its instant states kept."""
    return tuple(Transition(jump.source, jump.target, jump.rate, jump.change) for jump in chain.jumps)


def effective_transitions(chain: Model) -> tuple[Transition, ...]:
    """For one species."""
    transitions = []
    entered = {jump.target for jump in chain.jumps if jump.source not in chain.instant}
    exits = {state: _exits(chain, state) for state in chain.instant if state in entered}
    for direct in direct_transitions(chain):
        if direct.source in chain.instant:
            continue
        if direct.target not in chain.instant:
            transitions.append(direct)
            continue
        (count,), (step,) = chain.species, direct.change
        for transition in exits[direct.target]:
            batch = None if transition.batch is None else transition.batch.xreplace({count: count + step})
            rate = direct.rate * transition.rate.xreplace({count: count + step})
            transitions.append(
                replace(transition, source=direct.source, rate=rate, change=(step + transition.change[0],), batch=batch)
            )
    return tuple(transitions)


def _exits(chain: Model, entry: str) -> list[Transition]:
    """The transitions from an instant state to the timed ones, with their probabilities as rates."""
    jumps = instant_jumps(chain, entry)
    if any(jump.rate.has(*chain.species) for jump in jumps):
        return _exits_by_level(chain, entry, jumps)
    leaving = exit_generating(chain, entry, (Z,))
    return [transition for target, generating in leaving.items() for transition in _expanded(entry, target, generating)]


def _expanded(source: str, target: str, generating: sp.Expr) -> list[Transition]:
    """One transition for each term in the numerator of a rational generating function."""
    field = Field([generating, Z])
    ratio = field.of(generating)
    first, *others = field.powers(ratio.denominator, Z)
    loops = {stride: field.expression(-entry / first) for stride, entry in enumerate(others, 1) if entry}
    exits = [
        Transition(source, target, field.expression(entry / first), (step,))
        for step, entry in enumerate(field.powers(ratio.numerator, Z))
        if entry
    ]
    if not (exits and loops):
        return exits
    looping = 1 / (1 - sp.Add(*(probability * Z**stride for stride, probability in loops.items())))
    batch, weight = _reciprocal_coefficient(field, ratio.denominator, loops), tidy(looping.xreplace({Z: 1}))
    return [replace(transition, batch=batch, generating=looping, weight=weight) for transition in exits]


def _reciprocal_coefficient(field: Field, denominator: object, loops: dict[int, sp.Expr]) -> sp.Expr:
    """The coefficient of Z^SIZE in 1/(1 - sum(probability Z^stride))."""
    factors = field.factors(denominator, Z)
    if all(len(powers) == 2 for powers, _ in factors):
        geometric = [(field.expression(-powers[1] / powers[0]), times) for powers, times in factors]
        return split_sum(
            [1] * len(geometric),
            lambda sizes: sp.Mul(
                *(
                    sp.expand_func(sp.binomial(size + times - 1, times - 1)) * ratio**size
                    for (ratio, times), size in zip(geometric, sizes, strict=True)
                )
            ),
            SIZE,
        )
    strides = sorted(loops, reverse=True)
    return split_sum(
        strides,
        lambda turns: (
            sp.factorial(sum(turns))
            * sp.Mul(*(loops[stride] ** turn / sp.factorial(turn) for stride, turn in zip(strides, turns, strict=True)))
        ),
        SIZE,
    )


def _exits_by_level(chain: Model, entry: str, jumps: list[Jump]) -> list[Transition]:
    """Where the weights depend on the count, a burst's probability is a product over the levels that it passes."""
    (count,) = chain.species
    loops = [jump for jump in jumps if jump.target in chain.instant]
    if any(jump.target != entry or jump.change != (1,) for jump in loops):
        raise NotDerived(
            "with count-dependent weights, the paths through several instant states are a product of "
            "matrices over the levels passed, for which no scalar formula was found"
        )
    total = sp.Add(*(jump.rate for jump in jumps))
    onward = shorter(sp.Add(*(jump.rate for jump in loops)) / total)
    passing = sp.Product(onward.xreplace({count: count + _LEVEL}), (_LEVEL, 0, SIZE - 1))
    exits: list[Transition] = []
    for jump in jumps:
        if jump in loops:
            continue
        probability = shorter(jump.rate / total)
        if loops:
            batch = passing * probability.xreplace({count: count + SIZE})
            # The batches of all exits together weigh 1, and the first carries that.
            weight = sp.S.Zero if exits else sp.S.One
            exits.append(Transition(entry, jump.target, sp.S.One, jump.change, batch, None, weight))
        else:
            exits.append(Transition(entry, jump.target, probability, jump.change))
    return exits


def batch_of(transition: Transition, size: sp.Expr) -> sp.Expr:
    """The weight of `size` further molecules."""
    if transition.batch is None:
        return sp.Piecewise((1, sp.Eq(size, 0)), (0, True))
    weight = transition.batch.xreplace({SIZE: size})
    return weight.doit(deep=True) if size.is_Integer and size <= 8 else weight


@dataclass(frozen=True)
class BurstLaw:
    probability: sp.Expr  # of SIZE molecules
    generating: sp.Expr  # in Z
    mean: sp.Expr


def _of_one_species(chain: Model, index: int) -> Model:
    if any(jump.rate.has(*chain.species) for jump in chain.jumps if jump.source in chain.instant):
        raise Unsupported("the size of a burst depends on a count; use rate(...)")
    jumps = (replace(jump, consumed=(jump.consumed[index],), produced=(jump.produced[index],)) for jump in chain.jumps)
    return replace(chain, species=(chain.species[index],), jumps=tuple(jumps))


def burst_law(chain: Model) -> BurstLaw:
    """The law of the number of molecules made between one timed state and the next."""
    made = {
        index for jump in chain.jumps if jump.source in chain.instant for index, step in enumerate(jump.change) if step
    }
    if len(chain.species) > 1 and len(made) == 1:
        chain = _of_one_species(chain, *made)
    if len(chain.species) > 1 and made:
        raise Unsupported("the model has bursts of several species; use rate(...)")
    if len(chain.species) != 1 or not chain.instant:
        raise Unsupported("the model has no bursts: it has no random batch, and no instant state until it is reduced")
    entries = (jump for jump in chain.jumps if jump.source not in chain.instant and jump.target in chain.instant)
    if any(jump.kept for jump in chain.jumps if jump.target in chain.instant or jump.source in chain.instant):
        raise Unsupported("a burst of this model comes with a division; use rate(...)")
    laws = set()
    for entry, step in dict.fromkeys((jump.target, jump.change[0]) for jump in entries):
        exits = _exits(chain, entry)
        if any(transition.generating is None or transition.rate.has(*chain.species) for transition in exits):
            raise Unsupported("the size of a burst depends on the count; use rate(state, n, state, n + k)")
        laws.add(
            tidy(
                sp.Add(
                    *(
                        transition.rate * transition.generating * Z ** (transition.change[0] + step)
                        for transition in exits
                    )
                )
            )
        )
    making = laws - {1}
    if len(making) != 1:
        raise Unsupported(f"the model has {len(making)} burst-size laws; use rate(state, n, state, n + k)")
    (generating,) = making
    if coefficients(sp.denom(generating), Z)[0] == 0:  # type: ignore[index]
        raise Unsupported("a burst of this model can lower the count; use rate(state, n, state, n + k)")
    probability = sp.Add(
        *(part.rate * delayed(partial(batch_of, part), SIZE, part.change[0]) for part in _expanded("", "", generating))
    )
    return BurstLaw(probability, generating, tidy(generating.diff(Z).xreplace({Z: 1})))
