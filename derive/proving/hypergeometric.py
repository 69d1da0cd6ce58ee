"""The normal form of pFq: elementary where it is, otherwise in a basis of the first function seen of its family."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import permutations

from flint import fmpq
from sympy.functions.combinatorial.numbers import stirling

from derive.algebra.rational import Ratio
from derive.proving.case import ANY, DEAD_ENDS, NONNEGATIVE, NONPOSITIVE, POSITIVE, Atom, Case, Unprovable
from derive.proving.contiguity import Pfq, apply, walk
from derive.proving.gammas import gamma, reciprocal_gamma, rising
from derive.proving.powers import Differentiate, exponential, hyperbolic, logarithm, power
from derive.proving.signs import divide, holds, surely

MAX_SHIFT = 64
MAX_POLYNOMIAL_DEGREE = 400
MAX_PARAMETERS = 6
FAMILIES = "transformations within families of hypergeometric functions"


def term(case: Case, function: Pfq, k: int | Ratio) -> Ratio:
    """The term of that number in the series, times k!."""
    length = case.one * k
    numerator = case.product([power(case, function.x, length), *(rising(case, a, length) for a in function.upper)])
    return divide(case, numerator, case.product(rising(case, b, length) for b in function.lower))


def as_hyper(atom: Atom) -> Pfq:
    return Pfq(atom.arguments[: atom.label], atom.arguments[atom.label : -1], atom.arguments[-1])


def hypergeometric(case: Case, function: Pfq) -> Ratio:
    """Where a lower parameter is 0 or a negative whole number, it has a value only if it has a limit there."""
    key = repr(function)
    if key not in case.known_functions:
        case.check_time()
        case.known_functions[key] = case.reduced(_normal(case, function))
    return case.known_functions[key]


def _without(values: tuple[Ratio, ...], place: int) -> tuple[Ratio, ...]:
    return values[:place] + values[place + 1 :]


def _normal(case: Case, function: Pfq) -> Ratio:
    upper, lower, x = function.upper, function.lower, function.x
    if not all(case.is_generic(b) or holds(case, b) for b in lower) or len(upper + lower) > 2 * MAX_PARAMETERS:
        raise Unprovable
    if not x:
        return case.one
    degrees = [-a.integer for a in upper if a.integer is not None and -MAX_POLYNOMIAL_DEGREE <= a.integer <= 0]
    if degrees:
        return sum((term(case, function, k) / math.factorial(k) for k in range(min(degrees) + 1)), case.zero)
    for i, a in enumerate(upper):
        for j, b in enumerate(lower):
            if (excess := case.reduced(a - b).integer) is not None and 0 <= excess <= MAX_SHIFT:
                rest = Pfq(_without(upper, i), _without(lower, j), x)
                weights = [
                    divide(case, math.comb(excess, k) * term(case, rest, k), rising(case, b, case.number(k)))
                    for k in range(excess + 1)
                ]
                return apply(case, weights, [hypergeometric(case, rest.shifted(k)) for k in range(excess + 1)])
    if not lower and len(upper) < 2:
        return power(case, 1 - x, -upper[0]) if upper else exponential(case, x)
    if len(upper) > function.order:
        for factor, reverse in _reversals(case, function):
            return factor() * hypergeometric(case, reverse)
        raise Unprovable
    if not case.variables(x, *upper, *lower).isdisjoint(case.small):
        return _atom(case, function)  # a contiguous relation may be singular just where the infinitesimal is 0
    if len(upper) == function.order and x == 1:
        return _at_one(case, function)
    if (tail := _as_tail(case, function)) is not None:
        return tail
    if (incomplete := _as_incomplete_gamma(case, function)) is not None:
        return incomplete
    return _in_family(case, function)


def _atom(case: Case, function: Pfq) -> Ratio:
    upper, lower, x = function.upper, function.lower, function.x
    arguments = (*upper, *lower, x)
    real = case.is_real(*arguments) and (len(upper) < function.order or surely(case, 1 - x))
    by_series = real and surely(case, x, NONNEGATIVE) and all(surely(case, each) for each in upper + lower)
    by_integral = real and len(lower) == 1 and any(surely(case, a) and surely(case, lower[0] - a) for a in upper)

    def make(case: Case, *arguments: Ratio) -> Ratio:
        return hypergeometric(case, as_hyper(Atom("hyper", arguments, len(upper))))

    signs = POSITIVE if by_series or by_integral else ANY
    return case.function(Atom("hyper", arguments, len(upper), signs, real, make, _derivative))


def _derivative(case: Case, index: int, differentiate: Differentiate) -> Ratio:
    function = as_hyper(case.atoms[index])
    if any(map(differentiate, function.upper + function.lower)):
        raise Unprovable
    first = term(case, Pfq(function.upper, function.lower, case.one), 1)
    return differentiate(function.x) * first * hypergeometric(case, function.shifted(1))


def _at_one(case: Case, function: Pfq) -> Ratio:
    """The sums of Chu and Vandermonde, and of Gauss."""
    upper, lower = function.upper, function.lower
    for place, a in enumerate(upper):
        if case.is_integer(a) and holds(case, a, NONPOSITIVE):
            if len(lower) > 1:
                return _atom(case, function)
            return divide(case, rising(case, lower[0] - upper[1 - place], -a), rising(case, lower[0], -a))
    excess = sum(lower, case.zero) - sum(upper, case.zero)
    if not holds(case, excess):
        raise Unprovable
    if len(lower) > 1:
        return _atom(case, function)
    return case.product(
        [gamma(case, lower[0]), gamma(case, excess), *(reciprocal_gamma(case, lower[0] - a) for a in upper)]
    )


def _as_tail(case: Case, function: Pfq) -> Ratio | None:
    """With whole numbers above and below, the series is made of the tails of one with fewer parameters."""
    tops = sorted((a.integer, i) for i, a in enumerate(function.upper) if a.integer and a.integer > 0)
    bottoms = sorted((b.integer, j) for j, b in enumerate(function.lower) if b.integer and b.integer <= MAX_SHIFT)
    if not tops or not bottoms:
        return None
    (top, i), (bottom, j) = tops[0], bottoms[0]
    rest = Pfq(_without(function.upper, i), _without(function.lower, j), function.x)
    if top > 1:

        def lowered(by: int) -> Ratio:
            upper, lower = (*rest.upper, case.number(top - 1)), (*rest.lower, case.number(bottom - by))
            return hypergeometric(case, Pfq(upper, lower, rest.x))

        return ((top - bottom) * lowered(0) + (bottom - 1) * lowered(1)) / (top - 1)
    whole = rest.shifted(1 - bottom)
    if not all(case.is_generic(each) or surely(case, each) for each in whole.upper + whole.lower):
        return None
    *head, first = (term(case, whole, k) / math.factorial(k) for k in range(bottom))
    return divide(case, hypergeometric(case, whole) - sum(head, case.zero), first)


def _as_incomplete_gamma(case: Case, function: Pfq) -> Ratio | None:
    """1F1(k; c) and 1F1(c - k; c) for a whole k, in terms of 1F1(1; c), whose family has a basis of one function."""
    if not len(function.upper) == len(function.lower) == 1:
        return None
    (a,), (c,), x = function.upper, function.lower, function.x
    if a.integer is None and 0 < ((c - a).integer or 0) <= MAX_SHIFT:
        return exponential(case, x) * hypergeometric(case, Pfq((c - a,), (c,), -x))
    if not 1 < (a.integer or 0) <= MAX_SHIFT:
        return None
    case.methods.add(FAMILIES)
    if not case.contiguous:
        return None
    near, far = (hypergeometric(case, Pfq((a - k,), (c,), x)) for k in (1, 2))
    return ((2 * a - 2 - c + x) * near + (c - a + 1) * far) / (a - 1)


Rewriting = tuple[Callable[[], Ratio], Pfq]  # the function is a factor, computed only if needed, times another


def _reversals(case: Case, function: Pfq) -> Iterator[Rewriting]:
    """A terminating series, read from its last term."""
    for place, a in enumerate(function.upper):
        rest = Pfq(_without(function.upper, place), function.lower, -function.x)
        if case.is_integer(a) and surely(case, a, NONPOSITIVE) and all(map(case.is_generic, rest.upper + rest.lower)):
            x = divide(case, case.number((-1) ** len(rest.upper + rest.lower)), function.x)
            reverse = Pfq((a, *(1 - b + a for b in rest.lower)), tuple(1 - other + a for other in rest.upper), x)
            yield (lambda rest=rest, a=a: term(case, rest, -a)), reverse  # type: ignore[misc]


def _forms(case: Case, function: Pfq) -> Iterator[Rewriting]:
    """The function itself, then the transformations of Kummer, Euler and Pfaff."""
    upper, lower, x = function.upper, function.lower, function.x
    yield (lambda: case.one), function
    if len(upper) == len(lower) == 1:
        yield (lambda: exponential(case, x)), Pfq((lower[0] - upper[0],), lower, -x)
    if len(upper) == 2 and len(lower) == 1:
        (a, b), (c,) = upper, lower

        def off_the_cut(exponent: Ratio) -> Ratio:
            if not holds(case, 1 - x):
                raise Unprovable
            return power(case, 1 - x, exponent)

        yield (lambda: off_the_cut(c - a - b)), Pfq((c - a, c - b), lower, x)
        yield (lambda: off_the_cut(-a)), Pfq((a, c - b), lower, x / (x - 1))
        yield (lambda: off_the_cut(-b)), Pfq((c - a, b), lower, x / (x - 1))
    yield from _reversals(case, function)


def _shifts(case: Case, start: tuple[Ratio, ...], end: tuple[Ratio, ...]) -> list[int] | None:
    """The least whole steps that take the parameters to the others, in any order."""
    if len(start) != len(end):
        return None
    table = [[case.reduced(new - old).integer for new in end] for old in start]
    found = [[row[place] for row, place in zip(table, order, strict=True)] for order in permutations(range(len(end)))]
    whole = [[step for step in steps if step is not None] for steps in found if None not in steps]
    best = min(whole, key=lambda steps: sum(map(abs, steps)), default=None)
    return best if best is not None and sum(map(abs, best)) <= MAX_SHIFT else None


def _simpler_relative(case: Case, function: Pfq) -> tuple[Pfq, list[Ratio]] | None:
    """A member of the family, with its jet, that is a cosh, a logarithm or, by Kummer's second formula, a 0F1."""
    upper, lower, x = function.upper, function.lower, function.x
    if not upper and len(lower) == 1 and (lower[0] - (half := case.number(fmpq(1, 2)))).integer is not None:
        root = power(case, x, half)
        return Pfq((), (half,), x), [hyperbolic(case, 2 * root, 1), root * hyperbolic(case, 2 * root, -1)]
    if len(upper) == 2 == function.order and all(each.integer for each in upper + lower) and surely(case, 1 - x):
        value = divide(case, -logarithm(case, 1 - x), x)
        return Pfq((case.one, case.one), (case.number(2),), x), [value, (1 - x) ** -1 - value]
    if len(upper) == len(lower) == 1 and (lower[0] - 2 * upper[0]).integer is not None:
        (a,), bessel = upper, Pfq((), ((2 * upper[0] + 1) / 2,), x**2 / 16)
        if surely(case, a):
            value, rise = (term(case, bessel, k) * hypergeometric(case, bessel.shifted(k)) for k in range(2))
            scale = exponential(case, x / 2)
            return Pfq(upper, (2 * a,), x), [scale * value, scale * (x / 2 * value + 2 * rise)]
    return None


def _in_family(case: Case, function: Pfq) -> Ratio:
    known: list[tuple[Pfq, list[Ratio] | None]] = [(as_hyper(atom), None) for _, atom in case.of_kind("hyper")]
    if relative := _simpler_relative(case, function):
        known = [relative]
    elif case.contiguous:
        # The nearest function already reached is tried first, then the oldest atom, which is the basis of its family.
        known = [*case.jets, *known]
    routes = []
    for factor, form in _forms(case, function) if known else ():
        for place, (seed, jet) in enumerate(known):
            if case.equal(seed.x, form.x):
                up, down = _shifts(case, seed.upper, form.upper), _shifts(case, seed.lower, form.lower)
                if up is not None and down is not None:
                    distance = sum(map(abs, up + down))
                    rank = (0, distance) if jet or not case.contiguous else (1, place)
                    routes.append((rank, factor, seed, jet, up, down))
    for _, factor, seed, jet, up, down in sorted(routes, key=lambda route: route[0]):
        case.methods.add(FAMILIES)
        with suppress(*DEAD_ENDS):
            if not jet and not any(up + down):
                return factor() * _atom(case, seed)
            if jet or case.contiguous:
                return factor() * walk(case, seed, jet or _jet(case, seed), up, down)
    return _atom(case, function)


def _by_wronskian(case: Case, function: Pfq) -> list[Ratio] | None:
    """The jet of a function of order 2, if the other solution of its equation belongs to an older family."""
    if function.order != 2 or not case.is_generic(c := function.lower[0]):
        return None
    upper, x = function.upper, function.x
    if len(upper) == 2 and not surely(case, 1 - x):
        return None
    other = Pfq(tuple(a - c + 1 for a in upper), (2 - c,), x)
    seen = [as_hyper(atom) for _, atom in case.of_kind("hyper")]
    if function not in seen or not any(_related(case, old, other) for old in seen[: seen.index(function)]):
        return None
    if any(_related(case, old, function) for old in seen[: seen.index(function)]):
        return None
    own, value = _atom(case, function), hypergeometric(case, other)
    rise = term(case, other, 1) * hypergeometric(case, other.shifted(1))
    if len(upper) == 2:
        weight = power(case, 1 - x, c - upper[0] - upper[1] - 1)
    else:
        weight = exponential(case, x) if upper else case.one
    case.methods.add("the Wronskian of the hypergeometric equation")
    return [own, divide(case, own * (rise + (1 - c) * value) - (1 - c) * weight, value)]


def _related(case: Case, seed: Pfq, function: Pfq) -> bool:
    return any(
        case.equal(seed.x, form.x)
        and _shifts(case, seed.upper, form.upper) is not None
        and _shifts(case, seed.lower, form.lower) is not None
        for _, form in _forms(case, function)
    )


def _jet(case: Case, function: Pfq) -> list[Ratio]:
    if found := _by_wronskian(case, function):
        return found
    inhomogeneous = case.one in function.upper
    length = function.order - inhomogeneous
    derivatives = [term(case, function, k) * _atom(case, function.shifted(k)) for k in range(length)]
    jet = [apply(case, [case.number(int(stirling(n, k))) for k in range(n + 1)], derivatives) for n in range(length)]
    if inhomogeneous:
        # With an upper parameter 1 the equation can be integrated once.
        offsets = [b - 1 for b in function.lower]
        *lower, lead = function.difference(
            case, offsets, list(_without(function.upper, function.upper.index(case.one)))
        )
        jet.append(divide(case, case.product(offsets) - apply(case, lower, jet), lead))
    return jet
