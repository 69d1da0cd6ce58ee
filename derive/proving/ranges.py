"""The ranges of sums and products: whether they are empty, and where a condition on the index cuts them."""

from collections.abc import Callable

from derive.algebra.rational import Ratio, powers_of
from derive.proving.case import NEGATIVE, NONNEGATIVE, ZERO, Case, OpenFloor, Split, Unprovable
from derive.proving.rewriting import resolved
from derive.proving.signs import divide, holds
from derive.proving.sums import MAX_WRITTEN_OUT, multiplied, summed

_MAX_CUTS = 6


def floor(case: Case, value: Ratio) -> Ratio:
    if (constant := value.constant) is not None:
        return case.number(constant.floor())
    if case.is_integer(whole := value - value.constant_term):
        return whole + value.constant_term.floor()
    for argument, known in case.floors:
        if (shift := case.reduced(value - resolved(case, argument)).integer) is not None:
            return resolved(case, known) + shift
    if holds(case, value, NONNEGATIVE):
        raise OpenFloor(value)
    below = -floor(case, -value)
    return below if holds(case, value - below, ZERO) else below - 1


def over_range(
    case: Case, term: Callable[[Ratio], Ratio], low: Ratio, high: Ratio | None, add: bool = True, cuts: int = _MAX_CUTS
) -> Ratio:
    """A sum or a product, up to infinity if `high` is None. An empty one is 0 or 1."""

    def joined(parts: list[Ratio]) -> Ratio:
        return sum(parts, case.zero) if add else case.product(parts)

    last = None if high is None else high - low
    if not case.is_integer(low) or (last is not None and not case.is_integer(last)):
        raise Unprovable
    if last is not None and last.integer is not None and last.integer < MAX_WRITTEN_OUT:
        return joined([term(low + k) for k in range(last.integer + 1)])
    if last is not None and holds(case, last, NEGATIVE):
        return joined([])
    index = case.index(last)
    try:
        return (summed if add else multiplied)(case, term(low + case.generator(index)), index)
    except Split as split:
        if index not in case.variables(split.polynomial):
            raise
        parts = powers_of(split.polynomial, index)
        if not cuts or len(parts) != 2 or not case.is_discrete(split.polynomial):
            raise Unprovable from None
    cut = low + floor(case, divide(case, -parts[0], parts[1]))
    if holds(case, cut - low, NEGATIVE) or (high is not None and holds(case, cut - high)):
        raise Unprovable
    ranges = [(low, cut - 1), (cut, cut), (cut + 1, high)]
    return joined([over_range(case, term, start, end, add, cuts - 1) for start, end in ranges])


def cauchy_product(case: Case, term: Callable[[Ratio, Ratio], Ratio]) -> Ratio:
    """The sum over two indices from 0 up, in any order: it must be made of products of convergent series."""
    first, second = case.index(None), case.index(None)
    try:
        body = term(case.generator(first), case.generator(second))
        parts = [
            *map(case.generator, body.generators),
            *(factor for factor, _ in case.factors(Ratio(body.denominator))[1]),
        ]
        if any({first, second} <= case.variables(part) for part in parts):
            raise Unprovable
        return summed(case, summed(case, body, first), second)
    except Split as split:
        if {first, second} & case.variables(split.polynomial):
            raise Unprovable from None
        raise
