"""A claim as pure mathematics: formulas in place of quantities, and the domain on which it is read."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache

import sympy as sp
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanFunction

from derive.algebra.field import written_out
from derive.algebra.roots import Root
from derive.audit.boundaries import radicands
from derive.audit.calculus.context import Oracle
from derive.audit.distributions import AnyDistribution
from derive.audit.motion import by_moment_equations
from derive.audit.naming import Setting, as_written
from derive.audit.oracles import MOMENTS, Derived, NoModel
from derive.audit.rewriting import equalities, in_plain_language, words
from derive.audit.roots import in_every_numbering
from derive.derivation.formulas import regime_condition
from derive.errors import InputError
from derive.findings import Claim
from derive.language import quantities as q
from derive.language.definitions import Definition
from derive.language.meaning import Scope, condition, read_condition
from derive.language.syntax import Node, parse_formula
from derive.master.process import Process
from derive.measurement.effects import variance_parts
from derive.model.records import Feature, Model
from derive.model.request import ModelRequest
from derive.pipeline import derivation_of

_UNEVALUABLE = (sp.Derivative, sp.Subs, sp.Heaviside, sp.sign, sp.nan, sp.zoo)
_PROCESSES = (sp.Sum, sp.Product, sp.Integral, sp.Limit, sp.Derivative, sp.Subs)
_ALONG_TIME = (q.Autocovariance, q.Autocorrelation, q.Spectrum, q.PassageSurvival, q.PassageDensity)
_TIMES_TRIED = 23
_Values = tuple[tuple[sp.Symbol, sp.Expr], ...]


@lru_cache(maxsize=64)
def _oracle(
    model: Model, reduced: bool, fast: tuple[str, ...], values: _Values, has_law: bool, time: sp.Expr | None
) -> Derived:
    derivation = derivation_of(ModelRequest.of(model, reduced=reduced, fast=fast or None, values=dict(values)))
    return (Derived if has_law else AnyDistribution)(derivation, time)


@lru_cache(maxsize=256)
def infinite_processes(formula: sp.Basic) -> frozenset[sp.Expr]:
    """Its limits, derivatives, integrals and infinite sums: the parts that may fail to exist."""
    parts = formula.atoms(sp.Sum, sp.Product, sp.Limit, sp.Derivative, sp.Integral)
    finite = (part for part in parts if isinstance(part, sp.Sum | sp.Product))
    return frozenset(parts - {part for part in finite if not sp.Tuple(*part.limits).has(sp.oo, -sp.oo)})


def on_sides(statement: sp.Basic, change: Callable[[sp.Expr], sp.Expr]) -> sp.Basic:
    """The statement with each side changed. SymPy is not let to judge a comparison, for it would use floats."""
    if isinstance(statement, Relational):
        return statement.func(change(statement.lhs), change(statement.rhs), evaluate=False)
    if isinstance(statement, BooleanFunction):
        return statement.func(*(on_sides(part, change) for part in statement.args))
    return statement


def _carried_out(operation: sp.Expr) -> sp.Expr:
    """A derivative or a substitution, where the result is a plain formula."""
    body = operation.expr
    if body.has(q.Quantity, Root, sp.Derivative, sp.Limit, sp.floor):
        return operation
    if isinstance(operation, sp.Subs):
        result = body.xreplace(dict(zip(operation.variables, operation.point, strict=True)))
    else:
        # Neither branch by branch nor term by term is a derivative sure to be right.
        tests = sp.Tuple(*(test for choice in body.atoms(sp.Piecewise) for _, test in choice.args))
        if tests.has(*operation.variables) or infinite_processes(body):
            return operation
        # The derivative's formula may have a value where the function has none, or a pole where that has a kink.
        if not all(part.is_positive for part in radicands(body)):
            return operation
        result = body
        for variable, count in operation.variable_count:
            for _ in range(count):
                result = result._eval_derivative(variable) if result.has(variable) else sp.S.Zero
                if result is None:
                    return operation
    return operation if result.has(*_UNEVALUABLE) else result


class Problem:
    """`premise` is one more assumption."""

    def __init__(self, claim: Claim, definitions: Mapping[str, Definition], premise: sp.Basic = sp.true) -> None:
        self.claim, self.definitions = claim, definitions
        at = {name: given.text for name, given in claim.at}
        self.tree = parse_formula(claim.statement.text)
        time, fast = claim.time.text if claim.time else None, claim.fast if claim.reduced else None
        self.setting = Setting(claim.model, definitions, claim.integers, claim.reals, at, self.tree, time, fast)
        self.scope = self.setting.scope
        assumed = [read_condition(given.text, self.scope) for given in claim.assume]
        # A premise that is never met must not make a claim hold.
        conclusion = self.tree
        while conclusion.kind == "implies":
            assumed.append(condition(conclusion.children[0], self.scope))
            conclusion = conclusion.children[1]
        self.conclusion = conclusion
        self.open = self.read(conclusion)
        if sp.Tuple(*assumed, *self.setting.assumptions, *self.setting.values.values()).has(Root):
            raise InputError("a root stands only in the statement, and not in an assumption or a value")
        assumed += [premise, *self.setting.assumptions]
        # A quantity that has cancelled still counts, for a sum over it may not converge.
        self._processes = [part for part in self.scope.expanded.values() if isinstance(part, _PROCESSES)]
        self.quantities = sorted(sp.Tuple(self.open, *assumed, *self._processes).atoms(q.Quantity), key=str)
        # A moment is read where it is finite, unless the claim asks whether it is.
        relations = sp.Tuple(self.open, *assumed).atoms(Relational)
        asking = [test for test in relations if {sp.oo, -sp.oo} & set(test.args) and not test.has(sp.Limit)]
        is_exact = not (self.quantities and claim.model.approximation)
        self.maybe_infinite = sp.Tuple(*asking).atoms(*MOMENTS, q.Fano) if is_exact else set()
        # Whether P is the model's law; beside ddt it is any distribution.
        self.has_law = not any(isinstance(quantity, q.Ddt) for quantity in self.quantities)
        self.derived: Derived | None = None
        if self.quantities:
            values = tuple(self.setting.values.items())
            when = self.setting.time if Feature.VARYING in claim.model.features else None
            self.derived = _oracle(claim.model, claim.reduced, claim.fast, values, self.has_law, when)
        self.oracle: Oracle = self.derived or NoModel()
        self.statement = self.closed(self.open)
        self.parameters = self.derived.derivation.model.parameters if self.derived else ()
        self.cancelled = self._cancelled(assumed)
        free = sp.Tuple(*self.cancelled).free_symbols - sp.Tuple(*self.cancelled).atoms(sp.Dummy)
        symbols = sp.Tuple(self.open, self.statement, *assumed, *self.parameters).free_symbols | free
        order = {name: place for place, name in enumerate((*map(str, claim.model.parameters), *self.scope.names))}
        self.variables = sorted(symbols, key=lambda symbol: (order.get(symbol.name, -1), symbol.name))
        met = [test for test in self._conditions() if test is not sp.true and test.free_symbols <= symbols]
        self.conditions = tuple(sorted(set(met), key=str))
        self.assumptions = [*(self.closed(test) for test in assumed if test is not sp.true), *self.conditions]
        # Beside ddt, those that speak of P choose among the distributions, and not among the values.
        self.premises = [test for test in self.assumptions if not self.has_law and test.has(q.Probability)]
        self.domain = sp.And(*(test for test in self.assumptions if test not in self.premises))

    @cached_property
    def shown(self) -> Scope:
        return as_written(self.scope)

    @cached_property
    def mentioned(self) -> list[str]:
        """The names in the statement, then those in the definitions that it uses."""
        names = list(dict.fromkeys(words(self.tree)))
        for name in names:
            if name in self.scope.definitions:
                names += [word for word in dict.fromkeys(words(self.scope.definitions[name].body)) if word not in names]
        return names

    @property
    def needs_reference(self) -> bool:
        return self.has_law and sp.Tuple(self.statement, self.domain).has(q.Quantity)

    @property
    def is_costly(self) -> bool:
        """Whether a point takes so long that the sample must be small."""
        return self.needs_reference or self.statement.has(sp.Integral)

    @cached_property
    def times(self) -> list[sp.Symbol]:
        """The variables that stand in a time, a lag or a frequency."""
        parts = [each.regime for each in self.quantities if isinstance(each.regime, q.AtTime)]
        parts += [each.counts[0] for each in self.quantities if isinstance(each, _ALONG_TIME)]
        return [variable for variable in self.variables if sp.Tuple(*parts).has(variable) and not variable.is_integer]

    @cached_property
    def rates_on_the_way(self) -> list[sp.Expr]:
        """Each rate that may turn negative, at some times up to the claim's. A formula would not notice that it has."""
        if not (self.derived and self.has_law):
            return []
        ends = {each.regime.time for each in self.quantities if isinstance(each.regime, q.AtTime)}
        ends |= {each.counts[0] for each in self.quantities if isinstance(each, q.PassageSurvival | q.PassageDensity)}
        process = self.derived.derivation.solutions.process
        return [
            rate.xreplace({process.model.time: end * step / _TIMES_TRIED})
            for rate in process.unsure_in_time
            for end in ends
            if end.free_symbols <= set(self.variables)
            for step in range(_TIMES_TRIED, -1, -1)
        ]

    def read(self, tree: Node, scope: Scope | None = None) -> sp.Basic:
        """A statement in this claim's names and manner, with its quantities."""
        scope = scope or self.scope
        statement = condition(in_plain_language(tree, self.claim, scope), scope)
        if statement.has(Root) and not equalities(tree):
            raise InputError("a root may be complex, so it stands only in equalities")
        return in_every_numbering(statement)

    def closed(self, statement: sp.Basic) -> sp.Basic:
        return on_sides(statement, self.closed_value)

    def closed_value(self, expression: sp.Expr) -> sp.Expr:
        """With a formula for each quantity that has one."""
        forms = {quantity: self.oracle.form(quantity) for quantity in expression.atoms(q.Quantity)}
        found = {quantity: form for quantity, form in forms.items() if form is not None}
        for moment in self.maybe_infinite & found.keys():
            found[moment] = sp.Piecewise((found[moment], self._finite(moment)), (sp.oo, True))
        for each in found:
            if isinstance(each, q.Generating) and any(x.is_Dummy and x.is_integer for x in each.free_symbols):
                found[each] = sp.Piecewise((found[each], sp.And(*(abs(z) <= 1 for z in each.counts))))
        if found:
            expression = self.closed_value(expression.xreplace(found))
        if self.derived and not self.claim.reduced and expression.has(sp.Derivative):
            model = self.derived.model
            moved = {part: by_moment_equations(model, part) for part in expression.atoms(sp.Derivative)}
            if moved := {part: value for part, value in moved.items() if value != part}:
                expression = self.closed_value(expression.xreplace(moved))
        if expression.has(sp.Derivative):
            expression = expression.replace(lambda part: isinstance(part, sp.Derivative | sp.Subs), _carried_out)
        return expression

    def _cancelled(self, assumed: list[sp.Basic]) -> list[sp.Expr]:
        """The infinite processes that SymPy has simplified away, as in s - s. They must exist all the same."""
        whole = sp.Tuple(self.statement, *map(self.closed, assumed))
        kept, indices = infinite_processes(whole), whole.atoms(sp.Dummy)
        lost = {closed for closed in map(self.closed_value, self._processes) if infinite_processes(closed) - kept}
        # SymPy's cache may give an equal `subs` with another bound variable.
        lost -= whole.atoms(sp.Subs)
        # SymPy merges a sum of sums into one, in which the inner index remains.
        lost = {part for part in lost if not (isinstance(part, sp.Sum) and indices >= set(part.variables))}
        return sorted((part for part in lost if not any(other != part and other.has(part) for other in lost)), key=str)

    def _finite(self, quantity: q.Quantity) -> sp.Basic:
        return self.derived.formula(quantity)[1] if self.derived else sp.true

    def _reached(self, argument: sp.Expr, quantity: q.Quantity) -> sp.Expr:
        """The value of a quantity's argument at the end of a limit, or at the point of a derivative."""
        for process in self._processes:
            if isinstance(process, sp.Subs) and process.has(quantity):
                argument = argument.xreplace(dict(zip(process.variables, process.point, strict=True)))
            elif isinstance(process, sp.Limit) and process.has(quantity) and argument.has(process.args[1]):
                _, variable, target, _ = process.args
                plain = argument.subs(variable, target)
                argument = sp.Limit(argument, variable, target) if plain.has(sp.nan, sp.zoo) else plain
        return argument

    def _conditions(self) -> Iterator[sp.Basic]:
        for quantity in self.quantities:
            if quantity not in self.maybe_infinite:
                yield from sp.And.make_args(self._finite(quantity))
            elif self.derived and quantity.regime != q.STATIONARY:
                yield from sp.And.make_args(written_out(regime_condition(self.derived.derivation.solutions, quantity)))
            numbers = [self.closed_value(part) for part in quantity.counts]
            if isinstance(quantity, q.Generating):
                for z in (self._reached(number, quantity) for number in numbers):
                    plain = not z.has(sp.Limit)
                    yield from (sp.Ge(z, -1 if z.is_number else 0, evaluate=plain), sp.Le(z, 1, evaluate=plain))
            elif isinstance(quantity, q.Moment | q.FactorialMoment):
                yield from (sp.Eq(sp.floor(count), count) for count in numbers if not count.is_integer)
        if self.derived and self.maybe_infinite:
            # A stage that shows nothing makes an infinite moment finite.
            yield from (variance_parts([stage]).gain > 0 for stage in self.derived.model.observation.all_stages)
        # A quantity must exist all along a limit, not only where its variable happens to be sampled.
        for limit in self.open.atoms(sp.Limit):
            body, variable, target, _ = limit.args
            needed = {test for quantity in body.atoms(q.Quantity) for test in sp.And.make_args(self._finite(quantity))}
            if moving := [test for test in needed if test.has(variable)]:
                exists = sp.Piecewise((1, sp.And(*moving)), (0, True))
                yield sp.Eq(sp.Limit(exists, variable, target), 1, evaluate=False)
        stationary = any(each.regime == q.STATIONARY for each in self.quantities)
        if self.derived and self.has_law and stationary and self.claim.model.approximation is None:
            yield from sp.And.make_args(self.derived.derivation.condition)
        else:
            yield from sp.And.make_args(self._validity())

    def _validity(self) -> sp.Basic:
        try:
            return Process(self.claim.model).validity.subs(self.setting.values)
        except InputError:  # a rate such as k (N - m) is valid only once N has its value
            if not self.derived:
                raise
            return self.derived.derivation.solutions.process.validity
