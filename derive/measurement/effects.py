"""From the true count to the data: what a list of stages asks of its arguments, and does to a law and its moments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy as sp

from derive.algebra.field import shorter, tidy
from derive.algebra.series import Series
from derive.errors import NotDerived
from derive.measurement.kinds import KINDS, Kind, Range
from derive.measurement.observation import Stage


def kind_of(stage: Stage) -> Kind:
    return KINDS[stage.kind](*stage.arguments)


def with_ranges(stages: Sequence[Stage]) -> list[tuple[sp.Expr, Range]]:
    """Each argument, and the values that it may have."""
    return [pair for stage in stages for pair in zip(stage.arguments, kind_of(stage).ranges, strict=True)]


def range_conditions(argument: sp.Expr, allowed: Range, settle: bool = True) -> list[sp.Basic]:
    """That a finite argument is in its range. With `settle`, SymPy takes it that every parameter is positive."""
    relations: list[tuple[sp.Expr | int, str]] = []
    if not allowed.signed:
        relations.append((0, ">" if allowed.excludes_zero else ">="))
    if allowed.highest is not None:
        relations.append((allowed.highest, "<="))
    if allowed.integer:
        relations.append((sp.floor(argument), "=="))
    return [sp.Rel(argument, bound, order, evaluate=settle or not argument.free_symbols) for bound, order in relations]


def thinnings(stages: Sequence[Stage]) -> list[sp.Expr]:
    """The probabilities with which stages keep each molecule."""
    return [stage.arguments[0] for stage in stages if kind_of(stage).thins]


def inflations(stages: Sequence[Stage]) -> list[sp.Expr]:
    """The probabilities with which stages set the count to 0."""
    return [stage.arguments[0] for stage in stages if kind_of(stage).inflates]


def measured_series(stage: Stage, series: Series) -> Series:
    """For a law or a part of one, such as one state's."""
    measured = kind_of(stage).series(series)
    if measured is None:
        raise NotDerived(f"no closed form was found for the law after the stage '{stage.name}'")
    return measured


def measured_generating(stages: Sequence[Stage], closed: Callable[[int, sp.Expr], sp.Expr], z: sp.Expr) -> sp.Expr:
    """G(z) after all the stages, by composition. `closed(k, z)` is G after k stages, or raises NotDerived."""
    try:
        return closed(len(stages), z)
    except NotDerived:
        if not stages:
            raise
        composed = kind_of(stages[-1]).generating(lambda x: measured_generating(stages[:-1], closed, x), z)
        if composed is None:
            raise
        return composed


def measured_factorial_moments(stages: Sequence[Stage], moments: list[sp.Expr]) -> list[sp.Expr]:
    """The factorial moments of orders 0, 1, ... after the stages, from those before them."""
    for kind in map(kind_of, stages):
        moments = [moments[0], *(kind.factorial_moment(moments, order) for order in range(1, len(moments)))]
    return moments


@dataclass(frozen=True)
class VarianceParts:
    """With mu and sigma^2 the true mean and variance, the observed mean is gain x mu + blank_mean, and the observed
    variance is sampling x mu + efficiency x mu^2 + biological x sigma^2 + blank_variance. A blank has no molecules."""

    gain: sp.Expr
    sampling: sp.Expr
    efficiency: sp.Expr
    biological: sp.Expr
    blank_mean: sp.Expr
    blank_variance: sp.Expr


def variance_parts(stages: Sequence[Stage]) -> VarianceParts:
    """How the mean and the variance after the stages depend on those before them.

    For a spike-in, mu is the known count and sigma^2 is 0.

    >>> import derive
    >>> parts = variance_parts(derive.load_model("spike_in").measurement)
    >>> parts.gain, parts.efficiency
    (beta*gamma*theta, 0)
    """
    mean, variance = sp.Dummy(), sp.Dummy()
    random_stages = [stage for stage in stages if not kind_of(stage).sets_count]
    _, first, second = measured_factorial_moments(random_stages, [sp.S.One, mean, variance + mean**2 - mean])
    total = sp.Poly(second + first - first**2, mean, variance)
    sampling, efficiency, biological, blank = (shorter(total.coeff_monomial(x)) for x in (mean, mean**2, variance, 1))
    return VarianceParts(tidy(first.diff(mean)), sampling, efficiency, biological, tidy(first.subs(mean, 0)), blank)
