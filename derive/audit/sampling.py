"""Seeded exact points inside a claim's assumptions: plain ones, far ones, and those on and beside every edge."""

import itertools
import random
import zlib
from collections.abc import Iterator, Sequence
from typing import Literal

import sympy as sp
from flint import fmpq
from sympy.core.relational import Relational

from derive.algebra.balls import Imprecise, Undefined
from derive.algebra.evaluation import Point, Truth, exact, symbols_of
from derive.audit import boundaries
from derive.audit.calculus.context import Oracle
from derive.audit.evaluation import settle, truth_at
from derive.language.quantities import Probability

SEED = 1
Spread = Literal["simple", "moderate", "wide", "extreme"]
SIMPLE_REALS = [fmpq(1), fmpq(2), fmpq(1, 2), fmpq(3), fmpq(1, 3), fmpq(4), fmpq(3, 2), fmpq(5), fmpq(10), fmpq(1, 10)]
SIMPLE_INTEGERS = [fmpq(n) for n in (0, 1, 2, 3, 4, 5, 10)]
_DECADES = {"wide": 3, "extreme": 9}
_INTEGERS = {"moderate": range(13), "wide": range(70), "extreme": (0, 1, 2, 31, 64, 101, 150, 257, 400, 1001)}
_MOVES = 10
_MODERATE = 60
_CORNERS = 40
_HIGHEST_LITERAL = 10**5


def typical_value(variable: sp.Symbol) -> fmpq:
    """An ordinary value with no coincidences, the same in every claim, so that one reference solution serves many."""
    code = zlib.crc32(variable.name.encode())
    return fmpq(2 + code % 3) if variable.is_integer else fmpq(41 + code % 157, 97)


def complexity(point: Point) -> int:
    return sum(int(abs(value.p) + value.q - 1).bit_length() * 2 + (value.q != 1) for value in point.values())


def is_moderate(point: Point) -> bool:
    values = ((variable, x) for variable, x in point.items() if variable.is_Symbol)
    return all(x <= _MODERATE and (variable.is_integer or x * _MODERATE >= 1) for variable, x in values)


def rough(x: fmpq, digits: int = 2) -> str:
    return str(x) if x.q == 1 and x < 10**4 else sp.sstr(sp.Float(exact(x), digits), full_prec=False)


def spelled(point: Point, roughly: bool = False) -> str:
    return ", ".join(f"{variable} = {rough(x, 6) if roughly else x}" for variable, x in point.items())


def allowed(variable: sp.Symbol, value: fmpq) -> bool:
    return value.q == 1 and value >= 0 if variable.is_integer else value > 0


def _beside(variable: sp.Symbol, edge: fmpq) -> tuple[list[fmpq], list[fmpq]]:
    """Values on and next to an edge, and values well to either side."""
    if variable.is_integer:
        whole = fmpq(edge.floor())
        near, far = [whole, whole + 1, whole - 1], [whole + 2, 2 * whole + 3, fmpq((whole / 2).floor())]
    else:
        near = [edge, *(edge * (1 + sign * fmpq(1, 10**k)) for k in (3, 12) for sign in (1, -1))]
        far = [edge * 2, edge / 2]
    return [x for x in near if allowed(variable, x)], [x for x in far if allowed(variable, x)]


class Sampler:
    """`costly` keeps the sample small and its values within a few decades, for the reference or an integral.

    No point is taken at which one of the `rates` is negative.
    """

    def __init__(
        self,
        variables: Sequence[sp.Symbol],
        domain: sp.Basic,
        statement: sp.Basic,
        oracle: Oracle,
        costly: bool,
        times: Sequence[sp.Symbol] = (),
        rates: Sequence[sp.Expr] = (),
    ) -> None:
        self.variables, self.domain, self.statement = variables, domain, statement
        self.oracle, self.costly, self.times = oracle, costly, times
        self._negative = [sp.Lt(rate, 0, evaluate=False) for rate in rates]
        self.branches = [test for test in boundaries.branches(statement) if self._steerable(test)]
        endless = any(product.has(sp.oo) for product in statement.atoms(sp.Product))
        self.is_slow = costly or endless or statement.has(sp.Sum)
        self._random = random.Random(SEED)
        self._seen: set[tuple[fmpq, ...]] = set()
        self.marked: list[Point] = []  # the points that a number in the claim calls for
        self.unknown: list[Point] = []  # the assumptions could not be evaluated there

    def first_points(self) -> Iterator[Point]:
        """A few points that expose nearly every mistake. The first is typical."""
        typical = {variable: typical_value(variable) for variable in self.variables}
        plain = {variable: fmpq(not variable.is_integer) for variable in self.variables}
        starts = [(point, self.domain) for point in (typical, plain)]
        rounds = 1 if self.is_slow else 3
        starts += [(self._draw(spread), self.domain) for spread in self._spreads(rounds)]
        starts += [(point, sp.And(self.domain, test)) for point in (plain, typical) for test in self.branches]
        return self._fresh(self._moved_into(goal, point) for point, goal in starts)

    def edge_points(self) -> Iterator[Point]:
        """In each branch, and at each edge and large number of the claim."""
        rounds = 2 if self.costly else 6
        goals = [sp.And(self.domain, test) for test in self.branches]
        in_branches = (
            self._moved_into(goal, self._draw(spread)) for goal in goals for spread in self._spreads(rounds // 2)
        )
        by_edges = itertools.chain(self._on_edges(rounds), self._between_edges(), self._in_corners())
        return self._fresh(itertools.chain(in_branches, by_edges, self._at_literals()))

    def time_points(self) -> Iterator[Point]:
        """At short and long times, and where two rates are equal or one is a multiple of another."""
        typical = {variable: typical_value(variable) for variable in self.variables}
        decades = (-3, 1) if self.costly else (-12, -6, -3, -1, 1, 2, 3, 6)
        starts = [typical | {time: typical[time] * fmpq(10) ** k} for time in self.times for k in decades]
        rates = [variable for variable in self.variables if not variable.is_integer and variable not in self.times]
        pairs = list(itertools.permutations(rates, 2))
        self._random.shuffle(pairs)
        for ratio, most in ((1, 2), (2, 1)) if self.costly else ((1, 20), (2, 10), (3, 5)):
            starts += [typical | {one: ratio * typical[other]} for one, other in pairs[:most]]
        return self._fresh(self._moved_into(self.domain, start) for start in starts)

    def random_points(self) -> Iterator[Point]:
        many = 20 if self.is_slow else 50
        if self.statement.has(Probability):  # beside ddt, each point is tried with many distributions
            many //= 4
        spreads = self._spreads(6 if self.costly else many) + ([] if self.costly else ["extreme"] * many)
        return self._fresh(self._moved_into(self.domain, self._draw(spread)) for spread in spreads)

    def ordinary_points(self, count: int) -> list[Point]:
        """Points of moderate values without coincidences; fewer than `count` if they are hard to find."""
        typical = {variable: typical_value(variable) for variable in self.variables}
        starts = (
            {
                variable: x + turn * (1 if variable.is_integer else typical_value(sp.Symbol(f"{turn}{variable}")) / 5)
                for variable, x in typical.items()
            }
            for turn in range(2 * count)
        )
        moved = (self._moved_into(self.domain, start) for start in starts)
        return list(itertools.islice((point for point in moved if point is not None), count))

    def inside(self, point: Point) -> bool:
        return self._meets(self.domain, point)

    def _meets(self, goal: sp.Basic, point: Point) -> bool:
        try:
            if any(truth_at(test, point, self.oracle) is Truth.TRUE for test in self._negative):
                return False
            return settle(goal, point, self.oracle) is Truth.TRUE
        except Undefined:
            return False
        except Imprecise:
            if goal is self.domain and point not in self.unknown:
                self.unknown.append(point)
            return False

    def nearer(self, point: Point) -> Point | None:
        """The point halfway to the typical one, in logarithms, if every condition of the claim is as it was there."""
        tests = sorted(sp.Tuple(self.domain, *self.branches).atoms(Relational), key=str)
        other = dict(point)
        for variable in self.variables:
            x, typical = point[variable], typical_value(variable)
            middle = boundaries.simplest_near(fmpq((x * typical * 10**40).floor().isqrt(), 10**20), 2) if x else x
            for value in (fmpq(middle.floor()) if variable.is_integer else middle, x):
                other[variable] = value
                if all(truth_at(test, other, self.oracle) == truth_at(test, point, self.oracle) for test in tests):
                    break
        return None if other == point else other

    def _spreads(self, rounds: int) -> list[Spread]:
        return ["simple", "moderate", "wide"] * rounds

    def _steerable(self, formula: sp.Basic) -> bool:
        return bool(symbols_of(formula)) and symbols_of(formula) <= set(self.variables)

    def _fresh(self, points: Iterator[Point | None]) -> Iterator[Point]:
        for point in points:
            if point is not None and (key := tuple(point[variable] for variable in self.variables)) not in self._seen:
                self._seen.add(key)
                yield point

    def _draw(self, spread: Spread) -> Point:
        return {variable: self._value(variable, spread) for variable in self.variables}

    def _value(self, variable: sp.Symbol, spread: Spread) -> fmpq:
        pick = self._random
        if spread == "simple":
            return pick.choice((SIMPLE_INTEGERS if variable.is_integer else SIMPLE_REALS)[:4])
        if variable.is_integer:
            return fmpq(pick.choice(_INTEGERS[spread]))
        if spread == "moderate" or (spread == "extreme" and pick.random() < 0.4):
            return fmpq(pick.randint(1, 40), pick.randint(7, 19))
        decades = 1 if self.costly else _DECADES[spread]
        # The reference works for as many steps as a rate times a time. Long times are tried at ordinary rates.
        highest = -1 if self.costly and variable in self.times else decades
        return fmpq(pick.randint(11, 99), 37) * fmpq(10) ** pick.randint(-decades - self.costly, highest)

    def _on_edges(self, rounds: int) -> Iterator[Point]:
        for gap in boundaries.edges(self.statement, [self.domain, *self.branches]):
            if not self._steerable(gap):
                continue
            movable = [variable for variable in self.variables if variable in symbols_of(gap)]
            self._random.shuffle(movable)
            for turn in range(max(rounds, 0 if self.costly else 2 * len(movable))):
                variable = movable[turn // 2 % len(movable)]
                start = self._moved_into(self.domain, self._draw("moderate" if turn % 2 else "simple"))
                if start is not None:
                    for edge in boundaries.crossings(gap, variable, start, self.oracle)[:4]:
                        near, far = _beside(variable, edge)
                        values = near[:3] if self.costly else near + far
                        yield from filter(self.inside, ({**start, variable: value} for value in values))

    def _between_edges(self) -> Iterator[Point]:
        """Along each variable, a point in every stretch that two edges enclose, however short it is."""
        gaps = [gap for gap in boundaries.edges(self.statement, [self.domain, *self.branches]) if self._steerable(gap)]
        for start, variable in itertools.product(self.ordinary_points(1 if self.costly else 2), self.variables):
            crossed = (gap for gap in gaps if variable in symbols_of(gap))
            edges = {
                x for gap in crossed for x in boundaries.crossings(gap, variable, start, self.oracle, exactly=True)
            }
            for low, high in itertools.pairwise(sorted(edges)):
                middle = fmpq(low.floor() + 1) if variable.is_integer else (low + high) / 2
                if allowed(variable, middle) and self.inside(start | {variable: middle}):
                    yield start | {variable: middle}

    def _in_corners(self) -> Iterator[Point]:
        """On an edge of the assumptions with the other values extreme, which is where an inequality gives way."""
        gaps = [gap for gap in boundaries.edges(sp.true, [self.domain]) if self._steerable(gap)]
        for turn in range(_CORNERS * len(gaps) if not self.costly and not isinstance(self.statement, sp.Eq) else 0):
            gap, far = gaps[turn % len(gaps)], fmpq(10) ** self._random.choice((2, 4, 7))
            start = {
                variable: self._value(variable, "wide" if turn % 2 else "simple")
                if variable.is_integer
                else x * far ** self._random.randint(-1, 1)
                for variable, x in self._draw("simple").items()
            }
            variable = self._random.choice([variable for variable in self.variables if variable in symbols_of(gap)])
            for edge in boundaries.crossings(gap, variable, start, self.oracle)[:2]:
                near = _beside(variable, edge)[0]
                yield from itertools.islice(filter(self.inside, ({**start, variable: x} for x in near)), 1)

    def _at_literals(self) -> Iterator[Point]:
        """Counts at the large whole numbers of the statement, as in binomial(n, 5000)."""
        literals = sorted(
            {
                max(abs(number.p), number.q)
                for number in self.statement.atoms(sp.Rational)
                if 1 in (abs(number.p), number.q)
            }
        )
        counts = [variable for variable in self.variables if variable.is_integer]
        for literal, count in itertools.product(
            [x for x in literals if _MODERATE < x <= _HIGHEST_LITERAL][-3:], counts
        ):
            points = (point | {count: fmpq(literal + 1)} for point in self.ordinary_points(1))
            for point in filter(self.inside, points):
                self.marked.append(point)
                yield point

    def _moved_into(self, goal: sp.Basic, point: Point) -> Point | None:
        """The point, with one variable after another moved across an edge until the goal is met."""
        for _ in range(_MOVES):
            if self._meets(goal, point):
                return point
            unmet = self._unmet(goal.to_nnf(simplify=False), point)
            movable = [variable for variable in self.variables if variable in symbols_of(unmet)] or self.variables
            if not movable:
                return None
            variable = self._random.choice(movable)
            point = {**point, variable: self._crossed(unmet, goal, variable, point)}
        return None

    def _unmet(self, goal: sp.Basic, point: Point) -> sp.Basic:
        if not isinstance(goal, sp.And | sp.Or):
            return goal
        parts = [part for part in goal.args if truth_at(part, point, self.oracle) is not Truth.TRUE]
        return self._unmet(self._random.choice(parts), point) if parts else goal

    def _crossed(self, unmet: sp.Basic, goal: sp.Basic, variable: sp.Symbol, point: Point) -> fmpq:
        """A value that meets the whole goal, or else the unmet part, or else a fresh draw."""
        values: list[fmpq] = []
        if isinstance(unmet, Relational) and self._steerable(unmet) and not unmet.has(sp.Limit):
            for edge in boundaries.crossings(unmet.lhs - unmet.rhs, variable, point, self.oracle):
                near, far = _beside(variable, edge)
                here = point[variable]
                # Mirroring in the edge keeps the spread of the draw.
                mirrored = 2 * fmpq(edge.ceil()) + here if variable.is_integer else edge * edge / here
                values += [mirrored, *far, *near] if allowed(variable, mirrored) else far + near
        for test in (goal, unmet):
            for value in values:
                if truth_at(test, {**point, variable: value}, self.oracle) is Truth.TRUE:
                    return value
        return self._value(variable, self._random.choice(self._spreads(1)))
