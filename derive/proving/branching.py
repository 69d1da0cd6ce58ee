"""The cases that a case splits into. Where it can, a change of variable builds the new sign in."""

from collections.abc import Iterator

from flint import fmpq_poly

from derive.algebra.rational import Ratio, coefficients
from derive.proving.case import NONNEGATIVE, POSITIVE, Case, Split, Unprovable
from derive.proving.signs import decide, signs

MAX_LISTED = 64
_MAX_SPLIT_TERMS = 150
_MAX_NESTED_TERMS = 40
_MAX_PEELED = 6


def _replacing(case: Case, variable: int, image: Ratio) -> Case:
    case.replaced[variable] = image
    # They remain as constraints, and are found again in the new variables.
    case.facts = [fact for fact in case.facts if variable not in case.variables(fact[0])]
    return case


def _knowing(case: Case, polynomial: Ratio, sign: int) -> Case:
    child = case.branch()
    child.facts.append((polynomial, sign))
    child.constraints.append((polynomial, frozenset({sign})))
    return child


def _from(case: Case, variable: int, lowest: Ratio) -> Case:
    """The case in which an integer variable is at least `lowest`."""
    child = case.branch()
    return _replacing(child, variable, lowest + child.generator(child.variable(integer=True)))


def _listed(case: Case, variable: int, count: int) -> Iterator[Case]:
    yield _from(case, variable, case.number(count))
    yield from (_replacing(case.branch(), variable, case.number(k)) for k in range(count))


def _linear(case: Case, polynomial: Ratio, kind: str) -> list[tuple[int, Ratio, Ratio]]:
    """Each variable x of that kind, with a and b, for which the polynomial is a x + b."""
    degrees = polynomial.numerator.degrees()
    return [
        (index, *(Ratio(part) for part in reversed(coefficients(polynomial.numerator, index))))  # type: ignore[misc]
        for index in sorted(polynomial.generators, reverse=True)
        if degrees[index] == 1 and case.atoms[index].kind == kind and not case.functions_of(index, polynomial)
    ]


def by_sign(case: Case, polynomial: Ratio) -> Iterator[Case]:
    if case.is_local(polynomial) or len(polynomial.numerator) > _MAX_SPLIT_TERMS:
        raise Unprovable
    case.splits = (*case.splits, polynomial)
    if case.is_discrete(polynomial):
        return _by_integers(case, polynomial)
    in_functions = case.variables(*(argument for atom in case.atoms.values() for argument in atom.arguments))

    def cost(entry: tuple[int, Ratio, Ratio]) -> tuple[int, bool, int]:
        return sum(len(signs(case, part)) > 1 for part in entry[1:]), entry[0] in in_functions, len(entry[1].numerator)

    best = min(_linear(case, polynomial, "real"), key=cost, default=None)
    if best is None or (cost(best)[0] and len(polynomial.numerator) > _MAX_NESTED_TERMS):
        # Where the sign is only weak, it is often strict but for an integer variable at 0.
        integers = [index for index in case.variables(polynomial) if case.atoms[index].kind == "integer"]
        if integers and len(signs(case, polynomial)) == 2 and len(case.replaced) < _MAX_PEELED:
            return _listed(case, max(integers), 1)
        return (_knowing(case, polynomial, sign) for sign in sorted(signs(case, polynomial)))
    variable, slope, offset = best
    try:
        first, second = decide(case, slope), decide(case, offset)
    except Split as split:
        return by_sign(case, split.polynomial)
    if first * second >= 0:
        return iter([_knowing(case, polynomial, first or second)])
    return _around(case, variable, -offset / slope)


def _around(case: Case, variable: int, root: Ratio) -> Iterator[Case]:
    for above in (True, False):
        child = case.branch()
        step = child.generator(child.variable())
        yield _replacing(child, variable, root + step if above else root / (1 + step))
    equal = _replacing(case.branch(), variable, root)
    equal.is_thin = True
    yield equal


def _by_integers(case: Case, polynomial: Ratio) -> Iterator[Case]:
    if len(polynomial.generators) == 1:
        (variable,) = polynomial.generators
        shifted = fmpq_poly([Ratio(part).constant for part in coefficients(polynomial.numerator, variable)])
        for count in range(1, MAX_LISTED):
            shifted = shifted(fmpq_poly([1, 1]))
            if shifted[0] > 0 and min(shifted.coeffs()) >= 0:
                yield from _listed(case, variable, count)
                return
    units = [
        (index, -offset / slope, slope)
        for index, slope, offset in _linear(case, polynomial, "integer")
        if slope in (1, -1)
    ]
    for sign in sorted(signs(case, polynomial)):
        for index, root, slope in units:
            if sign == 0 and signs(case, root) <= NONNEGATIVE:
                yield _replacing(case.branch(), index, root)
                break
            if slope == sign and signs(case, root + 1) <= NONNEGATIVE:
                yield _from(case, index, root + 1)
                break
        else:
            yield from _peeled(case, polynomial, sign, units)


def _peeled(case: Case, polynomial: Ratio, sign: int, units: list[tuple[int, Ratio, Ratio]]) -> Iterator[Case]:
    """In m + 3 > n the first few n are taken one by one, and then m can be written in n."""
    child = _knowing(case, polynomial, sign)
    opposed = [index for index, _, slope in units if slope == -sign]
    if len(units) == len(polynomial.generators) == 2 and len(opposed) == 1 and abs(polynomial.constant_term) < 6:
        return _listed(child, opposed[0], 1)
    return iter([child])


def by_floor(case: Case, value: Ratio) -> Iterator[Case]:
    if case.is_local(value):
        raise Unprovable
    if case.is_discrete(value) and value.denominator.is_one():
        for monomial, coefficient in value.numerator.terms():
            if 1 < coefficient.q <= MAX_LISTED and any(monomial):
                variable = next(index for index, degree in enumerate(monomial) if degree)
                for residue in range(int(coefficient.q)):
                    child = case.branch()
                    multiple = coefficient.q * child.generator(child.variable(integer=True))
                    yield _replacing(child, variable, multiple + residue)
                return
    child = case.branch()
    floor = child.generator(child.variable(integer=True))
    child.floors.append((value, floor))
    child.constraints += [(value - floor, NONNEGATIVE), (floor + 1 - value, POSITIVE)]
    yield child
