"""One reaction line to its jumps, or to its delay."""

from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.definitions import walk_definitions
from derive.language.functions import bounded, is_finite_real
from derive.language.meaning import Scope, condition, value
from derive.language.syntax import Node, ReactionLine, ReactionTerm, parse_reaction
from derive.model.poles import without_inner_poles
from derive.model.records import ONLY_STATE, Delay, Jump, count_symbol
from derive.model.substitution import may_be_positive, may_be_probability

MAX_BATCH = 100
MAX_REACTANTS = 10


def in_state(scope: Scope, state: str) -> Scope:
    """The scope in which counts have values, and a state's name says whether it is the occupied one."""
    counts = {name: count_symbol(name) for name in scope.species}
    occupied = {name: sp.true if name == state else sp.false for name in scope.states}
    return replace(scope, names={**scope.names, **counts, **occupied}, expanded={})


class _Side(NamedTuple):
    state: str | None
    counts: tuple[int, ...]
    bursts: tuple[tuple[int, sp.Expr], ...]
    kept: tuple[tuple[int, sp.Expr], ...]


def read_reaction(text: str, scope: Scope, instant: tuple[str, ...], origin: str) -> list[Jump] | Delay:
    line = parse_reaction(text)
    directions = [(line.left, line.right), (line.right, line.left)] if line.reversible else [(line.left, line.right)]
    if len(line.constants) != len(directions):
        raise InputError("'<->' takes two rates, forward and backward" if line.reversible else "'->' takes one rate")
    if "after" not in scope.definitions and any(_is_call(constant, "after") for constant in line.constants):
        return _delay(line, scope, origin)
    jumps = []
    for sides, constant in zip(directions, line.constants, strict=True):
        left = _side(sides[0], in_state(scope, ONLY_STATE))
        timed = [state for state in scope.states or (ONLY_STATE,) if state not in instant]
        names_state = left.state is not None or names_a_state(scope, constant, line.guard, *(x.batch for x in sides[1]))
        for state in [left.state] if left.state else timed:
            local = in_state(scope, state)
            right = _side(sides[1], local)
            _check_sides(left, right)
            propensity, enough = _propensity(constant, left.counts, local)
            guard = sp.And(bounded(condition(line.guard, local)) if line.guard else sp.true, enough)
            if propensity != 0 and guard is not sp.false:
                jump = Jump(state, right.state or state, left.counts, right.counts, propensity, guard, right.bursts)
                jumps.append(replace(jump, origin=origin, kept=right.kept, names_state=names_state))
    return jumps


def _is_call(node: Node, name: str) -> bool:
    return node.kind == "call" and node.text == name and len(node.children) == 1


def names_a_state(scope: Scope, *formulas: Node | None) -> bool:
    nodes = walk_definitions(filter(None, formulas), scope.definitions)
    return any(node.kind == "name" and node.text in scope.states for node in nodes)


def _check_sides(left: _Side, right: _Side) -> None:
    if left.bursts or left.kept:
        raise InputError("a random batch can only be a product" if left.bursts else "keep(p) stands among the products")
    if (left.state is None) != (right.state is None):
        state = left.state or right.state
        raise InputError(f"the state '{state}' stands on one side only; name a state on both or neither")
    if max(left.counts, default=0) > MAX_REACTANTS:
        raise InputError(f"a reaction may use {MAX_REACTANTS} molecules of a species")
    if left == right:
        raise InputError("this reaction changes nothing")


def _delay(line: ReactionLine, scope: Scope, origin: str) -> Delay:
    scope = in_state(scope, ONLY_STATE)
    left, right = _side(line.left, scope), _side(line.right, scope)
    _check_sides(left, right)
    if line.reversible or line.guard or left.state or sum(left.counts) != 1 or right.bursts or right.kept:
        raise InputError(
            "a delay takes one molecule to fixed products, as in u -> s @ after(tau), with no state, batch or condition"
        )
    time = _constant(line.constants[0].children[0], scope, "a delay")
    if names_a_state(scope, line.constants[0]):
        raise InputError("a delay cannot depend on the state")
    if not may_be_positive(time):
        raise InputError(f"a delay must be positive and finite, not {time}")
    return Delay(left.counts.index(1), right.counts, time, origin)


def _constant(node: Node, scope: Scope, what: str, hint: str = "") -> sp.Expr:
    meant = bounded(value(node, scope))
    if meant.has(*map(count_symbol, scope.species)):
        raise InputError(f"{what} cannot depend on a count{hint}")
    return meant


def _side(terms: tuple[ReactionTerm, ...], scope: Scope) -> _Side:
    state, counts, bursts, kept = None, [0] * len(scope.species), [], {}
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
        elif term.batch and term.batch.text == "keep":
            if (index := scope.species.index(term.name)) in kept:
                raise InputError(f"keep(p) stands twice before '{term.name}'")
            kept[index] = _constant(term.batch.children[0], scope, "the chance to be kept")
            if not may_be_probability(kept[index]):
                raise InputError(f"the chance to be kept is between 0 and 1, not {kept[index]}")
        elif term.batch:
            bursts.append((scope.species.index(term.name), _burst_mean(term.batch, scope)))
        elif term.count.isdigit() and len(term.count) < 9 and 1 <= int(term.count) <= MAX_BATCH:
            counts[scope.species.index(term.name)] += int(term.count)
        else:
            raise InputError(f"a fixed batch is a whole number from 1 to {MAX_BATCH}, not {term.count}")
    return _Side(state, tuple(counts), tuple(bursts), tuple(share for share in kept.items() if share[1] != 1))


def _burst_mean(batch: Node, scope: Scope) -> sp.Expr:
    if batch.text != "geometric":
        raise InputError(f"unknown batch '{batch.text}'; write geometric(mean), or use instant states for other shapes")
    mean = _constant(batch.children[0], scope, "the mean of a geometric batch", "; use an instant state for that")
    if not may_be_positive(mean):
        raise InputError(f"the mean of a geometric batch must be positive and finite, not {mean}")
    return mean


def _propensity(constant: Node, consumed: tuple[int, ...], scope: Scope) -> tuple[sp.Expr, sp.Basic]:
    """The whole rate, and the guard that it needs so that no count goes below 0."""
    reactants = [(count_symbol(name), used) for name, used in zip(scope.species, consumed, strict=True) if used]
    is_propensity = _is_call(constant, "propensity")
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
