"""The stationary law of a one-species model in closed form."""

from dataclasses import dataclass

import sympy as sp

from derive.algebra.field import shorter, tidy
from derive.algebra.linear import CONSTANT, add, balance, solve
from derive.algebra.rational import TooLarge
from derive.algebra.recognition import analytic_condition
from derive.algebra.series import Series, Term, Z, scaled, taylor, value_at
from derive.errors import NotDerived
from derive.master.generating import generating_system
from derive.master.process import Process
from derive.model.records import Model
from derive.model.support import Microstate, Support, closed_class
from derive.model.thresholds import guard_threshold
from derive.solvers.stationary.binding import by_totals
from derive.solvers.stationary.birth_death import by_flux_balance
from derive.solvers.stationary.tail import Tail, by_scalar_equation, by_single_source, tail_jumps

MAX_MICROSTATES = 150
MAX_STATES = 24  # at large counts, with one for each kind of burst


@dataclass(frozen=True)
class Distribution:
    """A generating function: atom + weight x series, where the series is 1 at z = 1.

    With `inflated`, the series has no part that is set by a boundary, and the atom is the zero inflation.
    """

    series: Series
    atom: sp.Expr = sp.S.Zero
    weight: sp.Expr = sp.S.One
    inflated: bool = True

    @property
    def expanded(self) -> Series:
        """As one series."""
        atom = (Term(sp.S.One, (), self.atom),) if self.atom != 0 else ()
        return atom + scaled(self.series, self.weight)


@dataclass(frozen=True)
class StationaryLaw:
    """The law of the true count. An instant state's series is its weight: times a rate, it gives a flux."""

    by_state: dict[str, Series]
    total: Distribution
    condition: sp.Basic  # under which the formulas hold
    method: str
    coefficient_proof: str | None = None  # a proof that does not need the long polynomials written out


def stationary_law(process: Process) -> StationaryLaw:
    chain, support = process.chain, closed_class(process.model)
    if not support.tail:
        return _finite_law(chain, support)
    if len(support.tail) > MAX_STATES:
        raise NotDerived(f"a closed form is sought for up to {MAX_STATES} states, and there are {len(support.tail)}")
    reason = "the search among hypergeometric functions failed, which does not show that there is none"
    try:
        system = generating_system(process.chain_master)
        tail = by_single_source(chain, support) or by_scalar_equation(system, support)
        if tail and (corrections := _boundary_corrections(chain, support, tail)) is not None:
            return _normalised(chain, tail, corrections)
        if tail:
            reason = "its boundary needs a second solution, and the search for that one failed"
    except TooLarge:
        reason = "its scalar equation is too large to examine"
    except NotDerived as error:
        reason = str(error)
    if balanced := by_flux_balance(chain, support) or by_totals(chain, support):
        return _normalised(chain, balanced, {})
    raise NotDerived(f"no closed form was found for the stationary law: {reason}")


def _finite_law(chain: Model, support: Support) -> StationaryLaw:
    (count,) = chain.species
    members = [(state, n) for n, states in enumerate(support.levels) for state in chain.states if state in states]
    if len(members) > MAX_MICROSTATES:
        raise NotDerived(f"a finite chain is solved in symbols up to {MAX_MICROSTATES} microstates, not {len(members)}")
    flows = [
        ((state, n), target, jump.rate.subs(count, n))
        for state, n in members
        for jump in chain.jumps_from(state)
        if (target := (jump.target, n + jump.change[0])) in members
    ]
    weights = balance(flows, members, [member for member in members if member[0] in chain.timed], named=True)
    if weights is None:
        raise NotDerived("the balance equations of the finite chain have no single solution")
    by_state = {state: _polynomial(weights, (state,)) for state in chain.states}
    total = Distribution(_polynomial(weights, chain.timed), inflated=False)
    return StationaryLaw(
        by_state, total, sp.true, "The closed class is finite, and its balance equations are solved directly."
    )


def _polynomial(weights: dict[Microstate, sp.Expr], states: tuple[str, ...]) -> Series:
    sums: dict[int, sp.Expr] = {}
    for (state, n), weight in weights.items():
        if state in states:
            add(sums, n, weight)
    return tuple(Term(Z**n, (), constant) for n, weight in sums.items() if (constant := shorter(weight)) != 0)


def _boundary_corrections(chain: Model, support: Support, tail: Tail) -> dict[Microstate, sp.Expr] | None:
    """What the tail's coefficients at low counts must gain for the true equations to hold; None if nothing serves."""
    (count,) = chain.species
    low = [n + 1 for n, states in enumerate(support.levels) if states - support.tail]
    boundary = max([*low, *(guard_threshold(jump.rate, count) for jump in chain.jumps)])
    rows: dict[Microstate, dict[object, sp.Expr]] = {}
    unknowns = []

    def flow(source: Microstate, target: Microstate, key: object, rate: sp.Expr) -> None:
        add(rows.setdefault(source, {}), key, -rate)
        add(rows.setdefault(target, {}), key, rate)

    large_count_jumps = tail_jumps(chain, support)
    for n in range(boundary):
        for state in chain.states:
            here, coefficient = (state, n), taylor(tail.by_state.get(state, ()), 0, n)
            for jump in large_count_jumps:
                if jump.source == state:
                    flow(here, (jump.target, n + jump.change[0]), CONSTANT, -jump.rate.subs(count, n) * coefficient)
            if state not in support.states_at(n) | support.tail:
                continue
            unknowns.append(here)
            for jump in chain.jumps_from(state):
                there, rate = (jump.target, n + jump.change[0]), jump.rate.subs(count, n)
                flow(here, there, here, rate)
                flow(here, there, CONSTANT, rate * coefficient)
    return solve(list(rows.values()), unknowns, named=True)


def _normalised(chain: Model, tail: Tail, corrections: dict[Microstate, sp.Expr]) -> StationaryLaw:
    added = _polynomial(corrections, chain.timed)
    mass, extra = value_at(tail.total, 1), shorter(value_at(added, 1))
    mass = tidy(mass) if all(term.constant == 1 for term in tail.total) and not mass.has(sp.hyper) else mass
    if mass + extra == 0:
        raise NotDerived("no closed form was found for the stationary law: the boundary cancels the solution found")
    norm = 1 / (mass + extra)
    by_state = {
        state: scaled(tail.by_state.get(state, ()) + _polynomial(corrections, (state,)), norm) for state in chain.states
    }
    if all(term.polynomial == 1 for term in added) and all(term.factors for term in tail.total):
        total = Distribution(scaled(tail.total, 1 / mass), extra * norm, mass * norm)
    else:
        total = Distribution(scaled(tail.total + added, norm), inflated=False)
    condition = sp.And(*(analytic_condition(term.factors) for series in tail.by_state.values() for term in series))
    boundary = " Linear equations in the boundary probabilities fix the rest." if any(corrections.values()) else ""
    return StationaryLaw(by_state, total, condition, tail.method + boundary, None if boundary else tail.proof)
