"""Several copies of a gene as one promoter, whose states say how many copies are in each state of one."""

import math
from collections import Counter
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import sympy as sp

from derive.errors import Unsupported
from derive.model.records import Before, Jump, Model, Start

MAX_STATES = 256
Occupancy = tuple[str, ...]  # the state of each copy, in the order of the model's states


class ExpandedCopies(NamedTuple):
    model: Model  # with one copy, and no definitions, for those speak of the states of one copy
    shares: dict[str, dict[str, sp.Expr]]  # for each new state, the share of the copies in each state of one


def with_copies_expanded(model: Model) -> ExpandedCopies:
    """The same process as an ordinary model. No user's name can equal that of a new state, such as "off + on".

    >>> import derive
    >>> expanded = with_copies_expanded(replace(derive.load_model("telegraph"), copies=2))
    >>> expanded.model.states, expanded.shares["off + on"]
    (('off + off', 'off + on', 'on + on'), {'off': 1/2, 'on': 1/2})
    """
    if model.copies == 1:
        return ExpandedCopies(model, {state: {state: sp.S.One} for state in model.states})
    occupancies = _occupancies(model)
    names = {each: " + ".join(each) if len(model.states) > 1 else each[0] for each in occupancies}
    start = model.start
    if isinstance(start, Before):
        start = replace(start, jumps=_jumps(model.until_time_zero(), names))
    elif isinstance(start, Start):
        weights = dict(zip(model.states, start.weights, strict=True))
        start = replace(start, weights=tuple(_multinomial(each, weights) for each in occupancies))
    expanded = replace(
        model,
        states=tuple(names.values()),
        instant=tuple(name for each, name in names.items() if set(each) & set(model.instant)),
        jumps=_jumps(model, names),
        observation=model.observation.over_states([0] * len(names)),
        start=start,
        copies=1,
        definitions=(),
    )
    shares = {
        name: {state: sp.Rational(number, model.copies) for state, number in Counter(each).items()}
        for each, name in names.items()
    }
    return ExpandedCopies(expanded, shares)


def _occupancies(model: Model) -> list[Occupancy]:
    """Those that can occur. Two copies are never in instant states at once, unless they start there."""
    weights = model.start.weights if isinstance(model.start, Start) else (0,) * len(model.states)
    starts_instant = any(weight != 0 and x in model.instant for x, weight in zip(model.states, weights, strict=True))
    timed, instant = len(model.timed), len(model.instant)
    numbers = range(1 + (0 if not instant else model.copies if starts_instant else 1))
    sizes = [_multisets(instant, number) * _multisets(timed, model.copies - number) for number in numbers]
    if sum(sizes) > MAX_STATES:
        raise Unsupported(
            f"{model.copies} copies of this gene have {sum(sizes):,} joint states; the limit is {MAX_STATES}"
        )
    return [
        tuple(sorted(passing + resting, key=model.states.index))
        for number in numbers
        for passing in combinations_with_replacement(model.instant, number)
        for resting in combinations_with_replacement(model.timed, model.copies - number)
    ]


def _multisets(kinds: int, size: int) -> int:
    return math.comb(kinds + size - 1, size) if size else 1


def _multinomial(occupancy: Occupancy, weights: dict[str, sp.Expr]) -> sp.Expr:
    factors = (weights[state] ** number / math.factorial(number) for state, number in Counter(occupancy).items())
    return math.factorial(len(occupancy)) * sp.Mul(*factors)


def _jumps(model: Model, names: dict[Occupancy, str]) -> tuple[Jump, ...]:
    shared = [jump for jump in model.jumps_from(model.timed[0]) if not model.is_per_copy(jump)]
    jumps = []
    for occupancy, name in names.items():
        passing = [state for state in occupancy if state in model.instant]
        # A copy in an instant state moves on before anything else happens.
        for state, number in ({passing[0]: 1} if passing else Counter(occupancy)).items():
            for jump in model.jumps_from(state):
                if passing or model.is_per_copy(jump):
                    others = list(occupancy)
                    others.remove(state)
                    target = names[tuple(sorted([*others, jump.target], key=model.states.index))]
                    jumps.append(replace(jump, source=name, target=target, propensity=number * jump.propensity))
        if not passing:
            jumps += [replace(jump, source=name, target=name) for jump in shared]
    return tuple(jumps)
