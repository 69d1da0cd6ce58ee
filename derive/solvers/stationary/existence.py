"""The conditions on the parameters under which a model has a stationary law."""

import sympy as sp

from derive.algebra.field import Field, coefficients, positive, sign, written_out
from derive.algebra.linear import balance
from derive.algebra.rational import TooLarge
from derive.errors import NoStationaryLaw
from derive.master.process import Process
from derive.model.records import Jump
from derive.model.support import Support, closed_class, escape_routes
from derive.solvers.stationary.tail import tail_jumps


def _leading(rate: sp.Expr, count: sp.Symbol) -> tuple[int, sp.Expr] | None:
    """The degree and the leading coefficient of a rational function of the count."""
    field = Field([rate, count])
    ratio = field.of(rate)
    if any(part != count and part.has(count) for part in field.generators):
        return None
    degree, coefficient = field.leading(ratio, count) if ratio else (-(10**9), field.zero)
    return degree, field.expression(coefficient)


def _plainly_falls(jumps: list[Jump], degrees: list[int], instant: tuple[str, ...], states: frozenset[str]) -> bool:
    """Whether every timed state removes molecules faster than any jump that can lead to more."""

    def highest(selected: list[bool]) -> float:
        return max((degree for degree, keep in zip(degrees, selected, strict=True) if keep), default=-sp.oo)

    if any(degree for jump, degree in zip(jumps, degrees, strict=True) if jump.source in instant):
        return False
    rising = highest([jump.source not in instant and (jump.change[0] > 0 or jump.target in instant) for jump in jumps])
    return all(
        highest([jump.source == state and jump.change[0] < 0 for jump in jumps]) > rising
        for state in states
        if state not in instant
    )


def _may_vanish(rate: sp.Expr, count: sp.Symbol, start: int) -> bool:
    """Whether some values of the parameters may give a rate, not a linear one, a zero at a count from `start` on."""
    varying = sp.factor_terms(rate).as_independent(count, as_Add=False)[1]
    if varying.free_symbols <= {count} or len(coefficients(varying, count) or ()) == 2:
        return False
    return sign(varying.xreplace({count: start + sp.Dummy(positive=True)})) != 1


def existence(process: Process) -> sp.Basic | None:
    """For one species: that the mean drift is negative at large counts. None where that does not settle it.

    A start outside the closed class must lead to it, and not to infinity.
    """
    found = [_comes_down(process, part) for part in (closed_class(process.model), *escape_routes(process.model))]
    return None if None in found else sp.And(*found)


def _comes_down(process: Process, support: Support) -> sp.Basic | None:
    chain, (count,) = process.chain, process.model.species
    jumps = [jump for jump in tail_jumps(chain, support) if jump.target in support.tail]
    leading = [_leading(jump.propensity, count) for jump in jumps]
    degrees = [lead[0] for lead in leading if lead]
    if len(degrees) < len(jumps):
        return None
    if _plainly_falls(jumps, degrees, chain.instant, support.tail):
        return sp.true
    states = [state for state in chain.states if state in support.tail]
    try:
        weights = balance([(jump.source, jump.target, jump.propensity) for jump in jumps], states, states)
        if weights is None:
            return None
        moves = [(jump.change[0], weights[jump.source] * jump.propensity) for jump in jumps]
        drift = _leading(sp.Add(*(step * flow for step, flow in moves)), count)
        noise = _leading(sp.Add(*(step**2 * flow for step, flow in moves)), count)
    except TooLarge:
        return None
    assert drift and noise
    falling = positive(-written_out(drift[1]))
    if falling is not sp.true and any(_may_vanish(jump.propensity, count, support.threshold) for jump in jumps):
        return None  # a barrier may keep the count from ever growing large
    # Where births and deaths balance to leading order, a drift that is not downwards still lets the count wander off.
    balanced = drift[0] < noise[0]
    if falling is sp.false and (not balanced or (len(states) == 1 and noise[0] <= 1)):
        raise NoStationaryLaw(f"no stationary law: at large counts {count} is made at least as fast as it is removed")
    superlinear = any(degree > 1 and jump.change[0] > 0 for jump, degree in zip(jumps, degrees, strict=True))
    return None if balanced or (superlinear and len(states) > 1) else falling
