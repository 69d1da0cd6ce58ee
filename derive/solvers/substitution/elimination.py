"""The function of each state, from derivatives of those that are claimed. It is a guess until it is substituted."""

import time
from collections.abc import Sequence

from derive.algebra.linear import in_field
from derive.algebra.rational import Ratio
from derive.proving.case import Unprovable
from derive.solvers.substitution.equations import Equations, Form, Term

_HIGHEST_ORDER = 6
_MOST_ROWS = 80


def in_claimed_functions(
    equations: Equations, definitions: Sequence[Form], claimed: Sequence[str], deadline: float
) -> dict[str, Form]:
    """The equations are differentiated until they can be solved. `definitions` tie the claimed names to the states."""
    rows = newest = [(form, 0) for form in (*definitions, *equations.forms.values()) if form]
    waiting = list[tuple[Form, int]]()
    for order in range(_HIGHEST_ORDER + 1):
        waiting, newest = [*waiting, *newest], []
        while ready := [row for row in waiting if _order(row[0]) < order]:
            waiting = [row for row in waiting if _order(row[0]) >= order]
            # Each mixed derivative is taken once, with its variables in order.
            derived = [
                (found, place)
                for form, first in ready
                for place in range(first, len(equations.variables))
                if (found := equations.derivative(form, place))
            ]
            rows, newest = [*rows, *derived], [*newest, *derived]
        if len(rows) > _MOST_ROWS:
            break
        if solved := _solved(equations, [form for form, _ in rows], claimed, deadline):
            return solved
    raise Unprovable


def _order(form: Form) -> int:
    return max(sum(term.orders) for term in form)


def _solved(equations: Equations, forms: list[Form], claimed: Sequence[str], deadline: float) -> dict[str, Form] | None:
    """Gauss-Jordan elimination. What is not wanted goes first, and the low derivatives of what is claimed stay."""
    field, rows = in_field(forms)
    wanted = {equations.plain(name): name for name in equations.forms}

    def rank(term: Term) -> tuple[bool, bool, int, str]:
        return term.name in claimed, term in wanted, -sum(term.orders), str(term)

    pivots: dict[Term, dict[Term, Ratio]] = {}
    for term in sorted({term for row in rows for term in row}, key=rank):
        if time.monotonic() > deadline:
            raise TimeoutError
        if holding := [row for row in rows if row.get(term)]:
            chosen = min(holding, key=len)
            rows = [row for row in rows if row is not chosen]
            pivot = {key: entry / chosen[term] for key, entry in chosen.items()}
            for row in (*rows, *pivots.values()):
                if share := row.get(term):
                    row.update({key: row.get(key, field.zero) - share * entry for key, entry in pivot.items()})
            if term in wanted:
                pivots[term] = pivot
    solved = {
        wanted[term]: {key: field.expression(-entry) for key, entry in row.items() if entry and key != term}
        for term, row in pivots.items()
    }
    complete = len(solved) == len(wanted) and all(key.name in claimed for form in solved.values() for key in form)
    return solved if complete else None
