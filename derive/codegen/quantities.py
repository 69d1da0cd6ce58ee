"""A module's stationary moments and defined names: by formula where one was derived, and otherwise from the kernel."""

import itertools
from dataclasses import replace

import sympy as sp

from derive.algebra.field import shorter, written_out
from derive.algebra.rational import TooLarge
from derive.codegen.decay import exponentials, stabilised
from derive.codegen.domain import is_signed
from derive.codegen.graph import ONE, BasicBlock, CodeNode, call, constant, node, variable
from derive.codegen.horizon import has_far_guards
from derive.codegen.lowering import Lowering, NotComputable
from derive.codegen.printing import listing
from derive.codegen.rendering import LocalNames
from derive.codegen.routines import FUNCTION, function
from derive.codegen.sweep import Sweep, sweep
from derive.derivation import Derivation
from derive.errors import NoStationaryLaw, Unsupported
from derive.language import quantities as q
from derive.language.names import python_name
from derive.model.changes import without_bursts
from derive.model.records import Model
from derive.model.thresholds import at_large_counts
from derive.solvers.stationary.moments import Formula

_LONGEST = 4000  # operations in a moment's formula; past that the kernel is no slower
_MOST_STATES = 4
_ORDERS, _ORDERS_OF_HEAVY_TAILS = 4, 6  # how many moments get a formula


def _may_have_heavy_tail(model: Model) -> bool:
    """Whether synthesis depends on the count, which is how a tail comes to fall as a power."""
    (count,) = model.species
    jumps = [jump for jump in without_bursts(model).jumps if jump.change[0] or jump.target not in model.timed]
    return any(at_large_counts(jump.rate, count).has(count) for jump in jumps if jump.change[0] >= 0)


class Quantities:
    """Collects the stationary NumPy functions of one module, and the sweeps that they call.

    `has_law` says whether they may call `_LAW`, the stationary law of one species.
    """

    def __init__(self, derivation: Derivation, has_law: bool) -> None:
        self.derivation, self.model, self.has_law = derivation, derivation.model, has_law
        self.functions: list[str] = []
        self.rewards: dict[q.Quantity, Sweep] = {}
        names = LocalNames(FUNCTION)
        self._arguments = {p: variable(names.new(python_name(p.name))) for p in self.model.parameters}
        self._values = node("tuple", *self._arguments.values(), ONE)  # with a capture of 1, as a law takes them
        self._calls: dict[CodeNode, sp.Symbol] = {}  # what the definition in hand asks of a law, and a symbol for each

    def _lowering(self) -> Lowering:
        return Lowering(self._arguments | {symbol: value for value, symbol in self._calls.items()}, compiled=False)

    def _function(self, name: str, result: CodeNode) -> str:
        arguments = [argument.label for argument in self._arguments.values()]
        self.functions.append(function(name, "", BasicBlock([node("return", result)]), arguments))
        return name

    def _is_finite(self, found: Formula) -> sp.Basic:
        """What the formula's condition asks beyond the existence of the stationary law."""
        exists = sp.And.make_args(written_out(self.derivation.condition))
        return sp.And(*(set(sp.And.make_args(found.condition)) - set(exists)))

    def _formula(self, expression: sp.Expr) -> Formula | None:
        try:
            return self.derivation.generic_formula(expression, most_terms=_LONGEST)
        except (Unsupported, TooLarge, NoStationaryLaw):
            return None

    def _is_large(self) -> bool:
        return len(self.model.timed) > _MOST_STATES or (len(self.model.species) == 1 and has_far_guards(self.model))

    def moment(self, quantity: q.Quantity, name: str) -> str | None:
        """The name of the function with this moment's formula, if it has a rational one."""
        found = self._formula(quantity)
        if found is None or sp.count_ops(found.expression) > _LONGEST:
            return None
        if not self.model.approximation and (found.expression.has(sp.hyper) or exponentials(found.expression)):
            return None  # it may cancel
        exists, finite = written_out(self.derivation.condition), self._is_finite(found)
        value = found.expression if found.expression.is_positive else written_out(shorter(found.expression))
        try:
            parts = list(map(self._lowering(), (sp.S.Zero if finite is sp.false else value, exists, finite)))
        except NotComputable:
            return None
        return self._function(name, call("conditional", *parts))

    def moments(self, species: q.Label = q.WHOLE, suffix: str = "") -> str | None:
        """The code of a `Moments`."""
        model = self.model
        if self.has_law and any(is_signed(model, jump) and jump.rate.has(*model.species) for jump in model.jumps):
            return None  # only the kernel sees whether a negative rate is reached
        if self.has_law and self._is_large() and not _may_have_heavy_tail(self.model):
            return None  # the kernel is quicker than so long a formula
        if (mean := self.moment(q.Mean(species), f"_factorial_moment_1{suffix}")) is None:
            return None
        wanted: list[q.Quantity] = []
        if species == q.WHOLE:
            second = self._formula(q.Variance(species))
            heavy = second is not None and second.condition != written_out(self.derivation.condition)
            orders = _ORDERS_OF_HEAVY_TAILS if heavy else _ORDERS if len(model.states) <= 2 or not self.has_law else 2
            wanted += [q.FactorialMoment(order) for order in range(2, orders + 1)]
        names = (self.moment(quantity, f"_factorial_moment_{k}{suffix}") for k, quantity in enumerate(wanted, 2))
        factorial = [mean, *itertools.takewhile(bool, names)]
        variance = self.moment(q.Variance(species), f"_variance{suffix}")
        return f"Moments({listing(list(map(str, factorial)))}, {variance})"

    def definition(self, name: str, meant: sp.Expr) -> str:
        """The name of the function that computes it."""
        self._calls = {}
        try:
            meant = meant.replace(lambda x: isinstance(x, q.Quantity), self._resolved)
            result = self._lowering()(stabilised(meant.doit(deep=False) if meant.has(sp.Derivative) else meant))
        except Unsupported as error:
            raise Unsupported(f"the definition '{name}' cannot be generated: {error}") from error
        return self._function(f"_formula_of_{python_name(name)}", result)

    def _symbol_for(self, value: CodeNode) -> sp.Symbol:
        return self._calls.setdefault(value, sp.Symbol(f"call {len(self._calls)}"))

    def _from_law(self, quantity: q.Quantity) -> CodeNode | None:
        """The quantity by a method of the module's law, if it has one."""
        first, last = quantity.args[0], quantity.args[-1]
        if isinstance(quantity, q.Moment) and first.is_Integer:
            return call("_LAW.moment", constant(int(first)), self._values)
        if isinstance(quantity, q.Probability) and first == q.WHOLE and last.is_number:
            return call("_LAW.evaluate", constant("PMF"), constant(float(last)), self._values)
        mean, variance = call("_LAW.moment", constant(1), self._values), call("_LAW.var", self._values)
        methods = {q.Mean: mean, q.Variance: variance, q.Fano: call("fano_factor", variance, mean)}
        return methods.get(quantity.func) if first == q.WHOLE else None

    def _resolved(self, quantity: q.Quantity) -> sp.Expr:
        """The quantity in the parameters and in the symbols of `_calls`."""
        if self.has_law and (value := self._from_law(quantity)):
            return self._symbol_for(value)
        first, rewards = quantity.args[0], self._rewards(quantity)
        found = None if rewards and self._is_large() else self._formula(quantity)
        if found is not None and self._is_computable(found) and not (rewards and found.expression.has(sp.hyper)):
            moment = isinstance(quantity, q.Mean | q.Variance | q.Fano | q.Moment | q.FactorialMoment)
            return sp.Piecewise((found.expression, self._is_finite(found)), (sp.oo if moment else sp.nan, True))
        if rewards:
            if quantity not in self.rewards:
                name = f"_reward_{len(self.rewards) + 1}"
                unmeasured = replace(self.model, observation=self.model.observation.with_stages(()))
                self.rewards[quantity] = sweep(unmeasured, None, name, rewards)
            return self._symbol_for(call(f"{self.rewards[quantity].name.upper()}.reward", self._values))
        if self.has_law and isinstance(quantity, q.FactorialMoment) and first.is_Integer:
            x = sp.Dummy()
            terms = sp.Poly(sp.expand_func(sp.ff(x, first)), x).terms()
            return sp.Add(*(number * self._resolved(q.Moment(k)) for (k,), number in terms))
        if self.has_law and isinstance(quantity, q.Variance | q.Fano) and self._is_direct(whole=True):
            return self._resolved(quantity.func(q.WHOLE))
        raise Unsupported(f"{quantity} has no formula that generated code can compute")

    def _is_computable(self, found: Formula) -> bool:
        try:
            return all(self._lowering()(x) for x in (found.expression, found.condition))
        except NotComputable:
            return False

    def _is_direct(self, whole: bool = False) -> bool:
        return not self.model.measurement and not (whole and self.derivation.stationary.seen != self.model.timed)

    def _rewards(self, quantity: q.Quantity) -> dict[str, sp.Expr] | None:
        """For each state a formula in the count, whose stationary mean is the quantity."""
        if not self.has_law or not self.model.species:
            return None
        (count,), label, last = self.model.species, quantity.args[0], quantity.args[-1]
        states = [state for state in self.model.timed if label in (q.WHOLE, q.Label(state))]
        observed = dict(zip(self.model.states, self.model.observation.counted, strict=True))
        if isinstance(quantity, q.Flux):
            entering = [jump for jump in self.model.jumps if jump.target == label.name != jump.source]
            sources = [jump.source for jump in entering]
            return {state: sp.Add(*(jump.rate for jump in entering if jump.source == state)) for state in sources}
        if isinstance(quantity, q.Occupancy):
            return dict.fromkeys(states, sp.S.One)
        if isinstance(quantity, q.Mean):
            return dict.fromkeys(self.model.timed, count)
        if isinstance(quantity, q.Probability) and self._is_direct():
            return {state: sp.Piecewise((1, sp.Eq(observed[state], last)), (0, True)) for state in states}
        if isinstance(quantity, q.Generating) and self._is_direct():
            return {state: sp.Pow(last, observed[state], evaluate=False) for state in states}
        return None
