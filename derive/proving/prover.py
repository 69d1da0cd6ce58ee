"""The search: a statement is read in one case, and wherever a sign is open the case is split and each part read."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import sympy as sp

from derive.algebra.field import Abbreviation, written_out
from derive.algebra.rational import Ratio
from derive.language.steps import Step
from derive.proving.branching import by_floor, by_sign
from derive.proving.case import DEAD_ENDS, RING_SIZES, Case, OpenFloor, RingFull, Split, Unprovable
from derive.proving.explaining import Leaf, explained
from derive.proving.generating import by_generating_functions
from derive.proving.hypergeometric import FAMILIES
from derive.proving.normal import Pole, Reader
from derive.proving.poles import extends_by_continuity, is_excused_on_edge
from derive.proving.reordering import reordered
from derive.proving.rewriting import resolved
from derive.proving.signs import holds

DEFAULT_SECONDS = 20
MAX_CASES = 1500
MAX_DEPTH = 24
_SECONDS_TO_EXPLAIN = 10


@dataclass(frozen=True)
class Proof:
    method: str
    steps: Callable[[], Iterable[Step]]  # written only on demand, for most proofs are never shown
    needs_convergence: bool = False  # whether it holds only where some integrals converge, which it does not show

    def after(self, step: Step, opening: str = "") -> "Proof":
        return Proof(opening + self.method, lambda: (step, *self.steps()), self.needs_convergence)


def prove(
    statement: sp.Basic, assumptions: sp.Basic | Iterable[sp.Basic] = sp.true, deadline: float | None = None
) -> str | None:
    """How the statement was shown to hold wherever the assumptions do and its formulas have values; None if it was not.

    A symbol is positive, or an integer from 0 up, if SymPy knows it to be; otherwise it is any real or any integer.
    A sum or product whose upper limit is below its lower one is empty. Roots must stand symmetrically.
    Assumptions that are seen to contradict each other prove nothing. `deadline` is a value of time.monotonic().

    >>> x = sp.Symbol("x", positive=True)
    >>> prove(sp.Eq((x + 1) ** 2, x**2 + 2 * x + 1))
    'exact algebra'
    """
    proof = proof_of(statement, assumptions, deadline)
    return proof.method if proof else None


def proof_of(
    statement: sp.Basic,
    assumptions: sp.Basic | Iterable[sp.Basic] = sp.true,
    deadline: float | None = None,
    written: sp.Basic | None = None,
) -> Proof | None:
    """As `prove`, with the steps.

    If formulas were put into the statement, `written` is what its author wrote. The proof then covers their poles too.
    """
    given = list(assumptions) if isinstance(assumptions, Iterable) else [assumptions]
    whole = sp.Tuple(statement, *given)
    if whole.has(Abbreviation):
        whole = written_out(whole)
    end = time.monotonic() + DEFAULT_SECONDS if deadline is None else deadline
    with suppress(TimeoutError, RecursionError):
        if proof := _attempt(whole, written, end, past_poles=True):
            return proof
        for total, other in reordered(whole[0]) if isinstance(whole[0], sp.Eq) else ():
            changed = sp.Eq(*(side.xreplace({total: other}) for side in whole[0].args), evaluate=False)
            if proof := _attempt(sp.Tuple(changed, *whole[1:]), written, end, past_poles=True):
                return proof.after(Step("A finite sum is taken in another order:", equations=((total, other),)))
        series = by_generating_functions(whole[0], list(whole[1:]))
        if series and (summed := _attempt(series, written, end, past_poles=False)):
            first = Step("Two sequences are equal if their generating functions are, so those are compared.")
            return summed.after(first, "equal generating functions, by ")
    return None


def _attempt(whole: sp.Tuple, written: sp.Basic | None, deadline: float, past_poles: bool) -> Proof | None:
    # Contiguous relations are slow and hide signs, so they come second, and only if there was a use for them.
    sizes, contiguous = list(RING_SIZES), False
    while sizes:
        case = Case(sizes[0], deadline, contiguous)
        try:
            return _Search(whole, written, case).proof(past_poles)
        except RingFull:
            sizes.pop(0)
        except DEAD_ENDS:
            if contiguous or FAMILIES not in case.methods:
                break
            contiguous = True
    return None


def _symbols(whole: sp.Basic) -> list[sp.Symbol]:
    # SymPy does not count the variable of a derivative as free in a constant.
    moved = {symbol for part in whole.atoms(sp.Derivative) for symbol in part.variables if symbol.is_Symbol}
    return sorted(whole.free_symbols | moved, key=lambda symbol: symbol.name)


class _Search:
    def __init__(self, whole: sp.Tuple, written: sp.Basic | None, case: Case) -> None:
        self._statement, *self._assumptions = whole
        self._written, self._start, self._cases = written, case, 0
        self._leaves: list[Leaf] = []
        self._names = {symbol: self._variable(symbol) for symbol in _symbols(whole)}

    def _variable(self, symbol: sp.Symbol) -> Ratio:
        case, integer = self._start, bool(symbol.is_integer)
        value = case.generator(case.variable(integer))
        if symbol.is_positive or (integer and symbol.is_nonnegative):
            return value + int(integer and symbol.is_positive is True)
        if symbol.is_nonnegative:
            self._assumptions.append(sp.Ge(symbol, 0, evaluate=False))
        return value - case.generator(case.variable(integer))

    def proof(self, past_poles: bool) -> Proof | None:
        goals = self._statement.args if isinstance(self._statement, sp.And) else (self._statement,)
        cases = self._shown(self._start, list(goals), MAX_DEPTH, past_poles)
        if not cases:
            return None
        method = "exact algebra" + (f" in {cases} cases" if cases > 1 else "")
        used = sorted(self._start.methods)
        if not all(isinstance(goal, sp.Eq) for goal in goals):
            used.append("signs from positive coefficients")
        return Proof(
            f"{method}, with {'; '.join(used)}" if used else method,
            lambda: explained(self._leaves, self._names, used, time.monotonic() + _SECONDS_TO_EXPLAIN),
            bool(self._start.unshown),
        )

    def _shown(self, case: Case, goals: list[sp.Basic], depth: int, past_poles: bool) -> int:
        """The number of cases within the assumptions. It raises Unprovable unless the goals hold in all.

        `past_poles` holds while the assumptions alone have made the case.
        """
        self._cases += 1
        if not depth or self._cases > MAX_CASES:
            raise Unprovable
        reader, assumed, defined = Reader(case, self._names), False, True
        try:
            if not all(holds(case, resolved(case, value), allowed) for value, allowed in case.constraints):
                return 0
            with suppress(*DEAD_ENDS):  # an assumption that cannot be read is done without
                if not reader.all_true(self._assumptions):
                    return 0
            assumed = True
            while goals:
                try:
                    _require(reader, goals[0])
                    self._leaves.append(Leaf(goals[0], reader))
                except Pole:
                    if not self._is_excused(reader, goals[0], past_poles):
                        raise
                    defined = False
                goals = goals[1:]
            return int(defined)
        except Split as split:
            children: Iterator[Case] = by_sign(case, split.polynomial)
        except OpenFloor as floor:
            children = by_floor(case, floor.value)
        if not assumed:
            return sum(self._shown(child, goals, depth - 1, past_poles) for child in children)
        # The other goals need not share this one's cases.
        count = sum(self._shown(child, goals[:1], depth - 1, False) for child in children)
        others = self._shown(case, goals[1:], depth, past_poles) if count and goals[1:] else 1
        return max(count, others) if defined and others else 0

    def _is_excused(self, reader: Reader, goal: sp.Basic, on_edge: bool) -> bool:
        if on_edge:
            return is_excused_on_edge(reader, goal, self._assumptions, self._written)
        return extends_by_continuity(reader, goal)


def _require(reader: Reader, goal: sp.Basic) -> None:
    if isinstance(goal, sp.Eq) and not reader.case.constraints:
        # No split makes a difference vanish that is not 0 on a whole orthant.
        left, right = reader.extended(goal.lhs), reader.extended(goal.rhs)
        if isinstance(left, Ratio) and isinstance(right, Ratio) and not reader.case.equal(left, right):
            raise Unprovable
    if not reader.truth(goal):
        raise Unprovable
