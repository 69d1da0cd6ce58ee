"""One reaction line to its jumps."""

from dataclasses import replace

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.functions import bounded, is_finite_real
from derive.language.meaning import Scope, condition, value
from derive.language.syntax import Node, ReactionTerm, parse_reaction
from derive.model.poles import without_inner_poles
from derive.model.records import ONLY_STATE, Jump, count_symbol

MAX_BATCH = 100
MAX_REACTANTS = 10


def in_state(scope: Scope, state: str) -> Scope:
    """The scope in which counts have values, and a state's name says whether it is the occupied one."""
    counts = {name: count_symbol(name) for name in scope.species}
    occupied = {name: sp.true if name == state else sp.false for name in scope.states}
    return replace(scope, names={**scope.names, **counts, **occupied}, expanded={})


def read_jumps(text: str, scope: Scope, instant: tuple[str, ...], origin: str) -> list[Jump]:
    line = parse_reaction(text)
    directions = [(line.left, line.right), (line.right, line.left)] if line.reversible else [(line.left, line.right)]
    if len(line.constants) != len(directions):
        raise InputError("'<->' takes two rates, forward and backward" if line.reversible else "'->' takes one rate")
    jumps = []
    for (left, right), constant in zip(directions, line.constants, strict=True):
        (source, consumed, random_reactants), (target, produced, bursts) = _side(left, scope), _side(right, scope)
        if random_reactants:
            raise InputError("a random batch can only be a product")
        if (source is None) != (target is None):
            raise InputError(f"the state '{source or target}' stands on one side only; name a state on both or neither")
        if max(consumed, default=0) > MAX_REACTANTS:
            raise InputError(f"a reaction may use {MAX_REACTANTS} molecules of a species")
        if source == target and consumed == produced and not bursts:
            raise InputError("this reaction changes nothing")
        timed = [state for state in scope.states or (ONLY_STATE,) if state not in instant]
        for state in [source] if source else timed:
            local = in_state(scope, state)
            propensity, enough = _propensity(constant, consumed, local)
            guard = sp.And(bounded(condition(line.guard, local)) if line.guard else sp.true, enough)
            if propensity != 0 and guard is not sp.false:
                jumps.append(Jump(state, target or state, consumed, produced, propensity, guard, bursts, origin))
    return jumps


def _side(
    terms: tuple[ReactionTerm, ...], scope: Scope
) -> tuple[str | None, tuple[int, ...], tuple[tuple[int, sp.Expr], ...]]:
    """The state, the fixed counts and the random batches of one side."""
    state, counts, bursts = None, [0] * len(scope.species), []
    for term in terms:
        if term.name in scope.states:
            if state is not None or term.count != "1" or term.batch:
                raise InputError("exactly one state is occupied, so a side names at most one, once")
            state = term.name
        elif term.name not in scope.species:
            if term.name in scope.names:
                raise InputError(f"'{term.name}' is a parameter; a batch is a whole number or geometric(mean)")
            known = scope.states + scope.species
            raise InputError(f"'{term.name}' is neither a state nor a species{nearest(term.name, known)}")
        elif term.batch:
            bursts.append((scope.species.index(term.name), _burst_mean(term.batch, scope)))
        elif term.count.isdigit() and len(term.count) < 9 and 1 <= int(term.count) <= MAX_BATCH:
            counts[scope.species.index(term.name)] += int(term.count)
        else:
            raise InputError(f"a fixed batch is a whole number from 1 to {MAX_BATCH}, not {term.count}")
    return state, tuple(counts), tuple(bursts)


def _burst_mean(batch: Node, scope: Scope) -> sp.Expr:
    if batch.text != "geometric":
        raise InputError(f"unknown batch '{batch.text}'; write geometric(mean), or use instant states for other shapes")
    mean = bounded(value(batch.children[0], in_state(scope, ONLY_STATE)))
    if mean.has(*map(count_symbol, scope.species)):
        raise InputError("the mean of a geometric batch cannot depend on a count; use an instant state for that")
    if mean.is_nonpositive or not is_finite_real(mean):
        raise InputError(f"the mean of a geometric batch must be positive and finite, not {mean}")
    return mean


def _propensity(constant: Node, consumed: tuple[int, ...], scope: Scope) -> tuple[sp.Expr, sp.Basic]:
    """The whole rate, and the guard that it needs so that no count goes below 0."""
    reactants = [(count_symbol(name), used) for name, used in zip(scope.species, consumed, strict=True) if used]
    is_propensity = constant.kind == "call" and constant.text == "propensity" and len(constant.children) == 1
    rate = bounded(value(constant.children[0] if is_propensity else constant, scope))
    if not is_finite_real(rate):
        raise InputError(f"the rate {rate} is not a finite real number")
    if rate.is_negative:
        raise InputError(f"the rate {rate} is negative")
    rate = without_inner_poles(rate, [count_symbol(name) for name in scope.species])
    if is_propensity:
        unguarded = [(count, used) for count, used in reactants if any(rate.subs(count, n) != 0 for n in range(used))]
        return rate, sp.And(*(count >= used for count, used in unguarded))
    for count, used in reactants:
        if rate.has(count):
            raise InputError(
                f"the constant after @ is multiplied by the count of the reactant '{count}', so it may "
                f"not hold '{count}' itself; write @ propensity(...) to give the whole rate"
            )
        rate *= sp.Mul(*(count - n for n in range(used))) / sp.factorial(used)
    return rate, sp.true
