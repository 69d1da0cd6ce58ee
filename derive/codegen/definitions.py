"""A model's defined names at any time and from any start: each quantity in them is asked of the module's law."""

import sympy as sp

from derive.codegen.extrinsic import rough_variable
from derive.codegen.formulas import Formulas
from derive.codegen.graph import ONE, BasicBlock, CodeNode, call, constant, node, variable
from derive.codegen.lowering import Lowering
from derive.codegen.observing import ObserverCode
from derive.codegen.rendering import LocalNames
from derive.codegen.routines import FUNCTION, function
from derive.derivation import Derivation
from derive.errors import Unsupported
from derive.language import quantities as q
from derive.language.names import python_name
from derive.model.copies import with_copies_expanded


class GeneralDefinitions:
    """Writes functions of a `Call`, the time and the parameters."""

    def __init__(self, derivation: Derivation, observer: ObserverCode, formulas: Formulas) -> None:
        self.derivation, self.model, self.bare, self.formulas = derivation, derivation.model, observer.bare, formulas
        names = LocalNames(FUNCTION)
        self.time = self.model.time or sp.Dummy("time")
        self.arguments = {x: variable(names.new(python_name(x.name))) for x in (*self.model.parameters, self.time)}
        self.values = node("tuple", *(self.arguments[x] for x in self.model.parameters), ONE)
        self._calls: dict[CodeNode, sp.Symbol] = {}

    def function(self, name: str, meant: sp.Expr) -> str | None:
        """Its name; None if the law does not give every quantity."""
        try:
            if meant.has(sp.Derivative, sp.Sum, sp.Product) and meant.has(q.Quantity):
                return None
            meant = meant.replace(lambda x: isinstance(x, q.Quantity), self._resolved).doit(deep=False)
            result = Lowering(self.arguments | {x: value for value, x in self._calls.items()}, compiled=False)(meant)
        except Unsupported:
            return None
        *parameters, time = (argument.label for argument in self.arguments.values())
        name = f"_in_time_{python_name(name)}"
        self.formulas.sources.append(
            function(name, "", BasicBlock([node("return", result)]), ["_law", time, *parameters])
        )
        return name

    def _ask(self, method: str, *before: object, name: q.Label = q.WHOLE) -> sp.Symbol:
        named = [] if name == q.WHOLE else [constant(repr(name.name))]
        value = call(f"_law.{method}", *(constant(str(x)) for x in before), self.values, *named)
        return self._calls.setdefault(value, sp.Symbol(f"call {len(self._calls)}"))

    def _resolved(self, quantity: q.Quantity) -> sp.Expr:
        if quantity.regime is None and not isinstance(quantity, q.Ddt):
            return self.derivation.generic_formula(quantity).expression
        labels, counts, is_single = quantity.labels, quantity.counts, self.model.observation.is_single
        methods: dict[type, tuple[str, *tuple[int, ...]]] = {
            q.Mean: ("moment", 1),
            q.Variance: ("var",),
            q.Fano: ("fano",),
        }
        if quantity.regime != q.STATIONARY:
            raise Unsupported(f"{quantity} has a regime of its own")
        if quantity.func in methods and (is_single or labels[0] != q.WHOLE):
            return self._ask(*methods[quantity.func], name=labels[0])
        if isinstance(quantity, q.Covariance):
            return self._ask("covariance", *(repr(label.name) for label in labels))
        if isinstance(quantity, q.Moment | q.FactorialMoment) and is_single and counts[0].is_Integer:
            x = sp.Dummy()
            polynomial = x ** counts[0] if isinstance(quantity, q.Moment) else sp.expand_func(sp.ff(x, counts[0]))
            return sp.Add(*(number * self._ask("moment", k) for (k,), number in sp.Poly(polynomial, x).terms()))
        if isinstance(quantity, q.Probability) and labels[0] == q.WHOLE and all(x.is_number for x in counts):
            return self._ask("evaluate", "_PMF", float(counts[0]) if is_single else tuple(map(float, counts)))
        name = f"_reward_in_time_{len(self.formulas.sources)}"
        arguments = [*self.bare.parameters, self.time, *self.model.species]
        rewards = self._rewards(quantity)
        if rough := rough_variable(sp.Tuple(*rewards), self.model.extrinsic):
            raise Unsupported(f"{quantity} is not smooth in {rough}")
        return self._ask("mean_of", self.formulas.listed(name, arguments, rewards))

    def _rewards(self, quantity: q.Quantity) -> list[sp.Expr]:
        """For each state of the routes, a formula in the counts whose mean is the quantity."""
        model, state = self.model, quantity.state
        own = {name: sp.Integer(state in (q.WHOLE, q.Label(name))) for name in model.states}
        if isinstance(quantity, q.Flux):
            entering = [jump for jump in model.jumps if jump.target == state.name != jump.source]
            if any(jump.source in model.instant for jump in entering):
                raise Unsupported(f"{quantity} passes through an instant state")
            own = {name: sp.Add(*(jump.rate for jump in entering if jump.source == name)) for name in own}
        elif isinstance(quantity, q.Expectation):
            counts = {q.Label(count.name): count for count in model.species}
            own = dict.fromkeys(own, quantity.args[0].xreplace(counts))
        elif isinstance(quantity, q.Probability | q.Generating) and not model.observation.all_stages:
            for channel, x in zip(model.observation.channels, quantity.counts, strict=True):
                for name, counted in zip(model.states, channel.counted, strict=True):
                    is_count = sp.Piecewise((1, sp.Eq(counted, x)), (0, True))
                    own[name] *= is_count if isinstance(quantity, q.Probability) else sp.Pow(x, counted)
        elif not isinstance(quantity, q.Occupancy):
            raise Unsupported(f"{quantity} is no mean over the microstates")
        shares = with_copies_expanded(model).shares.values()
        return [sp.Add(*(share * own[name] for name, share in each.items())) for each in shares]
