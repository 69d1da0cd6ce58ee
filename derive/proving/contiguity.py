"""Contiguous relations of pFq, as steps on jets: F, tF, t^2 F, ... at one point, where t = x d/dx.

With P(t) = t (t + b1 - 1) ... and Q(t) = (t + a1) ..., F solves P(t) F = x Q(t) F.
"""

from dataclasses import dataclass, replace

from derive.algebra.rational import Ratio
from derive.proving.case import Case
from derive.proving.signs import divide

Operator = list[Ratio]  # the coefficients of t^0, t^1, ...


def _times_linear(operator: Operator, offset: Ratio) -> Operator:
    """The operator times (t + offset)."""
    zero = offset * 0
    return [offset * own + lower for own, lower in zip([*operator, zero], [zero, *operator], strict=True)]


def operator_of(case: Case, offsets: list[Ratio]) -> Operator:
    operator = [case.one]
    for offset in offsets:
        operator = _times_linear(operator, offset)
    return [case.reduced(part) for part in operator]


def apply(case: Case, operator: Operator, jet: list[Ratio]) -> Ratio:
    return case.reduced(sum((part * entry for part, entry in zip(operator, jet, strict=False)), case.zero))


@dataclass(frozen=True)
class Pfq:
    upper: tuple[Ratio, ...]
    lower: tuple[Ratio, ...]
    x: Ratio

    @property
    def order(self) -> int:
        return len(self.lower) + 1

    def shifted(self, by: Ratio | int) -> "Pfq":
        return Pfq(tuple(a + by for a in self.upper), tuple(b + by for b in self.lower), self.x)

    def difference(self, case: Case, left: list[Ratio], right: list[Ratio]) -> Operator:
        """(t + left_1) ... - x (t + right_1) ..."""
        first, second = operator_of(case, left), operator_of(case, right)
        second += [case.zero] * (len(first) - len(second))
        return [p - self.x * q for p, q in zip(first, second, strict=True)]

    def equation(self, case: Case) -> Operator:
        return self.difference(case, [case.zero, *(b - 1 for b in self.lower)], list(self.upper))


def _step(case: Case, function: Pfq, jet: list[Ratio], moved: Pfq, offset: Ratio, direct: bool) -> list[Ratio]:
    """If direct, the moved function is (t + offset)/offset of the old one; otherwise the old is that of the moved."""
    case.check_time()
    if direct:
        *lower, lead = function.equation(case)
        jet = [*jet, divide(case, -apply(case, lower, jet), lead)]
        return [own + divide(case, following, offset) for own, following in zip(jet, jet[1:], strict=False)]
    # The moved function's equation, divided by t + offset, gives it in terms of the old one.
    quotient = [case.zero]
    for part in reversed(moved.equation(case)):
        quotient.append(part - offset * quotient[-1])
    remainder = quotient.pop()
    result = [divide(case, -offset * apply(case, quotient[:0:-1], jet), remainder)]
    for entry in jet[:-1]:
        result.append(case.reduced(offset * (entry - result[-1])))
    return result


def walk(case: Case, function: Pfq, jet: list[Ratio], upper: list[int], lower: list[int]) -> Ratio:
    """The function with its parameters moved by these whole numbers."""
    # Lower parameters rise first and fall last, which keeps them apart from the upper ones.
    for is_upper, by in ((False, 1), (True, -1), (True, 1), (False, -1)):
        for place, distance in enumerate(upper if is_upper else lower):
            for _ in range(distance * by):
                old = function.upper if is_upper else function.lower
                new = (*old[:place], old[place] + by, *old[place + 1 :])
                moved = replace(function, upper=new) if is_upper else replace(function, lower=new)
                jet = _step(case, function, jet, moved, old[place] + min(by, 0), is_upper == (by > 0))
                function = moved
    case.jets.append((function, jet))
    return jet[0]
