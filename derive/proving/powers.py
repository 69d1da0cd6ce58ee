"""Powers, roots and logarithms, on their principal branches, over a basis of irreducible bases and exponents."""

from collections.abc import Callable

from flint import fmpq, fmpq_mat, fmpz

from derive.algebra.rational import Ratio, collect, common_denominator, powers_of, support
from derive.proving.case import ANY, NONZERO, POSITIVE, Atom, Case, Unprovable
from derive.proving.signs import decide, divide, holds, signs, surely

Differentiate = Callable[[Ratio], Ratio]
_MAX_ROOT = 10**6


def named_constant(case: Case, name: str) -> Ratio:
    """Either "e" or "pi"."""
    return case.function(Atom(name, signs=POSITIVE))


def exponential(case: Case, exponent: Ratio) -> Ratio:
    logs = [index for index in exponent.generators - support(exponent.denominator) if case.atoms[index].kind == "log"]
    result, rest = case.one, exponent
    for exponents, part in collect(exponent.numerator, logs):
        if sum(exponents.values()) == 1:
            times = Ratio.reduced(part, exponent.denominator)
            result *= power(case, case.atoms[min(exponents)].arguments[0], times)
            rest -= times * case.monomial(exponents)
    return case.reduced(result * _of_factor(case, named_constant(case, "e"), rest)) if rest else result


def imaginary_unit(case: Case) -> Ratio:
    return power(case, -case.one, case.number(fmpq(1, 2)))


def real_part(case: Case, value: Ratio) -> Ratio:
    if case.is_real(value):
        return value
    parts = powers_of(value, min(imaginary_unit(case).generators))
    if not case.is_real(*parts):
        raise Unprovable
    return parts[0]


def hyperbolic(case: Case, x: Ratio, sign: int) -> Ratio:
    """cosh for the sign 1, and sinh for -1."""
    rising = exponential(case, case.reduced(x))
    return case.reduced((rising + sign * rising**-1) / 2)


def _primes(case: Case, rational: fmpq) -> list[tuple[Ratio, int]]:
    sides = ((abs(rational.p), 1), (rational.q, -1))
    return [
        (case.number(prime), side * int(times)) for whole, side in sides for prime, times in whole.factor_smooth(16)
    ]


def power(case: Case, base: Ratio, exponent: Ratio) -> Ratio:
    base, exponent = case.reduced(base), case.reduced(exponent)
    if (whole := exponent.integer) is not None:
        return case.reduced(base**whole) if whole >= 0 else divide(case, case.one, base) ** -whole
    if not base:
        if (sign := decide(case, exponent)) < 0:
            raise Unprovable
        return case.number(1 - sign)
    unit, factors = case.factors(base)
    parts, rest = _primes(case, unit), case.number(1 if unit > 0 else -1)
    open_factors = [factor for factor, _ in factors if signs(case, factor) >= NONZERO]
    # The sign of a polynomial in the variables alone often settles those of the others.
    for factor, times in sorted(factors, key=lambda entry: entry[0].generators != case.variables(entry[0])):
        if factor in open_factors and not case.is_discrete(factor):
            # Only a positive factor can be taken out of a power, unless the exponent is whole.
            if case.is_integer(exponent):
                parts.append((factor, times))
                continue
            if times == 1 and (len(open_factors) == 1 or exponent.constant is not None):
                rest *= factor
                continue
        if not (sign := decide(case, factor)):
            return power(case, divide(case, case.zero, factor if times < 0 else case.one), exponent)
        parts.append((factor * sign, times))
        rest *= sign ** (times % 2)
    parts += [(rest, 1)] if rest != 1 else []
    return case.product(_of_factor(case, factor, exponent * times) for factor, times in parts)


def as_power(case: Case, value: Ratio) -> tuple[Ratio, Ratio] | None:
    atom = case.as_atom(value)
    if atom and atom.kind in ("power", "radical"):
        return atom.arguments[0], atom.arguments[1] if atom.kind == "power" else case.number(fmpq(1, atom.label))
    return None


def _of_factor(case: Case, base: Ratio, exponent: Ratio) -> Ratio:
    inner = as_power(case, base)
    if inner and (case.is_integer(exponent) or (surely(case, inner[0]) and case.is_real(inner[1]))):
        return _of_factor(case, inner[0], case.reduced(inner[1] * exponent))
    for index in sorted(exponent.generators):
        # What is free of a variable of integration must not come out as a product of atoms that depend on it.
        if case.atoms[index].label == "integration" and (bottom := exponent.denominator.subs({index: 0})):
            start = Ratio.reduced(exponent.numerator.subs({index: 0}), bottom)
            if start and not case.functions_of(index, exponent):
                return case.product(_of_factor(case, base, part) for part in (start, exponent - start))
    running = any(case.atoms[index].label == "integration" for index in support(exponent.denominator))
    constant = fmpq(0) if running else exponent.constant_term
    exponent -= constant
    # The parts that integer variables multiply stay apart, so that a sum can take its index out.
    apart = [
        index
        for index in exponent.generators - support(exponent.denominator)
        if case.atoms[index].kind == "integer" or index in case.small
    ]
    if len(exponent.denominator) == 1 and len(exponent.numerator) <= 4:
        apart = list(exponent.generators)
    parts = [
        case.monomial(exponents) * Ratio.reduced(part, exponent.denominator)
        for exponents, part in collect(exponent.numerator, apart)
    ]
    return case.product([_rational_power(case, base, constant), *(_over_basis(case, base, part) for part in parts)])


def _over_basis(case: Case, base: Ratio, exponent: Ratio) -> Ratio:
    scale = exponent.numerator.leading_coefficient()
    divisible = surely(case, base) and case.is_real(exponent)
    basis = {index: atom.arguments[1] for index, atom in case.of_kind("power") if atom.arguments[0] == base}
    if not divisible:
        newest = dict(reversed(basis.items()))
        if surely(case, base) and (found := _coordinates(case, list(newest.values()), exponent)):
            return case.product(_share(case, index, times) for index, times in zip(newest, found, strict=True))
        return _power_atom(case, base, exponent / scale.p) ** int(scale.p)
    if exponent / scale not in basis.values() and (found := _coordinates(case, [case.one, *basis.values()], exponent)):
        bases = [base, *map(case.generator, basis)]
        if all(times.q == 1 or surely(case, each) for each, times in zip(bases, found, strict=True)):
            return case.product(_rational_power(case, each, times) for each, times in zip(bases, found, strict=True))
    return _rational_power(case, _power_atom(case, base, exponent / scale), scale)


def _share(case: Case, index: int, times: fmpq) -> Ratio:
    """A power atom with its exponent multiplied. Unless that is real, a root of the atom need not be the principal."""
    whole, (base, exponent) = case.generator(index), case.atoms[index].arguments
    if times.q == 1 or case.is_real(exponent):
        return _rational_power(case, whole, times)
    part = _power_atom(case, base, exponent / times.q)
    if min(part.generators) < index:
        case.relations.setdefault(min(part.generators), part.numerator ** int(times.q) - whole.numerator)
    return part ** int(times.p)


def _coordinates(case: Case, basis: list[Ratio], target: Ratio) -> list[fmpq] | None:
    """Rationals that combine the basis to the target."""
    if not target.generators <= frozenset().union(*(value.generators for value in basis)):
        return None
    denominator = Ratio(common_denominator([*basis, target]))
    columns = [case.reduced(value * denominator).numerator.to_dict() for value in (*basis, target)]
    rows = [[column.get(monomial, 0) for column in columns] for monomial in set().union(*columns)]
    echelon, rank = fmpq_mat(rows).rref()
    found = [fmpq(0)] * len(basis)
    for row in echelon.tolist()[:rank]:
        if (pivot := next(place for place, entry in enumerate(row) if entry)) == len(basis):
            return None
        found[pivot] = row[-1]
    return found


def _remade(case: Case, base: Ratio, exponent: Ratio) -> Ratio:
    atom = case.as_atom(base)
    return exponential(case, exponent) if atom and atom.kind == "e" else power(case, base, exponent)


def _power_atom(case: Case, base: Ratio, exponent: Ratio) -> Ratio:
    positive = surely(case, base) and case.is_real(exponent)
    real = positive or (case.is_integer(exponent) and case.is_real(base))
    value = case.function(
        Atom("power", (base, exponent), None, POSITIVE if positive else ANY, real, _remade, _derivative)
    )
    if base == -1 and real:
        case.relations[min(value.generators)] = value.numerator**2 - 1
    return value


def _derivative(case: Case, index: int, differentiate: Differentiate) -> Ratio:
    base, exponent = as_power(case, case.generator(index)) or (case.one, case.one)
    rate = exponent * differentiate(base) / base
    if moving := differentiate(exponent):
        rate += moving * logarithm(case, base)
    return case.generator(index) * rate


def _rational_power(case: Case, base: Ratio, exponent: fmpq) -> Ratio:
    """By partial fractions of the exponent, so that all roots of one base lie in the same towers of prime roots."""
    if exponent.q > _MAX_ROOT:
        raise Unprovable
    result, rest = case.one, exponent
    for prime, height in fmpz(exponent.q).factor():
        order = int(prime**height)
        share = int(exponent.p) * pow(int(exponent.q) // order, -1, order) % order
        root = base
        for _ in range(height):
            root = _radical(case, root, int(prime))
        result, rest = result * root**share, rest - fmpq(share, order)
    return case.reduced(result * base ** int(rest.p))


def _radical(case: Case, base: Ratio, order: int) -> Ratio:
    positive = surely(case, base)

    def make(case: Case, base: Ratio) -> Ratio:
        return power(case, base, case.number(fmpq(1, order)))

    root = case.function(Atom("radical", (base,), order, POSITIVE if positive else ANY, positive, make, _derivative))
    case.relations[min(root.generators)] = root.numerator**order - base.numerator
    return root


def logarithm(case: Case, value: Ratio) -> Ratio:
    if not holds(case, value):
        raise Unprovable
    unit, factors = case.factors(case.reduced(value))
    total = case.zero
    for factor, times in [*_primes(case, unit), *factors]:
        inner, atom = as_power(case, factor), case.as_atom(factor)
        if inner and surely(case, inner[0]):
            total += times * inner[1] * logarithm(case, inner[0])
        elif atom and atom.kind == "e":
            total += times
        else:
            size = factor * decide(case, factor)
            total += times * case.function(Atom("log", (size,), make=logarithm, differentiate=_log_derivative))
    return case.reduced(total)


def _log_derivative(case: Case, index: int, differentiate: Differentiate) -> Ratio:
    (argument,) = case.atoms[index].arguments
    return differentiate(argument) / argument
