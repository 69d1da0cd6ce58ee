"""All roots of a polynomial, in no particular order: rational, square roots, or atoms tied by their relations."""

from flint import fmpq

from derive.algebra.rational import Ratio, common_denominator, evaluate, powers_of
from derive.proving.case import POSITIVE, Atom, Case, Unprovable
from derive.proving.powers import power
from derive.proving.signs import decide, divide

MAX_IRREDUCIBLE_DEGREE = 5


def offsets(case: Case, polynomial: Ratio, variable: int) -> list[Ratio]:
    """The x_k for which the polynomial is a multiple of (variable + x_0) (variable + x_1) ..."""
    found = []
    for factor, times in case.factors(Ratio(polynomial.numerator))[1]:
        *lower, lead = powers_of(factor, variable)
        # Polynomials whose roots differ by a whole number are given the same atoms.
        shift = (lower[-1] / (lead * len(lower))).constant_term.floor() if len(lower) > 2 else 0
        *lower, lead = powers_of(evaluate(factor.numerator, {variable: case.generator(variable) - shift}), variable)
        found += [x + shift for x in _of_irreducible(case, [divide(case, part, lead) for part in lower])] * times
    return found


def offsets_of_monic(case: Case, lower: list[Ratio]) -> list[Ratio]:
    """For t^d + ... + lower[1] t + lower[0]. Each call gives them in the same order."""
    key = f"roots {lower}"
    if f"{key} 0" not in case.known_functions:
        variable = case.variable()
        t = case.generator(variable)
        polynomial = sum((part * t**degree for degree, part in enumerate(lower)), t ** len(lower))
        case.known_functions |= {f"{key} {k}": x for k, x in enumerate(offsets(case, polynomial, variable))}
    return [case.known_functions[f"{key} {k}"] for k in range(len(lower))]


def positive_root(case: Case, number: Ratio, *lower: Ratio) -> Ratio:
    """Of t^d + ... + lower[1] t + lower[0]. The atom is a positive multiple of it, whose polynomial is monic too."""
    scale = Ratio(common_denominator(lower))
    if not (sign := decide(case, scale)) or len(lower) > MAX_IRREDUCIBLE_DEGREE:
        raise Unprovable
    scale, degree = scale * sign, len(lower)
    case.methods.add("the polynomial of the roots")
    root = case.function(Atom("positive root", lower, number.integer, POSITIVE))
    polynomial = sum((part * scale ** (degree - k) * root**k for k, part in enumerate(lower)), root**degree)
    case.relations[min(root.generators)] = polynomial.numerator
    return root / scale


def _of_irreducible(case: Case, lower: list[Ratio]) -> list[Ratio]:
    degree = len(lower)
    if degree <= 1:
        return lower
    if degree > MAX_IRREDUCIBLE_DEGREE:
        raise Unprovable
    case.methods.add("the polynomial of the roots")
    scale = Ratio(common_denominator(lower))
    if degree == 2:
        root = power(case, (lower[1] ** 2 - 4 * lower[0]) * scale**2, case.number(fmpq(1, 2))) / scale
        return [(lower[1] - root) / 2, (lower[1] + root) / 2]
    # The scaled roots have a monic polynomial, and each satisfies what is left when the earlier ones are divided out.
    left = [*(part * scale ** (degree - k) for k, part in enumerate(lower)), case.one]
    found = []
    for k in range(degree):
        root = case.function(Atom("root", tuple(lower), k, real=False))
        quotient = [left[-1]]
        for part in reversed(left[:-1]):
            quotient.append(part - root * quotient[-1])
        *left, remainder = quotient
        left.reverse()
        case.relations[min(root.generators)] = remainder.numerator / remainder.numerator.leading_coefficient()
        found.append(root)
    return [case.reduced(root / scale) for root in found]
