"""The search for an inequality's least margin, in the logarithms of the variables.

From each of several starts, the simplex method of Nelder and Mead descends within ever wider boxes. Each variable is
then followed outwards for as long as the margin falls. The search only proposes points; exact evaluation judges them.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import sympy as sp
from flint import ctx, fmpq
from numpy.typing import NDArray
from sympy.core.relational import Relational

from derive.algebra.balls import Imprecise, Undefined
from derive.algebra.evaluation import Point, Truth, symbols_of
from derive.audit import boundaries
from derive.audit.calculus.context import Ledger, Oracle
from derive.audit.coverage import holds_in_the_end, linear_variables
from derive.audit.distributions import AnyDistribution
from derive.audit.evaluation import ClaimEvaluator
from derive.audit.kernels import Steering
from derive.audit.margins import Goal, Margin, Outcome
from derive.audit.problem import Problem
from derive.audit.sampling import SEED, allowed, is_moderate, spelled
from derive.audit.worker import clock
from derive.language.quantities import Probability, Quantity

Vector = NDArray[np.float64]
_LOWEST_STARTS, _OTHER_STARTS, _FEWEST_STARTS = 4, 3, 2
_FARTHEST = math.log(10) * 1000
_BOXES = (math.log(100), math.log(1e6), _FARTHEST)
_STEPS_PER_VARIABLE = 80
# Counts of work and not seconds end a descent, so that its result is the same on every machine.
_WORK_PER_START, _MOST_WORK = 60_000, 500_000
_PRECISIONS, _KERNEL_PRECISIONS = (128, 400, 1500), (128,)
_NOWHERE = 1e301
_SPACING = math.log(2)
_MOST_SUSPECTS = 4
_MOST_LANDMARKS = 20
_MOST_SCATTERED, _SCATTER = 300, math.log(3000)
_NO_ROOM = "no proof was found, and the assumptions leave no room to search for its least margin"


class _Suspect(Exception):
    def __init__(self, place: Vector) -> None:
        self.place = place


class _Spent(Exception):
    """The work for this start is used up."""


def _number(logarithm: float, digits: int = 17) -> fmpq:
    """About exp(logarithm), with that many significant digits."""
    decade = math.floor(logarithm / math.log(10)) - digits + 1
    leading = math.exp(logarithm - (decade + digits - 1) * math.log(10))
    return round(leading * 10 ** (digits - 1)) * fmpq(10) ** decade


def _logarithm(x: fmpq) -> float:
    return math.log(int(x.p)) - math.log(int(x.q))


class Descent:
    """For one goal. If `suspects` ends with none that fails, `doubt` says why the goal is still open, or is None."""

    def __init__(self, problem: Problem, goal: Goal, held: Sequence[Point], deadline: float) -> None:
        self.problem, self.goal, self.held, self.deadline = problem, goal, held, deadline
        self.doubt: str | None = None
        self._steering = Steering(problem, held[0]) if problem.needs_reference else None
        self._oracle: Oracle = self._steering or problem.oracle
        self._precisions = _KERNEL_PRECISIONS if self._steering else _PRECISIONS
        self._conditions = sp.And(problem.domain, *problem.premises)
        self._ledger, self._allowance = Ledger(), math.inf
        # An equality among the assumptions ties one variable to the others.
        self._tied: dict[sp.Symbol, sp.Expr] = {}
        for test in (part for part in sp.And.make_args(problem.domain) if isinstance(part, sp.Eq)):
            if free := [x for x in linear_variables(test.lhs - test.rhs, problem.variables) if x not in self._tied]:
                self._tied[free[-1]] = test.lhs - test.rhs
        self._has_room = False

    def suspects(self) -> Iterator[Point]:
        """Raises TimeoutError at the deadline."""
        found, searched = 0, False
        for number, start in enumerate(self._starts()):
            if number >= _FEWEST_STARTS and self._work() > _MOST_WORK:
                break
            self._start, self._best = start, (math.inf, np.zeros(0))
            self._axes = [key for key in start if key not in self._tied and (start[key] > 0 or key.is_integer)]
            if not self._axes:
                continue
            place = np.array([_logarithm(start[key] + int(bool(key.is_integer))) for key in self._axes])
            try:
                yield from self._descend(place)
                searched = searched or self._best[0] < math.inf
            except _Suspect as suspect:
                yield from self._rounded(suspect.place)
                # It was not refuted, so the two sides only met, or the quick evaluation was wrong.
                if (found := found + 1) == _MOST_SUSPECTS:
                    return
        if searched and not self._has_room:
            self.doubt = _NO_ROOM

    def _starts(self) -> list[Point]:
        points = [point for point in self.held if not self._steering or is_moderate(point)] or list(self.held)
        points += self._landmarks(points[0])
        margins = [self._margin_at(point) for point in points]
        # The reference's sample is small and narrow, and a kernel can afford a wider one.
        pick, allowance = random.Random(SEED), self._work() + 2 * _WORK_PER_START
        while self._steering and len(points) < _MOST_SCATTERED and self._work() < allowance:
            factors = {x: _number(pick.uniform(-1, 1) * _SCATTER, 2) for x in points[0] if not x.is_integer}
            points.append(pick.choice(self.held) | factors)
            margins.append(self._margin_at(points[-1]))
        ranks = [-math.inf if each.outcome is Outcome.SUSPECT else each.relative for each in margins]
        usable = [number for number, rank in enumerate(ranks) if rank < math.inf]
        moderate = [number for number in usable if is_moderate(points[number])]
        chosen = [*sorted(usable, key=ranks.__getitem__)[: _LOWEST_STARTS // 2], *moderate[:_OTHER_STARTS]]
        chosen += sorted(moderate, key=ranks.__getitem__)[:_LOWEST_STARTS]
        return [points[number] for number in dict.fromkeys(chosen)]

    def _landmarks(self, typical: Point) -> list[Point]:
        """Where an inner sum of the goal vanishes, as x - 1234 does in the exponent of a narrow peak."""
        found: list[Point] = []
        together = typical
        for inner in sorted(sp.Tuple(*self.goal.parts).atoms(sp.Add), key=lambda part: (sp.count_ops(part), str(part))):
            symbols = symbols_of(inner)
            is_plain = symbols and symbols <= set(self.problem.variables) and inner.is_polynomial()
            if is_plain and len(found) < _MOST_LANDMARKS and not inner.is_positive:
                variable = max(symbols, key=self.problem.variables.index)
                for root in boundaries.crossings(inner, variable, together, self._oracle)[:3]:
                    if allowed(variable, value := fmpq(root.floor()) if variable.is_integer else root):
                        together = together | {variable: value}
                        found += [typical | {variable: value}, together]
        return found

    def _point(self, place: Vector, digits: int = 17) -> Point | None:
        return self._completed(self._values(place, digits))

    def _values(self, place: Vector, digits: int = 17) -> Point:
        point = dict(self._start)
        for key, logarithm in zip(self._axes, place, strict=True):
            x = _number(logarithm, digits)
            point[key] = fmpq(max((x - fmpq(1, 2)).floor(), 0)) if key.is_integer else x
        return point

    def _completed(self, point: Point) -> Point | None:
        """With probabilities that add up to 1, and the tied variables solved for."""
        probabilities = [key for key in point if isinstance(key, Probability)]
        total = sum(point[key] for key in probabilities)
        shares = {key: point[key] / total for key in probabilities}
        if isinstance(oracle := self.problem.oracle, AnyDistribution):
            point = oracle.following(shares, self._start, point, sp.Tuple(*self.goal.parts))
        for variable, gap in self._tied.items():
            roots = [x for x in boundaries.crossings(gap, variable, point, self._oracle, exactly=True) if x > 0]
            if not roots:
                return None
            point[variable] = roots[0]
        return point

    def _work(self) -> int:
        return self._ledger.work + (self._steering.numbers.work if self._steering else 0)

    def _margin_at(self, point: Point | None) -> Margin:
        if clock() > self.deadline:
            raise TimeoutError
        self._ledger.work += 20
        if point is None or not self._is_inside(point):
            return Margin(Outcome.OUTSIDE)
        return self.goal.margin(point, self._oracle, self._ledger, self._precisions)

    def _is_inside(self, point: Point | None) -> bool:
        with ctx.workprec(self._precisions[0]), suppress(Undefined, Imprecise):
            at = ClaimEvaluator(point or {}, self._oracle, self._ledger)
            return point is not None and at.truth(self._conditions) is Truth.TRUE
        return False

    def _margin(self, place: Vector) -> Margin:
        if np.abs(place).max() > _FARTHEST:
            return Margin(Outcome.TOO_COSTLY)
        margin = self._margin_at(self._point(place))
        if margin.outcome is Outcome.SUSPECT:
            raise _Suspect(place)
        if margin.relative < self._best[0]:
            self._best = margin.relative, place.copy()
        return margin

    def _objective(self, place: Vector) -> float:
        if self._work() > self._allowance:
            raise _Spent
        return min(self._margin(place).relative, _NOWHERE)

    def _simplex(self, width: float, step: float = 1.0, steps: int = _STEPS_PER_VARIABLE) -> bool:
        """One descent from the best place so far; whether it ended on a face of its box."""
        from scipy.optimize import minimize  # slow to import, and a proof needs no search

        centre = self._best[1]
        floors = np.array([0.0 if key.is_integer else -_FARTHEST for key in self._axes])
        low, high = np.maximum(centre - width, floors), np.minimum(centre + width, _FARTHEST)
        corners = centre + np.diag(np.where(centre + step <= high, step, -step))
        options = {"initial_simplex": np.vstack([centre, corners]), "xatol": math.inf, "fatol": 1e-8}
        options |= {"maxfev": steps * len(centre), "adaptive": len(centre) > 2}
        minimize(
            self._objective, centre, method="Nelder-Mead", bounds=list(zip(low, high, strict=True)), options=options
        )
        return bool(np.abs(self._best[1] - centre).max() > 0.9 * width)

    def _descend(self, start: Vector) -> Iterator[Point]:
        if self._margin_at(self._start).outcome is Outcome.SUSPECT:
            yield self._start
        if self._margin(start).outcome is not Outcome.HOLDS:
            return
        self._allowance = self._work() + _WORK_PER_START
        with suppress(_Spent):
            for width in _BOXES:
                if not self._simplex(width):
                    break
        travelled = self._best[1] - start
        directions = [sign * axis for axis in np.eye(len(start)) for sign in (1, -1)]
        if len(start) > 1 and np.abs(travelled).max() > 1:
            directions.append(travelled / np.abs(travelled).max())
        for direction in directions:
            self._outwards(direction)
        if not self._is_hemmed_in():
            self._has_room = True
        elif np.abs(travelled).max() > math.log(10):
            self.doubt = _NO_ROOM
        if not self._steering:
            yield from self._polish()
        # A kernel has too few digits to look closer.
        if self.goal.is_strict and self._dips(1e-2 if self._steering else 1e-9):
            where = spelled(self._point(self._best[1], 6) or {}, roughly=True)
            self.doubt = f"the two sides come closer than can be told from meeting, near {where}"

    def _polish(self) -> Iterator[Point]:
        if self._dips(1e-3):
            self._allowance = self._work() + 3 * _WORK_PER_START
            with suppress(_Spent):
                for step in (1e-2, 1e-6):
                    self._simplex(1.0, step, 4 * _STEPS_PER_VARIABLE)
        for point in self._simple_neighbours():
            outcome = self._margin_at(point).outcome
            if outcome is Outcome.SUSPECT or (outcome is Outcome.TIE and self.goal.is_strict):
                yield point

    def _dips(self, distance: float) -> bool:
        """Whether the margin is a hundred times as large on both sides, so that no floor has been seen."""
        least, place = self._best
        for key, axis in zip(self._axes, np.eye(len(place)), strict=True):
            sides = [] if key.is_integer else [self._margin(place + sign * distance * axis) for sign in (1, -1)]
            if sides and all(side.outcome is Outcome.HOLDS and side.relative > least + math.log(100) for side in sides):
                return True
        return False

    def _outwards(self, direction: Vector) -> None:
        step, halvings = 0.5, 0
        while halvings < 12 and step >= 0.25:
            before, place = self._best
            outcome = self._margin(place + step * direction).outcome
            if outcome is Outcome.TOO_COSTLY:
                step, halvings = step / 2, halvings + 1
            elif self._best[0] < before - 1e-12:
                step *= 1 if halvings else 2
            else:
                return
        self._judge_trend(self._best[1], direction)

    def _judge_trend(self, place: Vector, direction: Vector) -> None:
        """At the end of what can be evaluated, it remains open unless the margin is seen to stay positive."""
        (moving, *others), point = np.flatnonzero(direction), self._point(place)
        variable, holds = self._axes[moving], None
        if point and variable.is_Symbol and not (others or self._tied or self._steering):
            holds = holds_in_the_end(sp.Or(*self.goal.parts), variable, direction[moving] > 0, point, self._oracle)
        if holds is None:
            margins = [self._margin(place - k * _SPACING * direction) for k in (3, 2, 1, 0)]
            if any(margin.outcome is not Outcome.HOLDS for margin in margins):
                return
            _, relative, absolute = zip(*margins, strict=True)
            holds = not (_heads_below_zero(relative) or _heads_below_zero(absolute))
        if not holds:
            where = spelled(self._point(place, 2) or {}, roughly=True)
            self.doubt = f"its margin is still falling at {where}, beyond which it could not be evaluated"

    def _is_hemmed_in(self) -> bool:
        """Whether a condition between variables lets one of them move neither way, as along a thin strip."""
        best = self._values(self._best[1])
        tests = [
            test for test in self.problem.domain.atoms(Relational) if len(symbols_of(test)) > 1 or test.has(Quantity)
        ]
        for key in self._axes:
            if any(key in symbols_of(test) or test.has(Quantity) for test in tests):
                values = (
                    (best[key] + 1, abs(best[key] - 1))
                    if key.is_integer
                    else (best[key] * 21 / 20, best[key] * 20 / 21)
                )
                if not any(self._is_inside(self._completed(best | {key: x})) for x in values):
                    return True
        return False

    def _simple_neighbours(self) -> Iterator[Point]:
        """The simplest fractions near the best place, where sides that only touch may meet; and the next counts."""
        best = self._values(self._best[1])
        reals = [key for key in self._axes if not key.is_integer]
        points = [
            best | {key: boundaries.simplest_near(best[key], digits) for key in reals} for digits in (1, 2, 4, 6, 9, 12)
        ]
        for key, step in itertools.product([key for key in self._axes if key.is_integer], (1, -1, 2, -2)):
            points += [best | {key: best[key] + step}] if best[key] + step >= 0 else []
        yield from filter(None, map(self._completed, points))

    def _rounded(self, place: Vector) -> Iterator[Point]:
        """The suspect with the fewest digits that keep it one."""
        for digits in (1, 2, 3, 5, 8, 12, 17):
            point = self._point(place, digits)
            if point is not None and self._margin_at(point).outcome is Outcome.SUSPECT:
                yield point
                return


def _heads_below_zero(logarithms: Sequence[float]) -> bool:
    """Whether four margins at equal spacing fall towards a negative limit, by Aitken's extrapolation."""
    if max(logarithms) - min(logarithms) > 100:
        return False  # it falls exponentially, and so towards 0
    margins = [math.exp(each - logarithms[-1]) for each in logarithms]
    falls = [before - after for before, after in itertools.pairwise(margins)]
    if min(falls) < 1e-9:
        return False
    if falls[2] > 0.85 * falls[1]:
        return True
    early, late = (margins[k + 1] - falls[k] ** 2 / max(falls[k - 1] - falls[k], 1e-300) for k in (1, 2))
    return late < -1e-6 and (late < 0.8 * early or falls[1] >= falls[0])
