"""The reduced model, and what the full model's quantities become in it."""

from dataclasses import dataclass, replace

import sympy as sp

from derive.errors import InputError, Unsupported
from derive.language import quantities as q
from derive.model.records import ONLY_STATE, Model
from derive.reduction.scales import finite_limit, split_by_speed
from derive.reduction.species import short_lived, with_geometric_batches, without_short_lived
from derive.reduction.states import Share, averaged, decimated


@dataclass(frozen=True)
class Reduction:
    full: Model
    model: Model
    decimated: tuple[str, ...]  # the states that became instant
    partly_decimated: tuple[str, ...]  # the states that are fast at some counts only
    shares: dict[str, Share]  # the states that were averaged
    short_lived: tuple[sp.Symbol, ...]  # the species that were replaced by bursts

    def translate(self, expression: sp.Basic) -> sp.Basic:
        """The limit of a formula in the full model's quantities, in quantities of the reduced model."""
        return expression.replace(lambda part: isinstance(part, q.Quantity), self._limit_of)

    def _limit_of(self, quantity: q.Quantity) -> sp.Expr:
        names = [label.name for label in quantity.labels]
        refusal = Unsupported(f"{quantity} has no finite limit that the reduced model can give")
        if set(names) & set(map(str, self.short_lived)):
            if isinstance(quantity, q.Fano):
                raise refusal
            return sp.S.Zero
        if quantity.regime is None and set(names) & {*self.decimated, *self.shares}:
            raise Unsupported(f"{quantity} names a fast state, in which the reduced model spends no time")
        if isinstance(quantity, q.Flux) and set(names) & {*self.partly_decimated, *self.shares}:
            raise refusal
        if not names or names[0] not in self.shares:
            return quantity
        share, (_, *arguments) = self.shares[names[0]], quantity.args
        merged = quantity.func(q.Label(share.state), *arguments)
        if not share.part.has(*self.model.species):
            return share.part * merged
        direct = len(self.model.species) == 1 and self.model.observation.is_direct
        if not direct:
            raise refusal
        (count,) = self.model.species
        if isinstance(quantity, q.Probability):
            return share.part.xreplace({count: arguments[0]}) * merged
        n = sp.Dummy("n", integer=True, nonnegative=True)
        mark = arguments[0] ** n if arguments else 1
        return sp.Sum(share.part.xreplace({count: n}) * q.Probability(q.Label(share.state), n) * mark, (n, 0, sp.oo))


def reduce(full: Model) -> Reduction:
    if not full.fast:
        raise InputError(f"{full.name} has no fast parameters; name them with `fast` in the file, or with --fast")
    full.require_only(what="a reduction")
    if full.start:
        raise Unsupported("a reduction is not available with a start")
    fast, slow = split_by_speed(full)
    model = full
    if removed := short_lived(full, fast):
        model, fast, slow = without_short_lived(model, fast, slow, removed)
    phases = list(model.states[len(full.states) :])
    model, fast, slow, shares = averaged(model, fast, slow)
    model, twins = decimated(model, fast, slow)
    model = with_geometric_batches(model, [phase for phase in phases if phase in model.states])
    if not model.timed:
        raise Unsupported("every state is fast, so none takes any time; check which parameters are fast")
    names = _proper_names(full, model)
    model = replace(
        model,
        title=f"{full.title}, reduced",
        fast=(),
        observation=model.observation.with_arguments(lambda x, stage: finite_limit(x, full.fast, stage.name)),
        definitions=(),
        states=tuple(names[state] for state in model.states),
        instant=tuple(names[state] for state in model.instant),
        jumps=tuple(replace(jump, source=names[jump.source], target=names[jump.target]) for jump in model.jumps),
    )
    reduction = Reduction(
        full,
        model,
        tuple(state for state in full.timed if state in model.instant),
        tuple(twins),
        {state: Share(names[share.state], share.part) for state, share in shares.items() if state in full.states},
        tuple(full.species[index] for index in removed),
    )
    definitions = []
    for name, meant in full.definitions:
        try:
            definitions.append((name, reduction.translate(meant)))
        except Unsupported:
            continue  # it has no meaning in the limit
    kept = tuple(name for name in full.fit_combinations if name in dict(definitions))
    return replace(reduction, model=replace(model, definitions=tuple(definitions), fit_combinations=kept))


def _proper_names(full: Model, model: Model) -> dict[str, str]:
    """Names that a model file accepts for the states that the reduction made, which have a space so far."""
    if len(model.states) == 1:
        return {model.states[0]: model.states[0] if model.states[0] in full.states else ONLY_STATE}
    taken = {*full.states, *map(str, (*full.species, *full.parameters)), *dict(full.definitions)}
    names = {}
    for state in model.states:
        name = state
        if state not in full.states or state == ONLY_STATE:
            stem, _, number = state.partition(" ")
            name = stem[:50] if number == "0" else f"{stem[:50]}_fast" if stem else "idle"
            while name in taken:
                name += "_"
            taken.add(name)
        names[state] = name
    return names
