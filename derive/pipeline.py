"""The driver: from a model to its derivation."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import sympy as sp

from derive.algebra.accurate import accurately_evaluated
from derive.algebra.field import written_out
from derive.algebra.series import Z
from derive.errors import InputError, nearest
from derive.formulas import formula
from derive.identifiability import Identifiability, identifiability
from derive.language import quantities as q
from derive.language.meaning import Scope, read_value
from derive.model.changes import Values, exact_values, specialise
from derive.model.reading import load_model
from derive.model.records import ONLY_STATE, Model, count_symbol
from derive.reduction.error import ReductionError, reduction_error
from derive.reduction.limit import reduce
from derive.stages import Stages
from derive.stationary.moments import Formula

ModelSource = str | os.PathLike[str] | Model


@dataclass(frozen=True, eq=False, repr=False)
class Derivation(Stages):
    """The stages of a model, and its quantities as SymPy expressions."""

    values: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)  # the parameters that were given values

    def translate(self, expression: sp.Basic) -> sp.Basic:
        """A formula in the full model's quantities, in those of the model that is solved."""
        return self.reduction.translate(expression).subs(self.values) if self.reduction else expression

    def formula(self, expression: sp.Basic) -> Formula:
        """The expression with each quantity of the solved model replaced by its formula; or NotDerived."""
        return self.generic_formula(expression)

    def generic_formula(self, expression: sp.Basic) -> Formula:
        """With the condition for the quantities to have values. Inside that condition the formula may have poles."""
        found = formula(self, expression)
        return Formula(written_out(found.expression), written_out(found.condition))

    def __getitem__(self, text: str) -> sp.Expr:
        """Any formula of the claims language, with n, k and z free: derivation["P(n + 1) / P(n)"]."""
        free = {"n": count_symbol("n"), "k": count_symbol("k"), "z": sp.Symbol("z", real=True)}
        names = {**free, **{p.name: p for p in self.model.parameters}, **{p.name: x for p, x in self.values.items()}}
        defined = dict(self.model.definitions)
        placeholders = {name: sp.Dummy() for name in defined}
        states = tuple(state for state in self.full.states if state != ONLY_STATE)
        scope = Scope({**names, **placeholders}, {}, states, tuple(map(str, self.full.species)), quantities=True)
        asked = self.translate(read_value(text, scope)).xreplace(
            {placeholders[name]: defined[name] for name in defined}
        )
        return self._value(asked)

    def _value(self, expression: sp.Expr) -> sp.Expr:
        found = self.formula(expression)
        if found.condition is sp.false:
            return sp.oo
        return accurately_evaluated(found.expression).replace(
            lambda part: isinstance(part, sp.Derivative), lambda part: part.doit(deep=False)
        )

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
        return self[f"moment({int(order)})"]

    def pmf(self, n: sp.Expr | int | None = None) -> sp.Expr:
        return self._value(q.Probability(q.WHOLE, count_symbol("n") if n is None else sp.sympify(n, strict=True)))

    def generating_function(self, z: sp.Expr | int | None = None) -> sp.Expr:
        point = sp.Symbol(Z.name, real=True) if z is None else sp.sympify(z, strict=True)
        return self._value(q.Generating(q.WHOLE, point))

    @cached_property
    def proof(self) -> str | None:
        """How the closed-form law was proved; None if the substitution could not be reduced to 0."""
        from derive.stationary.proof import proof_by_substitution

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


def solve(
    model: ModelSource, *, reduced: bool = False, fast: Sequence[str] | None = None, values: Values | None = None
) -> Derivation:
    """Derive a model, given by its library name or its path.

    `reduced` takes the limit in which the fast parameters grow without bound; `fast` names them in place of the model's
    own list, and implies it. `values` gives parameters values: the fast ones after the reduction, the others before it.

    >>> solve("telegraph").mean
    k_on*k_syn/(v*(k_off + k_on))
    """
    derivation = derivation_of(model, reduced=reduced, fast=fast, values=values)
    derivation.require_stationary_law()
    return derivation


def derivation_of(
    model: ModelSource, *, reduced: bool = False, fast: Sequence[str] | None = None, values: Values | None = None
) -> Derivation:
    """As `solve`, but a model with no stationary law is refused only when a stationary quantity is asked for.

    Its master equation, `ddt`, `rate` and `burst` are there all the same.
    """
    full = load_model(model)
    if fast is not None:
        parameters = {parameter.name: parameter for parameter in full.parameters}
        names = dict.fromkeys(map(str, fast.replace(",", " ").split() if isinstance(fast, str) else fast))
        for name in names:
            if name not in parameters:
                raise InputError(f"'{name}' is not a parameter of {full.name}{nearest(name, parameters)}")
        full, reduced = replace(full, fast=tuple(parameters[name] for name in names)), reduced or bool(names)
    exact = exact_values(full, values or {})
    if reduced:
        late = {parameter: value for parameter, value in exact.items() if parameter in full.fast}
        full = specialise(full, {parameter: value for parameter, value in exact.items() if parameter not in late})
        reduction = reduce(full)
        return Derivation(full, specialise(reduction.model, late), reduction, exact)
    full = specialise(full, exact)
    return Derivation(full, full, None, exact)
