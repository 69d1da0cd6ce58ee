"""The law of one state whose count falls in single steps, and rises in single steps or in geometric bursts."""

import sympy as sp

from derive.algebra.field import Field, tidy
from derive.algebra.operators import INDEX
from derive.algebra.recognition import analytic_condition, factored, summed
from derive.algebra.series import Series, Term, Z, collected
from derive.model.records import Model
from derive.model.support import Support
from derive.model.thresholds import at_large_counts
from derive.solvers.stationary.tail import Tail

MAX_THRESHOLD = 40


def by_flux_balance(chain: Model, support: Support) -> Tail | None:
    """The flux from m + 1 down to m equals the flux upwards, which gives P(m + 1)/P(m). This is the whole law."""
    (count,), state = chain.species, chain.timed[0]
    rates: dict[tuple[str, str, int], sp.Expr] = {}
    for jump in chain.jumps:
        key = jump.source, jump.target, jump.change[0]
        rates[key] = rates.get(key, sp.S.Zero) + jump.rate
    death = rates.pop((state, state, -1), sp.S.Zero)
    if rates.keys() == {(state, state, 1)}:
        law = from_ratio(rates[state, state, 1], death, count, support, sp.S.One)
        if law is None:
            return None
        # The only series may have any scale, and is shorter without its constant.
        law = (Term(law[0].polynomial, law[0].factors),) if len(law) == 1 else law
        return Tail({state: law}, law, "Detailed balance gives a rational ratio P(m + 1)/P(m).")
    burst = next(iter(chain.instant), "")
    keys = (state, burst, 0), (burst, burst, 1), (burst, state, 0)
    if len(chain.states) != 2 or rates.keys() != set(keys):
        return None
    starting, continuing, ending = (rates[key] for key in keys)
    if continuing.has(count) or ending.has(count):
        return None
    # The bursts that reach m from below balance the deaths at m. Of them and of those that start at m, a share go on.
    weight = (starting + death) / (continuing + ending)
    first = weight.subs(count, _lowest_count(support))
    law = from_ratio(continuing * weight, death, count, support, sp.S.One)
    weights = from_ratio(continuing * weight.subs(count, count + 1), death, count, support, first)
    if law is None or weights is None:
        return None
    method = "The balance of bursts and deaths between two counts gives a rational ratio P(m + 1)/P(m)."
    return Tail({state: law, burst: weights}, law, method)


def _lowest_count(support: Support) -> int:
    return next(n for n in range(len(support.levels) + 1) if support.states_at(n))


def from_ratio(birth: sp.Expr, death: sp.Expr, count: sp.Symbol, support: Support, first: sp.Expr) -> Series | None:
    """The series whose coefficients start at `first` and have the ratio birth(m)/death(m + 1)."""
    start = max(support.threshold, len(support.levels))
    tail_ratio = at_large_counts(birth, count).subs(count, INDEX + start) / at_large_counts(death, count).subs(
        count, INDEX + start + 1
    )
    field = Field([tail_ratio, INDEX])
    if start > MAX_THRESHOLD or any(part != INDEX and part.has(INDEX) for part in field.generators):
        return None
    ratio = field.of(tail_ratio)
    if any(
        len(powers) > 3 for side in (ratio.numerator, ratio.denominator) for powers, _ in field.factors(side, INDEX)
    ):
        return None
    weights = {_lowest_count(support): first}
    for n in range(min(weights), start):
        weights[n + 1] = tidy(weights[n] * birth.subs(count, n) / death.subs(count, n + 1))
    # The formula for large counts often holds below the threshold too, and then one function covers those counts.
    while start - 1 in weights and tidy(weights[start] / weights[start - 1] - tail_ratio.subs(INDEX, -1)) == 0:
        tail_ratio, start = tail_ratio.subs(INDEX, INDEX - 1), start - 1
    field = Field([tail_ratio, INDEX])
    term = summed(factored(field, field.of(tail_ratio)), sp.S.Zero)
    if term is None or analytic_condition(term.factors) is sp.false:
        return None
    head = Term(sp.Add(*(weight * Z**n for n, weight in weights.items() if n < start)))
    return collected([head, Term(weights[start] * Z**start, term.factors, term.constant)])
