"""The derivative in time of a moment that has no formula, as the other moments that the master equation ties it to."""

import sympy as sp

from derive.algebra.linear import add
from derive.errors import NotDerived
from derive.language import quantities as q
from derive.master.generating import falling_coefficients
from derive.master.moments import Form, MomentEquations
from derive.model.records import Feature, Model
from derive.solvers.stationary.drift import plainly_does_not_explode


def by_moment_equations(model: Model, derivative: sp.Derivative) -> sp.Expr:
    """The derivative itself, unless it is in the time, of a polynomial in moments of the true counts."""
    time, body = derivative.variables[0], derivative.expr
    if set(derivative.variables) != {time} or time in model.parameters or not body.has(q.Quantity):
        return derivative
    try:
        model.require_only(Feature.VARYING, Feature.DIVISION, what="a moment's equation", error=NotDerived)
        for _ in derivative.variables:
            body = _differentiated(model, body, time)
    except NotDerived:
        return derivative
    return body


def _differentiated(model: Model, body: sp.Expr, time: sp.Symbol) -> sp.Expr:
    regime = q.AtTime(time)
    if model.instant or any(each.regime != regime or each.counts[1:] for each in body.atoms(q.Quantity)):
        raise NotDerived
    body = body.xreplace({each: _in_expectations(model, each) for each in body.atoms(q.Quantity)})
    names = {each: sp.Dummy() for each in body.atoms(q.Expectation)}
    plain = body.xreplace(names)
    if not plain.is_polynomial(*names.values()) or not _is_smooth(plain):
        raise NotDerived
    terms = (plain.diff(name) * _rate_of_change(model, each.polynomial, time) for each, name in names.items())
    total = sp.Add(plain.diff(time), *terms).xreplace({name: each for each, name in names.items()})
    return q.at_time(total, time)


def _is_smooth(expression: sp.Basic) -> bool:
    plain = all(isinstance(part, sp.exp | sp.sin | sp.cos) for part in expression.atoms(sp.Function))
    return plain and not expression.has(sp.Min, sp.Max, sp.Sum, sp.Product, sp.Integral, sp.Limit, sp.Derivative)


def _in_expectations(model: Model, quantity: q.Quantity) -> sp.Expr:
    if isinstance(quantity, q.Expectation | q.Occupancy):
        return q.Expectation(quantity.args[0])
    if isinstance(quantity, q.Moment) and quantity.counts[0].is_Integer and quantity.counts[0] > 0:
        return q.Expectation(_species(model, q.WHOLE) ** quantity.counts[0])
    if not isinstance(quantity, q.Mean | q.Variance | q.Covariance):
        raise NotDerived
    first, last = (_species(model, quantity.labels[end]) for end in (0, -1))
    if isinstance(quantity, q.Mean):
        return q.Expectation(first)
    return q.Expectation(first * last) - q.Expectation(first) * q.Expectation(last)


def _species(model: Model, label: q.Label) -> q.Label:
    name, observation = label.name, model.observation
    if label == q.WHOLE and observation.is_single and not observation.all_stages and len(set(observation.counted)) == 1:
        name = str(observation.counted[0])
    if name not in map(str, model.species):
        raise NotDerived
    return q.Label(name)


def _rate_of_change(model: Model, polynomial: sp.Expr, time: sp.Symbol) -> sp.Expr:
    counts = {q.Label(count.name): count for count in model.species}
    if polynomial.has(time):
        raise NotDerived
    equations, change = MomentEquations(list(model.states), list(model.jumps), model.species), Form()
    # Births of third order, or of second with division, may cancel and still carry a moment off to infinity.
    raising = [jump for jump in model.jumps if sum(jump.change) > 0 or jump.bursts]
    most = 1 if Feature.DIVISION in model.features else 2
    if not plainly_does_not_explode(model) and any(sum(x) > most for jump in raising for x in equations.rate(jump)):
        raise NotDerived
    for state in model.states:
        local = polynomial.xreplace({x: counts.get(x, sp.Integer(x.name == state)) for x in polynomial.atoms(q.Label)})
        for orders, weight in falling_coefficients(local, model.species).items():
            for unknown, entry in equations.time_derivative((state, orders)).items():
                add(change, unknown, weight * entry.xreplace({model.time: time}))
    if not all(map(_is_smooth, change.values())):
        raise NotDerived
    total = sp.S.Zero
    for (state, orders), weight in change.items():
        factors = [label - k for label, order in zip(counts, orders, strict=True) for k in range(order)]
        term = sp.Mul(*factors, q.Label(state) if len(model.states) > 1 else 1)
        total += weight * (q.Expectation(term) if term != 1 else 1)
    return total
