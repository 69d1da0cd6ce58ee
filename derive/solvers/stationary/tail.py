"""Closed-form solutions of the equations that hold at large counts, with the boundary terms left out.

A solution that is analytic on the closed unit disc has summable coefficients. So it is the stationary law, but for
a factor and a polynomial that the boundary fixes.
"""

from dataclasses import dataclass, replace

import sympy as sp

from derive.algebra.field import Field, coefficients, generic_point, tidy
from derive.algebra.linear import CONSTANT, add, eliminate, in_field
from derive.algebra.operators import INDEX, Key, ScalarEquation, scalar_equation
from derive.algebra.rational import Ratio
from derive.algebra.recognition import TermRatio, analytic_condition, analytic_solution, factored, solutions, summed
from derive.algebra.series import Exponential, Factor, Power, Series, Term, Z, collected, derivative, merged
from derive.master.generating import Function, GeneratingSystem
from derive.model.records import Jump, Model
from derive.model.support import Support
from derive.model.thresholds import at_large_counts

MAX_ELIMINATED_STATES = 10


@dataclass(frozen=True)
class Tail:
    by_state: dict[str, Series]
    total: Series  # over the timed states
    method: str
    proof: str | None = None


def tail_jumps(chain: Model, support: Support) -> list[Jump]:
    jumps = (
        replace(jump, propensity=at_large_counts(jump.rate, chain.species[0]), guard=sp.true)
        for jump in chain.jumps
        if jump.source in support.tail
    )
    return [jump for jump in jumps if jump.propensity != 0]


def by_single_source(chain: Model, support: Support) -> Tail | None:
    """Constant switching, one decay rate, and one source of molecules above a common basal rate.

    The coefficients about z = 1 then obey (t v - Q) g(t) = column x (row . g(t - 1)), which gives their ratio at once.
    """
    (count,), states = chain.species, [state for state in chain.states if state in support.tail]
    timed = [state for state in states if state not in chain.instant]
    matrix: dict[str, dict[object, sp.Expr]] = {state: {} for state in states}
    making: dict[tuple[str, str], sp.Expr] = {}
    decay = dict.fromkeys(timed, sp.S.Zero)
    for jump in tail_jumps(chain, support):
        rate, (step,) = jump.propensity, jump.change
        if step == -1 and jump.source == jump.target in timed and not (constant := tidy(rate / count)).has(count):
            decay[jump.source] += constant
        elif step in (0, 1) and not rate.has(count) and jump.target in states:
            add(matrix[jump.source], jump.source, rate)
            add(matrix[jump.target], jump.source, -rate)
            if step:
                add(making, (jump.target, jump.source), rate)
        else:
            return None
    rates = set(map(tidy, decay.values()))
    if len(rates) != 1 or 0 in rates:
        return None
    (decay_rate,) = rates
    for state in timed:
        add(matrix[state], state, INDEX * decay_rate)
    for basal in dict.fromkeys([sp.S.Zero, *(making.get((state, state), sp.S.Zero) for state in timed)]):
        excess = dict(making)
        for state in timed:
            add(excess, (state, state), -basal)
        if source := _rank_one({key: rate for key, rate in excess.items() if tidy(rate) != 0}, timed[0]):
            return _single_source_series(matrix, timed, *source, tidy(basal / decay_rate))
    return None


def _rank_one(
    entries: dict[tuple[str, str], sp.Expr], anywhere: str
) -> tuple[dict[str, sp.Expr], dict[str, sp.Expr]] | None:
    """A column and a row whose product has these entries."""
    if not entries:
        return {anywhere: sp.S.One}, {}
    (first_target, first_source), corner = next(iter(entries.items()))
    column = {target: rate / corner for (target, source), rate in entries.items() if source == first_source}
    row = {source: rate for (target, source), rate in entries.items() if target == first_target}
    products = {(target, source): a * b for target, a in column.items() for source, b in row.items()}
    same = products.keys() == entries.keys() and all(tidy(products[key] - entries[key]) == 0 for key in entries)
    return (column, row) if same else None


def _single_source_series(
    matrix: dict[str, dict[object, sp.Expr]],
    timed: list[str],
    column: dict[str, sp.Expr],
    row: dict[str, sp.Expr],
    basal: sp.Expr,
) -> Tail | None:
    field, rows = in_field(
        [{**entries, CONSTANT: -column.get(state, sp.S.Zero)} for state, entries in matrix.items()],
        INDEX,
        *row.values(),
    )
    solved = eliminate(field, rows, list(matrix))
    if solved is None:
        return None
    response = solved.values
    known = {**response, CONSTANT: field.one}
    satisfied = not any(sum((entry * known[key] for key, entry in line.items()), field.zero) for line in rows)
    feedback = sum((field.of(rate) * response[state] for state, rate in row.items()), field.zero)
    summed_response = sum((response[state] for state in timed), field.zero)
    if not summed_response:
        return None
    growth = factored(field, feedback) if feedback else TermRatio(sp.S.Zero)
    prefactor = (Exponential(basal),) if basal != 0 else ()

    def series(part: Ratio) -> Series | None:
        if not part:
            return ()
        term = summed(factored(field, part).step() * growth, sp.S.One)
        start = field.expression(field.substituted(part / summed_response, INDEX, field.zero), named=True)
        return (Term(start, prefactor + term.factors),) if term and start != 0 else None

    by_state, total = {state: series(part) for state, part in response.items()}, series(summed_response)
    if total is None or None in by_state.values() or not total[0].factors:
        return None
    method = "With one source of molecules, the coefficients about z = 1 have a rational ratio."
    proof = "Proved by substitution: the coefficients about z = 1 satisfy their recurrence at every order."
    return Tail({state: found or () for state, found in by_state.items()}, total, method, proof if satisfied else None)


def by_scalar_equation(system: GeneratingSystem, support: Support) -> Tail | None:
    """Eliminate to one function, the total or else one state's, from which the others follow by differentiation."""
    states = [state for state in system.forms if state in support.tail]
    if len(states) > MAX_ELIMINATED_STATES:
        return None
    timed = [state for state in states if state not in system.instant]
    equations: list[dict[Key, sp.Expr]] = [
        {(key.state, key.orders[0]): entry for key, entry in system.forms[state].items() if isinstance(key, Function)}
        for state in states
    ]
    point = generic_point(sp.Tuple(*(entry for form in equations for entry in form.values())).free_symbols - {Z})
    sampled = [{key: entry.xreplace(point) for key, entry in form.items()} for form in equations]
    for chosen in dict.fromkeys([tuple(timed), *((state,) for state in states)]):
        target: dict[Key, sp.Expr] = {(state, 0): sp.S.One for state in chosen}
        # A trial with numbers costs little, and what fails at a generic point fails in symbols too.
        trial = scalar_equation(sampled, target)
        if not trial.components or not any(solutions(trial.field, trial.coefficients)):
            continue
        scalar = scalar_equation(equations, target)
        term = scalar.components and analytic_solution(scalar.field, scalar.coefficients)
        if not term:
            continue
        by_state = {state: _component(scalar, state, term) for state in states}
        if None not in by_state.values():
            found = {state: series or () for state, series in by_state.items()}
            total = (term,) if list(chosen) == timed else collected(part for state in timed for part in found[state])
            order = len(scalar.coefficients) - 1
            return Tail(
                found,
                total,
                f"Elimination leaves an equation of order {order}, "
                "and the solution is the one that is analytic on the unit disc.",
            )
    return None


def _component(scalar: ScalarEquation, state: str, solution: Term) -> Series | None:
    """One state's function; None if its formula has a pole that may lie in the disc."""
    assert scalar.components is not None
    terms, current = [], collected([solution])
    for weight in scalar.components.get(state, []):
        polynomial, poles = _outer_poles(scalar.field, weight)
        if polynomial is None:
            return None
        terms += [Term(polynomial * term.polynomial, merged(poles + term.factors)) for term in current]
        current = derivative(current)
    return collected(terms)


def _outer_poles(field: Field, weight: Ratio) -> tuple[sp.Expr | None, tuple[Factor, ...]]:
    poles: list[Factor] = []
    for powers, multiplicity in field.factors(weight.denominator, Z):
        if len(powers) == 2 and (at_one := powers[0] + powers[1]):
            poles.append(Power(sp.S(multiplicity), field.expression(-powers[1] / at_one)))
    polynomial = tidy(field.expression(weight) / sp.Mul(*(pole.at(Z) for pole in poles)))
    valid = analytic_condition(tuple(poles)) is sp.true and coefficients(polynomial, Z) is not None
    return polynomial if valid else None, tuple(poles)
