"""The reduced model, and what the full model's quantities become in it."""

from dataclasses import dataclass, replace

import sympy as sp
from sympy.core.relational import Relational

from derive.errors import InputError, Unsupported
from derive.language import quantities as q
from derive.language.names import unused_name
from derive.model.records import ONLY_STATE, Before, Jump, Model, Start
from derive.reduction.binding import Bound, binding_species, bound_molecules, in_free_counts, in_totals
from derive.reduction.long_run import dropped_jumps, forgetting_states, may_run_away
from derive.reduction.scales import finite_limit, split_by_speed, with_fast_variables
from derive.reduction.species import short_lived, with_geometric_batches, without_short_lived
from derive.reduction.states import Share, averaged, decimated

_OF_TWO_TIMES = (q.Autocovariance, q.Autocorrelation, q.Spectrum)


@dataclass(frozen=True)
class Binding:
    """Where molecules bind fast, the slow counts are the totals, free and bound."""

    totals: Model  # its species stand for the totals
    bound: Bound
    shares: dict[str, Share]  # of the states that bind, given the totals


@dataclass(frozen=True)
class Reduction:
    full: Model  # if its default start is a fast state, it has the reduced model's default start instead
    model: Model
    decimated: tuple[str, ...]  # the states that became instant
    partly_decimated: tuple[str, ...]  # the states that are fast at some counts only
    shares: dict[str, Share]  # the states that were averaged
    short_lived: tuple[sp.Symbol, ...]  # the species that were replaced by bursts
    dropped: tuple[Jump, ...]  # those of the full model that become rare, and that could change its long run
    fast: tuple[Jump, ...]  # the parts of the full model's jumps that take no time in the limit
    binding: Binding | None = None

    def translate(self, expression: sp.Basic) -> sp.Basic:
        """The limit of a formula in the full model's quantities, in quantities of the reduced model."""
        return expression.replace(lambda part: isinstance(part, q.Quantity), self._limit_of)

    def _limit_of(self, quantity: q.Quantity) -> sp.Expr:
        names = {label.name for label in quantity.atoms(q.Label)}
        refusal = Unsupported(f"{quantity} has no finite limit that the reduced model can give")
        self._require_one_time(quantity, names)
        self.require_same_long_run(quantity)
        if isinstance(quantity.regime, q.Passage):
            if names & {*map(str, self.short_lived), *self.shares, *self.partly_decimated}:
                raise refusal
            return quantity.in_regime(self._passage(quantity.regime, refusal))
        if isinstance(quantity, q.Expectation):
            if names & set(self.shares):
                raise refusal
            return quantity.xreplace({q.Label(count.name): sp.S.Zero for count in self.short_lived})
        if names & set(map(str, self.short_lived)):
            if isinstance(quantity, q.Fano | q.Autocorrelation):
                raise refusal
            return sp.S.Zero
        if quantity.regime is None and names & {*self.decimated, *self.shares}:
            raise Unsupported(f"{quantity} names a fast state, in which the reduced model spends no time")
        if isinstance(quantity, q.Flux) and names & {*self.partly_decimated, *self.shares, *self._after_a_life}:
            raise refusal
        if quantity.state.name not in self.shares:
            return quantity
        return self._share_of(quantity, self.shares[quantity.state.name], refusal)

    @property
    def _after_a_life(self) -> set[str]:
        """The states to which a short-lived molecule's instant state returns. In the full model that is no entry."""
        added = set(self.model.instant) - set(self.full.states) if self.short_lived else set()
        return {jump.target for jump in self.model.jumps if jump.source in added}

    def _require_one_time(self, quantity: q.Quantity, names: set[str]) -> None:
        """Between two slow jumps the reduced model holds a state that binds, which in the limit keeps changing."""
        if not self.binding:
            return
        species = (self.model.species[index].name for index in binding_species(self.binding.bound))
        channels = {channel.name for channel in self.model.observation.channels} - set(map(str, self.model.species))
        touched = names & {*self.binding.bound, *species, *channels, q.WHOLE.name}
        of_paths = isinstance(quantity, (*_OF_TWO_TIMES, q.Flux)) or isinstance(quantity.regime, q.Passage)
        if quantity.regime is None or (of_paths and touched):
            raise Unsupported(f"{quantity} is not available with fast binding, whose reduction gives laws at one time")

    def require_same_long_run(self, quantity: q.Quantity) -> None:
        model = self.binding.totals if self.binding else self.model
        steep = [jump for jump in self.dropped if may_run_away(jump, model.species)]
        if not self.dropped or quantity.regime is None:
            return
        if isinstance(quantity, q.PassageMean | q.PassageVariance):
            is_same = len(forgetting_states(model)) == len(model.states)
        else:  # without a start, a stationary law must be unique
            is_same = quantity.regime != q.STATIONARY or model.start is None or forgetting_states(model) != []
        if steep or not is_same:
            raise Unsupported(
                f"{(steep or self.dropped)[0].origin}: the limit drops this reaction, which however rare may decide "
                f"{quantity}; ask for it in the full model"
            )

    def _passage(self, passage: q.Passage, refusal: Unsupported) -> q.Passage:
        """An instant state counts only if the condition names it. So it names each fast state in which it can hold."""
        counts = {count.name: q.Label(count.name) for count in self.model.species}
        names = {label.name for label in passage.condition.atoms(q.Label)}
        named = [(at, counts[count.name]) for at, count in enumerate(self.full.species) if count.name in names]
        rising = [x for at, x in named if any(jump.change[at] > 0 or at in dict(jump.bursts) for jump in self.fast)]
        falls = any(jump.change[at] < 0 or at in dict(jump.kept) for at, _ in named for jump in self.fast)
        lasts = not falls and all(_survives_a_rise(passage.condition, count) for count in rising)
        if lasts and not names & set(self.full.states):
            return passage
        # The steps of a short-lived molecule, and a state's fast twin, have no name that a condition could hold.
        races = rising and (self.decimated or names & set(self.full.instant))
        in_twin = any(passage.target(state, counts) is not sp.false for state in self.partly_decimated)
        if in_twin or (self.short_lived and (races or not lasts)):
            raise refusal
        unnamed = (state for state in self.decimated if not passage.condition.has(q.Label(state)))
        inside = (sp.And(sp.Eq(q.Label(state), 1), passage.target(state, counts)) for state in unnamed)
        return q.Passage(sp.Or(passage.condition, *inside))

    def _share_of(self, quantity: q.Quantity, share: Share, refusal: Unsupported) -> sp.Expr:
        regime, part = quantity.regime, share.part
        if part.has(*(variable.symbol for variable in self.model.extrinsic)):
            raise refusal
        if isinstance(regime, q.AtTime):
            part = part.xreplace({self.model.time: regime.time})
        merged = quantity.func(q.Label(share.state), *quantity.args[1:])
        if not part.has(*self.model.species):
            return part * merged
        observation = self.model.observation
        if len(self.model.species) != 1 or not (observation.is_direct and observation.is_single) or self.binding:
            raise refusal
        (count,), arguments = self.model.species, quantity.counts
        if isinstance(quantity, q.Probability):
            return part.xreplace({count: arguments[0]}) * merged
        n = sp.Dummy("n", integer=True, nonnegative=True)
        mark = arguments[0] ** n if arguments else 1
        probability = q.Probability(q.Label(share.state), n).in_regime(regime or q.STATIONARY)
        return sp.Sum(part.xreplace({count: n}) * probability * mark, (n, 0, sp.oo))


def _survives_a_rise(condition: sp.Basic, count: q.Label) -> bool:
    """Whether a condition that holds plainly still does at any higher count."""
    x = sp.Dummy(nonnegative=True)
    tests = [test for test in sp.to_nnf(condition).atoms(Relational) if test.has(count)]
    if any(isinstance(test, sp.Eq | sp.Ne) for test in tests):
        return False
    margins = ((test.gts - test.lts).xreplace({count: x}) for test in tests)
    return all(margin.is_polynomial(x) and margin.diff(x).is_nonnegative for margin in margins)


def reduce(full: Model) -> Reduction:
    if not full.fast:
        raise InputError(f"{full.name} has no fast parameters; name them with `fast` in the file, or with --fast")
    reduction = _reduced(replace(full, start=None) if isinstance(full.start, Before) else full)
    if isinstance(full.start, Before):
        reduction = _with_before(reduction, _reduced(full.until_time_zero()), full.start)
    if full.start is None and reduction.model.start is None and full.timed[0] in reduction.decimated:
        first = reduction.model.timed[0]
        slow = next(
            x for x in full.timed if x == first or (x in reduction.shares and reduction.shares[x].state == first)
        )
        weights = tuple(sp.Integer(state == slow) for state in full.states)
        full = replace(full, start=Start(weights, (sp.S.Zero,) * len(full.species)))
    reduction, definitions = replace(reduction, full=full), []
    for name, meant in full.definitions:
        try:
            definitions.append((name, reduction.translate(meant)))
        except Unsupported:
            continue  # it has no meaning in the limit
    kept = tuple(name for name in full.fit_combinations if name in dict(definitions))
    return replace(reduction, model=replace(reduction.model, definitions=tuple(definitions), fit_combinations=kept))


def _with_before(reduction: Reduction, earlier: Reduction, start: Before) -> Reduction:
    def outline(each: Reduction) -> tuple[object, ...]:
        model, binding = each.model, each.binding
        return model.states, model.instant, model.species, each.partly_decimated, binding and binding.shares

    def started(model: Model, before: Model) -> Model:
        return replace(model, start=Before(start.values, before.jumps, before.delays))

    twins_differ = reduction.partly_decimated and _guards(reduction) != _guards(earlier)
    if outline(reduction) != outline(earlier) or twins_differ:
        raise Unsupported("a reduction is not available where 'before' changes what is fast, or the fast binding")
    binding = reduction.binding
    if binding and earlier.binding:
        binding = replace(binding, totals=started(binding.totals, earlier.binding.totals))
    return replace(reduction, model=started(reduction.model, earlier.model), binding=binding)


def _guards(reduction: Reduction) -> set[sp.Basic]:
    return {jump.guard for jump in reduction.model.jumps}


def _reduced(full: Model) -> Reduction:
    model = with_fast_variables(replace(full, start=full.initial))
    fast, slow = first_fast, first_slow = split_by_speed(model)
    if removed := short_lived(model, fast):
        model, fast, slow = without_short_lived(model, fast, slow, removed)
    phases = list(model.states[len(full.states) :])
    if bound := bound_molecules(model, fast):
        model, fast, slow = in_totals(model, fast, slow, bound)
    unmixed = (*fast, *slow)
    model, fast, slow, shares = averaged(model, fast, slow)
    if model.approximation:
        _require_same_mass_action(model, unmixed, shares)
    model, twins = decimated(model, fast, slow)
    model = with_geometric_batches(model, [phase for phase in phases if phase in model.states])
    if not model.timed:
        raise Unsupported("every state is fast, so none takes any time; check which parameters are fast")
    for jump in model.jumps if full.copies > 1 else ():
        if (
            jump.source in model.timed
            and jump.source != jump.target
            and not model.is_per_copy(replace(jump, target=jump.source))
        ):
            raise Unsupported(
                f"{jump.origin}: with several copies, this reaction of the cell cannot lead to a fast state"
            )
    observation = model.observation.with_arguments(lambda x, stage: finite_limit(x, model.fast, stage.name))
    model = replace(
        model, title=f"{full.title}, reduced", fast=(), observation=observation, definitions=(), readouts=()
    )
    model = replace(model, jumps=tuple(jump for jump in model.jumps if not jump.is_idle))
    if full.start is None and _starts_as_default(model, full, twins):
        model = replace(model, start=None)
    names = _proper_names(full, model)
    gone, fleeting = tuple(x for x in full.timed if x in model.instant), tuple(full.species[at] for at in removed)
    kept = [jump for jump in first_slow if jump.source not in (*gone, *twins) and not jump.rate.has(*fleeting)]
    # A slow switch within a class is lost in the average, yet may be the only way into a state at some count.
    mixed = _mixed_by_counts(model, shares)
    kept = [x for x in kept if x.source == x.target or any(x.change) or x.bursts or not {x.source, x.target} <= mixed]
    reduction = Reduction(
        full,
        _renamed(model, names),
        gone,
        tuple(twins),
        {state: Share(names[x.state], x.part) for state, x in shares.items() if state in full.states},
        fleeting,
        tuple(dropped_jumps(full, first_fast, kept, fleeting)),
        tuple(first_fast),
    )
    if not bound:
        return reduction
    free = in_free_counts(model, shares, bound)
    binding = Binding(reduction.model, bound, {state: reduction.shares[state] for state in bound})
    names = _proper_names(full, free)
    others = {
        state: Share(names[shares[state].state], x.part) for state, x in reduction.shares.items() if state not in bound
    }
    return replace(reduction, model=_renamed(free, names), shares=others, binding=binding)


def _mixed_by_counts(model: Model, shares: dict[str, Share]) -> set[str]:
    """The states of the averaged classes whose law depends on a count."""
    classes = {share.state for share in shares.values() if share.part.has(*model.species)}
    return {state for state, share in shares.items() if share.state in classes}


def _require_same_mass_action(model: Model, jumps: tuple[Jump, ...], shares: dict[str, Share]) -> None:
    """The linear-noise approximation takes m (m - 1) as m^2, and could no longer find it in an averaged rate."""
    mixed = _mixed_by_counts(model, shares)
    for jump in jumps:
        if jump.source in mixed and max(jump.consumed, default=0) > 1:
            raise Unsupported(
                f"{jump.origin}: with the linear-noise approximation, fast switching is not averaged over mass action "
                "of a higher order; for a catalyst, write the rate as in 'on -> off @ k*m^2/2'"
            )


def _starts_as_default(model: Model, full: Model, twins: dict[str, str]) -> bool:
    """Whether the start that the full model has by default may give way to the reduced model's own."""
    first, empty = full.timed[0], dict.fromkeys(model.species, 0)
    if first in twins:
        return any(jump.target == first and jump.rate.subs(empty) != 0 for jump in model.jumps_from(twins[first]))
    return isinstance(model.start, Start) and not any(model.start.counts)


def _renamed(model: Model, names: dict[str, str]) -> Model:
    return replace(
        model,
        states=tuple(names[state] for state in model.states),
        instant=tuple(names[state] for state in model.instant),
        jumps=tuple(replace(jump, source=names[jump.source], target=names[jump.target]) for jump in model.jumps),
    )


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
            taken.add(name := unused_name(name, taken))
        names[state] = name
    return names
