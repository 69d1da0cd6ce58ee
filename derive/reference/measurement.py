"""The reference's own version of each kind of measurement stage. Weights are by count, and need not add up to 1."""

import math
from decimal import Decimal

import sympy as sp
from sympy.functions.combinatorial.numbers import stirling

from derive.errors import InputError
from derive.measurement.observation import Stage
from derive.reference.limits import MAX_STAGE_TERMS, ONE, ZERO, Undecided, check_time
from derive.reference.rates import number

Weights = list[Decimal]


def raw_moment(factorial_moments: list[Decimal], order: int) -> Decimal:
    return sum((int(stirling(order, k)) * factorial_moments[k] for k in range(order + 1)), ZERO)


def _rising(base: Decimal, length: int) -> Decimal:
    return math.prod((base + k for k in range(length)), start=ONE)


def _power(base: Decimal, exponent: int) -> Decimal:
    return base**exponent if exponent else ONE


def without_added_zeros(stages: tuple[Stage, ...]) -> list[Stage]:
    return [stage for stage in stages if stage.kind != "zero_inflated"]


def check_arguments(stages: tuple[Stage, ...]) -> None:
    for stage in stages:
        for argument in (argument for argument in stage.arguments if not argument.free_symbols):
            too_low = argument.is_negative and stage.kind != "zero_inflated"
            too_low = too_low or (argument == 0 and stage.kind == "beta_binomial")
            too_high = stage.kind in ("binomial", "zero_inflated") and (argument - 1).is_positive
            fractional = stage.kind == "known" and not argument.is_integer
            if too_low or too_high or fractional or not argument.is_real:
                raise InputError(f"the stage '{stage.name}' cannot have {stage.kind}({argument})")


def _factorial_moment(stage: Stage, moments: list[Decimal], order: int) -> Decimal:
    """After the stage, for an order from 1 on."""
    first, last = number(stage.arguments[0]), number(stage.arguments[-1])
    match stage.kind:
        case "zero_inflated":
            return moments[order] * number(1 - stage.arguments[0])
        case "binomial":
            return moments[order] * first**order
        case "beta_binomial":
            return moments[order] * _rising(first, order) / _rising(first + last, order)
        case "poisson":
            return raw_moment(moments, order) * first**order
        case "gamma_poisson":
            return raw_moment(moments, order) * _rising(first, order) * last**order
        case "background":
            return sum((math.comb(order, k) * moments[k] * _power(first, order - k) for k in range(order + 1)), ZERO)
    raise Undecided(f"the reference has no version of the stage '{stage.name}'")


class Measurement:
    def __init__(self, stages: tuple[Stage, ...], deadline: float | None) -> None:
        self._kept = sp.S.One
        self._stages: list[Stage] = []
        for at, stage in enumerate(stages):
            if stage.kind == "binomial" and self._stages and self._stages[-1].kind == "binomial":
                stage = Stage(stage.name, "binomial", (stage.arguments[0] * self._stages.pop().arguments[0],))
            if stage.kind == "zero_inflated" and all(later.kind != "background" for later in stages[at:]):
                self._kept *= 1 - stage.arguments[0]  # the later stages take 0 to 0, so these cells are put aside
            elif stage.kind != "known":
                self._stages.append(stage)
        if not self._stages or self._stages[-1].kind == "beta_binomial":
            self._stages.append(Stage("", "binomial", (sp.S.One,)))
        self._deadline = deadline

    def factorial_moments(self, moments: list[Decimal]) -> list[Decimal]:
        """Those of the data from those of the count, from order 0 on."""
        for stage in self._stages:
            moments = [moments[0], *(_factorial_moment(stage, moments, k) for k in range(1, len(moments)))]
        return [moments[0], *(number(self._kept) * moment for moment in moments[1:])]

    def before_last_stage(self, weights: Weights, extent: int) -> Weights:
        """A stage with no largest count is cut further out as `extent` grows."""
        for stage in self._stages[:-1]:
            length = len(weights)
            if stage.kind in ("poisson", "gamma_poisson"):
                length = extent + int(2 * length * number(sp.Mul(*stage.arguments)))
            if stage.kind == "background":
                length += extent + int(2 * number(stage.arguments[0]))
            if length * len(weights) > MAX_STAGE_TERMS:
                raise Undecided(f"the counts that enter the stage '{stage.name}' are too large for the reference")
            if stage.kind == "beta_binomial":
                weights = self._beta_binomial(weights, *map(number, stage.arguments))
            elif stage.kind == "zero_inflated":
                kept, zeros = number(1 - stage.arguments[0]), number(stage.arguments[0]) * sum(weights)
                weights = [zeros + kept * weights[0], *(kept * weight for weight in weights[1:])]
            else:
                weights = [self._coefficient(stage, weights, count, sp.S.Zero) for count in range(length)]
        return weights

    def coefficient(self, weights: Weights, order: int, z: sp.Expr) -> Decimal:
        """That of t^order in the data's G(z + t), from the result of `before_last_stage`."""
        value = number(self._kept) * self._coefficient(self._stages[-1], weights, order, z)
        return value if order or self._kept == 1 else value + number(1 - self._kept) * sum(weights)

    def _coefficient(self, stage: Stage, weights: Weights, order: int, z: sp.Expr) -> Decimal:
        check_time(self._deadline)
        gain, total = stage.arguments[-1], ZERO
        if stage.kind == "binomial":
            missed = number(1 - gain + gain * z)
            term = _power(number(gain), order)
            for extra, weight in enumerate(weights[order:] if missed else weights[order : order + 1], start=1):
                total += weight * term
                term = term * missed * (order + extra) / extra
            return total
        if stage.kind == "background":  # G(z + t) is multiplied by exp(mean (z - 1)) exp(mean t)
            unchanged, mean = Stage("", "binomial", (sp.S.One,)), number(gain)
            term, at_zero = number(gain * (z - 1)).exp(), z == 0
            for left in range(order, -1, -1):
                if left < len(weights):
                    total += term * (weights[left] if at_zero else self._coefficient(unchanged, weights, left, z))
                term = term * mean / (order - left + 1)
            return total
        rate, shape = number(gain * (1 - z)), number(stage.arguments[0])
        decay = (-rate).exp()
        for count, weight in enumerate(weights):
            if not count % 64:
                check_time(self._deadline)
            if weight:
                generating = _power(decay, count) if stage.kind == "poisson" else (1 + rate * count) ** (-shape - order)
                total += weight * generating * _power(Decimal(count), order)
        if stage.kind == "gamma_poisson":
            total *= _rising(shape, order)
        return total * _power(number(gain), order) / _rising(ONE, order)

    def _beta_binomial(self, weights: Weights, first: Decimal, second: Decimal) -> Weights:
        """The probability of k among x is u(k) v(x - k) / s(x), where each of u, v, s is a rising factorial over k!."""
        caught, missed, both = [ONE], [ONE], [ONE]
        for k in range(len(weights)):
            for series, base in ((caught, first), (missed, second), (both, first + second)):
                series.append(series[-1] * (base + k) / (k + 1))
        scaled = [weight / scale for weight, scale in zip(weights, both, strict=False)]
        result = []
        for k in range(len(weights)):
            check_time(self._deadline)
            result.append(caught[k] * sum(map(Decimal.__mul__, scaled[k:], missed), ZERO))
        return result
