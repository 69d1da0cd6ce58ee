"""The master equation on vectors of counts, with random batches and division as sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from derive.algebra.series import split_sum
from derive.language.quantities import Label, Probability
from derive.master.equation import Line, MasterEquation
from derive.master.transitions import Transition
from derive.model.records import Jump

MAX_WRITTEN_OUT = 40  # terms of a sum up to a given count
_KEPT = sp.Dummy("i", integer=True, nonnegative=True)
_INDICES = [sp.Dummy(letter, integer=True, nonnegative=True) for letter in "kjlrqwabcdef"]


@dataclass(frozen=True)
class JointEquation(MasterEquation):
    """Where a MasterEquation takes a count, this takes a sympy.Tuple with one for each species.

    P is 0 wherever a count is negative. In `lines` that goes without saying; `right_side` says it.
    """

    def rate(self, source: str, count: sp.Tuple, target: str, new_count: sp.Tuple) -> sp.Expr:
        between = (jump for jump in self._jumps if (jump.source, jump.target) == (source, target))
        total = sp.Add(*(self._at(jump.rate, count) * _joint_chance(jump, count, new_count) for jump in between))
        same = sp.And(*(sp.Eq(after - before, 0) for before, after in zip(count, new_count, strict=True)))
        return sp.Piecewise((0, same), (total, True)) if source == target else total

    def leaving_rate(self, state: str, count: sp.Tuple) -> sp.Expr:
        return sp.Add(
            *(
                self._at(jump.rate, count) * (1 - (_joint_chance(jump, count, count) if jump.target == state else 0))
                for jump in self._jumps
                if jump.source == state
            )
        )

    def right_side(self, state: str, count: sp.Tuple) -> sp.Expr:
        return self._balance(state, tuple(count), guarded=True)

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        return tuple(
            Line(state, self.species, self._balance(state, self.species, guarded=False), instant=state in self.instant)
            for state in self.states
        )

    @property
    def _jumps(self) -> list[Jump]:
        return [transition.jump for transition in self.transitions if transition.jump]

    def _at(self, rate: sp.Expr, counts: Sequence[sp.Expr]) -> sp.Expr:
        return rate.xreplace(dict(zip(self.species, counts, strict=True)))

    def _balance(self, state: str, counts: tuple[sp.Expr, ...], guarded: bool) -> sp.Expr:
        gains = (self._gain(jump, counts, guarded) for jump in self._jumps if jump.target == state)
        leaving = self._at(sp.Add(*(jump.rate for jump in self._jumps if jump.source == state)), counts)
        loss = leaving * Probability(Label(state), *counts)
        return sp.Add(*gains, -_where(loss, sp.And(*(count >= 0 for count in counts))))

    def _gain(self, jump: Jump, counts: tuple[sp.Expr, ...], guarded: bool) -> sp.Expr:
        sources, factors, ranges, possible = [], [], [], []
        for index, count in enumerate(counts):
            used, left = jump.consumed[index], count - jump.produced[index]
            # Without the reactants the rate is 0, so a catalyst needs no condition.
            possible.append(left >= 0 if jump.change[index] > 0 or not count.is_nonnegative else sp.true)
            if index not in dict(jump.bursts + jump.kept):
                sources.append(left + used)
                continue
            source, divides = _INDICES[index], index in dict(jump.kept)
            if divides and not any(species == index for species, _ in jump.bursts):
                possible[-1] = left >= 0
                last = used if dict(jump.kept)[index] == 0 else left + used
                ranges.append((source, last, sp.oo))
            else:
                ranges.append((source, used, sp.oo if divides else left + used))
            sources.append(source)
            factors.append(_chance(jump, index, source - used, left))
        if sp.false in possible:
            return sp.S.Zero
        term = sp.Mul(*factors) * self._at(jump.rate, sources) * Probability(Label(jump.source), *sources)
        for source, first, last in ranges:
            if last.is_Integer and last - first < MAX_WRITTEN_OUT:
                term = sp.Add(*(term.xreplace({source: sp.S(n)}) for n in range(first, last + 1)))
            else:
                term = sp.Sum(term, (source, first, last))
        return _where(term, sp.And(*possible)) if guarded else term


def joint_equation(
    states: tuple[str, ...], instant: tuple[str, ...], species: tuple[sp.Symbol, ...], jumps: Sequence[Jump]
) -> JointEquation:
    transitions = tuple(Transition(jump.source, jump.target, jump.rate, jump.change, jump=jump) for jump in jumps)
    return JointEquation(states, instant, species, transitions, None)


def _where(value: sp.Expr, condition: sp.Basic) -> sp.Expr:
    return sp.Piecewise((value, condition), (0, True))


def _batches(means: list[sp.Expr], size: sp.Expr) -> sp.Expr:
    """The probability that geometric batches of these means have so many molecules in all."""
    distinct = list(dict.fromkeys(means))

    def chance(sizes: list[sp.Expr]) -> sp.Expr:
        return sp.Mul(
            *(
                sp.expand_func(sp.binomial(k + means.count(mean) - 1, means.count(mean) - 1))
                * (mean / (1 + mean)) ** k
                / (1 + mean) ** means.count(mean)
                for mean, k in zip(distinct, sizes, strict=True)
            )
        )

    return split_sum([1] * len(distinct), chance, size)


def survivors(kept: sp.Expr, before: sp.Expr, after: sp.Expr) -> sp.Expr:
    """The binomial probability, for 0 <= after <= before."""
    if kept == 0:
        return _where(sp.S.One, sp.Eq(after, 0))
    return sp.binomial(before, after) * kept**after * (1 - kept) ** (before - after)


def _chance(jump: Jump, index: int, before: sp.Expr, after: sp.Expr) -> sp.Expr:
    """From a count without the reactants to one without the fixed products, which division and batches can join."""
    means, kept = [mean for species, mean in jump.bursts if species == index], dict(jump.kept).get(index)
    if kept is None:
        return _batches(means, sp.expand(after - before))
    if not means:
        return survivors(kept, before, after)
    return sp.Sum(survivors(kept, before, _KEPT) * _batches(means, after - _KEPT), (_KEPT, 0, sp.Min(before, after)))


def _joint_chance(jump: Jump, counts: sp.Tuple, new_counts: sp.Tuple) -> sp.Expr:
    """That the jump leads from the one vector of counts to the other."""
    conditions, random = [], []
    for index, (count, new_count) in enumerate(zip(counts, new_counts, strict=True)):
        before, after = count - jump.consumed[index], new_count - jump.produced[index]
        excess, grows, divides = sp.expand(after - before), index in dict(jump.bursts), index in dict(jump.kept)
        if divides:
            conditions += [after >= 0] if grows else [after >= 0, excess <= 0]
        else:
            conditions.append(excess >= 0 if grows else sp.Eq(excess, 0))
        random += [(index, before, after)] if grows or divides else []
    if (joined := sp.And(*conditions)) is sp.false:
        return sp.S.Zero
    return _where(sp.Mul(*(_chance(jump, *entry) for entry in random)), joined)
