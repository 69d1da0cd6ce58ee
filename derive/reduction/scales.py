"""How each rate grows when every fast parameter is multiplied by beta."""

from dataclasses import replace

import sympy as sp
from sympy.core.relational import Relational

from derive.algebra.field import Field, shorter
from derive.algebra.graphs import closed_classes
from derive.errors import Unsupported
from derive.model.records import Jump, Model, Start
from derive.model.thresholds import has_parameter_switch

BETA = sp.Dummy("beta", positive=True)
MAX_APART = 10  # the counts at which a rate may have a limit of its own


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


def _has_no_root_at_a_count(expression: sp.Expr, count: sp.Symbol) -> bool:
    polynomial = expression.as_poly(count)
    if polynomial is None:
        return False
    if polynomial.domain.is_ZZ or polynomial.domain.is_QQ:
        return not any(root.is_integer and root >= 0 for root in polynomial.ground_roots())
    return polynomial.degree() == 2 and bool(sp.factor(polynomial.discriminant()).is_negative)


def _is_nonzero_from(expression: sp.Expr, counts: list[sp.Symbol], least: int) -> bool:
    shifted = expression.xreplace({count: least + sp.Dummy(nonnegative=True) for count in counts})
    return bool(shifted.is_nonzero or sp.expand(shifted).is_nonzero)


def _low_counts_apart(jump: Jump, model: Model) -> list[Jump]:
    """A rate such as 1/(1 + f m (m - 1)) has another limit at m = 0 and 1, so each gets a jump of its own."""
    field = Field([scaled := _scaled(jump.propensity, model.fast), BETA])
    leading = field.expression(field.powers(field.of(scaled).denominator, BETA)[-1])
    if model.time in leading.free_symbols:  # the time may be 0, where f/(1 + f t)^2 is a pulse
        leading = leading.xreplace({model.time: sp.Dummy(nonnegative=True)})
    varies = leading.has(*model.species, sp.Dummy) and sp.denom(sp.together(scaled)).has(BETA)
    if not varies or leading.is_nonzero:
        return [jump]
    counts = [count for count in model.species if leading.has(count)]
    if len(counts) == 1 and _has_no_root_at_a_count(leading, counts[0]):
        return [jump]
    least = next((n for n in range(1, MAX_APART + 1) if _is_nonzero_from(leading, counts, n)), None)
    if least is None:
        raise Unsupported(f"{jump.origin}: could not tell where this rate has a limit")
    low = [(at, count, n) for at, count in enumerate(counts) for n in range(least)]
    if all(leading.subs(count, n).is_nonzero for _, count, n in low):
        return [jump]
    parts = [replace(jump, guard=sp.And(jump.guard, *(count >= least for count in counts)))]
    for at, count, n in low:
        guard = sp.And(jump.guard, sp.Eq(count, n), *(earlier >= least for earlier in counts[:at]))
        if jump.rate.subs(count, n) != 0:
            parts += _low_counts_apart(replace(jump, propensity=jump.propensity.subs(count, n), guard=guard), model)
    return parts


def split_by_speed(model: Model) -> tuple[list[Jump], list[Jump]]:
    """The parts of the jumps that are of order beta, and those of order 1. An instant state's jumps count as fast."""
    parts: dict[str, list[tuple[int, Jump]]] = {state: [] for state in model.states}
    for written in model.jumps:
        if written.guard.has(*model.fast):
            raise Unsupported(f"{written.origin}: a guard cannot hold a fast parameter")
        bursts = tuple((species, finite_limit(mean, model.fast, written.origin)) for species, mean in written.bursts)
        if any(mean == 0 for _, mean in bursts):
            raise Unsupported(f"{written.origin}: the batch vanishes in the limit")
        kept = tuple((species, finite_limit(chance, model.fast, written.origin)) for species, chance in written.kept)
        cases = [written]
        if written.propensity.has(*model.fast):
            cases = [part for branch in _branches(written) for part in _low_counts_apart(branch, model)]
        for jump in cases:
            for degree, term in expansion(jump.propensity, model.fast, jump.origin).items():
                term = jump.propensity if shorter(term - jump.propensity) == 0 else term
                parts[jump.source].append((degree, replace(jump, propensity=term, bursts=bursts, kept=kept)))
    fast, slow, trimmed = [], [], set()
    for state, graded in parts.items():
        top = max((degree for degree, _ in graded), default=0)
        if state in model.instant:
            leading = [jump for degree, jump in graded if degree == top]
            if len(leading) < len(graded) and any(jump.rate.has(*model.species) for jump in leading):
                raise Unsupported(
                    f"the weights of the instant state '{state}' depend on both a count and a fast parameter"
                )
            fast += leading
            trimmed |= {state} if len(leading) < len(graded) else set()
        elif top > 1:
            origin = next(jump.origin for degree, jump in graded if degree == top)
            raise Unsupported(f"{origin}: this rate grows as beta^{top}, and only two time scales are supported")
        else:
            fast += [jump for degree, jump in graded if degree == 1]
            slow += [jump for degree, jump in graded if degree == 0]
    for members in closed_classes(model.states, ((jump.source, jump.target) for jump in fast)):
        if often := trimmed.intersection(members):
            raise Unsupported(f"the instant state '{min(often)}' is entered fast, so its small weights do not vanish")
    for jump in (jump for jump in fast if jump.source not in model.instant):
        if jump.kept:
            raise Unsupported(f"{jump.origin}: a reduction is not available where division is fast")
        if has_parameter_switch(jump.rate, model.parameters):
            raise Unsupported(f"{jump.origin}: a parameter may switch this fast reaction off; give it a value")
        if any(model.time in x.free_symbols for x in jump.rate.atoms(Relational, sp.Max, sp.Min, sp.floor)):
            raise Unsupported(f"{jump.origin}: a reduction is not available where a fast rate switches at some time")
    return fast, slow


def with_fast_variables(model: Model) -> Model:
    """An extrinsic variable whose scale is fast is fast itself. Distributions, start and delays get their limits."""
    fast, variables = model.fast, []

    def limit(value: sp.Expr, what: str) -> sp.Expr:
        if (found := finite_limit(value, fast, what)) == 0:
            raise Unsupported(f"{what}: {value} vanishes in the limit")
        return found

    for variable in model.extrinsic:
        arguments, name = list(variable.arguments), variable.symbol.name
        scale = {"gamma": 1, "lognormal": 0}.get(variable.distribution)
        grows = scale is not None and list(expansion(arguments[scale], model.fast, name)) == [1]
        arguments = [x if grows and at == scale else limit(x, name) for at, x in enumerate(arguments)]
        variables.append((replace(variable, arguments=(arguments[0], arguments[1])), grows))
    fast += tuple(variable.symbol for variable, grows in variables if grows)
    start = model.start
    if isinstance(start, Start):
        start = Start(
            *(tuple(finite_limit(x, fast, "the start") for x in part) for part in (start.weights, start.counts))
        )
    delays = tuple(replace(delay, time=limit(delay.time, delay.origin)) for delay in model.delays)
    return replace(model, fast=fast, extrinsic=tuple(x for x, _ in variables), start=start, delays=delays)
