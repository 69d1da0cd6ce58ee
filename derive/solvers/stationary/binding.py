"""The law of the free count under fast binding, where the total rises and falls in single steps.

The chain has one instant state, in which the count is the total. It leads to each timed state with that state's share,
and takes away what the state holds. Every timed state leads back to it, at rates that depend on the total alone.
"""

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.series import Series, Term, Z, collected
from derive.model.records import Model
from derive.model.support import Support
from derive.solvers.stationary.birth_death import from_ratio
from derive.solvers.stationary.tail import Tail


def by_totals(chain: Model, support: Support) -> Tail | None:
    """Detailed balance gives the law of the total, and a rational share of it is a hypergeometric series again."""
    (count,), draws = chain.species, [jump for jump in chain.jumps if jump.source in chain.instant]
    if len(chain.instant) != 1 or sorted(jump.target for jump in draws) != sorted(chain.timed) or support.levels:
        return None
    held = {jump.target: -jump.change[0] for jump in draws}
    steps: dict[str, dict[int, sp.Expr]] = {state: {} for state in chain.timed}
    for jump in (jump for jump in chain.jumps if jump not in draws):
        step = jump.change[0] - held[jump.source]
        if jump.target not in chain.instant or step in steps[jump.source] or not jump.rate.is_rational_function(count):
            return None
        steps[jump.source][step] = tidy(jump.rate.subs(count, count - held[jump.source]))
    rates, *others = steps.values()
    if rates.keys() != {1, -1} or any(other != rates for other in others) or min(held.values()) < 0:
        return None
    birth, death, total = rates[1], rates[-1], sp.Add(*(jump.rate for jump in draws))

    def weighted(factor: sp.Expr, first: int) -> Series | None:
        """With the coefficients factor(n) P(the total is n), from n = first on."""
        start = factor.subs(count, first) * sp.Mul(
            *(birth.subs(count, n) / death.subs(count, n + 1) for n in range(first))
        )
        rising = tidy(birth * factor.subs(count, count + 1) / factor).subs(count, count + first)
        return from_ratio(rising, death.subs(count, count + first), count, support, tidy(start)) if start != 0 else None

    found = {jump.target: weighted(tidy(jump.rate / total), held[jump.target]) for jump in draws}
    # As many jumps reach a total from above as leave it upwards.
    from_above, from_below = (weighted(birth / total.subs(count, count + step), 0) for step in (0, 1))
    by_state = {state: series for state, series in found.items() if series is not None}
    if len(by_state) < len(found) or from_above is None or from_below is None:
        return None
    raised = (Term(term.polynomial * Z, term.factors, term.constant) for term in from_below)
    law = collected(term for series in by_state.values() for term in series)
    method = "Detailed balance gives the law of the total, free and bound, of which each state has a rational share."
    return Tail({**by_state, chain.instant[0]: collected([*from_above, *raised])}, law, method)
