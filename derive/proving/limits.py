"""Limits as a positive infinitesimal e tends to 0, from asymptotic series that are lengthened while they cancel."""

import math
from dataclasses import dataclass

from flint import fmpq, fmpq_poly

from derive.algebra.rational import Ratio, collect, powers_of
from derive.proving.case import NONNEGATIVE, NONZERO, Case, Unprovable
from derive.proving.contiguity import Pfq
from derive.proving.hypergeometric import as_hyper, hypergeometric
from derive.proving.powers import as_power, exponential, logarithm, named_constant, power
from derive.proving.rewriting import derivative, substitute
from derive.proving.series import weighted
from derive.proving.signs import decide, divide, holds, surely

_LENGTHS = (1, 2, 3, 5)


@dataclass(frozen=True)
class LeadingTerms:
    """(series + o(e^(length - 1))) e^order exp(growth). The last two are rational functions of e."""

    series: Ratio
    order: Ratio
    growth: Ratio


def leading(case: Case, small: int, polynomial: Ratio) -> LeadingTerms:
    """An expansion of length 1 whose series is not 0, though it may vanish at special values of the variables."""
    for length in _LENGTHS:
        approach = _Approach(case, small, length)
        found = approach.expansion(polynomial)
        if found.series:
            lowest, order = approach.lowest(found.series, strict=False)
            return LeadingTerms(lowest, found.order + order, found.growth)
    raise Unprovable


def limit(case: Case, small: int, value: Ratio) -> Ratio | int:
    """The limit, or the sign of an infinite one."""
    if small not in case.variables(value):
        return value
    moving = case.part_with(small, Ratio(value.denominator))
    fixed = Ratio(value.denominator) / moving
    approach, denominator = _Approach(case, small, 1), leading(case, small, moving)
    if not holds(case, denominator.series, NONZERO):
        raise Unprovable
    numerator = approach.expansion(Ratio(value.numerator))
    if not numerator.series and approach.compare(numerator, denominator) > 0:
        numerator = leading(case, small, Ratio(value.numerator))
    size = approach.compare(numerator, denominator)
    if size <= 0:
        return (
            divide(case, approach.rescaled(numerator, denominator), denominator.series * fixed)
            if size == 0
            else case.zero
        )
    if sign := decide(case, numerator.series / (denominator.series * fixed)):
        return sign
    raise Unprovable


class _Approach:
    def __init__(self, case: Case, small: int, length: int) -> None:
        self.case, self.small, self.length, self.e = case, small, length, case.generator(small)

    def expansion(self, polynomial: Ratio) -> LeadingTerms:
        case, terms = self.case, []
        for exponents, part in collect(polynomial.numerator, case.functions_of(self.small, polynomial)):
            order = self.lowest(Ratio(part), strict=False)[1]
            atoms = [(self._of_atom(index), times) for index, times in exponents.items()]
            series = case.product([Ratio(part) / self.e**order, *(atom.series**times for atom, times in atoms)])
            orders = sum((atom.order * times for atom, times in atoms), case.number(order))
            terms.append(LeadingTerms(series, orders, sum((atom.growth * times for atom, times in atoms), case.zero)))
        largest = terms[0]
        for term in terms[1:]:
            largest = term if self.compare(term, largest) > 0 else largest
        total = sum((self.rescaled(term, largest) for term in terms), case.zero)
        return LeadingTerms(case.reduced(total), largest.order, largest.growth)

    def lowest(self, value: Ratio, strict: bool = True) -> tuple[Ratio, int]:
        """c and k with value = (c + O(e)) e^k, for a rational function of e. If strict, c is shown not to be 0."""
        if self.case.functions_of(self.small, value):
            raise Unprovable
        (high, numerator), (low, denominator) = (
            next((k, part) for k, part in enumerate(powers_of(Ratio(side), self.small)) if part)
            for side in (value.numerator, value.denominator)
        )
        if not holds(self.case, denominator, NONZERO) or (strict and not holds(self.case, numerator, NONZERO)):
            raise Unprovable
        return self.case.reduced(numerator / denominator), high - low

    def _pole(self, value: Ratio) -> int:
        return max(-self.lowest(value, strict=False)[1], 0) if value else 0

    def _truncated(self, value: Ratio, length: int | None = None) -> Ratio:
        """The first terms of a rational function of e that has no pole at 0."""
        total = self.case.zero
        while value and (found := self.lowest(value, strict=False))[1] < (length or self.length):
            term = found[0] * self.e ** found[1]
            total, value = total + term, self.case.reduced(value - term)
        return total

    def _exp(self, exponent: Ratio) -> Ratio:
        start = self._truncated(exponent, 1)
        rest = self._truncated(exponent) - start
        series = sum((rest**k / math.factorial(k) for k in range(1, self.length)), self.case.one)
        return exponential(self.case, start) * self._truncated(series)

    def _log(self, excess: Ratio, terms: int) -> Ratio:
        return sum((-((-excess) ** k) / k for k in range(1, terms + 1)), self.case.zero)

    def _gaps(self, first: LeadingTerms, second: LeadingTerms) -> tuple[Ratio, Ratio]:
        return self.case.reduced(first.order - second.order), self.case.reduced(first.growth - second.growth)

    def compare(self, first: LeadingTerms, second: LeadingTerms) -> int:
        """Whether the first scale is the smaller (-1), the larger (1), or neither."""
        order, growth = self._gaps(first, second)
        if self._pole(growth) > self._pole(order):
            return decide(self.case, self.lowest(growth)[0])
        return -decide(self.case, self.lowest(order)[0] if self._pole(order) else self._truncated(order, 1))

    def rescaled(self, term: LeadingTerms, scale: LeadingTerms) -> Ratio:
        """The series of a term, on a scale that is at least as large as its own."""
        order, growth = self._gaps(term, scale)
        if self._pole(order) or self._pole(growth):
            return self.case.zero
        if self.length == 1:
            return self.case.zero if self.compare(term, scale) else self._truncated(term.series * self._exp(growth))
        if order.integer is not None:
            return self._truncated(term.series * self._exp(growth) * self.e**order.integer)
        if holds(self.case, self._truncated(order, 1) - self.length, NONNEGATIVE):
            return self.case.zero
        raise Unprovable

    def _finite(self, value: Ratio) -> Ratio | None:
        end = limit(self.case, self.small, value)
        return end if isinstance(end, Ratio) else None

    def _plain(self, series: Ratio) -> LeadingTerms:
        return LeadingTerms(series, self.case.zero, self.case.zero)

    def _taylor(self, value: Ratio) -> LeadingTerms:
        series = self.case.zero
        for k in range(self.length):
            value = derivative(self.case, value, self.small) / k if k else value
            series += substitute(self.case, value, {self.small: self.case.zero}) * self.e**k
        return self._plain(series)

    def _of_atom(self, index: int) -> LeadingTerms:
        case, atom, itself = self.case, self.case.atoms[index], self.case.generator(index)
        if atom.kind == "sum":
            return self._taylor(itself)
        if atom.make is None or atom.kind not in ("power", "radical", "log", "gamma", "hyper"):
            raise Unprovable
        if atom.kind == "hyper":
            return self._confluent(index)
        if atom.kind == "power" and self._pole(atom.arguments[1]):
            return self._power(*atom.arguments)
        first, *others = (self._finite(argument) for argument in atom.arguments)
        if first is not None and all(other is not None for other in others):
            whole_power = atom.kind == "power" and case.is_integer(atom.arguments[1])
            if (whole_power and first) or holds(case, first):
                return self._taylor(itself) if self.length > 1 else self._plain(atom.make(case, first, *others))
            if atom.kind == "gamma" and not first and self.length == 1:
                lowest, order = self.lowest(atom.arguments[0])
                return LeadingTerms(lowest**-1, case.number(-order), case.zero)
        if raised := as_power(case, itself):
            return self._power(*raised)
        if atom.kind == "gamma" and first is None:
            return self._stirling(atom.arguments[0])
        raise Unprovable

    def _stirling(self, y: Ratio) -> LeadingTerms:
        main = self._power(y, y - fmpq(1, 2))
        corrections = (y ** (1 - k) * fmpq.bernoulli(k) / (k * (k - 1)) for k in range(2, self.length + 1, 2))
        root = power(self.case, 2 * named_constant(self.case, "pi"), self.case.number(fmpq(1, 2)))
        return LeadingTerms(root, main.order, sum(corrections, main.growth - y))

    def _power(self, base: Ratio, exponent: Ratio) -> LeadingTerms:
        case = self.case
        if case.functions_of(self.small, base):
            inner = leading(case, self.small, base)
            if self.length > 1 or self.small in case.variables(exponent) or not holds(case, inner.series):
                raise Unprovable
            return LeadingTerms(power(case, inner.series, exponent), inner.order * exponent, inner.growth * exponent)
        lowest, order = self.lowest(base)
        rest = self._log(base / (lowest * self.e**order) - 1, self._pole(exponent) + self.length - 1)
        return LeadingTerms(case.one, exponent * order, exponent * (logarithm(case, lowest) + rest))

    def _confluent(self, index: int) -> LeadingTerms:
        """Parameters that grow without bound leave the function, and scale its argument."""
        case, function = self.case, as_hyper(self.case.atoms[index])
        kept: dict[int, list[Ratio]] = {1: [], -1: []}
        lost = []
        for side, parameters in ((1, function.upper), (-1, function.lower)):
            for parameter in parameters:
                end = self._finite(parameter)
                if (
                    side < 0
                    and self.small in case.variables(parameter)
                    and not holds(case, parameter if end is None else end)
                ):
                    raise Unprovable
                if end is None:
                    lost.append((side, parameter))
                elif self.length == 1 or end == parameter:
                    kept[side].append(end)
                else:
                    raise Unprovable
        x = case.product([function.x, *(parameter**side for side, parameter in lost)])
        if (point := self._finite(x)) is None:
            raise Unprovable
        result = Pfq(tuple(kept[1]), tuple(kept[-1]), point)
        if not self._converges(function, result, bool(lost)):
            raise Unprovable
        if self.length == 1:
            return self._plain(hypergeometric(case, result))
        if not lost:
            return self._taylor(case.generator(index))
        # Term k is that of the limit times (x/point)^k, and (1 + 1/p) ... (1 + (k - 1)/p) for each lost parameter p.
        k = case.generator(number := case.variable())
        weight = k * self._log(divide(case, x, point) - 1, self.length - 1)
        for r in range(1, self.length):
            bernoulli = fmpq_poly.bernoulli_poly(r + 1).coeffs()
            power_sum = sum((k**degree * part / (r + 1) for degree, part in enumerate(bernoulli) if degree), case.zero)
            weight -= power_sum * sum(((-parameter) ** -r * side for side, parameter in lost), case.zero) / r
        if not holds(case, point, NONZERO):
            raise Unprovable
        return self._plain(weighted(case, result, self._exp(weight), number, case.zero))

    def _converges(self, function: Pfq, result: Pfq, confluent: bool) -> bool:
        """Whether the limit may be taken term by term."""
        case, excess = self.case, len(result.upper) - result.order
        if confluent and len(function.upper) == function.order:
            own = self._finite(function.x)
            if own is None or not surely(case, 1 - own**2):
                return False
        # For 1F1, Euler's integral carries the limit along the whole negative axis.
        far_left = not confluent or len(function.upper) == len(function.lower) == 1
        return excess < 0 or (not excess and holds(case, 1 - result.x) and (far_left or holds(case, 1 + result.x)))
