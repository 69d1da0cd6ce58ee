"""Gamma functions, one atom for each class of arguments that differ by whole numbers, and what is made of them."""

from flint import fmpq, fmpz

from derive.algebra.rational import Ratio, collect, support
from derive.proving.case import ANY, NONNEGATIVE, NONPOSITIVE, POSITIVE, Atom, Case, Unprovable
from derive.proving.powers import named_constant, power
from derive.proving.signs import divide, holds, surely

MAX_FACTORS = 2000


def _rising(case: Case, base: Ratio, length: int) -> Ratio:
    if abs(length) > (MAX_FACTORS if len(base.generators) < 2 else MAX_FACTORS // 20):
        raise Unprovable
    if length < 0:
        return divide(case, case.one, _rising(case, base + length, -length))
    return case.product(base + k for k in range(length))


def gamma(case: Case, argument: Ratio) -> Ratio:
    argument = case.reduced(argument)
    if not case.is_generic(argument) and not holds(case, argument):
        raise Unprovable
    if (whole := argument.integer) is not None:
        if whole > 50 * MAX_FACTORS:
            raise Unprovable
        return case.number(fmpz.fac_ui(whole - 1))
    case.methods.add("the functional equations of the gamma function")
    constant = argument.constant_term
    varying, positive = argument - constant, surely(case, argument)
    if not varying and constant.q == 2:
        half = case.number(fmpq(1, 2))
        return power(case, named_constant(case, "pi"), half) * _rising(case, half, int(constant.floor()))
    if varying and varying.denominator.is_one() and all(c.q == 1 and c.p % 2 == 0 for c in varying.numerator.coeffs()):
        halves = gamma(case, argument / 2) * gamma(case, (argument + 1) / 2)
        return power(case, case.number(2), argument - 1) * halves / gamma(case, case.number(fmpq(1, 2)))
    steps = _integer_part(case, varying)
    if steps and case.is_generic(start := argument - steps):
        if not positive and steps.numerator.leading_coefficient() < 0:
            reflected = gamma(case, start) * gamma(case, 1 - start) / gamma(case, 1 - argument)
            return case.reduced(power(case, -case.one, steps) * reflected)
        if case.is_integer(pairs := steps / 2):
            halves = rising(case, start / 2, pairs) * rising(case, (start + 1) / 2, pairs)
            return case.reduced(gamma(case, start) * power(case, case.number(2), steps) * halves)
    for index, atom in case.of_kind("gamma"):
        if (shift := case.reduced(argument - atom.arguments[0]).integer) is not None:
            return case.generator(index) * _rising(case, atom.arguments[0], shift)
    lowest = argument - constant.floor()
    start = next((each for each in (lowest, lowest + 1) if surely(case, each)), argument)
    signs = POSITIVE if surely(case, start) else ANY
    atom = Atom("gamma", (start,), signs=signs, real=case.is_real(start), make=gamma)
    return case.function(atom) * rising(case, start, argument - start)


def _integer_part(case: Case, value: Ratio) -> Ratio:
    """The terms that are whole multiples of integer variables."""
    integers = [index for index in value.generators - support(value.denominator) if case.atoms[index].kind == "integer"]
    terms = [
        case.monomial(exponents) * Ratio.reduced(part, value.denominator)
        for exponents, part in collect(value.numerator, integers)
        if exponents
    ]
    return sum(filter(case.is_integer, terms), case.zero)


def reciprocal_gamma(case: Case, argument: Ratio) -> Ratio:
    if case.is_integer(argument) and holds(case, argument, NONPOSITIVE):
        return case.zero
    return divide(case, case.one, gamma(case, argument))


def rising(case: Case, base: Ratio, length: Ratio) -> Ratio:
    if (whole := length.integer) is not None:
        return _rising(case, base, whole)
    if case.is_integer(base) and case.is_integer(length) and holds(case, base, NONPOSITIVE):
        return power(case, -case.one, length) * gamma(case, 1 - base) * reciprocal_gamma(case, 1 - base - length)
    return divide(case, gamma(case, base + length), gamma(case, base))


def binomial(case: Case, top: Ratio, chosen: Ratio) -> Ratio:
    if not case.is_integer(chosen):
        return gamma(case, top + 1) * reciprocal_gamma(case, chosen + 1) * reciprocal_gamma(case, top - chosen + 1)
    if holds(case, chosen, NONNEGATIVE):
        return divide(case, rising(case, top - chosen + 1, chosen), gamma(case, chosen + 1))
    # Conventions differ where both are negative whole numbers.
    if case.is_generic(top) or holds(case, top, NONNEGATIVE):
        return case.zero
    raise Unprovable
