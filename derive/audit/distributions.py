"""Beside `ddt`, P is any distribution. A point then holds one: its keys include the probabilities that are not 0."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import sympy as sp
from flint import ctx, fmpq
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Number, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import Point
from derive.audit import boundaries
from derive.audit.evaluation import FIRST_PRECISION, ClaimEvaluator
from derive.audit.oracles import Derived
from derive.derivation import Derivation
from derive.errors import InputError
from derive.language import quantities as q
from derive.model.records import ONLY_STATE
from derive.model.support import Support
from derive.model.writing import formula_as_text

Distribution = dict[q.Probability, fmpq]
_USUAL_COUNTS = 6
_MOST_VERTICES = 12
_MOST_PAIRED = 4
_MOST_CROSSINGS = 16
_HIGHEST_CHECKED = 200
_FAR_COUNTS = (10**3, 10**9, 10**40)
_BESIDE = fmpq(1, 10**6)
Item = TypeVar("Item")


def irregular(probabilities: Iterable[q.Probability]) -> Distribution:
    """A distribution on these microstates that has no coincidences."""
    weights = {probability: 1 + zlib.crc32(str(probability.args).encode()) % 97 for probability in probabilities}
    return {probability: fmpq(weight, sum(weights.values())) for probability, weight in weights.items()}


def without_distribution(point: Point) -> Point:
    return {key: x for key, x in point.items() if not isinstance(key, q.Probability)}


def _mixed(first: Distribution, second: Distribution, share: fmpq) -> Distribution:
    """`share` is that of the first."""
    return {key: share * first.get(key, 0) + (1 - share) * second.get(key, 0) for key in first | second}


def _centre(vertices: Sequence[Distribution]) -> Distribution:
    """A mixture of them all, with no coincidences."""
    centre = vertices[0]
    for number, vertex in enumerate(vertices[1:], 1):
        centre = _mixed(vertex, centre, fmpq(3 + number % 5, 7 + 5 * number))
    return centre


def _thinned(items: list[Item], most: int) -> list[Item]:
    return items[:: -(-len(items) // most) or 1]


class AnyDistribution(Derived):
    """The distributions on the model's state space. A point that holds none stands for an irregular one."""

    def __init__(self, derivation: Derivation, time: sp.Expr | None = None) -> None:
        super().__init__(derivation, time)
        self._read: set[q.Probability] | None = None  # while it is found out which probabilities a formula reads
        self._marked_counts: list[int] = []

    def _derived(self, quantity: q.Quantity) -> tuple[sp.Expr | None, sp.Basic]:
        if quantity.regime is None:
            return super()._derived(quantity)
        if not isinstance(quantity, q.Probability):
            raise InputError(f"beside ddt, P(state, n) is any distribution, so {quantity} has no value; write it in P")
        state, counts, timed = quantity.state, quantity.counts, self.model.timed
        if len(counts) != len(self.model.species):
            raise InputError(f"beside ddt, {quantity} needs one count for each species")
        if state == q.WHOLE and timed != (ONLY_STATE,):
            return sp.Add(*(q.Probability(q.Label(name), *counts) for name in timed)), sp.true
        if (translated := self.derivation.translate(quantity)) != quantity:
            return translated, sp.true
        is_impossible = all(count.is_number for count in counts) and not self._is_possible(quantity)
        return (sp.S.Zero if is_impossible else None), sp.true

    @cached_property
    def _space(self) -> Support:
        """The states at each total count. With several species or division, all microstates count."""
        space = self.derivation.process.state_space if len(self.model.species) == 1 else None
        return space or Support((), frozenset(self.model.timed), 0)

    def _is_possible(self, probability: q.Probability) -> bool:
        if not all(count.is_Integer and count >= 0 for count in probability.counts):
            return False
        return probability.state in self._states_at(int(sum(probability.counts)))

    def _states_at(self, total: int) -> list[q.Label]:
        states = [state for state in self.model.timed if state in self._space.states_at(total)]
        return [q.WHOLE if state == ONLY_STATE else q.Label(state) for state in states]

    def at_count(self, count: int) -> list[q.Probability]:
        """The microstates of one total count."""
        heads = itertools.product(*[range(count + 1) for _ in self.model.species[1:]])
        vectors = [(*head, count - sum(head)) for head in heads if sum(head) <= count]
        return [q.Probability(state, *counts) for counts in vectors for state in self._states_at(count)]

    def microstates(self) -> Iterator[q.Probability]:
        space = self._space
        counts = itertools.count() if space.tail.intersection(self.model.timed) else range(len(space.levels))
        return itertools.chain.from_iterable(map(self.at_count, counts))

    def all_microstates(self) -> list[q.Probability] | None:
        """None if there is no end to them."""
        return None if self._space.tail else list(self.microstates())

    @cached_property
    def _usual(self) -> Distribution:
        return irregular(itertools.islice(self.microstates(), _USUAL_COUNTS * len(self.model.timed)))

    def _distribution(self, point: Point) -> Distribution:
        return point if any(isinstance(key, q.Probability) for key in point) else self._usual

    def number(self, quantity: q.Quantity, point: Point) -> Number:
        if not isinstance(quantity, q.Probability):
            raise OutOfReach(f"no formula was found for {quantity}")
        if self._read is not None and self._is_possible(quantity):
            self._read.add(quantity)
            return irregular([quantity, q.Probability(q.WHOLE, -1)])[quantity]
        return self._distribution(point).get(quantity, balls.ZERO)

    def around(self, ddt: q.Ddt, point: Point) -> Point:
        """The point with an irregular distribution on all the microstates that may flow into that of `ddt`."""
        count, fall = sp.Add(*ddt.counts), max((-sum(jump.change) for jump in self.model.jumps), default=0)
        highest = _HIGHEST_CHECKED if len(ddt.counts) == 1 else _HIGHEST_CHECKED // len(ddt.counts) ** 3
        if not (count.is_Integer and 0 <= count <= highest):
            raise TooCostly(f"ddt is checked at counts up to {highest}")
        counts = range(int(count) + 2 * max(fall, 0) + 2)
        return without_distribution(point) | irregular(probability for n in counts for probability in self.at_count(n))

    def by_reference(self, quantity: q.Quantity, point: Point) -> Number:
        """For `ddt`, the gains less the loss, from the reference's rates between microstates."""
        if not isinstance(quantity, q.Ddt):
            return super().by_reference(quantity, point)
        if not isinstance(own := self.derivation.translate(quantity), q.Ddt):
            raise OutOfReach(f"{quantity} is not of one microstate of the reduced model")
        state, counts = own.state, own.counts
        is_named = len(self.model.timed) > 1
        total = balls.ZERO
        for source, probability in self._distribution(point).items():
            if isinstance(source, q.Probability):
                is_own = source.counts == counts and (source.state == state or not is_named)
                rate = q.LeavingRate(*source.args) if is_own else q.Rate(*source.args, state, *counts)
                total += (-1 if is_own else 1) * probability * self.reference.number(rate, point)
        return total

    def support(self, point: Point) -> list[int] | None:
        if len(self.model.species) > 1:
            return None
        if self._read is not None:
            return self._marked_counts
        return sorted({int(key.counts[0]) for key in self._distribution(point) if isinstance(key, q.Probability)})

    def _read_by(self, formula: sp.Basic, point: Point) -> list[q.Probability]:
        """Of a long sum, those at low counts, at far ones, and around each count that the claim or the model names."""
        named = [int(x) for key, x in point.items() if key.is_integer]
        literals = {abs(number.p) // number.q for number in formula.atoms(sp.Rational)}
        marks = (0, _USUAL_COUNTS // 2, len(self._space.levels), *named, *literals, *_FAR_COUNTS)
        counts = {mark + step for mark in marks for step in range(-2, 3)}.union(range(min(max(named, default=0), 40)))
        self._read, self._marked_counts = set(), sorted(count for count in counts if count >= 0)
        try:
            with ctx.workprec(FIRST_PRECISION):
                at = ClaimEvaluator(point, self)
                probabilities = [part for part in formula.atoms(q.Probability) if part.free_symbols <= point.keys()]
                for part in (*probabilities, *(side for test in formula.atoms(Relational) for side in test.args)):
                    with suppress(Undefined, Imprecise):
                        at.extended(part)
            return sorted(self._read, key=lambda probability: (probability.counts[0], str(probability)))
        finally:
            self._read = None

    def variants(self, statement: sp.Basic, premise: sp.Basic, point: Point) -> list[Point]:
        """The point with each of the distributions that test the statement there. The first is irregular.

        What is linear in P holds for all distributions if it holds at the vertices of their simplex. A condition on P
        cuts the simplex, and makes new vertices. Raises OutOfReach for an equality that is not linear.
        """
        point = without_distribution(point)
        read = self._read_by(sp.Tuple(statement, premise), point)
        read += itertools.islice((probability for probability in self.microstates() if probability not in read), 1)
        vertices = [{probability: fmpq(1)} for probability in read]
        centre = [irregular(read)]
        equalities = [test for test in sp.And.make_args(premise) if isinstance(test, sp.Eq)]
        for test in equalities:
            on_it, crossings = self._cut(test, vertices + centre, point)
            vertices = _thinned(on_it + [edge for _, edge, _ in crossings], _MOST_CROSSINGS)
            centre = [_centre(on_it + [edge for _, edge, _ in crossings])] if vertices else []
        if not statement.has(sp.oo) and not equalities and len(vertices) > _MOST_VERTICES:
            vertices = vertices[: _MOST_VERTICES // 2] + vertices[-_MOST_VERTICES // 2 :]
        pairs = itertools.combinations(_thinned(vertices, _MOST_PAIRED), 2)
        mixtures = [_mixed(*pair, share) for pair in pairs for share in (fmpq(1, 2), fmpq(2, 7), fmpq(7, 9))]
        tests = sp.Tuple(premise, *boundaries.branches(statement)).atoms(Relational) - {*equalities}
        for test in sorted((test for test in tests if test.has(q.Probability)), key=str):
            if test.free_symbols <= point.keys():
                for one, edge, other in _thinned(self._cut(test, vertices + centre, point)[1], _MOST_CROSSINGS // 2):
                    vertices += [edge, _mixed(one, edge, _BESIDE), _mixed(other, edge, _BESIDE)]
        return [point | distribution for distribution in (*centre, *vertices, *mixtures)]

    def following(self, distribution: Distribution, old: Point, new: Point, formula: sp.Basic) -> Point:
        """The new point with the distribution, whose mass has moved along with each P(n) of the formula."""
        moving = [
            part for part in formula.atoms(q.Probability) if part.free_symbols and part.free_symbols <= old.keys()
        ]
        places = (
            (ClaimEvaluator(point, self).concrete(part) for point in (old, new)) for part in sorted(moving, key=str)
        )
        moves = {before: after for before, after in places if self._is_possible(after)}
        moved: Distribution = {}
        for key, share in distribution.items():
            moved[moves.get(key, key)] = moved.get(moves.get(key, key), 0) + share
        return without_distribution(new) | moved

    def _cut(
        self, test: Relational, vertices: Sequence[Distribution], point: Point
    ) -> tuple[list[Distribution], list[tuple[Distribution, Distribution, Distribution]]]:
        """The vertices at which the sides are equal; and each crossing, between the two vertices that it joins."""

        def gap(distribution: Distribution) -> fmpq:
            with ctx.workprec(FIRST_PRECISION):
                return balls.fraction(ClaimEvaluator(point | distribution, self).value(test.lhs - test.rhs))

        gaps = []
        for vertex in vertices:
            with suppress(Undefined):
                gaps.append((gap(vertex), vertex))
        if not gaps:
            return [], []
        crossings = [
            (one, _mixed(one, other, low / (low - high)), other)
            for (high, one), (low, other) in itertools.permutations(gaps, 2)
            if high > 0 > low
        ]
        (first, one), (last, other) = gaps[0], gaps[-1]
        third = _mixed(one, other, fmpq(1, 3))
        if isinstance(test, sp.Eq) and (len(gaps) < len(vertices) or 3 * gap(third) != first + 2 * last):
            raise OutOfReach(f"no distribution with {formula_as_text(test)} was found, for that is not linear in P")
        return [vertex for height, vertex in gaps if not height], crossings
