"""The moments and the defined names of a module: by formula where one was derived, and otherwise from the kernel."""

import itertools
from dataclasses import dataclass, field, replace

import sympy as sp

from derive.algebra.field import shorter, written_out
from derive.algebra.rational import TooLarge
from derive.codegen.decay import exponentials, stabilised
from derive.codegen.domain import is_signed
from derive.codegen.printing import Block, Unprintable, rate_names
from derive.codegen.rendering import render
from derive.codegen.sweep import Sweep, sweep
from derive.derivation import Derivation
from derive.errors import Unsupported
from derive.language import quantities as q
from derive.language.names import python_name
from derive.model.changes import without_bursts
from derive.model.records import Model
from derive.model.thresholds import at_large_counts
from derive.solvers.stationary.moments import Formula

_LONGEST = 4000  # operations in a moment's formula; past that the kernel is no slower
_MOST_STATES = 4
_ORDERS, _ORDERS_OF_HEAVY_TAILS = 4, 6


def _may_multiply(model: Model) -> bool:
    """Whether synthesis depends on the count, which is how a tail comes to fall as a power."""
    (count,) = model.species
    jumps = [jump for jump in without_bursts(model).jumps if jump.change[0] or jump.target not in model.timed]
    return any(at_large_counts(jump.rate, count).has(count) for jump in jumps if jump.change[0] >= 0)


@dataclass
class Quantities:
    """Collects the private functions of one module."""

    derivation: Derivation
    has_law: bool
    functions: list[str] = field(default_factory=list)
    rewards: dict[q.Quantity, Sweep] = field(default_factory=dict)

    def _block(self, extra: dict[sp.Basic, str] | None = None) -> Block:
        return Block({**rate_names(self.derivation.model.parameters), **(extra or {})}, compiled=False)

    def _function(self, name: str, lines: list[str], result: str) -> str:
        arguments = list(rate_names(self.derivation.model.parameters).values())
        self.functions.append(
            render("function.py.jinja", name=name, arguments=arguments, purpose="", lines=[*lines, f"return {result}"])
        )
        return name

    def _formula(self, expression: sp.Expr) -> Formula | None:
        try:
            return self.derivation.generic_formula(expression)
        except (Unsupported, TooLarge):
            return None

    def _is_large(self) -> bool:
        return len(self.derivation.model.timed) > _MOST_STATES

    def moment(self, quantity: q.Quantity, name: str) -> str | None:
        """The name of the function with this moment's formula, if it has a rational one."""
        found = self._formula(quantity)
        if found is None or sp.count_ops(found.expression) > _LONGEST:
            return None
        if self.has_law and (found.expression.has(sp.hyper) or exponentials(found.expression)):
            return None
        lawful, block = written_out(self.derivation.condition), self._block()
        finite = sp.And(*(set(sp.And.make_args(found.condition)) - set(sp.And.make_args(lawful))))
        value = found.expression if found.expression.is_positive else written_out(shorter(found.expression))
        try:
            parts = [block.name(block.code(x)) for x in (sp.S.Zero if finite is sp.false else value, lawful, finite)]
        except Unprintable:
            return None
        return self._function(name, block.lines, f"conditional({', '.join(parts)})")

    def moments(self, species: q.Label = q.WHOLE, suffix: str = "") -> str | None:
        """The code of a `Moments`."""
        model = self.derivation.model
        if self.has_law and any(is_signed(model, jump) and jump.rate.has(*model.species) for jump in model.jumps):
            return None  # only the kernel sees whether a negative rate is reached
        if self.has_law and self._is_large() and not _may_multiply(model):
            return None  # the kernel is quicker than so long a formula
        wanted: list[q.Quantity] = [q.Mean(species)]
        if species == q.WHOLE:
            second = self._formula(q.Variance(species))
            heavy = second is not None and second.condition != written_out(self.derivation.condition)
            orders = _ORDERS_OF_HEAVY_TAILS if heavy else _ORDERS if len(model.states) <= 2 or not self.has_law else 2
            wanted += [q.FactorialMoment(order) for order in range(2, orders + 1)]
        names = (self.moment(quantity, f"_factorial_{k}{suffix}") for k, quantity in enumerate(wanted, 1))
        factorial = list(itertools.takewhile(bool, names))
        if not factorial:
            return None
        variance = self.moment(q.Variance(species), f"_variance{suffix}")
        return f"Moments(({', '.join(map(str, factorial))}{',' * (len(factorial) == 1)}), {variance})"

    def definition(self, name: str, meant: sp.Expr) -> str:
        """The name of the function that computes it."""
        values = f"({''.join(f'{rate}, ' for rate in rate_names(self.derivation.model.parameters).values())}1.0)"
        try:
            calls: dict[sp.Basic, str] = {}
            meant = meant.replace(lambda x: isinstance(x, q.Quantity), lambda x: self._resolved(x, values, calls))
            block = self._block({call: f"value_{i}" for i, call in enumerate(calls, 1)})
            block.lines += [f"value_{i} = {text}" for i, text in enumerate(calls.values(), 1)]
            result = block.code(stabilised(meant.doit(deep=False) if meant.has(sp.Derivative) else meant))
        except Unsupported as error:
            raise Unsupported(f"the definition '{name}' cannot be generated: {error}") from error
        return self._function(f"_formula_of_{python_name(name)}", block.lines, result)

    def _resolved(self, quantity: q.Quantity, values: str, calls: dict[sp.Basic, str]) -> sp.Expr:
        """The quantity in the parameters and in symbols that stand for `calls`."""

        def call(text: str) -> sp.Expr:
            symbol = sp.Symbol(f"call {list(calls.values()).index(text) if text in calls.values() else len(calls)}")
            calls[symbol] = text
            return symbol

        first, last = quantity.args[0], quantity.args[-1]
        if self.has_law:
            mean, variance = f"_LAW.moment(1, {values})", f"_LAW.var({values})"
            texts = {q.Mean: mean, q.Variance: variance, q.Fano: f"fano_factor({variance}, {mean})"}
            if first == q.WHOLE and quantity.func in texts:
                return call(texts[quantity.func])
            if isinstance(quantity, q.Moment) and first.is_Integer:
                return call(f"_LAW.moment({first}, {values})")
            if isinstance(quantity, q.Probability) and first == q.WHOLE and last.is_number:
                return call(f"_LAW.evaluate(PMF, {float(last)}, {values})")
        found = None if self._is_large() and self._rewards(quantity) else self._formula(quantity)
        if (
            found is not None
            and self._prints(found)
            and not (found.expression.has(sp.hyper) and self._rewards(quantity))
        ):
            lawful = sp.And.make_args(written_out(self.derivation.condition))
            finite = sp.And(*(set(sp.And.make_args(found.condition)) - set(lawful)))
            moment = isinstance(quantity, q.Mean | q.Variance | q.Fano | q.Moment | q.FactorialMoment | q.Covariance)
            return sp.Piecewise((found.expression, finite), (sp.oo if moment else sp.nan, True))
        if rewards := self._rewards(quantity):
            if quantity not in self.rewards:
                name = f"_reward_{len(self.rewards) + 1}"
                model = self.derivation.model
                unmeasured = replace(model, observation=model.observation.with_stages(()))
                self.rewards[quantity] = sweep(unmeasured, None, name, rewards)
            return call(f"{self.rewards[quantity].name.upper()}.reward({values})")
        if self.has_law and isinstance(quantity, q.FactorialMoment) and first.is_Integer:
            x = sp.Dummy()
            terms = sp.Poly(sp.expand_func(sp.ff(x, first)), x).terms()
            return sp.Add(*(number * self._resolved(q.Moment(k), values, calls) for (k,), number in terms))
        if self.has_law and isinstance(quantity, q.Variance | q.Fano) and self._is_direct(whole=True):
            return self._resolved(quantity.func(q.WHOLE), values, calls)
        raise Unsupported(f"{quantity} has no formula that generated code can compute")

    def _prints(self, found: Formula) -> bool:
        try:
            return all(self._block().code(x) for x in (found.expression, found.condition))
        except Unprintable:
            return False

    def _is_direct(self, whole: bool = False) -> bool:
        model = self.derivation.model
        return not model.measurement and not (whole and self.derivation.stationary.seen != model.timed)

    def _rewards(self, quantity: q.Quantity) -> dict[str, sp.Expr] | None:
        """For each state a formula in the count, whose stationary mean is the quantity."""
        model = self.derivation.model
        if not self.has_law or not model.species:
            return None
        (count,), label, last = model.species, quantity.args[0], quantity.args[-1]
        states = [state for state in model.timed if label in (q.WHOLE, q.Label(state))]
        observed = dict(zip(model.states, model.observation.counted, strict=True))
        if isinstance(quantity, q.Flux):
            entering = [jump for jump in model.jumps if jump.target == label.name != jump.source]
            return {
                s: sp.Add(*(jump.rate for jump in entering if jump.source == s))
                for s in model.states
                if any(jump.source == s for jump in entering)
            }
        if isinstance(quantity, q.Occupancy):
            return dict.fromkeys(states, sp.S.One)
        if isinstance(quantity, q.Mean):
            return dict.fromkeys(model.timed, count)
        if isinstance(quantity, q.Probability) and self._is_direct():
            return {state: sp.Piecewise((1, sp.Eq(observed[state], last)), (0, True)) for state in states}
        if isinstance(quantity, q.Generating) and self._is_direct():
            return {state: sp.Pow(last, observed[state], evaluate=False) for state in states}
        return None
