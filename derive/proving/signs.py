"""The signs that a value can have in a case, from positive coefficients and a few classical bounds."""

from collections.abc import Iterable
from functools import cmp_to_key
from itertools import permutations

from derive.algebra.rational import Ratio, collect, powers_of
from derive.proving.case import ANY, NEGATIVE, NONNEGATIVE, NONZERO, POSITIVE, ZERO, Case, Signs, Split, Unprovable

_DEPTH = 3
_MAX_RULED_TERMS = 400
Logarithms = list[tuple[Ratio, Ratio]]  # the sum of coefficient * log(base), with each base positive


def _product(left: Signs, right: Signs) -> Signs:
    return frozenset(a * b for a in left for b in right)


def _sum(terms: Iterable[Signs]) -> Signs:
    terms = list(terms)
    seen = frozenset().union(*terms) - ZERO
    if len(seen) > 1:
        return ANY
    return seen | ZERO if all(0 in term for term in terms) else seen


def signs(case: Case, value: Ratio, depth: int = _DEPTH) -> Signs:
    """ANY also where the value may be complex or have a pole."""
    value = case.reduced(value)
    if (constant := value.constant) is not None:
        return frozenset({(constant > 0) - (constant < 0)})
    if not case.is_real(value):
        return ANY
    numerator, denominator = (_by_coefficients(case, Ratio(side)) for side in (value.numerator, value.denominator))
    if len(numerator) == len(denominator) == 1:
        return _product(numerator, denominator)
    unit, factors = case.factors(value)
    result = POSITIVE if unit > 0 else NEGATIVE
    for factor, power in factors:
        own = _irreducible(case, factor, depth)
        if power < 0 and 0 in own:
            return ANY
        result = _product(result, own if power % 2 else frozenset(map(abs, own)))
    return result


def surely(case: Case, value: Ratio, allowed: Signs = POSITIVE) -> bool:
    return signs(case, value) <= allowed


def decide(case: Case, value: Ratio) -> int:
    """The sign. It raises Split where that is open."""
    value = case.reduced(value)
    if len(possible := signs(case, value)) == 1:
        return min(possible)
    for index in sorted(value.generators):
        if not (atom := case.atoms[index]).real:
            if atom.kind in ("power", "radical"):
                decide(case, atom.arguments[0])
            raise Unprovable
    for factor, _ in sorted(case.factors(value)[1], key=lambda entry: len(entry[0].numerator)):
        if len(_irreducible(case, factor, _DEPTH)) > 1:
            if small := case.variables(factor) & case.small.keys():
                decide(case, case.small[min(small)](case, factor))
                raise Unprovable
            raise Split(factor)
    raise Unprovable


def holds(case: Case, value: Ratio, allowed: Signs = POSITIVE) -> bool:
    """Whether the sign is among those allowed. It raises Split where that is open."""
    possible = signs(case, value)
    if possible != ANY and (possible <= allowed or not possible & allowed):
        return possible <= allowed
    return decide(case, value) in allowed


def divide(case: Case, numerator: Ratio, denominator: Ratio) -> Ratio:
    """A pole at some whole number is a case of its own: no continuity carries an identity across it."""
    denominator = case.reduced(denominator)
    if any(case.atoms[index].kind == "integer" for index in denominator.generators):
        top = Ratio(denominator.numerator)
        if len(_by_coefficients(case, top)) > 1:
            for factor, _ in case.factors(top)[1]:
                if case.is_discrete(factor) and not holds(case, factor, NONZERO):
                    raise Unprovable
    if any(sign == 0 and not denominator.numerator % fact.numerator for fact, sign in case.facts):
        raise Unprovable
    return case.reduced(numerator / denominator)


def _by_coefficients(case: Case, polynomial: Ratio) -> Signs:
    found = {1 if coefficient > 0 else -1 for coefficient in polynomial.numerator.coeffs()}
    if len(found) > 1 or not all(case.atoms[index].signs <= NONNEGATIVE for index in polynomial.generators):
        return ANY
    weak = {index: 0 for index in polynomial.generators if 0 in case.atoms[index].signs}
    return frozenset(found) | ZERO if weak and not polynomial.numerator.subs(weak) else frozenset(found)


def _irreducible(case: Case, polynomial: Ratio, depth: int) -> Signs:
    for fact, sign in case.facts:
        if fact == polynomial:
            return frozenset({sign})
    possible = _by_coefficients(case, polynomial)
    if len(possible) == 1:
        return possible
    if case.sign_of and not case.variables(polynomial) and (known := case.sign_of(case, polynomial)):
        return frozenset({known})
    if small := case.variables(polynomial) & case.small.keys():
        if any(case.last.get(index, case.zero) is None for index in case.variables(polynomial)):
            raise Unprovable  # no infinitesimal is small enough for all terms of an infinite sum
        leading = signs(case, case.small[min(small)](case, polynomial), depth)
        return leading if len(leading) == 1 and leading != ZERO else ANY
    if not depth or len(polynomial.numerator) > _MAX_RULED_TERMS:
        return possible
    key = f"{depth} {polynomial.numerator}"
    if key not in case.known_signs:
        for rule in (_by_range, _by_facts, _by_square_root, _by_logarithms, _by_powers, _by_discriminant):
            if len(possible) > 1:
                possible &= rule(case, polynomial, depth - 1)
        case.known_signs[key] = possible
    return case.known_signs[key]


def _by_range(case: Case, polynomial: Ratio, depth: int) -> Signs:
    """What is linear in the index of a sum lies between its values at the ends."""
    for index in sorted(polynomial.generators & case.last.keys()):
        last, parts = case.last[index], powers_of(polynomial, index)
        if last is not None and len(parts) == 2 and not case.functions_of(index, polynomial):
            ends = signs(case, parts[0], depth + 1) | signs(case, parts[0] + parts[1] * last, depth + 1)
            return ANY if ends >= NONZERO else ends
    return ANY


def _by_facts(case: Case, polynomial: Ratio, depth: int) -> Signs:
    possible = ANY
    for fact, sign in case.facts:
        # A polynomial with whole values that is positive is at least 1.
        known, own = (fact - sign, frozenset({sign, 0})) if case.is_integer(fact) else (fact, frozenset({sign}))
        quotient, rest = divmod(polynomial.numerator, known.numerator)
        if quotient:
            possible &= _sum([_product(signs(case, Ratio(quotient), depth), own), signs(case, Ratio(rest), depth)])
    return possible


def _by_square_root(case: Case, polynomial: Ratio, depth: int) -> Signs:
    for index in sorted(polynomial.generators):
        atom = case.atoms[index]
        if atom.kind == "radical" and atom.label == 2 and atom.signs == POSITIVE:
            plain, rooted = powers_of(polynomial, index)
            first, second = signs(case, plain, depth), signs(case, rooted, depth)
            if (together := _sum([first, second])) != ANY:
                return together
            squares = signs(case, plain**2 - rooted**2 * atom.arguments[0], depth)
            if squares == NEGATIVE:
                return second
            return _product(first, squares) if len(first) == len(second) == 1 else first if squares == POSITIVE else ANY
    return ANY


def _by_discriminant(case: Case, polynomial: Ratio, depth: int) -> Signs:
    degrees = polynomial.numerator.degrees()
    for index in sorted(polynomial.generators) if len(polynomial.numerator) < 100 else ():
        if degrees[index] == 2:
            c, b, a = powers_of(polynomial, index)
            if (lead := signs(case, a, 0)) in (POSITIVE, NEGATIVE):
                gap = signs(case, 4 * a * c - b * b, 0)
                if gap <= NONNEGATIVE:
                    return _product(lead, gap)
    return ANY


def _by_logarithms(case: Case, polynomial: Ratio, depth: int) -> Signs:
    logs = [index for index in polynomial.generators if case.atoms[index].kind == "log"]
    groups = collect(polynomial.numerator, logs)
    if not logs or any(sum(exponents.values()) > 1 for exponents, _ in groups):
        return ANY
    terms = [(Ratio(part), case.atoms[min(exponents)].arguments[0]) for exponents, part in groups if exponents]
    return _logarithmic(
        case, terms, sum((Ratio(part) for exponents, part in groups if not exponents), case.zero), depth
    )


def _merged(case: Case, terms: Logarithms) -> Logarithms:
    """Terms with one base become one logarithm, and then so do those whose coefficients are proportional."""
    merged: Logarithms = []
    for base in {repr(base): base for _, base in terms}.values():
        if not (coefficient := case.reduced(sum((own for own, other in terms if other == base), case.zero))):
            continue
        for place, (other, other_base) in enumerate(merged):
            ratio = (coefficient / other).constant
            if ratio is not None and ratio.height_bits() < 6:
                merged[place] = (other / ratio.q, other_base ** int(ratio.q) * base ** int(ratio.p))
                break
        else:
            merged.append((coefficient, base))
    return merged


def _bound(case: Case, terms: Logarithms, rest: Ratio, side: int, depth: int) -> tuple[Ratio, Signs] | None:
    """A bound on the sum from below (side 1) or above (-1), by 1 - 1/x <= log(x) <= x - 1, and the signs of its gap."""
    gaps = []
    for coefficient, base in terms:
        own = signs(case, coefficient, depth)
        if own >= NONZERO:
            return None
        rest += coefficient * (1 - base**-1 if side in own else base - 1)
        gaps.append(frozenset(side * abs(sign) for sign in _product(own, signs(case, base - 1, depth))))
    return rest, _sum(gaps)


def _logarithmic(case: Case, terms: Logarithms, rest: Ratio, depth: int) -> Signs:
    terms = _merged(case, terms)
    each = [_product(signs(case, coefficient, depth), signs(case, base - 1, depth)) for coefficient, base in terms]
    possible = _sum([*each, signs(case, rest, depth)])
    for side in (1, -1):
        if len(possible) > 1 and terms and (bound := _bound(case, terms, rest, side, depth)):
            possible &= _sum([signs(case, bound[0], depth), bound[1]])
    return possible


def _log_of_ratio(case: Case, numerator: dict[int, int], denominator: dict[int, int]) -> tuple[Logarithms, Ratio]:
    terms, rest = [], case.zero
    for index in sorted(numerator.keys() | denominator.keys()):
        atom, times = case.atoms[index], numerator.get(index, 0) - denominator.get(index, 0)
        base, exponent = atom.arguments if atom.kind == "power" else (case.generator(index), case.one)
        if (inner := case.as_atom(base)) and inner.kind == "e":
            rest += exponent * times
        elif times:
            terms.append((exponent * times, base))
    return terms, rest


def _by_powers(case: Case, polynomial: Ratio, depth: int) -> Signs:
    """Abel's summation over the products of powers, in their order of size; for two, exp(x) >= 1 + x as well."""
    powers = [index for index in polynomial.generators if case.atoms[index].kind in ("power", "e")]
    groups = collect(polynomial.numerator, [index for index in powers if case.atoms[index].signs == POSITIVE])
    if not 2 <= len(groups) <= 6:
        return ANY

    def step(larger: dict[int, int], smaller: dict[int, int]) -> Signs:
        return _logarithmic(case, *_log_of_ratio(case, larger, smaller), depth)

    def order(left: tuple[dict[int, int], object], right: tuple[dict[int, int], object]) -> int:
        return 1 if step(left[0], right[0]) <= NONNEGATIVE else -1

    groups.sort(key=cmp_to_key(order))
    tails = [Ratio(sum(part for _, part in groups[start:])) for start in range(len(groups))]
    steps = [POSITIVE, *(step(upper[0], lower[0]) for lower, upper in zip(groups, groups[1:], strict=False))]
    possible = _sum(_product(rise, signs(case, tail, depth)) for rise, tail in zip(steps, tails, strict=True))
    for (first, weight), (second, _) in permutations(groups, 2) if len(groups) == 2 else ():
        terms, rest = _log_of_ratio(case, first, second)
        if len(possible) > 1 and (bound := _bound(case, _merged(case, terms), rest, 1, depth)):
            gap = _sum([frozenset(map(abs, steps[1])), bound[1]])
            floor = signs(case, tails[0] + Ratio(weight) * bound[0], depth)
            possible &= _sum([floor, _product(gap, signs(case, Ratio(weight), depth))])
    return possible
