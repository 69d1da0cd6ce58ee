"""How each rate grows when every fast parameter is multiplied by beta."""

from dataclasses import replace

import sympy as sp

from derive.algebra.field import Field, shorter
from derive.errors import Unsupported
from derive.model.records import Jump, Model

BETA = sp.Dummy("beta", positive=True)


def _scaled(expression: sp.Basic, fast: tuple[sp.Symbol, ...]) -> sp.Basic:
    scaled = expression.xreplace({parameter: BETA * parameter for parameter in fast})
    return sp.factor_terms(scaled) if isinstance(scaled, sp.Expr) and scaled.atoms(sp.Function, sp.Pow) else scaled


def expansion(expression: sp.Expr, fast: tuple[sp.Symbol, ...], origin: str) -> dict[int, sp.Expr]:
    """The terms in powers of beta, from the leading one down to beta^0."""
    if not expression.has(*fast):
        return {0: expression}
    scaled = _scaled(expression, fast)
    field = Field([scaled, BETA])
    if any(part != BETA and part.has(BETA) for part in field.generators):
        raise Unsupported(f"{origin}: {expression} must be a rational function of the fast parameters")
    terms: dict[int, sp.Expr] = {}
    rest = field.of(scaled)
    while rest:
        degree, coefficient = field.leading(rest, BETA)
        if degree < 0 and terms:
            break
        terms[degree] = field.expression(coefficient)
        rest -= coefficient * field.of(BETA**degree)
    return terms


def finite_limit(expression: sp.Expr, fast: tuple[sp.Symbol, ...], origin: str) -> sp.Expr:
    terms = expansion(expression, fast, origin)
    if max(terms, default=0) > 0:
        raise Unsupported(f"{origin}: {expression} grows with the fast parameters, so the count has no limit")
    return terms.get(0, sp.S.Zero)


def _branches(jump: Jump) -> list[Jump]:
    """One jump for each case of a rate written with if(...)."""
    folded = sp.piecewise_fold(jump.propensity)
    if not isinstance(folded, sp.Piecewise):
        return [jump]
    branches, earlier = [], sp.false
    for propensity, case in folded.args:
        branches.append(replace(jump, propensity=propensity, guard=sp.And(jump.guard, case, sp.Not(earlier))))
        earlier = sp.Or(earlier, case)
    return [branch for branch in branches if branch.propensity != 0]


def split_by_speed(model: Model) -> tuple[list[Jump], list[Jump]]:
    """The parts of the jumps that are of order beta, and those of order 1. An instant state's jumps count as fast."""
    parts: dict[str, list[tuple[int, Jump]]] = {state: [] for state in model.states}
    for written in model.jumps:
        if written.guard.has(*model.fast):
            raise Unsupported(f"{written.origin}: a guard cannot hold a fast parameter")
        bursts = tuple((species, finite_limit(mean, model.fast, written.origin)) for species, mean in written.bursts)
        if any(mean == 0 for _, mean in bursts):
            raise Unsupported(f"{written.origin}: the batch vanishes in the limit")
        for jump in _branches(written) if written.propensity.has(*model.fast) else [written]:
            for degree, term in expansion(jump.propensity, model.fast, jump.origin).items():
                term = jump.propensity if shorter(term - jump.propensity) == 0 else term
                parts[jump.source].append((degree, replace(jump, propensity=term, bursts=bursts)))
    fast, slow = [], []
    for state, graded in parts.items():
        top = max((degree for degree, _ in graded), default=0)
        if state in model.instant:
            leading = [jump for degree, jump in graded if degree == top]
            if len(leading) < len(graded) and any(jump.rate.has(*model.species) for jump in leading):
                raise Unsupported(
                    f"the weights of the instant state '{state}' depend on both a count and a fast parameter"
                )
            fast += leading
        elif top > 1:
            origin = next(jump.origin for degree, jump in graded if degree == top)
            raise Unsupported(f"{origin}: this rate grows as beta^{top}, and only two time scales are supported")
        else:
            fast += [jump for degree, jump in graded if degree == 1]
            slow += [jump for degree, jump in graded if degree == 0]
    return fast, slow
