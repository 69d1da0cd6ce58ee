"""What generated code asks of the parameters and of the rates."""

from collections.abc import Sequence

import sympy as sp

from derive.measurement.effects import range_conditions, with_ranges
from derive.measurement.observation import Stage
from derive.model.records import Jump, Model

CAPTURE = sp.Dummy("capture", positive=True)


def signed_parameters(model: Model) -> tuple[sp.Symbol, ...]:
    """A zero inflation may be negative, down to where P(0) is 0."""
    signed = [argument for argument, allowed in with_ranges(model.observation.all_stages) if allowed.signed]
    return tuple(p for p in model.parameters if p in signed and not any(jump.rate.has(p) for jump in model.jumps))


def comparison(value: sp.Expr, order: str, bound: sp.Expr | int) -> sp.Basic:
    """Kept as a test even where SymPy, to which every parameter is positive, knows the answer."""
    return sp.Rel(value, bound, order, evaluate=not value.free_symbols)


def domain_tests(model: Model) -> list[sp.Basic]:
    signed = signed_parameters(model)
    tests = [comparison(value, ">=", 0) for value in (*model.parameters, CAPTURE) if value not in signed]
    tests += [comparison(parameter, ">", 0) for parameter in model.positive]
    tests.append(comparison(sp.Add(*model.parameters, CAPTURE), "<", sp.oo))
    return tests + range_tests(model.measurement)


def range_tests(stages: Sequence[Stage]) -> list[sp.Basic]:
    """That the stages' arguments are in their ranges."""
    pairs = with_ranges(stages)
    return [test for argument, allowed in pairs for test in range_conditions(argument, allowed, settle=False)]


def joint_thinning(stages: Sequence[Stage]) -> sp.Expr:
    """Thinnings in a row are one, whose probability is NaN if any of theirs is out of range."""
    product, valid = sp.Mul(*(stage.arguments[0] for stage in stages)), sp.And(*range_tests(stages))
    return sp.Piecewise((product, valid), (sp.nan, True), evaluate=valid is sp.true)


def magnitude(rate: sp.Expr) -> sp.Expr:
    """The size that the rate would have if nothing in its sums cancelled."""
    if rate.is_Add or rate.is_Mul:
        return rate.func(*map(magnitude, rate.args))
    if isinstance(rate, sp.Piecewise):
        return sp.Piecewise(*((magnitude(value), condition) for value, condition in rate.args), evaluate=False)
    return rate if rate.is_nonnegative else sp.Abs(rate, evaluate=rate.is_number)


def is_signed(model: Model, jump: Jump) -> bool:
    """Whether the rate has a factor of unknown sign, beside the ways to choose the reactants."""
    ways = sp.Mul(*(count - n for count, used in zip(model.species, jump.consumed, strict=True) for n in range(used)))
    return not (jump.propensity.is_nonnegative or (jump.propensity / ways).is_nonnegative)
