"""The rate equations of a model and the strength of its noise, in the amounts that no conservation law fixes.

The amounts are those of the species, and the numbers of copies of the gene in each timed state.
"""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from derive.algebra.field import tidy
from derive.errors import NotDerived, Unsupported
from derive.master.instants import timed_jumps
from derive.master.moments import product_moments
from derive.model.records import Feature, Jump, Model, Start

MAX_AMOUNTS = 10


@dataclass(frozen=True)
class RateEquations:
    free: tuple[sp.Symbol, ...]
    amounts: dict[str, sp.Expr]  # of each species and timed state, in the free ones
    drift: sp.Matrix  # the time derivatives of the free amounts
    diffusion: sp.Matrix

    @cached_property
    def jacobian(self) -> sp.Matrix:
        return self.drift.jacobian(self.free)


def amount_symbol(name: str) -> sp.Symbol:
    return _AMOUNTS.setdefault(name, sp.Dummy(name or "gene", positive=True))


_AMOUNTS: dict[str, sp.Symbol] = {}


def starting_amounts(model: Model, start: Start) -> dict[str, sp.Expr]:
    weights = dict(zip(model.states, start.weights, strict=True))
    if any(weights[state] != 0 for state in model.instant):
        raise NotDerived("the linear-noise approximation is not derived from a start in an instant state")
    states = {state: model.copies * weights[state] for state in model.timed}
    return {**dict(zip(map(str, model.species), start.counts, strict=True)), **states}


def rate_equations(model: Model, start: Start | None) -> RateEquations:
    """The start gives the conserved totals. Without one, only the number of copies may be conserved."""
    handled = Feature.LNA, Feature.COPIES, Feature.EXTRINSIC, Feature.VARYING
    model.require_only(*handled, what="the linear-noise approximation")
    names = [*map(str, model.species), *model.timed]
    symbols, jumps = list(map(amount_symbol, names)), timed_jumps(model)
    # A reaction that happens once in the cell is listed in every state.
    jumps = tuple(
        jump for jump in jumps if model.copies == 1 or model.is_per_copy(jump) or jump.source == model.timed[0]
    )
    steps = [_steps(model, jump) for jump in jumps]
    rates = [
        _macroscopic(model, x) * (amount_symbol(x.source) if model.copies == 1 or model.is_per_copy(x) else 1)
        for x in jumps
    ]
    fixed = _conserved(model, jumps, names, start)
    free = [at for at, symbol in enumerate(symbols) if symbol not in fixed]
    if len(free) > MAX_AMOUNTS:
        raise NotDerived(f"the linear-noise approximation is derived for {MAX_AMOUNTS} species and states")
    drift, diffusion = sp.zeros(len(free), 1), sp.zeros(len(free))
    for rate, (mean, variances) in zip(rates, steps, strict=True):
        step = sp.Matrix([mean[at] for at in free])
        drift += rate.xreplace(fixed) * step
        diffusion += rate.xreplace(fixed) * (step * step.T + sp.diag(*(variances[at] for at in free)))
    amounts = {name: fixed.get(symbol, symbol) for name, symbol in zip(names, symbols, strict=True)}
    return RateEquations(tuple(symbols[at] for at in free), amounts, drift, diffusion)


def _steps(model: Model, jump: Jump) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The mean and the variance of the change of each amount."""
    moments = [product_moments(jump, index, 2) for index in range(len(model.species))]
    means = [made - used for (_, made, _), used in zip(moments, jump.consumed, strict=True)]
    variances = [sp.expand(second + made - made**2) for _, made, second in moments]
    switches = [sp.Integer((state == jump.target) - (state == jump.source)) for state in model.timed]
    return means + switches, variances + [sp.S.Zero] * len(switches)


def _macroscopic(model: Model, jump: Jump) -> sp.Expr:
    """Mass action as c m^r/r!. That the reactants are there needs no guard."""
    rate, guard = jump.propensity, jump.guard
    for count, used in zip(model.species, jump.consumed, strict=True):
        guard = guard.xreplace({count >= used: sp.true}) if used else guard
        if used > 1 and not (constant := tidy(rate / sp.Mul(*(count - k for k in range(used))))).has(count):
            rate = constant * count**used
    rate = sp.Piecewise((rate, guard), (0, True)).xreplace({x: amount_symbol(x.name) for x in model.species})
    corners = rate.atoms(sp.core.relational.Relational, sp.Abs, sp.Min, sp.Max, sp.floor)
    if any(corner.has(*map(amount_symbol, map(str, model.species))) for corner in corners):
        raise Unsupported(
            f"{jump.origin}: the linear-noise approximation is not available with a guard or a corner in a rate"
        )
    return rate


def _conserved(
    model: Model, jumps: tuple[Jump, ...], names: list[str], start: Start | None
) -> dict[sp.Symbol, sp.Expr]:
    """The amounts that conservation laws give, in the others. States go first, and then the last species."""
    changes = [[*x.change, *(int(state == x.target) - int(state == x.source) for state in model.timed)] for x in jumps]
    changes += [[int(at == index) for at in range(len(names))] for jump in jumps for index, _ in jump.bursts]
    laws = sp.Matrix(len(changes), len(names), [x for row in changes for x in row]).nullspace()
    if len(laws) > 1 and (start is None or sum(weight != 0 for weight in start.weights) > 1):
        raise NotDerived("a total is conserved, so the linear-noise approximation needs a start in one state")
    initial = starting_amounts(model, start if start and len(laws) > 1 else model.default_start)
    order = [*range(len(model.species), len(names)), *reversed(range(len(model.species)))]
    reduced, pivots = sp.Matrix([[law[at] for at in order] for law in laws]).rref()
    moved = [amount_symbol(names[at]) - initial[names[at]] for at in order]
    return {
        (symbol := amount_symbol(names[order[pivot]])): symbol - reduced[row, :].dot(moved)
        for row, pivot in enumerate(pivots)
    }
