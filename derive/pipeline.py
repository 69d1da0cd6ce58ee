"""The driver: from a model to its derivation."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias, Unpack, cast

import sympy as sp

from derive.algebra.accurate import LARGEST_EXPANDED, Accurate, at_count
from derive.algebra.field import written_out
from derive.algebra.series import PUBLIC_Z
from derive.errors import DeriveError, InputError
from derive.formulas import formula
from derive.language import quantities as q
from derive.language.meaning import Scope, read_value
from derive.measurement.identifiability import Identifiability, identifiability
from derive.model.changes import exact_values, specialise
from derive.model.reading import ModelSource
from derive.model.records import ONLY_STATE, count_symbol
from derive.model.request import ModelOptions, ModelRequest
from derive.model.writing import formula_as_text
from derive.reduction.error import ReductionError, reduction_error
from derive.reduction.limit import reduce
from derive.solvers.stationary.moments import Formula
from derive.solvers.stationary.poles import poles, solved_for_a_parameter
from derive.stages import Stages

Points: TypeAlias = "sp.Expr | complex | Iterable[Points]"
Results: TypeAlias = "sp.Expr | Sequence[Results]"
# Each branch solves the model again. The poles past these limits are named all the same.
_MOST_BRANCHES, _DEEPEST_BRANCH = 4, 2


@dataclass(frozen=True, eq=False, repr=False)
class Derivation(Stages):
    """The stages of a model, and its quantities as SymPy expressions."""

    values: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)  # the parameters that were given values

    @property
    def request(self) -> ModelRequest:
        """What gives this derivation again, from the model's library name or path."""
        fast = tuple(map(str, self.full.fast)) if self.reduction else None
        return ModelRequest(self.full.source, self.reduction is not None, fast, self.values)

    def translate(self, expression: sp.Basic) -> sp.Basic:
        """A formula in the full model's quantities, in those of the model that is solved."""
        return self.reduction.translate(expression).subs(self.values) if self.reduction else expression

    def formula(self, expression: sp.Basic) -> Formula:
        """The expression with each quantity of the solved model replaced by its formula; or NotDerived.

        The condition leaves out the formula's poles.
        """
        general, counts = _with_symbols_for_large_counts(expression)
        found = formula(self, general)
        if found.expression.free_symbols <= counts.keys():
            value = _evaluable(found, counts)
        else:  # left plain, for algebra
            value = written_out((formula(self, expression) if counts else found).expression)
        return Formula(value, sp.And(written_out(found.condition), *map(sp.Not, self._poles(found))))

    def generic_formula(self, expression: sp.Basic) -> Formula:
        """With the condition for the quantities to have values. Inside that condition the formula may have poles."""
        found = formula(self, expression)
        return Formula(written_out(found.expression), written_out(found.condition))

    def poles(self, expression: sp.Basic) -> tuple[sp.Basic, ...]:
        """The conditions on the parameters under which the expression's formula divides by 0."""
        return self._poles(formula(self, _with_symbols_for_large_counts(expression)[0]))

    def _poles(self, found: Formula) -> tuple[sp.Basic, ...]:
        return tuple(map(written_out, poles(found, self.model)))

    def __getitem__(self, text: str) -> sp.Expr:
        """Any formula of the claims language, with n, k and z free: derivation["P(n + 1) / P(n)"]."""
        free = {"n": count_symbol("n"), "k": count_symbol("k"), "z": PUBLIC_Z}
        names = {**free, **{p.name: p for p in self.model.parameters}, **{p.name: x for p, x in self.values.items()}}
        defined = dict(self.model.definitions)
        placeholders = {name: sp.Dummy() for name in defined}
        states = tuple(state for state in self.full.states if state != ONLY_STATE)
        scope = Scope({**names, **placeholders}, {}, states, tuple(map(str, self.full.species)), quantities=True)
        asked = self.translate(read_value(text, scope)).xreplace(
            {placeholders[name]: defined[name] for name in defined}
        )
        return self._value(asked)

    def _value(self, expression: sp.Expr, depth: int = 0) -> sp.Expr:
        """With a branch for each pole, on which the model is solved again."""
        general, counts = _with_symbols_for_large_counts(expression)
        found = formula(self, general)
        if written_out(found.condition) is sp.false:
            return sp.oo
        branches = []
        for pole in self._poles(found)[:_MOST_BRANCHES] if depth < _DEEPEST_BRANCH else ():
            with suppress(DeriveError):
                if solution := solved_for_a_parameter(pole):
                    branches.append((self._on_pole(*solution)._value(expression.subs(*solution), depth + 1), pole))
        value = _evaluable(found, counts)
        return sp.Piecewise(*branches, (value, True), evaluate=False) if branches else value

    def _on_pole(self, parameter: sp.Symbol, value: sp.Expr) -> "Derivation":
        if (parameter, value) not in self._results:
            self._results[parameter, value] = Derivation(self.full, specialise(self.model, {parameter: value}))
        return cast(Derivation, self._results[parameter, value])

    @property
    def mean(self) -> sp.Expr:
        return self._value(q.Mean(q.WHOLE))

    @property
    def variance(self) -> sp.Expr:
        return self._value(q.Variance(q.WHOLE))

    @property
    def fano(self) -> sp.Expr:
        return self._value(q.Fano(q.WHOLE))

    def moment(self, order: int) -> sp.Expr:
        return self[f"moment({formula_as_text(_count(order))})"]

    def pmf(self, n: "Points | None" = None) -> Results:
        """P(n). A range or a list of counts gives a list, and an array gives an array of the same shape."""
        counts = count_symbol("n") if n is None else n
        return _at_each(lambda count: self._value(q.Probability(q.WHOLE, _count(count))), counts)

    def generating_function(self, z: "Points | None" = None) -> Results:
        """G(z), at one point or at several, as in `pmf`."""
        points = PUBLIC_Z if z is None else z
        return _at_each(lambda point: self._value(q.Generating(q.WHOLE, _expression(point))), points)

    @cached_property
    def proof(self) -> str | None:
        """How the closed-form law was proved; None if the substitution could not be reduced to 0."""
        from derive.solvers.stationary.proof import proof_by_substitution

        return proof_by_substitution(self.recurrence, self.law) if self.model.species else None

    @cached_property
    def identifiable(self) -> Identifiability:
        return identifiability(self)

    def reduction_error(self) -> ReductionError:
        """The reduced model against the full one, where every parameter has a value."""
        if self.reduction is None:
            raise InputError("the model was not reduced; solve it with reduced=True")
        return reduction_error(self.reduction, self.model, self.values)

    def _repr_markdown_(self) -> str:
        from derive.reporting import notebook

        return notebook(self)

    def __repr__(self) -> str:
        return f"<Derivation of {self.model.title!r}>"


def _expression(given: object) -> sp.Expr:
    if isinstance(given, bool) or not isinstance(given, sp.Expr | numbers.Complex):
        raise InputError(f"expected a number or a SymPy expression, not {given!r}")
    return sp.sympify(given)


def _count(given: object) -> sp.Expr:
    count = _expression(given)
    if count.is_number and not count.is_real:
        raise InputError(f"a count or an order is a finite real number, not {given}")
    return sp.Rational(count) if count.is_Float else count


def _at_each(function: Callable[[object], sp.Expr], points: Points) -> Results:
    if hasattr(points, "__array_ufunc__") and not isinstance(points, numbers.Number):
        import numpy as np  # the caller has, so it costs nothing

        return np.frompyfunc(function, 1, 1)(points)
    if isinstance(points, Iterable) and not isinstance(points, str | bytes):
        return [_at_each(function, point) for point in points]
    return function(points)


def _with_symbols_for_large_counts(expression: sp.Basic) -> tuple[sp.Basic, dict[sp.Symbol, sp.Integer]]:
    """A probability at a large count comes from the formula for all counts."""
    general, counts = {}, {}
    for quantity in expression.atoms(q.Probability, q.Burst):
        *state, count = quantity.args
        if count.is_Integer and count > LARGEST_EXPANDED and not expression.has(q.Ddt):
            symbol = sp.Dummy("n", integer=True, nonnegative=True)
            general[quantity], counts[symbol] = quantity.func(*state, symbol), count
    return expression.xreplace(general), counts


def _evaluable(found: Formula, counts: dict[sp.Symbol, sp.Integer]) -> sp.Expr:
    value = written_out(found.expression).replace(
        lambda part: isinstance(part, sp.Derivative), lambda part: part.doit(deep=False)
    )
    for symbol, count in counts.items():
        value = at_count(value, symbol, count)
    return Accurate(value) if isinstance(value, sp.Expr) else value


def solve(model: ModelSource | ModelRequest | Derivation, **options: Unpack[ModelOptions]) -> Derivation:
    """Derive a model, given by its library name or its path.

    `reduced` takes the limit in which the fast parameters grow without bound; `fast` names them in place of the model's
    own list, and implies it. `values` gives parameters values: the fast ones after the reduction, the others before it.

    >>> solve("telegraph").mean
    k_on*k_syn/(v*(k_off + k_on))
    """
    if isinstance(model, ModelRequest | Derivation) and any(options.values()):
        raise InputError("a derivation is already solved; give `reduced`, `fast` and `values` to `solve`")
    if isinstance(model, Derivation):
        return model
    derivation = derivation_of(model if isinstance(model, ModelRequest) else ModelRequest.of(model, **options))
    derivation.require_stationary_law()
    return derivation


def derivation_of(request: ModelRequest) -> Derivation:
    """As `solve`, but a model with no stationary law is refused only when a stationary quantity is asked for.

    Its master equation, `ddt`, `rate` and `burst` are there all the same.
    """
    full = request.load()
    exact = exact_values(full, request.values)
    if request.reduced:
        late = {parameter: value for parameter, value in exact.items() if parameter in full.fast}
        full = specialise(full, {parameter: value for parameter, value in exact.items() if parameter not in late})
        reduction = reduce(full)
        return Derivation(full, specialise(reduction.model, late), reduction, exact)
    full = specialise(full, exact)
    return Derivation(full, full, None, exact)
