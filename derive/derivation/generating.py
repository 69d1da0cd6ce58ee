"""The generating function of the true counts of any model in any regime, by the solver that suits it."""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from derive.algebra.accurate import in_limit
from derive.algebra.coefficients import Differentiator
from derive.algebra.rational import TooLarge
from derive.algebra.series import value_at
from derive.derivation.stationary import StationarySolution, given_extrinsic
from derive.errors import NotDerived
from derive.master.process import Process
from derive.model.copies import with_copies_expanded
from derive.model.marginals import marginal_model, without_states
from derive.model.records import Before, Feature, Model, Start
from derive.solvers.characteristics.division import with_division
from derive.solvers.characteristics.network import acts_alone
from derive.solvers.characteristics.solver import along_characteristic
from derive.solvers.finite import law_from_start
from derive.solvers.stationary.drift import plainly_does_not_explode
from derive.solvers.stationary.moments import Formula

_NOW = sp.Dummy("t", positive=True)
_SHIFTS: list[sp.Dummy] = []
Question = tuple[Model, sp.Expr, str | None, tuple[sp.Expr, ...]]


class TrueCounts:
    """Given the extrinsic variables. It keeps what it has solved, and what it has failed to."""

    def __init__(self, process: Process) -> None:
        self.model = given_extrinsic(process.model)
        self._known: dict[Question, Formula | NotDerived] = {}
        self._stationary: dict[Model, StationarySolution] = {}

    def generating(self, time: sp.Expr, state: str | None, shifts: Sequence[sp.Expr]) -> Formula:
        """G at z = 1 + shifts, in a state of one copy or in all. The time is oo for the stationary law.

        The formula may hold EPSILON, and its value is then the limit as that falls to 0.
        """
        self.model.require_only(*set(Feature) - {Feature.LNA}, what="a formula for the law", error=NotDerived)
        return self._generating(self.model, time, state, shifts)

    def factorial_moment(self, states: Sequence[str], orders: Sequence[int]) -> Formula:
        """In the stationary state, summed over some states, by differentiating G."""
        shifts = [sp.Dummy(real=True) if order else sp.S.Zero for order in orders]
        names = [None] if set(states) == set(self.model.timed) else list(states)
        parts = [self.generating(sp.oo, name, shifts) for name in names]
        total, taken = sp.Add(*(part.expression for part in parts)), tuple(filter(None, orders))
        coefficient = Differentiator([shift for shift in shifts if shift != 0]).coefficient(total, taken)
        moment = in_limit(coefficient * sp.Mul(*map(sp.factorial, taken)))
        return Formula(moment, sp.And(*(part.condition for part in parts)))

    def _generating(self, model: Model, time: sp.Expr, state: str | None, shifts: Sequence[sp.Expr]) -> Formula:
        """Solved once for each pattern of equal and absent arguments, with symbols for them and for the time."""
        if state is None and not any(shifts) and time not in (0, sp.oo) and not plainly_does_not_explode(model):
            raise NotDerived("the model was not shown not to explode, so its probabilities may add up to less than 1")
        if state in model.instant or (state is None and not any(shifts)):
            return Formula(sp.Integer(state is None))
        distinct = list(dict.fromkeys(shift for shift in shifts if shift != 0))
        _SHIFTS.extend(sp.Dummy(f"u{index}", real=True) for index in range(len(_SHIFTS), len(distinct)))
        symbols = dict(zip(distinct, _SHIFTS, strict=False))
        question = model, time if time in (0, sp.oo) else _NOW, state, tuple(symbols.get(x, x) for x in shifts)
        if question not in self._known:
            try:
                self._known[question] = self._solved(*question)
            except NotDerived as error:
                self._known[question] = error
            except TooLarge:
                self._known[question] = NotDerived("the formula for the law is too large")
        if isinstance(found := self._known[question], NotDerived):
            raise NotDerived(str(found))
        meant = {_NOW: time, **{symbol: shift for shift, symbol in symbols.items()}}
        return Formula(found.expression.xreplace(meant), found.condition)

    def _solved(self, model: Model, time: sp.Expr, state: str | None, shifts: tuple[sp.Expr, ...]) -> Formula:
        if model.copies > 1:
            return self._of_copies(model, time, state, shifts)
        smaller = marginal_model(model, [index for index, shift in enumerate(shifts) if shift != 0])
        shifts = tuple(shifts[model.species.index(count)] for count in smaller.species)
        if state is None and (stateless := without_states(smaller)):
            return self._generating(stateless, time, None, shifts)

        def earlier(then: str | None, at: Sequence[sp.Expr]) -> Formula:
            before = smaller.until_time_zero()
            exists = _exists(self._solution(before))
            found = self._generating(before, sp.oo, then, at)
            return Formula(found.expression, sp.And(exists, found.condition))

        if time is not sp.oo:
            return along_characteristic(smaller, time, state, shifts, earlier)
        if Feature.DIVISION in smaller.features:
            return Formula(with_division(smaller, state, shifts))
        failure = None
        if smaller.species and (solution := self._solution(smaller)).is_plain:
            try:
                law = solution.law
                series = law.total.expanded if state is None else law.by_state[state]
                return Formula(value_at(series, 1 + shifts[0]), sp.And(law.condition, _exists(solution)))
            except NotDerived as error:
                failure = error
        try:
            return along_characteristic(smaller, time, state, shifts, earlier)
        except NotDerived as error:
            if (weights := law_from_start(smaller)) is None:
                raise failure or error from None
        points = [1 + shift for shift in shifts]
        terms = (p * sp.Mul(*map(sp.Pow, points, counts)) for (at, counts), p in weights.items() if state in (None, at))
        return Formula(sp.Add(*terms))

    def _solution(self, model: Model) -> StationarySolution:
        if model not in self._stationary:
            self._stationary[model] = StationarySolution(Process(model))
        return self._stationary[model]

    def _of_copies(self, model: Model, time: sp.Expr, state: str | None, shifts: tuple[sp.Expr, ...]) -> Formula:
        if _copies_are_independent(model):
            first = others = replace(model, copies=1)
            if isinstance(model.start, Start):  # its molecules are there only once
                others = replace(first, start=replace(model.start, counts=(sp.S.Zero,) * len(model.species)))
            one, other = self._generating(first, time, state, shifts), self._generating(others, time, None, shifts)
            return Formula(
                one.expression * other.expression ** (model.copies - 1), sp.And(one.condition, other.condition)
            )
        expanded, shares = with_copies_expanded(model)
        if state is None:
            return self._generating(expanded, time, None, shifts)
        holding = [name for name in expanded.timed if state in shares[name]]
        parts = [(shares[name][state], self._generating(expanded, time, name, shifts)) for name in holding]
        return Formula(sp.Add(*(share * x.expression for share, x in parts)), sp.And(*(x.condition for _, x in parts)))


def _exists(solution: StationarySolution) -> sp.Basic:
    return sp.true if solution.existence is None else solution.existence


def _copies_are_independent(model: Model) -> bool:
    """Whether molecules act alone, in reactions that the copies share, and no division hits them all at once."""
    eras = [model, model.until_time_zero()] if isinstance(model.start, Before) else [model]
    jumps = [jump for era in eras for jump in era.jumps]
    separate = [not jump.kept and model.is_per_copy(jump) != jump.rate.has(*model.species) for jump in jumps]
    return all(separate) and all(map(acts_alone, eras))
