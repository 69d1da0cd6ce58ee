"""From the true count to the data: what each measurement stage does to a law and to its moments."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import sympy as sp
from sympy.functions.combinatorial.numbers import stirling

from derive.algebra.field import shorter, tidy
from derive.algebra.recognition import TermRatio, summed
from derive.algebra.series import Exponential, Hyper, Power, Series, Term, scaled, thinned, value_at
from derive.errors import NotDerived
from derive.model.records import Stage
from derive.solvers.stationary.law import Distribution


def measured_series(stage: Stage, series: Series) -> Series:
    """For a part of a law, such as one state's."""
    first, *_ = stage.arguments
    if stage.kind == "known":
        return (Term(sp.S.One, (Power(-first, sp.S.NegativeOne),), value_at(series, 1)),)
    if stage.kind == "binomial":
        return thinned(series, first)
    if stage.kind == "zero_inflated":
        return (Term(sp.S.One, (), first * value_at(series, 1)), *scaled(series, 1 - first))
    if stage.kind == "beta_binomial":
        return tuple(_beta_thinned(term, *stage.arguments) for term in series)
    raise NotDerived(f"no closed form was found for the law after the stage '{stage.name}'")


def _beta_thinned(term: Term, a: sp.Expr, b: sp.Expr) -> Term:
    """The kth coefficient about z = 1 gains the kth moment of the beta law, (a)_k / (a + b)_k."""
    ratio: TermRatio | None
    match term.factors:
        case () if term.polynomial.is_number:
            return term
        case (Exponential(rate, 1),):
            ratio = TermRatio(rate)
        case (Power(shape, scale),):
            ratio = TermRatio(scale, (shape,))
        case (Hyper(upper, lower, scale, 1),):
            ratio = TermRatio(scale, upper, lower)
        case _:
            ratio = None
    mixed = ratio and summed(ratio * TermRatio(sp.S.One, (a,), (a + b, sp.S.One)), sp.S.One)
    if not mixed or term.polynomial.atoms(sp.Dummy):
        raise NotDerived("no closed form was found for this law after a beta-distributed capture")
    return replace(term, factors=mixed.factors)


def measured(stage: Stage, law: Distribution) -> Distribution:
    if stage.kind == "zero_inflated":
        (chance,) = stage.arguments
        return replace(law, atom=chance + (1 - chance) * law.atom, weight=(1 - chance) * law.weight)
    return replace(law, series=measured_series(stage, law.series))


def measured_generating(stages: tuple[Stage, ...], before: Callable[[int, sp.Expr], sp.Expr], z: sp.Expr) -> sp.Expr:
    """G(z) after all the stages, by composition. `before(k, z)` is G after k stages, or raises NotDerived."""
    try:
        return before(len(stages), z)
    except NotDerived:
        if not stages or stages[-1].kind not in ("binomial", "poisson", "zero_inflated"):
            raise
    *earlier, last = stages
    (argument,) = last.arguments

    def inner(x: sp.Expr) -> sp.Expr:
        return measured_generating(tuple(earlier), before, x)

    if last.kind == "zero_inflated":
        return argument * inner(sp.S.One) + (1 - argument) * inner(z)
    return inner(1 - argument + argument * z if last.kind == "binomial" else sp.exp(argument * (z - 1)))


def raw_moment(factorial_moment: Callable[[int], sp.Expr], order: int) -> sp.Expr:
    return sp.Add(*(stirling(order, k) * factorial_moment(k) for k in range(min(order, 1), order + 1)))


def measured_factorial_moments(stages: tuple[Stage, ...], true_moments: list[sp.Expr]) -> list[sp.Expr]:
    """The factorial moments of orders 0, 1, ... after the stages, from those before them."""
    moments = true_moments
    for stage in stages:
        moments = [_measured_moment(stage, moments, order) if order else moments[0] for order in range(len(moments))]
    return moments


def _measured_moment(stage: Stage, moments: list[sp.Expr], order: int) -> sp.Expr:
    first, last = stage.arguments[0], stage.arguments[-1]
    match stage.kind:
        case "known":
            return sp.ff(first, order) * moments[0]
        case "binomial":
            return first**order * moments[order]
        case "zero_inflated":
            return (1 - first) * moments[order]
        case "beta_binomial":
            return sp.rf(first, order) / sp.rf(first + last, order) * moments[order]
        case "poisson":
            return first**order * raw_moment(moments.__getitem__, order)
        case "gamma_poisson":
            return sp.rf(first, order) * last**order * raw_moment(moments.__getitem__, order)


@dataclass(frozen=True)
class VarianceParts:
    """With mu and sigma^2 the true mean and variance, the observed mean is gain x mu, and the observed variance is
    sampling x mu + efficiency x mu^2 + biological x sigma^2."""

    gain: sp.Expr
    sampling: sp.Expr
    efficiency: sp.Expr
    biological: sp.Expr


def variance_parts(stages: tuple[Stage, ...]) -> VarianceParts:
    """For a spike-in, mu is the known count and sigma^2 is 0."""
    mean, variance = sp.Dummy(), sp.Dummy()
    random_stages = tuple(stage for stage in stages if stage.kind != "known")
    _, first, second = measured_factorial_moments(random_stages, [sp.S.One, mean, variance + mean**2 - mean])
    total = sp.Poly(second + first - first**2, mean, variance)
    return VarianceParts(
        tidy(first / mean), *(shorter(total.coeff_monomial(part)) for part in (mean, mean**2, variance))
    )
