"""Integrals, each as one over r from 0 to infinity. A finite range is run through as r/(1 + r) goes from 0 to 1.

One that has no closed form is an atom. It is not shown to converge: where it does not, the formula has no value.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import combinations, islice

from derive.algebra.rational import Ratio, collect, common_denominator, powers_of
from derive.proving.case import (
    ANY,
    DEAD_ENDS,
    NONNEGATIVE,
    NONPOSITIVE,
    NONZERO,
    POSITIVE,
    Atom,
    Case,
    Split,
    Unprovable,
)
from derive.proving.euler import closed_integral, exponent_of
from derive.proving.powers import exponential, logarithm
from derive.proving.rewriting import derivative, substitute
from derive.proving.series import split_summands
from derive.proving.signs import divide, signs

_MOST_RATES = 4


def over_interval(
    case: Case, integrand: Callable[[Ratio], Ratio], low: Ratio, high: Ratio | None, outer: Iterable[Ratio]
) -> Ratio:
    """Up to infinity if `high` is None. `outer` holds the values of all names, those of outer integrals too."""
    if not case.is_real(low, low if high is None else high):
        raise Unprovable
    if high is not None and case.equal(low, high):
        return case.zero
    variable = _variable(case, case.variables(*outer))
    r = case.generator(variable)
    if high is None:
        return integrated(case, integrand(low + r), variable)
    return integrated(case, integrand((low + high * r) / (1 + r)) * (high - low) / (1 + r) ** 2, variable)


def _variable(case: Case, in_use: frozenset[int]) -> int:
    """Integrals share their variable, so that their integrands can be compared."""
    for index, atom in case.of_kind("real"):
        if atom.label == "integration" and index not in in_use:
            return index
    index = case.add(Atom("real", label="integration", signs=POSITIVE))
    case.last[index] = None
    return index


def integrated(case: Case, body: Ratio, variable: int) -> Ratio:
    total, rest = _in_closed_form(case, case.reduced(body), variable)
    if not rest:
        return total
    if not case.variables(rest).isdisjoint(case.small):
        raise Unprovable  # nothing shows that it is continuous there
    standing = [(index, atom.arguments[0]) for index, atom in case.of_kind("integral") if atom.bound == variable]
    r = case.generator(variable)
    known = [(case.one, (1 + r) ** -2), *((case.generator(index), other) for index, other in standing)]
    if (found := _combination(case, known, rest, variable)) is not None:
        return total + found
    forms = list(_transformed(case, rest, variable))
    for form in forms:
        closed, left = _in_closed_form(case, form, variable)
        if not left:
            case.methods.add("a change of the variable of integration")
            return total + closed
    for index, other in standing:
        for theirs in (other, *_transformed(case, other, variable)):
            for mine in (rest, *forms):
                if (
                    found := _combination(case, [known[0], (case.generator(index), theirs)], mine, variable)
                ) is not None:
                    case.methods.add("a change of the variable of integration")
                    return total + found
    case.unshown.add("left standing")
    own = signs(case, rest)
    own = own if own <= NONNEGATIVE or own <= NONPOSITIVE else ANY
    atom = Atom("integral", (rest,), variable, own, case.is_real(rest), integrated, bound=variable)
    return total + case.function(atom)


def _in_closed_form(case: Case, body: Ratio, variable: int) -> tuple[Ratio, Ratio]:
    """The integral of the terms that have a closed form, and the sum of the other terms."""
    total, rest, r = case.zero, case.zero, case.generator(variable)
    for summand in split_summands(case, body, variable):
        try:
            weights = powers_of(summand.weight, variable)
            parts = [
                weight * closed_integral(case, summand.kernel * r**degree, variable)
                for degree, weight in enumerate(weights)
                if weight
            ]
        except DEAD_ENDS:
            rest += summand.weight * summand.kernel
        else:
            case.methods.add("integrals in closed form")
            total = sum(parts, total)
    return case.reduced(total), case.reduced(rest)


def _transformed(case: Case, body: Ratio, variable: int) -> Iterator[Ratio]:
    """Other integrands with the same integral: the range reversed, and each exponential taken as the variable."""
    r = case.generator(variable)

    def moved(value: Ratio, image: Ratio, direction: int = 1) -> Ratio:
        return case.reduced(substitute(case, value, {variable: image}) * derivative(case, image, variable) * direction)

    with suppress(*DEAD_ENDS, Split):
        yield moved(body, r**-1, -1)
    for slope in islice(_slopes(case, body, variable), _MOST_RATES):
        with suppress(*DEAD_ENDS, Split):
            if variable not in case.variables(slope):
                if len(own := signs(case, slope)) > 1 or not own <= NONZERO:
                    continue
                form = moved(body, logarithm(case, 1 + r) / slope * min(own))
            elif variable not in case.variables(rate := slope * (1 + r) ** 2) and signs(case, rate) <= NONZERO:
                share = logarithm(case, (1 + exponential(case, rate) * r) / (1 + r)) / rate
                form = moved(body, share / (1 - share))
            else:
                continue
            yield form
            yield moved(form, r**-1, -1)


def _slopes(case: Case, body: Ratio, variable: int) -> Iterator[Ratio]:
    """The derivatives of the exponents: of the quotient of two terms of the denominator, then of each exponential."""
    with suppress(*DEAD_ENDS, Split):
        functions = case.functions_of(variable, body)
        terms = [
            exponent_of(case, case.monomial(powers), variable) for powers, _ in collect(body.denominator, functions)
        ]
        exponents = [first - second for first, second in combinations(terms[:3], 2)]
        exponents += [exponent_of(case, case.generator(index), variable) for index in functions]
        seen = [case.zero]
        for slope in (derivative(case, exponent, variable) for exponent in exponents):
            if slope not in seen:
                seen += [slope, -slope]
                yield slope


def _combination(case: Case, known: list[tuple[Ratio, Ratio]], body: Ratio, variable: int) -> Ratio | None:
    """The integral, if the body is a combination of integrands that are `known`, each after its integral."""
    values, bodies = zip(*known, (case.zero, body), strict=True)
    denominator = Ratio(common_denominator(bodies))
    numerators = [case.reduced(each * denominator) for each in bodies]
    moving = {variable, *(index for each in numerators for index in case.functions_of(variable, each))}
    pivots: list[tuple[object, dict[object, Ratio]]] = []
    for value, numerator in zip(values, numerators, strict=True):
        case.check_time()
        row: dict[object, Ratio] = {
            tuple(powers.items()): Ratio(part) for powers, part in collect(numerator.numerator, moving)
        }
        row["integral"] = value
        for key, other in pivots:
            if key in row:
                share = divide(case, row[key], other[key])
                for place, entry in other.items():
                    row[place] = case.reduced(row.get(place, case.zero) - share * entry)
                row = {place: entry for place, entry in row.items() if entry or place == "integral"}
        if len(row) > 1:
            pivots.append((min(row.keys() - {"integral"}, key=repr), row))
    if len(row) > 1:
        return None
    case.methods.add("comparison of integrands")
    return -row["integral"]
