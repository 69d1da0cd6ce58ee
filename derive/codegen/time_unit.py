"""The model's own unit of time. In it, a rare passage is as far from underflow whatever unit the user counts in."""

import sympy as sp

from derive.codegen.graph import CodeNode, call
from derive.codegen.lowering import Lowering
from derive.model.records import Model
from derive.model.thresholds import branches

UNIT = sp.Dummy("unit", positive=True)


def _rate_constant(formula: sp.Expr, chain: Model) -> sp.Expr:
    """The number and the one parameter that multiply it; 0 if it is not of that form."""
    constant = sp.Mul(
        *(factor for factor in sp.Mul.make_args(formula) if factor.is_Atom and factor not in chain.species)
    )
    return abs(constant) if len(constant.free_symbols) == int(formula.has(*chain.parameters)) else sp.S.Zero


def time_unit(chain: Model, lower: Lowering) -> CodeNode:
    """The value of UNIT, a power of two."""
    formulas = (piece for jump in chain.jumps if jump.source in chain.timed for piece in branches(jump.propensity))
    return call("time_unit", lower(sp.Add(*(_rate_constant(formula, chain) for formula in formulas))))


def in_unit(chain: Model, state: str, rate: sp.Expr) -> sp.Expr:
    """The weights of an instant state have no unit."""
    return UNIT * rate if state in chain.timed else rate
