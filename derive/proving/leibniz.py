"""Differentiation under the integral sign, where the integrand is smooth on the whole of a closed, finite range."""

import sympy as sp

ENTIRE = (sp.exp, sp.sin, sp.cos, sp.sinh, sp.cosh, sp.erf)


def _is_smooth(expression: sp.Expr, variables: set[sp.Symbol]) -> bool:
    if expression.is_Symbol or expression.free_symbols.isdisjoint(variables):
        return True
    parts = expression.args
    if expression.is_Pow and not (expression.base.is_positive or (parts[1].is_Integer and parts[1] > 0)):
        return False
    if isinstance(expression, sp.hyper):
        fixed = (parts[0].free_symbols | parts[1].free_symbols).isdisjoint(variables)
        return fixed and len(parts[0]) <= len(parts[1]) and _is_smooth(parts[2], variables)
    if isinstance(expression, sp.Integral):
        return _has_smooth_integrand(expression, variables)
    return isinstance(expression, (sp.Add, sp.Mul, sp.Pow, *ENTIRE)) and all(_is_smooth(x, variables) for x in parts)


def _has_smooth_integrand(integral: sp.Integral, variables: set[sp.Symbol]) -> bool:
    """Between fixed ends, a weight that does not move may be singular."""
    (bound, *ends), *outer = integral.limits
    if outer or len(ends) != 2 or not all(end.is_finite and _is_smooth(end, variables) for end in ends):
        return False
    moving = integral.function
    if sp.Tuple(*ends).free_symbols.isdisjoint(variables):
        moving = moving.as_independent(*variables, as_Add=False)[1]
    # What SymPy assumes of the variable need not hold at the ends of its range.
    within = sp.Dummy(nonnegative=True) if all(end.is_nonnegative for end in ends) else sp.Dummy(real=True)
    return _is_smooth(moving.xreplace({bound: within}), variables | {within})


def under_the_sign(derivative: sp.Derivative) -> sp.Expr | None:
    """The derivative of a formula with integrals in it, by Leibniz's rule; None if that is not shown to hold."""
    body = derivative.expr
    if not (body.has(sp.Integral) and _is_smooth(body, set(derivative.variables))):
        return None
    for variable in derivative.variables:
        body = differentiated(body, variable)
    return None if body.has(sp.Derivative) else body


def differentiated(expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """Formally, and with nothing simplified afterwards."""
    if variable not in expression.free_symbols:
        return sp.S.Zero
    return sp.Derivative(expression, variable, evaluate=True, simplify=False)
