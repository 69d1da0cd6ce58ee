"""The integrals of Euler and Laplace over r from 0 to infinity. Each is used only where it is shown to converge."""

from dataclasses import dataclass, field

from flint import fmpq

from derive.algebra.rational import Ratio, powers_of
from derive.proving.case import Case, Unprovable
from derive.proving.contiguity import Pfq
from derive.proving.gammas import gamma
from derive.proving.hypergeometric import as_hyper, hypergeometric
from derive.proving.powers import as_power, exponential, logarithm, power, real_part
from derive.proving.signs import divide, holds, surely
from derive.proving.special import tricomi


@dataclass
class _Kernel:
    """scale r^(order - 1) exp(exponent), times (1 + slope r)^degree for each of `linear`, times the `functions`."""

    scale: Ratio
    order: Ratio
    exponent: Ratio
    linear: list[tuple[Ratio, Ratio]] = field(default_factory=list)
    functions: list[Pfq] = field(default_factory=list)

    def take(self, slope: Ratio) -> Ratio:
        """Remove the factors with that slope, and give their degree."""
        degree = sum((own for other, own in self.linear if other == slope), slope * 0)
        self.linear = [entry for entry in self.linear if entry[0] != slope]
        return degree


def _read(case: Case, value: Ratio, variable: int) -> _Kernel:
    unit, factors = case.factors(value)
    kernel = _Kernel(case.number(unit), case.one, case.zero)
    for base, times in factors:
        exponent = case.number(times)
        while (inner := as_power(case, base)) and (exponent.integer is not None or surely(case, base)):
            base, exponent = inner[0], inner[1] * exponent
        atom = case.as_atom(base)
        if variable not in case.variables(base):
            if variable in case.variables(exponent):
                kernel.exponent += exponent * logarithm(case, base)
            else:
                kernel.scale *= power(case, base, exponent)
        elif atom and atom.kind == "hyper" and exponent == 1:
            kernel.functions.append(as_hyper(atom))
        elif variable in case.variables(exponent) or case.functions_of(variable, base):
            raise Unprovable
        elif base == case.generator(variable):
            kernel.order += exponent
        else:
            constant, slope, *higher = powers_of(base, variable)
            if higher or not constant or not holds(case, slope / constant):
                raise Unprovable
            kernel.scale *= power(case, constant, exponent)
            exponent += kernel.take(slope / constant)
            kernel.linear.append((slope / constant, exponent))
    kernel.exponent = case.reduced(kernel.exponent)
    return kernel


def exponent_of(case: Case, monomial: Ratio, variable: int) -> Ratio:
    """That of the exponentials of the variable in a product."""
    return _read(case, monomial, variable).exponent


def _require_positive(case: Case, *values: Ratio) -> None:
    if not all(holds(case, value) for value in values):
        raise Unprovable


def _as_multiple(case: Case, value: Ratio, of: Ratio, variable: int) -> tuple[Ratio, Ratio] | None:
    """a and c, free of the variable, for which the value is a + c times the rational function `of`."""
    if case.functions_of(variable, value):
        return None
    slope = value.partial(variable) / of.partial(variable)
    return None if variable in slope.generators else (value - slope * of, slope)


def closed_integral(case: Case, integrand: Ratio, variable: int) -> Ratio:
    """For a product of powers, an exponential and at most one pFq. It raises Unprovable if there is none."""
    kernel, r = _read(case, integrand, variable), case.generator(variable)
    for function in kernel.functions:
        if variable in case.variables(*function.upper, *function.lower) or len(function.upper) > function.order:
            raise Unprovable
    for degree in (1, 2):
        if (found := _as_multiple(case, kernel.exponent, r**degree, variable)) and found[1]:
            return kernel.scale * exponential(case, found[0]) * _laplace(case, kernel, -found[1], degree, variable)
    return kernel.scale * _euler(case, kernel, variable)


def _laplace(case: Case, kernel: _Kernel, rate: Ratio, degree: int, variable: int) -> Ratio:
    """With exp(-rate r^degree)."""
    order, others = kernel.order / degree, len(kernel.linear) + len(kernel.functions)
    if others > 1 or (others and (degree > 1 or not case.is_real(rate))):
        raise Unprovable
    _require_positive(case, order, real_part(case, rate))
    if kernel.linear:
        ((slope, exponent),) = kernel.linear
        confluent = tricomi(case, order, order + 1 + exponent, divide(case, rate, slope))
        return gamma(case, order) * power(case, slope, -order) * confluent
    plain = gamma(case, order) * power(case, rate, -order) / degree
    for function in kernel.functions:
        x = case.reduced(function.x / case.generator(variable) / rate)
        if variable in case.variables(x) or len(function.upper) == function.order:
            raise Unprovable
        if len(function.upper) == len(function.lower):
            # On the negative axis a 1F1 grows at most as a power.
            _require_positive(case, 1 - x, *([] if len(function.upper) == 1 else [1 + x]))
        plain *= hypergeometric(case, Pfq((order, *function.upper), function.lower, x))
    return plain


def _euler(case: Case, kernel: _Kernel, variable: int) -> Ratio:
    """In w = r/(1 + r), the integrand is w^(first - 1) (1 - w)^(second - 1) times one pFq."""
    r, first, scale = case.generator(variable), kernel.order, case.one
    if kernel.linear and not kernel.exponent and not kernel.functions and all(s != 1 for s, _ in kernel.linear):
        unit = kernel.linear[0][0]  # r is measured in it
        kernel.linear = [(divide(case, slope, unit), degree) for slope, degree in kernel.linear]
        scale = power(case, unit, -first)
    second = -first - sum((degree for _, degree in kernel.linear), case.zero)
    kernel.take(case.one)
    w = r / (1 + r)
    functions = [Pfq((-degree,), (), (1 - slope) * w) for slope, degree in kernel.linear if degree] + kernel.functions
    if len(functions) > 1:
        raise Unprovable
    function = functions[0] if functions else Pfq((), (), kernel.exponent)
    exponent = kernel.exponent if functions else case.zero
    if variable in case.variables(exponent):
        if not len(function.upper) == len(function.lower) == 1:
            raise Unprovable
        exponent += function.x  # by Kummer's transformation
        function = Pfq((function.lower[0] - function.upper[0],), function.lower, -function.x)
    for degree, near, base in ((1, first, w), (1, second, 1 - w), (2, first, w), (2, second, 1 - w)):
        found = _as_multiple(case, function.x, base**degree, variable)
        if not found or (found[0] and functions) or variable in case.variables(exponent):
            continue
        _require_positive(case, first, second, *([1 - found[1]] if len(function.upper) == function.order else []))
        upper, lower = (tuple((x + k) * fmpq(1, degree) for k in range(degree)) for x in (near, first + second))
        series = hypergeometric(case, Pfq(upper + function.upper, lower + function.lower, found[1]))
        beta = gamma(case, first) * gamma(case, second) / gamma(case, first + second)
        return scale * beta * exponential(case, exponent + found[0]) * series
    raise Unprovable
