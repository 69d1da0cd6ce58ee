"""Beside `ddt`, P is any distribution. A point then holds one: its keys include the probabilities that are not 0."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import sympy as sp
from flint import ctx, fmpq
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Number, OutOfReach, TooCostly, Undefined
from derive.algebra.evaluation import Point
from derive.audit.evaluation import FIRST_PRECISION, ClaimEvaluator
from derive.audit.oracles import Derived
from derive.derivation import Derivation
from derive.errors import InputError, Unsupported
from derive.language import quantities as q
from derive.model.records import ONLY_STATE
from derive.model.support import Support

Distribution = dict[q.Probability, fmpq]
_USUAL_COUNTS = 6
_MOST_VERTICES = 12
_MOST_PAIRED = 4
_MOST_CROSSINGS = 24
_HIGHEST_CHECKED = 200


def irregular(probabilities: Iterable[q.Probability]) -> Distribution:
    """A distribution on these microstates that has no coincidences."""
    weights = {probability: 1 + zlib.crc32(str(probability.args).encode()) % 97 for probability in probabilities}
    return {probability: fmpq(weight, sum(weights.values())) for probability, weight in weights.items()}


def without_distribution(point: Point) -> Point:
    return {key: x for key, x in point.items() if not isinstance(key, q.Probability)}


def _mixed(first: Distribution, second: Distribution, share: fmpq) -> Distribution:
    """`share` is that of the first."""
    return {key: share * first.get(key, 0) + (1 - share) * second.get(key, 0) for key in first | second}


class AnyDistribution(Derived):
    """The distributions on the model's state space. A point that holds none stands for an irregular one."""

    def __init__(self, derivation: Derivation) -> None:
        super().__init__(derivation)
        self._read: set[q.Probability] | None = None  # while it is found out which probabilities a formula reads

    def formula(self, quantity: q.Quantity) -> tuple[sp.Expr | None, sp.Basic]:
        if quantity.regime is None:
            return super().formula(quantity)
        if not isinstance(quantity, q.Probability):
            raise InputError(f"beside ddt, P(state, n) is any distribution, so {quantity} has no value; write it in P")
        state, count = quantity.args
        timed = self.model.timed
        if state == q.WHOLE and timed != (ONLY_STATE,):
            return sp.Add(*(q.Probability(q.Label(name), count) for name in timed)), sp.true
        if (translated := self.derivation.translate(quantity)) != quantity:
            return translated, sp.true
        return (sp.S.Zero if count.is_number and not self._is_possible(quantity) else None), sp.true

    @property
    def _space(self) -> Support:
        if (space := self.derivation.process.state_space) is None:
            raise Unsupported("ddt(...) is for models of one species")
        return space

    def _is_possible(self, probability: q.Probability) -> bool:
        count = probability.args[1]
        return bool(count.is_Integer and count >= 0) and probability in self.at_count(int(count))

    def at_count(self, count: int) -> list[q.Probability]:
        """The microstates of one count."""
        states = [state for state in self.model.timed if state in self._space.states_at(count)]
        return [q.Probability(q.WHOLE if state == ONLY_STATE else q.Label(state), count) for state in states]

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
        count, fall = ddt.args[1], max((-jump.change[0] for jump in self.model.jumps), default=0)
        if not (count.is_Integer and 0 <= count <= _HIGHEST_CHECKED):
            raise TooCostly(f"ddt is checked at counts up to {_HIGHEST_CHECKED}")
        counts = range(int(count) + 2 * max(fall, 0) + 2)
        return without_distribution(point) | irregular(probability for n in counts for probability in self.at_count(n))

    def by_reference(self, quantity: q.Quantity, point: Point) -> Number:
        """For `ddt`, the gains less the loss, from the reference's rates between microstates."""
        if not isinstance(quantity, q.Ddt):
            return super().by_reference(quantity, point)
        if not isinstance(own := self.derivation.translate(quantity), q.Ddt):
            raise OutOfReach(f"{quantity} is not of one microstate of the reduced model")
        state, count = own.args
        is_named = len(self.model.timed) > 1
        total = balls.ZERO
        for source, probability in self._distribution(point).items():
            if isinstance(source, q.Probability):
                is_own = source.args[1] == count and (source.args[0] == state or not is_named)
                rate = q.LeavingRate(*source.args) if is_own else q.Rate(*source.args, state, count)
                total += (-1 if is_own else 1) * probability * self.reference.number(rate, point)
        return total

    def last_count(self, point: Point) -> int:
        # While reading, a sum must reach the counts that its limits name.
        named = [int(x) + _USUAL_COUNTS for key, x in point.items() if key.is_integer and not key.is_Dummy]
        held = [int(key.args[1]) for key in self._distribution(point) if isinstance(key, q.Probability)]
        return max(held if self._read is None else held + named)

    def _read_by(self, formula: sp.Basic, point: Point) -> list[q.Probability]:
        self._read = set()
        try:
            with ctx.workprec(FIRST_PRECISION):
                at = ClaimEvaluator(point, self)
                probabilities = [part for part in formula.atoms(q.Probability) if part.free_symbols <= point.keys()]
                for part in (*probabilities, *(side for test in formula.atoms(Relational) for side in test.args)):
                    with suppress(Undefined, Imprecise):
                        at.extended(part)
            return sorted(self._read, key=lambda probability: (probability.args[1], str(probability)))
        finally:
            self._read = None

    def variants(self, statement: sp.Basic, premises: Sequence[sp.Basic], point: Point) -> list[Point]:
        """The point with each of the distributions that test the statement there. The first is irregular.

        What is linear in P holds for all distributions if it holds at the vertices of their simplex. The premises cut
        the simplex, and make new vertices.
        """
        point = without_distribution(point)
        read = self._read_by(sp.Tuple(statement, *premises), point)
        read += itertools.islice((probability for probability in self.microstates() if probability not in read), 1)
        ends = read if len(read) <= _MOST_VERTICES else read[: _MOST_VERTICES // 2] + read[-_MOST_VERTICES // 2 :]
        vertices = [{probability: fmpq(1)} for probability in ends]
        for test in sorted(sp.Tuple(*premises).atoms(Relational), key=str):
            vertices += self._crossings(test.lhs - test.rhs, vertices, point)
        pairs = itertools.combinations(vertices[-_MOST_PAIRED:] if premises else vertices[:_MOST_PAIRED], 2)
        mixtures = [_mixed(*pair, share) for pair in pairs for share in (fmpq(1, 2), fmpq(2, 7), fmpq(7, 9))]
        return [point | distribution for distribution in (irregular(read), *vertices, *mixtures)]

    def _crossings(self, gap: sp.Expr, vertices: Sequence[Distribution], point: Point) -> list[Distribution]:
        """The mixtures of two vertices at which a linear gap is 0, and some just beside those."""
        heights = []
        for vertex in vertices:
            with ctx.workprec(FIRST_PRECISION), suppress(Undefined, Imprecise):
                heights.append((balls.fraction(ClaimEvaluator(point | vertex, self).value(gap)), vertex))
        found = []
        for (above, first), (below, second) in itertools.permutations(heights, 2):
            if above > 0 > below:
                edge = _mixed(first, second, below / (below - above))
                found += [_mixed(first, edge, fmpq(1, 10**6)), _mixed(second, edge, fmpq(1, 10**6)), edge]
        return found[-3 * _MOST_CROSSINGS :]
