"""Closed forms for the sum of a polynomial times a hypergeometric term, over an index that starts at 0."""

import math
from dataclasses import dataclass

from derive.algebra.rational import Ratio, collect, evaluate, powers_of
from derive.proving.case import Case, Unprovable
from derive.proving.contiguity import Pfq
from derive.proving.gammas import rising
from derive.proving.hypergeometric import MAX_SHIFT, as_hyper, hypergeometric, term
from derive.proving.powers import power
from derive.proving.rewriting import substitute
from derive.proving.roots import offsets
from derive.proving.signs import divide, holds, surely


@dataclass(frozen=True)
class Summand:
    """weight * kernel, where the weight is a polynomial in the index."""

    index: int
    weight: Ratio
    kernel: Ratio


def split_summands(case: Case, body: Ratio, index: int) -> list[Summand]:
    moving = case.part_with(index, Ratio(body.denominator))
    fixed = Ratio(body.denominator) / moving
    return [
        Summand(index, Ratio(part) / fixed, case.monomial(exponents) / moving)
        for exponents, part in collect(body.numerator, case.functions_of(index, body))
    ]


def _at(value: Ratio, index: int, point: Ratio) -> Ratio:
    """For a rational function of the index."""
    return evaluate(value.numerator, {index: point}) / evaluate(value.denominator, {index: point})


def term_ratio(case: Case, kernel: Ratio, index: int) -> Ratio | None:
    """kernel(index + 1)/kernel(index), if that is a rational function."""
    following, ratio = case.generator(index) + 1, case.one
    for factor, times in case.factors(kernel)[1]:
        atom = case.as_atom(factor)
        if not case.functions_of(index, factor):
            step = _at(factor, index, following) / factor
        elif atom is None or atom.kind not in ("power", "gamma") or case.functions_of(index, atom.arguments[-1]):
            return None
        else:
            first, last = atom.arguments[0], atom.arguments[-1]
            rise = _at(last, index, following) - last
            if atom.kind == "gamma" and rise.integer is not None:
                ends = (last + k for k in range(min(rise.integer, 0), max(rise.integer, 0)))
                step = case.product(ends) ** (1 if rise.integer > 0 else -1)
            elif atom.kind == "power" and index not in case.variables(first, rise):
                step = power(case, first, rise)
            else:
                return None
        ratio *= step**times
    return case.reduced(ratio)


def _function_of(case: Case, ratio: Ratio, index: int) -> Pfq:
    """The pFq whose terms have this ratio."""
    numerator, denominator = Ratio(ratio.numerator), Ratio(ratio.denominator)
    x = divide(case, powers_of(numerator, index)[-1], powers_of(denominator, index)[-1])
    upper, lower = offsets(case, numerator, index), offsets(case, denominator, index)
    if case.one in lower:
        lower.remove(case.one)
    else:
        upper.append(case.one)
    return Pfq(tuple(upper), tuple(lower), x)


def weighted(case: Case, function: Pfq, weight: Ratio, index: int, centre: Ratio) -> Ratio:
    """The series with a weight on each term. About a centre, the k-th term has the k-th shifted pFq there as well."""
    total, k = case.zero, 0
    while weight:
        moved = function.shifted(k)
        if first := _at(weight, index, case.zero) * term(case, function, k) / math.factorial(k):
            total += first * hypergeometric(case, Pfq(moved.upper, moved.lower, centre + function.x))
        weight, k = _at(weight, index, case.generator(index) + 1) - weight, k + 1
    return case.reduced(total)


def _converges(case: Case, function: Pfq, radius: Ratio, split: bool) -> bool:
    if len(function.upper) != function.order:
        return len(function.upper) < function.order
    test = holds if split else surely
    return test(case, radius - function.x) and test(case, radius + function.x)


def infinite(case: Case, summand: Summand) -> Ratio | None:
    index, weight, kernel = summand.index, summand.weight, summand.kernel
    inner = [each for each in case.functions_of(index, kernel) if case.atoms[each].kind == "hyper"]
    if inner:
        return _taylor(case, summand, inner[0])
    if (ratio := term_ratio(case, kernel, index)) is None:
        return None
    function = _function_of(case, ratio, index)
    ends = any(case.is_integer(a) and not holds(case, a) for a in function.upper)
    # At 1 the functions themselves check that they converge.
    at_one = function.x == 1 and len(function.upper) == function.order
    if not (ends or at_one or _converges(case, function, case.one, split=True)):
        raise Unprovable
    return substitute(case, kernel, {index: case.zero}) * weighted(case, function, weight, index, case.zero)


def _taylor(case: Case, summand: Summand, inner: int) -> Ratio | None:
    """The Taylor series of a pFq about another point, or its tail."""
    index, k = summand.index, case.generator(summand.index)
    derived = as_hyper(case.atoms[inner]).shifted(-k)
    if index in case.variables(*derived.upper, *derived.lower, derived.x):
        return None
    expected = case.generator(inner) * term(case, Pfq(derived.upper, derived.lower, case.one), k)
    (summand, *others) = split_summands(case, case.reduced(summand.weight * summand.kernel / expected), index)
    kernel, ratio = summand.kernel, term_ratio(case, summand.kernel, index)
    if (
        others
        or not ratio
        or index in Ratio(ratio.numerator).generators
        or len(parts := powers_of(ratio**-1, index)) != 2
    ):
        return None
    skipped = (parts[0] / parts[1] - 1).integer
    if skipped is None or not 0 <= skipped <= MAX_SHIFT:
        return None
    start = derived.shifted(-skipped)
    function, weight = Pfq(start.upper, start.lower, parts[1] ** -1), _at(summand.weight, index, k - skipped)
    if not _converges(case, function, 1 - start.x, split=True):
        return None
    total = weighted(case, function, weight, index, start.x)
    for n in range(skipped):
        own = _at(weight, index, case.number(n)) * term(case, function, n) / math.factorial(n)
        total -= own * hypergeometric(case, start.shifted(n))
    first = substitute(case, kernel, {index: case.zero}) * math.factorial(skipped)
    return divide(case, first * total, term(case, function, skipped))


def finite(case: Case, summand: Summand, last: Ratio) -> Ratio | None:
    index, weight, kernel = summand.index, summand.weight, summand.kernel
    if (ratio := term_ratio(case, kernel, index)) is None:
        return None
    if (telescoped := _gosper(case, summand, ratio, last)) is not None:
        return telescoped
    function, first = _function_of(case, ratio, index), substitute(case, kernel, {index: case.zero})
    if not all(case.is_generic(b) or surely(case, b) for b in function.lower):
        return None
    beyond = [extra for a in function.upper if (extra := (-a - last).integer) is not None and 0 <= extra <= MAX_SHIFT]
    if beyond:
        total = weighted(case, function, weight, index, case.zero)
        for n in (last + 1 + extra for extra in range(min(beyond))):
            total -= divide(case, _at(weight, index, n) * term(case, function, n), rising(case, case.one, n))
        return first * total
    if not _converges(case, function, case.one, split=False):
        return None
    if not all(case.is_generic(a) or surely(case, a) for a in function.upper):
        return None
    after, moved = last + 1, case.generator(index) + last + 1
    tail = weighted(
        case, _function_of(case, _at(ratio, index, moved), index), _at(weight, index, moved), index, case.zero
    )
    tail *= divide(case, term(case, function, after), rising(case, case.one, after))
    return first * (weighted(case, function, weight, index, case.zero) - tail)


def _gosper(case: Case, summand: Summand, ratio: Ratio, last: Ratio) -> Ratio | None:
    """With ratio = u/v, the sum below k is y(k) v(k - 1) kernel(k) if u(k) y(k + 1) - v(k - 1) y(k) is the weight."""
    index, k = summand.index, case.generator(summand.index)
    u, v = Ratio(ratio.numerator), _at(Ratio(ratio.denominator), index, k - 1)
    images: dict[int, tuple[Ratio, Ratio]] = {}  # by degree: the left side, and its y

    def lowered(image: Ratio, y: Ratio) -> tuple[Ratio, Ratio]:
        while image and (degree := len(parts := powers_of(image, index)) - 1) in images:
            other, other_y = images[degree]
            share = divide(case, parts[-1], powers_of(other, index)[-1])
            image, y = case.reduced(image - share * other), y - share * other_y
        return image, y

    for degree in range(len(powers_of(summand.weight, index)) + 1):
        image, y = lowered(case.reduced(u * (k + 1) ** degree - v * k**degree), k**degree)
        if image:
            images[len(powers_of(image, index)) - 1] = image, y
    rest, y = lowered(-summand.weight, case.zero)
    if rest:
        return None
    before = y * v * summand.kernel
    through = before + summand.weight * summand.kernel
    return substitute(case, through, {index: last}) - substitute(case, before, {index: case.zero})
