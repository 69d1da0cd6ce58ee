"""The count up to which a chain must be solved for no part of its law to be missed."""

from collections.abc import Mapping
from contextlib import suppress

import sympy as sp
from sympy.core.relational import Relational

from derive.errors import NoStationaryLaw
from derive.reference.chain import Chain
from derive.reference.drift import BOUND_DIGITS, FIRST_LEVEL, drift_bound
from derive.reference.growth import growth
from derive.reference.limits import MAX_MICROSTATES, Undecided, working_digits


def least_truncation(chain: Chain) -> int:
    # A jump that opens only at a high count may be the one way into a state, however rarely it is taken.
    opening = max((_last_opening(step.rate) for step in chain.steps), default=0)
    return max(opening, drift_bound(chain) or _end_of_finite_class(chain, opening))


def unguarded(rate: sp.Expr) -> sp.Expr:
    """The formula that a rate follows at large counts."""
    rate = _in_cases(rate)
    levels = {test: _last_sign_change(test.lhs - test.rhs) for test in rate.atoms(Relational)}
    return rate.xreplace({test: test.subs(*test.free_symbols, level) for test, level in levels.items() if level})


def _end_of_finite_class(chain: Chain, opening: int) -> int:
    """For a chain with no downward drift: a count that its closed class stays below."""
    rates = [unguarded(step.rate) for step in chain.steps]
    last_zero = max((_last_sign_change(rate) for rate in rates if rate.is_rational_function()), default=0)
    top = max(opening, last_zero) + 4 * chain.reach * len(chain.states)
    if top <= chain.highest:
        # Two closed classes may be the truncation's doing, where the count escapes in some states.
        with working_digits(BOUND_DIGITS), suppress(NoStationaryLaw):
            if not any(any(weights[-chain.reach :]) for weights in chain.stationary(top)):
                return top
        if all(step.change >= 0 or rate == 0 for step, rate in zip(chain.steps, rates, strict=True)):
            raise NoStationaryLaw("no stationary law, or several: nothing brings a large count back down")
    raise Undecided(f"no count up to {chain.highest} was found past which the law falls off geometrically")


def _in_cases(rate: sp.Expr) -> sp.Expr:
    return rate.rewrite(sp.Min, sp.Max, sp.Abs, sp.Piecewise) if rate.has(sp.Min, sp.Max, sp.Abs) else rate


def last_opening(rate: sp.Expr, count: sp.Symbol, known: Mapping[sp.Symbol, int]) -> int:
    """A count of one species by which the rate has passed its guards, while the others are small, alike or `known`."""
    others = rate.free_symbols - {count}
    choices = [dict.fromkeys(others, value) for value in (sp.S.Zero, sp.S.One, count)]
    choices.append({other: sp.Integer(known.get(other, 0)) for other in others})
    kinks = [x for x in rate.atoms(Relational) if x.has(count)]
    kinks = [sp.Piecewise((1, x), (0, True)) for x in kinks] + list(rate.atoms(sp.Min, sp.Max, sp.Abs, sp.floor))
    forms = {x.xreplace({y: at[y] if y.is_integer else sp.S.One for y in others}) for x in kinks for at in choices}
    return max(map(_last_opening, forms), default=0)


def _last_opening(rate: sp.Expr) -> int:
    """A count by which the rate has passed its guards, and each floor in it has left 0."""
    gaps = [test.lhs - test.rhs for test in _in_cases(rate).atoms(Relational)]
    gaps += [floor.args[0] - 1 for floor in rate.atoms(sp.floor)]
    return max(map(_last_sign_change, gaps), default=0)


def _last_sign_change(formula: sp.Expr) -> int:
    """A count from which a formula keeps its sign. It is 0 where none is known, as for one that oscillates."""
    if not formula.free_symbols:
        return 0
    rational = formula.is_rational_function()
    parts = [part.expand() for part in sp.together(formula).as_numer_denom()] if rational else [formula]
    level = FIRST_LEVEL
    with working_digits(BOUND_DIGITS):
        while level <= MAX_MICROSTATES:
            try:
                if all(bounds.low > 0 or bounds.high < 0 for bounds in (growth(part, level) for part in parts)):
                    return level
            except ArithmeticError:
                pass
            level += level // 8
    if rational and parts[0] != 0:
        raise Undecided(f"a rate may change its form past count {MAX_MICROSTATES}, the limit of the reference")
    return 0
